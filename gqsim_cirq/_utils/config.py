"""Finds, reads and validates the TOML configuration of devices, noise and experiments."""

import contextlib
import functools
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import pydantic

from gqsim_cirq._utils.argument_checks import format_suggestion

ConfigKind = Literal["devices", "noise", "experiments"]
MAX_CONFIG_BYTES = 2**20
MAX_CONFIG_DEPTH = 32
_PACKAGE_DIRECTORY = Path(__file__).parent.parent


class ConfigModel(pydantic.BaseModel):
    """A frozen Pydantic model that rejects non-finite numbers and unknown keys."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {format_suggestion(key, cls.model_fields)}")
        return data


@contextlib.contextmanager
def convert_type_errors() -> Iterator[None]:
    """Re-raises TypeError as ValueError, which Pydantic reports with the name of the field."""
    try:
        yield
    except TypeError as error:
        raise ValueError(str(error)) from None


@functools.cache
def list_builtin_configs(kind: ConfigKind) -> Mapping[str, Path]:
    """Returns the path of each built-in configuration of `kind`, by name."""
    # A wheel has the files inside the package, and a checkout has them at its top level.
    wheel_directory = _PACKAGE_DIRECTORY / "shipped"
    directory = wheel_directory if wheel_directory.is_dir() else _PACKAGE_DIRECTORY.parent
    return {path.stem: path for path in sorted((directory / kind).glob("*.toml"))}


def find_config(kind: ConfigKind, name: str | os.PathLike[str]) -> Path:
    """Returns the file for `name`, which is a built-in name or a path."""
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"Expected a path or a name of the built-in {kind}, not {name!r}.")
    builtin_paths = list_builtin_configs(kind)
    if isinstance(name, str) and name in builtin_paths:
        return builtin_paths[name]
    if Path(name).is_file():
        return Path(name)
    raise ValueError(
        f"{os.fspath(name)!r} is neither a file nor a name among the built-in {kind}. "
        f"{format_suggestion(Path(name).stem, builtin_paths)}"
    )


def read_config(path: Path) -> dict[str, Any]:
    """Parses a TOML file.

    Raises:
        ValueError: The file is empty, is not TOML in UTF-8, or exceeds the size or depth limit.
    """
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise ValueError(f"{path} is larger than 1 MB, the limit for a configuration file.")
    depth_message = f"{path} nests arrays or tables deeper than the limit of {MAX_CONFIG_DEPTH}."
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. TOML requires UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise ValueError(depth_message) from None
    if _exceeds_depth(content, MAX_CONFIG_DEPTH):
        raise ValueError(depth_message)
    if not content:
        raise ValueError(
            f"{path} is empty. To start from a built-in file: gqsim list NAME --copy FILE"
        )
    return content


def validate_config[T: pydantic.BaseModel](
    model_class: type[T], data: Mapping[str, Any], origin: object
) -> T:
    """Returns `data` as a `model_class`, or raises ValueError with `origin` and each bad key."""
    try:
        return model_class.model_validate(data)
    except pydantic.ValidationError as error:
        messages = []
        for detail in error.errors():
            key = ".".join(map(str, detail["loc"]))
            message = detail["msg"].removeprefix("Value error, ")
            messages.append(f"{key}: {message}" if key else message)
        raise ValueError(f"{origin}: {'; '.join(messages)}") from None
    except TypeError as error:
        raise ValueError(f"{origin}: {error}") from None


def _exceeds_depth(value: object, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(child, max_depth - 1) for child in children)
