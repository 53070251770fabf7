"""`gqsim plan`: lists the methods of estimating a matrix, with their cost and expected error."""

from pathlib import Path
from typing import Any

import click

from gqsim_cirq.cli.inputs import (
    EXISTING_FILE,
    check_output_is_not_input,
    check_output_is_writable,
    get_reading_options,
    reading_options,
)
from gqsim_cirq.cli.model_options import add_model_options, load_similarity

_PLAN_OPTIONS = (
    *("rows", "columns", "device_seconds", "rms_error", "landmarks"),
    *("device", "noise", "mitigation", "tiling", "seed"),
)


@click.command("plan")
@add_model_options
@click.option("--rows", type=int, help="The number of rows of the matrix.")
@click.option(
    "--data",
    "data_path",
    type=EXISTING_FILE,
    help="A table of the rows, in place of --rows. It requires MODEL.",
)
@click.option(
    "--columns", type=int, help="The number of columns.  [default: the rows, for a Gram matrix]"
)
@click.option("--device-seconds", type=float, help="The budget in device time.")
@click.option("--rms-error", type=float, help="The precision to reach, in place of a budget.")
@click.option("--landmarks", type=int, help="Nyström's measured columns.")
@click.option("--device", help="A name or a TOML file.  [default: MODEL's, or willow_pink]")
@click.option("--noise", help="A name or a TOML file.  [default: the device's calibration]")
@click.option(
    "--mitigation", default="auto", show_default=True, help="The mitigation to list, or none."
)
@click.option("--tiling/--no-tiling", default=True, help="Whether to list tiled circuits too.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The seed of the simulation.")
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the table to this CSV file.",
)
@reading_options
def command(
    model_path: str | None, data_path: Path | None, output_path: Path | None, **options: Any
) -> None:
    """List the methods of estimating a matrix, with their device time and expected error.

    MODEL is a saved model. Without it, the options define a similarity with random weights.
    Nothing is submitted.
    """
    from gqsim_cirq._utils.io import write_text
    from gqsim_cirq.estimation.shot_planning.matrix_plan import plan_matrix

    if (options["rows"] is None) == (data_path is None):
        raise click.UsageError("Pass either --rows or --data.")
    if (options["device_seconds"] is None) == (options["rms_error"] is None):
        raise click.UsageError("Pass either --device-seconds or --rms-error.")
    if data_path and not model_path:
        raise click.UsageError("--data requires MODEL, which converts the table to angles.")
    input_paths = [options[name] for name in ("embedding", "device", "noise")]
    check_output_is_not_input(output_path, model_path, data_path, *input_paths)
    check_output_is_writable(output_path)
    similarity, weights, estimator = load_similarity(model_path, options, options["seed"])
    if data_path:
        table = estimator.left_.read_table(data_path, **get_reading_options(options))
        options["rows"] = estimator.compute_angles(table)
    if estimator is not None and options["device"] is None:
        options["device"] = estimator.backend_.device
    if options["mitigation"] == "none":
        options["mitigation"] = None
    plan = plan_matrix(similarity, weights=weights, **{key: options[key] for key in _PLAN_OPTIONS})
    click.echo(plan)
    if output_path is not None:
        write_text(output_path, plan.table.to_csv(index=False, lineterminator="\n"))
