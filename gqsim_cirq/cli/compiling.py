"""`gqsim compile`: compiles a similarity circuit for a device and prints its cost."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gqsim_cirq as gq
from gqsim_cirq.cli.model_options import add_model_options, load_similarity

if TYPE_CHECKING:
    import cirq
    import numpy as np

_MAX_SIMULATED_QUBITS = 9
_ERROR_BUDGET_PAIR_COUNT = 32


class _NumberList(click.ParamType):
    """Comma-separated numbers of one type."""

    name = "numbers"

    def __init__(self, number_type: type) -> None:
        self._item_type = click.types.convert_type(number_type)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._item_type(item, param, ctx) for item in value.split(",")]


@click.command("compile")
@add_model_options
@click.option("--device", default="willow_pink", show_default=True, help="A name or a TOML file.")
@click.option("--gate", help="cz, sqrt_iswap, sycamore or ms.  [default: the device's]")
@click.option("--fuse", default="all", show_default=True, help="none, halves or all.")
@click.option("--dynamical-decoupling", is_flag=True, help="Add X and Y pulses on idle qubits.")
@click.option(
    "--pin",
    multiple=True,
    type=_NumberList(int),
    metavar="ROW,COL|INDEX",
    help="The physical qubit for the next logical qubit. Repeatable.",
)
@click.option(
    "--exclude",
    multiple=True,
    type=_NumberList(int),
    metavar="ROW,COL|INDEX",
    help="A physical qubit to avoid. Repeatable.",
)
@click.option("--xa", type=_NumberList(float), metavar="A,B,...", help="Left angles to bind.")
@click.option("--xb", type=_NumberList(float), metavar="A,B,...", help="Right angles to bind.")
@click.option("--seed", default=0, show_default=True, help="Seed of the weights, without MODEL.")
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="The output directory for circuit.json, circuit.qasm and placement.png.",
)
def command(model_path: str | None, output_directory: Path | None, **options: Any) -> None:
    """Compile a similarity for a device, and print its gate counts and error.

    MODEL is a saved model. Without it, the options define the similarity.
    """
    if (options["xa"] is None) != (options["xb"] is None):
        raise click.UsageError("--xa and --xb must be passed together.")
    similarity, weights, _ = load_similarity(model_path, options, options["seed"])
    device = gq.Device.load(options["device"], gate=options["gate"])
    model = gq.compile_for(
        similarity,
        device,
        fuse=options["fuse"],
        qubits=_convert_qubits("--pin", options["pin"], device) or None,
        exclude=_convert_qubits("--exclude", options["exclude"], device),
        dynamical_decoupling=options["dynamical_decoupling"],
    )
    circuit = model.bind(weights, options["xa"], options["xb"]) if options["xa"] else model.circuit
    _print_costs(model)
    if model.device.calibration and len(model.qubits_before) <= _MAX_SIMULATED_QUBITS:
        _print_error_budget(model, weights)
    if output_directory is None:
        click.echo(
            "\nAdd --out DIR for the circuit as Cirq JSON and OpenQASM, and a placement plot."
        )
    else:
        _export_circuit(model, circuit, output_directory)


def _convert_qubits(flag: str, positions: Sequence[list[int]], device: gq.Device) -> list[cirq.Qid]:
    import cirq

    is_grid = isinstance(next(iter(device.graph)), cirq.GridQubit)
    qubit_type, metavar = (cirq.GridQubit, "ROW,COL") if is_grid else (cirq.LineQubit, "INDEX")
    for position in positions:
        if len(position) != 1 + is_grid:
            text = ",".join(map(str, position))
            raise click.UsageError(f"{flag} {text} must be {metavar} for {device.name}.")
    return [qubit_type(*position) for position in positions]


def _print_costs(model: gq.CompiledSimilarity) -> None:
    one_qubit_counts = collections.Counter(
        type(operation.gate).__name__.removesuffix("Gate")
        for operation in model.circuit[:-1].all_operations()
        if len(operation.qubits) == 1
    )
    lines = {
        "Model": model.similarity,
        "Device": f"{model.device.name}, fuse={model.fuse}",
        "Qubits": ", ".join(f"{index}: {qubit}" for index, qubit in model.qubits_before.items()),
        "Two-qubit gates": f"{model.two_qubit_gates} {model.device.gate}",
        "One-qubit gates": ", ".join(
            f"{count} {name}" for name, count in sorted(one_qubit_counts.items())
        ),
        "Depth": f"{model.depth} moments",
        "Duration": f"{model.duration_ns:,.0f} ns, including measurement",
        "Expected error": f"{model.placement.error:.3f} errors per shot, from the calibration"
        if model.device.calibration
        else "unknown: the device has no calibration",
    }
    for name, text in lines.items():
        click.echo(f"{name:<17}{text}")


def _print_error_budget(model: gq.CompiledSimilarity, weights: np.ndarray) -> None:
    import numpy as np

    rng = np.random.default_rng(0)
    xa, xb = (
        rng.uniform(0, np.pi, (_ERROR_BUDGET_PAIR_COUNT, feature_count))
        for feature_count in model.similarity.features
    )
    description = "random pairs"
    if xa.shape == xb.shape:
        xb, description = xa + rng.normal(0, 0.3, xa.shape), "nearby pairs"
    budget = gq.error_budget(model, gq.Noise.load("calibrated"), weights, xa, xb)
    click.echo(
        f"\nError of the similarity on {len(xa)} {description}, simulated, before mitigation:"
    )
    click.echo(budget.rename_axis(None).to_string(float_format="{:.4f}".format))


def _export_circuit(model: gq.CompiledSimilarity, circuit: cirq.Circuit, directory: Path) -> None:
    import cirq

    from gqsim_cirq._utils.io import write_text
    from gqsim_cirq._utils.plotting import save_figure
    from gqsim_cirq.compiler.placement_plot import plot_placement

    write_text(directory / "circuit.json", cirq.to_json(circuit))
    write_text(directory / "circuit.qasm", gq.to_qasm(circuit))
    save_figure(plot_placement(model), directory / "placement.png")
    click.echo(f"\nWrote circuit.json, circuit.qasm and placement.png to {directory}")
