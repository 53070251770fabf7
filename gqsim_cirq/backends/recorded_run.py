"""`RecordedRun`: the directory of one run, and the run's position among its stored sweeps."""

import contextlib
import contextvars
import copy
import dataclasses
import itertools
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import cirq
import filelock

from gqsim_cirq._utils.digest import compute_json_digest
from gqsim_cirq.backends.jobs import Job
from gqsim_cirq.backends.recording_store import RecordingStore, StoredSweep, wrap_read_errors
from gqsim_cirq.backends.run_directories import (
    AmbiguousRerunError,
    RunDirectories,
    RunInfo,
    Selection,
    create_progress_lock,
)
from gqsim_cirq.backends.run_request import RunRequest
from gqsim_cirq.backends.shared_state import SharedState
from gqsim_cirq.backends.sweep_matching import has_equivalent_circuit, have_equivalent_angles

_REPLAY_HINT = (
    'To use the stored shots and submit only the rest, pass rerun="replay" (--rerun replay).'
)
_NEW_RUN_HINT = 'To submit all shots again, pass rerun="new" (--rerun new).'
_NEW_DIRECTORY_HINT = "To submit all shots again, use another output directory."
_VERSION_1_HINT = (
    "Release 0.3.0 recorded them, and the estimators' defaults, the default optimizer and some "
    "compiled circuits have changed since. If this is the same program, replay or finish it with "
    "release 0.3.0, which cannot read a directory once this release adds a job to it."
)
_sweep_inputs: contextvars.ContextVar[tuple[object, RunRequest] | None] = contextvars.ContextVar(
    "sweep_inputs", default=None
)


class RecordedRun:
    """The state of one run, which its pickled and forked copies share.

    Args:
        source: The sampler's fingerprint.
        location: The directory, or the default directories to choose from by request.
        target: The processor or simulator of a vendor's sampler, or "" if it is unknown.
        stop_on_divergence: Whether to raise if a new sweep takes the position of a stored one.
            None raises only if the stored one is of format version 1.
        is_read_only: Whether to write nothing.

    Attributes:
        position: The name of the last sweep that this copy ran.
    """

    def __init__(
        self,
        source: str,
        location: Path | RunDirectories,
        *,
        target: str = "",
        stop_on_divergence: bool | None = None,
        is_read_only: bool = False,
    ) -> None:
        self.source, self.target, self.is_read_only = source, target, is_read_only
        self.position: str | None = None
        self._stop_on_divergence, self._is_dry_run = stop_on_divergence, False
        # The process that set `position`, or None. In any other, the position is unknown.
        self._position_pid: int | None = os.getpid()
        self._defaults = location if isinstance(location, RunDirectories) else None
        self._state = SharedState(
            directory=None if self._defaults else str(location),
            conflict=None,  # Why the run must stop at its first sweep.
            is_shared=False,
            has_started=False,
            depth=0,  # The number of open `track_progress` blocks.
            seed=secrets.randbits(63),
            seed_counts={},
            used_sweeps={},
            replayed_shots=0,
        )
        self._unwritten_files: dict[str, Any] = {}
        self._stores: dict[str, RecordingStore] = {}
        self._first_request: RunRequest | None = None
        self._last_inputs: tuple[Any, ...] = ()
        self._local_depth = 0
        self._progress_lock: filelock.BaseFileLock | None = None
        if store := self.store:
            store.check_source(source, target)

    def __getstate__(self) -> dict[str, Any]:
        process_state = {"_progress_lock": None, "_local_depth": 0, "_last_inputs": ()}
        # Copies start in any order, so each one identifies the run by its own first request.
        return vars(self) | process_state | {"_first_request": None, "_position_pid": None}

    def create_dry_run(self) -> Self:
        """Returns an independent, read-only copy that reports a conflict instead of raising it."""
        run = copy.copy(self)
        with self._state.lock() as state:
            run._state = SharedState(**copy.deepcopy(state))
        run._unwritten_files, run._stores = dict(self._unwritten_files), {}
        run._first_request, run._position_pid = self._first_request, self._position_pid
        run.is_read_only = run._is_dry_run = True
        return run

    @property
    def store(self) -> RecordingStore | None:
        """The run's files, or None while it has no directory."""
        if (directory := self._state["directory"]) is None:
            return None
        return self._stores.setdefault(directory, RecordingStore(directory))

    @property
    def conflict(self) -> str | None:
        """The message of the `AmbiguousRerunError` that the next sweep raises, if any."""
        return self._state["conflict"]

    @property
    def replayed_shots(self) -> int:
        return self._state["replayed_shots"]

    def add_replayed_shots(self, shots: int) -> None:
        with self._state.lock() as state:
            state["replayed_shots"] += shots

    def identify_request(self, *inputs: Any) -> None:
        """Implements `SamplerAdapter.identify_request`."""
        self._last_inputs = inputs
        if self._defaults is None or self._first_request is not None:
            return
        self._first_request = RunRequest.from_inputs(self._defaults.seed, *inputs)
        with self._state.lock() as state:
            if state["directory"] is None:
                self._apply_selection(state, self._defaults.select(self._first_request))

    @contextlib.contextmanager
    def declare_sweep_inputs(self, inputs: RunRequest) -> Iterator[None]:
        """States which inputs gave the angles of the sweep in the block.

        Near a degenerate two-qubit block, 1 ulp in the inputs changes the compiled angles by 1e-4
        or more, in a way that cancels between gates. The inputs then still identify the sweep.
        """
        token = _sweep_inputs.set((self, inputs))
        try:
            yield
        finally:
            _sweep_inputs.reset(token)

    @property
    def sweep_inputs(self) -> RunRequest | None:
        declaration = _sweep_inputs.get()
        return declaration[1] if declaration and declaration[0] is self else None

    def has_version_1_sweep(
        self, get_circuit: Callable[[], cirq.FrozenCircuit], point_count: int
    ) -> bool:
        """Implements `SamplerAdapter.has_version_1_sweep`."""
        stores = [self.store]
        if self._defaults is not None and (shared := self._defaults.find_shared_store()):
            stores.append(self._stores.setdefault(str(shared.directory), shared))
        return any(
            has_equivalent_circuit(get_circuit(), sweep.circuit, store.read_circuit)
            for store in filter(None, stores)
            for sweep in store.sweeps.values()
            if sweep.is_version_1 and sweep.shape[0] == point_count
        )

    def draw_seed(self) -> int:
        """Returns a seed that differs for each call, and is the same in a rerun."""
        run_seed = self.load_or_store(
            "seed.json", lambda: {"seed": self._state["seed"]}, lambda fields: int(fields["seed"])
        )
        # Keyed by the request, so that it does not depend on the order of parallel callers.
        key = RunRequest.from_inputs(*self._last_inputs).rounded_digest
        with self._state.lock() as state:
            count = state["seed_counts"][key] = state["seed_counts"].get(key, 0) + 1
        return int(compute_json_digest([run_seed, key, count], 8), 16)

    def load[T](self, relative_path: str, decode: Callable[[Any], T]) -> T | None:
        """Returns the decoded content of a JSON file of the run, or None if there is none."""
        store = self.store
        if store is None and self._defaults is not None:
            is_unknown = self._first_request is None or self._defaults.find_shared_store()
            store = self._defaults.find_resumable_store() if is_unknown else None
        content = store.read_json(relative_path) if store else None
        if content is None and (content := self._unwritten_files.get(relative_path)) is None:
            return None
        if self.store is None:
            self._unwritten_files[relative_path] = content
        with wrap_read_errors(Path(store.directory if store else "", relative_path)):
            return decode(content)

    def load_or_store[T](
        self, relative_path: str, create: Callable[[], Any], decode: Callable[[Any], T]
    ) -> T:
        """Like `load`, but first stores the result of `create` if there is no such file."""
        while (value := self.load(relative_path, decode)) is None:
            self._unwritten_files[relative_path] = create()
            if (store := self.store) and not (self.is_read_only or self.conflict):
                with store.lock_for_writing(self.source, self.target):
                    self._write_files(store)
        return value

    def seek(self, position: str | None) -> None:
        """Marks `position` and the sweeps before it as used."""
        sweeps = store.sweeps if (store := self.store) else {}
        if position in sweeps:
            name: str | None = position
            with self._state.lock() as state:
                while name in sweeps and name not in state["used_sweeps"]:
                    state["used_sweeps"][name] = True
                    name = sweeps[name].previous
            self.position = position
        else:
            self._position_pid = None

    @contextlib.contextmanager
    def track_progress(self) -> Iterator[None]:
        """Marks the run as finished when the outermost such block ends without an error."""
        self._change_depth(1)
        try:
            yield
            with self._state.lock() as state:
                is_finished = state["depth"] == 1 and state["has_started"]
            if is_finished and not self.conflict:
                self._update_info(status="finished")
        finally:
            self._change_depth(-1)

    @contextlib.contextmanager
    def open_sweep(self, sweep: Job) -> Iterator[Job]:
        """Locks the directory, and yields `sweep` under the name of its stored or new sweep.

        Args:
            sweep: The whole sweep, with its digest as `call_id`.

        Raises:
            AmbiguousRerunError: Stored shots may belong to this run, and it cannot replay them.
        """
        self._choose_directory(sweep)
        self._raise_conflict()
        store = self.store
        with contextlib.ExitStack() as stack:
            if store and not self.is_read_only:
                stack.enter_context(store.lock_for_writing(self.source, self.target))
                self._start_run(store)
            name = self._find_sweep(store, sweep) if store else None
            if name is None:
                name = self._get_unused_name(sweep)
                self._check_divergence(store)
            yield dataclasses.replace(sweep, call_id=name)
            # Only on success, so that a retry after an error continues the same sweep.
            with self._state.lock() as state:
                state["used_sweeps"][name] = True
            self.position, self._position_pid = name, os.getpid()

    def _choose_directory(self, sweep: Job) -> None:
        if self._defaults is None:
            return
        if self._first_request is None:
            circuit_text = None if sweep.symbols else sweep.call_id
            gate_counts = list(map(len, sweep.circuit))
            self.identify_request("run_sweep", circuit_text, gate_counts, sweep.angles, sweep.shots)
        shared_store = None if self.store else self._defaults.find_shared_store()
        conflict = None
        if shared_store and not self._find_sweep(shared_store, sweep):
            if self._stop_on_divergence and any(
                stored.is_version_1 for stored in shared_store.sweeps.values()
            ):
                conflict = (
                    f"{shared_store.directory} has shots from this sampler, but not this run's "
                    f"first sweep. {_VERSION_1_HINT} For a new run, move that directory or pass "
                    'rerun="new" (--rerun new).'
                )
            shared_store = None
        with self._state.lock() as state:
            if state["directory"] is None and conflict:
                state["conflict"] = conflict
                return
            if state["directory"] is None and shared_store:
                self._apply_selection(state, self._defaults.select_shared(shared_store))
                state["is_shared"] = True
            if state["directory"] is None and not self.is_read_only:
                state["directory"] = str(self._defaults.create_directory())

    def _apply_selection(self, state: dict[str, Any], selection: Selection | None) -> None:
        if selection is not None:
            state["directory"] = str(selection.directory)
            if selection.conflict:
                state["conflict"] = f"{selection.conflict} {_REPLAY_HINT} {_NEW_RUN_HINT}"

    def _raise_conflict(self) -> None:
        if (conflict := self.conflict) and not self._is_dry_run:
            raise AmbiguousRerunError(conflict)

    def _start_run(self, store: RecordingStore) -> None:
        self._write_files(store)
        if self._defaults and self._progress_lock is None:
            self._progress_lock = create_progress_lock(store)
            # Another copy of this run may hold the lock already.
            with store.wrap_write_errors(), contextlib.suppress(filelock.Timeout):
                self._progress_lock.acquire()
            self._update_info(status="running")
        with self._state.lock() as state:
            state["has_started"] = True

    def _write_files(self, store: RecordingStore) -> None:
        for relative_path, content in self._unwritten_files.items():
            if not store.has_files(relative_path):
                store.write_json(relative_path, content)
        self._unwritten_files.clear()

    def _update_info(self, **changes: Any) -> None:
        if self._defaults is None or self.is_read_only or (store := self.store) is None:
            return
        info = RunInfo.read(store) or RunInfo(
            is_new=self._defaults.rerun == "new", is_shared=self._state["is_shared"]
        )
        if self._first_request and not info.has_request(self._first_request):
            info.requests.append(self._first_request)
        dataclasses.replace(info, **changes).write(store)

    def _change_depth(self, change: int) -> None:
        with self._state.lock() as state:
            state["depth"] += change
            self._local_depth += change
        if not self._local_depth and self._progress_lock is not None:
            self._progress_lock.release()
            self._progress_lock = None

    def _find_sweep(self, store: RecordingStore, sweep: Job) -> str | None:
        """Returns the name of the oldest unused stored sweep that matches `sweep`."""
        used_sweeps = self._state["used_sweeps"]
        for name, stored in store.sweeps.items():
            if name not in used_sweeps and self._matches_sweep(store, name, stored, sweep):
                return name
        # An unfinished version 1 sweep, or one that another process has begun, matches by name.
        name = self._get_unused_name(sweep)
        return name if store.has_sweep(name) else None

    def _matches_sweep(
        self, store: RecordingStore, name: str, stored: StoredSweep, sweep: Job
    ) -> bool:
        if (stored.shots, tuple(stored.shape)) != (sweep.shots, sweep.angles.shape):
            return False
        if name.rpartition("-")[0] == sweep.call_id:
            return True
        inputs = self.sweep_inputs
        if inputs and stored.inputs and inputs.digest == stored.inputs.digest:
            return inputs.matches(stored.inputs) and has_equivalent_circuit(
                sweep.circuit, stored.circuit, store.read_circuit
            )
        # A version 1 sweep has no inputs to identify the points at which rounding changes gates.
        compare_states = stored.is_version_1 and inputs is not None
        return (
            have_equivalent_angles(
                sweep, store.read_first_angles(name), compare_states=compare_states
            )
            and has_equivalent_circuit(sweep.circuit, stored.circuit, store.read_circuit)
            and have_equivalent_angles(
                sweep, store.read_angles(name), compare_states=compare_states
            )
        )

    def _get_unused_name(self, sweep: Job) -> str:
        used_sweeps = self._state["used_sweeps"]
        names = (f"{sweep.call_id}-{count}" for count in itertools.count())
        return next(name for name in names if name not in used_sweeps)

    def _check_divergence(self, store: RecordingStore | None) -> None:
        """Stops the run if the recording continues from `position` with another sweep."""
        # Parallel copies start in any order, so a copy's first sweep has no known position.
        is_position_unknown = self._position_pid != os.getpid()
        if store is None or self._stop_on_divergence is False or self.conflict:
            return
        used_sweeps = self._state["used_sweeps"]
        unused = {name: sweep for name, sweep in store.sweeps.items() if name not in used_sweeps}
        if is_position_unknown:
            candidates = list(unused.values())
        else:
            candidates = [sweep for sweep in unused.values() if sweep.previous == self.position]
        is_version_1 = all(sweep.is_version_1 for sweep in candidates)
        if not candidates or not (
            is_version_1 or (self._stop_on_divergence and not is_position_unknown)
        ):
            return
        shots = sum(sweep.shots * sweep.shape[0] for sweep in unused.values())
        self._update_info(status="diverged")
        cause = "The data, seed, settings or library versions may have changed."
        replay_hint = _REPLAY_HINT
        if self._stop_on_divergence is None:
            replay_hint += " In RecordingSampler, that is stop_on_divergence=False."
        with self._state.lock() as state:
            state["conflict"] = (
                f"This run diverges from its recording in {store.directory}: it requests a new "
                f"sweep, while stored sweeps of {shots:,} shots were not replayed. "
                f"{_VERSION_1_HINT if is_version_1 else cause} {replay_hint} "
                f"{_NEW_RUN_HINT if self._defaults else _NEW_DIRECTORY_HINT}"
            )
        self._raise_conflict()
