"""Compiled loops that run, differentiate and sample a list of tensor contractions.

Every tensor entry is one vector in `memory`. A lane holds one combination of input row and slice.
The instructions are in two parts: the outer part is the same for every slice and runs once per
row, and the inner part runs once per slice.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from gqsim_cirq._numba.arithmetic import jit_inline, jit_internal
from gqsim_cirq._numba.loops import allocate_slots, compile_with_cache
from gqsim_cirq._numba.simd import LANE_COUNT, Vector, load, splat, store

# Values of an instruction's KIND column. SAMPLE is a contraction with a measured bit's vector.
LEAF, CONTRACT, SAMPLE = range(3)

# The columns of an instruction.
# - A leaf is `target[i] = coefficients[TABLE + i] * sources[columns[TABLE + i]]` for i < BATCH.
# - A contraction is `target[b, m, n] = sum(first[b, m, k] * second[b, n, k] for k)`. Its operands
#   are contiguous. Its target is scattered, by the offset lists that start at `offsets[TABLE]`.
# - The gradient of a target is contiguous, and is scattered to by the contraction that reads it.
#   A gradient address of -1 means that the gradient is not needed.
(
    KIND,
    TARGET,
    FIRST,
    SECOND,
    BATCH,
    ROWS,
    COLUMNS,
    SUMMED,
    TABLE,
    TARGET_GRADIENT,
    FIRST_GRADIENT,
    SECOND_GRADIENT,
    FIRST_TABLE,
    SECOND_TABLE,
    FIRST_ACCUMULATES,
    SECOND_ACCUMULATES,
    MEASURED_BIT,
) = range(INSTRUCTION_LENGTH := 17)


class ContractionCode(NamedTuple):
    """A contraction as flat arrays.

    The first slots of memory are the sources that leaves read: the constant 1, a row of values, a
    row of `term_values`, and two slots for each sliced index, of which the selected one is 1.
    """

    instructions: np.ndarray
    inner_start: int
    offsets: np.ndarray
    columns: np.ndarray
    coefficients: np.ndarray
    term_values: np.ndarray
    sliced_index_count: int
    output_slots: np.ndarray
    output_gradient_slots: np.ndarray
    slot_count: int
    gradient_slot_count: int


type Triple = tuple[int, int, int]


@jit_inline
def _multiply(
    target: np.ndarray,
    address: int,
    offsets: np.ndarray,
    table: int,
    accumulates: bool,
    shape: tuple[int, int, int, int],
    first: np.ndarray,
    first_address: int,
    first_strides: Triple,
    second: np.ndarray,
    second_address: int,
    second_strides: Triple,
) -> None:
    """Computes a batched matrix product in 2 x 2 register blocks.

    Strides are by batch, by free index and by summed index. An odd row or column is computed
    twice, so every old value is loaded before any new one is stored.
    """
    batch_count, row_count, column_count, summed_count = shape
    row_table, column_table = table + batch_count, table + batch_count + row_count
    row_step, column_step = min(row_count - 1, 1), min(column_count - 1, 1)
    for batch in range(batch_count):
        base = address + offsets[np.uint64(table + batch)]
        for row in range(0, row_count, 2):
            top = base + offsets[np.uint64(row_table + row)]
            bottom = base + offsets[np.uint64(row_table + row + row_step)]
            a0 = first_address + batch * first_strides[0] + row * first_strides[1]
            a1 = a0 + row_step * first_strides[1]
            for column in range(0, column_count, 2):
                left = offsets[np.uint64(column_table + column)]
                right = offsets[np.uint64(column_table + column + column_step)]
                b0 = second_address + batch * second_strides[0] + column * second_strides[1]
                b1 = b0 + column_step * second_strides[1]
                if accumulates:
                    s00, s01 = load(target, top + left), load(target, top + right)
                    s10, s11 = load(target, bottom + left), load(target, bottom + right)
                else:
                    s00 = s01 = s10 = s11 = splat(0.0)
                for k in range(summed_count):
                    x0 = load(first, a0 + k * first_strides[2])
                    x1 = load(first, a1 + k * first_strides[2])
                    y = load(second, b0 + k * second_strides[2])
                    s00, s10 = s00 + x0 * y, s10 + x1 * y
                    y = load(second, b1 + k * second_strides[2])
                    s01, s11 = s01 + x0 * y, s11 + x1 * y
                store(target, top + left, s00)
                store(target, top + right, s01)
                store(target, bottom + left, s10)
                store(target, bottom + right, s11)


@jit_inline
def _contract_with_length(
    memory: np.ndarray, instruction: np.ndarray, offsets: np.ndarray, summed_count: int
) -> None:
    row_count, column_count = instruction[ROWS], instruction[COLUMNS]
    _multiply(
        memory,
        instruction[TARGET],
        offsets,
        instruction[TABLE],
        False,
        (instruction[BATCH], row_count, column_count, summed_count),
        memory,
        instruction[FIRST],
        (row_count * summed_count, summed_count, 1),
        memory,
        instruction[SECOND],
        (column_count * summed_count, summed_count, 1),
    )


@jit_internal
def _contract(memory: np.ndarray, instruction: np.ndarray, offsets: np.ndarray) -> None:
    # With a literal length, LLVM unrolls the innermost loop.
    if instruction[SUMMED] == 4:
        _contract_with_length(memory, instruction, offsets, 4)
    elif instruction[SUMMED] == 16:
        _contract_with_length(memory, instruction, offsets, 16)
    else:
        _contract_with_length(memory, instruction, offsets, instruction[SUMMED])


@jit_internal
def _backpropagate_operand(
    memory: np.ndarray,
    gradients: np.ndarray,
    instruction: np.ndarray,
    offsets: np.ndarray,
    operand: int,
) -> None:
    """Computes the gradient of a contraction's first (0) or second (1) operand."""
    free_count, other_count = instruction[ROWS + operand], instruction[COLUMNS - operand]
    free_stride, other_stride = (1, instruction[COLUMNS]) if operand else (instruction[COLUMNS], 1)
    _multiply(
        gradients,
        instruction[FIRST_GRADIENT + operand],
        offsets,
        instruction[FIRST_TABLE + operand],
        instruction[FIRST_ACCUMULATES + operand] != 0,
        (instruction[BATCH], free_count, instruction[SUMMED], other_count),
        gradients,
        instruction[TARGET_GRADIENT],
        (free_count * other_count, free_stride, other_stride),
        memory,
        instruction[SECOND - operand],
        (other_count * instruction[SUMMED], 1, instruction[SUMMED]),
    )


@jit_internal
def _run_forward(code: ContractionCode, memory: np.ndarray, start: int, stop: int) -> None:
    columns, coefficients = code.columns, code.coefficients
    for index in range(start, stop):
        instruction = code.instructions[index]
        if instruction[KIND] != LEAF:
            _contract(memory, instruction, code.offsets)
            continue
        target, table = instruction[TARGET], instruction[TABLE]
        for entry in range(instruction[BATCH]):
            source = load(memory, columns[np.uint64(table + entry)])
            store(memory, target + entry, source * coefficients[np.uint64(table + entry)])


@jit_internal
def _run_backward(
    code: ContractionCode, memory: np.ndarray, gradients: np.ndarray, start: int, stop: int
) -> None:
    for index in range(stop - 1, start - 1, -1):
        instruction = code.instructions[index]
        if instruction[KIND] != LEAF:
            for operand in range(2):
                if instruction[FIRST_GRADIENT + operand] >= 0:
                    _backpropagate_operand(memory, gradients, instruction, code.offsets, operand)
        elif instruction[TARGET_GRADIENT] >= 0:
            for entry in range(instruction[BATCH]):
                column = code.columns[instruction[TABLE] + entry]
                gradient = load(gradients, instruction[TARGET_GRADIENT] + entry)
                gradient = gradient * code.coefficients[instruction[TABLE] + entry]
                store(gradients, column, load(gradients, column) + gradient)


@jit_internal
def _load_rows(memory: np.ndarray, values: np.ndarray, row: int, slice_lanes: int) -> None:
    """Gives each of the rows from `row` on to `slice_lanes` consecutive lanes."""
    store(memory, 0, splat(1.0))
    for lane in range(LANE_COUNT):
        source = values[min(row + lane // slice_lanes, len(values) - 1)]
        for column in range(len(source)):
            memory[np.uint64(1 + column), np.uint64(lane)] = source[np.uint64(column)]


@jit_internal
def _load_slices(
    code: ContractionCode, memory: np.ndarray, value_count: int, first_slice: int, slice_lanes: int
) -> None:
    term_count, term_width = code.term_values.shape
    for lane in range(LANE_COUNT):
        slice_index = first_slice + lane % slice_lanes
        term = code.term_values[min(slice_index >> code.sliced_index_count, term_count - 1)]
        for column in range(term_width):
            memory[np.uint64(1 + value_count + column), np.uint64(lane)] = term[np.uint64(column)]
        for bit in range(code.sliced_index_count):
            slot = 1 + value_count + term_width + 2 * bit
            memory[slot, lane], memory[slot + 1, lane] = (
                1 - (slice_index >> bit & 1),
                slice_index >> bit & 1,
            )


@jit_internal
def _fill_zeros(memory: np.ndarray, count: int) -> None:
    for slot in range(count):
        store(memory, slot, splat(0.0))


def contract_rows(
    fields: Any,
    values: np.ndarray,
    first_slice: int,
    last_slice: int,
    slice_lanes: int,
    outputs: np.ndarray,
    seeds: np.ndarray,
    value_gradients: np.ndarray,
) -> None:
    """Adds a range of slices to `outputs`, which has shape (rows, terms, outputs).

    If `seeds` is not empty, also adds the gradient of `sum(seeds * outputs)` to `value_gradients`.
    `fields` is a `ContractionCode` as a plain tuple, which is faster to pass.
    """
    code = ContractionCode(*fields)
    memory, gradients = allocate_slots(code.slot_count), allocate_slots(code.gradient_slot_count)
    instruction_count, (row_count, value_count) = len(code.instructions), values.shape
    for first_row in range(0, row_count, LANE_COUNT // slice_lanes):
        _load_rows(memory, values, first_row, slice_lanes)
        _run_forward(code, memory, np.int64(0), code.inner_start)
        _fill_zeros(gradients, code.gradient_slot_count)
        for start in range(first_slice, last_slice, slice_lanes):
            _load_slices(code, memory, value_count, start, slice_lanes)
            _run_forward(code, memory, code.inner_start, instruction_count)
            for lane in range(LANE_COUNT):
                row, slice_index = first_row + lane // slice_lanes, start + lane % slice_lanes
                is_used = row < row_count and slice_index < last_slice
                term = slice_index >> code.sliced_index_count
                for output in range(len(code.output_slots) if is_used else 0):
                    outputs[row, term, output] += memory[code.output_slots[output], lane]
                for output in range(len(code.output_slots) if len(seeds) else 0):
                    seed = seeds[row, term, output] if is_used else 0.0
                    gradients[code.output_gradient_slots[output], lane] = seed
            if len(seeds):
                _run_backward(code, memory, gradients, code.inner_start, instruction_count)
        if len(seeds):
            _run_backward(code, memory, gradients, np.int64(0), code.inner_start)
            for lane in range(min(LANE_COUNT, (row_count - first_row) * slice_lanes)):
                row = first_row + lane // slice_lanes
                for column in range(value_count):
                    value_gradients[row, column] += gradients[1 + column, lane]


@jit_internal
def _run_inner_leaves(code: ContractionCode, memory: np.ndarray) -> None:
    for index in range(code.inner_start, len(code.instructions)):
        if code.instructions[index, KIND] == LEAF:
            _run_forward(code, memory, index, index + 1)


@jit_internal
def _compute_bit_weights(
    code: ContractionCode, memory: np.ndarray, gradients: np.ndarray, instruction: np.ndarray
) -> tuple[Vector, Vector]:
    """Returns the unnormalized probabilities of 0 and 1, given the bits drawn so far."""
    environment, state = instruction[TARGET_GRADIENT], instruction[SECOND]
    zero = one = splat(0.0)
    for entry in range(instruction[COLUMNS]):
        weight = load(gradients, environment + entry)
        zero += weight * load(memory, state + 2 * entry)
        one += weight * load(memory, state + 2 * entry + 1)
    return zero, one


def sample_rows(fields: Any, values: np.ndarray, uniforms: np.ndarray, bits: np.ndarray) -> None:
    """Fills `bits`, of shape (rows, shots, measured bits), from as many uniform numbers.

    One backward pass with every bit summed over gives each bit's environment. A forward pass then
    draws the bits in turn, with a shot in each lane.
    """
    code = ContractionCode(*fields)
    memory, gradients = allocate_slots(code.slot_count), allocate_slots(code.gradient_slot_count)
    weights, instruction_count = allocate_slots(2), len(code.instructions)
    for row in range(len(values)):
        _load_rows(memory, values, row, np.int64(LANE_COUNT))
        _run_forward(code, memory, np.int64(0), code.inner_start)
        _run_inner_leaves(code, memory)
        for output in range(len(code.output_gradient_slots)):
            store(gradients, code.output_gradient_slots[output], splat(0.0 if output else 1.0))
        _run_backward(code, memory, gradients, code.inner_start, instruction_count)
        for first_shot in range(0, bits.shape[1], LANE_COUNT):
            for index in range(code.inner_start, instruction_count):
                instruction = code.instructions[index]
                if instruction[KIND] == SAMPLE:
                    zero, one = _compute_bit_weights(code, memory, gradients, instruction)
                    store(weights, 0, zero)
                    store(weights, 1, one)
                    for lane in range(LANE_COUNT):
                        shot, column = (
                            min(first_shot + lane, bits.shape[1] - 1),
                            instruction[MEASURED_BIT],
                        )
                        total = weights[0, lane] + weights[1, lane]
                        bit = uniforms[row, shot, column] * total < weights[1, lane]
                        bits[row, shot, column] = bit
                        memory[instruction[FIRST], lane], memory[instruction[FIRST] + 1, lane] = (
                            not bit,
                            bit,
                        )
                if instruction[KIND] != LEAF:
                    _contract(memory, instruction, code.offsets)


@functools.cache
def compile_loop(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles `contract_rows` or `sample_rows`, or loads it from Numba's disk cache."""
    integer, int_1d, real = numba.int64, numba.int64[::1], numba.float64
    fields = [numba.int64[:, ::1], integer, int_1d, int_1d, real[::1], real[:, ::1], integer]
    code = numba.types.Tuple([*fields, int_1d, int_1d, integer, integer])
    arguments = [integer, integer, integer, real[:, :, ::1], real[:, :, ::1], real[:, ::1]]
    if function is sample_rows:
        arguments = [real[:, :, :], numba.int8[:, :, :]]
    return compile_with_cache(function, numba.void(code, real[:, ::1], *arguments))
