"""`PairLearner`: a similarity learned from pairs, within one space or across two."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gqsim_cirq._utils.argument_checks import (
    check_2d_array,
    check_choice,
    check_finite_array,
    check_integer,
)
from gqsim_cirq.datasets.labels import encode_labels
from gqsim_cirq.datasets.preprocessing import AxisFinder, Preprocessor, convert_to_table
from gqsim_cirq.datasets.reduction import (
    find_aligned_discriminant_axes,
    find_canonical_axes,
    find_discriminant_axes,
)
from gqsim_cirq.estimators.fit_plan import FitPlan
from gqsim_cirq.estimators.generation import FeatureOptimizer, Generated
from gqsim_cirq.estimators.prediction_tables import (
    PredictionRequest,
    join_id_columns,
    tabulate_matches,
    tabulate_pairs,
)
from gqsim_cirq.estimators.readouts import PlattCalibrator
from gqsim_cirq.estimators.reference_classifier import encode_targets
from gqsim_cirq.estimators.relation import RelationEstimator, add_negative_pairs
from gqsim_cirq.estimators.retrieval import Matches, concatenate_matches, select_top_k
from gqsim_cirq.similarity import Model
from gqsim_cirq.training.pairs import Pairs

# Canonical correlation analysis is used with at least this many matches per retained feature.
_MIN_MATCHES_PER_FEATURE = 3
_MIN_CANONICAL_AXES = 2
# Narrower tables are encoded without projection, which preserves a relation that is not linear.
_MAX_UNALIGNED_COLUMNS = 12
_MAX_GENERATION_STEPS = 10**4


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class PairLearner(ClassifierMixin, RelationEstimator):
    """Learns a similarity of left to right objects, for scoring, retrieval and generation.

    `fit_pairs` and `fit_labels` take two tables. `fit` and `predict` take one table with a pair in
    each row, for scikit-learn's tools. `SimilarityEstimator` documents the other parameters.

    Args:
        tied: Whether both sides share one space and one embedding. An untied similarity can be
            asymmetric and intransitive, and its default `m` is half of the qubits.
        split: For `fit`, the number of columns of the left object. The default is half.
        pos_label: The label in `y` that means similar. The default is the greater of two numbers
            or booleans. Text labels have no default: without `pos_label`, only an untied learner
            with exact values can be fitted, and it only classifies.

    Attributes:
        classes_: The two labels, sorted.
        pos_label_: The label that means similar, or None if it is unspecified.
    """

    tied: bool = False
    split: int | None = None
    pos_label: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @classmethod
    def from_weights(
        cls,
        model: Model,
        weights: ArrayLike,
        *,
        examples: ArrayLike | None = None,
        references: ArrayLike | None = None,
        **backend: Any,
    ) -> Self:
        """Wraps the result of `train`, for saving, retrieval and generation.

        Args:
            model: The similarity, compiled or not.
            weights: Shape (model.num_weights,).
            examples: Left angles in radians, with shape (rows, features). They set the range for
                `generate`, which is 0 to 2π by default.
            references: Right angles, which set that side's range and are the default candidates.
            **backend: As for `on`.

        Returns:
            A fitted learner whose features are angles.

        Raises:
            ValueError: An array's shape does not match `model`.
        """
        learner = cls(embedding=model, spread=None)
        learner._reset_fit()
        learner._open_session()
        learner._build_model(pair_count=0)
        left_width, right_width = model.similarity.features
        left = _check_angle_rows("examples", examples, left_width)
        right = _check_angle_rows("references", references, right_width)
        learner.left_, learner.right_ = (
            Preprocessor.from_angles(left),
            Preprocessor.from_angles(right),
        )
        learner._set_classes(np.array([0, 1]), 1)
        learner.references_ = right[:0] if references is None else right
        learner.calibrator_ = PlattCalibrator()
        learner.weights_ = check_2d_array("weights", weights, model.num_weights, "weights")[0]
        return learner.on(**backend)

    def fit(self, X: Any, y: Any) -> Self:
        """Fits a binary classifier of pairs. It stores no training row, so it has no candidates.

        Args:
            X: An array or a DataFrame with the left object's columns, then the right object's.
            y: Labels of two classes, with shape (rows,). See `pos_label`.

        Returns:
            This estimator.

        Raises:
            ValueError: `y` does not have two classes, `pos_label` is required or is not in `y`,
                the data or a parameter is invalid, or the fit would exceed `max_shots`.
        """
        self._reset_fit()
        table = convert_to_table(self._validate_table(X, reset=True))[0]
        classes, codes = encode_targets(self, table, y)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes. Use "
                "fit_pairs for targets in [0, 1], or fit_labels for the classes of objects."
            )
        column_count = table.shape[1]
        split = column_count // 2 if self.split is None else check_integer("split", self.split)
        if not 0 < split < column_count:
            raise ValueError(
                f"X has {column_count} feature(s), and split={split} leaves one side without any."
            )
        left, right = table.iloc[:, :split], table.iloc[:, split:]
        pos_label = self._select_pos_label(classes)
        targets = codes == _find_positive_index(classes, pos_label)
        self.classes_, self.pos_label_ = classes, pos_label
        if self.tied or not self.is_exact:
            self._check_pos_label()
        pairs, positive_prior, rng = self._prepare_pairs(left, right, targets, None)
        self.references_ = pairs.xb[:0].copy()
        return self._plan_relation(
            pairs, rng, tied=self.tied, positive_prior=positive_prior, is_aligned=self._is_aligned
        ).execute()

    def fit_pairs(
        self, xa: Any, xb: Any, y: ArrayLike | None = None, *, indices: ArrayLike | None = None
    ) -> Self:
        """Fits the similarity to pairs of rows.

        Args:
            xa: The left objects, as an array or a DataFrame.
            xb: The right objects. They become the default candidates.
            y: A target in [0, 1] for each pair, or two labels if `pos_label` is set. Without `y`,
                the pairs are matches, and all other pairs of rows are dissimilar.
            indices: Row indices into `xa` and `xb`, with shape (pairs, 2). By default, row i of
                `xa` is paired with row i of `xb`.

        Returns:
            This estimator.

        Raises:
            ValueError: The shapes disagree, all pairs are of one class, the data or a parameter is
                invalid, or the fit would exceed `max_shots`.
        """
        return self.plan_fit_pairs(xa, xb, y, indices=indices).execute()

    def plan_fit_pairs(
        self, xa: Any, xb: Any, y: ArrayLike | None = None, *, indices: ArrayLike | None = None
    ) -> FitPlan[Self]:
        """Does the part of `fit_pairs` that needs no sampler, and returns the plan of the rest."""
        self._reset_fit()
        classes, pos_label = np.array([0, 1]), 1
        if y is not None and self.pos_label is not None:
            classes, codes = encode_labels(y)
            pos_label = self._select_pos_label(classes)
            y = codes == _find_positive_index(classes, pos_label)
        pairs, positive_prior, rng = self._prepare_pairs(xa, xb, y, indices)
        self._set_classes(classes, pos_label)
        self.set_candidates(xb)
        return self._plan_relation(
            pairs, rng, tied=self.tied, positive_prior=positive_prior, is_aligned=self._is_aligned
        )

    def fit_labels(self, xa: Any, labels_a: ArrayLike, xb: Any, labels_b: ArrayLike) -> Self:
        """Fits the similarity to classes: two objects are similar if their labels are equal.

        Args:
            xa: The left objects, as an array or a DataFrame.
            labels_a: Their labels, with shape (rows of xa,).
            xb: The right objects. They become the default candidates.
            labels_b: Their labels, with shape (rows of xb,).

        Returns:
            This estimator.

        Raises:
            ValueError: The shapes disagree, the two sides share no class, the data or a parameter
                is invalid, or the fit would exceed `max_shots`.
        """
        return self.plan_fit_labels(xa, labels_a, xb, labels_b).execute()

    def plan_fit_labels(
        self, xa: Any, labels_a: ArrayLike, xb: Any, labels_b: ArrayLike
    ) -> FitPlan[Self]:
        """Does the part of `fit_labels` that needs no sampler, and returns the plan of the rest."""
        self._reset_fit()
        label_name = getattr(labels_a, "name", None)
        (classes, left_codes), (_, right_codes) = encode_labels(labels_a), encode_labels(labels_b)
        if (len(xa), len(xb)) != (len(left_codes), len(right_codes)):
            raise ValueError(
                f"xa and xb have {len(xa)} and {len(xb)} rows, but labels_a and labels_b have "
                f"{len(left_codes)} and {len(right_codes)} entries."
            )
        joint_codes = encode_labels(np.concatenate([labels_a, labels_b]))[1]
        max_features = self._get_max_features(0, len(classes) - 1)

        def create_finders(scaled_tables: list[np.ndarray]) -> Sequence[AxisFinder | None]:
            if self._can_align(scaled_tables):
                (left, right), codes = scaled_tables, np.split(joint_codes, [len(xa)])
                axes = find_aligned_discriminant_axes(left, codes[0], right, codes[1], max_features)
                return self._use_aligned_axes(axes)
            code_arrays = [joint_codes] if self.tied else [left_codes, right_codes]
            return [functools.partial(find_discriminant_axes, codes=codes) for codes in code_arrays]

        left, right = self._fit_preprocessors(xa, xb, create_finders, len(classes) - 1)
        pairs = Pairs.from_labels(left, labels_a, right, labels_b)
        self._set_classes(np.array([0, 1]), 1)
        self.set_candidates(xb, labels_b)
        self.label_ = label_name if isinstance(label_name, str) else None
        tables = [convert_to_table(x)[0] for x in (xa, xb)]
        rng = self._open_fit_session("pair labels", tables, left_codes, right_codes, self.tied)
        return self._plan_relation(pairs, rng, tied=self.tied, is_aligned=self._is_aligned)

    def set_candidates(self, xb: Any, labels: ArrayLike | None = None) -> Self:
        """Replaces the default candidates, which `save` stores. The weights are unchanged.

        Args:
            xb: Right objects with the training columns.
            labels: Their classes, with shape (rows,), for `gqsim predict`.

        Returns:
            This estimator.

        Raises:
            ValueError: The lengths of `xb` and `labels` differ.
        """
        if labels is not None and np.shape(labels) != (len(xb),):
            raise ValueError(f"labels must have shape ({len(xb)},), not {np.shape(labels)}.")
        self.references_, self.reference_measurements_ = self.right_.transform(xb), None
        self.reference_names_: list[Any] | None = self.right_.get_row_names(xb)
        self.reference_labels_: Any = None if labels is None else np.asarray(labels).tolist()
        return self

    def compute_angles(self, X: Any) -> np.ndarray:
        """Returns the angles in radians of the left objects `X`, with shape (rows, features)."""
        check_is_fitted(self)
        return self.left_.transform(X)

    def similarity(self, xa: Any, xb: Any) -> np.ndarray:
        """Estimates similarities row by row.

        Args:
            xa: Left objects.
            xb: Right objects, one for each row of `xa`.

        Returns:
            Shape (rows,).
        """
        return self._estimate_pairs(self.compute_angles(xa), self._transform_candidates(xb))

    def similarities(self, X: Any, candidates: Any = None) -> np.ndarray:
        """Estimates the similarity of every left object to every candidate.

        Args:
            X: Left objects.
            candidates: Right objects. The default is those of `fit_pairs` or `fit_labels`.

        Returns:
            Shape (rows, candidates).
        """
        left, right = self.compute_angles(X), self._transform_candidates(candidates)
        return np.vstack(list(self._estimate_blocks(left, right)))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predicts the class probabilities of pairs.

        Args:
            X: A pair in each row, as for `fit`.

        Returns:
            Shape (rows, 2), in the order of `classes_`.
        """
        check_is_fitted(self)
        table, has_names = convert_to_table(self._validate_table(X))
        left = right = table
        has_distinct_names = not set(self.left_.inputs) & set(self.right_.inputs)
        if not (has_names and self.left_.named and has_distinct_names):
            split = len(self.left_.inputs)
            left, right = table.iloc[:, :split], table.iloc[:, split:]
        similarities = self._estimate_pairs(self.compute_angles(left), self.right_.transform(right))
        positive = self.calibrator_.compute_probabilities(similarities)
        columns = [1 - positive, positive]
        is_ascending = _find_positive_index(self.classes_, self.pos_label_) == 1
        return np.column_stack(columns if is_ascending else columns[::-1])

    def predict(self, X: Any) -> np.ndarray:
        """Predicts the classes of pairs.

        Args:
            X: A pair in each row, as for `fit`.

        Returns:
            The more probable label of each row, with shape (rows,).
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def retrieve(self, queries: Any, candidates: Any = None, *, k: int = 5) -> Matches:
        """Finds the most similar candidates for each query.

        Args:
            queries: Left objects.
            candidates: Right objects. The default is those of `fit_pairs` or `fit_labels`.
            k: The maximum number of matches per query.

        Returns:
            Row indices into the candidates, and similarities, each with shape (queries, k).
        """
        left, right = self.compute_angles(queries), self._transform_candidates(candidates)
        k = check_integer("k", k)
        blocks = self._estimate_blocks(left, right)
        return concatenate_matches(select_top_k(block, k) for block in blocks)

    def generate(
        self,
        supports: Any,
        *,
        side: Literal["left", "right"] = "right",
        unlike: Any = None,
        start: Any = None,
        steps: int = 30,
    ) -> Generated:
        """Generates the most similar object for each support, within the training data's range.

        Args:
            supports: Objects of the other side.
            side: The side of the generated objects.
            unlike: Negative supports (Eq 15): one row, or one per support.
            start: Initial points: one row, or one per support. The default is the best of 16
                random points.
            steps: The number of gradient steps. Gradients use reverse mode with exact values, and
                the parameter-shift rule with shots.

        Returns:
            The points, their similarities and the optimizer's path.

        Raises:
            ValueError: An argument is invalid, or the run would exceed `max_shots`.
        """
        check_is_fitted(self)
        self._check_pos_label()
        check_choice("side", side, ("left", "right"))
        step_count = check_integer("steps", steps, 1, _MAX_GENERATION_STEPS)
        side_index, preprocessors = int(side == "right"), (self.left_, self.right_)
        source, target = preprocessors[1 - side_index], preprocessors[side_index]
        positive, negative, initial_points = source.transform(supports), None, None
        if unlike is not None:
            negative = _broadcast_rows("unlike", source.transform(unlike), len(positive))
        if start is not None:
            initial_points = _broadcast_rows("start", target.encode(start), len(positive))
        optimizer = FeatureOptimizer(
            self.executor, self.weights_, target, side_index, positive, negative
        )
        self._identify_request("generate", side, positive, negative, initial_points, step_count)
        with self._reserve_shots(optimizer.count_shots(step_count, initial_points is None)):
            return optimizer.generate_points(initial_points, step_count, self._create_rng())

    def tabulate_predictions(self, request: PredictionRequest) -> pd.DataFrame:
        """Returns the top matches of each row, or predictions for the list `request.pairs`."""
        table, candidates = request.read_data(self.left_), None
        names, labels = self.reference_names_, self.reference_labels_
        if request.right is not None:
            candidates = request.read_table(request.right, self.right_)
            names, labels = self.right_.get_row_names(candidates), None
        right = self._transform_candidates(candidates)
        if request.pairs is not None:
            right_names = names or range(len(right))
            return self._tabulate_pair_list(request.pairs, request, table, right, right_names)
        blocks = self._estimate_blocks(self.compute_angles(table), right)
        columns = tabulate_matches(blocks, request.top or 1, names, labels)
        if labels is not None:
            request.note_accuracy(table, self.label_, np.unique(labels), columns["prediction"])
        return join_id_columns(self.left_, table, columns)

    def _tabulate_pair_list(
        self,
        path: Path,
        request: PredictionRequest,
        table: pd.DataFrame,
        right: np.ndarray,
        right_names: Sequence[Any],
    ) -> pd.DataFrame:
        left_names = self.left_.get_row_names(table) or range(len(table))
        pair_list = request.read_pair_list(path, left_names, right_names)
        left_indices, right_indices = pair_list.endpoints.T
        similarities = self._estimate_pairs(
            self.compute_angles(table)[left_indices], right[right_indices]
        )
        probabilities = self.calibrator_.compute_probabilities(similarities)
        return tabulate_pairs(pair_list, probabilities, similarity=similarities)

    def _reset_fit(self) -> None:
        super()._reset_fit()
        self.reference_names_ = self.reference_labels_ = None
        self._is_aligned = False

    def _select_pos_label(self, classes: np.ndarray) -> Any:
        labels = classes.tolist()
        if self.pos_label is None:
            return None if isinstance(labels[1], str | bytes) else labels[1]
        if len(labels) != 2 or self.pos_label not in labels:
            raise ValueError(
                f"pos_label={self.pos_label!r} must be one of 2 labels in y, but y has {classes}."
            )
        return labels[labels.index(self.pos_label)]

    def _check_pos_label(self) -> None:
        if self.pos_label_ is None:
            raise ValueError(
                f"pos_label=None does not specify which of {self.classes_.tolist()} means similar. "
                "Set `pos_label` to that label before fitting."
            )

    def _set_classes(self, classes: np.ndarray, pos_label: Any) -> None:
        self.classes_, self.pos_label_ = classes, pos_label
        self.n_features_in_ = self._count_input_columns()

    def _count_input_columns(self) -> int:
        return len(self.left_.inputs) + len(self.right_.inputs)

    def _transform_candidates(self, candidates: Any) -> np.ndarray:
        self._check_pos_label()
        if candidates is not None:
            return self.right_.transform(candidates)
        if not len(self.references_):
            raise ValueError(
                "This model stores no candidates. Pass `candidates` (--right), or call "
                "set_candidates."
            )
        return self.references_

    def _prepare_pairs(
        self, xa: Any, xb: Any, y: Any, indices: Any
    ) -> tuple[Pairs, float, np.random.Generator]:
        """Fits the preprocessors and opens the session.

        Returns the training pairs, the prior probability of a similar pair, and the generator.
        """
        if indices is None:
            if len(xa) != len(xb):
                raise ValueError(
                    f"xa and xb must have equal row counts, not {len(xa):,} and {len(xb):,}. Pass "
                    "`indices`, or use fit_labels."
                )
            indices = np.arange(len(xa)).repeat(2).reshape(-1, 2)
        indices = np.asarray(indices)
        targets = np.ones(len(indices)) if y is None else check_finite_array("y", y)
        # This validates `indices` and `targets` before they select the projection axes.
        Pairs.from_indices(np.zeros(len(xa)), np.zeros(len(xb)), indices, targets)
        matches = indices[targets > 0.5]
        create_finders = functools.partial(self._create_canonical_finders, matches)
        left, right = self._fit_preprocessors(xa, xb, create_finders)
        tables = [convert_to_table(x)[0] for x in (xa, xb)]
        rng = self._open_fit_session("pairs", tables, indices, targets, self.tied)
        if y is None:
            indices, targets = add_negative_pairs(matches, (len(xa), len(xb)), rng)
        pairs = Pairs.from_indices(left, right, indices, targets)
        return pairs, 0.5 if y is None else targets.mean(), rng

    def _create_canonical_finders(
        self, matches: np.ndarray, scaled_tables: list[np.ndarray]
    ) -> Sequence[AxisFinder | None]:
        """Selects the canonical axes of matched rows, if the two tables can be aligned."""
        axis_count = min(self._get_max_features(0), len(matches) // _MIN_MATCHES_PER_FEATURE)
        if axis_count < _MIN_CANONICAL_AXES or not self._can_align(scaled_tables):
            return [None, None]
        xa, xb = (x[rows] for x, rows in zip(scaled_tables, matches.T, strict=True))
        return self._use_aligned_axes(find_canonical_axes(xa, xb, axis_count))

    def _can_align(self, scaled_tables: list[np.ndarray]) -> bool:
        """Returns whether both tables are wide enough to be projected into a common space."""
        if self.tied or self.spread is None:
            return False
        min_column_count = min(x.shape[1] for x in scaled_tables)
        if self._has_named_embedding:
            return min_column_count > min(self._get_max_features(0), _MAX_UNALIGNED_COLUMNS)
        return min_column_count > self._get_max_features(0) == self._get_max_features(1)

    def _use_aligned_axes(self, axes: tuple[np.ndarray, np.ndarray]) -> list[AxisFinder]:
        self._is_aligned = True
        return [lambda _, count: axes[0][:, :count], lambda _, count: axes[1][:, :count]]

    def _fit_preprocessors(
        self,
        xa: Any,
        xb: Any,
        create_finders: Callable[[list[np.ndarray]], Sequence[AxisFinder | None]],
        preferred_feature_count: int = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sets `left_` and `right_`, and returns the angles of `xa` and `xb`."""
        tables = [_concatenate_sides(xa, xb)] if self.tied else [xa, xb]
        scalers = [Preprocessor.fit(table, spread=self.spread_) for table in tables]
        finders = create_finders([scalers[side].transform(x) for side, x in enumerate(tables)])
        preprocessors = [
            self._reduce_features(
                scalers[side],
                table,
                self._get_max_features(side, preferred_feature_count),
                finders[side],
            )
            for side, table in enumerate(tables)
        ]
        self.left_, self.right_ = preprocessors[0], preprocessors[-1]
        if self.tied:
            # The two sides may name the same columns differently, as in "x1, y1" and "x2, y2".
            (left, _), (right, has_names) = convert_to_table(xa), convert_to_table(xb)
            if has_names and set(left.columns) != set(right.columns):
                self.right_ = self.left_.with_column_names(list(right.columns))
        return self.left_.transform(xa), self.right_.transform(xb)


def _find_positive_index(classes: np.ndarray, pos_label: Any) -> int:
    return 1 if pos_label is None else classes.tolist().index(pos_label)


def _check_angle_rows(name: str, angles: ArrayLike | None, feature_count: int) -> np.ndarray:
    """Validates `angles`. None gives two rows that span 0 to 2π."""
    if angles is None:
        angles = np.outer([0, 2 * np.pi], np.ones(feature_count))
    return check_2d_array(name, angles, feature_count, "angles")


def _concatenate_sides(xa: Any, xb: Any) -> pd.DataFrame:
    (left, has_names), (right, _) = convert_to_table(xa), convert_to_table(xb)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"tied=True requires equal column counts, not {left.shape[1]} and {right.shape[1]}."
        )
    if set(left.columns) != set(right.columns):
        right = right.set_axis(left.columns, axis=1)
    table = pd.concat([left, right])
    table.attrs = {**left.attrs, "named": has_names}
    return table


def _broadcast_rows(name: str, rows: np.ndarray, support_count: int) -> np.ndarray:
    if len(rows) not in (1, support_count):
        raise ValueError(f"{name} must have 1 or {support_count} rows, not {len(rows)}.")
    return np.broadcast_to(rows, (support_count, rows.shape[1]))
