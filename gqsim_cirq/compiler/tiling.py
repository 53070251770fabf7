"""Parallel copies of one circuit on a device, so that one shot evaluates several pairs."""

from collections.abc import Collection, Sequence

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import LEFT, read_column
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.circuits.template import MEASUREMENT_KEY, ParameterizedCircuit
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.coupling_map import CouplingMap
from gqsim_cirq.compiler.placement import rank_placements
from gqsim_cirq.similarity import CopyEvaluator, Model
from gqsim_cirq.simulator.batching import iterate_matrix_chunks


class TiledSimilarity(Model):
    """One circuit that contains all of `copies`. Pair `i` runs on copy `i % len(copies)`.

    The measurement concatenates the bits of the copies, in order. `right_model` is the tiled
    `right_model` of the first copy, if it has one.
    """

    def __init__(
        self, copies: Sequence[CompiledSimilarity], right_model: TiledSimilarity | None = None
    ) -> None:
        self.copies, self.copy_count, self.right_model = copies, len(copies), right_model
        self.similarity, self.device = copies[0].similarity, copies[0].device
        circuits = [copy.template.circuit for copy in copies]
        measured = [qubit for circuit in circuits for qubit in circuit[-1].operations[0].qubits]
        tiled_circuit = cirq.Circuit.zip(*(circuit[:-1] for circuit in circuits))
        tiled_circuit.append(cirq.Moment(cirq.measure(measured, key=MEASUREMENT_KEY)))
        names = [name for copy in copies for name in copy.template.symbols]
        symbols = {name: read_column(LEFT, index) for index, name in enumerate(names)}
        self.template = ParameterizedCircuit(tiled_circuit.freeze(), symbols)

    def __repr__(self) -> str:
        return f"<{self.copy_count} copies of {self.copies[0]!r}>"

    def _list_properties(self) -> dict[str, object]:
        rows = self.copies[0]._list_properties()
        rows["Physical qubits"] = f"{len(self.template.circuit.all_qubits())} in all"
        rows["Two-qubit gates"] = f"{rows['Two-qubit gates']} per copy"
        return {"Copies": self.copy_count} | rows

    def pack_inputs(self, inputs: ProgramInputs) -> ProgramInputs:
        # Unused copies of the last sweep point repeat the first pairs.
        angles = self.copies[0].template.evaluate_symbols(inputs)
        shape = self.count_sweep_points(inputs.row_count), angles.shape[1] * self.copy_count
        return ProgramInputs(left=np.resize(angles, shape))

    def unpack_bits(self, bits: np.ndarray) -> Sequence[np.ndarray]:
        return np.split(bits, self.copy_count, axis=1)

    def evaluate_copies(
        self, evaluate: CopyEvaluator, inputs: ProgramInputs, is_matrix: bool
    ) -> np.ndarray:
        if is_matrix:
            matrix = np.empty((len(inputs.left), len(inputs.right)))
            for entries, chunk in iterate_matrix_chunks(inputs, self.copy_count):
                matrix.flat[entries] = self.evaluate_copies(evaluate, chunk, False)
            return matrix
        # No coupler connects two copies, so each one can be simulated separately.
        row_count, stride = inputs.row_count, self.copy_count
        copy_values = [
            evaluate(copy, inputs.select_rows(np.arange(index, row_count, stride)), False)
            for index, copy in enumerate(self.copies[: max(row_count, 1)])
        ]
        values = np.empty((row_count, *copy_values[0].shape[1:]))
        for index, rows in enumerate(copy_values):
            values[index::stride] = rows
        return values

    def require_untiled(self, operation: str) -> None:
        raise ValueError(
            f"{operation} does not support a tiled model, because each copy has its own noise. "
            "Pass one copy, such as model.copies[0]."
        )


def tile(
    model: CompiledSimilarity, copies: int | None = None, *, exclude: Collection[cirq.Qid] = ()
) -> TiledSimilarity:
    """Places further copies of `model` on the best remaining qubits of its device.

    No coupler connects two copies, which limits crosstalk between them.

    Args:
        model: The first copy, from `compile_for`.
        copies: The total number of copies. Defaults to as many as fit.
        exclude: Device qubits that the further copies must not use.

    Returns:
        A model whose shots each evaluate one pair per copy.

    Raises:
        TypeError: `model` is not a `CompiledSimilarity`, or `copies` is not an integer.
        ValueError: Fewer than `copies` copies fit, or `exclude` has a qubit that is not on the
            device.
    """
    if not isinstance(model, CompiledSimilarity):
        raise TypeError(f"model must be a compiled similarity, from gq.compile_for, not {model!r}.")
    max_copies = len(model.device.graph) if copies is None else check_integer("copies", copies)
    placed_copies = _place_copies(model, max_copies, exclude)
    if copies is not None and len(placed_copies) < max_copies:
        raise ValueError(
            f"copies={copies}, but only {len(placed_copies)} copies fit on {model.device.name} "
            "with no coupler between them. Decrease copies, or omit it."
        )
    if model.right_model is None:
        return TiledSimilarity(placed_copies)
    right_copies = _place_copies(model.right_model, max_copies, exclude)
    return TiledSimilarity(placed_copies, TiledSimilarity(right_copies))


def _place_copies(
    model: CompiledSimilarity, max_copies: int, exclude: Collection[cirq.Qid]
) -> list[CompiledSimilarity]:
    placed_copies, excluded_qubits = [model], set(exclude)
    while len(placed_copies) < max_copies:
        qubits = placed_copies[-1].placement.qubits
        excluded_qubits.update(qubits, *(model.device.graph[qubit] for qubit in qubits))
        coupling_map = CouplingMap(model.device, excluded_qubits)
        placements = rank_placements(
            model.routed_circuit.moments, model.routed_circuit.measured, coupling_map
        )
        if not placements:
            break
        placed_copies.append(model.with_placement(placements[0]))
    return placed_copies
