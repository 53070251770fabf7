"""Held-out accuracy of adaptive and uniform sampling, at equal and at fewer shots.

One model is trained per split. The held-out rows are then classified under Willow's noise, against
10 references per class. Nothing is timed.

Run: python benchmarks/studies_adaptive.py [FIRST_SEED]
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from timing import print_table

import gqsim_cirq as gq
from gqsim_cirq.estimators.readouts import classify_by_mean_similarity
from gqsim_cirq.studies.holdout import HoldoutSet
from gqsim_cirq.studies.results import summarize_over_seeds

DATASET_OPTIONS = {
    "iris": {},
    "wine": {},
    "breast_cancer": {},
    "digit_halves": {"digits": (0, 3, 4)},
}
SHOT_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
SEED_COUNT, REPEAT_COUNT = 20, 3


def evaluate_dataset(name: str, first_seed: int) -> Iterator[dict]:
    """Yields one row of metrics per seed, shot count, repeat and sampling strategy."""
    device, options = gq.Device.load("willow_pink"), DATASET_OPTIONS[name]
    noise = gq.Noise.load("calibrated").model(device)
    model = gq.compile_for(gq.similarity_for(gq.make_task(name, **options)), device)
    for seed in range(first_seed, first_seed + SEED_COUNT):
        dataset, sampler = gq.make_task(name, seed, **options), gq.BatchSimulator(noise, seed=seed)
        training_options = {"budget": 10**5, "optimizer": "gauss-newton", "progress": False}
        fit = gq.train(model, dataset.pairs, sampler=sampler, seed=seed, **training_options)
        holdout = HoldoutSet(dataset, seed, max_rows=100, references_per_class=10, is_costly=False)
        inputs = model, fit.weights, holdout.x, holdout.references
        exact_matrix = gq.estimate_matrix(*inputs, sampler=sampler).value
        exact_labels = classify_by_mean_similarity(exact_matrix, holdout.reference_labels)
        predictions = [("exact", 0, exact_labels)]
        for shots in SHOT_COUNTS * REPEAT_COUNT:
            # The simulator draws the same binomials, but would recompute the exact values.
            counts = sampler.rng.binomial(shots, exact_matrix)
            uniform_labels = classify_by_mean_similarity(counts / shots, holdout.reference_labels)
            budget = shots * exact_matrix.size
            decisions = gq.planning.classify_adaptively(
                *inputs, holdout.reference_labels, sampler=sampler, budget=budget
            )
            predictions.append(("uniform", shots, uniform_labels))
            predictions.append(("adaptive", shots, decisions.labels))
        for strategy, shots, labels in predictions:
            yield {
                "dataset": name,
                "seed": seed,
                "shots": shots,
                "strategy": strategy,
                "accuracy": np.mean(labels == holdout.labels),
                "disagreement": np.mean(labels != exact_labels),
            }


def print_metric_table(results: pd.DataFrame, metric: str, title: str) -> None:
    means = 100 * results.groupby(["dataset", "strategy", "shots"])[metric].mean()
    rows = (
        [
            f"{name}, {strategy}",
            *(f"{means[name, strategy, shots]:.2f}" for shots in SHOT_COUNTS),
            f"{means[name, 'exact', 0]:.2f}",
        ]
        for name in results["dataset"].unique()
        for strategy in ("uniform", "adaptive")
    )
    print_table([f"{title}, by shots per pair", *map(str, SHOT_COUNTS), "exact"], rows)


def print_difference_table(results: pd.DataFrame) -> None:
    accuracies = results.groupby(["dataset", "strategy", "shots", "seed"])["accuracy"].mean()

    def format_difference(name: str, shots: int) -> str:
        differences = accuracies[name, "adaptive", shots // 4] - accuracies[name, "uniform", shots]
        summary = summarize_over_seeds((100 * differences).reset_index(), "accuracy", []).iloc[0]
        return f"{summary['value']:+.2f} ± {summary['high'] - summary['value']:.2f}"

    shot_counts = SHOT_COUNTS[2:]
    print_table(
        ["Adaptive with a quarter of the shots minus uniform, points", *map(str, shot_counts)],
        (
            [name, *(format_difference(name, shots) for shots in shot_counts)]
            for name in results["dataset"].unique()
        ),
    )


def main() -> None:
    first_seed = int(sys.argv[1]) if sys.argv[1:] else 0
    results = pd.DataFrame(
        row for name in DATASET_OPTIONS for row in evaluate_dataset(name, first_seed)
    )
    results = pd.concat([results, results.assign(dataset="all four")])
    print_metric_table(results, "accuracy", "Accuracy in %")
    print_metric_table(results, "disagreement", "Disagreement with exact labels in %")
    print_difference_table(results)


if __name__ == "__main__":
    main()
