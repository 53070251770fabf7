import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gqsim_cirq as gq
from gqsim_cirq.cli import scoring
from gqsim_cirq.datasets.dataset import Dataset
from gqsim_cirq.datasets.edges import PartialGraph

HOLDOUT = scoring.HoldoutOptions(0.3, seed=0)
# Row i repeats the features of row i % 20, with another id.
TABLE = pd.DataFrame(np.tile(np.random.default_rng(0).normal(size=(20, 2)), (3, 1)))
TABLE = TABLE.add_prefix("x").assign(id=[f"row {index}" for index in range(60)])
DATASET = Dataset(TABLE, pd.Series(np.arange(60) % 2))
ENDPOINTS = np.column_stack([np.arange(60), (np.arange(60) + 2 + np.arange(60) % 2) % 60])
ROW_EVALUATIONS = [
    (gq.SimilarityClassifier, lambda: scoring.ClassificationEvaluation(DATASET, HOLDOUT)),
    (gq.PairLearner, lambda: scoring.MatchedRowsEvaluation(TABLE, TABLE, HOLDOUT)),
    (gq.PairLearner, lambda: scoring.SharedClassesEvaluation(DATASET, DATASET, HOLDOUT)),
    (
        gq.PairLearner,
        lambda: scoring.PairListEvaluation(TABLE, TABLE, ENDPOINTS, np.arange(60) % 2, HOLDOUT),
    ),
]


def create_graph_evaluation(**known_pairs):
    graph = PartialGraph(
        nx.path_graph(20), TABLE[:20], **{"absent": None, "unknown": None} | known_pairs
    )
    return scoring.GraphEvaluation(graph, HOLDOUT)


GRAPH_EVALUATIONS = [
    (gq.GraphCompleter, create_graph_evaluation),
    (gq.GraphCompleter, lambda: create_graph_evaluation(absent=[(u + 5, u) for u in range(15)])),
    (gq.GraphCompleter, lambda: create_graph_evaluation(unknown=[(0, 9)])),
]


@pytest.mark.parametrize("create_evaluation", [create for _, create in ROW_EVALUATIONS])
def test_evaluation_keeps_repeated_rows_on_one_side(create_evaluation):
    evaluation = create_evaluation()
    assert len(evaluation.test) == 18
    assert not set(evaluation.train % 20) & set(evaluation.test % 20)


@pytest.mark.parametrize(
    ("estimator_class", "create_evaluation"), ROW_EVALUATIONS + GRAPH_EVALUATIONS
)
def test_score_circuits_leaves_scored_model_in_estimator(
    tmp_path, estimator_class, create_evaluation
):
    estimator, evaluation = estimator_class(steps=3, random_state=0), create_evaluation()
    scores = evaluation.score_circuits(estimator).loc[scoring.TRAINED_CIRCUIT]
    estimator.save(tmp_path / "model.json")
    saved_model_scores = evaluation._score(gq.load_model(tmp_path / "model.json"))
    assert saved_model_scores == pytest.approx(scores.to_dict())


@pytest.mark.parametrize("create_evaluation", [create for _, create in GRAPH_EVALUATIONS])
def test_graph_evaluation_makes_test_pairs_unknown(create_evaluation):
    estimator, evaluation = gq.GraphCompleter(steps=0), create_evaluation()
    evaluation._fit(estimator)
    status = estimator.known_.build_status_matrix(range(20))
    assert {status[pair] for pair in evaluation._get_test_pairs()} == {-1}
