"""`SamplerAdapter`: the single interface through which higher layers query a sampler."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cirq

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends import compiled_json, fingerprint
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.qiskit_sampler import QiskitSampler
from gqsim_cirq.backends.recording import RecordingSampler
from gqsim_cirq.backends.run_request import RunRequest
from gqsim_cirq.backends.tracking_samplers import DryRun, UsageTrackingSampler
from gqsim_cirq.backends.usage import Usage, UsageTracker
from gqsim_cirq.backends.vendors import is_aqt_sampler, run_adapted_sweep
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.compiler.compiled import CompiledSimilarity, compile_for
from gqsim_cirq.devices import Device
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.simulator.drift import has_drift
from gqsim_cirq.simulator.sampler import BatchSimulator

_NULL_CONTEXT = contextlib.nullcontext()
_compile_cached = functools.lru_cache(maxsize=8)(compile_for)


class SamplerAdapter:
    """The capabilities of a sampler, found through any wrappers. Construction is cheap.

    Args:
        sampler: Any `cirq.Sampler`.

    Attributes:
        sampler: The argument.
        exact_simulator: The simulator for exact values, or None if there are only samples.
        plain_simulator: The simulator whose counts may be drawn from its exact probabilities, or
            None. Report the counts drawn that way with `add_usage`.
        is_dry_run: Whether the results are arbitrary, so must not be checked or stored.

    Raises:
        TypeError: `sampler` is not a `cirq.Sampler`.
    """

    exact_simulator: BatchSimulator | None = None
    plain_simulator: BatchSimulator | None = None
    is_dry_run = False
    _trackers: tuple[UsageTracker, ...] = ()
    _recorder: RecordingSampler | None = None

    def __init__(self, sampler: cirq.Sampler) -> None:
        self.sampler = self._innermost = sampler
        if type(sampler) is BatchSimulator and not has_drift(sampler.noise):
            self.exact_simulator = self.plain_simulator = sampler
            return
        if not isinstance(sampler, cirq.Sampler):
            raise TypeError(
                f"sampler must be a cirq.Sampler, not {sampler!r}. To choose one by name, use "
                "gq.make_sampler."
            )
        *wrappers, self._innermost = layers = fingerprint.unwrap_sampler(sampler)
        for layer in layers:
            if isinstance(layer, DryRun):
                # The counts and the recording of the real sampler must not change.
                self.is_dry_run = True
                self._trackers += (layer.tracker,)
                self._recorder = layer.stub if isinstance(layer.stub, RecordingSampler) else None
                break
            if isinstance(layer, RecordingSampler):
                self._recorder = self._recorder or layer
            elif isinstance(layer, UsageTrackingSampler):
                self._trackers += (layer.tracker,)
        is_direct = all(type(wrapper) is UsageTrackingSampler for wrapper in wrappers)
        if is_direct and isinstance(self._innermost, BatchSimulator):
            self.exact_simulator = self._innermost
            # A subclass that overrides `run_sweep` may alter its samples.
            is_overridden = type(self._innermost).run_sweep is not BatchSimulator.run_sweep
            if not (is_overridden or has_drift(self.noise)):
                self.plain_simulator = self._innermost

    @property
    def fingerprint(self) -> str:
        """The origin of the results: a processor and configuration, or a class and noise."""
        return fingerprint.get_sampler_fingerprint(self.sampler)

    @property
    def identifies_target(self) -> bool:
        """Whether `fingerprint` distinguishes the targets that the sampler's class can serve."""
        return fingerprint.identifies_target(self.sampler)

    @property
    def noise(self) -> cirq.NoiseModel:
        """The simulated noise, or `cirq.NO_NOISE` if the sampler states none."""
        noise = getattr(self._innermost, "noise", None)
        return noise if isinstance(noise, cirq.NoiseModel) else cirq.NO_NOISE

    @property
    def device(self) -> Device | None:
        """The device of a session's processor, or the one that `noise` is defined on, if any."""
        if isinstance(self.sampler, UsageTrackingSampler) and self.sampler.device is not None:
            return self.sampler.device
        if isinstance(self._innermost, QiskitSampler):
            return self._innermost.device
        device = getattr(self.noise, "device", None)
        return device if isinstance(device, Device) else None

    @property
    def needs_native_circuits(self) -> bool:
        """Whether the sampler rejects a model that is not compiled."""
        if isinstance(self._innermost, QiskitSampler):
            return self._innermost.device is not None
        return hasattr(self._innermost, "processor") or is_aqt_sampler(self._innermost)

    @property
    def bit_generators(self) -> list[Any]:
        """The NumPy bit generators that a simulator currently draws its shots from."""
        return fingerprint.get_bit_generators(self.sampler)

    @property
    def job_limits(self) -> JobLimits:
        """The limits that a sweep is split to."""
        return fingerprint.get_job_limits(self.sampler)

    @property
    def calibrations(self) -> list[str]:
        """The distinct calibration identifiers of the results so far."""
        return list(getattr(self._recorder or self._innermost, "calibrations", ()))

    @property
    def recorder(self) -> RecordingSampler | None:
        """The recording sampler, if any. In a dry run it is a read-only copy."""
        return self._recorder

    def run_template(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, shots: int
    ) -> Sequence[cirq.Result]:
        """Calls `run_sweep` with one point per row of `inputs`. A recording matches on them."""
        with self._declare_sweep_inputs(template, inputs):
            return run_adapted_sweep(
                self.sampler, template.circuit.unfreeze(), template.build_sweep(inputs), shots
            )

    def has_version_1_sweep(
        self, get_circuit: Callable[[], cirq.FrozenCircuit], point_count: int
    ) -> bool:
        """Returns whether release 0.3.0 recorded such a sweep where this run may replay it.

        `get_circuit` is called only if it recorded a sweep of `point_count` points.
        """
        recorder = self._recorder
        return bool(recorder and recorder.run_state.has_version_1_sweep(get_circuit, point_count))

    def add_usage(self, get_usage: Callable[[], Usage]) -> None:
        """Counts shots that are drawn from `plain_simulator` without a call of `run_sweep`."""
        for tracker in self._trackers:
            tracker.add_usage(get_usage())

    def reserve_usage(
        self, get_usage: Callable[[], Usage], *, is_upper_bound: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        """Returns a context manager for work that must fit `max_shots` before its first shot.

        Reservations nest: an inner one draws on the outer one.

        Args:
            get_usage: Returns the usage of the block. It is called only if usage is tracked.
            is_upper_bound: Whether the block is adaptive and may use less. A dry run then reports
                the bound.

        Raises:
            ValueError: On entry, if the usage would exceed `max_shots`.
        """
        if not self._trackers and self._recorder is None:
            return _NULL_CONTEXT
        return self._reserve_usage(get_usage, is_upper_bound)

    def identify_request(self, kind: str, *inputs: Any) -> None:
        """Names the work that starts a run, so that a default recording recognizes a rerun.

        Only the first call of a run has an effect. Call it before `resolve_seed`.

        Args:
            kind: A constant, such as "estimate" or "train".
            inputs: What determines the work: None, numbers, strings, arrays, data frames, models,
                and sequences or mappings of these. Floats are compared with a tolerance.
        """
        if self._recorder is not None:
            self._recorder.run_state.identify_request(kind, *inputs)

    def resolve_seed[Seed](self, seed: Seed | None) -> Seed | int | None:
        """Returns `seed`. For None on a recording sampler, returns a seed stored with the run."""
        if seed is None and self._recorder is not None:
            return self._recorder.run_state.draw_seed()
        return seed

    @property
    def recording_position(self) -> str | None:
        """The name of the last recorded sweep of this run, for `seek_recording`."""
        return self._recorder.run_state.position if self._recorder else None

    def seek_recording(self, position: str | None) -> None:
        """Skips the recorded sweeps up to `position`, whose results a checkpoint supplied.

        None means that the position is unknown, so the next sweep need not be a stored one.
        """
        if self._recorder is not None:
            self._recorder.run_state.seek(position)

    def compile_model(
        self,
        similarity: Similarity,
        device: Device,
        *,
        compiler: Callable[..., CompiledSimilarity] | None = None,
        **options: Any,
    ) -> CompiledSimilarity:
        """Returns the circuit stored with the run if there is one, or compiles and stores it.

        Args:
            similarity: The model to compile.
            device: The device to compile for.
            compiler: Called with the other arguments. Defaults to `compile_for`, with a cache.
            options: Keyword arguments of `compile_for`.
        """
        options = {k: tuple(v) if isinstance(v, list | set) else v for k, v in options.items()}
        compile_similarity = functools.partial(
            compiler or _compile_cached, similarity, device, **options
        )
        if self._recorder is None or not isinstance(similarity, Similarity):
            return compile_similarity()
        digest = compiled_json.compute_compilation_digest(similarity, device, options)
        return self._recorder.run_state.load_or_store(
            f"compiled/{digest}.json",
            lambda: compiled_json.encode_compiled(compile_similarity()),
            lambda document: compiled_json.decode_compiled(document, similarity, device),
        )

    def _declare_sweep_inputs(
        self, template: ParameterizedCircuit, inputs: ProgramInputs
    ) -> contextlib.AbstractContextManager[None]:
        if self._recorder is None:
            return _NULL_CONTEXT
        expression_digest = compiled_json.compute_expression_digest(template)
        sweep_inputs = RunRequest.from_inputs(expression_digest, *inputs)
        return self._recorder.run_state.declare_sweep_inputs(sweep_inputs)

    @contextlib.contextmanager
    def _reserve_usage(
        self, get_usage: Callable[[], Usage], is_upper_bound: bool
    ) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            usage = get_usage() if self._trackers else Usage()
            for tracker in self._trackers:
                keep_unused = is_upper_bound and self.is_dry_run and tracker is self._trackers[-1]
                stack.enter_context(tracker.reserve_usage(usage, keep_unused=keep_unused))
            if self._recorder is not None:
                stack.enter_context(self._recorder.run_state.track_progress())
            yield
