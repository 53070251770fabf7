"""The contribution of each noise source to a model's error."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.estimation.estimate import estimate
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.simulator.sampler import BatchSimulator


def error_budget(
    model: CompiledSimilarity | TiledSimilarity,
    noise: Noise,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
) -> pd.DataFrame:
    """Computes the exact error of the pairs under each source of `noise`, and under all of them.

    A source that varies between jobs, such as drift, is taken at its mean level.

    Args:
        model: A compiled similarity, tiled or not.
        noise: The noise to decompose. It is applied to the device of `model`.
        weights: As in `estimate`.
        xa: As in `estimate`.
        xb: As in `estimate`.

    Returns:
        One row per source, then "interaction" (the total minus the sum over sources) and "total".
        The column `bias` is the mean error and `rms` its root mean square. `share` is the row's
        projection on the total error, as a fraction; the rows before "total" sum to 1.

    Raises:
        TypeError: `model` is not compiled, or `noise` is not a `Noise`.
        ValueError: As in `estimate`.
        MemoryError: The noisy circuit is too costly to simulate.
    """
    if not isinstance(model, CompiledSimilarity | TiledSimilarity):
        raise TypeError(f"model must be a compiled similarity, from gq.compile_for, not {model!r}.")
    if not isinstance(noise, Noise):
        raise TypeError(
            f"noise must be a gq.Noise, not {noise!r}. Pass the Noise itself, not its model."
        )
    ideal_values = estimate(model, weights, xa, xb).value

    def compute_errors(applied_noise: Noise) -> np.ndarray:
        sampler = BatchSimulator(applied_noise.model(model.device))
        return estimate(model, weights, xa, xb, sampler=sampler).value - ideal_values

    errors = pd.DataFrame(
        {name: compute_errors(noise.only(name)) for name in noise.sources}, range(len(ideal_values))
    )
    total_errors = compute_errors(noise)
    errors["interaction"] = total_errors - errors.sum(axis=1)
    errors["total"] = total_errors
    columns = {
        "bias": errors.mean(),
        "rms": np.sqrt((errors**2).mean()),
        "share": errors.T @ total_errors / (total_errors @ total_errors or np.inf),
    }
    return pd.DataFrame(columns).rename_axis("source")
