"""kind = "landscape": noisy evaluations of the loss at or around trained weights."""

import functools
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
import pydantic

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.datasets import tasks
from gqsim_cirq.similarity import Model, Similarity
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.studies.cache import cache_per_study
from gqsim_cirq.studies.data_task import DataTask
from gqsim_cirq.studies.identity import LANDSCAPE_DEFAULTS, Purpose
from gqsim_cirq.studies.task import (
    Count,
    Measures,
    Scale,
    Shots,
    TaskContext,
    create_count_validator,
)
from gqsim_cirq.training.losses import batch_loss, exact_loss
from gqsim_cirq.training.train import train

_TRAINING_STEPS = 400


class LandscapeTask(DataTask):
    """Evaluates the loss at `points` offsets in [-reach, reach] radians along a random line.

    The line passes through weights that were trained without noise. `batch`, `shots` and `noise`
    each add one source of noise. With reach = 0, every evaluation has the same weights.
    """

    defaults: ClassVar = LANDSCAPE_DEFAULTS
    default_measures: ClassVar = ("scatter",)
    default_verdicts: ClassVar = ()
    measure_labels: ClassVar = {
        "scatter": "standard deviation of the loss",
        "offset": "mean excess over the noiseless loss",
        "false_minima": "false minima on the slice",
        "resolution": "minimum detectable step (radians)",
        "trained_loss": "exact loss after training",
        "gain": "decrease of the loss in training",
    }

    batch: Annotated[int | Literal["all"], create_count_validator("all")]
    shots: Shots
    points: Annotated[Count, pydantic.Field(ge=3)]
    reach: Scale

    def check_feasibility(self) -> None:
        if self.mitigation != "none":
            raise ValueError(
                f'kind = "landscape" measures the raw loss, but mitigation = {self.mitigation!r}.'
            )
        if not (similarity := self.create_pipeline(0).similarity).num_weights:
            raise ValueError(f'kind = "landscape" needs weights, but {similarity!r} has none.')
        self.check_circuit(similarity, self.shots, is_remote=self.is_remote)

    def estimate_usage(self, context: TaskContext) -> Usage:
        pipeline = self.create_pipeline(context.seed)
        batch_size = len(pipeline.data.pairs) if self.batch == "all" else self.batch
        batch_usage = self.estimate_pair_usage(
            context, pipeline.similarity, Purpose.LOSS, self.shots, batch_size
        )
        return batch_usage * self.points

    def run(self, context: TaskContext) -> Measures:
        pipeline = self.create_pipeline(context.seed)
        data, similarity = pipeline.data, pipeline.similarity
        line = _train_line(similarity, data, context.seed)
        offsets = np.linspace(-self.reach, self.reach, self.points)
        unique_offsets, inverse = np.unique(offsets, return_inverse=True)
        unique_weights = line.center + np.outer(unique_offsets, line.direction)

        def compute_exact_losses(model: Model, simulator: BatchSimulator | None) -> np.ndarray:
            compute_loss = functools.partial(exact_loss, pairs=data.pairs, sampler=simulator)
            return np.array([compute_loss(model, weights) for weights in unique_weights])[inverse]

        noiseless_losses = compute_exact_losses(similarity, None)
        exact_losses = compute_exact_losses(
            self.compile_model(similarity), self.create_simulator(context.thread_count)
        )
        with self.open_executor(context, similarity, Purpose.LOSS, self.shots) as executor:
            estimate_loss = functools.partial(
                batch_loss,
                executor.model,
                pairs=data.pairs,
                batch=None if self.batch == "all" else self.batch,
                shots=executor.shots,
                sampler=executor.sampler,
                seed=np.random.default_rng(context.derive_seed(Purpose.BATCHES)),
                unbiased=False,
            )
            losses = np.array([estimate_loss(weights) for weights in unique_weights[inverse]])
        loss_std = np.std(losses - exact_losses, ddof=1)
        measures = {
            "scatter": loss_std,
            "offset": np.mean(losses - noiseless_losses),
            "losses": losses,
            "trained_loss": line.final_loss,
            "gain": line.initial_loss - line.final_loss,
        }
        if not self.reach:
            return measures
        return measures | {
            "false_minima": _count_local_minima(losses) - _count_local_minima(noiseless_losses),
            "resolution": _compute_resolution(offsets, exact_losses, loss_std),
            "noiseless_losses": noiseless_losses,
        }


class _Line(NamedTuple):
    """Trained weights, a random unit direction, and the exact loss before and after training."""

    center: np.ndarray
    direction: np.ndarray
    initial_loss: float
    final_loss: float


def compute_detectable_difference(loss_std: float) -> float:
    """Returns two standard deviations of the difference of two independent loss estimates."""
    return 2 * np.sqrt(2) * loss_std


@cache_per_study
def _train_line(similarity: Similarity, data: tasks.Task, seed: int) -> _Line:
    options: dict = {"optimizer": "adam", "shots": None, "steps": _TRAINING_STEPS}
    fit = train(similarity, data.pairs, seed=seed, progress=False, **options)
    losses = [exact_loss(similarity, weights, data.pairs) for weights in fit.path[[0, -1]]]
    direction = np.random.default_rng(seed).normal(size=len(fit.weights))
    return _Line(fit.weights, direction / np.linalg.norm(direction), *losses)


def _count_local_minima(losses: np.ndarray) -> int:
    return int(np.sum((losses[1:-1] < losses[:-2]) & (losses[1:-1] < losses[2:])))


def _compute_resolution(offsets: np.ndarray, exact_losses: np.ndarray, loss_std: float) -> float:
    """Returns the smallest offset with a detectable increase in loss, or else the largest one."""
    nonnegative = slice(len(offsets) // 2, None)
    symmetrized_losses = (exact_losses + exact_losses[::-1])[nonnegative] / 2
    increases = np.maximum.accumulate(symmetrized_losses - symmetrized_losses[0])
    threshold = compute_detectable_difference(loss_std)
    return float(np.interp(threshold, increases, offsets[nonnegative]))
