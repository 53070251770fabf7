"""Distances between embedded states, and positive semi-definite projection of kernel matrices."""

import functools
from collections.abc import Sequence

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._utils import statistics
from gqsim_cirq._utils.argument_checks import check_finite_array
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.compiler.compiled import CompiledSimilarity, compile_for
from gqsim_cirq.estimation.estimate import check_shots, estimate, usage_of
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.sampling import adapt_sampler
from gqsim_cirq.estimation.tomography import execution
from gqsim_cirq.estimation.tomography.comparison import ProjectedEstimate, compare_measurements
from gqsim_cirq.similarity import Model, Similarity


class Distance(Estimate):
    """The square root of `offset` plus a linear combination of estimates.

    Attributes:
        squared: The value under the root. It is unbiased, and can be negative.
    """

    def __init__(
        self,
        offset: float,
        terms: Sequence[tuple[float, Estimate]],
        shots: np.ndarray | None = None,
    ) -> None:
        self._offset, self._terms = offset, terms
        self.fit_warning = next((term.fit_warning for _, term in terms if term.fit_warning), None)
        self.squared = sum((factor * term.value for factor, term in terms), np.array(offset))
        if shots is None:
            shots = sum((term.shots for _, term in terms), np.array(0))
        total_shots = sum(term.total_shots for _, term in terms)
        super().__init__(_compute_clipped_sqrt(self.squared), shots, total_shots)

    @property
    def stderr(self) -> np.ndarray:
        """Half the range of the root over ±1 standard error of `squared`. It is finite at 0."""
        squared_stderr = np.sqrt(sum((factor * term.stderr) ** 2 for factor, term in self._terms))
        squared = np.maximum(self.squared, 0)
        high = _compute_clipped_sqrt(squared + squared_stderr)
        return (high - _compute_clipped_sqrt(squared - squared_stderr)) / 2

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        # Bonferroni correction: the terms' intervals hold jointly at `level`.
        term_level = 1 - 2 * statistics.compute_tail_probability(level) / len(self._terms)
        bounds = [
            np.sort(factor * np.array(term.interval(term_level)), axis=0)
            for factor, term in self._terms
        ]
        squared_bounds = self._offset + np.sum(np.broadcast_arrays(*bounds), axis=0)
        low, high = _compute_clipped_sqrt(squared_bounds)
        return low, high


def distance(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
    shots: int | None = None,
    mitigation: str | None = None,
) -> Distance:
    """Estimates the Hilbert-Schmidt distance between the two states of each pair.

    On all qubits its square is 2 - 2S (the paper's Eq 11). For "swap" and "bell" on fewer qubits,
    it is the sum of the two purities minus 2S, which takes three estimates. "tomography" gets
    all three from one measurement of each object. For "projected", the square is the sum over the
    one-qubit states.

    Args:
        model: As in `estimate`.
        weights: As in `estimate`.
        xa: As in `estimate`.
        xb: As in `estimate`.
        sampler: As in `estimate`.
        shots: Shots per circuit, or None for exact values.
        mitigation: As in `estimate`.

    Returns:
        An `Estimate` with shape (pairs,). Its attribute `squared` is the unbiased squared distance.

    Raises:
        TypeError: As in `estimate`.
        ValueError: As in `estimate`, or the similarity is not a function of two states, or a
            purity circuit does not fit on the qubits of a compiled `model`.
    """
    adapter, similarity = adapt_sampler(model, sampler), model.similarity
    compares_all_qubits = similarity.m == similarity.qubits
    if not similarity.compares_states:
        raise ValueError(
            f"{similarity!r} is not a function of two states, so it has no distance. Use separate "
            "embeddings with method='swap' or 'bell', or with method='overlap', m=None and "
            "max_bit_flips=0."
        )
    if similarity.method == "tomography" and not execution.needs_measurements(
        model, adapter, shots, mitigation
    ):
        model, adapter = similarity, adapt_sampler(similarity, None)
    elif similarity.method == "projected" or (
        similarity.measures_objects and not compares_all_qubits
    ):
        return _estimate_object_distance(model, weights, xa, xb, adapter, shots, mitigation)
    run_estimate = functools.partial(
        estimate, sampler=adapter.sampler, shots=shots, mitigation=mitigation
    )
    if compares_all_qubits:
        return Distance(2.0, [(-2.0, run_estimate(model, weights, xa, xb))])
    inputs = similarity.build_inputs(weights, xa, xb)
    requests = [(model, weights, xa, xb)]
    for side, x in enumerate((xa, xb)):
        side_weights = inputs.weights[:, similarity.weight_slices[side]]
        requests.append((_build_purity_model(model, side), side_weights, x, x))

    def estimate_usage() -> Usage:
        total = Usage()
        if shots is not None:
            for term_model, *arrays in requests:
                pair_count = term_model.similarity.build_inputs(*arrays).row_count
                total += usage_of(
                    term_model, pair_count, shots, mitigation, limits=adapter.job_limits
                )
        return total

    adapter.identify_request("distance", model, *inputs[:3], shots, mitigation)
    with adapter.reserve_usage(estimate_usage):
        estimates = [run_estimate(*request) for request in requests]
    return Distance(0.0, list(zip((-2.0, 1.0, 1.0), estimates, strict=True)))


def nearest_psd(matrix: ArrayLike | Estimate) -> np.ndarray:
    """Projects a square matrix on the symmetric positive semi-definite matrices.

    Args:
        matrix: An array or `Estimate` with shape (n, n).

    Returns:
        The nearest such matrix in Frobenius norm, with shape (n, n).

    Raises:
        ValueError: `matrix` is not square, or has a non-finite entry.
    """
    values = check_finite_array("matrix", matrix)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(f"matrix has shape {values.shape}, but must be square.")
    eigenvalues, eigenvectors = np.linalg.eigh((values + values.T) / 2)
    factor = eigenvectors * _compute_clipped_sqrt(eigenvalues)
    return factor @ factor.T


def _estimate_object_distance(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    adapter: SamplerAdapter,
    shots: int | None,
    mitigation: str | None,
) -> Distance:
    inputs = model.similarity.build_inputs(weights, xa, xb)
    shots = None if shots is None else check_shots(model, shots)
    result = execution.estimate_similarities(model, inputs, adapter, shots, mitigation, False)
    if isinstance(result, ProjectedEstimate):
        return Distance(0.0, [(1.0, result.squared_distance)])
    # The purities' errors partly cancel the trace's, so adding their variances is conservative.
    purities = [
        (1.0, compare_measurements(side, side, is_matrix=False))
        for side in (result.left, result.right)
    ]
    return Distance(0.0, [(-2.0, result), *purities], result.shots)


@functools.lru_cache(maxsize=16)
def _build_purity_model(model: Model, side: int) -> Model:
    """Builds the model that compares one side's embedding with itself, on the same qubits."""
    similarity = model.similarity
    if similarity.right is None:
        return model
    model.require_untiled("A distance between the reduced states of two embeddings")
    tied = Similarity(similarity.sides[side], None, similarity.method, similarity.m)
    if not isinstance(model, CompiledSimilarity):
        return tied
    unused_qubits = set(model.device.graph) - set(model.placement.qubits)
    try:
        return compile_for(
            tied,
            model.device,
            fuse=model.fuse,
            exclude=unused_qubits,
            dynamical_decoupling=model.routed_circuit.has_dynamical_decoupling,
        )
    except ValueError as error:
        raise ValueError(
            f"The purity circuit of {tied.left!r} needs more connected qubits than the "
            f"{len(model.placement.qubits)} that model uses. Compile model with fuse='none' and "
            "with connected qubits in qubits=, or use method='tomography'."
        ) from error


def _compute_clipped_sqrt(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(values, 0.0))
