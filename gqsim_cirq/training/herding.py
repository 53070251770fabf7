"""Kernel herding: batch sequences with a lower variance than independent batches."""

from collections.abc import Iterator

import numpy as np

from gqsim_cirq.training.pairs import Batch, Pairs

_POOL_SIZE = 256
_MIN_CANDIDATES = 4
_FREQUENCY_COUNT = 64


def generate_herded_batches(
    pairs: Pairs, batch_size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Yields batches indefinitely, each the candidate that minimizes the accumulated residual.

    The residual is measured in random Fourier features of the pairs. A gradient is a smooth
    function of a pair's features, so a small residual cancels batch noise across steps, at no cost
    in shots. Batches too large for `_MIN_CANDIDATES` candidates are stratified samples.
    """
    candidate_count = _POOL_SIZE // batch_size
    while candidate_count < _MIN_CANDIDATES:
        yield pairs.sample(batch_size, rng)
    length_scale = np.sqrt((pairs.xa.var(axis=0).sum() + pairs.xb.var(axis=0).sum()) / 3) or 1.0
    widths = pairs.xa.shape[1], pairs.xb.shape[1], 1
    frequencies = np.vstack(
        [
            rng.normal(0, std, (width, _FREQUENCY_COUNT))
            for std, width in zip((1 / length_scale, 1 / length_scale, 3), widths, strict=True)
        ]
    )
    residual = np.zeros(2 * _FREQUENCY_COUNT)
    # Consecutive pairs of a stratified sample form a stratum. A candidate has one from each.
    strata = np.arange(batch_size * candidate_count).reshape(batch_size, candidate_count)
    features = np.empty((candidate_count, batch_size, 2, _FREQUENCY_COUNT))
    while True:
        pool = pairs.sample(strata.size, rng)
        candidates = rng.permuted(strata, axis=1).T
        tables = pairs.xa.take(pool.rows, 0), pairs.xb.take(pool.columns, 0), pool.y[:, np.newaxis]
        inputs = np.concatenate(tables, axis=1).take(candidates.ravel(), axis=0)
        phases = (inputs @ frequencies).astype(np.float32).reshape(*candidates.shape, -1)
        features[:, :, 0], features[:, :, 1] = np.cos(phases), np.sin(phases)
        weights = pool.weight[candidates][:, np.newaxis]
        means = (weights @ features.reshape(*candidates.shape, -1))[:, 0]
        residuals = means + (residual - means.sum(axis=0) / candidate_count)
        best_index = np.vecdot(residuals, residuals).argmin()
        residual, indices = residuals[best_index], candidates[best_index]
        batch = pool.select_pairs(indices)
        yield batch._replace(weight=batch.weight * candidate_count)
