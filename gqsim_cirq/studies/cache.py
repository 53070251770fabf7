"""Per-process caches of the devices, noise, models and digests that tasks share.

The simulator caches its plans by the identity of a circuit and a noise model, so reusing the same
objects avoids both compilation and planning.
"""

import functools
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import cirq

from gqsim_cirq._utils.config import ConfigKind, find_config, read_config
from gqsim_cirq._utils.digest import compute_digest, compute_json_digest
from gqsim_cirq.compiler.compiled import compile_for
from gqsim_cirq.compiler.tiling import tile
from gqsim_cirq.devices import Device
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.studies.identity import DIGEST_LENGTH

NO_DEVICE = "none"
_caches: list[Any] = []
_current_load_id = ""


def cache_per_study[F: Callable[..., Any]](function: F) -> F:
    """Adds an LRU cache that is cleared when a study is loaded, since its files may differ."""
    _caches.append(cached_function := functools.lru_cache(maxsize=64)(function))
    return cast(F, cached_function)


def clear_stale_caches(load_id: str) -> None:
    """Clears every cache if it was filled for a different `load_id`."""
    global _current_load_id
    if load_id != _current_load_id:
        _current_load_id = load_id
        for cache in _caches:
            cache.cache_clear()


compile_model = cache_per_study(compile_for)
tile_model = cache_per_study(tile)


@cache_per_study
def load_device(name: str) -> Device | None:
    return None if name == NO_DEVICE else Device.load(name)


@cache_per_study
def load_noise(name: str, scale: float, source: str | None, other_sources_scale: float) -> Noise:
    """Loads noise with `source` multiplied by `scale`. None selects all sources."""
    noise = functools.reduce(operator.add, map(Noise.load, _split_noise_name(name)))
    if source is None:
        return noise.scaled(scale)
    for other_source in set(noise.sources) - {source}:
        noise = noise.scaled(other_sources_scale, other_source)
    return noise.scaled(scale, source)


@cache_per_study
def build_noise_model(noise: Noise, device: Device | None) -> cirq.NoiseModel | None:
    if not noise.is_nonzero:
        return None
    if device is None:
        raise ValueError('noise requires a device, such as "willow_pink", but device = "none".')
    return noise.model(device)


@cache_per_study
def compute_config_digest(kind: ConfigKind, name: str) -> str:
    """Validates a device or noise file, and hashes its content and that of its calibration."""
    if kind == "noise" and len(names := _split_noise_name(name)) > 1:
        digests = [compute_config_digest(kind, part) for part in names]
        return compute_json_digest(digests, DIGEST_LENGTH)
    (Device if kind == "devices" else Noise).load(name)
    path = find_config(kind, name)
    content = read_config(path)
    content.pop("description", None)
    if kind == "devices":
        table, calibration_key = content, "calibration"
    else:
        table, calibration_key = content.get("calibration", {}), "file"
    if calibration_key in table:
        table[calibration_key] = compute_file_digest(str(path.parent / table[calibration_key]))
    return compute_json_digest(content, DIGEST_LENGTH)


def _split_noise_name(name: str) -> list[str]:
    """Splits a sum of built-in names, such as "calibrated+drift". A file's path is absolute."""
    return [name] if Path(name).is_absolute() else name.split("+")


@cache_per_study
def compute_file_digest(path: str) -> str:
    return compute_digest(Path(path).read_bytes(), DIGEST_LENGTH)
