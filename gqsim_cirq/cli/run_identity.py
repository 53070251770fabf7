"""The identity of a command's run, by which a rerun finds its default recording."""

import re
from pathlib import Path
from typing import Any, TypeGuard

import click
from click.core import ParameterSource

from gqsim_cirq._utils.digest import compute_digest

# These options do not change which circuits run, or the sampler's fingerprint covers them.
_NON_IDENTIFYING_FLAGS = {
    *("--out", "--workers", "--top", "--tolerance", "--expect"),
    *("--sampler", "--noise", "--noise-scale", "--processor", "--project", "--config"),
    *("--record", "--rerun"),
    *("--max-shots", "--max-circuits-per-job", "--max-shots-per-job", "--timeout", "--dry-run"),
}
_NUMBER_PATTERN = re.compile(rb"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")

# Release 0.3.0 named a default directory by a digest of these parameter names and values.
# Each command has the names of its positional arguments, then its option flags.
_VERSION_1_PARAMETERS = {
    "fit": "data --label --order --readout --right --right-label --pairs --edges --directed "
    "--tied --id --ignore --holdout --seed --qubits --layers --method --m --shots --budget "
    "--mitigation --optimizer --steps --header --decimal",
    "predict": "path data --right --pairs --top --shots --exact --mitigation --seed --header "
    "--decimal",
    "validate": "model data --pairs --shots --mitigation --expect --tolerance --seed --header "
    "--decimal",
    "reproduce": "figures --data --shots --budget --mitigation --seed --seeds",
}
_VERSION_1_BACKEND_FLAGS = (
    "--sampler --device --noise --noise-scale --processor --project --config --record"
)
_VERSION_1_DEFAULTS: dict[str, dict[str, Any]] = {
    "fit": {"--directed": False, "--ignore": (), "--holdout": 0.2, "--seed": 0},
    "predict": {"--exact": False, "--seed": 0},
    "validate": {
        "--pairs": 1000,
        "--shots": 1000,
        "--mitigation": "auto",
        "--tolerance": 0.0,
        "--seed": 0,
    },
    "reproduce": {"figures": (), "--seed": 0, "--seeds": 20},
}
_VERSION_1_FLOAT_FLAGS = ("--shots", "--budget")


def get_request(context: click.Context, backend_name: str) -> tuple[Any, ...]:
    """Returns what determines the command's circuits, for `SamplerAdapter.identify_request`."""
    # A processor's own device replaces --device.
    ignored_flags = _NON_IDENTIFYING_FLAGS | ({"--device"} if backend_name == "engine" else set())
    inputs = {}
    for key, name in _get_parameter_names(context).items():
        value = context.params[name]
        is_sampler_function = key == "--sampler" and ":" in (value or "")
        # An unset option is omitted, so that adding one does not change the identity of a run.
        is_default = context.get_parameter_source(name) is ParameterSource.DEFAULT
        is_unset = is_default and (value is None or value is False or value == ())
        if is_unset or (key in ignored_flags and not is_sampler_function):
            continue
        if isinstance(value, Path):
            value = _read_file_content(value) if value.is_file() else str(value)
        inputs[key] = value
    return f"gqsim {context.command.name}", inputs


def get_version_1_key(context: click.Context) -> str:
    """Returns the text that release 0.3.0 digested for this command's default directory."""
    command = str(context.command.name)
    names, defaults = _get_parameter_names(context), _VERSION_1_DEFAULTS.get(command, {})
    entries = []
    parameters = f"{_VERSION_1_PARAMETERS.get(command, '')} {_VERSION_1_BACKEND_FLAGS}".split()
    for index, parameter in enumerate(parameters):
        name = names.get(parameter if parameter.startswith("--") else str(index))
        value = defaults.get(parameter)
        if name and context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            value = context.params[name]
        if parameter in _VERSION_1_FLOAT_FLAGS and isinstance(value, int):
            value = float(value)
        stored_name = (
            "id_column" if parameter == "--id" else parameter.removeprefix("--").replace("-", "_")
        )
        text = compute_digest(value.read_bytes(), 64) if _is_file(value) else str(value)
        entries.append((stored_name, text))
    return f"{command} {sorted(entries)}"


def _get_parameter_names(context: click.Context) -> dict[str, str]:
    """Maps each option's longest flag, and each argument's position, to its Click name."""
    parameters = [p for p in context.command.params if p.name in context.params]
    arguments = [p for p in parameters if isinstance(p, click.Argument)]
    return {
        str(arguments.index(p)) if p in arguments else max(p.opts, key=len): str(p.name)
        for p in parameters
    }


def _is_file(value: object) -> TypeGuard[Path]:
    return isinstance(value, Path) and value.is_file()


def _read_file_content(path: Path) -> tuple[bytes, Any]:
    """Returns the nonblank lines without their numbers, and the numbers as an array."""
    import numpy as np

    content = b"\n".join(line for line in path.read_bytes().splitlines() if line.strip())
    numbers = np.fromiter((float(match[0]) for match in _NUMBER_PATTERN.finditer(content)), float)
    return _NUMBER_PATTERN.sub(b"0", content), numbers
