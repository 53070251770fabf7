"""Identities of a training's pairs, model and weights that tolerate rounding errors."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import cirq
import numpy as np

from gqsim_cirq._utils.digest import compute_json_digest
from gqsim_cirq.similarity import Model, Similarity
from gqsim_cirq.training.pairs import Pairs


class Fingerprint(TypedDict):
    """An identity that tolerates rounding: a digest of discrete data, checksums of floats."""

    structure: str
    checksums: list[float]


def compute_pairs_fingerprint(pairs: Pairs) -> Fingerprint:
    arrays = pairs.get_identity_arrays()
    return _create_fingerprint(
        [array.shape if array.dtype.kind == "f" else array.tolist() for array in arrays],
        [array for array in arrays if array.dtype.kind == "f"],
    )


def compute_model_fingerprint(model: Model) -> Fingerprint:
    """Identifies the logical gates, and the physical qubits of each multi-qubit operation.

    It omits the compiled one-qubit gates, because rounding can select another decomposition of
    the same unitary.
    """
    if not model.similarity.measures_objects or model.similarity.right is None:
        return _compute_circuit_fingerprint(model)
    left, right = map(_compute_circuit_fingerprint, (model, model.get_side_model(1)))
    structure = compute_json_digest([left["structure"], right["structure"]])
    return Fingerprint(structure=structure, checksums=left["checksums"] + right["checksums"])


def get_score_identity(similarity: Similarity) -> list[Any]:
    """Returns the settings that the circuit does not determine. Most models have none."""
    if similarity.method in ("overlap", "swap", "bell") and not similarity.options:
        return []
    return [similarity.method, sorted(similarity.options.items())]


def _compute_circuit_fingerprint(model: Model) -> Fingerprint:
    template = model.similarity.template
    resolver: Any = dict.fromkeys(template.symbols, 0.3)
    operations = list(cirq.resolve_parameters(template.circuit, resolver).all_operations())
    unitaries = [cirq.unitary(op).ravel() for op in operations if not cirq.is_measurement(op)]
    logical_qubits = [list(map(str, op.qubits)) for op in operations]
    physical_qubits = sorted(
        list(map(str, op.qubits)) for op in model.circuit.all_operations() if len(op.qubits) > 1
    )
    entries = np.concatenate(unitaries)
    structure = [logical_qubits, physical_qubits, *get_score_identity(model.similarity)]
    return _create_fingerprint(structure, [entries.real, entries.imag])


def compute_angle_fingerprint(model: Model, weights: np.ndarray, pairs: Pairs) -> Fingerprint:
    """Identifies `weights` and the angle expressions, by the logical angles of the first pairs."""
    batch, similarity = next(pairs.iterate_batches(16)), model.similarity
    inputs = similarity.build_inputs(weights, *pairs.get_features(batch))
    if similarity.measures_objects:
        angles = similarity.angle_program.run(inputs)
    else:
        angles = similarity.template.evaluate_symbols(inputs)
    return _create_fingerprint(angles.shape, [angles])


def are_fingerprints_close(first: Fingerprint, second: Fingerprint) -> bool:
    return first["structure"] == second["structure"] and are_checksums_close(
        first["checksums"], second["checksums"]
    )


def _create_fingerprint(structure: Any, float_arrays: Iterable[np.ndarray]) -> Fingerprint:
    return Fingerprint(
        structure=compute_json_digest(structure), checksums=compute_checksums(float_arrays)
    )


def compute_checksums(arrays: Iterable[np.ndarray]) -> list[float]:
    """Returns a fixed linear projection of each array, which rounding changes only slightly."""
    return [float(array.ravel() @ np.cos(np.arange(array.size))) for array in arrays]


def are_checksums_close(first: Sequence[float], second: Sequence[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-9, atol=1e-5)
