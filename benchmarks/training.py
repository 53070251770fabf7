"""The loss that each optimizer reaches for a given cost, as a median over held-out seeds.

Run `python benchmarks/training.py PART`. Each part takes a few minutes.
"""

import argparse
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from timing import print_table

import gqsim_cirq as gq

# The defaults were tuned on seeds below 100 of images, moons and iris, and never on blobs or wine.
FIRST_SEED = 1000
TASK_NAMES = "images", "moons", "blobs", "wine"
OPTIMIZER_NAMES = ["paper", "cobyla", "subspace-gradient", "gauss-newton", "spsa", "adam"]
SETTINGS = "plain", "willow", "swap"
# The target is this factor times the final loss of the paper's optimizer.
TARGET_FACTOR = 1.05
TARGET_OPTIMIZERS = ("subspace-gradient", 4), ("gauss-newton", 4), ("gauss-newton", 2)
get_cached_task = functools.cache(gq.make_task)


class TrainingBenchmark:
    """One task, on the logical circuit ("plain"), with Willow's noise or with the SWAP test."""

    def __init__(self, task_name: str, setting: str, seed_count: int, fuse: str = "all") -> None:
        self.task_name, self.seeds = task_name, range(FIRST_SEED, FIRST_SEED + seed_count)
        method = "swap" if setting == "swap" else "overlap"
        self.model, self.noise = gq.similarity_for(get_cached_task(task_name), method=method), None
        if setting == "willow":
            device = gq.Device.load("willow_pink")
            self.model = gq.compile_for(self.model, device, fuse=fuse)
            self.noise = gq.Noise.load("calibrated").model(device)

    def run_training(self, seed: int, **options: Any) -> gq.Fit:
        sampler = gq.BatchSimulator(self.noise, seed=[seed, 1])
        pairs = get_cached_task(self.task_name, seed).pairs
        return gq.train(self.model, pairs, sampler=sampler, seed=seed, progress=False, **options)

    def compute_loss(self, seed: int, weights: np.ndarray) -> float:
        """Returns the exact loss over all training pairs, with any device noise."""
        pairs = get_cached_task(self.task_name, seed).pairs
        return gq.exact_loss(self.model, weights, pairs, sampler=gq.BatchSimulator(self.noise))

    def measure_median_loss(self, **options: Any) -> tuple[float, gq.Fit]:
        """Returns the median final loss and the first fit. All fits have the same usage."""
        fits = {seed: self.run_training(seed, **options) for seed in self.seeds}
        losses = [self.compute_loss(seed, fit.weights) for seed, fit in fits.items()]
        return float(np.median(losses)), fits[FIRST_SEED]

    def measure_paper_optimizer(self) -> tuple[float, float, pd.Series]:
        """Returns the initial and final median loss, and the history row at the target loss."""
        fits = {s: self.run_training(s, optimizer="paper", budget=10**7) for s in self.seeds}
        longest_fit = max(fits.values(), key=lambda fit: len(fit.path))
        curves = []
        for seed, fit in fits.items():
            points, point_indices = np.unique(fit.path, axis=0, return_inverse=True)
            curve = np.array([self.compute_loss(seed, point) for point in points])[point_indices]
            curves.append(np.pad(curve, (0, len(longest_fit.path) - len(curve)), "edge"))
        curve = np.median(curves, axis=0)
        target_step = np.argmax(curve <= TARGET_FACTOR * curve[-1])
        return curve[0], curve[-1], longest_fit.history.iloc[target_step]

    def find_minimum_budget(self, target_loss: float, **options: Any) -> gq.Fit:
        """Returns a fit at the first of two consecutive budgets that reach `target_loss`."""
        previous_fit = None
        for budget_index in itertools.count():
            budget = round(250 * 2 ** (budget_index / 2))
            loss, fit = self.measure_median_loss(budget=budget, **options)
            if loss <= target_loss and previous_fit is not None:
                break
            previous_fit = fit if loss <= target_loss else None
        return previous_fit


def print_cost_to_target(setting: str, seed_count: int) -> None:
    def generate_rows() -> Iterator[list[str]]:
        for task_name in TASK_NAMES:
            benchmark = TrainingBenchmark(task_name, setting, seed_count)
            initial_loss, final_loss, paper_usage = benchmark.measure_paper_optimizer()
            cells = (f"{paper_usage[key]:,.0f}" for key in ("shots", "circuits", "device_seconds"))
            label = f"{task_name}: {initial_loss:.3f} to {final_loss:.3f}"
            yield [label, "paper", "100", *cells, ""]
            for optimizer, shots in TARGET_OPTIMIZERS:
                usage = benchmark.find_minimum_budget(
                    TARGET_FACTOR * final_loss, optimizer=optimizer, shots=shots
                ).usage
                cells = (f"{n:,.0f}" for n in (usage.shots, usage.circuits, usage.device_seconds))
                ratio = paper_usage["shots"] / usage.shots
                yield ["", optimizer, str(shots), *cells, f"{ratio:.0f}x"]

    columns = ["Optimizer", "Shots per circuit", "Shots", "Circuits", "Device s", "Fewer shots"]
    print_table(["Task, and the paper's loss", *columns], generate_rows())


def print_loss_table(columns: dict[str, tuple[TrainingBenchmark, dict[str, Any]]]) -> None:
    def measure_row(optimizer: str) -> list[str]:
        losses = (
            benchmark.measure_median_loss(optimizer=optimizer, **options)[0]
            for benchmark, options in columns.values()
        )
        return [optimizer, *(f"{loss:.3f}" for loss in losses)]

    print_table(["Optimizer", *columns], map(measure_row, OPTIMIZER_NAMES))


def print_loss_by_budget(seed_count: int) -> None:
    benchmark = TrainingBenchmark("images", "plain", seed_count)
    print_loss_table({f"1e{k}": (benchmark, {"budget": 10**k, "shots": 100}) for k in (5, 6, 7)})


def print_loss_at_equal_cost(setting: str, seed_count: int, **limit: float) -> None:
    print_loss_table(
        {name: (TrainingBenchmark(name, setting, seed_count), limit) for name in TASK_NAMES}
    )


def print_loss_by_method(seed_count: int) -> None:
    """Both methods estimate the same quantity, on 2 of the 4 qubits."""
    columns = {}
    for task_name, method in itertools.product(("images", "blobs"), ("swap", "tomography")):
        benchmark = TrainingBenchmark(task_name, "plain", seed_count)
        benchmark.model = gq.similarity_for(get_cached_task(task_name), method=method, m=2)
        columns[f"{task_name}, {method}, 3,000 s"] = benchmark, {"device_seconds": 3000}
    print_loss_table(columns)


def print_loss_by_fuse_level(seed_count: int) -> None:
    def measure_row(fuse: str) -> list[str]:
        benchmarks = [TrainingBenchmark(name, "willow", seed_count, fuse) for name in TASK_NAMES]
        options = {"budget": 10**6, "optimizer": "subspace-gradient"}
        losses = (benchmark.measure_median_loss(**options)[0] for benchmark in benchmarks)
        return [fuse, *(f"{loss:.3f}" for loss in losses)]

    print_table(["Fuse level", *TASK_NAMES], map(measure_row, ("none", "halves", "all")))


PARTS = {
    "fuse": print_loss_by_fuse_level,
    "tomography": print_loss_by_method,
    "images": print_loss_by_budget,
    **{f"target-{name}": functools.partial(print_cost_to_target, name) for name in SETTINGS},
    **{
        f"equal-{name}": functools.partial(print_loss_at_equal_cost, name, budget=10**6)
        for name in SETTINGS
    },
    "equal-time": functools.partial(print_loss_at_equal_cost, "plain", device_seconds=600),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--optimizers", nargs="+", default=OPTIMIZER_NAMES)
    arguments = parser.parse_args()
    OPTIMIZER_NAMES = arguments.optimizers
    PARTS[arguments.part](arguments.seeds)
