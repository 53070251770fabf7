"""Backtracking search for a layout without SWAP gates, for any interaction graph."""

import random

import numpy as np

from gqsim_cirq._numba.bits import list_set_bits

_SEED = 0  # Determines placements, and so the circuit digests in recordings.
_RESTART_COUNT = 150
_STEPS_PER_WIRE = 3


def find_subgraph_layout(interactions: np.ndarray, adjacency: np.ndarray) -> tuple[int, ...] | None:
    """Returns a layout that puts each interacting pair on a coupler, or None if none is found.

    The search assigns the wire with the fewest feasible qubits first, and restarts in a random
    order after a limited number of steps. Sets of qubits are bit masks.
    """
    partners = [np.flatnonzero(row).tolist() for row in interactions]
    neighbor_masks = [sum(1 << k for k in np.flatnonzero(row).tolist()) for row in adjacency]
    initial_domains = [
        sum(1 << k for k, mask in enumerate(neighbor_masks) if mask.bit_count() >= len(wires))
        for wires in partners
    ]
    draw_uniform = random.Random(_SEED).random
    layout: dict[int, int] = {}
    remaining_steps = 0

    def extend_layout(domains: dict[int, int], unused_mask: int) -> bool:
        nonlocal remaining_steps
        if not domains:
            return True
        wire = min(
            domains, key=lambda k: ((domains[k] & unused_mask).bit_count(), -len(partners[k]))
        )
        pending_partners = [partner for partner in partners[wire] if partner in domains]
        free_degrees = {
            qubit: (neighbor_masks[qubit] & unused_mask).bit_count()
            for qubit in list_set_bits(domains[wire] & unused_mask)
        }
        # A wire without pending partners takes the qubit with the fewest unused neighbors.
        sign = -1 if pending_partners else 1
        for qubit in sorted(
            free_degrees, key=lambda k: sign * free_degrees[k] + 2 * draw_uniform()
        ):
            if remaining_steps <= 0 or free_degrees[qubit] < len(pending_partners):
                continue
            remaining_steps -= 1
            layout[wire], new_domains = qubit, dict(domains)
            del new_domains[wire]
            for partner in pending_partners:
                new_domains[partner] &= neighbor_masks[qubit]
            if extend_layout(new_domains, unused_mask & ~(1 << qubit)):
                return True
        return False

    for _ in range(_RESTART_COUNT):
        remaining_steps = _STEPS_PER_WIRE * len(partners)
        if extend_layout(dict(enumerate(initial_domains)), (1 << len(adjacency)) - 1):
            return tuple(layout[wire] for wire in range(len(partners)))
        if remaining_steps > 0:  # The search was exhaustive.
            break
    return None
