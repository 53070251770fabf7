import numpy as np
import pytest
import scipy.linalg
from qiskit import qasm3
from qiskit.circuit import library
from support.embedding_references import assert_same_unitary, compute_qiskit_matrix

import gqsim_cirq as gq

HEADER = 'OPENQASM 3.0;\ninclude "stdgates.inc";\ninput float a; input angle b; qubit[3] q;\n'
STANDARD_GATES = """
h q; x q[0]; y q[1]; z q[2]; s q[0]; sdg q[1]; t q[2]; sx q[0]; tdg q[0]; id q[1];
rx(a) q[0]; ry(b) q[1]; rz(a * b) q[2]; p(-a) q[0]; phase(b) q[1]; u1(0.3) q[2];
cx q[0], q[1]; CX q[2], q[0]; cy q[1], q[2]; cz q[0], q[2]; ch q[2], q[1]; swap q[0], q[1];
crx(a) q[0], q[1]; cry(b) q[1], q[2]; crz(a) q[2], q[0]; cp(b) q[0], q[1]; cphase(a) q[1], q[2];
u2(a, b) q[0]; u3(a, b, 0.2) q[1]; U(b, 0.4, a) q[2]; cu(a, b, 0.5, 0.7) q[2], q[0];
ccx q[0], q[1], q[2]; cswap q[2], q[0], q[1];
"""
MODIFIERS = """
gate custom(t) j, k { ry(t / 2) j; gphase(t); cx j, k; rz(pi - t) k; }
h q; ctrl @ custom(a) q[2], q[0], q[1]; negctrl @ inv @ custom(b) q[0], q[1], q[2];
ctrl(2) @ rx(a) q[0], q[1], q[2]; pow(-2) @ custom(0.4) q[1], q[0]; pow(0.5) @ z q[1];
ctrl @ pow(0.25) @ x q[0], q[1]; inv @ crx(a) q[0], q[2]; barrier q;
"""


def assert_matches_qiskit(text, reference_text, rng):
    circuit = qasm3.loads(reference_text)
    embedding = gq.Embedding.from_qasm(text, features=["b"], weights=["a"])
    assert_same_unitary(
        embedding, lambda x, w: compute_qiskit_matrix(circuit, {"b": x[0], "a": w[0]}), rng
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning:qiskit")
@pytest.mark.parametrize("body", [STANDARD_GATES, MODIFIERS], ids=["gates", "modifiers"])
def test_from_qasm_matches_qiskit_importer(body, rng):
    assert_matches_qiskit(HEADER + body, HEADER + body, rng)


def test_from_qasm_unrolls_loops_aliases_and_constants(rng):
    body = """
    const int n = 7 / 2; let tail = q[1:]; bit[2] c;
    for int i in [0:n - 2] { float t = (i + 1) * a; ry(t) q[i]; cx q[i], q[(i + 1) % n]; }
    for float t in {0.5, 2 ** 2} { rx(t * b) tail[-1]; }
    """
    unrolled = "ry(a) q[0]; cx q[0], q[1]; ry(2 * a) q[1]; cx q[1], q[2]; rx(4.5 * b) q[2];"
    assert_matches_qiskit(HEADER + body, HEADER + unrolled, rng)


def test_from_qasm_evaluates_arrays_functions_and_phase_of_u(rng):
    text = """input array[float[64], 2] x; qubit first; qubit second;
    ctrl @ U(arcsin(x[0]) ** 2, 0, 0) first, second; ry(sqrt(x[1]) * cos(τ / 6)) first;"""

    def compute_matrix(x, _):
        theta, pauli_y = np.arcsin(x[0]) ** 2, np.array([[0, -1j], [1j, 0]])
        u_matrix = np.exp(0.5j * theta) * scipy.linalg.expm(-0.5j * theta * pauli_y)
        rotation = scipy.linalg.expm(-0.25j * np.sqrt(x[1]) * pauli_y)
        return np.kron(rotation, np.eye(2)) @ scipy.linalg.block_diag(np.eye(2), u_matrix)

    assert_same_unitary(gq.Embedding.from_qasm(text, features=["x"]), compute_matrix, rng)


def test_from_qasm_reads_qiskit_export(rng):
    circuit = library.pauli_feature_map(3, 1, paulis=["Y", "ZZ"])
    circuit.rzz(circuit.parameters[0].arccos(), 0, 2)
    embedding = gq.Embedding.from_qasm(qasm3.dumps(circuit), features=["_x_0_", "_x_1_", "_x_2_"])
    assert_same_unitary(embedding, lambda x, _: compute_qiskit_matrix(circuit, x), rng)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("bit c; c = measure q[0];", r"Line 4 .*'c = measure q\[0\];' is not supported"),
        ("reset q;", "'reset q;' is not supported"),
        ("if (a > 0) { x q; }", "is not supported"),
        ('include "other.inc";', "other.inc.* is not supported"),
        ("rx(a) q[0]\nh q;", "line 5 has an unexpected 'h'"),
        ("rx(c) q[0];", "'c' is not declared"),
        ("rx(eval(a)) q[0];", r"'eval\(a\)' is not supported"),
        ("rx(1/2) q[0];", "integer division"),
        ("rx(9 ** 9 ** 9) q[0];", "range error"),
        ("rx q[0];", "rx takes 1 angles and 1 qubits, not 0 and 1"),
        ("rzz(a) q[0], q[1];", "'rzz' is neither defined"),
        ("x q[3];", "index 3 is out of range"),
        ("cx q[0], q[0];", "distinct qubits"),
        ("pow(0.5) @ rx(a) q[0];", "without inputs"),
        ("pow(1000000) @ x q[0];", "more than 100,000 gates"),
        ("gate g r { g r; } g q[0];", "recursion"),
        ("qubit[500] r;", "at most 200"),
        ("input int n;", "an input must be a float"),
        ("input float a;", "'a' is declared twice"),
    ],
)
def test_from_qasm_rejects_invalid_program(body, message):
    with pytest.raises(ValueError, match=message):
        gq.Embedding.from_qasm(HEADER + body, features=["a", "b"])
