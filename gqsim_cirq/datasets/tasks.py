"""Built-in reference tasks, generated from a name and a seed, with features scaled to angles."""

import dataclasses
import functools
import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import datasets, decomposition, model_selection, preprocessing

from gqsim_cirq._utils.argument_checks import check_choice, check_integer
from gqsim_cirq.datasets.dataset import Dataset, DatasetSplit, find_row_groups
from gqsim_cirq.datasets.preprocessing import DEFAULT_SPREAD, Preprocessor
from gqsim_cirq.embeddings import QAOAEmbedding
from gqsim_cirq.similarity import Method, Similarity
from gqsim_cirq.training.pairs import Pairs

# The features of the training rows and of the test rows.
type _Features = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Task:
    """The training and test samples of two spaces, and the shape of the reference model.

    A row of `test_xa` is classified by its similarities to the training rows `xb`.

    Attributes:
        name: The name of the task.
        xa: The left training angles in radians, with shape (row_count, feature_count).
        labels_a: Their classes, with shape (row_count,).
        xb: The right training angles, with classes `labels_b`. Equal to `xa` if `tied`.
        test_xa: The left test angles, with classes `test_labels_a`.
        test_xb: The right test angles, with classes `test_labels_b`.
        pairs: The training pairs.
        test_pairs: The left test rows paired with the right training rows. For "graph", the
            hidden pairs.
        tied: Whether both sides are one space, with one embedding.
        qubits: The number of qubits of the reference model.
        m: The number of qubits that the reference model measures.
        left_split: The left samples before scaling and dimension reduction.
        right_split: The right samples likewise, or None if `tied`.
    """

    name: str
    xa: np.ndarray
    labels_a: np.ndarray
    xb: np.ndarray
    labels_b: np.ndarray
    test_xa: np.ndarray
    test_labels_a: np.ndarray
    test_xb: np.ndarray
    test_labels_b: np.ndarray
    pairs: Pairs
    test_pairs: Pairs
    tied: bool
    qubits: int
    m: int
    left_split: DatasetSplit
    right_split: DatasetSplit | None

    @classmethod
    def from_splits(
        cls,
        name: str,
        qubits: int,
        left: DatasetSplit,
        right: DatasetSplit | None = None,
        *,
        compute_angles: Callable[[DatasetSplit], _Features] | None = None,
    ) -> Self:
        """Creates a task from the labeled samples of one space, or of two.

        Args:
            name: The name of the task.
            qubits: The number of qubits, which is the maximum number of angles per row.
            left: The left samples.
            right: The right samples. If None, the task is tied.
            compute_angles: Returns the training and test angles of one side. By default, a
                `Preprocessor` that is fitted to the training rows.
        """
        compute_angles = compute_angles or functools.partial(_preprocess, features=qubits)
        xa, test_xa = compute_angles(left)
        xb, test_xb = (xa, test_xa) if right is None else compute_angles(right)
        labels_a, test_labels_a = (dataset.get_label_array().copy() for dataset in left)
        labels_b, test_labels_b = (dataset.get_label_array().copy() for dataset in right or left)
        return cls(
            name=name,
            xa=xa,
            labels_a=labels_a,
            xb=xb,
            labels_b=labels_b,
            test_xa=test_xa,
            test_labels_a=test_labels_a,
            test_xb=test_xb,
            test_labels_b=test_labels_b,
            pairs=Pairs.from_labels(xa, labels_a, xb, labels_b),
            test_pairs=Pairs.from_labels(test_xa, test_labels_a, xb, labels_b),
            tied=right is None,
            qubits=qubits,
            m=qubits if right is None else min(2, qubits),
            left_split=left,
            right_split=right,
        )

    def __repr__(self) -> str:
        weights = "tied" if self.tied else "untied"
        return f"<Task {self.name!r}: {self.pairs!r}, {weights}, m={self.m} of {self.qubits}>"

    @property
    def features(self) -> tuple[int, int]:
        """The number of angles per left row and per right row."""
        return self.xa.shape[1], self.xb.shape[1]

    def compute_baseline_features(self) -> _Features:
        """Returns all left features, standardized, for the rows of `xa` and of `test_xa`."""
        return _preprocess(self.left_split, spread=1.0)


def make_task(name: str, seed: int = 0, *, qubits: int = 4, **options: Any) -> Task:
    """Creates a built-in task.

    Args:
        name: "images", "moons", "blobs", "wine", "graph", "iris", "breast_cancer", "digits" or
            "digit_halves".
        seed: The seed of the samples and of the split.
        qubits: The number of qubits. Real data sets are reduced to at most this many principal
            components, which are fitted to the training rows.
        **options: For "images", `dimension` of the points (2). For "graph", `known`, the fraction
            of pairs for training (0.1). For "digits" and "digit_halves", `digits`
            ((0, 1, 2, 3)).

    Returns:
        The task, with features as angles in radians.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: `name` or an option is invalid, or the task has more features than `qubits`.
    """
    check_choice("task", name, TASKS)
    valid_options = getattr(TASKS[name], "__kwdefaults__", None) or {}
    if unknown_options := sorted(set(options) - set(valid_options)):
        raise ValueError(
            f"The task {name!r} has no option {unknown_options[0]!r}. It has: "
            f"{', '.join(valid_options) or 'none'}."
        )
    rng = np.random.default_rng([check_integer("seed", seed, 0), *name.encode()])
    task = TASKS[name](name, rng, check_integer("qubits", qubits), **options)
    if max(task.features) > task.qubits:
        raise ValueError(
            f"The task {name!r} has {max(task.features)} features, so it needs at least that many "
            f"qubits, not {qubits}."
        )
    return task


def similarity_for(
    task: Task, *, layers: int = 2, method: Method = "overlap", m: int | None = None
) -> Similarity:
    """Creates the reference model of a task.

    Args:
        task: A task from `make_task`.
        layers: The number of layers of each QAOA embedding.
        method: As for `Similarity`.
        m: The number of measured qubits. By default, `task.m`.

    Returns:
        A model on `task.qubits` qubits, with one embedding if `task.tied` and two otherwise.

    Raises:
        TypeError: `task` is not a `Task`.
    """
    if not isinstance(task, Task):
        raise TypeError(f"task must be a Task from make_task, not {task!r}.")
    feature_counts = task.features[:1] if task.tied else task.features
    return build_qaoa_similarity(
        task.qubits, layers, feature_counts, method, task.m if m is None else m
    )


def build_qaoa_similarity(
    qubit_count: int,
    layer_count: int,
    feature_counts: tuple[int, ...],
    method: Method,
    m: int | None,
) -> Similarity:
    """Creates a model with one QAOA embedding per feature count: tied for one, untied for two."""
    left, *right = (QAOAEmbedding(qubit_count, layer_count, count) for count in feature_counts)
    return Similarity(left, right[0] if right else None, method, m)


def _preprocess(split: DatasetSplit, **options: Any) -> _Features:
    preprocessor = Preprocessor.fit(split.train.table, **options)
    # Rounding depends on the row count of the matrix product, and recordings hash the angles.
    angles = preprocessor.transform(pd.concat([split.train.table, split.test.table]))
    return angles[: len(split.train)], angles[len(split.train) :]


def _make_images(name: str, rng: np.random.Generator, qubits: int, *, dimension: int = 2) -> Task:
    labels = np.arange(300) % 2
    images = rng.random((300, 2, 2))
    images[np.arange(300), :, labels] = 0
    noise = 0.08 * rng.normal(size=(300, check_integer("dimension", dimension)))
    points = np.clip(0.25 + 0.5 * labels[:, np.newaxis] + noise, 0, 1)
    left, right = (_split_at(100, np.pi * x, labels) for x in (images.reshape(300, 4), points))
    return Task.from_splits(name, qubits, left, right, compute_angles=_get_features)


def _make_moons(name: str, rng: np.random.Generator, qubits: int) -> Task:
    x, labels = datasets.make_moons(300, noise=0.1, random_state=_draw_seed(rng))
    split = _select_rows(x, labels, *_draw_indices(labels, 100, rng))
    return Task.from_splits(name, qubits, split, compute_angles=_standardize)


def _make_blobs(name: str, rng: np.random.Generator, qubits: int) -> Task:
    labels = np.arange(300) % 3
    x = np.array([(0, 3), (-2.6, -1.5), (2.6, -1.5)])[labels] + rng.normal(size=(300, 2))
    compute_angles = functools.partial(_standardize, std=DEFAULT_SPREAD)
    return Task.from_splits(name, qubits, _split_at(99, x, labels), compute_angles=compute_angles)


def _make_graph(name: str, rng: np.random.Generator, qubits: int, *, known: float = 0.1) -> Task:
    if not isinstance(known, numbers.Real):
        raise TypeError(f"known must be a number, not {known!r}.")
    if not 0 < known < 1:
        raise ValueError(f"known must be a fraction between 0 and 1, not {known!r}.")
    labels = np.arange(60) % 2
    std = rng.uniform(0.5, 1.5, 2)[labels, np.newaxis]
    x = (6 * labels[:, np.newaxis] - 3) + std * rng.normal(size=(60, 2))
    nodes = Dataset.from_arrays(x, labels)
    compute_angles = functools.partial(_standardize, std=DEFAULT_SPREAD)
    task = Task.from_splits(name, qubits, DatasetSplit(nodes, nodes), compute_angles=compute_angles)
    endpoints = rng.permutation(np.column_stack(np.triu_indices(60, 1)))
    train_count = np.clip(round(known * len(endpoints)), 1, len(endpoints) - 1)
    train_pairs, test_pairs = (
        Pairs.from_indices(task.xa, task.xa, subset, labels[subset[:, 0]] == labels[subset[:, 1]])
        for subset in np.split(endpoints, [train_count])
    )
    return dataclasses.replace(task, pairs=train_pairs, test_pairs=test_pairs)


def _load_table(load: Callable[..., Any], name: str, rng: np.random.Generator, qubits: int) -> Task:
    def compute_angles(split: DatasetSplit) -> _Features:
        return _project(_standardize(split), qubits)

    x, labels = load(return_X_y=True)
    split = _select_rows(x, labels, *_draw_indices(labels, 0.7, rng))
    return _remove_leaked_rows(Task.from_splits(name, qubits, split, compute_angles=compute_angles))


def _remove_leaked_rows(task: Task) -> Task:
    """Removes the test rows that equal a training row, from a task with one space."""
    train, test = task.left_split
    groups = find_row_groups(pd.concat([train.table, test.table]))
    is_unseen = ~np.isin(groups[len(train) :], groups[: len(train)])
    x, labels = task.test_xa[is_unseen], task.test_labels_a[is_unseen]
    return dataclasses.replace(
        task,
        test_xa=x,
        test_labels_a=labels,
        test_xb=x,
        test_labels_b=labels,
        test_pairs=Pairs.from_labels(x, labels, task.xb, task.labels_b),
        left_split=task.left_split._replace(test=test.select_rows(is_unseen)),
    )


def _load_digits(
    name: str, rng: np.random.Generator, qubits: int, *, digits: tuple[int, ...] = (0, 1, 2, 3)
) -> Task:
    """Returns whole images in one space, or for "digit_halves" their halves in two spaces."""

    def compute_angles(split: DatasetSplit) -> _Features:
        return _project(_get_features(split), qubits)

    if not np.iterable(digits):
        raise TypeError(f"digits must be a sequence of integers, not {digits!r}.")
    if len(set(digits)) < 2 or not set(digits) <= set(range(10)):
        raise ValueError(f"digits must hold at least two of 0 to 9, not {digits!r}.")
    x, labels = datasets.load_digits(return_X_y=True)
    is_selected = np.isin(labels, digits)
    images, labels = x[is_selected].reshape(-1, 8, 8), labels[is_selected]
    indices = _draw_indices(labels, 0.7, rng)
    sides = np.split(images, 2 if name == "digit_halves" else 1, axis=2)
    splits = [_select_rows(side.reshape(len(side), -1), labels, *indices) for side in sides]
    return Task.from_splits(name, qubits, *splits, compute_angles=compute_angles)


# The functions below define the built-in data sets. Recordings, checkpoints and study ids hash the
# resulting angles, so `Dataset.split` and `Preprocessor`, which select other rows and round
# differently, cannot replace them.


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**32))


def _draw_indices(labels: np.ndarray, train_size: float, rng: np.random.Generator) -> Any:
    return model_selection.train_test_split(
        np.arange(len(labels)), train_size=train_size, stratify=labels, random_state=_draw_seed(rng)
    )


def _select_rows(x: np.ndarray, labels: np.ndarray, train: Any, test: Any) -> DatasetSplit:
    return DatasetSplit(*(Dataset.from_arrays(x[rows], labels[rows]) for rows in (train, test)))


def _split_at(train_count: int, x: np.ndarray, labels: np.ndarray) -> DatasetSplit:
    return _select_rows(x, labels, slice(train_count), slice(train_count, None))


def _get_features(split: DatasetSplit) -> _Features:
    return np.array(split.train.table, order="C"), np.array(split.test.table, order="C")


def _standardize(split: DatasetSplit, std: float = 1.0) -> _Features:
    train_x, test_x = _get_features(split)
    scaler = preprocessing.StandardScaler().fit(train_x)
    return std * scaler.transform(train_x), std * scaler.transform(test_x)


def _project(features: _Features, max_components: int) -> _Features:
    """Returns principal components, scaled so that the first has the default spread."""
    pca = decomposition.PCA(min(max_components, *features[0].shape), svd_solver="full")
    train_x, test_x = map(pca.fit(features[0]).transform, features)
    scale = DEFAULT_SPREAD / train_x[:, 0].std()
    return scale * train_x, scale * test_x


TASKS: dict[str, Callable[..., Task]] = {
    "images": _make_images,
    "moons": _make_moons,
    "blobs": _make_blobs,
    "wine": functools.partial(_load_table, datasets.load_wine),
    "graph": _make_graph,
    "iris": functools.partial(_load_table, datasets.load_iris),
    "breast_cancer": functools.partial(_load_table, datasets.load_breast_cancer),
    "digits": _load_digits,
    "digit_halves": _load_digits,
}
