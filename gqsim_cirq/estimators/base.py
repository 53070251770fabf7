"""The base class of the estimators: parameters, preprocessing, backend and training."""

import contextlib
import copy
import dataclasses
import math
import numbers
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gqsim_cirq._utils.argument_checks import check_choice, check_integer, check_real
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.backend import DEFAULT_SHOTS, open_session
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.datasets.preprocessing import DEFAULT_SPREAD, AxisFinder, Preprocessor
from gqsim_cirq.embeddings import Embedding, HybridEmbedding, PairEmbedding
from gqsim_cirq.embeddings.resolver import BUILTIN_EMBEDDINGS, resolve_embedding
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.estimators import bandwidth, default_circuit
from gqsim_cirq.estimators.default_circuit import DEFAULT_EMBEDDING, DEFAULT_QUBITS
from gqsim_cirq.estimators.fit_plan import FitPlan, ReadoutPlan
from gqsim_cirq.estimators.prediction_tables import (
    PredictionColumns,
    PredictionRequest,
    join_id_columns,
    tabulate_matches,
)
from gqsim_cirq.estimators.saved_backend import SavedBackend
from gqsim_cirq.similarity import Method, Model
from gqsim_cirq.training.fit import Fit
from gqsim_cirq.training.pairs import Pairs

BACKEND_PARAMETERS = ("sampler", "device", "noise", "shots", "mitigation")
REUPLOADING_EMBEDDINGS = (None, "reuploading", "reuploading-line")
# Clones share these objects instead of copying them.
SHARED_PARAMETERS = ("sampler", "device", "noise", "embedding")
DEFAULT_BUDGET = 10**6
# The fraction of `budget` for the measurements that calibrate a readout.
CALIBRATION_BUDGET_FRACTION = 0.1
MIN_CALIBRATION_SHOTS = 16
_DEFAULT_TOMOGRAPHY_QUBITS = 2
_MAX_ENTRIES_PER_BLOCK = 2**24
# The default circuit gets a linear layer if there are this many pairs per weight of the layer.
_MIN_PAIRS_PER_LINEAR_WEIGHT = 10


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class SimilarityEstimator(BaseEstimator):
    """The parameters that all estimators take. Without `shots` and `budget`, values are exact.

    If Ctrl-C interrupts training, `fit` raises `KeyboardInterrupt` and runs no further circuit.
    The estimator then has the latest weights and an uncalibrated readout, and can predict.

    Args:
        qubits: The qubit count of the default or named embedding. The default is 4, and up to 8
            for a `SimilarityClassifier` with exact values and no device or noise.
        layers: Its layer count.
        method: As for `Similarity`.
        m: As for `Similarity`. For "tomography" the default is 2, which needs 9 bases.
        max_bit_flips: As for `Similarity`.
        gamma: As for `Similarity`.
        embedding: A built-in name such as "zz" or "reuploading-line", an OpenQASM 3 file,
            MODULE:FUNCTION, an embedding, or a `Similarity`, compiled or not. The default is
            "reuploading".
        features: The maximum feature count of the default or named embedding. Wider tables are
            reduced.
        hybrid: Whether a trainable linear layer precedes the embedding. By default, only the
            default embedding has one, if values are exact and there are at least 10 pairs per
            weight of the layer.
        spread: The bandwidth: the RMS angle after scaling, in radians. "auto" selects it from the
            training data, without shots. None disables scaling.
        sampler: A name that `make_sampler` takes, a `Backend`, or any `cirq.Sampler`. Clones share
            the object.
        device: A name, a file or a `Device` to compile for.
        noise: A name, a file or a `Noise`, for a named sampler.
        shots: Shots per similarity after training. The default is 1,000 if `budget` is set.
        budget: The maximum total shots of `fit`. The default is 1e6 if `shots` is set.
        mitigation: As for `estimate`.
        optimizer: As for `train`.
        loss: As for `train`. The default is "squared".
        steps: As for `train`. 0 leaves the circuit untrained, as a control.
        random_state: Seeds the fit and a named sampler. If it is None and the sampler records, the
            seed is stored with the recording, so that an interrupted fit can resume.

    Attributes:
        similarity_: The `Similarity`.
        weights_: Its weights, with shape (similarity_.num_weights,).
        left_: The fitted `Preprocessor` of the rows to predict for.
        right_: The fitted `Preprocessor` of the references.
        references_: The right angles in radians, with shape (references, features).
        reference_measurements_: With "tomography" or "projected" and shots, the stored
            `ObjectMeasurements` of `references_`, once they are measured. Otherwise None.
        spread_: The bandwidth in radians, or None without scaling.
        training_: The `Fit`, or None if the estimator was loaded or is untrained.
    """

    qubits: int | None = None
    layers: int = 2
    method: Method = "overlap"
    m: int | None = None
    max_bit_flips: int = 0
    gamma: float = 1.0
    embedding: str | os.PathLike[str] | Embedding | PairEmbedding | Model | None = None
    features: int | None = None
    hybrid: bool | None = None
    spread: float | Literal["auto"] | None = "auto"
    sampler: Any = None
    device: Any = None
    noise: Any = None
    shots: int | None = None
    budget: int | None = None
    mitigation: str | None = None
    optimizer: Any = None
    loss: Any = None
    steps: int | None = None
    random_state: Any = None

    if TYPE_CHECKING:
        left_: Preprocessor = dataclasses.field(init=False)
        right_: Preprocessor = dataclasses.field(init=False)
        references_: np.ndarray = dataclasses.field(init=False)
        weights_: np.ndarray = dataclasses.field(init=False)
        reference_measurements_: ObjectMeasurements | None = dataclasses.field(init=False)

    def __sklearn_clone__(self) -> Self:
        # A copy of a sampler would repeat its random numbers and reset its usage count.
        shared = {name: getattr(self, name) for name in SHARED_PARAMETERS}
        template = copy.copy(self).set_params(**dict.fromkeys(shared))
        return BaseEstimator.__sklearn_clone__(template).set_params(**shared)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.spread is not None
        tags.non_deterministic = not self.is_exact
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    @property
    def notes_(self) -> list[str]:
        """Messages on dropped, encoded, imputed or reduced columns, and on discarded training."""
        notes = [*self.left_.notes, *([] if self.right_ is self.left_ else self.right_.notes)]
        if self.training_ is not None and not np.array_equal(self.weights_, self.training_.weights):
            notes.append("Kept the untrained weights, which have the lower leave-one-out error.")
        return notes

    @property
    def is_exact(self) -> bool:
        """Whether the estimator uses exact values instead of shots."""
        return self.shots is None and self.budget is None

    @property
    def is_trainable(self) -> bool:
        """Whether the circuit has weights, and `steps` is not 0."""
        return self.steps != 0 and self.similarity_.num_weights > 0

    @property
    def executor(self) -> Executor:
        """The compiled model, sampler, shots and mitigation with which the estimator predicts."""
        return self._executor

    @executor.setter
    def executor(self, executor: Executor) -> None:
        self._executor = executor

    def compute_angles(self, X: Any) -> np.ndarray:
        """Applies the left preprocessor.

        Args:
            X: An array or a DataFrame with the training columns.

        Returns:
            Angles in radians, with shape (rows, features).
        """
        check_is_fitted(self)
        return self.left_.transform(self._validate_table(X))

    def similarities(self, X: Any) -> np.ndarray:
        """Estimates the similarity of each row to each of `references_`.

        Args:
            X: An array or a DataFrame with the training columns.

        Returns:
            Shape (rows, references).
        """
        return self._estimate_matrix(self.compute_angles(X), self.references_)

    def decide(self, matrix: np.ndarray) -> np.ndarray:
        """Applies the readout, without running a circuit.

        Args:
            matrix: The result of `similarities`, with shape (rows, references).

        Returns:
            For each row, the index of the most similar reference. A classifier returns the class,
            and `GraphCompleter` a boolean for each entry.
        """
        return np.argmax(matrix, axis=1)

    def on(self, **backend: Any) -> Self:
        """Moves the fitted estimator to another backend.

        Args:
            **backend: New values of `sampler`, `device`, `noise`, `shots` or `mitigation`.

        Returns:
            A copy with the same weights and readout.

        Raises:
            ValueError: `backend` has another key.
        """
        check_is_fitted(self)
        for name in backend:
            check_choice("setting", name, BACKEND_PARAMETERS)
        estimator = copy.copy(self).set_params(**backend)
        if "shots" in backend and estimator.shots is None:
            estimator.budget = None
        if not isinstance(backend.get("sampler"), str | None) and "noise" not in backend:
            estimator.noise = None
        if any(
            name in backend and backend[name] != getattr(self.backend_, name)
            for name in ("noise", "mitigation")
        ):
            estimator.reference_measurements_ = None
        custom_model = None if "device" in backend else self.embedding
        estimator._open_session()
        estimator._create_executor(
            custom_model if isinstance(custom_model, Model) else self.similarity_
        )
        return estimator

    def with_executor(self, executor: Executor) -> Self:
        """Returns a copy of the fitted estimator that predicts with `executor`."""
        estimator = copy.copy(self)
        estimator.executor, estimator.reference_measurements_ = executor, None
        return estimator

    def measure_references(self) -> Self:
        """Measures `references_` again, for "tomography" or "projected" with shots.

        Predictions then measure only the new rows, and `save` stores the measurements.

        Returns:
            This estimator.

        Raises:
            ValueError: The method measures pairs, or the run would exceed `max_shots`.
        """
        check_is_fitted(self)
        self._measure_references(self.executor)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted estimator as JSON, for `load_model`.

        Args:
            path: The file to write. It is replaced atomically.

        Raises:
            ValueError: The embedding, a label or a node name cannot be represented in JSON.
        """
        # The serialization module imports every subclass.
        from gqsim_cirq.estimators.serialization import write_model

        check_is_fitted(self)
        write_model(self, path)

    def tabulate_predictions(self, request: PredictionRequest) -> pd.DataFrame:
        """Returns the output of `gqsim predict`: id columns and predictions for each input row."""
        request.reject_two_table_options()
        table = request.read_data(self.left_)
        return join_id_columns(self.left_, table, self._predict_columns(table, request))

    def _predict_columns(
        self, table: pd.DataFrame, request: PredictionRequest
    ) -> PredictionColumns:
        return tabulate_matches(
            self._estimate_blocks(self.compute_angles(table), self.references_), 1
        )

    def _estimate_matrix(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        is_stored = right is self.references_ and self._uses_reference_measurements
        columns = self._get_reference_measurements() if is_stored else right
        return self.executor.estimate_matrix(self.weights_, left, columns).value

    @property
    def _uses_reference_measurements(self) -> bool:
        return self.similarity_.measures_objects and self.executor.shots is not None

    def _get_reference_measurements(self) -> ObjectMeasurements:
        return self.reference_measurements_ or self._measure_references(self.executor)

    def _measure_references(self, executor: Executor) -> ObjectMeasurements:
        self.reference_measurements_ = executor.measure_objects(self.weights_, self.references_, 1)
        return self.reference_measurements_

    def _plan_reference_measurements(self) -> ReadoutPlan:
        if not self._uses_reference_measurements:
            return ReadoutPlan()
        shape = 0, len(self.references_)
        return ReadoutPlan(
            lambda executor: executor.estimate_usage(shape), self._measure_references
        )

    def _estimate_pairs(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self.executor.estimate_pairs(self.weights_, left, right).value

    def _estimate_blocks(self, left: np.ndarray, right: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the similarity matrix in blocks of rows, to bound the memory."""
        block_size = max(1, _MAX_ENTRIES_PER_BLOCK // len(right))
        blocks = [left[start : start + block_size] for start in range(0, len(left), block_size)]
        self._identify_request("predict", left, right)
        shapes = [(len(block), len(right)) for block in blocks]
        if right is self.references_ and self._uses_reference_measurements:
            unmeasured_count = 0 if self.reference_measurements_ else len(right)
            shapes = [(0, unmeasured_count), *((len(block), 0) for block in blocks)]
        with self._reserve_shots(sum(map(self._count_shots, shapes))):
            for block in blocks:
                yield self._estimate_matrix(block, right)

    def _identify_request(self, kind: str, *inputs: Any) -> None:
        """Sets the identity of the recorded run, if this request is its first."""
        SamplerAdapter(self.executor.sampler).identify_request(
            kind, self.similarity_, self.weights_, self.executor.shots, self.mitigation, *inputs
        )

    def _reserve_shots(self, shots: int) -> contextlib.AbstractContextManager[None]:
        """Checks `shots` against `max_shots`, and marks a recorded run as in progress."""
        return SamplerAdapter(self.executor.sampler).reserve_usage(lambda: Usage(shots=shots))

    def _count_shots(self, pairs: int | tuple[int, int]) -> int:
        return self.executor.estimate_usage(pairs).shots

    def _count_input_columns(self) -> int:
        return len(self.left_.inputs)

    def _validate_table(self, X: Any, *, reset: bool = False) -> Any:
        """Applies scikit-learn's checks to an array. `Preprocessor` checks a DataFrame."""
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, skip_check_array=True) if reset else X
        estimator = self
        if not reset:
            # Array columns are matched by index, so the warning on feature names does not apply.
            estimator = copy.copy(self)
            estimator.__dict__.pop("feature_names_in_", None)
        ensure_all_finite = True if self.spread is None else "allow-nan"
        return validate_data(
            estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=ensure_all_finite
        )

    def _reset_fit(self) -> None:
        """Deletes the fitted attributes, so that a failed fit leaves none of the previous one."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.spread_ = DEFAULT_SPREAD if self.spread == "auto" else self.spread
        if self.spread_ is not None and not 0 < check_real("spread", self.spread_) < math.inf:
            raise ValueError(
                f"spread must be positive and finite, 'auto' or None, not {self.spread!r}."
            )
        self.label_: str | None = None
        self.training_: Fit | None = None
        self.reference_measurements_ = None

    def _open_fit_session(self, *data: Any) -> np.random.Generator:
        """Opens the backend for a fit on `data`, and returns the fit's random generator."""
        # The tuple is part of a recording's identity. Parameters of subclasses belong in `data`.
        settings = (
            *(self._qubit_count, self.layers, self.method, self.m, self.features, self.hybrid),
            *(self.spread, self.shots, self.budget, self.mitigation, self.steps),
            None if self.embedding is None else self._build_similarity([None], hybrid=False),
            *(
                value if isinstance(value, str | numbers.Integral) else None
                for value in (self.optimizer, self.loss or "squared", self.random_state)
            ),
            *self._get_similarity_options().items(),
        )
        self._open_session(request=("fit", settings, *data))
        return self._create_rng()

    def _open_session(self, request: Sequence[Any] | None = None) -> None:
        seed = int(_create_generator(self.random_state).spawn(1)[0].integers(2**31))
        self._session = open_session(
            self.sampler, device=self.device, noise=self.noise, seed=seed, request=request
        )

    def _create_rng(self) -> np.random.Generator:
        seed = self.random_state
        if seed is None and (seed := SamplerAdapter(self._session.sampler).resolve_seed(None)):
            seed %= 2**32  # The range of `RandomState` seeds.
        return _create_generator(seed)

    @property
    def _qubit_count(self) -> int:
        return check_integer("qubits", DEFAULT_QUBITS if self.qubits is None else self.qubits)

    @property
    def _has_named_embedding(self) -> bool:
        return isinstance(self.embedding, str | os.PathLike | None)

    def _resolve_embedding(self, feature_count: int | None, qubit_count: int | None = None) -> Any:
        """Returns the named embedding. If `feature_count` is None, it has its maximum."""
        name: Any = DEFAULT_EMBEDDING if self.embedding is None else self.embedding
        qubit_count = qubit_count or self._qubit_count
        layer_count = check_integer("layers", self.layers, 0)
        return resolve_embedding(
            name, qubits=qubit_count, layers=layer_count, features=feature_count
        )

    def _get_similarity_options(self) -> dict[str, Any]:
        """Returns the keyword-only arguments of `Similarity` that differ from their defaults."""
        options = {name: getattr(self, name) for name in ("max_bit_flips", "gamma")}
        return {k: v for k, v in options.items() if v != getattr(SimilarityEstimator, k)}

    def _build_similarity(
        self,
        feature_counts: Sequence[int | None],
        *,
        hybrid: bool,
        m: int | None = None,
        qubit_count: int | None = None,
    ) -> Model:
        """Returns the model. A named embedding is tied if there is one feature count."""
        if isinstance(self.embedding, Model):
            return self.embedding
        sides: list[Any] = [self.embedding]
        if self._has_named_embedding:
            sides = [self._resolve_embedding(count, qubit_count) for count in feature_counts]
        else:
            m = None
        if self.method == "tomography":
            m = min(_DEFAULT_TOMOGRAPHY_QUBITS, sides[0].qubits)
        if hybrid and isinstance(sides[0], Embedding) and not isinstance(sides[0], HybridEmbedding):
            sides = [default_circuit.get_cached_hybrid(side, side.features) for side in sides]
        return default_circuit.get_cached_similarity(
            sides[0],
            sides[1] if sides[1:] else None,
            self.method,
            m if self.m is None else self.m,
            **self._get_similarity_options(),
        )

    def _get_max_features(self, side: int, preferred_count: int = 0) -> int:
        """Returns one side's feature limit. With shots it is lower, to decrease training cost."""
        if not self._has_named_embedding:
            return self._build_similarity([], hybrid=False).similarity.features[side]
        if self.features is not None:
            return check_integer("features", self.features)
        capacity = self._resolve_embedding(None).features
        if self.is_exact or self.embedding not in REUPLOADING_EMBEDDINGS:
            return capacity
        return min(capacity, max(self._qubit_count, preferred_count))

    def _reduce_features(
        self, scaler: Preprocessor, X: Any, max_features: int, find_axes: AxisFinder | None = None
    ) -> Preprocessor:
        has_fixed_width = not (self.embedding is None or self.embedding in BUILTIN_EMBEDDINGS)
        if has_fixed_width and self._has_named_embedding:
            max_features = self._resolve_embedding(min(max_features, scaler.angle_count)).features
        return scaler.reduce(
            X, max_features, spread=self.spread_, find_axes=find_axes, pad=has_fixed_width
        )

    def _build_model(self, *feature_counts: int, pair_count: int, m: int | None = None) -> None:
        """Sets `similarity_`, tied if there is one feature count, and creates the executor."""
        hybrid = self.hybrid
        if hybrid is None:
            weight_count = sum(count * (count + 1) for count in feature_counts)
            has_enough_pairs = pair_count >= _MIN_PAIRS_PER_LINEAR_WEIGHT * weight_count
            hybrid = self.embedding is None and self.is_exact and has_enough_pairs
        self._set_model(self._build_similarity(feature_counts, hybrid=bool(hybrid), m=m))

    def _set_model(self, model: Model) -> None:
        self.similarity_ = model.similarity
        self._create_executor(model)
        self.backend_ = SavedBackend.from_settings(
            self.sampler, self.device, self.noise, self.executor.shots, self.mitigation
        )

    def _select_bandwidth(self, pairs: Pairs | None, *, is_aligned: bool = False) -> Pairs | None:
        """Applies spread="auto" to the preprocessors and references, and returns scaled `pairs`.

        Args:
            pairs: The training pairs. If None, the rows are `references_`, without targets.
            is_aligned: Whether the two sides of an untied model have the same coordinates.
        """
        if self.spread != "auto":
            return pairs
        similarity = self.similarity_
        is_informative = bool(similarity.sides) and (similarity.right is None or is_aligned)
        # A linear layer learns the bandwidth.
        has_linear_layer = pairs is not None and default_circuit.has_linear_layer(similarity)
        if has_linear_layer or not (is_informative and bandwidth.can_simulate(similarity)):
            scale = bandwidth.get_default_scale(similarity)
        elif pairs is None:
            scale = bandwidth.select_scale_by_variance(similarity, self.references_)
        else:
            scale = bandwidth.select_scale_by_covariance(similarity, pairs)
        self._scale_angles(scale)
        self.references_ = scale * self.references_
        if pairs is not None:
            pairs = copy.copy(pairs)
            pairs.xa, pairs.xb = scale * pairs.xa, scale * pairs.xb
        return pairs

    def _scale_angles(self, scale: float) -> None:
        left = self.left_.with_scaled_angles(scale)
        self.right_ = left if self.right_ is self.left_ else self.right_.with_scaled_angles(scale)
        self.left_, self.spread_ = left, scale * DEFAULT_SPREAD

    def _is_noiseless(self) -> bool:
        """Returns whether the executor computes exact values without noise."""
        simulator = SamplerAdapter(self.executor.sampler).exact_simulator
        if simulator is None or self.executor.shots is not None:
            return False
        return not simulator.adds_noise(self.executor.model.template)

    def _create_executor(self, model: Model) -> None:
        shots = None
        if not self.is_exact:
            shots = check_integer("shots", DEFAULT_SHOTS if self.shots is None else self.shots)
        self.executor = Executor.from_session(
            self._session, model, shots=shots, mitigation=self.mitigation
        )

    @property
    def _budget(self) -> int:
        return check_integer("budget", DEFAULT_BUDGET if self.budget is None else self.budget)

    def _create_plan(
        self, pairs: Pairs | None, rng: np.random.Generator, *, is_aligned: bool = False
    ) -> FitPlan[Self]:
        """Returns a plan without a readout. The arguments are as for `_select_bandwidth`."""
        pairs = self._select_bandwidth(pairs, is_aligned=is_aligned)
        return self._create_scaled_plan(pairs, rng, is_aligned=is_aligned)

    def _create_scaled_plan(
        self, pairs: Pairs | None, rng: np.random.Generator, *, is_aligned: bool = False
    ) -> FitPlan[Self]:
        """As `_create_plan`, for `pairs` whose bandwidth is final."""
        seed = int(rng.integers(2**32))
        # The overlap of two independent wide states vanishes, and so does its gradient.
        is_shared = is_aligned or self.similarity_.qubits > default_circuit.MAX_NARROW_QUBITS
        weights = default_circuit.sample_initial_weights(self.similarity_, rng, is_shared=is_shared)
        return FitPlan(self, pairs, weights, seed)

    def _check_readout_shots(self, readout_shots: int) -> None:
        if not self.is_exact and readout_shots >= self._budget:
            raise ValueError(
                f"budget={self._budget:,} is too small: the readout needs {readout_shots:,} "
                "shots. Increase `budget`, or decrease `shots` or `references`."
            )

    def get_train_options(self, pairs: Pairs, readout_shots: int) -> dict[str, Any]:
        """Returns the arguments of `train` that leave `readout_shots` of `budget` unspent."""
        return {"loss": self.loss or "squared"} | self._get_optimizer_options(pairs, readout_shots)

    def _get_optimizer_options(self, pairs: Pairs, readout_shots: int) -> dict[str, Any]:
        if not self.is_exact:
            self._check_readout_shots(readout_shots)
            optimizer = self.optimizer or "gauss-newton"
            budget = self._budget - readout_shots
            return {"optimizer": optimizer, "steps": self.steps, "budget": budget}
        if self.optimizer:
            return {"optimizer": self.optimizer, "steps": self.steps, "shots": None}
        optimizer, step_count = default_circuit.select_exact_optimizer(
            self.similarity_, pairs, self.mitigation
        )
        return {"optimizer": optimizer, "steps": self.steps or step_count, "shots": None}


def _create_generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
