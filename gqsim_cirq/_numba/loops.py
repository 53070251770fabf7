"""The compiled entry points: `evaluate_rows`, `differentiate_rows` and `apply_steps_to_tiles`."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from gqsim_cirq._numba import arithmetic, linear
from gqsim_cirq._numba.arithmetic import jit_inline, jit_internal
from gqsim_cirq._numba.layout import Layout
from gqsim_cirq._numba.simd import LANE_COUNT, VECTOR_BYTES, Vector, load, splat, store


@register_jitable
def allocate_slots(slot_count: int, dtype: Any = np.float64) -> np.ndarray:
    """Returns an uninitialized array of shape (slot_count, lanes), aligned to a cache line."""
    buffer = np.empty((slot_count + 1) * VECTOR_BYTES, np.uint8)
    padding = -np.int64(buffer.ctypes.data) % VECTOR_BYTES
    scalars = buffer[padding : padding + slot_count * VECTOR_BYTES].view(dtype)
    return scalars.reshape(slot_count, VECTOR_BYTES // scalars.itemsize)


def broadcast_to_lanes(values: np.ndarray, dtype: type) -> np.ndarray:
    vectors = allocate_slots(len(values), dtype)
    vectors[:] = values[:, np.newaxis]
    return vectors


@jit_internal
def _initialize_pass(
    layout: Layout, memory: np.ndarray, tables: tuple[np.ndarray, ...], row: int, is_first: bool
) -> None:
    """Evaluates the expressions for the pass that starts at `row`, and resets the state."""
    for k in range(len(layout.constants) if is_first else 0):
        store(memory, layout.constant_slots[k], splat(layout.constants[k]))
    for table_index in range(len(tables)):
        table = tables[table_index]
        if len(table) == 1 and not is_first:
            continue
        last_row = min(row if layout.is_lane_partitioned else row + LANE_COUNT, len(table) - 1)
        for k in range(len(layout.inputs)):
            if layout.inputs[k, 0] == table_index:
                column, target = np.uint64(layout.inputs[k, 1]), np.uint64(layout.inputs[k, 2])
                for lane in range(LANE_COUNT):
                    memory[target, lane] = table[np.uint64(min(row + lane, last_row)), column]
    are_weights_unchanged = len(tables[0]) == 1 and not is_first
    first_instruction = layout.weight_instruction_count if are_weights_unchanged else 0
    arithmetic.execute_instructions(memory, layout.code, first_instruction)
    for slot in range(layout.state_slot_count):
        store(memory, slot, splat(0.0))
    for k in range(len(layout.initial_state)):
        index, source = layout.initial_state[k, 0], layout.initial_state[k, 1]
        if layout.is_lane_partitioned:
            memory[index // LANE_COUNT, index % LANE_COUNT] = memory[source, 0]
        else:
            store(memory, index, load(memory, source))


@jit_inline
def _apply_steps(
    layout: Layout,
    step_range: range,
    state: np.ndarray,
    memory: np.ndarray,
    scratch: np.ndarray,
    transpose: bool,
) -> None:
    flat_steps, slot_count = (
        (layout.steps, layout.indices, layout.matrices),
        layout.state_slot_count,
    )
    linear.apply_steps(flat_steps, step_range, state, slot_count, memory, scratch, transpose)


@jit_internal
def _load_entry(layout: Layout, memory: np.ndarray, index: int) -> Vector:
    if layout.is_lane_partitioned:
        return splat(memory[np.uint64(index // LANE_COUNT), np.uint64(index % LANE_COUNT)])
    return load(memory, index)


@jit_internal
def _write_outputs(
    layout: Layout, memory: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    for output in range(len(layout.output_indices)):
        total = splat(0.0)
        for term in range(layout.output_indices.shape[1]):
            value = _load_entry(layout, memory, layout.output_indices[output, term])
            weight = layout.output_weights[output, term]
            total += (value * value if layout.is_squared else value) * weight
        store(scratch, 0, total)
        for lane in range(len(out)):
            out[lane, output] = scratch[0, lane]


@jit_internal
def _backpropagate_outputs(
    layout: Layout,
    memory: np.ndarray,
    scratch: np.ndarray,
    gradients: np.ndarray,
    output_gradients: np.ndarray,
) -> None:
    """Sets `gradients` to the vector-Jacobian product of `_write_outputs`."""
    for slot in range(layout.slot_count):
        store(gradients, slot, splat(0.0))
    for output in range(len(layout.output_indices)):
        for lane in range(LANE_COUNT):
            scratch[0, lane] = output_gradients[min(lane, len(output_gradients) - 1), output]
        output_gradient = load(scratch, 0)
        for term in range(layout.output_indices.shape[1]):
            index = layout.output_indices[output, term]
            gradient = output_gradient * layout.output_weights[output, term]
            if layout.is_squared:
                gradient = gradient * _load_entry(layout, memory, index) * 2.0
            if layout.is_lane_partitioned:
                store(scratch, 0, gradient)
                gradients[index // LANE_COUNT, index % LANE_COUNT] += scratch[0, 0]
            else:
                store(gradients, index, load(gradients, index) + gradient)


@jit_internal
def _copy_slots(
    source: np.ndarray, source_start: int, target: np.ndarray, target_start: int, slot_count: int
) -> None:
    for slot in range(slot_count):
        store(target, target_start + slot, load(source, source_start + slot))


def evaluate_rows(
    fields: Any, tables: tuple[np.ndarray, ...], start: int, stop: int, out: np.ndarray
) -> None:
    """Fills `out[start:stop]`. `fields` is a `Layout` as a plain tuple, which unboxes faster."""
    layout = Layout(*fields)
    memory, scratch = allocate_slots(layout.slot_count), allocate_slots(layout.max_matrix_size)
    rows_per_pass = 1 if layout.is_lane_partitioned else LANE_COUNT
    for row in range(start, stop, rows_per_pass):
        _initialize_pass(layout, memory, tables, row, row == start)
        _apply_steps(layout, range(len(layout.steps)), memory, memory, scratch, np.bool_(False))
        _write_outputs(layout, memory, scratch, out[row : min(row + rows_per_pass, stop)])


def differentiate_rows(
    fields: Any,
    tables: tuple[np.ndarray, ...],
    start: int,
    stop: int,
    out: np.ndarray,
    output_gradients: np.ndarray,
    input_gradients: np.ndarray,
    is_orthogonal: bool,
) -> None:
    """Fills `out[start:stop]`, and adds the vector-Jacobian products to `input_gradients`.

    If `is_orthogonal`, the backward pass recovers each state by applying the step's transpose.
    Otherwise the forward pass saves the state before each differentiable (size-4) step.
    """
    layout = Layout(*fields)
    state_size, step_count = layout.state_slot_count, len(layout.steps)
    memory, gradients = allocate_slots(layout.slot_count), allocate_slots(layout.slot_count)
    tape_size = 0
    for k in range(0 if is_orthogonal else step_count):
        tape_size += state_size if layout.steps[k, 0] == 4 else 0
    scratch, tape, tape_end = allocate_slots(layout.max_matrix_size), allocate_slots(tape_size), 0
    # A literal argument would make Numba compile another specialization of each callee.
    forward, backward = np.bool_(False), np.bool_(True)
    rows_per_pass = 1 if layout.is_lane_partitioned else LANE_COUNT
    for row in range(start, stop, rows_per_pass):
        end = min(row + rows_per_pass, stop)
        _initialize_pass(layout, memory, tables, row, row == start)
        for k in range(step_count):
            if not is_orthogonal and layout.steps[k, 0] == 4:
                _copy_slots(memory, np.int64(0), tape, tape_end, state_size)
                tape_end += state_size
            _apply_steps(layout, range(k, k + 1), memory, memory, scratch, forward)
        _write_outputs(layout, memory, scratch, out[row:end])
        _backpropagate_outputs(layout, memory, scratch, gradients, output_gradients[row:end])
        for k in range(step_count - 1, -1, -1):
            if is_orthogonal:
                _apply_steps(layout, range(k, k + 1), memory, memory, scratch, backward)
            if layout.steps[k, 0] == 4:
                if not is_orthogonal:
                    tape_end -= state_size
                    _copy_slots(tape, tape_end, memory, np.int64(0), state_size)
                step = linear.get_step(layout.steps, k)
                linear.accumulate_matrix_gradients(
                    memory, gradients, state_size, step, layout.indices
                )
            _apply_steps(layout, range(k, k + 1), gradients, memory, scratch, backward)
        arithmetic.backpropagate_instructions(memory, gradients, layout.code)
        for k in range(len(layout.inputs)):
            # In a lane-partitioned layout, each lane holds a partial sum of one row's gradient.
            for lane in range(LANE_COUNT if layout.is_lane_partitioned else end - row):
                input_gradients[min(row + lane, end - 1), k] += gradients[layout.inputs[k, 2], lane]


def apply_steps_to_tiles(
    state: np.ndarray,
    origins: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    flat_steps: linear.FlatSteps,
    max_matrix_size: int,
    is_complex: bool,
) -> None:
    """Applies `flat_steps` to the slots `origin + offsets` of `state`, for each of `origins`."""
    # Each tile is copied to contiguous memory, because large strides cause cache conflict misses.
    (step_rows, indices, matrices), tile_size = flat_steps, len(offsets)
    tile = allocate_slots(tile_size, state.dtype)
    scratch = allocate_slots(max_matrix_size, state.dtype)
    for origin in origins:
        for slot in range(tile_size):
            store(tile, slot, load(state, origin + offsets[slot]))
        for k in range(len(step_rows)):
            if is_complex and step_rows[k, 0] == 8:
                step = linear.get_step(step_rows, k)
                linear.apply_complex_matrix(tile, tile_size, scratch, step, indices, matrices)
            else:
                linear.apply_steps(
                    flat_steps, range(k, k + 1), tile, tile_size, values, scratch, np.bool_(False)
                )
        for slot in range(tile_size):
            store(state, origin + offsets[slot], load(tile, slot))


@functools.cache
def compile_entry_point(
    function: Callable[..., None], dtype: type = np.float64
) -> Callable[..., None]:
    """Compiles one of this module's entry points, or loads it from Numba's disk cache."""
    return compile_with_cache(function, _build_signature(function, dtype))


def compile_with_cache(function: Callable[..., Any], signature: Any) -> Any:
    """Compiles `function` for one signature. The disk cache is used if it is accessible."""
    # Numba invalidates its cache only when the function's file changes, not when a callee's file
    # does, so the cache key includes a checksum of the whole package.
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(sources):08x}"
    jit = functools.partial(numba.njit, signature, nogil=True, error_model="numpy")
    try:
        return jit(cache=True)(function)
    except RuntimeError, OSError:
        # Numba raises RuntimeError if no cache directory is writable, and OSError if it cannot
        # read or write a cache file. An unrelated error is raised again by this call.
        return jit(cache=False)(function)


def _build_signature(function: Callable[..., None], dtype: type) -> Any:
    integer, int_1d, int_2d = numba.int64, numba.int64[::1], numba.int64[:, ::1]
    boolean, float_1d, float_2d = numba.boolean, numba.float64[::1], numba.float64[:, ::1]
    if function is apply_steps_to_tiles:
        vectors = numba.from_dtype(dtype)[:, ::1]
        flat_steps = numba.types.Tuple([int_2d, int_1d, vectors])
        return numba.void(vectors, int_1d, int_1d, vectors, flat_steps, integer, boolean)
    # A read-only array type also accepts writable arrays, so one signature covers all inputs.
    table = numba.types.Array(numba.float64, 2, "C", readonly=True)
    fields = [boolean, integer, integer, integer, int_1d, float_1d, int_2d, int_2d, integer]
    fields += [int_2d, int_2d, int_1d, float_2d, int_2d, float_2d, boolean]
    tables = numba.types.UniTuple(table, 5)
    arguments = [numba.types.Tuple(fields), tables, integer, integer, float_2d]
    if function is differentiate_rows:
        arguments += [table, float_2d, boolean]
    return numba.void(*arguments)
