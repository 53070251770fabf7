"""Pins the circuits of release 0.3.0. Its recordings replay only while they are unchanged."""

import hashlib
import json

import cirq
import numpy as np
import pytest

import gqsim_cirq as gq


def compute_circuit_digest(device_name, gate, method, fuse, include_angles):
    """Hashes the gate types, qubits and symbol names, and optionally the rounded angles."""
    similarity = gq.Similarity(gq.QAOAEmbedding(3, 2), gq.QAOAEmbedding(3, 2), method, 2)
    model = gq.compile_for(similarity, gq.Device.load(device_name, gate=gate), fuse=fuse)
    fields = [
        [
            [type(op.gate).__name__, str(op.qubits), sorted(cirq.parameter_names(op))]
            for op in moment
        ]
        for moment in model.circuit
    ]
    if include_angles:
        weights = np.sqrt(np.arange(2, 2 + similarity.num_weights))
        circuit = model.bind(weights, [0.3, 1.1, 2.3], [1.9, 0.7, -0.4])
        exponents = np.array(
            [
                (op.gate.x_exponent, op.gate.z_exponent, op.gate.axis_phase_exponent)
                for op in circuit.all_operations()
                if isinstance(op.gate, cirq.PhasedXZGate)
            ]
        )
        # Rounding can flip an exponent between 1 and -1, so exponents are compared modulo 2.
        fields.append((np.rint(1e5 * exponents).astype(int) % 200_000).tolist())
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:12]


# Angles from a numerical KAK decomposition ("swap", and native gates other than CZ) depend on the
# LAPACK build, so only the structure of those circuits is pinned.
@pytest.mark.parametrize(
    ("device_name", "gate", "method", "fuse", "include_angles", "expected_digest"),
    [
        ("willow_pink", "cz", "overlap", "none", True, "0cb8174f4d3a"),
        ("willow_pink", "cz", "overlap", "halves", True, "4561029cf4a4"),
        ("willow_pink", "cz", "overlap", "all", True, "a67d765603b0"),
        ("willow_pink", "cz", "bell", "none", True, "a8ddd30f52ad"),
        ("willow_pink", "cz", "bell", "halves", True, "018dea1c9d8b"),
        ("willow_pink", "cz", "bell", "all", True, "018dea1c9d8b"),
        ("line", "cz", "overlap", "all", True, "e8d22a31eb08"),
        ("willow_pink", "cz", "swap", "all", False, "d656346237d4"),
        ("weber", "sqrt_iswap", "overlap", "all", False, "6ce4aa0ddd6e"),
        ("rainbow", "sycamore", "overlap", "all", False, "e1465fd92fa1"),
    ],
)
def test_compiled_circuit_matches_release_0_3_0(
    device_name, gate, method, fuse, include_angles, expected_digest
):
    assert (
        compute_circuit_digest(device_name, gate, method, fuse, include_angles) == expected_digest
    )


def test_compiled_symbol_names_match_release_0_3_0():
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(1, 1)), gq.Device.load("line"))
    assert cirq.parameter_names(model.circuit) == {"z0_q0_0", "a0_q0_0", "x0_q0_0"}
