"""Test doubles: an emulator with injectable faults, and a sampler with injectable errors."""

import collections
import math
import threading

import cirq
import numpy as np

import gqsim_cirq as gq
from gqsim_cirq.backends.quantum_engine.emulator import EngineEmulator, GrpcStatusError
from gqsim_cirq.backends.quantum_engine.emulator_sampler import (
    get_method_name,
    make_loopback_args,
    start_server,
)
from gqsim_cirq.backends.quantum_engine.sampler import EngineSampler


class FaultInjectingEmulator(EngineEmulator):
    """A running emulator that logs its requests and jobs.

    Attributes:
        faults: By RPC name, a function of (handler, request) that replaces the handler.
        modify_results: A function that modifies each job's list of results.
        request_counts: The request count per RPC name.
        submitted_jobs: The job of every CreateQuantumJob request.
        executed_jobs: The (job name, point count, shots) of every job that ran.
        shutdown_event: An event that is set on exit, to unblock faults that wait for it.
    """

    def __init__(self, device, noise=None, seed=1):
        super().__init__(device, noise, seed=seed)
        self.faults, self.modify_results = {}, list
        self.request_counts, self.executed_jobs, self.submitted_jobs = collections.Counter(), [], []
        self.shutdown_event = threading.Event()
        for rpc_name in self.RPC_NAMES:
            method_name = get_method_name(rpc_name)
            setattr(self, method_name, self._wrap_handler(rpc_name, getattr(self, method_name)))
        self.server, self.port = start_server(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.shutdown_event.set()
        self.server.stop(1).wait()

    def make_sampler(self, timeout=60, **options):
        return make_engine_sampler(self.port, timeout=timeout, **options)

    def sample_job(self, job_id, circuit, sweep, shots):
        results = self.modify_results(super().sample_job(job_id, circuit, sweep, shots))
        self.executed_jobs.append((job_id.rpartition("-")[0], len(results), shots))
        return results

    @property
    def repeated_job_count(self):
        """The number of executed jobs whose name had been executed before, under any id."""
        return len(self.executed_jobs) - len({name for name, _, _ in self.executed_jobs})

    @property
    def total_shots(self):
        return sum(point_count * shots for _, point_count, shots in self.executed_jobs)

    def _wrap_handler(self, rpc_name, handler):
        def handle_request(request):
            self.request_counts[rpc_name] += 1
            if rpc_name == "CreateQuantumJob":
                self.submitted_jobs.append(request.quantum_job)
            fault = self.faults.get(rpc_name)
            return fault(handler, request) if fault else handler(request)

        return handle_request


def make_engine_sampler(port, **options):
    """Returns an `EngineSampler` for the server on 127.0.0.1:`port`."""
    service_args = make_loopback_args(port)
    return EngineSampler("willow_pink", project="test", service_args=service_args, **options)


def make_error_injector(status_code, *, max_errors=math.inf, after_handling=False):
    """Returns a fault that aborts the first `max_errors` requests with `status_code`."""
    requests = []

    def inject_error(handler, request):
        requests.append(request)
        if len(requests) > max_errors:
            return handler(request)
        if after_handling:
            handler(request)
        raise GrpcStatusError(status_code, "Injected")

    return inject_error


class ResultModifyingSampler(cirq.Sampler):
    """Simulates call k with `noise_models[k]` (then the last), and can reverse the bit order."""

    def __init__(self, noise_models, seed, reverse_bits=False):
        rng = np.random.default_rng(seed)
        self.simulators = [gq.BatchSimulator(model, seed=rng) for model in noise_models]
        self.reverse_bits, self.call_count = reverse_bits, 0

    def run_sweep(self, program, params, repetitions=1):
        simulator = self.simulators[min(self.call_count, len(self.simulators) - 1)]
        self.call_count += 1
        step = -1 if self.reverse_bits else 1
        return [
            cirq.ResultDict(params=result.params, records={"m": result.records["m"][..., ::step]})
            for result in simulator.run_sweep(program, params, repetitions)
        ]
