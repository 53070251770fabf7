"""Introspection of samplers: their stored fingerprint, job limits and random generators."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import cirq
import cirq_google
import numpy as np
from cirq_google.engine import AbstractProcessor

from gqsim_cirq._utils.digest import compute_digest
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import DEFAULT_JOB_LIMITS
from gqsim_cirq.backends.vendors import ONE_CIRCUIT_LIMITS, get_vendor_target, submits_each_circuit
from gqsim_cirq.noise.model import DeviceNoise
from gqsim_cirq.simulator.sampler import BatchSimulator

# Recordings and checkpoints store these strings, so they must never change.
BATCH_SIMULATOR_NAME = "gqsim_cirq.BatchSimulator"
NO_NOISE_NAME = "no noise"


class Wrapper:
    """Marks a sampler of this package that delegates to `sampler`."""

    sampler: cirq.Sampler | None


def unwrap_sampler(sampler: Any) -> list[Any]:
    """Returns `sampler` and the samplers inside this package's wrappers, outermost first."""
    layers = [sampler]
    while isinstance(layers[-1], Wrapper) and layers[-1].sampler is not None:
        layers.append(layers[-1].sampler)
    return layers


def get_sampler_fingerprint(sampler: cirq.Sampler) -> str:
    """Returns a processor and configuration, or a class and noise, but no seed or credential.

    A sampler can state its fingerprint in the string attribute `source`.
    """
    for layer in unwrap_sampler(sampler):
        if source := _get_source(layer):
            return source
    return ", ".join(map(_describe_component, _list_components(layer)))


def identifies_target(sampler: cirq.Sampler) -> bool:
    """Returns whether `sampler` is or contains a simulator, a processor, or a `source`."""
    return any(
        _get_source(component)
        or isinstance(component, BatchSimulator | cirq.SimulatesSamples | AbstractProcessor)
        for component in _list_components(sampler)
    )


def get_sampler_target(sampler: cirq.Sampler | None) -> str:
    """Returns the targets of the IonQ and AQT samplers in `sampler`, or "" if it has none."""
    return ", ".join(filter(None, map(get_vendor_target, _list_components(sampler))))


def get_job_limits(sampler: cirq.Sampler | None) -> JobLimits:
    """Returns the `limits` of the outermost layer of `sampler` that has them."""
    for layer in unwrap_sampler(sampler):
        if isinstance(limits := getattr(layer, "limits", None), JobLimits):
            return limits
    return ONE_CIRCUIT_LIMITS if submits_each_circuit(layer) else DEFAULT_JOB_LIMITS


def describe_noise(noise: cirq.NoiseModel) -> str:
    """Returns a name and a digest that are equal for equal noise, in any process."""
    if noise == cirq.NO_NOISE:
        return NO_NOISE_NAME
    if isinstance(noise, DeviceNoise):
        name, details = f"noise of {noise.device.name}", noise.identity
    else:
        name = type(noise).__name__
        try:
            details = repr(_sort_mappings(json.loads(cirq.to_json(noise))))
        except TypeError, ValueError:
            details = repr(noise if type(noise).__repr__ is not object.__repr__ else vars(noise))
    return f"{name} #{compute_digest(re.sub(r' at 0x[0-9a-fA-F]+', '', details).encode(), 8)}"


def get_bit_generators(sampler: cirq.Sampler | None) -> list[Any]:
    """Returns the NumPy bit generators of all simulators in `sampler`.

    Cirq, qsim and user classes have no common accessor, so their attributes are searched.
    """
    return [
        value.bit_generator if isinstance(value, np.random.Generator) else value._bit_generator
        for component in _list_components(unwrap_sampler(sampler)[-1])
        for value in _list_attributes(component)
        if isinstance(value, np.random.Generator | np.random.RandomState)
    ]


class JobSeeder:
    """Gives each job of a seeded simulator a random stream that depends on the job's name.

    Otherwise a resumed run would restart from the seed, and its first new job would repeat the
    shot noise of the first recorded job.
    """

    def __init__(self, sampler: cirq.Sampler | None) -> None:
        self._sampler = sampler
        self._seeds = [
            generator.random_raw(4).tolist() for generator in get_bit_generators(sampler)
        ]

    @contextlib.contextmanager
    def seed_for_job(self, job_name: str) -> Iterator[None]:
        """Reseeds the generators during the block, and then restores their states."""
        generators = get_bit_generators(self._sampler)
        states = [generator.state for generator in generators]
        for generator, seed in zip(generators, self._seeds, strict=False):
            generator.state = type(generator)([*seed, *job_name.encode()]).state
        try:
            yield
        finally:
            # The caller may share a generator, and must get the same values with or without replay.
            for generator, state in zip(generators, states, strict=True):
                generator.state = state


def _get_source(component: object) -> str:
    source = getattr(component, "source", None)
    return source if isinstance(source, str) else ""


def _list_components(sampler: object) -> list[Any]:
    """Returns `sampler`, and the samplers and processors in its attributes at any depth."""
    components = [sampler]
    for component in components:
        components += [
            value
            for value in _list_attributes(component)
            if isinstance(value, cirq.Sampler | AbstractProcessor)
            and all(value is not listed for listed in components)
        ]
    return components


def _list_attributes(component: object) -> list[Any]:
    properties = [component.rng] if isinstance(component, BatchSimulator) else []
    return [*properties, *getattr(component, "__dict__", {}).values()]


def _describe_component(component: Any) -> str:
    class_name = f"{type(component).__module__.partition('.')[0]}.{type(component).__name__}"
    fields = [BATCH_SIMULATOR_NAME if type(component) is BatchSimulator else class_name]
    fields.append(_get_source(component))
    if isinstance(component, AbstractProcessor):
        fields.append(getattr(component, "processor_id", ""))
    if isinstance(component, cirq_google.ProcessorSampler):
        fields += [component.device_config_name, component.run_name, component.snapshot_id]
    if isinstance(noise := getattr(component, "noise", None), cirq.NoiseModel):
        fields.append(f"with {describe_noise(noise)}")
    return " ".join(filter(None, fields))


def _sort_mappings(value: Any) -> Any:
    """Sorts the mappings in Cirq JSON, which are lists of pairs, sometimes built from sets."""
    if isinstance(value, dict):
        return {key: _sort_mappings(item) for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        is_mapping = all(isinstance(key, str | dict) for key, _ in value)
        return sorted(value, key=repr) if is_mapping else value
    return value
