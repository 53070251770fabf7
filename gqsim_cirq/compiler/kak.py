"""KAK decompositions of two-qubit unitaries on the qubits 0 and 1."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import Value, snap_to_integer
from gqsim_cirq.circuits.gates import ZZ, ConstantGate, Gate, Rotation
from gqsim_cirq.circuits.lowering import get_finite_unitary
from gqsim_cirq.circuits.rotations import Quaternion, compute_euler_angles, rx, ry, rz

HALF_PI = math.pi / 2
QUBIT_PAIR = (0, 1)
HADAMARD = Quaternion(0.0, math.sqrt(0.5), 0.0, math.sqrt(0.5))
Y_TO_Z = rx(HALF_PI)
_X_TO_Y_TO_Z = Quaternion(0.5, 0.5, 0.5, 0.5)


class Interaction(NamedTuple):
    """The canonical gate exp(-i (x XX + y YY + z ZZ) / 2)."""

    x: Value = 0.0
    y: Value = 0.0
    z: Value = 0.0


class KakDecomposition(NamedTuple):
    """The rotations `before`, then `interaction`, then the rotations `after`."""

    before: list[Gate]
    interaction: Interaction
    after: list[Gate]

    def to_zz_gates(self) -> list[Gate]:
        bases = HADAMARD, Y_TO_Z, Quaternion()
        interaction_gates = [
            gate
            for basis, angle in zip(bases, self.interaction, strict=True)
            if angle != 0
            for gate in change_basis(basis, [ZZ(QUBIT_PAIR, angle)])
        ]
        return [*self.before, *interaction_gates, *self.after]


def build_local_gates(first: Quaternion, second: Quaternion) -> list[Gate]:
    return [Rotation(0, first), Rotation(1, second)]


def change_basis(basis: Quaternion, gates: Iterable[Gate]) -> list[Gate]:
    """Returns `basis` on both qubits, then `gates`, then the inverse of `basis` on both qubits."""
    before, after = build_local_gates(basis, basis), build_local_gates(basis.inverse, basis.inverse)
    return [*before, *gates, *after]


def relabel_qubits(gates: Iterable[Gate], mapping: Sequence[int] | dict[int, int]) -> list[Gate]:
    return [gate.on(*map(mapping.__getitem__, gate.qubits)) for gate in gates]


def compute_unitary(gates: Iterable[Gate]) -> np.ndarray:
    """Returns the 4 x 4 matrix of `gates`, which must contain no expressions."""
    product = np.eye(4, dtype=complex)
    for gate in gates:
        if isinstance(gate, Rotation):
            w, x, y, z = map(complex, gate.quaternion)  # type: ignore[arg-type]
            rotation = np.array([[w - 1j * z, -y - 1j * x], [y - 1j * x, w + 1j * z]])
            matrix = np.kron(np.eye(2), rotation) if gate.qubit else np.kron(rotation, np.eye(2))
        elif isinstance(gate, ZZ):
            matrix = np.diag(np.exp(-0.5j * np.array([1, -1, -1, 1]) * gate.angle))
        else:
            matrix = cirq.unitary(gate.gate)  # SWAP and the native gates ignore the qubit order.
        product = matrix @ product
    return product


def factor_local_unitary(matrix: np.ndarray) -> list[Gate]:
    """Returns the two rotations whose tensor product is `matrix`, up to a global phase."""
    _, first, second = cirq.kron_factor_4x4_to_2x2s(matrix)
    return build_local_gates(Quaternion.from_unitary(first), Quaternion.from_unitary(second))


def compute_kak(matrix: np.ndarray) -> KakDecomposition:
    """Decomposes a constant unitary, with its largest angle on ZZ and its smallest on YY."""
    kak = cirq.kak_decomposition(matrix, rtol=1e-12, atol=1e-12, check_preconditions=False)
    z, x, y = (
        HALF_PI * snap_to_integer(-2 * coefficient / HALF_PI, 1e-12)
        for coefficient in kak.interaction_coefficients
    )
    before = [
        _X_TO_Y_TO_Z.inverse @ Quaternion.from_unitary(u)
        for u in kak.single_qubit_operations_before
    ]
    after = [Quaternion.from_unitary(u) @ _X_TO_Y_TO_Z for u in kak.single_qubit_operations_after]
    return KakDecomposition(
        build_local_gates(*before), Interaction(x, y, z), build_local_gates(*after)
    )


def decompose_constant_gate(gate: cirq.Gate) -> list[Gate]:
    """Returns ZZ gates and rotations. A diagonal gate, or a CNOT's control, stays diagonal."""
    if isinstance(gate, cirq.CXPowGate):
        cz_gates = decompose_constant_gate(cirq.CZPowGate(exponent=gate.exponent))
        return [Rotation(1, HADAMARD), *cz_gates, Rotation(1, HADAMARD)]
    matrix = get_finite_unitary(gate)
    if not cirq.is_diagonal(matrix, atol=1e-14):
        return compute_kak(matrix).to_zz_gates()
    a, b, c, d = np.angle(np.diag(matrix)).tolist()
    z_rotations = build_local_gates(rz((c + d - a - b) / 2), rz((b + d - a - c) / 2))
    return [ZZ(QUBIT_PAIR, (b + c - a - d) / 2), *z_rotations]


def add_local_rotations(gate: cirq.Gate, target: Interaction | np.ndarray) -> list[Gate]:
    """Returns `gate` between rotations that make it `target`, a locally equivalent constant."""
    if isinstance(target, Interaction):
        target = compute_unitary(KakDecomposition([], target, []).to_zz_gates())
    gate_kak, target_kak = compute_kak(cirq.unitary(gate)), compute_kak(target)
    return [
        *target_kak.before,
        *_invert_rotations(gate_kak.before),
        ConstantGate(QUBIT_PAIR, gate),
        *_invert_rotations(gate_kak.after),
        *target_kak.after,
    ]


def _invert_rotations(rotations: Iterable[Gate]) -> list[Gate]:
    return [Rotation(g.qubit, g.quaternion.inverse) for g in rotations if isinstance(g, Rotation)]


def fuse_zz_pair(
    first: Value, rotations: tuple[Quaternion, Quaternion], second: Value
) -> KakDecomposition:
    """Decomposes ZZ(first), one rotation per qubit, then ZZ(second). The YY angle is always 0."""
    (after0, y0, before0), (after1, y1, before1) = map(compute_euler_angles, rotations)
    # Without the outer Z rotations, the product commutes with YY. On the eigenspace YY = s it is a
    # one-qubit unitary with Y = YI = s IY and Z = ZZ = -s XX, whose Euler angles give the result.
    even, odd = (
        compute_euler_angles(Y_TO_Z @ rz(second) @ ry(y_angle) @ rz(first) @ Y_TO_Z.inverse)
        for y_angle in (y0 + y1, y0 - y1)
    )
    (y_after0, y_after1), (z, x), (y_before0, y_before1) = (
        ((plus + minus) / 2, (plus - minus) / 2) for plus, minus in zip(even, odd, strict=True)
    )
    return KakDecomposition(
        build_local_gates(ry(y_before0) @ rz(before0), ry(y_before1) @ rz(before1)),
        Interaction(x=x, z=-z),
        build_local_gates(rz(after0) @ ry(y_after0), rz(after1) @ ry(y_after1)),
    )
