"""The methods of estimating one matrix that apply to a model."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import cirq
import numpy as np
from numpy.typing import ArrayLike

from gqsim_cirq.backends.jobs import JobLimits
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.compiler.compiled import CompiledSimilarity
from gqsim_cirq.compiler.tiling import tile
from gqsim_cirq.estimation.estimate import estimate_matrix, usage_of
from gqsim_cirq.estimation.gram import estimate_gram_matrix, estimate_gram_usage
from gqsim_cirq.estimation.results import Estimate
from gqsim_cirq.similarity import OBJECT_METHODS, Model, Similarity


@dataclasses.dataclass(frozen=True)
class MatrixMethod:
    """The arguments of one call of `estimate_matrix` or `estimate_gram_matrix`, except its shots.

    Attributes:
        name: "full matrix", "one triangle", "nystrom", "tomography" or "projected".
        model: The compiled model, which may be tiled.
        is_same_quantity: Whether `model` has the exact values of the requested similarity.
        uses_symmetry: Whether the call is `estimate_gram_matrix`.
        landmarks: The number of measured columns of "nystrom".
        mitigation: The name of the mitigation, or None.
    """

    name: str
    model: Model
    is_same_quantity: bool
    uses_symmetry: bool = False
    landmarks: int | None = None
    mitigation: str | None = None

    def estimate_usage(self, shape: tuple[int, int], shots: int, limits: JobLimits | None) -> Usage:
        if self.uses_symmetry:
            return estimate_gram_usage(
                self.model,
                shape[0],
                shots,
                self.mitigation,
                landmarks=self.landmarks,
                limits=limits,
            )
        return usage_of(self.model, shape, shots, self.mitigation, limits=limits)

    def estimate_values(
        self,
        weights: ArrayLike,
        xa: ArrayLike,
        xb: ArrayLike | None,
        sampler: cirq.Sampler | None,
        shots: int | None,
        landmark_indices: np.ndarray | None = None,
    ) -> Estimate:
        """Estimates the matrix of `xa` against `xb`, or against itself if `xb` is None."""
        options: dict[str, Any] = {
            "sampler": sampler,
            "shots": shots,
            "mitigation": self.mitigation,
        }
        if self.uses_symmetry:
            has_indices = self.landmarks and landmark_indices is not None
            landmarks = landmark_indices if has_indices else self.landmarks
            return estimate_gram_matrix(self.model, weights, xa, landmarks=landmarks, **options)
        return estimate_matrix(self.model, weights, xa, xa if xb is None else xb, **options)


def list_matrix_methods(
    model: CompiledSimilarity,
    compile_model: Callable[[Similarity], CompiledSimilarity],
    *,
    is_gram: bool,
    landmark_count: int | None,
    tiling: bool,
    notes: list[str],
) -> Iterator[MatrixMethod]:
    """Yields the unmitigated methods, each followed by its tiled form if several copies fit.

    The reason why a method does not apply is appended to `notes`.
    """
    similarity = model.similarity
    # With all qubits compared, the all-zero probability is the fidelity, as the SWAP test is.
    is_state_overlap = similarity.method in ("swap", "bell", "tomography") or (
        similarity.scorer.scores_only_all_zeros and similarity.m == similarity.qubits
    )
    pair_method = similarity.method
    if similarity.measures_objects:
        pair_method = "overlap" if similarity.m == similarity.qubits else "swap"
    methods: list[Any] = [pair_method, *OBJECT_METHODS]
    for method in methods:
        is_requested = method == similarity.method
        try:
            compiled = model
            if not is_requested:
                compiled = compile_model(
                    Similarity(similarity.left, similarity.right, method, similarity.m)
                )
        except (ValueError, MemoryError) as error:
            notes.append(f"{method} is omitted. {error}")
            continue
        tiled = tile(compiled, None if tiling else 1)
        is_same_quantity = is_requested or (is_state_overlap and method != "projected")
        uses_symmetry = is_gram and compiled.similarity.is_symmetric
        variants: list[tuple[str, bool, int | None]] = [(method, uses_symmetry, None)]
        if method == pair_method:
            variants = [("full matrix", False, None)]
            variants += [("one triangle", True, None)] * uses_symmetry
            variants += [("nystrom", True, landmark_count)] * bool(uses_symmetry and landmark_count)
        for name, is_triangle, landmarks in variants:
            for variant_model in (compiled, tiled) if tiled.copy_count > 1 else (compiled,):
                yield MatrixMethod(name, variant_model, is_same_quantity, is_triangle, landmarks)
