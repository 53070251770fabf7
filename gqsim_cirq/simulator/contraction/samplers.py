"""Draws bitstrings from a contraction, without a table of all outcomes."""

import itertools

import networkx as nx
import numpy as np

from gqsim_cirq._numba.contraction.tensors import PART
from gqsim_cirq._numba.expressions import INITIAL_STATES, read_column
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._numba.resources import pause_garbage_collection
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.simulator.contraction.network import SourceTable, TensorNetwork
from gqsim_cirq.simulator.contraction.order import find_order
from gqsim_cirq.simulator.contraction.programs import CircuitContraction, build_probability_network
from gqsim_cirq.simulator.indexing import unpack_outcomes
from gqsim_cirq.simulator.lowered_circuit import LoweredCircuit

_GAP_SIZES = (4, 8, 12)
# A narrower sweep gains nothing from a gap, and a wider one is too costly even with one.
_CUTTABLE_RANKS = range(12, 36)


class SequentialSampler:
    """Draws the measured bits one after another, each conditioned on those before it."""

    def __init__(self, circuit: LoweredCircuit) -> None:
        network = build_probability_network(circuit, SourceTable())
        network.add_sampled_bits()
        root = find_order(network).root
        self._contraction = contraction = CircuitContraction({root: root.indices}, network.sources)
        self.cost, self.cost_per_shot = contraction.cost, contraction.cost_per_shot
        self.rank, self.value_count = contraction.rank, contraction.value_count

    def sample(
        self, inputs: ProgramInputs, uniforms: np.ndarray, threads: int | None
    ) -> np.ndarray:
        """Returns bits with the shape of `uniforms`, which is (rows, shots, measured bits)."""
        return self._contraction.sample(inputs, uniforms, threads)


class GapSampler(SequentialSampler):
    """Samples a unitary circuit that measures every qubit, in two stages.

    Without the bits in `gap`, the light cone of a ring is a line, which is cheap to sample. The
    gap's conditional distribution then needs only amplitudes, whose cuts have half the indices.
    """

    def __init__(self, circuit: LoweredCircuit, gap: list[int]) -> None:
        self._gap = gap
        self._sequential_bits = [bit for bit in range(len(circuit.measured)) if bit not in gap]
        super().__init__(circuit.restrict_to_bits(self._sequential_bits))
        network = TensorNetwork.from_gates(circuit.gates, circuit.measured, SourceTable())
        for column, bit in enumerate(self._sequential_bits):
            value = read_column(INITIAL_STATES, column)
            network.add_values([network.outcomes[bit]], [1 - value, value], [circuit.measured[bit]])
        network.open_indices = [network.outcomes[bit] for bit in gap]
        root, sliced_count = find_order(network)
        self._amplitudes = CircuitContraction(
            {root: [*network.open_indices, PART]}, network.sources, sliced_count, is_squared=True
        )
        self.cost_per_shot += self._amplitudes.cost
        self.rank = max(self.rank, self._amplitudes.rank)

    def sample(
        self, inputs: ProgramInputs, uniforms: np.ndarray, threads: int | None
    ) -> np.ndarray:
        bits = np.empty(uniforms.shape, np.int8)
        bits[..., self._sequential_bits] = super().sample(
            inputs, uniforms[..., self._sequential_bits], threads
        )
        shot_bits, gap_uniforms = (
            bits.reshape(-1, bits.shape[2]),
            uniforms[..., self._gap[0]].ravel(),
        )
        for shots in split_rows(len(shot_bits), 2 << len(self._gap)):
            rows = np.arange(shots.start, shots.stop) // bits.shape[1]
            known_bits = np.ascontiguousarray(shot_bits[shots][:, self._sequential_bits], float)
            shot_inputs = inputs.select_rows(rows)._replace(initial_states=known_bits)
            # The squared real and imaginary parts of an outcome are consecutive.
            cdf = self._amplitudes.run(shot_inputs, threads).cumsum(axis=1)
            outcomes = (cdf > gap_uniforms[shots, np.newaxis] * cdf[:, -1:]).argmax(axis=1) >> 1
            shot_bits[shots, self._gap] = unpack_outcomes(outcomes, len(self._gap))
        return bits


@pause_garbage_collection()
def build_sampler(circuit: LoweredCircuit) -> SequentialSampler:
    """Returns the sampler with the least cost per shot."""
    sampler = SequentialSampler(circuit)
    is_fully_measured = len(circuit.measured) == len(circuit.qubits)
    if not (circuit.is_unitary and is_fully_measured) or sampler.rank not in _CUTTABLE_RANKS:
        return sampler
    graph = nx.Graph(pair for gate in circuit.gates for pair in itertools.pairwise(gate.qubits))
    bits_by_distance = list(map(circuit.measured.index, nx.bfs_tree(graph, min(graph))))
    for size in _GAP_SIZES:
        if size < len(bits_by_distance) and sampler.rank in _CUTTABLE_RANKS:
            candidate = GapSampler(circuit, bits_by_distance[:size])
            sampler = min(sampler, candidate, key=lambda option: option.cost_per_shot)
    return sampler
