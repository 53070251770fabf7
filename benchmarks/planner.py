"""Compares the planner's usage with dry runs, and its errors with those of the whole matrices.

Usage: python benchmarks/planner.py [CASE ...] [--seed N] [--no-tiling]
The rows are the first 200 of a standardized data set, and the noise is Willow's.
"""

import argparse
import warnings
from typing import Any

import numpy as np
from sklearn import datasets, decomposition, preprocessing

import gqsim_cirq as gq

ROW_COUNT, REPEAT_COUNT = 200, 2
MAX_DRY_RUN_SHOTS = 3e6  # A dry run takes time in proportion to its shots.
# The data, the qubit count, the arguments of `Similarity`, and the planner's target.
CASES: dict[str, tuple[Any, int, dict[str, Any], dict[str, float]]] = {
    "budget": (datasets.load_breast_cancer, 4, {}, {"device_seconds": 2500}),
    "precision": (datasets.load_digits, 3, {"method": "bell", "m": 2}, {"rms_error": 0.03}),
}


def compare_case(name: str, seed: int, tiling: bool) -> None:
    load_data, qubit_count, options, target = CASES[name]
    x = decomposition.PCA(qubit_count, random_state=0).fit_transform(
        preprocessing.scale(load_data().data)
    )
    x = 0.6 * preprocessing.scale(x)[:ROW_COUNT]
    model = gq.Similarity(gq.QAOAEmbedding(qubit_count, 2), **options)
    weights, device = model.initial_weights(seed), gq.Device.load("willow_pink")
    plan = gq.planning.plan_matrix(
        model, x, weights=weights, device=device, tiling=tiling, **target
    )
    sampler = gq.make_sampler(noise=gq.Noise.load("calibrated"), device=device, seed=seed + 1)
    table = plan.table.drop(columns=["total_shots", "same_quantity"])
    for index, option in enumerate(plan.options):
        if option.usage.shots * option.method.model.copy_count <= MAX_DRY_RUN_SHOTS:
            dry_run = gq.DryRun()
            option.estimate_matrix(weights, x, sampler=dry_run)
            is_equal = np.allclose(dry_run.usage.counts, option.usage.counts, rtol=1e-12)
            table.loc[index, "equals_dry_run"] = str(is_equal)
        if np.isfinite(option.error):
            ideal = gq.estimate_matrix(option.method.model.similarity, weights, x, x).value
            results = [
                option.estimate_matrix(weights, x, sampler=sampler) for _ in range(REPEAT_COUNT)
            ]
            table.loc[index, "measured"] = np.sqrt(np.mean((np.array(results) - ideal) ** 2))
    table["ratio"] = table["error"] / table["measured"]
    print(f"{plan.title}\n{table.round(4).to_string(index=False)}")
    print(f"Expected / measured: {table['ratio'].min():.2f} to {table['ratio'].max():.2f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--tiling", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", gq.MitigationFitWarning)
    for name in arguments.cases or CASES:
        compare_case(name, arguments.seed, arguments.tiling)


if __name__ == "__main__":
    main()
