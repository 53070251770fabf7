"""Runs work items in this process, in local worker processes or on Dask, with identical results."""

import collections
import dataclasses
import functools
import math
import os
import signal
import threading
import time
import traceback
from collections.abc import Generator, Mapping, Sequence
from concurrent import futures
from typing import Any

import psutil
import threadpoolctl
from joblib.externals import loky
from tqdm.auto import tqdm

from gqsim_cirq.studies.cache import clear_stale_caches
from gqsim_cirq.studies.log import ROW_REVISION, Row, get_library_versions
from gqsim_cirq.studies.task import TaskConfig, TaskContext, convert_to_builtin_types

MAX_ATTEMPTS = 3
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_PARENT_POLL_SECONDS = 0.2
_WORKER_CRASH_MESSAGE = (
    "The worker process crashed on every attempt at this task, probably out of memory. Use fewer "
    "workers or a smaller model."
)


@dataclasses.dataclass(frozen=True)
class WorkItem:
    """One task with one seed.

    Attributes:
        input_digests: The digests of the task's input files when the study was loaded.
        load_id: Identifies that load. A new value invalidates the caches of a worker.
    """

    config: TaskConfig
    context: TaskContext
    input_digests: Mapping[str, str]
    load_id: str

    def create_row(self, **fields: object) -> Row:
        key_fields = {"task": self.context.task_id, "seed": self.context.seed}
        return key_fields | {"revision": ROW_REVISION} | fields


def execute_item(item: WorkItem) -> Row:
    """Runs `item` and returns its log row, which has its measures or its failure."""
    start_time = time.perf_counter()
    try:
        clear_stale_caches(item.load_id)
        # The rounding of BLAS depends on its thread count.
        with _get_threadpool_controller().limit(limits=1):
            if item.config.compute_input_digests() != item.input_digests:
                raise ValueError(
                    "An input file has changed since the study was loaded, or this worker has a "
                    "different copy of it or a different release of gqsim-cirq."
                )
            measures = convert_to_builtin_types(item.config.run(item.context))
            fields = {"measures": _replace_non_finite(measures)}
    except Exception as error:
        fields = {"failure": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}
    return item.create_row(**fields, seconds=round(time.perf_counter() - start_time, 4))


def run_in_process(items: Sequence[WorkItem]) -> Generator[Row]:
    for group in _group_items(items):
        yield from map(execute_item, group)


def run_on_local_workers(items: Sequence[WorkItem], worker_count: int) -> Generator[Row]:
    """Runs `items` on one single-process pool per worker, so that a crash affects one known item.

    Unlike multiprocessing, loky does not import the user's script again in each worker.
    """
    groups = collections.deque(_group_items(items))
    queues: list[collections.deque] = [collections.deque() for _ in range(worker_count)]
    pools = [_create_pool() for _ in range(worker_count)]
    running: dict[futures.Future[Row], tuple[int, WorkItem, int]] = {}

    def submit_next_item(pool_index: int) -> None:
        if not (queue := queues[pool_index]) and groups:
            queue.extend((item, 1) for item in groups.popleft())
        if queue:
            item, attempt = queue.popleft()
            try:
                future = pools[pool_index].submit(execute_item, item)
            except futures.BrokenExecutor:
                pools[pool_index] = _create_pool()
                future = pools[pool_index].submit(execute_item, item)
            running[future] = pool_index, item, attempt

    try:
        for pool_index in range(worker_count):
            submit_next_item(pool_index)
        while running:
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                pool_index, item, attempt = running.pop(future)
                crashed = isinstance(future.exception(), futures.BrokenExecutor)
                should_retry = crashed and attempt < MAX_ATTEMPTS
                if should_retry:
                    queues[pool_index].appendleft((item, attempt + 1))
                submit_next_item(pool_index)
                if not crashed:
                    yield future.result()
                elif not should_retry:
                    yield item.create_row(failure=_WORKER_CRASH_MESSAGE)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def run_on_dask(items: Sequence[WorkItem], address: str) -> Generator[Row]:
    try:
        import distributed
    except ImportError:
        raise ValueError(
            f"scheduler={address!r} requires Dask. In your clone, run: pip install '.[dask]'"
        ) from None
    local_versions = get_library_versions()
    with distributed.Client(address, set_as_default=False) as client:
        submitted = client.map(_execute_item_on_dask, items, pure=False, batch_size=1000)
        pending_items = dict(zip(submitted, items, strict=True))
        for future in distributed.as_completed(submitted, loop=client.loop):
            item = pending_items.pop(future)
            try:
                row, versions = future.result()
            except distributed.KilledWorker:
                row, versions = item.create_row(failure=_WORKER_CRASH_MESSAGE), local_versions
            except futures.CancelledError as error:
                raise ConnectionError(
                    f"Lost the connection to the scheduler at {address}. Finished tasks are in the "
                    "log. Rerun the same command to resume."
                ) from error
            future.release()
            yield row if versions == local_versions else row | {"versions": versions}


def _group_items(items: Sequence[WorkItem]) -> list[list[WorkItem]]:
    """Groups the items that share a cached result. Every other item is its own group."""
    groups = collections.defaultdict(list)
    for index, item in enumerate(items):
        groups[item.config.sharing_key or index, item.context.seed].append(item)
    return list(groups.values())


def _execute_item_on_dask(item: WorkItem) -> tuple[Row, dict[str, str]]:
    return execute_item(item), _get_cached_library_versions()


_get_cached_library_versions = functools.cache(get_library_versions)
_get_threadpool_controller = functools.cache(threadpoolctl.ThreadpoolController)


def _replace_non_finite(value: Any) -> Any:
    """Replaces NaN and infinity, which JSON cannot represent, with None."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(child) for child in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _create_pool() -> loky.ProcessPoolExecutor:
    environment = dict.fromkeys(_THREAD_COUNT_VARIABLES, "1")
    return loky.ProcessPoolExecutor(
        1, initializer=_initialize_worker, initargs=(os.getpid(),), env=environment
    )


def _initialize_worker(parent_pid: int) -> None:
    """Ignores SIGINT, which the parent handles, and exits with the parent, even after SIGKILL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # tqdm's default lock is a named semaphore, which a killed worker would leak.
    tqdm.set_lock(threading.RLock())

    def exit_with_parent() -> None:
        try:
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_SECONDS)
        finally:
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
