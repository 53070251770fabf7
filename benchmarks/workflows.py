"""Training, the estimators and the commands, at a typical size and at a larger one.

Run: python benchmarks/workflows.py [training|kernels|applications|commands]...
"""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import baseline_kernels as kernels
import baselines
import jax
import networkx as nx
import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from timing import (
    compare_with_baselines,
    format_duration,
    print_comparisons,
    print_environment,
    print_table,
)

import gqsim_cirq as gq

rng = np.random.default_rng(8)
type Row = list[str]
JAX = "PennyLane + JAX"
# A child inherits its parent's peak RSS, so each command is started from a minimal process.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def make_dataset(row_count: int, feature_count: int = 4) -> tuple[np.ndarray, np.ndarray]:
    x, y = make_blobs(row_count, feature_count, centers=3, cluster_std=2.5, random_state=8)
    return x / x.std(), y


def measure_training() -> Iterator[Row]:
    """The baseline has the same circuit and call counts. It has no optimizer, except "paper"."""
    model = baselines.make_untied_similarity(4)
    pairs, initial_weights = gq.Pairs.from_labels(*make_dataset(100)), model.initial_weights(0)
    evaluate_pair = baselines.make_pennylane_overlap(4, 2)
    evaluate_with_row_weights = jax.jit(jax.vmap(evaluate_pair))
    evaluate_pairs = baselines.vectorize_with_jax(evaluate_pair)

    def compute_loss(
        weights: np.ndarray, xa: np.ndarray, xb: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        return ((jax.vmap(evaluate_pair, (None, 0, 0))(weights, xa, xb) - y) ** 2).mean()

    compute_loss_and_gradient = jax.jit(jax.value_and_grad(compute_loss))

    def sample_batch(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        batch = pairs.sample(size, rng)
        return pairs.xa[batch.rows], pairs.xb[batch.columns], batch.y

    def run_circuits(fit: gq.Fit) -> None:
        batch_size = fit.usage.circuits // fit.usage.calls
        for _ in range(fit.usage.calls):
            weights, (xa, xb, _) = (
                np.tile(initial_weights, (batch_size, 1)),
                sample_batch(batch_size),
            )
            probabilities = np.asarray(evaluate_with_row_weights(weights, xa, xb))
            rng.binomial(fit.shots_per_circuit, probabilities)

    def run_paper_method(fit: gq.Fit) -> None:
        def estimate_loss(weights: np.ndarray) -> float:
            xa, xb, y = sample_batch(80)
            return np.mean((rng.binomial(100, evaluate_pairs(weights, xa, xb)) / 100 - y) ** 2)

        options = {"maxiter": len(fit.path) - 1, "tol": 1e-12}
        optimize.minimize(estimate_loss, initial_weights, method="COBYLA", options=options)

    def run_gradients(fit: gq.Fit) -> None:
        batch_size = fit.usage.circuits // fit.usage.calls
        for _ in range(fit.usage.calls):
            np.asarray(compute_loss_and_gradient(initial_weights, *sample_batch(batch_size))[1])

    def measure_row(label: str, run_baseline: Callable[[gq.Fit], None], **options: object) -> Row:
        run_training = functools.partial(gq.train, model, pairs, seed=0, progress=False, **options)
        get_fit = functools.cache(run_training)
        calls = {JAX: (lambda: run_baseline(get_fit()), 1.0)}
        return compare_with_baselines(f"`train`, {label}", run_training, calls)

    yield measure_row("paper, 1e6 shots", run_paper_method, optimizer="paper", budget=10**6)
    for name in ("cobyla", "subspace-gradient", "gauss-newton", "spsa", "adam"):
        yield measure_row(f"{name}, 1e6 shots", run_circuits, optimizer=name, budget=10**6)
    options = {"optimizer": "adam", "shots": None, "steps": 200}
    yield measure_row("adam, 200 exact steps", run_gradients, **options)


def measure_kernels() -> Iterator[Row]:
    """Fits an SVC on the fidelity kernel of an untrained circuit, and predicts as many rows."""
    embedding = gq.QAOAEmbedding(4, 2)
    weights = gq.Similarity(embedding).initial_weights(0)
    compute_state = kernels.make_qaoa_state_function(4, 2)
    evaluate_kernel = kernels.make_jax_kernel(compute_state, 4, is_matrix=True, is_tied=True)

    def run_baseline(x: np.ndarray, y: np.ndarray) -> None:
        kernel = FunctionTransformer(lambda rows: evaluate_kernel(weights, rows, x), validate=True)
        make_pipeline(kernel, SVC(kernel="precomputed")).fit(x, y).predict(-x)

    def run_gqsim(x: np.ndarray, y: np.ndarray) -> None:
        kernel = gq.SimilarityKernel(embedding=embedding, spread=None, steps=0)
        make_pipeline(kernel, SVC(kernel="precomputed")).fit(x, y).predict(-x)

    dataset = make_dataset(1000)
    calls = {JAX: (functools.partial(run_baseline, *dataset), 1.0)}
    workload = "`SimilarityKernel` and `SVC`, 1,000 rows"
    yield compare_with_baselines(workload, functools.partial(run_gqsim, *dataset), calls)


def iterate_estimator_workloads(scale: int) -> Iterator[tuple[str, Callable[[], object]]]:
    x, y = make_dataset(1000 * scale, 20)
    classifier, size = gq.SimilarityClassifier(random_state=0), f"{len(x):,} rows"
    yield f"`SimilarityClassifier.fit`, {size} of 20 features", lambda: classifier.fit(x, y)
    yield f"`SimilarityClassifier.predict`, {size}", lambda: classifier.predict(x)
    noisy = gq.SimilarityClassifier(noise="calibrated", shots=1000, random_state=0)
    yield f"`SimilarityClassifier.fit`, 1e6 noisy shots, {size}", lambda: noisy.fit(x, y)
    yield f"`SimilarityClassifier.predict`, noisy shots, {size}", lambda: noisy.predict(x)
    learner, left, right = gq.PairLearner(random_state=0), x[:, :12], x[:, 12:]
    yield f"`PairLearner.fit_labels`, {size}", lambda: learner.fit_labels(left, y, right, y)
    yield f"`PairLearner.retrieve`, {size} among as many", lambda: learner.retrieve(left)
    nodes = pd.DataFrame(x[: 100 * scale, :4])
    endpoints = rng.integers(len(nodes), size=(10 * len(nodes), 2))
    is_edge = (y[endpoints[:, 0]] == y[endpoints[:, 1]]) & (np.ptp(endpoints, axis=1) > 0)
    graph, completer = nx.Graph(endpoints[is_edge].tolist()), gq.GraphCompleter(random_state=0)
    workload = f"`GraphCompleter`, fit and complete, {len(nodes):,} nodes"
    yield workload, lambda: completer.fit(graph, nodes).complete()


def measure_estimators() -> Iterator[Row]:
    for scale in (1, 10):
        for workload, function in iterate_estimator_workloads(scale):
            yield compare_with_baselines(workload, function, {})


def measure_command(arguments: str, directory: str, label_suffix: str = "") -> Row:
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, Path(sys.executable).with_name("gqsim")]
    output = subprocess.check_output([*command, *arguments.split()], cwd=directory)
    duration, kilobytes = map(float, output.split())
    return [
        f"`gqsim {arguments}`{label_suffix}",
        format_duration(duration),
        f"{kilobytes / 1000:.0f}",
    ]


def measure_commands() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        for arguments in ("--help", "compile", "plan --rows 300 --device-seconds 3000"):
            yield measure_command(arguments, directory)
        for row_count in (1000, 10_000):
            x, y = make_dataset(row_count, 20)
            table = pd.DataFrame(x.round(4)).add_prefix("x").assign(kind=y)
            table.to_csv(Path(directory, "data.csv"), index=False)
            for arguments in (
                "fit data.csv --label kind --out m.json",
                "predict m.json data.csv",
                "validate m.json data.csv --sampler rehearsal",
            ):
                yield measure_command(arguments, directory, f", {row_count:,} rows")


GROUPS = {
    "training": measure_training,
    "kernels": measure_kernels,
    "applications": measure_estimators,
}

if __name__ == "__main__":
    group_names = sys.argv[1:] or [*GROUPS, "commands"]
    print_environment("pennylane", "jax")
    print_comparisons(row for name in group_names if name in GROUPS for row in GROUPS[name]())
    if "commands" in group_names:
        print_table(["Command", "Wall time", "Peak MB"], measure_commands())
