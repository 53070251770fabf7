"""Reads calibrations from metrics, files and objects, and applies one set of checks to them."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cirq
import cirq_google
from cirq_google import GoogleNoiseProperties
from cirq_google.engine.calibration_to_noise_properties import DEFAULT_GATE_NS, GATE_PREFIX_PAIRS
from google.protobuf import json_format

from gqsim_cirq.circuits.cirq_json import find_cirq_type

type CalibrationLike = GoogleNoiseProperties | cirq_google.Calibration

MAX_CALIBRATION_BYTES = 50 * 2**20
T1_METRIC = "single_qubit_idle_t1_micros"
INCOHERENT_ERROR_METRIC = "single_qubit_rb_incoherent_error_per_gate"
# Maps the names that Google documents to those that `noise_properties_from_calibration` reads.
# That function uses the per-cycle CZ error as the error per gate, so no value needs converting.
LEGACY_METRIC_NAMES = {
    "zero_error": "single_qubit_p00_error",
    "one_error": "single_qubit_p11_error",
    "sq_rb_pauli_error": "single_qubit_rb_pauli_error_per_gate",
    "cz_inferred_gate_error_pauli": "two_qubit_parallel_cz_gate_xeb_pauli_error_per_cycle",
}
_REQUIRED_METRICS = ("zero_error", "one_error", "sq_rb_pauli_error")
_ALLOWED_JSON_TYPES = {
    "GoogleNoiseProperties",
    "Calibration",
    "GridQubit",
    "OpIdentifier",
    "PhasedFSimGate",
}
_FIELD_CONSTRAINTS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "gate_times_ns": ("finite and at least 0", lambda value: 0 <= value < math.inf),
    "t1_ns": ("positive", lambda value: value > 0),
    "tphi_ns": ("positive", lambda value: value > 0),
    "readout_errors": ("between 0 and 1", lambda value: 0 <= value <= 1),
    "gate_pauli_errors": ("between 0 and 1", lambda value: 0 <= value <= 1),
    "fsim_errors": ("finite", math.isfinite),
}


def read_calibration(path: Path) -> CalibrationLike:
    """Parses a Cirq JSON file that contains a `GoogleNoiseProperties` or a `Calibration`."""
    if path.stat().st_size > MAX_CALIBRATION_BYTES:
        raise ValueError(f"{path} is larger than 50 MB, the limit for a calibration.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        calibration = cirq.read_json(json_text=text, resolvers=[_resolve_json_type])
    except (ValueError, TypeError, KeyError, RecursionError, json_format.Error) as error:
        raise ValueError(f"{path} is not a calibration in Cirq JSON: {error}") from error
    if not isinstance(calibration, GoogleNoiseProperties | cirq_google.Calibration):
        raise ValueError(
            f"{path} contains a {type(calibration).__name__}. Save a GoogleNoiseProperties or a "
            "Calibration with cirq.to_json."
        )
    return calibration


def _resolve_json_type(cirq_type: str) -> Any:
    """Rejects other types, because some (SymPy's) evaluate text from the file."""
    if cirq_type not in _ALLOWED_JSON_TYPES:
        raise ValueError(f"it contains a {cirq_type}, not a GoogleNoiseProperties or a Calibration")
    return find_cirq_type(cirq_type)


def normalize_calibration(
    calibration: CalibrationLike, gate_times_ns: Mapping[type, float], origin: object
) -> GoogleNoiseProperties:
    """Returns validated noise properties without the entries that are NaN (not calibrated).

    If `calibration` reports no T1 at all, every qubit gets infinite T1 and Tphi, so each gate's
    whole Pauli error becomes depolarizing noise.

    Args:
        calibration: Noise properties, or metrics under the current or the legacy names.
        gate_times_ns: Gate durations, which metrics do not include.
        origin: The file or device to name in error messages.
    """
    if isinstance(calibration, cirq_google.Calibration):
        calibration = _convert_metrics(calibration, gate_times_ns, origin)
    elif not isinstance(calibration, GoogleNoiseProperties):
        raise TypeError(
            "calibration must be a cirq_google.Calibration or GoogleNoiseProperties, not "
            f"{type(calibration).__name__}."
        )
    replacements: dict[str, Any] = {}
    nan_keys = {field: _find_nan_keys(calibration, field, origin) for field in _FIELD_CONSTRAINTS}
    nan_keys["t1_ns"] = nan_keys["tphi_ns"] = nan_keys["t1_ns"] | nan_keys["tphi_ns"]
    for field in ("gate_pauli_errors", "fsim_errors"):
        nan_keys[field] |= {type(key)(key.gate_type, *key.qubits[::-1]) for key in nan_keys[field]}
    for field, keys in nan_keys.items():
        if keys:
            entries = getattr(calibration, field).items()
            replacements[field] = {key: value for key, value in entries if key not in keys}
    if not replacements.get("t1_ns", calibration.t1_ns):
        qubits = {qubit for key in calibration.gate_pauli_errors for qubit in key.qubits}
        replacements["t1_ns"] = replacements["tphi_ns"] = dict.fromkeys(sorted(qubits), math.inf)
    # A copy loses the values that Cirq has cached, so make one only if something changed.
    return dataclasses.replace(calibration, **replacements) if replacements else calibration


def _find_nan_keys(properties: GoogleNoiseProperties, field: str, origin: object) -> set[Any]:
    """Validates one table. Cirq accepts any value, and a negative error would attract placement."""
    constraint, is_valid = _FIELD_CONSTRAINTS[field]
    nan_keys = set()
    for key, entry in getattr(properties, field).items():
        if isinstance(entry, cirq.PhasedFSimGate):
            entry = entry.theta, entry.zeta, entry.chi, entry.gamma, entry.phi
        is_sequence = field in ("readout_errors", "fsim_errors") and hasattr(entry, "__len__")
        for value in entry if is_sequence else [entry]:
            is_number = isinstance(value, float | numbers.Real)
            if is_number and math.isnan(value) and field != "gate_times_ns":
                nan_keys.add(key)
            elif not (is_number and is_valid(value)):
                raise ValueError(
                    f"{origin} has {float(value) if is_number else value!r} in {field} for {key}, "
                    f"but it must be {constraint}. Omit a value that was not measured."
                )
    return nan_keys


def _convert_metrics(
    calibration: cirq_google.Calibration, gate_times_ns: Mapping[type, float], origin: object
) -> GoogleNoiseProperties:
    metrics: dict[str, Any] = {name: calibration[name] for name in calibration}
    metrics |= {old: metrics[new] for new, old in LEGACY_METRIC_NAMES.items() if new in metrics}
    for name in _REQUIRED_METRICS:
        if LEGACY_METRIC_NAMES[name] not in metrics:
            raise ValueError(
                f"{origin} has no metric {name!r} or {LEGACY_METRIC_NAMES[name]!r}. Its metrics "
                f"are: {', '.join(sorted(calibration)) or 'none'}."
            )
    # Cirq would take a missing readout error for 0, and fails on a missing incoherent error.
    readout_names = [LEGACY_METRIC_NAMES[name] for name in ("zero_error", "one_error")]
    readout_targets = [target for name in readout_names for target in metrics[name]]
    for name in readout_names:
        metrics[name] = {target: [math.nan] for target in readout_targets} | metrics[name]
    incoherent_errors = metrics.get(INCOHERENT_ERROR_METRIC, {})
    default_error = [math.nan if incoherent_errors else 0.0]
    metrics[INCOHERENT_ERROR_METRIC] = (
        dict.fromkeys(metrics.get(T1_METRIC, ()), default_error) | incoherent_errors
    )
    # Google's noise model needs the duration of every gate that has an error rate.
    gate_types = GoogleNoiseProperties.single_qubit_gates() | {
        gate_type
        for gate_type, prefix in GATE_PREFIX_PAIRS.items()
        if any(name.startswith(prefix) for name in metrics)
    }
    durations: dict[Any, float] = dict(gate_times_ns)
    durations |= {t: ns for t, ns in DEFAULT_GATE_NS.items() if t in gate_types - durations.keys()}
    try:
        return cirq_google.noise_properties_from_calibration(
            cirq_google.Calibration(metrics=metrics), gate_times_ns=durations
        )
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise ValueError(f"{origin} has an invalid metric: {error}") from error


def format_calibration_identity(
    calibration: GoogleNoiseProperties | None, gate_times_ns: Mapping[type, float]
) -> str:
    """Returns the text that stored fingerprints digest. Its format must not change."""
    durations = sorted((gate_type.__name__, ns) for gate_type, ns in gate_times_ns.items())
    fields = ("t1_ns", "tphi_ns", "readout_errors", "gate_pauli_errors", "fsim_errors")
    tables = [sorted(map(repr, getattr(calibration, field, {}).items())) for field in fields]
    return repr(durations) + repr(tables)
