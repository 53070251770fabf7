"""Times `gqsim run` from start to exit. Run it on an idle machine.

    python benchmarks/studies_speed.py [quickstart] [speedup] [large-log] [thousand]

"thousand" is the slowest benchmark, and runs only if it is named.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from timing import format_duration, format_ratio, print_environment, print_table

import gqsim_cirq as gq
from gqsim_cirq.studies import workers
from gqsim_cirq.studies.log import Row

type TableRows = Iterator[list[str]]
NOISY_TRAINING_TOML = 'data = "images"\nnoise = "calibrated"\nbudget = 1e6\n'
LARGE_STUDY_TOML = """
data = "images"
noise = "calibrated"
noise_scale = [0, 0.5, 1, 2, 3, 5, 8, 12, 20, 30]
budget = [1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, 3e6, 1e7, 3e7]
seeds = 1000
report.target = 0.5
"""


def time_command(*arguments: object, **environment: str) -> float:
    command = [sys.executable, "-c", "from gqsim_cirq.cli.main import main; main()"]
    start_time = time.perf_counter()
    subprocess.run(
        [*command, *map(str, arguments)],
        check=True,
        capture_output=True,
        env=os.environ | environment,
    )
    return time.perf_counter() - start_time


def measure_quickstart(directory: Path) -> TableRows:
    empty_caches = {name: str(directory / name) for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")}
    seconds = time_command("run", "quickstart", "--out", directory / "out", **empty_caches)
    yield ["Quickstart, with an empty Numba cache", format_duration(seconds), "under 60 s"]
    table = pd.read_csv(directory / "out" / "results.csv").query("budget == budget.max()")
    gains = (table["accuracy"] - table["untrained_accuracy"]).groupby(table["noise_scale"]).mean()
    yield ["Its minimum gain over untrained, at the largest budget", f"{gains.min():.2f}", "0.2"]


def measure_speedup(directory: Path) -> TableRows:
    (study_path := directory / "study.toml").write_text(NOISY_TRAINING_TOML + "seeds = 120")
    serial_seconds, parallel_seconds = (
        time_command("run", study_path, "--out", directory / str(count), "--workers", count)
        for count in (1, 2)
    )
    parallel, serial = map(format_duration, (parallel_seconds, serial_seconds))
    label = f"Two workers ({parallel}) against one ({serial})"
    yield [label, format_ratio(serial_seconds, parallel_seconds), "1.7x"]


def measure_thousand_trainings(directory: Path) -> TableRows:
    (study_path := directory / "study.toml").write_text(NOISY_TRAINING_TOML + "seeds = 1000")
    seconds = time_command("run", study_path, "--out", directory / "out", "--workers", 2)
    yield [
        "1,000 trainings of 1e6 shots under Willow's noise",
        format_duration(seconds),
        "under 900 s",
    ]


def measure_large_log(directory: Path) -> TableRows:
    """The log has 100,000 copies of one real row, with random scores."""
    (study_path := directory / "study.toml").write_text(LARGE_STUDY_TOML)
    rng, execute_item, template_row = np.random.default_rng(0), workers.execute_item, {}

    def create_synthetic_row(item: workers.WorkItem) -> Row:
        if not template_row:
            template_row.update(execute_item(item))
        scores = dict(zip(("accuracy", "untrained_accuracy", "loss"), rng.random(3), strict=True))
        measures = template_row["measures"] | scores
        return item.create_row(measures=measures, seconds=template_row["seconds"])

    with mock.patch.object(workers, "execute_item", create_synthetic_row):
        gq.Study.load(study_path).run(directory / "out", workers=1, progress=False)
    seconds = time_command("run", study_path, "--out", directory / "out")
    yield ["Resuming and reporting a log of 100,000 rows", format_duration(seconds), "under 15 s"]


BENCHMARKS = {
    "quickstart": measure_quickstart,
    "speedup": measure_speedup,
    "large-log": measure_large_log,
    "thousand": measure_thousand_trainings,
}


def run_benchmarks(names: list[str]) -> TableRows:
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            yield from BENCHMARKS[name](Path(directory))


if __name__ == "__main__":
    print_environment("cirq-core")
    benchmark_names = sys.argv[1:] or ["quickstart", "speedup", "large-log"]
    print_table(["Work", "Measured", "Target"], run_benchmarks(benchmark_names))
