"""The methods "interleave" and "mirror": references at regular intervals in the pairs' own sweep.

The references then share their jobs with the pairs, so that drift affects both alike. A long sweep
is divided into blocks, and each block and each copy of the circuit has its own fit.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.mitigation.fitting import Correction, ReferenceCurve
from gqsim_cirq.estimation.mitigation.mean_scores import (
    MeanScores,
    divide_shots,
    estimate_mean_score_usage,
    measure_totals,
)
from gqsim_cirq.estimation.mitigation.mirror import build_mirror_references
from gqsim_cirq.estimation.mitigation.plan import MethodPlan, assemble_estimate
from gqsim_cirq.estimation.mitigation.references import (
    REFERENCE_COUNT,
    append_references,
    build_matched_references,
    choose_repeat_count,
    interleave_indices,
)
from gqsim_cirq.estimation.results import MitigatedEstimate
from gqsim_cirq.estimation.sampling import get_result_shape
from gqsim_cirq.similarity import Model

# These determine the sweeps, and so their digests in recordings.
_MAX_BLOCK_POINTS = 3200
_POINTS_PER_REFERENCE = 50
# The assumed difference between the errors of mirror circuits and of pairs, as a fraction of their
# RMS. It is calibrated by simulation; benchmarks/mitigation.py tests it on other models.
_MIRROR_MISMATCH = 0.2

type _Pass = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Given the indices of pairs, returns their totals and those of the references."""


@dataclasses.dataclass(frozen=True)
class InterleavedPlan(MethodPlan):
    """Fits a `ReferenceCurve` to references that are interleaved with the pairs.

    Attributes:
        frames: The equivalent circuits that every pair is averaged over.
        pair_count: The number of pairs.
        shots: Shots per pair, or None for exact values.
        uses_mirrors: Whether the references are mirror circuits, which need no simulation.
        second_frames: Further circuits, for a second pass with `shots` more shots.
        second_fraction: The fraction of the pairs in the second pass. They are those with the
            largest shot noise in the first, because coherent errors grow in proportion to it.
    """

    frames: Sequence[Model]
    pair_count: int
    shots: int | None
    uses_mirrors: bool
    second_frames: Sequence[Model] = ()
    second_fraction: float = 0.0

    def estimate_usage(self, limits: JobLimits | None) -> Usage:
        size, larger_count = divmod(self._point_count, self._block_count)
        passes = [
            (self.frames, size, self._block_count - larger_count),
            (self.frames, size + 1, larger_count),
        ]
        if self._second_point_count:
            passes.append((self.second_frames, self._second_point_count, self._block_count))
        usage = Usage()
        for frames, point_count, block_count in passes:
            point_count = point_count * self._repeat_count + self._reference_count
            row_count, shots = point_count * self._copy_count, self._point_shots
            usage += estimate_mean_score_usage(frames, row_count, shots, limits) * block_count
        return usage

    def execute(
        self, inputs: ProgramInputs, adapter: SamplerAdapter, *, is_matrix: bool
    ) -> MitigatedEstimate:
        similarity, copy_count = self.frames[0].similarity, self._copy_count
        build_references = (
            build_mirror_references if self.uses_mirrors else build_matched_references
        )
        references, ideal_values = build_references(
            similarity, inputs, self._reference_count, is_matrix=is_matrix
        )
        # Every copy runs every reference.
        references = references.select_rows(np.arange(self._reference_count).repeat(copy_count))
        if is_matrix and self.shots and adapter.plain_simulator is not None:
            # `_prepare_pass` replaces the planned sweeps with equivalent simulations.
            adapter.add_usage(lambda: self.estimate_usage(adapter.job_limits))
            adapter = SamplerAdapter(adapter.plain_simulator)
        run_first_pass, run_second_pass = (
            self._prepare_pass(frames, inputs, references, adapter, is_matrix)
            for frames in (self.frames, self.second_frames)
        )
        raw_values, shots = np.empty(self.pair_count), np.empty(self.pair_count, dtype=np.int64)
        corrections: list[tuple[np.ndarray, Correction]] = []

        def correct_pairs(indices: np.ndarray, *totals: np.ndarray) -> MeanScores:
            pairs, measured = (
                MeanScores.from_totals(part, similarity.scorer, not self.shots) for part in totals
            )
            raw_values[indices], shots[indices] = pairs.value, pairs.shots
            for index in range(min(copy_count, len(indices))):
                copy = slice(index, None, copy_count)
                curve = ReferenceCurve(
                    ideal_values,
                    measured.value[copy],
                    measured.variance[copy],
                    is_dry_run=adapter.is_dry_run,
                )
                correction = curve.correct_values(pairs.value[copy], pairs.variance[copy])
                margin = self.uses_mirrors * (_MIRROR_MISMATCH * curve.raw_error) ** 2
                margin += correction.systematic_variance
                corrections.append((indices[copy], correction._replace(systematic_variance=margin)))
            return pairs

        total_shots = 0.0
        for indices in self._iterate_blocks():
            first_correction = len(corrections)
            pair_totals, reference_totals = totals = run_first_pass(indices)
            total_shots += sum(part[::copy_count, -1].sum() for part in totals)
            variances = correct_pairs(indices, *totals).variance
            if self._second_point_count:
                # The second fit covers the pairs with the largest errors, so it gives the warning.
                corrections[first_correction:] = [
                    (pairs, correction._replace(fit_warning=None))
                    for pairs, correction in corrections[first_correction:]
                ]
                selected = self._select_noisiest_pairs(variances)
                totals = run_second_pass(indices[selected])
                total_shots += sum(part[::copy_count, -1].sum() for part in totals)
                correct_pairs(
                    indices[selected],
                    pair_totals[selected] + totals[0],
                    reference_totals + totals[1],
                )
        shape = get_result_shape(inputs, is_matrix)
        total = round(total_shots) if self.shots else 0
        return assemble_estimate(corrections, raw_values, shots, shape, total)

    @property
    def _copy_count(self) -> int:
        return self.frames[0].copy_count

    @property
    def _point_count(self) -> int:
        return self.frames[0].count_sweep_points(self.pair_count)

    @property
    def _block_count(self) -> int:
        return math.ceil(self._point_count / _MAX_BLOCK_POINTS)

    @property
    def _reference_count(self) -> int:
        return max(self._point_count // self._block_count // _POINTS_PER_REFERENCE, REFERENCE_COUNT)

    @property
    def _second_point_count(self) -> int:
        # The last point of a tiled model may have unused copies, so it is never selected.
        return int(self.second_fraction * (self._point_count // self._block_count - 1))

    @property
    def _repeat_count(self) -> int:
        return choose_repeat_count(self._point_count, self.shots, len(self.frames))

    @property
    def _point_shots(self) -> int:
        return divide_shots(self.shots or 0, self._repeat_count)

    def _iterate_blocks(self) -> Iterator[np.ndarray]:
        """Yields the indices of each block's pairs."""
        for points in np.array_split(np.arange(self._point_count), self._block_count):
            stop = min((points[-1] + 1) * self._copy_count, self.pair_count)
            yield np.arange(points[0] * self._copy_count, stop)

    def _select_noisiest_pairs(self, variances: np.ndarray) -> np.ndarray:
        """Returns the indices of the second pass, in an order that keeps each pair on its copy."""
        copy_count = self._copy_count
        by_copy = variances[: len(variances) // copy_count * copy_count].reshape(-1, copy_count)
        points = np.argsort(-by_copy, axis=0, kind="stable")[: self._second_point_count]
        return (np.sort(points, axis=0) * copy_count + np.arange(copy_count)).ravel()

    def _prepare_pass(
        self,
        frames: Sequence[Model],
        inputs: ProgramInputs,
        references: ProgramInputs,
        adapter: SamplerAdapter,
        is_matrix: bool,
    ) -> _Pass:
        copy_count, shots = self._copy_count, self._point_shots or None
        if frames and is_matrix and (shots is None or adapter.plain_simulator is not None):
            # Order is irrelevant here, and a whole matrix may take only one simulation per row.
            pair_shots = shots and divide_shots(shots, len(frames)) * len(frames)
            pair_shots = pair_shots and pair_shots * self._repeat_count
            totals = measure_totals(frames, inputs, adapter, pair_shots, is_matrix=True)
            return lambda pairs: (totals[pairs], measure_totals(frames, references, adapter, shots))

        def measure_sweeps(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            point_count = frames[0].count_sweep_points(len(indices))
            # Unused copies of the last point repeat the first pairs. Their results are discarded.
            padded = np.resize(indices, point_count * copy_count)
            rows = append_references(_select_pairs(inputs, padded, is_matrix), references)
            points = interleave_indices(point_count, self._reference_count, self._repeat_count)
            order = (points[:, np.newaxis] * copy_count + np.arange(copy_count)).ravel()
            measured = measure_totals(frames, rows.select_rows(order), adapter, shots)
            totals = np.zeros((rows.row_count, measured.shape[1]))
            np.add.at(totals, order, measured)
            return totals[: len(indices)], totals[len(padded) :]

        return measure_sweeps


def _select_pairs(inputs: ProgramInputs, indices: np.ndarray, is_matrix: bool) -> ProgramInputs:
    """Returns inputs whose `left` has one row per index."""
    if is_matrix:
        rows, columns = np.divmod(indices, len(inputs.right))
        return ProgramInputs(inputs.weights, inputs.left[rows], inputs.right[columns])
    return inputs.select_rows(indices)._replace(left=inputs.left[indices % len(inputs.left)])
