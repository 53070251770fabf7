"""Held-out scores on published data sets, which are not part of this repository.

Run: python benchmarks/applications_real.py DIRECTORY [NAME ...]

DIRECTORY contains ants_bees (ResNet-18 features of the Hymenoptera photos), breast_cancer (Kim and
Bekiranov's split), digits_views (UCI Multiple Features) and wine_quality (Cortez et al.).
"""

import collections
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from timing import print_table

import gqsim_cirq as gq
from gqsim_cirq.cli import scoring
from gqsim_cirq.datasets.dataset import Dataset, read_dataset
from gqsim_cirq.paper import tutorial
from gqsim_cirq.paper.feature_files import load_features
from gqsim_cirq.paper.figure import FigureSettings

SEEDS = range(10)
HOLDOUTS = [scoring.HoldoutOptions(0.2, seed) for seed in range(5)]


def measure_ants_bees(directory: Path) -> None:
    """Scores the tutorial's model on principal components and raw features, then the estimator."""
    data, scores = load_features(directory, 0), collections.defaultdict(list)
    train, test = ((split.table, split.get_label_array()) for split in (data.train, data.test))
    wide_embedding = gq.HybridEmbedding(gq.QAOAEmbedding(qubits=2, layers=4), features=512)
    variants = {"512-input hybrid": {"embedding": wide_embedding}, "defaults": {}}
    for seed in SEEDS:
        result = tutorial.compute_figure(FigureSettings(gq.Backend().open(), seed=seed), data)
        scores["tutorial's model, 16 components"].append(result.after.accuracy)
        scores["the same, untrained"].append(result.before.accuracy)
        scores["tutorial's model, raw features"].append(result.raw.accuracy)
        for name, parameters in variants.items():
            model = gq.SimilarityClassifier(random_state=seed, **parameters).fit(*train)
            scores[f"`SimilarityClassifier`, {name}"].append(model.score(*test))
    scores["logistic regression"] = [LogisticRegression(max_iter=1000).fit(*train).score(*test)]
    rows = [[name, f"{np.mean(x):.3f}", f"{min(x):.3f}"] for name, x in scores.items()]
    print_table(["ants_bees", "Mean test accuracy", "Worst seed"], rows)


def measure_breast_cancer(directory: Path) -> None:
    train, test = (
        read_dataset(directory / f"bc_x{part}_array.txt", str(directory / f"bc_y{part}_array.txt"))
        for part in ("", "_test")
    )
    models_by_name = {
        "trained circuit": [gq.SimilarityClassifier(random_state=seed) for seed in SEEDS],
        "its mean readout": [
            gq.SimilarityClassifier(random_state=seed, readout="mean") for seed in SEEDS
        ],
        "`SimilarityKernel` and `SVC`": [
            make_pipeline(gq.SimilarityKernel(random_state=seed), SVC(kernel="precomputed"))
            for seed in SEEDS
        ],
        "untrained circuit": [
            gq.SimilarityClassifier(random_state=seed, steps=0) for seed in SEEDS
        ],
        "logistic regression": [LogisticRegression()],
    }
    rows = []
    for name, models in models_by_name.items():
        predictions = [model.fit(train.table, train.labels).predict(test.table) for model in models]
        scores = [f1_score(test.labels, labels) for labels in predictions]
        rows.append([name, f"{np.mean(scores):.4f}", f"{min(scores):.4f}"])
    print_table(["breast_cancer", "Mean test F1", "Worst seed"], rows)


def print_mean_scores(title: str, tables: list[pd.DataFrame]) -> None:
    mean_table = sum(tables) / len(tables)
    rows = [[name, *(f"{score:.3f}" for score in row)] for name, row in mean_table.iterrows()]
    print_table([title, *mean_table], rows)


def read_digit_views(directory: Path) -> list[Dataset]:
    return [read_dataset(directory / f"mfeat-{view}.csv", "last") for view in ("fou", "kar")]


def measure_digits_views(directory: Path) -> None:
    left, right = read_digit_views(directory)
    row_scores, class_scores = [], []
    for holdout in HOLDOUTS:
        model = gq.PairLearner(random_state=holdout.seed)
        evaluation = scoring.MatchedRowsEvaluation(left.table, right.table, holdout)
        row_scores.append(evaluation.score_models(model))
        class_scores.append(
            scoring.SharedClassesEvaluation(left, right, holdout).score_models(model)
        )
    print_mean_scores("digits_views, matched rows", row_scores)
    print_mean_scores("digits_views, classes", class_scores)


def measure_wine_quality(directory: Path) -> None:
    dataset = read_dataset(directory / "winequality-red.csv", "quality")
    for estimator_class in (gq.SimilarityClassifier, gq.PlacedClassifier):
        scores = [
            scoring.ClassificationEvaluation(dataset, holdout).score_models(
                estimator_class(random_state=holdout.seed)
            )
            for holdout in HOLDOUTS
        ]
        print_mean_scores(f"wine_quality, {estimator_class.__name__}", scores)


def measure_noisy_shots(directory: Path) -> None:
    """Fits from 1e6 shots under Willow's noise."""
    wine = read_dataset(directory / "wine_quality" / "winequality-red.csv", "quality")
    tasks = {
        "wine_quality": (gq.SimilarityClassifier, scoring.ClassificationEvaluation, [wine]),
        "digits_views": (
            gq.PairLearner,
            scoring.SharedClassesEvaluation,
            read_digit_views(directory / "digits_views"),
        ),
    }
    for name, (estimator_class, evaluation_class, datasets) in tasks.items():
        scores = [
            evaluation_class(*datasets, holdout).score_models(
                estimator_class(noise="calibrated", budget=10**6, random_state=holdout.seed)
            )
            for holdout in HOLDOUTS
        ]
        print_mean_scores(f"{name}, noisy shots", scores)


BENCHMARKS = {
    "ants_bees": measure_ants_bees,
    "breast_cancer": measure_breast_cancer,
    "digits_views": measure_digits_views,
    "wine_quality": measure_wine_quality,
    "noisy_shots": lambda path: measure_noisy_shots(path.parent),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[name](Path(sys.argv[1], name))
