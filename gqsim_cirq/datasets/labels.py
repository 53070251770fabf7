"""Encodes, matches and samples class labels."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gqsim_cirq.datasets.names import find_indices

MAX_CLASSES = 1000


def match_label_spellings(labels: pd.Series, reference_labels: pd.Series) -> pd.Series:
    """Returns `labels` with the spelling that `reference_labels` has for the same class."""
    classes = reference_labels.unique()
    indices = find_indices(labels, classes)
    return labels.astype(object).mask(indices >= 0, np.asarray(classes)[indices]).infer_objects()


def encode_labels(labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted classes, and the index of each label among them.

    Raises:
        ValueError: A label is missing or not an integer, text and numbers are mixed, or the number
            of classes is not between 2 and `MAX_CLASSES`.
    """
    labels = np.asarray(labels)
    if (is_missing := pd.isna(labels)).any():
        raise ValueError(
            f"Label {is_missing.argmax()} is missing (NaN). Drop unlabeled rows first."
        )
    if labels.dtype.kind == "f":
        is_continuous = ~np.isfinite(labels) | (labels != labels.round())
        if is_continuous.any():
            raise ValueError(
                f"Unknown label type: continuous. The label {labels[is_continuous][0]} is not an "
                "integer. Round the labels, or bin them into ranges."
            )
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("The labels mix text and numbers, but must have one type.") from None
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"The labels hold {len(classes):,} class(es) in {len(labels):,} sample(s), but there "
            f"must be more than one class and at most {MAX_CLASSES:,}. Is this the label column?"
        )
    return classes, codes


def draw_ranks_in_class(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Numbers the rows of each class from 0, in a random order."""
    return pd.Series(rng.random(len(codes))).groupby(codes).rank(method="first").to_numpy(int) - 1
