"""The tutorial's data: a directory of feature files, or two classes of scikit-learn's digits."""

import dataclasses
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from gqsim_cirq.datasets.dataset import Dataset, read_dataset
from gqsim_cirq.datasets.labels import encode_labels
from gqsim_cirq.datasets.names import find_indices, format_names

MAX_CLASSES = 10
_TEST_FRACTION = 0.3
_FILE_NAME_PATTERN = re.compile(
    r"([xy])([\W_].*|train|test|val)?\.(?:txt|csv|tsv|npy)", re.IGNORECASE
)
_TEST_SUFFIX_PATTERN = re.compile(r"(?<![a-z])(test|val|valid|validation)(?![a-z])", re.IGNORECASE)
_LAYOUT_HINT = (
    "It must have features in X.csv and labels in Y.csv, and may have X_test.csv and Y_test.csv. "
    "A name may have a suffix, as in X_ants.txt, and the extension .csv, .tsv, .txt or .npy. For a "
    "directory of images, run `gqsim features` first."
)


@dataclasses.dataclass(frozen=True)
class TutorialData:
    """Training and test data sets, whose labels are indices into `classes`."""

    description: str
    classes: np.ndarray
    train: Dataset
    test: Dataset
    notes: list[str]


def load_features(directory: str | os.PathLike[str] | None, seed: int) -> TutorialData:
    """Reads `directory`, or the digits if it is None. Without test files, `seed` splits rows."""
    if directory is None:
        pixels, digits = datasets.load_digits(return_X_y=True, as_frame=True)
        dataset = Dataset(pixels, digits).select_rows(digits.isin([3, 8]).to_numpy())
        return _create_tutorial_data("scikit-learn's digits 3 and 8", dataset, None, seed)
    train, test = (_read_split(Path(directory), is_test=is_test) for is_test in (False, True))
    if train is None:
        raise ValueError(f"--data {directory} has no feature files for training. {_LAYOUT_HINT}")
    return _create_tutorial_data(
        f"the files in {Path(directory).resolve().name}", train, test, seed
    )


def _read_split(directory: Path, *, is_test: bool) -> Dataset | None:
    paths_by_prefix: dict[str, list[Path]] = {"x": [], "y": []}
    for path in sorted(directory.iterdir()):
        match = _FILE_NAME_PATTERN.fullmatch(path.name)
        if match and bool(_TEST_SUFFIX_PATTERN.search(match[2] or "")) == is_test:
            paths_by_prefix[match[1].lower()].append(path)
    if not (file_names := [path.name for paths in paths_by_prefix.values() for path in paths]):
        return None
    if any(len(paths) != 1 for paths in paths_by_prefix.values()):
        raise ValueError(
            f"For the {'test' if is_test else 'training'} rows, --data {directory} has "
            f"{format_names(file_names)}. {_LAYOUT_HINT}"
        )
    return read_dataset(paths_by_prefix["x"][0], str(paths_by_prefix["y"][0]))


def _create_tutorial_data(
    description: str, train: Dataset, test: Dataset | None, seed: int
) -> TutorialData:
    classes, codes = encode_labels(train.get_label_array())
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"--data has {len(classes):,} classes, but the tutorial's figure shows at most "
            f"{MAX_CLASSES}. For more classes, use `gqsim fit`."
        )
    notes, train = train.notes, Dataset(train.table, pd.Series(codes))
    if test is None:
        train, test = train.split(_TEST_FRACTION, seed)
        if not len(test):
            raise ValueError(
                "--data has no class with two distinct rows, so no row can be held out. Add rows."
            )
        return TutorialData(description, classes, train, test, notes)
    test_labels = test.get_label_array()
    test_codes = find_indices(test_labels, classes)
    if (test_codes < 0).any():
        unknown_labels = format_names(pd.unique(test_labels[test_codes < 0]).tolist())
        raise ValueError(f"The test rows have labels that no training row has: {unknown_labels}.")
    notes, test = notes + test.notes, Dataset(test.table, pd.Series(test_codes))
    return TutorialData(description, classes, train, test, notes)
