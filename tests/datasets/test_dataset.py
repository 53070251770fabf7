import numpy as np
import pandas as pd
import pytest

from gqsim_cirq.datasets.dataset import Dataset, find_row_groups, read_dataset, split_indices


@pytest.fixture
def write_labels(write_file):
    def write(labels):
        return write_file("kind,x\n" + "".join(f"{k},{i}.5\n" for i, k in enumerate(labels)))

    return write


def test_read_dataset_merges_misspelling_and_drops_unlabeled_rows(write_labels):
    dataset = read_dataset(write_labels(["ant", "ANT", "ant", "", "None"]), "Kind")
    assert list(dataset.labels) == ["ant", "ant", "ant", "None"]
    assert list(dataset.table["x"]) == [0.5, 1.5, 2.5, 4.5]
    assert dataset.notes == [
        "kind: read 'ANT' as 'ant'.",
        "Excluded 1 of 5 rows without a label.",
    ]


@pytest.mark.parametrize(
    "labels",
    [
        ["Aa", "AA", "aa"],
        ["AABB", "AaBb", "aabb"] * 10,
        ["AaBb"] * 40 + ["AABB", "aabb"] * 3,
        ["NA", "EU", "AS"] * 2,
    ],
)
def test_read_dataset_keeps_codes_distinct(write_labels, labels):
    assert list(read_dataset(write_labels(labels), "kind").labels) == labels


def test_read_dataset_rejects_frequent_labels_that_differ_in_case(write_labels):
    path = write_labels(["Male", "male", "female"] * 10)
    with pytest.raises(ValueError, match="'Male', 'male'.*--ignore-case.*--match-case"):
        read_dataset(path, "kind")
    assert read_dataset(path, "kind", ignore_case=True).labels.nunique() == 2
    assert read_dataset(path, "kind", ignore_case=False).labels.nunique() == 3


@pytest.mark.parametrize("text", ["ant\nbée\nwasp\n", "kind\nant\nbée\nwasp\n"])
def test_read_dataset_reads_label_file(write_file, text):
    label_path = write_file(text.encode("cp1252"), "y.txt")
    dataset = read_dataset(write_file("1 2\n3 4\n5 6\n"), str(label_path), encoding="cp1252")
    assert list(dataset.labels) == ["ant", "bée", "wasp"]


def test_read_dataset_rejects_repeated_name_as_label(write_file):
    path = write_file("0,1,0\n0.5,0.1,1\n0.7,0.2,2\n")
    with pytest.raises(ValueError, match="Several columns"):
        read_dataset(path, "0")
    for label in ("last", "0.1"):
        dataset = read_dataset(path, label)
        assert (list(dataset.labels), list(dataset.table)) == ([1, 2], ["0", "1"])


def test_read_dataset_excludes_copy_of_label_column(write_file):
    dataset = read_dataset(write_file("kind,x,kind\nant,1.5,ant\nbee,2.5,bee\n"), "last")
    assert list(dataset.table) == ["x"]


def test_dataset_from_table_keeps_labels_of_data_frame():
    table = pd.DataFrame({"kind": ["ant"] * 9 + ["ANT"], "x": range(10)})
    assert list(Dataset.from_table(table, "kind").labels) == list(table["kind"])


def test_dataset_rejects_labels_of_another_length():
    with pytest.raises(ValueError, match="labels has 2 rows, but table has 3"):
        Dataset.from_arrays(np.eye(3), [0, 1])


@pytest.mark.parametrize("seed", range(3))
def test_dataset_split_keeps_equal_features_together_despite_ids(tmp_path, rng, seed):
    table = pd.DataFrame(np.tile(rng.normal(size=(40, 3)), (3, 1))).add_prefix("c")
    table = table.assign(kind=np.arange(120) % 2, comment=[f"row {k}" for k in range(120)])
    table.rename_axis("id").to_csv(tmp_path / "t.csv")
    train, test = read_dataset(tmp_path / "t.csv", "kind").split(0.2, seed)
    assert not set(train.table["c0"]) & set(test.table["c0"])
    assert (len(train), test.labels.value_counts().tolist()) == (96, [12, 12])


def test_find_row_groups_treats_signed_zeros_and_missing_cells_as_equal():
    table = pd.DataFrame({"a": [0.0, -0.0, np.nan, np.nan, 1.0], "b": ["x", "x", None, None, "y"]})
    assert find_row_groups(table).tolist() == [0, 0, 1, 1, 2]


def test_split_indices_is_stratified_and_keeps_each_class_in_training():
    labels = np.array(["a"] * 40 + ["b"] * 10 + ["c"])
    train, test = split_indices(labels, 0.2, 0)
    assert sorted([*train, *test]) == list(range(51))
    assert sorted(labels[test]) == ["a"] * 8 + ["b"] * 2
    assert sorted(labels[split_indices(labels, 0.99, 0)[0]]) == ["a", "b", "c"]


def test_split_indices_matches_release_0_3_0_without_groups():
    assert split_indices(np.arange(25) % 3, 0.3, 7)[1].tolist() == [4, 6, 10, 20, 21, 23, 24]


def test_split_indices_keeps_each_class_in_training_if_groups_mix_labels(rng):
    for seed in range(30):
        labels, groups = rng.integers(5, size=20), rng.integers(6, size=20)
        train, test = split_indices(labels, 0.6, seed, groups)
        assert set(labels[train]) == set(labels)
        assert not set(groups[train]) & set(groups[test])


def test_split_indices_rejects_fraction_of_one():
    with pytest.raises(ValueError, match="test_fraction must be .* below 1, not 1"):
        split_indices([0, 1], 1, 0)
