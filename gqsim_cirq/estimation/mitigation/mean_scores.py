"""Mean scores and their variances, averaged over equivalent circuits.

Shots accumulate in totals: per pair, the sum of each score, the sum of the first score's squares,
and the shot count. An exact value counts as one shot.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage, estimate_sweep_usage
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.results import LocalEstimate
from gqsim_cirq.similarity import Model, ShotScorer
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.simulator.observables import Observable

# Up to this many bits, a table of all outcomes is cheaper than scoring each bitstring.
MAX_TABULATED_BITS = 12


class MeanScores(NamedTuple):
    """The statistics of each pair's shots.

    Attributes:
        means: The mean of each score, with shape (pairs, scores).
        variance: The variance of the first score's mean, with shape (pairs,).
        shots: The received shots, with shape (pairs,).
    """

    means: np.ndarray
    variance: np.ndarray
    shots: np.ndarray

    @property
    def value(self) -> np.ndarray:
        return self.means[:, 0]

    @classmethod
    def from_totals(
        cls,
        totals: np.ndarray,
        scorer: ShotScorer,
        is_exact: bool,
        bounds: np.ndarray | None = None,
    ) -> MeanScores:
        """`bounds` is the range of each pair's first score, by default that of `scorer`."""
        means, shots = totals[:, :-2] / totals[:, -1:], totals[:, -1]
        if is_exact:
            return cls(means, np.zeros(len(means)), np.zeros(len(means), dtype=np.int64))
        # Add two pseudo-counts on each side of the mean, so that the variance is positive when all
        # shots are equal: at the extreme scores, or one bit away if the score averages the bits.
        if bounds is None:
            bounds = np.array([scorer.failure_score, 1.0])
        distances = bounds - means[:, :1] if scorer.is_binary else np.full(2, 1 / scorer.m)
        squared_deviations = totals[:, -2] - shots * means[:, 0] ** 2
        squared_deviations += 2 * (distances**2).sum(axis=-1)
        return cls(means, squared_deviations / (shots + 4) / shots, np.rint(shots).astype(np.int64))


class ScoreSet:
    """Several scores of the same bits, such as a corrected score and the raw one."""

    def __init__(self, observables: Sequence[Observable]) -> None:
        self.observables, self.bit_count = observables, observables[0].bit_count
        self.is_tabulated = self.bit_count <= MAX_TABULATED_BITS

    @functools.cached_property
    def table(self) -> np.ndarray:
        """The totals of one shot with each outcome."""
        return _append_moments([observable.table for observable in self.observables])

    @functools.cached_property
    def bounds(self) -> tuple[float, float]:
        """The range of the first score. For many bits, over the outcomes with at most one 1."""
        if self.is_tabulated:
            scores = self.observables[0].table
        else:
            bits = np.eye(self.bit_count + 1, self.bit_count, dtype=bool)
            scores = np.append(self.observables[0].score_bits(bits), 0.0)
        return scores.min(), scores.max()

    def sum_shots(self, bits: np.ndarray) -> np.ndarray:
        """Returns the totals of `bits`, which has shape (shots, bits)."""
        if self.is_tabulated:
            outcomes = bits @ 2 ** np.arange(self.bit_count)[::-1]
            return np.bincount(outcomes, minlength=len(self.table)) @ self.table
        packed = np.ascontiguousarray(np.packbits(bits, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, indices, counts = np.unique(keys, return_index=True, return_counts=True)
        return counts @ _append_moments([o.score_bits(bits[indices]) for o in self.observables])


def divide_shots(shots: int, circuit_count: int) -> int:
    """Returns the shots per circuit, rounded up."""
    return -(-shots // circuit_count)


def list_copies(model: Model) -> Sequence[Model]:
    """Returns the untiled models that `model` runs in parallel. Pair i runs on copy i % count."""
    return model.copies if isinstance(model, TiledSimilarity) else [model]


def estimate_mean_score_usage(
    models: Sequence[Model], pair_count: int, shots: int, limits: JobLimits | None
) -> Usage:
    """Returns the usage of `measure_totals`."""
    point_count, shots = models[0].count_sweep_points(pair_count), divide_shots(shots, len(models))
    usages = (estimate_sweep_usage(model.template, point_count, shots, limits) for model in models)
    return sum(usages, Usage())


def measure_totals(
    models: Sequence[Model],
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int | None,
    score_sets: Sequence[ScoreSet] | None = None,
    *,
    is_matrix: bool = False,
) -> np.ndarray:
    """Divides `shots` among equivalent `models`, and returns each pair's totals over all of them.

    `score_sets` has one entry per copy, and defaults to the similarity's own score.
    """
    shots = None if shots is None else divide_shots(shots, len(models))
    totals = (
        _sum_default_scores(model, inputs, adapter, shots, is_matrix)
        if score_sets is None
        else _sum_score_sets(model, inputs, adapter, shots, score_sets, is_matrix)
        for model in models
    )
    return functools.reduce(np.add, totals)


def _sum_default_scores(
    model: Model, inputs: ProgramInputs, adapter: SamplerAdapter, shots: int | None, is_matrix: bool
) -> np.ndarray:
    if shots is None:
        simulator = sampling.get_exact_simulator(adapter)
        values = sampling.compute_exact_values(model, inputs, simulator, is_matrix=is_matrix)
        return _append_moments([values.ravel()])
    counts = sampling.count_successes(model, inputs, adapter, shots, is_matrix=is_matrix)
    failures, failure_score = counts.shots - counts.successes, counts.failure_score
    sums = counts.successes + failure_score * failures
    squared_sums = counts.successes + failure_score**2 * failures
    if isinstance(counts, LocalEstimate):
        squared_sums = counts.squared_sums
    return np.stack([sums, squared_sums, counts.shots], axis=-1).reshape(-1, 3)


def _sum_score_sets(
    model: Model,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int | None,
    score_sets: Sequence[ScoreSet],
    is_matrix: bool,
) -> np.ndarray:
    if shots is not None:
        if adapter.plain_simulator is None or not score_sets[0].is_tabulated:
            pair_bits = sampling.sample_pair_bits(
                model, inputs, adapter, shots, is_matrix=is_matrix
            )
            return np.array(list(map(ScoreSet.sum_shots, itertools.cycle(score_sets), pair_bits)))
        pair_count = math.prod(sampling.get_result_shape(inputs, is_matrix))
        point_count = model.count_sweep_points(pair_count)
        sampling.track_direct_draws(adapter, model.template, point_count, shots)
    chunk_totals = []
    for chunk in sampling.iterate_pair_chunks(inputs, is_matrix, model.copy_count):
        totals = np.empty((chunk.row_count, len(score_sets[0].observables) + 2))
        for index, copy in enumerate(list_copies(model)[: chunk.row_count]):
            rows = np.arange(index, chunk.row_count, model.copy_count)
            totals[rows] = _simulate_totals(
                copy, chunk.select_rows(rows), adapter, shots, score_sets[index]
            )
        chunk_totals.append(totals)
    return np.concatenate(chunk_totals)


def _simulate_totals(
    model: Model,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int | None,
    scores: ScoreSet,
) -> np.ndarray:
    simulator, template = sampling.get_exact_simulator(adapter), model.template
    if not scores.is_tabulated:
        return _append_moments(
            [simulator.compute_expectations(template, inputs, o) for o in scores.observables]
        )
    totals = []
    for rows in split_rows(inputs.row_count, len(scores.table)):
        probabilities = simulator.compute_probabilities(template, inputs.select_rows(rows))
        counts = probabilities if shots is None else simulator.rng.multinomial(shots, probabilities)
        totals.append(counts @ scores.table)
    return np.concatenate(totals)


def _append_moments(scores: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the totals of single shots, given one array per score."""
    return np.column_stack([*scores, scores[0] ** 2, np.ones(len(scores[0]))])
