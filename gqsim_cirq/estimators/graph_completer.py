"""`GraphCompleter`: link prediction from node attributes and known edges."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import networkx as nx
import numpy as np
import pandas as pd
import pydantic
from sklearn.utils.validation import check_is_fitted

from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq.datasets.cells import format_value
from gqsim_cirq.datasets.edges import build_edge_table
from gqsim_cirq.datasets.names import find_indices, format_names, normalize_column_name
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.estimators.prediction_tables import (
    OUTPUT_DECIMALS,
    PredictionColumns,
    PredictionRequest,
    tabulate_pairs,
)
from gqsim_cirq.estimators.relation import RelationEstimator
from gqsim_cirq.training.pairs import Pairs

MAX_NODES = 10_000
# The status of a node pair. EXCLUDED is a self-loop in a graph that has none.
EDGE, ABSENT, UNKNOWN, EXCLUDED = 1, 0, -1, -2
_MAX_EXAMPLES_PER_CLASS = 200_000
# Above this many pairs per node, one exact matrix is faster than separate pairs.
_MATRIX_PAIRS_PER_NODE = 20
IndexPairs = list[tuple[pydantic.NonNegativeInt, pydantic.NonNegativeInt]]
type NodePairs = Iterable[tuple[Any, Any]]


class KnownPairs(ConfigModel):
    """The status of a graph's node pairs, by node index. Field names are keys of the model file.

    Attributes:
        loops: Whether self-loops are allowed.
        unlisted: The status of the pairs in none of `edges`, `absent` and `unknown`.
    """

    directed: bool
    loops: bool
    edges: IndexPairs
    absent: IndexPairs
    unknown: IndexPairs
    unlisted: Literal["absent", "unknown"]

    @classmethod
    def from_graph(
        cls,
        graph: nx.Graph,
        nodes: Sequence[Any],
        absent: NodePairs | None,
        unknown: NodePairs | None,
    ) -> Self:
        if len(nodes) > MAX_NODES:
            raise ValueError(f"graph must have at most {MAX_NODES:,} nodes, not {len(nodes):,}.")
        node_pairs = {"edges": graph.edges(), "absent": absent, "unknown": unknown}
        return cls(
            directed=graph.is_directed(),
            loops=nx.number_of_selfloops(graph) > 0,
            unlisted="absent" if absent is None and unknown is not None else "unknown",
            **{
                key: _find_node_indices([] if pairs is None else pairs, nodes).tolist()
                for key, pairs in node_pairs.items()
            },
        )

    def build_status_matrix(self, nodes: Sequence[Any]) -> np.ndarray:
        """Returns `EDGE`, `ABSENT`, `UNKNOWN` or `EXCLUDED`, with shape (nodes, nodes)."""
        default_status = ABSENT if self.unlisted == "absent" else UNKNOWN
        matrix = np.full((len(nodes), len(nodes)), default_status, dtype=np.int8)
        is_listed = np.zeros(matrix.shape, dtype=bool)
        for status, pairs in ((EDGE, self.edges), (ABSENT, self.absent), (UNKNOWN, self.unknown)):
            endpoints = np.array(pairs, dtype=np.int64).reshape(-1, 2)
            u, v = (endpoints if self.directed else np.vstack([endpoints, endpoints[:, ::-1]])).T
            if (is_conflict := is_listed[u, v]).any():
                pair = nodes[u[is_conflict][0]], nodes[v[is_conflict][0]]
                hint = "" if self.directed else " If node order matters, use a directed graph."
                raise ValueError(
                    f"The pair {pair} is in more than one of edges, absent and unknown.{hint}"
                )
            matrix[u, v], is_listed[u, v] = status, True
        if not self.loops:
            np.fill_diagonal(matrix, EXCLUDED)
        return matrix

    def sample_examples(
        self, nodes: Sequence[Any], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Returns index pairs, whether each is an edge, and the edge density before sampling.

        If no pair is known to be absent, the unknown pairs are the negative examples.
        """
        status = self.build_status_matrix(nodes)
        negative_status = ABSENT if (status == ABSENT).any() else UNKNOWN
        populations = [np.flatnonzero(status == value) for value in (EDGE, negative_status)]
        edge_count, negative_count = map(len, populations)
        if not (edge_count and negative_count):
            raise ValueError(
                "Training needs at least 1 edge and 1 pair without an edge, but graph has "
                f"{edge_count:,} and {negative_count:,}."
            )
        samples = [
            rng.choice(indices, min(len(indices), _MAX_EXAMPLES_PER_CLASS), replace=False)
            for indices in populations
        ]
        endpoints = np.column_stack(np.unravel_index(np.concatenate(samples), status.shape))
        is_edge = np.repeat([True, False], [len(sample) for sample in samples])
        return endpoints, is_edge, edge_count / (edge_count + negative_count)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class GraphCompleter(RelationEstimator):
    """Learns a node similarity that is high on edges, and predicts the unknown pairs.

    `SimilarityEstimator` documents the other parameters.

    Args:
        tied: Whether both endpoints share one embedding. The default is True for an undirected
            graph without self-loops. Pass False if edges join dissimilar nodes, as in a bipartite
            graph.
    """

    tied: bool | None = None

    def fit(
        self,
        graph: nx.Graph,
        attributes: pd.DataFrame | Sequence[str] | None = None,
        *,
        absent: NodePairs | None = None,
        unknown: NodePairs | None = None,
    ) -> Self:
        """Fits the preprocessor, the circuit and the decision threshold.

        Args:
            graph: A `networkx.Graph` or `DiGraph` with the known edges and at most 10,000 nodes.
            attributes: The names of the node attributes to use, by default all; or a DataFrame
                indexed by node.
            absent: Pairs known to have no edge. The remaining pairs are then unknown.
            unknown: Pairs to predict. The remaining pairs are then known to have no edge. Without
                `absent` and `unknown`, all pairs without an edge are unknown and serve as negative
                examples, and the prior probability of an edge is 1/2.

        Returns:
            This estimator.

        Raises:
            TypeError: `graph` is not a NetworkX graph.
            ValueError: A node has no attributes, a pair has two statuses, a parameter is invalid,
                or the fit would exceed `max_shots`.
        """
        self._reset_fit()
        table = _build_node_table(graph, attributes)
        self.reference_names_ = list(table.index)
        self.known_ = KnownPairs.from_graph(graph, self.reference_names_, absent, unknown)
        known = self.known_
        pair_arrays = [np.array(pairs) for pairs in (known.edges, known.absent, known.unknown)]
        rng = self._open_fit_session(
            "graph", table, pair_arrays, known.directed, known.unlisted, self.tied
        )
        endpoints, is_edge, density = known.sample_examples(self.reference_names_, rng)
        scaler = Preprocessor.fit(table, spread=self.spread_)
        self.left_ = self.right_ = self._reduce_features(scaler, table, self._get_max_features(0))
        self.references_, self.n_features_in_ = self.left_.transform(table), table.shape[1]
        is_simple_graph = not (known.directed or known.loops)
        # If the negative examples are unknown pairs, `density` is only a lower bound.
        has_absent_pairs = bool(known.absent) or known.unlisted == "absent"
        return self._plan_relation(
            Pairs.from_indices(self.references_, self.references_, endpoints, is_edge),
            rng,
            tied=is_simple_graph if self.tied is None else self.tied,
            positive_prior=density if has_absent_pairs else 0.5,
        ).execute()

    def predict_proba(self, pairs: NodePairs) -> np.ndarray:
        """Predicts edge probabilities, also for pairs whose status is known.

        Args:
            pairs: Pairs of nodes of the fitted graph.

        Returns:
            Shape (pairs,).

        Raises:
            ValueError: A node is not in the fitted graph.
        """
        check_is_fitted(self)
        return self._estimate_probabilities(_find_node_indices(pairs, self.reference_names_))

    def predict(self, pairs: NodePairs) -> np.ndarray:
        """Predicts edges.

        Args:
            pairs: As for `predict_proba`.

        Returns:
            Whether each probability is above 1/2, with shape (pairs,).
        """
        return self.predict_proba(pairs) > 0.5

    def complete(self) -> nx.Graph:
        """Predicts all unknown pairs.

        Returns:
            A graph with the known and the predicted edges. Each edge has the attributes `known`
            and `probability`.
        """
        check_is_fitted(self)
        nodes = self.reference_names_
        is_unknown = self.known_.build_status_matrix(nodes) == UNKNOWN
        endpoints = np.argwhere(is_unknown if self.known_.directed else np.triu(is_unknown))
        probabilities = self._estimate_probabilities(endpoints)
        graph = nx.DiGraph() if self.known_.directed else nx.Graph()
        graph.add_nodes_from(nodes)
        for u, v in self.known_.edges:
            graph.add_edge(nodes[u], nodes[v], known=True, probability=1.0)
        is_edge = probabilities > 0.5
        for (u, v), probability in zip(endpoints[is_edge], probabilities[is_edge], strict=True):
            graph.add_edge(nodes[u], nodes[v], known=False, probability=float(probability))
        return graph

    def decide(self, matrix: np.ndarray) -> np.ndarray:
        """Returns whether each entry of `matrix`, of shape (rows, nodes), is an edge."""
        return matrix > self.calibrator_.threshold

    def tabulate_predictions(self, request: PredictionRequest) -> pd.DataFrame:
        """Returns all edges, or predictions for a pair list or for a table of new nodes."""
        request.reject_two_table_options()
        if request.data is None:
            table = build_edge_table(self.complete()).rename(columns={"edge": "prediction"})
            return table.round(OUTPUT_DECIMALS)
        if self._is_node_table(self.left_.read_table(request.data, **request.reading_options)):
            return super().tabulate_predictions(request)
        return self._tabulate_pair_list(request.data, request)

    def _tabulate_pair_list(self, path: Path, request: PredictionRequest) -> pd.DataFrame:
        """Predicts the unknown pairs in `path`. The other pairs keep their known status."""
        nodes = self.reference_names_
        pair_list = request.read_pair_list(path, nodes, nodes)
        status = self.known_.build_status_matrix(nodes)[tuple(pair_list.endpoints.T)]
        probabilities, is_unknown = 1.0 * (status == EDGE), status == UNKNOWN
        probabilities[is_unknown] = self._estimate_probabilities(pair_list.endpoints[is_unknown])
        return tabulate_pairs(pair_list, probabilities, known=~is_unknown)

    def _predict_columns(
        self, table: pd.DataFrame, request: PredictionRequest
    ) -> PredictionColumns:
        """Returns each row's predicted neighbors among the nodes of the fitted graph."""
        names = np.array([format_value(node) for node in self.reference_names_])
        blocks = self._estimate_blocks(self.compute_angles(table), self.references_)
        masks = (mask for block in blocks for mask in self.decide(block))
        return {"prediction": ["; ".join(names[mask]) for mask in masks]}

    def _is_node_table(self, table: pd.DataFrame) -> bool:
        if self.left_.named:
            column_names = [column.name for column in self.left_.columns]
            return bool(
                (find_indices(column_names, table.columns, normalize_column_name) >= 0).any()
            )
        cells = table.iloc[:, :2].dropna(how="all").to_numpy().ravel()
        is_pair_list = (find_indices(cells, self.reference_names_) >= 0).all()
        return table.shape[1] == len(self.left_.inputs) and not is_pair_list

    def _estimate_probabilities(self, endpoints: np.ndarray) -> np.ndarray:
        if not len(endpoints):
            return np.zeros(0)
        x = self.references_
        # An undirected edge has one probability, so an asymmetric similarity is symmetrized.
        symmetrize = not self.known_.directed and not self.similarity_.is_symmetric
        u, v = (np.vstack([endpoints, endpoints[:, ::-1]]) if symmetrize else endpoints).T
        if self.is_exact and len(u) > _MATRIX_PAIRS_PER_NODE * len(x):
            similarities = self._estimate_matrix(x, x)[u, v]
        else:
            similarities = self._estimate_pairs(x[u], x[v])
        similarities = similarities.reshape(-1, len(endpoints)).mean(axis=0)
        return self.calibrator_.compute_probabilities(similarities)


def _find_node_indices(pairs: NodePairs, nodes: Sequence[Any]) -> np.ndarray:
    node_to_index = {node: index for index, node in enumerate(nodes)}
    try:
        indices = [(node_to_index[u], node_to_index[v]) for u, v in pairs]
    except KeyError as error:
        raise ValueError(f"The node {error} has no row in attributes.") from None
    return np.array(indices, dtype=np.int64).reshape(-1, 2)


def _build_node_table(
    graph: nx.Graph, attributes: pd.DataFrame | Sequence[str] | None
) -> pd.DataFrame:
    """Returns one row per node. A vector attribute becomes one column per entry."""
    if not isinstance(graph, nx.Graph):
        raise TypeError(f"graph must be a networkx.Graph or DiGraph, not {type(graph).__name__}.")
    if isinstance(attributes, pd.DataFrame):
        if not attributes.index.is_unique:
            duplicates = list(attributes.index[attributes.index.duplicated()])
            raise ValueError(f"attributes has more than one row for {format_names(duplicates)}.")
        return attributes
    selected_names = [attributes] if isinstance(attributes, str) else attributes
    available_names = {name for _, data in graph.nodes(data=True) for name in data}
    missing_names = [name for name in selected_names or () if name not in available_names]
    if missing_names or not available_names:
        subject = f"the attributes {format_names(missing_names)}" if missing_names else "attributes"
        raise ValueError(f"No node has {subject}. Set them, or pass a DataFrame indexed by node.")
    rows = []
    for _, data in graph.nodes(data=True):
        row: dict[str, Any] = {}
        for name, value in data.items():
            if selected_names is None or name in selected_names:
                entries = {f"{name}[{index}]": x for index, x in enumerate(np.ravel(value))}
                row |= entries if np.ndim(value) else {str(name): value}
        rows.append(row)
    return pd.DataFrame(rows, index=pd.Index(list(graph), tupleize_cols=False))
