"""Gram matrices: all rows with each other, from as few circuits as the model allows."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, get_args

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq._utils.argument_checks import check_2d_array, check_choice, check_integer
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.estimate import (
    MITIGATED_BYTES_PER_ENTRY,
    check_matrix_memory,
    check_shots,
    estimate_inputs,
    usage_of,
)
from gqsim_cirq.estimation.nystrom import NystromEstimate, choose_landmarks
from gqsim_cirq.estimation.objects import measure_objects
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.tomography import execution
from gqsim_cirq.estimation.tomography.comparison import compare_measurements
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.similarity import Model
from gqsim_cirq.simulator.sampler import BatchSimulator

Diagonal = Literal["measure", "one"]
type Landmarks = int | Sequence[int] | np.ndarray | None

# A simulated triangle is computed as this many blocks of rows, each a matrix that may factorize.
_TRIANGLE_BLOCK_COUNT = 8
_MIN_TRIANGLE_BLOCK_SIZE = 16
# Up to this width, a whole ideal matrix is faster than its triangle.
_MAX_FULL_MATRIX_QUBITS = 8


class GramEstimate(Estimate):
    """A matrix whose entries are measured, mirrored from a measured entry, or assumed to be 1.

    Attributes:
        measured: The estimate of the entries that were measured.
        measurements: Each row's `ObjectMeasurements`, if one embedding measured each object alone.
    """

    def __init__(
        self,
        measured: Estimate,
        indices: np.ndarray | None = None,
        measurements: ObjectMeasurements | None = None,
    ) -> None:
        """`indices` has each entry's flat index in `measured`, or -1 for an assumed 1.

        Without `indices`, `measured` is the whole matrix.
        """
        self.measured, self._indices, self.measurements = measured, indices, measurements
        self.fit_warning = measured.fit_warning
        super().__init__(self._gather(measured.value, 1), total_shots=measured.total_shots)

    @property
    def shots(self) -> np.ndarray:
        """The shots received for each entry. Mirrored entries count the same shots."""
        return self._gather(self.measured.shots, 0)

    @property
    def raw(self) -> np.ndarray:
        """The values before mitigation."""
        return self._gather(getattr(self.measured, "raw", self.measured.value), 1)

    @property
    def stderr(self) -> np.ndarray:
        return self._gather(self.measured.stderr, 0)

    @property
    def variance(self) -> np.ndarray:
        return self._gather(self.measured.variance, 0)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.measured.interval(level)
        return self._gather(low, 1), self._gather(high, 1)

    def _gather(self, array: np.ndarray, assumed_value: int) -> np.ndarray:
        return array if self._indices is None else np.append(array, assumed_value)[self._indices]


@dataclasses.dataclass(frozen=True)
class _GramLayout:
    """Which entries of a Gram matrix are measured."""

    row_count: int
    column_count: int
    is_symmetric: bool
    measures_diagonal: bool

    @classmethod
    def from_arguments(
        cls,
        model: Model,
        row_count: int,
        landmarks: Any,
        diagonal: Diagonal,
        symmetric: bool | None,
    ) -> _GramLayout:
        similarity = model.similarity
        check_choice("diagonal", diagonal, get_args(Diagonal))
        if not isinstance(symmetric, bool | np.bool_ | None):
            raise TypeError(f"symmetric must be True, False or None, not {symmetric!r}.")
        if diagonal == "one" and not similarity.has_unit_diagonal:
            raise ValueError(
                f"diagonal='one' requires S(x, x) = 1, which does not hold for {similarity!r}. Use "
                "diagonal='measure'."
            )
        if symmetric and (similarity.right is not None or not similarity.sides):
            raise ValueError(f"symmetric=True requires one embedding, but model is {similarity!r}.")
        is_symmetric = similarity.is_symmetric if symmetric is None else bool(symmetric)
        if landmarks is not None and not is_symmetric:
            raise ValueError(
                f"landmarks requires a symmetric matrix, but model is {similarity!r} and "
                f"symmetric={symmetric}. With one embedding, symmetric=True assumes symmetry."
            )
        count = row_count if landmarks is None else _count_landmarks(landmarks, row_count)
        return cls(row_count, count, is_symmetric, diagonal == "measure")

    @property
    def pair_count(self) -> int:
        row_count, column_count = self.row_count, self.column_count
        mirrored_count = self.is_symmetric * column_count * (column_count - 1) // 2
        assumed_count = 0 if self.measures_diagonal else column_count
        return row_count * column_count - mirrored_count - assumed_count

    def list_pairs(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the measured entries' rows and positions in `columns`, and each entry's index."""
        is_measured = np.ones((self.row_count, len(columns)), dtype=bool)
        diagonal = np.eye(len(columns), dtype=bool)
        is_mirrored = self.is_symmetric & np.tri(len(columns), k=-1, dtype=bool)
        is_measured[columns] = ~is_mirrored & (self.measures_diagonal | ~diagonal)
        indices = np.where(is_measured, np.cumsum(is_measured).reshape(is_measured.shape) - 1, -1)
        block = indices[columns]
        indices[columns] = np.where(is_mirrored, block.T, block)
        rows, positions = np.nonzero(is_measured)
        return rows, positions, indices


def estimate_gram_matrix(
    model: Model,
    weights: ArrayLike,
    x: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
    shots: int | None = None,
    mitigation: str | None = None,
    landmarks: Landmarks = None,
    diagonal: Diagonal = "measure",
    symmetric: bool | None = None,
) -> GramEstimate | NystromEstimate:
    """Estimates the similarity of all rows of `x` with each other.

    For a symmetric model it measures the upper triangle and mirrors it. "tomography" and
    "projected" measure each row once, so for them `landmarks` and `diagonal` save no shots.

    Args:
        model: As in `estimate`.
        weights: Shape (num_weights,).
        x: Features in radians, with shape (rows, features).
        sampler: As in `estimate`.
        shots: Shots per circuit, or None for exact values.
        mitigation: As in `estimate`.
        landmarks: Measures only this many columns, or the columns with these indices, and completes
            the matrix by the Nyström method. A count selects rows that are spread over `x`.
        diagonal: "measure" estimates S(x, x) like any other entry. "one" sets it to 1 without
            measuring it, which requires that its ideal value is 1.
        symmetric: Whether to mirror one triangle. By default, whether the ideal values are
            symmetric. True is an approximation for "local", `max_bit_flips` and "overlap" with m
            below the qubit count.

    Returns:
        An `Estimate` with shape (rows, rows). With `landmarks` it has the attributes `landmarks`,
        `projection` and `features`: a new row's similarities with all rows are those with the
        landmarks, times `projection @ features.T`. Otherwise it has `measurements`.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: As in `estimate`, or `landmarks`, `diagonal` or `symmetric` is out of range or
            does not apply to `model`.
        MemoryError: The matrix does not fit in memory.
    """
    adapter, similarity = sampling.adapt_sampler(model, sampler), model.similarity
    x = check_2d_array("x", x, similarity.features[0], "features")
    inputs = similarity.build_inputs(weights, x, x, paired=False)
    layout = _GramLayout.from_arguments(model, len(x), landmarks, diagonal, symmetric)
    shots = None if shots is None else check_shots(model, shots)
    check_matrix_memory(len(x), len(x), MITIGATED_BYTES_PER_ENTRY if mitigation else 64)
    is_approximate = landmarks is not None or layout.is_symmetric > similarity.is_symmetric
    is_plain = shots is None and mitigation is None and not is_approximate
    simulator = adapter.exact_simulator if is_plain and model.copy_count == 1 else None
    if simulator and not sampling.adds_noise(model, simulator):
        # Ideal values need no list of measured entries, which would take longer than they do.
        uses_triangle = layout.is_symmetric and similarity.qubits > _MAX_FULL_MATRIX_QUBITS
        return GramEstimate(
            Estimate(_compute_exact_matrix(model, inputs, simulator, uses_triangle))
        )
    if landmarks is None:
        columns = np.arange(len(x))
    elif np.ndim(landmarks) == 0:
        columns = choose_landmarks(inputs.left, layout.column_count)
    else:
        columns = np.array(landmarks, dtype=np.intp)
    rows, positions, indices = layout.list_pairs(columns)
    measurements = None
    if similarity.measures_objects:
        if similarity.right is None and execution.needs_measurements(
            model, adapter, shots, mitigation
        ):
            options: dict[str, Any] = {"sampler": sampler, "shots": shots, "mitigation": mitigation}
            measurements = measure_objects(model, weights, x, **options)
            measured: Estimate = compare_measurements(
                measurements,
                measurements[columns],
                is_matrix=True,
                total_shots=measurements.total_shots,
            )
        else:
            inputs = inputs._replace(right=inputs.right[columns])
            measured = estimate_inputs(model, inputs, adapter, shots, mitigation, is_matrix=True)
        indices = np.append(rows * len(columns) + positions, -1)[indices]
    else:
        measured = _estimate_pairs(
            model, inputs, layout, rows, columns[positions], adapter, shots, mitigation
        )
    result = GramEstimate(measured, indices, measurements)
    return result if landmarks is None else NystromEstimate(result, columns)


def estimate_gram_usage(
    model: Model,
    rows: int,
    shots: int,
    mitigation: str | None = None,
    *,
    landmarks: Landmarks = None,
    diagonal: Diagonal = "measure",
    symmetric: bool | None = None,
    limits: JobLimits | None = None,
) -> Usage:
    """Returns the usage of one `estimate_gram_matrix` call, without running it.

    Args:
        model: As in `estimate_gram_matrix`.
        rows: The number of rows of `x`.
        shots: Shots per circuit.
        mitigation: As in `estimate_gram_matrix`.
        landmarks: Likewise.
        diagonal: Likewise.
        symmetric: Likewise.
        limits: As in `usage_of`.

    Returns:
        The shots, circuits, sampler calls, device seconds and jobs.

    Raises:
        TypeError: As in `estimate_gram_matrix`.
        ValueError: As in `estimate_gram_matrix`.
    """
    sampling.check_model(model)
    rows = check_integer("rows", rows, 0)
    layout = _GramLayout.from_arguments(model, rows, landmarks, diagonal, symmetric)
    pairs: int | tuple[int, int] = layout.pair_count
    if model.similarity.measures_objects:
        pairs = rows, 0 if model.similarity.right is None else rows
    return usage_of(model, pairs, shots, mitigation, limits=limits)


def _estimate_pairs(
    model: Model,
    inputs: ProgramInputs,
    layout: _GramLayout,
    rows: np.ndarray,
    columns: np.ndarray,
    adapter: SamplerAdapter,
    shots: int | None,
    mitigation: str | None,
) -> Estimate:
    """Estimates the listed entries of the matrix of `inputs`."""
    simulator = adapter.exact_simulator if shots is None else adapter.plain_simulator
    needs_only_values = mitigation is None and (shots is None or model.similarity.scorer.is_binary)
    is_square = layout.column_count == layout.row_count
    if simulator and needs_only_values and model.copy_count == 1 and is_square:
        values = _compute_exact_matrix(model, inputs, simulator, layout.is_symmetric)[rows, columns]
        if shots is None:
            return Estimate(values)
        return sampling.draw_successes(model, values, adapter, shots)
    check_matrix_memory(len(rows), inputs.left.shape[1] + inputs.right.shape[1], 8)
    pair_inputs = ProgramInputs(inputs.weights, inputs.left[rows], inputs.right[columns])
    return estimate_inputs(model, pair_inputs, adapter, shots, mitigation, is_matrix=False)


def _compute_exact_matrix(
    model: Model, inputs: ProgramInputs, simulator: BatchSimulator, is_symmetric: bool
) -> np.ndarray:
    """Computes the matrix. If `is_symmetric`, it mirrors the blocks above the diagonal."""
    if not is_symmetric:
        return sampling.compute_exact_values(model, inputs, simulator, is_matrix=True)
    row_count = len(inputs.left)
    values = np.empty((row_count, row_count))
    block_size = max(_MIN_TRIANGLE_BLOCK_SIZE, -(-row_count // _TRIANGLE_BLOCK_COUNT))
    for start in range(0, row_count, block_size):
        rows = slice(start, start + block_size)
        block = ProgramInputs(inputs.weights, inputs.left[rows], inputs.right[start:])
        values[rows, start:] = sampling.compute_exact_values(
            model, block, simulator, is_matrix=True
        )
        values[rows.stop :, rows] = values[rows, rows.stop :].T
    return values


def _count_landmarks(landmarks: Any, row_count: int) -> int:
    if np.ndim(landmarks) == 0:
        return check_integer("landmarks", landmarks, 1, row_count)
    indices = [
        check_integer("An index in landmarks", index, 0, row_count - 1) for index in landmarks
    ]
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"landmarks must be a count or distinct row indices, not {landmarks!r}.")
    return len(indices)
