"""Accuracy of the default `SimilarityClassifier`, an untrained circuit and classical baselines.

Run: python benchmarks/applications_classifier.py [--first-seed N] [--shots]
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import format_duration, print_environment, print_table

import gqsim_cirq as gq

SPLIT_COUNT = 10


def load_datasets() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    x, y = datasets.load_digits(return_X_y=True)
    yield "digits 3, 8, 9", x[np.isin(y, (3, 8, 9))], y[np.isin(y, (3, 8, 9))]
    yield "digits, even or odd", x, y % 2
    x, y = datasets.make_classification(600, 60, n_informative=10, class_sep=1.5, random_state=7)
    yield "10 of 60 columns informative, 20 constant", np.hstack([x, np.ones((600, 20))]), y


def measure_dataset(
    name: str, x: np.ndarray, y: np.ndarray, first_seed: int, parameters: dict[str, Any]
) -> list[str]:
    accuracies, max_fit_seconds = [], 0.0
    for seed in range(first_seed, first_seed + SPLIT_COUNT):
        train, test = train_test_split(range(len(y)), test_size=0.3, stratify=y, random_state=seed)
        start_time = time.perf_counter()
        trained = gq.SimilarityClassifier(random_state=seed, **parameters).fit(x[train], y[train])
        max_fit_seconds = max(max_fit_seconds, time.perf_counter() - start_time)
        controls = [
            gq.SimilarityClassifier(random_state=seed, steps=0, **parameters),
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
            make_pipeline(StandardScaler(), SVC()),
        ]
        models = [trained, *(control.fit(x[train], y[train]) for control in controls)]
        accuracies.append([model.score(x[test], y[test]) for model in models])
    means = np.mean(accuracies, axis=0)
    gap = means[0] - means[2:].max()
    return [
        name,
        *(f"{mean:.3f}" for mean in means),
        f"{gap:+.3f}",
        format_duration(max_fit_seconds),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--shots", action="store_true", help="use 1e6 shots and Willow's noise")
    options = parser.parse_args()
    parameters = {"noise": "calibrated", "shots": 1000} if options.shots else {}
    print_environment("scikit-learn")
    print_table(
        ["Data", "Trained", "Untrained", "Logistic", "RBF SVM", "Gap", "Longest fit"],
        (measure_dataset(*dataset, options.first_seed, parameters) for dataset in load_datasets()),
    )
