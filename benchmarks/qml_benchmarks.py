"""The default `SimilarityClassifier` on the tasks of Bowles, Ahmed and Schuld (arXiv:2403.07059).

Run: python benchmarks/qml_benchmarks.py DIRECTORY [--tasks held-out|tuning] [--seeds N]

DIRECTORY has datasets.npz, with NAME/train and NAME/test (the label is last), and
published_test_accuracy.csv. In order of size or difficulty, the first, third, ... task of each
family was used for tuning, and the others are held out.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import format_duration, print_table

import gqsim_cirq as gq

CLASSICAL_MODELS = ["SVC", "MLPClassifier"]
VARIANTS = {"Default": {}, "Untrained": {"steps": 0}, "spread=0.6": {"spread": 0.6}}


def load_published_scores(directory: Path, is_held_out: bool) -> pd.DataFrame:
    table = pd.read_csv(directory / "published_test_accuracy.csv")
    level = table["dataset"].str.extract(r"(\d+)\D*$", expand=False).astype(int)
    table = table.iloc[np.lexsort([level, table["family"]])]
    return table[table.groupby("family").cumcount() % 2 == is_held_out]


def measure_family(
    family: str, published: pd.DataFrame, arrays: np.lib.npyio.NpzFile, seed_count: int
) -> list[str]:
    accuracies, max_fit_seconds = {name: [] for name in VARIANTS}, 0.0
    for dataset in published["dataset"]:
        train, test = (arrays[f"{dataset}/{part}"] for part in ("train", "test"))
        for seed in range(seed_count):
            for name, parameters in VARIANTS.items():
                model = gq.SimilarityClassifier(random_state=seed, **parameters)
                start_time = time.perf_counter()
                model.fit(train[:, :-1], train[:, -1])
                max_fit_seconds = max(max_fit_seconds, time.perf_counter() - start_time)
                accuracies[name].append(model.score(test[:, :-1], test[:, -1]))
    # A model counts only if it has a result on every task.
    means = published.select_dtypes("number").mean(skipna=False)
    quantum = means.drop(CLASSICAL_MODELS)
    scores = [*map(np.mean, accuracies.values()), quantum.max(), *means[CLASSICAL_MODELS]]
    cells = [f"{score:.3f}" for score in scores]
    return [family, str(len(published)), *cells, format_duration(max_fit_seconds)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tasks", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    table = load_published_scores(options.directory, options.tasks == "held-out")
    arrays = np.load(options.directory / "datasets.npz")
    print_table(
        ["Family", "Tasks", *VARIANTS, "Best published quantum", "SVC", "MLP", "Longest fit"],
        (measure_family(*group, arrays, options.seeds) for group in table.groupby("family")),
    )
