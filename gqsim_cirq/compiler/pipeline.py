"""Runs the compiler passes, from a logical circuit to scheduled native gates and placements."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import cirq

from gqsim_cirq._numba.expressions import INPUT_TABLES, LEFT, RIGHT
from gqsim_cirq.circuits.gates import ConstantGate, Gate, merge_rotations, split_light_cone
from gqsim_cirq.circuits.light_cone import prune_gates
from gqsim_cirq.circuits.lowering import lower_operations
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.compiler.coupling_map import CouplingMap
from gqsim_cirq.compiler.dependency_graph import build_barrier
from gqsim_cirq.compiler.emission import emit_template
from gqsim_cirq.compiler.fusion import (
    FuseLevel,
    cancel_native_gates,
    count_two_qubit_gates,
    synthesize_gates,
)
from gqsim_cirq.compiler.kak import decompose_constant_gate, relabel_qubits
from gqsim_cirq.compiler.native import SYNTHESIZERS, Synthesizer
from gqsim_cirq.compiler.placement import (
    Placement,
    count_interactions,
    find_initial_layouts,
    rank_placements,
)
from gqsim_cirq.compiler.routing import Route, Router
from gqsim_cirq.compiler.schedule import schedule_moments
from gqsim_cirq.devices import Device


@dataclasses.dataclass(frozen=True)
class RoutedCircuit:
    """A scheduled native circuit on wires, before a placement is chosen.

    Attributes:
        moments: The gates of each moment, with CZ in place of the Mølmer-Sørensen gate.
        logical_qubits: The logical qubit that starts on each wire. Pruned qubits have no wire.
        final_wires: For each wire, the wire on which its initial logical qubit ends.
        measured: The measured wires, in the order of the measurement's bits.
        placements: The feasible placements, in ascending order of calibrated error.
        has_dynamical_decoupling: Whether emission adds decoupling pulses, which `moments` lacks.
    """

    moments: list[list[Gate]]
    logical_qubits: list[int]
    final_wires: tuple[int, ...]
    measured: list[int]
    placements: list[Placement] = dataclasses.field(default_factory=list)
    has_dynamical_decoupling: bool = False

    @property
    def gates(self) -> list[Gate]:
        return [gate for moment in self.moments for gate in moment]

    def build_template(self, device: Device, qubits: Sequence[cirq.Qid]) -> ParameterizedCircuit:
        return emit_template(
            self.moments,
            device,
            qubits,
            self.measured,
            has_dynamical_decoupling=self.has_dynamical_decoupling,
        )


def compile_template(
    template: ParameterizedCircuit,
    coupling_map: CouplingMap,
    fuse: FuseLevel,
    pinned_qubits: Sequence[cirq.Qid] | None,
    *,
    is_overlap: bool = False,
    projects_to_zero: bool = False,
    has_dynamical_decoupling: bool = False,
) -> RoutedCircuit:
    """Compiles a logical circuit. Without a measurement, its full unitary is preserved.

    Args:
        template: The logical circuit, with at most one measurement, at its end.
        coupling_map: The usable qubits and couplers of the device.
        fuse: Which gates may be fused.
        pinned_qubits: The physical qubit of each logical qubit, or None to search for them.
        is_overlap: Whether the two sides follow each other on the same qubits.
        projects_to_zero: Whether only the probability of the all-zero outcome must be preserved.
        has_dynamical_decoupling: Whether to add decoupling pulses on idle qubits.
    """
    qubits, device = sorted(template.circuit.all_qubits()), coupling_map.device
    synthesizer = SYNTHESIZERS[device.gate]
    gates, measured = _lower_template(template, qubits, synthesizer, fuse)
    should_prune = bool(measured) and fuse != "none"
    if should_prune:
        gates = prune_gates(gates, measured)
    used_qubits = {*measured, *(qubit for gate in gates for qubit in gate.qubits)}
    logical_qubits = sorted(used_qubits) if measured else list(range(len(qubits)))
    wire_count = len(logical_qubits)
    if wire_count > len(coupling_map.qubits):
        raise ValueError(
            f"The circuit needs {wire_count} qubits, but {device.name} has "
            f"{len(coupling_map.qubits)} usable qubits. Use fewer qubits or a larger device; "
            "method='overlap' needs half as many as 'swap' and 'bell'."
        )
    gates = relabel_qubits(gates, {qubit: wire for wire, qubit in enumerate(logical_qubits)})
    measured = [logical_qubits.index(qubit) for qubit in measured]
    if pinned_qubits is None:
        counts = count_interactions(gates, wire_count)
        layouts, alternative_layouts = find_initial_layouts(counts, measured, coupling_map)
    else:
        pinned_indices = _find_pinned_indices(pinned_qubits, len(qubits), coupling_map)
        layouts = [tuple(pinned_indices[qubit] for qubit in logical_qubits)]
    if is_overlap and fuse != "all":
        gates = _insert_barrier_between_sides(gates, wire_count)
    elif measured and not is_overlap:
        gates = _insert_barrier_before_constant_suffix(gates, wire_count)
    router = Router(
        gates, wire_count, fuses_gates=fuse != "none", absorbs_swaps=synthesizer.absorbs_swaps
    )

    def synthesize_route(route: Route) -> RoutedCircuit:
        measured_wires = [route.final_wires[qubit] for qubit in measured]
        native_gates = synthesize_gates(
            prune_gates(route.gates, measured_wires) if should_prune else route.gates,
            synthesizer,
            fuse,
            starts_from_zero=bool(measured),
            projected_qubits=measured_wires if projects_to_zero else (),
        )
        native_gates = merge_rotations(native_gates, across_sides=fuse == "all")
        if should_prune:
            native_gates = prune_gates(native_gates, measured_wires)
        moments = schedule_moments(native_gates, wire_count)
        return RoutedCircuit(moments, logical_qubits, route.final_wires, measured_wires)

    candidates = [(synthesize_route(r), r) for r in router.find_routes(layouts, coupling_map)]
    if not candidates and pinned_qubits is not None:
        raise ValueError(f"qubits={pinned_qubits} are not connected to each other by couplers.")
    if not candidates:
        raise ValueError(
            f"The circuit needs {wire_count} connected qubits, but {device.name} has no connected "
            "component of that size. Use fewer qubits, or exclude fewer."
        )
    routed, route = min(
        candidates, key=lambda pair: (count_two_qubit_gates(pair[0].gates), len(pair[0].moments))
    )
    rank_layouts = functools.partial(rank_placements, routed.moments, routed.measured, coupling_map)
    # The search is not exhaustive, but the layout used for routing is always feasible.
    placements = rank_layouts(alternative_layouts) if pinned_qubits is None else []
    placements = placements or rank_layouts([route.layout], should_search=False)
    return dataclasses.replace(
        routed, placements=placements, has_dynamical_decoupling=has_dynamical_decoupling
    )


def _lower_template(
    template: ParameterizedCircuit,
    qubits: Sequence[cirq.Qid],
    synthesizer: Synthesizer,
    fuse: FuseLevel,
) -> tuple[list[Gate], list[int]]:
    """Returns the circuit as rotations, ZZ, native and CSWAP gates, and the measured qubits."""
    operations = list(template.circuit.all_operations())
    measurement = operations.pop() if cirq.is_measurement(operations[-1]) else None
    lowered = list(lower_operations(operations, qubits, template.symbols))
    if fuse != "none":
        lowered = cancel_native_gates(lowered, synthesizer)
    gates = [part for gate in lowered for part in _decompose_for_routing(gate, synthesizer)]
    measured = [qubits.index(qubit) for qubit in measurement.qubits] if measurement else []
    return merge_rotations(gates, across_sides=False), measured


def _decompose_for_routing(gate: Gate, synthesizer: Synthesizer) -> Iterator[Gate]:
    if not isinstance(gate, ConstantGate) or gate.gate == cirq.CSWAP:
        yield gate
    elif len(gate.qubits) == 2:
        parts = synthesizer.convert_native_gate(gate.gate) or decompose_constant_gate(gate.gate)
        yield from relabel_qubits(parts, gate.qubits)
    else:
        raise ValueError(
            f"{gate.gate} acts on {len(gate.qubits)} qubits and has no decomposition. Replace it "
            "with one- and two-qubit gates."
        )


def _insert_barrier_between_sides(gates: list[Gate], wire_count: int) -> list[Gate]:
    """Prevents routing from interleaving the sides, so that the circuit has a cut in time."""
    left_gates, right_gates = split_light_cone(gates, LEFT)
    if any(gate.input_mask & RIGHT for gate in left_gates):
        return gates
    return [*right_gates, build_barrier(wire_count), *left_gates]


def _insert_barrier_before_constant_suffix(gates: list[Gate], wire_count: int) -> list[Gate]:
    """Separates a SWAP or Bell test from the registers, so that the circuit has a cut in space."""
    register_gates, suffix = split_light_cone(reversed(gates), sum(INPUT_TABLES))
    return [*reversed(register_gates), build_barrier(wire_count), *reversed(suffix)]


def _find_pinned_indices(
    pinned_qubits: Sequence[cirq.Qid], qubit_count: int, coupling_map: CouplingMap
) -> list[int]:
    if not all(isinstance(qubit, cirq.Qid) for qubit in pinned_qubits):
        raise TypeError(
            f"qubits must contain Cirq qubits, such as cirq.GridQubit(4, 4), not {pinned_qubits!r}."
        )
    if len(pinned_qubits) != qubit_count or len(set(pinned_qubits)) != qubit_count:
        raise ValueError(
            f"qubits must contain {qubit_count} distinct qubits, one per logical qubit, not "
            f"{pinned_qubits}."
        )
    if unusable_qubits := [qubit for qubit in pinned_qubits if qubit not in coupling_map.qubits]:
        raise ValueError(
            f"qubits contains {unusable_qubits[0]!r}, which is excluded, uncalibrated or not on "
            "the device."
        )
    return [coupling_map.qubits.index(qubit) for qubit in pinned_qubits]
