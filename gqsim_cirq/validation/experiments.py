"""The circuits that a validation runs: pairs, single objects or mirror circuits, in rounds."""

from typing import NamedTuple

import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage, estimate_sweep_usage
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.variants import get_cached_echo_circuit
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.mitigation.mean_scores import list_copies
from gqsim_cirq.estimation.mitigation.mirror import (
    build_identity_inputs,
    build_mirror_references,
    find_product_circuit,
)
from gqsim_cirq.estimation.mitigation.references import (
    MAX_NARROW_QUBITS,
    build_references,
    can_simulate_references,
)
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.estimation.tomography.comparison import compare_measurements
from gqsim_cirq.estimation.tomography.kernels import get_pauli_kernel
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import Model, ShotScorer
from gqsim_cirq.validation.binning import Binning
from gqsim_cirq.validation.prediction import (
    PlacedModel,
    Prediction,
    choose_binning,
    predict_mirror_circuits,
    simulate_prediction,
)

ROUND_COUNT = 8
# Ranks by descending similarity. High similarities are the most sensitive to a change in noise.
_REFERENCE_RANKS = [0, 1, 2, 4, 8, 15, 23, 31]
_REFERENCE_COUNT = len(_REFERENCE_RANKS)


class Experiment(NamedTuple):
    """The rows to run on one circuit. Row i runs on copy i % `model.copy_count`.

    Attributes:
        inputs: The pairs or objects, padded to whole sweep points, then each reference per copy.
        is_mirror: Whether every ideal outcome is all zeros, and the noise is not simulated.
    """

    model: Model
    inputs: ProgramInputs
    binning: Binning
    is_mirror: bool = False

    @property
    def reference_start(self) -> int:
        """The index of the first reference in `inputs`."""
        return self.inputs.row_count - _REFERENCE_COUNT * self.model.copy_count

    def estimate_usage(self, shots: int, limits: JobLimits) -> Usage:
        point_counts = map(len, self._plan_rounds())
        return sum(
            (estimate_sweep_usage(self.model.template, n, shots, limits) for n in point_counts),
            Usage(),
        )

    def predict_counts(self, noise: Noise, is_dry_run: bool) -> Prediction:
        """Returns the prediction of each row, or a placeholder in a dry run."""
        model: PlacedModel = self.model  # type: ignore[assignment]
        row_count, bin_count = self.inputs.row_count, len(self.binning.scores)
        if is_dry_run:
            marginals = np.full((row_count, self.binning.marginal_count), 0.5)
            return Prediction({1.0: np.full((row_count, bin_count), 1 / bin_count)}, marginals)
        if self.is_mirror:
            circuits = [copy.template.circuit for copy in list_copies(model)]
            return predict_mirror_circuits(circuits, row_count, noise.model(model.device))
        return simulate_prediction(model, self.inputs, noise, self.binning)

    def sample_rounds(self, adapter: SamplerAdapter, shots: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns counts with the shapes (rows, columns) and (rounds, references, columns)."""
        model, inputs, binning, _ = self
        counts = np.zeros((inputs.row_count, binning.column_count), np.int64)
        point_rows, reference_counts = np.arange(inputs.row_count).reshape(-1, model.copy_count), []
        for point_indices in self._plan_rounds():
            rows = inputs.select_rows(row_indices := point_rows[point_indices].ravel())
            if binning.kind == "outcome" and model.copy_count == 1:
                chunks = sampling.sample_histograms(model.template, rows, adapter, shots)
                counts[row_indices] = np.concatenate(list(chunks))
            else:
                row_bits = sampling.sample_pair_bits(model, rows, adapter, shots)
                counts[row_indices] = list(map(binning.count_shots, row_bits))
            reference_counts.append(counts[self.reference_start :].copy())
        return counts[: self.reference_start], np.array(reference_counts)

    def _plan_rounds(self) -> list[np.ndarray]:
        """Returns each round's sweep points: every eighth, with the references evenly inserted."""
        point_count = self.reference_start // self.model.copy_count
        reference_indices, rounds = np.arange(_REFERENCE_COUNT), []
        for start in range(ROUND_COUNT):
            point_indices = np.arange(start, point_count, ROUND_COUNT)
            positions = reference_indices * len(point_indices) // _REFERENCE_COUNT
            rounds.append(np.insert(point_indices, positions, point_count + reference_indices))
        return rounds


def design_experiments(model: PlacedModel, inputs: ProgramInputs, noise: Noise) -> list[Experiment]:
    """Returns one experiment for the matrix of `inputs`, or one per side for an object method."""
    if model.similarity.measures_objects:
        sides = [_design_object_experiment(model, side, inputs, noise) for side in (0, 1)]
        coarser_binning = min((side.binning for side in sides), key=lambda b: b.column_count)
        return [side._replace(binning=coarser_binning) for side in sides]
    rows = _append_rows_as_references(model, list_pairs(inputs))
    if (binning := choose_binning(model, model.similarity.scorer, noise)) is None:
        return [_design_mirror_experiment(model, rows)]
    similarity = model.similarity
    if similarity.qubits > MAX_NARROW_QUBITS and find_product_circuit(similarity) is not None:
        # The search for other references simulates the circuit hundreds of times.
        candidates, ideal_values = build_mirror_references(similarity, inputs)
    elif can_simulate_references(similarity):
        candidates, ideal_values = build_references(similarity, inputs)
    else:
        return [Experiment(model, rows, binning)]
    ranked_indices = np.argsort(-ideal_values, kind="stable")[_REFERENCE_RANKS]
    references = candidates.select_rows(ranked_indices.repeat(model.copy_count))
    pair_count = rows.row_count - references.row_count
    all_inputs = ProgramInputs(
        inputs.weights,
        np.concatenate([rows.left[:pair_count], references.left]),
        np.concatenate([rows.right[:pair_count], references.right]),
        np.pad(references.shifts, ((pair_count, 0), (0, 0))),
    )
    return [Experiment(model, all_inputs, binning)]


def list_pairs(inputs: ProgramInputs) -> ProgramInputs:
    """Returns one row for each entry of the matrix of `inputs`, in row-major order."""
    left, right = inputs.left, inputs.right
    return ProgramInputs(inputs.weights, left.repeat(len(right), 0), np.tile(right, (len(left), 1)))


def join_predictions(experiments: list[Experiment], predictions: list[Prediction]) -> Prediction:
    """Concatenates the predictions of `experiments`, with all references last."""

    def join_rows(arrays: list[np.ndarray]) -> np.ndarray:
        parts = [np.split(a, [e.reference_start]) for a, e in zip(arrays, experiments, strict=True)]
        return np.concatenate([part[index] for index in (0, 1) for part in parts])

    scales = sorted(set.intersection(*(set(p.histograms) for p in predictions)))
    histograms = {scale: join_rows([p.histograms[scale] for p in predictions]) for scale in scales}
    return Prediction(histograms, join_rows([p.marginals for p in predictions]))


def compare_objects(
    experiments: list[Experiment],
    shape: tuple[int, int],
    frequencies: np.ndarray,
    shots: np.ndarray,
) -> Estimate:
    """Estimates a matrix from both sides' rows of `Binning.count_shots`, divided by `shots`.

    For probabilities, `shots` is 0.
    """
    (model, _, binning, _), sides = experiments[0], []
    kernel = get_pauli_kernel(model.similarity)
    for start, object_count in zip((0, experiments[0].reference_start), shape, strict=True):
        rows = slice(start, start + object_count * len(kernel.bases))
        if binning.has_marginals:
            # The qubits' covariances are not counted. They affect only the standard error.
            means = 1 - 2 * np.pad(frequencies[rows, binning.marginal_columns], ((0, 0), (1, 0)))
            moments = np.where(np.eye(kernel.m + 1), 1.0, means[:, :, None] * means[:, None])
        else:
            moments = kernel.summarize_frequencies(frequencies[rows])
        sides.append(ObjectMeasurements.from_moments(kernel, moments, shots[rows]))
    return compare_measurements(sides[0], sides[1], is_matrix=True)


class _EchoModel(Model):
    """Runs a compiled circuit and its inverse, and measures all qubits."""

    def __init__(self, model: CompiledSimilarity) -> None:
        self.similarity, self.device = model.similarity, model.device
        self.template = get_cached_echo_circuit(model)


def _design_mirror_experiment(model: PlacedModel, rows: ProgramInputs) -> Experiment:
    similarity = model.similarity
    # The prediction assumes that every error can flip a measured bit, so all qubits are measured.
    is_fully_measured = similarity.uses_overlap_circuit and similarity.m == similarity.qubits
    if is_fully_measured and find_product_circuit(similarity) is not None:
        binning = Binning(ShotScorer("overlap", similarity.m), "success")
        return Experiment(model, build_identity_inputs(similarity, rows), binning, is_mirror=True)
    if not isinstance(model, CompiledSimilarity):
        raise ValueError(
            "The copies of this tiled model are too costly to simulate, and their mirror circuits "
            "cannot run in parallel. Validate each of model.copies."
        )
    binning = Binning(ShotScorer("overlap", len(model.placement.qubits)), "success")
    return Experiment(_EchoModel(model), rows, binning, is_mirror=True)


def _design_object_experiment(
    model: PlacedModel, side: int, inputs: ProgramInputs, noise: Noise
) -> Experiment:
    similarity = model.similarity
    side_model: PlacedModel = model.get_side_model(side)  # type: ignore[assignment]
    if side_model.copy_count != model.copy_count:
        raise ValueError(
            f"model has {model.copy_count} copies of its left circuit and {side_model.copy_count} "
            f"of its right one, but validate needs equal counts. Tile it with "
            f"copies={side_model.copy_count}."
        )
    circuits = get_pauli_kernel(similarity).expand_bases(
        similarity.select_object_inputs(side, inputs)
    )
    rows = _append_rows_as_references(side_model, circuits)
    if (binning := choose_binning(side_model, ShotScorer("local", similarity.m), noise)) is None:
        raise ValueError(
            f"The circuit of method={similarity.method!r} is too costly to simulate with noise. "
            "Validate the same embedding with method='overlap', which has mirror circuits."
        )
    return Experiment(side_model, rows, binning)


def _append_rows_as_references(model: Model, rows: ProgramInputs) -> ProgramInputs:
    """Pads `rows` to whole sweep points, and appends some of them as the references."""
    row_count, copy_count = rows.row_count, model.copy_count
    indices = np.arange(model.count_sweep_points(row_count) * copy_count) % row_count
    reference_indices = np.arange(_REFERENCE_COUNT) * row_count // _REFERENCE_COUNT
    return rows.select_rows(np.concatenate([indices, reference_indices.repeat(copy_count)]))
