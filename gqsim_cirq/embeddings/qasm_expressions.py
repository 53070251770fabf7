"""Evaluates OpenQASM 3 expressions to numbers, SymPy expressions, qubits or lists of those."""

import collections
import math
import operator
from collections.abc import Callable
from typing import Any

import openqasm3
import sympy
from openqasm3 import ast

type Scope = collections.ChainMap[str, Any]

_CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau}
_CONSTANTS |= {"euler": math.e, "ℇ": math.e}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "%": operator.mod}
# The name of each function in both `math` and SymPy. Qiskit exports asin, acos and atan.
_FUNCTION_NAMES = {name: name for name in ("sin", "cos", "tan", "exp", "log", "sqrt")}
_FUNCTION_NAMES |= {
    f"{prefix}{name}": f"a{name}" for name in ("sin", "cos", "tan") for prefix in ("a", "arc")
}


def evaluate_integer(node: Any, scope: Scope) -> int:
    """Evaluates a size or an index, in which a division of integers truncates."""
    value = evaluate_expression(node, scope, is_integer=True)
    if not isinstance(value, int):
        raise ValueError(f"{openqasm3.dumps(node)} must be a constant integer")
    return value


def evaluate_expression(node: Any, scope: Scope, *, is_integer: bool = False) -> Any:
    """Returns the value of `node`. Raises ValueError if it is not supported."""

    def evaluate(child: Any) -> Any:
        return evaluate_expression(child, scope, is_integer=is_integer)

    match node:
        case ast.IntegerLiteral(value=value) | ast.FloatLiteral(value=value):
            return value
        case ast.Identifier(name=name):
            if (bound_value := scope.get(name, _CONSTANTS.get(name))) is None:
                raise ValueError(f"{name!r} is not declared, or is not a constant")
            return bound_value
        case ast.UnaryExpression(op=op, expression=operand) if op.name == "-":
            return -evaluate(operand)
        case ast.BinaryExpression(op=op) if op.name in (*_OPERATORS, "/", "**"):
            return _apply_operator(op.name, evaluate(node.lhs), evaluate(node.rhs), is_integer)
        case ast.FunctionCall(name=ast.Identifier(name="abs"), arguments=[argument]):
            return abs(evaluate(argument))
        case ast.FunctionCall(name=name, arguments=[argument]) if name.name in _FUNCTION_NAMES:
            value = evaluate(argument)
            module = sympy if isinstance(value, sympy.Basic) else math
            return getattr(module, _FUNCTION_NAMES[name.name])(value)
        case ast.Cast(type=ast.FloatType(), argument=argument):
            return evaluate(argument) * 1.0
        case ast.DiscreteSet(values=items):
            return list(map(evaluate, items))
        case ast.RangeDefinition(start=ast.Expression(), end=ast.Expression()):
            return _evaluate_range(node, scope, 0)
        case ast.Concatenation():
            return [*evaluate(node.lhs), *evaluate(node.rhs)]
        case (
            ast.IndexExpression(collection=collection, index=index)
            | ast.IndexedIdentifier(name=collection, indices=[index])
        ):
            return _select_items(evaluate(collection), index, scope)
    raise ValueError(f"the expression {openqasm3.dumps(node)!r} is not supported")


def _apply_operator(symbol: str, left: Any, right: Any, is_integer: bool) -> Any:
    if not all(isinstance(operand, int | float | sympy.Expr) for operand in (left, right)):
        raise ValueError(f"the operands of {symbol} must be numbers")
    are_integers = isinstance(left, int) and isinstance(right, int)
    if symbol == "/" and are_integers:
        if left % right and not is_integer:
            raise ValueError(f"{left}/{right} is an integer division; write {left}.0/{right}")
        return int(left / right)
    if symbol == "**":
        # Floats, because a power of integers takes unbounded time and memory.
        if isinstance(left, sympy.Expr) or isinstance(right, sympy.Expr):
            return left ** (right * 1.0)
        power = math.pow(left, right)
        return int(power) if are_integers and right >= 0 else power
    function: Callable[[Any, Any], Any] = _OPERATORS.get(symbol, operator.truediv)
    return function(left, right)


def _evaluate_range(node: Any, scope: Scope, length: int) -> range:
    """Both ends are inclusive. If `length` is not 0, a negative end counts from the last item."""
    step = 1 if node.step is None else evaluate_integer(node.step, scope)
    defaults = (0, -1) if step > 0 else (-1, 0)
    start, end = (
        default if bound is None else evaluate_integer(bound, scope)
        for bound, default in zip((node.start, node.end), defaults, strict=True)
    )
    start, end = (bound + length if bound < 0 else bound for bound in (start, end))
    return range(start, end + (1 if step > 0 else -1), step)


def _select_items(items: Any, index: Any, scope: Scope) -> Any:
    if not isinstance(items, list):
        raise ValueError("only a register or an array has an index")

    def get_item(position: int) -> Any:
        if not -len(items) <= position < len(items):
            raise ValueError(f"the index {position} is out of range for size {len(items)}")
        return items[position]

    match index:
        case ast.DiscreteSet(values=nodes):
            return [get_item(evaluate_integer(node, scope)) for node in nodes]
        case [ast.RangeDefinition() as node]:
            return list(map(get_item, _evaluate_range(node, scope, len(items))))
        case [node]:
            return get_item(evaluate_integer(node, scope))
    raise ValueError("an index must have one dimension")
