import copy
import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from gqsim_cirq.datasets import tables
from gqsim_cirq.datasets.metadata import get_column_notes, get_file_metadata
from gqsim_cirq.datasets.tables import read_table

TEXT = "kind,size,count\nant,1.5,1200\nbee,-2.25,7\nant,,30\n"
EXPECTED = pd.DataFrame(
    {"kind": ["ant", "bee", "ant"], "size": [1.5, -2.25, np.nan], "count": [1200, 7, 30]}
)
WORDS = ["ant", "café", "New York", "a,b", "c;d", "Action|Drama", 'the "best"', "x\ty", "None"]


def assert_table_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected)


def make_random_table(rng):
    """Returns integer, float and text columns in a random order, with some missing cells."""
    row_count = int(rng.integers(4, 30))
    columns = []
    for kind in rng.permutation(["float", *rng.choice(["integer", "float", "text"], 3)]):
        if kind == "integer":
            values = pd.Series(rng.integers(-(10**7), 10**7, row_count) // 10 ** rng.integers(7))
        elif kind == "float":
            values = pd.Series(rng.normal(0, 10.0 ** rng.integers(5), row_count))
            values = values.round(int(rng.integers(1, 6)))
            values[0] = 0.25  # Shows the decimal mark.
        else:
            values = pd.Series(rng.choice(WORDS[:-1], row_count))
        columns.append(values)
    table = pd.concat(columns, axis=1, keys=["first value", "größe", "c, in cm", "d"])
    table.iloc[2, table.dtypes.tolist().index(np.dtype(float))] = np.nan
    return table


def format_table(table, separator, decimal, thousands, quoting, newline, header):
    def format_cell(value):
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else ""
        text = f"{value:,}" if isinstance(value, int) else f"{value:,.6f}".rstrip("0") + "0"
        return text.translate({ord(","): thousands, ord("."): decimal})

    output = io.StringIO()
    writer = csv.writer(output, delimiter=separator, quoting=quoting, lineterminator=newline)
    writer.writerows([list(table)] if header else [])
    writer.writerows(map(format_cell, row) for row in table.itertuples(index=False))
    return output.getvalue()


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize(("decimal", "thousands"), [(".", ""), (".", ","), (",", ""), (",", ".")])
def test_read_table_round_trips_random_tables(write_file, separator, decimal, thousands):
    for seed in range(12):
        rng = np.random.default_rng([seed, ord(separator), ord(decimal), len(thousands)])
        expected, header = make_random_table(rng), seed % 3 > 0
        quoting = csv.QUOTE_ALL if rng.random() < 0.3 else csv.QUOTE_MINIMAL
        newline = str(rng.choice(["\n", "\r\n", "\r"]))
        text = format_table(expected, separator, decimal, thousands, quoting, newline, header)
        encoding = [None, "utf-8-sig", "cp1252", "utf-16"][rng.integers(4)]
        content, name = text.encode(encoding or "utf-8"), "table.csv"
        if rng.random() < 0.2:
            content, name = gzip.compress(content), "table.csv.gz"
        actual = read_table(write_file(content, name), encoding=encoding)
        assert_table_equal(actual, expected if header else expected.set_axis(list("0123"), axis=1))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
@pytest.mark.parametrize("seed", range(4))
def test_read_table_round_trips_random_binary_tables(tmp_path, suffix, seed):
    expected, path = make_random_table(np.random.default_rng(seed)), tmp_path / f"table{suffix}"
    (expected.to_excel if suffix == ".xlsx" else expected.to_parquet)(path, index=False)
    assert_table_equal(read_table(path), expected)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_read_table_round_trips_numpy_files(tmp_path, rng, separator):
    x = rng.normal(size=(7, 3)) * 10.0 ** rng.integers(-9, 9, (7, 3))
    np.savetxt(tmp_path / "x.txt", x, delimiter=separator)
    np.save(tmp_path / "x.npy", x.astype(">f8"))
    for name in ("x.txt", "x.npy"):
        np.testing.assert_array_equal(read_table(tmp_path / name), x)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace(",", " , "),
        TEXT.replace(",,", ",NA,").replace(",", "   "),
        TEXT.replace("\n", ",\n") + ",,,\n",
        "sep=;\n" + TEXT.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        TEXT.replace("1200", '"1,200"').replace("-", "−").replace(",,", ",n/a,"),
        "Insects of 2026\n\n" + TEXT,
        "Insects, 2026\n" + TEXT.replace(",", ";").replace(".", ","),
        "Insects,,\nRows,3,\n,,\n" + TEXT,
        ",measures,measures\n" + TEXT,
        TEXT + "Total,-0.75,1237\n",
        "# " + TEXT + "# the end\n",
        TEXT.replace("bee", "\nkind,size,count\nbee"),
        TEXT.replace("bee", "Kind,Size,Count\nbee"),
        "# " + TEXT.replace("bee", "# kind,size,count\nbee"),
    ],
)
def test_read_table_skips_text_around_data(write_file, text):
    assert_table_equal(read_table(write_file(text)), EXPECTED)


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n", ["0", "1", "2"], 2),
        ("0,1,2,0\n0.5,0.1,0.2,7\n", ["0", "1", "2", "0.1"], 1),
        ("0,1\n1,2\n2,0\n", ["0", "1"], 3),
        (",a,b\n0,1.5,2\n1,2.5,3\n", ["unnamed 0", "a", "b"], 2),
        ('"a" "b"\n"r1" 1.5 2\n"r2" 2.5 3\n', ["unnamed 0", "a", "b"], 2),
        (",a,b\n0,x,y\n1,x,z\n", ["unnamed 0", "a", "b"], 2),
        ("# a b\n1 2\n3 4\n", ["a", "b"], 2),
        ("# made by a script on Monday\n1 2\n3 4\n", ["0", "1"], 2),
        ("color,shape\nred,round\nblue,round\n", ["color", "shape"], 2),
        ("red,round\nred,flat\nblue,round\n", ["0", "1"], 3),
        ("red,round\nred,round\n", ["0", "1"], 2),
        ("a,b\n1,2\n", ["a", "b"], 1),
        ("a,b,c,d\n1,,,\n1,2,3,4\n5,6,7,8\n", ["a", "b", "c", "d"], 3),
        ("1,,,\n1,2,3,4\n5,6,7,8\n", ["0", "1", "2", "3"], 3),
        ("a,b\nx,#DIV/0!\ny,1\nz,2\n", ["a", "b"], 3),
        ("a,b\nNA,NA\n1,2\n3,4\n", ["a", "b"], 3),
        (
            "country,2019,2020,kind\nA,1.5,2.5,x\nB,1.1,2.1,y\n",
            ["country", "2019", "2020", "kind"],
            2,
        ),
        ("country,2021,2015,2010\nA,15,25,7\nB,11,21,8\n", ["country", "2021", "2015", "2010"], 2),
        ("A,2019,2020\nB,2018,2021\nC,2001,2002\n", ["0", "1", "2"], 3),
        ("A,1999,x\nB,250.5,y\nC,17.25,x\n", ["0", "1", "2"], 3),
    ],
)
def test_read_table_detects_header(write_file, text, names, row_count):
    table = read_table(write_file(text))
    assert (list(table.columns), len(table)) == (names, row_count)


@pytest.mark.parametrize("header", ["id,rating,genres,liked\n", ""])
@pytest.mark.parametrize("last_genre", ["Action|War", "Drama"])
def test_read_table_does_not_split_list_cells(write_file, header, last_genre):
    text = f"{header}1,3.5,Action|Drama,1\n2,4.5,Comedy|Romance,0\n3,1.5,{last_genre},0\n"
    assert read_table(write_file(text)).to_numpy().tolist() == [
        [1, 3.5, "Action|Drama", 1],
        [2, 4.5, "Comedy|Romance", 0],
        [3, 1.5, last_genre, 0],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n5,6\n", "line 3 has 1 cell"),
        ("a,b\n1,2\n3,4,5\n5,6\n", "line 3 has 3 cell"),
        ("a;b\n1,234;2\n", "line 2, column 'a'.*comma.*--decimal"),
        ("a;b\n12.500;2\n9.800;3\n", "line 2, column 'a'.*period.*--decimal"),
        ("a\tb\n12.500\t2\n950\t3\n", "line 2, column 'a'.*period.*--decimal"),
        ("size\n1,5\n2,5\n", "one named column.*--decimal"),
        ("a;b\n1,5;2\n2.5;3\n", "one decimal mark"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2.*quot"),
        ("vhigh,low,small\nhigh,med,big\nlow,high,med\n", "line 1.*'low'.*--no-header"),
        ("country,2019\nA,1.5\nB,2.5\n", "line 1.*2019 may be a year.*--header"),
        ("a,b\n1,é\n".encode("cp1252"), "UTF-8.*--encoding"),
        (TEXT.encode("utf-16"), "UTF-8.*--encoding"),
        (TEXT.encode("utf-16-le"), "UTF-8.*--encoding"),
    ],
)
def test_read_table_rejects_malformed_and_ambiguous_text(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(write_file(content))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.xlsx", "invalid .xlsx"),
        ("t.parquet", "invalid Parquet"),
        ("t.csv.gz", "invalid gzip"),
        ("t.xls", "Save the table as .xlsx"),
    ],
)
def test_read_table_rejects_content_of_another_format(write_file, name, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read_table(write_file(TEXT, name))


@pytest.mark.parametrize(
    ("options", "error_type"),
    [
        ({"header": 0}, TypeError),
        ({"missing": "NA"}, TypeError),
        ({"decimal": ";"}, ValueError),
        ({"separator": "::"}, ValueError),
        ({"encoding": "no-such-codec"}, ValueError),
    ],
)
def test_read_table_rejects_invalid_options(write_file, options, error_type):
    with pytest.raises(error_type, match=next(iter(options))):
        read_table(write_file(TEXT), **options)


def test_read_table_options_resolve_ambiguities(write_file):
    path = write_file("a;b\n1,234;12.500\n")
    assert read_table(path, decimal=".").iloc[0].tolist() == [1234, 12.5]
    assert read_table(path, decimal=",").iloc[0].tolist() == [1.234, 12500]
    path = write_file("size\n1,5\n2,5\n")
    assert [read_table(path, decimal=mark).shape for mark in ".,"] == [(2, 2), (2, 1)]
    assert list(read_table(write_file("7,3\n1,2\n"), header=True)) == ["7", "3"]
    assert list(read_table(write_file("a:b\n1:2\n"), separator=":")) == ["a", "b"]
    assert read_table(write_file("a,b\n-999,1\n5,2\n"), missing=["-999"])["a"].isna().sum() == 1


def test_read_table_reads_three_decimal_places_in_comma_separated_text(write_file):
    assert read_table(write_file("a,b\n12.500,1\n9.800,2\n"))["a"].tolist() == [12.5, 9.8]


def test_read_table_keeps_na_among_two_letter_codes(write_file):
    assert read_table(write_file("x,region\n1.5,NA\n2.5,EU\n"))["region"].tolist() == ["NA", "EU"]
    path = write_file("x,region\n1.5,NA\n2.5,Europe\n")
    assert read_table(path)["region"].isna().tolist() == [True, False]
    assert "--missing" in get_column_notes(read_table(path), "region")[0]
    assert read_table(path, missing=[])["region"].tolist() == ["NA", "Europe"]


def test_read_table_keeps_identifiers_as_text(write_file):
    table = read_table(write_file("id,x\n007,1\n012,2\n12345678901234567890,3\n"))
    assert list(table["id"]) == ["007", "012", "12345678901234567890"]


def test_read_table_keeps_excel_numbers_beside_text_with_decimal_commas(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        table = pd.DataFrame({"a": [1.234, 5.678], "b": ["1,5", "2,5"]})
        table.to_excel(writer, sheet_name="data", index=False, startrow=2, startcol=1)
        table.to_excel(writer, sheet_name="backup")
    for decimal in (None, ","):
        actual = read_table(tmp_path / "t.xlsx", decimal=decimal)
        assert actual.to_dict("list") == {"a": [1.234, 5.678], "b": [1.5, 2.5]}
    assert "'backup'" in actual.attrs["notes"][0]


def test_read_table_result_round_trips_through_parquet(write_file, tmp_path):
    read_table(write_file(TEXT)).to_parquet(tmp_path / "t.parquet")
    assert_table_equal(read_table(tmp_path / "t.parquet"), EXPECTED)
    EXPECTED.rename_axis("sample").to_parquet(tmp_path / "t.parquet")
    assert list(read_table(tmp_path / "t.parquet")) == ["sample", *EXPECTED]


def test_read_table_rejects_pickled_array(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="objects"):
        read_table(tmp_path / "x.npy")


def test_read_table_limits_size_after_decompression(write_file, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TEXT_BYTES", 1000)
    content = b"1,2\n" * 1000
    for path in (write_file(content), write_file(gzip.compress(content), "t.csv.gz")):
        with pytest.raises(ValueError, match="limit"):
            read_table(path)


def test_read_table_metadata_is_not_copied_per_column(write_file):
    """pandas deep-copies `attrs` at each column access, so the copy must take constant time."""
    table = read_table(write_file(TEXT))
    assert get_file_metadata(table["size"]) is get_file_metadata(table) is not None
    attrs = copy.deepcopy(table.attrs)
    assert {key: attrs[key] for key in attrs.keys() - {"file"}} == {"named": True, "notes": []}
