"""Factorizes a noisy circuit, so that a pair's value is the inner product of two row vectors."""

import dataclasses
from collections.abc import Sequence

import networkx as nx
import numpy as np

from gqsim_cirq._numba.expressions import INITIAL_STATES, INPUT_TABLES, LEFT, RIGHT, read_column
from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq.circuits.gates import split_light_cone
from gqsim_cirq.simulator.indexing import compute_offsets
from gqsim_cirq.simulator.pauli import I_AND_Z, PauliState

_MAX_JOINT_PROGRAM_QUBITS = 6


@dataclasses.dataclass(frozen=True)
class Cut:
    """The expected score of a pair is the inner product of a left and a right vector.

    Attributes:
        left: Computes a vector from the weights and the left features.
        right: Computes a vector from the weights and the right features.
        bilinear_form: A constant matrix between the two vectors, if any.
        joint_program: The gates that read both sides, if any. It transforms the right vector,
            which it takes as the input table `initial_states`.
    """

    left: Program
    right: Program
    bilinear_form: np.ndarray | None = None
    joint_program: Program | None = None

    def compute_left_vectors(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        vectors = self.left.run(inputs, threads)
        return vectors if self.bilinear_form is None else vectors @ self.bilinear_form


def find_cut_in_time(state: PauliState, measured: Sequence[int], scores: np.ndarray) -> Cut | None:
    """Cuts a circuit whose right side precedes its left side, or returns None if that is slower.

    The state evolves forward through the right side, and the observable backward through the left.
    """
    later_blocks, right_blocks = split_light_cone(state.blocks, LEFT)
    joint_blocks, left_blocks = (
        blocks[::-1] for blocks in split_light_cone(reversed(later_blocks), RIGHT)
    )
    if joint_blocks and (
        len(state.qubits) > _MAX_JOINT_PROGRAM_QUBITS or 2 * len(joint_blocks) > len(state.blocks)
    ):
        return None
    left = PauliState(left_blocks, state.qubits).build_observable_program(measured, scores)
    right = PauliState(right_blocks, state.qubits).build_state_program()
    if not joint_blocks:
        return Cut(left, right)
    initial_values = [read_column(INITIAL_STATES, index) for index in range(right.length)]
    joint_program = PauliState(joint_blocks, state.qubits).build_state_program(initial_values)
    return Cut(left, right, joint_program=joint_program)


def find_cut_in_space(state: PauliState, measured: Sequence[int], scores: np.ndarray) -> Cut | None:
    """Cuts a circuit whose sides act on disjoint qubits up to a constant suffix, if it has one."""
    prefix, suffix = (
        blocks[::-1] for blocks in split_light_cone(state.blocks[::-1], sum(INPUT_TABLES))
    )
    graph: nx.Graph[int] = nx.Graph()
    for block in prefix:
        nx.add_path(graph, block.qubits)
    left_qubits = {
        qubit
        for block in prefix
        if block.input_mask & LEFT
        for qubit in nx.node_connected_component(graph, block.qubits[0])
    }
    left = PauliState([b for b in prefix if b.qubits[0] in left_qubits], sorted(left_qubits))
    right = PauliState(
        [b for b in prefix if b.qubits[0] not in left_qubits], sorted(graph.nodes - left_qubits)
    )
    if not left.blocks or not right.blocks or any(b.input_mask & RIGHT for b in left.blocks):
        return None
    idle_qubits = [qubit for qubit in state.qubits if qubit not in graph]
    suffix_state = PauliState(suffix, [*left.qubits, *right.qubits, *idle_qubits])
    observable = suffix_state.build_observable_program(measured, scores).run(ProgramInputs())
    tensor = observable.reshape(4 ** len(left.qubits), 4 ** len(right.qubits), -1)
    # The idle qubits are in |0>, where I and Z have expectation value 1, and X and Y have 0.
    zero_state_indices = compute_offsets([4**k for k in range(len(idle_qubits))], I_AND_Z)
    bilinear_form = tensor[:, :, zero_state_indices].sum(axis=2)
    return Cut(left.build_state_program(), right.build_state_program(), bilinear_form)
