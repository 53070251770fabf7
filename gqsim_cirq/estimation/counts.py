"""`Counts`: measured bitstrings from a sampler or from another tool, scored by any method."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq._numba.resources import check_memory
from gqsim_cirq._utils.argument_checks import check_choice, check_integer, check_real
from gqsim_cirq.estimation import sampling
from gqsim_cirq.estimation.estimate import MAX_SHOTS, usage_of
from gqsim_cirq.estimation.results import CountedEstimate, estimate_from_sums, sum_scores
from gqsim_cirq.similarity import OVERLAP_METHODS, Method, Model, ShotScorer

BitOrder = Literal["big", "little"]


class Histogram(NamedTuple):
    """The shots of one circuit.

    Attributes:
        bits: Booleans with shape (bitstrings, measured qubits). A bitstring may repeat.
        multiplicities: The number of shots that gave each row of `bits`.
    """

    bits: np.ndarray
    multiplicities: np.ndarray


class Counts:
    """An array of circuits' measured bitstrings. Index it like a NumPy array.

    Args:
        data: One circuit's shots, or nested sequences of them. A circuit's shots are a mapping from
            strings of 0 and 1 to counts (spaces are ignored), a sequence of such strings, an array
            of 0 and 1 with shape (shots, bits), or a `cirq.Result` with one measurement key.
        bit_order: "big" if the first character or column is the first measured qubit, as in Cirq.
            "little" if the last one is, as in Qiskit.

    Attributes:
        shape: The shape of the array of circuits. One circuit has shape (1,).
        bit_count: The number of bits per shot.
        entries: Each circuit's `Histogram` in row-major order, with the first measured qubit first.

    Raises:
        TypeError: `data` has another form, such as a mapping with integer keys, or a count is not
            an integer.
        ValueError: A circuit has no shots, a bit is not 0 or 1, a count is negative, the nesting is
            ragged, or the bitstrings differ in length.
    """

    def __init__(self, data: Any, *, bit_order: BitOrder = "big") -> None:
        check_choice("bit_order", bit_order, get_args(BitOrder))
        entries: list[Histogram] = []
        self.shape = _collect_histograms(data, "data", entries) or (1,)
        if len(bit_counts := {entry.bits.shape[1] for entry in entries}) > 1:
            raise ValueError(
                f"data has bitstrings of lengths {sorted(bit_counts)}, but all must be equal."
            )
        self.bit_count, step = bit_counts.pop(), 1 if bit_order == "big" else -1
        self.entries = [entry._replace(bits=entry.bits[:, ::step]) for entry in entries]

    def __repr__(self) -> str:
        return f"Counts(shape={self.shape}, {self.bit_count} bits, {self.shots.sum():,} shots)"

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Counts:
        entries = np.fromiter(self.entries, object).reshape(self.shape)[index]
        return Counts(entries.tolist() if isinstance(entries, np.ndarray) else entries)

    @property
    def shots(self) -> np.ndarray:
        """The number of shots of each circuit."""
        return np.reshape([entry.multiplicities.sum() for entry in self.entries], self.shape)

    def estimate(
        self,
        model: Model | None = None,
        *,
        method: Method | None = None,
        m: int | None = None,
        max_bit_flips: int | None = None,
    ) -> CountedEstimate:
        """Scores the shots as `model` does, or as the keyword arguments specify.

        Args:
            model: The model whose circuit was measured. For a tiled model, pass each copy's bits as
                a separate circuit.
            method: "overlap" (the default), "local", "swap" or "bell".
            m: For "overlap" and "local", scores only the first `m` bits. Defaults to all.
            max_bit_flips: As in `Similarity`. Defaults to 0.

        Returns:
            An `Estimate` with shape `shape`.

        Raises:
            TypeError: An argument has the wrong type.
            ValueError: `model` is combined with another argument, an argument is out of range, or
                `bit_count` is not the number of qubits that the method measures.
        """
        if model is None:
            scorer = self._build_scorer(method or "overlap", m, max_bit_flips or 0)
        elif (method, m, max_bit_flips) != (None, None, None):
            raise ValueError("Pass either model, or method, m and max_bit_flips, but not both.")
        else:
            sampling.check_model(model)
            scorer = model.similarity.scorer
        scorer.require_pair_circuit("Counts.estimate")
        is_prefix = model is None and scorer.method in OVERLAP_METHODS
        if not is_prefix and scorer.bit_count != self.bit_count:
            raise ValueError(
                f"The bitstrings have {self.bit_count} bits, but method={scorer.method!r} with "
                f"m={scorer.m} measures {scorer.bit_count}."
            )
        sums = [
            sum_scores(scorer, bits[:, : scorer.bit_count], multiplicities)
            for bits, multiplicities in self.entries
        ]
        return estimate_from_sums(scorer, np.reshape(sums, (*self.shape, 3)))

    def count_weights(self, m: int | None = None) -> np.ndarray:
        """Counts the shots of each Hamming weight.

        Args:
            m: Counts the 1 bits among only the first `m` bits. Defaults to all.

        Returns:
            Integers with shape (*`shape`, m + 1).

        Raises:
            ValueError: `m` is not from 1 to `bit_count`.
        """
        m = self._resolve_m(m)
        counts = [
            np.bincount(np.count_nonzero(bits[:, :m], axis=1), multiplicities, m + 1)
            for bits, multiplicities in self.entries
        ]
        return np.reshape(counts, (*self.shape, m + 1)).astype(np.int64)

    def choose_max_bit_flips(self, success_rate: float = 0.9, *, m: int | None = None) -> int:
        """Chooses `max_bit_flips` from circuits that compare an object with itself.

        Their ideal outcome is all zeros, so their Hamming weights count the bit errors.

        Args:
            success_rate: The minimum mean score of these circuits.
            m: As in `count_weights`.

        Returns:
            The smallest `max_bit_flips` that reaches `success_rate`.

        Raises:
            ValueError: `success_rate` is not in (0, 1], or `m` is out of range.
        """
        if not 0 < check_real("success_rate", success_rate) <= 1:
            raise ValueError(f"success_rate must be above 0 and at most 1, not {success_rate!r}.")
        cumulative = self.count_weights(m).reshape(len(self.entries), -1).cumsum(axis=1)
        return int(np.argmax((cumulative / cumulative[:, -1:]).mean(axis=0) >= success_rate))

    def _resolve_m(self, m: int | None) -> int:
        return self.bit_count if m is None else check_integer("m", m, 1, self.bit_count)

    def _build_scorer(self, method: Method, m: int | None, max_bit_flips: int) -> ShotScorer:
        check_choice("method", method, get_args(Method))
        if m is None and method == "bell":
            m = max(self.bit_count // 2, 1)
        m = check_integer("m", 1 if m is None else m) if method == "swap" else self._resolve_m(m)
        return ShotScorer(method, m, check_integer("max_bit_flips", max_bit_flips, 0))


def sample_counts(
    model: Model,
    weights: ArrayLike,
    xa: ArrayLike,
    xb: ArrayLike,
    *,
    sampler: cirq.Sampler | None = None,
    shots: int,
    matrix: bool = False,
) -> Counts:
    """Measures each pair's bitstrings, so that one run gives every score of its circuit.

    Args:
        model: As in `estimate`. To compile the overlap circuit, use method="local".
        weights: As in `estimate`.
        xa: As in `estimate`.
        xb: As in `estimate`.
        sampler: As in `estimate`.
        shots: Shots per pair.
        matrix: Whether to measure every row of `xa` with every row of `xb`.

    Returns:
        `Counts` with shape (pairs,), or (rows, columns) for a matrix.

    Raises:
        TypeError: As in `estimate`.
        ValueError: As in `estimate`, or there are no pairs, or `model` is compiled for the all-zero
            probability alone.
        MemoryError: The bitstrings do not fit in memory.
    """
    adapter, similarity = sampling.adapt_sampler(model, sampler), model.similarity
    similarity.require_pair_circuit("sample_counts")
    if model is not similarity and similarity.scorer.scores_only_all_zeros:
        raise ValueError(
            "model is compiled with method='overlap' and max_bit_flips=0, which preserves only the "
            "all-zero probability. To preserve all outcomes, compile it with method='local'."
        )
    shots = check_integer("shots", shots, 1, MAX_SHOTS)
    inputs = similarity.build_inputs(weights, xa, xb, paired=not matrix)
    shape = sampling.get_result_shape(inputs, matrix)
    if not (pair_count := math.prod(shape)):
        raise ValueError("xa and xb must each have at least one row.")
    byte_count = pair_count * shots * similarity.scorer.bit_count
    check_memory(byte_count, "Storing these bitstrings", "Request fewer shots or pairs.")
    adapter.identify_request("sample_counts", model, *inputs[:3], matrix, shots)
    with adapter.reserve_usage(
        lambda: usage_of(model, pair_count, shots, limits=adapter.job_limits)
    ):
        pair_bits = sampling.sample_pair_bits(model, inputs, adapter, shots, is_matrix=matrix)
        return Counts(np.fromiter(pair_bits, object).reshape(shape).tolist())


def _collect_histograms(data: Any, name: str, entries: list[Histogram]) -> tuple[int, ...]:
    """Appends the circuits in `data` to `entries`, and returns their shape."""
    if isinstance(data, cirq.Result):
        if len(data.measurements) != 1:
            keys = sorted(data.measurements)
            raise ValueError(f"{name} has the measurement keys {keys}, but must have exactly one.")
        (data,) = data.measurements.values()
    is_array = isinstance(data, np.ndarray) and data.ndim > 0
    if isinstance(data, str | bytes) or not (is_array or isinstance(data, Mapping | Sequence)):
        raise TypeError(
            f"{name} must be a mapping from bitstrings to counts, a sequence of bitstrings, or an "
            f"array with shape (shots, bits), not {reprlib.repr(data)}."
        )
    if not len(data):
        raise ValueError(f"{name} is empty, but every circuit must have at least one shot.")
    if (histogram := _parse_histogram(data, name)) is not None:
        entries.append(histogram)
        return ()
    shapes = {_collect_histograms(item, f"{name}[{k}]", entries) for k, item in enumerate(data)}
    if len(shapes) > 1:
        raise ValueError(f"The items of {name} have shapes {sorted(shapes)}, but must be equal.")
    return (len(data), *shapes.pop())


def _parse_histogram(data: Any, name: str) -> Histogram | None:
    """Returns the shots of one circuit, or None if `data` is a sequence of circuits."""
    if isinstance(data, Histogram):
        return data
    if isinstance(data, Mapping):
        counts = [check_integer(f"{name}[{key!r}]", data[key], 0, MAX_SHOTS) for key in data]
        if not any(counts):
            raise ValueError(f"{name} has only counts of 0, but must have at least one shot.")
        return Histogram(_parse_bitstrings(list(data), name), np.array(counts))
    if isinstance(first := data[0], str):
        bits = _parse_bitstrings(data, name)
    elif _is_bit_row(first):
        if not isinstance(data, np.ndarray) and len({np.shape(row) for row in data}) > 1:
            raise ValueError(f"The rows of {name} differ in length, but must be equal.")
        bits = np.asarray(data)
        if bits.dtype != bool and ((bits != 0) & (bits != 1)).any():
            raise ValueError(f"{name} must contain only 0 and 1, with one column per qubit.")
    else:
        return None
    return Histogram(bits.astype(bool), np.broadcast_to(np.int64(1), len(bits)))


def _is_bit_row(row: Any) -> bool:
    is_sequence = isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim > 0)
    return is_sequence and len(row) > 0 and isinstance(row[0], int | float | np.number | np.bool_)


def _parse_bitstrings(bitstrings: Sequence[Any], name: str) -> np.ndarray:
    rows: list[list[bool]] = []
    for bitstring in bitstrings:
        if not isinstance(bitstring, str):
            raise TypeError(
                f"{name} has the outcome {bitstring!r}, but must have strings of 0 and 1. Format "
                "an integer with its bit count, as in format(outcome, '04b')."
            )
        digits = bitstring.replace(" ", "")
        if not digits or digits.strip("01") or (rows and len(digits) != len(rows[0])):
            raise ValueError(
                f"{name} has the outcome {reprlib.repr(bitstring)}, but must have strings of 0 and "
                "1 of equal length."
            )
        rows.append([digit == "1" for digit in digits])
    return np.array(rows)
