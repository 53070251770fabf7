"""Linear steps on a real state vector."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Step(NamedTuple):
    """Applies `matrix` to the entries `base + offsets`, for each `base` with `base & mask == 0`.

    `matrix` is either 4 x 4 and may contain expressions, or constant with a size that is a
    multiple of 8. Entries whose index has a bit of `idle_mask` set may be skipped.
    """

    mask: int
    offsets: list[int]
    matrix: np.ndarray
    idle_mask: int = 0

    def map_indices(self, mapping: Callable[[int], int]) -> Step:
        offsets = list(map(mapping, self.offsets))
        return Step(mapping(self.mask), offsets, self.matrix, mapping(self.idle_mask))


def get_used_mask(steps: Iterable[Step]) -> int:
    return functools.reduce(operator.or_, (step.mask for step in steps), 0)


def get_idle_mask(steps: Iterable[Step]) -> int:
    return functools.reduce(operator.and_, (step.idle_mask for step in steps))


def mark_idle_bits(
    steps: Sequence[Step], length: int, initial_indices: np.ndarray, output_indices: np.ndarray
) -> list[Step]:
    """Sets `idle_mask` to the bits whose entries are still zero or cannot affect an output."""

    def accumulate_masks(indices: np.ndarray, masks: list[int]) -> list[int]:
        initial_mask = int(np.bitwise_or.reduce(indices, axis=None))
        return list(itertools.accumulate(masks, operator.or_, initial=initial_mask))[1:]

    masks = [step.mask for step in steps]
    nonzero_masks = accumulate_masks(initial_indices, masks)
    live_masks = accumulate_masks(output_indices, masks[::-1])[::-1]
    return [
        Step(step.mask, step.offsets, step.matrix, length - 1 & ~(nonzero_mask & live_mask))
        for step, nonzero_mask, live_mask in zip(steps, nonzero_masks, live_masks, strict=True)
    ]


def group_steps(steps: Sequence[Step], max_bits: int) -> Iterator[list[Step]]:
    """Yields maximal consecutive groups that use at most `max_bits` bits or have one step."""
    group: list[Step] = []
    used_mask = 0
    for step in steps:
        if group and (used_mask | step.mask).bit_count() > max_bits:
            yield group
            group, used_mask = [], 0
        group.append(step)
        used_mask |= step.mask
    if group:
        yield group
