"""Applies small real matrices to a long real state vector.

A flattened step is the row (size, mask, offsets_start, matrix_start). Its matrix acts on the slots
`base + indices[offsets_start:][:size]`, for every `base` with `base & mask == 0`.

- Size 4: `indices[matrix_start:][:16]` are the slots of the matrix entries, so each lane has its
  own matrix.
- Size 8 or more: the matrix is constant. `matrices[matrix_start:]` holds it and then its
  transpose, in column-major panels of 8 rows.
- Size 0: a lane exchange (see `lane_partitioning`).
"""

import numpy as np

from gqsim_cirq._numba.arithmetic import jit_inline, jit_internal
from gqsim_cirq._numba.simd import Vector, interleave, load, splat, store

type FlatSteps = tuple[np.ndarray, np.ndarray, np.ndarray]  # (step rows, indices, matrices)
type Int4 = tuple[int, int, int, int]


@jit_internal
def _get_indices4(indices: np.ndarray, start: int, stride: int) -> Int4:
    return (
        indices[np.uint64(start)],
        indices[np.uint64(start + stride)],
        indices[np.uint64(start + 2 * stride)],
        indices[np.uint64(start + 3 * stride)],
    )


@jit_internal
def _load_vectors4(memory: np.ndarray, base: int, offsets: Int4) -> Vector:
    return (
        load(memory, base + offsets[0]),
        load(memory, base + offsets[1]),
        load(memory, base + offsets[2]),
        load(memory, base + offsets[3]),
    )


@jit_internal
def _store_vectors4(memory: np.ndarray, base: int, offsets: Int4, vectors: Vector) -> None:
    store(memory, base + offsets[0], vectors[0])
    store(memory, base + offsets[1], vectors[1])
    store(memory, base + offsets[2], vectors[2])
    store(memory, base + offsets[3], vectors[3])


@jit_internal
def _accumulate_column(
    sums: Vector, vector: Vector, panels: np.ndarray, column: int, first_row: int
) -> Vector:
    """Adds `vector` times 4 consecutive entries of one matrix column to `sums`."""
    # With a constant stride of 8, an entry's address needs one register instead of two.
    entries, start = panels.flat, 8 * column + first_row
    return (
        sums[0] + vector * entries[start],
        sums[1] + vector * entries[start + 1],
        sums[2] + vector * entries[start + 2],
        sums[3] + vector * entries[start + 3],
    )


@jit_inline
def _accumulate_block(
    sums: Vector, vectors: Vector, panels: np.ndarray, first_column: int, first_row: int
) -> Vector:
    """Adds the product of a 4 x 4 matrix block and `vectors` to `sums`."""
    sums = _accumulate_column(sums, vectors[0], panels, first_column, first_row)
    sums = _accumulate_column(sums, vectors[1], panels, first_column + 1, first_row)
    sums = _accumulate_column(sums, vectors[2], panels, first_column + 2, first_row)
    return _accumulate_column(sums, vectors[3], panels, first_column + 3, first_row)


@jit_internal
def _dot(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@jit_internal
def _apply_per_lane_matrix(
    state: np.ndarray,
    slot_count: int,
    memory: np.ndarray,
    step: Int4,
    indices: np.ndarray,
    transpose: bool,
) -> None:
    _, mask, offsets_start, start = step
    row_stride, column_stride = (1, 4) if transpose else (4, 1)
    row0 = _load_vectors4(memory, 0, _get_indices4(indices, start, column_stride))
    row1 = _load_vectors4(memory, 0, _get_indices4(indices, start + row_stride, column_stride))
    row2 = _load_vectors4(memory, 0, _get_indices4(indices, start + 2 * row_stride, column_stride))
    row3 = _load_vectors4(memory, 0, _get_indices4(indices, start + 3 * row_stride, column_stride))
    base, offsets = 0, _get_indices4(indices, offsets_start, 1)
    while base < slot_count:
        inputs = _load_vectors4(state, base, offsets)
        outputs = _dot(row0, inputs), _dot(row1, inputs), _dot(row2, inputs), _dot(row3, inputs)
        _store_vectors4(state, base, offsets, outputs)
        base = ((base | mask) + 1) & ~mask


@jit_internal
def _apply_constant_matrix(
    state: np.ndarray,
    slot_count: int,
    scratch: np.ndarray,
    step: Int4,
    indices: np.ndarray,
    matrices: np.ndarray,
    transpose: bool,
) -> None:
    size, mask, offsets_start, matrix_start = step
    start, zero = matrix_start + transpose * size * size // 8, splat(state.dtype.type(0))
    base, zeros = 0, (zero, zero, zero, zero)
    # Fast path for size 8, the most common one: all inputs fit in registers.
    offsets = _get_indices4(indices, offsets_start, 1), _get_indices4(indices, offsets_start + 4, 1)
    while size == 8 and base < slot_count:
        low, high = _load_vectors4(state, base, offsets[0]), _load_vectors4(state, base, offsets[1])
        for half in (0, 1):
            sums = _accumulate_block(zeros, low, matrices, start, 4 * half)
            sums = _accumulate_block(sums, high, matrices, start + 4, 4 * half)
            _store_vectors4(state, base, offsets[half], sums)
        base = ((base | mask) + 1) & ~mask
    while base < slot_count:
        for j in range(size):
            store(scratch, j, load(state, base + indices[np.uint64(offsets_start + j)]))
        for i in range(0, size, 4):
            sums, panel_start = zeros, start + i // 8 * size
            for j in range(size):
                sums = _accumulate_column(sums, load(scratch, j), matrices, panel_start + j, i & 4)
            _store_vectors4(state, base, _get_indices4(indices, offsets_start + i, 1), sums)
        base = ((base | mask) + 1) & ~mask


@jit_internal
def apply_complex_matrix(
    state: np.ndarray,
    slot_count: int,
    scratch: np.ndarray,
    step: Int4,
    indices: np.ndarray,
    matrices: np.ndarray,
) -> None:
    """Applies a constant step of size 8 whose entries are interleaved real and imaginary parts.

    Gauss's algorithm takes three real products instead of four: with k = C (a + b), the complex
    product (C + iD) (a + ib) is k - (C + D) b + i (k + (D - C) a).
    """
    _, mask, offsets_start, matrix_start = step
    for j in range(4):
        for i in range(4):
            c, d = matrices[matrix_start + 2 * j, 2 * i], matrices[matrix_start + 2 * j, 2 * i + 1]
            entries, index = scratch.flat, 8 * j + i
            entries[index], entries[index + 4], entries[index + 32] = c, -c - d, d - c
    real_offsets = _get_indices4(indices, offsets_start, 2)
    imaginary_offsets = _get_indices4(indices, offsets_start + 1, 2)
    base, zero = 0, splat(state.dtype.type(0))
    while base < slot_count:
        a = _load_vectors4(state, base, real_offsets)
        b = _load_vectors4(state, base, imaginary_offsets)
        a_plus_b = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]
        k = _accumulate_block((zero, zero, zero, zero), a_plus_b, scratch, 0, 0)
        _store_vectors4(state, base, real_offsets, _accumulate_block(k, b, scratch, 0, 4))
        _store_vectors4(state, base, imaginary_offsets, _accumulate_block(k, a, scratch, 4, 0))
        base = ((base | mask) + 1) & ~mask


@jit_internal
def _interleave_halves(vectors: Vector) -> Vector:
    """Returns the perfect shuffle of the scalars in 8 vectors."""
    (a, b), (c, d) = interleave(vectors[0], vectors[4]), interleave(vectors[1], vectors[5])
    (e, f), (g, h) = interleave(vectors[2], vectors[6]), interleave(vectors[3], vectors[7])
    return a, b, c, d, e, f, g, h


@jit_internal
def _exchange_lanes(state: np.ndarray, slot_count: int, step: Int4, indices: np.ndarray) -> None:
    """Applies three perfect shuffles to each group of 8 vectors: with 8 lanes, a transpose."""
    _, mask, offsets_start, _ = step
    low = _get_indices4(indices, offsets_start, 1)
    high = _get_indices4(indices, offsets_start + 4, 1)
    base = 0
    while base < slot_count:
        vectors = _load_vectors4(state, base, low) + _load_vectors4(state, base, high)
        vectors = _interleave_halves(_interleave_halves(_interleave_halves(vectors)))
        _store_vectors4(state, base, low, vectors[:4])
        _store_vectors4(state, base, high, vectors[4:])
        base = ((base | mask) + 1) & ~mask


@jit_inline
def get_step(step_rows: np.ndarray, index: int) -> Int4:
    return step_rows[index, 0], step_rows[index, 1], step_rows[index, 2], step_rows[index, 3]


@jit_inline
def apply_steps(
    flat_steps: FlatSteps,
    step_range: range,
    state: np.ndarray,
    slot_count: int,
    memory: np.ndarray,
    scratch: np.ndarray,
    transpose: bool,
) -> None:
    step_rows, indices, matrices = flat_steps
    for index in step_range:
        step = get_step(step_rows, index)
        if step[0] == 4:
            _apply_per_lane_matrix(state, slot_count, memory, step, indices, transpose)
        elif step[0] == 0:
            _exchange_lanes(state, slot_count, step, indices)
        else:
            _apply_constant_matrix(state, slot_count, scratch, step, indices, matrices, transpose)


@jit_internal
def accumulate_matrix_gradients(
    memory: np.ndarray,
    gradients: np.ndarray,
    slot_count: int,
    step: Int4,
    indices: np.ndarray,
) -> None:
    """Adds the gradients with respect to the matrix entries of a size-4 step to `gradients`.

    `memory` must hold the step's input state, and `gradients` the gradient of its output state.
    """
    _, mask, offsets_start, matrix_start = step
    a, b, c, d = _get_indices4(indices, offsets_start, 1)
    for i in range(4):
        sum0 = sum1 = sum2 = sum3 = splat(0.0)
        base, offset = 0, indices[offsets_start + i]
        while base < slot_count:
            gradient = load(gradients, base + offset)
            sum0 = sum0 + gradient * load(memory, base + a)
            sum1 = sum1 + gradient * load(memory, base + b)
            sum2 = sum2 + gradient * load(memory, base + c)
            sum3 = sum3 + gradient * load(memory, base + d)
            base = ((base | mask) + 1) & ~mask
        for j, total in enumerate((sum0, sum1, sum2, sum3)):
            slot = indices[matrix_start + 4 * i + j]
            store(gradients, slot, load(gradients, slot) + total)
