"""`SimilarityKernel`: a learned similarity as the kernel of scikit-learn's kernel methods."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_consistent_length

from gqsim_cirq._utils.argument_checks import check_choice, check_integer
from gqsim_cirq._utils.array_fields import Array
from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq._utils.digest import compute_digest
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.geometry import nearest_psd
from gqsim_cirq.estimation.gram import Diagonal
from gqsim_cirq.estimators.base import SHARED_PARAMETERS
from gqsim_cirq.estimators.fit_plan import FitPlan, ReadoutPlan
from gqsim_cirq.estimators.reference_classifier import LabelledEstimator
from gqsim_cirq.estimators.result_cache import ResultCache
from gqsim_cirq.training.pairs import Pairs

MAX_TRAINING_ROWS = 20_000
# Integer targets with more distinct values than this, and with few repeats, are continuous.
_MAX_INFERRED_CLASSES, _MIN_ROWS_PER_INFERRED_CLASS = 20, 4
# The fitted attributes that circuits determine.
_MEASURED_ATTRIBUTES = ("weights_", "training_", "nystrom_", "reference_measurements_")


class NystromMap(ConfigModel):
    """The map from a row's similarities with the landmarks to its kernel features.

    Attributes:
        landmarks: The indices of the landmarks among the training rows.
        projection: Shape (landmarks, rank).
        features: The features of the training rows, with shape (rows, rank).
    """

    landmarks: list[int]
    projection: Array
    features: Array


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class SimilarityKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LabelledEstimator):
    """Transforms rows to their similarities to the training rows, for `kernel="precomputed"`.

    `SimilarityEstimator` documents the other parameters. `budget` covers training only: each
    measured entry of a kernel matrix costs `shots` more. The clones that one search makes share
    their results, so that tuning a later step of a pipeline repeats no circuit.

    Args:
        landmarks: The maximum number of training rows that each row is compared with. The other
            entries are completed by the Nyström method. By default, all rows.
        diagonal: As for `estimate_gram_matrix`.
        target_type: Whether `y` holds "classes" or is "continuous". "auto" takes it as continuous
            if it has fractions or several columns, or over 20 distinct numbers with on average
            fewer than 4 rows each.

    Attributes:
        nystrom_: The `NystromMap`, or None without `landmarks`.
    """

    landmarks: int | None = None
    diagonal: Diagonal = "measure"
    target_type: Literal["auto", "classes", "continuous"] = "auto"

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._cache = vars(self).get("_cache") or ResultCache()
        # A search over `SVC(kernel=fitted_kernel)` clones the kernel, and calls it without a fit.
        if (source := self._get_fitted_source()) is not None:
            clone._fitted_source = copy.copy(source)
            clone._fitted_source._cache = clone._cache
            clone._fitted_source.__dict__.update(clone.get_params(deep=False))
        return clone

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fits the preprocessor and the circuit, and measures the landmarks or the objects.

        Args:
            X: An array or a DataFrame, with shape (rows, columns) and at most 20,000 rows.
            y: Class labels with shape (rows,), or continuous targets with shape (rows,) or (rows,
                outputs), whose default loss is "alignment". Without `y`, only the preprocessor and
                the bandwidth are fitted.

        Returns:
            This estimator.

        Raises:
            ValueError: The similarity is not symmetric, the data or a parameter is invalid, or the
                fit would exceed `max_shots`.
        """
        self._execute_plan(self.plan_fit(X, y))
        return self

    def plan_fit(self, X: Any, y: Any = None) -> FitPlan[Self]:
        """Does the part of `fit` that needs no sampler, and returns the plan of the rest."""
        self._reset_fit()
        self.nystrom_: NystromMap | None = None
        table, targets, is_continuous = self._fit_targets(X, y)
        x = self.references_ = self.left_.transform(table)
        if len(x) > MAX_TRAINING_ROWS:
            raise ValueError(
                f"X must have at most {MAX_TRAINING_ROWS:,} rows, not {len(x):,}. For more, use "
                "SimilarityClassifier."
            )
        pairs = None
        if targets is not None:
            pairs = (Pairs.from_values if is_continuous else Pairs.from_labels)(x, targets)
        rng = self._open_fit_session("kernel", table, targets, self.reduction)
        self._build_model(self.left_.angle_count, pair_count=0 if pairs is None else len(pairs))
        self._check_symmetry()
        plan = self._create_plan(pairs, rng)
        if is_continuous and self.loss is None:
            plan = dataclasses.replace(plan, train_options={"loss": "alignment"})
        if self.landmarks is not None:
            readout = ReadoutPlan(self._estimate_gram_usage, self._fit_nystrom_map)
            return dataclasses.replace(plan, readout=readout)
        check_choice("diagonal", self.diagonal, ("measure", "one"))
        return dataclasses.replace(plan, readout=self._plan_reference_measurements())

    def transform(self, X: Any) -> np.ndarray:
        """Estimates the kernel between `X` and the training rows.

        Args:
            X: An array or a DataFrame with the training columns.

        Returns:
            Shape (rows, training rows).
        """
        return self.similarities(X)

    def similarities(self, X: Any) -> np.ndarray:
        """Returns the result of `transform`, always as an array."""
        return self._estimate_kernel(self.compute_angles(X), self.references_)

    def fit_transform(self, X: Any, y: Any = None, **_: Any) -> np.ndarray:
        """Fits the estimator and estimates the Gram matrix from one triangle.

        Args:
            X: As for `fit`.
            y: As for `fit`.

        Returns:
            Shape (rows, rows). With shots or noise, the nearest positive semi-definite matrix.

        Raises:
            ValueError: As for `fit`. The check of `max_shots` includes the Gram matrix.
        """
        plan = self.plan_fit(X, y)
        is_trained = plan.pairs is not None and self.is_trainable and not self.is_exact
        shots = self._estimate_gram_usage(self.executor).shots + (self._budget if is_trained else 0)
        with self._reserve_shots(shots):
            self._execute_plan(plan)
            return self._estimate_gram(self.references_)

    def __call__(self, A: Any, B: Any) -> Any:
        """Estimates the fitted kernel between two tables, for `SVC(kernel=fitted_kernel)`.

        Args:
            A: An array or a DataFrame with the training columns, or one row as a 1-D array.
            B: Likewise. If it is the table `A` itself, the result is positive semi-definite.

        Returns:
            Shape (rows of A, rows of B), or a float for two 1-D arrays.
        """
        kernel = self._get_fitted_source() or self
        if np.ndim(A) == np.ndim(B) == 1:
            return float(kernel(np.atleast_2d(A), np.atleast_2d(B))[0, 0])
        left = kernel.compute_angles(A)
        if A is B:
            return kernel._estimate_gram(left)
        return kernel._estimate_kernel(left, kernel.compute_angles(B))

    def get_train_options(self, pairs: Pairs, readout_shots: int) -> dict[str, Any]:
        """Returns the arguments of `train`, which gets all of `budget`."""
        return super().get_train_options(pairs, 0)

    def on(self, **backend: Any) -> Self:
        """As for `SimilarityEstimator`. The copy shares no results with other clones."""
        return super().on(**backend)._detach_cache()

    def with_executor(self, executor: Executor) -> Self:
        """Returns a copy of the fitted kernel that measures with `executor`."""
        return super().with_executor(executor)._detach_cache()

    def _detach_cache(self) -> Self:
        self.__dict__.pop("_cache", None)
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self.references_)

    def _fit_targets(self, X: Any, y: Any) -> tuple[Any, np.ndarray | None, bool]:
        """Sets `left_` and `right_`. Returns the table, the targets and if they are continuous."""
        check_choice("target_type", self.target_type, ("auto", "classes", "continuous"))
        is_continuous = self.target_type == "continuous"
        if y is not None and self.target_type == "auto":
            is_continuous = _is_continuous(np.asarray(y))
        if y is not None and not is_continuous:
            table, _, codes = self._fit_preprocessor(X, y)
            return table, codes, False
        table = self._validate_table(X, reset=True)
        if y is not None:
            y = check_array(y, dtype=float, ensure_2d=False, input_name="y")
            check_consistent_length(table, y)
        self._fit_projection(table, None, self._get_max_features(0))
        return table, y, y is not None

    def _check_symmetry(self) -> None:
        similarity = self.similarity_
        # A tied score over all qubits is nearly symmetric, so only one triangle is measured.
        if not (
            similarity.is_symmetric
            or (similarity.has_unit_diagonal and similarity.m == similarity.qubits)
        ):
            raise ValueError(
                f"A kernel must be symmetric, but {similarity!r} is not. Use one embedding for "
                "both sides, with m equal to the qubit count or with a method that compares "
                "reduced states, such as 'swap' or 'tomography'."
            )

    def _get_gram_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"diagonal": self.diagonal, "symmetric": True}
        if self.landmarks is not None:
            count = check_integer("landmarks", self.landmarks)
            options["landmarks"] = min(count, len(self.references_))
        return options

    def _estimate_gram_usage(self, executor: Executor) -> Usage:
        return executor.estimate_gram_usage(len(self.references_), **self._get_gram_options())

    def _fit_nystrom_map(self, executor: Executor) -> None:
        result: Any = executor.estimate_gram_matrix(
            self.weights_, self.references_, **self._get_gram_options()
        )
        self.nystrom_ = NystromMap(
            landmarks=result.landmarks.tolist(),
            projection=result.projection,
            features=result.features,
        )
        if executor.shots is not None:
            self.reference_measurements_ = result.columns.measurements

    def _execute_plan(self, plan: FitPlan[Self]) -> None:
        def execute() -> dict[str, Any]:
            plan.execute()
            return {name: getattr(self, name) for name in _MEASURED_ATTRIBUTES}

        data = None if plan.pairs is None else plan.pairs.compute_sha256()
        self.__dict__.update(self._get_or_compute(("fit", data), [], 0, execute))

    def _estimate_gram(self, x: np.ndarray) -> np.ndarray:
        def estimate() -> np.ndarray:
            if self.nystrom_ is not None:
                features = self._estimate_features(self.nystrom_, x)
                return features @ features.T
            if self._uses_reference_measurements and self._are_references(x):
                measurements = self._get_reference_measurements()
                return nearest_psd(
                    self.executor.estimate_matrix(self.weights_, measurements, measurements)
                )
            matrix = self.executor.estimate_gram_matrix(
                self.weights_, x, **self._get_gram_options()
            )
            is_psd = self.similarity_.is_symmetric and self._is_noiseless()
            return matrix.value if is_psd else nearest_psd(matrix)

        return self._get_or_compute("gram", [self.weights_, x], len(x) ** 2, estimate)

    def _estimate_kernel(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        def estimate() -> np.ndarray:
            if (nystrom := self.nystrom_) is not None:
                features = self._estimate_features(nystrom, left)
                return features @ self._estimate_features(nystrom, right).T
            is_references = self._are_references(right)
            return self._estimate_matrix(left, self.references_ if is_references else right)

        arrays = [self.weights_, left, right]
        return self._get_or_compute("matrix", arrays, len(left) * len(right), estimate)

    def _estimate_features(self, nystrom: NystromMap, x: np.ndarray) -> np.ndarray:
        if self._are_references(x):
            return nystrom.features
        references = (
            self._get_reference_measurements()
            if self._uses_reference_measurements
            else self.references_
        )
        matrix = self.executor.estimate_matrix(self.weights_, x, references[nystrom.landmarks])
        return matrix.value @ nystrom.projection

    def _are_references(self, x: np.ndarray) -> bool:
        return x.shape == self.references_.shape and np.allclose(x, self.references_, 0, 1e-12)

    def _get_or_compute[Result](
        self, kind: Any, arrays: list[np.ndarray], entry_count: int, compute: Callable[[], Result]
    ) -> Result:
        """Calls `compute`, unless another clone has, with equal parameters, data and `arrays`."""
        if (cache := vars(self).get("_cache")) is None:
            return compute()
        arrays = [self.references_, *arrays]
        digests = tuple((array.shape, compute_digest(array.tobytes(), 64)) for array in arrays)
        key = kind, self._get_parameter_key(), digests
        # The entry keeps the parameters alive, so that their `id` values are not reused.
        result, _ = cache.get_or_compute(
            key, entry_count + self.references_.size, lambda: (compute(), self.get_params(False))
        )
        return copy.copy(result)

    def _get_parameter_key(self) -> tuple[Any, ...]:
        return tuple(
            id(value) if name in SHARED_PARAMETERS and not isinstance(value, str) else repr(value)
            for name, value in self.get_params(deep=False).items()
        )

    def _get_fitted_source(self) -> Self | None:
        """Returns this kernel if it is fitted, or else the fitted one that it is a clone of."""
        if self.__sklearn_is_fitted__():
            return self
        source = vars(self).get("_fitted_source")
        is_current = source is not None and source._get_parameter_key() == self._get_parameter_key()
        return source if is_current else None

    def _reset_fit(self) -> None:
        super()._reset_fit()
        self.__dict__.pop("_fitted_source", None)


def _is_continuous(y: np.ndarray) -> bool:
    if y.dtype.kind not in "iuf" or not y.ndim:
        return False
    if y.size > len(y) or (y != y.round()).any():
        return True
    max_class_count = max(_MAX_INFERRED_CLASSES, len(y) / _MIN_ROWS_PER_INFERRED_CLASS)
    return len(np.unique(y)) > max_class_count
