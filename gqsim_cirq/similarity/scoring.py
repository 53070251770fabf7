"""The comparison methods, and the score that each assigns to a shot's measured bits."""

import dataclasses
import functools
from typing import Literal, get_args

import numpy as np

from gqsim_cirq.simulator.observables import BitAverage, Observable, ProductSum, WeightThreshold

Method = Literal["overlap", "swap", "bell", "local", "tomography", "projected"]
FAILURE_SCORES = dict.fromkeys(get_args(Method), 0.0) | {"swap": -1.0, "bell": -1.0}
OVERLAP_METHODS = ("overlap", "local")
OBJECT_METHODS = ("tomography", "projected")


@dataclasses.dataclass(frozen=True)
class ShotScorer:
    """Maps the measured bits of a shot to its score. The similarity is the mean score.

    Scores range from `failure_score` to 1. A successful shot is one that scores 1.
    """

    method: Method
    m: int
    max_bit_flips: int = 0

    def __post_init__(self) -> None:
        if self.max_bit_flips and self.method != "overlap":
            raise ValueError(
                f"max_bit_flips={self.max_bit_flips} requires method='overlap', not "
                f"method={self.method!r}."
            )
        if self.max_bit_flips > self.m:
            raise ValueError(
                f"max_bit_flips={self.max_bit_flips} must be at most m={self.m}, the number of "
                "measured bits."
            )

    @property
    def failure_score(self) -> float:
        return FAILURE_SCORES[self.method]

    @property
    def bit_count(self) -> int:
        """The number of measured bits per shot."""
        return {"swap": 1, "bell": 2 * self.m}.get(self.method, self.m)

    @functools.cached_property
    def is_binary(self) -> bool:
        """Whether every shot scores either 1 or `failure_score`."""
        return self.method != "local"

    @property
    def scores_only_all_zeros(self) -> bool:
        """Whether the mean score is the all-zero probability, so that no other outcome matters."""
        return self.method == "overlap" and not self.max_bit_flips

    def require_pair_circuit(self, operation: str) -> None:
        """Raises ValueError, naming `operation`, if `method` measures each object alone."""
        if self.method in OBJECT_METHODS:
            raise ValueError(
                f"{operation} needs one circuit per pair, but method={self.method!r} measures each "
                "object alone. Use method='swap', 'bell', 'overlap' or 'local'."
            )

    def is_success(self, bits: np.ndarray) -> np.ndarray:
        """Returns whether each shot succeeded. The last axis of `bits` has length `bit_count`."""
        if self.max_bit_flips:
            return np.asarray(np.count_nonzero(bits, axis=-1) <= self.max_bit_flips)
        if self.method != "bell":
            return np.asarray(~bits.any(axis=-1))
        # A qubit pair that reads 11 was in the singlet state, whose SWAP eigenvalue is -1.
        left_bits, right_bits = np.split(bits, 2, axis=-1)
        return np.logical_and(left_bits, right_bits).sum(axis=-1) % 2 == 0

    def score_bits(self, bits: np.ndarray) -> np.ndarray:
        """Returns the score of each shot. The last axis of `bits` has length `bit_count`."""
        if self.is_binary:
            return np.where(self.is_success(bits), 1.0, self.failure_score)
        return np.asarray(1 - np.count_nonzero(bits, axis=-1) / self.m)

    @functools.cached_property
    def observable(self) -> Observable:
        """The score in the form that the simulator takes, at any number of bits."""
        self.require_pair_circuit("A score per shot")
        if self.method == "overlap":
            return WeightThreshold(self.m, self.max_bit_flips)
        if self.method == "local":
            return BitAverage(np.tile([1.0, 0.0], (self.m, 1)))
        if self.method == "swap":
            return ProductSum.from_table(np.array([1.0, -1.0]))
        qubit_pairs = [(bit, self.m + bit) for bit in range(self.m)]
        return ProductSum(qubit_pairs, [np.array([[[1.0, 1.0], [1.0, -1.0]]])] * self.m)

    @property
    def outcome_scores(self) -> np.ndarray:
        """The score of each of the 2 ** `bit_count` outcomes, in big-endian order."""
        return self.observable.table
