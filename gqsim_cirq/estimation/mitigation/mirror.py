"""Mirror circuits: references whose ideal outcomes are known without simulating the embedding.

Write an embedding as W R, where R is the one-qubit gates that precede every entangling gate. If the
right side has the left side's angles, except in R, then W cancels its inverse. The overlap circuit
prepares a product state, and a SWAP or Bell test on all qubits gives the fidelity of two product
states. The circuit that runs is the model's own, with all of its gates.
"""

import functools
from typing import NamedTuple

import cirq
import numpy as np

from gqsim_cirq._numba.program import ProgramInputs
from gqsim_cirq.circuits.fragment import CircuitFragment
from gqsim_cirq.circuits.template import ParameterizedCircuit
from gqsim_cirq.estimation.mitigation.references import (
    REFERENCE_COUNT,
    References,
    compute_angle_differences,
    search_shift_paths,
    select_pairs,
)
from gqsim_cirq.similarity import ShotScorer, Similarity
from gqsim_cirq.simulator.observables import Observable
from gqsim_cirq.simulator.sampler import BatchSimulator


class ProductCircuit(NamedTuple):
    """The overlap circuit of a similarity without W, which has no entangling gates.

    Attributes:
        template: At the inputs of a mirror circuit, it has the ideal outcome distribution of the
            overlap circuit. Simulate it for ideal marginals or Hamming weights.
        observable: The score whose mean on `template` is the ideal similarity.
        angle_indices: The indices of the right side's angles in R, counted within that side.
    """

    template: ParameterizedCircuit
    observable: Observable
    angle_indices: list[int]

    def compute_values(self, inputs: ProgramInputs) -> np.ndarray:
        return BatchSimulator().compute_expectations(self.template, inputs, self.observable)


@functools.lru_cache(maxsize=16)
def find_product_circuit(similarity: Similarity) -> ProductCircuit | None:
    """Returns the product circuit of `similarity`, or None if it has no mirror circuits."""
    is_fidelity = similarity.m == similarity.qubits and not similarity.measures_objects
    if not (similarity.sides and (similarity.uses_overlap_circuit or is_fidelity)):
        return None
    if _describe_gates(similarity.fragments[0]) != _describe_gates(similarity.fragments[1]):
        return None
    left, right = map(_extract_prefix, similarity.fragments)
    names = list(similarity.fragments[1].angles)
    if not (angle_indices := [names.index(name) for name in right.angles]):
        return None
    scorer = similarity.scorer
    if not similarity.uses_overlap_circuit:
        scorer = ShotScorer("overlap", similarity.m)
    template = (right + left.inverse()).build_template(similarity.qubits, range(similarity.m))
    return ProductCircuit(template, scorer.observable, angle_indices)


def get_product_circuit(similarity: Similarity) -> ProductCircuit:
    """Returns the result of `find_product_circuit`, or raises ValueError if there is none."""
    if (product := find_product_circuit(similarity)) is None:
        raise ValueError(
            f"{similarity!r} has no mirror circuits. They require two sides with the same gates, a "
            "parameterized one-qubit gate before the entangling gates, and for 'swap' and 'bell' "
            "m equal to the number of qubits. Use mitigation='zne'."
        )
    return product


def build_mirror_references(
    similarity: Similarity,
    inputs: ProgramInputs,
    reference_count: int = REFERENCE_COUNT,
    *,
    is_matrix: bool = False,
) -> References:
    """Builds mirror circuits at the left rows of `inputs`, with ideal values that span the range.

    Raises:
        ValueError: `similarity` has no mirror circuits.
    """
    product = get_product_circuit(similarity)
    # The seed is fixed, so that a rerun requests the sweep that a recording holds.
    rng, pairs = np.random.default_rng(0), select_pairs(inputs, reference_count, is_matrix)
    differences = compute_angle_differences(similarity, pairs)
    directions = np.zeros(differences.shape)
    directions[:, product.angle_indices] = rng.normal(
        size=(reference_count, len(product.angle_indices))
    )
    return search_shift_paths(pairs, differences, directions, product.compute_values, rng)


def build_identity_inputs(similarity: Similarity, pairs: ProgramInputs) -> ProgramInputs:
    """Returns `pairs` with shifts that give the right side the angles of the left side."""
    differences = compute_angle_differences(similarity, pairs)
    return pairs._replace(shifts=np.hstack([np.zeros(differences.shape), -differences]))


def _describe_gates(fragment: CircuitFragment) -> list[object]:
    """Returns the operations without their symbols."""
    return [
        (type(operation.gate), operation.qubits) if cirq.is_parameterized(operation) else operation
        for operation in fragment.operations
    ]


def _extract_prefix(fragment: CircuitFragment) -> CircuitFragment:
    """Returns the one-qubit operations that precede all other operations on their qubit."""
    entangled_qubits: set[cirq.Qid] = set()
    operations = []
    for operation in fragment.operations:
        if len(operation.qubits) > 1:
            entangled_qubits.update(operation.qubits)
        elif entangled_qubits.isdisjoint(operation.qubits):
            operations.append(operation)
    names = {name for operation in operations for name in cirq.parameter_names(operation)}
    return CircuitFragment(operations, {k: v for k, v in fragment.angles.items() if k in names})
