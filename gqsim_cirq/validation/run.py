"""Evaluates the same pairs on the ideal model, a noise model and a sampler."""

import functools
import math
from collections.abc import Callable

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq._utils.argument_checks import check_real
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.estimate import check_shots, estimate_matrix, usage_of
from gqsim_cirq.estimation.results import NoiseFloorError
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import Model
from gqsim_cirq.validation.experiments import compare_objects, design_experiments, join_predictions
from gqsim_cirq.validation.prediction import PlacedModel
from gqsim_cirq.validation.result import Validation


def validate(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    *,
    sampler: cirq.Sampler,
    noise: Noise,
    shots: int = 1000,
    mitigation: str | None = "auto",
    decide: Callable[[np.ndarray], ArrayLike] | None = None,
    tolerance: float = 0.0,
) -> Validation:
    """Tests whether `sampler` behaves as `noise` predicts, on every row of `xa` with all of `xb`.

    The pairs run in eight rounds, each interleaved with the same eight reference circuits. If
    the noisy circuit is too costly to simulate, mirror circuits replace the pairs, and `mitigation`
    and `decide` are ignored. For "tomography" and "projected", each side's objects form the rounds.

    Args:
        model: A model compiled for the sampler's device, tiled or not.
        weights: The model's weights, with shape (weights,).
        xa: Left features, with shape (rows, left features).
        xb: Right features, with shape (columns, right features).
        sampler: The sampler under test.
        noise: The noise that the sampler is expected to have.
        shots: Shots per pair, and per reference circuit in each round.
        mitigation: A method with which to measure the pairs a second time, or None.
        decide: Maps a similarity matrix to decisions, in order to count those that noise changes.
        tolerance: The RMS error of the similarities, beyond shot noise, that still passes.

    Returns:
        The measurements, checks and verdict.

    Raises:
        TypeError: `sampler`, `noise`, `shots` or `tolerance` has the wrong type.
        ValueError: `model` is not compiled, an input is empty or misshapen, or the run would exceed
            the sampler's `max_shots`. All of these are raised before the first shot.
        MemoryError: The predictions do not fit in memory.
    """
    model = check_analysis_arguments(model, noise, tolerance)
    if sampler is None:
        raise TypeError("sampler must be the cirq.Sampler to test, not None.")
    adapter = sampling.adapt_sampler(model, sampler)
    shots = check_shots(model, shots)
    inputs = model.similarity.build_inputs(weights, xa, xb, paired=False)
    shape = len(inputs.left), len(inputs.right)
    if not (pair_count := math.prod(shape)):
        raise ValueError("xa and xb must each have at least one row.")
    byte_count = 16 * pair_count * model.similarity.num_angles
    check_memory(byte_count, f"Validating {pair_count:,} pairs", "Use fewer rows.")
    # `noise`, `decide` and `tolerance` affect only the analysis, so they do not identify the run.
    adapter.identify_request("validate", model, *inputs[:3], shots, mitigation)

    experiments = design_experiments(model, inputs, noise)
    if is_mirror := experiments[0].is_mirror:
        mitigation = decide = None
    usage = sum(
        (experiment.estimate_usage(shots, adapter.job_limits) for experiment in experiments),
        Usage(),
    )
    if mitigation is not None:
        usage += usage_of(model, shape, shots, mitigation, limits=adapter.job_limits)
    with adapter.reserve_usage(lambda: usage):
        # Every step that can fail without the sampler precedes the first shot.
        ideal = np.ones(shape) if is_mirror else estimate_matrix(model, weights, xa, xb).value
        if decide is not None:
            decide(ideal)
        predictions = [
            experiment.predict_counts(noise, adapter.is_dry_run) for experiment in experiments
        ]

        counts = [experiment.sample_rounds(adapter, shots) for experiment in experiments]
        mitigated, mitigation_error = None, ""
        if mitigation is not None:
            try:
                mitigated = estimate_matrix(
                    model, weights, xa, xb, sampler=sampler, shots=shots, mitigation=mitigation
                )
            except NoiseFloorError as error:
                mitigation_error = str(error)
    return Validation(
        model=model,
        source=adapter.fingerprint,
        calibrations=adapter.calibrations,
        noise=noise,
        tolerance=tolerance,
        ideal=ideal,
        binning=experiments[0].binning,
        prediction=join_predictions(experiments, predictions),
        pair_counts=np.concatenate([pair_counts for pair_counts, _ in counts]),
        reference_counts=np.concatenate([references for _, references in counts], axis=1),
        uses_mirror_circuits=is_mirror,
        compare_objects=functools.partial(compare_objects, experiments, shape)
        if model.similarity.measures_objects
        else None,
        mitigation=mitigation,
        mitigated=mitigated,
        mitigation_trouble=mitigation_error,
        decide=decide,
    )


def check_analysis_arguments(model: Model, noise: Noise, tolerance: float) -> PlacedModel:
    """Validates the arguments that `validate` and `validate_counts` share, and returns `model`."""
    if not isinstance(model, CompiledSimilarity | TiledSimilarity):
        raise ValueError(
            "model must be compiled, because noise acts on native gates. Pass "
            "gq.compile_for(model, device)."
        )
    if not isinstance(noise, Noise):
        raise TypeError(
            f"noise must be a gq.Noise, such as gq.Noise.load('calibrated'), not {noise!r}."
        )
    if not 0 <= check_real("tolerance", tolerance) < math.inf:
        raise ValueError(f"tolerance must be finite and not negative, not {tolerance!r}.")
    return model
