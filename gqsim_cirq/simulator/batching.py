"""Splits rows and pairs into chunks of bounded memory."""

from collections.abc import Iterator

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs

_ELEMENTS_PER_CHUNK = 2**22  # 32 MiB of float64.


def split_rows(row_count: int, elements_per_row: int, multiple: int = 1) -> Iterator[slice]:
    """Partitions the rows into slices of about 32 MiB, in multiples of `multiple` rows."""
    size = multiple * max(8, _ELEMENTS_PER_CHUNK // max(elements_per_row * multiple, 1))
    return (slice(start, min(start + size, row_count)) for start in range(0, row_count, size))


def iterate_matrix_chunks(
    inputs: ProgramInputs, multiple: int = 1
) -> Iterator[tuple[slice, ProgramInputs]]:
    """Yields the product of left and right rows in chunks, with slices of the flattened matrix."""
    left, right = inputs.left, inputs.right
    for entries in split_rows(len(left) * len(right), 2 + left.shape[1] + right.shape[1], multiple):
        rows, columns = np.divmod(np.arange(entries.start, entries.stop), len(right))
        yield entries, ProgramInputs(inputs.weights, left[rows], right[columns])
