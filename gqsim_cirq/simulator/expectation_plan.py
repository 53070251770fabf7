"""The expected score of a lowered circuit, for rows or for a matrix, by the cheapest method."""

import functools
from collections.abc import Iterator

import numpy as np

from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq._numba.simd import LANE_COUNT
from gqsim_cirq.simulator.batching import iterate_matrix_chunks, split_rows
from gqsim_cirq.simulator.contraction.programs import (
    CircuitContraction,
    build_expectation,
    build_marginals,
)
from gqsim_cirq.simulator.contraction.selection import select_contraction
from gqsim_cirq.simulator.cuts import Cut, find_cut_in_space, find_cut_in_time
from gqsim_cirq.simulator.lowered_circuit import LoweredCircuit
from gqsim_cirq.simulator.measurements import Measurements
from gqsim_cirq.simulator.observables import BitAverage, Observable, ProductSum
from gqsim_cirq.simulator.pauli import PauliState

# A cut stores vectors as long as the noisy state, so above this width contraction comes first.
_MAX_CUT_QUBITS = 11
_MAX_SINGLE_ROW_STATE_SIZE = 2**12


class ExpectationPlan:
    """The programs for the expectation of one observable, each built on first use."""

    def __init__(
        self, circuit: LoweredCircuit, measurements: Measurements, observable: Observable
    ) -> None:
        self._circuit, self._measurements, self._observable = circuit, measurements, observable

    @functools.cached_property
    def contraction(self) -> CircuitContraction | None:
        """The contraction, if it is cheaper than the state."""
        return select_contraction(self._circuit, self._build_contraction)

    @property
    def cost(self) -> int:
        """The estimated multiply-adds per row."""
        return self.contraction.cost if self.contraction else self._circuit.state_cost

    def select_program(self, row_count: int) -> Program | CircuitContraction:
        """Returns the cheaper program that simulates the entire circuit for each row."""
        circuit, contraction = self._circuit, self.contraction
        # A single state can fill the lanes, whereas a small contraction needs a row for each lane.
        if contraction is None or (
            circuit.state_size <= _MAX_SINGLE_ROW_STATE_SIZE
            and 2 * row_count <= LANE_COUNT
            and row_count * circuit.state_cost < LANE_COUNT * contraction.cost
        ):
            return self._state_program
        return contraction

    @functools.cached_property
    def cut_in_space(self) -> Cut | None:
        if (state := self._get_cut_state()) is None:
            return None
        return find_cut_in_space(state, self._circuit.measured, self._state_scores)

    @functools.cached_property
    def cut_in_time(self) -> Cut | None:
        if (state := self._get_cut_state()) is None:
            return None
        return find_cut_in_time(state, self._circuit.measured, self._state_scores)

    def compute_rows(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        """Returns the expected score of each row."""
        if (cut := self.cut_in_space) is None:
            return self.select_program(inputs.row_count).run(inputs, threads)[:, 0]
        values = np.empty(inputs.row_count)
        for rows in split_rows(inputs.row_count, cut.left.length + cut.right.length):
            chunk = inputs.select_rows(rows)
            left = cut.compute_left_vectors(chunk, threads)
            values[rows] = np.einsum("ij,ij->i", left, cut.right.run(chunk, threads))
        return values

    def compute_matrix(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        """Returns the expected score of each left row with each right row."""
        values = np.empty((len(inputs.left), len(inputs.right)))
        if cut := self.cut_in_space or self._select_cut_in_time(*values.shape):
            _fill_matrix_from_cut(values, cut, inputs, threads)
        else:
            for entries, chunk in iterate_matrix_chunks(inputs):
                values.flat[entries] = self.compute_rows(chunk, threads)
        return values

    def backpropagate_matrix(
        self, inputs: ProgramInputs, seeds: np.ndarray, threads: int | None
    ) -> ProgramInputs:
        """Returns the gradient of `sum(seeds * matrix)` by the weights and by each side's rows."""
        gradients = ProgramInputs(*map(np.zeros_like, inputs))
        cut = self.cut_in_space or self._select_cut_in_time(*seeds.shape)
        if cut is not None and cut.joint_program is None:
            _backpropagate_cut(gradients, cut, inputs, seeds, threads)
            return gradients
        indices, row_size = np.flatnonzero(seeds), 2 * sum(table.shape[1] for table in inputs)
        for chunk in split_rows(len(indices), row_size):
            rows, columns = np.divmod(indices[chunk], seeds.shape[1])
            pairs = ProgramInputs(inputs.weights, inputs.left[rows], inputs.right[columns])
            _, pair_gradients = self.select_program(len(rows)).differentiate(
                pairs, seeds[rows, columns, None], threads
            )
            gradients.weights[0] += pair_gradients.weights.sum(axis=0)
            np.add.at(gradients.left, rows, pair_gradients.left)
            np.add.at(gradients.right, columns, pair_gradients.right)
        return gradients

    @functools.cached_property
    def _state_program(self) -> Program:
        circuit = self._circuit
        return circuit.state.build_expectation_program(circuit.measured, self._state_scores)

    @functools.cached_property
    def _state_scores(self) -> np.ndarray:
        return self._measurements.transform_scores(self._observable.table)

    def _build_contraction(self) -> CircuitContraction:
        observable, transitions = self._observable, self._measurements.transitions
        if isinstance(observable, BitAverage):
            weights = observable.bit_scores.reshape(-1, 1) / observable.bit_count
            return build_marginals(self._circuit, transitions, weights)
        assert isinstance(observable, ProductSum)
        return build_expectation(self._circuit, observable, transitions)

    def _get_cut_state(self) -> PauliState | None:
        circuit = self._circuit
        if circuit.is_unitary or (len(circuit.qubits) > _MAX_CUT_QUBITS and self.contraction):
            return None
        return circuit.state if isinstance(circuit.state, PauliState) else None

    def _select_cut_in_time(self, left_count: int, right_count: int) -> Cut | None:
        circuit, pair_count = self._circuit, left_count * right_count
        if self.contraction:
            # Each row evolves half of the gates, and each pair is a product of two states.
            row_cost, pair_cost = circuit.state_cost / 2, circuit.state_size / 2
            if (left_count + right_count) * row_cost > pair_count * (self.cost - pair_cost):
                return None
        cut = self.cut_in_time
        if cut is None or cut.joint_program is None:
            return cut
        return cut if right_count >= LANE_COUNT and not self.contraction else None


def _iterate_blocks(
    cut: Cut, inputs: ProgramInputs, threads: int | None
) -> Iterator[tuple[slice, slice, np.ndarray, np.ndarray]]:
    """Yields the rows, columns, left vectors and right vectors of each block of the matrix."""
    # The right vectors are recomputed per chunk of left rows, so chunks are 8 times larger.
    row_size = max(cut.left.length, cut.right.length) // 8
    for rows in split_rows(len(inputs.left), row_size):
        left = cut.compute_left_vectors(ProgramInputs(inputs.weights, inputs.left[rows]), threads)
        for columns in split_rows(len(inputs.right), row_size):
            right_inputs = ProgramInputs(inputs.weights, right=inputs.right[columns])
            yield rows, columns, left, cut.right.run(right_inputs, threads)


def _fill_matrix_from_cut(
    values: np.ndarray, cut: Cut, inputs: ProgramInputs, threads: int | None
) -> None:
    for rows, columns, left, right in _iterate_blocks(cut, inputs, threads):
        if cut.joint_program is None:
            np.matmul(left, right.T, out=values[rows, columns])
            continue
        pairs = ProgramInputs(inputs.weights, right=inputs.right[columns], initial_states=right)
        for row, left_vector in enumerate(left, rows.start):
            row_pairs = pairs._replace(left=inputs.left[row : row + 1])
            values[row, columns] = cut.joint_program.run(row_pairs, threads) @ left_vector


def _backpropagate_cut(
    gradients: ProgramInputs,
    cut: Cut,
    inputs: ProgramInputs,
    seeds: np.ndarray,
    threads: int | None,
) -> None:
    for rows, columns, left, right in _iterate_blocks(cut, inputs, threads):
        left_seeds, right_seeds = seeds[rows, columns] @ right, seeds[rows, columns].T @ left
        if cut.bilinear_form is not None:
            left_seeds = left_seeds @ cut.bilinear_form.T
        left_inputs = ProgramInputs(inputs.weights, inputs.left[rows])
        right_inputs = ProgramInputs(inputs.weights, right=inputs.right[columns])
        _, left_gradients = cut.left.differentiate(left_inputs, left_seeds, threads)
        _, right_gradients = cut.right.differentiate(right_inputs, right_seeds, threads)
        gradients.weights[0] += left_gradients.weights.sum(axis=0) + right_gradients.weights.sum(
            axis=0
        )
        gradients.left[rows] += left_gradients.left
        gradients.right[columns] += right_gradients.right
