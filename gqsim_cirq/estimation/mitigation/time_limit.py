"""Keeps "auto" within 1.5 times the unmitigated device time of a large call.

Loading a circuit takes as long as thousands of shots, so each twirl frame has a fixed cost per
pair. The plan reduces the frames or the shots, and uses the remaining time for a second pass.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from gqsim_cirq.estimation.mitigation.interleaving import InterleavedPlan
from gqsim_cirq.estimation.mitigation.mean_scores import estimate_mean_score_usage
from gqsim_cirq.similarity import Model

# These determine the sweeps, and so their digests in recordings.
MIN_LIMITED_POINTS = 800
MAX_TIME_RATIO = 1.48  # Below 1.5, because a service's job limits add jobs.
_SHOT_FRACTIONS = np.linspace(1, 0.5, 21)
_MIN_SECOND_FRACTION = 0.1
# By frame count, the squared error that coherent noise leaves, in units of one shot's variance. It
# is that of a 4-qubit overlap under Willow's calibration.
_COHERENT_VARIANCES = {1: 1.5e-3, 2: 3e-4, 4: 3e-5}


@functools.lru_cache(maxsize=16)
def limit_device_time(plan: InterleavedPlan, model: Model) -> InterleavedPlan:
    """Returns `plan` if it is small or within the limit, and else its best variant within it."""
    if plan.shots is None or model.count_sweep_points(plan.pair_count) < MIN_LIMITED_POINTS:
        return plan
    usage = estimate_mean_score_usage([model], plan.pair_count, plan.shots, None)
    max_seconds = MAX_TIME_RATIO * usage.device_seconds
    if _estimate_seconds(plan) <= max_seconds:
        return plan
    untwirled = dataclasses.replace(plan, frames=(model,))
    candidates = _generate_candidates(plan, plan.shots, max_seconds)
    return min(candidates, key=_predict_squared_error, default=untwirled)


def _generate_candidates(
    plan: InterleavedPlan, shots: int, max_seconds: float
) -> Iterator[InterleavedPlan]:
    for frame_count in _COHERENT_VARIANCES:
        frames, other_frames = plan.frames[:frame_count], plan.frames[frame_count:]
        for fraction in _SHOT_FRACTIONS:
            candidate = dataclasses.replace(plan, frames=frames, shots=math.ceil(fraction * shots))
            if _estimate_seconds(candidate) > max_seconds:
                continue
            yield candidate
            if other_frames:
                candidate = dataclasses.replace(candidate, second_frames=other_frames[:frame_count])
                yield from _add_second_pass(candidate, max_seconds)


def _add_second_pass(plan: InterleavedPlan, max_seconds: float) -> Iterator[InterleavedPlan]:
    """Yields `plan` with the largest second pass that fits, if any. The time is linear in it."""
    fractions = _MIN_SECOND_FRACTION, 1.0
    seconds = [_estimate_seconds(dataclasses.replace(plan, second_fraction=f)) for f in fractions]
    if seconds[0] <= max_seconds:
        fraction = round(float(np.interp(max_seconds, seconds, fractions)), 3)
        yield dataclasses.replace(plan, second_fraction=fraction)


def _estimate_seconds(plan: InterleavedPlan) -> float:
    return plan.estimate_usage(None).device_seconds


def _predict_squared_error(plan: InterleavedPlan) -> float:
    """Returns the mean squared error in units of one shot's variance, for a typical matrix."""
    assert plan.shots is not None
    frame_count = len(plan.frames)
    first_error = 1 / plan.shots + _COHERENT_VARIANCES[frame_count]
    second_error = 0.5 / plan.shots + _COHERENT_VARIANCES[frame_count + len(plan.second_frames)]
    # Most entries of a matrix are small, so the pairs outside the second pass have little variance.
    first_weight = (1 - plan.second_fraction) ** 2
    return first_weight * first_error + (1 - first_weight) * second_error
