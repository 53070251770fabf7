"""The `gqsim` entry point. Subcommands import the library lazily, to keep `--help` fast."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from gqsim_cirq.cli import (
    compiling,
    features,
    fit,
    listing,
    plan,
    predict,
    report,
    reproduce,
    run,
    validate,
)

_SIGINT_EXIT_STATUS = 128 + signal.SIGINT


class _ErrorReportingGroup(click.Group):
    """Prints errors caused by input or by the environment without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ValueError, TypeError, MemoryError, OSError) as error:
            if ctx.params["traceback"] or isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(str(error) or type(error).__name__) from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Rerun the same command to resume.", err=True)
            ctx.exit(_SIGINT_EXIT_STATUS)


@click.group(cls=_ErrorReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gqsim-cirq")
@click.option("--traceback", is_flag=True, help="Print the Python traceback of an error.")
def main(traceback: bool) -> None:
    """Quantum similarity learning from finite shots, on device-native circuits."""
    # Cirq's modules create so many objects that garbage collection, during import and at exit,
    # takes a third of the run time of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def run_program() -> None:
    """Runs `main`. After Ctrl-C it dies of SIGINT, which alone stops the calling shell's loop."""
    try:
        main()
    except SystemExit as status:
        if status.code == _SIGINT_EXIT_STATUS:
            # Python cleans up, and then kills itself with the signal.
            sys.excepthook = lambda *_: None
            raise KeyboardInterrupt from None
        raise


for _module in (run, report, listing, compiling, plan, fit, predict, validate, reproduce, features):
    main.add_command(_module.command)
