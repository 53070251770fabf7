"""Bit manipulation of state indices."""

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np


def list_set_bits(mask: int) -> list[int]:
    """Returns the positions of the set bits of `mask`, in ascending order."""
    bits = []
    while mask:
        bits.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return bits


def enumerate_submasks(bits: Iterable[int]) -> np.ndarray:
    """Returns every integer with set bits only at `bits`. The first bit varies fastest."""
    submasks = np.zeros(1, dtype=np.int64)
    for bit in bits:
        submasks = np.concatenate([submasks, submasks + (1 << bit)])
    return submasks


@functools.lru_cache(maxsize=2048)
def get_cached_submasks(*bits: int) -> list[int]:
    return enumerate_submasks(bits).tolist()


def make_bit_extractor(bits: Sequence[int]) -> Callable[[int], int]:
    """Returns a function that moves bit `bits[k]` of an integer to bit `k` and clears the rest."""
    targets = {1 << bit: 1 << position for position, bit in enumerate(bits)}
    mask = sum(targets)

    @functools.cache
    def extract_bits(index: int) -> int:
        index, packed = index & mask, 0
        while index:
            packed += targets[index & -index]
            index &= index - 1
        return packed

    return extract_bits


def permute_bits(indices: np.ndarray, bits: Sequence[int]) -> np.ndarray:
    """Moves bit `bits[k]` of each index to bit `k`. `bits` must be a permutation."""
    positions, half = np.argsort(bits), len(bits) // 2
    low, high = enumerate_submasks(positions[:half]), enumerate_submasks(positions[half:])
    return low[indices & 2**half - 1] + high[indices >> half]
