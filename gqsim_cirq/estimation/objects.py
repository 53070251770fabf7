"""The public functions that measure each object alone, on a sampler or with another tool."""

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils.argument_checks import check_2d_array, check_integer
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.counts import Counts
from gqsim_cirq.estimation.estimate import check_shots
from gqsim_cirq.estimation.tomography import execution
from gqsim_cirq.estimation.tomography.kernels import get_pauli_kernel
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.similarity import Model


def measure_objects(
    model: Model,
    weights: ArrayLike,
    x: ArrayLike,
    *,
    side: int = 0,
    sampler: cirq.Sampler | None = None,
    shots: int | None = None,
    mitigation: str | None = None,
    shifts: ArrayLike | None = None,
) -> ObjectMeasurements:
    """Measures each row of `x` in Pauli bases, for any number of later `estimate_matrix` calls.

    Args:
        model: As in `estimate`, with method="tomography" or "projected".
        weights: Shape (num_weights,), or (rows, num_weights) for separate weights per row.
        x: Features in radians, with shape (rows, features).
        side: 0 to use the left embedding, or 1 to use the right one.
        sampler: As in `estimate`.
        shots: Shots per basis, at least 2, or None for exact expectations.
        mitigation: As in `estimate`.
        shifts: As in `estimate`. Only the columns of `side` apply.

    Returns:
        The measurements, which `estimate_matrix` accepts in place of `xa` or `xb`.

    Raises:
        TypeError: As in `estimate`.
        ValueError: As in `estimate`, or `model` has another method.
    """
    adapter, side = sampling.adapt_sampler(model, sampler), _check_side(model, side)
    inputs = model.similarity.build_object_inputs(side, weights, x, shifts)
    if shots is not None:
        shots = check_shots(model, shots)
        adapter.identify_request("measure_objects", model, *inputs[:4], side, shots, mitigation)
    counts = (0, inputs.row_count) if side else (inputs.row_count, 0)
    with adapter.reserve_usage(
        lambda: execution.estimate_usage(model, counts, shots, mitigation, adapter.job_limits)
    ):
        return execution.measure_side(model, side, inputs, adapter, shots, mitigation)


def build_object_sweep(
    model: Model, weights: ArrayLike, x: ArrayLike, *, side: int = 0
) -> tuple[cirq.Circuit, cirq.Sweep]:
    """Returns the circuits of `measure_objects`, to run them with another tool.

    Args:
        model: As in `measure_objects`, but not tiled.
        weights: As in `measure_objects`.
        x: As in `measure_objects`.
        side: As in `measure_objects`.

    Returns:
        A symbolic circuit, and a sweep with one point per basis for each row of `x` in turn.

    Raises:
        TypeError: As in `measure_objects`.
        ValueError: As in `measure_objects`, or `model` is tiled.
    """
    side = _check_side(model, side)
    model.require_untiled("build_object_sweep")
    inputs = model.similarity.build_object_inputs(side, weights, x)
    side_model, kernel = model.get_side_model(side), get_pauli_kernel(model.similarity)
    return side_model.circuit, side_model.template.build_sweep(kernel.expand_bases(inputs))


def convert_object_counts(
    model: Model, weights: ArrayLike, counts: Counts, *, side: int = 0
) -> ObjectMeasurements:
    """Converts the results of `build_object_sweep` to those of `measure_objects`.

    Args:
        model: As passed to `build_object_sweep`.
        weights: Likewise.
        counts: The shots of each sweep point, in order.
        side: As passed to `build_object_sweep`.

    Returns:
        The measurements, which `estimate_matrix` accepts in place of `xa` or `xb`.

    Raises:
        TypeError: `model` is not a similarity, or `counts` is not a `Counts`.
        ValueError: `counts` does not have `m` bits, a circuit for every basis and 2 shots in each.
    """
    side, similarity = _check_side(model, side), model.similarity
    if not isinstance(counts, Counts):
        raise TypeError(f"counts must be a gq.Counts, not {type(counts).__name__}.")
    kernel = get_pauli_kernel(similarity)
    if counts.bit_count != kernel.m or len(counts.entries) % len(kernel.bases):
        raise ValueError(
            f"counts has {len(counts.entries)} circuits of {counts.bit_count} bits, but must have "
            f"{len(kernel.bases)} circuits of {kernel.m} bits for each object."
        )
    weights = check_2d_array("weights", weights, model.num_weights, "weights in one flat array")
    moments = np.array([kernel.summarize_bits(*entry) for entry in counts.entries])
    measurements = ObjectMeasurements.from_moments(kernel, moments, counts.shots)
    side_weights = weights[:, similarity.weight_slices[side]]
    return execution.label_measurements(measurements, model, side, side_weights)


def _check_side(model: Model, side: int) -> int:
    sampling.check_model(model)
    execution.require_object_method(model, "Measuring objects alone")
    return check_integer("side", side, 0, 1)
