"""`gqsim report`: writes the page, figures and tables of a study from its log."""

from pathlib import Path

import click

_DIRECTORY = click.Path(file_okay=False, path_type=Path)


@click.command("report")
@click.argument("directories", nargs=-1, required=True, type=_DIRECTORY)
@click.option(
    "--out", "output_directory", type=_DIRECTORY, help="Merge the logs into this directory."
)
@click.option("--target", type=float, help="The target value of the first measure.")
@click.option(
    "--all",
    "include_superseded",
    is_flag=True,
    help="Include the tasks of earlier definitions of the study.",
)
def command(
    directories: tuple[Path, ...],
    output_directory: Path | None,
    target: float | None,
    include_superseded: bool,
) -> None:
    """Report a study from its log, or merge several logs.

    Writes report.html, results.csv, summary.csv, and each figure as PNG and PDF.
    """
    from gqsim_cirq.paper.verdicts.report import write_report
    from gqsim_cirq.studies.log import merge_logs

    if output_directory is not None:
        merge_logs(directories, output_directory)
    elif len(directories) > 1:
        raise click.UsageError(f"--out is required to merge {len(directories)} directories.")
    directory = output_directory or directories[0]
    click.echo(write_report(directory, target=target, everything=include_superseded))
