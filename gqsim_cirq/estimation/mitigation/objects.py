"""Mitigation for the methods that measure each object alone: it corrects Pauli expectations."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.mitigation import extrapolation, pauli_corrections, readout, references
from gqsim_cirq.estimation.mitigation.mean_scores import divide_shots
from gqsim_cirq.estimation.mitigation.methods import MITIGATIONS, list_frames
from gqsim_cirq.estimation.mitigation.plan import MAX_CALIBRATED_PAIRS, issue_fit_warning
from gqsim_cirq.estimation.mitigation.references import REFERENCE_COUNT
from gqsim_cirq.estimation.mitigation.time_limit import MAX_TIME_RATIO, MIN_LIMITED_POINTS
from gqsim_cirq.estimation.tomography.kernels import get_pauli_kernel
from gqsim_cirq.estimation.tomography.measurements import MIN_SHOTS, ObjectMeasurements
from gqsim_cirq.estimation.tomography.sampling import estimate_state_usage, measure_states
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.sampler import BatchSimulator

_REFERENCE_SHIFT_STD = 0.4  # In radians.


def plan_object_mitigation(
    model: Model, name: str, object_count: int, shots: int | None
) -> ReferenceObjectPlan | FoldedObjectPlan:
    """Fixes the circuits and shot counts that measure `object_count` objects of a side's model.

    Raises:
        ValueError: `name` is unknown, or does not apply to `model`.
    """
    check_choice("mitigation", name, MITIGATIONS)
    method = name.removeprefix("twirl+")
    if method == "mirror":
        raise ValueError(
            f"mitigation={name!r} needs a circuit with two sides, but method="
            f"{model.similarity.method!r} measures each object alone. Use mitigation='auto'."
        )
    if name == "auto" and not references.can_simulate_references(model.similarity):
        method = "zne"
    if method in ("readout", "zne"):
        factors = extrapolation.FOLD_FACTORS if method == "zne" else (1,)
        folds = [list_frames(model, name, factor) for factor in factors]
        return FoldedObjectPlan(model, folds, object_count, shots)
    plan = ReferenceObjectPlan(list_frames(model, name), object_count, shots)
    if name != "auto" or shots is None:
        return plan
    usage = estimate_state_usage(model, object_count, shots)
    while usage.circuits >= MIN_LIMITED_POINTS and len(plan.frames) > 1:
        if plan.estimate_usage(None).device_seconds <= MAX_TIME_RATIO * usage.device_seconds:
            break
        frame_count = len(plan.frames) // 2
        plan = dataclasses.replace(
            plan, frames=plan.frames[:frame_count] if frame_count > 1 else [model]
        )
    return plan


@dataclasses.dataclass(frozen=True)
class ReferenceObjectPlan:
    """Interleaves reference objects with simulated expectations, and fits a line per string."""

    frames: Sequence[Model]
    object_count: int
    shots: int | None

    def estimate_usage(self, limits: JobLimits | None) -> Usage:
        row_count = self.object_count * self._repeat_count + REFERENCE_COUNT
        shots = divide_shots(self.shots or 0, self._repeat_count)
        return _estimate_frame_usage(self.frames, row_count, shots, limits)

    def execute(self, inputs: ProgramInputs, adapter: SamplerAdapter) -> ObjectMeasurements:
        similarity, object_count = self.frames[0].similarity, self.object_count
        # The seed is fixed, so that a rerun requests the sweep that a recording holds.
        shape = REFERENCE_COUNT, len(similarity.fragments[0].angles)
        shifts = np.random.default_rng(0).normal(0, _REFERENCE_SHIFT_STD, shape)
        reference_inputs = references.select_pairs(inputs, REFERENCE_COUNT, False)
        reference_inputs = reference_inputs._replace(shifts=shifts)
        kernel = get_pauli_kernel(similarity, is_exact=self.shots is None)
        moments = kernel.simulate_moments(
            similarity.template, kernel.expand_bases(reference_inputs), BatchSimulator()
        )
        ideal = kernel.compute_expectations(
            moments.reshape(REFERENCE_COUNT, -1, *kernel.moment_shape)
        )
        order = references.interleave_indices(object_count, REFERENCE_COUNT, self._repeat_count)
        rows = references.append_references(inputs, reference_inputs).select_rows(order)
        shots = self.shots and divide_shots(self.shots, self._repeat_count)
        measured = _measure_frames(self.frames, rows, adapter, shots)
        repeats = np.flatnonzero(order < object_count).reshape(-1, object_count)
        objects = _average_measurements([measured[indices] for indices in repeats])
        objects = dataclasses.replace(objects, total_shots=measured.total_shots)
        if adapter.is_dry_run:
            return objects
        correction, fit_warning = pauli_corrections.fit_references(
            ideal, measured[order >= object_count]
        )
        issue_fit_warning(fit_warning)
        return dataclasses.replace(objects, correction=correction, fit_warning=fit_warning)

    @property
    def _repeat_count(self) -> int:
        min_shots = MIN_SHOTS * len(self.frames)
        return references.choose_repeat_count(self.object_count, self.shots, min_shots)


@dataclasses.dataclass(frozen=True)
class FoldedObjectPlan:
    """Corrects the readout, and extrapolates if `folds` has the frames of several fold factors."""

    model: Model
    folds: Sequence[Sequence[Model]]
    object_count: int
    shots: int | None

    def __post_init__(self) -> None:
        kernel = get_pauli_kernel(self.model.similarity, is_exact=self.shots is None)
        pauli_corrections.check_string_count(kernel)

    def estimate_usage(self, limits: JobLimits | None) -> Usage:
        usage = readout.estimate_calibration_usage(self.model, self._readout_shots, limits)
        for frames in self.folds:
            usage += _estimate_frame_usage(frames, self.object_count, self.shots or 0, limits)
        return usage

    def execute(self, inputs: ProgramInputs, adapter: SamplerAdapter) -> ObjectMeasurements:
        calibration = readout.measure_readout_rates(
            self.model, adapter, self._readout_shots or None
        )
        parts = [_measure_frames(frames, inputs, adapter, self.shots) for frames in self.folds]
        correction = pauli_corrections.invert_readout(calibration, parts[0])
        if len(parts) == 1:
            return parts[0].with_correction(correction, calibration.shots)
        corrected = [part.with_correction(correction) for part in parts]
        variance = correction.variance + extrapolation.estimate_pauli_variance(
            np.array([part.expectations for part in corrected]),
            np.array([part.variances for part in corrected]),
        )
        combined = ObjectMeasurements.combine(parts, extrapolation.RICHARDSON_WEIGHTS)
        return combined.with_correction(correction._replace(variance=variance), calibration.shots)

    @property
    def _readout_shots(self) -> int:
        return (self.shots or 0) * min(self.object_count, MAX_CALIBRATED_PAIRS)


def _divide_frame_shots(shots: int, frames: Sequence[Model]) -> int:
    return max(divide_shots(shots, len(frames)), MIN_SHOTS)


def _estimate_frame_usage(
    frames: Sequence[Model], object_count: int, shots: int, limits: JobLimits | None
) -> Usage:
    shots = _divide_frame_shots(shots, frames)
    return sum((estimate_state_usage(f, object_count, shots, limits) for f in frames), Usage())


def _measure_frames(
    frames: Sequence[Model], inputs: ProgramInputs, adapter: SamplerAdapter, shots: int | None
) -> ObjectMeasurements:
    shots = shots and _divide_frame_shots(shots, frames)
    measure = functools.partial(measure_states, inputs=inputs, adapter=adapter, shots=shots)
    return _average_measurements(list(map(measure, frames)))


def _average_measurements(parts: Sequence[ObjectMeasurements]) -> ObjectMeasurements:
    return ObjectMeasurements.combine(parts, np.full(len(parts), 1 / len(parts)))
