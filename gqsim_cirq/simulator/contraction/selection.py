"""Chooses between the whole state and a contraction by estimated cost, or rejects the circuit."""

import math
from collections.abc import Callable

from gqsim_cirq._numba.resources import STATE_BYTES_PER_ENTRY, fits_in_memory
from gqsim_cirq._numba.simd import VECTOR_BYTES
from gqsim_cirq.simulator.contraction.order import MAX_COST, MAX_RANK
from gqsim_cirq.simulator.contraction.programs import CircuitContraction
from gqsim_cirq.simulator.contraction.samplers import SequentialSampler
from gqsim_cirq.simulator.lowered_circuit import LoweredCircuit

# Costs are multiply-adds per row. Below the minimum, no contraction is cheaper than the state.
MIN_CONTRACTED_COST = 60_000
_MULTIPLY_ADDS_PER_SECOND = 10**10


class SimulationCostError(MemoryError):
    """Neither the circuit's state nor its contraction is within the simulator's limits."""


def select_contraction[C: (CircuitContraction, SequentialSampler)](
    circuit: LoweredCircuit, build: Callable[[], C], shots: int = 0
) -> C | None:
    """Returns the result of `build` if that is cheaper than evolving the state, and else None.

    Raises:
        SimulationCostError: If the state does not fit in memory and the contraction is too costly.
    """
    state_bytes = STATE_BYTES_PER_ENTRY * circuit.state_size * (1 + circuit.is_unitary)
    state_cost = circuit.state_cost if fits_in_memory(state_bytes) else math.inf
    # Every shot absorbs each gate, at about the cost of a state of 64 entries.
    min_cost = MIN_CONTRACTED_COST + 64 * shots * len(circuit.gates)
    if state_cost < (min_cost if circuit.is_shallow else math.inf):
        return None
    contraction = build()
    cost = contraction.cost + shots * contraction.cost_per_shot
    if cost <= MAX_COST and contraction.rank <= MAX_RANK and cost < state_cost:
        return contraction
    if state_cost < math.inf:
        return None
    seconds = cost // _MULTIPLY_ADDS_PER_SECOND
    contraction_bytes = 2 * VECTOR_BYTES << contraction.rank  # An operand and a result.
    unit = f"{shots:,} shots of one pair" if shots else "one pair"
    raise SimulationCostError(
        f"This circuit is too costly to simulate. The state of the {len(circuit.qubits)} qubits "
        f"that affect its measurement needs {_format_amount(state_bytes, _BYTE_UNITS)} of memory. "
        f"Its contraction needs {_format_amount(contraction_bytes, _BYTE_UNITS)} and about "
        f"{_format_amount(seconds, _TIME_UNITS)} of one core for {unit}. Use fewer layers, a line "
        "of qubits (topology='line'), a smaller m or method='local', or use another sampler."
    )


_BYTE_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}
_TIME_UNITS = {"s": 1, "minutes": 60, "hours": 3600, "days": 86_400, "years": 31_557_600}


def _format_amount(amount: int, units: dict[str, int]) -> str:
    """Formats `amount` in the largest unit that it exceeds twice. It may exceed the float range."""
    name = [name for name, size in units.items() if size == 1 or 2 * size <= amount][-1]
    count = amount // units[name]
    return f"{count:,} {name}" if count < 10**6 else f"1e{round(math.log10(count))} {name}"
