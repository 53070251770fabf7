"""Accuracy and device time of a 300-row kernel SVM, under the noise of Willow.

Run: python benchmarks/kernel_device_time.py [--first-seed N] [--seeds N]
"""

import argparse

import numpy as np
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC
from timing import print_table

import gqsim_cirq as gq
from gqsim_cirq.estimation.geometry import nearest_psd

TRAINING_ROWS, TEST_ROWS, SHOTS = 300, 200, 1000
VARIANTS = {
    "One triangle": {},
    "`landmarks=30`": {"landmarks": 30},
    '`method="tomography"`': {"method": "tomography"},
    '`method="projected"`': {"method": "projected"},
}


def load_datasets() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    x, y = datasets.load_digits(return_X_y=True)
    is_selected = np.isin(y, (3, 5, 8, 9))
    return {
        "breast_cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits 3, 5, 8, 9": (x[is_selected], y[is_selected]),
    }


def measure_split(x: np.ndarray, y: np.ndarray, seed: int) -> dict[str, tuple[float, float]]:
    """Returns each variant's test accuracy and the device seconds of its Gram matrix."""
    x, test_x, y, test_y = train_test_split(
        x, y, train_size=TRAINING_ROWS, test_size=TEST_ROWS, stratify=y, random_state=seed
    )

    def score_kernel(gram: np.ndarray, test_matrix: np.ndarray) -> float:
        search = GridSearchCV(SVC(kernel="precomputed"), {"C": [0.3, 3, 30]}, cv=3)
        return search.fit(gram, y).score(test_matrix, test_y)

    results = {}
    for name, parameters in VARIANTS.items():
        kernel = gq.SimilarityKernel(
            noise="calibrated", shots=SHOTS, steps=0, random_state=seed, **parameters
        )
        gram, test_matrix = kernel.fit_transform(x, y), kernel.transform(test_x)
        executor, angles = kernel.executor, kernel.references_
        if not parameters:
            full_matrix = nearest_psd(executor.estimate_matrix(kernel.weights_, angles, angles))
            seconds = executor.estimate_usage(full_matrix.shape).device_seconds
            results["Every entry"] = score_kernel(full_matrix, test_matrix), seconds
        usage = executor.estimate_gram_usage(len(x), landmarks=kernel.landmarks)
        results[name] = score_kernel(gram, test_matrix), usage.device_seconds
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    seeds, data = range(options.first_seed, options.first_seed + options.seeds), load_datasets()
    splits = [[measure_split(x, y, seed) for seed in seeds] for x, y in data.values()]
    rows = []
    for name in splits[0][0]:
        means = np.mean([[split[name] for split in results] for results in splits], axis=1)
        accuracies = [f"{accuracy:.3f}" for accuracy in means[:, 0]]
        rows.append([name, f"{means[:, 1].max() / 60:.1f} min", *accuracies])
    print_table(["Gram matrix", "Device time", *data], rows)
