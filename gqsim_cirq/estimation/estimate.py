"""The public functions that estimate similarities, their gradients and their usage."""

import math

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq._utils.argument_checks import check_finite_array, check_integer
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage, estimate_sweep_usage
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.mitigation.methods import plan_mitigation, resolve_recorded_name
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.tomography import execution
from gqsim_cirq.estimation.tomography.measurements import MIN_SHOTS, ObjectMeasurements
from gqsim_cirq.similarity import Gradients, Model

MAX_SHOTS = 10**12
MITIGATED_BYTES_PER_ENTRY = 200


def estimate(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
    shots: int | None = None,
    mitigation: str | None = None,
    shifts: ArrayLike | None = None,
) -> Estimate:
    """Estimates the similarity of each row of `xa` with the same row of `xb`.

    Args:
        model: A compiled model, or a `Similarity` to run its logical circuit.
        weights: Shape (num_weights,), or (pairs, num_weights) for separate weights per pair.
        xa: Left features in radians, used without scaling, with shape (pairs, features). A single
            row is paired with every row of `xb`.
        xb: Right features, likewise.
        sampler: Any `cirq.Sampler`. Defaults to a noiseless `BatchSimulator`.
        shots: Shots per circuit, at most 1e12, or None for exact values from a `BatchSimulator`.
        mitigation: "auto", or one of "interleave", "mirror", "rescale", "readout" and "zne", each
            optionally prefixed with "twirl+". Mitigation uses additional shots; see `usage_of`.
        shifts: Radians added to the logical angles, for the parameter-shift rule, with shape
            (pairs, `model.similarity.num_angles`).

    Returns:
        An `Estimate` with shape (pairs,).

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An array has the wrong shape or a non-finite value, the sampler cannot run the
            model or returns malformed results, the call would exceed the sampler's `max_shots`, or
            too little signal remains for `mitigation`.
        MemoryError: The circuit is too costly to simulate.
    """
    adapter = sampling.adapt_sampler(model, sampler)
    inputs = model.similarity.build_inputs(weights, xa, xb, shifts)
    return estimate_inputs(model, inputs, adapter, shots, mitigation, is_matrix=False)


def estimate_matrix(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike | ObjectMeasurements,
    xb: ArrayLike | ObjectMeasurements,
    *,
    sampler: cirq.Sampler | None = None,
    shots: int | None = None,
    mitigation: str | None = None,
) -> Estimate:
    """Estimates the similarity of every row of `xa` with every row of `xb`.

    Every entry is measured: neither symmetry nor a unit diagonal is assumed. "tomography" and
    "projected" measure each row of `xa` and of `xb` once.

    Args:
        model: As in `estimate`.
        weights: Shape (num_weights,).
        xa: Left features in radians, with shape (rows, features). A result of `measure_objects` is
            also accepted, and is not measured again.
        xb: Right features, with shape (columns, features), likewise.
        sampler: As in `estimate`.
        shots: Shots per circuit, or None for exact values.
        mitigation: As in `estimate`.

    Returns:
        An `Estimate` with shape (rows, columns).

    Raises:
        TypeError: As in `estimate`.
        ValueError: As in `estimate`, or `xa` or `xb` was measured with another embedding, method,
            `m` or weights.
        MemoryError: The matrix does not fit in memory, or the circuit is too costly to simulate.
    """
    adapter = sampling.adapt_sampler(model, sampler)
    stored = execution.NO_MEASUREMENTS
    if isinstance(xa, ObjectMeasurements) or isinstance(xb, ObjectMeasurements):
        (xa, xb), stored = execution.separate_measurements(model, weights, xa, xb)
    inputs = model.similarity.build_inputs(weights, xa, xb, paired=False)
    row_count, column_count = (len(stored[side] or inputs[1 + side]) for side in (0, 1))
    bytes_per_entry = MITIGATED_BYTES_PER_ENTRY if mitigation else 10 if shots is None else 48
    check_matrix_memory(row_count, column_count, bytes_per_entry)
    return estimate_inputs(model, inputs, adapter, shots, mitigation, is_matrix=True, stored=stored)


def gradient(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
) -> tuple[np.ndarray, Gradients]:
    """Computes each pair's exact similarity and gradients, in one reverse-mode pass.

    Args:
        model: As in `estimate`, but not tiled.
        weights: As in `estimate`.
        xa: As in `estimate`.
        xb: As in `estimate`.
        sampler: A `BatchSimulator`, with or without noise. Defaults to a noiseless one.

    Returns:
        The values, with shape (pairs,), and their gradients with respect to `weights`, `xa` and
        `xb`, each with one row per pair.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An array is invalid, `model` is tiled, or `sampler` gives only samples.
        MemoryError: The circuit is too costly to simulate.
    """
    simulator = sampling.get_exact_simulator(sampling.adapt_sampler(model, sampler))
    inputs = model.similarity.build_inputs(weights, xa, xb)
    values, input_gradients = sampling.compute_exact_gradients(model, inputs, simulator)
    return values, model.similarity.backpropagate_inputs(weights, xa, xb, input_gradients)


def backpropagate_matrix(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    cotangent: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
) -> Gradients:
    """Computes the exact gradient of `sum(cotangent * matrix)`, the vector-Jacobian product.

    Where the model factorizes, it takes one simulation per row and per column. Otherwise it
    processes the pairs in chunks of bounded memory.

    Args:
        model: As in `gradient`.
        weights: Shape (num_weights,).
        xa: Left features in radians, with shape (rows, features).
        xb: Right features in radians, with shape (columns, features).
        cotangent: The derivative of a loss with respect to each entry, with shape (rows, columns).
        sampler: As in `gradient`.

    Returns:
        The gradients with respect to `weights`, `xa` and `xb`, with shapes (num_weights,),
        (rows, features) and (columns, features).

    Raises:
        TypeError: As in `gradient`.
        ValueError: As in `gradient`, or `cotangent` has the wrong shape.
    """
    simulator = sampling.get_exact_simulator(sampling.adapt_sampler(model, sampler))
    model.require_untiled("An exact gradient")
    inputs = model.similarity.build_inputs(weights, xa, xb, paired=False)
    seeds = check_finite_array("cotangent", cotangent)
    if seeds.shape != (shape := sampling.get_result_shape(inputs, is_matrix=True)):
        raise ValueError(f"cotangent has shape {seeds.shape}, but the matrix has shape {shape}.")
    evaluator, simulator = sampling.select_evaluator(model, simulator)
    input_gradients = evaluator.backpropagate_matrix(inputs, seeds, simulator)
    return model.similarity.backpropagate_matrix_inputs(weights, xa, xb, input_gradients)


def usage_of(
    model: Model,
    pairs: int | tuple[int, int],
    shots: int,
    mitigation: str | None = None,
    *,
    limits: JobLimits | None = None,
) -> Usage:
    """Returns the usage of one `estimate` or `estimate_matrix` call, without running it.

    Args:
        model: As in `estimate`.
        pairs: The number of pairs, or the shape of a matrix. They differ for the methods that
            measure each object alone.
        shots: Shots per circuit.
        mitigation: As in `estimate`.
        limits: The sampler's job limits, which determine the job count and the device time.

    Returns:
        The shots, circuits, sampler calls, device seconds and jobs.

    Raises:
        TypeError: `model` is not a similarity, or `pairs` or `shots` is not an integer.
        ValueError: A count is out of range, or `mitigation` does not apply to `model`.
    """
    sampling.check_model(model)
    counts = pairs if isinstance(pairs, tuple) and len(pairs) == 2 else [pairs]
    shape = [check_integer("pairs", count, 0) for count in counts]
    pair_count, shots = math.prod(shape), check_shots(model, shots)
    if model.similarity.measures_objects:
        return execution.estimate_usage(model, (shape[0], shape[-1]), shots, mitigation, limits)
    if mitigation is not None and pair_count:
        return plan_mitigation(model, mitigation, pair_count, shots).estimate_usage(limits)
    return estimate_sweep_usage(model.template, model.count_sweep_points(pair_count), shots, limits)


def check_shots(model: Model, shots: int) -> int:
    """Returns `shots` as an int, after checking its range for the method of `model`."""
    return check_integer(
        "shots", shots, MIN_SHOTS if model.similarity.measures_objects else 1, MAX_SHOTS
    )


def check_matrix_memory(row_count: int, column_count: int, bytes_per_entry: int) -> None:
    check_memory(
        row_count * column_count * bytes_per_entry,
        f"A {row_count:,} x {column_count:,} matrix",
        "Estimate it in blocks of rows.",
    )


def estimate_inputs(
    model: Model,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int | None,
    mitigation: str | None,
    *,
    is_matrix: bool,
    stored: execution.StoredSides = execution.NO_MEASUREMENTS,
) -> Estimate:
    """Implements `estimate` and `estimate_matrix`, given the result of `build_inputs`."""
    if shots is not None:
        shots = check_shots(model, shots)
    if model.similarity.measures_objects and (
        stored != execution.NO_MEASUREMENTS
        or execution.needs_measurements(model, adapter, shots, mitigation)
    ):
        return execution.estimate_similarities(
            model, inputs, adapter, shots, mitigation, is_matrix, stored
        )

    def count_pairs() -> int:
        return math.prod(sampling.get_result_shape(inputs, is_matrix))

    if mitigation is not None and not count_pairs():
        mitigation = None
    if shots is None:
        simulator = sampling.get_exact_simulator(adapter)
        if mitigation is None:
            values = sampling.compute_exact_values(model, inputs, simulator, is_matrix=is_matrix)
            return Estimate(values)
        plan = plan_mitigation(model, mitigation, count_pairs(), None)
        return plan.execute(inputs, adapter, is_matrix=is_matrix)
    adapter.identify_request("estimate", model, *inputs[:4], is_matrix, shots, mitigation)
    if mitigation is not None:
        mitigation = resolve_recorded_name(model, mitigation, adapter)
    with adapter.reserve_usage(
        lambda: usage_of(model, count_pairs(), shots, mitigation, limits=adapter.job_limits)
    ):
        if mitigation is None:
            return sampling.count_successes(model, inputs, adapter, shots, is_matrix=is_matrix)
        plan = plan_mitigation(model, mitigation, count_pairs(), shots)
        return plan.execute(inputs, adapter, is_matrix=is_matrix)
