"""`plan_matrix`: the cost and the expected error of each method of estimating a matrix."""

import bisect
import dataclasses
import functools
import math
import os
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils.argument_checks import (
    check_2d_array,
    check_choice,
    check_integer,
    check_real,
)
from gqsim_cirq.backends.backend import CALIBRATED_NOISE, DEFAULT_DEVICE, DEFAULT_SHOTS, Backend
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.compiler.compiled import CompiledSimilarity, compile_for
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.devices import Device
from gqsim_cirq.estimation.mitigation.methods import MITIGATIONS
from gqsim_cirq.estimation.shot_planning.matrix_methods import MatrixMethod, list_matrix_methods
from gqsim_cirq.estimation.shot_planning.pilot import Pilot
from gqsim_cirq.estimation.shot_planning.plan_results import MatrixOption, MatrixPlan
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import Similarity

MAX_PLANNED_SHOTS = 10**7
_MIN_SHOTS = 2
_MAX_ROWS = 10**6
_RANDOM_ROW_COUNT, _RANDOM_FEATURE_STD = 1000, 0.6
_MAX_SEARCH_STEPS = 8


def plan_matrix(
    model: Similarity | CompiledSimilarity,
    rows: int | ArrayLike,
    columns: int | ArrayLike | None = None,
    *,
    device_seconds: float | None = None,
    rms_error: float | None = None,
    weights: ArrayLike | None = None,
    device: str | os.PathLike[str] | Device | None = None,
    noise: str | os.PathLike[str] | Noise | None = None,
    landmarks: int | None = None,
    mitigation: str | None = "auto",
    tiling: bool = True,
    limits: JobLimits | None = None,
    pilot_rows: int | None = None,
    seed: int = 0,
) -> MatrixPlan:
    """Lists the methods of estimating a matrix, with their usage and expected error.

    Nothing is submitted. Usage is counted as in a dry run, and errors come from simulating each
    method on submatrices.

    Args:
        model: A similarity, or one that is compiled for a device.
        rows: The rows' features in radians, with shape (rows, features), or their number. A number
            stands for normal features with a standard deviation of 0.6.
        columns: The columns, likewise. None means the Gram matrix of `rows`.
        device_seconds: The budget. Each method gets the most shots that fit, up to 1e7 per circuit.
        rms_error: Alternatively, the precision. Each method gets the shots that reach it.
        weights: Shape (num_weights,). Defaults to `model.initial_weights(seed)`.
        device: The device, if `model` is not compiled. Defaults to "willow_pink".
        noise: The noise to simulate. Defaults to the device's calibration, if it has one.
        landmarks: The number of measured columns of the Nyström method. Defaults to a tenth of the
            rows, from 10 to 100.
        mitigation: The mitigation that is listed beside none, if there is noise. None omits it.
        tiling: Whether to list each method also with as many copies as fit on the device.
        limits: The sampler's job limits, which affect the device time.
        pilot_rows: The number of rows of the simulated submatrices. Fewer are quicker and less
            accurate. By default it follows from the cost of simulating the circuit.
        seed: The seed of the simulation.

    Returns:
        The plan. Print it, or use its `table`, `options` and `best`.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: Not exactly one of `device_seconds` and `rms_error` is set, an argument is out
            of range, or `model` does not compile for `device`.
    """
    target = _describe_target(device_seconds, rms_error)
    if mitigation is not None:
        check_choice("mitigation", mitigation, MITIGATIONS)
    compiled = _compile_model(model, device)
    similarity, device = compiled.similarity, compiled.device
    if noise is None and device.calibration:
        noise = CALIBRATED_NOISE
    noise = Backend(noise=noise).load_noise()
    noise_model = noise.model(device) if noise is not None and noise.is_nonzero else None
    rng = np.random.default_rng(check_integer("seed", seed, 0))
    weights = np.asarray(similarity.initial_weights(rng) if weights is None else weights)
    row_count, xa = _get_features("rows", rows, similarity.features[0], rng)
    column_count, xb = row_count, None
    if columns is not None:
        column_count, xb = _get_features("columns", columns, similarity.features[1], rng)
    elif similarity.features[0] != similarity.features[1]:
        raise ValueError(
            f"columns is required, because the model has {similarity.features} features."
        )
    similarity.build_inputs(weights, xa, xa if xb is None else xb, paired=False)
    shape = row_count, column_count
    if pilot_rows is not None:
        pilot_rows = check_integer("pilot_rows", pilot_rows, 2)
    pilot = Pilot(weights, xa, xb, shape, noise_model, pilot_rows, seed)
    notes: list[str] = []
    methods = list_matrix_methods(
        compiled,
        functools.partial(compile_for, device=device, fuse=compiled.fuse),
        is_gram=xb is None,
        landmark_count=_choose_landmark_count(landmarks, row_count),
        tiling=tiling,
        notes=notes,
    )
    options = []
    for method in methods:
        for name in (None, mitigation) if noise_model and mitigation else (None,):
            variant = dataclasses.replace(method, mitigation=name)
            try:
                options.append(
                    _plan_option(variant, pilot, limits, device_seconds, rms_error, notes)
                )
            except ValueError as error:
                if not options:
                    raise
                notes.append(f"Omitted: {error}")
    candidates = [
        option
        for option in options
        if option.meets_target and option.method.is_same_quantity and math.isfinite(option.error)
    ]
    best = min(
        candidates,
        key=lambda option: option.error if rms_error is None else option.usage.device_seconds,
        default=None,
    )
    title = (
        f"A {row_count:,} x {column_count:,} matrix of {similarity!r} on {device.name}, "
        f"{'with' if noise_model else 'without'} noise, {target}."
    )
    return MatrixPlan(title, tuple(options), best, tuple(dict.fromkeys(notes)))


def _plan_option(
    method: MatrixMethod,
    pilot: Pilot,
    limits: JobLimits | None,
    max_seconds: float | None,
    max_error: float | None,
    notes: list[str],
) -> MatrixOption:
    def measure_error(shots: int | None) -> float:
        try:
            return pilot.measure_error(method, shots)
        except MemoryError as error:
            notes.append(f"Not simulated: {error}")
            return math.nan

    def estimate_seconds(shots: int) -> float:
        return method.estimate_usage(pilot.shape, shots, limits).device_seconds

    if max_error is None:
        budget_shots = _find_max_shots(estimate_seconds, max_seconds or 0.0)
        shots, meets_target = budget_shots or _MIN_SHOTS, budget_shots is not None
        error = measure_error(shots) if meets_target else math.nan
    else:
        shots, error = _find_sufficient_shots(measure_error, max_error)
        meets_target = error <= max_error
    untiled_usage = None
    if isinstance(method.model, TiledSimilarity):
        untiled = dataclasses.replace(method, model=method.model.copies[0])
        untiled_usage = untiled.estimate_usage(pilot.shape, shots, limits)
    usage = method.estimate_usage(pilot.shape, shots, limits)
    return MatrixOption(method, shots, usage, error, meets_target, untiled_usage)


def _find_max_shots(estimate_seconds: Callable[[int], float], max_seconds: float) -> int | None:
    """Returns the maximum shots per circuit within `max_seconds`, or None if there is none."""
    candidates = range(_MIN_SHOTS, MAX_PLANNED_SHOTS + 1)
    feasible_count = bisect.bisect_right(candidates, max_seconds, key=estimate_seconds)
    return candidates[feasible_count - 1] if feasible_count else None


def _find_sufficient_shots(
    measure_error: Callable[[int | None], float], max_error: float
) -> tuple[int, float]:
    """Returns the fewest shots found whose error is at most `max_error`, and that error.

    If no shot count reaches it, the result describes the default shot count.
    """
    shots, bias = DEFAULT_SHOTS, measure_error(None)
    errors = {shots: measure_error(shots)}
    for _ in range(_MAX_SEARCH_STEPS if bias < max_error else 0):
        # The variance is about inversely proportional to the shots. The target ratio is 0.93.
        ratio = (errors[shots] ** 2 - bias**2) / (max_error**2 - bias**2)
        if 0.85 <= ratio <= 1:
            break
        shots = math.ceil(shots * np.clip(ratio / 0.93, 0.05, 20))
        shots = min(max(shots, _MIN_SHOTS), MAX_PLANNED_SHOTS)
        if shots in errors:
            break
        errors[shots] = measure_error(shots)
    shots = min((key for key in errors if errors[key] <= max_error), default=DEFAULT_SHOTS)
    return shots, errors[shots]


def _describe_target(device_seconds: float | None, rms_error: float | None) -> str:
    """Validates the target, and returns it as text."""
    if (device_seconds is None) == (rms_error is None):
        raise ValueError(
            f"Pass either device_seconds or rms_error, not {device_seconds=} and {rms_error=}."
        )
    for name, value in ("device_seconds", device_seconds), ("rms_error", rms_error):
        if value is not None and not 0 < check_real(name, value) < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {value!r}.")
    if rms_error is None:
        return f"within {device_seconds:,g} s of device time"
    return f"to an RMS error of {rms_error:g}"


def _compile_model(
    model: Similarity | CompiledSimilarity, device: str | os.PathLike[str] | Device | None
) -> CompiledSimilarity:
    if isinstance(model, CompiledSimilarity):
        if device is not None:
            raise ValueError(f"device must be None for a compiled model, not {device!r}.")
        return model
    if not isinstance(model, Similarity):
        raise TypeError(f"model must be a Similarity, compiled or not but untiled, not {model!r}.")
    loaded_device = Backend(device=device or DEFAULT_DEVICE).load_device()
    assert loaded_device is not None
    return compile_for(model, loaded_device)


def _get_features(
    name: str, rows: int | ArrayLike, feature_count: int, rng: np.random.Generator
) -> tuple[int, np.ndarray]:
    """Returns the row count, and the features or a random sample in place of them."""
    if np.ndim(rows):
        features = check_2d_array(name, rows, feature_count, "features")
        return check_integer(f"The length of {name}", len(features), 1, _MAX_ROWS), features
    row_count = check_integer(name, rows, 1, _MAX_ROWS)
    shape = min(row_count, _RANDOM_ROW_COUNT), feature_count
    return row_count, rng.normal(0, _RANDOM_FEATURE_STD, shape)


def _choose_landmark_count(landmarks: int | None, row_count: int) -> int | None:
    if landmarks is not None:
        return check_integer("landmarks", landmarks, 1, min(row_count - 1, _RANDOM_ROW_COUNT // 2))
    return min(max(row_count // 10, 10), 100) if row_count >= 20 else None
