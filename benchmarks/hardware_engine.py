"""Runs the Quantum Engine sampler against the emulator: a large matrix, and random SIGKILLs.

Usage: python benchmarks/hardware_engine.py
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import format_duration, print_table

import gqsim_cirq as gq

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.crash_recovery import run_crash_trials
from support.fault_injection import FaultInjectingEmulator

ROW_COUNT = 200
SHOTS = 1000
KILL_COUNT = 50


def benchmark_large_matrix(directory: Path) -> dict[str, object]:
    """Estimates a recorded matrix, and compares it with the dry run and the exact values."""
    device = gq.Device.load("willow_pink")
    noise = gq.Noise.load("calibrated").model(device)
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(qubits=4, layers=2, features=4)), device)
    features = np.random.default_rng(0).normal(scale=0.6, size=(ROW_COUNT, 4))
    arguments = model, model.initial_weights(0), features, features
    with FaultInjectingEmulator(device, noise) as emulator:
        dry_run = gq.DryRun(emulator.make_sampler())
        gq.estimate_matrix(*arguments, sampler=dry_run, shots=SHOTS)
        start_time = time.perf_counter()
        sampler = gq.RecordingSampler(emulator.make_sampler(timeout=3600), directory)
        estimate = gq.estimate_matrix(*arguments, sampler=sampler, shots=SHOTS)
        elapsed_seconds = time.perf_counter() - start_time
    exact = gq.estimate_matrix(*arguments, sampler=gq.BatchSimulator(noise)).value
    z_scores = (estimate.value - exact) / np.sqrt(exact * (1 - exact) / SHOTS)
    byte_count = sum(path.stat().st_size for path in directory.rglob("*"))
    return {
        "jobs": len(emulator.executed_jobs),
        "jobs in the dry run": dry_run.usage.jobs,
        "shots": f"{emulator.total_shots:,}",
        "RMS error in standard errors": f"{np.sqrt(np.mean(z_scores**2)):.3f}",
        "recording": f"{byte_count / 1e6:.0f} MB",
        "time, server included": format_duration(elapsed_seconds),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for row in (
            benchmark_large_matrix(Path(temporary_directory, "matrix")),
            run_crash_trials(Path(temporary_directory), KILL_COUNT, seed=1),
        ):
            print_table(list(row), [list(row.values())])
