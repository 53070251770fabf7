"""The model of Figs 7, 8 and 11: a similarity between 2x2 images and points of the unit square."""

import functools
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gqsim_cirq.datasets.tasks import Task, make_task, similarity_for
from gqsim_cirq.estimators.pair_learner import PairLearner
from gqsim_cirq.paper.figure import BLUE, ORANGE, SCATTER_STYLE, FigureSettings, create_grid_points

# The task's labels. They name the blank half of the image.
LEFT, RIGHT = 0, 1
CLASS_COLOURS = {LEFT: ORANGE, RIGHT: BLUE}
# Pixels and coordinates in [0, 1] are multiplied by this to give angles.
ANGLE_SCALE = np.pi


@functools.lru_cache(maxsize=1)
def get_trained_learner(settings: FigureSettings) -> tuple[Task, PairLearner]:
    """Trains once for all three figures."""
    task = make_task("images", settings.seed)
    return task, fit_learner(task, settings.seed, **settings.estimator_parameters)


def fit_learner(task: Task, seed: int, **parameters: Any) -> PairLearner:
    model = similarity_for(task)
    learner = PairLearner(embedding=model, spread=None, random_state=seed, **parameters)
    return learner.fit_labels(task.xa, task.labels_a, task.xb, task.labels_b)


def create_unit_square_points(points_per_side: int) -> np.ndarray:
    coordinates = np.linspace(0, 1, points_per_side)
    return create_grid_points(coordinates, coordinates)


def estimate_similarity_maps(
    settings: FigureSettings, learner: PairLearner, images: np.ndarray
) -> np.ndarray:
    """Returns each image's similarity over the unit square, with shape (image, y, x)."""
    points_per_side = settings.choose_size(81, 21)
    points = ANGLE_SCALE * create_unit_square_points(points_per_side)
    return learner.similarities(images, points).reshape(-1, points_per_side, points_per_side)


def plot_image(axes: Axes, pixels: np.ndarray) -> None:
    axes.imshow(pixels.reshape(2, 2), cmap="Greys", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def plot_training_points(axes: Axes, task: Task) -> None:
    colours = [CLASS_COLOURS[label] for label in task.labels_b]
    axes.scatter(*task.xb.T / ANGLE_SCALE, color=colours, **SCATTER_STYLE)
    axes.set(xlabel=r"$\tilde{x}_1$", ylabel=r"$\tilde{x}_2$")
