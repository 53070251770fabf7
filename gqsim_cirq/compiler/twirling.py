"""Twirling: equivalent circuits in which coherent two-qubit gate errors have opposite signs."""

import functools
from collections.abc import Sequence

import cirq
import cirq_google
import numpy as np

from gqsim_cirq.circuits.gates import ConstantGate, Gate
from gqsim_cirq.circuits.rotations import Quaternion
from gqsim_cirq.compiler.kak import (
    QUBIT_PAIR,
    build_local_gates,
    compute_unitary,
    factor_local_unitary,
    relabel_qubits,
)

TWIRL_COUNT = 4
_TWIRL_SEED = 0  # Determines the circuits, and so their digests in recordings.
_I, _X, _Y, _Z = _PAULIS = tuple(Quaternion(*row) for row in np.eye(4).tolist())
# A frame must stay local when the gate conjugates it. The listed errors change sign in half of the
# frames. The others change the gate's local invariants, so no one-qubit gates can reverse them.
_PAULI_FRAMES: dict[cirq.Gate, tuple[tuple[Quaternion, Quaternion], ...]] = {
    cirq.CZ: ((_I, _I), (_X, _I), (_I, _Y), (_X, _Y)),  # ZI, IZ, XX, YY and ZZ.
    cirq.SQRT_ISWAP: ((_I, _I), (_X, _X), (_Z, _Z), (_Y, _Y)),  # ZI, IZ, XY and YX.
    cirq_google.SYC: ((_I, _I), (_X, _X), (_Z, _I), (_Y, _X)),  # ZI, IZ, XX and YY.
}


def twirl_gates(gates: Sequence[Gate]) -> list[list[Gate]]:
    """Returns `TWIRL_COUNT` circuits, among which each native gate takes each frame once."""
    rng = np.random.default_rng(_TWIRL_SEED)
    circuits: list[list[Gate]] = [[] for _ in range(TWIRL_COUNT)]
    for gate in gates:
        if not isinstance(gate, ConstantGate):
            for circuit in circuits:
                circuit.append(gate)
            continue
        # Only CZ keeps every pair of Paulis local.
        offsets = (
            [_PAULIS[k] for k in rng.integers(4, size=2)] if gate.gate == cirq.CZ else [_I, _I]
        )
        frames = _PAULI_FRAMES[gate.gate]
        for circuit, frame_index in zip(circuits, rng.permutation(TWIRL_COUNT), strict=True):
            a, b = (p @ q for p, q in zip(frames[frame_index], offsets, strict=True))
            circuit += relabel_qubits(_apply_frame(gate.gate, a, b), gate.qubits)
    return circuits


def _apply_frame(gate: cirq.Gate, a: Quaternion, b: Quaternion) -> list[Gate]:
    """Returns the Paulis `a` and `b`, then `gate`, then the rotations that cancel the Paulis."""
    if gate == cirq.CZ:
        # Conjugation by CZ maps X or Y on one qubit to itself times Z on the other.
        after = build_local_gates(a if b.is_diagonal else a @ _Z, b if a.is_diagonal else b @ _Z)
    else:
        after = _conjugate_paulis(gate, a, b)
    return [*build_local_gates(a, b), ConstantGate(QUBIT_PAIR, gate), *after]


@functools.cache
def _conjugate_paulis(gate: cirq.Gate, a: Quaternion, b: Quaternion) -> list[Gate]:
    matrix = cirq.unitary(gate)
    return factor_local_unitary(matrix @ compute_unitary(build_local_gates(a, b)) @ matrix.conj().T)
