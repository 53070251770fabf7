"""Contractions for expectations, probabilities, marginals and shots of a lowered circuit."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from gqsim_cirq._numba.contraction.program import ContractionProgram
from gqsim_cirq._numba.contraction.tensors import PART, Contraction, Leaf, Node
from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq._numba.resources import pause_garbage_collection
from gqsim_cirq.circuits.template import check_finite_results
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.simulator.contraction.network import SourceTable, TensorNetwork
from gqsim_cirq.simulator.contraction.order import find_order
from gqsim_cirq.simulator.lowered_circuit import LoweredCircuit
from gqsim_cirq.simulator.measurements import Transition
from gqsim_cirq.simulator.observables import ProductSum, WeightThreshold


class CircuitContraction:
    """Contracts networks for each row of inputs. It has the interface of a `Program`.

    Args:
        roots: The trees, each with the order of its open indices.
        sources: The table that the trees' leaves read.
        sliced_index_count: The number of sliced indices.
        weights: The matrix from the trees' entries, for each term in turn, to the outputs. By
            default the entries are the outputs.
        is_squared: Whether the entries are squared first.
    """

    def __init__(
        self,
        roots: Mapping[Node, Sequence[int]],
        sources: SourceTable,
        sliced_index_count: int = 0,
        weights: np.ndarray | None = None,
        *,
        is_squared: bool = False,
    ) -> None:
        self._expressions = list(sources.expressions)
        self._weights, self._is_squared = weights, is_squared
        self._program = ContractionProgram(
            roots, len(self._expressions), sources.term_values, sliced_index_count
        )
        self.cost, self.cost_per_shot = self._program.cost, self._program.inner_cost
        self.rank = self._program.rank

    def run(self, inputs: ProgramInputs, threads: int | None = 1) -> np.ndarray:
        """Returns the outputs, with shape (rows, outputs)."""
        outputs = []
        for chunk in self._split_rows(inputs):
            entries = self._program.run(self._compute_values(chunk, threads), threads)
            outputs.append(self._combine_entries(entries))
        return np.concatenate(outputs)

    def differentiate(
        self, inputs: ProgramInputs, seeds: np.ndarray, threads: int | None
    ) -> tuple[np.ndarray, ProgramInputs]:
        """Returns the outputs, and each row's gradient of `sum(seeds * outputs)`."""
        seeds = seeds if self._weights is None else seeds @ self._weights.T
        outputs, gradients, start = [], [], 0
        for chunk in self._split_rows(inputs):
            values = self._compute_values(chunk, threads)
            entry_seeds = seeds[start : (start := start + len(values))]
            entry_seeds = entry_seeds.reshape(len(values), *self._program.output_shape)
            if self._is_squared:
                entry_seeds = 2 * entry_seeds * self._program.run(values, threads)
            entries, value_gradients = self._program.differentiate(values, entry_seeds, threads)
            outputs.append(self._combine_entries(entries))
            gradients.append(self._value_program.differentiate(chunk, value_gradients, threads)[1])
        tables = map(np.concatenate, zip(*gradients, strict=True))
        return np.concatenate(outputs), ProgramInputs(*tables)

    def sample(
        self, inputs: ProgramInputs, uniforms: np.ndarray, threads: int | None
    ) -> np.ndarray:
        """Returns bits with the shape of `uniforms`, which is (rows, shots, measured bits)."""
        return self._program.sample(self._compute_values(inputs, threads), uniforms, threads)

    @property
    def value_count(self) -> int:
        """The number of floats that one row of inputs expands to."""
        return len(self._expressions)

    @functools.cached_property
    def _value_program(self) -> Program:
        return Program(self._expressions)

    def _compute_values(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        return check_finite_results(self._value_program.run(inputs, threads))

    def _split_rows(self, inputs: ProgramInputs) -> list[ProgramInputs]:
        slices = list(split_rows(inputs.row_count, self.value_count))
        return list(map(inputs.select_rows, slices)) if len(slices) > 1 else [inputs]

    def _combine_entries(self, entries: np.ndarray) -> np.ndarray:
        entries = entries.reshape(len(entries), entries.shape[1] * entries.shape[2])
        entries = entries**2 if self._is_squared else entries
        return entries if self._weights is None else entries @ self._weights


@pause_garbage_collection()
def build_expectation(
    circuit: LoweredCircuit, observable: ProductSum, transitions: Sequence[Transition]
) -> CircuitContraction:
    """Returns the contraction for the expected score, with an output per coefficient column."""
    sources = SourceTable()
    is_all_zero = isinstance(observable, WeightThreshold) and not observable.max_weight
    is_fully_measured = len(circuit.measured) == len(circuit.qubits)
    if is_all_zero and is_fully_measured and circuit.is_unitary and not transitions:
        # One amplitude is enough, and its cuts have half as many indices as a probability's.
        network = TensorNetwork.from_gates(circuit.gates, circuit.measured, sources)
        network.fix_indices(dict.fromkeys(network.outcomes, 0))
        root, sliced_count = find_order(network)
        weights = np.ones((2, 1))
        return CircuitContraction({root: [PART]}, sources, sliced_count, weights, is_squared=True)
    network = build_probability_network(circuit, sources, transitions)
    network.add_factors(observable.bit_groups, observable.factors)
    root, sliced_count = find_order(network)
    coefficients = observable.coefficients.reshape(network.term_count, -1)
    parts = [coefficients.real, -coefficients.imag][: 2 ** len(root.indices)]
    weights = np.stack(parts, axis=1).reshape(-1, coefficients.shape[1])
    return CircuitContraction({root: root.indices}, sources, sliced_count, weights)


@pause_garbage_collection()
def build_probabilities(circuit: LoweredCircuit) -> CircuitContraction:
    """Returns the contraction for the probability of each state of the measured qubits."""
    network = build_probability_network(circuit, SourceTable())
    network.open_indices = network.outcomes
    root, sliced_count = find_order(network)
    return CircuitContraction(
        {_take_real_part(root): network.outcomes}, network.sources, sliced_count
    )


@pause_garbage_collection()
def build_marginals(
    circuit: LoweredCircuit, transitions: Sequence[Transition], weights: np.ndarray
) -> CircuitContraction:
    """Returns the contraction of each bit's light cone.

    `weights` has a row for each bit's probability of 0 and then of 1, and a column per output.
    """
    sources, roots = SourceTable(), {}
    for bit in range(len(circuit.measured)):
        # A confusion map can make a recorded bit depend on the states of other qubits.
        bits, relevant = [bit], list[Transition]()
        for indices, matrix in reversed(transitions):
            if not set(bits).isdisjoint(indices):
                bits += [index for index in indices if index not in bits]
                relevant.insert(0, (list(map(bits.index, indices)), matrix))
        network = build_probability_network(circuit.restrict_to_bits(bits), sources, relevant)
        for index, qubit in zip(network.outcomes[1:], network.measured[1:], strict=True):
            network.add_constant([index], np.ones(2), [qubit])
        network.open_indices = network.outcomes[:1]
        root = find_order(network, allows_slicing=False).root
        roots[_take_real_part(root)] = network.open_indices
    return CircuitContraction(roots, sources, weights=weights)


def build_probability_network(
    circuit: LoweredCircuit, sources: SourceTable, transitions: Sequence[Transition] = ()
) -> TensorNetwork:
    """Returns the network of outcome probabilities, after the classical `transitions`."""
    if circuit.is_unitary:
        network = TensorNetwork.from_gates(circuit.gates, circuit.measured, sources)
        network.square_amplitudes()
    else:
        network = TensorNetwork.from_blocks(circuit.gates, circuit.measured, sources)
    for bits, matrix in transitions:
        network.add_confusion(bits, matrix)
    return network


def _take_real_part(root: Node) -> Node:
    if PART not in root.indices:
        return root
    return Contraction(Leaf.from_constant([PART], np.array([1.0, 0.0])), root, ())
