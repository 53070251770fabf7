"""Translates expression graphs into the instructions of `arithmetic.execute_instructions`."""

from collections.abc import Iterable

import numpy as np

from gqsim_cirq._numba.expressions import INPUT_TABLES, SHIFTS, WEIGHTS, Expression, Opcode, Value

_INPUT = Opcode.INPUT


class Assembler:
    """Assigns memory slots from `first_slot` on, with common-subexpression elimination.

    If `has_shifts` is false, terms that read the shifts table are omitted. The sine of a feature
    that several gates use is then a common subexpression.
    """

    def __init__(self, first_slot: int, *, has_shifts: bool) -> None:
        self.constant_slots: dict[float, int] = {}
        self.inputs: list[tuple[int, int, int]] = []  # (table index, column index, slot)
        self._first_slot, self._ignored_mask = first_slot, 0 if has_shifts else SHIFTS
        self._depths: dict[int, int] = {}
        # Six integers per instruction: opcode, target, two operands, graph depth and input mask.
        self._instructions: list[int] = []
        self._value_slots: dict[Value, int] = {}
        self._instruction_slots: dict[tuple[int, int, int], int] = {}

    @property
    def next_slot(self) -> int:
        return self._first_slot + len(self._depths)

    def assign_slots(self, values: Iterable[Value]) -> list[int]:
        slots = self._value_slots
        return [slots[value] if value in slots else self._assign_slot(value) for value in values]

    def build_code(self) -> tuple[np.ndarray, int]:
        """Returns the instructions, and the number of leading ones that read only the weights.

        Instructions are sorted by graph depth and then opcode, which improves branch prediction
        and instruction-level parallelism.
        """
        instructions = np.fromiter(self._instructions, np.int64).reshape(-1, 6)
        is_per_row = instructions[:, 5] & ~self._ignored_mask != WEIGHTS
        order = np.lexsort((instructions[:, 0], instructions[:, 4], is_per_row))
        return instructions[order, :4], int(np.count_nonzero(~is_per_row))

    def _assign_slot(self, value: Value) -> int:
        # Iterative, because the graph of a deep circuit exceeds Python's recursion limit.
        slots, stack = self._value_slots, [value]
        while stack:
            value = stack[-1]
            if not isinstance(value, Expression):
                slot = self.constant_slots[value] = self._allocate_slot(0)
            elif value.opcode is _INPUT:
                slot = self._add_input(INPUT_TABLES.index(value.input_mask), value.column_index)
            elif (first := slots.get(value.first)) is None:
                stack.append(value.first)
                continue
            elif (
                isinstance(value.second, Expression)
                and value.second.input_mask == self._ignored_mask
            ):
                slot = first
            elif (second := slots.get(value.second)) is None:
                stack.append(value.second)
                continue
            else:
                slot = self._add_instruction(value, first, second)
            slots[stack.pop()] = slot
        return slot

    def _add_input(self, table_index: int, column_index: int) -> int:
        if (
            slot := self._instruction_slots.get(key := (_INPUT, table_index, column_index))
        ) is None:
            slot = self._instruction_slots[key] = self._allocate_slot(0)
            self.inputs.append((table_index, column_index, slot))
        return slot

    def _add_instruction(self, expression: Expression, first: int, second: int) -> int:
        key = int(expression.opcode), first, second
        if (slot := self._instruction_slots.get(key)) is None:
            depth = 1 + max(self._depths[first], self._depths[second])
            slot = self._instruction_slots[key] = self._allocate_slot(depth)
            self._instructions += key[0], slot, first, second, depth, expression.input_mask
        return slot

    def _allocate_slot(self, depth: int) -> int:
        slot = self._first_slot + len(self._depths)
        self._depths[slot] = depth
        return slot
