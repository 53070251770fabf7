"""Fig 7: the similarities between held-out images and points of the unit square."""

import dataclasses

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from gqsim_cirq._utils.plotting import create_figure
from gqsim_cirq.datasets.tasks import Task
from gqsim_cirq.estimators.readouts import classify_by_mean_similarity
from gqsim_cirq.estimators.theory.margins import goodness
from gqsim_cirq.paper import image_model
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.figure import (
    UNTRAINED_PARAMETERS,
    FigureDefinition,
    FigureSettings,
    plot_heatmap,
)
from gqsim_cirq.paper.image_model import ANGLE_SCALE, CLASS_COLOURS, LEFT, RIGHT

_IMAGE_NAMES = {LEFT: "left", RIGHT: "right"}
_COLOUR_NAMES = {LEFT: "orange", RIGHT: "blue"}


@dataclasses.dataclass(frozen=True)
class AssociationResult:
    """The data of Fig 7. Each array has one entry for a left image, then one for a right image.

    Attributes:
        point_similarities: The similarities to the task's training points.
        similarity_maps: The similarities over the unit square.
    """

    task: Task
    images: np.ndarray
    point_similarities: np.ndarray
    similarity_maps: np.ndarray
    claims: list[Claim]


def compute_figure(settings: FigureSettings) -> AssociationResult:
    task, learner = image_model.get_trained_learner(settings)
    test_count = settings.choose_size(len(task.test_xa), 40)
    images, labels = task.test_xa[:test_count], task.test_labels_a[:test_count]
    matrix = learner.similarities(images)
    control = image_model.fit_learner(task, settings.seed, **UNTRAINED_PARAMETERS)
    accuracy, untrained_accuracy = (
        np.mean(classify_by_mean_similarity(similarities, task.labels_b) == labels)
        for similarities in (matrix, control.similarities(images))
    )
    classical_accuracy = LogisticRegression().fit(task.xa, task.labels_a).score(images, labels)
    margins = goodness(matrix, labels, task.labels_b)
    example_indices = [np.argmax(labels == label) for label in (LEFT, RIGHT)]
    maps = image_model.estimate_similarity_maps(settings, learner, images[example_indices])
    peaks = image_model.create_unit_square_points(maps.shape[1])[maps.reshape(2, -1).argmax(axis=1)]
    claims = [
        Claim.from_test(
            "Every new image is more similar, on average, to the points of its own class.",
            f"Held-out accuracy is {accuracy:.3f} on {len(labels)} images (untrained circuit "
            f"{untrained_accuracy:.3f}, logistic regression {classical_accuracy:.3f}).",
            accuracy == 1,
            f"for {accuracy:.1%} of the images" if accuracy >= 0.9 else None,
        ),
        Claim.from_test(
            "The similarity is (ε, γ, τ)-good.",
            f"On those images, ε = {margins.epsilon:g}, γ = {margins.gamma:.2f} and "
            f"τ = {margins.tau:.2f}.",
            margins.gamma > 0,
        ),
        Claim.from_test(
            "A left image is most similar to the lower left of the square, and a right image to "
            "the upper right.",
            "The peaks are at ({:.2f}, {:.2f}) and ({:.2f}, {:.2f}).".format(*peaks.ravel()),
            peaks[LEFT].sum() < 1 < peaks[RIGHT].sum(),
        ),
    ]
    example_images = images[example_indices] / ANGLE_SCALE
    return AssociationResult(task, example_images, matrix[example_indices], maps, claims)


def plot_figure(result: AssociationResult) -> Figure:
    figure, all_axes = create_figure(2, 3, panel_size=(3.2, 2.7))
    similarities = result.point_similarities
    bins = np.linspace(min(0, similarities.min()), max(1, similarities.max()), 31).tolist()
    for label, (image_axes, histogram_axes, map_axes) in enumerate(all_axes.reshape(2, 3)):
        image_model.plot_image(image_axes, result.images[label])
        image_axes.set(title=f"A new {_IMAGE_NAMES[label]} image")
        for point_label, colour in CLASS_COLOURS.items():
            values = similarities[label, result.task.labels_b == point_label]
            name = f"{_COLOUR_NAMES[point_label]} points"
            histogram_axes.hist(values, bins, color=colour, alpha=0.8, label=name)
        histogram_axes.set(xlabel="Its similarity to the training points", ylabel="Points")
        heatmap = plot_heatmap(map_axes, result.similarity_maps[label], 1, vmin=0, vmax=1)
        image_model.plot_training_points(map_axes, result.task)
        figure.colorbar(heatmap, label="Its similarity")
    all_axes[1].legend(frameon=False)
    return figure


FIGURE = FigureDefinition(
    title="Matching images with points",
    caption="Images with a blank left half are trained to be similar to the orange points, and the "
    "others to the blue points, on 4 qubits and 2 layers with m = 2.",
    compute=compute_figure,
    plot=plot_figure,
)
