import itertools

import networkx as nx
import numpy as np
import pytest

from gqsim_cirq.compiler.annealing import search_chains


def draw_costs(graph, seed):
    rng, adjacency = np.random.default_rng(seed), nx.to_numpy_array(graph) > 0
    costs = rng.uniform(0.5, 1.5, adjacency.shape)
    return rng.uniform(0, 1, len(graph)), np.where(adjacency, costs + costs.T, np.inf)


def compute_chain_cost(chain, node_costs, edge_costs, is_closed):
    edges = itertools.pairwise([*chain, *chain[:is_closed]])
    return node_costs[chain].sum() + sum(edge_costs[edge] for edge in edges)


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize(
    ("graph", "length"),
    [
        (nx.grid_2d_graph(4, 4), 10),
        (nx.hexagonal_lattice_graph(2, 3), 14),
        (nx.petersen_graph(), 9),
    ],
    ids=["grid", "hexagonal", "petersen"],
)
def test_search_chains_matches_exhaustive_search(graph, length, is_closed):
    graph = nx.convert_node_labels_to_integers(graph)
    costs = draw_costs(graph, length)
    all_chains = (
        nx.simple_cycles(graph, length)
        if is_closed
        else (p for k in graph for p in nx.all_simple_paths(graph, k, range(k), length - 1))
    )
    expected = min(compute_chain_cost(c, *costs, is_closed) for c in all_chains if len(c) == length)
    chains = search_chains(*costs, min_length=length, max_length=length, is_closed=is_closed)
    assert all(len(set(chain)) == len(chain) == length for chain in chains)
    actual = [compute_chain_cost(chain, *costs, is_closed) for chain in chains]
    assert actual[0] == pytest.approx(expected)
    assert np.isfinite(actual).all()


@pytest.mark.parametrize(
    ("graph", "min_length", "expected_lengths"),
    [
        (nx.path_graph(9), 3, set()),
        (nx.grid_2d_graph(3, 3), 7, set()),
        (nx.grid_2d_graph(3, 3), 3, {6}),
        (nx.cycle_graph(8), 3, set()),
        (nx.disjoint_union(nx.cycle_graph(9), nx.cycle_graph(7)), 3, {7}),
    ],
)
def test_search_chains_respects_length_bounds(graph, min_length, expected_lengths):
    cycles = search_chains(
        *draw_costs(graph, 0), min_length=min_length, max_length=7, is_closed=True
    )
    assert set(map(len, cycles)) == expected_lengths
