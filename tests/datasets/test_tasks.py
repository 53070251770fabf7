import numpy as np
import pytest
from sklearn.datasets import load_wine

from gqsim_cirq.datasets.dataset import Dataset
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.datasets.tasks import TASKS, Task, make_task, similarity_for

# Position-weighted sums of xa, xb, test_xa and labels_a for seed 3, from release 0.3.0.
CHECKSUMS = {
    "images": [-11.611098149, -2.002069815, 5.335610872, -0.300881225],
    "moons": [-7.921678306, -7.921678306, -3.439833081, -3.117565152],
    "blobs": [3.352614813, 3.352614813, 4.875263216, -1.549378149],
    "wine": [6.487258259, 6.487258259, 8.008559126, -4.156474563],
    "graph": [0.650718687, 0.650718687, 0.650718687, -0.181117725],
    "iris": [6.51168911, 6.51168911, -6.122219997, 9.972056146],
    "breast_cancer": [-1.244788284, -1.244788284, 4.763028252, 11.43627968],
    "digit_halves": [4.841110446, 19.268724209, -9.691738654, 24.13443896],
}


@pytest.mark.parametrize("name", CHECKSUMS)
def test_make_task_matches_release_0_3_0(name):
    task = make_task(name, 3)
    test_xa = task.test_xa
    if name == "iris":  # That release also held out this copy of a training row.
        test_xa = np.insert(test_xa, 12, task.xa[103], axis=0)
    arrays = task.xa, task.xb, test_xa, task.labels_a
    actual = [array.ravel() @ np.cos(np.arange(array.size)) for array in arrays]
    np.testing.assert_allclose(actual, CHECKSUMS[name], atol=1e-8)


@pytest.mark.parametrize("name", TASKS)
def test_make_task_depends_on_seed_and_has_separable_classes(name):
    task = make_task(name, 3)
    assert not np.array_equal(task.xa, make_task(name, 4).xa)
    nearest_indices = np.linalg.norm(task.test_xa[:, None] - task.xa, axis=2).argmin(axis=1)
    assert (task.labels_a[nearest_indices] == task.test_labels_a).mean() > 0.8


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digit_halves"])
def test_make_task_fits_reduction_to_training_rows_only(name):
    task = make_task(name, qubits=3)
    assert task.features == (3, 3)
    np.testing.assert_allclose(task.xa.mean(axis=0), 0, atol=1e-12)
    assert task.xa[:, 0].std() == pytest.approx(0.6)
    assert np.abs(task.test_xa.mean(axis=0)).max() > 1e-3


def test_make_task_partitions_graph_pairs_into_training_and_test():
    task = make_task("graph", known=0.01)
    batches = [pairs.to_batch() for pairs in (task.pairs, task.test_pairs)]
    endpoints = [pair for batch in batches for pair in zip(batch.rows, batch.columns, strict=True)]
    assert len(task.pairs) == 18
    assert sorted(endpoints) == list(zip(*np.triu_indices(60, 1), strict=True))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("imagse", {}, "Did you mean 'images'"),
        ("images", {"qubits": 2}, "4 features"),
        ("moons", {"known": 0.1}, "no option 'known'"),
    ],
)
def test_make_task_rejects_invalid_value(name, options, message):
    with pytest.raises(ValueError, match=message):
        make_task(name, **options)


def test_make_task_scales_and_reduces_like_preprocessor():
    task = make_task("wine", 1)
    preprocessor = Preprocessor.fit(task.left_split.train.table, features=4)
    actual = preprocessor.transform(task.left_split.test.table)
    np.testing.assert_allclose(actual, task.test_xa, atol=1e-10)


@pytest.mark.parametrize(("name", "option"), [("graph", "known"), ("digit_halves", "digits")])
def test_make_task_rejects_option_of_wrong_type(name, option):
    with pytest.raises(TypeError, match=f"{option} must be .*, not None"):
        make_task(name, **{option: None})


def test_task_from_splits_keeps_unreduced_features_for_baseline():
    split = Dataset.from_arrays(*load_wine(return_X_y=True)).split(0.3, 0)
    task = Task.from_splits("wine", 2, split)
    train_x, test_x = (dataset.table.to_numpy() for dataset in split)
    expected = (test_x - train_x.mean(axis=0)) / train_x.std(axis=0)
    assert (task.features, task.tied) == ((2, 2), True)
    np.testing.assert_allclose(task.compute_baseline_features()[1], expected)


def test_similarity_for_rejects_task_name():
    with pytest.raises(TypeError, match="task must be a Task from make_task, not 'wine'"):
        similarity_for("wine")


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "digit_halves"])
def test_make_task_holds_out_no_training_row(name):
    for seed in range(4):
        task = make_task(name, seed)
        assert not np.isclose(task.test_xa[:, np.newaxis], task.xa).all(axis=2).any()
