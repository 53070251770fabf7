"""The Loschmidt echo: a circuit and its inverse, whose all-zero probability measures its noise."""

import functools
from typing import NamedTuple

import cirq
import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage, estimate_sweep_usage
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.compiler import variants
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.placement import Placement
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.mitigation.mirror import build_identity_inputs, find_product_circuit
from gqsim_cirq.estimation.mitigation.references import MAX_NARROW_QUBITS
from gqsim_cirq.simulator.observables import WeightThreshold

ECHO_INPUT_COUNT = 8
_get_all_zeros_observable = functools.cache(WeightThreshold)


class Echo(NamedTuple):
    """A circuit and `ECHO_INPUT_COUNT` rows of inputs at which it ideally reads all zeros."""

    template: ParameterizedCircuit
    inputs: ProgramInputs

    @classmethod
    def from_inverse(cls, model: CompiledSimilarity) -> Echo:
        """Returns the circuit followed by its inverse, with a measurement of all qubits."""
        return cls(variants.get_cached_echo_circuit(model), _draw_inputs(model))

    @classmethod
    def from_ranked_model(cls, model: CompiledSimilarity) -> Echo:
        """Returns a mirror circuit if `model` is wide, because twice its depth leaves no signal."""
        similarity = model.similarity
        is_wide = similarity.qubits > MAX_NARROW_QUBITS and similarity.uses_overlap_circuit
        if is_wide and find_product_circuit(similarity) is not None:
            return cls(model.template, build_identity_inputs(similarity, _draw_inputs(model)))
        return cls.from_inverse(model)

    def estimate_usage(self, shots: int, limits: JobLimits | None) -> Usage:
        return estimate_sweep_usage(self.template, ECHO_INPUT_COUNT, shots, limits)

    def measure_probability(self, adapter: SamplerAdapter, shots: int | None) -> tuple[float, int]:
        """Returns the mean all-zero probability, and the total shots."""
        if shots is not None and adapter.plain_simulator is None:
            bits = np.concatenate(list(sampling.sample_bitstrings(*self, adapter, shots)))
            return float(1 - bits.any(axis=1).mean()), len(bits)
        simulator = sampling.get_exact_simulator(adapter)
        all_zeros = _get_all_zeros_observable(len(sampling.get_measured_qubits(self.template)))
        probabilities = simulator.compute_expectations(*self, all_zeros).clip(0, 1)
        if shots is None:
            return float(probabilities.mean()), 0
        sampling.track_direct_draws(adapter, self.template, ECHO_INPUT_COUNT, shots)
        counts = simulator.rng.binomial(shots, probabilities)
        return float(counts.mean() / shots), ECHO_INPUT_COUNT * shots


def rank_by_echo(
    model: CompiledSimilarity, sampler: cirq.Sampler, *, candidates: int = 8, shots: int = 1000
) -> list[tuple[CompiledSimilarity, float]]:
    """Ranks placements by their measured echo probability, because a calibration may be stale.

    The echo is the circuit followed by its inverse. For an overlap circuit on more than 20 qubits,
    it is the circuit itself, with equal angles on both sides.

    Args:
        model: A compiled similarity.
        sampler: The sampler to measure on.
        candidates: The number of distinct qubit sets to measure, in the calibration's order.
        shots: Shots per circuit. Each candidate runs 8 circuits.

    Returns:
        The model at each placement with its echo probability, in decreasing order of probability.

    Raises:
        TypeError: `model` is not a `CompiledSimilarity`, or a count is not an integer.
        ValueError: A count is less than 1, or the call would exceed the sampler's `max_shots`.
    """
    if not isinstance(model, CompiledSimilarity):
        raise TypeError(f"model must be a compiled similarity, from gq.compile_for, not {model!r}.")
    adapter, shots = sampling.adapt_sampler(model, sampler), check_integer("shots", shots)
    candidate_count = check_integer("candidates", candidates)
    placements: dict[frozenset[cirq.Qid], Placement] = {}
    for placement in model.placements:
        placements.setdefault(frozenset(placement.qubits), placement)
    models = [
        model.with_placement(placement) for placement in list(placements.values())[:candidate_count]
    ]
    echoes = list(map(Echo.from_ranked_model, models))

    def estimate_usage() -> Usage:
        return sum((echo.estimate_usage(shots, adapter.job_limits) for echo in echoes), Usage())

    adapter.identify_request("rank_by_echo", model, candidate_count, shots)
    with adapter.reserve_usage(estimate_usage):
        probabilities = [echo.measure_probability(adapter, shots)[0] for echo in echoes]
    return sorted(zip(models, probabilities, strict=True), key=lambda entry: -entry[1])


def _draw_inputs(model: CompiledSimilarity) -> ProgramInputs:
    # The seed is fixed, so that a rerun requests the sweep that a recording stores.
    rng, similarity = np.random.default_rng(0), model.similarity
    weights = model.initial_weights(rng)
    xa, xb = (rng.uniform(0, np.pi, (ECHO_INPUT_COUNT, count)) for count in similarity.features)
    inputs = similarity.build_inputs(weights, xa, xb)
    if not similarity.measures_objects:
        return inputs
    # The circuit reads its basis angles from the right table.
    basis_angles = rng.uniform(0, np.pi, (ECHO_INPUT_COUNT, 2 * similarity.m))
    return similarity.select_object_inputs(0, inputs)._replace(right=basis_angles)
