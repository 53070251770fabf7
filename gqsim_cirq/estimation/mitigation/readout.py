"""Readout correction: measures each qubit's confusion matrix, and applies its inverse to scores.

The correction is a tensor product, so its cost is linear in the number of measured qubits.
"""

import functools
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from gqsim_cirq._numba.expressions import LEFT, read_column
from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._utils.statistics import compute_binomial_stderr
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage, estimate_sweep_usage
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.mitigation.mean_scores import MAX_TABULATED_BITS, ScoreSet
from gqsim_cirq.estimation.results import NoiseFloorError
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.observables import Observable

_MIN_READOUT_CONTRAST = 0.05
# The calibration counts state-preparation errors as readout errors. This is their assumed fraction:
# one-qubit gate errors are about an order of magnitude smaller than readout errors.
PREPARATION_ERROR_FRACTION = 0.1
# Part of the circuit digest in recordings.
_PREPARED_BIT_SYMBOL = "bit"
_PREPARED_BITS = ProgramInputs(left=np.array([[0.0], [1.0]]))


class ReadoutRates(NamedTuple):
    """The result of `measure_readout_rates`.

    Attributes:
        rates: The probability of reading 1, with shape (prepared bit, measured qubits).
        stderrs: Their standard errors.
        shots: The total shots of the calibration.
    """

    rates: np.ndarray
    stderrs: np.ndarray
    shots: int


@functools.lru_cache(maxsize=16)
def build_calibration_circuit(model: Model) -> ParameterizedCircuit:
    """Builds the circuit that prepares and measures all 0 or all 1 on the measured qubits."""
    (measurement,) = model.template.circuit[-1]
    bit = sympy.Symbol(_PREPARED_BIT_SYMBOL)
    flips: dict[str, cirq.Gate] = {
        "phased_xz": cirq.PhasedXZGate(x_exponent=bit, z_exponent=0, axis_phase_exponent=0),
        "phased_x": cirq.PhasedXPowGate(exponent=bit, phase_exponent=0),
        "x": cirq.XPowGate(exponent=bit),
    }
    device = model.device if isinstance(model, CompiledSimilarity | TiledSimilarity) else None
    flip = flips[device.one_qubit_gate if device else "phased_xz"]
    circuit = cirq.FrozenCircuit.from_moments(flip.on_each(measurement.qubits), measurement)
    return ParameterizedCircuit(circuit, {_PREPARED_BIT_SYMBOL: read_column(LEFT, 0)})


def estimate_calibration_usage(model: Model, shots: int, limits: JobLimits | None) -> Usage:
    return estimate_sweep_usage(build_calibration_circuit(model), 2, shots, limits)


def measure_readout_rates(model: Model, adapter: SamplerAdapter, shots: int | None) -> ReadoutRates:
    """Runs `shots` shots of both calibration states.

    Raises:
        NoiseFloorError: A qubit's readout does not distinguish 0 from 1.
    """
    template = build_calibration_circuit(model)
    qubits, shot_counts = sampling.get_measured_qubits(template), np.full((2, 1), shots or 1)
    if shots is not None and adapter.plain_simulator is None:
        samples = list(sampling.sample_bitstrings(template, _PREPARED_BITS, adapter, shots))
        one_counts = np.array([bits.sum(axis=0) for bits in samples])
        shot_counts = np.array([[len(bits)] for bits in samples])
    else:
        simulator = sampling.get_exact_simulator(adapter)
        one_counts = simulator.compute_marginals(template, _PREPARED_BITS)
        if shots is not None:
            sampling.track_direct_draws(adapter, template, 2, shots)
            one_counts = simulator.rng.binomial(shots, one_counts.clip(0, 1))
    rates, stderrs = one_counts / shot_counts, np.zeros(one_counts.shape)
    if adapter.is_dry_run:
        rates = _PREPARED_BITS.left.repeat(len(qubits), axis=1)
    elif shots is not None:
        stderrs = compute_binomial_stderr(one_counts, shot_counts)
    contrasts = rates[1] - rates[0]
    min_contrasts = np.maximum(2 * np.hypot(*stderrs), _MIN_READOUT_CONTRAST)
    if (contrasts < min_contrasts).any():
        index = (contrasts < min_contrasts).argmax()
        raise NoiseFloorError(
            f"The signal is at the noise floor: P(1|1) - P(1|0) = {contrasts[index]:.3f} for the "
            f"readout of {qubits[index]}, but must be at least {min_contrasts[index]:.3f}. "
            "Increase shots, or compile with this qubit excluded."
        )
    return ReadoutRates(rates, stderrs, int(shot_counts.sum()) if shots else 0)


def build_corrected_scores(raw: Observable, rates: np.ndarray, stderrs: np.ndarray) -> ScoreSet:
    """Returns the corrected score, the raw score, and the corrected score at perturbed rates.

    The squared changes under the perturbations sum to the variance that `stderrs` causes.
    """
    scores = [correct_observable(raw, rates + change) for change in list_perturbations(stderrs)]
    return ScoreSet([correct_observable(raw, rates), raw, *scores])


def list_perturbations(stderrs: np.ndarray) -> np.ndarray:
    """Returns changes of the rates, whose outer products sum to the rates' covariance."""
    if not stderrs.any():
        return np.empty((0, *stderrs.shape))
    if stderrs.size <= (max_count := 2 * MAX_TABULATED_BITS):
        return np.diag(stderrs.ravel()).reshape(-1, *stderrs.shape)
    # For many qubits, random signs give the covariance in expectation, at a fixed cost.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (max_count, *stderrs.shape))
    return signs * stderrs / np.sqrt(max_count)


def invert_confusion_matrices(rates: np.ndarray) -> np.ndarray:
    """Returns each qubit's inverse confusion matrix, with shape (qubits, read bit, true bit)."""
    return np.linalg.inv(np.stack([1 - rates.T, rates.T], axis=-1))


def correct_observable(raw: Observable, rates: np.ndarray) -> Observable:
    """Returns scores whose mean over read outcomes is the mean of `raw` over true outcomes."""
    return raw.transform_bits(invert_confusion_matrices(rates))
