"""kind = "kernel": classifies rows by the Gram matrix of an untrained feature map."""

from collections.abc import Callable, Hashable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import cirq
import numpy as np
import pandas as pd
import pydantic
from sklearn.svm import SVC

from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.datasets.labels import draw_ranks_in_class
from gqsim_cirq.datasets.tasks import Task
from gqsim_cirq.estimation.counts import Counts, Histogram, sample_counts
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.sampling import compute_weight_probabilities
from gqsim_cirq.estimators.readouts import classify_by_mean_similarity
from gqsim_cirq.similarity import Model, Similarity
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.studies.cache import cache_per_study
from gqsim_cirq.studies.data_task import DataTask
from gqsim_cirq.studies.holdout import create_classical_control, subsample_stratified
from gqsim_cirq.studies.identity import KERNEL_DEFAULTS, Purpose
from gqsim_cirq.studies.pipelines import EstimatorPipeline, is_classification
from gqsim_cirq.studies.task import (
    Count,
    Measures,
    NonnegativeCount,
    Shots,
    TaskContext,
    create_choice_validator,
)

_MAX_FOLDS = 10
_MIN_VARIANCE = 1e-4


class _Sample(NamedTuple):
    """Held-out rows, each with its class code and its cross-validation fold."""

    indices: np.ndarray
    codes: np.ndarray
    folds: np.ndarray


class KernelTask(DataTask):
    """Measures the Gram matrix of `rows` held-out rows, and cross-validates `readout` on it.

    The preprocessor is fitted to the other rows, and the weights are random. A score of the Hamming
    weight on all qubits is measured on one triangle, which is mirrored.
    """

    defaults: ClassVar = KERNEL_DEFAULTS
    default_measures: ClassVar = ("accuracy",)
    measure_labels: ClassVar = {
        "accuracy": "cross-validated accuracy",
        "classical_accuracy": "accuracy of logistic regression on all features",
        "error": "RMS error",
        "mean": "mean similarity",
        "diagonal_mean": "mean self-similarity",
        "zero_fraction": "fraction of estimates that are 0",
        "bit_flips_used": "bit flips allowed",
        "shots_used": "shots used",
        "circuits_used": "circuits",
        "device_seconds_used": "device seconds used",
    }

    pipeline: Literal["estimator"]
    max_bit_flips: NonnegativeCount | Literal["auto"] | None = None  # type: ignore[assignment]
    readout: Annotated[str, create_choice_validator("readout", ("mean", "svc"))]
    rows: Annotated[Count, pydantic.Field(ge=4)]
    landmarks: Count | None = None
    diagonal: Annotated[str, create_choice_validator("diagonal", ("measure", "one"))] | None = None
    shots: Shots

    @property
    def sharing_key(self) -> Hashable | None:
        if self.sampler != "batch" or not self._uses_counts:
            return None
        score_keys = ("method", "max_bit_flips", "shots", "readout")
        return str([item for item in self.settings.items() if item[0] not in score_keys])

    def get_estimator_parameters(self, data: Task, seed: int) -> dict[str, Any]:
        if not is_classification(data):
            raise ValueError(f'kind = "kernel" needs the classes of one space, not {self.data!r}.')
        parameters = {"hybrid": False} | super().get_estimator_parameters(data, seed)
        if self._uses_counts:
            # The circuit of "local" preserves every outcome, so it serves all of these scores.
            parameters |= {"method": "local", "max_bit_flips": 0}
        return parameters | {"steps": 0, "readout": "mean"}

    def create_pipeline(self, seed: int) -> EstimatorPipeline:
        data = self.load_data(seed)
        return _create_pipeline(data, **self.get_estimator_parameters(data, seed))

    def check_feasibility(self) -> None:
        if self.max_bit_flips and self.method != "overlap":
            raise ValueError(f'max_bit_flips requires method = "overlap", not {self.method!r}.')
        if self.max_bit_flips == "auto" and not self._uses_counts:
            raise ValueError(
                'max_bit_flips = "auto" requires a shot count, and no m, mitigation, landmarks or '
                "diagonal."
            )
        similarity = self.create_pipeline(0).similarity
        if isinstance(self.max_bit_flips, int):
            # Validates max_bit_flips against m, which the pipeline of "local" does not.
            self.build_similarity(similarity.left, default_m=similarity.m)
        self.check_circuit(similarity, self.shots, is_remote=self.is_remote)
        model = self.compile_model(similarity)
        self._estimate_usage(self.create_executor(model, self.create_simulator(), self.shots), 0)

    def estimate_usage(self, context: TaskContext) -> Usage:
        similarity = self.create_pipeline(context.seed).similarity
        executor = self.create_dry_run_executor(context, similarity, Purpose.ESTIMATE, self.shots)
        usage = self._estimate_usage(executor, context.seed)
        return Usage() if self.shots == "exact" else usage

    def run(self, context: TaskContext) -> Measures:
        pipeline, data = self.create_pipeline(context.seed), self.load_data(context.seed)
        sample = _draw_sample(data, self.rows, context.seed)
        similarity, weights = pipeline.similarity, pipeline.initial_weights
        x, max_bit_flips = pipeline.data.test_xa[sample.indices], self.max_bit_flips
        with self.open_executor(context, similarity, Purpose.ESTIMATE, self.shots) as executor:
            usage = self._estimate_usage(executor, context.seed)
            if self._uses_counts:
                matrix, max_bit_flips = self._score_counts(executor, weights, x)
            else:
                options = self._get_gram_options(similarity)
                matrix = executor.estimate_gram_matrix(weights, x, **options).value
        off_diagonal = matrix[~np.eye(len(x), dtype=bool)]
        measures = {
            "accuracy": self._cross_validate(matrix, sample),
            "classical_accuracy": _cross_validate_classical(data, self.rows, context.seed),
            "mean": off_diagonal.mean(),
            "diagonal_mean": matrix.diagonal().mean(),
            "zero_fraction": np.mean(off_diagonal == 0),
            "bit_flips_used": max_bit_flips,
            "shots_used": usage.shots,
            "circuits_used": usage.circuits,
            "device_seconds_used": usage.device_seconds,
        }
        if self.max_bit_flips:
            # The noiseless values of this score would take longer than the rest of the task.
            return measures
        noiseless_matrix = _compute_noiseless_matrix(
            similarity, _ArrayKey.from_array(weights), _ArrayKey.from_array(x)
        )
        errors = matrix - noiseless_matrix
        is_measured = np.triu(np.ones_like(errors, bool)) | ~self._mirrors_triangle(similarity)
        return measures | {"error": np.sqrt(np.mean(errors[is_measured] ** 2))}

    @property
    def _scores_hamming_weight(self) -> bool:
        return self.method == "local" or bool(self.max_bit_flips)

    @property
    def _uses_counts(self) -> bool:
        """Whether the Gram matrix is computed from histograms of Hamming weights."""
        has_options = self.select_settings("m", "landmarks", "diagonal") or self.mitigation_name
        return self._scores_hamming_weight and self.shots != "exact" and not has_options

    def _mirrors_triangle(self, similarity: Similarity) -> np.bool_:
        return np.bool_(self._scores_hamming_weight and similarity.m == similarity.qubits)

    def _get_gram_options(self, similarity: Similarity) -> dict[str, Any]:
        symmetry = {"symmetric": True} if self._mirrors_triangle(similarity) else {}
        return self.select_settings("landmarks", "diagonal") | symmetry

    def _estimate_usage(self, executor: Executor, seed: int) -> Usage:
        row_count = len(_draw_sample(self.load_data(seed), self.rows, seed).indices)
        if self._uses_counts:
            return executor.estimate_usage(row_count * (row_count + 1) // 2)
        options = self._get_gram_options(executor.model.similarity)
        return executor.estimate_gram_usage(row_count, **options)

    def _score_counts(
        self, executor: Executor, weights: np.ndarray, x: np.ndarray
    ) -> tuple[np.ndarray, Any]:
        """Returns the Gram matrix and its `max_bit_flips`, which the diagonal may determine."""
        rows, columns = np.triu_indices(len(x))
        counts = _sample_weight_counts(executor, weights, x[rows], x[columns])
        max_bit_flips = self.max_bit_flips
        if max_bit_flips == "auto":
            max_bit_flips = counts[rows == columns].choose_max_bit_flips()
        estimate = counts.estimate(method=self.method, max_bit_flips=max_bit_flips)
        matrix = np.empty((len(x), len(x)))
        matrix[rows, columns] = matrix[columns, rows] = estimate.value
        return matrix, max_bit_flips

    def _cross_validate(self, matrix: np.ndarray, sample: _Sample) -> float:
        def predict_fold(is_train: np.ndarray) -> np.ndarray:
            codes, test_block = sample.codes[is_train], matrix[np.ix_(~is_train, is_train)]
            if self.readout == "mean":
                return classify_by_mean_similarity(test_block, codes)
            # Bandwidth and noise scale the kernel, so C applies to unit variance in feature space.
            train_block = matrix[np.ix_(is_train, is_train)]
            variance = max(train_block.diagonal().mean() - train_block.mean(), _MIN_VARIANCE)
            classifier = SVC(C=1 / variance, kernel="precomputed").fit(train_block, codes)
            return classifier.predict(test_block)

        return _score_folds(predict_fold, sample)


class _ArrayKey(NamedTuple):
    """A float array as a cache key."""

    content: bytes
    shape: tuple[int, ...]

    @classmethod
    def from_array(cls, array: np.ndarray) -> _ArrayKey:
        return cls(array.astype(float).tobytes(), array.shape)

    def to_array(self) -> np.ndarray:
        return np.frombuffer(self.content).reshape(self.shape).copy()


@cache_per_study
def _create_pipeline(data: Task, **parameters: Any) -> EstimatorPipeline:
    return EstimatorPipeline(data, parameters)


@cache_per_study
def _draw_sample(data: Task, max_rows: int, seed: int) -> _Sample:
    rng = np.random.default_rng(seed)
    indices = subsample_stratified(data.test_labels_a, max_rows, rng)
    codes = pd.factorize(data.test_labels_a[indices])[0]
    if np.sum(np.bincount(codes) > 1) < 2:
        raise ValueError(
            f"rows = {max_rows} gives {len(codes)} held-out rows, but cross-validation needs two "
            "classes with at least 2 rows each."
        )
    return _Sample(indices, codes, draw_ranks_in_class(codes, rng) % _MAX_FOLDS)


def _score_folds(predict: Callable[[np.ndarray], np.ndarray], sample: _Sample) -> float:
    """Returns the accuracy of `predict`, which takes a mask of the training rows."""
    predictions = np.empty_like(sample.codes)
    for fold in np.unique(sample.folds):
        predictions[sample.folds == fold] = predict(sample.folds != fold)
    return float(np.mean(predictions == sample.codes))


@cache_per_study
def _cross_validate_classical(data: Task, max_rows: int, seed: int) -> float:
    sample = _draw_sample(data, max_rows, seed)
    x = data.compute_baseline_features()[1][sample.indices]

    def predict_fold(is_train: np.ndarray) -> np.ndarray:
        classifier = create_classical_control().fit(x[is_train], sample.codes[is_train])
        return classifier.predict(x[~is_train])

    return _score_folds(predict_fold, sample)


@cache_per_study
def _compute_noiseless_matrix(
    similarity: Similarity, weights: _ArrayKey, x: _ArrayKey
) -> np.ndarray:
    executor, rows = Executor(similarity, BatchSimulator(threads=1)), x.to_array()
    return executor.estimate_matrix(weights.to_array(), rows, rows).value


def _sample_weight_counts(
    executor: Executor, weights: np.ndarray, xa: np.ndarray, xb: np.ndarray
) -> Counts:
    """Measures each pair. A simulator draws one representative bitstring per Hamming weight."""
    model, shots = executor.model, executor.shots or 0
    simulator = SamplerAdapter(executor.sampler).plain_simulator
    if simulator is None:
        return sample_counts(model, weights, xa, xb, sampler=executor.sampler, shots=shots)
    keys = map(_ArrayKey.from_array, (weights, xa, xb))
    probabilities = _compute_weight_probabilities(model, simulator.noise, simulator.threads, *keys)
    bits = np.tri(model.similarity.m + 1, model.similarity.m, -1, dtype=bool)
    histograms = simulator.rng.multinomial(shots, probabilities.clip(0, 1))
    return Counts([Histogram(bits[counts > 0], counts[counts > 0]) for counts in histograms])


@cache_per_study
def _compute_weight_probabilities(
    model: Model, noise: cirq.NoiseModel, thread_count: int | None, *arrays: _ArrayKey
) -> np.ndarray:
    inputs = model.similarity.build_inputs(*(key.to_array() for key in arrays), paired=True)
    return compute_weight_probabilities(model, inputs, BatchSimulator(noise, threads=thread_count))
