"""`gqsim validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gqsim_cirq.cli.backend import add_backend_options, open_command_session
from gqsim_cirq.cli.inputs import (
    EXISTING_FILE,
    check_output_is_not_input,
    get_reading_options,
    reading_options,
)

if TYPE_CHECKING:
    from gqsim_cirq.backends.backend import Backend
    from gqsim_cirq.noise.definition import Noise

_EXIT_STATUS_BY_VERDICT = {"pass": 0, "fail": 3, "inconclusive": 4}
_DEFAULT_PAIR_COUNT = 1000
# Each simulated shot of a wide circuit costs about as much as one exact value.
_DEFAULT_WIDE_PAIR_COUNT = 100
_MAX_NARROW_QUBITS = 14


@click.command("validate")
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("data_path", metavar="DATA", type=EXISTING_FILE)
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="validation.html",
    show_default=True,
    help="The path of the HTML report.",
)
@click.option(
    "--pairs",
    "pair_count",
    type=click.IntRange(1),
    help="The approximate number of pairs. It sets how many evenly spaced rows of DATA are used. "
    f"Defaults to {_DEFAULT_PAIR_COUNT:,}, or {_DEFAULT_WIDE_PAIR_COUNT} for a circuit of more "
    f"than {_MAX_NARROW_QUBITS} qubits.",
)
@click.option(
    "--shots", type=float, metavar="N", default=1000, show_default=True, help="Shots per pair."
)
@click.option(
    "--mitigation",
    metavar="NAME",
    default="auto",
    show_default=True,
    help="A mitigation method with which to measure the pairs a second time, or 'none'.",
)
@click.option(
    "--expect",
    "expected_noise_name",
    metavar="NOISE",
    help="The noise model to test against. Defaults to --noise, or to the calibration.",
)
@click.option(
    "--tolerance", type=float, default=0.0, help="The RMS error beyond shot noise that passes."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, help="The seed of a simulator or the emulator."
)
@reading_options
@add_backend_options
def command(
    model_path: Path,
    data_path: Path,
    output_path: Path,
    pair_count: int | None,
    shots: float,
    mitigation: str,
    expected_noise_name: str | None,
    tolerance: float,
    seed: int,
    backend: Backend,
    **options: Any,
) -> None:
    """Test whether a sampler runs MODEL on DATA as the noise model predicts.

    Select the sampler with --sampler or --processor. The exit status is 0 for a pass, 3 for a
    failure, and 4 if the result is inconclusive.
    """
    import numpy as np

    from gqsim_cirq.backends.backend import CALIBRATED_NOISE
    from gqsim_cirq.datasets.tables import read_table
    from gqsim_cirq.estimators.serialization import read_model
    from gqsim_cirq.noise.definition import Noise
    from gqsim_cirq.validation.report import write_validation_report
    from gqsim_cirq.validation.run import validate

    check_output_is_not_input(output_path, model_path, data_path)
    if not shots.is_integer():
        raise click.BadParameter(f"{shots} is not an integer.", param_hint="--shots")
    estimator = read_model(model_path)
    expected_noise = Noise.load(expected_noise_name) if expected_noise_name else None
    backend = backend.with_defaults(device=estimator.backend_.device, noise=CALIBRATED_NOISE)
    _reject_self_comparison(backend, expected_noise)
    angles = estimator.compute_angles(read_table(data_path, **get_reading_options(options)))
    with open_command_session(backend, seed=seed) as session:
        model = session.compile(estimator.similarity_)
        if pair_count is None:
            is_wide = len(model.template.circuit.all_qubits()) > _MAX_NARROW_QUBITS
            pair_count = _DEFAULT_WIDE_PAIR_COUNT if is_wide else _DEFAULT_PAIR_COUNT
        row_count = min(len(angles), max(1, pair_count // max(1, len(estimator.references_))))
        angles = angles[np.linspace(0, len(angles) - 1, row_count).astype(int)]
        result = validate(
            model,
            estimator.weights_,
            angles,
            estimator.references_,
            sampler=session.sampler,
            noise=expected_noise or session.noise or Noise(),
            shots=int(shots),
            mitigation=None if mitigation == "none" else mitigation,
            decide=estimator.decide,
            tolerance=tolerance,
        )
    click.echo(result)
    write_validation_report(result, output_path)
    click.echo(f"The report is in {output_path}.", err=True)
    click.get_current_context().exit(_EXIT_STATUS_BY_VERDICT[result.verdict])


def _reject_self_comparison(backend: Backend, expected_noise: Noise | None) -> None:
    """Raises a usage error if the default simulator would be tested against its own noise."""
    if backend.sampler is not None or backend.processor or backend.dry_run:
        return
    device, simulated_noise = backend.load_device(), backend.load_noise()
    assert device is not None
    assert simulated_noise is not None
    if (
        expected_noise is None
        or expected_noise.model(device).identity == simulated_noise.model(device).identity
    ):
        raise click.UsageError(
            "No sampler is selected, so the simulator would be compared with itself. Pass "
            "--processor ID or --sampler NAME (such as rehearsal), or an --expect that differs "
            "from the simulated noise."
        )
