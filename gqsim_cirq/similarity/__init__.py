"""The logical model: its circuit, the scores of its shots, and the interface of all models."""

from gqsim_cirq.similarity.logical import (
    Gradients,
    Similarity,
    build_embedding_fragment,
    check_row_counts,
)
from gqsim_cirq.similarity.model import CopyEvaluator, Model
from gqsim_cirq.similarity.scoring import (
    FAILURE_SCORES,
    OBJECT_METHODS,
    OVERLAP_METHODS,
    Method,
    ShotScorer,
)

__all__ = [
    "FAILURE_SCORES",
    "OBJECT_METHODS",
    "OVERLAP_METHODS",
    "CopyEvaluator",
    "Gradients",
    "Method",
    "Model",
    "ShotScorer",
    "Similarity",
    "build_embedding_fragment",
    "check_row_counts",
]
