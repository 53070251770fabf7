"""The error and interval coverage of each mitigation under simulated noise. Nothing is timed.

Each call has new random weights, and left features that are uniform in [0, 3]. In a call of 30
pairs, the right features add Gaussian noise with a standard deviation from 0.02 to 0.6, or less at
large widths. In a matrix they are independent.

Run: python benchmarks/mitigation.py [TABLE ...] [--first-seed N] [--calls N]
"""

import argparse
import functools
import itertools
import operator
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np
import pandas as pd
from timing import print_table

import gqsim_cirq as gq
from gqsim_cirq.estimation.mitigation.plan import MitigationFitWarning

PAIR_COUNT = 30
MAX_OFFSET = 0.6
METRIC_HEADER = ("RMS error", "Coverage", "Warnings")
ERROR_TABLE_SHOTS = 10_000
COVERAGE_SHOTS = (10**3, 10**4, 10**5, 10**6)
COVERAGE_MITIGATIONS = ("readout", "rescale", "auto", "twirl+mirror", "zne", "twirl+zne")


class Metrics(NamedTuple):
    """The results of all calls for one model, mitigation and shot count."""

    rms_error: float
    coverage: float
    half_width: float
    shot_overhead: float
    warning_rate: float
    min_value: float


@functools.cache
def load_noise_model(
    device: gq.Device, name: str = "calibrated", *, has_readout_error: bool = True
) -> cirq.NoiseModel:
    noise = gq.Noise.load(name)
    if not has_readout_error:
        sources = [noise.only(source) for source in noise.sources if "readout" not in source]
        noise = functools.reduce(operator.add, sources)
    return noise.model(device)


def generate_inputs(
    model: gq.CompiledSimilarity,
    rng: np.random.Generator,
    max_offset: float = MAX_OFFSET,
    matrix_size: int = 0,
) -> tuple:
    weights = model.initial_weights(rng)
    if matrix_size:
        return weights, *rng.uniform(0, 3, (2, matrix_size, model.similarity.features[0]))
    xa = rng.uniform(0, 3, (PAIR_COUNT, model.similarity.features[0]))
    xb = xa + rng.normal(size=xa.shape) * np.linspace(0.02, max_offset, PAIR_COUNT)[:, np.newaxis]
    return weights, xa, xb


def measure_metrics(
    model: gq.CompiledSimilarity,
    mitigation: str | None,
    shots: int,
    seeds: Sequence[int],
    noise: cirq.NoiseModel,
    target_noise: cirq.NoiseModel | None = None,
    *,
    max_offset: float = MAX_OFFSET,
    matrix_size: int = 0,
) -> Metrics:
    """Compares estimates under `noise` with the exact values under `target_noise`."""
    rms_errors, is_covered, half_widths, has_warning, min_values = [], [], [], [], []
    estimate = gq.estimate_matrix if matrix_size else gq.estimate
    for seed in seeds:
        rng = np.random.default_rng(seed)
        inputs = generate_inputs(model, rng, max_offset, matrix_size)
        expected = estimate(model, *inputs, sampler=gq.BatchSimulator(target_noise)).value
        sampler = gq.BatchSimulator(noise, seed=np.random.default_rng([seed, shots]))
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = estimate(model, *inputs, sampler=sampler, shots=shots, mitigation=mitigation)
        has_warning.append(any(entry.category is MitigationFitWarning for entry in caught))
        min_values.append(expected.min())
        low, high = result.interval(0.95)
        rms_errors.append(np.sqrt(np.mean((result.value - expected) ** 2)))
        is_covered.append((low <= expected) & (expected <= high))
        half_widths.append((high - low) / 2)
    return Metrics(
        rms_error=np.mean(rms_errors),
        coverage=np.mean(is_covered),
        half_width=np.mean(half_widths),
        shot_overhead=result.total_shots / (expected.size * shots),
        warning_rate=np.mean(has_warning),
        min_value=np.mean(min_values),
    )


def format_metrics(metrics: Metrics, digits: int = 3) -> list[str]:
    """Returns the cells under `METRIC_HEADER`."""
    return [
        f"{metrics.rms_error:.{digits}f}",
        f"{metrics.coverage:.0%}",
        f"{metrics.warning_rate:.0%}",
    ]


def format_time_ratio(
    model: gq.CompiledSimilarity, pairs: int | tuple[int, int], shots: int, mitigation: str | None
) -> str:
    mitigated, unmitigated = (gq.usage_of(model, pairs, shots, name) for name in (mitigation, None))
    return f"{mitigated.device_seconds / unmitigated.device_seconds:.2f}x"


def compile_model(
    embedding: gq.Embedding, device_name: str = "willow_pink", **options: object
) -> gq.CompiledSimilarity:
    return gq.compile_for(gq.Similarity(embedding, **options), gq.Device.load(device_name))


def generate_error_rows(seeds: Sequence[int]) -> Iterator[list[str]]:
    """Yields the error of a tied model with 4 qubits and 2 layers, by fuse level and mitigation."""
    embedding = gq.QAOAEmbedding(4, 2)
    all_mitigations = (None, "readout", "zne", "twirl+zne", "rescale", "twirl+rescale", "auto")
    for device_name, method, fuse, mitigations in [
        ("willow_pink", "overlap", "none", (None, "auto")),
        ("willow_pink", "overlap", "halves", (None, "auto")),
        ("willow_pink", "overlap", "all", all_mitigations),
        ("willow_pink", "swap", "all", (None, "auto")),
        ("willow_pink", "bell", "all", (None, "auto")),
        ("weber", "overlap", "all", (None, "rescale", "auto")),
    ]:
        device = gq.Device.load(device_name)
        model = gq.compile_for(gq.Similarity(embedding, method=method), device, fuse=fuse)
        for mitigation in mitigations:
            noise = load_noise_model(device)
            metrics = measure_metrics(model, mitigation, ERROR_TABLE_SHOTS, seeds, noise)
            yield [
                *(device_name, method, fuse, mitigation or "none"),
                *format_metrics(metrics),
                f"{metrics.shot_overhead:.2f}x",
                format_time_ratio(model, PAIR_COUNT, ERROR_TABLE_SHOTS, mitigation),
            ]


def generate_matrix_rows(seeds: Sequence[int]) -> Iterator[list[str]]:
    """Yields the error and the device time of a 100 x 100 matrix, by shots."""
    model, size = compile_model(gq.QAOAEmbedding(4, 2)), 100
    for shots in (100, 1000, 3000, 10_000, 100_000):
        row = [f"{shots:,}"]
        for mitigation in (None, "twirl+rescale", "auto"):
            noise = load_noise_model(model.device)
            metrics = measure_metrics(model, mitigation, shots, seeds, noise, matrix_size=size)
            ratio = format_time_ratio(model, (size, size), shots, mitigation)
            row.append(f"{metrics.rms_error:.4f}" + f", {ratio}" * bool(mitigation))
        yield [*row, f"{metrics.coverage:.0%}"]


def generate_wide_rows(seeds: Sequence[int]) -> Iterator[list[str]]:
    """Yields the error of wide 2-layer models, from a quarter of the calls."""
    for qubit_count, topology, options, max_offset in [
        (40, "ring", {}, 0.28),
        (90, "line", {}, 0.18),
        (40, "line", {"max_bit_flips": 2}, 0.4),
        (40, "line", {"method": "local"}, 1.0),
    ]:
        model = compile_model(gq.QAOAEmbedding(qubit_count, 2, topology=topology), **options)
        arguments = ERROR_TABLE_SHOTS, seeds[::4], load_noise_model(model.device)
        unmitigated, *mitigated = (
            measure_metrics(model, mitigation, *arguments, max_offset=max_offset)
            for mitigation in (None, "auto", "twirl+mirror")
        )
        score = ", ".join(f"{name}={value!r}" for name, value in options.items())
        yield [
            *(f"{qubit_count}, {topology}", f"`{score}`" if score else "all zeros"),
            f"{unmitigated.min_value:.2f}",
            f"{unmitigated.rms_error:.3f}",
            *(f"{metrics.rms_error:.3f}, {metrics.coverage:.0%}" for metrics in mitigated),
        ]


def generate_object_rows(seeds: Sequence[int]) -> Iterator[list[str]]:
    """Yields the error of a 200 x 200 matrix from measured objects, from half of the calls."""
    for method, shots in itertools.product(("tomography", "projected"), (1000, 100_000)):
        model, size = compile_model(gq.QAOAEmbedding(4, 2), method=method, m=2), 200
        row = [method, f"{shots:,}"]
        for mitigation in (None, "zne", "auto"):
            noise = load_noise_model(model.device)
            metrics = measure_metrics(model, mitigation, shots, seeds[::2], noise, matrix_size=size)
            row.append(f"{metrics.rms_error:.3f}, {metrics.coverage:.0%}")
        yield [*row, format_time_ratio(model, (size, size), shots, "auto")]


def generate_over_rotation_rows(seeds: Sequence[int]) -> Iterator[list[str]]:
    """Yields untwirled extrapolation on short circuits, where one-qubit errors dominate."""
    qaoa, ladder = gq.QAOAEmbedding, build_ladder_embedding
    for embedding, method in [
        (qaoa(2, 3), "overlap"),
        (ladder(2), "overlap"),
        (qaoa(1, 3), "bell"),
        (ladder(2), "bell"),
    ]:
        model = compile_model(embedding, method=method)
        noise = load_noise_model(model.device, "over_rotation")
        metrics = measure_metrics(model, "zne", COVERAGE_SHOTS[-1], seeds, noise)
        yield [method, str(model.two_qubit_gates), *format_metrics(metrics, 4)]


def build_ladder_embedding(qubit_count: int) -> gq.Embedding:
    """Builds two layers of RY, RZ and a CNOT ladder: another gate structure than QAOA's."""

    def build_operations(qubits: Sequence[cirq.Qid], x: np.ndarray, w: np.ndarray) -> cirq.OP_TREE:
        for layer_weights in w.reshape(2, -1):
            for qubit, feature, weight in zip(qubits, x, layer_weights, strict=True):
                yield cirq.ry(feature)(qubit), cirq.rz(weight)(qubit)
            yield itertools.starmap(cirq.CNOT, itertools.pairwise(qubits))

    return gq.Embedding(
        build_operations, qubits=qubit_count, features=qubit_count, weights=2 * qubit_count
    )


def generate_coverage_models() -> Iterator[tuple[gq.CompiledSimilarity, str]]:
    """Yields (model, noise name). None was used to calibrate the intervals' coefficients."""
    qaoa, ladder = gq.QAOAEmbedding, build_ladder_embedding
    for embedding, method, m, device_name, noise_name in [
        (ladder(4), "overlap", 4, "willow_pink", "calibrated"),
        (qaoa(3, 4), "overlap", 2, "willow_pink", "calibrated"),
        (qaoa(5, 1), "overlap", 5, "willow_pink", "depolarizing_readout"),
        (ladder(3), "overlap", 3, "rainbow", "calibrated"),
        (ladder(2), "swap", 2, "willow_pink", "calibrated"),
        (qaoa(2, 3), "swap", 1, "willow_pink", "calibrated"),
        (qaoa(1, 2), "swap", 1, "weber", "calibrated"),
        (ladder(3), "bell", 3, "willow_pink", "calibrated"),
        (qaoa(2, 4), "bell", 2, "willow_pink", "calibrated"),
        (ladder(2), "bell", 2, "weber", "calibrated"),
    ]:
        similarity = gq.Similarity(embedding, method=method, m=m)
        yield gq.compile_for(similarity, gq.Device.load(device_name)), noise_name


def measure_coverage(seeds: Sequence[int]) -> pd.DataFrame:
    """Returns one row of `Metrics` per model, mitigation and shot count."""
    rows = []
    for model, noise_name in generate_coverage_models():
        noise = load_noise_model(model.device, noise_name)
        for mitigation in (None, *COVERAGE_MITIGATIONS):
            similarity = model.similarity
            has_mirrors = similarity.method == "overlap" or similarity.m == similarity.qubits
            if mitigation == "twirl+mirror" and not has_mirrors:
                continue
            target_noise = None
            if mitigation == "readout":
                target_noise = load_noise_model(model.device, noise_name, has_readout_error=False)
            for shots in COVERAGE_SHOTS:
                metrics = measure_metrics(model, mitigation, shots, seeds, noise, target_noise)
                settings = {"method": model.similarity.method, "mitigation": mitigation or "none"}
                rows.append(settings | {"model": repr(model), "shots": shots} | metrics._asdict())
    return pd.DataFrame(rows)


def generate_coverage_rows(results: pd.DataFrame) -> Iterator[list[str]]:
    """Yields the minimum coverage over models, and the mean half-width and RMS error."""
    for (method, mitigation), group in results.groupby(["method", "mitigation"], sort=False):
        summary = group.groupby("shots").agg(
            {"coverage": "min", "half_width": "mean", "rms_error": "mean"}
        )
        cells = [
            f"{row.coverage:.1%}, ±{row.half_width:.3f}, {row.rms_error:.3f}"
            for row in summary.itertuples()
        ]
        yield [method, mitigation, *cells]


TABLES = {
    "error": (
        ["Device", "Method", "Fuse", "Mitigation", *METRIC_HEADER, "Shots", "Device time"],
        generate_error_rows,
    ),
    "matrix": (["Shots", "none", "twirl+rescale", "auto", "Its coverage"], generate_matrix_rows),
    "wide": (
        ["Qubits", "Score", "Lowest value", "none", "auto", "twirl+mirror"],
        generate_wide_rows,
    ),
    "objects": (
        ["Method", "Shots", "none", "zne", "auto", "Its device time"],
        generate_object_rows,
    ),
    "over-rotation": (["Method", "CZ gates", *METRIC_HEADER], generate_over_rotation_rows),
    "coverage": (
        ["Method", "Mitigation", *(f"{shots:,} shots" for shots in COVERAGE_SHOTS)],
        lambda seeds: generate_coverage_rows(measure_coverage(seeds)),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", choices=list(TABLES), help="default: all")
    parser.add_argument("--first-seed", type=int, default=3000, help="seed of the first call")
    parser.add_argument("--calls", type=int, default=20, help="calls per model and setting")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.calls)
    for name in arguments.tables or TABLES:
        header, generate_rows = TABLES[name]
        print_table(header, generate_rows(seeds))


if __name__ == "__main__":
    main()
