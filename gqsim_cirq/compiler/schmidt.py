"""The Schmidt decomposition of a two-qubit state, in closed form.

The amplitudes form a 2 x 2 matrix, stored as A + iB with quaternions A and B. A rotation of qubit 0
multiplies it from the left, and the transpose of a rotation of qubit 1 from the right.
"""

from collections.abc import Iterable
from typing import NamedTuple

from gqsim_cirq._numba.expressions import Value, atan2, cos, norm, sin
from gqsim_cirq.circuits.gates import ZZ, Gate, Rotation
from gqsim_cirq.circuits.rotations import Quaternion, compute_polar_angle, ry, rz
from gqsim_cirq.compiler.kak import decompose_constant_gate, relabel_qubits

type _State = tuple[Quaternion, Quaternion]
_ZERO_STATE = Quaternion(0.5), Quaternion(0.0, z=0.5)


class SchmidtDecomposition(NamedTuple):
    """`first` on qubit 0 and `second` on qubit 1 of cos(angle / 2) |00> + sin(angle / 2) |11>."""

    angle: Value
    first: Quaternion
    second: Quaternion


def compute_schmidt_decomposition(gates: Iterable[Gate]) -> SchmidtDecomposition:
    """Decomposes `gates` applied to |00>, up to a global phase. The angle is in [0, pi / 2]."""
    a, b = _apply_gates(gates, _ZERO_STATE)
    # With the global phase that makes the determinant positive, A = (c + s) U W / 2 and
    # B = (c - s) U (-iZ) W / 2, where U diag(c, s) W is the singular value decomposition.
    phase = (
        compute_polar_angle(
            2 * _compute_dot_product(a, b), _compute_dot_product(a, a) - _compute_dot_product(b, b)
        )
        / 2
    )
    a, b = _rotate_toward(a, b, phase), _rotate_toward(b, a, -phase)
    a_norm, b_norm = norm(*a), norm(*b)
    u_times_w = Quaternion(*(component / a_norm for component in a))
    axis = b @ u_times_w.inverse
    azimuth = compute_polar_angle(axis.y, axis.x)
    u = rz(azimuth) @ ry(compute_polar_angle(norm(axis.x, axis.y), axis.z))
    angle = 2 * atan2(a_norm - b_norm, a_norm + b_norm)
    return SchmidtDecomposition(angle, u, (u.inverse @ u_times_w).transpose)


def _apply_gates(gates: Iterable[Gate], state: _State) -> _State:
    a, b = state
    for gate in gates:
        if isinstance(gate, Rotation) and gate.qubit == 0:
            a, b = gate.quaternion @ a, gate.quaternion @ b
        elif isinstance(gate, Rotation):
            a, b = a @ gate.quaternion.transpose, b @ gate.quaternion.transpose
        elif isinstance(gate, ZZ):
            half_angle = gate.angle / 2
            a, b = (
                _rotate_toward(a, _conjugate_by_z(b), half_angle),
                _rotate_toward(b, _conjugate_by_z(a), -half_angle),
            )
        else:
            parts = relabel_qubits(decompose_constant_gate(gate.gate), gate.qubits)
            a, b = _apply_gates(parts, (a, b))
    return a, b


def _conjugate_by_z(a: Quaternion) -> Quaternion:
    return Quaternion(a.w, -a.x, -a.y, a.z)


def _rotate_toward(a: Quaternion, b: Quaternion, angle: Value) -> Quaternion:
    """Returns cos(angle) a + sin(angle) b."""
    cosine, sine = cos(angle), sin(angle)
    return Quaternion(*(cosine * a_k + sine * b_k for a_k, b_k in zip(a, b, strict=True)))


def _compute_dot_product(a: Quaternion, b: Quaternion) -> Value:
    return sum((a_k * b_k for a_k, b_k in zip(a, b, strict=True)), 0.0)
