"""The histograms that a noise model predicts, by simulation or for mirror circuits."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import cirq
import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.devices import Device
from gqsim_cirq.estimation.mitigation.mean_scores import list_copies
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import ShotScorer
from gqsim_cirq.simulator.contraction.selection import SimulationCostError
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.validation.binning import Binning

type PlacedModel = CompiledSimilarity | TiledSimilarity

_NOISE_SCALES = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0)
# Each scale needs its own simulation plan, which takes seconds for a wide circuit.
_WIDE_NOISE_SCALES = (0.0, 1.0, 2.0, 3.0)
# In multiply-adds per circuit. The default run takes about 3 minutes of one core at the first
# limit, and an hour at the second.
MAX_WEIGHT_COST = 5 * 10**9
MAX_PREDICTION_COST = 10**11


class Prediction(NamedTuple):
    """The expected results of a validation's circuits.

    Attributes:
        histograms: By ascending noise scale, probabilities with shape (circuits, bins).
        marginals: The probability of 1 at scale 1, with shape (circuits, `Binning.marginal_count`).
    """

    histograms: dict[float, np.ndarray]
    marginals: np.ndarray


def choose_binning(model: PlacedModel, scorer: ShotScorer, noise: Noise) -> Binning | None:
    """Returns the finest bins whose prediction is affordable, or None. It simulates nothing."""
    simulator, binning = _get_simulator(noise, model.device, 1.0), Binning.from_scorer(scorer)
    templates = [copy.template for copy in list_copies(model)]

    def estimate_cost(binning: Binning) -> int:
        return max(simulator.estimate_cost(template, binning.observable) for template in templates)

    try:
        if (
            binning.kind == "weight"
            and estimate_cost(binning) * len(binning.scores) > MAX_WEIGHT_COST
        ):
            binning = dataclasses.replace(binning, kind="success")
        return binning if estimate_cost(binning) <= MAX_PREDICTION_COST else None
    except SimulationCostError:
        return None


def simulate_prediction(
    model: PlacedModel, inputs: ProgramInputs, noise: Noise, binning: Binning
) -> Prediction:
    """Simulates each row of `inputs` at scale 1 and at each other valid noise scale."""
    row_count, device = inputs.row_count, model.device
    byte_count = 64 * row_count * len(_NOISE_SCALES) * len(binning.scores)
    check_memory(byte_count, f"Validating {row_count:,} circuits", "Use fewer rows.")

    def simulate_at_scale(scale: float) -> np.ndarray:
        simulator = _get_simulator(noise, device, scale)
        compute = functools.partial(binning.compute_probabilities, simulator)
        return _evaluate_copies(model, inputs, compute)

    histograms = {1.0: simulate_at_scale(1.0)}
    scales = _WIDE_NOISE_SCALES if binning.has_marginals else _NOISE_SCALES
    for scale in scales if noise.is_nonzero else ():
        # A scaled probability may exceed 1, and a plain Cirq model cannot be scaled.
        with contextlib.suppress(ValueError):
            if scale != 1:
                histograms[scale] = simulate_at_scale(scale)
    marginals = np.empty((row_count, 0))
    if binning.has_marginals:
        marginals = _evaluate_copies(
            model, inputs, _get_simulator(noise, device, 1.0).compute_marginals
        )
    return Prediction(dict(sorted(histograms.items())), marginals)


def predict_mirror_circuits(
    circuits: list[cirq.FrozenCircuit], row_count: int, noise: cirq.NoiseModel
) -> Prediction:
    """Predicts that a shot is all zeros if and only if it has no error.

    Row i runs the circuit i % len(circuits).
    """
    fidelities = np.resize([compute_error_free_probability(c, noise) for c in circuits], row_count)
    histograms = {
        scale: np.column_stack([1 - fidelities**scale, fidelities**scale])
        for scale in _NOISE_SCALES
    }
    return Prediction(histograms, np.empty((row_count, 0)))


def compute_error_free_probability(circuit: cirq.FrozenCircuit, noise: cirq.NoiseModel) -> float:
    """Multiplies the process fidelities of the constant operations that `noise` adds to `circuit`.

    The noise of the final measurement is evaluated on the all-zero state.
    """
    log_probability = 0.0
    noisy_moments = noise.noisy_moments(circuit.moments, sorted(circuit.all_qubits()))
    for moment, noisy_moment in zip(circuit, noisy_moments, strict=True):
        for operation in cirq.flatten_to_ops(noisy_moment):
            if operation == moment.operation_at(operation.qubits[0]):
                if cirq.is_measurement(operation):
                    break
            elif not cirq.is_parameterized(operation):
                kraus = np.array(cirq.kraus(operation))
                diagonals = np.diagonal(kraus, axis1=1, axis2=2)
                amplitudes = diagonals[:, 0] if moment is circuit[-1] else diagonals.mean(axis=1)
                log_probability += math.log(max(np.sum(np.abs(amplitudes) ** 2), 1e-300))
    return math.exp(log_probability)


def _evaluate_copies(
    model: PlacedModel, inputs: ProgramInputs, compute: Callable[..., np.ndarray]
) -> np.ndarray:
    return model.evaluate_copies(lambda copy, rows, _: compute(copy.template, rows), inputs, False)


@functools.lru_cache(maxsize=2 * len(_NOISE_SCALES))
def _get_simulator(noise: Noise, device: Device, scale: float) -> BatchSimulator:
    """Caches the simulator, because plans are cached by the identity of the noise model."""
    return BatchSimulator(noise.scaled(scale).model(device) if scale and noise.is_nonzero else None)
