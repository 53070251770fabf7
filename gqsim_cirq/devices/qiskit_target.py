"""Converts a Qiskit backend's coupling map and calibration. It does not import Qiskit."""

import math
import statistics
from typing import Any

import cirq
import cirq_google
import networkx as nx
from cirq.devices.noise_utils import OpIdentifier

_ONE_QUBIT_NAMES = {"rz", "sx", "x"}
_TWO_QUBIT_NAMES = ("cz", "ecr", "cx")
# A general one-qubit gate is rz sx rz sx rz, where rz is virtual.
MAX_SX_PULSES = 2


def read_qiskit_backend(backend: Any) -> dict[str, Any]:
    """Returns the fields of the `Device` for `backend`."""
    target: Any = getattr(backend, "target", None)
    if not hasattr(target, "operation_names"):
        raise TypeError(f"backend must be a Qiskit BackendV2, not {backend!r}.")
    gate = next((name for name in _TWO_QUBIT_NAMES if name in target), None)
    if gate is None or not _ONE_QUBIT_NAMES.issubset(target):
        raise ValueError(
            f"backend={backend.name} must support rz, sx, x and one of cz, ecr and cx, but its "
            f"operations are {', '.join(sorted(target))}."
        )
    if None in target[gate]:
        raise ValueError(
            f"backend={backend.name} has no coupling map. For a simulator without one, use "
            "gq.Device.load('all_to_all')."
        )
    qubits = cirq.LineQubit.range(target.num_qubits)
    graph: nx.Graph[cirq.Qid] = nx.empty_graph(qubits)
    graph.add_edges_from((qubits[first], qubits[second]) for first, second in target[gate])
    gate_times_ns: dict[type, float] = {
        cirq.PhasedXZGate: MAX_SX_PULSES * _compute_median_ns(target["sx"]),
        cirq.CZPowGate: _compute_median_ns(target[gate]),
        cirq.MeasurementGate: _compute_median_ns(target["measure"]),
    }
    has_errors = bool(_read_errors(target[gate]))
    return {
        "name": backend.name,
        "graph": graph,
        "gate": "cz",
        "uses_sx_pulses": True,
        "gate_times_ns": gate_times_ns,
        "calibration": _read_calibration(backend, gate, gate_times_ns) if has_errors else None,
    }


def count_sx_pulses(gate: cirq.PhasedXZGate) -> int:
    """Returns the number of sx or x pulses that IBM's processors need for `gate`."""
    if cirq.is_parameterized(gate.x_exponent):
        return MAX_SX_PULSES
    return {0.0: 0, 0.5: 1, 1.0: 1, 1.5: 1}.get(float(gate.x_exponent) % 2, MAX_SX_PULSES)


def _read_calibration(
    backend: Any, gate: str, gate_times_ns: dict[type, float]
) -> cirq_google.GoogleNoiseProperties:
    target, pauli_errors = backend.target, {}
    for gate_type, name, count in (
        (cirq.PhasedXZGate, "sx", MAX_SX_PULSES),
        (cirq.CZPowGate, gate, 1),
    ):
        for indices, infidelity in _read_errors(target[name]).items():
            # IBM reports the average gate infidelity, which is d / (d + 1) of the Pauli error.
            pauli_error = min(count * infidelity * (1 + 0.5 ** len(indices)), 1.0)
            for order in (indices, indices[::-1]):
                pauli_errors[OpIdentifier(gate_type, *map(cirq.LineQubit, order))] = pauli_error
    t1_ns: dict[cirq.Qid, float] = {}
    tphi_ns: dict[cirq.Qid, float] = {}
    for index, entry in enumerate(target.qubit_properties or ()):
        if entry and entry.t1:
            qubit = cirq.LineQubit(index)
            dephasing_rate = 1 / entry.t2 - 0.5 / entry.t1 if entry.t2 else 0.0
            t1_ns[qubit] = 1e9 * entry.t1
            tphi_ns[qubit] = 1e9 / dephasing_rate if dephasing_rate > 0 else math.inf
    return cirq_google.GoogleNoiseProperties(
        gate_times_ns=gate_times_ns,
        t1_ns=t1_ns,
        tphi_ns=tphi_ns,
        readout_errors=_read_readout_errors(backend),
        gate_pauli_errors=pauli_errors,
    )


def _read_readout_errors(backend: Any) -> dict[cirq.Qid, list[float]]:
    """Returns P(1 given 0) and P(0 given 1). The target has only their mean."""
    properties = backend.properties() if hasattr(backend, "properties") else None
    readout_errors: dict[cirq.Qid, list[float]] = {}
    for (index,), mean_error in _read_errors(backend.target["measure"]).items():
        metrics = properties.qubit_property(index) if properties else {}
        errors = [
            metrics[name][0] if name in metrics else mean_error
            for name in ("prob_meas1_prep0", "prob_meas0_prep1")
        ]
        if sum(errors) < 1:
            readout_errors[cirq.LineQubit(index)] = errors
    return readout_errors


def _read_errors(entries: dict[Any, Any]) -> dict[tuple[int, ...], float]:
    """Omits the instructions that are not calibrated, which IBM marks with an error of 1."""
    return {
        indices: entry.error
        for indices, entry in entries.items()
        if entry and entry.error is not None and entry.error < 1
    }


def _compute_median_ns(entries: dict[Any, Any]) -> float:
    durations = [entry.duration for entry in entries.values() if entry and entry.duration]
    return round(1e9 * statistics.median(durations or [0.0]), 3)
