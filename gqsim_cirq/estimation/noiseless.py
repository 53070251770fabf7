"""Exact noiseless values. They do not depend on the device, so the cheapest circuit is used."""

import functools
import math
import weakref

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._numba.resources import STATE_BYTES_PER_ENTRY, fits_in_memory
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.estimation.factorizations import (
    Factorization,
    PauliFactorization,
    ReducedStateFactorization,
    SubspaceFactorization,
)
from gqsim_cirq.similarity import Method, ShotScorer, Similarity
from gqsim_cirq.simulator.batching import iterate_matrix_chunks
from gqsim_cirq.simulator.contraction.selection import SimulationCostError
from gqsim_cirq.simulator.observables import Observable
from gqsim_cirq.simulator.sampler import BatchSimulator

# Above these sizes, a matrix is cheaper pair by pair than as a product of per-row factors.
_MAX_UNMEASURED_QUBITS = 6
_MAX_REDUCED_QUBITS = 9
_MAX_PAULI_QUBITS = 5
# Up to this width, states are cheap enough not to plan a contraction.
_MAX_UNPLANNED_QUBITS = 11
# Up to this width, a gradient through both registers at once is cheaper than through each state.
_MAX_JOINT_GRADIENT_QUBITS = 5
# Measured in the units of the simulator's `estimate_cost`.
_COST_PER_GATE_AND_AMPLITUDE = 6


class CircuitEvaluator:
    """Computes the expected score of one circuit, pair by pair unless the simulator can cut it."""

    def __init__(self, template: ParameterizedCircuit, observable: Observable) -> None:
        self.template, self.observable = template, observable

    def compute_values(self, inputs: ProgramInputs, simulator: BatchSimulator) -> np.ndarray:
        return simulator.compute_expectations(self.template, inputs, self.observable)

    def compute_gradients(
        self, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> tuple[np.ndarray, ProgramInputs]:
        return simulator.compute_gradients(self.template, inputs, self.observable)

    def compute_matrix(self, inputs: ProgramInputs, simulator: BatchSimulator) -> np.ndarray:
        return simulator.compute_expectation_matrix(self.template, inputs, self.observable)

    def backpropagate_matrix(
        self, inputs: ProgramInputs, seeds: np.ndarray, simulator: BatchSimulator
    ) -> ProgramInputs:
        return simulator.backpropagate_matrix(self.template, inputs, self.observable, seeds)


class NoiselessEvaluator:
    """Computes the noiseless values of a `Similarity` from states or from a circuit, by cost."""

    def __init__(self, similarity: Similarity) -> None:
        # An evaluator is the value of its similarity's weak key, so it must not reference it.
        self._arguments = similarity.left, similarity.right
        self._qubit_count, self._m = qubit_count, m = similarity.qubits, similarity.m
        self._reduced_states: ReducedStateFactorization | None = None
        self._subspaces: SubspaceFactorization | None = None
        scorer, template, fragments = similarity.scorer, similarity.template, similarity.fragments
        if not similarity.uses_overlap_circuit:
            method: Method = "bell" if m < qubit_count else "overlap"
            if method != similarity.method:
                scorer, template = ShotScorer(method, m), similarity.build_template(method)
        if scorer.method == "bell":
            self._reduced_states = ReducedStateFactorization(fragments, qubit_count, m)
        elif similarity.sides and scorer.scores_only_all_zeros:
            self._subspaces = SubspaceFactorization(fragments, qubit_count, m)
        self._circuit = CircuitEvaluator(template, scorer.observable)
        gate_count = max(len(fragment.operations) for fragment in fragments)
        self._state_cost = _COST_PER_GATE_AND_AMPLITUDE * gate_count * 2**qubit_count

    def estimate_cost(self) -> int:
        """Returns the multiply-adds per pair of the circuit, which bound those of every method.

        Raises:
            SimulationCostError: The circuit is too costly to simulate.
        """
        return BatchSimulator().estimate_cost(self._circuit.template, self._circuit.observable)

    def compute_values(self, inputs: ProgramInputs, simulator: BatchSimulator) -> np.ndarray:
        return self._pair_evaluator.compute_values(inputs, simulator)

    def compute_gradients(
        self, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> tuple[np.ndarray, ProgramInputs]:
        is_small = self._qubit_count <= _MAX_JOINT_GRADIENT_QUBITS
        evaluator = self._circuit if is_small else self._pair_evaluator
        return evaluator.compute_gradients(inputs, simulator)

    def compute_matrix(self, inputs: ProgramInputs, simulator: BatchSimulator) -> np.ndarray:
        shape = len(inputs.left), len(inputs.right)
        if factorization := self._select_factorization(*shape):
            return factorization.compute_matrix(inputs, simulator)
        values = np.empty(shape)
        for entries, chunk in iterate_matrix_chunks(inputs):
            values.flat[entries] = self.compute_values(chunk, simulator)
        return values

    def backpropagate_matrix(
        self, inputs: ProgramInputs, seeds: np.ndarray, simulator: BatchSimulator
    ) -> ProgramInputs:
        evaluator = self._select_factorization(*seeds.shape) or self._circuit
        return evaluator.backpropagate_matrix(inputs, seeds, simulator)

    @functools.cached_property
    def _pair_evaluator(self) -> ReducedStateFactorization | CircuitEvaluator:
        if self._reduced_states and self._are_states_cheaper(2 * self._state_cost):
            return self._reduced_states
        return self._circuit

    def _select_factorization(self, row_count: int, column_count: int) -> Factorization | None:
        pair_count, unmeasured_count = max(row_count * column_count, 1), self._qubit_count - self._m
        if self._reduced_states and self._m <= _MAX_REDUCED_QUBITS:
            cost = (row_count + column_count) * self._state_cost // pair_count + 4**self._m
            is_wide = self._qubit_count > _MAX_UNPLANNED_QUBITS + 2 * self._m
            # The light cone of a few qubits is much narrower than a wide state.
            if is_wide and self._m <= _MAX_PAULI_QUBITS:
                return self._pauli_factorization
            return self._reduced_states if self._are_states_cheaper(cost) else None
        max_basis_size = min(2**_MAX_UNMEASURED_QUBITS, column_count)
        if self._subspaces and (basis_size := 2**unmeasured_count) <= max_basis_size:
            cost = (row_count * basis_size + column_count) * self._state_cost // pair_count
            if self._are_states_cheaper(cost + self._subspaces.factor_sizes[0]):
                return self._subspaces
        return None

    @functools.cached_property
    def _pauli_factorization(self) -> PauliFactorization:
        return PauliFactorization(Similarity(*self._arguments, "tomography", self._m))

    def _are_states_cheaper(self, pair_cost: int) -> bool:
        if self._qubit_count <= _MAX_UNPLANNED_QUBITS:
            return True
        state_bytes = 2 * STATE_BYTES_PER_ENTRY * 2**self._qubit_count
        return fits_in_memory(state_bytes) and pair_cost < self._circuit_cost

    @functools.cached_property
    def _circuit_cost(self) -> float:
        try:
            return self.estimate_cost()
        except SimulationCostError:
            return math.inf


_evaluators: weakref.WeakKeyDictionary[Similarity, NoiselessEvaluator] = weakref.WeakKeyDictionary()


def get_noiseless_evaluator(similarity: Similarity) -> NoiselessEvaluator:
    if (evaluator := _evaluators.get(similarity)) is None:
        if similarity.method == "projected":
            similarity.require_pair_circuit("NoiselessEvaluator")
        evaluator = _evaluators[similarity] = NoiselessEvaluator(similarity)
    return evaluator
