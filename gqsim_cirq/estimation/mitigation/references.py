"""Reference circuits: the model's own circuit at other angles, with simulated ideal values.

A reference is never one of the requested pairs. The random seeds are fixed, so that a rerun
requests the sweep that a recording holds.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.estimation.noiseless import get_noiseless_evaluator
from gqsim_cirq.similarity import ShotScorer, Similarity
from gqsim_cirq.simulator.contraction.selection import SimulationCostError
from gqsim_cirq.simulator.sampler import BatchSimulator

REFERENCE_COUNT = 32
MAX_NARROW_QUBITS = 20
# In multiply-adds per circuit. A search simulates about 500 circuits, in a minute at this cost.
_MAX_REFERENCE_COST = 10**9
_NEWTON_STEP_COUNT = 10
# The root-mean-square shifts at which a path is evaluated, in radians.
_PATH_STEPS = np.concatenate([[0.0], np.geomspace(0.004, 2.5, 14)])


class References(NamedTuple):
    """Inputs of the model's circuit, with one row per reference, and their ideal values."""

    inputs: ProgramInputs
    ideal_values: np.ndarray


def can_simulate_references(similarity: Similarity) -> bool:
    """Returns whether a noiseless simulation of the references is within the cost limit."""
    if count_simulated_qubits(similarity) <= MAX_NARROW_QUBITS:
        return True
    return _is_contraction_within_limit(similarity)


def count_simulated_qubits(similarity: Similarity) -> int:
    """Returns the width of the cheapest circuit with the ideal value of `similarity`."""
    has_two_registers = not (similarity.uses_overlap_circuit or similarity.measures_objects)
    return similarity.qubits * (2 if has_two_registers and similarity.m < similarity.qubits else 1)


def build_references(similarity: Similarity, inputs: ProgramInputs) -> References:
    """Builds the `REFERENCE_COUNT` references of "rescale", whose ideal values span the range."""
    if similarity.qubits > MAX_NARROW_QUBITS or not similarity.scorer.is_binary:
        return build_matched_references(similarity, inputs, REFERENCE_COUNT)
    return _search_by_newton(similarity, select_pairs(inputs, REFERENCE_COUNT, False))


def build_matched_references(
    similarity: Similarity, inputs: ProgramInputs, reference_count: int, *, is_matrix: bool = False
) -> References:
    """Builds references that resemble the pairs, and whose ideal values span the range.

    With tied weights, a reference compares a left object of `inputs` with a displaced copy of it.
    The direction is the difference within another pair, plus a random part.
    """
    pairs = select_pairs(inputs, reference_count, is_matrix)
    if not similarity.has_unit_diagonal or not similarity.num_angles:
        return _search_by_newton(similarity, pairs)
    rng, differences = np.random.default_rng(0), compute_angle_differences(similarity, pairs)
    is_varied = differences.any(axis=0) | (not differences.any())
    random_directions = _normalize_rows(rng.normal(size=differences.shape) * is_varied)
    directions = (
        _normalize_rows(np.roll(differences, reference_count // 2, axis=0)) + random_directions / 4
    )
    compute_values = functools.partial(
        get_noiseless_evaluator(similarity).compute_values, simulator=BatchSimulator()
    )
    return search_shift_paths(pairs, differences, directions, compute_values, rng)


def select_pairs(inputs: ProgramInputs, reference_count: int, is_matrix: bool) -> ProgramInputs:
    """Returns evenly spaced rows of the weights and the features, without shifts."""
    weights, left, right = (
        array[np.arange(reference_count) * len(array) // reference_count] for array in inputs[:3]
    )
    # Evenly spaced rows and columns would select the diagonal of a matrix.
    return ProgramInputs(
        weights, left, np.random.default_rng(0).permutation(right) if is_matrix else right
    )


def append_references(rows: ProgramInputs, references: ProgramInputs) -> ProgramInputs:
    """Returns `rows`, whose shifts default to zero, followed by `references`."""
    if not rows.shifts.size:
        rows = rows._replace(shifts=np.zeros((1, references.shifts.shape[1])))

    def stack_tables(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        parts = (first, rows.row_count), (second, references.row_count)
        return np.vstack(
            [np.broadcast_to(part, (row_count, part.shape[1])) for part, row_count in parts]
        )

    return ProgramInputs(*map(stack_tables, rows[:4], references[:4], strict=True))


def interleave_indices(row_count: int, reference_count: int, repeat_count: int = 1) -> np.ndarray:
    """Orders the result of `append_references`: the rows, repeated, with references in between."""
    rows, references = np.tile(np.arange(row_count), repeat_count), np.arange(reference_count)
    positions = np.rint((references + 0.5) * len(rows) / reference_count).astype(int)
    return np.insert(rows, positions, row_count + references)


def choose_repeat_count(row_count: int, shots: int | None, min_shots: int) -> int:
    """Returns how many times a sweep with references repeats each of its `row_count` rows.

    All points of a sweep have equal shots. A few rows are therefore repeated, each time with at
    least `min_shots` of their `shots`, so that the references take at most twice their total.
    """
    return min(math.ceil(REFERENCE_COUNT / 2 / row_count), max((shots or 0) // min_shots, 1))


def compute_angle_differences(similarity: Similarity, pairs: ProgramInputs) -> np.ndarray:
    """Returns the right side's logical angles minus those of the left side, of equal number."""
    unshifted = pairs._replace(shifts=np.zeros((1, similarity.num_angles)))
    left_angles, right_angles = np.hsplit(similarity.angle_program.run(unshifted), 2)
    return right_angles - left_angles


def search_shift_paths(
    pairs: ProgramInputs,
    differences: np.ndarray,
    directions: np.ndarray,
    compute_values: Callable[[ProgramInputs], np.ndarray],
    rng: np.random.Generator,
) -> References:
    """Moves each pair's right angles from its left angles along a direction, to a target value.

    The targets are Chebyshev nodes between the value at the start and the path's minimum. They are
    dense at both ends, where the noisy value is most curved.
    """
    reference_count, directions = len(directions), _normalize_rows(directions)

    def build_inputs(steps: np.ndarray) -> ProgramInputs:
        right_shifts = steps[..., np.newaxis] * directions - differences
        return pairs._replace(shifts=np.hstack([np.zeros(right_shifts.shape), right_shifts]))

    path_values = np.column_stack([compute_values(build_inputs(step)) for step in _PATH_STEPS])
    running_minima = np.minimum.accumulate(path_values, axis=1)
    fractions = np.sin(np.pi / 2 * (rng.permutation(reference_count) + 0.5) / reference_count) ** 2
    targets = running_minima[:, -1] + fractions * np.ptp(running_minima, axis=1)
    steps = [
        np.interp(-target, -minima, _PATH_STEPS)
        for target, minima in zip(targets, running_minima, strict=True)
    ]
    inputs = build_inputs(np.array(steps))
    return References(inputs, compute_values(inputs))


def _search_by_newton(similarity: Similarity, pairs: ProgramInputs) -> References:
    """Shifts all angles of `pairs` at random, and then along the gradient to a target value."""
    rng, reference_count = np.random.default_rng(0), pairs.row_count
    # Newton's method runs on a power of the value that is close to linear: the square root for
    # narrow circuits, and nearly the logarithm for wide ones, whose values are products.
    exponent, width_factor, min_norm = 0.5, 1.0, 1e-12
    if similarity.qubits > MAX_NARROW_QUBITS:
        exponent, width_factor, min_norm = 0.05, np.sqrt(similarity.m / 4), 1e-100
    shifts = rng.normal(0, 0.3 / width_factor, (reference_count, similarity.num_angles))
    inputs, max_step = pairs._replace(shifts=shifts), 1.5 * width_factor
    targets = rng.permutation(np.linspace(0.02, 0.98, reference_count)) ** exponent
    evaluator, simulator = get_noiseless_evaluator(similarity), BatchSimulator()
    for _ in range(round(_NEWTON_STEP_COUNT * width_factor)):
        values, gradients = evaluator.compute_gradients(inputs, simulator)
        values = np.abs(values)
        value_changes = values ** (1 - exponent) / exponent * (targets - values**exponent)
        gradient_norms = np.linalg.norm(gradients.shifts, axis=1) + min_norm
        step_lengths = np.clip(value_changes / gradient_norms, -max_step, max_step)
        shifts += (step_lengths / gradient_norms)[:, np.newaxis] * gradients.shifts
    return References(inputs, evaluator.compute_values(inputs, simulator))


def _normalize_rows(directions: np.ndarray) -> np.ndarray:
    """Scales each nonzero row to a root mean square of 1 over the nonzero columns."""
    norms = np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * np.sqrt(directions.any(axis=0).sum()) / np.where(norms > 0, norms, 1.0)


@functools.lru_cache(maxsize=16)
def _is_contraction_within_limit(similarity: Similarity) -> bool:
    try:
        if similarity.measures_objects:
            marginals = ShotScorer("local", similarity.m).observable
            cost = BatchSimulator().estimate_cost(similarity.template, marginals)
        else:
            cost = get_noiseless_evaluator(similarity).estimate_cost()
    except SimulationCostError:
        return False
    return cost <= _MAX_REFERENCE_COST
