"""Builds the embedding that a study or a command names: a built-in, a file or a function."""

import functools
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gqsim_cirq._utils.argument_checks import format_suggestion
from gqsim_cirq._utils.digest import compute_json_digest
from gqsim_cirq.circuits import cirq_json
from gqsim_cirq.embeddings.amplitude import AmplitudeEmbedding
from gqsim_cirq.embeddings.base import FEATURE_PREFIX, Embedding
from gqsim_cirq.embeddings.feature_maps import (
    CovariantEmbedding,
    HardwareEfficientEmbedding,
    ZZFeatureMap,
)
from gqsim_cirq.embeddings.qaoa import QAOAEmbedding, ReuploadingEmbedding

# Study logs store these names, so the circuit of a name must never change.
BUILTIN_EMBEDDINGS: dict[str, Callable[..., Embedding]] = {
    "qaoa": QAOAEmbedding,
    "qaoa-line": functools.partial(QAOAEmbedding, topology="line"),
    "reuploading": ReuploadingEmbedding,
    "reuploading-line": functools.partial(ReuploadingEmbedding, topology="line"),
    "zz": ZZFeatureMap,
    "zz-circular": functools.partial(ZZFeatureMap, entanglement="circular"),
    "zz-full": functools.partial(ZZFeatureMap, entanglement="full"),
    "hardware-efficient": HardwareEfficientEmbedding,
    "covariant": CovariantEmbedding,
    "amplitude": AmplitudeEmbedding,
}
QASM_SUFFIX = ".qasm"


def resolve_embedding(
    name: str | os.PathLike[str],
    *,
    qubits: int,
    layers: int,
    features: int | None = None,
    directory: str | os.PathLike[str] = ".",
) -> Embedding:
    """Returns the embedding that `name` denotes. Equal arguments return the same object.

    A file or a function may ignore the counts, so callers read `qubits` and `features` from the
    result.

    Args:
        name: A key of `BUILTIN_EMBEDDINGS`, an OpenQASM 3 file, or MODULE:FUNCTION. A file's
            features are its inputs whose names start with "x" or "_x", and its weights are the
            others, both in the order of declaration. FUNCTION is an `Embedding`, or returns one
            when it is called with those of `qubits`, `layers` and `features` that it declares.
        qubits: The number of qubits.
        layers: The number of layers, for an embedding that has layers.
        features: The number of features. None gives the embedding's capacity. A function then gets
            its default value, or else `qubits`.
        directory: The base of a relative file name, which is also searched last for MODULE.

    Raises:
        OSError: The file cannot be read.
        TypeError: `name` is not a string or a path, or a count is not an integer.
        ValueError: `name` is unknown or does not give an embedding, or a count is out of range.
    """
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"embedding must be a name, a file or MODULE:FUNCTION, not {name!r}.")
    name = os.fspath(name)
    if name in BUILTIN_EMBEDDINGS:
        return _call_factory(BUILTIN_EMBEDDINGS[name], name, qubits, layers, features)
    if name.lower().endswith(QASM_SUFFIX):
        path = Path(directory, name)
        try:
            return _convert_qasm_file(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    if ":" not in name:
        raise ValueError(
            f"Unknown embedding {name!r}. {format_suggestion(name, BUILTIN_EMBEDDINGS)} A "
            f"{QASM_SUFFIX} file and MODULE:FUNCTION are also accepted."
        )
    factory = _import_object(name, directory)
    if isinstance(factory, Embedding):
        return factory
    if not callable(factory):
        raise ValueError(f"embedding={name!r} must be a function or an Embedding, not {factory!r}.")
    return _call_factory(factory, name, qubits, layers, features)


@functools.lru_cache(maxsize=64)
def compute_embedding_digest(embedding: Embedding) -> str:
    """Returns a digest of the circuit and sizes, which does not depend on names or comments."""
    sizes = [embedding.qubits, embedding.features, embedding.num_weights]
    content: list[Any] = [sizes, cirq_json.serialize_circuit(embedding.circuit)]
    if embedding.has_encoder:
        # Python code is identified by its output at one fixed point.
        weights, x = (
            np.linspace(0.2, 0.8, size)[np.newaxis]
            for size in (embedding.num_weights, embedding.features)
        )
        content.append((embedding.encode(weights, x).round(8) + 0.0).tolist())
    return compute_json_digest(content)


@functools.lru_cache(maxsize=64, typed=True)
def _call_factory(
    factory: Callable[..., Any], name: str, qubits: int, layers: int, features: int | None
) -> Embedding:
    signature = inspect.signature(factory)
    counts = {"qubits": qubits, "layers": layers, "features": features}
    arguments = {key: counts[key] for key in counts if key in signature.parameters}
    if features is None and "features" in arguments:
        default = signature.parameters["features"].default
        arguments["features"] = qubits if default is inspect.Parameter.empty else default
    usage = (
        f"embedding={name!r} must take only qubits, layers or features, and return an Embedding. "
        "Wrap a function that builds a circuit as gq.Embedding(function, qubits=..., features=...)."
    )
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ValueError(f"{usage} Its parameters are {signature}.") from error
    if not isinstance(embedding := factory(**arguments), Embedding):
        raise ValueError(f"{usage} It returned {type(embedding).__name__}.")
    return embedding


@functools.lru_cache(maxsize=16)
def _convert_qasm_file(text: str) -> Embedding:
    # The parser is slow to import.
    from gqsim_cirq.embeddings.qasm_import import QasmProgram

    program = QasmProgram(text)
    # Qiskit exports the parameter x[0] as _x_0_.
    features = [name for name in program.input_sizes if name.lstrip("_").startswith(FEATURE_PREFIX)]
    if not features:
        raise ValueError(
            f"The names of the inputs that are features must start with {FEATURE_PREFIX!r}, but "
            f"the inputs are {list(program.input_sizes)}."
        )
    return program.convert(features, [name for name in program.input_sizes if name not in features])


def _import_object(name: str, directory: str | os.PathLike[str]) -> Any:
    sys.path.append(str(Path(directory).resolve()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"Cannot import embedding={name!r}: {error}. Its module must be installed, on "
            f"PYTHONPATH or in {Path(directory).resolve()}."
        ) from error
    finally:
        sys.path.pop()
