"""`Noise`: a list of noise sources that can be added, scaled and applied to any device."""

import copy
import math
import numbers
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, get_args

import cirq
import pydantic

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq._utils.config import ConfigModel, find_config, read_config, validate_config
from gqsim_cirq.devices import Device
from gqsim_cirq.noise import correlated, sources
from gqsim_cirq.noise.calibrated import CalibratedSource, CalibrationComponent
from gqsim_cirq.noise.model import DeviceNoise

type NoiseModelFactory = Callable[[float], cirq.NoiseModel]
"""Maps a noise scale to a Cirq noise model."""


class _CalibrationConfig(ConfigModel):
    depolarizing: pydantic.NonNegativeFloat = 1.0
    coherent: pydantic.NonNegativeFloat = 1.0
    t1: pydantic.NonNegativeFloat = 1.0
    dephasing: pydantic.NonNegativeFloat = 1.0
    readout: pydantic.NonNegativeFloat = 1.0
    file: Path | None = None


class _NoiseConfig(ConfigModel):
    """The schema of a noise file. Sources act in the order of these fields."""

    description: str = ""
    calibration: _CalibrationConfig | None = None
    depolarizing: sources.Depolarizing | None = None
    over_rotation: sources.OverRotation | None = None
    relaxation: sources.Relaxation | None = None
    residual_zz: sources.ResidualZZ | None = None
    readout: sources.Readout | None = None
    drift: sources.Drift | None = None
    crosstalk: correlated.Crosstalk | None = None
    low_frequency_dephasing: correlated.LowFrequencyDephasing | None = None
    leakage: correlated.Leakage | None = None
    correlated_readout: correlated.CorrelatedReadout | None = None


class _NoiseTerm(NamedTuple):
    name: str
    source: sources.NoiseSource | NoiseModelFactory
    scale: float = 1.0


class Noise:
    """A device-independent list of noise sources. `a + b` has the sources of both.

    `Noise(calibration={"readout": 2}, residual_zz={"khz": 50})` is the device's calibration with
    its readout error doubled, plus a residual coupling.

    Args:
        **tables: One dictionary of parameters per source, as in a noise file: `calibration`,
            `depolarizing`, `over_rotation`, `relaxation`, `residual_zz`, `readout`, `drift`,
            `crosstalk`, `low_frequency_dephasing`, `leakage` or `correlated_readout`.

    Raises:
        ValueError: A source or parameter is unknown, or a value is out of range.
    """

    def __init__(self, **tables: Any) -> None:
        config = validate_config(_NoiseConfig, tables, "Noise")
        calibration = config.calibration
        self._calibration_path = calibration.file if calibration else None
        self._terms = [
            _NoiseTerm(
                f"calibration.{component}",
                CalibratedSource(component=component),
                getattr(calibration, component),
            )
            for component in (get_args(CalibrationComponent) if calibration else ())
        ]
        self._terms += [
            _NoiseTerm(name, value)
            for name, value in config
            if isinstance(value, sources.NoiseSource)
        ]

    @classmethod
    def load(cls, name: str | os.PathLike[str]) -> Noise:
        """Loads a noise definition.

        Args:
            name: The name of a built-in definition, or the path of a TOML file.

        Returns:
            The noise at scale 1.

        Raises:
            ValueError: `name` is unknown, or the definition is invalid.
        """
        path = find_config("noise", name)
        noise = cls(**dict(validate_config(_NoiseConfig, read_config(path), path)))
        if noise._calibration_path is not None:
            noise._calibration_path = path.parent / noise._calibration_path
        return noise

    @classmethod
    def from_cirq(cls, model: cirq.NoiseModel | cirq.Gate | NoiseModelFactory) -> Noise:
        """Wraps a Cirq noise model.

        Args:
            model: A noise model, a one-qubit channel, or a function from the noise scale to
                either. Only a function can be scaled by factors other than 0 and 1.

        Returns:
            Noise with one source, named "cirq".

        Raises:
            TypeError: `model` has another type.
        """
        if not (isinstance(model, cirq.NoiseModel) or callable(model)):
            raise TypeError(
                f"model must be a cirq.NoiseModel, a channel or a function, not {model!r}."
            )

        def build_model(scale: float) -> cirq.NoiseModel:
            if not isinstance(model, cirq.NoiseModel | cirq.Gate):
                return cirq.NoiseModel.from_noise_model_like(model(scale))
            if scale != 1:
                raise ValueError(
                    f"{model!r} cannot be scaled by {scale:g}. Pass Noise.from_cirq a function "
                    "from the scale to the model."
                )
            return cirq.NoiseModel.from_noise_model_like(model)

        return cls()._replace_terms([_NoiseTerm("cirq", build_model)])

    def __repr__(self) -> str:
        return self.identity

    def __add__(self, other: Noise) -> Noise:
        if not isinstance(other, Noise):
            return NotImplemented
        path, other_path = self._calibration_path, other._calibration_path
        if path and other_path and path != other_path:
            raise ValueError(f"Cannot combine two calibrations, {path} and {other_path}.")
        if "cirq" in self.sources and "cirq" in other.sources:
            raise ValueError("Cannot combine two Cirq models. Wrap them in one cirq.NoiseModel.")
        return (self if path else other)._replace_terms(self._terms + other._terms)

    @property
    def identity(self) -> str:
        """The source names and scales, without their parameters. The format must not change."""
        terms = [f"{term.name} x {term.scale:g}" for term in self._terms]
        return f"<Noise: {', '.join(terms) or 'none'}>"

    @property
    def sources(self) -> list[str]:
        """The source names that `scaled` and `only` accept."""
        return list(dict.fromkeys(term.name for term in self._terms))

    @property
    def is_nonzero(self) -> bool:
        """Whether any source has a scale above 0."""
        return any(term.scale for term in self._terms)

    def scaled(self, factor: float, source: str | None = None) -> Noise:
        """Multiplies error probabilities, decay rates and coherent error angles.

        Args:
            factor: The multiplier. 0 removes the noise, and 1 leaves it unchanged.
            source: The name in `sources` to scale. By default, all of them.

        Returns:
            A scaled copy.

        Raises:
            TypeError: `factor` is not a number.
            ValueError: `factor` is negative or not finite, or `source` is unknown.
        """
        if not isinstance(factor, numbers.Real):
            raise TypeError(f"The noise scale must be a number, not {factor!r}.")
        if not (math.isfinite(factor) and factor >= 0):
            raise ValueError(f"The noise scale must be finite and not negative, not {factor!r}.")
        if source is not None:
            check_choice("noise source", source, self.sources)
        return self._replace_terms(
            term._replace(scale=term.scale * factor) if source in (None, term.name) else term
            for term in self._terms
        )

    def only(self, source: str) -> Noise:
        """Selects one source.

        Args:
            source: One of `sources`.

        Returns:
            A copy without the other sources.

        Raises:
            ValueError: `source` is unknown.
        """
        check_choice("noise source", source, self.sources)
        return self._replace_terms(term for term in self._terms if term.name == source)

    def model(self, device: Device) -> DeviceNoise:
        """Applies this noise to a device.

        Args:
            device: The source of the qubits, couplers, gate durations and calibration.

        Returns:
            A `cirq.NoiseModel` for circuits compiled for `device`, usable by any Cirq simulator.

        Raises:
            TypeError: `device` is not a `Device`.
            ValueError: A source needs a calibration, and `device` has none.
        """
        if not isinstance(device, Device):
            raise TypeError(
                f"device must be a gq.Device, such as gq.Device.load('weber'), not {device!r}."
            )
        if self._calibration_path is not None:
            device = device.with_calibration(self._calibration_path)
        scaled_sources, cirq_model = [], cirq.NO_NOISE
        for _, source, scale in self._terms:
            if isinstance(source, sources.NoiseSource):
                source.check_device(device)
                scaled_sources.append((source, scale))
            elif scale:
                cirq_model = source(scale)
        return DeviceNoise(device, scaled_sources, cirq_model)

    def _replace_terms(self, terms: Iterable[_NoiseTerm]) -> Noise:
        noise = copy.copy(self)
        noise._terms = list(terms)
        return noise
