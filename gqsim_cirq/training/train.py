"""`train`: optimizes the weights of a similarity within a budget."""

import contextlib
import functools
import math
import os
from typing import Literal

import cirq
import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from gqsim_cirq.similarity import Model
from gqsim_cirq.training.checkpoint import open_checkpoint, read_checkpoint_seed
from gqsim_cirq.training.evaluator import BudgetExhaustedError
from gqsim_cirq.training.fit import Fit, TrainingInterrupted
from gqsim_cirq.training.loss_functions import LossArgument
from gqsim_cirq.training.losses import LossEstimate
from gqsim_cirq.training.optimizers import Optimizer
from gqsim_cirq.training.pairs import Pairs
from gqsim_cirq.training.rerun_check import check_recorded_optimizer
from gqsim_cirq.training.session import TrainingSession


def train(
    model: Model,
    pairs: Pairs,
    *,
    sampler: cirq.Sampler | None = None,
    budget: int | None = None,
    device_seconds: float | None = None,
    steps: int | None = None,
    shots: int | Literal["auto"] | None = "auto",
    optimizer: str | Optimizer = "cobyla",
    loss: LossArgument = "squared",
    mitigation: str | None = None,
    validation: Pairs | None = None,
    initial_weights: ArrayLike | None = None,
    seed: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Fit:
    """Finds weights for which the similarities of `pairs` approximate their targets.

    Args:
        model: A compiled model, or a `Similarity` to run its logical circuit.
        pairs: The training pairs.
        sampler: Any `cirq.Sampler`. Defaults to a noiseless `BatchSimulator` seeded from `seed`.
        budget: The maximum total shots, including mitigation, validation and the final loss. At
            most 10**13.
        device_seconds: The maximum processor time in seconds, by cirq_google's runtime estimator.
        steps: The maximum number of optimizer steps, at most 10**6. For exact values it is the
            only limit, and defaults to 200.
        shots: Shots per circuit, at least 2. "auto" derives them from the budget, and None
            requests exact values.
        optimizer: "cobyla", "gauss-newton", "subspace-gradient", "spsa", "adam", "rmsprop", "paper"
            or "lbfgs" (exact values only); an instance from `gq.optimizers`, to change its
            settings; or a function of an `Objective` and the initial weights.
        loss: "squared", "hilbert-schmidt", "alignment", or a function of the similarities and the
            targets, both with shape (pair_count,). The function returns one term per pair, or one
            number for the batch, optionally in a tuple with its gradient. A parameter named
            `sample_weight` receives the weights of the pairs.
        mitigation: As in `estimate`.
        validation: Held-out pairs to score in the history. They do not affect the optimizer.
        initial_weights: Weights with shape (num_weights,). Defaults to
            `model.initial_weights(seed)`.
        seed: The seed of the optimizer. With the sampler's seed, it determines the result. Defaults
            to the seed stored in `checkpoint` or in the sampler's recording, or else a random one.
        checkpoint: A file that stores every result. A call with the same arguments resumes from it.
        progress: Whether to show a progress bar on a terminal or in a notebook.

    Returns:
        The weights, with their loss, usage and history.

    Raises:
        TrainingInterrupted: On Ctrl-C. It is a `KeyboardInterrupt` whose `fit` has the weights so
            far.
        TypeError: An argument has the wrong type.
        ValueError: Before the first shot, if an argument is invalid, the budget is too small for
            one step, the training could exceed the sampler's `max_shots`, or `checkpoint` is in
            use or belongs to another run.
        OSError: `checkpoint` cannot be written.
    """
    create_session = functools.partial(
        TrainingSession,
        model,
        pairs,
        sampler=sampler,
        budget=budget,
        device_seconds=device_seconds,
        steps=steps,
        shots=shots,
        optimizer=optimizer,
        loss=loss,
        mitigation=mitigation,
        validation=validation,
    )
    session = create_session(seed=seed)
    adapter, weights = session.adapter, session.resolve_initial_weights(initial_weights)
    session.identify_request(None if initial_weights is None else weights, seed)
    if seed is None:
        seed = adapter.resolve_seed(
            None if checkpoint is None else read_checkpoint_seed(checkpoint)
        )
        if seed is not None:
            session = create_session(seed=seed)
            adapter, weights = session.adapter, session.resolve_initial_weights(initial_weights)
    check_recorded_optimizer(session, create_session, weights)
    with contextlib.ExitStack() as stack:
        stack.enter_context(adapter.reserve_usage(session.estimate_max_usage, is_upper_bound=True))
        # The results of a dry run are arbitrary, so they must not be stored.
        if checkpoint is not None and not adapter.is_dry_run:
            header = session.create_checkpoint_header(weights)
            session.evaluator.checkpoint = stack.enter_context(
                open_checkpoint(checkpoint, header, adapter)
            )
        progress_bar = tqdm(
            total=1.0,
            desc="Training",
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            leave=False,
            disable=None if progress else True,
        )
        return _run_optimizer(session, weights, stack.enter_context(progress_bar))


def _run_optimizer(
    session: TrainingSession, initial_weights: np.ndarray, progress_bar: tqdm
) -> Fit:
    objective, monitor = session.objective, session.monitor
    checkpoint = session.evaluator.checkpoint

    def record_step(weights: np.ndarray, loss: float) -> None:
        if checkpoint is not None:
            checkpoint.weights = weights
        monitor.record_step(weights, loss, objective.progress)
        if not progress_bar.disable:
            postfix = "" if math.isnan(loss) else f"loss {loss:.3f}"
            progress_bar.set_postfix_str(postfix, refresh=False)
            progress_bar.update(min(objective.progress, 1.0) - progress_bar.n)

    def create_fit(final_loss: LossEstimate | None) -> Fit:
        return Fit(
            loss=final_loss,
            history=monitor.history,
            path=monitor.weight_history,
            usage=session.evaluator.tracker.usage,
            shots_per_circuit=objective.shots,
            seed=session.seed,
            interrupted=final_loss is None,
        )

    objective.on_step = record_step
    try:
        record_step(initial_weights, math.nan)
        with contextlib.suppress(BudgetExhaustedError):
            if (weights := session.optimizer(objective, initial_weights.copy())) is not None:
                objective.report(weights)
        return create_fit(monitor.estimate_final_loss())
    except KeyboardInterrupt as interrupt:
        raise TrainingInterrupted(create_fit(None)) from interrupt
