"""`Similarity`: the logical circuit that compares two embedded states, and its inputs."""

import functools
import math
from typing import Any, NamedTuple, get_args

import cirq
import numpy as np
import sympy
from numpy.typing import ArrayLike

from gqsim_cirq._numba.expressions import LEFT, RIGHT, WEIGHTS, Value, read_column
from gqsim_cirq._numba.program import EMPTY_TABLE, Program, ProgramInputs
from gqsim_cirq._utils.argument_checks import (
    check_2d_array,
    check_choice,
    check_integer,
    check_real,
)
from gqsim_cirq.circuits.fragment import CircuitFragment
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.embeddings import (
    FEATURE_PREFIX,
    RIGHT_FEATURE_PREFIX,
    WEIGHT_PREFIX,
    Embedding,
    PairEmbedding,
)
from gqsim_cirq.similarity.model import Model
from gqsim_cirq.similarity.scoring import OBJECT_METHODS, OVERLAP_METHODS, Method, ShotScorer

_DEFAULT_OPTIONS = {"max_bit_flips": 0, "gamma": 1.0, "bases": None}
# Part of the circuit digest in recordings.
_BASIS_SYMBOL_FORMAT = "basis{index}"


class Gradients(NamedTuple):
    """Gradients with one row per pair, with respect to the weights, `xa` and `xb`."""

    weights: np.ndarray
    xa: np.ndarray
    xb: np.ndarray


class Similarity(Model):
    """The similarity of two objects, each embedded as a quantum state.

    Args:
        left: The embedding U of the rows `xa`, or a `PairEmbedding` of both objects.
        right: The embedding V of the rows `xb`. If None, both sides use `left` with tied weights.
            Otherwise the weights are those of `left` followed by those of `right`.
        method: "overlap" is the probability that the first `m` qubits read zero after V and then
            the inverse of U. "swap" (with an ancilla) and "bell" (without) give the trace of the
            product of the two states reduced to their first `m` qubits. On all qubits, each is the
            fidelity. "local" runs the circuit of "overlap", and is the mean fraction of the first
            `m` qubits that read zero. "tomography" gives the quantity of "swap" from Pauli
            measurements of each object alone. "projected" is exp(-gamma D), where D sums the
            squared Frobenius distances of the first `m` one-qubit states, measured likewise.
        m: The number of compared qubits per state. Defaults to all.
        max_bit_flips: For "overlap", a shot succeeds if at most this many of the `m` bits read 1.
        gamma: For "projected", the positive factor in the exponent.
        bases: For "tomography", the number of Pauli bases per object, at least 2. Defaults to all
            3 ** m, up to 243. Fewer than all are a fixed random subset.

    Attributes:
        features: The numbers of left and right features.
        weight_slices: The slices of the weight array that the left and right sides read.
        angle_slices: The slices of the logical angles that belong to the left and right sides.
        num_angles: The number of logical angles: one per symbolic gate, the left side's first.

    Raises:
        TypeError: `left` or `right` is not an embedding, or a count is not an integer.
        ValueError: `method` is unknown, the qubit counts differ, a count is out of range, a keyword
            argument does not apply to `method`, or a `PairEmbedding` is combined with `right` or
            with another method than "overlap" and "local".
    """

    def __init__(
        self,
        left: Embedding | PairEmbedding,
        right: Embedding | None = None,
        method: Method = "overlap",
        m: int | None = None,
        *,
        max_bit_flips: int = 0,
        gamma: float = 1.0,
        bases: int | None = None,
    ) -> None:
        _validate_embeddings(left, right, method)
        self.left, self.right, self.method, self.qubits = left, right, method, left.qubits
        self.m = self.qubits if m is None else check_integer("m", m)
        if self.m > self.qubits:
            raise ValueError(
                f"m={m} is more than the embeddings' {self.qubits} qubits. Decrease m, or pass "
                "m=None for all qubits."
            )
        self.similarity = self
        self.max_bit_flips = check_integer("max_bit_flips", max_bit_flips, 0)
        self.scorer = ShotScorer(method, self.m, self.max_bit_flips)
        self.uses_overlap_circuit = method in OVERLAP_METHODS
        self.measures_objects = method in OBJECT_METHODS
        self.gamma = float(check_real("gamma", gamma))
        self.bases = None if bases is None else check_integer("bases", bases, 2)
        if not 0 < self.gamma < math.inf:
            raise ValueError(f"gamma must be positive and finite, not {gamma!r}.")
        for name, required_method in (("gamma", "projected"), ("bases", "tomography")):
            if name in self.options and method != required_method:
                raise ValueError(
                    f"{name}={self.options[name]!r} requires method={required_method!r}, not "
                    f"method={method!r}."
                )
        self.failure_score = self.scorer.failure_score
        left_slice = right_slice = slice(0, left.num_weights)
        if right is not None:
            right_slice = slice(left_slice.stop, left_slice.stop + right.num_weights)
        self.weight_slices = left_slice, right_slice
        self.sides: tuple[Embedding, ...]
        self.fragments: tuple[CircuitFragment, ...]
        if isinstance(left, PairEmbedding):
            self.sides, self.features = (), left.features
            self.fragments = (_build_pair_fragment(left),)
        else:
            self.sides = left, right or left
            self.features = left.features, self.sides[1].features
            left_fragment = build_embedding_fragment(left, LEFT)
            self.fragments = (
                left_fragment,
                build_embedding_fragment(
                    self.sides[1], RIGHT, right_slice.start, len(left_fragment.angles)
                ),
            )
        self.num_angles = sum(len(fragment.angles) for fragment in self.fragments)
        left_angle_count = len(self.fragments[0].angles)
        self.angle_slices = slice(0, left_angle_count), slice(left_angle_count, self.num_angles)
        self.template = self.build_template(method)

    def __repr__(self) -> str:
        sides = f"{self.left!r}" if self.right is None else f"{self.left!r}, {self.right!r}"
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"Similarity({sides}, method={self.method!r}, m={self.m}{options})"

    @property
    def options(self) -> dict[str, Any]:
        """The keyword-only arguments of the constructor that differ from their defaults."""
        options = {name: getattr(self, name) for name in _DEFAULT_OPTIONS}
        return {name: value for name, value in options.items() if value != _DEFAULT_OPTIONS[name]}

    @property
    def compares_states(self) -> bool:
        """Whether the ideal value is a function of the two states, and not of their circuits."""
        is_fidelity = self.scorer.scores_only_all_zeros and self.m == self.qubits
        return bool(self.sides) and (is_fidelity or not self.uses_overlap_circuit)

    @property
    def is_symmetric(self) -> bool:
        """Whether the ideal value is unchanged when `xa` and `xb` are exchanged."""
        return self.right is None and self.compares_states

    @property
    def has_unit_diagonal(self) -> bool:
        """Whether the ideal similarity of every object with itself is 1."""
        is_tied = bool(self.sides) and self.right is None
        is_purity = not self.uses_overlap_circuit and self.method != "projected"
        return is_tied and (not is_purity or self.m == self.qubits)

    def require_pair_circuit(self, operation: str) -> None:
        """Raises ValueError, naming `operation`, if the method measures each object alone."""
        self.scorer.require_pair_circuit(operation)

    def get_side_model(self, side: int) -> Similarity:
        return self._right_similarity if side and self.right is not None else self

    @functools.cached_property
    def _right_similarity(self) -> Similarity:
        return Similarity(self.sides[1], None, self.method, self.m, **self.options)

    def succeeded(self, bits: np.ndarray) -> np.ndarray:
        """Returns whether each shot succeeded.

        Args:
            bits: The measurement "m" of `circuit`, with shape (..., measured qubits).

        Returns:
            A boolean array with the shape of `bits` without its last axis.

        Raises:
            ValueError: The last axis does not have one entry per measured qubit, or the method
                measures each object alone.
        """
        self.require_pair_circuit("succeeded")
        if bits.shape[-1:] != (self.scorer.bit_count,):
            raise ValueError(
                f"bits has shape {bits.shape}, but its last axis must have length "
                f"{self.scorer.bit_count}, the number of measured qubits."
            )
        return self.scorer.is_success(bits)

    @functools.cached_property
    def outcome_scores(self) -> np.ndarray:
        """The score of each measurement outcome, in big-endian order."""
        return self.scorer.outcome_scores

    def build_template(self, method: Method) -> ParameterizedCircuit:
        """Builds the logical circuit that compares these embeddings by `method`."""
        qubit_count, m = self.qubits, self.m
        if not self.sides:
            return self.fragments[0].build_template(qubit_count, range(m))
        left, right = self.fragments
        if method in OVERLAP_METHODS:
            return (right + left.inverse()).build_template(qubit_count, range(m))
        if method in OBJECT_METHODS:
            return (left + _build_basis_fragment(m)).build_template(qubit_count, range(m))
        qubits = cirq.LineQubit.range(2 * qubit_count + 1)
        registers = left + right.on(qubits[qubit_count:])
        qubit_pairs = zip(qubits[:m], qubits[qubit_count:], strict=False)
        if method == "bell":
            bell_basis = [gate for a, b in qubit_pairs for gate in (cirq.CNOT(a, b), cirq.H(a))]
            measured = [*range(m), *range(qubit_count, qubit_count + m)]
            return (registers + CircuitFragment(bell_basis, {})).build_template(
                2 * qubit_count, measured
            )
        ancilla = qubits[-1]
        swaps = [cirq.CSWAP(ancilla, *pair) for pair in qubit_pairs]
        swap_test = CircuitFragment([cirq.H(ancilla), *swaps, cirq.H(ancilla)], {})
        return (registers + swap_test).build_template(len(qubits), [ancilla.x])

    def build_inputs(
        self,
        weights: ArrayLike,
        xa: ArrayLike,
        xb: ArrayLike,
        shifts: ArrayLike | None = None,
        *,
        paired: bool = True,
    ) -> ProgramInputs:
        """Validates the arrays and encodes the features, giving the inputs of the circuit.

        If `paired`, each array has one row per pair, or a single row that is broadcast. Otherwise
        `xa` and `xb` are the rows and columns of a matrix. `shifts` is added to the logical angles.
        """
        inputs = self._validate_arrays(weights, xa, xb, shifts)
        if paired and len(set(map(len, inputs)) - {1}) > 1:
            check_row_counts(
                dict(zip(("weights", "xa", "xb", "shifts"), inputs, strict=False)),
                " To compare every row with every other, use estimate_matrix.",
            )
        if not paired and len(inputs.weights) != 1:
            raise ValueError(
                f"weights has shape {inputs.weights.shape}, but a matrix takes one flat array."
            )
        if not self.sides:
            return inputs
        (left, right), (left_slice, right_slice) = self.sides, self.weight_slices
        weights = inputs.weights
        return ProgramInputs(
            weights,
            left.encode(weights[:, left_slice], inputs.left),
            right.encode(weights[:, right_slice], inputs.right),
            inputs.shifts,
        )

    def build_object_inputs(
        self, side: int, weights: ArrayLike, x: ArrayLike, shifts: ArrayLike | None = None
    ) -> ProgramInputs:
        """Validates and encodes the features of one side, as `select_object_inputs` returns."""
        weights = check_2d_array("weights", weights, self.num_weights, "weights in one flat array")
        x = check_2d_array("x", x, self.features[side], "features")
        shifts = EMPTY_TABLE if shifts is None else self._validate_shifts(shifts)
        check_row_counts({"weights": weights, "x": x, "shifts": shifts})
        x = self.sides[side].encode(weights[:, self.weight_slices[side]], x)
        return self.select_object_inputs(side, ProgramInputs(weights, x, x, shifts))

    def select_object_inputs(self, side: int, inputs: ProgramInputs) -> ProgramInputs:
        """Returns one side's columns of `inputs`, as the left side of `get_side_model(side)`."""
        weights = np.ascontiguousarray(inputs.weights[:, self.weight_slices[side]])
        shifts = np.ascontiguousarray(inputs.shifts[:, self.angle_slices[side]])
        return ProgramInputs(weights, inputs[1 + side], shifts=shifts)

    def slopes_from_angles(
        self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike, angle_slopes: np.ndarray
    ) -> Gradients:
        """Applies the chain rule to gradients with respect to the logical angles.

        Args:
            weights: As in `sweep`.
            xa: As in `sweep`.
            xb: As in `sweep`.
            angle_slopes: Gradients with shape (pairs, `num_angles`), such as those from the
                parameter-shift rule.

        Returns:
            Each pair's gradients with respect to the weights, `xa` and `xb`.

        Raises:
            ValueError: An array has the wrong shape or a non-finite value.
        """
        angle_gradients = check_2d_array("angle_slopes", angle_slopes, self.num_angles, "angles")
        inputs = self.build_inputs(weights, xa, xb, np.zeros_like(angle_gradients))
        _, input_gradients = self.angle_program.differentiate(inputs, angle_gradients)
        return self.backpropagate_inputs(weights, xa, xb, input_gradients)

    def backpropagate_inputs(
        self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike, input_gradients: ProgramInputs
    ) -> Gradients:
        """Backpropagates through `build_inputs`. It adds to `input_gradients.weights` in place."""
        feature_gradients = [input_gradients.left, input_gradients.right]
        arrays = self._validate_arrays(weights, xa, xb, None)
        for side, embedding in enumerate(self.sides):
            weight_slice = self.weight_slices[side]
            feature_gradients[side] = embedding.backpropagate(
                arrays.weights[:, weight_slice],
                arrays[1 + side],
                feature_gradients[side],
                input_gradients.weights[:, weight_slice],
            )
        return Gradients(input_gradients.weights, *feature_gradients)

    def backpropagate_matrix_inputs(
        self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike, input_gradients: ProgramInputs
    ) -> Gradients:
        """Backpropagates through `build_inputs` for a matrix, which has one weight gradient."""
        weight_gradient, *feature_gradients = input_gradients.weights[0], *input_gradients[1:3]
        arrays = self._validate_arrays(weights, xa, xb, None)
        for side, embedding in enumerate(self.sides):
            weight_slice, x = self.weight_slices[side], arrays[1 + side]
            row_gradients = np.zeros((len(x), embedding.num_weights))
            feature_gradients[side] = embedding.backpropagate(
                arrays.weights[:, weight_slice], x, feature_gradients[side], row_gradients
            )
            weight_gradient[weight_slice] += row_gradients.sum(axis=0)
        return Gradients(weight_gradient, *feature_gradients)

    @functools.cached_property
    def angle_program(self) -> Program:
        """The program that computes the logical angles, with one output column per angle."""
        return Program([angle for fragment in self.fragments for angle in fragment.angles.values()])

    @functools.cached_property
    def dependent_angle_indices(self) -> Gradients:
        """The indices of the logical angles that depend on the weights, on `xa` and on `xb`."""
        rng = np.random.default_rng(0)
        # Small positive values are in the domain of every function that an angle may use.
        weights, xa, xb = (
            rng.uniform(0.2, 0.8, size) / max(size, 1)
            for size in (self.num_weights, *self.features)
        )
        jacobians = self.slopes_from_angles(weights, xa, xb, np.eye(self.num_angles))
        return Gradients(*(np.flatnonzero(jacobian.any(axis=1)) for jacobian in jacobians))

    def _validate_arrays(
        self, weights: ArrayLike, xa: ArrayLike, xb: ArrayLike, shifts: ArrayLike | None
    ) -> ProgramInputs:
        weight_count = self.weight_slices[1].stop
        return ProgramInputs(
            check_2d_array("weights", weights, weight_count, "weights in one flat array"),
            check_2d_array("xa", xa, self.features[0], "features on the left"),
            check_2d_array("xb", xb, self.features[1], "features on the right"),
            EMPTY_TABLE if shifts is None else self._validate_shifts(shifts),
        )

    def _validate_shifts(self, shifts: ArrayLike) -> np.ndarray:
        return check_2d_array("shifts", shifts, self.num_angles, "angles")


def build_embedding_fragment(
    embedding: Embedding, feature_input: int, weight_offset: int = 0, angle_offset: int = 0
) -> CircuitFragment:
    """Builds an embedding's fragment, reading its features from the input `LEFT` or `RIGHT`."""
    symbols = _map_symbols(FEATURE_PREFIX, embedding.circuit_feature_count, feature_input)
    symbols |= _map_symbols(WEIGHT_PREFIX, embedding.circuit_weight_count, WEIGHTS, weight_offset)
    return CircuitFragment.from_circuit(embedding.circuit, symbols, angle_offset)


def _build_pair_fragment(embedding: PairEmbedding) -> CircuitFragment:
    symbols = _map_symbols(FEATURE_PREFIX, embedding.features[0], LEFT)
    symbols |= _map_symbols(RIGHT_FEATURE_PREFIX, embedding.features[1], RIGHT)
    symbols |= _map_symbols(WEIGHT_PREFIX, embedding.num_weights, WEIGHTS)
    return CircuitFragment.from_circuit(embedding.circuit, symbols)


def _build_basis_fragment(m: int) -> CircuitFragment:
    """Builds RX and then RY on each measured qubit, with the angles in the input `RIGHT`."""
    names = [_BASIS_SYMBOL_FORMAT.format(index=index) for index in range(2 * m)]
    operations = [
        (cirq.X, cirq.Y)[index % 2](cirq.LineQubit(index // 2)) ** sympy.Symbol(name)
        for index, name in enumerate(names)
    ]
    angles = {name: read_column(RIGHT, index) for index, name in enumerate(names)}
    return CircuitFragment(operations, angles)


def _map_symbols(prefix: str, count: int, input_index: int, offset: int = 0) -> dict[str, Value]:
    """Maps `count` symbol names to consecutive columns of one program input."""
    return {f"{prefix}{index}": read_column(input_index, offset + index) for index in range(count)}


def check_row_counts(arrays: dict[str, np.ndarray], hint: str = "") -> None:
    """Raises ValueError, ending with `hint`, unless the rows of `arrays` broadcast."""
    row_counts = {name: len(array) for name, array in arrays.items() if len(array) != 1}
    if len(set(row_counts.values())) > 1:
        description = ", ".join(f"{name} {count}" for name, count in row_counts.items())
        raise ValueError(f"The row counts differ ({description}), but must be equal or 1.{hint}")


def _validate_embeddings(
    left: Embedding | PairEmbedding, right: Embedding | None, method: Method
) -> None:
    check_choice("method", method, get_args(Method))
    for name, value, valid_types in (
        ("left", left, Embedding | PairEmbedding),
        ("right", right, Embedding | None),
    ):
        if not isinstance(value, valid_types):
            raise TypeError(
                f"{name} must be an Embedding, not {type(value).__name__}. Convert a circuit with "
                "gq.Embedding.from_cirq, or wrap a function that builds one as "
                "gq.Embedding(function, qubits=..., features=..., weights=...)."
            )
    if isinstance(left, PairEmbedding) and (right is not None or method not in OVERLAP_METHODS):
        raise ValueError(
            "A PairEmbedding encodes both objects, so it requires right=None and "
            f"method='overlap' or 'local', not right={right!r} and method={method!r}."
        )
    if right is not None and right.qubits != left.qubits:
        raise ValueError(
            f"left and right have {left.qubits} and {right.qubits} qubits, but must have the same "
            "number. Their feature counts may differ."
        )
