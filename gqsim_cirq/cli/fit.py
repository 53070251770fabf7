"""`gqsim fit`: a model from a labelled table, from two tables, or from a graph."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gqsim_cirq.cli.backend import EXACT_DRY_RUN_MESSAGE, add_backend_options, open_command_session
from gqsim_cirq.cli.inputs import (
    EXISTING_FILE,
    check_output_is_not_input,
    check_output_is_writable,
    format_flag,
    get_reading_options,
    print_notes,
    reading_options,
)

if TYPE_CHECKING:
    from gqsim_cirq.backends.backend import Backend
    from gqsim_cirq.cli.scoring import HoldoutEvaluation, HoldoutOptions
    from gqsim_cirq.datasets.dataset import Dataset

_DEFAULT_HOLDOUT_FRACTION = 0.2
# Without --holdout, these sizes bound an accuracy's standard error by about 0.01 and 0.05.
_MAX_DEFAULT_TEST_SIZE_EXACT, _MAX_DEFAULT_TEST_SIZE_WITH_SHOTS = 2000, 100
_ESTIMATOR_OPTIONS = (
    *("qubits", "layers", "method", "m", "max_bit_flips", "gamma"),
    *("embedding", "features", "hybrid", "spread"),
    *("shots", "budget", "mitigation", "optimizer", "steps"),
)
_REQUIRED_OPTIONS = {
    "pairs": ("right",),
    "right_label": ("right", "label"),
    "directed": ("edges",),
    "order": ("label",),
    "readout": ("label",),
}
_CONFLICTING_OPTIONS = {
    "edges": ("label", "right"),
    "pairs": ("label",),
    "order": ("right", "readout"),
    "readout": ("right",),
}


@click.command("fit")
@click.argument("data", type=EXISTING_FILE)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@click.option(
    "--label", metavar="COLUMN", help="The class column, 'first', 'last', or a file of labels."
)
@click.option("--order", metavar="A,B,C", help="The order of ordinal classes, or 'sorted'.")
@click.option(
    "--readout",
    type=click.Choice(["landmarks", "calibrated", "mean", "one-shot"]),
    help="Default: landmarks with exact values, calibrated with shots.",
)
@click.option(
    "--right", type=EXISTING_FILE, help="A second table, to compare the rows of DATA with."
)
@click.option("--right-label", metavar="COLUMN", help="Its class column. Default: --label.")
@click.option(
    "--pairs",
    type=EXISTING_FILE,
    help="Pairs of a left and a right id, with an optional target (1 or 0).",
)
@click.option(
    "--edges", type=EXISTING_FILE, help="Pairs of nodes of DATA, with an optional 1, 0 or ?."
)
@click.option(
    "--pos-label", metavar="VALUE", help="The target in --pairs or --edges that means similar."
)
@click.option("--directed", is_flag=True, help="Read each edge as source, target.")
@click.option(
    "--tied/--untied", default=None, help="Whether both sides of a pair share one embedding."
)
@click.option("--id", "id_column", metavar="COLUMN", help="The column of row ids.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="A column to exclude. Repeatable.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 0.9),
    help="The fraction of rows or pairs to score on and exclude from training. Default: "
    f"{_DEFAULT_HOLDOUT_FRACTION}, up to {_MAX_DEFAULT_TEST_SIZE_EXACT:,} of them "
    f"({_MAX_DEFAULT_TEST_SIZE_WITH_SHOTS} with shots).",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option(
    "--embedding",
    metavar="NAME",
    help="A built-in name, a .qasm file or MODULE:FUNCTION. Default: reuploading.",
)
@click.option("--features", type=int, help="The maximum feature count after reduction.")
@click.option(
    "--spread",
    metavar="RADIANS",
    callback=lambda _context, _option, text: _parse_spread(text),
    help="The RMS angle, 'auto' (the default), or 'none' if DATA holds angles.",
)
@click.option("--hybrid/--no-hybrid", default=None, help="Whether a linear layer is trained too.")
@click.option("--qubits", type=int, help="Default: 4, or up to 8 for an exact classifier.")
@click.option("--layers", type=int, help="Default: 2.")
@click.option(
    "--method", type=click.Choice(["overlap", "swap", "bell", "local", "tomography", "projected"])
)
@click.option("--gamma", type=float, help="The decay rate of --method projected. Default: 1.")
@click.option("--max-bit-flips", type=int, help="The number of 1 bits that an overlap tolerates.")
@click.option("-m", "--m", type=int, help="The number of measured qubits.")
@click.option(
    "--shots", type=float, metavar="N", help="Shots per similarity. Default: exact values."
)
@click.option(
    "--budget", type=float, metavar="N", help="The maximum shots for training. Default: 1e6."
)
@click.option("--mitigation", metavar="NAME", help="A mitigation method, such as auto.")
@click.option("--optimizer", metavar="NAME")
@click.option("--steps", type=int, help="The maximum number of optimizer steps.")
@reading_options
@add_backend_options
def command(data: Path, out: Path, seed: int, backend: Backend, **options: Any) -> None:
    """Learn a similarity from DATA, print held-out scores, and save the scored model.

    \b
    Classes:     gqsim fit flowers.csv --label species --out model.json
    Two tables:  gqsim fit images.csv --right texts.csv --out model.json
    A graph:     gqsim fit nodes.csv --edges edges.csv --out model.json

    Two tables are matched row by row, by a list (--pairs), or by their classes (--label).
    """
    from gqsim_cirq.backends.backend import DEFAULT_SHOTS
    from gqsim_cirq.backends.tracking_samplers import DryRun
    from gqsim_cirq.estimators.saved_backend import SavedBackend

    _check_option_combination(options)
    input_paths = [options[name] for name in ("label", "right", "right_label", "pairs", "edges")]
    check_output_is_not_input(out, data, options["embedding"], *input_paths)
    check_output_is_writable(out)
    if options["shots"] is None:
        options["shots"] = backend.default_shots if options["budget"] is None else DEFAULT_SHOTS
    if backend.dry_run and options["shots"] is None:
        click.echo(EXACT_DRY_RUN_MESSAGE)
        return
    estimator, evaluation = _create_task(data, options, _get_holdout_options(options, seed))
    parameters = {name: options[name] for name in _ESTIMATOR_OPTIONS if options[name] is not None}
    if parameters.get("spread") == "none":
        parameters["spread"] = None
    estimator.set_params(random_state=seed, **parameters)
    with open_command_session(backend, seed=seed) as session:
        estimator.set_params(device=session.device)
        if backend.max_shots is not None and not (estimator.is_exact or backend.dry_run):
            # A dry run checks training and scoring together against the limit.
            dry_run = DryRun(max_shots=backend.max_shots)
            evaluation.score_circuits(estimator.set_params(sampler=dry_run))
        scores = evaluation.score_models(estimator.set_params(sampler=session.sampler))
        if not backend.dry_run:
            # Saving inside the session leaves the run resumable if the write fails.
            estimator.backend_ = SavedBackend.from_settings(
                backend, None, None, estimator.shots, estimator.mitigation
            )
            estimator.save(out)
    print_notes(estimator.notes_)
    if estimator.spread == "auto":
        qubit_count = estimator.similarity_.qubits
        print_notes([f"Using qubits={qubit_count} and spread={estimator.spread_:.3g}."])
    if len(scores):
        click.echo(f"Scores on {len(evaluation.test):,} held-out {evaluation.unit}:")
        click.echo(scores.to_string(float_format="{:.3f}".format))
        if uncertainty := evaluation.format_uncertainty(scores):
            click.echo(uncertainty)
    elif options["holdout"] != 0:
        print_notes([f"No scores: there are too few distinct {evaluation.unit} to hold out."])
    click.echo(f"Saved {out}, fitted on {len(evaluation.train):,} {evaluation.unit}.")


def _parse_spread(text: str | None) -> float | str | None:
    if text in (None, "auto", "none"):
        return text
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"must be a number, 'auto' or 'none', not {text!r}.") from None


def _check_option_combination(options: dict[str, Any]) -> None:
    if not (options["label"] or options["right"] or options["edges"]):
        raise click.UsageError("One of --label COLUMN, --right TABLE or --edges LIST is required.")
    for name in filter(options.get, options):
        required, conflicting = _REQUIRED_OPTIONS.get(name, ()), _CONFLICTING_OPTIONS.get(name, ())
        if flags := [format_flag(other) for other in required if not options[other]]:
            raise click.UsageError(f"{format_flag(name)} requires {' and '.join(flags)}.")
        if flags := [format_flag(other) for other in conflicting if options[other]]:
            raise click.UsageError(
                f"{format_flag(name)} cannot be combined with {' or '.join(flags)}."
            )
    if options["tied"] is not None and not (options["right"] or options["edges"]):
        raise click.UsageError("--tied and --untied require --right or --edges.")
    if options["pos_label"] is not None and not (options["pairs"] or options["edges"]):
        raise click.UsageError("--pos-label requires --pairs or --edges.")


def _get_holdout_options(options: dict[str, Any], seed: int) -> HoldoutOptions:
    from gqsim_cirq.cli.scoring import HoldoutOptions

    if options["holdout"] is not None:
        return HoldoutOptions(options["holdout"], seed)
    is_exact = options["shots"] is None
    max_count = _MAX_DEFAULT_TEST_SIZE_EXACT if is_exact else _MAX_DEFAULT_TEST_SIZE_WITH_SHOTS
    return HoldoutOptions(_DEFAULT_HOLDOUT_FRACTION, seed, max_count)


def _create_task(
    data_path: Path, options: dict[str, Any], holdout: HoldoutOptions
) -> tuple[Any, HoldoutEvaluation]:
    """Returns the estimator and the evaluation that `options` specify."""
    tables = _read_tables([path for path in (data_path, options["right"]) if path], options)
    if options["edges"]:
        return _create_graph_task(tables[0], options, holdout)
    if options["right"]:
        return _create_two_table_task(tables[0], tables[1], options, holdout)
    return _create_classification_task(tables[0], options, holdout)


def _create_classification_task(
    table: Any, options: dict[str, Any], holdout: HoldoutOptions
) -> tuple[Any, HoldoutEvaluation]:
    from gqsim_cirq.cli.scoring import ClassificationEvaluation
    from gqsim_cirq.datasets.labels import encode_labels
    from gqsim_cirq.datasets.names import find_indices
    from gqsim_cirq.estimators.classifier import SimilarityClassifier
    from gqsim_cirq.estimators.placed import PlacedClassifier

    dataset = _create_dataset(table, options["label"])
    evaluation = ClassificationEvaluation(dataset, holdout)
    if options["order"] is None:
        return SimilarityClassifier(readout=options["readout"]), evaluation
    names = [name.strip() for name in options["order"].split(",")]
    if names == ["sorted"]:
        return PlacedClassifier(), evaluation
    classes = encode_labels(dataset.get_label_array())[0]
    ranks = dict(zip(classes, find_indices(classes, names), strict=True))
    points = {label: rank for label, rank in ranks.items() if rank >= 0}
    return PlacedClassifier(points=points), evaluation


def _create_two_table_task(
    left: Any, right: Any, options: dict[str, Any], holdout: HoldoutOptions
) -> tuple[Any, HoldoutEvaluation]:
    from gqsim_cirq.cli import scoring
    from gqsim_cirq.datasets import edges
    from gqsim_cirq.datasets.labels import match_label_spellings
    from gqsim_cirq.estimators.pair_learner import PairLearner

    estimator = PairLearner(tied=bool(options["tied"]))
    if options["label"]:
        left_set = _create_dataset(left, options["label"])
        right_set = _create_dataset(right, options["right_label"] or options["label"])
        right_labels = match_label_spellings(right_set.labels, left_set.labels)
        right_set = dataclasses.replace(right_set, labels=right_labels)
        return estimator, scoring.SharedClassesEvaluation(left_set, right_set, holdout)
    if options["pairs"]:
        endpoints, targets, _ = edges.read_pair_list(
            options["pairs"],
            edges.get_row_names(left)[1],
            edges.get_row_names(right)[1],
            encoding=options["encoding"],
            pos_label=options["pos_label"],
        )
        return estimator, scoring.PairListEvaluation(left, right, endpoints, targets, holdout)
    return estimator, scoring.MatchedRowsEvaluation(left, edges.align_rows(right, left), holdout)


def _create_graph_task(
    table: Any, options: dict[str, Any], holdout: HoldoutOptions
) -> tuple[Any, HoldoutEvaluation]:
    from gqsim_cirq.cli.scoring import GraphEvaluation
    from gqsim_cirq.datasets import edges
    from gqsim_cirq.estimators.graph_completer import GraphCompleter

    graph = edges.build_partial_graph(
        table, options["edges"], directed=options["directed"], pos_label=options["pos_label"]
    )
    if graph.absent is None and graph.unknown is None:
        print_notes(
            [
                "No pair is marked 0 or ?, so unlisted pairs are the negative examples, and the "
                "threshold weights both classes equally."
            ]
        )
    return GraphCompleter(tied=options["tied"]), GraphEvaluation(graph, holdout)


def _read_tables(paths: list[Path], options: dict[str, Any]) -> list[Any]:
    """Reads the tables and applies --id and --ignore to each table that has the column."""
    from gqsim_cirq.datasets.names import find_column, has_column
    from gqsim_cirq.datasets.tables import read_table

    tables = [read_table(path, **get_reading_options(options)) for path in paths]
    ignored_columns: list[set[str]] = [set() for _ in tables]
    for name in filter(None, [options["id_column"], *options["ignore"]]):
        indices = [index for index, table in enumerate(tables) if has_column(table, name)]
        for index in indices or [0]:
            column = find_column(tables[index], name)
            if name == options["id_column"]:
                tables[index].attrs["id"] = column
            else:
                ignored_columns[index].add(column)
    print_notes([note for table in tables for note in table.attrs.get("notes", ())])
    return [
        table.drop(columns=list(columns))
        for table, columns in zip(tables, ignored_columns, strict=True)
    ]


def _create_dataset(table: Any, label: str) -> Dataset:
    from gqsim_cirq.datasets.dataset import Dataset

    dataset = Dataset.from_table(table, label)
    print_notes(dataset.notes)
    return dataset
