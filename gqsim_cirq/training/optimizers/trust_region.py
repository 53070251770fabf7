"""Powell's COBYLA iteration without constraints, for evaluations with a known standard error.

The rules and constants are those of Powell (1994) as implemented in PRIMA, which SciPy runs. With
zero variances, nothing else takes effect.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gqsim_cirq.training.optimizers.simplex import create_simplex

FINAL_RADIUS = 1e-6
# Thresholds on the ratio of the actual to the predicted decrease.
_POOR_RATIO, _GOOD_RATIO = 0.1, 0.7
_ROUNDING_ERROR = 1e-14


class CompositeFunction(NamedTuple):
    """A known loss of a vector of values, each of which is measured with noise.

    Attributes:
        evaluate: Maps points of shape (point_count, dimension) to the values and their variances,
            with shape (2, point_count, value_count).
        compute_loss: Maps the values and variances of one point to the loss.
        compute_gradient: Maps the values of one point to the gradient of the loss in them.
    """

    evaluate: Callable[[np.ndarray], np.ndarray]
    compute_loss: Callable[[np.ndarray, np.ndarray], float]
    compute_gradient: Callable[[np.ndarray], np.ndarray]


class TrustRegionSearch:
    """Minimizes `function` from the origin, with a linear model of each value on a simplex.

    Construction evaluates the origin and a regular simplex around it, in one call of `evaluate`.
    Each later point replaces a vertex or, under noise, joins the vertices in a least-squares fit.

    Args:
        function: The function to minimize.
        dimension: The number of coordinates.
        simplex_radius: The distance of the initial vertices from the origin.
        radius: The initial trust-region radius.
        min_radius: A lower bound on the radius, and on half the spacing of the vertices.

    Attributes:
        point: The incumbent, which is the last accepted point.
        values: Its values.
        loss: Its loss.
        radius: The trust-region radius.
        has_converged: Whether no step of `FINAL_RADIUS` decreases the loss.
    """

    def __init__(
        self,
        function: CompositeFunction,
        dimension: int,
        simplex_radius: float,
        radius: float,
        min_radius: float = FINAL_RADIUS,
    ) -> None:
        self._function, self.point = function, np.zeros(dimension)
        unit_vertices, vertex_count = create_simplex(dimension), dimension + 1
        points = np.concatenate([self.point[np.newaxis], simplex_radius * unit_vertices])
        values, variances = function.evaluate(points)
        self._vertices, self._vertex_values = points[1:], values[1:].copy()
        # The origin is no vertex, so that isotropic curvature does not bias the first model.
        self.values, self._variances, self._incumbent_index = values[0], variances[0], -1
        self.loss = function.compute_loss(self.values, self._variances)
        # The Lagrange polynomial of each vertex: its value at `point`, and its gradient.
        self._lagrange_values = np.full(vertex_count, 1 / vertex_count)
        self._lagrange_gradients = unit_vertices * (dimension / vertex_count / simplex_radius)
        self.radius, self._min_radius = max(radius, min_radius), min_radius
        # Powell's rho: the lower bound on the radius at the current resolution.
        self._resolution = min(self.radius, simplex_radius)
        self._geometry_index: int | None = None
        self._is_noisy, self.has_converged = bool(variances.any()), False

    @property
    def jacobian(self) -> np.ndarray:
        """The model's gradient of each value, with shape (value_count, dimension)."""
        return np.asarray(self._vertex_values.T @ self._lagrange_gradients)

    def iterate(self) -> None:
        """Evaluates one point: a trust-region step, or a geometry step after a failed one."""
        # Under noise, the model's values average all vertices and so vary less than `values`.
        values = self._lagrange_values @ self._vertex_values
        loss_gradient = self._function.compute_gradient(values)
        gradient = self._vertex_values @ loss_gradient @ self._lagrange_gradients
        if self._geometry_index is None:
            self._take_trust_region_step(gradient, loss_gradient)
        else:
            self._take_geometry_step(self._geometry_index, gradient)

    def _take_trust_region_step(self, gradient: np.ndarray, loss_gradient: np.ndarray) -> None:
        gradient_norm, radius = math.sqrt(gradient @ gradient), self.radius
        if gradient_norm < 1e-12:
            self._take_geometry_step(_find_max_index(self._compute_squared_distances()), gradient)
            self._reduce_resolution(self._min_radius)
            return
        step = gradient * (-radius / gradient_norm)
        values, variances, loss = self._evaluate_step(step)
        decrease, predicted_decrease = self.loss - loss, gradient_norm * radius
        stderr = math.sqrt(loss_gradient**2 @ (variances + self._variances))
        # Below this radius, shot noise exceeds the predicted decrease.
        min_radius = max(self._min_radius, min(stderr / gradient_norm, self._resolution))
        # The radius changes only if the ratio passes a threshold by one standard error.
        has_failed = decrease + stderr <= _ROUNDING_ERROR
        if decrease + stderr <= _POOR_RATIO * predicted_decrease:
            self.radius = radius / 2
        elif decrease - stderr > _GOOD_RATIO * predicted_decrease:
            self.radius = 2 * radius
        if self.radius <= 1.5 * self._resolution:
            self.radius = self._resolution
        self._insert_point(step, values, variances, loss, is_accepted=not has_failed)
        if has_failed:
            squared_distances = self._compute_squared_distances()
            if squared_distances.max() > (2 * max(self.radius, 2 * min_radius)) ** 2:
                self._geometry_index = _find_max_index(squared_distances)
            elif radius <= self._resolution:
                self._reduce_resolution(min_radius)

    def _take_geometry_step(self, index: int, gradient: np.ndarray) -> None:
        """Replaces a vertex by the downhill one of the two points that maximize the volume."""
        normal = self._lagrange_gradients[index]
        step = normal * (max(self.radius / 2, self._min_radius) / math.sqrt(normal @ normal))
        if gradient @ step > 1e-12 and self._incumbent_index >= 0:
            step = -step
        values, variances, loss = self._evaluate_step(step)
        self._insert_point(step, values, variances, loss, loss < self.loss - _ROUNDING_ERROR, index)
        self._geometry_index = None

    def _insert_point(
        self,
        step: np.ndarray,
        values: np.ndarray,
        variances: np.ndarray,
        loss: float,
        is_accepted: bool,
        index: int | None = None,
    ) -> None:
        """Updates the model with the point at `step`. Without noise it replaces vertex `index`."""
        point = self.point + step
        lagrange_values = self._lagrange_values + self._lagrange_gradients @ step
        if self._is_noisy:
            # Interpolation would amplify noise, so this is the recursive least-squares update.
            gains = np.append(lagrange_values / (1 + lagrange_values @ lagrange_values), 0)
            lagrange_values, index = np.append(lagrange_values, 0), len(lagrange_values)
            self._append_vertex()
        else:
            if index is None:
                index = self._choose_vertex(point, lagrange_values, is_accepted)
            gains = np.zeros(len(lagrange_values))
            gains[index] = 1 / lagrange_values[index]
        if is_accepted:
            self.point, self.values, self._variances, self.loss = point, values, variances, loss
            self._incumbent_index, self._lagrange_values = index, lagrange_values.copy()
        self._vertices[index], self._vertex_values[index] = point, values
        lagrange_values[index] -= 1
        self._lagrange_values -= lagrange_values * (gains @ self._lagrange_values)
        self._lagrange_gradients -= np.outer(lagrange_values, gains @ self._lagrange_gradients)

    def _append_vertex(self) -> None:
        self._vertices, self._vertex_values, self._lagrange_values, self._lagrange_gradients = (
            np.concatenate([array, 0 * array[:1]])
            for array in (
                self._vertices,
                self._vertex_values,
                self._lagrange_values,
                self._lagrange_gradients,
            )
        )

    def _choose_vertex(
        self, point: np.ndarray, lagrange_values: np.ndarray, is_accepted: bool
    ) -> int:
        """Returns the vertex whose replacement by `point` best keeps the simplex small and wide."""
        distances = self._compute_squared_distances(point if is_accepted else None)
        spacing = max(self._resolution, self.radius / 10)
        scores = np.maximum(distances / spacing**2, 1) * np.abs(lagrange_values)
        if not is_accepted and self._incumbent_index >= 0:
            scores[self._incumbent_index] = 0
        return _find_max_index(scores)

    def _reduce_resolution(self, min_radius: float) -> None:
        self.has_converged = self._resolution <= FINAL_RADIUS
        self.radius = max(self._resolution / 2, min_radius)
        self._resolution = max(self._resolution / 10, min_radius)

    def _evaluate_step(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        values, variances = self._function.evaluate((self.point + step)[np.newaxis])[:, 0]
        return values, variances, self._function.compute_loss(values, variances)

    def _compute_squared_distances(self, point: np.ndarray | None = None) -> np.ndarray:
        offsets = self._vertices - (self.point if point is None else point)
        return (offsets * offsets).sum(axis=1)


def _find_max_index(scores: np.ndarray) -> int:
    """Breaks ties by index, not by rounding, so that a rerun on another CPU takes the same path."""
    return int((scores >= scores.max() * (1 - 1e-9)).argmax())
