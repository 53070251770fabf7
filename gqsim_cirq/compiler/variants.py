"""Folded, Pauli-twirled and Loschmidt-echo variants of a compiled circuit."""

import dataclasses
import functools
from collections.abc import Sequence

import cirq

from gqsim_cirq.circuits.gates import ConstantGate, Gate, Rotation, merge_rotations
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.kak import QUBIT_PAIR, add_local_rotations, relabel_qubits
from gqsim_cirq.compiler.pipeline import RoutedCircuit
from gqsim_cirq.compiler.schedule import schedule_moments
from gqsim_cirq.compiler.tiling import TiledSimilarity
from gqsim_cirq.compiler.twirling import twirl_gates
from gqsim_cirq.similarity import Model


@functools.lru_cache(maxsize=16)
def get_cached_variants(
    model: CompiledSimilarity | TiledSimilarity, *, fold: int, twirl: bool
) -> list[Model]:
    """Returns circuits to average over, each with the noiseless value of `model`.

    Args:
        model: The compiled circuit C. If it is tiled, so is each variant, on the same qubits.
        fold: The noise scale factor 1, 3 or 5, which gives C, C C† C or C C† C C† C.
        twirl: Whether to return one circuit per Pauli frame, so that coherent two-qubit gate errors
            cancel to first order in the average, as far as the gate allows.
    """
    if fold == 1 and not twirl:
        return [model]
    copies = model.copies if isinstance(model, TiledSimilarity) else [model]
    gates = copies[0].routed_circuit.gates
    gates += (_invert_gates(gates) + gates) * (fold // 2)
    variants: list[Model] = []
    for variant_gates in twirl_gates(gates) if twirl else [gates]:
        routed = _replace_gates(copies[0], variant_gates)
        placed = [
            CompiledSimilarity(c.similarity, routed, c.device, c.fuse, c.placement) for c in copies
        ]
        variants.append(
            TiledSimilarity(placed) if isinstance(model, TiledSimilarity) else placed[0]
        )
    return variants


@functools.lru_cache(maxsize=16)
def get_cached_echo_circuit(model: CompiledSimilarity) -> ParameterizedCircuit:
    """Returns the circuit, its inverse and a measurement of all qubits, which ideally reads 0."""
    gates = model.routed_circuit.gates
    routed, qubits = _replace_gates(model, gates + _invert_gates(gates)), model.placement.qubits
    return dataclasses.replace(routed, measured=list(range(len(qubits)))).build_template(
        model.device, qubits
    )


def _replace_gates(model: CompiledSimilarity, gates: Sequence[Gate]) -> RoutedCircuit:
    merged = merge_rotations(gates, across_sides=model.fuse == "all")
    moments = schedule_moments(merged, len(model.placement.qubits))
    return dataclasses.replace(model.routed_circuit, moments=moments)


def _invert_gates(gates: Sequence[Gate]) -> list[Gate]:
    inverse: list[Gate] = []
    for gate in reversed(gates):
        if isinstance(gate, Rotation):
            inverse.append(Rotation(gate.qubit, gate.quaternion.inverse))
        elif isinstance(gate, ConstantGate):
            inverse += relabel_qubits(_invert_native_gate(gate.gate), gate.qubits)
    return inverse


@functools.cache
def _invert_native_gate(gate: cirq.Gate) -> list[Gate]:
    if gate == cirq.CZ:
        return [ConstantGate(QUBIT_PAIR, gate)]
    return add_local_rotations(gate, cirq.unitary(gate).conj().T)
