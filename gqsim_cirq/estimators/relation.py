"""The base class of the estimators that classify pairs as similar or dissimilar."""

import dataclasses
import math
from typing import Self

import numpy as np

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.tomography.kernels import get_pauli_kernel
from gqsim_cirq.estimators.base import (
    CALIBRATION_BUDGET_FRACTION,
    MIN_CALIBRATION_SHOTS,
    SimilarityEstimator,
)
from gqsim_cirq.estimators.fit_plan import FitPlan, ReadoutPlan
from gqsim_cirq.estimators.readouts import PlattCalibrator
from gqsim_cirq.training.pairs import Pairs

_MAX_EXACT_CALIBRATION_PAIRS = 20_000
_MIN_CALIBRATION_PAIRS = 8
_MAX_CALIBRATION_SHOTS_PER_BASIS = 50
_NEGATIVES_PER_MATCH = 30


class RelationEstimator(SimilarityEstimator):
    """An estimator of a binary relation.

    Attributes:
        calibrator_: The `PlattCalibrator` that maps a similarity to a probability.
    """

    def _plan_relation(
        self,
        pairs: Pairs,
        rng: np.random.Generator,
        *,
        tied: bool,
        positive_prior: float = 0.5,
        is_aligned: bool = False,
    ) -> FitPlan[Self]:
        """Builds the model, and plans to train it and fit `calibrator_` on a sample of `pairs`.

        Args:
            pairs: The training pairs.
            rng: The generator for training and sampling.
            tied: Whether both sides share one embedding.
            positive_prior: The expected fraction of similar pairs at prediction time.
            is_aligned: Whether the two sides of an untied model have the same coordinates.
        """
        if pairs.is_binary and not pairs.is_balanced:
            raise ValueError(
                "Training needs similar and dissimilar pairs, but all targets are of one class."
            )
        if tied:
            self._build_model(self.left_.angle_count, pair_count=len(pairs))
        else:
            # Measuring half of the qubits enlarges the subspace in which pairs are similar.
            m = None
            if self._has_named_embedding and not is_aligned:
                m = math.ceil(self._resolve_embedding(None).qubits / 2)
            self._build_model(
                self.left_.angle_count, self.right_.angle_count, pair_count=len(pairs), m=m
            )
        pair_count = _MAX_EXACT_CALIBRATION_PAIRS
        if (shots := self.executor.shots) is not None:
            available_shots = CALIBRATION_BUDGET_FRACTION * self._budget
            if self.similarity_.measures_objects:
                available_shots /= 2 * len(get_pauli_kernel(self.similarity_).bases)
                shots = min(shots, _MAX_CALIBRATION_SHOTS_PER_BASIS)
            shots = min(
                shots, max(MIN_CALIBRATION_SHOTS, int(available_shots / _MIN_CALIBRATION_PAIRS))
            )
            pair_count = int(available_shots / shots)
        self.calibrator_ = PlattCalibrator()
        if pair_count < _MIN_CALIBRATION_PAIRS:
            return self._create_plan(pairs, rng, is_aligned=is_aligned)
        batch = pairs.to_batch() if len(pairs) <= pair_count else pairs.sample(pair_count, rng)
        plan = self._create_plan(pairs, rng, is_aligned=is_aligned)
        pairs = plan.pairs or pairs
        priors = np.where(batch.y > 0.5, positive_prior, 1 - positive_prior)
        sample_weight = batch.weight * priors if pairs.is_binary else batch.weight

        def calibrate(executor: Executor) -> None:
            left, right = pairs.xa[batch.rows], pairs.xb[batch.columns]
            executor = dataclasses.replace(executor, shots=shots)
            similarities = executor.estimate_pairs(self.weights_, left, right).value
            self.calibrator_ = PlattCalibrator.fit(similarities, batch.y, sample_weight)

        def estimate_usage(executor: Executor) -> Usage:
            return dataclasses.replace(executor, shots=shots).estimate_usage(len(batch.y))

        self._check_readout_shots(estimate_usage(self.executor).shots)
        return dataclasses.replace(plan, readout=ReadoutPlan(estimate_usage, calibrate))


def add_negative_pairs(
    matches: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `matches` followed by a sample of the other index pairs, and targets of 1 and 0."""
    pair_count = shape[0] * shape[1]
    sample_size = min(pair_count, _NEGATIVES_PER_MATCH * len(matches))
    sample = rng.choice(pair_count, sample_size, replace=False)
    negatives = np.setdiff1d(sample, np.ravel_multi_index(tuple(matches.T), shape))
    indices = np.vstack([matches, np.column_stack(np.unravel_index(negatives, shape))])
    return indices, np.repeat([1.0, 0.0], [len(matches), len(negatives)])
