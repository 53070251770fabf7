"""Fig 9: one-shot classification of blobs, and classification of moons by mean similarity."""

import dataclasses
from typing import Any, Literal

import numpy as np
from matplotlib import colors
from matplotlib.figure import Figure
from sklearn.svm import SVC

from gqsim_cirq._utils.plotting import COLOURS, create_figure
from gqsim_cirq.datasets.tasks import Task, make_task, similarity_for
from gqsim_cirq.estimators.classifier import SimilarityClassifier
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.figure import (
    BLUE,
    ORANGE,
    SCATTER_STYLE,
    UNTRAINED_PARAMETERS,
    FigureDefinition,
    FigureSettings,
    create_grid_points,
)

_MIN_ACCURACY = 0.95


@dataclasses.dataclass(frozen=True)
class DecisionMap:
    """A classifier's predictions on the grid of `x` and `y`.

    Attributes:
        probabilities: The class probabilities, with shape (len(y), len(x), class_count).
        references: The rows that the classifier compares an input with.
    """

    task: Task
    x: np.ndarray
    y: np.ndarray
    probabilities: np.ndarray
    references: np.ndarray
    claim: Claim


@dataclasses.dataclass(frozen=True)
class ClassificationResult:
    blobs: DecisionMap
    moons: DecisionMap

    @property
    def claims(self) -> list[Claim]:
        return [self.blobs.claim, self.moons.claim]


def compute_figure(settings: FigureSettings) -> ClassificationResult:
    return ClassificationResult(
        _compute_decision_map(
            settings, "blobs", "one-shot", "One example of each class classifies three blobs."
        ),
        _compute_decision_map(
            settings, "moons", "mean", "The mean similarity to each class separates two moons."
        ),
    )


def plot_figure(result: ClassificationResult) -> Figure:
    figure, (blob_axes, moon_axes) = create_figure(1, 2, panel_size=(4.4, 3.6))
    blobs, moons = result.blobs, result.moons
    tints = np.array([0.7 + 0.3 * np.array(colors.to_rgb(colour)) for colour in COLOURS[:3]])
    blob_axes.pcolormesh(blobs.x, blobs.y, tints[blobs.probabilities.argmax(axis=2)])
    blob_axes.plot(*blobs.references.T, "*", color="black", markersize=12, zorder=4)
    blob_axes.set(title="Blobs: the class of the most similar ★")
    colormap = colors.LinearSegmentedColormap.from_list("diverging", [BLUE, "white", ORANGE])
    probabilities = moons.probabilities[..., 1]
    heatmap = moon_axes.pcolormesh(moons.x, moons.y, probabilities, cmap=colormap, vmin=0, vmax=1)
    moon_axes.contour(moons.x, moons.y, probabilities, [0.5], colors="black", linewidths=0.8)
    moon_axes.set(title="Moons: mean similarity")
    figure.colorbar(heatmap, label="Probability of the orange class")
    for axes, task in ((blob_axes, blobs.task), (moon_axes, moons.task)):
        axes.scatter(*task.xa.T, c=np.take(COLOURS, task.labels_a), **SCATTER_STYLE)
        axes.set(xlabel="$x_1$", ylabel="$x_2$")
    return figure


def _compute_decision_map(
    settings: FigureSettings, task_name: str, readout: Literal["one-shot", "mean"], statement: str
) -> DecisionMap:
    task = make_task(task_name, settings.seed)
    paper_parameters: dict[str, Any] = {"embedding": similarity_for(task), "spread": None}
    test_data = task.test_xa, task.test_labels_a

    def fit_classifier(**parameters: Any) -> SimilarityClassifier:
        classifier = SimilarityClassifier(readout=readout, random_state=settings.seed, **parameters)
        return classifier.fit(task.xa, task.labels_a)

    classifier = fit_classifier(**paper_parameters, **settings.estimator_parameters)
    accuracy = classifier.score(*test_data)
    untrained_accuracy = fit_classifier(**paper_parameters, **UNTRAINED_PARAMETERS).score(
        *test_data
    )
    default_accuracy = fit_classifier(**settings.estimator_parameters).score(*test_data)
    classical_accuracy = SVC().fit(task.xa, task.labels_a).score(*test_data)
    claim = Claim.from_cases(
        statement,
        f"Held-out accuracy is {accuracy:.3f} on {len(task.test_xa)} points (untrained circuit "
        f"{untrained_accuracy:.3f}, our classifier's default circuit {default_accuracy:.3f}, RBF "
        f"SVM {classical_accuracy:.3f}).",
        {
            "with the paper's circuit": accuracy >= _MIN_ACCURACY,
            "with our circuit": default_accuracy >= _MIN_ACCURACY,
        },
    )
    bounds = task.xa.min(axis=0) - 0.2, task.xa.max(axis=0) + 0.2
    x, y = np.linspace(*bounds, settings.choose_size(150, 24)).T
    probabilities = classifier.predict_proba(create_grid_points(x, y)).reshape(len(y), len(x), -1)
    return DecisionMap(task, x, y, probabilities, classifier.references_, claim)


FIGURE = FigureDefinition(
    title="Classification",
    caption="Both sides use one embedding, on 4 qubits and 2 layers. The dots are training "
    "points, and each ★ is the mean of 3 central points of its class.",
    compute=compute_figure,
    plot=plot_figure,
)
