"""Memory checks, garbage-collector control, and parallel loops over index ranges."""

import gc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numba
import psutil

# Costs are in vector operations, of about 0.2 ns each. The minimum amortizes thread startup, and
# the maximum bounds the latency of SIGINT.
_MIN_OPERATIONS_PER_THREAD = 2_500_000
_MAX_OPERATIONS_PER_CALL = 500_000_000


# A float64 entry of a state, and the index arrays that read it.
STATE_BYTES_PER_ENTRY = 6 * 8


def fits_in_memory(byte_count: float) -> bool:
    """Returns whether `byte_count` is at most 256 MiB or at most the available memory."""
    return byte_count <= 2**28 or byte_count <= psutil.virtual_memory().available


def check_memory(byte_count: float, description: str, recovery_hint: str) -> None:
    """Raises MemoryError unless `byte_count` fits in memory."""
    if not fits_in_memory(byte_count):
        available = psutil.virtual_memory().available
        raise MemoryError(
            f"{description} needs {byte_count / 2**30:,.1f} GiB of memory, but "
            f"{available / 2**30:,.1f} GiB is free. {recovery_hint}"
        )


def check_state_memory(length: int, description: str) -> None:
    """Raises MemoryError unless a float64 state of `length` entries and its index arrays fit."""
    check_memory(
        STATE_BYTES_PER_ENTRY * length, description, "Use fewer qubits, or another sampler."
    )


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disables cycle detection, which is slow on large expression graphs and frees nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def resolve_thread_count(threads: int | None) -> int:
    return threads or numba.config.NUMBA_NUM_THREADS


def run_in_threads(
    process_range: Callable[[int, int], None],
    item_count: int,
    operations_per_pass: int,
    threads: int | None,
    *,
    items_per_pass: int = 1,
    bytes_per_call: int = 0,
    pool: ThreadPoolExecutor | None = None,
) -> None:
    """Calls `process_range(start, stop)` on ranges that partition `range(item_count)`.

    Each `start` is a multiple of `items_per_pass`. The worker count is limited by `threads`, by
    the total cost, and by the available memory.
    """
    pass_count = -(-item_count // items_per_pass)
    operation_count = pass_count * operations_per_pass
    worker_count = min(
        pass_count, operation_count // _MIN_OPERATIONS_PER_THREAD, resolve_thread_count(threads)
    )
    if bytes_per_call > 2**26:
        worker_count = min(worker_count, psutil.virtual_memory().available // (2 * bytes_per_call))
    if worker_count <= 1 and operation_count <= _MAX_OPERATIONS_PER_CALL:
        process_range(0, item_count)
        return
    worker_count = max(worker_count, 1)
    passes_per_call = min(
        -(-pass_count // worker_count), _MAX_OPERATIONS_PER_CALL // operations_per_pass
    )
    stride = items_per_pass * max(1, passes_per_call)
    starts = range(0, item_count, stride)
    stops = [min(start + stride, item_count) for start in starts]
    # No pool outlives its caller, because a forked process does not inherit the pool's threads.
    with nullcontext(pool) if pool else ThreadPoolExecutor(worker_count) as executor:
        list((executor.map if worker_count > 1 else map)(process_range, starts, stops))
