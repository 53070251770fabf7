import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, OneClassSVM
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq


def test_kernel_gives_same_svm_precomputed_and_callable(load_split):
    train, test = load_split("wine")
    kernel = gq.SimilarityKernel(steps=50, random_state=0)
    pipeline = make_pipeline(StandardScaler(), kernel, SVC(kernel="precomputed")).fit(*train)
    control = clone(pipeline).set_params(similaritykernel__steps=0).fit(*train)
    assert pipeline.score(*test) > max(0.94, control.score(*test))
    callable_svm = SVC(kernel=clone(kernel).fit(*train)).fit(*train)
    np.testing.assert_array_equal(callable_svm.predict(test[0]), pipeline.predict(test[0]))


def test_kernel_gram_matrix_from_shots_is_positive_semidefinite(load_split):
    kernel = gq.SimilarityKernel(shots=20, steps=0, random_state=0)
    assert np.linalg.eigvalsh(kernel.fit_transform(*load_split("iris")[0])).min() > -1e-9


def test_kernel_rejects_asymmetric_similarity(load_split):
    with pytest.raises(ValueError, match="symmetric"):
        gq.SimilarityKernel(m=2).fit(*load_split("iris")[0])


@pytest.mark.parametrize(("steps", "required_shots"), [(None, 5000 + 2100), (0, 2100)])
def test_kernel_fit_transform_checks_max_shots_before_training(
    tmp_path, rng, steps, required_shots
):
    x, y, sampler = rng.normal(size=(20, 2)), np.arange(20) % 2, CountingSampler()
    kernel = gq.SimilarityKernel(qubits=2, layers=1, shots=10, budget=5000, steps=steps)
    kernel.set_params(sampler=gq.Backend(sampler, record=tmp_path, max_shots=required_shots - 1))
    with pytest.raises(ValueError, match="max_shots"):
        kernel.fit_transform(x, y)
    assert sampler.shots == 0
    kernel.set_params(sampler=gq.Backend(sampler, record=tmp_path, max_shots=required_shots))
    assert kernel.fit_transform(x, y).shape == (20, 20)


@pytest.mark.parametrize(
    "regressor", [KernelRidge(0.01, kernel="precomputed"), SVR(kernel="precomputed", C=10)]
)
def test_kernel_trains_on_continuous_targets(rng, regressor):
    x = rng.uniform(-1, 1, (240, 8))
    y = np.sin(3 * x[:, 0]) + x[:, 1]
    trained, untrained = (
        make_pipeline(gq.SimilarityKernel(steps=steps, random_state=0), regressor)
        .fit(x[:160], y[:160])
        .score(x[160:], y[160:])
        for steps in (None, 0)
    )
    assert trained > max(0.9, untrained)


def test_kernel_target_type_selects_pairs(rng):
    x, y = rng.normal(size=(60, 2)), np.arange(60)
    assert not gq.SimilarityKernel().plan_fit(x, y).pairs.is_binary
    assert gq.SimilarityKernel().plan_fit(x, y // 5).pairs.is_binary
    assert gq.SimilarityKernel(target_type="classes").plan_fit(x, y // 2).pairs.is_binary
    assert not gq.SimilarityKernel(target_type="continuous").plan_fit(x, y // 5).pairs.is_binary


def test_kernel_without_targets_detects_outliers(rng):
    x = rng.normal(size=(200, 3))
    kernel = gq.SimilarityKernel(random_state=0)
    detector = make_pipeline(kernel, OneClassSVM(kernel="precomputed", nu=0.1)).fit(x[:150])
    assert kernel.training_ is None
    assert np.mean(detector.predict(x[150:]) == 1) > 0.7
    assert np.mean(detector.predict(0.2 * x[150:] + 3) == -1) > 0.9


def test_kernel_callable_on_rows_equals_precomputed_kernel_pca(rng):
    x, kernel = rng.normal(size=(8, 2)), gq.SimilarityKernel(random_state=0)
    expected = KernelPCA(2, kernel="precomputed").fit(kernel.fit_transform(x)).eigenvalues_
    np.testing.assert_allclose(KernelPCA(2, kernel=kernel).fit(x).eigenvalues_, expected)


def test_kernel_set_output_names_one_column_per_training_row(rng):
    kernel = gq.SimilarityKernel(random_state=0).set_output(transform="pandas")
    table = kernel.fit(rng.normal(size=(5, 2))).transform(rng.normal(size=(3, 2)))
    assert list(table) == [f"similaritykernel{index}" for index in range(5)]


def test_kernel_clone_is_callable_until_its_parameters_change(rng):
    x = rng.normal(size=(6, 2))
    kernel = gq.SimilarityKernel(random_state=0).fit(x)
    np.testing.assert_array_equal(clone(clone(kernel))(x, x), kernel(x, x))
    with pytest.raises(NotFittedError):
        clone(kernel).set_params(layers=1)(x, x)
    with pytest.raises(NotFittedError):
        clone(kernel).transform(x)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_kernel_grid_search_over_c_repeats_no_circuit(rng, is_fitted):
    x, y = rng.normal(size=(12, 2)), np.arange(12) % 2

    def count_shots(c_values, **grid):
        sampler = CountingSampler()
        kernel = gq.SimilarityKernel(qubits=2, layers=1, sampler=sampler, shots=10, budget=2000)
        steps = [SVC(kernel=kernel.fit(x, y))] if is_fitted else [kernel, SVC(kernel="precomputed")]
        search = GridSearchCV(make_pipeline(*steps), {"svc__C": c_values} | grid, cv=2, refit=False)
        search.set_params(error_score="raise").fit(x, y)
        return sampler.shots

    expected = count_shots([1])
    assert count_shots([0.1, 1, 10]) == expected
    if not is_fitted:
        assert count_shots([1], similaritykernel__random_state=[0, 1]) == 2 * expected


@pytest.mark.parametrize(
    ("parameters", "fit_circuits", "row_circuits"),
    [
        ({}, 210, 20),
        ({"diagonal": "one"}, 190, 20),
        ({"method": "local"}, 210, 20),
        ({"landmarks": 5}, 15 + 15 * 5, 5),
        ({"method": "tomography"}, 20 * 9, 9),
        ({"method": "tomography", "landmarks": 5}, 20 * 9, 9),
        ({"method": "projected"}, 20 * 3, 3),
    ],
)
def test_kernel_measures_only_required_circuits_after_loading(
    tmp_path, rng, parameters, fit_circuits, row_circuits
):
    x, sampler = rng.normal(size=(21, 2)), CountingSampler()
    kernel = gq.SimilarityKernel(qubits=2, sampler=sampler, shots=10, random_state=0, **parameters)
    assert kernel.fit_transform(x[:20]).shape == (20, 20)
    assert sampler.shots == 10 * fit_circuits
    kernel.save(tmp_path / "model.json")
    assert gq.load_model(tmp_path / "model.json", sampler=sampler).transform(x[20:]).shape == (
        1,
        20,
    )
    assert sampler.shots == 10 * (fit_circuits + row_circuits)


def test_kernel_landmarks_complete_low_rank_matrix_exactly(rng):
    # The fidelity of two 1-qubit states has rank 4.
    x, parameters = rng.normal(size=(30, 2)), {"qubits": 1, "random_state": 0}
    full, completed = (gq.SimilarityKernel(landmarks=k, **parameters) for k in (None, 6))
    np.testing.assert_allclose(
        completed.fit_transform(x[:20]), full.fit_transform(x[:20]), atol=1e-6
    )
    np.testing.assert_allclose(completed.transform(x[20:]), full.transform(x[20:]), atol=1e-6)
    np.testing.assert_allclose(completed(x[:3], x[20:]), full(x[:3], x[20:]), atol=1e-6)
