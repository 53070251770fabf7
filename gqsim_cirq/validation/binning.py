"""`Binning`: the histogram that a validation keeps of each circuit's shots, and its prediction."""

import dataclasses
import functools
from typing import Literal, Self

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.estimation.results import CountedEstimate, estimate_from_sums
from gqsim_cirq.similarity import ShotScorer
from gqsim_cirq.simulator.observables import Observable, WeightThreshold
from gqsim_cirq.simulator.sampler import BatchSimulator

# With more bits, most outcomes have too few shots to test.
MAX_OUTCOME_BITS = 10


@dataclasses.dataclass(frozen=True)
class Binning:
    """Assigns each shot to a bin.

    A circuit's counts are one row of `column_count` integers: its histogram, and with
    `has_marginals` the ones of each bit and the sum of the squared Hamming weights.

    Attributes:
        kind: One bin per "outcome", per Hamming "weight", or per "success" (false, then true).
            For method="local", a success is all zeros, and the marginals give the score.
        has_marginals: Whether the ones of each bit are counted too.
    """

    scorer: ShotScorer
    kind: Literal["outcome", "weight", "success"]
    has_marginals: bool = False

    @classmethod
    def from_scorer(cls, scorer: ShotScorer, *, scores_only: bool = False) -> Self:
        """Chooses the finest bins that are affordable, or with `scores_only` one bin per score."""
        if scores_only:
            return cls(scorer, "success" if scorer.is_binary else "weight")
        if scorer.bit_count <= MAX_OUTCOME_BITS:
            return cls(scorer, "outcome")
        return cls(scorer, "success" if scorer.method == "bell" else "weight", has_marginals=True)

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """The score of each bin."""
        scorer = self.scorer
        if self.kind == "weight":
            return scorer.score_bits(np.tri(scorer.bit_count + 1, scorer.bit_count, -1, bool))
        return (
            scorer.outcome_scores if self.kind == "outcome" else np.array([scorer.failure_score, 1])
        )

    @property
    def marginal_count(self) -> int:
        return self.scorer.bit_count if self.has_marginals else 0

    @property
    def marginal_columns(self) -> slice:
        return slice(len(self.scores), len(self.scores) + self.marginal_count)

    @property
    def column_count(self) -> int:
        return self.marginal_columns.stop + self.has_marginals

    @functools.cached_property
    def observable(self) -> Observable:
        """The score of `kind="success"`. A Hamming weight costs about as much to simulate."""
        if self.kind == "weight" or self._has_marginal_score:
            return WeightThreshold(self.scorer.bit_count)
        return self.scorer.observable

    def count_shots(self, bits: np.ndarray, multiplicities: np.ndarray | None = None) -> np.ndarray:
        """Returns the counts of `bits`, which has shape (bitstrings, bits)."""
        if self.kind == "outcome":
            bins = bits @ 2 ** np.arange(bits.shape[1])[::-1]
        else:
            bins = bits.sum(axis=1) if self.kind == "weight" else self.scorer.is_success(bits)
        histogram = np.bincount(bins, multiplicities, len(self.scores)).astype(np.int64)
        if not self.has_marginals:
            return histogram
        columns = np.column_stack([bits, bits.sum(axis=1) ** 2])
        sums = columns.sum(axis=0) if multiplicities is None else multiplicities @ columns
        return np.concatenate([histogram, sums])

    def compute_probabilities(
        self, simulator: BatchSimulator, template: ParameterizedCircuit, inputs: ProgramInputs
    ) -> np.ndarray:
        """Returns the probability of each bin, with shape (rows, bins)."""
        if self.kind == "outcome":
            return simulator.compute_probabilities(template, inputs)
        if self.kind == "weight":
            return simulator.compute_weight_probabilities(template, inputs)
        values = simulator.compute_expectations(template, inputs, self.observable)
        probabilities = self._scale_scores(values).clip(0, 1)
        return np.column_stack([1 - probabilities, probabilities])

    def predict_scores(self, probabilities: np.ndarray, marginals: np.ndarray) -> np.ndarray:
        """Returns each row's expected score, from the probabilities of its bins and its ones."""
        return (
            1 - marginals.mean(axis=1) if self._has_marginal_score else probabilities @ self.scores
        )

    def estimate_scores(self, counts: np.ndarray) -> CountedEstimate:
        """Returns the mean score of the counts on the last axis."""
        scores = self._scale_scores(self.scores)
        sums = counts[..., : len(scores)] @ np.column_stack(
            [scores, scores**2, np.ones(len(scores))]
        )
        if self._has_marginal_score:
            shots, m = sums[..., 2], self.scorer.bit_count
            flip_fraction_sums = counts[..., self.marginal_columns].sum(axis=-1) / m
            sums[..., 0] = shots - flip_fraction_sums
            sums[..., 1] = shots - 2 * flip_fraction_sums + counts[..., -1] / m**2
        return estimate_from_sums(self.scorer, sums)

    @property
    def _has_marginal_score(self) -> bool:
        return self.kind == "success" and not self.scorer.is_binary

    def _scale_scores(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.scorer.failure_score) / (1 - self.scorer.failure_score)
