"""The gradient of the loss on a batch, by the parameter-shift rule or by reverse mode."""

from collections.abc import Callable

import numpy as np

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.sampling import adapt_sampler, adds_noise, get_exact_simulator
from gqsim_cirq.simulator.batching import split_rows
from gqsim_cirq.training.loss_functions import SeparableLoss
from gqsim_cirq.training.losses import MatrixBlock
from gqsim_cirq.training.objective import Objective
from gqsim_cirq.training.pairs import Batch


class LossGradient:
    """A function of weights and a batch that returns unbiased estimates of the loss and gradient.

    Exact, unmitigated values use reverse mode, on a matrix if the batch is dense. The
    parameter-shift rule shifts gate angles, not weights. It is therefore valid when a weight or
    feature sets several gates, and its cost does not depend on the size of a linear layer.

    Attributes:
        circuits_per_pair: The cost of one gradient, as in `StepPlan`.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective, self._executor = objective, objective.evaluator.executor
        model, similarity = objective.model, objective.model.similarity
        self._last_block: tuple[Batch | None, MatrixBlock | None] = None, None
        if objective.shots is None and self._executor.mitigation is None:
            simulator = get_exact_simulator(adapt_sampler(model, self._executor.sampler))
            # Under noise, a matrix of pair circuits costs as much as its listed pairs.
            self._prefers_matrix = similarity.measures_objects or not adds_noise(model, simulator)
            self._compute, self.circuits_per_pair = self._apply_reverse_mode, [1]
            return
        self._angle_indices = indices = similarity.dependent_angle_indices.weights
        if similarity.measures_objects:
            angle_count = max(
                np.count_nonzero((side.start <= indices) & (indices < side.stop))
                for side in similarity.angle_slices
            )
            self._compute, self.circuits_per_pair = self._shift_objects, [1, 2 * int(angle_count)]
            return
        # The unshifted value multiplies every derivative, so it is measured several times.
        self._shifts = np.zeros((2 * len(indices) + 1 + len(indices) // 8, similarity.num_angles))
        shifted_rows = np.arange(2 * len(indices)).reshape(2, -1)
        self._shifts[shifted_rows, indices] = [[np.pi / 2], [-np.pi / 2]]
        self._compute, self.circuits_per_pair = self._shift_pairs, [len(self._shifts)]

    def __call__(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        return self._compute(weights, batch)

    def _shift_pairs(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        objective, angle_count = self._objective, len(self._angle_indices)
        values, variances = objective.estimate_similarities(
            weights[np.newaxis, np.newaxis], batch, self._shifts[:, np.newaxis]
        )
        forward, backward, unshifted = (
            values[:angle_count],
            values[angle_count : 2 * angle_count],
            values[2 * angle_count :],
        )
        loss_derivatives = objective.loss.compute_derivatives(unshifted.mean(axis=0), batch)
        per_pair_gradients = batch.weight * loss_derivatives * (forward - backward) / 2
        xa, xb = objective.pairs.get_features(batch)
        angle_gradients = np.zeros((len(batch.y), self._shifts.shape[1]))
        angle_gradients[:, self._angle_indices] = per_pair_gradients.T
        gradients = objective.model.similarity.slopes_from_angles(weights, xa, xb, angle_gradients)
        loss = objective.compute_losses(unshifted, variances[2 * angle_count :], batch).mean()
        return loss, gradients.weights.sum(axis=0)

    def _shift_objects(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        objects, loss = self._objective.list_objects(batch), self._objective.loss
        xa, xb = objects.tables[0], objects.tables[1] if len(objects.tables) == 2 else None
        entries = objects.rows, objects.columns

        def compute_cotangent(matrix: Estimate) -> np.ndarray:
            cotangent = np.zeros(matrix.value.shape)
            derivatives = loss.compute_derivatives(matrix.value[entries], batch)
            np.add.at(cotangent, entries, batch.weight * derivatives)
            return cotangent

        def run_circuits() -> np.ndarray:
            matrix, gradient = self._executor.estimate_matrix_gradients(
                weights, xa, xb, compute_cotangent
            )
            value = loss.compute_value(matrix.value[entries], matrix.variance[entries], batch)
            return np.append(value, gradient)

        column_count = None if xb is None else len(xb)
        usage = self._executor.estimate_matrix_gradient_usage(len(xa), column_count)
        return self._execute_call(usage, [weights, *objects.tables, *entries], run_circuits)

    def _apply_reverse_mode(self, weights: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        if self._prefers_matrix and self._last_block[0] is not batch:
            self._last_block = batch, MatrixBlock.from_dense_batch(self._objective.pairs, batch)
        block = self._last_block[1]
        return self._execute_call(
            self._objective.evaluator.estimate_usage(len(batch.y)),
            [weights, batch.rows, batch.columns],
            lambda: (
                self._differentiate_pairs(weights, batch)
                if block is None
                else self._differentiate_matrix(weights, batch, block)
            ),
        )

    def _execute_call(
        self, usage: Usage, inputs: list[np.ndarray], call: Callable[[], np.ndarray]
    ) -> tuple[float, np.ndarray]:
        """`call` returns the loss followed by its gradient, as one array for the checkpoint."""
        self._objective.consume_budget(usage)
        result = self._objective.evaluator.execute_call(usage, inputs, call)
        return float(result[0]), result[1:]

    def _differentiate_matrix(
        self, weights: np.ndarray, batch: Batch, block: MatrixBlock
    ) -> np.ndarray:
        loss, executor = self._objective.loss, self._executor
        matrix = executor.estimate_matrix(weights, block.xa, block.xb).value
        values = matrix.ravel()[block.entry_indices]
        derivatives = batch.weight * loss.compute_derivatives(values, batch)
        cotangent = np.bincount(block.entry_indices, derivatives, matrix.size).reshape(matrix.shape)
        gradients = executor.backpropagate_matrix(weights, block.xa, block.xb, cotangent)
        return np.append(loss.compute_value(values, 0.0, batch), gradients.weights)

    def _differentiate_pairs(self, weights: np.ndarray, batch: Batch) -> np.ndarray:
        pairs, loss, executor = self._objective.pairs, self._objective.loss, self._executor
        values_per_pair = len(weights) + sum(self._objective.model.similarity.features)
        chunks = list(split_rows(len(batch.y), values_per_pair))
        derivatives = None
        if len(chunks) > 1 and not isinstance(loss, SeparableLoss):
            # Each derivative depends on the values of all chunks.
            xa, xb = pairs.get_features(batch)
            values = executor.estimate_pairs(weights, xa, xb).value
            derivatives = loss.compute_derivatives(values, batch)
        values, gradient = np.zeros(len(batch.y)), np.zeros(len(weights))
        for chunk in chunks:
            subset = batch.select_pairs(chunk)
            xa, xb = pairs.get_features(subset)
            values[chunk], gradients = executor.compute_exact_gradients(weights, xa, xb)
            chunk_derivatives = (
                loss.compute_derivatives(values[chunk], subset)
                if derivatives is None
                else derivatives[chunk]
            )
            gradient += (subset.weight * chunk_derivatives) @ gradients.weights
        return np.append(loss.compute_value(values, 0.0, batch), gradient)
