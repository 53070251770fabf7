"""`gqsim predict`: a saved model's prediction for each row of a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gqsim_cirq.cli.backend import EXACT_DRY_RUN_MESSAGE, add_backend_options, open_command_session
from gqsim_cirq.cli.inputs import (
    EXISTING_FILE,
    check_output_is_not_input,
    check_output_is_writable,
    get_reading_options,
    print_notes,
    reading_options,
)

if TYPE_CHECKING:
    from gqsim_cirq.backends.backend import Backend


@click.command("predict")
@click.argument("path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("data", type=EXISTING_FILE, required=False)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The CSV file to write. Default: standard output.",
)
@click.option(
    "--right", type=EXISTING_FILE, help="For two tables: candidates to replace the stored ones."
)
@click.option(
    "--pairs", type=EXISTING_FILE, help="For two tables: pairs of a left and a right id to score."
)
@click.option("--top", type=click.IntRange(1), help="For two tables: the matches per row.")
@click.option("--shots", type=float, metavar="N", help="Shots per circuit. Default: the model's.")
@click.option("--exact", is_flag=True, help="Use exact values for a model fitted with shots.")
@click.option("--mitigation", metavar="NAME", help="A method, or 'none'. Default: the model's.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@reading_options
@add_backend_options
def command(
    path: Path,
    data: Path | None,
    out: Path | None,
    shots: float | None,
    exact: bool,
    mitigation: str | None,
    seed: int,
    backend: Backend,
    **options: Any,
) -> None:
    """Print CSV with a column `prediction` and one row for each row of DATA.

    For a graph, DATA contains node pairs or node attributes. Without DATA, the output is the edge
    list of the completed graph. The default backend is the simulator that MODEL was fitted on.
    """
    from gqsim_cirq.datasets.output import format_csv, write_csv
    from gqsim_cirq.estimators.prediction_tables import PredictionRequest
    from gqsim_cirq.estimators.serialization import read_model

    if exact and shots is not None:
        raise click.UsageError("--exact cannot be combined with --shots.")
    check_output_is_not_input(out, path, data, options["right"], options["pairs"])
    check_output_is_writable(out)
    estimator = read_model(path)
    saved = estimator.backend_
    if saved.other and backend.sampler is None and not (backend.processor or backend.noise):
        print_notes([f"The model was fitted on {saved.other}, which the file does not store."])
    if not backend.is_remote:
        backend = backend.with_defaults(sampler=None if exact else saved.sampler, noise=saved.noise)
    backend = backend.with_defaults(device=saved.device)
    if shots is None and not exact:
        shots = saved.shots or backend.default_shots
    if backend.dry_run and shots is None:
        click.echo(EXACT_DRY_RUN_MESSAGE)
        return
    mitigation = None if mitigation == "none" else mitigation or saved.mitigation
    request = PredictionRequest(
        data, options["right"], options["pairs"], options["top"], get_reading_options(options)
    )
    with open_command_session(backend, seed=seed) as session:
        estimator = estimator.on(
            sampler=session.sampler, device=session.device, shots=shots, mitigation=mitigation
        )
        table = estimator.tabulate_predictions(request)
    print_notes(request.notes)
    if out is None:
        click.echo(format_csv(table).encode(), nl=False)
    else:
        write_csv(table, out)
