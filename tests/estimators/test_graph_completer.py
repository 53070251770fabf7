import networkx as nx
import numpy as np
import pytest

import gqsim_cirq as gq

NODE_GROUPS = np.arange(30) % 3
GROUP_CENTERS = np.array([(0, 3), (-2.6, -1.5), (2.6, -1.5)])
CYCLE_ADJACENCY = [[1, 1, 0], [0, 0, 1], [1, 0, 0]]
PATH_ADJACENCY = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
# Groups 0 and 1 form one clique, which an untrained circuit does not reproduce.
MERGED_ADJACENCY = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


def create_partial_graph(group_adjacency, directed, rng):
    """Returns a graph with 30% of its pairs known, the absent pairs, and the true adjacency."""
    x = GROUP_CENTERS[NODE_GROUPS] + 0.5 * rng.normal(size=(30, 2))
    adjacency = np.array(group_adjacency, dtype=bool)[np.ix_(NODE_GROUPS, NODE_GROUPS)]
    is_known = rng.random((30, 30)) < 0.3
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from((node, {"position": row}) for node, row in enumerate(x))
    if not directed:
        is_known, adjacency = np.triu(is_known, 1), adjacency & ~np.eye(30, dtype=bool)
    graph.add_edges_from(np.argwhere(is_known & adjacency).tolist())
    return graph, np.argwhere(is_known & ~adjacency).tolist(), adjacency


def compute_accuracy(model, adjacency):
    return np.mean((nx.to_numpy_array(model.complete(), weight=None) > 0) == adjacency)


@pytest.mark.parametrize(
    ("group_adjacency", "directed"), [(CYCLE_ADJACENCY, True), (PATH_ADJACENCY, False)]
)
def test_graph_completer_needs_untied_sides_for_intransitive_edges(rng, group_adjacency, directed):
    graph, absent, adjacency = create_partial_graph(group_adjacency, directed, rng)
    untied, tied = (
        gq.GraphCompleter(tied=tied, random_state=0, steps=150).fit(graph, absent=absent)
        for tied in (False, True)
    )
    assert compute_accuracy(untied, adjacency) > 0.98
    assert compute_accuracy(tied, adjacency) < 0.85
    assert nx.number_of_selfloops(untied.complete()) == np.trace(adjacency)


def test_graph_completer_learns_from_noisy_shots(rng):
    graph, absent, adjacency = create_partial_graph(MERGED_ADJACENCY, False, rng)
    parameters = {"noise": "calibrated", "shots": 300, "budget": 2 * 10**5, "random_state": 0}
    trained, untrained = (
        gq.GraphCompleter(steps=steps, **parameters).fit(graph, absent=absent)
        for steps in (None, 0)
    )
    assert compute_accuracy(trained, adjacency) > 0.95 > compute_accuracy(untrained, adjacency)


def test_graph_completer_learns_from_edges_only(rng):
    graph, _, adjacency = create_partial_graph(MERGED_ADJACENCY, False, rng)
    trained, untrained = (gq.GraphCompleter(random_state=0, steps=n).fit(graph) for n in (80, 0))
    assert compute_accuracy(trained, adjacency) > 0.9 > compute_accuracy(untrained, adjacency)


def test_complete_predicts_only_unknown_pairs(rng):
    graph, _, adjacency = create_partial_graph(np.eye(3), False, rng)
    graph.add_edges_from([*np.argwhere(adjacency).tolist(), (0, 1)])
    graph.remove_edges_from([(0, 3), (0, 6)])
    model = gq.GraphCompleter(random_state=0, steps=80).fit(graph, unknown=[(3, 0), (0, 2)])
    completed = model.complete()
    assert [(u, v) for u, v, known in completed.edges(data="known") if not known] == [(0, 3)]
    assert completed.has_edge(0, 1)


def test_graph_completer_rejects_conflicting_edges_and_unknown_nodes(rng):
    graph, _, _ = create_partial_graph(np.eye(3), False, rng)
    u, v = next(iter(graph.edges))
    for absent, message in (([(v, u)], "in more than one of"), ([(0, 99)], "node 99")):
        with pytest.raises(ValueError, match=message):
            gq.GraphCompleter().fit(graph, absent=absent)
    with pytest.raises(ValueError, match="No node has attributes"):
        gq.GraphCompleter().fit(nx.path_graph(4))
