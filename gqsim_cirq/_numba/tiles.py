"""Cache tiling and multithreading for a single state that exceeds the cache.

A stage is a group of consecutive steps that together use only a few bits of the slot index. The
other bits enumerate tiles. Each tile fits in the cache and is processed independently.
"""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gqsim_cirq._numba import loops
from gqsim_cirq._numba.bits import (
    enumerate_submasks,
    list_set_bits,
    make_bit_extractor,
    permute_bits,
)
from gqsim_cirq._numba.expressions import Expression, Value
from gqsim_cirq._numba.lane_partitioning import partition_lanes
from gqsim_cirq._numba.layout import InitialState, Outputs, estimate_operation_count, flatten_steps
from gqsim_cirq._numba.resources import (
    pause_garbage_collection,
    resolve_thread_count,
    run_in_threads,
)
from gqsim_cirq._numba.simd import VECTOR_BYTES
from gqsim_cirq._numba.step_fusion import FUSED_MATRIX, FusedSteps
from gqsim_cirq._numba.steps import Step, get_idle_mask, get_used_mask, group_steps

_TILE_BITS = 12  # 256 KiB per tile.
# Consecutive steps on this many bits fit in one stage. Three bits are reserved for lane exchanges.
WINDOW_BITS = _TILE_BITS - 3
_SAMPLES_PER_CHUNK = 2**15


class _Stage(NamedTuple):
    origins: np.ndarray  # The first slot of each non-idle tile.
    offsets: np.ndarray  # The slots of a tile, relative to its origin.
    step_rows: np.ndarray
    operations_per_tile: int


class TiledSteps:
    """Applies steps to a lane-partitioned state of `dtype`, one cache tile at a time.

    A complex `dtype` requires every step to be a complex matrix on interleaved real and imaginary
    parts. The `values` argument of each method has shape (rows, len(expressions)).
    """

    @pause_garbage_collection()
    def __init__(
        self, length: int, initial_state: InitialState, steps: Sequence[Step], dtype: type
    ) -> None:
        self._is_complex = np.dtype(dtype).kind == "c"
        self._dtype: type = np.finfo(dtype).dtype.type
        lane_count = VECTOR_BYTES // np.dtype(self._dtype).itemsize
        self._slot_count = length // lane_count
        value_slots: dict[Value, int] = {}

        def assign_slots(values: Sequence[Value]) -> list[int]:
            return [value_slots.setdefault(value, len(value_slots)) for value in values]

        self._fused = FusedSteps(steps, assign_slots)
        steps, bit_order, self.final_bit_order = partition_lanes(
            self._fused.steps, length, lane_count
        )
        self._initial_indices = permute_bits(initial_state.indices, bit_order)
        self._initial_slots = np.array(assign_slots(initial_state.values), dtype=int)
        stages = list(map(self._split_into_tiles, group_steps(steps, _TILE_BITS)))
        tile_steps = [step for *_, group in stages for step in group]
        step_rows, self._indices, matrices = flatten_steps(tile_steps, assign_slots)
        self._matrices: np.ndarray = matrices.astype(self._dtype)
        self._max_matrix_size = int(step_rows[:, 0].max(initial=1))
        is_fused = [step.matrix is FUSED_MATRIX for step in steps]
        self._fused_matrix_rows = step_rows[is_fused, 3:] + np.arange(8)
        self._stages = []
        for origins, offsets, group in stages:
            stage_rows, step_rows = np.split(step_rows, [len(group)])
            operation_count = estimate_operation_count(stage_rows, len(offsets)) + 8 * len(offsets)
            self._stages.append(_Stage(origins, offsets, stage_rows, operation_count))
        self.expressions = [value for value in value_slots if isinstance(value, Expression)]
        self._expression_slots = [value_slots[expression] for expression in self.expressions]
        self._constants = np.array([0.0 if isinstance(v, Expression) else v for v in value_slots])

    def compute_outputs(
        self, values: np.ndarray, outputs: Outputs, out: np.ndarray, threads: int | None
    ) -> None:
        """Fills `out` with each row's outputs. `outputs.indices` must be in `final_bit_order`."""

        def sum_terms(_: int, state: np.ndarray) -> np.ndarray:
            terms = state.ravel()[outputs.indices]
            return np.einsum("ij,ij->i", terms**2 if outputs.is_squared else terms, outputs.weights)

        self._reduce_states(out, sum_terms, values, threads)

    def sample_indices(
        self, values: np.ndarray, seeds: np.ndarray, sample_count: int, threads: int | None
    ) -> np.ndarray:
        """Samples indices, shape (rows, sample_count), in proportion to the squared entries."""
        inverse_bit_order = np.argsort(self.final_bit_order).tolist()

        def sample_row(row: int, state: np.ndarray) -> np.ndarray:
            indices = _sample_state(state, np.random.default_rng(seeds[row]), sample_count)
            return permute_bits(indices, inverse_bit_order)

        out = np.empty((len(values), sample_count), dtype=int)
        self._reduce_states(out, sample_row, values, threads)
        return out

    def _split_into_tiles(self, steps: list[Step]) -> tuple[np.ndarray, np.ndarray, list[Step]]:
        """Returns a stage's origins and offsets, and its steps with indices relative to a tile."""
        used_mask = get_used_mask(steps)
        unused_bits = list_set_bits(self._slot_count - 1 & ~used_mask & ~get_idle_mask(steps))
        padding_bit_count = max(_TILE_BITS - used_mask.bit_count(), 0)
        tile_bits = sorted(list_set_bits(used_mask) + unused_bits[:padding_bit_count])
        to_tile_index = make_bit_extractor(tile_bits)
        return (
            enumerate_submasks(unused_bits[padding_bit_count:]),
            enumerate_submasks(tile_bits),
            [step.map_indices(to_tile_index) for step in steps],
        )

    def _reduce_states(
        self,
        out: np.ndarray,
        reduce_state: Callable[[int, np.ndarray], np.ndarray],
        values: np.ndarray,
        threads: int | None,
    ) -> None:
        """Sets each `out[row]` to `reduce_state(row, final_state)`."""
        threads_per_row = max(1, resolve_thread_count(threads) // max(len(values), 1))

        def process_rows(start: int, stop: int) -> None:
            state = loops.allocate_slots(self._slot_count, self._dtype)
            for row in range(start, stop):
                self._evolve_state(state, values[row], threads_per_row)
                out[row] = reduce_state(row, state)

        operations_per_row = 8 * self._slot_count + sum(
            len(stage.origins) * stage.operations_per_tile for stage in self._stages
        )
        byte_count = self._slot_count * VECTOR_BYTES
        run_in_threads(
            process_rows, len(values), operations_per_row, threads, bytes_per_call=byte_count
        )

    def _evolve_state(self, state: np.ndarray, expression_values: np.ndarray, threads: int) -> None:
        values = self._constants.copy()
        values[self._expression_slots] = expression_values
        state.fill(0)
        state.ravel()[self._initial_indices] = values[self._initial_slots]
        vectors, matrices = loops.broadcast_to_lanes(values, self._dtype), self._matrices.copy()
        matrices[self._fused_matrix_rows] = self._fused.compute_matrices(values)
        apply_steps = loops.compile_entry_point(loops.apply_steps_to_tiles, self._dtype)

        def process_tiles(stage: _Stage, start: int, stop: int) -> None:
            apply_steps(
                state,
                stage.origins[start:stop],
                stage.offsets,
                vectors,
                (stage.step_rows, self._indices, matrices),
                self._max_matrix_size,
                self._is_complex,
            )

        with ThreadPoolExecutor(threads) as pool:
            for stage in self._stages:
                process_range = functools.partial(process_tiles, stage)
                run_in_threads(
                    process_range, len(stage.origins), stage.operations_per_tile, threads, pool=pool
                )


def _sample_state(state: np.ndarray, rng: np.random.Generator, sample_count: int) -> np.ndarray:
    """Samples a slot and then a lane, which avoids a cumulative sum over every entry."""
    slot_cdf = np.cumsum(np.einsum("ij,ij->i", state, state), dtype=float)
    indices = np.empty(sample_count, dtype=int)
    for chunk in np.array_split(indices, sample_count // _SAMPLES_PER_CHUNK + 1):
        slots = slot_cdf.searchsorted(rng.random(len(chunk)) * slot_cdf[-1], "right")
        lane_cdf = np.square(state[slots]).cumsum(axis=1)
        lanes = np.argmax(lane_cdf > rng.random((len(chunk), 1)) * lane_cdf[:, -1:], axis=1)
        chunk[:] = slots * state.shape[1] + lanes
    return indices
