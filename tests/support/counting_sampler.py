"""A vendor-like sampler that logs its jobs."""

import cirq

import gqsim_cirq as gq


class CountingSampler(cirq.Sampler):
    """Logs each job's (points, shots), and raises KeyboardInterrupt at call `interrupt_at`."""

    def __init__(
        self, simulator=None, *, source="test target", interrupt_at=None, max_circuits=None
    ):
        simulator = simulator or gq.BatchSimulator(seed=1)
        # Without `source`, hide the simulator as a vendor's client hides its target.
        self.simulator = simulator if source else None
        self._run_sweep = simulator.run_sweep
        self.source, self.interrupt_at, self.max_circuits = source, interrupt_at, max_circuits
        self.jobs = []

    @property
    def shots(self):
        return sum(point_count * shots for point_count, shots in self.jobs)

    def run_sweep(self, program, params, repetitions=1):
        if len(self.jobs) + 1 == self.interrupt_at:
            self.interrupt_at = None
            raise KeyboardInterrupt
        if self.max_circuits and len(params) > self.max_circuits:
            raise RuntimeError(f"{len(params)} circuits exceed the limit of {self.max_circuits}")
        self.jobs.append((len(params), repetitions))
        return self._run_sweep(program, params, repetitions)
