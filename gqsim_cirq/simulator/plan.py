"""`SimulationPlan`: the input-independent analysis of a circuit and a noise model, cached."""

import contextlib
import functools
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

import cirq
import numpy as np

from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq._numba.resources import pause_garbage_collection
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.simulator.contraction.programs import (
    CircuitContraction,
    build_expectation,
    build_marginals,
)
from gqsim_cirq.simulator.contraction.selection import (
    MIN_CONTRACTED_COST,
    SimulationCostError,
    select_contraction,
)
from gqsim_cirq.simulator.distribution_plan import DistributionPlan
from gqsim_cirq.simulator.expectation_plan import ExpectationPlan
from gqsim_cirq.simulator.lowered_circuit import LoweredCircuit
from gqsim_cirq.simulator.measurements import Measurements, split_measurements
from gqsim_cirq.simulator.observables import Observable, ProductSum, tabulate_bit_sum
from gqsim_cirq.simulator.state_vector import StateVector
from gqsim_cirq.simulator.template_cache import build_structural_key

_MAX_CACHED_OBSERVABLES = 8
_MAX_CACHED_PLANS = 64
_MAX_CACHED_STATE_ENTRIES = 2**24  # A plan's index arrays are as long as its state.


class SimulationPlan:
    """The programs that simulate `template` under `noise`, each built on first use.

    Attributes:
        qubits: The circuit's qubits, sorted.
        operations: The gates and channels that precede the measurements.
        measurements: The terminal measurements.
        measured: The index in `qubits` of each measured bit.
        adds_noise: Whether `noise` changes `operations` or `measurements`.
    """

    def __init__(self, template: ParameterizedCircuit, noise: cirq.NoiseModel) -> None:
        self.template, self.noise = template, noise
        circuit = template.circuit
        self.qubits = sorted(circuit.all_qubits())
        self.operations, measurements = split_measurements(circuit.all_operations())
        self.adds_noise = False
        if noise != cirq.NO_NOISE:
            ideal_operations = self.operations + measurements
            noisy = cirq.flatten_to_ops(noise.noisy_moments(circuit.moments, self.qubits))
            self.operations, measurements = split_measurements(noisy)
            self.adds_noise = not _are_identical(ideal_operations, self.operations + measurements)
        self.measurements = Measurements(measurements)
        self.measured = [self.qubits.index(qubit) for qubit in self.measurements.qubits]
        self._expectation_plans: dict[Observable, ExpectationPlan] = {}

    @functools.cached_property
    @pause_garbage_collection()
    def circuit(self) -> LoweredCircuit:
        """The whole circuit."""
        return LoweredCircuit.from_operations(
            self.operations, self.qubits, self.template, self.measured
        )

    @functools.cached_property
    def light_cone(self) -> LoweredCircuit:
        """The part of the circuit that affects its measurements, if that is worth finding."""
        circuit, bit_count = self.circuit, len(self.measured)
        if circuit.state_cost < MIN_CONTRACTED_COST or bit_count == len(self.qubits):
            return circuit
        return circuit.restrict_to_bits(range(bit_count))

    @property
    def state_size(self) -> int:
        """The number of entries in the states that have been built."""
        circuits = {vars(self).get(name) for name in ("circuit", "light_cone")}
        return sum(part.state_size for part in circuits if part and "state" in vars(part))

    @functools.cached_property
    def distribution(self) -> DistributionPlan:
        return DistributionPlan(self.light_cone)

    @functools.cached_property
    def amplitude_program(self) -> Program:
        if not isinstance(state := self.circuit.state, StateVector):
            raise ValueError("A noisy circuit has no state vector.")
        return state.build_amplitude_program()

    def get_expectation_plan(self, observable: Observable) -> ExpectationPlan:
        """Returns the plan for the expectation of `observable`, from a small cache."""
        plans = self._expectation_plans
        if (plan := plans.get(observable)) is None:
            if observable.bit_count != len(self.measured):
                raise ValueError(
                    f"The observable has {observable.bit_count} bits, but the circuit measures "
                    f"{len(self.measured)}."
                )
            if len(plans) >= _MAX_CACHED_OBSERVABLES:
                plans.clear()
            plan = plans[observable] = ExpectationPlan(
                self.light_cone, self.measurements, observable
            )
        return plan

    def compute_probabilities(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        """Returns the probability of each recorded outcome, shape (rows, 2 ** bits)."""
        probabilities = self.distribution.compute_probabilities(inputs, threads)
        return self.measurements.transform_probabilities(probabilities)

    def compute_marginals(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        """Returns the probability that each recorded bit is 1, shape (rows, bits)."""
        if self._marginal_contraction:
            return self._marginal_contraction.run(inputs, threads).clip(0, 1)
        marginals = np.empty((inputs.row_count, len(self.measured)))
        for rows, probabilities in self._iterate_probabilities(inputs, threads):
            for bit in range(marginals.shape[1]):
                by_bit = probabilities.reshape(len(probabilities), 2, -1)
                marginals[rows, bit], probabilities = by_bit[:, 1].sum(axis=1), by_bit.sum(axis=1)
        return marginals

    def backpropagate_probabilities(
        self, inputs: ProgramInputs, seeds: np.ndarray, threads: int | None
    ) -> ProgramInputs:
        state_seeds = self.measurements.transform_scores(seeds)
        return self.distribution.backpropagate_probabilities(inputs, state_seeds, threads)

    def backpropagate_marginals(
        self, inputs: ProgramInputs, seeds: np.ndarray, threads: int | None
    ) -> ProgramInputs:
        if self._marginal_contraction:
            return self._marginal_contraction.differentiate(inputs, seeds, threads)[1]
        gradients = []
        for rows in split_rows(inputs.row_count, 2 ** len(self.measured)):
            tables = np.array([tabulate_bit_sum(np.outer(row, (0, 1))) for row in seeds[rows]])
            gradients.append(
                self.backpropagate_probabilities(inputs.select_rows(rows), tables, threads)
            )
        return ProgramInputs(*map(np.concatenate, zip(*gradients, strict=True)))

    def compute_weight_probabilities(
        self, inputs: ProgramInputs, threads: int | None
    ) -> np.ndarray:
        """Returns the probability of each Hamming weight, shape (rows, bits + 1)."""
        if self.weight_contraction:
            probabilities = self.weight_contraction.run(inputs, threads).clip(0)
            return probabilities / probabilities.sum(axis=1, keepdims=True)
        weights = np.bitwise_count(np.arange(2 ** len(self.measured)))
        distributions = np.empty((inputs.row_count, len(self.measured) + 1))
        for rows, probabilities in self._iterate_probabilities(inputs, threads):
            distributions[rows] = [np.bincount(weights, row) for row in probabilities]
        return distributions

    def sample_weight_counts(
        self, inputs: ProgramInputs, shots: int, rng: np.random.Generator, threads: int | None
    ) -> np.ndarray:
        """Draws Hamming weights from their distribution, or from bitstrings if that is cheaper."""
        if not self._prefers_bitstrings(shots):
            probabilities = self.compute_weight_probabilities(inputs, threads)
            return rng.multinomial(shots, probabilities.clip(0, 1))
        counts = np.empty((inputs.row_count, len(self.measured) + 1), np.int64)
        for row, bits in enumerate(self.distribution.sample_bits(inputs, shots, rng, threads)):
            counts[row] = np.bincount(bits.sum(axis=1), minlength=counts.shape[1])
        return counts

    def _prefers_bitstrings(self, shots: int) -> bool:
        """Returns whether `shots` bitstrings cost less than the distribution of Hamming weights."""
        if self.measurements.transitions:
            return False
        try:
            contraction = self.weight_contraction
        except SimulationCostError:
            return True
        with contextlib.suppress(SimulationCostError):
            if contraction and (sampler := self.distribution.select_sampler(shots)):
                return sampler.cost + shots * sampler.cost_per_shot < contraction.cost
        return False

    @functools.cached_property
    def weight_contraction(self) -> CircuitContraction | None:
        """The contraction for the Hamming weights, if it is cheaper than the state."""
        bit_count, transitions = len(self.measured), self.measurements.transitions
        weights = ProductSum.from_weight_scores(np.eye(bit_count + 1), bit_count, bit_count + 1)
        build = functools.partial(build_expectation, self.light_cone, weights, transitions)
        return select_contraction(self.light_cone, build)

    @functools.cached_property
    def _marginal_contraction(self) -> CircuitContraction | None:
        ones, transitions = np.eye(2 * len(self.measured))[:, 1::2], self.measurements.transitions
        build = functools.partial(build_marginals, self.light_cone, transitions, ones)
        return select_contraction(self.light_cone, build)

    def _iterate_probabilities(
        self, inputs: ProgramInputs, threads: int | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in split_rows(inputs.row_count, 2 ** len(self.measured)):
            yield rows, self.compute_probabilities(inputs.select_rows(rows), threads)


_plans: OrderedDict[tuple[int, int], SimulationPlan] = OrderedDict()
_plans_lock = threading.Lock()


def get_cached_plan(template: ParameterizedCircuit, noise: cirq.NoiseModel) -> SimulationPlan:
    """Returns the plan from a process-wide LRU cache, and builds it on a miss.

    Noise models are often unhashable, so the key is the identity of both arguments. A plan
    references both, so their ids cannot be reused while it is cached.
    """
    key = id(template), id(noise)
    with _plans_lock:
        if key not in _plans:
            while (
                len(_plans) >= _MAX_CACHED_PLANS
                or sum(plan.state_size for plan in _plans.values()) > _MAX_CACHED_STATE_ENTRIES
            ):
                _plans.popitem(last=False)
            _plans[key] = SimulationPlan(template, noise)
        _plans.move_to_end(key)
        return _plans[key]


def _are_identical(first: Sequence[cirq.Operation], second: Sequence[cirq.Operation]) -> bool:
    return len(first) == len(second) and all(
        a is b or build_structural_key(a) == build_structural_key(b)
        for a, b in zip(first, second, strict=True)
    )
