"""A tensor contraction that runs over rows of values, with gradients and sampling."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from gqsim_cirq._numba.contraction import loops
from gqsim_cirq._numba.contraction.assembler import Mode, assemble_code
from gqsim_cirq._numba.contraction.tensors import Node, count_multiply_adds, iterate_nodes
from gqsim_cirq._numba.resources import check_memory, resolve_thread_count, run_in_threads
from gqsim_cirq._numba.simd import LANE_COUNT, VECTOR_BYTES

_NO_SEEDS = np.zeros((0, 0, 0))


class ContractionProgram:
    """Evaluates the trees `roots` for each row of a table of values.

    Args:
        roots: For each tree, an order of its indices. Their entries in turn are the outputs.
        value_count: The number of columns in the table of values.
        term_values: A row of further sources for each term. Every term has its own outputs.
        sliced_index_count: The outputs are summed over the values of this many sliced indices.
    """

    def __init__(
        self,
        roots: Mapping[Node, Sequence[int]],
        value_count: int,
        term_values: np.ndarray,
        sliced_index_count: int,
    ) -> None:
        self._assemble = functools.cache(
            functools.partial(assemble_code, roots, value_count, term_values, sliced_index_count)
        )
        self._slice_count = len(term_values) << sliced_index_count
        self.output_shape = len(term_values), sum(1 << len(root.indices) for root in roots)
        self.rank = max(len(node.indices) for node in iterate_nodes(roots))
        self.outer_cost, self.inner_cost = count_multiply_adds(roots)
        self.cost = self.outer_cost + self._slice_count * self.inner_cost

    def run(self, values: np.ndarray, threads: int | None) -> np.ndarray:
        """Returns the outputs, with shape (rows, terms, outputs)."""
        return self._contract(values, None, threads)[0]

    def differentiate(
        self, values: np.ndarray, seeds: np.ndarray, threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the outputs, and the gradient of `sum(seeds * outputs)` by each row of values."""
        return self._contract(values, np.ascontiguousarray(seeds), threads)

    def sample(self, values: np.ndarray, uniforms: np.ndarray, threads: int | None) -> np.ndarray:
        """Returns bits with the shape of `uniforms`, which is (rows, shots, measured bits)."""
        code, size = self._get_code(Mode.SAMPLES)
        loop, fields = loops.compile_loop(loops.sample_rows), tuple(code)
        bits = np.empty(uniforms.shape, np.int8)
        row_count, shot_count = uniforms.shape[:2]

        def sample_range(start: int, stop: int) -> None:
            if row_count > 1:
                loop(fields, values[start:stop], uniforms[start:stop], bits[start:stop])
            else:
                loop(fields, values, uniforms[:, start:stop], bits[:, start:stop])

        if row_count > 1:
            row_cost = self.cost + self.inner_cost * -(-shot_count // LANE_COUNT)
            run_in_threads(sample_range, row_count, row_cost, threads, bytes_per_call=size)
        else:
            run_in_threads(
                sample_range,
                shot_count,
                self.inner_cost,
                threads,
                items_per_pass=LANE_COUNT,
                bytes_per_call=size,
            )
        return bits

    def _contract(
        self, values: np.ndarray, seeds: np.ndarray | None, threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        code, size = self._get_code(Mode.VALUES if seeds is None else Mode.GRADIENTS)
        loop, fields, row_count = loops.compile_loop(loops.contract_rows), tuple(code), len(values)
        slice_lanes = self._choose_slice_lanes(row_count)
        rows_per_pass, pass_cost = LANE_COUNT // slice_lanes, self._count_pass_cost(slice_lanes)
        # With fewer passes than threads, the threads divide the slices as well.
        pass_count = -(-row_count // rows_per_pass)
        part_count = (
            min(
                resolve_thread_count(threads) // max(pass_count, 1), self._slice_count // LANE_COUNT
            )
            or 1
        )
        bounds = [self._slice_count * part // part_count for part in range(part_count + 1)]
        outputs = np.zeros((part_count, row_count, *self.output_shape))
        gradients = np.zeros((part_count, row_count, 0 if seeds is None else values.shape[1]))

        def contract_range(start: int, stop: int) -> None:
            for part in range(start // pass_count, -(-stop // pass_count)):
                first, last = (max(bound - part * pass_count, 0) for bound in (start, stop))
                rows = slice(first * rows_per_pass, last * rows_per_pass)
                row_seeds = _NO_SEEDS if seeds is None else seeds[rows]
                results = outputs[part, rows], row_seeds, gradients[part, rows]
                loop(fields, values[rows], *bounds[part : part + 2], slice_lanes, *results)

        if row_count:
            cost = pass_cost * (1 if seeds is None else 3) // part_count
            run_in_threads(
                contract_range, part_count * pass_count, cost, threads, bytes_per_call=size
            )
        return outputs.sum(axis=0), gradients.sum(axis=0)

    def _choose_slice_lanes(self, row_count: int) -> int:
        """Returns how many lanes work on the slices of one row, for the least total cost."""
        return min(
            (1 << power for power in range(LANE_COUNT.bit_length())),
            key=lambda lanes: -(-row_count * lanes // LANE_COUNT) * self._count_pass_cost(lanes),
        )

    def _count_pass_cost(self, slice_lanes: int) -> int:
        return self.outer_cost + self.inner_cost * -(-self._slice_count // slice_lanes)

    def _get_code(self, mode: Mode) -> tuple[loops.ContractionCode, int]:
        """Returns the code, and the bytes of memory that one thread needs to run it."""
        code = self._assemble(mode)
        size = (code.slot_count + code.gradient_slot_count) * VECTOR_BYTES
        check_memory(size, "This contraction", "Use fewer qubits or layers.")
        return code, size
