"""Mutable state that stays shared between an object and its pickled or forked copies."""

import contextlib
import json
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

_instances: weakref.WeakSet[SharedState] = weakref.WeakSet()


class SharedState:
    """A JSON-serializable dictionary that all processes on one machine can update atomically.

    It is in memory until it is pickled or the process forks, and in a temporary file from then on.
    The file is deleted with the original object; a copy then continues from the last values it saw.
    """

    def __init__(self, **values: Any) -> None:
        self.__setstate__((values, None))

    def __getstate__(self) -> tuple[dict[str, Any], Path | None]:
        self._move_to_file()
        with self.lock() as values:
            return dict(values), self._path

    def __setstate__(self, state: tuple[dict[str, Any], Path | None]) -> None:
        self._values, self._path = state
        self._thread_lock = threading.Lock()
        _instances.add(self)

    def __getitem__(self, key: str) -> Any:
        if self._path is None:
            return self._values[key]
        with self.lock() as values:
            return values[key]

    @contextlib.contextmanager
    def lock(self) -> Iterator[dict[str, Any]]:
        """Yields the dictionary for exclusive reading and writing. Not reentrant."""
        with self._thread_lock:
            if self._path is None or not self._path.exists():
                self._path = None
                yield self._values
                return
            with filelock.FileLock(self._path.with_suffix(".lock")):
                self._values = json.loads(old_text := self._path.read_text())
                yield self._values
                if (new_text := json.dumps(self._values)) != old_text:
                    (temporary_path := self._path.with_suffix(".tmp")).write_text(new_text)
                    temporary_path.replace(self._path)

    def _move_to_file(self) -> None:
        with self.lock() as values:
            if self._path is None:
                path = Path(tempfile.mkdtemp(prefix="gqsim-"), "state.json")
                weakref.finalize(self, _remove_directory, path.parent, os.getpid())
                path.write_text(json.dumps(values))
                self._path = path


def _remove_directory(directory: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        shutil.rmtree(directory, ignore_errors=True)


def _share_instances() -> None:
    for instance in list(_instances):
        instance._move_to_file()


def _reset_thread_locks() -> None:
    for instance in _instances:
        instance._thread_lock = threading.Lock()


if os.name == "posix":
    os.register_at_fork(before=_share_instances, after_in_child=_reset_thread_locks)
