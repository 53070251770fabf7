"""Samplers that track usage: to enforce a shot limit, or to count a run without executing it."""

from collections.abc import Callable, Sequence

import cirq
import numpy as np

from gqsim_cirq.backends.fingerprint import Wrapper, get_job_limits, unwrap_sampler
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.recording import RecordingSampler
from gqsim_cirq.backends.usage import Usage, UsageTracker, estimate_call_usage
from gqsim_cirq.backends.vendors import run_adapted_sweep
from gqsim_cirq.devices import Device
from gqsim_cirq.simulator.sweeps import list_resolvers


class UsageTrackingSampler(Wrapper, cirq.Sampler):
    """Counts the calls to `sampler`, and rejects a call that would exceed `max_shots`.

    Args:
        sampler: The sampler that runs the calls.
        max_shots: The limit on the total shots, replayed or not, in all processes.
        limits: The job limits to count with. Defaults to those of `sampler`.

    Attributes:
        device: The processor's device, which `Backend` sets.
    """

    def __init__(
        self,
        sampler: cirq.Sampler | None,
        *,
        max_shots: int | None = None,
        limits: JobLimits | None = None,
    ) -> None:
        self.sampler, self.tracker = sampler, UsageTracker(max_shots)
        self.limits = limits or get_job_limits(sampler)
        self.device: Device | None = None

    def __repr__(self) -> str:
        return f"<UsageTrackingSampler: {self.usage}>"

    @property
    def usage(self) -> Usage:
        """The usage of the calls so far, replayed or not."""
        return self.tracker.usage

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        sweeps = cirq.to_sweeps(params)
        point_count = sum(map(len, sweeps))
        usage = estimate_call_usage(program.freeze(), point_count, repetitions, self.limits)
        with self.tracker.track_usage(usage):
            return self._execute_sweep(
                program, sweeps[0] if len(sweeps) == 1 else sweeps, repetitions
            )

    def _execute_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int
    ) -> Sequence[cirq.Result]:
        assert self.sampler is not None
        return run_adapted_sweep(self.sampler, program, params, repetitions)


class DryRun(UsageTrackingSampler):
    """A sampler that counts usage, and submits and simulates nothing.

    It returns arbitrary bits of the right shape, so that the calling code runs to its end. Use the
    counts, and discard the results.

    Args:
        sampler: The sampler of the real run, to apply its job limits and to replay its
            recording. It is never run, and nothing is written.
        max_shots: The shot limit of the real run.
        limits: The job limits to count with. Defaults to those of `sampler`.

    Attributes:
        stub: The sampler that supplies the results.
        validate_circuit: The processor's check of each circuit, which `Backend` sets.

    Raises:
        TypeError: `sampler` is not a `cirq.Sampler` or None.
    """

    def __init__(
        self,
        sampler: cirq.Sampler | None = None,
        *,
        max_shots: int | None = None,
        limits: JobLimits | None = None,
    ) -> None:
        if not isinstance(sampler, cirq.Sampler | None):
            raise TypeError(f"sampler must be a cirq.Sampler or None, not {sampler!r}.")
        super().__init__(sampler, max_shots=max_shots, limits=limits)
        layers = unwrap_sampler(sampler)
        self.validate_circuit: Callable[[cirq.AbstractCircuit], None] | None = None
        self.stub: cirq.Sampler = _StubSampler()
        if recorder := next((s for s in layers if isinstance(s, RecordingSampler)), None):
            self.stub = recorder.create_dry_run(self.stub)

    def __repr__(self) -> str:
        return f"<DryRun: {self}>"

    def __str__(self) -> str:
        return f"{'' if self.most == self.usage else 'at most '}{self.most}"

    @property
    def most(self) -> Usage:
        """The usage of the real run, or an upper bound on it if the run is adaptive."""
        return self.tracker.upper_bound

    def _execute_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int
    ) -> Sequence[cirq.Result]:
        if self.validate_circuit is not None:
            self.validate_circuit(program)
        return self.stub.run_sweep(program, params, repetitions)


class _StubSampler(cirq.Sampler):
    """Returns the same uniformly random bits for every point of a sweep."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        if not (shapes := self._get_measurement_shapes(program)):
            raise ValueError("program has no measurements to sample.")
        records = {
            key: self._rng.integers(2, size=(repetitions, repeat_count, len(shape)), dtype=np.int8)
            for key, (repeat_count, shape) in shapes.items()
        }
        return [cirq.ResultDict(params=point, records=records) for point in list_resolvers(params)]
