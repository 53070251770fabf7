"""`gqsim reproduce`: recomputes the papers' figures and tests their claims."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gqsim_cirq.cli.backend import EXACT_DRY_RUN_MESSAGE, add_backend_options, open_command_session

if TYPE_CHECKING:
    from gqsim_cirq.backends.backend import Backend


@click.command("reproduce")
@click.argument("figure_names", nargs=-1, metavar="[FIGURE]...")
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="results/reproduce",
    show_default=True,
    help="The output directory for the report.",
)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory of feature files for the tutorial, such as X.csv and Y.csv.",
)
@click.option(
    "--shots",
    type=float,
    metavar="N",
    help="Shots per pair. The default is exact values, or 100 if the sampler has none.",
)
@click.option("--budget", type=float, metavar="N", help="Total shots per training (default 1e6).")
@click.option("--mitigation", metavar="NAME", help="A method such as auto, readout or rescale.")
@click.option(
    "--seed", type=int, default=0, show_default=True, help="The seed of the data and weights."
)
@click.option(
    "--seeds",
    "seed_count",
    type=int,
    default=20,
    show_default=True,
    help="The number of seeds for Figs 10 and 12 to 14.",
)
@click.option(
    "--workers",
    "worker_count",
    type=int,
    help="Worker processes for Figs 12 to 14. The default is one per core.",
)
@add_backend_options
def command(
    figure_names: tuple[str, ...], worker_count: int | None, backend: Backend, **options: Any
) -> None:
    """Reproduce the papers' figures, and test their claims.

    FIGURE is 5 to 14 of the GQSim paper, or tutorial. The default is all of them.
    """
    from gqsim_cirq.backends.usage import check_shot_limit
    from gqsim_cirq.paper.report import format_figure_label, write_reproduction_report
    from gqsim_cirq.paper.reproduction import Reproduction

    reproduction = Reproduction(figure_names, backend, **options)
    if backend.dry_run:
        has_shots = reproduction.shots is not None
        click.echo(
            f"Dry run: at most {reproduction.max_usage}." if has_shots else EXACT_DRY_RUN_MESSAGE
        )
    if backend.max_shots is not None:
        check_shot_limit(backend.max_shots, reproduction.max_usage.shots)
    if backend.dry_run:
        return
    results = {}
    with open_command_session(reproduction.figure_backend, seed=reproduction.seed) as session:
        for name, result in reproduction.compute_figures(session):
            click.echo(f"Computed {format_figure_label(name)}", err=True)
            results[name] = result
    study_results = reproduction.run_studies(worker_count)
    click.echo(f"\n{write_reproduction_report(reproduction, results | study_results)}")
    if any(len(result.failed) for result in study_results.values()):
        raise SystemExit(1)
