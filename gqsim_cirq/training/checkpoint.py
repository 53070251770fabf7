"""Checkpoints: the result of each sampler call of a training, which a rerun replays.

Optimizers are deterministic, so a replay restores the state of any optimizer, including SciPy's
and a user's, without storing that state.
"""

import collections
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pydantic_core

from gqsim_cirq._utils.file_formats import FileFormat
from gqsim_cirq._utils.json_lines import JsonLinesFile
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.training.fingerprints import (
    are_checksums_close,
    are_fingerprints_close,
    compute_checksums,
)

CHECKPOINT_FORMAT = FileFormat("gqsim-checkpoint", 1)
SUBSPACE_GRADIENT_HINT = (
    'The stored run used optimizer="subspace-gradient" (gq.optimizers.SubspaceGradient), which '
    'release 0.3.0 calls "cobyla" and uses by default.'
)


class Checkpoint:
    """Replays the stored calls in order, then makes new calls and appends their results.

    Attributes:
        weights: The latest reported weights, which are stored with each call.
        is_replaying: Whether stored calls remain.
    """

    def __init__(
        self,
        file: JsonLinesFile,
        records: Iterator[dict[str, Any] | None],
        append_record: Callable[[Mapping[str, Any]], None],
        adapter: SamplerAdapter,
    ) -> None:
        self._path, self._records, self._append_record = file.path, records, append_record
        self._adapter = adapter
        self.weights = np.zeros(0)
        self._read_next_record()

    def get_next_point(self, default: np.ndarray | None = None) -> np.ndarray | None:
        """Returns the `point` of the next stored call, or `default` if it has no such key."""
        point = self._next_record.get("point", default)
        return None if point is None else np.array(point, float)

    def replay_or_call(
        self,
        inputs: Sequence[np.ndarray],
        call: Callable[[], np.ndarray],
        point: np.ndarray | None = None,
    ) -> np.ndarray:
        """Returns the result of `call`, from the file if it is stored.

        Args:
            inputs: The arrays that determine the circuits of the call.
            call: The function that runs the circuits.
            point: The weights to store for `get_next_point`, if the optimizer needs them to resume.
        """
        input_checksums = compute_checksums(inputs)
        if self.is_replaying:
            return self._replay(input_checksums)
        result = call()
        record = {
            "asked": input_checksums,
            "found": result,
            "random": [generator.state for generator in self._adapter.bit_generators],
            "weights": self.weights,
            "point": point,
            "recording": self._adapter.recording_position,
        }
        self._append_record(pydantic_core.to_jsonable_python(record, fallback=np.ndarray.tolist))
        return result

    def _replay(self, input_checksums: list[float]) -> np.ndarray:
        record = self._next_record
        try:
            inputs_match = are_checksums_close(record["asked"], input_checksums)
            result = np.array(record["found"], float)
            generators = self._adapter.bit_generators
            for generator, state in zip(generators, record["random"], strict=False):
                generator.state = state
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"checkpoint={self._path} has a corrupt record ({error!r}). Use a new path."
            ) from None
        if not inputs_match:
            raise ValueError(
                f"This run requests other circuits than checkpoint={self._path} stores. Resume "
                "with the same initial_weights, optimizer and release, or use a new path with "
                "initial_weights=gq.checkpoint_weights(path)."
            )
        self._adapter.seek_recording(record.get("recording"))
        self._read_next_record()
        return result

    def _read_next_record(self) -> None:
        self._next_record: dict[str, Any] = {}
        self.is_replaying = False
        for record in self._records:
            self._next_record, self.is_replaying = record or {}, True
            break


@contextlib.contextmanager
def open_checkpoint(
    path: str | os.PathLike[str], header: dict[str, Any], adapter: SamplerAdapter
) -> Iterator[Checkpoint]:
    """Locks and opens the checkpoint, creating it with `header` if it is missing or empty.

    Raises:
        ValueError: Another process has the lock, or the file belongs to another run. The file is
            not modified.
    """
    file = JsonLinesFile(Path(path), CHECKPOINT_FORMAT)
    file.path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # The operating system releases the lock when its process ends, so it is never stale.
        lock = filelock.FileLock(f"{path}.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"Another run is using checkpoint={path}. Use a new path.") from None
    with lock:
        if not _has_content(file.path):
            file.create(header)
        stored_header = file.read_header()
        if changed_keys := _find_changed_keys(stored_header, header):
            hint = "Repeat that run's arguments to resume it, or use a new path."
            is_subspace_gradient = str(stored_header.get("optimizer")).startswith("Cobyla(")
            if "optimizer" in changed_keys and is_subspace_gradient:
                hint += f" {SUBSPACE_GRADIENT_HINT}"
            raise ValueError(
                f"checkpoint={path} belongs to a run that differs in: {', '.join(changed_keys)}. "
                f"{hint}"
            )
        with (
            file.open_for_append() as append_record,
            contextlib.closing(file.read_records()) as records,
        ):
            yield Checkpoint(file, records, append_record, adapter)


def checkpoint_weights(path: str | os.PathLike[str]) -> np.ndarray:
    """Reads the latest weights from a checkpoint, which a running training may still be writing.

    Args:
        path: The `checkpoint` argument of `train`.

    Returns:
        The weights, with shape (num_weights,).

    Raises:
        ValueError: `path` is not a checkpoint, has no complete record, or its last is corrupt.
    """
    file = JsonLinesFile(Path(path), CHECKPOINT_FORMAT)
    file.read_header()
    last_records: Any = collections.deque(file.read_records(), maxlen=1)
    try:
        return np.array(last_records[0]["weights"], float)
    except IndexError, ValueError, KeyError, TypeError:
        raise ValueError(
            f"The checkpoint at path={path} has no weights: it has no records, or is corrupt."
        ) from None


def read_checkpoint_seed(path: str | os.PathLike[str]) -> int | None:
    """Returns the seed in the checkpoint's header, or None if the file is missing or empty."""
    if not _has_content(Path(path)):
        return None
    return JsonLinesFile(Path(path), CHECKPOINT_FORMAT).read_header().get("seed")


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _find_changed_keys(stored_header: dict[str, Any], header: dict[str, Any]) -> list[str]:
    """Compares a setting by its fingerprint if both headers have one, and otherwise exactly."""
    stored_fingerprints = stored_header.get("fingerprints", {})
    ignored_keys = {"fingerprints", "circuit"}
    if not stored_fingerprints and header["shots"] is not None:
        # Release 0.3.0 stored only exact digests, but each call's checksums cover its features.
        ignored_keys |= {"pairs", "validation"}
    is_equal = {
        key: stored_header.get(key) == header[key] for key in header if key not in ignored_keys
    }
    for key, fingerprint in header["fingerprints"].items():
        if stored_fingerprint := stored_fingerprints.get(key):
            is_equal[key] = are_fingerprints_close(stored_fingerprint, fingerprint)
    return [key for key in is_equal if not is_equal[key]]
