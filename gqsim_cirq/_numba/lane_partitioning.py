"""Rewrites steps for a single state that is partitioned across the SIMD lanes.

By default each lane holds the state of one row. The working set is then eight times the state, and
a batch of one row uses one lane in eight. In a partitioned state, a few bits of an entry's index
select the lane, and the others select the slot.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gqsim_cirq._numba.bits import get_cached_submasks, list_set_bits, make_bit_extractor
from gqsim_cirq._numba.steps import Step

# A sentinel matrix. The three bits of the step's mask are shifted into the lane index from the
# least significant end, and are replaced by the three bits that are shifted out.
LANE_EXCHANGE = np.zeros((0, 0))


class PartitionedSteps(NamedTuple):
    """Steps on slots. Bit `k` of a memory index is bit `order[k]` of the entry's original index."""

    steps: list[Step]
    initial_bit_order: list[int]
    final_bit_order: list[int]


def can_partition_lanes(steps: Sequence[Step], length: int, lane_count: int) -> bool:
    """Whether every step leaves enough unused bits for the lane index and a 3-bit exchange."""
    return length >= 8 * lane_count << max((step.mask.bit_count() for step in steps), default=0)


def partition_lanes(steps: Sequence[Step], length: int, lane_count: int) -> PartitionedSteps:
    """Inserts lane exchanges so that no step acts on a bit of the lane index."""
    lane_bit_count = lane_count.bit_length() - 1
    # The first `lane_bit_count` positions form the lane index.
    bit_order = _rank_lane_candidates(steps, 0, length)[:lane_bit_count] if steps else []
    bit_order += [bit for bit in list_set_bits(length - 1) if bit not in bit_order]
    initial_bit_order, result = bit_order.copy(), []
    lane_mask = sum(1 << bit for bit in bit_order[:lane_bit_count])
    to_slot = make_bit_extractor(bit_order[lane_bit_count:])
    for index, step in enumerate(steps):
        while step.mask & lane_mask:
            candidates = map(bit_order.index, _rank_lane_candidates(steps, index, length))
            positions = [position for position in candidates if position >= lane_bit_count][:3]
            offsets = get_cached_submasks(*(position - lane_bit_count for position in positions))
            idle_mask = to_slot(step.idle_mask) & ~offsets[-1]
            result.append(Step(offsets[-1], offsets, LANE_EXCHANGE, idle_mask))
            cycle = [*range(lane_bit_count), *positions]
            cycled_bits = [bit_order[position] for position in cycle]
            for position, bit in zip(cycle[3:] + cycle[:3], cycled_bits, strict=True):
                bit_order[position] = bit
            lane_mask = sum(1 << bit for bit in bit_order[:lane_bit_count])
            to_slot = make_bit_extractor(bit_order[lane_bit_count:])
        result.append(step.map_indices(to_slot))
    return PartitionedSteps(result, initial_bit_order, bit_order)


def _rank_lane_candidates(steps: Sequence[Step], index: int, length: int) -> list[int]:
    """Returns the bits that `steps[index]` does not use, latest next use first.

    Idle bits rank last, because an idle bit in the lane index leaves half of the lanes unused.
    """
    by_next_use, remaining_mask = [], length - 1 & ~steps[index].mask
    for later_index in range(index, len(steps)):
        by_next_use += list_set_bits(steps[later_index].mask & remaining_mask)
        if not (remaining_mask := remaining_mask & ~steps[later_index].mask):
            break
    by_next_use += list_set_bits(remaining_mask)
    idle_bits = list_set_bits(steps[index].idle_mask)
    active_bits = [bit for bit in by_next_use[::-1] if bit not in idle_bits]
    return active_bits + [bit for bit in by_next_use if bit in idle_bits]
