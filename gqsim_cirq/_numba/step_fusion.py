"""Fuses consecutive steps on three bits into one 8 x 8 step, whose matrix is computed per row.

On a long state, the cost of multiplying the matrices is negligible compared with applying them.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from gqsim_cirq._numba import loops
from gqsim_cirq._numba.bits import get_cached_submasks, list_set_bits, make_bit_extractor
from gqsim_cirq._numba.expressions import Value
from gqsim_cirq._numba.layout import flatten_steps
from gqsim_cirq._numba.steps import Step, get_idle_mask, get_used_mask, group_steps

FUSED_MATRIX = np.zeros((8, 8))  # A placeholder for one result of `FusedSteps.compute_matrices`.
_HIGH_BITS_MASK = 2**48 - 8  # Every bit except the lowest three.


class FusedSteps:
    """In `steps`, one `FUSED_MATRIX` step replaces each group that costs at least as much."""

    def __init__(
        self, steps: Sequence[Step], assign_slots: Callable[[list[Value]], list[int]]
    ) -> None:
        self.steps: list[Step] = []
        factors, self._fused_count = [], 0
        for group in group_steps(steps, 3):
            used_mask = get_used_mask(group)
            operation_count = sum(step.matrix.size * 8 >> step.mask.bit_count() for step in group)
            if used_mask.bit_count() != 3 or len(group) == 1 or operation_count < FUSED_MATRIX.size:
                self.steps += group
                continue
            fused_offsets, to_matrix_row = _get_fused_indexing(used_mask)
            self.steps.append(Step(used_mask, fused_offsets, FUSED_MATRIX, get_idle_mask(group)))
            # The fused matrix is the group applied to an identity matrix, stored in 8 slots.
            first_slot = 8 * self._fused_count
            for mask, offsets, matrix, _ in group:
                offsets = [first_slot + to_matrix_row(offset) for offset in offsets]
                factors.append(Step(to_matrix_row(mask), offsets, matrix, _HIGH_BITS_MASK))
            self._fused_count += 1
        self._factors = flatten_steps(factors, assign_slots)

    def compute_matrices(self, values: np.ndarray) -> np.ndarray:
        """Returns the transposed fused matrices, shape (count, 8, 8), for one row's `values`."""
        matrices = loops.allocate_slots(8 * self._fused_count)
        matrices.reshape(-1, 8, 8)[:] = np.eye(8)
        origins, offsets = np.zeros(1, dtype=np.int64), np.arange(len(matrices))
        apply_steps = loops.compile_entry_point(loops.apply_steps_to_tiles, np.float64)
        vectors = loops.broadcast_to_lanes(values, np.float64)
        apply_steps(matrices, origins, offsets, vectors, self._factors, 8, False)
        return matrices.reshape(-1, 8, 8).transpose(0, 2, 1)


@functools.lru_cache(maxsize=2048)
def _get_fused_indexing(mask: int) -> tuple[list[int], Callable[[int], int]]:
    """Returns the offsets of a fused step on `mask`, and the map from offset to matrix row."""
    bits = list_set_bits(mask)
    return get_cached_submasks(*bits), make_bit_extractor(bits)
