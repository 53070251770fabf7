"""Leave-one-out accuracy of each score on real bitstrings of a 30 x 30 kernel on 100 IBM qubits.

    python benchmarks/ibm_100_qubits.py ibm_100_qubits.npz

The shots are those of Agliardi et al. (arXiv:2412.07915), from the repository
IBM-EON/mitigating-covariant-quantum-kernels at 3108071 (Apache-2.0). The file holds `pairs`
(465, 2), `bits` (465, 500, 13) from `np.packbits`, and `labels` (30,).
"""

import argparse

import numpy as np
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.svm import SVC

import gqsim_cirq as gq


def main(path: str) -> None:
    with np.load(path) as data:
        (rows, columns), labels = data["pairs"].T, data["labels"]
        counts = gq.Counts(np.unpackbits(data["bits"], axis=2, count=100))
    is_diagonal = rows == columns
    max_bit_flips = counts[is_diagonal].choose_max_bit_flips()
    for options in ({}, {"m": 10}, {"max_bit_flips": max_bit_flips}, {"method": "local"}):
        values = counts.estimate(**options).value
        kernel = np.empty((len(labels), len(labels)))
        kernel[rows, columns] = kernel[columns, rows] = values
        accuracies = [
            cross_val_score(SVC(C=c, kernel="precomputed"), kernel, labels, cv=LeaveOneOut()).mean()
            for c in (1, 10)
        ]
        print(
            f"{options}: diagonal {values[is_diagonal].mean():.4f}, accuracy {accuracies[0]:.2f} "
            f"at C=1 and {accuracies[1]:.2f} at C=10"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the file ibm_100_qubits.npz")
    main(parser.parse_args().path)
