"""The cost of running circuits, and the tracker that accumulates and limits it."""

import contextlib
import dataclasses
import operator
import os
import threading
from collections.abc import Iterator
from typing import Any

import cirq

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.backends.jobs import JobLimits, estimate_job_seconds
from gqsim_cirq.backends.shared_state import SharedState
from gqsim_cirq.circuits.template import ParameterizedCircuit

DEFAULT_JOB_LIMITS = JobLimits()
# These bound the memory of one call's results. They also determine the names of recorded sweeps.
MAX_SHOTS_PER_BLOCK = 5_000_000
MAX_BLOCKS_PER_CALL = 4
MAX_POINTS_PER_CALL = 20_000


@dataclasses.dataclass(frozen=True)
class Usage:
    """The cost of running circuits. Supports `+`, and `*` by an integer.

    Attributes:
        shots: Shots, summed over all circuits.
        circuits: Sweep points.
        calls: Calls of the sampler.
        device_seconds: Time on a Google processor, from cirq_google's estimator (a fit from 2021).
        jobs: Jobs, after splitting each call to the sampler's `JobLimits`.
    """

    shots: int = 0
    circuits: int = 0
    calls: int = 0
    device_seconds: float = 0.0
    jobs: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(*map(operator.add, self.counts, other.counts, strict=True))

    def __mul__(self, factor: int) -> Usage:
        return Usage(*(count * factor for count in self.counts))

    def __str__(self) -> str:
        counts = {"circuit": self.circuits, "job": self.jobs, "shot": self.shots}
        text = ", ".join(f"{count:,} {unit}{'s' * (count != 1)}" for unit, count in counts.items())
        return f"{text}, about {self.device_seconds:,.0f} s of device time"

    def compute_excess(self, other: Usage) -> Usage:
        """Returns `max(self - other, 0)` for each count."""
        return Usage(*(max(a - b, 0) for a, b in zip(self.counts, other.counts, strict=True)))

    @property
    def counts(self) -> tuple[Any, ...]:
        """The fields, in order."""
        return self.shots, self.circuits, self.calls, self.device_seconds, self.jobs


class UsageTracker:
    """Accumulates `Usage` and enforces `max_shots`. Pickled and forked copies share its counts.

    Args:
        max_shots: The limit on the total shots, or None for no limit.
    """

    def __init__(self, max_shots: int | None = None) -> None:
        self.max_shots = None if max_shots is None else check_integer("max_shots", max_shots, 0)
        # "reservations" maps each thread to the unused parts of its nested reservations.
        self._state = SharedState(used=Usage().counts, unused=Usage().counts, reservations={})

    @property
    def usage(self) -> Usage:
        """The usage so far."""
        return Usage(*self._state["used"])

    @property
    def upper_bound(self) -> Usage:
        """`usage`, plus the unused part of each reservation with `keep_unused=True`."""
        return self.usage + Usage(*self._state["unused"])

    def add_usage(self, usage: Usage) -> None:
        """Adds `usage`, or raises ValueError if it would exceed `max_shots`."""
        with self._state.lock() as state:
            self._check_shot_limit(state, usage.shots)
            state["used"] = tuple(map(operator.add, state["used"], usage.counts, strict=True))
            if state["reservations"]:
                _draw_on_reservations(state, usage)

    @contextlib.contextmanager
    def track_usage(self, usage: Usage) -> Iterator[None]:
        """Adds `usage` before the block, and subtracts it if the block raises, to allow a retry."""
        self.add_usage(usage)
        try:
            yield
        except BaseException:
            self.add_usage(usage * -1)
            raise

    @contextlib.contextmanager
    def reserve_usage(self, usage: Usage, *, keep_unused: bool = False) -> Iterator[None]:
        """Withholds `usage` from other threads and processes during the block.

        An inner reservation draws on the outer one.

        Args:
            usage: The usage of the block, or an upper bound on it.
            keep_unused: Whether the unused part counts toward `upper_bound` and `max_shots`.

        Raises:
            ValueError: `usage` would exceed `max_shots`.
        """
        key = _get_thread_key()
        with self._state.lock() as state:
            self._check_shot_limit(state, usage.shots)
            state["reservations"].setdefault(key, []).append(usage.counts)
        unused = Usage()
        try:
            yield
            if keep_unused:
                unused = Usage(*self._state["reservations"][key][-1])
        finally:
            with self._state.lock() as state:
                state["unused"] = (Usage(*state["unused"]) + unused).counts
                _draw_on_reservations(state, unused)
                state["reservations"][key].pop()
                if not state["reservations"][key]:
                    del state["reservations"][key]

    def _check_shot_limit(self, state: dict[str, Any], shots: int) -> None:
        if self.max_shots is not None:
            thread_key = _get_thread_key()
            other_reservations = [
                stack[0] for key, stack in state["reservations"].items() if key != thread_key
            ]
            total = sum(
                counts[0] for counts in (state["used"], state["unused"], *other_reservations)
            )
            check_shot_limit(self.max_shots, total + shots)


def check_shot_limit(max_shots: int | None, shots: int) -> None:
    """Raises ValueError if `shots` exceeds `max_shots`. None means no limit."""
    if max_shots is not None and shots > max_shots:
        raise ValueError(
            f"This run needs {shots:,} shots or more, but the cap is max_shots={max_shots:,}. "
            "Request fewer shots or increase max_shots (--max-shots). A dry run (--dry-run) gives "
            "the total."
        )


def get_points_per_call(shots: int) -> int:
    """Returns how many sweep points an estimate passes to one call of `run_sweep`."""
    return min(MAX_POINTS_PER_CALL, MAX_BLOCKS_PER_CALL * (MAX_SHOTS_PER_BLOCK // shots)) or 1


def estimate_sweep_usage(
    template: ParameterizedCircuit, point_count: int, shots: int, limits: JobLimits | None = None
) -> Usage:
    """Returns the usage of `point_count` rows of one circuit, split by `get_points_per_call`."""
    return sum(
        (
            estimate_call_usage(template.circuit, size, shots, limits) * call_count
            for size, call_count in _count_chunks(point_count, get_points_per_call(shots))
        ),
        Usage(),
    )


def estimate_call_usage(
    circuit: cirq.FrozenCircuit, point_count: int, shots: int, limits: JobLimits | None = None
) -> Usage:
    """Returns the usage of one call of `run_sweep` with `shots` shots per point."""
    limits = limits or DEFAULT_JOB_LIMITS
    total = Usage(point_count * shots, point_count, 1)
    chunks = _count_chunks(point_count, limits.get_points_per_job(circuit, shots))
    for job_shots in limits.split_repetitions(circuit, shots):
        for size, job_count in chunks:
            seconds = estimate_job_seconds(circuit, size, job_shots)
            total += Usage(device_seconds=seconds, jobs=1) * job_count
    return total


def _draw_on_reservations(state: dict[str, Any], usage: Usage) -> None:
    if stack := state["reservations"].get(_get_thread_key()):
        stack[:] = [Usage(*counts).compute_excess(usage).counts for counts in stack]


def _count_chunks(total: int, chunk_size: int) -> list[tuple[int, int]]:
    """Returns (size, count) for the full chunks of `total`, and for the remainder."""
    full_count, remainder = divmod(total, chunk_size)
    return [chunk for chunk in ((chunk_size, full_count), (remainder, 1)) if all(chunk)]


def _get_thread_key() -> str:
    return f"{os.getpid()}-{threading.get_ident()}"
