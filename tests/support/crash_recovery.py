"""Kills a recorded training and matrix estimate at random times, and reruns it until it ends."""

import multiprocessing
import os
import threading
import time

import google.auth
import numpy as np
from support.fault_injection import FaultInjectingEmulator, make_engine_sampler
from tqdm import tqdm

import gqsim_cirq as gq
from gqsim_cirq.backends.jobs import JobLimits

MIN_KILLS_FOR_WARM_UP = 10


def run_workload(port, directory, connection):
    """The entry point of the child process."""
    google.auth.default = None  # Prevents any search for real credentials.
    tqdm.set_lock(threading.RLock())  # The default lock is a semaphore, which SIGKILL would leak.
    # A low limit puts several inexpensive jobs in flight.
    sampler = gq.RecordingSampler(
        make_engine_sampler(port), directory, limits=JobLimits(max_shots=1000)
    )
    similarity = gq.Similarity(gq.QAOAEmbedding(qubits=2, layers=1, features=2))
    model = gq.compile_for(similarity, gq.Device.load("willow_pink"))
    x = np.random.default_rng(0).normal(size=(8, 2))
    pairs = gq.Pairs.from_labels(x, x[:, 0] > 0)
    options = {"budget": 8000, "shots": 50, "optimizer": "spsa", "seed": 2, "progress": False}
    # Complete lazy initialization first, so that the kills happen while jobs run.
    gq.train(model, pairs, sampler=gq.DryRun(), **options)
    sampler.sampler.get_spec()
    connection.send("started")
    fit = gq.train(model, pairs, sampler=sampler, **options)
    matrix = gq.estimate_matrix(model, fit.weights, x, x, sampler=sampler, shots=100)
    connection.send([fit.weights.tolist(), matrix.value.tolist()])


def run_subprocess_once(service, directory, timeout=None):
    """Returns the result, or None if the process was killed at `timeout`, and the elapsed time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["gqsim_cirq.training.train", "gqsim_cirq.backends.backend"])
    parent_connection, child_connection = context.Pipe()
    arguments = service.port, os.fspath(directory), child_connection
    process = context.Process(target=run_workload, args=arguments)
    process.start()
    child_connection.close()
    try:
        parent_connection.recv()
        start_time = time.monotonic()
        result = parent_connection.recv() if parent_connection.poll(timeout) else None
        return result, time.monotonic() - start_time
    finally:
        process.kill()
        process.join()


def run_crash_trials(directory, kill_count, seed):
    """Counts runs, kills, wrong results, repeated jobs, and shots beyond an uninterrupted run."""
    device, rng = gq.Device.load("willow_pink"), np.random.default_rng(seed)
    noise = gq.Noise.load("calibrated").model(device)
    for index in range(1 + (kill_count >= MIN_KILLS_FOR_WARM_UP)):
        with FaultInjectingEmulator(device, noise) as reference_service:
            expected, seconds = run_subprocess_once(
                reference_service, directory / f"reference-{index}"
            )
    counts = dict.fromkeys(["runs", "kills", "wrong results", "repeated jobs", "extra shots"], 0)
    while counts["kills"] < kill_count:
        with FaultInjectingEmulator(device, noise) as service:
            result = None
            while result is None:
                timeout = rng.uniform(0, seconds / 2) if counts["kills"] < kill_count else None
                result, _ = run_subprocess_once(
                    service, directory / f"run-{counts['runs']}", timeout
                )
                counts["kills"] += result is None
        counts["runs"] += 1
        counts["wrong results"] += result != expected
        counts["repeated jobs"] += service.repeated_job_count
        counts["extra shots"] += service.total_shots - reference_service.total_shots
    return counts | {"jobs per run": len(reference_service.executed_jobs)}
