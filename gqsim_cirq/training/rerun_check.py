"""Stops a "cobyla" training from repeating a recorded one from release 0.3.0 with new shots."""

import contextlib
from collections.abc import Callable

import numpy as np

from gqsim_cirq.backends.run_directories import AmbiguousRerunError
from gqsim_cirq.backends.tracking_samplers import DryRun
from gqsim_cirq.training.checkpoint import SUBSPACE_GRADIENT_HINT
from gqsim_cirq.training.evaluator import BudgetExhaustedError
from gqsim_cirq.training.optimizers import Cobyla, Optimizer, SubspaceGradient
from gqsim_cirq.training.session import TrainingSession


def check_recorded_optimizer(
    session: TrainingSession, create_session: Callable[..., TrainingSession], weights: np.ndarray
) -> None:
    """Raises `AmbiguousRerunError` if the recording has this run, but by "subspace-gradient".

    Release 0.3.0 did not record its requests, so dry runs look up each optimizer's first step.
    """
    cobyla, adapter = session.optimizer, session.adapter
    if not isinstance(cobyla, Cobyla) or adapter.recorder is None or adapter.is_dry_run:
        return

    def stop_optimizer(weights: np.ndarray, loss: float) -> None:
        raise BudgetExhaustedError

    def is_first_step_recorded(optimizer: Optimizer) -> bool:
        dry_run = DryRun(adapter.sampler)
        probe = create_session(seed=session.seed, sampler=dry_run, optimizer=optimizer)
        probe.objective.on_step = stop_optimizer
        with contextlib.suppress(BudgetExhaustedError):
            optimizer(probe.objective, weights.copy())
        recorders = probe.adapter.recorder, adapter.recorder
        shots_after, shots_before = (
            recorder.replayed_shots if recorder else 0 for recorder in recorders
        )
        return shots_after - shots_before == probe.objective.tracker.usage.shots

    subspace_gradient = SubspaceGradient(
        axes=cobyla.axes, batch=cobyla.batch, radius=cobyla.radius, step=cobyla.step
    )
    if is_first_step_recorded(subspace_gradient) and not is_first_step_recorded(cobyla):
        raise AmbiguousRerunError(
            f"The recording has shots for this training. {SUBSPACE_GRADIENT_HINT} Pass that "
            'optimizer to replay them. To submit new shots for "cobyla", pass rerun="new" '
            "(--rerun new), or record in another directory."
        )
