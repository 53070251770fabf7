import numpy as np

import gqsim_cirq as gq
from gqsim_cirq.training.herding import generate_herded_batches


def test_generate_herded_batches_reduces_variance_of_smooth_function(rng):
    pairs = gq.make_task("moons").pairs

    def compute_weighted_sum(batch):
        return batch.weight @ np.cos(pairs.xa[batch.rows, 0] - pairs.xb[batch.columns, 1])

    def compute_squared_error(batches):
        mean = np.mean([compute_weighted_sum(next(batches)) for _ in range(30)])
        return (mean - compute_weighted_sum(pairs.to_batch())) ** 2

    herded = [compute_squared_error(generate_herded_batches(pairs, 2, rng)) for _ in range(15)]
    stratified = [compute_squared_error(pairs.sample(2, rng) for _ in range(30)) for _ in range(15)]
    assert np.mean(herded) < np.mean(stratified) / 3
