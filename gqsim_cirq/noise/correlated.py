"""Noise sources that correlate several qubits or moments, and so read the whole circuit."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import cirq
import pydantic

from gqsim_cirq.devices.device import is_two_qubit_gate
from gqsim_cirq.noise import sources
from gqsim_cirq.noise.sources import IndexedOperations, NoiseContext, NoiseSource, Probability


class Crosstalk(NoiseSource):
    """A ZZ error on each coupler that connects two simultaneous two-qubit gates.

    It is the rotation exp(-i `angle` ZZ / 2), and the Pauli ZZ with `probability`.
    """

    IDENTITY_TEMPLATE = "Crosstalk(probability={0.probability!r}, angle={0.angle!r})"

    probability: Probability = 0.0
    angle: float = 0.0

    def generate_circuit_noise(
        self, moments: Sequence[cirq.Moment], context: NoiseContext
    ) -> IndexedOperations:
        errors = _build_pauli_error("ZZ", self.probability * context.scale)
        if self.angle:
            errors.append(cirq.ZZPowGate(exponent=self.angle * context.scale / math.pi))
        for index, moment in enumerate(moments):
            gates = {q: op for op in moment if is_two_qubit_gate(op) for q in op.qubits}
            for first, second in context.list_couplers(gates):
                if gates[first] is not gates[second]:
                    yield from ((index, error.on(first, second)) for error in errors)


class CorrelatedReadout(NoiseSource):
    """The probability that both bits flip, for each coupler between two measured qubits."""

    IDENTITY_TEMPLATE = "CorrelatedReadout(probability={0.probability!r})"

    probability: Probability

    def generate_circuit_noise(
        self, moments: Sequence[cirq.Moment], context: NoiseContext
    ) -> IndexedOperations:
        errors = _build_pauli_error("XX", self.probability * context.scale)
        for index, moment in enumerate(moments):
            for coupler in context.list_couplers(_list_measured_qubits(moment)):
                yield from ((index, error.on(*coupler)) for error in errors)


class Leakage(NoiseSource):
    """State-independent leakage out of the qubit subspace, approximated by qubit channels.

    Each qubit of a two-qubit gate leaks with the probability `two_qubit` / 2, and each qubit at
    `rate_per_us` from its first gate on. A measured qubit that has leaked reads 1, but its gates
    still act. An unmeasured qubit that leaks is replaced by the maximally mixed state.
    """

    IDENTITY_TEMPLATE = "Leakage(two_qubit={0.two_qubit!r}, rate_per_us={0.rate_per_us!r})"

    two_qubit: Probability = 0.0
    rate_per_us: pydantic.NonNegativeFloat = 0.0

    def generate_circuit_noise(
        self, moments: Sequence[cirq.Moment], context: NoiseContext
    ) -> IndexedOperations:
        gate_probability = self.two_qubit * context.scale
        sources.check_scaled_probability("leakage", "a two-qubit gate", gate_probability)
        measured_qubits = {qubit for moment in moments for qubit in _list_measured_qubits(moment)}
        # The probability that each qubit has not leaked since its last leakage channel.
        survivals: dict[cirq.Qid, float] = {}
        for index, moment in enumerate(moments):
            for qubit in _list_measured_qubits(moment):
                probability = 1 - survivals.pop(qubit, 1.0)
                yield from (
                    (index, op) for op in sources.generate_readout_error(qubit, probability, 0)
                )
            for qubit in sorted(survivals.keys() - measured_qubits):
                pauli_error = 0.75 * (1 - survivals[qubit])
                yield from (
                    (index, op) for op in sources.generate_depolarization([qubit], pauli_error)
                )
                survivals[qubit] = 1.0
            for operation in moment:
                factor = 1 - gate_probability / 2 if is_two_qubit_gate(operation) else 1.0
                for qubit in () if cirq.is_measurement(operation) else operation.qubits:
                    survivals[qubit] = survivals.get(qubit, 1.0) * factor
            duration_us = context.device.get_moment_duration_ns(moment) / 1000
            factor = math.exp(-self.rate_per_us * context.scale * duration_us)
            survivals = {qubit: survival * factor for qubit, survival in survivals.items()}


class LowFrequencyDephasing(NoiseSource):
    """A Gaussian detuning of each qubit that is constant within a shot, so pi pulses refocus it.

    A qubit's window ends at a gate that does not map its Z operator to Z or -Z. The window's
    coherence decays by exp(-(t / `t2_star_us`)^2), where t is its duration with a sign that each pi
    pulse inverts. This is exact for one window, and neglects correlations between windows.
    """

    IDENTITY_TEMPLATE = "LowFrequencyDephasing(t2_star_us={0.t2_star_us!r})"

    t2_star_us: pydantic.PositiveFloat

    def generate_circuit_noise(
        self, moments: Sequence[cirq.Moment], context: NoiseContext
    ) -> IndexedOperations:
        signed_ns = collections.defaultdict[cirq.Qid, float](float)
        for index, moment in enumerate(moments):
            for operation in moment:
                sign = _get_z_sign(operation.gate)
                for qubit in operation.qubits:
                    if not sign:
                        exponent = context.scale * (signed_ns[qubit] / 1000 / self.t2_star_us) ** 2
                        yield from (
                            (index, op) for op in sources.generate_phase_damping(qubit, exponent)
                        )
                    signed_ns[qubit] *= sign
            duration_ns = context.device.get_moment_duration_ns(moment)
            for qubit in signed_ns:
                signed_ns[qubit] += duration_ns


def _get_z_sign(gate: Any) -> int:
    """Returns 1 if the native `gate` commutes with Z, -1 if it anticommutes, and otherwise 0."""
    if isinstance(gate, cirq.ZPowGate | cirq.CZPowGate | cirq.WaitGate | cirq.MeasurementGate):
        return 1
    if gate.num_qubits() > 1:
        return 0
    exponent = gate.x_exponent if isinstance(gate, cirq.PhasedXZGate) else gate.exponent
    return 0 if cirq.is_parameterized(exponent) or exponent % 1 else (-1) ** int(exponent % 2)


def _build_pauli_error(paulis: str, probability: float) -> list[cirq.Gate]:
    sources.check_scaled_probability(f"{paulis} error", "a coupler", probability)
    probabilities = {"II": 1 - probability, paulis: probability}
    return [cirq.asymmetric_depolarize(error_probabilities=probabilities)] if probability else []


def _list_measured_qubits(moment: cirq.Moment) -> list[cirq.Qid]:
    return [q for op in moment if isinstance(op.gate, cirq.MeasurementGate) for q in op.qubits]
