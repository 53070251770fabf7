"""An interpreter of expression instructions on SIMD vectors, with reverse-mode differentiation."""

import math

import numba
import numpy as np

from gqsim_cirq._numba import simd
from gqsim_cirq._numba.expressions import Opcode
from gqsim_cirq._numba.simd import Vector, load, splat, store, where_less

# Internal functions allocate nothing, so reference counting (`_nrt`) is disabled: it would take
# longer than applying a gate.
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
jit_internal = numba.njit(**_OPTIONS, _nrt=False)
jit_inline = numba.njit(**_OPTIONS, _nrt=False, forceinline=True)

# The C library's sine and arctangent are scalar, and would take longer than the simulation. These
# Taylor coefficients, highest power first, are accurate to rounding error on the reduced range.
_SINE_COEFFICIENTS = tuple(
    (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(10, -1, -1)
)
_ARCTANGENT_COEFFICIENTS = tuple((-1) ** k / (2 * k + 1) for k in range(19, -1, -1))
_TAN_PI_OVER_8 = math.tan(math.pi / 8)

# Regularizes the derivatives of atan2 and sqrt: the angle of a vector shorter than 1e-9 is
# arbitrary, and must not contribute an unbounded gradient.
_MIN_SQUARED_NORM = 1e-18


@jit_internal
def _evaluate_odd_polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    square, total = x * x, splat(0.0)
    for coefficient in coefficients:
        total = total * square + coefficient
    return total * x


@jit_internal
def _sin(radians: Vector, added_half_turns: float) -> Vector:
    """Returns sin(radians + pi * added_half_turns)."""
    half_turns = radians * (1 / math.pi) + added_half_turns
    integer = simd.rint(half_turns)
    is_odd = simd.absolute(integer - 2.0 * simd.rint(integer * 0.5))
    return _evaluate_odd_polynomial(_SINE_COEFFICIENTS, half_turns - integer) * (1.0 - 2.0 * is_odd)


@jit_internal
def _atan2(y: Vector, x: Vector) -> Vector:
    abs_y, abs_x = simd.absolute(y), simd.absolute(x)
    low, high = where_less(abs_x, abs_y, abs_x, abs_y), where_less(abs_x, abs_y, abs_y, abs_x)
    # Angles above pi / 8 are rotated by -pi / 4 into the range of the series.
    is_rotated = where_less(high * _TAN_PI_OVER_8, low, 1.0, 0.0)
    ratio = (low - is_rotated * high) / (high + is_rotated * low + 1e-300)
    angle = _evaluate_odd_polynomial(_ARCTANGENT_COEFFICIENTS, ratio) + is_rotated * (math.pi / 4)
    angle = where_less(abs_x, abs_y, math.pi / 2 - angle, angle)
    angle = where_less(x, 0.0, math.pi - angle, angle)
    return where_less(y, 0.0, 0.0 - angle, angle)


@jit_internal
def execute_instructions(memory: np.ndarray, code: np.ndarray, start: int) -> None:
    """Executes `code[start:]`, whose rows are (opcode, target slot, first slot, second slot)."""
    for index in range(start, len(code)):
        opcode, a, b = code[index, 0], load(memory, code[index, 2]), load(memory, code[index, 3])
        if opcode == Opcode.MUL:
            result = a * b
        elif opcode == Opcode.ADD:
            result = a + b
        elif opcode == Opcode.SUB:
            result = a - b
        elif opcode == Opcode.SIN or opcode == Opcode.COS:
            result = _sin(a, 0.5 if opcode == Opcode.COS else 0.0)
        elif opcode == Opcode.ATAN2:
            result = _atan2(a, b)
        elif opcode == Opcode.SQRT:
            result = simd.sqrt(a)
        elif opcode == Opcode.DIV:
            result = a / b
        elif opcode == Opcode.ROUND:
            result = simd.rint(a)
        elif opcode == Opcode.SIGN:
            result = where_less(a, 0.0, -1.0, 1.0)
        elif opcode == Opcode.EXP:
            result = simd.exp(a)
        else:
            result = simd.log(a)
        store(memory, code[index, 1], result)


@jit_internal
def backpropagate_instructions(memory: np.ndarray, gradients: np.ndarray, code: np.ndarray) -> None:
    """Accumulates the gradient of each instruction's target slot into its operand slots."""
    for index in range(len(code) - 1, -1, -1):
        opcode, target = code[index, 0], code[index, 1]
        first, second = code[index, 2], code[index, 3]
        a, b = load(memory, first), load(memory, second)
        partial_a = partial_b = splat(0.0)
        if opcode == Opcode.MUL:
            partial_a, partial_b = b, a
        elif opcode == Opcode.ADD or opcode == Opcode.SUB:
            partial_a, partial_b = splat(1.0), splat(1.0 if opcode == Opcode.ADD else -1.0)
        elif opcode == Opcode.SIN or opcode == Opcode.COS:
            partial_a = _sin(a, 1.0 if opcode == Opcode.COS else 0.5)
        elif opcode == Opcode.ATAN2:
            squared_norm = a * a + b * b + _MIN_SQUARED_NORM
            partial_a, partial_b = b / squared_norm, (0.0 - a) / squared_norm
        elif opcode == Opcode.SQRT:
            partial_a = 0.5 / simd.sqrt(a + _MIN_SQUARED_NORM)
        elif opcode == Opcode.DIV:
            partial_a, partial_b = 1.0 / b, (0.0 - a) / (b * b)
        elif opcode == Opcode.EXP:
            partial_a = load(memory, target)
        elif opcode == Opcode.LOG:
            partial_a = 1.0 / a
        gradient = load(gradients, target)
        # A zero gradient times an infinite partial derivative (x ** w at 0, a saturated tanh) is
        # defined as 0, not NaN.
        partial_a = where_less(simd.absolute(gradient), 1e-300, 0.0, partial_a)
        partial_b = where_less(simd.absolute(gradient), 1e-300, 0.0, partial_b)
        store(gradients, first, load(gradients, first) + gradient * partial_a)
        store(gradients, second, load(gradients, second) + gradient * partial_b)
