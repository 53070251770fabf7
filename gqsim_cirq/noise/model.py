"""The `cirq.NoiseModel` that applies noise sources to native circuits and rejects all others."""

import collections
import math
from collections.abc import Iterable, Iterator, Sequence

import cirq
import cirq_google
import numpy as np
from scipy import special

from gqsim_cirq.devices import ONE_QUBIT_GATES, TWO_QUBIT_GATES, Device
from gqsim_cirq.noise.correlated import Leakage
from gqsim_cirq.noise.sources import Drift, NoiseContext, NoiseSource
from gqsim_cirq.simulator.drift import DriftingNoiseModel

_COMPILE_HINT = "Compile it first, with gq.compile_for(model, device)."
# Each factor on a drift source needs its own simulation plan, so there are few. Their mean is 1.
_DRIFT_FACTORS = (0.0, 0.5, 1.0, 1.5, 2.0)


class DeviceNoise(DriftingNoiseModel):
    """Follows each moment with its gates' errors, then every qubit's decay over its duration.

    Unlike Google's model, it raises ValueError on a gate that it has no noise for.

    Args:
        device: The device that circuits must be native to.
        scaled_sources: Each source with its scale.
        cirq_model: A further Cirq noise model, applied to each moment before the sources.
    """

    def __init__(
        self,
        device: Device,
        scaled_sources: Iterable[tuple[NoiseSource, float]],
        cirq_model: cirq.NoiseModel = cirq.NO_NOISE,
    ) -> None:
        self.device, self._cirq_model = device, cirq_model
        self._terms = [
            (source, NoiseContext(device, scale)) for source, scale in scaled_sources if scale
        ]
        gate_names = device.calibrated_gates or [device.gate]
        self._two_qubit_gates = [TWO_QUBIT_GATES[name] for name in gate_names]
        self._one_qubit_gate_type = ONE_QUBIT_GATES[device.one_qubit_gate]
        self._drift_sources = [source for source, _ in self._terms if isinstance(source, Drift)]
        self._job_models: dict[float, DeviceNoise] = {1.0: self}

    def __repr__(self) -> str:
        return self._format_terms()

    @property
    def identity(self) -> str:
        """The sources, gate times and calibration, as digested in stored fingerprints."""
        return self._format_terms() + self.device.calibration_identity

    def _format_terms(self) -> str:
        """Returns the first part of `identity`, so the format must not change."""
        terms = [f"{context.scale:g} x {source.identity}" for source, context in self._terms]
        if self._cirq_model != cirq.NO_NOISE:
            terms.append(repr(self._cirq_model))
        return f"<DeviceNoise on {self.device.name}: {', '.join(terms) or 'none'}>"

    def noisy_moments(
        self, moments: Iterable[cirq.Moment], system_qubits: Sequence[cirq.Qid]
    ) -> Sequence[cirq.OP_TREE]:
        moments = list(moments)
        # This validates the gates, so it precedes the sources that read the whole circuit.
        noisy_moments = [
            list(self._add_noise(moment, system_qubits, is_last=index == len(moments) - 1))
            for index, moment in enumerate(moments)
        ]
        operations_by_index = collections.defaultdict(list)
        for source, context in self._terms:
            for index, operation in source.generate_circuit_noise(moments, context):
                operations_by_index[index].append(operation)
        for index, operations in operations_by_index.items():
            noisy_moments[index][:0] = _pack_moments([operations])
        return noisy_moments

    def _measurement_key_objs_(self) -> frozenset[cirq.MeasurementKey]:
        """Makes Cirq's simulators pass the gates and measurements together, as `Leakage` needs."""
        has_leakage = any(isinstance(source, Leakage) for source, _ in self._terms)
        return frozenset([cirq.MeasurementKey("leakage")] if has_leakage else [])

    @property
    def has_drift(self) -> bool:
        return bool(self._drift_sources)

    def draw_job_noise(
        self, state: float | None, rng: np.random.Generator
    ) -> tuple[DeviceNoise, float]:
        """Advances a standard normal AR(1) process, whose quintile selects the drift factor."""
        innovation = rng.normal()
        if state is None:
            state = innovation
        else:
            correlation = math.exp(-1 / self._drift_sources[0].correlation_jobs)
            state = correlation * state + math.sqrt(1 - correlation**2) * innovation
        level_count = len(_DRIFT_FACTORS)
        factor = _DRIFT_FACTORS[min(int(level_count * special.ndtr(state)), level_count - 1)]
        if factor not in self._job_models:
            scaled_sources = [
                (source, context.scale * (factor if isinstance(source, Drift) else 1))
                for source, context in self._terms
            ]
            self._job_models[factor] = DeviceNoise(self.device, scaled_sources, self._cirq_model)
        return self._job_models[factor], state

    def _add_noise(
        self, moment: cirq.Moment, qubits: Sequence[cirq.Qid], *, is_last: bool
    ) -> Iterator[cirq.OP_TREE]:
        gates = [operation for operation in moment if self._is_physical_gate(operation)]
        measured_qubits = [q for op in moment if cirq.is_measurement(op) for q in op.qubits]
        for source, context in self._terms:
            yield from _pack_moments(
                source.generate_readout_noise(qubit, context) for qubit in measured_qubits
            )
        yield self._cirq_model.noisy_moment(moment, qubits)
        for source, context in self._terms:
            yield from _pack_moments(source.generate_gate_noise(gate, context) for gate in gates)
        # Noise after the final measurement has no effect, but forces shot-by-shot simulation.
        if (duration_ns := self.device.get_moment_duration_ns(moment)) and not (
            is_last and measured_qubits
        ):
            unmeasured_qubits = [qubit for qubit in qubits if qubit not in measured_qubits]
            for source, context in self._terms:
                yield from _pack_moments(
                    [source.generate_time_noise(unmeasured_qubits, duration_ns, context)]
                )

    def _is_physical_gate(self, operation: cirq.Operation) -> bool:
        """Returns whether `operation` gets gate noise. Raises ValueError if it is not native."""
        try:
            self.device.validate_qubits(operation)
        except ValueError as error:
            raise ValueError(
                f"The circuit is not valid on the noise model's device: {error} {_COMPILE_HINT}"
            ) from None
        gate = operation.gate
        is_virtual = (
            isinstance(gate, cirq.ZPowGate) and cirq_google.PhysicalZTag() not in operation.tags
        )
        if is_virtual or isinstance(gate, cirq.MeasurementGate | cirq.WaitGate):
            return False
        if isinstance(gate, self._one_qubit_gate_type) or any(
            type(gate) is type(native_gate) and gate == native_gate
            for native_gate in self._two_qubit_gates
        ):
            return True
        raise ValueError(
            f"The noise of {self.device.name} does not cover {operation}: it covers "
            f"{self._one_qubit_gate_type.__name__}, {', '.join(map(str, self._two_qubit_gates))}, "
            f"Z rotations and measurement. {_COMPILE_HINT}"
        )


def _pack_moments(groups: Iterable[Iterable[cirq.Operation]]) -> Sequence[cirq.Moment]:
    operations = [operation for group in groups for operation in group]
    return cirq.Circuit(operations).moments if operations else []


def check_noise_coverage(noise: object, circuit: cirq.AbstractCircuit) -> None:
    """Raises ValueError if `noise` is one of Cirq's device models and misses a gate of `circuit`.

    Those models look up noise by gate class and qubits, and silently skip a missing entry.
    """
    if isinstance(noise, cirq.NoiseModelFromNoiseProperties):
        models = noise.noise_models
    elif isinstance(noise, cirq.devices.ThermalNoiseModel):
        models = [noise]
    else:
        return
    covered_types = tuple(
        {
            key.gate_type
            for model in models
            if isinstance(model, cirq.devices.InsertionNoiseModel)
            for key in model.ops_added
        }
    )
    thermal_models = [m for m in models if isinstance(m, cirq.devices.ThermalNoiseModel)]
    for operation in circuit.all_operations():
        has_thermal_noise = all(
            isinstance(operation.gate, tuple(model.gate_durations_ns))
            and model.rate_matrix_GHz.keys() >= set(operation.qubits)
            for model in thermal_models
        )
        is_entangling = len(operation.qubits) > 1 and not cirq.is_measurement(operation)
        lacks_gate_noise = covered_types and not isinstance(operation.gate, covered_types)
        if not has_thermal_noise or (is_entangling and lacks_gate_noise):
            raise ValueError(
                f"The sampler's noise model has no entry for {operation}, and would omit its "
                f"noise. The circuit must be native to that model's device. {_COMPILE_HINT}"
            )
