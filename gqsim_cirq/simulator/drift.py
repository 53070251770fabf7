"""The interface of a noise model that changes from job to job."""

import abc
from typing import TypeGuard

import cirq
import numpy as np


class DriftingNoiseModel(cirq.NoiseModel):
    """A noise model that is the mean of the models of individual jobs."""

    @property
    @abc.abstractmethod
    def has_drift(self) -> bool:
        """Whether the jobs' models differ."""

    @abc.abstractmethod
    def draw_job_noise(
        self, state: float | None, rng: np.random.Generator
    ) -> tuple[cirq.NoiseModel, float]:
        """Returns the next job's model and state, given the last job's state or None."""


def has_drift(noise: object) -> TypeGuard[DriftingNoiseModel]:
    return noise is not cirq.NO_NOISE and isinstance(noise, DriftingNoiseModel) and noise.has_drift
