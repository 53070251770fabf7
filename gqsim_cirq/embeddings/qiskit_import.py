"""Converts Qiskit circuits to embeddings."""

import uuid
from collections.abc import Iterable
from typing import Any

import cirq
import sympy

from gqsim_cirq._utils.extras import import_extra
from gqsim_cirq.embeddings.base import Embedding, ParameterMap
from gqsim_cirq.embeddings.standard_gates import GATE_NAMES, create_gate


def convert_qiskit_circuit(
    circuit: Any, features: Iterable[Any] | None, weights: Iterable[Any]
) -> Embedding:
    """Implements `Embedding.from_qiskit`."""
    qiskit = import_extra("qiskit", "qiskit")
    if not isinstance(circuit, qiskit.QuantumCircuit):
        raise TypeError(f"circuit must be a qiskit.QuantumCircuit, not {type(circuit).__name__}.")
    sizes = {parameter.name: 1 for parameter in circuit.parameters}
    parameters = ParameterMap(sizes, features, weights)
    # `sympify` must receive only generated names, because Qiskit documents it as unsafe for others.
    symbols = {sympy.Symbol(f"p{uuid.uuid4().hex}"): parameters.symbols[name][0] for name in sizes}
    circuit = circuit.assign_parameters([qiskit.circuit.Parameter(key.name) for key in symbols])
    try:
        circuit = qiskit.transpile(
            circuit, basis_gates=GATE_NAMES, optimization_level=0, qubits_initially_zero=False
        )
    except qiskit.QiskitError as error:
        raise ValueError(f"circuit does not decompose into standard gates: {error}") from error
    operations = []
    for instruction in circuit.data:
        if instruction.name in ("barrier", "delay"):
            continue
        if instruction.name not in GATE_NAMES:
            raise ValueError(
                f"circuit has the instruction {instruction.name!r}, but an embedding must be "
                "unitary. Similarity adds the measurement."
            )
        angles = [
            angle.sympify().xreplace(symbols)
            if isinstance(angle, qiskit.circuit.ParameterExpression)
            else angle
            for angle in instruction.params
        ]
        qubits = [cirq.LineQubit(circuit.find_bit(qubit).index) for qubit in instruction.qubits]
        operations.append(create_gate(instruction.name, angles).on(*qubits))
    return parameters.create_embedding(operations, circuit.num_qubits)
