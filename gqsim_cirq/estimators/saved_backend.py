"""The backend settings that a model file stores."""

from typing import Any, Literal, Self

import pydantic

from gqsim_cirq._utils.config import ConfigModel, list_builtin_configs
from gqsim_cirq.backends.backend import Backend


class SavedBackend(ConfigModel):
    """The simulator of a fit. It has built-in names only, so a file cannot select a processor.

    Attributes:
        other: A description of the settings that have no built-in name.
    """

    sampler: Literal["batch", "qsim", "density-matrix", "qvm"] | None = None
    device: str | None = None
    noise: str | None = None
    shots: pydantic.PositiveInt | None = None
    mitigation: str | None = None
    other: str | None = None

    @pydantic.field_validator("device", "noise")
    @classmethod
    def _check_builtin_name(cls, name: str | None, field: pydantic.ValidationInfo) -> str | None:
        builtin_names = list_builtin_configs("noise" if field.field_name == "noise" else "devices")
        if name is not None and name not in builtin_names:
            raise ValueError(f"{name!r} is not a built-in name")
        return name

    @classmethod
    def from_settings(
        cls, sampler: Any, device: Any, noise: Any, shots: int | None, mitigation: str | None
    ) -> Self:
        """Takes an estimator's parameters. `sampler` may be a `Backend`."""
        if isinstance(sampler, Backend):
            backend = sampler.with_defaults(device=device, noise=noise)
            sampler, device, noise = backend.name, backend.device, backend.noise
            if backend.noise_scale != 1:
                noise = f"{noise} x {backend.noise_scale:g}"
        names, descriptions = {}, []
        for key, value in {"sampler": sampler, "device": device, "noise": noise}.items():
            try:
                names[key] = getattr(cls(**{key: value}), key)
            except ValueError:
                descriptions.append(
                    f"{key} {value if isinstance(value, str) else type(value).__name__}"
                )
        other = ", ".join(descriptions) or None
        return cls(**names, shots=shots, mitigation=mitigation, other=other)
