"""What `rescale_estimate` does on published counts from real processors. Nothing is timed.

DIRECTORY has two files. ionq_3_qubits.csv has the columns ideal, all_zero_count and shots, for the
circuits of Hubregtsen et al. (arXiv:2105.02276). ibm_100_qubits.npz has `pairs` and the packed
`bits` of Agliardi et al. (arXiv:2412.07915).

Run: python benchmarks/mitigation_real_counts.py DIRECTORY
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from timing import print_table

from gqsim_cirq.estimation.counts import Counts
from gqsim_cirq.estimation.mitigation.external import rescale_estimate
from gqsim_cirq.estimation.results import CountedEstimate, NoiseFloorError

SPLIT_COUNT = 200


def build_estimate(table: pd.DataFrame) -> CountedEstimate:
    return CountedEstimate(table.all_zero_count.to_numpy(), table.shots.to_numpy(), 0.0)


def measure_split(references: pd.DataFrame, held_out: pd.DataFrame) -> dict[str, float]:
    try:
        with warnings.catch_warnings(action="ignore"):
            result = rescale_estimate(
                *map(build_estimate, (held_out, references)), references.ideal
            )
    except NoiseFloorError:
        return {"reported": 1.0}
    (low, high), ideal = result.interval(0.95), held_out.ideal.to_numpy()
    coverage = np.mean((low <= ideal) & (ideal <= high))
    return {
        "raw_error": np.sqrt(np.mean((result.raw - ideal) ** 2)),
        "error": np.sqrt(np.mean((result.value - ideal) ** 2)),
        "half_width": np.mean(high - low) / 2,
        "coverage": coverage,
        "reported": float(result.fit_warning is not None),
        "is_silent_miss": float(coverage < 0.9 and result.fit_warning is None),
    }


def generate_ionq_rows(table: pd.DataFrame) -> Iterator[list[str]]:
    """Yields the means over random splits into references and held-out circuits."""
    rng = np.random.default_rng(0)
    for name, circuits in {"all": table, "off-diagonal": table[table.ideal < 1]}.items():
        for reference_count in (32, 256):
            orders = (circuits.sample(frac=1, random_state=rng) for _ in range(SPLIT_COUNT))
            splits = [measure_split(o[:reference_count], o[reference_count:]) for o in orders]
            means = pd.DataFrame(splits).mean()
            yield [
                *(name, str(reference_count)),
                *(f"{means[column]:.3f}" for column in ("raw_error", "error", "half_width")),
                *(f"{means[column]:.1%}" for column in ("coverage", "reported", "is_silent_miss")),
            ]


def describe_ibm_diagonal(path: Path) -> str:
    with np.load(path) as arrays:
        is_diagonal = np.equal(*arrays["pairs"].T)
        bits = np.unpackbits(arrays["bits"][is_diagonal], axis=2, count=100)
    diagonal = Counts(bits).estimate(method="local")
    text = (
        f"IBM's diagonal has local scores {diagonal.value.min():.3f} to {diagonal.value.max():.3f}."
    )
    try:
        rescale_estimate(diagonal, diagonal, np.ones(len(bits)))
    except ValueError as error:
        return f"{text} As references it is rejected: {error}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    header = ["Circuits", "References", "Raw RMS error", "RMS error", "Half-width", "Coverage"]
    rows = generate_ionq_rows(pd.read_csv(directory / "ionq_3_qubits.csv"))
    print_table([*header, "Warnings", "Below 90% with no warning"], rows)
    print(describe_ibm_diagonal(directory / "ibm_100_qubits.npz"))


if __name__ == "__main__":
    main()
