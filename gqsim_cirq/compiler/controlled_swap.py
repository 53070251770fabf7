"""A controlled SWAP from 8 CZ gates, on a line of three qubits with the control at one end."""

import functools
import math

import cirq
import numpy as np

from gqsim_cirq.circuits.gates import Gate, Rotation
from gqsim_cirq.circuits.rotations import ry, rz
from gqsim_cirq.compiler.kak import (
    compute_kak,
    compute_unitary,
    decompose_constant_gate,
    relabel_qubits,
)

NEAR_TARGET, FAR_TARGET, CONTROL = 0, 1, 2

# Each stage is a CZ between NEAR_TARGET and the given qubit, preceded by rz and ry on NEAR_TARGET
# (and on FAR_TARGET, if given) with these angles in half turns. Together the stages apply a unitary
# V to the targets if the control is 0, and V SWAP if it is 1. The inverse of V takes two more CZ
# gates, which lie outside the light cone of a SWAP test.
_STAGES = (
    (CONTROL, (0.5, 0.0)),
    (FAR_TARGET, (0.5, -0.5), (-0.5, -0.5)),
    (CONTROL, (-1.0, 0.75)),
    (FAR_TARGET, (0.5, -1.0), (-1.0, 0.25)),
    (FAR_TARGET, (-1.0, -0.5), (-1.0, 0.5)),
    (CONTROL, (0.0, -0.25)),
)


@functools.cache
def build_controlled_swap() -> list[Gate]:
    gates: list[Gate] = []
    v_gates: list[Gate] = []
    for partner, *exponents in _STAGES:
        rotations: list[Gate] = [
            Rotation(qubit, ry(y * math.pi) @ rz(z * math.pi))
            for qubit, (z, y) in enumerate(exponents)
        ]
        cz = relabel_qubits(decompose_constant_gate(cirq.CZ), (NEAR_TARGET, partner))
        gates += rotations + cz
        v_gates += rotations + (cz if partner == FAR_TARGET else [])
    v_inverse = compute_kak(np.linalg.inv(compute_unitary(v_gates))).to_zz_gates()
    return [*gates, Rotation(CONTROL, rz(-math.pi / 4)), *v_inverse]
