"""Simplex gradients: a linear fit to each pair's similarity at a finite radius."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.embeddings import HybridEmbedding
from gqsim_cirq.training.objective import Objective
from gqsim_cirq.training.pairs import Batch

# Above this dimension, no optimizer stores or factorizes a square matrix of it.
MAX_DENSE_DIMENSION = 512


class SimplexGradient(NamedTuple):
    """The result of one simplex. The arrays have shape (pair_count, axis_count).

    Attributes:
        loss: The batch loss, averaged over the vertices.
        similarity_gradients: The gradient of each pair's similarity.
        per_pair_gradients: Each pair's term of the gradient of the loss.
    """

    loss: float
    similarity_gradients: np.ndarray
    per_pair_gradients: np.ndarray


class SimplexGradientEstimator:
    """Estimates gradients in a search space, and maps them to the weights.

    The coordinates of the space are the circuit's weights, followed by the outputs of any linear
    layer. The chain rule maps gradients from those outputs to the layer's weights, so the number
    of circuits does not depend on the layer's size.

    Attributes:
        dimension: The number of coordinates.
        has_layer: Whether an embedding has a linear layer.
        circuit_weight_indices: The indices of the weights that are not in a linear layer.
        scale: For each weight, the change that moves the circuit's angles by about 1 radian.
        sign_scale: The same for sign-like updates such as Adam's, which change all weights equally.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective, self._similarity = objective, objective.model.similarity
        self.scale, self.sign_scale = np.ones((2, objective.model.num_weights))
        is_circuit_weight = np.ones(len(self.scale), bool)
        self._layer_output_counts = [0, 0]
        for side, embedding in enumerate(self._similarity.sides):
            if isinstance(embedding, HybridEmbedding):
                side_slice = self._similarity.weight_slices[side]
                layer_slice = slice(
                    side_slice.start + embedding.circuit_weight_count, side_slice.stop
                )
                is_circuit_weight[layer_slice] = False
                self._layer_output_counts[side] = embedding.circuit_feature_count
                x = (objective.pairs.xa, objective.pairs.xb)[side]
                output_scales = [_compute_layer_scales(x)] * embedding.features
                output_scales += [(1.0, 1.0)] * embedding.bias
                layer_scales = np.array(output_scales * embedding.inner.features)
                self.scale[layer_slice], self.sign_scale[layer_slice] = layer_scales.T
        self.circuit_weight_indices = np.flatnonzero(is_circuit_weight)
        self.dimension = len(self.circuit_weight_indices) + sum(self._layer_output_counts)
        self.has_layer = any(self._layer_output_counts)
        self._unused_axes = np.zeros((0, self.dimension))

    def draw_axes(self, axis_count: int) -> np.ndarray:
        """Returns random orthonormal rows. If dense, calls exhaust one basis before the next."""
        if len(self._unused_axes) < axis_count:
            is_dense = self.dimension <= MAX_DENSE_DIMENSION
            shape = self.dimension, self.dimension if is_dense else axis_count
            gaussian = self._objective.rng.normal(size=shape)
            columns = np.concatenate([self._unused_axes.T, gaussian], axis=1)[:, : self.dimension]
            # At these sizes, numpy.linalg.qr takes longer in Python than in LAPACK.
            r, reflectors, *_ = lapack.dgeqrf(columns)
            q = lapack.dorgqr(r, reflectors)[0]
            # A positive diagonal of R makes Q unique, whichever LAPACK computes it.
            self._unused_axes = (q * np.sign(r.diagonal())).T
        axes, self._unused_axes = self._unused_axes[:axis_count], self._unused_axes[axis_count:]
        return axes

    def estimate_gradient(
        self, weights: np.ndarray, batch: Batch, axes: np.ndarray, radius: float
    ) -> SimplexGradient:
        """Fits a linear model to each pair's similarity on a regular simplex, in one sampler call.

        `axes` has shape (axis_count, dimension), or (pair_count, axis_count, dimension) to give
        each pair its own. All vertices are at distance `radius`, so isotropic curvature shifts
        their values equally and does not bias the gradient.
        """
        objective, axis_count = self._objective, axes.shape[-2]
        vertex_count, vertices = axis_count + 1, create_simplex(axis_count)
        offsets = (radius * vertices @ axes).reshape(-1, vertex_count, self.dimension)
        values, variances = self._evaluate_offsets(weights, batch, offsets.swapaxes(0, 1))
        least_squares_matrix = vertices * (axis_count / vertex_count / radius)
        # The vertex mean approximates the centre, which then needs no shots. Its noise correlates
        # with each vertex's, so that covariance is subtracted from the products.
        loss, centre = objective.loss, values.sum(axis=0) / vertex_count
        products = loss.compute_derivatives(centre, batch) * values
        products -= loss.compute_second_derivative(centre, batch) * variances / vertex_count
        return SimplexGradient(
            objective.compute_losses(values, variances, batch).sum() / vertex_count,
            values.T @ least_squares_matrix,
            batch.weight[:, np.newaxis] * (products.T @ least_squares_matrix),
        )

    def estimate_ascent_basis(
        self, weights: np.ndarray, batch: Batch, axes: np.ndarray, radius: float
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Converts each axis to a direction of the weights along which the loss increases.

        The arguments are those of `estimate_gradient`.

        Returns:
            The loss; the directions, with shape (axis_count, num_weights) and length 1 in units
            of `scale`; and the directional derivative of the loss along each.
        """
        result = self.estimate_gradient(weights, batch, axes, radius)
        if self.has_layer:
            directions = np.array(
                [
                    self.project_to_weights(weights, batch, np.outer(derivatives, axis))
                    for derivatives, axis in zip(result.per_pair_gradients.T, axes, strict=True)
                ]
            )
        else:
            directions = result.per_pair_gradients.sum(axis=0)[:, np.newaxis] * axes
        derivative_norms = np.sqrt((directions * directions).sum(axis=1))
        basis = self.scale * directions / (derivative_norms[:, np.newaxis] + 1e-24)
        return result.loss, basis, derivative_norms

    def project_to_weights(
        self, weights: np.ndarray, batch: Batch, per_pair_gradients: np.ndarray
    ) -> np.ndarray:
        """Sums (pair_count, dimension) gradients to one for the weights, in units of `scale`."""
        if not self.has_layer:
            return per_pair_gradients.sum(axis=0)
        xa, xb = self._objective.pairs.get_features(batch)
        input_gradients = self._convert_to_program_inputs(per_pair_gradients)
        gradients = self._similarity.backpropagate_inputs(weights, xa, xb, input_gradients)
        return self.scale * gradients.weights.sum(axis=0)

    def _evaluate_offsets(
        self, weights: np.ndarray, batch: Batch, offsets: np.ndarray
    ) -> np.ndarray:
        objective, similarity = self._objective, self._similarity
        if not self.has_layer:
            return objective.estimate_similarities(weights + offsets, batch)
        # `estimate` has no argument for a layer's outputs, so offsets become angle shifts.
        shape = len(offsets), len(batch.y), self.dimension
        offset_rows = np.broadcast_to(offsets, shape).reshape(-1, self.dimension)
        input_offsets = self._convert_to_program_inputs(offset_rows)
        xa, xb = objective.pairs.get_features(batch)
        centre_inputs = similarity.build_inputs(weights, xa, xb)
        tiled_inputs = centre_inputs.select_rows(np.tile(np.arange(len(batch.y)), len(offsets)))
        vertex_inputs = ProgramInputs(
            *map(np.add, tiled_inputs[:3], input_offsets[:3], strict=True)
        )
        vertex_angles = similarity.angle_program.run(vertex_inputs).reshape(*shape[:2], -1)
        shifts = vertex_angles - similarity.angle_program.run(centre_inputs)
        return objective.estimate_similarities(weights[np.newaxis, np.newaxis], batch, shifts)

    def _convert_to_program_inputs(self, rows: np.ndarray) -> ProgramInputs:
        boundaries = np.cumsum([len(self.circuit_weight_indices), self._layer_output_counts[0]])
        circuit_weights, *layer_outputs = np.split(rows, boundaries, axis=1)
        weights = np.zeros((len(rows), len(self.scale)))
        weights[:, self.circuit_weight_indices] = circuit_weights
        left, right = (
            outputs if outputs.size else np.zeros((len(rows), embedding.circuit_feature_count))
            for outputs, embedding in zip(layer_outputs, self._similarity.sides, strict=True)
        )
        return ProgramInputs(weights, left, right)


@functools.cache
def create_simplex(dimension: int) -> np.ndarray:
    """Returns the `dimension + 1` vertices of a regular simplex on the unit sphere."""
    last_coordinate = (1 - np.sqrt(dimension + 1)) / dimension
    vertices = np.vstack([np.eye(dimension), np.full(dimension, last_coordinate)])
    vertices -= vertices.mean(axis=0)
    return vertices / np.linalg.norm(vertices[0])


def _compute_layer_scales(x: np.ndarray) -> tuple[float, float]:
    """Returns `scale` and `sign_scale` for the weights of a linear layer with the inputs `x`."""
    x = x[:: 1 + len(x) // 256]
    second_moments = np.linalg.svd(x, compute_uv=False) ** 2 / len(x)
    if not (largest_moment := second_moments[0]):
        return 1.0, 1.0
    # `scale` is the geometric mean of the scales for the principal axis and for a single row.
    return (largest_moment * second_moments.sum()) ** -0.25, (largest_moment * x.shape[1]) ** -0.5
