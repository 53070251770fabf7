"""Probabilities and shots of a lowered circuit's measured qubits, by the cheapest method."""

import functools
from collections.abc import Iterator

import numpy as np

from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq.circuits.template import check_finite_results
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.simulator.contraction.programs import (
    CircuitContraction,
    build_probabilities,
)
from gqsim_cirq.simulator.contraction.samplers import SequentialSampler, build_sampler
from gqsim_cirq.simulator.contraction.selection import select_contraction
from gqsim_cirq.simulator.indexing import unpack_outcomes
from gqsim_cirq.simulator.lowered_circuit import LoweredCircuit
from gqsim_cirq.simulator.pauli import apply_walsh_transform
from gqsim_cirq.simulator.state_vector import StateVector

# Up to this many measured bits, shots are drawn from the table of all outcomes.
_MAX_TABULATED_BITS = 12
# Above this cost of the joint state, independent groups of qubits are sampled separately.
_MIN_SEPARATED_COST = 10**6
_MAX_UNIFORMS_PER_CALL = 2**22
# States up to these sizes take less time to evolve than a contraction takes to plan.
_MAX_UNCONTRACTED_TABLE_STATE_SIZE, _MAX_UNCONTRACTED_SAMPLE_STATE_SIZE = 2**16, 2**20


class DistributionPlan:
    """The states of the measured qubits, before confusion maps and invert masks."""

    def __init__(self, circuit: LoweredCircuit) -> None:
        self.circuit, self._bit_count = circuit, len(circuit.measured)
        self._build_sampler = functools.cache(functools.partial(build_sampler, circuit))

    @functools.cached_property
    def program(self) -> Program | CircuitContraction:
        """Outputs probabilities, or for a `PauliState` the expectations of Z strings."""
        circuit = self.circuit
        if circuit.state_size > _MAX_UNCONTRACTED_TABLE_STATE_SIZE and (
            contraction := select_contraction(circuit, lambda: build_probabilities(circuit))
        ):
            return contraction
        if isinstance(circuit.state, StateVector):
            return circuit.state.build_probability_program(circuit.measured)
        return circuit.state.build_parity_program(circuit.measured)

    def compute_probabilities(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        """Returns the probability of each outcome, shape (rows, 2 ** measured qubits)."""
        byte_count = 16 * inputs.row_count * 2**self._bit_count
        check_memory(byte_count, "This table of probabilities", "Pass fewer rows or qubits.")
        values = check_finite_results(self.program.run(inputs, threads))
        values = np.maximum(
            apply_walsh_transform(values) if self._outputs_parities else values, 0.0
        )
        return values / values.sum(axis=1, keepdims=True)

    def backpropagate_probabilities(
        self, inputs: ProgramInputs, seeds: np.ndarray, threads: int | None
    ) -> ProgramInputs:
        """Returns each row's gradient of `sum(seeds * probabilities)`."""
        if self._outputs_parities:
            seeds = apply_walsh_transform(seeds)
        return self.program.differentiate(inputs, np.ascontiguousarray(seeds, float), threads)[1]

    def sample_bits(
        self, inputs: ProgramInputs, shots: int, rng: np.random.Generator, threads: int | None
    ) -> Iterator[np.ndarray]:
        """Yields each row's bits, shape (shots, measured qubits)."""
        if self._components:
            return self._sample_components(inputs, shots, rng, threads)
        if self._bit_count > _MAX_TABULATED_BITS and (sampler := self.select_sampler(shots)):
            return _sample_contraction(sampler, inputs, (shots, self._bit_count), rng, threads)
        is_contracted = self._bit_count <= _MAX_TABULATED_BITS and isinstance(
            self.program, CircuitContraction
        )
        state = None if is_contracted else self.circuit.state
        if isinstance(state, StateVector) and state.can_sample_directly:
            return self._sample_state(state, inputs, shots, rng, threads)
        return self._sample_table(inputs, shots, rng, threads)

    def select_sampler(self, shots: int) -> SequentialSampler | None:
        """Returns the contraction that draws bit by bit, if it is cheaper than the state."""
        if self.circuit.state_size <= _MAX_UNCONTRACTED_SAMPLE_STATE_SIZE:
            return None
        return select_contraction(self.circuit, self._build_sampler, shots)

    @property
    def _outputs_parities(self) -> bool:
        return isinstance(self.program, Program) and not self.circuit.is_unitary

    @functools.cached_property
    def _components(self) -> list[tuple[list[int], DistributionPlan]]:
        circuit = self.circuit
        if circuit.state_cost < _MIN_SEPARATED_COST:
            return []
        groups = circuit.group_independent_bits()
        if len(groups) == 1:
            return []
        return [(bits, DistributionPlan(circuit.restrict_to_bits(bits))) for bits in groups]

    def _sample_components(
        self, inputs: ProgramInputs, shots: int, rng: np.random.Generator, threads: int | None
    ) -> Iterator[np.ndarray]:
        for rows in split_rows(inputs.row_count, shots * self._bit_count):
            bits = np.empty((rows.stop - rows.start, shots, self._bit_count), np.int8)
            for columns, plan in self._components:
                bits[:, :, columns] = list(
                    plan.sample_bits(inputs.select_rows(rows), shots, rng, threads)
                )
            yield from bits

    def _sample_state(
        self,
        state: StateVector,
        inputs: ProgramInputs,
        shots: int,
        rng: np.random.Generator,
        threads: int | None,
    ) -> Iterator[np.ndarray]:
        qubits = self.circuit.qubits
        columns = list(map(qubits.index, self.circuit.measured))
        for rows in split_rows(inputs.row_count, shots + state.expression_count):
            seeds = rng.integers(2**63, size=rows.stop - rows.start)
            for outcomes in state.sample_outcomes(inputs.select_rows(rows), seeds, shots, threads):
                yield unpack_outcomes(outcomes, len(qubits))[:, columns]

    def _sample_table(
        self, inputs: ProgramInputs, shots: int, rng: np.random.Generator, threads: int | None
    ) -> Iterator[np.ndarray]:
        for rows in split_rows(inputs.row_count, max(2**self._bit_count, shots * self._bit_count)):
            probabilities = self.compute_probabilities(inputs.select_rows(rows), threads)
            # `rng.choice` would validate the probabilities, which takes longer than sampling.
            for cdf in np.cumsum(probabilities, axis=1, out=probabilities):
                outcomes = cdf.searchsorted(rng.random(shots) * cdf[-1], "right")
                yield unpack_outcomes(outcomes, self._bit_count)


def _sample_contraction(
    sampler: SequentialSampler,
    inputs: ProgramInputs,
    shape: tuple[int, int],
    rng: np.random.Generator,
    threads: int | None,
) -> Iterator[np.ndarray]:
    shots, bit_count = shape
    for rows in split_rows(inputs.row_count, shots * bit_count + sampler.value_count):
        chunk, bits = inputs.select_rows(rows), np.empty((rows.stop - rows.start, *shape), np.int8)
        for part in np.array_split(bits, bits.size // _MAX_UNIFORMS_PER_CALL + 1, axis=1):
            part[:] = sampler.sample(chunk, rng.random(part.size).reshape(part.shape), threads)
        yield from bits
