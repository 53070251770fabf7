"""`gqsim run`: runs or resumes a study, and writes its report."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gqsim_cirq.cli.backend import add_backend_options

if TYPE_CHECKING:
    from gqsim_cirq.backends.backend import Backend

# The backend options that are also keys of a study, and override them.
_BACKEND_KEYS = ("sampler", "device", "noise", "noise_scale", "processor")


def _parse_overrides(
    _context: click.Context, _parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not (key and separator):
            raise click.BadParameter(f"expected KEY=VALUE, such as seeds=10, not {assignment!r}.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"] if text else None
        except tomllib.TOMLDecodeError:
            # The shell removes the quotes around strings.
            names = [name.strip() for name in text.strip("[]").split(",")]
            overrides[key] = names if text.startswith("[") else text
        except RecursionError:
            raise click.BadParameter(f"the value of {key} is nested too deeply.") from None
    return overrides


def _parse_shard(
    _context: click.Context, _parameter: click.Parameter, text: str
) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise click.BadParameter(f"expected I/N, such as 3/10, not {text!r}.")
    return int(match[1]), int(match[2])


@click.command("run")
@click.argument("study_name", metavar="STUDY")
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory for the log and the report. Default: results/NAME.",
)
@click.option("--workers", type=int, help="The number of cores to use. Default: all.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the tasks on this Dask scheduler.")
@click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_overrides,
    help="Override a key of the study, as in seeds=10 or 'budget=[1e4,1e5]'. KEY= removes it.",
)
@click.option(
    "--shard", metavar="I/N", default="1/1", callback=_parse_shard, help="Run only shard I of N."
)
@add_backend_options
def command(
    study_name: str,
    output_directory: Path | None,
    workers: int | None,
    scheduler: str | None,
    overrides: dict[str, Any],
    shard: tuple[int, int],
    backend: Backend,
) -> None:
    """Run or resume a study, and report it.

    STUDY is a TOML file or a built-in name, such as quickstart; `gqsim list` shows them all.
    A rerun executes only the tasks that have no result.
    """
    from gqsim_cirq.backends.usage import check_shot_limit
    from gqsim_cirq.paper.verdicts.report import VERDICTS
    from gqsim_cirq.studies.report.report import write_report_files
    from gqsim_cirq.studies.study import Study

    arguments = click.get_current_context().params
    overrides |= {key: getattr(backend, key) for key in _BACKEND_KEYS if arguments[key] is not None}
    study = Study.load(study_name, **overrides)
    output_directory = output_directory or Path("results", Path(study_name).stem)
    if backend.dry_run:
        usage = study.usage(output_directory, shard=shard, access=backend)
        click.echo(f"Dry run: the pending tasks need at most {usage}.")
        check_shot_limit(backend.max_shots, usage.shots)
        return
    results = study.run(
        output_directory, workers=workers, scheduler=scheduler, shard=shard, access=backend
    )
    if shard[1] > 1:
        click.echo(f"When all shards have finished, run: gqsim report {output_directory}")
    else:
        click.echo(f"\n{write_report_files(results, output_directory, VERDICTS)}")
    if len(results.failed):
        raise SystemExit(1)
