"""Matches a study's tasks with the results and recordings that earlier runs stored."""

import collections
import functools
from collections.abc import Iterable
from pathlib import Path

import cirq

from gqsim_cirq._utils.digest import compute_digest
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.backend import Backend
from gqsim_cirq.backends.quantum_engine.sampler import EngineSampler
from gqsim_cirq.backends.recording_store import FILE_FORMAT as RECORDING_FORMAT
from gqsim_cirq.backends.recording_store import Recording
from gqsim_cirq.studies import identity
from gqsim_cirq.studies.circuit_task import CircuitTask
from gqsim_cirq.studies.grid import Grid, GridPoint
from gqsim_cirq.studies.identity import Purpose
from gqsim_cirq.studies.kinds.train import TrainTask
from gqsim_cirq.studies.log import DIGEST_SUFFIX, Log, RowKey
from gqsim_cirq.studies.task import TaskContext


class TaskResolver:
    """Determines the task ids and training ids of one run.

    A vendor's target and a Google processor's `config` are options of the run, so their `source` is
    added to the grid's ids here. Release 0.3.0 omitted it from the id, and included the test
    settings in the identity of a training. Its ids are used wherever a recording shows that they
    refer to the same work.

    Attributes:
        points: The grid points by task id.
        digests: The digests that each task id was computed from.
    """

    def __init__(self, grid: Grid, log: Log, options: Backend, recording_root: Path) -> None:
        self._kind, self._log = grid.config.kind, log
        self._options, self._recording_root = options, recording_root
        self._vendor = SamplerAdapter(_create_vendor(options)) if options.name == "vendor" else None
        self.points: dict[str, GridPoint] = {}
        self.digests: dict[str, dict[str, str]] = {}
        for task_id, point in grid.points.items():
            digests, source = point.input_digests, self._get_source(point.config)
            if source and not self._is_recorded_from(task_id, source):
                digests = digests | _compute_source_digest(source)
                task_id = identity.compute_task_id(self._kind, point.config.settings, digests)
            self.points[task_id], self.digests[task_id] = point, digests

    def create_context(self, key: RowKey, thread_count: int = 1) -> TaskContext:
        task_id, seed = key
        config = self.points[task_id].config
        is_recorded_training = isinstance(config, TrainTask) and config.has_remote_sampler
        training_id = self._find_training_id(task_id, seed) if is_recorded_training else None
        return TaskContext(
            task_id, seed, thread_count, self._options, self._recording_root, training_id
        )

    def check_target(self, keys: Iterable[RowKey], *, has_explicit_record: bool) -> None:
        """Raises ValueError if stored results for `keys` may be from another vendor target."""
        if (
            self._vendor is None
            or self._vendor.identifies_target
            or self._options.rerun == "replay"
        ):
            return
        for key in keys:
            if not self.points[key[0]].config.uses_vendor:
                continue
            directories = map(self.create_context(key).get_recording_directory, Purpose)
            is_recorded = any(map(_read_source, directories))
            if is_recorded and has_explicit_record:
                continue
            if is_recorded or self._log.is_done(key):
                raise ValueError(
                    f"The output directory has results of the sampler {self._vendor.fingerprint}, "
                    "which does not identify its target, so they may be from another processor or "
                    "simulator. Nothing was submitted. To reuse them, pass --rerun replay, or "
                    'access=gq.Backend(rerun="replay"). For another target, set `sampler.source` '
                    "to its name, or use another output directory."
                )

    def check_changed_models(self, pending_keys: Iterable[RowKey]) -> None:
        """Raises ValueError if resuming a study of release 0.3.0 would submit other models."""
        task_ids = dict.fromkeys(task_id for task_id, _ in pending_keys)
        configs = (self.points[task_id].config for task_id in task_ids)
        if not any(config.is_remote and config.differs_from_version_1 for config in configs):
            return
        if any(header.version == 1 for header in self._log.current_headers):
            location = "The output directory has a study"
        elif self._has_unlogged_version_1_recording():
            location = f"{self._recording_root} has the recordings of a study"
        else:
            return
        raise ValueError(
            f"{location} of release 0.3.0, in which these settings had another meaning, so their "
            "tasks would submit new shots. Nothing was submitted. To resume that study, set "
            'pipeline = "paper", and optimizer = "subspace-gradient" in place of "cobyla" or the '
            'default. For the new tasks, and for mitigation = "auto", data = "iris" or a table '
            "with repeated rows, use another output directory, and another --record if you set one."
        )

    def _has_unlogged_version_1_recording(self) -> bool:
        """Returns whether release 0.3.0 recorded a task that no header of the log lists."""
        logged_ids = {task_id for header in self._log.headers for task_id in header.tasks}
        patterns = (identity.format_recording_name("*", "*", purpose) for purpose in Purpose)
        return any(
            RECORDING_FORMAT.parse_header(path.read_bytes(), path)["version"] == 1
            for pattern in patterns
            for path in self._recording_root.glob(f"{pattern}/recording.json")
            if path.parent.name.partition("-")[0] not in logged_ids
        )

    def _get_source(self, config: CircuitTask) -> str | None:
        """Returns the identity of the task's target, if its settings do not determine that."""
        if config.uses_vendor and self._vendor and self._vendor.identifies_target:
            return self._vendor.fingerprint
        if self._options.config and "engine" in (
            config.sampler,
            config.settings.get("test_sampler"),
        ):
            return EngineSampler(str(config.processor), config=self._options.config).source
        return None

    def _is_recorded_from(self, task_id: str, source: str) -> bool:
        """Returns whether a stage of the task has recordings, all of which are from `source`."""
        patterns = (identity.format_recording_name(task_id, "*", purpose) for purpose in Purpose)
        return any(
            set(map(_read_source, self._recording_root.glob(pattern))) - {None} == {source}
            for pattern in patterns
        )

    def _find_training_id(self, task_id: str, seed: int) -> str:
        """Returns the id of an equal training that is recorded, or else the canonical id."""
        point = self.points[task_id]
        source = self._get_source(point.config) if point.config.is_hardware else None
        key = identity.compute_training_id(self._kind, point.display_settings, point.input_digests)
        candidate_ids = [task_id, *self._logged_ids.get(key, ())]
        # A finished task has a complete recording.
        candidate_ids.sort(key=lambda candidate_id: not self._log.is_done((candidate_id, seed)))
        for candidate_id in candidate_ids:
            name = identity.format_recording_name(candidate_id, seed, Purpose.TRAINING)
            recorded_source = _read_source(self._recording_root / name)
            if recorded_source and source in (None, recorded_source):
                return candidate_id
        digests = point.input_digests | (_compute_source_digest(source) if source else {})
        return identity.compute_training_id(self._kind, point.config.settings, digests)

    @functools.cached_property
    def _logged_ids(self) -> dict[str, list[str]]:
        """The task ids in the log, grouped by the training id of their display settings."""
        groups = collections.defaultdict(list)
        for header in self._log.headers:
            for task_id, task_settings in header.tasks.items():
                settings = header.shared | task_settings
                digests = {
                    name.removesuffix(DIGEST_SUFFIX): value
                    for name, value in settings.items()
                    if name.endswith(DIGEST_SUFFIX)
                }
                groups[identity.compute_training_id(self._kind, settings, digests)].append(task_id)
        return groups


def _compute_source_digest(source: str) -> dict[str, str]:
    return {"sampler": compute_digest(source.encode(), identity.DIGEST_LENGTH)}


def _create_vendor(options: Backend) -> cirq.Sampler:
    return options.sampler() if callable(options.sampler) else options.sampler  # type: ignore[return-value]


def _read_source(directory: Path) -> str | None:
    """Returns the source of the recording in `directory`, or None if it has no results."""
    return Recording(directory).source if any(directory.glob("results/*.npz")) else None
