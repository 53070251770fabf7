"""JSON for a compiled similarity, so that a rerun uses the same circuit on any machine.

Compilation uses eigendecompositions. With another BLAS they can give an equivalent circuit with
other angles, whose results a recording does not have.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import Expression, Opcode, Value, read_column
from gqsim_cirq._utils.digest import compute_json_digest
from gqsim_cirq.circuits import cirq_json
from gqsim_cirq.circuits.gates import ZZ, ConstantGate, Gate, Rotation
from gqsim_cirq.circuits.lowering import lower_operations
from gqsim_cirq.circuits.rotations import Quaternion
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.pipeline import RoutedCircuit
from gqsim_cirq.compiler.placement import Placement
from gqsim_cirq.devices import Device
from gqsim_cirq.similarity import Similarity

# Files store these names.
_OPERATORS = {
    "mul": Opcode.MUL,
    "add": Opcode.ADD,
    "sub": Opcode.SUB,
    "sin": Opcode.SIN,
    "cos": Opcode.COS,
    "atan2": Opcode.ATAN2,
    "sqrt": Opcode.SQRT,
    "div": Opcode.DIV,
    "round": Opcode.ROUND,
    "sign": Opcode.SIGN,
    "exp": Opcode.EXP,
    "log": Opcode.LOG,
    "input": Opcode.INPUT,
}
_OPERATOR_NAMES = {operator: name for name, operator in _OPERATORS.items()}
_DIGEST_DECIMALS = 9


def compute_similarity_digest(similarity: Similarity) -> str:
    """Returns a digest of the logical circuit and its expressions that ignores rounding errors."""
    template, encoder = similarity.template, _Encoder()
    qubits = sorted(template.circuit.all_qubits())
    *operations, measurement = template.circuit.all_operations()
    gates = [
        [gate.qubits, np.array(cirq.kraus(gate.gate), complex).view(float).tolist()]
        if isinstance(gate, ConstantGate)
        else encoder.encode_gate(gate)
        for gate in lower_operations(operations, qubits, template.symbols)
    ]
    measured = [qubits.index(qubit) for qubit in measurement.qubits]
    fields = [similarity.method, measured, _round_floats([encoder.nodes, gates])]
    if similarity.options:
        fields.append(similarity.options)
    if similarity.measures_objects and similarity.right is not None:
        fields.append(compute_similarity_digest(similarity.get_side_model(1).similarity))
    return compute_json_digest(fields)


def compute_compilation_digest(
    similarity: Similarity, device: Device, options: dict[str, Any]
) -> str:
    """Returns a digest of the arguments of `compile_for`, without the device's calibration."""
    couplers = sorted(sorted(map(str, coupler)) for coupler in device.graph.edges)
    texts = {
        name: value if isinstance(value, str | bool) else list(map(str, value))
        for name, value in options.items()
        if value
    }
    device_fields = [device.name, device.gate, couplers]
    return compute_json_digest([compute_similarity_digest(similarity), device_fields, texts])


def encode_compiled(model: CompiledSimilarity) -> dict[str, Any]:
    """Returns `model`, without its similarity and device, as a JSON object."""
    routed, encoder = model.routed_circuit, _Encoder()
    qubits = sorted({qubit for placement in routed.placements for qubit in placement.qubits})
    qubit_indices = {qubit: index for index, qubit in enumerate(qubits)}
    return {
        "fuse": model.fuse,
        "right_model": model.right_model and encode_compiled(model.right_model),
        "has_dynamical_decoupling": routed.has_dynamical_decoupling,
        "moments": [list(map(encoder.encode_gate, moment)) for moment in routed.moments],
        "expressions": encoder.nodes,
        "logical_qubits": list(map(int, routed.logical_qubits)),
        "final_wires": list(map(int, routed.final_wires)),
        "measured_wires": list(map(int, routed.measured)),
        "qubits": list(map(cirq_json.serialize_value, qubits)),
        "placements": [
            [[qubit_indices[qubit] for qubit in placement.qubits], float(placement.error)]
            for placement in routed.placements
        ],
    }


def decode_compiled(
    document: dict[str, Any], similarity: Similarity, device: Device
) -> CompiledSimilarity:
    """The inverse of `encode_compiled`."""
    decoder = _Decoder(document["expressions"])
    qubits = cirq_json.deserialize_value(document["qubits"])
    placements = [
        Placement(tuple(qubits[index] for index in indices), error)
        for indices, error in document["placements"]
    ]
    routed = RoutedCircuit(
        [[decoder.decode_gate(*gate) for gate in moment] for moment in document["moments"]],
        document["logical_qubits"],
        tuple(document["final_wires"]),
        document["measured_wires"],
        placements,
        has_dynamical_decoupling=document.get("has_dynamical_decoupling", False),
    )
    right_model = None
    if right_document := document.get("right_model"):
        right_similarity = similarity.get_side_model(1).similarity
        right_model = decode_compiled(right_document, right_similarity, device)
    return CompiledSimilarity(
        similarity, routed, device, document["fuse"], placements[0], right_model
    )


class _Encoder:
    """Encodes a constant as a float, and an expression as an integer index into `nodes`."""

    def __init__(self) -> None:
        self.nodes: list[list[Any]] = []
        # The values keep each expression alive, so that its id is not reused.
        self._indices: dict[int, tuple[int, Expression]] = {}

    def encode_gate(self, gate: Gate) -> list[Any]:
        wires = list(map(int, gate.qubits))
        if isinstance(gate, Rotation):
            return ["rotation", wires, list(map(self.encode_value, gate.quaternion))]
        if isinstance(gate, ZZ):
            return ["zz", wires, self.encode_value(gate.angle)]
        return ["fixed", wires, cirq_json.serialize_value(gate.gate)]

    def encode_value(self, value: Value) -> int | float:
        # Iterative, because an expression can be deeper than Python's recursion limit.
        stack = self._find_unencoded([value])
        while stack:
            node = stack[-1]
            if operands := self._find_unencoded([node.first, node.second]):
                stack.append(operands[0])
                continue
            self._indices[id(stack.pop())] = len(self.nodes), node
            arguments = (
                [int(node.column_index), 0]
                if node.opcode == Opcode.INPUT
                else [self._get_reference(node.first), self._get_reference(node.second)]
            )
            self.nodes.append([_OPERATOR_NAMES[node.opcode], *arguments, int(node.input_mask)])
        return self._get_reference(value)

    def _find_unencoded(self, values: Iterable[Value]) -> list[Expression]:
        return [v for v in values if isinstance(v, Expression) and id(v) not in self._indices]

    def _get_reference(self, value: Value) -> int | float:
        return self._indices[id(value)][0] if isinstance(value, Expression) else float(value)


class _Decoder:
    def __init__(self, nodes: Sequence[Sequence[Any]]) -> None:
        self._expressions: list[Expression] = []
        for name, first, second, input_mask in nodes:
            if _OPERATORS[name] == Opcode.INPUT:
                expression = read_column(input_mask, first)
            else:
                operands = self._decode_value(first), self._decode_value(second)
                expression = Expression(_OPERATORS[name], *operands, input_mask)
            self._expressions.append(expression)

    def decode_gate(self, kind: str, wires: list[int], content: Any) -> Gate:
        if kind == "rotation":
            return Rotation(wires[0], Quaternion(*map(self._decode_value, content)))
        if kind == "zz":
            return ZZ(tuple(wires), self._decode_value(content))
        return ConstantGate(tuple(wires), cirq_json.deserialize_value(content))

    def _decode_value(self, reference: int | float) -> Value:
        return self._expressions[reference] if isinstance(reference, int) else float(reference)


def _round_floats(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_round_floats, value))
    # Adding 0.0 turns -0.0 into 0.0.
    return round(value, _DIGEST_DECIMALS) + 0.0 if isinstance(value, float) else value


@functools.lru_cache(maxsize=256)
def compute_expression_digest(template: ParameterizedCircuit) -> str:
    """Returns a digest of the expressions of a circuit's symbols that ignores rounding errors."""
    encoder = _Encoder()
    outputs = [[name, encoder.encode_value(value)] for name, value in template.symbols.items()]
    return compute_json_digest(_round_floats([encoder.nodes, outputs]))
