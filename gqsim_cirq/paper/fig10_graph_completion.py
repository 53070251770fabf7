"""Fig 10: completion of a graph with two communities from a few known pairs."""

import dataclasses
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gqsim_cirq._utils.plotting import CONTROL_COLOUR, create_figure
from gqsim_cirq.datasets.tasks import Task, make_task, similarity_for
from gqsim_cirq.estimators.graph_completer import GraphCompleter
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.figure import (
    BLUE,
    ORANGE,
    SCATTER_STYLE,
    UNTRAINED_PARAMETERS,
    FigureDefinition,
    FigureSettings,
)
from gqsim_cirq.training.pairs import Batch

# The fractions of all pairs that are training pairs.
_PLOTTED_FRACTION = 0.1
_SPARSE_FRACTION = 0.01


@dataclasses.dataclass(frozen=True)
class GraphCompletionResult:
    """The data of Fig 10. `predictions` says whether each of `test_pairs` is a predicted edge."""

    node_features: np.ndarray
    training_pairs: Batch
    test_pairs: Batch
    predictions: np.ndarray
    claims: list[Claim]


def compute_figure(settings: FigureSettings) -> GraphCompletionResult:
    task = make_task("graph", settings.seed, known=_PLOTTED_FRACTION)
    # All seeds share one model, so that it is compiled and planned once.
    model_parameters: dict[str, Any] = {"embedding": similarity_for(task)}
    trained_parameters = settings.estimator_parameters | model_parameters
    control_parameters = UNTRAINED_PARAMETERS | model_parameters
    predictions, accuracy = _predict_edges(task, settings.seed, trained_parameters)
    untrained_accuracy = _predict_edges(task, settings.seed, control_parameters)[1]
    seeds = range(settings.seed, settings.seed + settings.seed_count)
    sparse_tasks = {seed: make_task("graph", seed, known=_SPARSE_FRACTION) for seed in seeds}
    accuracies, untrained_accuracies = (
        np.array([_predict_edges(sparse_tasks[seed], seed, parameters)[1] for seed in seeds])
        for parameters in (trained_parameters, control_parameters)
    )
    perfect_count = np.sum(accuracies == 1)
    claims = [
        Claim.from_test(
            f"From {_PLOTTED_FRACTION:.0%} of the pairs, nodes are joined within clusters and not "
            "between them.",
            f"Accuracy on the {len(predictions):,} hidden pairs is {accuracy:.3f} (untrained "
            f"circuit {untrained_accuracy:.3f}).",
            accuracy >= 0.95,
            f"for {accuracy:.0%} of the pairs" if accuracy >= 0.8 else None,
        ),
        Claim.from_test(
            f"As little as {_SPARSE_FRACTION:.0%} of the pairs gives the whole graph without an "
            "error.",
            f"Over {len(seeds)} graphs, the median accuracy is {np.median(accuracies):.3f} and the "
            f"minimum {accuracies.min():.3f} (untrained circuit: median "
            f"{np.median(untrained_accuracies):.3f}).",
            perfect_count == len(seeds),
            f"for {perfect_count} of {len(seeds)} graphs" if perfect_count else None,
        ),
    ]
    training_pairs, test_pairs = task.pairs.to_batch(), task.test_pairs.to_batch()
    return GraphCompletionResult(task.xa, training_pairs, test_pairs, predictions, claims)


def plot_figure(result: GraphCompletionResult) -> Figure:
    figure, (training_axes, test_axes) = create_figure(
        1, 2, panel_size=(4.4, 3.8), sharex=True, sharey=True
    )
    training, test, predictions = result.training_pairs, result.test_pairs, result.predictions

    def plot_pairs(axes: Axes, pairs: Batch, mask: np.ndarray, label: str, **style: Any) -> None:
        endpoints = result.node_features[np.column_stack([pairs.rows, pairs.columns])[mask]]
        label = f"{label} ({len(endpoints):,})"
        axes.add_collection(LineCollection(list(endpoints), label=label, linewidths=0.7, **style))

    absent_style: dict[str, Any] = {"color": CONTROL_COLOUR, "linestyle": ":", "alpha": 0.7}
    plot_pairs(training_axes, training, training.y == 0, "absent", **absent_style)
    plot_pairs(training_axes, training, training.y == 1, "edges", color=ORANGE)
    plot_pairs(test_axes, test, predictions & (test.y == 1), "found", color=ORANGE, alpha=0.3)
    plot_pairs(test_axes, test, ~predictions & (test.y == 1), "missed", color=BLUE)
    plot_pairs(test_axes, test, predictions & (test.y == 0), "false", color="black")
    for axes, title in (
        (training_axes, "Known pairs"),
        (test_axes, "Edges among the hidden pairs"),
    ):
        axes.scatter(*result.node_features.T, color="black", **SCATTER_STYLE)
        axes.set(title=title, xlabel="Attribute 1")
        axes.legend(frameon=False, loc="upper left")
    training_axes.set(ylabel="Attribute 2")
    return figure


def _predict_edges(task: Task, seed: int, parameters: dict[str, Any]) -> tuple[np.ndarray, float]:
    """Returns whether each test pair is a predicted edge, and the accuracy."""
    training, test = task.pairs.to_batch(), task.test_pairs.to_batch()
    endpoints = np.column_stack([training.rows, training.columns])
    graph = nx.Graph(endpoints[training.y == 1].tolist())
    completer = GraphCompleter(spread=None, random_state=seed, **parameters)
    completer.fit(graph, pd.DataFrame(task.xa), absent=endpoints[training.y == 0])
    predictions = completer.predict(zip(test.rows, test.columns, strict=True))
    return predictions, float(np.mean(predictions == test.y))


FIGURE = FigureDefinition(
    title="Graph completion",
    caption="Each node is drawn at its attributes. The true graph joins all nodes of a cluster.",
    compute=compute_figure,
    plot=plot_figure,
)
