"""Converts OpenQASM 3 programs to embeddings, by interpreting their syntax tree."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import openqasm3
from openqasm3 import ast

from gqsim_cirq._utils.argument_checks import check_integer
from gqsim_cirq.embeddings.base import MAX_QUBITS, Embedding, ParameterMap
from gqsim_cirq.embeddings.qasm_expressions import Scope, evaluate_expression, evaluate_integer
from gqsim_cirq.embeddings.standard_gates import (
    CONSTANT_GATES,
    ROTATION_GATES,
    convert_to_exponent,
    create_gate,
)

MAX_STATEMENTS = 100_000  # Executed, so each iteration of a loop counts.
_MAX_FRACTIONAL_POWER_QUBITS = 2
_GATE_ALIASES = {"CX": "cx", "phase": "p", "u1": "p", "cphase": "cp"}
# The rest of stdgates.inc, in terms of the gates of `standard_gates`.
_DERIVED_GATES = """
gate u3(a, b, c) q { rz(c) q; ry(a) q; rz(b) q; }
gate u2(b, c) q { u3(pi / 2, b, c) q; }
gate cu(a, b, c, d) q, r { p(d + (b + c) / 2) q; ctrl @ u3(a, b, c) q, r; }
"""


class _LocatedError(ValueError):
    """An error whose message already has a line number."""


@dataclasses.dataclass
class _Unitary:
    """Operations and a global phase in radians, which a control modifier makes observable."""

    operations: list[cirq.Operation] = dataclasses.field(default_factory=list)
    phase: Any = 0.0

    def extend(self, other: _Unitary) -> None:
        self.operations += other.operations
        self.phase += other.phase

    def add_control(self, control: cirq.Qid, value: int) -> _Unitary:
        operations: list[cirq.Operation] = [
            cirq.ControlledOperation([control], operation) for operation in self.operations
        ]
        if self.phase != 0:
            operations.append(cirq.Z(control) ** convert_to_exponent(self.phase))
        flips = [] if value else [cirq.X(control)]
        return _Unitary([*flips, *operations, *flips])

    def raise_to_power(self, exponent: Any) -> _Unitary:
        if not isinstance(exponent, int | float):
            raise ValueError(f"the exponent of pow must be a constant, not {exponent}")
        if exponent == int(exponent):
            operations = self.operations
            if exponent < 0:
                operations = [cirq.inverse(operation) for operation in reversed(operations)]
            _check_statement_count(len(operations) * abs(exponent))
            return _Unitary(operations * abs(int(exponent)), self.phase * exponent)
        circuit = cirq.Circuit(self.operations)
        qubits = sorted(circuit.all_qubits())
        if cirq.is_parameterized([circuit, self.phase]) or not (
            0 < len(qubits) <= _MAX_FRACTIONAL_POWER_QUBITS
        ):
            raise ValueError(f"pow({exponent}) requires a gate on 1 or 2 qubits without inputs")
        # The offset keeps an eigenvalue of -1 on the principal branch despite rounding errors.
        matrix = cirq.map_eigenvalues(
            circuit.unitary(qubits) * np.exp(1j * (self.phase - 1e-12)),
            lambda eigenvalue: np.exp(1j * exponent * (np.angle(eigenvalue) + 1e-12)),
        )
        return _Unitary([cirq.MatrixGate(matrix).on(*qubits)])


class QasmProgram:
    """A parsed OpenQASM 3 program.

    Attributes:
        input_sizes: The number of elements of each `input`, in the order of declaration.
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"text must be an OpenQASM 3 program, not {type(text).__name__}.")
        self._statements = _parse_statements(text)
        self._definitions = _get_derived_gates().copy()
        self._scope: Scope = collections.ChainMap()
        self._qubit_count = self._statement_count = 0
        self.input_sizes: dict[str, int] = {}
        self._array_inputs: set[str] = set()
        for statement in self._statements:
            with _locate_errors(statement):
                self._declare(statement)

    def convert(self, features: Iterable[str], weights: Iterable[str]) -> Embedding:
        """Implements `Embedding.from_qasm`."""
        parameters = ParameterMap(self.input_sizes, features, weights)
        for name, symbols in parameters.symbols.items():
            self._scope[name] = symbols if name in self._array_inputs else symbols[0]
        unitary = self._execute_block(self._statements, self._scope)
        return parameters.create_embedding(unitary.operations, self._qubit_count)

    def _declare(self, statement: Any) -> None:
        """Processes the global declarations that the sizes of inputs and registers depend on."""
        match statement:
            case ast.ConstantDeclaration():
                _declare_constant(statement, self._scope)
            case ast.QubitDeclaration(qubit=ast.Identifier(name=name), size=size):
                count = 1 if size is None else evaluate_integer(size, self._scope)
                start = self._qubit_count
                self._qubit_count += check_integer("the register size", count)
                check_integer("the qubit count", self._qubit_count, 1, MAX_QUBITS)
                qubits = cirq.LineQubit.range(start, self._qubit_count)
                _bind_name(self._scope, name, qubits[0] if size is None else qubits)
            case ast.IODeclaration(io_identifier=ast.IOKeyword.input, identifier=identifier):
                element_type, count = statement.type, 1
                if isinstance(element_type, ast.ArrayType) and len(element_type.dimensions) == 1:
                    count = evaluate_integer(element_type.dimensions[0], self._scope)
                    element_type = element_type.base_type
                    self._array_inputs.add(identifier.name)
                if not isinstance(element_type, ast.FloatType | ast.AngleType):
                    raise ValueError("an input must be a float, an angle or a 1-D array of them")
                _bind_name(self._scope, identifier.name, None)
                self.input_sizes[identifier.name] = check_integer(
                    "the array size", count, 1, MAX_STATEMENTS
                )

    def _execute_block(self, statements: Iterable[Any], scope: Scope) -> _Unitary:
        unitary = _Unitary()
        self._statement_count += 1
        _check_statement_count(self._statement_count)
        for statement in statements:
            with _locate_errors(statement):
                for part in self._execute_statement(statement, scope):
                    unitary.extend(part)
                    _check_statement_count(len(unitary.operations))
        return unitary

    def _execute_statement(self, statement: Any, scope: Scope) -> Iterator[_Unitary]:
        match statement:
            case ast.QuantumGate(name=ast.Identifier(name=name), arguments=arguments):
                yield from self._call_gate(name, arguments, statement, scope)
            case ast.QuantumPhase(argument=argument):
                yield from self._call_gate("gphase", [argument], statement, scope)
            case ast.QuantumGateDefinition(name=ast.Identifier(name=name)):
                self._definitions[name] = statement
            case ast.ForInLoop(identifier=ast.Identifier(name=name), block=block):
                for value in evaluate_expression(statement.set_declaration, scope):
                    yield self._execute_block(block, scope.new_child({name: value}))
            case ast.Box(body=block) | ast.CompoundStatement(statements=block):
                yield self._execute_block(block, scope.new_child())
            case ast.AliasStatement(target=ast.Identifier(name=name), value=value):
                _bind_name(scope, name, evaluate_expression(value, scope))
            case ast.ConstantDeclaration() if scope is self._scope:
                pass
            case ast.ClassicalDeclaration(type=ast.BitType(), init_expression=None):
                pass
            case (
                ast.ConstantDeclaration()
                | ast.ClassicalDeclaration(init_expression=ast.Expression())
            ):
                _declare_constant(statement, scope)
            case ast.Include(filename="stdgates.inc") | ast.QubitDeclaration():
                pass
            case ast.IODeclaration() | ast.QuantumBarrier() | ast.DelayInstruction() | ast.Pragma():
                pass
            case _:
                raise ValueError(
                    f"{openqasm3.dumps(statement).splitlines()[0]!r} is not supported. An "
                    "embedding has only gates and for loops; Similarity adds the measurement"
                )

    def _call_gate(
        self, name: str, arguments: Sequence[Any], statement: Any, scope: Scope
    ) -> Iterator[_Unitary]:
        """Yields one unitary, or one per qubit if an operand is a register."""
        angles = [evaluate_expression(argument, scope) for argument in arguments]
        if any(isinstance(angle, list | cirq.Qid) for angle in angles):
            raise ValueError(f"each argument of {name} must be one angle")
        operands = [evaluate_expression(operand, scope) for operand in statement.qubits]
        sizes = {len(operand) for operand in operands if isinstance(operand, list)}
        if len(sizes) > 1:
            raise ValueError(f"the registers of {name} have different sizes, {sorted(sizes)}")
        for index in range(max(sizes, default=1)):
            qubits = [item[index] if isinstance(item, list) else item for item in operands]
            if len({qubit for qubit in qubits if isinstance(qubit, cirq.Qid)}) < len(qubits):
                raise ValueError(f"the operands of {name} must be distinct qubits")
            yield self._apply_modifiers(statement.modifiers, name, angles, qubits, scope)

    def _apply_modifiers(
        self, modifiers: Sequence[Any], name: str, angles: list, qubits: list, scope: Scope
    ) -> _Unitary:
        if not modifiers:
            return self._expand_gate(name, angles, qubits)
        kind, argument = modifiers[0].modifier.name, modifiers[0].argument
        if kind in ("inv", "pow"):
            unitary = self._apply_modifiers(modifiers[1:], name, angles, qubits, scope)
            return unitary.raise_to_power(
                -1 if kind == "inv" else evaluate_expression(argument, scope)
            )
        count = 1 if argument is None else evaluate_integer(argument, scope)
        check_integer("the number of controls", count, 1, len(qubits))
        unitary = self._apply_modifiers(modifiers[1:], name, angles, qubits[count:], scope)
        for control in qubits[:count]:
            unitary = unitary.add_control(control, kind == "ctrl")
        return unitary

    def _expand_gate(self, name: str, angles: list, qubits: list) -> _Unitary:
        def check_counts(angle_count: int, qubit_count: int) -> None:
            if (len(angles), len(qubits)) != (angle_count, qubit_count):
                raise ValueError(
                    f"{name} takes {angle_count} angles and {qubit_count} qubits, not "
                    f"{len(angles)} and {len(qubits)}"
                )

        if definition := self._definitions.get(name):
            check_counts(len(definition.arguments), len(definition.qubits))
            names = [identifier.name for identifier in (*definition.arguments, *definition.qubits)]
            values = [float(angle) if isinstance(angle, int) else angle for angle in angles]
            scope = self._scope.new_child(dict(zip(names, values + qubits, strict=True)))
            return self._execute_block(definition.body, scope)
        if name == "gphase":
            return _Unitary([], angles[0])
        if name == "U":
            check_counts(3, 1)
            theta, phi, lam = angles
            gates = cirq.rz(lam), cirq.ry(theta), cirq.rz(phi)
            return _Unitary([gate(*qubits) for gate in gates], sum(angles) / 2)
        standard_name = _GATE_ALIASES.get(name, name)
        if standard_name not in CONSTANT_GATES | ROTATION_GATES:
            raise ValueError(f"the gate {name!r} is neither defined nor in stdgates.inc")
        gate = create_gate(standard_name, angles[:1] or [0.0])
        check_counts(int(standard_name in ROTATION_GATES), gate.num_qubits())
        return _Unitary([gate.on(*qubits)])


def _parse_statements(text: str) -> list[Any]:
    try:
        return openqasm3.parse(text).statements
    except openqasm3.parser.QASM3ParsingError as error:
        # For a syntax error, only the chained ANTLR exception has the position.
        cause = error.__cause__.args[0] if error.__cause__ and error.__cause__.args else None
        token = getattr(cause, "offendingToken", None)
        details = error if token is None else f"line {token.line} has an unexpected {token.text!r}"
        raise ValueError(f"The text is not valid OpenQASM 3: {details}.") from error


@functools.cache
def _get_derived_gates() -> dict[str, Any]:
    return {statement.name.name: statement for statement in _parse_statements(_DERIVED_GATES)}


@contextlib.contextmanager
def _locate_errors(statement: Any) -> Iterator[None]:
    try:
        yield
    except _LocatedError:
        raise
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        message = f"Line {statement.span.start_line} of the OpenQASM program: {error}"
        raise _LocatedError(f"{message.rstrip('.')}.") from error


def _declare_constant(statement: Any, scope: Scope) -> None:
    if isinstance(statement.type, ast.IntType | ast.UintType):
        value: Any = evaluate_integer(statement.init_expression, scope)
    elif isinstance(statement.type, ast.FloatType | ast.AngleType):
        value = evaluate_expression(statement.init_expression, scope)
        value = float(value) if isinstance(value, int) else value
        if isinstance(statement.type, ast.AngleType) and isinstance(value, float):
            value %= math.tau
    else:
        raise ValueError("a variable must be an int, a uint, a float or an angle")
    _bind_name(scope, statement.identifier.name, value)


def _bind_name(scope: Scope, name: str, value: Any) -> None:
    if name in scope.maps[0]:
        raise ValueError(f"{name!r} is declared twice")
    scope[name] = value


def _check_statement_count(count: float) -> None:
    if count > MAX_STATEMENTS:
        raise ValueError(f"the program has more than {MAX_STATEMENTS:,} gates or loop iterations")
