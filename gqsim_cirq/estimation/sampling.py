"""Runs a model on a sampler, for exact values, success counts, histograms or bitstrings."""

import itertools
import math
import weakref
from collections.abc import Iterable, Iterator

import cirq
import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.usage import estimate_sweep_usage, get_points_per_call
from gqsim_cirq.circuits.template import MEASUREMENT_KEY, ParameterizedCircuit
from gqsim_cirq.estimation.factorizations import PauliFactorization
from gqsim_cirq.estimation.noiseless import (
    CircuitEvaluator,
    NoiselessEvaluator,
    get_noiseless_evaluator,
)
from gqsim_cirq.estimation.results import CountedEstimate, estimate_from_sums, sum_scores
from gqsim_cirq.noise.model import check_noise_coverage
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.batching import iterate_matrix_chunks, split_rows
from gqsim_cirq.simulator.sampler import BatchSimulator

# For each circuit, the last noise model that passed the coverage check.
_validated_noise: weakref.WeakKeyDictionary[ParameterizedCircuit, cirq.NoiseModel] = (
    weakref.WeakKeyDictionary()
)

# Seeding a generator would be a large part of a small call, so calls without a sampler reuse one.
_DEFAULT_ADAPTER = SamplerAdapter(BatchSimulator())


def check_model(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a Similarity or a compiled one, not {model!r}. Wrap an embedding as "
            "gq.Similarity(embedding)."
        )


def adapt_sampler(model: Model, sampler: cirq.Sampler | None) -> SamplerAdapter:
    """Checks that `sampler` can run `model`. None means an unseeded, noiseless simulator."""
    check_model(model)
    if sampler is None:
        return _DEFAULT_ADAPTER
    adapter = SamplerAdapter(sampler)
    if type(sampler) is BatchSimulator and sampler.noise is cirq.NO_NOISE:
        return adapter
    if model is model.similarity and adapter.needs_native_circuits:
        raise ValueError(
            "A processor runs only native circuits, but model is not compiled. Compile the model "
            "first, with gq.compile_for(model, device)."
        )
    noise = adapter.noise
    if noise is not cirq.NO_NOISE:
        for side in range(1 + model.similarity.measures_objects):
            template = model.get_side_model(side).template
            if _validated_noise.get(template) is not noise:
                check_noise_coverage(noise, template.circuit)
                _validated_noise[template] = noise
    return adapter


def get_exact_simulator(adapter: SamplerAdapter) -> BatchSimulator:
    """Returns the simulator for exact values, or raises ValueError if there are only samples."""
    if adapter.exact_simulator is None:
        raise ValueError(
            f"shots=None requests exact values, but {type(adapter.sampler).__name__} gives only "
            "samples. Pass a number of shots, or use gq.BatchSimulator."
        )
    return adapter.exact_simulator


def compute_exact_values(
    model: Model, inputs: ProgramInputs, simulator: BatchSimulator, *, is_matrix: bool = False
) -> np.ndarray:
    """Computes the expected score of each pair, under the simulator's noise."""

    def evaluate_copy(copy: Model, inputs: ProgramInputs, is_matrix: bool) -> np.ndarray:
        evaluator, copy_simulator = select_evaluator(copy, simulator)
        compute = evaluator.compute_matrix if is_matrix else evaluator.compute_values
        return compute(inputs, copy_simulator)

    return model.evaluate_copies(evaluate_copy, inputs, is_matrix)


def compute_exact_gradients(
    model: Model, inputs: ProgramInputs, simulator: BatchSimulator
) -> tuple[np.ndarray, ProgramInputs]:
    """Computes each pair's expected score and its gradients with respect to `inputs`."""
    model.require_untiled("An exact gradient")
    evaluator, simulator = select_evaluator(model, simulator)
    return evaluator.compute_gradients(inputs, simulator)


def select_evaluator(
    model: Model, simulator: BatchSimulator
) -> tuple[NoiselessEvaluator | CircuitEvaluator | PauliFactorization, BatchSimulator]:
    """Returns the cheapest exact evaluator of an untiled model, and the simulator to pass to it."""
    similarity = model.similarity
    if simulator.noise is not cirq.NO_NOISE:
        if not adds_noise(model, simulator):
            simulator = _remove_noise(simulator)
        elif similarity.measures_objects:
            return PauliFactorization(model), simulator
        else:
            return CircuitEvaluator(model.template, similarity.scorer.observable), simulator
    if similarity.method == "projected":
        return PauliFactorization(similarity), simulator
    return get_noiseless_evaluator(similarity), simulator


def adds_noise(model: Model, simulator: BatchSimulator) -> bool:
    """Returns whether the simulator's noise acts on any circuit of `model`."""
    return simulator.adds_noise(model.template) or (
        model.similarity.measures_objects and simulator.adds_noise(model.get_side_model(1).template)
    )


def get_result_shape(inputs: ProgramInputs, is_matrix: bool) -> tuple[int, ...]:
    return (len(inputs.left), len(inputs.right)) if is_matrix else (inputs.row_count,)


def iterate_pair_chunks(
    inputs: ProgramInputs, is_matrix: bool, size_multiple: int = 1
) -> Iterable[ProgramInputs]:
    """Yields the pairs in row-major order, in chunks with one row per pair."""
    return (
        (chunk for _, chunk in iterate_matrix_chunks(inputs, size_multiple))
        if is_matrix
        else [inputs]
    )


def compute_weight_probabilities(
    model: Model, inputs: ProgramInputs, simulator: BatchSimulator
) -> np.ndarray:
    """Computes each pair's distribution of Hamming weights, with shape (pairs, bits + 1)."""

    def evaluate_copy(copy: Model, inputs: ProgramInputs, _: bool) -> np.ndarray:
        template, copy_simulator = select_cheapest_circuit(copy, simulator)
        return copy_simulator.compute_weight_probabilities(template, inputs)

    return model.evaluate_copies(evaluate_copy, inputs, False)


def select_cheapest_circuit(
    model: Model, simulator: BatchSimulator
) -> tuple[ParameterizedCircuit, BatchSimulator]:
    """Returns the logical circuit and a noiseless simulator, unless noise acts on `model`."""
    if simulator.adds_noise(model.template):
        return model.template, simulator
    return model.similarity.template, _remove_noise(simulator)


def count_successes(
    model: Model,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int,
    *,
    is_matrix: bool = False,
) -> CountedEstimate:
    """Runs `shots` shots per pair and sums their scores."""
    scorer = model.similarity.scorer
    scorer.require_pair_circuit("Counting successes")
    if (simulator := adapter.plain_simulator) is not None and scorer.is_binary:
        values = compute_exact_values(model, inputs, simulator, is_matrix=is_matrix)
        return draw_successes(model, values, adapter, shots)
    if simulator is not None:
        sums = _draw_local_sums(model, inputs, simulator, shots, is_matrix)
        track_direct_draws(adapter, model.template, model.count_sweep_points(len(sums)), shots)
    else:
        pair_bits = sample_pair_bits(model, inputs, adapter, shots, is_matrix=is_matrix)
        sums = np.array([sum_scores(scorer, bits) for bits in pair_bits]).reshape(-1, 3)
    total_shots = int(sums[:: model.copy_count, 2].sum())
    shape = get_result_shape(inputs, is_matrix)
    return estimate_from_sums(scorer, sums.reshape(*shape, 3), total_shots)


def draw_successes(
    model: Model, values: np.ndarray, adapter: SamplerAdapter, shots: int
) -> CountedEstimate:
    """Draws counts on a plain simulator from the exact `values` of a score with two outcomes."""
    failure_score = model.similarity.failure_score
    point_count = model.count_sweep_points(values.size)
    probabilities = np.minimum(np.maximum((values - failure_score) / (1 - failure_score), 0.0), 1.0)
    track_direct_draws(adapter, model.template, point_count, shots)
    successes = get_exact_simulator(adapter).rng.binomial(shots, probabilities)
    received_shots = np.zeros(values.shape, np.int64) + shots
    return CountedEstimate(successes, received_shots, failure_score, point_count * shots)


def sample_pair_bits(
    model: Model,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int,
    *,
    is_matrix: bool = False,
) -> Iterator[np.ndarray]:
    """Yields the bits of each row or matrix entry, with shape (received shots, measured qubits)."""
    for chunk in iterate_pair_chunks(inputs, is_matrix, model.copy_count):
        point_bits = sample_bitstrings(model.template, model.pack_inputs(chunk), adapter, shots)
        pair_bits = itertools.chain.from_iterable(map(model.unpack_bits, point_bits))
        yield from itertools.islice(pair_bits, chunk.row_count)


def sample_histograms(
    template: ParameterizedCircuit,
    inputs: ProgramInputs,
    adapter: SamplerAdapter,
    shots: int | None,
) -> Iterator[np.ndarray]:
    """Yields chunks of shape (rows, outcomes) with counts, or probabilities if `shots` is None."""
    outcome_count = 2 ** len(get_measured_qubits(template))
    if shots is not None and adapter.plain_simulator is None:
        for bits in sample_bitstrings(template, inputs, adapter, shots):
            outcomes = bits @ 2 ** np.arange(bits.shape[1])[::-1]
            yield np.bincount(outcomes, minlength=outcome_count)[np.newaxis]
        return
    simulator = get_exact_simulator(adapter)
    if shots is not None:
        track_direct_draws(adapter, template, inputs.row_count, shots)
    for rows in split_rows(inputs.row_count, outcome_count):
        probabilities = simulator.compute_probabilities(template, inputs.select_rows(rows))
        yield probabilities if shots is None else simulator.rng.multinomial(shots, probabilities)


def sample_bitstrings(
    template: ParameterizedCircuit, inputs: ProgramInputs, adapter: SamplerAdapter, shots: int
) -> Iterator[np.ndarray]:
    """Yields each row's measured bits, with shape (received shots, measured qubits)."""
    bit_count, points_per_call = len(get_measured_qubits(template)), get_points_per_call(shots)
    for start in range(0, inputs.row_count, points_per_call):
        point_count = min(points_per_call, inputs.row_count - start)
        call_inputs = inputs.select_rows(slice(start, start + point_count))
        results = adapter.run_template(template, call_inputs, shots)
        if len(results) != point_count:
            raise ValueError(
                f"sampler returned {len(results)} results for {point_count} sweep points, but must "
                "return one result per point."
            )
        for row_index, result in enumerate(results, start):
            yield _extract_bits(result, bit_count, row_index)


def get_measured_qubits(template: ParameterizedCircuit) -> tuple[cirq.Qid, ...]:
    """Returns the qubits of the terminal measurement, in the order of its bits."""
    (measurement,) = template.circuit[-1]
    return measurement.qubits


def track_direct_draws(
    adapter: SamplerAdapter, template: ParameterizedCircuit, point_count: int, shots: int
) -> None:
    """Adds the usage of shots that are drawn from exact probabilities, bypassing `run_sweep`."""
    adapter.add_usage(
        lambda: estimate_sweep_usage(template, point_count, shots, adapter.job_limits)
    )


def _extract_bits(result: cirq.Result, bit_count: int, row_index: int) -> np.ndarray:
    """Returns the measured bits of one sweep point, after validating their key and shape."""
    bits = result.measurements.get(MEASUREMENT_KEY)
    if bits is None:
        raise ValueError(
            f"sampler returned the measurement keys {sorted(result.measurements)} for row "
            f"{row_index}, but the circuit's key is {MEASUREMENT_KEY!r}."
        )
    if not len(bits):
        raise ValueError(f"sampler returned no shots for row {row_index}.")
    if bits.shape[1:] != (bit_count,):
        raise ValueError(
            f"sampler returned {math.prod(bits.shape[1:])} bits per shot for row {row_index}, but "
            f"the circuit measures {bit_count}. It must return only the measured qubits, in the "
            "order of the measurement."
        )
    return bits.astype(bool)


def _draw_local_sums(
    model: Model, inputs: ProgramInputs, simulator: BatchSimulator, shots: int, is_matrix: bool
) -> np.ndarray:
    """Draws each pair's `sum_scores` for method="local", from counts of Hamming weights."""
    scores = np.linspace(1, 0, model.similarity.m + 1)
    columns, sums = np.column_stack([scores, scores**2, np.ones(len(scores))]), [np.empty((0, 3))]

    def evaluate_copy(copy: Model, inputs: ProgramInputs, _: bool) -> np.ndarray:
        template, copy_simulator = select_cheapest_circuit(copy, simulator)
        return copy_simulator.sample_weight_counts(template, inputs, shots) @ columns

    for chunk in iterate_pair_chunks(inputs, is_matrix, model.copy_count):
        for rows in split_rows(chunk.row_count, len(scores), model.copy_count):
            sums.append(model.evaluate_copies(evaluate_copy, chunk.select_rows(rows), False))
    return np.concatenate(sums)


def _remove_noise(simulator: BatchSimulator) -> BatchSimulator:
    if simulator.noise is cirq.NO_NOISE:
        return simulator
    return BatchSimulator(seed=simulator.rng, threads=simulator.threads)
