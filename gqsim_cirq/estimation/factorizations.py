"""Exact similarities that depend on each object only through a factor, such as its state.

An N x M matrix and its gradient then take N + M simulations.
"""

import abc
import functools
import math
from collections.abc import Iterator, Sequence

import cirq
import numpy as np
import sympy

from gqsim_cirq._numba.expressions import RIGHT, read_column
from gqsim_cirq._numba.program import EMPTY_TABLE, ProgramInputs
from gqsim_cirq.circuits.fragment import CircuitFragment
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.estimation.tomography.kernels import backpropagate_products, get_pauli_kernel
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.simulator.indexing import unpack_outcomes
from gqsim_cirq.simulator.sampler import BatchSimulator

# The number of floats in an intermediate product that fits in the CPU cache.
_CACHE_BLOCK_SIZE = 2**17
_MIN_PROJECTOR_ROWS = 256


class Factorization(abc.ABC):
    """Computes a matrix, and its vector-Jacobian product, from one factor per object.

    Attributes:
        factor_sizes: The number of entries that one left and one right object expand to.
    """

    factor_sizes: tuple[int, int]

    def compute_matrix(self, inputs: ProgramInputs, simulator: BatchSimulator) -> np.ndarray:
        values = np.empty((len(inputs.left), len(inputs.right)))
        for columns, _, right in self._iterate_factors(1, inputs, simulator):
            for rows, _, left in self._iterate_factors(0, inputs, simulator):
                self._fill_matrix(left, right, values[rows, columns])
        return values

    def backpropagate_matrix(
        self, inputs: ProgramInputs, seeds: np.ndarray, simulator: BatchSimulator
    ) -> ProgramInputs:
        """Returns the gradient of `sum(seeds * matrix)`, with the shapes of `inputs`."""
        total = ProgramInputs(*map(np.zeros_like, inputs))

        def add_gradients(side: int, rows: slice, chunk: ProgramInputs, seeds: np.ndarray) -> None:
            gradients = self._backpropagate_factors(side, chunk, seeds, simulator)
            total.weights[0] += gradients.weights.sum(axis=0)
            total[1 + side][rows] += gradients[1 + side]

        for columns, right_inputs, right in self._iterate_factors(1, inputs, simulator):
            right_seeds = np.zeros_like(right)
            for rows, left_inputs, left in self._iterate_factors(0, inputs, simulator):
                left_seeds, terms = self._backpropagate_product(left, right, seeds[rows, columns])
                right_seeds += terms
                add_gradients(0, rows, left_inputs, left_seeds)
            add_gradients(1, columns, right_inputs, right_seeds)
        return total

    @abc.abstractmethod
    def _compute_factors(
        self, side: int, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> np.ndarray: ...

    @abc.abstractmethod
    def _backpropagate_factors(
        self, side: int, inputs: ProgramInputs, seeds: np.ndarray, simulator: BatchSimulator
    ) -> ProgramInputs: ...

    @abc.abstractmethod
    def _fill_matrix(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None: ...

    @abc.abstractmethod
    def _backpropagate_product(
        self, left: np.ndarray, right: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def _iterate_factors(
        self, side: int, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> Iterator[tuple[slice, ProgramInputs, np.ndarray]]:
        features = inputs[1 + side]
        for rows in split_rows(len(features), self.factor_sizes[side] // 4):
            tables = (EMPTY_TABLE, features[rows]) if side else (features[rows],)
            chunk = ProgramInputs(inputs.weights, *tables)
            yield rows, chunk, self._compute_factors(side, chunk, simulator)


class _StateFactorization(Factorization):
    """A factorization from the two embeddings' noiseless state vectors."""

    def __init__(self, fragments: Sequence[CircuitFragment], qubit_count: int, m: int) -> None:
        self._fragments, self._qubit_count, self._m = fragments, qubit_count, m

    @functools.cached_property
    def _templates(self) -> list[ParameterizedCircuit]:
        return [fragment.build_template(self._qubit_count) for fragment in self._fragments]


class SubspaceFactorization(_StateFactorization):
    """The overlap: the squared norm of the right state's projection on a subspace.

    The left factor is a basis of the states that the left inverse maps to m zero bits.
    """

    def __init__(self, fragments: Sequence[CircuitFragment], qubit_count: int, m: int) -> None:
        super().__init__(fragments, qubit_count, m)
        self.factor_sizes = 2 ** (2 * qubit_count - m), 2**qubit_count

    def _compute_factors(
        self, side: int, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> np.ndarray:
        if side:
            return simulator.compute_amplitudes(self._templates[1], inputs)
        bases = simulator.compute_amplitudes(self._basis_template, self._expand_rows(inputs))
        return bases.reshape(len(inputs.left), -1, bases.shape[1])

    def _backpropagate_factors(
        self, side: int, inputs: ProgramInputs, seeds: np.ndarray, simulator: BatchSimulator
    ) -> ProgramInputs:
        if side:
            return simulator.backpropagate_amplitudes(self._templates[1], inputs, seeds)
        gradients = simulator.backpropagate_amplitudes(
            self._basis_template, self._expand_rows(inputs), seeds.reshape(-1, seeds.shape[2])
        )
        return _sum_row_groups(gradients, seeds.shape[1])

    def _fill_matrix(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        _, basis_count, dimension = left.shape
        if dimension <= min(32, 8 * basis_count) and min(out.shape) >= _MIN_PROJECTOR_ROWS:
            # For short states, one product of projectors is faster than summing squared overlaps.
            np.matmul(_reduce_states(left.mT), _reduce_states(right[..., np.newaxis]).T, out=out)
            return
        columns = right.view(float).T
        # For short states the products dominate memory traffic, so each block fits in the cache.
        block_size = max(_CACHE_BLOCK_SIZE // len(right), len(columns)) // (2 * left.shape[1]) or 1
        for start in range(0, len(out), block_size):
            block = left[start : start + block_size]
            # Real dot products with v and i * v are the real and imaginary parts of an overlap.
            vectors = np.hstack([block, 1j * block]).view(float).reshape(-1, len(columns))
            products = (vectors @ columns).reshape(len(block), -1, len(right))
            np.einsum("ikj,ikj->ij", products, products, out=out[start : start + block_size])

    def _backpropagate_product(
        self, left: np.ndarray, right: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        left_seeds, right_seeds = np.empty_like(left), np.zeros_like(right)
        for basis, vectors in enumerate(left.transpose(1, 0, 2)):
            for rows in split_rows(len(left), 2 * len(right)):
                overlap_seeds = 2 * seeds[rows] * (vectors[rows] @ right.conj().T)
                left_seeds[rows, basis] = overlap_seeds @ right
                right_seeds += overlap_seeds.conj().T @ vectors[rows]
        return left_seeds, right_seeds

    @functools.cached_property
    def _basis_template(self) -> ParameterizedCircuit:
        """The left embedding on a basis state of the unmeasured qubits, read from `RIGHT`."""
        qubits = cirq.LineQubit.range(self._m, self._qubit_count)
        flips = CircuitFragment(
            [cirq.X(qubit) ** sympy.Symbol(f"bit{index}") for index, qubit in enumerate(qubits)],
            {f"bit{index}": math.pi * read_column(RIGHT, index) for index in range(len(qubits))},
        )
        return (flips + self._fragments[0]).build_template(self._qubit_count)

    def _expand_rows(self, inputs: ProgramInputs) -> ProgramInputs:
        """Repeats each left row for each basis state of the unmeasured qubits."""
        unmeasured_count = self._qubit_count - self._m
        basis_bits = unpack_outcomes(np.arange(2**unmeasured_count), unmeasured_count)
        bits = np.tile(basis_bits, (len(inputs.left), 1))
        left = np.repeat(inputs.left, len(basis_bits), axis=0)
        return ProgramInputs(inputs.weights, left, bits * 1.0)


class ReducedStateFactorization(_StateFactorization):
    """The trace of the product of the two states, each reduced to its first m qubits."""

    def __init__(self, fragments: Sequence[CircuitFragment], qubit_count: int, m: int) -> None:
        super().__init__(fragments, qubit_count, m)
        self.factor_sizes = (4**m + 2**qubit_count,) * 2
        # The trace is cyclic, so use the order of the product that has smaller matrices.
        self._reduces_first = 2 * m <= qubit_count

    def compute_values(self, inputs: ProgramInputs, simulator: BatchSimulator) -> np.ndarray:
        values = np.empty(inputs.row_count)
        for rows, _, left, right in self._iterate_pair_states(inputs, simulator):
            if self._reduces_first:
                values[rows] = np.einsum("ij,ij->i", _reduce_states(left), _reduce_states(right))
            else:
                values[rows] = ((left.conj().mT @ right).view(float) ** 2).sum(axis=(1, 2))
        return values

    def compute_gradients(
        self, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> tuple[np.ndarray, ProgramInputs]:
        values, total = np.empty(inputs.row_count), _allocate_gradients(inputs)
        for rows, chunk, *states in self._iterate_pair_states(inputs, simulator):
            for template, state, partner in zip(self._templates, states, states[::-1], strict=True):
                adjoint = partner.conj().mT
                if self._reduces_first:
                    product = partner @ adjoint @ state
                else:
                    product = partner @ (adjoint @ state)
                values[rows] = (state.conj() * product).real.sum(axis=(1, 2))
                seeds = 2 * product.reshape(len(state), -1)
                _add_rows(total, rows, simulator.backpropagate_amplitudes(template, chunk, seeds))
        return values, total

    def _compute_factors(
        self, side: int, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> np.ndarray:
        return _reduce_states(self._compute_states(side, inputs, simulator))

    def _backpropagate_factors(
        self, side: int, inputs: ProgramInputs, seeds: np.ndarray, simulator: BatchSimulator
    ) -> ProgramInputs:
        seeds = seeds.reshape(len(seeds), 2**self._m, -1)
        states = self._compute_states(side, inputs, simulator)
        state_seeds = ((1 + 1j) * seeds + (1 - 1j) * seeds.mT) @ states
        return simulator.backpropagate_amplitudes(
            self._templates[side], inputs, state_seeds.reshape(len(seeds), -1)
        )

    def _fill_matrix(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        np.matmul(left, right.T, out=out)

    def _backpropagate_product(
        self, left: np.ndarray, right: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return backpropagate_products(left, right, seeds, is_matrix=True)

    def _compute_states(
        self, side: int, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> np.ndarray:
        """Returns one side's amplitudes, with shape (rows, 2 ** m, 2 ** unmeasured qubits)."""
        amplitudes = simulator.compute_amplitudes(self._templates[side], inputs)
        return amplitudes.reshape(len(amplitudes), 2**self._m, -1)

    def _iterate_pair_states(
        self, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> Iterator[tuple[slice, ProgramInputs, np.ndarray, np.ndarray]]:
        for rows in split_rows(inputs.row_count, 8 * 2**self._qubit_count):
            chunk = inputs.select_rows(rows)
            left, right = (self._compute_states(side, chunk, simulator) for side in (0, 1))
            yield rows, chunk, left, right


class PauliFactorization(Factorization):
    """The similarity of an untiled model that measures objects, with or without noise."""

    def __init__(self, model: Model) -> None:
        self._model, self._similarity = model, model.similarity
        self._kernel = get_pauli_kernel(model.similarity, is_exact=True)
        self.factor_sizes = (4 * self._kernel.floats_per_object,) * 2

    def compute_values(self, inputs: ProgramInputs, simulator: BatchSimulator) -> np.ndarray:
        values = np.empty(inputs.row_count)
        for rows in split_rows(inputs.row_count, self.factor_sizes[0]):
            chunk = inputs.select_rows(rows)
            left, right = (self._compute_factors(side, chunk, simulator) for side in (0, 1))
            values[rows] = self._kernel.compute_values(left, right, is_matrix=False)
        return values

    def compute_gradients(
        self, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> tuple[np.ndarray, ProgramInputs]:
        values, total = np.empty(inputs.row_count), _allocate_gradients(inputs)
        for rows in split_rows(inputs.row_count, self.factor_sizes[0]):
            # Each pair has its own gradient, also where an object is broadcast.
            row_count = rows.stop - rows.start
            chunk = ProgramInputs(
                *(table.repeat(row_count // len(table), 0) for table in inputs.select_rows(rows))
            )
            left, right = (self._compute_factors(side, chunk, simulator) for side in (0, 1))
            values[rows] = self._kernel.compute_values(left, right, is_matrix=False)
            side_seeds = self._kernel.backpropagate_values(left, right, np.ones(row_count), False)
            for side, seeds in enumerate(side_seeds):
                _add_rows(total, rows, self._backpropagate_factors(side, chunk, seeds, simulator))
        return values, total

    def _compute_factors(
        self, side: int, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> np.ndarray:
        kernel = self._kernel
        moments = kernel.simulate_moments(*self._build_circuits(side, inputs), simulator)
        return kernel.compute_expectations(
            moments.reshape(-1, len(kernel.bases), *moments.shape[1:])
        )

    def _backpropagate_factors(
        self, side: int, inputs: ProgramInputs, seeds: np.ndarray, simulator: BatchSimulator
    ) -> ProgramInputs:
        similarity, kernel = self._similarity, self._kernel
        gradients = _sum_row_groups(
            kernel.backpropagate_expectations(
                *self._build_circuits(side, inputs), seeds, simulator
            ),
            len(kernel.bases),
        )
        total = _allocate_gradients(inputs)
        total.weights[:, similarity.weight_slices[side]] = gradients.weights
        total[1 + side][:] = gradients.left
        total.shifts[:, similarity.angle_slices[side]] = gradients.shifts
        return total

    def _fill_matrix(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        out[:] = self._kernel.compute_values(left, right, is_matrix=True)

    def _backpropagate_product(
        self, left: np.ndarray, right: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._kernel.backpropagate_values(left, right, seeds, is_matrix=True)

    def _build_circuits(
        self, side: int, inputs: ProgramInputs
    ) -> tuple[ParameterizedCircuit, ProgramInputs]:
        object_inputs = self._similarity.select_object_inputs(side, inputs)
        return self._model.get_side_model(side).template, self._kernel.expand_bases(object_inputs)


def _reduce_states(states: np.ndarray) -> np.ndarray:
    """Returns each reduced density matrix as a real vector, preserving inner products."""
    density_matrices = states @ states.conj().mT
    return (density_matrices.real + density_matrices.imag).reshape(len(states), -1)


def _allocate_gradients(inputs: ProgramInputs) -> ProgramInputs:
    return ProgramInputs(*(np.zeros((inputs.row_count, table.shape[1])) for table in inputs))


def _add_rows(total: ProgramInputs, rows: slice, gradients: ProgramInputs) -> None:
    for table, terms in zip(total, gradients, strict=True):
        table[rows] += terms


def _sum_row_groups(gradients: ProgramInputs, group_size: int) -> ProgramInputs:
    shape = gradients.row_count // group_size, group_size
    return ProgramInputs(
        *(table.reshape(*shape, table.shape[1]).sum(axis=1) for table in gradients)
    )
