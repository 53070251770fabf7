"""Task ids, seeds and recording names. The literal values are those of release 0.3.0."""

import shutil

import pytest
from support.study_fixtures import get_task_ids

import gqsim_cirq as gq
from gqsim_cirq._utils.config import find_config
from gqsim_cirq.studies.identity import Purpose
from gqsim_cirq.studies.task import TaskConfig, TaskContext

CSV_TEXT = "a,b,c,k\n" + "".join(
    f"{i},{i * i % 7}.5,{'xy'[i % 3 > 0]},{'pq'[i % 2]}\n" for i in range(12)
)
VERSION_1_DEFAULTS = {"pipeline": "paper", "optimizer": "subspace-gradient"}
CSV_TASK_ID = "da84f26c6ecbb6c4079e"


def get_csv_task_id(path, text, **settings):
    path.write_text(text, encoding=settings.get("encoding", "utf-8"))
    (task_id,) = get_task_ids(data=path, label="k", **VERSION_1_DEFAULTS, **settings)
    return task_id


@pytest.mark.parametrize(
    ("settings", "expected_id"),
    [
        ({"data": "images"}, "ccf0ea05d790bb1defac"),
        ({"data": "moons"}, "52737efb301adf7e99e8"),
        ({"data": "blobs"}, "797b8556ae3d4684432a"),
        ({"data": "wine"}, "756ca5d7adb66aca0900"),
        ({"data": "graph"}, "914943c94eb36053796d"),
        ({"data": "breast_cancer"}, "d13a36d7961bc36b94da"),
        ({"data": "digit_halves"}, "d83000ba282b55a31e73"),
        ({"kind": "curve", "data": "moons"}, "103a328f57dc2f189029"),
        ({"kind": "estimate"}, "91bd35a174e01ee20d52"),
        ({"kind": "landscape", "data": "moons"}, "42415091d340db50af28"),
        ({"data": "moons", "sampler": "rehearsal"}, "0acb7f6d8a0c8921b64a"),
        ({"data": "moons", "processor": "p"}, "87b27d1e6b2d2e2aa813"),
    ],
)
def test_task_id_with_default_settings_is_pinned(settings, expected_id):
    is_training = settings.get("kind", "train") in ("train", "curve")
    assert get_task_ids(**settings, **(VERSION_1_DEFAULTS if is_training else {})) == [expected_id]


@pytest.mark.parametrize(
    ("settings", "version_1_id"),
    [
        (VERSION_1_DEFAULTS | {"data": "iris"}, "a9f3025103cb46a5250a"),
        ({"data": "moons"}, "52737efb301adf7e99e8"),
        ({"data": "wine", "optimizer": "subspace-gradient"}, "756ca5d7adb66aca0900"),
        ({"kind": "estimate", "mitigation": "auto"}, "5568df96e4901c435213"),
    ],
)
def test_task_id_is_new_where_the_meaning_of_settings_changed(settings, version_1_id):
    assert get_task_ids(**settings) != [version_1_id]


@pytest.mark.parametrize(
    ("name", "expected_id"),
    [
        ("batch_noise", "f5c58a21df47a04bbeb2"),
        ("class_ratio", "4a77311c684112e0becb"),
        ("concentration", "f64552c3034fb1e14d3c"),
        ("fresh_batches", "6e7ffacaaabfe72ed331"),
        ("landscapes", "13c41f6d050326b270ab"),
        ("measured_qubits", "3a128c69682682b92831"),
        ("method_errors", "508b61768941b2e0a0ec"),
        ("methods", "119d4f702b9ac4c1f7fd"),
        ("noise_sources", "bc967dc321389cc6223d"),
        ("noise_transfer", "ace9d5ea670307826023"),
        ("optimizers_by_shots", "96215cffc6566feaee99"),
        ("optimizers_by_time", "1ab7456e969612068593"),
        ("quickstart", "20bc4c47204c08313515"),
        ("shot_budget", "13b2bbfb1cf4f84a9217"),
        ("shots_vs_noise", "26a076b6c874a0d9ccb9"),
    ],
)
def test_task_id_of_last_builtin_grid_point_is_pinned(name, expected_id):
    changes = {"optimizer": "subspace-gradient"} if name == "shot_budget" else {}
    assert list(gq.Study.load(name, **changes).grid.points)[-1] == expected_id


def test_task_id_of_evaluation_is_pinned_and_ignores_blank_lines(tmp_path, request):
    model_path = request.path.parent / "model_v1.json"
    for text in (CSV_TEXT, CSV_TEXT.replace("\n3,", "\n\n,,,\n3,") + "\n\n"):
        (path := tmp_path / "data.csv").write_text(text)
        settings = {"kind": "evaluate", "model": model_path, "data": path}
        assert get_task_ids(**settings) == ["f80fe089d00e6179a171"]
        assert get_task_ids(**settings, label="k") == ["e797d4cd7f834d3919ab"]


def test_task_id_ignores_dialect_encoding_and_blank_lines(tmp_path):
    path = tmp_path / "data.csv"
    assert get_csv_task_id(path, CSV_TEXT) == CSV_TASK_ID
    assert get_csv_task_id(path, CSV_TEXT.replace("\n3,", "\n\n,,,\n3,") + "\n\n") == CSV_TASK_ID
    assert get_csv_task_id(path, CSV_TEXT.replace(",", ";").replace("\n", "\r\n")) == CSV_TASK_ID
    assert get_csv_task_id(path, CSV_TEXT.replace("b", "é"), encoding="latin-1") == CSV_TASK_ID
    assert get_csv_task_id(path, CSV_TEXT.replace("4.5", "4.6", 1)) != CSV_TASK_ID


def test_task_id_with_repeated_rows_differs_from_that_of_the_leaking_split(tmp_path):
    task_id = get_csv_task_id(tmp_path / "data.csv", CSV_TEXT + "0,0.5,x,p\n")
    assert task_id != "d096bacde85b3cb8575d"


def test_task_id_depends_on_content_of_noise_file(tmp_path):
    shutil.copy(find_config("noise", "readout"), path := tmp_path / "noise.toml")
    builtin_ids = get_task_ids(data="moons", noise="readout")
    assert get_task_ids(data="moons", noise=path) == builtin_ids
    path.write_text(path.read_text().replace("0.005", "0.006"))
    assert get_task_ids(data="moons", noise=path) != builtin_ids


def test_task_context_seeds_and_recording_names_are_pinned():
    context = TaskContext("abc", 3)
    names = {purpose: context.get_recording_directory(purpose).name for purpose in Purpose}
    assert {names[purpose]: context.derive_seed(purpose) for purpose in Purpose} == {
        "abc-3-training": 547533736069466633,
        "abc-3-test": 1063848622883631403,
        "abc-3-batches": 1125916466092476346,
        "abc-3-estimate": 905284703625156052,
        "abc-3-loss": 216634283561018228,
    }


def test_task_config_rejects_field_that_is_not_part_of_the_id():
    with pytest.raises(TypeError, match="unlisted_field.*ID_KEYS"):

        class UnlistedTask(TaskConfig):
            unlisted_field: int = 0
