"""Fig 8: the model of Fig 7, on images that interpolate between its two classes."""

import dataclasses

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from gqsim_cirq._utils.plotting import create_figure
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.figure import FigureDefinition, FigureSettings
from gqsim_cirq.paper.image_model import ANGLE_SCALE, LEFT, get_trained_learner, plot_image

_PIXEL_STD = 0.1


@dataclasses.dataclass(frozen=True)
class TransitionResult:
    """`images` and the Wasserstein `distances` have one row of samples for each of `deltas`."""

    deltas: np.ndarray
    images: np.ndarray
    distances: np.ndarray
    claims: list[Claim]


def compute_figure(settings: FigureSettings) -> TransitionResult:
    task, learner = get_trained_learner(settings)
    deltas = np.linspace(0, 1, settings.choose_size(21, 11))
    means = deltas[:, np.newaxis]
    distribution = stats.truncnorm(-means / _PIXEL_STD, (1 - means) / _PIXEL_STD, means, _PIXEL_STD)
    shape = len(deltas), settings.choose_size(50, 10)
    pixels = distribution.rvs(shape, random_state=settings.seed)
    # Eq 19 is misprinted. This image is a left image at Δ = 0 and a right image at Δ = 1.
    images = np.stack([pixels, 1 - pixels] * 2, axis=-1)
    point_count = settings.choose_size(len(task.xb), 40)
    matrix = learner.similarities(ANGLE_SCALE * images.reshape(-1, 4), task.xb[:point_count])
    is_left = task.labels_b[:point_count] == LEFT
    distances = np.reshape(
        [stats.wasserstein_distance(row[is_left], row[~is_left]) for row in matrix], shape
    )
    curve = distances.mean(axis=1)
    minimum, minimizer = curve.min(), deltas[curve.argmin()]
    endpoint_minimum = min(curve[0], curve[-1])
    claims = [
        Claim.from_test(
            "Trained on the two endpoints alone, the model finds the transition near Δ = 0.5.",
            f"The mean distance has its minimum at Δ = {minimizer:.2f}.",
            0.4 <= round(minimizer, 6) <= 0.6,
        ),
        Claim.from_test(
            "The distance reaches 0 there.",
            f"Its mean falls to {minimum:.2f}, from {curve[0]:.2f} and {curve[-1]:.2f} at the "
            "endpoints.",
            minimum < 0.05 * endpoint_minimum,
            f"as a fall to {minimum / endpoint_minimum:.0%}"
            if minimum < endpoint_minimum / 2
            else None,
        ),
    ]
    return TransitionResult(deltas, images, distances, claims)


def plot_figure(result: TransitionResult) -> Figure:
    figure, (axes,) = create_figure(panel_size=(6.2, 3.8))
    mean, std = result.distances.mean(axis=1), result.distances.std(axis=1, ddof=1)
    axes.errorbar(result.deltas, mean, std, fmt="o-", markersize=4, capsize=2)
    axes.set(
        xlabel="Δ", ylabel="Wasserstein distance, mean ± sd", xlim=(-0.05, 1.05), ylim=(0, None)
    )
    stride = (len(result.deltas) - 1) // 10
    for index, images in enumerate(result.images[::stride]):
        plot_image(axes.inset_axes([(index + 0.1) / 11, 1.02, 0.8 / 11, 0.14]), images[0])
    return figure


FIGURE = FigureDefinition(
    title="An unseen transition",
    caption="Fig 7's model, on images between left and right. The distance is that between an "
    "image's similarities to the orange points and to the blue points.",
    compute=compute_figure,
    plot=plot_figure,
)
