"""Reorders gates on disjoint qubits to reduce the simulation cost.

A qubit adds little or no cost before its first gate and after its last. Sets of qubits are bit
masks. A group's light cone is the set of qubits that can affect it.
"""

import functools
import operator
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gqsim_cirq.circuits.gates import GateLike

_MAX_LOOKAHEAD_GROUPS = 256  # Without a bound, the time would be quadratic in the group count.


class _Group[G: GateLike](NamedTuple):
    qubits: tuple[int, ...]
    gates: list[G]


def reorder_gates[G: GateLike](gates: Sequence[G], window_size: int | None = None) -> list[G]:
    """Delays each qubit's first gate and advances its last, without changing the circuit's effect.

    With `window_size`, also forms long sequences that act on at most that many qubits.
    """
    prefix, remainder = _split_narrow_prefix(_group_gates(gates))
    reversed_suffix, reversed_middle = _split_narrow_prefix(remainder[::-1])
    groups = prefix + reversed_middle[::-1] + reversed_suffix[::-1]
    if window_size:
        groups = _order_by_window(groups, window_size)
    return [gate for group in groups for gate in group.gates]


def _group_gates[G: GateLike](gates: Sequence[G]) -> list[_Group[G]]:
    """Groups consecutive gates whose qubits are a subset of the qubits of one of them."""
    groups: dict[int, _Group[G]] = {}
    last_group: dict[int, int] = {}
    for index, gate in enumerate(gates):
        predecessors = {last_group.get(qubit, -1) for qubit in gate.qubits}
        if len(predecessors) == 1 and -1 not in predecessors:
            groups[predecessors.pop()].gates.append(gate)
            continue
        one_qubit_keys = [k for k in sorted(predecessors - {-1}) if len(groups[k].qubits) == 1]
        absorbed_gates = [other for k in one_qubit_keys for other in groups.pop(k).gates]
        groups[index] = _Group(gate.qubits, [*absorbed_gates, gate])
        last_group.update(dict.fromkeys(gate.qubits, index))
    return list(groups.values())


def _compute_light_cones[G: GateLike](
    groups: Iterable[_Group[G]],
) -> Iterator[tuple[int, _Group[G]]]:
    """Yields (backward light cone, group) for each group.

    A light cone contains those of all predecessors, so the groups whose light cones lie inside any
    set of qubits form a valid prefix of the circuit.
    """
    qubit_cones: defaultdict[int, int] = defaultdict(int)
    for group in groups:
        cone = 0
        for qubit in group.qubits:
            cone |= qubit_cones[qubit] | 1 << qubit
        for qubit in group.qubits:
            qubit_cones[qubit] = cone
        yield cone, group


def _split_narrow_prefix[G: GateLike](
    groups: Sequence[_Group[G]],
) -> tuple[list[_Group[G]], list[_Group[G]]]:
    """Returns a prefix that greedily activates few qubits at a time, and the remaining groups."""
    pending = list(_compute_light_cones(groups))
    prefix, active_mask = [], 0
    full_mask = functools.reduce(operator.or_, (cone for cone, _ in pending), 0)
    while pending:
        cones = dict.fromkeys(cone for cone, _ in pending)
        active_mask |= min(
            cones, key=lambda cone: ((cone | active_mask).bit_count(), -cone.bit_count())
        )
        if active_mask == full_mask:
            break
        prefix += [group for cone, group in pending if not cone & ~active_mask]
        pending = [(cone, group) for cone, group in pending if cone & ~active_mask]
    return prefix, [group for _, group in pending]


def _order_by_window[G: GateLike](groups: Sequence[_Group[G]], window_size: int) -> list[_Group[G]]:
    ordered: list[_Group[G]] = []
    pending, active_mask = deque(groups), 0
    qubit_count = len({qubit for group in groups for qubit in group.qubits})
    while pending:
        candidates = list(_pop_candidates(pending, window_size, qubit_count))
        window = _choose_window([cone for cone, _ in candidates], window_size, active_mask)
        active_mask |= window
        ordered += [group for cone, group in candidates if not cone & ~window]
        pending.extendleft(group for cone, group in reversed(candidates) if cone & ~window)
    return ordered


def _pop_candidates[G: GateLike](
    pending: deque[_Group[G]], window_size: int, qubit_count: int
) -> Iterator[tuple[int, _Group[G]]]:
    """Pops leading groups with their light cones, until no later group can fit in a window."""
    leading_groups = (pending.popleft() for _ in range(min(len(pending), _MAX_LOOKAHEAD_GROUPS)))
    blocked_qubits: set[int] = set()
    for cone, group in _compute_light_cones(leading_groups):
        yield cone, group
        if cone.bit_count() > window_size:
            blocked_qubits.update(group.qubits)
        if len(blocked_qubits) == qubit_count:
            return


def _choose_window(cones: list[int], window_size: int, active_mask: int) -> int:
    """Greedily extends `cones[0]` to at most `window_size` qubits that contain many of `cones`.

    Qubits outside `active_mask` are activated only in the order of `cones`.
    """
    window = cones[0]
    while cones := [cone for cone in cones if cone & ~window]:
        allowed_mask = active_mask | window | cones[0]
        extensions = Counter(
            cone | window for cone in cones if (cone | window).bit_count() <= window_size
        )
        groups_per_qubit = {
            extension: sum(count for other, count in extensions.items() if not other & ~extension)
            / (extension & ~window).bit_count()
            for extension in extensions
            if not extension & ~allowed_mask
        }
        if not groups_per_qubit:
            break
        window = max(groups_per_qubit, key=groups_per_qubit.__getitem__)
    return window
