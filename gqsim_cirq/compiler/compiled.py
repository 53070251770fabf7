"""`compile_for`, and the compiled models that it returns."""

import functools
from collections.abc import Collection, Sequence
from typing import get_args, overload

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._numba.expressions import LEFT
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._numba.resources import pause_garbage_collection
from gqsim_cirq._utils.argument_checks import check_2d_array, check_choice
from gqsim_cirq._utils.notebook import render_model
from gqsim_cirq.circuits.template import bind_single_point
from gqsim_cirq.compiler.coupling_map import get_cached_coupling_map
from gqsim_cirq.compiler.fusion import FuseLevel, count_two_qubit_gates
from gqsim_cirq.compiler.pipeline import RoutedCircuit, compile_template
from gqsim_cirq.compiler.placement import Placement
from gqsim_cirq.devices import Device
from gqsim_cirq.embeddings import Embedding
from gqsim_cirq.similarity import Model, Similarity, build_embedding_fragment, check_row_counts

DEFAULT_FUSE: FuseLevel = "all"


class _PlacedCircuit:
    """A native circuit at one placement on a device.

    Attributes:
        qubits_before: The physical qubit of each logical index at the start of the circuit.
        qubits_after: The same at the end. It differs if routing inserted SWAP gates.
    """

    def __init__(
        self, routed: RoutedCircuit, device: Device, fuse: FuseLevel, placement: Placement
    ) -> None:
        self.routed_circuit, self.device, self.fuse = routed, device, fuse
        self.placement, qubits = placement, placement.qubits
        self.template = routed.build_template(device, qubits)
        device.validate_circuit(self.template.circuit)
        self.qubits_before = dict(zip(routed.logical_qubits, qubits, strict=True))
        final_qubits = [qubits[wire] for wire in routed.final_wires]
        self.qubits_after = dict(zip(routed.logical_qubits, final_qubits, strict=True))

    @property
    def two_qubit_gates(self) -> int:
        """The number of native two-qubit gates."""
        return count_two_qubit_gates(self.routed_circuit.gates)

    @property
    def depth(self) -> int:
        """The number of moments, including the measurement."""
        return len(self.template.circuit)

    @property
    def duration_ns(self) -> float:
        """The duration of one shot in nanoseconds, from the device's gate times."""
        return sum(map(self.device.get_moment_duration_ns, self.template.circuit))

    def _list_placement_properties(self) -> dict[str, object]:
        return {
            "Device": self.device.name,
            "Physical qubits": ", ".join(map(str, self.qubits_before.values())),
            "Fuse level": self.fuse,
            "Dynamical decoupling": self.routed_circuit.has_dynamical_decoupling,
            "Two-qubit gates": f"{self.two_qubit_gates:,} {self.device.gate}",
            "Depth": self.depth,
            "Duration": f"{self.duration_ns:,.0f} ns",
        }

    def _format_repr(self, source: object) -> str:
        options = f"fuse={self.fuse!r}"
        if self.routed_circuit.has_dynamical_decoupling:
            options += ", dynamical_decoupling=True"
        return (
            f"<{source!r} on {self.device.name}, {options}: {len(self.qubits_before)} qubits, "
            f"{self.two_qubit_gates} {self.device.gate}, depth {self.depth}>"
        )


class CompiledSimilarity(_PlacedCircuit, Model):
    """A `Similarity` as one native, routed, parameterized circuit. Created by `compile_for`.

    Attributes:
        device: The device that it is compiled for.
        fuse: The fuse level.
        placement: The physical qubits, and their calibrated error.
    """

    right_model: CompiledSimilarity | None

    def __init__(
        self,
        similarity: Similarity,
        routed: RoutedCircuit,
        device: Device,
        fuse: FuseLevel,
        placement: Placement,
        right_model: CompiledSimilarity | None = None,
    ) -> None:
        super().__init__(routed, device, fuse, placement)
        self.similarity, self.right_model = similarity, right_model

    def __repr__(self) -> str:
        return self._format_repr(self.similarity)

    def _list_properties(self) -> dict[str, object]:
        return super()._list_properties() | self._list_placement_properties()

    @property
    def placements(self) -> list[Placement]:
        """The feasible placements of this circuit, in ascending order of calibrated error."""
        return self.routed_circuit.placements

    def with_placement(self, placement: Placement) -> CompiledSimilarity:
        """Moves the circuit to other physical qubits, without compiling it again.

        Args:
            placement: One of `placements`.

        Returns:
            A new model with the same gates.

        Raises:
            ValueError: The device lacks a qubit or a coupler that `placement` needs.
        """
        return CompiledSimilarity(
            self.similarity,
            self.routed_circuit,
            self.device,
            self.fuse,
            placement,
            self.right_model,
        )


class CompiledEmbedding(_PlacedCircuit):
    """An embedding's unitary, up to a global phase, as a native circuit without measurement."""

    def __init__(
        self, embedding: Embedding, routed: RoutedCircuit, device: Device, fuse: FuseLevel
    ) -> None:
        super().__init__(routed, device, fuse, routed.placements[0])
        self.embedding, self.num_weights = embedding, embedding.num_weights

    def __repr__(self) -> str:
        return self._format_repr(self.embedding)

    def _repr_html_(self) -> str:
        rows = {"Embedding": self.embedding} | self._list_placement_properties()
        return render_model(type(self).__name__, rows, self.template.circuit)

    @property
    def circuit(self) -> cirq.Circuit:
        """The parameterized native circuit."""
        return self.template.circuit.unfreeze()

    def initial_weights(self, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Draws random weights with shape (num_weights,), as `Similarity.initial_weights` does."""
        return self.embedding.initial_weights(np.random.default_rng(seed))

    def sweep(self, weights: ArrayLike, x: ArrayLike) -> cirq.Sweep:
        """Computes the values of the symbols in `circuit`.

        Args:
            weights: The embedding's weights, shape (num_weights,).
            x: The features, shape (rows, features) or (features,).

        Returns:
            A sweep with one point per row of `x`. Its values are exponents, in half turns.

        Raises:
            ValueError: an argument has the wrong shape, or a value or an angle is not finite.
        """
        weights = check_2d_array("weights", weights, self.num_weights, "weights in one flat array")
        x = check_2d_array("x", x, self.embedding.features, "features")
        check_row_counts({"weights": weights, "x": x})
        return self.template.build_sweep(ProgramInputs(weights, self.embedding.encode(weights, x)))

    def bind(self, weights: ArrayLike, x: ArrayLike) -> cirq.Circuit:
        """Resolves `circuit` for one row of features.

        Args:
            weights: The embedding's weights, shape (num_weights,).
            x: The features, shape (features,).

        Returns:
            The native circuit without symbols.

        Raises:
            ValueError: As in `sweep`, or `x` has more than one row.
        """
        return bind_single_point(self.circuit, self.sweep(weights, x))


@overload
def compile_for(
    model: Similarity,
    device: Device,
    *,
    fuse: FuseLevel = ...,
    qubits: Sequence[cirq.Qid] | None = ...,
    exclude: Collection[cirq.Qid] = ...,
    dynamical_decoupling: bool = ...,
) -> CompiledSimilarity: ...
@overload
def compile_for(
    model: Embedding,
    device: Device,
    *,
    fuse: FuseLevel = ...,
    qubits: Sequence[cirq.Qid] | None = ...,
    exclude: Collection[cirq.Qid] = ...,
    dynamical_decoupling: bool = ...,
) -> CompiledEmbedding: ...
@pause_garbage_collection()
def compile_for(
    model: Similarity | Embedding,
    device: Device,
    *,
    fuse: FuseLevel = DEFAULT_FUSE,
    qubits: Sequence[cirq.Qid] | None = None,
    exclude: Collection[cirq.Qid] = (),
    dynamical_decoupling: bool = False,
) -> CompiledSimilarity | CompiledEmbedding:
    """Compiles a model to one native circuit whose structure does not depend on the data.

    Args:
        model: A similarity, or an embedding for use in other Cirq code.
        device: Determines the native gate, the couplers and, through its calibration, the qubits.
        fuse: "none" synthesizes each two-qubit gate separately. "halves" fuses gates within each
            side, so a noisy matrix still takes one simulation per row. "all" also fuses across
            the two sides.
        qubits: The physical qubit of each logical qubit. For "swap" and "bell" the order is the
            left register, the right register, then the ancilla. By default, those with the lowest
            calibrated error.
        exclude: Physical qubits that must not be used.
        dynamical_decoupling: Whether to add X and Y pulses on idle qubits. They cancel
            low-frequency dephasing at the same depth, and each adds a one-qubit gate's error.

    Returns:
        A `CompiledSimilarity` for a similarity, or a `CompiledEmbedding` for an embedding.

    Raises:
        TypeError: `model`, `device`, `fuse` or `dynamical_decoupling` has the wrong type.
        ValueError: `fuse`, `qubits` or `exclude` is invalid, the device has too few connected
            qubits, or a gate has no decomposition into one- and two-qubit gates.
    """
    check_choice("fuse", fuse, get_args(FuseLevel))
    if not isinstance(device, Device):
        raise TypeError(
            f"device must be a gq.Device, such as gq.Device.load('weber'), not {device!r}."
        )
    if not isinstance(dynamical_decoupling, bool | np.bool):
        raise TypeError(f"dynamical_decoupling must be a bool, not {dynamical_decoupling!r}.")
    compile_circuit = functools.partial(
        compile_template,
        coupling_map=get_cached_coupling_map(device, tuple(exclude)),
        fuse=fuse,
        pinned_qubits=qubits,
        has_dynamical_decoupling=bool(dynamical_decoupling),
    )
    if isinstance(model, Embedding):
        template = build_embedding_fragment(model, LEFT).build_template(model.qubits)
        return CompiledEmbedding(model, compile_circuit(template), device, fuse)
    if not isinstance(model, Similarity):
        raise TypeError(
            f"model must be a Similarity or an Embedding, not {type(model).__name__}. Convert a "
            "circuit with gq.Embedding.from_cirq."
        )

    def compile_similarity(
        similarity: Similarity, right_model: CompiledSimilarity | None = None
    ) -> CompiledSimilarity:
        routed = compile_circuit(
            similarity.template,
            is_overlap=similarity.uses_overlap_circuit,
            projects_to_zero=similarity.scorer.scores_only_all_zeros,
        )
        return CompiledSimilarity(
            similarity, routed, device, fuse, routed.placements[0], right_model
        )

    if model.measures_objects and model.right is not None:
        return compile_similarity(model, compile_similarity(model.get_side_model(1)))
    return compile_similarity(model)
