import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.datasets.tables import read_table

GERMAN_TEXT = "price;x;region\n600;1,5;NA\n8.500;2,5;EU\n950;3,5;EU\n"
# Preprocessor.model_dump() of release 0.3.0.
STORED_FIELDS = {
    "inputs": ["id", "size", "color"],
    "file_columns": ["id", "size", "color", "kind"],
    "named": True,
    "columns": [
        {"name": "size", "fill": 2.0, "categories": None},
        {"name": "color", "fill": None, "categories": ["blue", "red"]},
    ],
    "ids": ["id"],
    "center": [3.0, 0.25, 0.75],
    "scale": [2.0, 0.5, 0.5],
    "projection": None,
    "low": [1.0, 0.0, 0.0],
    "high": [7.0, 1.0, 1.0],
    "notes": [],
}


@pytest.fixture
def table(rng):
    return pd.DataFrame(
        {
            "who": [f"person {k}" for k in range(30)],
            "body mass": rng.normal(4000, 500, 30),
            "color": ["red", "blue", "green"] * 10,
            "site": 3,
        }
    )


def get_feature_names(preprocessor):
    return [column.name for column in preprocessor.columns]


def test_preprocessor_matches_standard_scaler_and_pca(rng):
    x, new_x = rng.normal(size=(2, 50, 6)) @ rng.normal(size=(6, 6))
    scaler = StandardScaler().fit(x)
    preprocessor = Preprocessor.fit(x)
    np.testing.assert_allclose(preprocessor.transform(new_x), 0.6 * scaler.transform(new_x))
    pca = PCA(3).fit(scaler.transform(x))
    components, new_components = (pca.transform(scaler.transform(rows)) for rows in (x, new_x))
    np.testing.assert_allclose(
        Preprocessor.fit(x, features=3).transform(new_x),
        0.6 * new_components / components[:, 0].std(),
    )
    np.testing.assert_allclose(
        preprocessor.reduce(x, 3, spread=0.4).transform(new_x),
        0.4 * new_components / np.sqrt(np.mean(components**2)),
    )


def test_preprocessor_reduce_pads_constant_columns(rng):
    x = np.column_stack([rng.normal(size=(20, 2)), np.ones(20)])
    preprocessor = Preprocessor.fit(x)
    assert preprocessor.reduce(x, 3, spread=0.6) is preprocessor
    np.testing.assert_allclose(
        preprocessor.reduce(x, 3, spread=0.6, pad=True).transform(x),
        np.pad(preprocessor.transform(x), [(0, 0), (0, 1)]),
    )
    with pytest.raises(ValueError, match="takes 4 features, but the data has 3"):
        preprocessor.reduce(x, 4, spread=0.6, pad=True)


def test_preprocessor_does_not_normalize_or_exclude_data_frame_columns(table):
    table = table.assign(
        year=np.arange(1990, 2020), id=np.arange(30), gene=["AABB"] * 28 + ["AaBb", "aabb"]
    )
    preprocessor = Preprocessor.fit(table)
    assert get_feature_names(preprocessor) == ["body mass", "color", "year", "id", "gene"]
    assert preprocessor.columns[-1].categories == ["AABB", "AaBb", "aabb"]
    assert "new ('RED')" in preprocessor.describe_imputed_cells(table.assign(color="RED"))[0]


def test_preprocessor_excludes_ids_and_constants_of_file(table, tmp_path, rng):
    table = table.assign(year=np.arange(1990, 2020), counter=rng.permutation(30))
    table.set_axis(np.arange(30) * 17).rename_axis("Sample ID").to_csv(tmp_path / "t.csv")
    preprocessor = Preprocessor.fit(read_table(tmp_path / "t.csv"))
    assert get_feature_names(preprocessor) == ["body mass", "color", "year"]
    assert preprocessor.ids == ["Sample ID", "who", "counter"]
    assert all(
        name in " ".join(preprocessor.notes) for name in ("Sample ID", "site", "green", "--keep")
    )
    preprocessor = Preprocessor.fit(read_table(tmp_path / "t.csv", keep=["Counter"]))
    assert get_feature_names(preprocessor) == ["body mass", "color", "year", "counter"]


def test_preprocessor_matches_columns_by_name(table, tmp_path):
    preprocessor = Preprocessor.fit(table)
    other = pd.DataFrame(
        {"COLOR": table.color.str.title(), "x": 1, "Body_Mass": table["body mass"]}
    )
    other.to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_array_equal(
        preprocessor.transform(read_table(tmp_path / "t.csv")), preprocessor.transform(table)
    )
    with pytest.raises(ValueError, match="needs the columns 'color'"):
        preprocessor.transform(table.drop(columns="color"))


def test_preprocessor_imputes_from_training_rows(table):
    preprocessor = Preprocessor.fit(table)
    new_rows = pd.DataFrame({"body mass": [np.nan, 1e6], "color": ["pink", None]})
    expected = [table["body mass"].median(), 1 / 3, 1 / 3, 1 / 3]
    np.testing.assert_allclose(preprocessor.encode(new_rows)[0], expected)
    assert "pink" in preprocessor.describe_imputed_cells(new_rows)[1]


def test_preprocessor_inverse_transform_recovers_rows(table):
    preprocessor = Preprocessor.fit(table)
    actual = preprocessor.inverse_transform(preprocessor.transform(table))
    pd.testing.assert_frame_equal(actual, table[["body mass", "color"]])


@pytest.mark.parametrize(("cell", "message"), [("12 kg", "not a number"), (np.inf, "infinite")])
def test_preprocessor_names_invalid_cell(table, cell, message):
    values = table["body mass"].astype(object).mask(table.index == 4, cell)
    with pytest.raises(ValueError, match=f"row 4, column 'body mass'.*{message}"):
        Preprocessor.fit(table.assign(**{"body mass": values.infer_objects()}))


@pytest.mark.parametrize("format_vector", [",".join, " ".join, lambda v: f"[{', '.join(v)}]"])
def test_preprocessor_rejects_vector_in_one_cell(write_file, rng, format_vector):
    vectors = rng.integers(9, size=(30, 12)).astype(str)
    rows = [f"{k}\t{format_vector(vector)}\t{k % 3}" for k, vector in enumerate(vectors)]
    table = read_table(write_file("\n".join(["node\twords\tgroup", *rows])))
    for data in (table, pd.DataFrame({"words": list(vectors), "group": np.arange(30) % 3})):
        with pytest.raises(ValueError, match="column 'words' holds a list of 12 values"):
            Preprocessor.fit(data)


def test_preprocessor_rejects_label_under_repeated_feature_name(rng, tmp_path):
    features, labels = pd.DataFrame(rng.normal(size=(20, 3))), pd.Series(np.arange(20) % 2)
    pd.concat([features, labels], axis=1).to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv")
    with pytest.raises(ValueError, match="repeats the name '0'.*--label last"):
        Preprocessor.fit(table)
    assert Preprocessor.fit(table.iloc[:, :-1]).angle_count == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price;x;region\n8.500;1;NA\n", [[8500, 1, 0, 1]]),
        ("price,x,region\n8.500,1.5,EU\n", [[8.5, 1.5, 1, 0]]),
        ("1.200;;NA\n", [[1200, 2.5, 0, 1]]),
        (
            "price;x;region\n;;\n\n7;1,500;EU\n;;\n",
            [[950, 2.5, 2 / 3, 1 / 3], [7, 1.5, 1, 0], [950, 2.5, 2 / 3, 1 / 3]],
        ),
    ],
)
def test_preprocessor_read_table_applies_training_format(write_file, text, expected):
    stored = Preprocessor.fit(read_table(write_file(GERMAN_TEXT))).model_dump_json()
    preprocessor = Preprocessor.model_validate_json(stored)
    actual = preprocessor.encode(preprocessor.read_table(write_file(text)))
    np.testing.assert_allclose(actual, expected)


def test_preprocessor_read_table_keeps_empty_cells_of_single_column(write_file):
    preprocessor = Preprocessor.fit(read_table(write_file("x\n1\n-9\n3\n"), missing=["-9"]))
    table = preprocessor.read_table(write_file('x\n5\n\n-9\n7\n""\n\n'))
    assert preprocessor.encode(table).ravel().tolist() == [5, 2, 2, 7, 2]


def test_preprocessor_reads_fields_of_release_0_3_0():
    preprocessor = Preprocessor.model_validate(STORED_FIELDS)
    table = pd.DataFrame({"Size": [5.0, np.nan], "color": ["RED", None]})
    assert preprocessor.transform(table).tolist() == [[1, -0.5, 0.5], [-0.5, 0, 0]]
    new_fields = {"decimal": None, "missing": None, "exact_categories": False}
    assert preprocessor.model_dump() == STORED_FIELDS | new_fields
