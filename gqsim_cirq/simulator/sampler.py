"""`BatchSimulator`, the exact sampler for sweeps of one circuit."""

from collections.abc import Sequence

import cirq
import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.circuits.symbols import UnsupportedParameterError
from gqsim_cirq.circuits.template import ParameterizedCircuit, check_finite_results
from gqsim_cirq.simulator.drift import has_drift
from gqsim_cirq.simulator.observables import Observable
from gqsim_cirq.simulator.plan import get_cached_plan
from gqsim_cirq.simulator.random_stream import RandomStream, Seed
from gqsim_cirq.simulator.sweeps import build_angle_table, list_resolvers
from gqsim_cirq.simulator.template_cache import get_cached_template


class BatchSimulator(cirq.Sampler):
    """An exact simulator, optimized for sweeps of one circuit with terminal measurements.

    Besides the `cirq.Sampler` interface, it has methods for exact results, which take a
    `ParameterizedCircuit` and its `ProgramInputs`. Outcomes are indexed in big-endian order of the
    measured qubits, after confusion maps and invert masks. Exact results are in double precision;
    `run_sweep` uses single precision for noiseless circuits on 16 or more qubits.

    Args:
        noise: Any noise that Cirq's simulators accept. It is applied once to the symbolic circuit,
            so it must not depend on the symbols' values or change between calls. With a `drift`
            source, each call of `run_sweep` is one job, and exact results have the mean drift.
        seed: Equal seeds give equal results. Successive calls sample independently, and so do
            copies made by `copy`, `pickle` or a fork.
        threads: The maximum number of threads. The default is `NUMBA_NUM_THREADS`, or one per core.

    Raises:
        TypeError: If `noise` is not Cirq noise, or `threads` is not an integer or None.
        ValueError: If `threads` is less than 1.
    """

    def __init__(
        self, noise: cirq.NOISE_MODEL_LIKE = None, *, seed: Seed = None, threads: int | None = None
    ) -> None:
        self.threads = None if threads is None else check_integer("threads", threads)
        if not isinstance(noise, cirq.NoiseModel | cirq.Gate | None):
            raise TypeError(
                f"noise must be a cirq.NoiseModel or a one-qubit channel, not {noise!r}. For a "
                "gq.Noise, pass noise.model(device)."
            )
        self.noise = cirq.NoiseModel.from_noise_model_like(noise)
        self.drift_state: float | None = None
        self._random_stream = RandomStream(seed)

    def __repr__(self) -> str:
        return f"BatchSimulator(noise={self.noise})"

    @property
    def rng(self) -> np.random.Generator:
        """The generator for sampling. It is replaced after a fork, so do not store it."""
        return self._random_stream.get_generator()

    @rng.setter
    def rng(self, generator: np.random.Generator) -> None:
        self._random_stream = RandomStream(generator)

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        """Samples the circuit at each point of a sweep.

        Args:
            program: A circuit on qubits, with terminal measurements and no classical control.
            params: The values of the circuit's symbols. Real rotation angles are simulated as one
                batch; any other swept parameter needs one simulation plan per point.
            repetitions: The number of shots per point.

        Returns:
            One result per point, in the order of `params`.

        Raises:
            ValueError: If the circuit is unsupported or has no measurement, a symbol has no value,
                or `repetitions` is negative.
            MemoryError: If the state or the results exceed the available memory.
        """
        repetitions = check_integer("repetitions", repetitions, 0)
        resolvers = list_resolvers(params)
        noise = self.noise
        if has_drift(noise):
            noise, self.drift_state = noise.draw_job_noise(self.drift_state, self.rng)
        try:
            records = self._sample_records(program, noise, resolvers, repetitions)
        except UnsupportedParameterError:
            circuits = (cirq.resolve_parameters(program, resolver) for resolver in resolvers)
            records = [
                self._sample_records(circuit, noise, [cirq.ParamResolver()], repetitions)[0]
                for circuit in circuits
            ]
        return [
            cirq.ResultDict(params=resolver, records=record)
            for resolver, record in zip(resolvers, records, strict=True)
        ]

    def adds_noise(self, template: ParameterizedCircuit) -> bool:
        """Returns whether the noise model changes the gates or measurements of `template`."""
        return self.noise is not cirq.NO_NOISE and get_cached_plan(template, self.noise).adds_noise

    def compute_probabilities(
        self, template: ParameterizedCircuit, inputs: ProgramInputs
    ) -> np.ndarray:
        """Returns the probability of each outcome, shape (rows, 2 ** measured qubits)."""
        return get_cached_plan(template, self.noise).compute_probabilities(inputs, self.threads)

    def compute_marginals(
        self, template: ParameterizedCircuit, inputs: ProgramInputs
    ) -> np.ndarray:
        """Returns the probability that each bit is 1, shape (rows, measured qubits)."""
        return get_cached_plan(template, self.noise).compute_marginals(inputs, self.threads)

    def compute_weight_probabilities(
        self, template: ParameterizedCircuit, inputs: ProgramInputs
    ) -> np.ndarray:
        """Returns the probability of each Hamming weight, shape (rows, measured qubits + 1)."""
        return get_cached_plan(template, self.noise).compute_weight_probabilities(
            inputs, self.threads
        )

    def sample_weight_counts(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, shots: int
    ) -> np.ndarray:
        """Returns the shot count of each Hamming weight, shape (rows, measured qubits + 1)."""
        plan = get_cached_plan(template, self.noise)
        return plan.sample_weight_counts(inputs, shots, self.rng, self.threads)

    def compute_amplitudes(
        self, template: ParameterizedCircuit, inputs: ProgramInputs
    ) -> np.ndarray:
        """Returns the noiseless state vectors up to global phase, shape (rows, 2 ** qubits)."""
        program = get_cached_plan(template, cirq.NO_NOISE).amplitude_program
        return check_finite_results(program.run(inputs, self.threads)).view(complex)

    def compute_expectations(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, observable: Observable
    ) -> np.ndarray:
        """Returns the expected score of each row, shape (rows,)."""
        plan = get_cached_plan(template, self.noise).get_expectation_plan(observable)
        return check_finite_results(plan.compute_rows(inputs, self.threads))

    def compute_expectation_matrix(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, observable: Observable
    ) -> np.ndarray:
        """Returns the expected score of every pair, shape (left rows, right rows).

        A noisy circuit that has a `Cut` takes one simulation per row instead of one per pair.
        """
        plan = get_cached_plan(template, self.noise).get_expectation_plan(observable)
        return check_finite_results(plan.compute_matrix(inputs, self.threads))

    def compute_gradients(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, observable: Observable
    ) -> tuple[np.ndarray, ProgramInputs]:
        """Returns the expected scores, shape (rows,), and their gradients per row and input."""
        plan = get_cached_plan(template, self.noise).get_expectation_plan(observable)
        program = plan.select_program(inputs.row_count)
        values, gradients = program.differentiate(
            inputs, np.ones((inputs.row_count, 1)), self.threads
        )
        return check_finite_results(values)[:, 0], gradients

    def backpropagate_amplitudes(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, seeds: np.ndarray
    ) -> ProgramInputs:
        """Returns each row's gradient of `sum(seeds.conj() * amplitudes).real`.

        The amplitudes' global phase is arbitrary, so `seeds` must come from a function that does
        not depend on it.
        """
        program = get_cached_plan(template, cirq.NO_NOISE).amplitude_program
        real_seeds = np.ascontiguousarray(seeds, complex).view(float)
        return program.differentiate(inputs, real_seeds, self.threads)[1]

    def backpropagate_probabilities(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, seeds: np.ndarray
    ) -> ProgramInputs:
        """Returns each row's gradient of `sum(seeds * probabilities)`."""
        plan = get_cached_plan(template, self.noise)
        return plan.backpropagate_probabilities(inputs, seeds, self.threads)

    def backpropagate_marginals(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, seeds: np.ndarray
    ) -> ProgramInputs:
        """Returns each row's gradient of `sum(seeds * marginals)`."""
        plan = get_cached_plan(template, self.noise)
        return plan.backpropagate_marginals(inputs, seeds, self.threads)

    def backpropagate_matrix(
        self,
        template: ParameterizedCircuit,
        inputs: ProgramInputs,
        observable: Observable,
        seeds: np.ndarray,
    ) -> ProgramInputs:
        """Returns the gradient of `sum(seeds * matrix)`, with the shapes of `inputs`."""
        plan = get_cached_plan(template, self.noise).get_expectation_plan(observable)
        return plan.backpropagate_matrix(inputs, seeds, self.threads)

    def estimate_cost(self, template: ParameterizedCircuit, observable: Observable) -> int:
        """Returns the estimated multiply-adds per row of an expectation, without simulating.

        Raises:
            MemoryError: If the circuit is too costly to simulate.
        """
        return get_cached_plan(template, self.noise).get_expectation_plan(observable).cost

    def _sample_records(
        self,
        circuit: cirq.AbstractCircuit,
        noise: cirq.NoiseModel,
        resolvers: list[cirq.ParamResolver],
        shots: int,
    ) -> list[dict[str, np.ndarray]]:
        template = get_cached_template(circuit.freeze())
        plan = get_cached_plan(template, noise)
        if not plan.measured:
            raise ValueError("The circuit has no measurements to sample.")
        byte_count = len(resolvers) * shots * len(plan.measured)
        check_memory(byte_count, "Storing these bitstrings", "Request fewer shots.")
        inputs, rng = (
            ProgramInputs(left=build_angle_table(resolvers, list(template.symbols))),
            self.rng,
        )
        samples = plan.distribution.sample_bits(inputs, shots, rng, self.threads)
        return [plan.measurements.build_records(bits, rng) for bits in samples]
