"""`Embedding` and `PairEmbedding`. Each is stored as one symbolic circuit."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cirq
import numpy as np
import sympy

from gqsim_cirq._utils.argument_checks import check_integer, format_suggestion
from gqsim_cirq._utils.notebook import render_model
from gqsim_cirq.circuits.symbols import get_symbol_names

MAX_QUBITS = 200
MAX_LAYERS = 500
# Model files store circuits whose symbols are one of these prefixes followed by an index.
FEATURE_PREFIX, RIGHT_FEATURE_PREFIX, WEIGHT_PREFIX = "x", "z", "w"

type CircuitBuilder = Callable[..., cirq.AbstractCircuit | cirq.OP_TREE]


class Embedding:
    """A feature map: a unitary circuit parameterized by one object's features and by weights.

    Args:
        build: Called once, as `build(qubits, x, w)`, with a list of qubits and two arrays of SymPy
            symbols. It returns a Cirq circuit or yields operations, with no measurement. A circuit
            with the symbols x0, x1, ... and w0, w1, ... is also accepted. It acts within
            `cirq.LineQubit.range(qubits)`, or on any `qubits` qubits, taken in sorted order.
        qubits: The number of qubits, from 1 to 200.
        features: The length of `x`.
        weights: The length of `w`.

    Raises:
        TypeError: A count is not an integer.
        ValueError: A count is out of range, `build` fails on symbols, or its circuit has other
            qubits, other symbols or a measurement.
    """

    def __init__(
        self,
        build: CircuitBuilder | cirq.AbstractCircuit,
        *,
        qubits: int,
        features: int,
        weights: int = 0,
    ) -> None:
        self.qubits = check_integer("qubits", qubits, 1, MAX_QUBITS)
        self.features = self.circuit_feature_count = check_integer("features", features)
        self.num_weights = self.circuit_weight_count = check_integer("weights", weights, 0)
        symbol_counts = {FEATURE_PREFIX: self.features, WEIGHT_PREFIX: self.num_weights}
        self.circuit = _trace_circuit(build, self.qubits, symbol_counts)

    def __repr__(self) -> str:
        sizes = f"qubits={self.qubits}, features={self.features}, weights={self.num_weights}"
        return f"{type(self).__name__}({sizes})"

    def _repr_html_(self) -> str:
        return _render_html(self)

    @staticmethod
    def from_cirq(
        circuit: cirq.AbstractCircuit,
        *,
        features: Iterable[str | sympy.Symbol],
        weights: Iterable[str | sympy.Symbol] = (),
        qubits: Sequence[cirq.Qid] | None = None,
    ) -> Embedding:
        """Converts a Cirq circuit on any qubits, with any symbols.

        Args:
            circuit: A unitary circuit.
            features: The symbols that are features, or their names, in the order of the columns.
            weights: The symbols that are weights, likewise.
            qubits: The qubit order, which determines the first `m` qubits. Defaults to sorted.

        Raises:
            TypeError: `circuit` is not a Cirq circuit, or a list of names is one string.
            ValueError: The names do not match the circuit's symbols, `qubits` repeats or omits a
                qubit, or the circuit has a measurement.
        """
        if not isinstance(circuit, cirq.AbstractCircuit):
            raise TypeError(f"circuit must be a cirq.Circuit, not {type(circuit).__name__}.")
        qubits = sorted(circuit.all_qubits()) if qubits is None else list(qubits)
        if len(set(qubits)) < len(qubits) or not circuit.all_qubits() <= set(qubits):
            raise ValueError(
                f"qubits={qubits} must list each of {sorted(circuit.all_qubits())} once."
            )
        parameters = ParameterMap(dict.fromkeys(get_symbol_names(circuit), 1), features, weights)
        symbols: Any = {name: symbol for name, (symbol,) in parameters.symbols.items()}
        circuit = cirq.resolve_parameters_once(_move_to_line(circuit, qubits), symbols)
        return parameters.create_embedding(circuit.all_operations(), len(qubits))

    @staticmethod
    def from_qasm(text: str, *, features: Iterable[str], weights: Iterable[str] = ()) -> Embedding:
        """Converts an OpenQASM 3 program. Qubits are numbered in the order of their declaration.

        Args:
            text: A unitary program: standard gates, gate definitions, modifiers, constants and
                `for` loops.
            features: The names of the `input`s that are features, in the order of the columns.
                The name of an array stands for all its elements.
            weights: The names of the `input`s that are weights, likewise.

        Raises:
            TypeError: `text` is not a string, or a list of names is one string.
            ValueError: The program is invalid or has an unsupported statement, such as a
                measurement, or the names do not match its inputs.
        """
        # The importers import this module, and their parsers are slow to import.
        from gqsim_cirq.embeddings.qasm_import import QasmProgram

        return QasmProgram(text).convert(features, weights)

    @staticmethod
    def from_qiskit(
        circuit: Any, *, features: Iterable[Any] | None = None, weights: Iterable[Any] = ()
    ) -> Embedding:
        """Converts a Qiskit circuit. Its qubit k is qubit k here. Requires the extra `qiskit`.

        Args:
            circuit: A unitary `qiskit.QuantumCircuit`.
            features: The parameters that are features, or their names, in the order of the
                columns. Defaults to those of `circuit.parameters` that are not in `weights`.
            weights: The parameters that are weights, likewise.

        Raises:
            ImportError: Qiskit is not installed.
            TypeError: `circuit` is not a `QuantumCircuit`, or a list of names is one string.
            ValueError: The circuit is not unitary, or the names do not match its parameters.
        """
        from gqsim_cirq.embeddings.qiskit_import import convert_qiskit_circuit

        return convert_qiskit_circuit(circuit, features, weights)

    @staticmethod
    def from_pennylane(
        function: Callable[..., Any],
        *,
        qubits: int,
        features: int,
        weights: int | tuple[int, ...] = 0,
    ) -> Embedding:
        """Traces a PennyLane quantum function. Requires the extra `pennylane`.

        Args:
            function: Applies gates or templates to the wires 0 to `qubits` - 1. It is called once,
                as `function(x, w)`, or `function(x)` without weights, with arrays of symbols. The
                measurements that it returns are ignored, so it may be a QNode.
            qubits: The number of wires, from 1 to 200.
            features: The length of `x`.
            weights: The length or the shape of `w`. The embedding's weights are `w` flattened in
                row-major order.

        Raises:
            ImportError: PennyLane is not installed.
            TypeError: `function` is not callable, or a count is not an integer.
            ValueError: The function needs numeric values, uses other wires or is not unitary.
        """
        from gqsim_cirq.embeddings.pennylane_import import trace_pennylane_function

        return trace_pennylane_function(function, qubits, features, weights)

    def initial_weights(self, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Draws `num_weights` angles uniformly from [0, 2 pi)."""
        return np.random.default_rng(seed).uniform(0, 2 * np.pi, self.num_weights)

    @property
    def has_encoder(self) -> bool:
        """Whether `encode` is overridden, so that `circuit` alone does not define the embedding."""
        return type(self).encode is not Embedding.encode

    def encode(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Returns the circuit's features. Each argument has one row, or one row per pair."""
        return x

    def backpropagate(
        self,
        weights: np.ndarray,
        x: np.ndarray,
        output_gradients: np.ndarray,
        weight_gradients: np.ndarray,
    ) -> np.ndarray:
        """Backpropagates through `encode`: adds to `weight_gradients` and returns those of `x`."""
        return output_gradients


class PairEmbedding:
    """One circuit parameterized by both objects of a pair, as in Fig 3 of the GQSim paper.

    Args:
        build: As for `Embedding`, but called as `build(qubits, x, z, w)`, with the left object's
            features in `x` and the right object's in `z`.
        qubits: The number of qubits, from 1 to 200.
        features: The lengths of `x` and `z`.
        weights: The length of `w`.

    Raises:
        TypeError: A count is not an integer, or `features` is not a pair.
        ValueError: As for `Embedding`.
    """

    def __init__(
        self,
        build: CircuitBuilder | cirq.AbstractCircuit,
        *,
        qubits: int,
        features: tuple[int, int],
        weights: int = 0,
    ) -> None:
        if np.shape(features) != (2,):
            raise TypeError(f"features must be two counts, (left, right), not {features!r}.")
        self.qubits = check_integer("qubits", qubits, 1, MAX_QUBITS)
        self.features = (
            check_integer("features", features[0]),
            check_integer("features", features[1]),
        )
        self.num_weights = check_integer("weights", weights, 0)
        symbol_counts = {
            FEATURE_PREFIX: self.features[0],
            RIGHT_FEATURE_PREFIX: self.features[1],
            WEIGHT_PREFIX: self.num_weights,
        }
        self.circuit = _trace_circuit(build, self.qubits, symbol_counts)

    def __repr__(self) -> str:
        sizes = f"qubits={self.qubits}, features={self.features}, weights={self.num_weights}"
        return f"PairEmbedding({sizes})"

    def _repr_html_(self) -> str:
        return _render_html(self)

    @classmethod
    def toy(cls) -> PairEmbedding:
        """Returns the two-qubit circuit of the paper's Eq 12 (m = 2) and Eq 13 (m = 1)."""
        return cls(
            lambda q, x, z, w: [cirq.rx(z[0])(q[0]), cirq.CNOT(*q), cirq.ry(x[0])(q[0])],
            qubits=2,
            features=(1, 1),
        )

    def initial_weights(self, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Draws `num_weights` angles uniformly from [0, 2 pi)."""
        return np.random.default_rng(seed).uniform(0, 2 * np.pi, self.num_weights)


class ParameterMap:
    """Assigns the symbols of features and weights to the named parameters of an imported circuit.

    Attributes:
        symbols: For each name in `sizes`, that many symbols. With `features=None`, every name that
            is not in `weights` is a feature.
    """

    def __init__(
        self, sizes: dict[str, int], features: Iterable[Any] | None, weights: Iterable[Any]
    ) -> None:
        self.symbols: dict[str, list[sympy.Symbol]] = {}
        self._weight_count = self._assign_symbols("weights", weights, WEIGHT_PREFIX, sizes)
        if features is None:
            features = [name for name in sizes if name not in self.symbols]
        self._feature_count = self._assign_symbols("features", features, FEATURE_PREFIX, sizes)
        if missing_names := [name for name in sizes if name not in self.symbols]:
            raise ValueError(
                f"The circuit's parameters {missing_names} must be in `features` or `weights`."
            )

    def create_embedding(self, operations: cirq.OP_TREE, qubit_count: int) -> Embedding:
        return Embedding(
            cirq.FrozenCircuit(operations),
            qubits=qubit_count,
            features=self._feature_count,
            weights=self._weight_count,
        )

    def _assign_symbols(
        self, argument: str, parameters: Iterable[Any], prefix: str, sizes: dict[str, int]
    ) -> int:
        """Numbers `parameters` from 0, and returns the number of their symbols."""
        if isinstance(parameters, str) or not np.iterable(parameters):
            raise TypeError(f"{argument} must be a list of parameter names, not {parameters!r}.")
        count = 0
        for name in map(str, parameters):
            if name not in sizes:
                raise ValueError(
                    f"{argument} has {name!r}, which is not a parameter of the circuit. "
                    + format_suggestion(name, sizes)
                )
            if name in self.symbols:
                raise ValueError(f"{name!r} is listed twice in `features` and `weights`.")
            indices = range(count, count := count + sizes[name])
            self.symbols[name] = [sympy.Symbol(f"{prefix}{index}") for index in indices]
        return count


def check_feature_count(features: int | None, capacity: int, limit: str) -> int:
    """Returns `features`, or `capacity` for None. `limit` names the arguments that set it."""
    feature_count = capacity if features is None else check_integer("features", features)
    if feature_count > capacity:
        raise ValueError(
            f"features={feature_count}, but {limit} encode at most {capacity}. Decrease "
            "`features`, use a larger circuit, or add a linear layer with HybridEmbedding."
        )
    return feature_count


def _render_html(embedding: Embedding | PairEmbedding) -> str:
    rows = {
        "Qubits": embedding.qubits,
        "Features": embedding.features,
        "Weights": embedding.num_weights,
    }
    return render_model(repr(embedding), rows, embedding.circuit)


def _move_to_line(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """Replaces `qubits[k]` with `cirq.LineQubit(k)`."""
    mapping: dict[cirq.Qid, cirq.Qid] = {q: cirq.LineQubit(k) for k, q in enumerate(qubits)}
    return circuit.unfreeze().transform_qubits(mapping)


def _trace_circuit(
    build: CircuitBuilder | cirq.AbstractCircuit, qubit_count: int, symbol_counts: dict[str, int]
) -> cirq.FrozenCircuit:
    """Calls `build` with one array of symbols per prefix, and validates the circuit."""
    qubits = cirq.LineQubit.range(qubit_count)
    symbol_arrays = [
        np.array([sympy.Symbol(f"{prefix}{index}") for index in range(count)], dtype=object)
        for prefix, count in symbol_counts.items()
    ]
    try:
        contents = (
            build if isinstance(build, cirq.AbstractCircuit) else build(qubits, *symbol_arrays)
        )
        circuit = cirq.FrozenCircuit(contents)
    except (TypeError, IndexError) as error:
        sizes = ", ".join(f"{prefix} has {count}" for prefix, count in symbol_counts.items())
        raise ValueError(
            f"Building the embedding failed: {error}. The function is called once, as "
            f"build(qubits, {', '.join(symbol_counts)}), with arrays of SymPy symbols ({sizes}), "
            "and must return a circuit. Use SymPy's functions, not NumPy's, and do not branch on "
            "a symbol."
        ) from error
    if unknown_qubits := sorted(circuit.all_qubits() - set(qubits)):
        if contents is not build or len(circuit.all_qubits()) != qubit_count:
            raise ValueError(
                f"The embedding acts on {unknown_qubits}, but must use only "
                f"cirq.LineQubit.range(qubits) with qubits={qubit_count}. For a circuit on other "
                "qubits, use Embedding.from_cirq."
            )
        circuit = _move_to_line(circuit, sorted(circuit.all_qubits())).freeze()
    valid_names = {symbol.name for symbols in symbol_arrays for symbol in symbols}
    if unknown_names := [name for name in get_symbol_names(circuit) if name not in valid_names]:
        raise ValueError(
            f"The embedding has the unknown symbols {unknown_names}, but must use only the "
            f"elements of {' and '.join(symbol_counts)}."
        )
    if circuit.has_measurements():
        raise ValueError("An embedding must not measure: Similarity adds the measurement.")
    return circuit
