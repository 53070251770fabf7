"""Which stored results and recordings a run reuses."""

import shutil
from pathlib import Path

import pytest
from support.study_fixtures import SMALL_ESTIMATE, Vendor, run_study, write_iris_csv

import gqsim_cirq as gq
from gqsim_cirq.studies.log import Log, merge_logs
from gqsim_cirq.studies.results import Results
from gqsim_cirq.studies.resuming import TaskResolver

# Written by release 0.3.0 for `TRAINING`, with a sampler whose source is "target-a".
SAMPLE_DIRECTORY = Path(__file__).parent / "vendor_study_v1"
TRAINING = {"data": "wine", "qubits": 2, "layers": 1, "device": "none", "optimizer": "spsa"}
TRAINING |= {"budget": 600, "shots": 20, "steps": 1}
TRAINING |= {"test_shots": 20, "test_rows": 20, "references": 1, "pipeline": "paper"}
TRAINING_SHOTS = 560
# Trained and untrained weights, 20 rows, and one reference for each of 3 classes.
TEST_PAIRS = 2 * 20 * 3


@pytest.fixture
def sample_directory(tmp_path):
    return shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "sample")


@pytest.mark.parametrize("has_log", [True, False])
@pytest.mark.parametrize(
    "change", [{"pipeline": None}, {"optimizer": "cobyla", "budget": 10**4}, {"data": "iris"}]
)
def test_run_does_not_submit_changed_model_to_resume_version_1(sample_directory, change, has_log):
    if not has_log:
        shutil.rmtree(sample_directory / "log")
    settings = TRAINING | change | {"sampler": (vendor := Vendor("target-a"))}
    with pytest.raises(ValueError, match='Nothing was submitted.*pipeline = "paper"'):
        run_study(sample_directory, settings)
    assert vendor.shot_count == 0


def test_run_does_not_submit_changed_split_to_resume_version_1(sample_directory, tmp_path):
    table = write_iris_csv(path := tmp_path / "iris.csv")
    assert table.duplicated().any()
    settings = TRAINING | {"data": path, "label": "target", "sampler": (vendor := Vendor("a"))}
    with pytest.raises(ValueError, match="Nothing was submitted.*repeated rows"):
        run_study(sample_directory, settings)
    assert vendor.shot_count == 0
    table.drop_duplicates().to_csv(path, index=False)
    run_study(sample_directory, settings)
    assert vendor.shot_count > 0


@pytest.mark.parametrize("is_version_1", [True, False])
def test_run_submits_changed_model_after_a_version_2_run(sample_directory, tmp_path, is_version_1):
    directory = sample_directory if is_version_1 else tmp_path / "new"
    run_study(directory, TRAINING | {"sampler": Vendor("target-a")})
    if not is_version_1:
        shutil.rmtree(directory / "log")
    run_study(directory, TRAINING | {"data": "iris", "sampler": (vendor := Vendor("target-a"))})
    assert vendor.shot_count > 0


def test_run_separates_vendor_targets_by_source(tmp_path):
    errors = {}
    for source, flip_probability in {"simulator": 0.0, "qpu": 0.3}.items():
        vendor = Vendor(source, flip_probability=flip_probability)
        (errors[source],) = run_study(tmp_path, SMALL_ESTIMATE | {"sampler": vendor}).table["error"]
        assert vendor.shot_count == 500
    assert errors["qpu"] > 2 * errors["simulator"]
    results = run_study(tmp_path, SMALL_ESTIMATE | {"sampler": (vendor := Vendor("simulator"))})
    assert (results.table["error"].tolist(), vendor.shot_count) == ([errors["simulator"]], 0)
    assert Results.load(tmp_path, everything=True).axes == ["sampler"]


@pytest.mark.parametrize("deleted_directory", [None, "log", "recordings"])
def test_run_stops_if_results_may_be_from_another_target(tmp_path, deleted_directory):
    expected = run_study(tmp_path, SMALL_ESTIMATE | {"sampler": Vendor()}).table["error"]
    if deleted_directory:
        shutil.rmtree(tmp_path / deleted_directory)
    settings = SMALL_ESTIMATE | {"sampler": (vendor := Vendor())}
    with pytest.raises(ValueError, match="does not identify its target.*rerun.*source"):
        run_study(tmp_path, settings | {"seeds": 2})
    results = run_study(tmp_path, settings, access=gq.Backend(rerun="replay"))
    assert results.table["error"].equals(expected)
    assert vendor.shot_count == 0


def test_run_replays_explicit_record_directory_of_unidentified_vendor(tmp_path):
    settings = SMALL_ESTIMATE | {"sampler": (vendor := Vendor())}
    for name in ("first", "second"):
        run_study(tmp_path / name, settings, access=gq.Backend(record=tmp_path / "recordings"))
    assert vendor.shot_count == 500


def test_task_resolver_separates_processor_configs(tmp_path):
    grid = gq.Study(kind="estimate", processor="p").grid
    backends = [gq.Backend("batch", config=config) for config in (None, "a", "b")]
    task_ids = [
        next(iter(TaskResolver(grid, Log(), options, tmp_path).points)) for options in backends
    ]
    assert len(set(task_ids)) == 3
    assert task_ids[0] in grid.points


@pytest.mark.parametrize(
    ("changes", "expected_shots"),
    [
        ({"test_shots": 21}, 21 * TEST_PAIRS),
        ({"test_rows": 10, "references": 2}, 20 * TEST_PAIRS),
        ({"test_sampler": "batch", "test_shots": "exact"}, 0),
    ],
)
def test_run_does_not_retrain_for_new_test_settings(tmp_path, changes, expected_shots):
    first = run_study(tmp_path, TRAINING | {"sampler": (vendor := Vendor("a"))})
    assert vendor.shot_count == TRAINING_SHOTS + 20 * TEST_PAIRS
    second = run_study(tmp_path, TRAINING | changes | {"sampler": (vendor := Vendor("a"))})
    assert vendor.shot_count == expected_shots
    assert second.arrays["weights"][0] == first.arrays["weights"][0]


def test_run_counts_version_1_vendor_results_as_done(sample_directory):
    expected = gq.load_results(sample_directory)
    table = run_study(
        sample_directory, TRAINING | {"sampler": (vendor := Vendor("target-a"))}
    ).table
    assert vendor.shot_count == 0
    assert table[["task", "accuracy"]].equals(expected[["task", "accuracy"]])


def test_run_replays_version_1_recordings_without_the_log(sample_directory):
    expected = gq.load_results(sample_directory)
    shutil.rmtree(sample_directory / "log")
    table = run_study(
        sample_directory, TRAINING | {"sampler": (vendor := Vendor("target-a"))}
    ).table
    assert (vendor.shot_count, table["accuracy"][0]) == (0, expected["accuracy"][0])


def test_run_reuses_version_1_training_for_new_test_settings(sample_directory):
    expected_weights = Results.load(sample_directory).arrays["weights"][0]
    vendor = Vendor("target-a")
    results = run_study(sample_directory, TRAINING | {"sampler": vendor, "test_shots": 21})
    assert vendor.shot_count == 21 * TEST_PAIRS
    assert results.arrays["weights"][0] == pytest.approx(expected_weights)


def test_run_does_not_reuse_version_1_results_of_another_target(sample_directory):
    run_study(sample_directory, TRAINING | {"sampler": (vendor := Vendor("target-b"))})
    assert vendor.shot_count == TRAINING_SHOTS + 20 * TEST_PAIRS
    assert Results.load(sample_directory, everything=True).axes == ["sampler"]


def test_run_recomputes_version_1_classical_control(sample_directory, tmp_path):
    (path,) = sample_directory.glob("log/*")
    path.write_text(
        path.read_text().replace('"classical_accuracy":0.95', '"classical_accuracy":0.6')
    )
    assert gq.load_results(sample_directory)["classical_accuracy"][0] == 0.6
    expected = run_study(tmp_path / "new", TRAINING).table["classical_accuracy"][0]
    assert expected > 0.9
    for _ in range(2):
        results = run_study(sample_directory, TRAINING | {"sampler": Vendor("target-a")})
        assert results.table["classical_accuracy"][0] == expected
    assert len(list(sample_directory.glob("log/*"))) == 2


def test_results_do_not_mix_classical_controls_of_different_revisions(sample_directory, tmp_path):
    expected = run_study(tmp_path / "new", TRAINING).table["classical_accuracy"].tolist()
    merge_logs([sample_directory], tmp_path / "new")
    table = gq.load_results(tmp_path / "new")
    assert len(table) == 2
    assert table["classical_accuracy"].dropna().tolist() == expected
