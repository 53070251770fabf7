"""Validates shots that were measured with other tools."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.estimation.counts import Counts
from gqsim_cirq.estimation.estimate import estimate, estimate_matrix
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.contraction.selection import SimulationCostError
from gqsim_cirq.validation.binning import Binning
from gqsim_cirq.validation.experiments import list_pairs
from gqsim_cirq.validation.prediction import choose_binning, simulate_prediction
from gqsim_cirq.validation.result import Validation
from gqsim_cirq.validation.run import check_analysis_arguments


def validate_counts(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    counts: Counts | Any,
    *,
    noise: Noise,
    scores_only: bool = False,
    decide: Callable[[np.ndarray], ArrayLike] | None = None,
    tolerance: float = 0.0,
) -> Validation:
    """Tests whether measured shots agree with `noise`. It needs no sampler, and has no drift check.

    Args:
        model: The compiled model whose circuit was measured.
        weights: As in `estimate`, or in `estimate_matrix` for a matrix.
        xa: Left features, with shape (rows, left features).
        xb: Right features, with shape (rows or columns, right features).
        counts: `Counts`, or data that it accepts in Cirq's bit order. Shape (rows,) pairs each row
            of `xa` with the same row of `xb`, and shape (rows, columns) is their matrix.
        noise: The noise that the processor is expected to have.
        scores_only: Whether to test only each shot's score. Use it if another compiler built the
            circuits, because `model` need not preserve the other outcomes.
        decide: As in `validate`.
        tolerance: As in `validate`.

    Returns:
        The checks and the verdict, as from `validate`.

    Raises:
        TypeError: `counts`, `noise` or `tolerance` has the wrong type.
        ValueError: `model` is uncompiled, tiled or measures objects alone, or `counts` has another
            shape or bit count than the pairs and the circuit.
        MemoryError: The noisy circuit is too costly to simulate.
    """
    model = check_analysis_arguments(model, noise, tolerance)
    model.similarity.require_pair_circuit("validate_counts")
    if isinstance(model, TiledSimilarity):
        raise ValueError(
            "model is tiled, and each copy has its own noise. Validate each of model.copies with "
            "its own bits."
        )
    counts = counts if isinstance(counts, Counts) else Counts(counts)
    scorer, is_matrix = model.similarity.scorer, len(counts.shape) > 1
    if counts.bit_count != scorer.bit_count:
        raise ValueError(
            f"counts has {counts.bit_count} bits per shot, but model measures {scorer.bit_count}."
        )
    ideal = (estimate_matrix if is_matrix else estimate)(model, weights, xa, xb).value
    if counts.shape != ideal.shape:
        raise ValueError(
            f"counts has shape {counts.shape}, but xa and xb give {ideal.shape} pairs."
        )
    inputs = model.similarity.build_inputs(weights, xa, xb, paired=not is_matrix)
    pairs = list_pairs(inputs) if is_matrix else inputs
    binning = (
        Binning.from_scorer(scorer, scores_only=True)
        if scores_only
        else choose_binning(model, scorer, noise)
    )
    if binning is None:
        raise SimulationCostError(
            "model is too costly to simulate with noise, so counts has no prediction. Use "
            "gq.validate, which runs mirror circuits."
        )
    pair_counts = np.array([binning.count_shots(*entry) for entry in counts.entries])
    return Validation(
        model=model,
        source="measured counts",
        noise=noise,
        tolerance=tolerance,
        ideal=ideal,
        binning=binning,
        prediction=simulate_prediction(model, pairs, noise, binning),
        pair_counts=pair_counts,
        reference_counts=np.empty((0, 0, pair_counts.shape[1]), np.int64),
        decide=decide,
    )
