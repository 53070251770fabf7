"""Measures the two sides of an estimate, with one sweep for each distinct circuit."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._utils.argument_checks import check_finite_array
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.mitigation.objects import plan_object_mitigation
from gqsim_cirq.estimation.tomography.comparison import (
    ProjectedEstimate,
    TraceEstimate,
    compare_measurements,
)
from gqsim_cirq.estimation.tomography.kernels import get_pauli_kernel
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.estimation.tomography.sampling import estimate_state_usage, measure_states
from gqsim_cirq.similarity import OBJECT_METHODS, Model

type StoredSides = tuple[ObjectMeasurements | None, ObjectMeasurements | None]
NO_MEASUREMENTS: StoredSides = (None, None)


def needs_measurements(
    model: Model, adapter: SamplerAdapter, shots: int | None, mitigation: str | None
) -> bool:
    """Returns False if the values are exact and ideal, so that they need no measured circuit."""
    if shots is not None or mitigation is not None:
        return True
    return sampling.adds_noise(model, sampling.get_exact_simulator(adapter))


def estimate_similarities(
    model: Model,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int | None,
    mitigation: str | None,
    is_matrix: bool,
    stored: StoredSides = NO_MEASUREMENTS,
) -> TraceEstimate | ProjectedEstimate:
    """Measures the objects in `inputs` and compares them. A stored side has no rows in `inputs`."""
    if stored[0] is not None and stored[1] is not None:
        return compare_measurements(stored[0], stored[1], is_matrix=is_matrix)
    similarity = model.similarity
    for measurements in filter(None, stored):
        measurements.require_bases(get_pauli_kernel(similarity, is_exact=shots is None))
    sides = [similarity.select_object_inputs(side, inputs) for side in (0, 1)]
    if not is_matrix and not inputs.row_count:
        sides = [side._replace(left=side.left[:0]) for side in sides]
    counts = sides[0].row_count, sides[1].row_count
    if shots is not None:
        adapter.identify_request("estimate", model, *inputs[:4], is_matrix, shots, mitigation)
    with adapter.reserve_usage(
        lambda: estimate_usage(model, counts, shots, mitigation, adapter.job_limits)
    ):
        if similarity.right is None:
            stacked = measure_side(model, 0, _concatenate_rows(sides), adapter, shots, mitigation)
            measured = [stacked[: counts[0]], stacked[counts[0] :]]
            total_shots = stacked.total_shots
        else:
            measured = [
                measure_side(model, k, sides[k], adapter, shots, mitigation) for k in (0, 1)
            ]
            total_shots = sum(side.total_shots for side in measured)
    left, right = (measured[k] if side is None else side for k, side in enumerate(stored))
    return compare_measurements(left, right, is_matrix=is_matrix, total_shots=total_shots)


def measure_side(
    model: Model,
    side: int,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int | None,
    mitigation: str | None,
) -> ObjectMeasurements:
    """Measures each row of `inputs`, which is from `select_object_inputs`."""
    side_model = model.get_side_model(side)
    if mitigation is None or not inputs.row_count:
        measurements = measure_states(side_model, inputs, adapter, shots)
    else:
        plan = plan_object_mitigation(side_model, mitigation, inputs.row_count, shots)
        measurements = plan.execute(inputs, adapter)
    return label_measurements(measurements, model, side, inputs.weights)


def label_measurements(
    measurements: ObjectMeasurements, model: Model, side: int, side_weights: np.ndarray
) -> ObjectMeasurements:
    """Records the embedding that was measured, for `separate_measurements` to check."""
    weights = side_weights[0].copy() if len(side_weights) == 1 else None
    side = 0 if model.similarity.right is None else side
    embedding = model.similarity.sides[side]
    return dataclasses.replace(measurements, embedding=embedding, weights=weights, side=side)


def estimate_usage(
    model: Model,
    object_counts: tuple[int, int],
    shots: int | None,
    mitigation: str | None,
    limits: JobLimits | None,
) -> Usage:
    """Returns the usage of measuring the left and right objects. Exact values have none."""
    usage = Usage()
    counts = [sum(object_counts)] if model.similarity.right is None else object_counts
    for side, count in enumerate(counts):
        if shots is None or not count:
            continue
        side_model = model.get_side_model(side)
        if mitigation is None:
            usage += estimate_state_usage(side_model, count, shots, limits)
        else:
            usage += plan_object_mitigation(side_model, mitigation, count, shots).estimate_usage(
                limits
            )
    return usage


def separate_measurements(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike | ObjectMeasurements,
    xb: ArrayLike | ObjectMeasurements,
) -> tuple[list[ArrayLike], StoredSides]:
    """Returns each side's features, with no rows if it is measured, and the measured sides."""
    similarity, features, stored = model.similarity, list[ArrayLike](), list(NO_MEASUREMENTS)
    require_object_method(model, "Passing measurements")
    weights = check_finite_array("weights", weights).ravel()
    for side, (name, x) in enumerate({"xa": xa, "xb": xb}.items()):
        if not isinstance(x, ObjectMeasurements):
            features.append(x)
            continue
        if (x.kernel.method, x.kernel.m) != (similarity.method, similarity.m):
            raise ValueError(
                f"{name} was measured with method={x.kernel.method!r} and m={x.kernel.m}, but the "
                f"model has method={similarity.method!r} and m={similarity.m}."
            )
        if similarity.right is not None and x.side != side:
            raise ValueError(f"{name} was measured with side={x.side}, but must have side={side}.")
        if not x.matches_embedding(embedding := similarity.sides[side]):
            raise ValueError(
                f"{name} was measured with another embedding than the model's {embedding!r}. "
                "Measure it again."
            )
        side_weights = weights[similarity.weight_slices[side]]
        if x.weights is not None and not (
            x.weights.shape == side_weights.shape and np.allclose(x.weights, side_weights)
        ):
            raise ValueError(f"{name} was measured with other weights. Measure it again.")
        if similarity.method == "projected":
            # The measurements do not depend on gamma.
            x = dataclasses.replace(x, kernel=get_pauli_kernel(similarity))
        features.append(np.empty((0, similarity.features[side])))
        stored[side] = x
    return features, (stored[0], stored[1])


def require_object_method(model: Model, operation: str) -> None:
    """Raises ValueError, naming `operation`, unless `model` measures each object alone."""
    if not model.similarity.measures_objects:
        raise ValueError(
            f"{operation} requires a method in {OBJECT_METHODS}, not "
            f"method={model.similarity.method!r}."
        )


def _concatenate_rows(sides: Sequence[ProgramInputs]) -> ProgramInputs:
    """Stacks the objects of two sides. A single row that is equal on both stays broadcast."""

    def concatenate_field(name: str) -> np.ndarray:
        tables = [getattr(side, name) for side in sides]
        if name != "left" and len(tables[0]) == 1 and np.array_equal(*tables):
            return np.asarray(tables[0])
        return np.concatenate(
            [
                np.broadcast_to(table, (side.row_count, table.shape[1]))
                for side, table in zip(sides, tables, strict=True)
            ]
        )

    return ProgramInputs(*map(concatenate_field, ProgramInputs._fields))
