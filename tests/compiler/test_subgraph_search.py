import cirq
import networkx as nx
import numpy as np

import gqsim_cirq as gq
from gqsim_cirq.compiler.subgraph_search import find_subgraph_layout


def test_compile_for_places_wide_tree_without_swaps(willow):
    qubits = sorted(willow.graph, key=lambda q: (abs(q.row - 6) + abs(q.col - 7), q))[:50]
    graph = nx.convert_node_labels_to_integers(willow.graph.subgraph(qubits), ordering="sorted")
    for edge, weight in zip(
        sorted(map(sorted, graph.edges)), np.random.default_rng(0).random(99), strict=False
    ):
        graph.edges[edge]["weight"] = weight
    edges = sorted(map(sorted, nx.minimum_spanning_tree(graph).edges))
    embedding = gq.Embedding(
        lambda q, x, w: [cirq.rx(x[0]).on_each(q), [cirq.CZ(q[a], q[b]) for a, b in edges]],
        qubits=50,
        features=1,
    )
    assert gq.compile_for(embedding, willow).two_qubit_gates == 49


def test_find_subgraph_layout_returns_none_without_embedding():
    graphs = nx.cycle_graph(5), nx.grid_2d_graph(4, 4)
    assert find_subgraph_layout(*map(nx.to_numpy_array, graphs)) is None
