import numpy as np
import pandas as pd
import pytest

from gqsim_cirq.datasets.edges import read_graph, read_pair_list

NAMES = ["ann", "bob", "Bob", "NA"]


@pytest.mark.parametrize(
    "text",
    [
        "ann,bob\nbob,Bob\nbob,NA\n",
        "one,other\nann,bob\nbob,Bob\nbob,NA\n",
        "Friends\n\nsource;target\nann;bob\nbob;Bob\nbob;NA\n",
        "to\tfrom\nbob\tann\nBob\tbob\nNA\tbob\n",
        "ann bob {}\nbob Bob {'weight': 2}\nbob NA {}\n",
        ",source,target\n0,ann,bob\n1,bob,Bob\n2,bob,NA\n",
    ],
)
def test_read_pair_list_finds_endpoints(write_file, text):
    endpoints, values, _ = read_pair_list(write_file(text), NAMES, NAMES)
    assert (endpoints.tolist(), values) == ([[0, 1], [1, 2], [1, 3]], None)


@pytest.mark.parametrize(
    ("cells", "pos_label"),
    [
        (["1", "0", "?"], None),
        (["Yes", "no", "NA"], None),
        (["1", "-1", ""], None),
        (["genuine", "impostor", "?"], "genuine"),
        (["0", "1", ""], "0"),
    ],
)
def test_read_pair_list_parses_values(write_file, cells, pos_label):
    path = write_file("source,target,edge\n" + "".join(f"0,1,{cell}\n" for cell in cells))
    actual = read_pair_list(path, range(2), range(2), pos_label=pos_label).values
    np.testing.assert_array_equal(actual, [1, 0, np.nan])


@pytest.mark.parametrize(
    ("text", "pos_label", "message"),
    [
        ("0,1,genuine\n1,0,impostor\n", None, "line 1.*'genuine'.*--pos-label"),
        ("0,1,genuine\n1,0,impostor\n", "real", "pos_label='real'.*'genuine', 'impostor'"),
        ("0,1,a\n1,0,b\n1,1,c\n", "a", "at most one other value"),
        ("0,1\n1,0\n", "a", "no column of values"),
        ("0,1\n1,7\n", None, "line 2.*'7' names no row"),
        ("0,1\n1,\n", None, "line 2.* is empty"),
        ("0\n1\n", None, "one column"),
    ],
)
def test_read_pair_list_rejects_invalid_file(write_file, text, pos_label, message):
    with pytest.raises(ValueError, match=message):
        read_pair_list(write_file(text), range(2), range(2), pos_label=pos_label)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("names", [range(3), range(1, 9), list("abcde")])
def test_read_graph_rejects_adjacency_matrix(tmp_path, rng, names, header, index):
    nodes = pd.DataFrame({"id": names, "age": rng.uniform(20, 60, len(names))})
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    matrix = pd.DataFrame(rng.integers(2, size=(len(names),) * 2), index=names, columns=names)
    matrix.to_csv(tmp_path / "edges.csv", header=header, index=index)
    with pytest.raises(ValueError, match="adjacency matrix.*list of pairs"):
        read_graph(tmp_path / "nodes.csv", tmp_path / "edges.csv")


def test_read_graph_applies_encoding_to_both_files(write_file):
    nodes = write_file("name,age\nZoé,30\nLéo,40\nAnn,35\n".encode("cp1252"), "nodes.csv")
    edges = write_file("Zoé,Léo,1\nLéo,Ann,0\nAnn,Zoé,?\n".encode("cp1252"), "edges.csv")
    graph, _, absent, unknown = read_graph(nodes, edges, encoding="cp1252")
    assert list(graph.edges) == [("Zoé", "Léo")]
    assert (absent, unknown) == ([("Léo", "Ann")], [("Ann", "Zoé")])
