"""Held-out accuracy on the paper's applications, with trained and untrained circuits.

Run: python benchmarks/applications_tasks.py [--first-seed N] [--seeds N] [TASK ...]
"""

import argparse
from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np
from timing import print_table

import gqsim_cirq as gq
from gqsim_cirq.estimators.readouts import classify_by_mean_similarity

WILLOW = {"device": "willow_pink", "noise": "calibrated", "shots": 1000, "budget": 10**6}
GROUP_CENTERS = np.array([(0, 3), (-2.6, -1.5), (2.6, -1.5)])
NODE_COUNT = 60


def fit_image_learner(seed: int, **parameters: Any) -> tuple[Any, gq.PairLearner]:
    """Fits the paper's circuit on the paper's angles, and returns the task and the learner."""
    task = gq.make_task("images", seed)
    model = gq.Similarity(gq.QAOAEmbedding(4, 2, 4), gq.QAOAEmbedding(4, 2, 2), m=2)
    learner = gq.PairLearner(embedding=model, spread=None, random_state=seed, **parameters)
    return task, learner.fit_labels(task.xa, task.labels_a, task.xb, task.labels_b)


def score_images(seed: int, **parameters: Any) -> float:
    task, learner = fit_image_learner(seed, **parameters)
    votes = classify_by_mean_similarity(learner.similarities(task.test_xa), task.labels_b)
    return np.mean(votes == task.test_labels_a)


def score_generation(seed: int, **parameters: Any) -> float:
    """Returns the fraction of generated points whose nearest cluster is that of their image."""
    task, learner = fit_image_learner(seed, **parameters)
    points = learner.generate(task.test_xa[:50]).points.to_numpy()
    return np.mean((points.mean(axis=1) > np.pi / 2) == task.test_labels_a[:50])


def score_moons(seed: int, **parameters: Any) -> float:
    task = gq.make_task("moons", seed)
    model = gq.SimilarityClassifier(readout="mean", random_state=seed, **parameters)
    return model.fit(task.xa, task.labels_a).score(task.test_xa, task.test_labels_a)


def score_completion(
    x: np.ndarray, adjacency: np.ndarray, is_known: np.ndarray, directed: bool, **parameters: Any
) -> float:
    """Returns the accuracy on the pairs that are unknown in training."""
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from((node, {"x": row}) for node, row in enumerate(x))
    graph.add_edges_from(np.argwhere(is_known & adjacency).tolist())
    absent = np.argwhere(is_known & ~adjacency).tolist()
    completed = gq.GraphCompleter(**parameters).fit(graph, absent=absent).complete()
    is_correct = (nx.to_numpy_array(completed, weight=None) > 0) == adjacency
    return np.mean(is_correct[~is_known if directed else np.triu(~is_known, 1)])


def score_graph(seed: int, **parameters: Any) -> float:
    task = gq.make_task("graph", seed, known=0.01)
    known_pairs, is_known = task.pairs.to_batch(), np.zeros((NODE_COUNT, NODE_COUNT), dtype=bool)
    is_known[known_pairs.rows, known_pairs.columns] = True
    adjacency = task.labels_a[:, np.newaxis] == task.labels_a
    return score_completion(task.xa, adjacency, is_known, False, random_state=seed, **parameters)


def score_block_graph(
    seed: int, group_adjacency: list[list[int]], directed: bool, **parameters: Any
) -> float:
    """Scores a graph of three node clusters, with a tenth of its pairs known."""
    rng, groups = np.random.default_rng(seed), np.arange(NODE_COUNT) % 3
    x = GROUP_CENTERS[groups] + 0.6 * rng.normal(size=(NODE_COUNT, 2))
    is_known = rng.random((NODE_COUNT, NODE_COUNT)) < 0.1
    adjacency = np.array(group_adjacency, dtype=bool)[np.ix_(groups, groups)]
    is_known = is_known if directed else np.triu(is_known, 1)
    return score_completion(x, adjacency, is_known, directed, random_state=seed, **parameters)


def score_directed_graph(seed: int, **parameters: Any) -> float:
    """The groups form a directed cycle, and the first has internal edges and self-loops."""
    return score_block_graph(seed, [[1, 1, 0], [0, 0, 1], [1, 0, 0]], True, **parameters)


def score_intransitive_graph(seed: int, **parameters: Any) -> float:
    """The groups form a path, and have no internal edges."""
    return score_block_graph(seed, [[0, 1, 0], [1, 0, 1], [0, 1, 0]], False, **parameters)


TASKS: dict[str, tuple[Callable[..., float], dict[str, Any]]] = {
    "images": (score_images, {}),
    "images-willow": (score_images, WILLOW),
    "generation": (score_generation, {}),
    "generation-willow": (score_generation, WILLOW),
    "moons": (score_moons, {}),
    "graph": (score_graph, {}),
    "directed": (score_directed_graph, {}),
    "directed-tied": (score_directed_graph, {"tied": True}),
    "intransitive": (score_intransitive_graph, {"tied": False}),
    "intransitive-tied": (score_intransitive_graph, {"tied": True}),
}


def measure_task(name: str, seeds: range) -> list[str]:
    score_task, parameters = TASKS[name]
    trained = [score_task(seed, **parameters) for seed in seeds]
    untrained = [score_task(seed, **parameters, steps=0) for seed in seeds]
    statistics = np.mean(trained), np.median(trained), min(trained), np.mean(untrained)
    return [name, *(f"{statistic:.3f}" for statistic in statistics)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    header = ["Task", "Mean accuracy", "Median", "Worst", "Untrained mean"]
    print_table(header, (measure_task(name, seeds) for name in options.tasks))
