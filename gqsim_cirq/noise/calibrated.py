"""Google's calibrated noise model, as five sources that can be scaled independently."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import cirq

from gqsim_cirq.devices import Device
from gqsim_cirq.devices.qiskit_target import MAX_SX_PULSES, count_sx_pulses
from gqsim_cirq.noise import sources
from gqsim_cirq.noise.sources import NoiseContext, Operations

CalibrationComponent = Literal["depolarizing", "coherent", "t1", "dephasing", "readout"]


class CalibratedSource(sources.NoiseSource):
    """One component of the noise that the device's calibration implies."""

    IDENTITY_TEMPLATE = "Calibrated(part={0.component!r})"

    component: CalibrationComponent

    def check_device(self, device: Device) -> None:
        device.get_required_calibration()

    def generate_gate_noise(self, operation: cirq.Operation, context: NoiseContext) -> Operations:
        calibration = context.device.get_required_calibration()
        key = cirq.devices.noise_utils.OpIdentifier(type(operation.gate), *operation.qubits)  # type: ignore[arg-type]
        _get_entry(calibration.gate_pauli_errors, key, operation)
        if self.component == "depolarizing":
            error = _compute_depolarizing_errors(context.device).get(key, 0.0)
            if context.device.uses_sx_pulses and isinstance(operation.gate, cirq.PhasedXZGate):
                error *= count_sx_pulses(operation.gate) / MAX_SX_PULSES
            yield from sources.generate_depolarization(operation.qubits, error * context.scale)
        elif self.component == "coherent" and key in calibration.fsim_errors:
            gate = calibration.fsim_errors[key]
            angles = gate.theta, gate.zeta, gate.chi, gate.gamma, gate.phi
            scaled_angles = (angle * context.scale for angle in angles)
            yield cirq.PhasedFSimGate(*scaled_angles).on(*operation.qubits)

    def generate_time_noise(
        self, qubits: Sequence[cirq.Qid], duration_ns: float, context: NoiseContext
    ) -> Operations:
        calibration = context.device.get_required_calibration()
        scaled_ns = duration_ns * context.scale
        for qubit in qubits:
            if self.component == "t1":
                t1_ns = _get_entry(calibration.t1_ns, qubit, qubit)
                yield from sources.generate_amplitude_damping(qubit, scaled_ns / t1_ns)
            elif self.component == "dephasing":
                tphi_ns = _get_entry(calibration.tphi_ns, qubit, qubit)
                yield from sources.generate_phase_damping(qubit, scaled_ns / tphi_ns)

    def generate_readout_noise(self, qubit: cirq.Qid, context: NoiseContext) -> Operations:
        if self.component == "readout":
            readout_errors = context.device.get_required_calibration().readout_errors
            zero_as_one, one_as_zero = _get_entry(readout_errors, qubit, qubit)
            yield from sources.generate_readout_error(
                qubit, zero_as_one * context.scale, one_as_zero * context.scale
            )


@functools.lru_cache(maxsize=16)
def _compute_depolarizing_errors(device: Device) -> dict[Any, float]:
    """Returns each gate's Pauli error minus its decoherence and coherent error, as Cirq does."""
    calibration = device.get_required_calibration()
    # Cirq raises on a gate whose qubit has no T1, and on zero readout error, even if unused.
    gate_errors = {
        key: error
        for key, error in calibration.gate_pauli_errors.items()
        if calibration.t1_ns.keys() >= set(key.qubits)
    }
    has_zero_readout_error = not all(errors[1] for errors in calibration.readout_errors.values())
    # A copy loses the values that Cirq has cached, so make one only if necessary.
    if has_zero_readout_error or len(gate_errors) < len(calibration.gate_pauli_errors):
        calibration = dataclasses.replace(
            calibration, gate_pauli_errors=gate_errors, readout_errors={}
        )
    return {
        key: operation.gate.p
        for model in calibration.build_noise_models()
        if isinstance(model, cirq.devices.InsertionNoiseModel)
        for key, operation in model.ops_added.items()
        if isinstance(operation.gate, cirq.DepolarizingChannel)
    }


def _get_entry[K, V](table: Mapping[K, V], key: K, target: object) -> V:
    if key not in table:
        raise ValueError(f"The calibration has no entry for {target}. Compile onto other qubits.")
    return table[key]
