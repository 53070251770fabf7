"""Timing, memory measurement and Markdown output for the benchmarks."""

import gc
import os
import platform
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata

# A function to time, and the factor that scales its time to the full workload.
type ScaledCall = tuple[Callable[[], object], float]


def time_call(function: Callable[..., object], *arguments: object) -> float:
    """Returns the duration of one call, in seconds."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_median_time(
    function: Callable[[], object], min_total_seconds: float = 1.5, warm_up: bool = True
) -> float:
    """Returns the median duration in seconds, over calls that total `min_total_seconds`."""
    if warm_up:
        function()
    durations: list[float] = []
    while sum(durations) < min_total_seconds:
        durations.append(time_call(function))
    return statistics.median(durations)


def format_duration(duration: float) -> str:
    """Formats a duration in seconds with three significant digits and a unit."""
    unit, scale = next((u for u in (("s", 1), ("ms", 1e-3)) if duration >= u[1]), ("µs", 1e-6))
    return f"{float(f'{duration / scale:.3g}'):g} {unit}"


def format_ratio(numerator: float, denominator: float) -> str:
    return f"{float(f'{numerator / denominator:.3g}'):,.12g}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, flushing each row as it is produced."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def print_environment(*packages: str) -> None:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numba", *packages))
    hardware = f"{os.process_cpu_count()} cores, {platform.machine()}"
    print(f"{hardware}, Python {platform.python_version()}, {versions}\n")


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    """Returns the peak memory that `function` allocates, including Numba's allocations."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def freeze_heap() -> None:
    """Excludes existing objects, such as all imported libraries, from timed garbage collections."""
    gc.collect()
    gc.freeze()


def compare_with_baselines(
    workload: str, function: Callable[[], object], baselines: Mapping[str, ScaledCall]
) -> list[str]:
    """Times `function` and each of `baselines`, and returns a row for `print_comparisons`."""
    freeze_heap()
    first_duration = time_call(function)
    duration, megabytes = (
        measure_median_time(function, 0.5, warm_up=False),
        measure_peak_megabytes(function),
    )
    row = [workload, format_duration(first_duration), format_duration(duration), f"{megabytes:.1f}"]
    if not baselines:
        return [*row, "none", "", ""]
    baseline_duration, baseline_name = min(
        (measure_median_time(baseline, 0.5) * factor, name)
        for name, (baseline, factor) in baselines.items()
    )
    return [
        *row,
        baseline_name,
        format_duration(baseline_duration),
        format_ratio(baseline_duration, duration),
    ]


def print_comparisons(rows: Iterable[Sequence[str]]) -> None:
    header = ["Workload", "First call", "gqsim", "Peak MB", "Fastest baseline", "Baseline time"]
    print_table([*header, "Speedup"], rows)
