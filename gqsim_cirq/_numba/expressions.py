"""Real-valued expression graphs of weights and features, evaluated per input row by `Program`.

A `Value` is a float or an `Expression`. Python's arithmetic operators accept both, so a closed form
is written once, and subexpressions that read no input are constant-folded immediately.
"""

import enum
import math
from collections.abc import Callable, Iterable

# One bit per field of `ProgramInputs`. An input mask is a bitwise OR of these.
INPUT_TABLES = WEIGHTS, LEFT, RIGHT, SHIFTS, INITIAL_STATES = 1, 2, 4, 8, 16


class Opcode(enum.IntEnum):
    MUL = 0
    ADD = 1
    SUB = 2
    SIN = 3
    COS = 4
    ATAN2 = 5
    SQRT = 6
    DIV = 7
    ROUND = 8
    SIGN = 9
    EXP = 10
    LOG = 11
    INPUT = 12


# A model creates tens of thousands of nodes, and enum attribute lookup is slow.
_MUL, _ADD, _SUB = Opcode.MUL, Opcode.ADD, Opcode.SUB


class Expression:
    """A node of an expression graph, built by `read_column`, operators or this module's functions.

    Attributes:
        opcode: The operation applied to the operands `first` and `second`.
        input_mask: The input tables that the node reads, directly or through its operands.
        column_index: The column that an `Opcode.INPUT` node reads.
    """

    __slots__ = ("column_index", "first", "input_mask", "opcode", "second")
    column_index: int

    def __init__(self, opcode: Opcode, first: Value, second: Value, input_mask: int) -> None:
        self.opcode, self.first, self.second, self.input_mask = opcode, first, second, input_mask

    def __add__(self, other: Value) -> Value:
        if isinstance(other, Expression):
            return Expression(_ADD, self, other, self.input_mask | other.input_mask)
        return Expression(_ADD, self, other, self.input_mask) if other else self

    def __sub__(self, other: Value) -> Value:
        if isinstance(other, Expression):
            return Expression(_SUB, self, other, self.input_mask | other.input_mask)
        return Expression(_SUB, self, other, self.input_mask) if other else self

    def __rsub__(self, other: float) -> Value:
        return Expression(_SUB, other, self, self.input_mask) if other else self * -1.0

    def __neg__(self) -> Value:
        return self * -1.0

    def __mul__(self, other: Value) -> Value:
        if isinstance(other, Expression):
            return Expression(_MUL, self, other, self.input_mask | other.input_mask)
        if not other:
            return 0.0
        if self.opcode is _MUL and not isinstance(self.second, Expression):
            return self.first * (self.second * other)
        return self if other == 1 else Expression(_MUL, self, other, self.input_mask)

    def __truediv__(self, other: Value) -> Value:
        if isinstance(other, Expression):
            return Expression(Opcode.DIV, self, other, self.input_mask | other.input_mask)
        return self * (1 / other)

    def __rtruediv__(self, other: float) -> Value:
        return Expression(Opcode.DIV, other, self, self.input_mask)

    __radd__ = __add__
    __rmul__ = __mul__


type Value = Expression | float


def read_column(table: int, index: int) -> Expression:
    """Returns the expression that reads column `index` of `table`, one of `INPUT_TABLES`."""
    expression = Expression(Opcode.INPUT, 0.0, 0.0, table)
    expression.column_index = index
    return expression


def get_input_mask(value: Value) -> int:
    return value.input_mask if isinstance(value, Expression) else 0


def combine_input_masks(values: Iterable[Value]) -> int:
    mask = 0
    for value in values:
        if isinstance(value, Expression):
            mask |= value.input_mask
    return mask


def snap_to_integer(number: float, atol: float = 1e-14) -> float:
    """Rounds `number` if it is within `atol` of an integer, so that 0 and 1 constant-fold."""
    integer = round(number)
    return float(integer if abs(number - integer) < atol else number)


def _define_function(opcode: Opcode, fold: Callable[[float], float]) -> Callable[[Value], Value]:
    return lambda x: (
        Expression(opcode, x, 0.0, x.input_mask) if isinstance(x, Expression) else fold(x)
    )


sin = _define_function(Opcode.SIN, lambda number: snap_to_integer(math.sin(number)))
cos = _define_function(Opcode.COS, lambda number: snap_to_integer(math.cos(number)))
sqrt = _define_function(Opcode.SQRT, math.sqrt)
exp = _define_function(Opcode.EXP, math.exp)
log = _define_function(Opcode.LOG, math.log)
rint = _define_function(Opcode.ROUND, lambda number: float(round(number)))
sign = _define_function(Opcode.SIGN, lambda number: -1.0 if number < 0 else 1.0)


def atan2(y: Value, x: Value) -> Value:
    if isinstance(y, Expression) or isinstance(x, Expression):
        return Expression(Opcode.ATAN2, y, x, get_input_mask(y) | get_input_mask(x))
    return math.atan2(y, x)


def absolute(value: Value) -> Value:
    return value * sign(value)


def norm(*values: Value) -> Value:
    return sqrt(sum((value * value for value in values), 0.0))
