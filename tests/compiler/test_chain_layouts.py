import dataclasses

import cirq
import networkx as nx
import pytest

import gqsim_cirq as gq


def make_ring(qubit_count):
    return gq.Similarity(gq.QAOAEmbedding(qubit_count, 2))


def make_heavy_hex_device(row_count, column_count):
    lattice = nx.hexagonal_lattice_graph(row_count, column_count)
    graph = nx.Graph((edge, node) for edge in lattice.edges for node in edge)
    qubits = dict(zip(graph, cirq.GridQubit.rect(1, len(graph)), strict=True))
    return dataclasses.replace(gq.Device.load("line"), graph=nx.relabel_nodes(graph, qubits))


@pytest.mark.parametrize(("qubit_count", "max_error"), [(40, 0.86), (90, 2.3)])
def test_compile_for_places_even_ring_without_swaps(qubit_count, max_error, willow):
    model = gq.compile_for(make_ring(qubit_count), willow)
    assert (model.two_qubit_gates, model.depth) == (4 * qubit_count, 18)
    assert model.qubits_after == model.qubits_before
    assert model.placement.error < max_error
    alternative = model.with_placement(model.placements[-1])
    willow.validate_circuit(alternative.circuit)
    assert alternative.placement.error > model.placement.error


def test_compile_for_places_ring_around_excluded_qubits(willow):
    excluded = [cirq.GridQubit(*position) for position in [(6, 7), (4, 5), (8, 9), (7, 4)]]
    model = gq.compile_for(make_ring(70), willow, exclude=excluded)
    assert (model.two_qubit_gates, model.depth) == (280, 18)
    assert model.circuit.all_qubits().isdisjoint(excluded)


def test_compile_for_places_line_without_swaps(willow):
    # The light cone of 66 measured qubits of a 72-qubit ring, one layer deep, is a line.
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(72, 1), m=66), willow)
    assert len(model.qubits_before) < 72
    assert model.qubits_after == model.qubits_before
    assert model.depth <= 12


def test_compile_for_places_ring_on_heavy_hex_lattice():
    model = gq.compile_for(make_ring(68), make_heavy_hex_device(4, 5))
    assert (model.two_qubit_gates, model.depth) == (4 * 68, 18)


def test_compile_for_routes_odd_ring_with_constant_overhead(willow):
    model = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(41, 2)), willow)
    assert model.two_qubit_gates <= 4 * 41 + 10
    assert model.depth <= 28
