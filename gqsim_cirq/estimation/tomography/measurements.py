"""`ObjectMeasurements`: each object's Pauli measurements, which can be corrected and stored."""

import dataclasses
import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic

from gqsim_cirq._utils.array_fields import Array
from gqsim_cirq._utils.config import ConfigModel
from gqsim_cirq._utils.digest import compute_json_digest
from gqsim_cirq.backends.compiled_json import compute_similarity_digest
from gqsim_cirq.embeddings.base import MAX_QUBITS, Embedding
from gqsim_cirq.estimation.tomography.kernels import (
    MAX_TOMOGRAPHY_QUBITS,
    PauliKernel,
    ProjectedKernel,
    TraceKernel,
)
from gqsim_cirq.similarity import Similarity

MIN_SHOTS = 2  # An unbiased variance needs two shots.
_ENCODER_DIGEST_DECIMALS = 6

_embedding_digests: weakref.WeakKeyDictionary[Embedding, str] = weakref.WeakKeyDictionary()


class PauliCorrection(NamedTuple):
    """An affine map from measured to ideal Pauli expectations.

    Attributes:
        matrix: A factor for each string, or a square matrix that multiplies from the right.
        offset: The term that is then added to each string.
        variance: The squared error that remains in each corrected expectation, besides shot noise.
    """

    matrix: np.ndarray
    offset: np.ndarray
    variance: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ObjectMeasurements:
    """The Pauli measurements of several objects, from `measure_objects`. Index it by object.

    Attributes:
        kernel: The bases, and the similarity of two objects' expectations.
        moments: The statistics of each circuit's shots, with shape (objects, bases, ...).
        effective_shots: The shot counts that determine the variance of `moments`, with shape
            (objects, bases). They are 0 for exact values.
        shots: The shots received for each object.
        total_shots: The shots of the call: above `shots.sum()` with mitigation, below with tiling.
        correction: The mitigation that `expectations` includes, if any.
        embedding: The measured embedding, or its digest after `from_dict`. None if it is unknown.
        weights: The embedding's weights, if all objects have the same.
        side: 1 for the right embedding of a model with two embeddings, and otherwise 0.
        object_ids: Random integers, by which a comparison finds the objects that share shots.
        fit_warning: As in `MitigatedEstimate`.
    """

    kernel: PauliKernel
    moments: np.ndarray
    effective_shots: np.ndarray
    shots: np.ndarray
    total_shots: int
    object_ids: np.ndarray
    correction: PauliCorrection | None = None
    embedding: Embedding | str | None = None
    weights: np.ndarray | None = None
    side: int = 0
    fit_warning: str | None = None

    @classmethod
    def from_moments(
        cls,
        kernel: PauliKernel,
        moments: np.ndarray,
        shots: np.ndarray,
        total_shots: int | None = None,
    ) -> ObjectMeasurements:
        """Takes each circuit's moments and shot count, in the order of `kernel.expand_bases`."""
        shots = shots.reshape(-1, len(kernel.bases))
        if ((shots > 0) & (shots < MIN_SHOTS)).any():
            raise ValueError(
                f"A circuit has 1 shot, but method={kernel.method!r} needs at least {MIN_SHOTS}."
            )
        return cls(
            kernel,
            moments.reshape(*shots.shape, *kernel.moment_shape),
            shots.astype(float),
            shots.sum(axis=1).astype(np.int64),
            int(shots.sum() if total_shots is None else total_shots),
            np.random.default_rng().integers(2**63, size=len(shots)),
        )

    @classmethod
    def combine(
        cls, parts: Sequence[ObjectMeasurements], coefficients: Sequence[float] | np.ndarray
    ) -> ObjectMeasurements:
        """Linearly combines independent, uncorrected measurements of the same objects.

        `coefficients` must sum to 1, as those of an average or of an extrapolation do.
        """
        effective_shots = parts[0].effective_shots
        if effective_shots.any():
            inverses = 1 / np.array([part.effective_shots for part in parts])
            effective_shots = 1 / np.tensordot(np.square(coefficients), inverses, 1)
            effective_shots = effective_shots.clip(MIN_SHOTS)
        return dataclasses.replace(
            parts[0],
            moments=np.tensordot(coefficients, [part.moments for part in parts], 1),
            effective_shots=effective_shots,
            shots=np.sum([part.shots for part in parts], axis=0),
            total_shots=sum(part.total_shots for part in parts),
        )

    def with_correction(
        self, correction: PauliCorrection | None, calibration_shots: int = 0
    ) -> ObjectMeasurements:
        """Returns these measurements with `correction`, and adds `calibration_shots`."""
        total_shots = self.total_shots + calibration_shots
        return dataclasses.replace(self, correction=correction, total_shots=total_shots)

    def __repr__(self) -> str:
        return (
            f"ObjectMeasurements({len(self)} objects, {len(self.kernel.bases)} bases on "
            f"{self.kernel.m} qubits, {self.total_shots:,} shots)"
        )

    def __len__(self) -> int:
        return len(self.moments)

    def __getitem__(self, index: Any) -> ObjectMeasurements:
        rows = np.atleast_1d(np.arange(len(self))[index])
        return dataclasses.replace(
            self,
            moments=self.moments[rows],
            effective_shots=self.effective_shots[rows],
            shots=self.shots[rows],
            total_shots=int(self.shots[rows].sum()),
            object_ids=self.object_ids[rows],
        )

    @property
    def labels(self) -> list[str]:
        """The Pauli string of each column of `expectations`, with the first qubit first."""
        return ["".join(row) for row in np.array(list("IXYZ"))[self.kernel.paulis]]

    @functools.cached_property
    def expectations(self) -> np.ndarray:
        """The estimated Pauli expectations, with shape (objects, strings)."""
        raw = self.kernel.compute_expectations(self.moments)
        if self.correction is None:
            return raw
        return _apply_matrix(raw, self.correction.matrix) + self.correction.offset

    @functools.cached_property
    def variances(self) -> np.ndarray:
        """The shot-noise variances of `expectations`."""
        raw = self.kernel.compute_variances(self.moments, self.variance_scales)
        return raw if self.correction is None else _apply_matrix(raw, self.correction.matrix**2)

    @property
    def systematic_variances(self) -> np.ndarray:
        """The squared error of each string's corrected expectation, besides shot noise."""
        if self.correction is None:
            return np.zeros(len(self.kernel.paulis))
        return self.correction.variance

    @property
    def variance_scales(self) -> np.ndarray:
        """The factor from each circuit's sample variance to the variance of its mean."""
        return (self.effective_shots > 0) / np.maximum(self.effective_shots - 1, 1)

    def require_bases(self, kernel: PauliKernel) -> None:
        """Raises ValueError unless these measurements have the method and bases of `kernel`."""
        if kernel.method != self.kernel.method or not np.array_equal(
            kernel.bases, self.kernel.bases
        ):
            raise ValueError(
                f"{self!r} must have the same bases as the other side, which has "
                f"{len(kernel.bases)} for method={kernel.method!r}. Exact values use all bases."
            )

    def matches_embedding(self, embedding: Embedding) -> bool:
        """Returns False if these measurements are known to be of another feature map."""
        if self.embedding is None or self.embedding is embedding:
            return True
        return _get_embedding_digest(self.embedding) == _get_embedding_digest(embedding)

    def backpropagate_correction(self, seeds: np.ndarray) -> np.ndarray:
        """Converts coefficients of `expectations` to those of the uncorrected expectations."""
        return seeds if self.correction is None else _apply_matrix(seeds, self.correction.matrix.T)

    def to_dict(self) -> dict[str, Any]:
        """Returns the measurements as a JSON object, for `from_dict`."""
        kernel = self.kernel
        return _StoredMeasurements(
            method=kernel.method,
            bases=kernel.bases.tolist(),
            gamma=kernel.gamma if isinstance(kernel, ProjectedKernel) else 1.0,
            moments=self.moments.ravel(),
            effective_shots=self.effective_shots.ravel(),
            shots=self.shots.tolist(),
            total_shots=self.total_shots,
            correction=self.correction,
            embedding_digest=_get_embedding_digest(self.embedding) if self.embedding else None,
            weights=self.weights,
            side=self.side,
            fit_warning=self.fit_warning,
        ).model_dump(mode="json")

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> ObjectMeasurements:
        """Restores the result of `to_dict`.

        Args:
            document: The JSON object.

        Returns:
            The measurements. A comparison treats them as independent of all others.

        Raises:
            ValueError: `document` has an unknown version, or a missing or invalid field.
        """
        stored = _StoredMeasurements.model_validate(document)
        kernel, object_count = stored.build_kernel(), len(stored.shots)
        string_count = len(kernel.paulis)
        expected_shapes: list[tuple[np.ndarray, list[tuple[int, ...]]]] = [
            (stored.moments, [(object_count * kernel.floats_per_object,)]),
            (stored.effective_shots, [(object_count * len(kernel.bases),)]),
        ]
        correction = stored.correction and PauliCorrection(*stored.correction)
        if correction:
            expected_shapes.append((correction.matrix, [(string_count,), (string_count,) * 2]))
            expected_shapes += [(array, [(string_count,)]) for array in correction[1:]]
        for array, shapes in expected_shapes:
            if array.shape not in shapes:
                raise ValueError(
                    f"The measurements of {object_count} objects have an array of shape "
                    f"{array.shape}, but it must have shape {shapes[0]}."
                )
        return dataclasses.replace(
            cls.from_moments(kernel, stored.moments, stored.effective_shots, stored.total_shots),
            shots=np.array(stored.shots, dtype=np.int64),
            correction=correction,
            embedding=stored.embedding_digest,
            weights=stored.weights,
            side=stored.side,
            fit_warning=stored.fit_warning,
        )


class _StoredMeasurements(ConfigModel):
    version: Literal[1] = 1
    method: Literal["tomography", "projected"]
    bases: list[list[Literal[1, 2, 3]]]
    gamma: pydantic.PositiveFloat
    moments: Array
    effective_shots: Array
    shots: list[Annotated[int, pydantic.Field(ge=0, lt=2**63)]]
    total_shots: pydantic.NonNegativeInt
    correction: tuple[Array, Array, Array] | None
    embedding_digest: str | None = None
    weights: Array | None
    side: Annotated[int, pydantic.Field(ge=0, le=1)]
    fit_warning: str | None = None

    def build_kernel(self) -> PauliKernel:
        bases, is_projected = np.array(self.bases), self.method == "projected"
        max_m = MAX_QUBITS if is_projected else MAX_TOMOGRAPHY_QUBITS
        if not bases.size or bases.shape[1] > max_m or len(np.unique(bases, axis=0)) < len(bases):
            raise ValueError(f"bases must be distinct, and have 1 to {max_m} qubits.")
        return ProjectedKernel(bases.shape[1], self.gamma) if is_projected else TraceKernel(bases)


def _get_embedding_digest(embedding: Embedding | str) -> str:
    """Returns the cached digest of an embedding's circuit, and of `encode` at one fixed input."""
    if isinstance(embedding, str):
        return embedding
    if embedding not in _embedding_digests:
        weights, x = (
            np.linspace(0.2, 0.8, size)[np.newaxis] / max(size, 1)
            for size in (embedding.num_weights, embedding.features)
        )
        encoded = np.nan_to_num(embedding.encode(weights, x).round(_ENCODER_DIGEST_DECIMALS) + 0.0)
        circuit_digest = compute_similarity_digest(Similarity(embedding, method="projected", m=1))
        _embedding_digests[embedding] = compute_json_digest([circuit_digest, encoded.tolist()])
    return _embedding_digests[embedding]


def _apply_matrix(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return rows * matrix if matrix.ndim == 1 else rows @ matrix
