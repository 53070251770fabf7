"""Synthesis of interactions, SWAP gates and entangled states from each native two-qubit gate.

Gate count:     ZZ   XX and ZZ   SWAP   SWAP after XX and ZZ   state preparation
CZ               2       2         3              3                    1
sqrt(iSWAP)      2       3         3              6                    1
Sycamore         2       4         3              7                    2
"""

import abc
import functools
import math

import cirq
import cirq_google
import numpy as np

from gqsim_cirq._numba import expressions as f
from gqsim_cirq._numba.expressions import Expression, Value
from gqsim_cirq.circuits.gates import ConstantGate, Gate, Rotation
from gqsim_cirq.circuits.lowering import get_finite_unitary, lower_operations
from gqsim_cirq.circuits.rotations import Quaternion, rx, ry, rz
from gqsim_cirq.compiler.kak import (
    HADAMARD,
    HALF_PI,
    QUBIT_PAIR,
    Y_TO_Z,
    Interaction,
    add_local_rotations,
    build_local_gates,
    change_basis,
    compute_kak,
)
from gqsim_cirq.compiler.schmidt import SchmidtDecomposition, compute_schmidt_decomposition
from gqsim_cirq.devices import TWO_QUBIT_GATES

_QUARTER_PI = math.pi / 4


class Synthesizer(abc.ABC):
    """Each method returns rotations and native gates on the qubits 0 and 1."""

    absorbs_swaps = False  # Whether a SWAP after an interaction costs less than a separate one.

    def convert_native_gate(self, gate: cirq.Gate) -> list[Gate] | None:
        """Returns `gate` as one native gate between rotations, or None to synthesize it from ZZ."""
        return None

    @abc.abstractmethod
    def synthesize_interaction(self, interaction: Interaction) -> list[Gate]: ...

    @abc.abstractmethod
    def synthesize_swap(self) -> list[Gate]: ...

    def synthesize_interaction_and_swap(self, interaction: Interaction) -> list[Gate]:
        return self.synthesize_interaction(interaction) + self.synthesize_swap()

    @abc.abstractmethod
    def synthesize_entangler(self, angle: Value) -> list[Gate]:
        """Maps |00> to cos(angle / 2) |00> + sin(angle / 2) |11>, for `angle` in [0, pi / 2]."""

    def prepare_state(self, state: SchmidtDecomposition) -> list[Gate]:
        return self.synthesize_entangler(state.angle) + build_local_gates(state.first, state.second)


class CZSynthesizer(Synthesizer):
    absorbs_swaps = True

    def synthesize_interaction(self, interaction: Interaction) -> list[Gate]:
        x, y, z = interaction
        if y != 0:
            return [
                Rotation(1, rz(HALF_PI)),
                *_build_cnot(1, 0),
                *build_local_gates(rz(z + HALF_PI), ry(x + HALF_PI)),
                *_build_cnot(0, 1),
                Rotation(1, ry(-y - HALF_PI)),
                *_build_cnot(1, 0),
                Rotation(0, rz(-HALF_PI)),
            ]
        if x == 0 and (quarter_turns := count_quarter_turns(z)) is not None:
            cz_gates = [ConstantGate(QUBIT_PAIR, cirq.CZ)] * (quarter_turns % 2)
            return [*cz_gates, *build_local_gates(rz(z), rz(z))]
        return [*_build_cnot(0, 1), *build_local_gates(rx(x), rz(z)), *_build_cnot(0, 1)]

    def synthesize_swap(self) -> list[Gate]:
        return [*_build_cnot(0, 1), *_build_cnot(1, 0), *_build_cnot(0, 1)]

    def synthesize_interaction_and_swap(self, interaction: Interaction) -> list[Gate]:
        return self.synthesize_interaction(Interaction(*(angle + HALF_PI for angle in interaction)))

    def synthesize_entangler(self, angle: Value) -> list[Gate]:
        return [Rotation(0, ry(angle)), *_build_cnot(0, 1)]


class _FSimSynthesizer(Synthesizer):
    """For a gate that is locally equivalent to both `Interaction(x, y, z)` and `(x, y, -z)`."""

    gate: cirq.Gate
    angles: tuple[float, float, float]

    def convert_native_gate(self, gate: cirq.Gate) -> list[Gate] | None:
        if gate == self.gate:
            return [ConstantGate(QUBIT_PAIR, self.gate)]
        matrix = get_finite_unitary(gate)
        if np.abs(np.array(compute_kak(matrix).interaction) - self._kak_angles).max() < 1e-12:
            return add_local_rotations(self.gate, matrix)
        return None

    @functools.cached_property
    def _kak_angles(self) -> np.ndarray:
        return np.array(compute_kak(cirq.unitary(self.gate)).interaction)

    def synthesize_interaction(self, interaction: Interaction) -> list[Gate]:
        x, y, z = interaction
        return change_basis(Y_TO_Z, self._synthesize_xx_zz(0.0, y)) + self._synthesize_xx_zz(x, z)

    def _synthesize_xx_zz(self, x: Value, z: Value) -> list[Gate]:
        return self._synthesize_xx(x) + change_basis(HADAMARD, self._synthesize_xx(z))

    def _synthesize_xx(self, angle: Value) -> list[Gate]:
        remainder, local_angle = _reduce_angle(angle)
        paulis = build_local_gates(rx(local_angle), rx(local_angle))
        return paulis if remainder == 0 else self._synthesize_xx_yy(remainder, 0.0) + paulis

    def _synthesize_xx_yy(self, x: Value, y: Value) -> list[Gate]:
        """Returns `Interaction(x, y, 0)` from two native gates, for |x| + |y| <= pi / 2.

        Every gate here commutes with ZZ, so it is a one-qubit unitary on span(|00>, |11>) and
        another on span(|01>, |10>). On each subspace, the native gate and the target are X
        rotations, and Z rotations are local. The ZZ terms of the two native gates cancel.
        """
        gate_x, gate_y, _ = self.angles
        outer_angles, inner_angles = [], []
        for target_angle, gate_angle in ((x - y, gate_x - gate_y), (x + y, gate_x + gate_y)):
            cosine = f.sin(target_angle / 2) / math.sin(gate_angle)
            sine = f.sqrt(f.absolute(1 - cosine * cosine))
            inner_angles.append(2 * f.atan2(sine, cosine))
            outer_angles.append(-f.atan2(sine, cosine * math.cos(gate_angle)))
        outer, inner = (
            build_local_gates(rz((a + b) / 2), rz((a - b) / 2))
            for a, b in (outer_angles, inner_angles)
        )
        first, second = self._canonical_gates
        return [*outer, *first, *inner, *second, *outer]

    @functools.cached_property
    def _canonical_gates(self) -> list[list[Gate]]:
        x, y, z = self.angles
        return [add_local_rotations(self.gate, Interaction(x, y, sign * z)) for sign in (1, -1)]


class SqrtIswapSynthesizer(_FSimSynthesizer):
    gate = cirq.SQRT_ISWAP
    angles = (_QUARTER_PI, 0.0, _QUARTER_PI)

    def _synthesize_xx_zz(self, x: Value, z: Value) -> list[Gate]:
        if x == 0 or z == 0:
            return super()._synthesize_xx_zz(x, z)
        (x, local_x), (y, local_y) = _reduce_angle(x), _reduce_angle(z)
        # Conjugation by Paulis makes both angles positive. After one native gate, the remaining
        # angles are in the domain of `_synthesize_xx_yy`.
        sign_flip = ry((1 - f.sign(x)) * HALF_PI) @ rx((1 - f.sign(y)) * HALF_PI)
        pauli = rx(local_x) @ ry(local_y)
        gates = [
            Rotation(0, sign_flip),
            *add_local_rotations(self.gate, Interaction(_QUARTER_PI, _QUARTER_PI)),
            *self._synthesize_xx_yy(f.absolute(x) - _QUARTER_PI, f.absolute(y) - _QUARTER_PI),
            Rotation(0, sign_flip.inverse),
            *build_local_gates(pauli, pauli),
        ]
        return change_basis(Y_TO_Z.inverse, gates)

    def synthesize_swap(self) -> list[Gate]:
        factors = [
            Interaction(x=_QUARTER_PI, y=_QUARTER_PI),
            Interaction(y=_QUARTER_PI, z=_QUARTER_PI),
            Interaction(x=_QUARTER_PI, z=_QUARTER_PI),
        ]
        return [gate for factor in factors for gate in add_local_rotations(self.gate, factor)]

    def synthesize_entangler(self, angle: Value) -> list[Gate]:
        # The native gate maps a|00> + b|01> to a state whose Schmidt angle has the sine b^2.
        b = f.sqrt(f.absolute(f.sin(angle)))
        rotation = Quaternion(f.cos(angle / 2) - f.sin(angle / 2), y=b)
        gates: list[Gate] = [Rotation(1, rotation), ConstantGate(QUBIT_PAIR, self.gate)]
        state = compute_schmidt_decomposition(gates)
        return gates + build_local_gates(state.first.inverse, state.second.inverse)


class SycamoreSynthesizer(_FSimSynthesizer):
    gate = cirq_google.SYC
    angles = (HALF_PI, math.pi / 12, HALF_PI)

    def synthesize_swap(self) -> list[Gate]:
        qubits = cirq.LineQubit.range(2)
        operations = cirq_google.known_2q_op_to_sycamore_operations(cirq.SWAP(*qubits))
        return list(lower_operations(cirq.flatten_to_ops(operations or []), qubits, {}))

    def synthesize_entangler(self, angle: Value) -> list[Gate]:
        return [*self._synthesize_xx_yy(angle, 0.0), Rotation(0, rz(HALF_PI))]


# Circuits for the Mølmer-Sørensen gate are synthesized, folded and twirled with CZ gates, and
# converted on emission.
CZ_FROM_MS = [
    *change_basis(HADAMARD, [ConstantGate(QUBIT_PAIR, TWO_QUBIT_GATES["ms"])]),
    *build_local_gates(rz(-HALF_PI), rz(-HALF_PI)),
]
SYNTHESIZERS: dict[str, Synthesizer] = {
    "cz": CZSynthesizer(),
    "ms": CZSynthesizer(),
    "sqrt_iswap": SqrtIswapSynthesizer(),
    "sycamore": SycamoreSynthesizer(),
}


def count_quarter_turns(angle: Value) -> int | None:
    """Returns `angle / (pi / 2)` if that is a constant integer, and otherwise None."""
    if isinstance(angle, Expression) or f.snap_to_integer(angle / HALF_PI) % 1:
        return None
    return round(angle / HALF_PI)


def _build_cnot(control: int, target: int) -> list[Gate]:
    hadamard = Rotation(target, HADAMARD)
    return [hadamard, ConstantGate(QUBIT_PAIR, cirq.CZ), hadamard]


def _reduce_angle(angle: Value) -> tuple[Value, Value]:
    """Splits `angle` into a remainder in [-pi / 2, pi / 2] and a non-entangling multiple of pi."""
    local_angle = math.pi * f.rint(angle / math.pi)
    return angle - local_angle, local_angle
