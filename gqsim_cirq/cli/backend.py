"""The options that select a backend, and the session of a command."""

import contextlib
import functools
import pkgutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gqsim_cirq.cli.run_identity import get_request, get_version_1_key

if TYPE_CHECKING:
    from gqsim_cirq.backends.backend import Backend, Session

EXACT_DRY_RUN_MESSAGE = "Dry run: exact values use no shots. To count shots, pass --shots."
_OPTIONS: dict[str, dict[str, Any]] = {
    "sampler": {
        "metavar": "NAME",
        "help": "batch (the default), qsim, density-matrix, qvm, rehearsal, engine, replay, or "
        "MODULE:FUNCTION for a function that returns a cirq.Sampler.",
    },
    "device": {"metavar": "NAME", "help": "A built-in device or a TOML file to compile for."},
    "noise": {"metavar": "NAME", "help": "A built-in noise model or a TOML file to simulate."},
    "noise_scale": {"type": float, "help": "The factor that multiplies the noise."},
    "processor": {"metavar": "ID", "help": "Run on this real Quantum Engine processor."},
    "project": {"metavar": "ID", "help": "The Google Cloud project, if not the default one."},
    "config": {
        "metavar": "NAME",
        "help": "The processor's device configuration: NAME, NAME@RUN or NAME@snapshot:ID.",
    },
    "record": {
        "type": click.Path(file_okay=False, path_type=Path),
        "help": "Store raw results in this directory, and replay them in a rerun. Hardware and "
        "the emulator always record, by default under ./recordings.",
    },
    "rerun": {
        "type": click.Choice(["replay", "new"]),
        "help": "If a default recording has shots for this command: replay them and submit the "
        "rest, or submit all shots again. An interrupted run resumes without this option.",
    },
    "max_shots": {"type": float, "metavar": "N", "help": "Reject a run that needs more shots."},
    "max_circuits_per_job": {
        "type": float,
        "metavar": "N",
        "help": "The service's limit on the circuits in one job.",
    },
    "max_shots_per_job": {
        "type": float,
        "metavar": "N",
        "help": "The service's limit on the total shots in one job.",
    },
    "timeout": {"type": float, "metavar": "SECONDS", "help": "The longest wait for one job."},
    "dry_run": {
        "is_flag": True,
        "help": "Print the circuits, jobs, shots and device time. Submit and write nothing.",
    },
}


def add_backend_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the backend options to a command, which receives them as one argument, `backend`."""

    @functools.wraps(command)
    def run_with_backend(**arguments: Any) -> Any:
        from gqsim_cirq.backends.backend import Backend

        settings = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
        if ":" in settings.get("sampler", ""):
            settings["sampler"] = _import_sampler(settings["sampler"])
        try:
            backend = Backend(**settings)
        except TypeError as error:
            raise ValueError(str(error)) from None
        return command(backend=backend, **arguments)

    for name, option_settings in reversed(_OPTIONS.items()):
        click.option(f"--{name.replace('_', '-')}", **option_settings)(run_with_backend)
    return run_with_backend


@contextlib.contextmanager
def open_command_session(backend: Backend, *, seed: int | None = None) -> Iterator[Session]:
    """Opens `backend` and prints its usage afterwards. A dry run then exits the command."""
    context = click.get_current_context()
    identity: dict[str, Any] = {}
    if backend.is_remote and backend.record is None:
        identity["request"] = get_request(context, backend.name)
        identity["version_1_key"] = get_version_1_key(context)
    with backend.open(seed=seed, **identity) as session:
        yield session
    if summary := session.summary():
        click.echo(summary, err=not backend.dry_run)
    if backend.dry_run:
        context.exit()


def _import_sampler(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"Cannot import --sampler {name!r}: {error}. Its module must be installed or on "
            "PYTHONPATH."
        ) from error
