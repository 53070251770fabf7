"""`Backend`: the one resolver of sampler names and of the default device and noise."""

import contextlib
import copy
import dataclasses
import os
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, get_args

import cirq

from gqsim_cirq._utils.argument_checks import check_choice, check_integer, check_positive_number
from gqsim_cirq._utils.digest import compute_digest
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.fingerprint import get_job_limits, unwrap_sampler
from gqsim_cirq.backends.jobs import TIMEOUT_SECONDS, JobLimits, ResumableSampler
from gqsim_cirq.backends.qiskit_sampler import QiskitSampler
from gqsim_cirq.backends.quantum_engine.emulator import EngineEmulator
from gqsim_cirq.backends.quantum_engine.emulator_sampler import EmulatorSampler
from gqsim_cirq.backends.quantum_engine.processor_spec import ProcessorSpec
from gqsim_cirq.backends.quantum_engine.sampler import EngineSampler
from gqsim_cirq.backends.recorded_run import RecordedRun
from gqsim_cirq.backends.recording import RecordingSampler
from gqsim_cirq.backends.run_directories import Rerun, RunDirectories
from gqsim_cirq.backends.simulators import GOOGLE_DEVICE_SAMPLERS, SamplerName, make_sampler
from gqsim_cirq.backends.tracking_samplers import DryRun, UsageTrackingSampler
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.devices import Device
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import Model, Similarity

SAMPLERS = (*get_args(SamplerName), "engine", "replay")
DEFAULT_DEVICE = "willow_pink"
DEFAULT_SHOTS = 1000
CALIBRATED_NOISE = "calibrated"
DEFAULT_RECORDING_ROOT = "recordings"
_DEVICE_FILE_NAME = "device.json"
_SECONDS_PER_DAY = 86_400


@dataclasses.dataclass(frozen=True)
class Backend:
    """Where circuits run: a simulator, the Quantum Engine emulator, or a processor.

    Attributes:
        sampler: A name that `make_sampler` accepts, "engine" for a Google processor, "replay" for
            a recording alone, or another vendor's `cirq.Sampler` or a function that returns one.
            Defaults to "engine" if `processor` is set, and to "batch" otherwise.
        device: The device to compile for. On "engine", the live device replaces it, and so does
            the backend of a `QiskitSampler` if it has another name.
        noise: The noise that a simulator adds, or that hardware is expected to have. Defaults to
            "calibrated" for "rehearsal" and for hardware with a calibration.
        noise_scale: The factor that multiplies `noise`.
        processor: The id of a Quantum Engine processor. Only "engine" uses it.
        project: The Google Cloud project of `processor`.
        config: The device configuration: NAME, NAME@RUN or NAME@snapshot:ID.
        record: A recording directory, which is replayed. Without it, simulators do not record, and
            other samplers record each run in a directory under ./recordings.
        rerun: What to do without `record` if stored shots may belong to this run: "replay" them
            and submit the rest, or start a "new" run. By default an interrupted run resumes, and
            an ambiguous case raises `AmbiguousRerunError` before anything is submitted.
        max_shots: The limit on the run's shots, checked before submission.
        max_circuits_per_job: The service's limit on the sweep points of one job.
        max_shots_per_job: The service's limit on the shots of one job, summed over its points.
        timeout: The longest wait for one job, in seconds.
        dry_run: Whether to count usage only, and submit and write nothing.

    Raises:
        TypeError: A setting has the wrong type.
        ValueError: A setting is out of range, or conflicts with another.
    """

    sampler: str | cirq.Sampler | Callable[[], cirq.Sampler] | None = None
    _: dataclasses.KW_ONLY
    device: str | os.PathLike[str] | Device | None = None
    noise: str | os.PathLike[str] | Noise | None = None
    noise_scale: float = 1.0
    processor: str | None = None
    project: str | None = None
    config: str | None = None
    record: str | os.PathLike[str] | None = None
    rerun: Rerun | None = None
    max_shots: int | None = None
    max_circuits_per_job: int | None = None
    max_shots_per_job: int | None = None
    timeout: float = TIMEOUT_SECONDS
    dry_run: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.sampler, str):
            check_choice("sampler", self.sampler, SAMPLERS)
        elif not (isinstance(self.sampler, cirq.Sampler | None) or callable(self.sampler)):
            raise TypeError(
                "sampler must be a name, a cirq.Sampler or a function that returns one, not "
                f"{self.sampler!r}."
            )
        if self.name == "engine" and not self.processor:
            raise ValueError('sampler="engine" requires the id of a processor (--processor).')
        if self.name == "replay" and self.record is None:
            raise ValueError('sampler="replay" requires a recording directory (--record).')
        if self.sampler is None and not self.processor and (self.project or self.config):
            raise ValueError("project and config require the id of a processor (--processor).")
        if self.rerun is not None:
            check_choice("rerun", self.rerun, get_args(Rerun))
        check_positive_number("timeout", self.timeout)
        minimums = {"max_shots": 0, "max_circuits_per_job": 1, "max_shots_per_job": 1}
        for name, minimum in minimums.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_integer(name, value, minimum))

    @property
    def name(self) -> str:
        """One of `SAMPLERS`, or "vendor"."""
        if self.sampler is None:
            return "engine" if self.processor else "batch"
        return self.sampler if isinstance(self.sampler, str) else "vendor"

    @property
    def is_hardware(self) -> bool:
        """Whether shots are paid for."""
        return self.name in ("engine", "vendor")

    @property
    def is_remote(self) -> bool:
        """Whether the sampler is hardware or the emulator, which always record."""
        return self.is_hardware or self.name == "rehearsal"

    @property
    def is_exact(self) -> bool:
        """Whether the sampler gives exact values as well as samples."""
        return self.name == "batch" and self.record is None

    @property
    def default_shots(self) -> int | None:
        """The shots per circuit if none are requested. None means exact values."""
        return None if self.is_exact else DEFAULT_SHOTS

    def with_defaults(self, **defaults: Any) -> Self:
        """Returns a copy in which each setting that is None has its value from `defaults`."""
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        if self.processor:
            unset.pop("sampler", None)
        return dataclasses.replace(self, **unset)

    def load_device(self) -> Device | None:
        """Returns `device`, or the default device if the sampler or the noise needs one."""
        if self.device is None:
            is_required = self.name in GOOGLE_DEVICE_SAMPLERS or self.noise is not None
            return Device.load(DEFAULT_DEVICE) if is_required and self.name != "engine" else None
        return self.device if isinstance(self.device, Device) else Device.load(self.device)

    def load_noise(self) -> Noise | None:
        """Returns `noise`, or the sampler's default noise, multiplied by `noise_scale`."""
        noise = get_default_noise(self.name) if self.noise is None else self.noise
        if noise is None:
            if self.noise_scale != 1 and self._is_simulator:
                raise ValueError(
                    f"noise_scale={self.noise_scale:g} requires noise, such as --noise calibrated."
                )
            return None
        return (noise if isinstance(noise, Noise) else Noise.load(noise)).scaled(self.noise_scale)

    def get_job_limits(self, sampler: cirq.Sampler | None = None) -> JobLimits:
        """Returns the limits of `sampler`, with this backend's settings applied."""
        settings = {"max_circuits": self.max_circuits_per_job, "max_shots": self.max_shots_per_job}
        changes: dict[str, Any] = {name: value for name, value in settings.items() if value}
        return dataclasses.replace(get_job_limits(sampler), **changes)

    def open(
        self,
        *,
        seed: int | None = None,
        request: Sequence[Any] | None = None,
        run_directory: str | os.PathLike[str] | None = None,
        version_1_key: str | None = None,
    ) -> Session:
        """Creates the device and the sampler for one run.

        Args:
            seed: The seed of a simulator or the emulator.
            request: The arguments of `SamplerAdapter.identify_request`, or () to leave that to a
                later call. `seed` is part of the run's identity only if this is None.
            run_directory: A directory that the caller derived from the request, in place of
                `record`. It is replayed, but a run that diverges from it stops, subject to `rerun`.
            version_1_key: The text from which release 0.3.0 derived the default directory of
                `request`.

        Returns:
            The session. Use it in a `with` block, which marks the end of the run.

        Raises:
            TypeError: `sampler` is a function that does not return a `cirq.Sampler`.
            ValueError: The device or the noise is unknown or does not suit the sampler, the
                directory has another source, or `rerun="new"` is combined with a named directory.
            OSError: The service or the recording cannot be accessed.
        """
        device, noise = self.load_device(), self.load_noise()
        innermost = sampler = self._create_sampler(device, noise, seed)
        if isinstance(sampler, QiskitSampler) and sampler.device is not None:
            is_on_backend = device is not None and device.name == sampler.device.name
            device = device if is_on_backend else sampler.device
        limits = self.get_job_limits(sampler)
        is_recorded = self.record is not None or self.is_remote
        if is_recorded:
            directory = run_directory or self.record
            if directory is not None and self.rerun == "new":
                raise ValueError(
                    f'rerun="new" applies to default directories, but {directory} is given. For '
                    "new shots, use another directory."
                )
            identifying_seed = seed if request is None else None
            accepts_new_sweeps = self.record and not run_directory and self.rerun is None
            sampler = RecordingSampler(
                sampler,
                self._get_run_directories(innermost, identifying_seed, version_1_key)
                if directory is None
                else directory,
                limits=limits,
                stop_on_divergence=None if accepts_new_sweeps else self.rerun != "replay",
            )
        if self.dry_run:
            sampler = DryRun(sampler, max_shots=self.max_shots, limits=limits)
            if isinstance(innermost, ResumableSampler) and not self._is_offline:
                sampler.validate_circuit = innermost.validate_circuit
        elif is_recorded or self.max_shots is not None:
            sampler = UsageTrackingSampler(sampler, max_shots=self.max_shots, limits=limits)
        adapter = SamplerAdapter(sampler)
        if request:
            adapter.identify_request(*request)
        if adapter.recorder is not None:
            device = self._pin_device(adapter.recorder.run_state, innermost, device)
            if isinstance(innermost, EngineSampler):
                sampler.device = device
        if noise is None and not self._is_simulator and device and device.calibration:
            noise = Noise.load(CALIBRATED_NOISE).scaled(self.noise_scale)
        return Session(device, noise, sampler, adapter.recorder)

    @property
    def _is_simulator(self) -> bool:
        return not self.is_remote and self.name != "replay"

    @property
    def _is_offline(self) -> bool:
        """Whether this is a dry run for a processor that must not contact the service."""
        return self.dry_run and self.name == "engine" and self.device is not None

    def _create_sampler(self, device: Device | None, noise: Noise | None, seed: int | None) -> Any:
        options: dict[str, Any] = {"config": self.config, "timeout": self.timeout}
        if self.name == "replay":
            return None
        if self.name == "engine":
            return EngineSampler(str(self.processor), project=self.project, **options)
        if self.name == "vendor":
            sampler: Any = self.sampler() if callable(self.sampler) else self.sampler
            if not isinstance(sampler, cirq.Sampler):
                raise TypeError(f"sampler must return a cirq.Sampler, not {sampler!r}.")
            if isinstance(sampler, QiskitSampler) and self.timeout != TIMEOUT_SECONDS:
                sampler = copy.copy(sampler)
                sampler.timeout = self.timeout
            return sampler
        if self.name == "rehearsal" and device is not None and device.google is not None:
            return EmulatorSampler(EngineEmulator(device, noise, seed=seed), **options)
        return make_sampler(self.name, noise=noise, device=device, seed=seed)  # type: ignore[arg-type]

    def _get_run_directories(
        self, sampler: cirq.Sampler, seed: int | None, version_1_key: str | None
    ) -> RunDirectories:
        def get_directory(key: str) -> Path:
            name = self.processor if self.name == "engine" else self.name
            return Path(
                DEFAULT_RECORDING_ROOT, f"{name}-{compute_digest(key.encode(), 8)}"
            ).absolute()

        adapter = SamplerAdapter(sampler)
        return RunDirectories(
            get_directory(adapter.fingerprint),
            seed,
            self.rerun,
            adapter.identifies_target,
            None if version_1_key is None else get_directory(version_1_key),
        )

    def _pin_device(
        self, run: RecordedRun, sampler: cirq.Sampler | None, device: Device | None
    ) -> Device | None:
        """Returns the device stored with the run, after storing the live one if there is none.

        A newer calibration would move the circuit to other qubits, whose results are not stored.
        """
        spec = run.load(_DEVICE_FILE_NAME, ProcessorSpec.from_json_dict)
        if spec is None:
            if self._is_offline or not isinstance(sampler, EngineSampler):
                return device
            spec = run.load_or_store(
                _DEVICE_FILE_NAME,
                lambda: sampler.get_spec().to_json_dict(),
                ProcessorSpec.from_json_dict,
            )
        elif (
            self.name == "engine"
            and time.time() - spec.metrics.timestamp_ms / 1000 > _SECONDS_PER_DAY
        ):
            warnings.warn(
                "Compiling for the calibration stored with an earlier run, which is over a day "
                'old. To use the current one, pass rerun="new" (--rerun new), or record in a new '
                "directory.",
                stacklevel=3,
            )
        if isinstance(sampler, EngineSampler):
            sampler.pin_spec(spec)
        return spec.device


def get_default_noise(sampler_name: str) -> str | None:
    """Returns the name of the noise that a sampler simulates or expects if none is given."""
    return CALIBRATED_NOISE if sampler_name in ("engine", "rehearsal") else None


def open_session(
    sampler: str | cirq.Sampler | Backend | None,
    *,
    device: str | os.PathLike[str] | Device | None = None,
    noise: str | os.PathLike[str] | Noise | None = None,
    seed: int | None = None,
    request: Sequence[Any] | None = None,
) -> Session:
    """Opens the session for an estimator's `sampler`, `device` and `noise` parameters.

    Args:
        sampler: A name or a `Backend`, which is opened, or a `cirq.Sampler`, which is used as is.
        device: The device to compile for. For a `cirq.Sampler`, defaults to its own, if any.
        noise: The noise of a named sampler.
        seed: As in `Backend.open`.
        request: As in `Backend.open`.

    Returns:
        The session, to use in a `with` block.

    Raises:
        ValueError: `sampler` is a `cirq.Sampler` and `noise` is not None.
    """
    if not isinstance(sampler, cirq.Sampler):
        backend = sampler if isinstance(sampler, Backend) else Backend(sampler)
        # An unseeded estimator passes a random `seed`, which must not identify the run.
        backend = backend.with_defaults(device=device, noise=noise)
        return backend.open(seed=seed, request=request or ())
    if noise is not None:
        raise ValueError(
            f"noise={noise!r} requires a sampler name, because a cirq.Sampler has its own noise. "
            "To build one with noise, use gq.make_sampler(name, noise=..., device=...)."
        )
    adapter = SamplerAdapter(sampler)
    if request is not None:
        adapter.identify_request(*request)
    return Session(Backend(device=device).load_device() or adapter.device, None, sampler)


@dataclasses.dataclass(frozen=True)
class Session:
    """An open `Backend`. Leaving its `with` block ends the run and stops the emulator's server.

    Attributes:
        device: The device to compile for, or None to run the logical circuit.
        noise: The noise that the sampler adds, or is expected to have.
        sampler: The sampler, with recording and usage tracking if the backend has them.
        recorder: The recording layer of `sampler`, or None. In a dry run it is a read-only copy.
    """

    device: Device | None
    noise: Noise | None
    sampler: cirq.Sampler
    recorder: RecordingSampler | None = dataclasses.field(default=None, repr=False)
    _exit_stack: contextlib.ExitStack = dataclasses.field(
        default_factory=contextlib.ExitStack, init=False, repr=False, compare=False
    )

    def __enter__(self) -> Self:
        if self.recorder is not None:
            if isinstance(emulator := unwrap_sampler(self.sampler)[-1], EmulatorSampler):
                self._exit_stack.callback(emulator.close)
            self._exit_stack.enter_context(self.recorder.run_state.track_progress())
        return self

    def __exit__(self, *error_info: Any) -> None:
        self._exit_stack.__exit__(*error_info)

    def compile(self, similarity: Similarity, **options: Any) -> Model:
        """Compiles `similarity` for `device`, or returns the circuit stored with the run.

        Args:
            similarity: The model. It is returned unchanged if `device` is None.
            options: Keyword arguments of `compile_for`.

        Returns:
            The model to pass to estimates with `sampler`.

        Raises:
            ValueError: As in `compile_for`.
        """
        if self.device is None:
            return similarity
        return SamplerAdapter(self.sampler).compile_model(similarity, self.device, **options)

    @property
    def usage(self) -> Usage | None:
        """The usage so far, or None for a simulator with no recording and no `max_shots`."""
        return self.sampler.usage if isinstance(self.sampler, UsageTrackingSampler) else None

    def summary(self) -> str:
        """Returns the run's usage and recording directory as text."""
        is_dry_run = isinstance(self.sampler, DryRun)
        lines = []
        if is_dry_run:
            lines.append(f"Dry run: {self.sampler}.")
        elif self.usage is not None:
            lines.append(f"Used {self.usage}.")
        if (recorder := self.recorder) and recorder.directory:
            if recorder.replayed_shots:
                lines.append(
                    f"Of those shots, {recorder.replayed_shots:,} are replayed from "
                    f"{recorder.directory}."
                )
            elif not is_dry_run:
                lines.append(f"The raw results are in {recorder.directory}.")
            if is_dry_run and recorder.run_state.conflict:
                lines.append(f"The real run would stop: {recorder.run_state.conflict}")
        return "\n".join(lines)
