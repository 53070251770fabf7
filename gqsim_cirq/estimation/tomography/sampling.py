"""Runs one side's circuit in every basis, for each object."""

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage, estimate_sweep_usage
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.tomography.kernels import PauliKernel, get_pauli_kernel
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.simulator.sampler import BatchSimulator


def measure_states(
    model: Model, inputs: ProgramInputs, adapter: SamplerAdapter, shots: int | None
) -> ObjectMeasurements:
    """Measures the object in each row of `inputs`, with `shots` shots per basis or exactly.

    `model` is from `get_side_model`, and `inputs` from `Similarity.select_object_inputs`.
    """
    kernel = get_pauli_kernel(model.similarity, is_exact=shots is None)
    check_memory(
        32 * inputs.row_count * kernel.floats_per_object,
        f"Measuring {inputs.row_count:,} objects in {len(kernel.bases):,} bases",
        "Decrease m, or pass fewer rows.",
    )
    circuit_inputs = kernel.expand_bases(inputs)
    circuit_count = circuit_inputs.row_count
    moments = np.empty((circuit_count, *kernel.moment_shape))
    received_shots = np.full(circuit_count, shots or 0)
    if shots is None or (adapter.plain_simulator is not None and kernel.is_tabulated):
        simulator = sampling.get_exact_simulator(adapter)
        if shots is not None:
            point_count = model.count_sweep_points(circuit_count)
            sampling.track_direct_draws(adapter, model.template, point_count, shots)
        circuit_size = 2**kernel.m if kernel.is_tabulated else kernel.floats_per_object
        for rows in split_rows(circuit_count, circuit_size, model.copy_count):
            chunk = circuit_inputs.select_rows(rows)
            moments[rows] = _simulate_moments(model, kernel, chunk, simulator, shots)
    else:
        for row, bits in enumerate(
            sampling.sample_pair_bits(model, circuit_inputs, adapter, shots)
        ):
            moments[row] = kernel.summarize_bits(bits, np.ones(len(bits)))
            received_shots[row] = len(bits)
    total_shots = int(received_shots[:: model.copy_count].sum())
    return ObjectMeasurements.from_moments(kernel, moments, received_shots, total_shots)


def estimate_state_usage(
    model: Model, object_count: int, shots: int, limits: JobLimits | None = None
) -> Usage:
    """Returns the usage of `measure_states`."""
    circuit_count = object_count * len(get_pauli_kernel(model.similarity).bases)
    point_count = model.count_sweep_points(circuit_count)
    return estimate_sweep_usage(model.template, point_count, shots, limits)


def _simulate_moments(
    model: Model,
    kernel: PauliKernel,
    inputs: ProgramInputs,
    simulator: BatchSimulator,
    shots: int | None,
) -> np.ndarray:
    def evaluate_copy(copy: Model, inputs: ProgramInputs, _: bool) -> np.ndarray:
        template, copy_simulator = sampling.select_cheapest_circuit(copy, simulator)
        if shots is None:
            return kernel.simulate_moments(template, inputs, copy_simulator)
        probabilities = copy_simulator.compute_probabilities(template, inputs)
        return kernel.summarize_frequencies(simulator.rng.multinomial(shots, probabilities) / shots)

    return model.evaluate_copies(evaluate_copy, inputs, False)
