"""`ModelTask`: the settings for a task's feature map and score."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

import pydantic

from gqsim_cirq.embeddings import Embedding
from gqsim_cirq.embeddings.resolver import (
    BUILTIN_EMBEDDINGS,
    QASM_SUFFIX,
    compute_embedding_digest,
    resolve_embedding,
)
from gqsim_cirq.similarity import Method, Similarity
from gqsim_cirq.studies.cache import cache_per_study
from gqsim_cirq.studies.circuit_task import CircuitTask
from gqsim_cirq.studies.identity import SIZE_DEFAULTS
from gqsim_cirq.studies.task import Count, NonnegativeCount, Positive, create_choice_validator


@dataclasses.dataclass(frozen=True)
class EmbeddingObject:
    """An `Embedding` from Python. It compares by content, so a worker's copies share caches."""

    digest: str
    embedding: Embedding = dataclasses.field(compare=False)

    def __str__(self) -> str:
        return f"{type(self.embedding).__name__} ({self.digest[:6]})"


def _validate_embedding(value: Any) -> str | EmbeddingObject:
    if isinstance(value, Embedding):
        return EmbeddingObject(compute_embedding_digest(value), value)
    if not isinstance(value, str):
        raise ValueError(f"must be a name, a file, MODULE:FUNCTION or an Embedding, not {value!r}.")
    return value


type EmbeddingSetting = Annotated[
    str | EmbeddingObject,
    pydantic.PlainValidator(_validate_embedding),
    pydantic.PlainSerializer(str, return_type=str),
]


class ModelTask(CircuitTask):
    """A task that builds its model. The grid prefixes a file or a function with its directory."""

    file_keys: ClassVar = CircuitTask.file_keys | {"embedding": lambda: BUILTIN_EMBEDDINGS}

    embedding: EmbeddingSetting | None = None
    qubits: Count | None = None
    layers: NonnegativeCount | None = None
    features: Count | None = None
    method: Annotated[Method, create_choice_validator("method", get_args(Method))]
    m: Count | None = None
    max_bit_flips: NonnegativeCount | None = None
    gamma: Positive | None = None

    def compute_input_digests(self) -> dict[str, str]:
        digests = super().compute_input_digests()
        if self.embedding is None or self.embedding in BUILTIN_EMBEDDINGS:
            return digests
        return digests | {"embedding": compute_embedding_digest(self.build_embedding())}

    def build_embedding(self) -> Embedding:
        """Returns the embedding, from a cache. The default is the paper's."""
        if isinstance(self.embedding, EmbeddingObject):
            return _get_shared_embedding(self.embedding)
        path = Path(self.embedding or "qaoa")
        if path.suffix.lower() == QASM_SUFFIX and not path.is_file():
            raise ValueError(f"embedding = {self.embedding!r} is not a file.")
        sizes = SIZE_DEFAULTS | self.select_settings("qubits", "layers", "features")
        return resolve_embedding(path.name, directory=path.parent, **sizes)

    def build_similarity(
        self, left: Any, right: Embedding | None = None, *, default_m: int | None = None
    ) -> Similarity:
        """Returns the model with this task's score, from a cache. Without `right` it is tied."""
        options = self.select_settings("max_bit_flips", "gamma")
        return _get_cached_similarity(left, right, self.method, self.m or default_m, **options)

    def select_settings(self, *keys: str) -> dict[str, Any]:
        """Returns those of `keys` that are set."""
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    def select_estimator_options(self, *keys: str) -> dict[str, Any]:
        """Returns the model's settings and `keys`, as an estimator's keyword arguments."""
        options = self.select_settings("qubits", "layers", "features", "method", "m", *keys)
        if self.embedding is not None:
            # This also imports a function's module from the study's directory.
            embedding, path = self.build_embedding(), Path(str(self.embedding))
            is_fixed = not isinstance(self.embedding, str) or path.suffix.lower() == QASM_SUFFIX
            options["embedding"] = embedding if is_fixed else path.name
        # TOML has no None.
        return options | ({"spread": None} if options.get("spread") == "none" else {})


_get_cached_similarity = cache_per_study(Similarity)


@cache_per_study
def _get_shared_embedding(setting: EmbeddingObject) -> Embedding:
    return setting.embedding
