"""The memory layout of a program: the flat arrays that the compiled loops take."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gqsim_cirq._numba.assembler import Assembler
from gqsim_cirq._numba.bits import permute_bits
from gqsim_cirq._numba.expressions import Value
from gqsim_cirq._numba.lane_partitioning import partition_lanes
from gqsim_cirq._numba.linear import FlatSteps
from gqsim_cirq._numba.resources import pause_garbage_collection
from gqsim_cirq._numba.simd import LANE_COUNT
from gqsim_cirq._numba.steps import Step


class InitialState(NamedTuple):
    """The nonzero entries of the initial state. No gradient is propagated to `values`."""

    indices: np.ndarray
    values: Sequence[Value]


class Outputs(NamedTuple):
    """Output `k` is `weights[k] @ state[indices[k]]`, with squared entries if `is_squared`."""

    indices: np.ndarray
    weights: np.ndarray
    is_squared: bool = False

    @classmethod
    def from_indices(cls, indices: np.ndarray) -> Outputs:
        """Returns one output per index, equal to that entry of the state."""
        return cls(indices.reshape(-1, 1), np.ones((indices.size, 1)))


class Layout(NamedTuple):
    """Memory is an array of slots, each one SIMD vector: the state, then the expression values."""

    # If true, a pass computes one row and state indices count scalars. Otherwise a pass computes
    # one row per lane and state indices count slots.
    is_lane_partitioned: bool
    state_slot_count: int
    slot_count: int
    max_matrix_size: int
    constant_slots: np.ndarray
    constants: np.ndarray
    inputs: np.ndarray  # Rows (table index, column index, slot).
    code: np.ndarray
    weight_instruction_count: int  # This many leading rows of `code` read only the weights.
    initial_state: np.ndarray  # Rows (state index, slot of its value).
    steps: np.ndarray
    indices: np.ndarray
    matrices: np.ndarray
    output_indices: np.ndarray
    output_weights: np.ndarray
    is_squared: bool


@pause_garbage_collection()
def build_layout(
    length: int,
    initial_state: InitialState,
    steps: Sequence[Step],
    outputs: Outputs | Sequence[Value],
    *,
    has_shifts: bool,
    is_lane_partitioned: bool,
) -> Layout:
    state_slot_count = length // LANE_COUNT if is_lane_partitioned else length
    assembler = Assembler(state_slot_count, has_shifts=has_shifts)
    if not isinstance(outputs, Outputs):
        outputs = Outputs.from_indices(_to_int64(assembler.assign_slots(outputs)))
    initial_indices, output_indices = initial_state.indices, outputs.indices
    if is_lane_partitioned:
        steps, initial_bit_order, final_bit_order = partition_lanes(steps, length, LANE_COUNT)
        initial_indices = permute_bits(initial_indices, initial_bit_order)
        output_indices = permute_bits(output_indices, final_bit_order)
    initial_slots = _to_int64(assembler.assign_slots(initial_state.values))
    step_rows, indices, matrices = flatten_steps(steps, assembler.assign_slots)
    code, weight_instruction_count = assembler.build_code()
    return Layout(
        is_lane_partitioned=is_lane_partitioned,
        state_slot_count=state_slot_count,
        slot_count=assembler.next_slot,
        max_matrix_size=max([1, *(len(step.matrix) for step in steps)]),
        constant_slots=_to_int64(list(assembler.constant_slots.values())),
        constants=np.array(list(assembler.constant_slots), dtype=float),
        inputs=_to_int64(assembler.inputs).reshape(-1, 3),
        code=_to_int64(code),
        weight_instruction_count=weight_instruction_count,
        initial_state=_to_int64(np.column_stack([initial_indices, initial_slots])),
        steps=step_rows,
        indices=indices,
        matrices=matrices,
        output_indices=_to_int64(output_indices),
        output_weights=np.ascontiguousarray(outputs.weights, dtype=float),
        is_squared=outputs.is_squared,
    )


def flatten_steps(
    steps: Sequence[Step], assign_slots: Callable[[list[Value]], list[int]]
) -> FlatSteps:
    """Encodes `steps` in the format that the `linear` module documents."""
    step_rows, panels, panel_row_count = [], [np.zeros((0, 8))], 0
    indices: list[int] = []
    for used_mask, offsets, matrix, idle_mask in steps:
        size, mask, offsets_start = len(matrix), used_mask | idle_mask, len(indices)
        indices += offsets
        if size <= 4:
            step_rows.append((size, mask, offsets_start, len(indices)))
            indices += assign_slots(matrix.ravel().tolist())
        else:
            step_rows.append((size, mask, offsets_start, panel_row_count))
            panels += [m[:, k : k + 8] for m in (matrix.T, matrix) for k in range(0, size, 8)]
            panel_row_count += 2 * size * size // 8
    matrices = np.ascontiguousarray(np.concatenate(panels))
    return _to_int64(step_rows).reshape(-1, 4), _to_int64(indices), matrices


def estimate_operation_count(step_rows: np.ndarray, slot_count: int) -> int:
    """Estimates the vector operations that flattened steps take on `slot_count` slots."""
    return sum(
        max(size * size, 24) * (slot_count >> mask.bit_count())
        for size, mask in step_rows[:, :2].tolist()
    )


def _to_int64(values: object) -> np.ndarray:
    return np.ascontiguousarray(values, dtype=np.int64)
