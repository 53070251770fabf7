"""`Model`: the interface that logical, compiled and tiled similarities have in common."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._utils.notebook import render_model
from gqsim_cirq.circuits.template import ParameterizedCircuit, bind_single_point

if TYPE_CHECKING:
    from gqsim_cirq.similarity.logical import Similarity

type CopyEvaluator = Callable[[Model, ProgramInputs, bool], np.ndarray]
"""Returns exact values, given an untiled model, its inputs and `is_matrix`."""


class Model:
    """The interface of `estimate` and `train`: a `Similarity`, or one compiled for a device.

    Attributes:
        similarity: The logical model.
        template: The circuit to run, with an expression for each symbol.
        copy_count: The number of pairs that one sweep point evaluates. Above 1 only if tiled.
        right_model: The compiled right embedding, if the similarity has one and measures each
            object alone. `template` is then the circuit of the left embedding.
    """

    similarity: Similarity
    template: ParameterizedCircuit
    copy_count = 1
    right_model: Model | None = None

    def _repr_html_(self) -> str:
        return render_model(type(self).__name__, self._list_properties(), self.template.circuit)

    def _list_properties(self) -> dict[str, object]:
        """Returns the rows of the notebook display."""
        similarity = self.similarity
        rows: dict[str, object] = {"Embedding": similarity.left}
        if similarity.right is not None:
            rows = {"Left embedding": similarity.left, "Right embedding": similarity.right}
        return rows | {
            "Method": similarity.method,
            "Compared qubits": f"{similarity.m} of {similarity.qubits}",
            **similarity.options,
            "Features": "{} left, {} right".format(*similarity.features),
            "Weights": f"{self.num_weights:,}",
        }

    @property
    def num_weights(self) -> int:
        """The length of the flat weight array."""
        return self.similarity.weight_slices[1].stop

    @property
    def circuit(self) -> cirq.Circuit:
        """The symbolic circuit. It ends with one joint measurement, whose key is "m"."""
        return self.template.circuit.unfreeze()

    def sweep(self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike) -> cirq.Sweep:
        """Returns the sweep that binds the symbols of `circuit`.

        Args:
            weights: Shape (num_weights,), or (pairs, num_weights).
            xa: Left features in radians, with shape (pairs, features), or one row for all pairs.
            xb: Right features, likewise.

        Returns:
            A sweep with one point per pair, or per `copy_count` pairs for a tiled model.

        Raises:
            ValueError: An array has the wrong shape or a non-finite value, or the method measures
                each object alone. `build_object_sweep` binds such a circuit.
        """
        self.similarity.require_pair_circuit("Binding a pair")
        return self.template.build_sweep(
            self.pack_inputs(self.similarity.build_inputs(weights, xa, xb))
        )

    def bind(self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike) -> cirq.Circuit:
        """Resolves the symbols of `circuit` for one pair.

        Args:
            weights: Shape (num_weights,).
            xa: Left features in radians, with shape (features,).
            xb: Right features, likewise.

        Returns:
            The circuit without symbols.

        Raises:
            ValueError: As in `sweep`, or the arrays need more than one sweep point.
        """
        return bind_single_point(self.circuit, self.sweep(weights, xa, xb))

    def initial_weights(self, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Draws the random weights that `train` starts from.

        Args:
            seed: A seed or generator for `np.random.default_rng`.

        Returns:
            An array of shape (num_weights,). Circuit angles are uniform in [0, 2 pi).
        """
        rng, left, right = np.random.default_rng(seed), self.similarity.left, self.similarity.right
        embeddings = [left] if right is None else [left, right]
        return np.concatenate([embedding.initial_weights(rng) for embedding in embeddings])

    def get_side_model(self, side: int) -> Model:
        """Returns the model whose `template` measures one object of the left (0) or right (1) side.

        It applies to the methods that measure each object alone.
        """
        if not side or self.similarity.right is None:
            return self
        if self.right_model is None:
            raise ValueError(f"{self!r} has no circuit for its right embedding.")
        return self.right_model

    def count_sweep_points(self, pair_count: int) -> int:
        return -(-pair_count // self.copy_count)

    def pack_inputs(self, inputs: ProgramInputs) -> ProgramInputs:
        """Converts inputs with one row per pair to the inputs of `template`."""
        return inputs

    def unpack_bits(self, bits: np.ndarray) -> Sequence[np.ndarray]:
        """Splits one sweep point's bits, of shape (shots, bits), into `copy_count` arrays."""
        return (bits,)

    def evaluate_copies(
        self, evaluate: CopyEvaluator, inputs: ProgramInputs, is_matrix: bool
    ) -> np.ndarray:
        """Returns the exact value of each pair, from `evaluate` on the copy that runs that pair."""
        return evaluate(self, inputs, is_matrix)

    def require_untiled(self, operation: str) -> None:
        """Raises ValueError, naming `operation`, if this model is tiled."""
