"""Flat indices into a state tensor with one axis per qubit, in big-endian qubit order."""

from collections.abc import Iterable, Sequence

import numpy as np


def compute_offsets(strides: Iterable[int], digits: Sequence[int]) -> np.ndarray:
    """Returns `sum(digit * stride)` for every choice of digits. The last digit varies fastest."""
    offsets = np.zeros(1, dtype=np.int64)
    for stride in strides:
        offsets = np.add.outer(offsets, np.multiply(digits, stride)).ravel()
    return offsets


def unpack_outcomes(outcomes: np.ndarray, bit_count: int) -> np.ndarray:
    """Returns the big-endian bits of integer `outcomes` as int8, on a new last axis."""
    integers = outcomes.astype(np.min_scalar_type(2**bit_count - 1).newbyteorder(">"))
    bits = np.unpackbits(integers.ravel().view(np.uint8))
    bits = bits.reshape(*outcomes.shape, 8 * integers.itemsize)
    return bits[..., bits.shape[-1] - bit_count :].view(np.int8)
