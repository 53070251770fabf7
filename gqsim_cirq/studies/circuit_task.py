"""`CircuitTask`: the settings for the device, the noise and the sampler, which every task has."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, get_args

import cirq
import numpy as np
import pydantic

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq._utils.config import convert_type_errors, list_builtin_configs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.backend import SAMPLERS, Backend, get_default_noise
from gqsim_cirq.backends.tracking_samplers import DryRun
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.fusion import FuseLevel
from gqsim_cirq.devices import Device
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.mitigation.methods import MITIGATIONS
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import Model, Similarity
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.studies import cache
from gqsim_cirq.studies.identity import VENDOR_PREFIX, Purpose
from gqsim_cirq.studies.task import (
    Scale,
    TaskConfig,
    TaskContext,
    create_choice_validator,
    create_count_validator,
)

# Any shot count that every mitigation method accepts, for checking the method against the model.
_PROBE_SHOTS = 1000


def _validate_sampler_name(name: Any) -> Any:
    if not str(name).startswith(VENDOR_PREFIX):
        with convert_type_errors():
            check_choice("sampler", name, [choice for choice in SAMPLERS if choice != "replay"])
    return name


SamplerName = Annotated[str, pydantic.BeforeValidator(_validate_sampler_name)]
MitigationName = Annotated[str, create_choice_validator("mitigation", ("none", *MITIGATIONS))]
list_builtin_noise = functools.partial(list_builtin_configs, "noise")


class CircuitTask(TaskConfig):
    """A task that runs a model on a device, with noise, through a sampler."""

    file_keys: ClassVar = {
        "device": lambda: [*list_builtin_configs("devices"), cache.NO_DEVICE],
        "noise": list_builtin_noise,
    }

    device: str
    fuse: Annotated[FuseLevel, create_choice_validator("fuse", get_args(FuseLevel))]
    copies: Annotated[int | Literal["max"], create_count_validator("max")] | None = None
    dynamical_decoupling: pydantic.StrictBool | None = None
    noise: str
    noise_source: str | None = None
    noise_scale: Scale
    other_sources_scale: Scale | None = None
    mitigation: MitigationName
    sampler: SamplerName
    processor: str | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if "processor" in settings and not {"sampler", "test_sampler"} & settings.keys():
            settings = settings | {"sampler": Backend(processor=settings["processor"]).name}
        if default_noise := get_default_noise(settings.get("sampler", "")):
            settings = {"noise": default_noise} | settings
        samplers = settings.get("sampler"), settings.get("test_sampler")
        if "processor" in settings and "engine" not in samplers and "rehearsal" not in samplers:
            raise ValueError(f'processor = {settings["processor"]!r} requires sampler = "engine".')
        scaling_keys = {"noise_scale", "noise_source"}
        if "test_noise" not in settings:
            scaling_keys.add("test_noise_scale")
        if "noise" not in settings and (keys := sorted(scaling_keys & settings.keys())):
            raise ValueError(f'{keys[0]} requires noise, such as noise = "calibrated".')
        for key, default in {"copies": 1, "dynamical_decoupling": False}.items():
            if settings.get("device") == cache.NO_DEVICE and settings.get(key, default) != default:
                raise ValueError(f'{key} requires a device, such as "willow_pink", not "none".')
        return {**cls.select_defaults(settings), **settings}

    @classmethod
    def select_defaults(cls, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the defaults that apply to the study's `settings`."""
        return cls.defaults

    @property
    def mitigation_name(self) -> str | None:
        """`mitigation` as an argument of `estimate`."""
        return None if self.mitigation == "none" else self.mitigation

    @property
    def uses_vendor(self) -> bool:
        return self.sampler.startswith(VENDOR_PREFIX)

    @property
    def has_remote_sampler(self) -> bool:
        """Whether `sampler` is hardware or the emulator."""
        return self._create_unbound_backend().is_remote

    @property
    def is_remote(self) -> bool:
        """Whether any stage of the task runs on hardware or the emulator."""
        return self.has_remote_sampler

    @property
    def is_noiseless_simulation(self) -> bool:
        """Whether every stage runs on the batch simulator, at any `noise_scale` without noise."""
        return self.sampler == "batch" and self.noise == "noiseless"

    @property
    def is_hardware(self) -> bool:
        return self._create_unbound_backend().is_hardware

    def compute_input_digests(self) -> dict[str, str]:
        digests = {"noise": cache.compute_config_digest("noise", self.noise)}
        if self.device != cache.NO_DEVICE:
            digests["device"] = cache.compute_config_digest("devices", self.device)
        return digests

    def check_circuit(self, similarity: Similarity, shots: int | str, *, is_remote: bool) -> None:
        """Checks that the model, the noise, the sampler and `shots` are compatible.

        If `is_remote`, the simulations of the task's controls are tried on one pair too, because
        they run after the shots are spent.
        """
        if self.is_hardware and (self.noise_scale != 1 or self.noise_source not in (None, "all")):
            raise ValueError(
                f"sampler = {self.sampler!r} is hardware, whose noise cannot be scaled. Remove "
                "noise_scale and noise_source."
            )
        if shots == "exact" and self.sampler != "batch":
            raise ValueError(f"sampler = {self.sampler!r} gives no exact values. Set a shot count.")
        if is_remote:
            _check_simulation_memory(similarity, None)
        model, simulator = self.compile_model(similarity), self.create_simulator()
        simulator.adds_noise(model.template)  # Raises if noise_scale gives a probability above 1.
        if is_remote and not self.is_hardware:
            _check_simulation_memory(model, simulator.noise)
        if self.sampler != "batch" and not self.has_remote_sampler:
            self._create_backend(Backend()).open()
        if self.mitigation != "none":
            self.create_executor(model, simulator, _PROBE_SHOTS).estimate_usage(1)

    def compile_model(self, similarity: Similarity) -> Model:
        """Returns `similarity` compiled for the study's device, from a cache."""
        if (device := cache.load_device(self.device)) is None:
            return similarity
        return self._tile_model(cache.compile_model(similarity, device, **self._compile_options))

    def create_simulator(self, thread_count: int = 1, seed: int | None = None) -> BatchSimulator:
        """Returns a `BatchSimulator` with this task's noise, regardless of `sampler`."""
        noise_model = cache.build_noise_model(self._load_noise(), cache.load_device(self.device))
        return BatchSimulator(noise_model, seed=seed, threads=thread_count)

    @contextlib.contextmanager
    def open_executor(
        self, context: TaskContext, similarity: Similarity, purpose: Purpose, shots: int | str
    ) -> Iterator[Executor]:
        """Opens the task's sampler, with the seed and the recording directory of `purpose`."""
        seed = context.derive_seed(purpose)
        if self.sampler == "batch":
            # A `Backend` would build a new noise model, and so miss the simulator's plan cache.
            simulator = self.create_simulator(context.thread_count, seed)
            yield self.create_executor(self.compile_model(similarity), simulator, shots)
            return
        backend = self._create_backend(context.backend_options)
        directory = context.get_recording_directory(purpose) if backend.is_remote else None
        with backend.open(seed=seed, run_directory=directory) as session:
            model = self._compile_for_sampler(similarity, session.device, session.sampler)
            yield self.create_executor(model, session.sampler, shots)

    def create_dry_run_executor(
        self, context: TaskContext, similarity: Similarity, purpose: Purpose, shots: int | str
    ) -> Executor:
        """Returns an executor with the usage of `open_executor`'s. It submits nothing."""
        options = context.backend_options
        if self.sampler == "engine":
            # The circuit depends on the live device.
            dry_run_options = dataclasses.replace(options, dry_run=True, max_shots=None)
            context = dataclasses.replace(context, backend_options=dry_run_options)
            with self.open_executor(context, similarity, purpose, shots) as executor:
                return executor
        vendor = options.sampler if isinstance(options.sampler, cirq.Sampler) else None
        limits = options.get_job_limits(vendor)
        sampler = self.create_simulator() if self.sampler == "batch" else DryRun(limits=limits)
        return self.create_executor(self.compile_model(similarity), sampler, shots)

    def estimate_pair_usage(
        self,
        context: TaskContext,
        similarity: Similarity,
        purpose: Purpose,
        shots: int | str,
        shape: int | tuple[int, int],
    ) -> Usage:
        """Returns the usage of `shape` separate pairs, or of a matrix. Exact values have none."""
        if shots == "exact":
            return Usage()
        executor = self.create_dry_run_executor(context, similarity, purpose, shots)
        return executor.estimate_usage(shape)

    def create_executor(self, model: Model, sampler: cirq.Sampler, shots: int | str) -> Executor:
        shot_count = None if isinstance(shots, str) else shots
        return Executor(model, sampler, shot_count, self.mitigation_name)

    def _compile_for_sampler(
        self, similarity: Similarity, device: Device | None, sampler: cirq.Sampler
    ) -> Model:
        if device is None:
            return similarity
        adapter = SamplerAdapter(sampler)
        return self._tile_model(
            adapter.compile_model(
                similarity, device, compiler=cache.compile_model, **self._compile_options
            )
        )

    @property
    def _compile_options(self) -> dict[str, Any]:
        # The options are part of a stored circuit's name, so a default is omitted.
        return {"fuse": self.fuse} | (
            {"dynamical_decoupling": True} if self.dynamical_decoupling else {}
        )

    def _tile_model(self, model: CompiledSimilarity) -> Model:
        if self.copies in (None, 1):
            return model
        return cache.tile_model(model, None if self.copies == "max" else self.copies)

    def _load_noise(self) -> Noise:
        source = None if self.noise_source == "all" else self.noise_source
        return cache.load_noise(self.noise, self.noise_scale, source, self.other_sources_scale or 0)

    def _create_unbound_backend(self) -> Backend:
        """Returns a backend with only the sampler. The base class is a placeholder for a vendor."""
        return Backend(cirq.Sampler if self.uses_vendor else self.sampler, processor=self.processor)

    def _create_backend(self, options: Backend) -> Backend:
        return dataclasses.replace(
            options,
            sampler=options.sampler if self.uses_vendor else self.sampler,
            device=None if self.sampler == "engine" else cache.load_device(self.device),
            noise=None if self.is_hardware else self._load_noise(),
            noise_scale=1.0,
            processor=self.processor,
        )


@cache.cache_per_study
def _check_simulation_memory(model: Model, noise_model: cirq.NoiseModel | None) -> None:
    xa, xb = (np.zeros(feature_count) for feature_count in model.similarity.features)
    try:
        Executor(model, BatchSimulator(noise_model)).estimate_pairs(
            model.initial_weights(0), xa, xb
        )
    except MemoryError as error:
        raise MemoryError(
            f"The study compares its results with an exact simulation, which does not fit. {error}"
        ) from error
