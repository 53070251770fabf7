"""A Numba SIMD vector type of one cache line: `LANE_COUNT` float64, or twice as many float32.

LLVM does not auto-vectorize loops over slots that may alias, so the compiled loops use explicit
vector operations, which LLVM lowers to the registers of the host CPU. Intrinsics are named after
the corresponding LLVM instructions and NumPy functions.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

VECTOR_BYTES = 64
LANE_COUNT = VECTOR_BYTES // 8
Vector = Any  # The type exists only inside compiled code.

_IR_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, scalar_type: types.Float) -> None:
        self.scalar_type, self.lane_count = scalar_type, 8 * VECTOR_BYTES // scalar_type.bitwidth
        super().__init__(name=f"gqsim_vector_{scalar_type}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        ir_scalar = manager.lookup(vector_type.scalar_type).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(ir_scalar, vector_type.lane_count))


def _find_vector_type(*argument_types: Any) -> Any:
    return next((t for t in argument_types if isinstance(t, _VectorType)), None)


def _broadcast_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Returns `arguments` with each scalar broadcast to the signature's return type."""
    vectors, vector_type = [], signature.return_type
    for argument_type, argument in zip(signature.args, arguments, strict=True):
        if argument_type != vector_type:
            scalar = context.cast(builder, argument, argument_type, vector_type.scalar_type)
            undefined = context.get_value_type(vector_type)(ir.Undefined)
            first_lane = builder.insert_element(undefined, scalar, _IR_INDEX(0))
            zero_mask = ir.VectorType(_IR_INDEX, vector_type.lane_count)(None)
            argument = builder.shuffle_vector(first_lane, first_lane, zero_mask)
        vectors.append(argument)
    return vectors


def _get_slot_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    slot = context.cast(builder, arguments[1], signature.args[1], types.intp)
    ir_vector = context.get_value_type(_VectorType(signature.args[0].dtype))
    return builder.gep(builder.bitcast(data, ir_vector.as_pointer()), [slot])


@intrinsic
def load(_: Any, memory: Any, slot: Any) -> Any:
    """Returns the vector `memory[slot]` of a contiguous array of shape (slots, lanes)."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_slot_address(context, builder, signature, arguments), align=4)

    return _VectorType(memory.dtype)(memory, slot), generate_code


@intrinsic
def store(_: Any, memory: Any, slot: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _get_slot_address(context, builder, signature, arguments)
        builder.store(arguments[2], address, align=4)

    return types.none(memory, slot, vector), generate_code


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Returns a vector with `scalar` in every lane."""
    return _VectorType(scalar)(scalar), lambda *args: _broadcast_arguments(*args)[0]


@intrinsic
def where_less(_: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Returns `if_true if a < b else if_false` for each lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, if_true, if_false = _broadcast_arguments(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", a, b), if_true, if_false)

    return _find_vector_type(a, b)(a, b, if_true, if_false), generate_code


@intrinsic
def interleave(_: Any, a: Any, b: Any) -> Any:
    """Returns the scalars a[0], b[0], a[1], b[1], ... as two vectors."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane_count = a.lane_count
        order = [lane + operand * lane_count for lane in range(lane_count) for operand in (0, 1)]
        mask_type = ir.VectorType(_IR_INDEX, lane_count)
        masks = mask_type(order[:lane_count]), mask_type(order[lane_count:])
        halves = [builder.shuffle_vector(*arguments, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(a, 2)(a, b), generate_code


def _wrap_llvm_intrinsic(name: str) -> Callable[[Vector], Vector]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(arguments[0].type, [arguments[0].type])
        full_name = f"llvm.{name}.v{LANE_COUNT}f64"
        function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
        return builder.call(function, arguments)

    return intrinsic(lambda _, vector: (vector(vector), generate_code))


absolute, sqrt, rint, exp, log = map(_wrap_llvm_intrinsic, ("fabs", "sqrt", "rint", "exp", "log"))


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _broadcast_arguments(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=("contract",))

    apply_operator = intrinsic(lambda _, a, b: (_find_vector_type(a, b)(a, b), generate_code))
    for function in operators:
        overload(function)(
            lambda a, b: _find_vector_type(a, b) and (lambda a, b: apply_operator(a, b))
        )


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)
