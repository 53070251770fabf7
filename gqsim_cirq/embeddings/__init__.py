"""Feature maps: the built-in ones, users' circuits, and imports from other libraries."""

from gqsim_cirq.embeddings.amplitude import AmplitudeEmbedding
from gqsim_cirq.embeddings.base import (
    FEATURE_PREFIX,
    RIGHT_FEATURE_PREFIX,
    WEIGHT_PREFIX,
    Embedding,
    PairEmbedding,
)
from gqsim_cirq.embeddings.feature_maps import (
    CovariantEmbedding,
    HardwareEfficientEmbedding,
    ZZFeatureMap,
)
from gqsim_cirq.embeddings.hybrid import HybridEmbedding
from gqsim_cirq.embeddings.qaoa import QAOAEmbedding, ReuploadingEmbedding

__all__ = [
    "FEATURE_PREFIX",
    "RIGHT_FEATURE_PREFIX",
    "WEIGHT_PREFIX",
    "AmplitudeEmbedding",
    "CovariantEmbedding",
    "Embedding",
    "HardwareEfficientEmbedding",
    "HybridEmbedding",
    "PairEmbedding",
    "QAOAEmbedding",
    "ReuploadingEmbedding",
    "ZZFeatureMap",
]
