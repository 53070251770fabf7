"""Subprocesses for tests of studies: the `gqsim` command, its workers, and a Dask cluster."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil

from gqsim_cirq.studies.task import TaskConfig

# Unless every host is specified, Dask finds its own address by connecting a socket to a public
# one. This audit hook raises before any such connection.
LOOPBACK_ONLY_HOOK = """
import sys
def reject_remote_address(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] != "127.0.0.1":
            raise RuntimeError(f"{event} to {arguments[1]}")
sys.addaudithook(reject_remote_address)
"""
_LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class CrashingTask(TaskConfig):
    """Sends SIGKILL to its own process at seed 1."""

    def run(self, context):
        if context.seed == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"thread_count": os.environ["OMP_NUM_THREADS"]}


def start_gqsim(*arguments, **popen_options):
    return _start_python(
        "from gqsim_cirq.cli.main import main; main()", *arguments, **popen_options
    )


def list_worker_processes(process):
    workers = []
    with contextlib.suppress(psutil.Error):
        children = psutil.Process(process.pid).children()
        workers += (child for child in children if "LokyProcess" in str(child.cmdline()))
    return workers


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def count_log_rows(directory):
    return sum(path.read_bytes().count(b"\n") - 1 for path in directory.glob("log/*.jsonl"))


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s."
        time.sleep(0.01)


@contextlib.contextmanager
def start_dask_cluster(directory):
    """Yields the address of a scheduler on 127.0.0.1, and its two worker processes."""
    directory.mkdir()
    scheduler_path = directory / "scheduler.json"

    def start_dask(*arguments):
        code = "from dask.__main__ import main; main()"
        arguments = [*arguments, *_LOOPBACK_OPTIONS, "--scheduler-file", scheduler_path]
        return _start_python(code, *arguments, cwd=directory, stderr=subprocess.DEVNULL)

    processes = [start_dask("scheduler", "--port", "0")]
    try:
        wait_until(
            lambda: scheduler_path.exists() and scheduler_path.read_text().rstrip().endswith("}")
        )
        worker_options = ["--nthreads", "1", "--no-nanny", "--local-directory", directory]
        processes += [start_dask("worker", *worker_options) for _ in range(2)]
        yield json.loads(scheduler_path.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _start_python(code, *arguments, **popen_options):
    command = [sys.executable, "-c", LOOPBACK_ONLY_HOOK + code, *map(str, arguments)]
    return subprocess.Popen(command, **({"stdout": subprocess.DEVNULL} | popen_options))
