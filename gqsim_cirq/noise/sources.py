"""Parametric noise sources, and the channels that they share with calibrated noise.

To add a source, subclass `NoiseSource` and add a field for it to `definition._NoiseConfig`.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Self

import cirq
import pydantic

from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq.devices import Device

Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
type Operations = Iterator[cirq.Operation]
type IndexedOperations = Iterator[tuple[int, cirq.Operation]]


@dataclasses.dataclass(frozen=True)
class NoiseContext:
    """The device that a source acts on, and the factor on its probabilities, rates and angles."""

    device: Device
    scale: float

    def list_couplers(self, qubits: Iterable[cirq.Qid]) -> list[list[cirq.Qid]]:
        """Returns the device's couplers between `qubits`, sorted."""
        return sorted(map(sorted, self.device.graph.subgraph(qubits).edges))


class NoiseSource(ConfigModel):
    """The base class of noise sources. A subclass overrides the hooks that it needs."""

    IDENTITY_TEMPLATE: ClassVar[str]

    @property
    def identity(self) -> str:
        """The text that identifies this source in stored fingerprints. It must not change."""
        return self.IDENTITY_TEMPLATE.format(self)

    def check_device(self, device: Device) -> None:
        """Raises ValueError if this source cannot act on `device`."""

    def generate_gate_noise(self, operation: cirq.Operation, context: NoiseContext) -> Operations:
        """Yields the operations to apply after the gate `operation`."""
        return iter(())

    def generate_time_noise(
        self, qubits: Sequence[cirq.Qid], duration_ns: float, context: NoiseContext
    ) -> Operations:
        """Yields the operations to apply to `qubits` after a moment of `duration_ns`."""
        return iter(())

    def generate_readout_noise(self, qubit: cirq.Qid, context: NoiseContext) -> Operations:
        """Yields the operations to apply before `qubit` is measured."""
        return iter(())

    def generate_circuit_noise(
        self, moments: Sequence[cirq.Moment], context: NoiseContext
    ) -> IndexedOperations:
        """Yields noise that depends on several gates, with the index of the moment it precedes."""
        return iter(())


class Depolarizing(NoiseSource):
    """The total probability of a Pauli error after each gate."""

    IDENTITY_TEMPLATE = "Depolarizing(one_qubit={0.one_qubit!r}, two_qubit={0.two_qubit!r})"

    one_qubit: Probability = 0.0
    two_qubit: Probability = 0.0

    def generate_gate_noise(self, operation: cirq.Operation, context: NoiseContext) -> Operations:
        pauli_error = self.one_qubit if len(operation.qubits) == 1 else self.two_qubit
        return generate_depolarization(operation.qubits, pauli_error * context.scale)


class Relaxation(NoiseSource):
    """T1 and T2 decay, in microseconds. Without `t2_us` there is no pure dephasing."""

    IDENTITY_TEMPLATE = "Relaxation(t1_us={0.t1_us!r}, t2_us={0.t2_us!r})"

    t1_us: pydantic.PositiveFloat | None = None
    t2_us: pydantic.PositiveFloat | None = None

    @pydantic.model_validator(mode="after")
    def _check_t2_bound(self) -> Self:
        if self.t1_us and self.t2_us and self.t2_us > 2 * self.t1_us:
            raise ValueError(f"t2_us={self.t2_us:g} must be at most twice t1_us={self.t1_us:g}.")
        return self

    def generate_time_noise(
        self, qubits: Sequence[cirq.Qid], duration_ns: float, context: NoiseContext
    ) -> Operations:
        duration_us = context.scale * duration_ns / 1000
        t1_exponent = duration_us / self.t1_us if self.t1_us else 0.0
        tphi_exponent = duration_us / self.t2_us - t1_exponent / 2 if self.t2_us else 0.0
        for qubit in qubits:
            yield from generate_amplitude_damping(qubit, t1_exponent)
            yield from generate_phase_damping(qubit, tphi_exponent)


class Readout(NoiseSource):
    """The probabilities of measuring 1 for |0> and 0 for |1>."""

    IDENTITY_TEMPLATE = "Readout(zero_as_one={0.zero_as_one!r}, one_as_zero={0.one_as_zero!r})"

    zero_as_one: Probability = 0.0
    one_as_zero: Probability = 0.0

    def generate_readout_noise(self, qubit: cirq.Qid, context: NoiseContext) -> Operations:
        return generate_readout_error(
            qubit, self.zero_as_one * context.scale, self.one_as_zero * context.scale
        )


class Drift(NoiseSource):
    """Gate and readout errors that vary from job to job. The parameters are their means.

    `correlation_jobs` is the correlation time of the variation. `DeviceNoise` draws each job's
    factor on this source.
    """

    IDENTITY_TEMPLATE = (
        "Drift(two_qubit={0.two_qubit!r}, readout={0.readout!r}, "
        "correlation_jobs={0.correlation_jobs!r})"
    )

    two_qubit: Probability = 0.0
    readout: Probability = 0.0
    correlation_jobs: pydantic.PositiveFloat = 3.0

    def generate_gate_noise(self, operation: cirq.Operation, context: NoiseContext) -> Operations:
        if len(operation.qubits) == 2:
            yield from generate_depolarization(operation.qubits, self.two_qubit * context.scale)

    def generate_readout_noise(self, qubit: cirq.Qid, context: NoiseContext) -> Operations:
        error = self.readout * context.scale
        return generate_readout_error(qubit, error, error)


class OverRotation(NoiseSource):
    """The relative error of each gate's rotation angle. Virtual Z rotations are exact."""

    IDENTITY_TEMPLATE = "OverRotation(one_qubit={0.one_qubit!r}, two_qubit={0.two_qubit!r})"

    one_qubit: float = 0.0
    two_qubit: float = 0.0

    def generate_gate_noise(self, operation: cirq.Operation, context: NoiseContext) -> Operations:
        gate: Any = operation.gate
        fraction = self.one_qubit if len(operation.qubits) == 1 else self.two_qubit
        if fraction and isinstance(gate, cirq.PhasedXZGate):
            yield cirq.PhasedXZGate(
                x_exponent=gate.x_exponent * (fraction * context.scale),
                axis_phase_exponent=gate.axis_phase_exponent + gate.z_exponent,
                z_exponent=0,
            ).on(*operation.qubits)
        elif fraction:
            yield (gate ** (fraction * context.scale)).on(*operation.qubits)


class ResidualZZ(NoiseSource):
    """A detuning of |11> by `khz` on every coupler between the circuit's qubits."""

    IDENTITY_TEMPLATE = "ResidualZZ(khz={0.khz!r})"

    khz: float

    def generate_time_noise(
        self, qubits: Sequence[cirq.Qid], duration_ns: float, context: NoiseContext
    ) -> Operations:
        cycles = context.scale * self.khz * duration_ns * 1e-6
        for coupler in context.list_couplers(qubits):
            yield cirq.CZPowGate(exponent=-2 * cycles).on(*coupler)


def check_scaled_probability(name: str, qubits: object, probability: float) -> None:
    if probability > 1:
        raise ValueError(
            f"The scaled {name} on {qubits} is {probability:.3g}, but must be <= 1. "
            "Decrease the noise scale."
        )


def generate_depolarization(qubits: Sequence[cirq.Qid], pauli_error: float) -> Operations:
    check_scaled_probability("Pauli error", qubits, pauli_error)
    if pauli_error > 0:
        yield cirq.depolarize(pauli_error, len(qubits)).on(*qubits)


def generate_amplitude_damping(qubit: cirq.Qid, exponent: float) -> Operations:
    """Yields the decay channel for `exponent` = duration / T1."""
    if exponent > 0:
        yield cirq.amplitude_damp(-math.expm1(-exponent)).on(qubit)


def generate_phase_damping(qubit: cirq.Qid, exponent: float) -> Operations:
    """Yields the dephasing channel for `exponent` = duration / Tphi."""
    if exponent > 0:
        yield cirq.phase_damp(-math.expm1(-2 * exponent)).on(qubit)


def generate_readout_error(qubit: cirq.Qid, zero_as_one: float, one_as_zero: float) -> Operations:
    total_error = zero_as_one + one_as_zero
    if total_error > 1:
        raise ValueError(
            f"zero_as_one + one_as_zero = {total_error:.3g} for {qubit}, but must be <= 1. "
            "Decrease the noise scale, or use other qubits."
        )
    if total_error > 0:
        yield cirq.generalized_amplitude_damp(one_as_zero / total_error, total_error).on(qubit)
