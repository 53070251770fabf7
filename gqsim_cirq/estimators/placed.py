"""`PlacedClassifier`: classification with classes that have coordinates in a second space."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.spatial import distance

from gqsim_cirq._utils.argument_checks import check_finite_array, check_real
from gqsim_cirq.datasets.names import format_names
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.estimators.reference_classifier import ReferenceClassifier
from gqsim_cirq.training.pairs import Pairs


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class PlacedClassifier(ReferenceClassifier):
    """Learns the similarity of rows to class points, for ordinal or spatially arranged classes.

    A row's target is 1 at its class's point, and decays as a Gaussian with the distance from that
    point. The readout is `SimilarityClassifier`'s "calibrated" one. `SimilarityEstimator` documents
    the other parameters.

    Args:
        points: A mapping from each class to a number or to coordinates, or a sequence of the
            classes in order. By default a numeric class is its own coordinate, and other classes
            are in sorted order.
        reach: The bandwidth: the distance at which the target is 1/2, in units of the median
            distance between nearest points.
    """

    points: Any = None
    reach: float = 0.7

    def fit(self, X: Any, y: Any) -> Self:
        """Fits the preprocessor, the circuit and the readout.

        Args:
            X: An array or a DataFrame, with shape (rows, columns).
            y: Class labels, with shape (rows,).

        Returns:
            This estimator.

        Raises:
            ValueError: `points` omits a class or gives two classes the same point, the data or
                another parameter is invalid, or the fit would exceed `max_shots`.
        """
        self._reset_fit()
        if not check_real("reach", self.reach) > 0:
            raise ValueError(f"reach must be positive, not {self.reach!r}.")
        table, self.classes_, codes = self._fit_preprocessor(X, y)
        x = self.left_.transform(table)
        coordinates = self._get_class_coordinates()
        distances = distance.squareform(distance.pdist(coordinates))
        nearest_distances = np.sort(distances, axis=1)[:, 1]
        if not nearest_distances.all():
            duplicates = format_names(self.classes_[nearest_distances == 0])
            raise ValueError(f"points must be distinct, but is equal for the classes {duplicates}.")
        self.right_ = self._fit_isotropic_scaler(coordinates)
        self.references_ = self.right_.transform(coordinates)
        self.reference_classes_ = np.arange(len(coordinates))
        targets = 0.5 ** ((distances / (self.reach * np.median(nearest_distances))) ** 2)
        pairs = Pairs.from_labels(
            x, codes, self.references_, self.reference_classes_, targets=targets
        )
        rng = self._open_fit_session(
            "placed", table, codes, self.reduction, coordinates, self.reach
        )
        self._build_model(self.left_.angle_count, self.right_.angle_count, pair_count=len(pairs))
        plan = self._create_plan(pairs, rng)
        readout = self._plan_calibrated_readout(self.left_.transform(table), codes, rng)
        return dataclasses.replace(plan, readout=readout).execute()

    @property
    def points_(self) -> np.ndarray:
        """The coordinates of `classes_`, with shape (classes, dimensions)."""
        return self.right_.inverse_transform(self.references_).to_numpy()

    def locate(self, X: Any) -> np.ndarray:
        """Predicts coordinates in the space of the class points.

        Args:
            X: An array or a DataFrame with the training columns.

        Returns:
            The mean of `points_` weighted by `predict_proba`, with shape (rows, dimensions).
        """
        return self.predict_proba(X) @ self.points_

    def _get_class_coordinates(self) -> np.ndarray:
        classes, points = self.classes_, self.points
        if points is None:
            values = classes if classes.dtype.kind in "iuf" else np.arange(len(classes))
            return values.astype(float)[:, np.newaxis]
        if not isinstance(points, Mapping):
            points = {label: index for index, label in enumerate(points)}
        if missing_classes := [label for label in classes if label not in points]:
            raise ValueError(
                f"points has no entry for the classes {format_names(missing_classes)}."
            )
        coordinates = check_finite_array("points", [points[label] for label in classes])
        return coordinates.reshape(len(classes), -1)

    def _fit_isotropic_scaler(self, coordinates: np.ndarray) -> Preprocessor:
        """Scales all axes by one factor, which preserves the ratios of distances."""
        identity = Preprocessor.from_angles(coordinates)
        if self.spread_ is None:
            return identity
        scale = np.sqrt(coordinates.var(axis=0).mean()) / self.spread_
        return identity.model_copy(
            update={"center": coordinates.mean(axis=0), "scale": identity.scale * scale}
        )
