"""`make_sampler`: creates a simulator or the emulator's sampler by name."""

from typing import Any, Literal, get_args

import cirq
import numpy as np
from cirq_google.engine import SimulatedLocalProcessor

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.backends.quantum_engine.emulator import EngineEmulator
from gqsim_cirq.backends.quantum_engine.emulator_sampler import EmulatorSampler
from gqsim_cirq.devices import Device
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.simulator.drift import has_drift
from gqsim_cirq.simulator.sampler import BatchSimulator

SamplerName = Literal["batch", "qsim", "density-matrix", "qvm", "rehearsal"]
GOOGLE_DEVICE_SAMPLERS = ("qvm", "rehearsal")


def make_sampler(
    name: SamplerName = "batch",
    *,
    noise: Noise | cirq.NOISE_MODEL_LIKE = None,
    device: Device | None = None,
    seed: int | np.random.SeedSequence | np.random.Generator | None = None,
) -> cirq.Sampler:
    """Creates a simulator by name. Reuse it for a whole run: a new one restarts from its seed.

    Args:
        name: "batch" is `BatchSimulator`, "qsim" is Google's qsim, "density-matrix" is Cirq's
            simulator, and "qvm" is Google's Quantum Virtual Machine, which validates circuits
            against the device. "rehearsal" is the Quantum Engine client with a local emulator as
            its server. For a real processor, use `Backend`.
        noise: A `Noise`, which requires `device`, or a Cirq noise model. None means no noise.
        device: The device that the noise acts on and that the virtual machine models.
        seed: Anything that `np.random.default_rng` accepts. Equal seeds give equal shots.

    Returns:
        The sampler.

    Raises:
        ValueError: `name` is unknown, or `device` does not suit `name` or `noise`.
    """
    check_choice("sampler", name, get_args(SamplerName))
    target: Any = device or getattr(noise, "device", None)
    if name in GOOGLE_DEVICE_SAMPLERS and (target is None or target.google is None):
        raise ValueError(
            f"sampler={name!r} requires a Google device (willow_pink, weber or rainbow), but "
            f"device={target!r}."
        )
    if name != "batch" and isinstance(seed, np.random.Generator | np.random.RandomState):
        seed = int.from_bytes(seed.bytes(16))
    if name == "rehearsal":
        return EmulatorSampler(EngineEmulator(target, noise, seed=seed))  # type: ignore[arg-type]
    if isinstance(noise, Noise):
        if target is None:
            raise ValueError("noise is a gq.Noise, which requires device=gq.Device.load(...).")
        noise = noise.model(target) if noise.is_nonzero else None
    if name == "batch":
        return BatchSimulator(noise, seed=seed)
    if has_drift(noise):
        raise ValueError(
            f"noise has a drift source, but sampler={name!r} applies the same noise to every job. "
            'Use sampler="batch" or "rehearsal".'
        )
    # Cirq and qsim accept only 32-bit integers as seeds.
    random_state = np.random.RandomState(np.random.MT19937(seed))  # type: ignore[arg-type]
    if name == "density-matrix":
        return cirq.DensityMatrixSimulator(noise=noise, dtype=np.complex128, seed=random_state)
    simulator = _create_qsim_simulator(noise, random_state)
    if name == "qsim":
        return simulator
    processor = SimulatedLocalProcessor(
        processor_id=target.name, sampler=simulator, device=target.google
    )
    return processor.get_sampler()


def _create_qsim_simulator(
    noise: cirq.NOISE_MODEL_LIKE, seed: np.random.RandomState
) -> cirq.Sampler:
    try:
        import qsimcirq
    except ImportError:
        raise ValueError(
            'qsimcirq is not installed, and has no build for Linux on Arm. Use sampler="batch".'
        ) from None
    return qsimcirq.QSimSimulator(noise=noise, seed=seed)
