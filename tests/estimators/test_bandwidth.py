import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import gqsim_cirq as gq
from gqsim_cirq.estimators import bandwidth


def test_compute_leave_one_out_errors_matches_refitting(rng):
    gram, targets = rbf_kernel(rng.normal(size=(12, 3))), rng.normal(size=(12, 2))
    targets -= targets.mean(axis=0)
    ridge = KernelRidge(bandwidth.RIDGE_PENALTIES[4], kernel="precomputed")
    expected = np.mean((cross_val_predict(ridge, gram, targets, cv=LeaveOneOut()) - targets) ** 2)
    assert bandwidth.compute_leave_one_out_errors(gram, targets)[4] == pytest.approx(expected)


def test_select_scale_by_covariance_maps_class_distance_to_pi():
    # One RX gate gives cos²((x - z) / 2), so classes at distance π are orthogonal.
    x, y = np.repeat([[0], [np.pi / 0.7]], 5, axis=0), np.repeat([0, 1], 5)
    similarity = gq.Similarity(gq.QAOAEmbedding(1, 0))
    assert bandwidth.select_scale_by_covariance(similarity, gq.Pairs.from_labels(x, y)) == 0.7


def test_auto_spread_improves_zz_feature_map(load_split):
    train, test = load_split("wine")
    automatic, fixed = (
        gq.SimilarityClassifier(embedding="zz", spread=spread, random_state=0).fit(*train)
        for spread in ("auto", 0.6)
    )
    assert automatic.spread_ < 0.3
    assert automatic.score(*test) > max(0.9, fixed.score(*test) + 0.05)
    rms_angle = np.sqrt(np.mean(automatic.compute_angles(train[0]) ** 2))
    assert rms_angle == pytest.approx(automatic.spread_)
