"""`Program`: expressions, linear steps on a state, and outputs, evaluated for a batch of rows."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from gqsim_cirq._numba import loops
from gqsim_cirq._numba.bits import permute_bits
from gqsim_cirq._numba.expressions import Value
from gqsim_cirq._numba.lane_partitioning import can_partition_lanes
from gqsim_cirq._numba.layout import (
    InitialState,
    Layout,
    Outputs,
    build_layout,
    estimate_operation_count,
)
from gqsim_cirq._numba.resources import check_memory, run_in_threads
from gqsim_cirq._numba.simd import LANE_COUNT, VECTOR_BYTES
from gqsim_cirq._numba.steps import Step, mark_idle_bits
from gqsim_cirq._numba.tiles import TiledSteps

EMPTY_TABLE = np.zeros((1, 0))
_EMPTY_STATE = InitialState(np.zeros(0, dtype=np.int64), [])

# The state lengths from which a state is lane-partitioned: for any batch, and for a batch that
# fills at most half of the lanes.
_MIN_PARTITIONED_LENGTH, _MIN_PARTITIONED_LENGTH_FOR_SMALL_BATCH = 2**14, 2**10
# The state length from which `Program.run` also uses cache tiling. Gradients are never tiled.
MIN_TILED_LENGTH = 2**18
_ROWS_PER_TILED_CHUNK = 256


class ProgramInputs(NamedTuple):
    """A program's input tables, as 2-D C-ordered float64 arrays. A single row is broadcast."""

    weights: np.ndarray = EMPTY_TABLE
    left: np.ndarray = EMPTY_TABLE
    right: np.ndarray = EMPTY_TABLE
    shifts: np.ndarray = EMPTY_TABLE
    initial_states: np.ndarray = EMPTY_TABLE

    @property
    def row_count(self) -> int:
        """The row count after broadcasting."""
        row_counts = list(map(len, self))
        return min(row_counts) and max(row_counts)

    def select_rows(self, rows: slice | np.ndarray) -> ProgramInputs:
        return ProgramInputs(*(table if len(table) == 1 else table[rows] for table in self))


class _PreparedLayout:
    """A layout, with the derived values that every call needs."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.fields = layout, tuple(layout)
        # Per input table: its rows of `layout.inputs`, the columns they read, the required width.
        self.input_masks = [layout.inputs[:, 0] == k for k in range(len(ProgramInputs._fields))]
        self.input_columns = [layout.inputs[mask, 1] for mask in self.input_masks]
        self.column_counts = [int(columns.max(initial=-1)) + 1 for columns in self.input_columns]
        step_operations = estimate_operation_count(layout.steps, layout.state_slot_count)
        self.operations_per_pass = 8 * layout.slot_count + step_operations

    def process_rows(
        self,
        process_range: Callable[[int, int], None],
        row_count: int,
        slots_per_call: int,
        threads: int | None,
    ) -> None:
        run_in_threads(
            process_range,
            row_count,
            self.operations_per_pass,
            threads,
            items_per_pass=1 if self.layout.is_lane_partitioned else LANE_COUNT,
            bytes_per_call=slots_per_call * VECTOR_BYTES,
        )


class Program:
    """Initializes a real state vector, applies linear steps to it, and computes outputs.

    Args:
        outputs: Weighted sums of state entries, or expressions, which need no state.
        length: The number of entries in the state: 0 or a power of 2.
        initial_state: The nonzero entries before the first step.
        steps: The linear steps, in order.
        is_orthogonal: Whether the transpose of every step is its inverse.
    """

    def __init__(
        self,
        outputs: Outputs | Sequence[Value],
        length: int = 0,
        initial_state: InitialState = _EMPTY_STATE,
        steps: Sequence[Step] = (),
        *,
        is_orthogonal: bool = True,
    ) -> None:
        self.length, self._is_orthogonal = length, is_orthogonal
        is_long = length >= _MIN_PARTITIONED_LENGTH_FOR_SMALL_BATCH
        self._can_partition = is_long and can_partition_lanes(steps, length, LANE_COUNT)
        if isinstance(outputs, Outputs):
            steps = mark_idle_bits(steps, length, initial_state.indices, outputs.indices)
        self._initial_state, self._steps, self._outputs = initial_state, steps, outputs
        self._layouts: dict[tuple[bool, bool], _PreparedLayout] = {}

    def run(self, inputs: ProgramInputs, threads: int | None = 1) -> np.ndarray:
        """Returns the outputs, shape (rows, outputs). `threads=None` uses every core."""
        if self.length >= MIN_TILED_LENGTH and self._can_partition:
            return self._run_tiled(inputs, threads)
        row_count = inputs.row_count
        prepared = self._prepare_layout(inputs, row_count)
        out = np.empty((row_count, len(prepared.layout.output_indices)))
        evaluate_rows, tables = loops.compile_entry_point(loops.evaluate_rows), tuple(inputs)
        prepared.process_rows(
            lambda start, stop: evaluate_rows(prepared.fields, tables, start, stop, out),
            row_count,
            prepared.layout.slot_count,
            threads,
        )
        return out

    def differentiate(
        self, inputs: ProgramInputs, output_gradients: np.ndarray, threads: int | None = 1
    ) -> tuple[np.ndarray, ProgramInputs]:
        """Returns the outputs and, per row, the gradient of `output_gradients @ outputs`.

        `output_gradients` has shape (rows, outputs). Each returned gradient table has the column
        count of the corresponding input table.
        """
        row_count = inputs.row_count
        prepared = self._prepare_layout(inputs, row_count)
        layout = prepared.layout
        saved_state_count = 0 if self._is_orthogonal else np.count_nonzero(layout.steps[:, 0] == 4)
        slot_count = 2 * layout.slot_count + int(saved_state_count) * layout.state_slot_count
        check_memory(slot_count * VECTOR_BYTES, "This gradient", "Use fewer qubits or layers.")
        out = np.empty((row_count, len(layout.output_indices)))
        if output_gradients.shape != out.shape:
            raise ValueError(
                f"output_gradients must have shape {out.shape}, not {output_gradients.shape}."
            )
        input_gradients = np.zeros((row_count, len(layout.inputs)))
        differentiate_rows = loops.compile_entry_point(loops.differentiate_rows)
        tables = tuple(inputs)
        arguments = out, output_gradients, input_gradients, self._is_orthogonal
        prepared.process_rows(
            lambda start, stop: differentiate_rows(
                prepared.fields, tables, start, stop, *arguments
            ),
            row_count,
            slot_count,
            threads,
        )
        gradients = ProgramInputs(*(np.zeros((row_count, table.shape[1])) for table in inputs))
        for table, mask, columns in zip(
            gradients, prepared.input_masks, prepared.input_columns, strict=True
        ):
            table[:, columns] = input_gradients[:, mask]
        return out, gradients

    def _run_tiled(self, inputs: ProgramInputs, threads: int | None) -> np.ndarray:
        tiled_steps, expression_program, outputs = self._tiled_parts
        out = np.empty((inputs.row_count, len(outputs.indices)))
        for start in range(0, len(out), _ROWS_PER_TILED_CHUNK):
            rows = slice(start, start + _ROWS_PER_TILED_CHUNK)
            values = expression_program.run(inputs.select_rows(rows))
            tiled_steps.compute_outputs(values, outputs, out[rows], threads)
        return out

    @functools.cached_property
    def _tiled_parts(self) -> tuple[TiledSteps, Program, Outputs]:
        tiled_steps = TiledSteps(self.length, self._initial_state, self._steps, np.float64)
        outputs = cast(Outputs, self._outputs)
        indices = permute_bits(outputs.indices, tiled_steps.final_bit_order)
        return tiled_steps, Program(tiled_steps.expressions), outputs._replace(indices=indices)

    def _prepare_layout(self, inputs: ProgramInputs, row_count: int) -> _PreparedLayout:
        """Returns the cached layout for this batch size, after validating the input shapes."""
        has_shifts = inputs.shifts.shape[1] > 0
        is_partitioned = self._can_partition and (
            self.length >= _MIN_PARTITIONED_LENGTH or 2 * row_count <= LANE_COUNT
        )
        if (prepared := self._layouts.get((has_shifts, is_partitioned))) is None:
            parts = self.length, self._initial_state, self._steps, self._outputs
            layout = build_layout(*parts, has_shifts=has_shifts, is_lane_partitioned=is_partitioned)
            prepared = self._layouts[has_shifts, is_partitioned] = _PreparedLayout(layout)
        # The compiled loops have no bounds checks.
        for name, table, column_count in zip(
            ProgramInputs._fields, inputs, prepared.column_counts, strict=True
        ):
            if table.shape[1] < column_count or len(table) not in (1, row_count):
                raise ValueError(
                    f"The {name} table has shape {table.shape}; expected ({row_count}, "
                    f"{column_count})."
                )
        return prepared
