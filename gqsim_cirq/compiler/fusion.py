"""Collects the gates on each qubit pair into blocks, and synthesizes each from few native gates."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, TypeGuard

import cirq
import numpy as np

from gqsim_cirq._numba.expressions import Value
from gqsim_cirq.circuits.gates import ZZ, ConstantGate, Gate, Rotation, is_swap, reads_both_sides
from gqsim_cirq.circuits.rotations import Quaternion
from gqsim_cirq.compiler.kak import (
    Interaction,
    KakDecomposition,
    build_local_gates,
    compute_kak,
    compute_unitary,
    decompose_constant_gate,
    fuse_zz_pair,
    relabel_qubits,
)
from gqsim_cirq.compiler.native import Synthesizer
from gqsim_cirq.compiler.schmidt import compute_schmidt_decomposition

FuseLevel = Literal["none", "halves", "all"]


@dataclasses.dataclass
class _Block:
    qubits: tuple[int, ...]
    gates: list[Gate]
    starts_from_zero: bool = False
    is_projected_to_zero: bool = False


def synthesize_gates(
    gates: Iterable[Gate],
    synthesizer: Synthesizer,
    fuse: FuseLevel,
    *,
    starts_from_zero: bool,
    projected_qubits: Collection[int] = (),
) -> list[Gate]:
    """Converts rotations, ZZ, SWAP and native gates to rotations and native gates.

    Args:
        gates: The routed gates.
        synthesizer: The synthesis rules of the native two-qubit gate.
        fuse: Which gates may be in the same block.
        starts_from_zero: Whether only the action on |0...0> must be preserved.
        projected_qubits: Qubits for which only the all-zero probability must be preserved.
    """
    result: list[Gate] = []
    for block in _collect_blocks(
        gates, fuse, starts_from_zero and fuse != "none", projected_qubits
    ):
        if len(block.qubits) == 1:
            result += block.gates
            continue
        block_gates = relabel_qubits(block.gates, {q: k for k, q in enumerate(block.qubits)})
        candidates = _list_unitary_candidates(block_gates, synthesizer)
        if block.starts_from_zero:
            candidates.append(synthesizer.prepare_state(compute_schmidt_decomposition(block_gates)))
        elif block.is_projected_to_zero:
            state = compute_schmidt_decomposition(_transpose_gates(block_gates))
            candidates.append(_transpose_gates(synthesizer.prepare_state(state)))
        result += relabel_qubits(min(candidates, key=count_two_qubit_gates), block.qubits)
    return result


def cancel_native_gates(gates: Sequence[Gate], synthesizer: Synthesizer) -> list[Gate]:
    """Removes nested pairs of a native gate and its inverse, as where an overlap's sides meet."""
    remaining: dict[int, Gate] = {}
    stacks: dict[int, list[int]] = defaultdict(lambda: [-1])  # Each qubit's remaining indices.
    for index, gate in enumerate(gates):
        previous_index = max(stacks[qubit][-1] for qubit in gate.qubits)
        previous = remaining.get(previous_index)
        if (
            isinstance(gate, ConstantGate)
            and isinstance(previous, ConstantGate)
            and gate.qubits == previous.qubits
            and len(gate.qubits) == 2
            and synthesizer.convert_native_gate(gate.gate)
            and cirq.allclose_up_to_global_phase(
                compute_unitary([previous, gate]), np.eye(4), rtol=0, atol=1e-14
            )
        ):
            del remaining[previous_index]
            for qubit in gate.qubits:
                stacks[qubit].pop()
        else:
            remaining[index] = gate
            for qubit in gate.qubits:
                stacks[qubit].append(index)
    return list(remaining.values())


def count_two_qubit_gates(gates: Iterable[Gate]) -> int:
    return sum(len(gate.qubits) == 2 for gate in gates)


def _collect_blocks(
    gates: Iterable[Gate],
    fuse: FuseLevel,
    starts_from_zero: bool,
    projected_qubits: Collection[int],
) -> list[_Block]:
    def can_fuse(members: Sequence[Gate]) -> bool:
        return fuse == "all" or (fuse == "halves" and not reads_both_sides(members))

    blocks: list[_Block] = []
    last_block: dict[int, _Block] = {}
    pending: dict[int, list[Gate]] = defaultdict(list)  # Rotations after each qubit's last block.
    for gate in gates:
        if isinstance(gate, Rotation):
            pending[gate.qubit].append(gate)
            continue
        a, b = gate.qubits
        rotations = pending.pop(a, []) + pending.pop(b, [])
        block = last_block.get(a)
        if block and block is last_block.get(b) and can_fuse([*block.gates, *rotations, gate]):
            block.gates += [*rotations, gate]
            continue
        is_first = a not in last_block and b not in last_block
        if starts_from_zero and is_first and can_fuse([*rotations, gate]):
            blocks.append(_Block(gate.qubits, [*rotations, gate], starts_from_zero=True))
        else:
            blocks += [_Block(rotation.qubits, [rotation]) for rotation in rotations]
            blocks.append(_Block(gate.qubits, [gate]))
        last_block[a] = last_block[b] = blocks[-1]
    for block in blocks:
        if all(q in projected_qubits and last_block.get(q) is block for q in block.qubits):
            rotations = [gate for qubit in block.qubits for gate in pending[qubit]]
            if can_fuse(block.gates + rotations):
                block.gates += [gate for qubit in block.qubits for gate in pending.pop(qubit)]
                block.is_projected_to_zero = True
    return blocks + [_Block((qubit,), rotations) for qubit, rotations in pending.items()]


def _list_unitary_candidates(gates: Sequence[Gate], synthesizer: Synthesizer) -> list[list[Gate]]:
    """Synthesizes a block around its native gates, if any, and again with them decomposed."""
    if not any(map(_is_native, gates)):
        return [_synthesize_unitary(gates, synthesizer)]
    preserved: list[Gate] = []
    for is_native, group in itertools.groupby(gates, _is_native):
        segment = list(group)
        preserved += segment if is_native else _synthesize_unitary(segment, synthesizer)
    decomposed = [
        part
        for gate in gates
        for part in (
            relabel_qubits(decompose_constant_gate(gate.gate), gate.qubits)
            if _is_native(gate)
            else [gate]
        )
    ]
    return [preserved, _synthesize_unitary(decomposed, synthesizer)]


def _is_native(gate: Gate) -> TypeGuard[ConstantGate]:
    return isinstance(gate, ConstantGate) and not is_swap(gate)


def _synthesize_unitary(gates: Sequence[Gate], synthesizer: Synthesizer) -> list[Gate]:
    """Preserves a block's full unitary. SWAP gates move to its end, and ZZ gates fuse in pairs."""
    # `layers[k]` is the pair of rotations before the ZZ gate with `angles[k]`.
    is_swapped, layers = False, [[Quaternion(), Quaternion()]]
    angles: list[Value] = []
    for gate in gates:
        if isinstance(gate, Rotation):
            qubit = gate.qubit ^ is_swapped
            layers[-1][qubit] = gate.quaternion @ layers[-1][qubit]
        elif is_swap(gate):
            is_swapped = not is_swapped
        elif isinstance(gate, ZZ) and angles and all(q.is_diagonal for q in layers[-1]):
            angles[-1] += gate.angle
        elif isinstance(gate, ZZ):
            angles.append(gate.angle)
            layers.append([Quaternion(), Quaternion()])
    factors = []
    for k in range(0, len(angles), 2):
        if k + 1 < len(angles):
            factor = fuse_zz_pair(angles[k], (layers[k + 1][0], layers[k + 1][1]), angles[k + 1])
        else:
            factor = KakDecomposition([], Interaction(z=angles[k]), [])
        factors.append(factor._replace(before=build_local_gates(*layers[k]) + factor.before))
    last_layer = relabel_qubits(build_local_gates(*layers[-1]), (1, 0) if is_swapped else (0, 1))
    candidates = [_synthesize_factors(factors, synthesizer, is_swapped) + last_layer]
    if len(gates) > 1 and not any(gate.input_mask for gate in gates):
        kak = _get_cached_kak(compute_unitary(gates).tobytes())
        candidates.append(_synthesize_factors([kak], synthesizer, ends_with_swap=False))
    return min(candidates, key=count_two_qubit_gates)


@functools.lru_cache(maxsize=256)
def _get_cached_kak(matrix: bytes) -> KakDecomposition:
    """Cached, because every controlled SWAP contains the same constant blocks."""
    return compute_kak(np.frombuffer(matrix, complex).reshape(4, 4).copy())


def _synthesize_factors(
    factors: Sequence[KakDecomposition], synthesizer: Synthesizer, ends_with_swap: bool
) -> list[Gate]:
    gates = synthesizer.synthesize_swap() if ends_with_swap and not factors else []
    for factor in factors:
        gates += factor.before
        if ends_with_swap and factor is factors[-1]:
            gates += synthesizer.synthesize_interaction_and_swap(factor.interaction)
            gates += relabel_qubits(factor.after, (1, 0))
        else:
            gates += synthesizer.synthesize_interaction(factor.interaction) + factor.after
    return gates


def _transpose_gates(gates: Sequence[Gate]) -> list[Gate]:
    """Returns the transposed circuit. ZZ, SWAP and the native gates are symmetric matrices."""
    return [
        Rotation(gate.qubit, gate.quaternion.transpose) if isinstance(gate, Rotation) else gate
        for gate in reversed(gates)
    ]
