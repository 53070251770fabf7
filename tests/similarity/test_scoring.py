import itertools

import numpy as np
import pytest

from gqsim_cirq.similarity import ShotScorer


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        (ShotScorer("overlap", 2), [1, 0, 0, 0]),
        (ShotScorer("overlap", 2, max_bit_flips=1), [1, 1, 1, 0]),
        (ShotScorer("local", 2), [1, 0.5, 0.5, 0]),
        (ShotScorer("swap", 3), [1, -1]),
        (ShotScorer("bell", 1), [1, 1, 1, -1]),
        (ShotScorer("bell", 2), [1, 1, 1, 1, 1, -1, 1, -1, 1, 1, -1, -1, 1, -1, -1, 1]),
    ],
)
def test_shot_scorer_scores_outcomes_and_bits_consistently(scorer, expected):
    bits = np.array(list(itertools.product([0, 1], repeat=scorer.bit_count)))
    assert scorer.outcome_scores.tolist() == expected
    assert scorer.score_bits(bits).tolist() == expected
    assert scorer.is_success(bits).tolist() == [score == 1 for score in expected]
