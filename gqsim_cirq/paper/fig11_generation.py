"""Fig 11: generation of a point from an image, by gradient descent on the model of Fig 7."""

import dataclasses

import numpy as np
from matplotlib.figure import Figure

from gqsim_cirq._utils.plotting import create_figure
from gqsim_cirq.datasets.tasks import Task
from gqsim_cirq.estimators.pair_learner import PairLearner
from gqsim_cirq.paper import image_model
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.figure import (
    UNTRAINED_PARAMETERS,
    FigureDefinition,
    FigureSettings,
    plot_heatmap,
)
from gqsim_cirq.paper.image_model import ANGLE_SCALE, LEFT, RIGHT


@dataclasses.dataclass(frozen=True)
class GenerationResult:
    """The cost of Eq 20 over the unit square for one right image, and the descent's trajectory."""

    task: Task
    image: np.ndarray
    cost: np.ndarray
    trajectory: np.ndarray
    claims: list[Claim]


def compute_figure(settings: FigureSettings) -> GenerationResult:
    task, learner = image_model.get_trained_learner(settings)
    test_count = settings.choose_size(len(task.test_xa), 10)
    images, labels = task.test_xa[:test_count], task.test_labels_a[:test_count]
    centroids = np.array([task.xb[task.labels_b == label].mean(axis=0) for label in (LEFT, RIGHT)])

    def compute_accuracy(learner: PairLearner) -> float:
        points = learner.generate(images).points.to_numpy()
        nearest_labels = np.linalg.norm(points[:, np.newaxis] - centroids, axis=2).argmin(axis=1)
        return float(np.mean(nearest_labels == labels))

    control = image_model.fit_learner(task, settings.seed, **UNTRAINED_PARAMETERS)
    accuracy, untrained_accuracy = compute_accuracy(learner), compute_accuracy(control)
    image = images[[np.argmax(labels == RIGHT)]]
    start = ANGLE_SCALE * np.array([[0.5, 0.3]])
    trajectory = learner.generate(image, start=start).path.to_numpy() / ANGLE_SCALE
    claim = Claim.from_test(
        "Gradient descent on Eq 20 generates a point of the cluster that matches an image.",
        f"Of {len(labels)} held-out images, {accuracy:.1%} give a point that is nearer to their "
        f"own cluster (untrained circuit {untrained_accuracy:.1%}).",
        accuracy >= 0.95,
        f"for {accuracy:.0%} of the images" if accuracy >= 0.75 else None,
    )
    cost = 1 - image_model.estimate_similarity_maps(settings, learner, image)[0]
    return GenerationResult(task, image[0] / ANGLE_SCALE, cost, trajectory, [claim])


def plot_figure(result: GenerationResult) -> Figure:
    figure, (axes,) = create_figure(panel_size=(5.6, 4.2))
    heatmap = plot_heatmap(axes, result.cost, 1, cmap="viridis_r", vmin=0, vmax=1)
    image_model.plot_training_points(axes, result.task)
    axes.plot(*result.trajectory.T, ".-", color="black", markersize=5, zorder=4)
    final_point = result.trajectory[-1]
    axes.plot(*final_point, "*", color="white", markeredgecolor="black", markersize=16, zorder=5)
    image_model.plot_image(axes.inset_axes([0.03, 0.83, 0.14, 0.14]), result.image)
    axes.set(title="From a right image to a new point ☆")
    figure.colorbar(heatmap, label="Cost, 1 − S")
    return figure


FIGURE = FigureDefinition(
    title="Generation",
    caption="Fig 7's model. The trajectory follows the gradient with respect to the point, within "
    "the range of the data.",
    compute=compute_figure,
    plot=plot_figure,
)
