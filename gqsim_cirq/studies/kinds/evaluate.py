"""kind = "evaluate": scores a saved model on a table, for each device, noise and shot count."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.datasets.dataset import Dataset
from gqsim_cirq.datasets.names import find_indices, format_names, has_column
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimators.serialization import load_model
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.studies import cache
from gqsim_cirq.studies.circuit_task import CircuitTask
from gqsim_cirq.studies.data_task import compute_array_digest
from gqsim_cirq.studies.identity import EVALUATE_DEFAULTS, Purpose
from gqsim_cirq.studies.task import Count, Measures, Shots, TaskContext


class _Inputs(NamedTuple):
    """A fitted estimator, and the table's angles, class indices (if labelled) and digest."""

    estimator: Any
    angles: np.ndarray
    class_indices: np.ndarray | None
    data_digest: str

    @property
    def has_untrained_control(self) -> bool:
        # A linear readout is fitted to the trained similarities, and is invalid for other weights.
        return self.class_indices is not None and getattr(self.estimator, "head_", None) is None


class EvaluateTask(CircuitTask):
    """The study's device, noise and shots override those that are saved with the model."""

    defaults: ClassVar = EVALUATE_DEFAULTS
    file_keys: ClassVar = CircuitTask.file_keys | {"model": tuple, "data": tuple}
    default_measures: ClassVar = ("accuracy", "agreement", "error")
    measure_labels: ClassVar = {
        "accuracy": "accuracy",
        "untrained_accuracy": "untrained accuracy",
        "noiseless_accuracy": "accuracy without noise",
        "agreement": "agreement with exact decisions",
        "error": "RMS error of the similarities",
    }

    model: str
    data: str
    label: str | None = None
    encoding: str | None = None
    shots: Shots
    test_rows: Count

    def compute_input_digests(self) -> dict[str, str]:
        digests = {
            "data": self._inputs.data_digest,
            "model": cache.compute_file_digest(self.model),
        }
        return super().compute_input_digests() | digests

    def check_feasibility(self) -> None:
        self.check_circuit(self._inputs.estimator.similarity_, self.shots, is_remote=self.is_remote)

    def estimate_usage(self, context: TaskContext) -> Usage:
        estimator, angles, *_ = inputs = self._inputs
        shape = min(self.test_rows, len(angles)), len(estimator.references_)
        matrix_usage = self.estimate_pair_usage(
            context, estimator.similarity_, Purpose.TEST, self.shots, shape
        )
        return matrix_usage * (1 + inputs.has_untrained_control)

    def run(self, context: TaskContext) -> Measures:
        estimator, angles, class_indices, _ = inputs = self._inputs
        similarity, rng = estimator.similarity_, np.random.default_rng(context.seed)
        row_indices = np.sort(rng.permutation(len(angles))[: self.test_rows])
        xa, xb = angles[row_indices], estimator.references_
        weights_by_prefix = {"": estimator.weights_}
        if inputs.has_untrained_control:
            weights_by_prefix["untrained_"] = similarity.initial_weights(context.seed)
        with self.open_executor(context, similarity, Purpose.TEST, self.shots) as executor:
            matrices = {
                prefix: executor.estimate_matrix(weights, xa, xb).value
                for prefix, weights in weights_by_prefix.items()
            }
        noiseless_executor = Executor(similarity, BatchSimulator(threads=context.thread_count))
        matrices["noiseless_"] = noiseless_executor.estimate_matrix(
            estimator.weights_, xa, xb
        ).value
        executors = dict.fromkeys(matrices, executor) | {"noiseless_": noiseless_executor}
        decisions = {
            prefix: estimator.with_executor(executors[prefix]).decide(matrix)
            for prefix, matrix in matrices.items()
        }
        accuracies = {
            f"{prefix}accuracy": np.mean(
                find_indices(predictions, estimator.classes_) == class_indices[row_indices]
            )
            for prefix, predictions in decisions.items()
            if class_indices is not None
        }
        return accuracies | {
            "agreement": np.mean(decisions[""] == decisions["noiseless_"]),
            "error": np.sqrt(np.mean((matrices[""] - matrices["noiseless_"]) ** 2)),
        }

    @property
    def _inputs(self) -> _Inputs:
        return _load_inputs(self.model, self.data, self.label, self.encoding)


@cache.cache_per_study
def _load_inputs(
    model_path: str, data_path: str, label: str | None, encoding: str | None
) -> _Inputs:
    for path in (model_path, data_path):
        if not Path(path).is_file():
            raise ValueError(f"{path} is not a file. Paths are relative to the study's file.")
    estimator = load_model(model_path, sampler="batch")
    reader_options = {"encoding": encoding} if encoding else {}
    # Empty rows are dropped, so that a blank line changes neither the scores nor the task id.
    table = estimator.left_.read_table(data_path, **reader_options).dropna(how="all")
    if label is None and estimator.label_ is not None and has_column(table, estimator.label_):
        label = estimator.label_
    if label is None or not hasattr(estimator, "classes_"):
        angles = estimator.compute_angles(table)
        return _Inputs(estimator, angles, None, compute_array_digest(angles))
    dataset = Dataset.from_table(table, label)
    labels: Any = dataset.labels
    angles, class_indices = (
        estimator.compute_angles(dataset.table),
        find_indices(labels, estimator.classes_),
    )
    if (class_indices < 0).all():
        raise ValueError(
            f"label = {label!r} in {data_path} has the values {format_names(labels.unique())}, but "
            f"none is a class of the model ({format_names(estimator.classes_)})."
        )
    return _Inputs(estimator, angles, class_indices, compute_array_digest(angles, class_indices))
