"""`Device`: the compilation target, and the source of calibrated noise."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cirq
import cirq_google
import networkx as nx
from cirq_google import engine
from cirq_google.engine.calibration_to_noise_properties import DEFAULT_GATE_NS
from cirq_google.engine.virtual_engine_factory import extract_gate_times_ns_from_device

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq._utils.config import find_config, read_config, validate_config
from gqsim_cirq.devices.calibration import (
    CalibrationLike,
    format_calibration_identity,
    normalize_calibration,
    read_calibration,
)
from gqsim_cirq.devices.config import DeviceConfig
from gqsim_cirq.devices.qiskit_target import read_qiskit_backend

TWO_QUBIT_GATES: dict[str, cirq.Gate] = {
    "cz": cirq.CZ,
    "sqrt_iswap": cirq.SQRT_ISWAP,
    "sycamore": cirq_google.SYC,
    "ms": cirq.XX**0.5,
}
ONE_QUBIT_GATES: dict[str, type[cirq.Gate]] = {
    "phased_xz": cirq.PhasedXZGate,
    "x": cirq.XPowGate,
    "phased_x": cirq.PhasedXPowGate,
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Device(cirq.Device):
    """A `cirq.Device` with native gates, gate durations and an optional calibration.

    Attributes:
        name: The name in messages and reports.
        graph: Qubits as nodes and couplers as edges.
        gate: The two-qubit gate to compile to: "cz", "sqrt_iswap", "sycamore" or "ms" (the
            Mølmer-Sørensen gate `cirq.XX**0.5`).
        gate_times_ns: Durations in nanoseconds by gate class. The first matching class applies.
        calibration: Validated noise properties, or None.
        google: The `GridDevice` of a Google processor, or None.
        one_qubit_gate: The one-qubit gate to compile to, besides virtual Z rotations: "phased_xz",
            "x" or "phased_x".
        uses_sx_pulses: Whether a `PhasedXZGate` runs as 0 to 2 pulses, as on IBM's processors. Its
            calibrated error is that of 2.

    Raises:
        ValueError: `calibration` has an invalid value, or no entry for `gate`.
    """

    name: str
    graph: nx.Graph[cirq.Qid]
    gate: str
    gate_times_ns: Mapping[type, float]
    calibration: cirq_google.GoogleNoiseProperties | None = None
    google: cirq_google.GridDevice | None = None
    one_qubit_gate: str = "phased_xz"
    uses_sx_pulses: bool = False

    def __post_init__(self) -> None:
        check_choice("two-qubit gate", self.gate, TWO_QUBIT_GATES)
        check_choice("one_qubit_gate", self.one_qubit_gate, ONE_QUBIT_GATES)
        if self.calibration is None:
            return
        if self.one_qubit_gate != "phased_xz":
            raise ValueError(
                f"{self.name} has one_qubit_gate={self.one_qubit_gate!r}, but a calibration covers "
                "only 'phased_xz'. Use noise that needs none, such as 'depolarizing_readout'."
            )
        origin = f"The calibration of {self.name}"
        calibration = normalize_calibration(self.calibration, self.gate_times_ns, origin)
        object.__setattr__(self, "calibration", calibration)
        if self.gate not in self.calibrated_gates:
            raise ValueError(
                f"{self.name} has no calibration for gate={self.gate!r}, so its noise would be "
                f"omitted. Calibrated gates: {', '.join(self.calibrated_gates) or 'none'}."
            )

    def __repr__(self) -> str:
        sizes = f"{len(self.graph)} qubits, {self.graph.number_of_edges()} couplers"
        return f"<Device {self.name}: {sizes}, {self.gate}>"

    @classmethod
    def load(cls, name: str | os.PathLike[str], *, gate: str | None = None) -> Device:
        """Loads a device definition.

        Args:
            name: The name of a built-in device, or the path of a TOML file.
            gate: A two-qubit gate that overrides the definition's.

        Returns:
            The device, named after the file.

        Raises:
            ValueError: `name` or `gate` is unknown, or the definition is invalid.
        """
        path = find_config("devices", name)
        config = validate_config(DeviceConfig, read_config(path), path)
        gate = gate or config.gate
        check_choice("two-qubit gate", gate, TWO_QUBIT_GATES)
        if config.processor is not None:
            check_choice("processor", config.processor, engine.list_virtual_processors())
            grid_device, calibration = _load_virtual_processor(config.processor)
            device = cls._from_grid_device(path.stem, grid_device, calibration, gate)
        else:
            gate_times_ns: dict[type, float] = {
                cirq.PhasedXZGate: config.one_qubit_ns,
                ONE_QUBIT_GATES[config.one_qubit_gate]: config.one_qubit_ns,
                type(TWO_QUBIT_GATES[gate]): config.two_qubit_ns,
                cirq.MeasurementGate: config.measurement_ns,
            }
            graph = config.build_graph()
            device = cls(
                path.stem, graph, gate, gate_times_ns, one_qubit_gate=config.one_qubit_gate
            )
        if config.calibration:
            return device.with_calibration(path.parent / config.calibration)
        return device

    @classmethod
    def from_google(
        cls,
        name: str,
        device: cirq_google.GridDevice,
        calibration: CalibrationLike,
        *,
        gate: str | None = None,
    ) -> Device:
        """Builds the device of a Google processor.

        Args:
            name: The name in messages and reports.
            device: The processor's qubits, couplers and gate set.
            calibration: Its `cirq_google.Calibration` or `GoogleNoiseProperties`. NaN marks a
                qubit or coupler as not calibrated, and the compiler avoids it.
            gate: The two-qubit gate. Defaults to the first that is both supported and calibrated.

        Returns:
            The calibrated device.

        Raises:
            TypeError: `calibration` has another type.
            ValueError: `calibration` has an invalid value, or lacks a required metric or `gate`.
        """
        durations: dict[type, float] = dict(extract_gate_times_ns_from_device(device).items())
        # A device specification may omit durations that Google's noise model needs.
        durations |= {t: ns for t, ns in DEFAULT_GATE_NS.items() if t not in durations}
        properties = normalize_calibration(calibration, durations, f"The calibration of {name}")
        supported_gates = (
            gate_name
            for gate_name in _list_calibrated_gates(properties)
            if TWO_QUBIT_GATES[gate_name] in device.metadata.gateset
        )
        return cls._from_grid_device(name, device, properties, gate or next(supported_gates, "cz"))

    @classmethod
    def from_qiskit(cls, backend: Any) -> Device:
        """Builds the device of an IBM processor, or of another Qiskit backend with IBM's gates.

        Args:
            backend: A `qiskit.providers.BackendV2` with `rz`, `sx`, `x` and one of `cz`, `ecr` and
                `cx`. Its qubit k becomes `cirq.LineQubit(k)`. Circuits compile to `PhasedXZGate`
                and CZ, which `QiskitSampler` rewrites in those gates.

        Returns:
            The device, with the backend's calibration if it reports error rates. The compiler
            avoids qubits and couplers whose error is 1 or missing.

        Raises:
            TypeError: `backend` is not a Qiskit backend.
            ValueError: `backend` lacks those gates or a coupling map.
        """
        return cls(**read_qiskit_backend(backend))

    @classmethod
    def _from_grid_device(
        cls,
        name: str,
        device: cirq_google.GridDevice,
        calibration: cirq_google.GoogleNoiseProperties,
        gate: str,
    ) -> Device:
        graph = nx.Graph(device.metadata.nx_graph)
        return cls(name, graph, gate, calibration.gate_times_ns, calibration, device)

    def with_calibration(self, path: str | os.PathLike[str] | CalibrationLike) -> Device:
        """Replaces the calibration.

        Args:
            path: A `cirq_google.Calibration` or `GoogleNoiseProperties`, or the path of a Cirq
                JSON file (at most 50 MB) that contains one.

        Returns:
            A copy of this device with that calibration.

        Raises:
            TypeError: `path` has another type.
            ValueError: The calibration has an invalid value, or lacks a required metric or `gate`.
        """
        if isinstance(path, str | os.PathLike):
            calibration, origin = read_calibration(Path(path)), os.fspath(path)
        else:
            calibration, origin = path, f"The calibration of {self.name}"
        properties = normalize_calibration(calibration, self.gate_times_ns, origin)
        return dataclasses.replace(
            self, calibration=properties, gate_times_ns=properties.gate_times_ns
        )

    @functools.cached_property
    def metadata(self) -> cirq.DeviceMetadata:
        return self.google.metadata if self.google else cirq.DeviceMetadata(self.graph, self.graph)

    @functools.cached_property
    def calibrated_gates(self) -> list[str]:
        """The names of the two-qubit gates that the calibration covers."""
        return _list_calibrated_gates(self.calibration) if self.calibration else []

    @functools.cached_property
    def calibration_identity(self) -> str:
        """The gate times and calibration, as digested in stored fingerprints."""
        return format_calibration_identity(self.calibration, self.gate_times_ns)

    def get_required_calibration(self) -> cirq_google.GoogleNoiseProperties:
        """Returns `calibration`, or raises ValueError if there is none."""
        if self.calibration is None:
            raise ValueError(
                f"The device {self.name} has no calibration. Use a Google device, add a "
                "calibration file, or choose noise that needs none, such as 'depolarizing_readout'."
            )
        return self.calibration

    def validate_operation(self, operation: cirq.Operation) -> None:
        if self.google is not None:
            self.google.validate_operation(operation)
            return
        self.validate_qubits(operation)
        gate, gate_type = operation.gate, ONE_QUBIT_GATES[self.one_qubit_gate]
        if not (
            isinstance(gate, (cirq.MeasurementGate, cirq.WaitGate, cirq.ZPowGate, gate_type))
            or (gate_type is cirq.PhasedXZGate and gate is not None and gate.num_qubits() == 1)
            or gate == TWO_QUBIT_GATES[self.gate]
        ):
            raise ValueError(
                f"{operation} is not native to {self.name}, whose gates are {self.gate} and "
                f"{self.one_qubit_gate}."
            )

    def validate_qubits(self, operation: cirq.Operation) -> None:
        """Raises ValueError if `operation` uses a qubit or a coupler that the device lacks."""
        if unknown_qubits := [qubit for qubit in operation.qubits if qubit not in self.graph]:
            raise ValueError(f"{unknown_qubits[0]!r} is not a qubit of {self.name}.")
        if is_two_qubit_gate(operation) and not self.graph.has_edge(*operation.qubits):
            raise ValueError(f"{operation} is on qubits that {self.name} does not couple.")

    def get_gate_sequence_ns(self, circuit: cirq.AbstractCircuit) -> float:
        """Returns the duration of `circuit` in nanoseconds, without a final measurement moment."""
        moments = circuit.moments
        if moments and all(map(cirq.is_measurement, moments[-1])):
            moments = moments[:-1]
        return sum(map(self.get_moment_duration_ns, moments))

    def get_moment_duration_ns(self, moment: cirq.Moment) -> float:
        """Returns the duration of the longest gate in `moment`, in nanoseconds."""
        return max((self.get_gate_duration_ns(operation.gate) for operation in moment), default=0.0)

    def get_gate_duration_ns(self, gate: cirq.Gate | None) -> float:
        """Returns the duration of `gate` in nanoseconds. Z rotations are virtual and take 0."""
        if isinstance(gate, cirq.WaitGate):
            return float(gate.duration.total_nanos())
        if isinstance(gate, cirq.ZPowGate):
            return 0.0
        durations = self.gate_times_ns.items()
        return next((ns for gate_type, ns in durations if isinstance(gate, gate_type)), 0.0)


def is_two_qubit_gate(operation: cirq.Operation) -> bool:
    """Returns whether `operation` requires a coupler."""
    return len(operation.qubits) == 2 and not isinstance(
        operation.gate, cirq.MeasurementGate | cirq.WaitGate
    )


def _list_calibrated_gates(calibration: cirq_google.GoogleNoiseProperties) -> list[str]:
    gate_types = {identifier.gate_type for identifier in calibration.gate_pauli_errors}
    return [name for name, gate in TWO_QUBIT_GATES.items() if type(gate) in gate_types]


@functools.cache
def _load_virtual_processor(
    name: str,
) -> tuple[cirq_google.GridDevice, cirq_google.GoogleNoiseProperties]:
    return engine.create_device_from_processor_id(name), engine.load_device_noise_properties(name)
