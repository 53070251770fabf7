"""Predicts a method's error on a large matrix by simulating it on a few rows."""

import dataclasses
import math
import warnings

import cirq
import numpy as np

from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.estimation.estimate import estimate_matrix
from gqsim_cirq.estimation.nystrom import choose_landmarks
from gqsim_cirq.estimation.results import NoiseFloorError
from gqsim_cirq.estimation.shot_planning.matrix_methods import MatrixMethod
from gqsim_cirq.estimation.tomography.kernels import get_pauli_kernel
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.simulator.sampler import BatchSimulator

# From about 800 circuits on, mitigation has the design that it has for a large matrix.
_MAX_ROWS, _MIN_ROWS = 40, 8
_MAX_MULTIPLY_ADDS = 4 * 10**8  # Per submatrix and copy, unless it has `_MIN_ROWS` rows.
# Mitigation fits a few objects better than many, so per-object methods need more rows.
_MAX_OBJECT_ROWS, _MAX_OBJECT_CIRCUITS = 200, 16_200
_MAX_OBJECT_QUBITS = 5  # Each further measured qubit quadruples the cost of a circuit.
_MAX_BITSTRINGS = 400  # Per circuit, if each is simulated. The error of more is extrapolated.
_ASYMPTOTIC_SHOTS = 10**9
_REPEAT_COUNT = 3


@dataclasses.dataclass(frozen=True)
class Pilot:
    """Simulates submatrices of `xa` against `xb`, or against itself if `xb` is None.

    Attributes:
        shape: The shape of the whole matrix, of which `xa` and `xb` may be a sample.
        row_count: The rows and columns of a submatrix, apart from landmarks, or None to choose it
            from the cost of simulation.
    """

    weights: np.ndarray
    xa: np.ndarray
    xb: np.ndarray | None
    shape: tuple[int, int]
    noise: cirq.NoiseModel | None
    row_count: int | None
    seed: int

    def measure_error(self, method: MatrixMethod, shots: int | None) -> float:
        """Returns the RMS difference from noiseless values, or infinity if mitigation fails.

        With `shots=None` it is the error that remains at any shot count.
        """
        similarity = method.model.similarity
        if shots is None and similarity.method == "tomography":
            # Exact values use all bases, and so lack the error of a subset.
            return self._simulate_error(method, _ASYMPTOTIC_SHOTS)
        if shots is None or shots <= _MAX_BITSTRINGS or not _draws_bitstrings(similarity):
            return self._simulate_error(method, shots)
        bias, error = (self._simulate_error(method, count) for count in (None, _MAX_BITSTRINGS))
        if math.isinf(bias + error):
            return math.inf
        return math.sqrt(bias**2 + max(error**2 - bias**2, 0) * _MAX_BITSTRINGS / shots)

    def _simulate_error(self, method: MatrixMethod, shots: int | None) -> float:
        rng = np.random.default_rng(self.seed)
        simulator, similarity = BatchSimulator(self.noise, seed=self.seed), method.model.similarity
        row_count, repeat_count = _choose_sample_size(method, simulator)
        row_count, landmarks = self.row_count or row_count, np.zeros(0, int)
        if method.landmarks:
            circuit_features = similarity.build_inputs(self.weights, self.xa, self.xa).left
            landmarks = choose_landmarks(circuit_features, method.landmarks)
        other_rows, squared_errors = np.delete(np.arange(len(self.xa)), landmarks), []
        for _ in range(repeat_count):
            # The rows keep their order, which determines the copy that runs each pair.
            rows = np.union1d(landmarks, rng.permutation(other_rows)[:row_count])
            xa, is_landmark = self.xa[rows], np.isin(rows, landmarks)
            xb = xa if self.xb is None else rng.permutation(self.xb)[:row_count]
            try:
                # A warning that mitigation does not fit is reflected in the error.
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    result = method.estimate_values(
                        self.weights, xa, xb, simulator, shots, np.flatnonzero(is_landmark)
                    )
            except NoiseFloorError:
                return math.inf
            errors = result.value - estimate_matrix(similarity, self.weights, xa, xb).value
            counts = self._count_entries(is_landmark) if self.xb is None else None
            squared_errors.append(np.average(errors**2, weights=counts))
        return math.sqrt(np.mean(squared_errors))

    def _count_entries(self, is_landmark: np.ndarray) -> np.ndarray:
        """Returns how many entries of the whole Gram matrix each entry of a submatrix represents.

        The diagonal and the landmarks have other errors, and are a larger fraction of a submatrix.
        """
        sample_count, total_count = (~is_landmark).sum(), self.shape[0] - is_landmark.sum()
        row_counts = np.where(is_landmark, 1, total_count / sample_count)
        counts = np.outer(row_counts, row_counts)
        pair_count = math.perm(sample_count, 2) or 1
        counts[np.ix_(~is_landmark, ~is_landmark)] = math.perm(total_count, 2) / pair_count
        np.fill_diagonal(counts, row_counts)
        return counts


def _draws_bitstrings(similarity: Similarity) -> bool:
    return similarity.measures_objects and not get_pauli_kernel(similarity).is_tabulated


def _choose_sample_size(method: MatrixMethod, simulator: BatchSimulator) -> tuple[int, int]:
    """Returns the number of rows of a submatrix, and the number of submatrices."""
    model = method.model.copies[0] if isinstance(method.model, TiledSimilarity) else method.model
    if model.similarity.measures_objects:
        row_count = _MAX_OBJECT_CIRCUITS // len(get_pauli_kernel(model.similarity).bases)
        row_count //= 4 ** max(model.similarity.m - _MAX_OBJECT_QUBITS, 0)
        return min(max(row_count, _MIN_ROWS), _MAX_OBJECT_ROWS), _REPEAT_COUNT
    point_count = _MAX_ROWS**2
    if simulator.noise is not cirq.NO_NOISE:
        scorer = model.similarity.scorer
        cost = simulator.estimate_cost(model.template, scorer.observable)
        # Shots of a local score are drawn from the distribution of the Hamming weight.
        cost *= 1 if scorer.is_binary else scorer.bit_count
        point_count = min(max(_MAX_MULTIPLY_ADDS // cost, _MIN_ROWS**2), point_count)
    pair_count = point_count * method.model.copy_count
    if method.landmarks:
        return max(pair_count // method.landmarks, _MIN_ROWS), _REPEAT_COUNT
    return math.isqrt(pair_count), math.ceil(_REPEAT_COUNT / method.model.copy_count)
