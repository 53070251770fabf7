"""Programs for unitary circuits. The state is 2^n amplitudes, as (real, imaginary) pairs."""

import functools
from collections.abc import Sequence

import numpy as np

from gqsim_cirq._numba.expressions import cos, sin
from gqsim_cirq._numba.lane_partitioning import can_partition_lanes
from gqsim_cirq._numba.layout import InitialState, Outputs
from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq._numba.resources import check_state_memory
from gqsim_cirq._numba.simd import LANE_COUNT
from gqsim_cirq._numba.steps import Step, mark_idle_bits
from gqsim_cirq._numba.tiles import WINDOW_BITS, TiledSteps
from gqsim_cirq.circuits.gates import ZZ, Gate, Rotation
from gqsim_cirq.circuits.lowering import get_finite_unitary
from gqsim_cirq.circuits.rotations import build_square_matrix
from gqsim_cirq.circuits.template import check_finite_results
from gqsim_cirq.simulator.indexing import compute_offsets
from gqsim_cirq.simulator.ordering import reorder_gates

_MIN_DIRECT_SAMPLING_QUBITS = 16
_ZERO_STATE = InitialState(np.array([0]), [1.0])
_ONE_AND_I = np.array([[1], [1j]])
# The basis states on which a gate is not the identity, and its real matrix on them.
type _SubspaceMatrix = tuple[tuple[int, ...], np.ndarray]


class StateVector:
    """Builds programs that apply unitary `gates` to |0...0> on `qubits`, in that order."""

    def __init__(self, gates: Sequence[Gate], qubits: Sequence[int]) -> None:
        self._qubits, qubit_count = qubits, len(qubits)
        self._length = 2 ** (qubit_count + 1)
        check_state_memory(self._length, f"Simulating {qubit_count} qubits")
        if qubits != range(qubit_count):
            gates = [gate.on(*map(qubits.index, gate.qubits)) for gate in gates]
        is_wide = qubit_count >= _MIN_DIRECT_SAMPLING_QUBITS
        ordered = reorder_gates(gates, WINDOW_BITS - 1 if is_wide else None)
        self._steps = _build_steps(ordered, qubit_count)
        self.can_sample_directly = is_wide and can_partition_lanes(
            self._steps, self._length, 2 * LANE_COUNT
        )

    def build_amplitude_program(self) -> Program:
        """Outputs, viewed as complex numbers, are the state up to a global phase."""
        return self._build_program(Outputs.from_indices(np.arange(self._length)))

    def build_probability_program(self, measured: Sequence[int]) -> Program:
        indices = self._group_indices_by_outcome(measured)
        return self._build_program(Outputs(indices, np.ones(indices.shape), is_squared=True))

    def build_expectation_program(self, measured: Sequence[int], scores: np.ndarray) -> Program:
        nonzero_outcomes = np.flatnonzero(scores)
        indices = self._group_indices_by_outcome(measured)[nonzero_outcomes]
        weights = np.repeat(scores[nonzero_outcomes], indices.shape[1])
        outputs = Outputs(indices.reshape(1, -1), weights.reshape(1, -1), is_squared=True)
        return self._build_program(outputs)

    def sample_outcomes(
        self, inputs: ProgramInputs, seeds: np.ndarray, shots: int, threads: int | None
    ) -> np.ndarray:
        """Samples all qubits, shape (rows, shots), without storing a table of probabilities."""
        tiled_steps, expression_program = self._sampling_parts
        values = check_finite_results(expression_program.run(inputs))
        return tiled_steps.sample_indices(values, seeds, shots, threads) >> 1

    @property
    def expression_count(self) -> int:
        """The number of expression values that `sample_outcomes` stores per row."""
        return len(self._sampling_parts[0].expressions)

    @functools.cached_property
    def _sampling_parts(self) -> tuple[TiledSteps, Program]:
        last_index = np.array(self._length - 1)
        steps = mark_idle_bits(self._steps, self._length, _ZERO_STATE.indices, last_index)
        # Single precision is twice as fast, and its rounding error is far below the shot noise.
        tiled_steps = TiledSteps(self._length, _ZERO_STATE, steps, np.complex64)
        return tiled_steps, Program(tiled_steps.expressions)

    def _group_indices_by_outcome(self, measured: Sequence[int]) -> np.ndarray:
        unmeasured = [qubit for qubit in self._qubits if qubit not in measured]
        strides = [self._length >> 1 + self._qubits.index(q) for q in (*measured, *unmeasured)]
        return compute_offsets([*strides, 1], (0, 1)).reshape(2 ** len(measured), -1)

    def _build_program(self, outputs: Outputs) -> Program:
        return Program(outputs, self._length, _ZERO_STATE, self._steps)


def _build_steps(gates: Sequence[Gate], qubit_count: int) -> list[Step]:
    cache: dict[int | bytes, _SubspaceMatrix] = {}
    steps = []
    for gate in gates:
        basis_states, matrix = _get_subspace_matrix(gate, cache)
        steps.append(Step(*_get_mask_and_offsets(gate.qubits, basis_states, qubit_count), matrix))
    return steps


def _get_subspace_matrix(gate: Gate, cache: dict[int | bytes, _SubspaceMatrix]) -> _SubspaceMatrix:
    """`cache` stores the results for constant gates, by gate id and by unitary."""
    if isinstance(gate, Rotation):
        return (0, 1), gate.quaternion.to_real_matrix()
    if isinstance(gate, ZZ):
        # Up to a global phase, ZZ multiplies only |01> and |10> by a phase.
        c, s = cos(gate.angle), sin(gate.angle)
        rows = (c, -s, 0.0, 0.0), (s, c, 0.0, 0.0), (0.0, 0.0, c, -s), (0.0, 0.0, s, c)
        return (1, 2), build_square_matrix(*rows)
    if id(gate.gate) not in cache:
        unitary = np.asarray(get_finite_unitary(gate.gate), complex)
        if (key := unitary.tobytes()) not in cache:
            cache[key] = _restrict_unitary(unitary)
        cache[id(gate.gate)] = cache[key]
    return cache[id(gate.gate)]


@functools.lru_cache(maxsize=4096)
def _get_mask_and_offsets(
    qubits: tuple[int, ...], basis_states: tuple[int, ...], qubit_count: int
) -> tuple[int, list[int]]:
    offsets = [0]
    for qubit in qubits:
        offsets = [offset + bit for offset in offsets for bit in (0, 2 ** (qubit_count - qubit))]
    return offsets[-1] + 1, [offsets[k] + component for k in basis_states for component in (0, 1)]


def _restrict_unitary(unitary: np.ndarray) -> _SubspaceMatrix:
    size, basis_states = len(unitary), tuple(range(len(unitary)))
    # CNOT, CZ, iSWAP and similar gates change at most two basis states, which takes a quarter of
    # the arithmetic.
    is_sparse = np.count_nonzero(unitary) <= size + 2
    if is_sparse and np.count_nonzero(is_changed := (unitary != np.eye(size)).any(axis=0)) <= 2:
        basis_states = tuple(np.argsort(is_changed)[-2:].tolist())
        unitary = unitary[np.ix_(basis_states, basis_states)]
    # Each entry a + bi becomes the block [[a, -b], [b, a]].
    blocks = unitary.conj()[:, np.newaxis] * _ONE_AND_I
    return basis_states, blocks.reshape(2 * len(basis_states), -1).view(float)
