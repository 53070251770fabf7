"""Quantum processors: their qubits, couplers, native gates, gate times and calibration."""

from gqsim_cirq.devices.device import ONE_QUBIT_GATES, TWO_QUBIT_GATES, Device

__all__ = ["ONE_QUBIT_GATES", "TWO_QUBIT_GATES", "Device"]
