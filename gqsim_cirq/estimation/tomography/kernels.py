"""The bases that an object is measured in, and the similarity of two objects' Pauli expectations.

Paulis are coded as 0 to 3 for I, X, Y and Z. A circuit's *moments* are the means over its shots of
a statistic that determines the Pauli expectations and their covariances.
"""

import abc
import functools
from typing import Literal

import numpy as np
from scipy import linalg, sparse

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.simulator.indexing import unpack_outcomes
from gqsim_cirq.simulator.sampler import BatchSimulator

MAX_TOMOGRAPHY_QUBITS = 10
DEFAULT_MAX_BASES = 3**5
_MAX_OUTCOMES_PER_OBJECT = 2**21
_MAX_TABULATED_PROJECTED_QUBITS = 8
_BASIS_SEED = 0  # Determines the random bases, and so the sweeps in recordings.
# The angles of RX and then RY that rotate each Pauli's eigenbasis to the computational basis.
_BASIS_ANGLES = np.pi / 2 * np.array([[0, 0], [0, -1], [1, 0], [0, 0]])


class PauliKernel(abc.ABC):
    """A similarity that is a function of Pauli expectations, with the bases that measure them.

    Attributes:
        bases: The Pauli that each circuit measures on each qubit, with shape (bases, m).
        paulis: The Pauli strings whose expectations are estimated, with shape (strings, m).
        moment_shape: The shape of one circuit's moments.
        is_tabulated: Whether a simulator computes the probabilities of all outcomes.
    """

    method: Literal["tomography", "projected"]
    paulis: np.ndarray
    moment_shape: tuple[int, ...]
    is_tabulated = True

    def __init__(self, bases: np.ndarray) -> None:
        self.bases, self.m = bases, bases.shape[1]
        self._basis_angles = _BASIS_ANGLES[bases].reshape(len(bases), -1)

    @property
    def floats_per_object(self) -> int:
        return len(self.bases) * int(np.prod(self.moment_shape))

    def expand_bases(self, inputs: ProgramInputs) -> ProgramInputs:
        """Converts one row per object to the inputs of its circuits, one per basis in turn."""
        object_count = inputs.row_count
        rows = inputs.select_rows(np.arange(object_count).repeat(len(self.bases)))
        return rows._replace(right=np.tile(self._basis_angles, (object_count, 1)))

    def simulate_moments(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> np.ndarray:
        """Returns the exact moments of each row of `inputs`, which are from `expand_bases`."""
        return self.summarize_frequencies(simulator.compute_probabilities(template, inputs))

    @abc.abstractmethod
    def summarize_frequencies(self, frequencies: np.ndarray) -> np.ndarray:
        """Converts shape (circuits, 2 ** m) to moments."""

    @abc.abstractmethod
    def summarize_bits(self, bits: np.ndarray, multiplicities: np.ndarray) -> np.ndarray:
        """Converts one circuit's bitstrings and their shot counts to its moments."""

    @abc.abstractmethod
    def compute_expectations(self, moments: np.ndarray) -> np.ndarray:
        """Converts moments with shape (objects, bases, ...) to shape (objects, strings)."""

    @abc.abstractmethod
    def compute_variances(self, moments: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Returns the expectations' variances. `scales` is 1 / (shots - 1) for each circuit."""

    @abc.abstractmethod
    def backpropagate_expectations(
        self,
        template: ParameterizedCircuit,
        inputs: ProgramInputs,
        seeds: np.ndarray,
        simulator: BatchSimulator,
    ) -> ProgramInputs:
        """Returns the gradient of `sum(seeds * expectations)` for each row from `expand_bases`."""

    @abc.abstractmethod
    def compute_values(self, left: np.ndarray, right: np.ndarray, is_matrix: bool) -> np.ndarray:
        """Returns the similarities of exact expectations, for corresponding rows or all pairs."""

    @abc.abstractmethod
    def backpropagate_values(
        self, left: np.ndarray, right: np.ndarray, seeds: np.ndarray, is_matrix: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the gradients of `sum(seeds * values)` with respect to `left` and `right`."""


class TraceKernel(PauliKernel):
    """Tr(rho sigma), which is the mean over all Pauli strings of 2 ** m <P>_rho <P>_sigma.

    A circuit's moments are the frequencies of its outcomes. It measures every string that equals
    its basis on a subset of the qubits, and is the identity elsewhere.

    Attributes:
        coverage: Each string's probability of being measured by a random set of this many bases.
        string_weights: Each string's factor in the sum. Dividing by `coverage` makes the sum over
            the measured strings unbiased (the Horvitz-Thompson estimator).
        averaging: The sparse matrix from the parities of each basis in turn to the expectations.
        parities: The value of each subset's parity for each outcome. It is symmetric.
    """

    method = "tomography"

    def __init__(self, bases: np.ndarray) -> None:
        super().__init__(bases)
        m, basis_count = self.m, len(bases)
        self.moment_shape, self.parities = (2**m,), linalg.hadamard(2**m, float)
        place_values = 4 ** np.arange(m)[::-1]
        codes = (bases * place_values) @ unpack_outcomes(np.arange(2**m), m).T
        codes, indices, counts = np.unique(codes.ravel(), return_inverse=True, return_counts=True)
        # Code 0 is the identity, whose expectation is 1.
        self.paulis = codes[1:, np.newaxis] // place_values % 4
        entries = 1 / counts[indices], (np.arange(len(indices)), indices)
        self.averaging = sparse.csr_array(entries)[:, 1:]
        measuring_counts = 3.0 ** np.arange(m + 1)[:, np.newaxis]
        miss_probabilities = (1 - measuring_counts / (3**m - np.arange(basis_count))).clip(0)
        self.coverage = 1 - miss_probabilities.prod(axis=1)[(self.paulis == 0).sum(axis=1)]
        self.string_weights = 0.5**m / self.coverage

    def summarize_frequencies(self, frequencies: np.ndarray) -> np.ndarray:
        return frequencies

    def summarize_bits(self, bits: np.ndarray, multiplicities: np.ndarray) -> np.ndarray:
        outcomes = bits @ 2 ** np.arange(self.m)[::-1]
        return np.bincount(outcomes, multiplicities, 2**self.m) / multiplicities.sum()

    def compute_expectations(self, moments: np.ndarray) -> np.ndarray:
        return self._flatten_bases(moments @ self.parities) @ self.averaging

    def compute_variances(self, moments: np.ndarray, scales: np.ndarray) -> np.ndarray:
        variances = (1 - (moments @ self.parities) ** 2).clip(0) * scales[..., np.newaxis]
        return self._flatten_bases(variances) @ self.averaging.power(2)

    def compute_outcome_scores(self, coefficients: np.ndarray) -> np.ndarray:
        """The transpose of `compute_expectations`, from (objects, strings) to moments' shape."""
        parity_coefficients = (self.averaging @ coefficients.T).T
        return parity_coefficients.reshape(-1, len(self.bases), 2**self.m) @ self.parities

    def backpropagate_expectations(
        self,
        template: ParameterizedCircuit,
        inputs: ProgramInputs,
        seeds: np.ndarray,
        simulator: BatchSimulator,
    ) -> ProgramInputs:
        outcome_seeds = self.compute_outcome_scores(seeds).reshape(-1, 2**self.m)
        return simulator.backpropagate_probabilities(template, inputs, outcome_seeds)

    def compute_values(self, left: np.ndarray, right: np.ndarray, is_matrix: bool) -> np.ndarray:
        return 0.5**self.m + multiply_rows(left * self.string_weights, right, is_matrix)

    def backpropagate_values(
        self, left: np.ndarray, right: np.ndarray, seeds: np.ndarray, is_matrix: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = self.string_weights
        return backpropagate_products(left * weights, right * weights, seeds, is_matrix)

    def _flatten_bases(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), self.averaging.shape[0])


class ProjectedKernel(PauliKernel):
    """exp(-gamma D), where D sums the squared Frobenius distances of the one-qubit states.

    D is half the squared distance of the one-qubit expectations. A circuit measures one Pauli on
    all qubits, and its moments are the mean outer product of (1, eigenvalue of each qubit).
    """

    method = "projected"

    def __init__(self, m: int, gamma: float) -> None:
        super().__init__(np.arange(1, 4)[:, np.newaxis].repeat(m, axis=1))
        self.gamma, self.moment_shape = gamma, (m + 1, m + 1)
        self.paulis = np.vstack([pauli * np.eye(m, dtype=int) for pauli in (1, 2, 3)])
        self.is_tabulated = m <= _MAX_TABULATED_PROJECTED_QUBITS

    def simulate_moments(
        self, template: ParameterizedCircuit, inputs: ProgramInputs, simulator: BatchSimulator
    ) -> np.ndarray:
        if self.is_tabulated:
            return super().simulate_moments(template, inputs, simulator)
        # Exact values have no shot noise, so the correlations between qubits are not needed.
        means = _convert_to_eigenvalues(simulator.compute_marginals(template, inputs))
        return means[:, :, np.newaxis] * means[:, np.newaxis]

    def summarize_frequencies(self, frequencies: np.ndarray) -> np.ndarray:
        return np.tensordot(frequencies, self._outcome_moments, 1)

    def summarize_bits(self, bits: np.ndarray, multiplicities: np.ndarray) -> np.ndarray:
        eigenvalues = _convert_to_eigenvalues(bits)
        return (eigenvalues.T * multiplicities) @ eigenvalues / multiplicities.sum()

    def compute_expectations(self, moments: np.ndarray) -> np.ndarray:
        return moments[:, :, 0, 1:].reshape(len(moments), 3 * self.m)

    def compute_variances(self, moments: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return (1 - self.compute_expectations(moments) ** 2).clip(0) * scales.repeat(self.m, axis=1)

    def backpropagate_expectations(
        self,
        template: ParameterizedCircuit,
        inputs: ProgramInputs,
        seeds: np.ndarray,
        simulator: BatchSimulator,
    ) -> ProgramInputs:
        return simulator.backpropagate_marginals(template, inputs, -2 * seeds.reshape(-1, self.m))

    def compute_values(self, left: np.ndarray, right: np.ndarray, is_matrix: bool) -> np.ndarray:
        return np.exp(-self.gamma * self.compute_squared_distances(left, right, is_matrix))

    def compute_squared_distances(
        self, left: np.ndarray, right: np.ndarray, is_matrix: bool
    ) -> np.ndarray:
        """Returns the sum D of the squared Frobenius distances."""
        norms = add_rows((left**2).sum(axis=1), (right**2).sum(axis=1), is_matrix)
        return (norms / 2 - multiply_rows(left, right, is_matrix)).clip(0)

    def backpropagate_values(
        self, left: np.ndarray, right: np.ndarray, seeds: np.ndarray, is_matrix: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        seeds = self.gamma * seeds * self.compute_values(left, right, is_matrix)
        left_sums, right_sums = (seeds.sum(axis=1), seeds.sum(axis=0)) if is_matrix else [seeds] * 2
        left_terms, right_terms = backpropagate_products(left, right, seeds, is_matrix)
        return (
            left_terms - left_sums[:, np.newaxis] * left,
            right_terms - right_sums[:, np.newaxis] * right,
        )

    @functools.cached_property
    def _outcome_moments(self) -> np.ndarray:
        eigenvalues = _convert_to_eigenvalues(unpack_outcomes(np.arange(2**self.m), self.m))
        return eigenvalues[:, :, np.newaxis] * eigenvalues[:, np.newaxis]


def get_pauli_kernel(similarity: Similarity, *, is_exact: bool = False) -> PauliKernel:
    """Returns the kernel of a model that measures objects. Exact values use all bases."""
    m = similarity.m
    if similarity.method == "projected":
        return _get_projected_kernel(m, similarity.gamma)
    if m > MAX_TOMOGRAPHY_QUBITS:
        raise ValueError(
            f"method='tomography' measures at most {MAX_TOMOGRAPHY_QUBITS} qubits, but m={m}. "
            "Decrease m, or use method='projected'."
        )
    basis_count = 3**m if is_exact else min(3**m, similarity.bases or DEFAULT_MAX_BASES)
    if basis_count > (max_basis_count := _MAX_OUTCOMES_PER_OBJECT >> m):
        raise ValueError(
            f"method='tomography' takes at most {max_basis_count:,} bases at m={m}, not "
            f"{basis_count:,}. Exact values under noise use all bases. Decrease m or bases, or "
            "pass a number of shots."
        )
    return _get_trace_kernel(m, basis_count)


def multiply_rows(left: np.ndarray, right: np.ndarray, is_matrix: bool) -> np.ndarray:
    """Returns the inner products of all pairs of rows, or of corresponding rows (broadcast)."""
    return left @ right.T if is_matrix else np.vecdot(left, right)


def add_rows(left: np.ndarray, right: np.ndarray, is_matrix: bool) -> np.ndarray:
    """Returns the sums of all pairs of elements, or of corresponding elements (broadcast)."""
    return (left[:, np.newaxis] if is_matrix else left) + right


def backpropagate_products(
    left: np.ndarray, right: np.ndarray, seeds: np.ndarray, is_matrix: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the gradients of `sum(seeds * multiply_rows(left, right, is_matrix))`."""
    if is_matrix:
        return seeds @ right, seeds.T @ left
    return seeds[:, np.newaxis] * right, seeds[:, np.newaxis] * left


_get_projected_kernel = functools.lru_cache(maxsize=16)(ProjectedKernel)


@functools.lru_cache(maxsize=16)
def _get_trace_kernel(m: int, basis_count: int) -> TraceKernel:
    codes = np.sort(np.random.default_rng(_BASIS_SEED).permutation(3**m)[:basis_count])
    return TraceKernel(1 + codes[:, np.newaxis] // 3 ** np.arange(m)[::-1] % 3)


def _convert_to_eigenvalues(bits: np.ndarray) -> np.ndarray:
    """Maps bit 0 to 1 and bit 1 to -1, and prepends a column of ones."""
    return np.column_stack([np.ones(len(bits)), 1.0 - 2.0 * bits])
