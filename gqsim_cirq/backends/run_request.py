"""`RunRequest`: the identity of the inputs of a run or a sweep, robust to rounding errors."""

import dataclasses
import math
import numbers
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic

from gqsim_cirq._utils.digest import compute_digest, compute_json_digest
from gqsim_cirq.backends.compiled_json import compute_similarity_digest
from gqsim_cirq.devices import Device
from gqsim_cirq.embeddings import Embedding, PairEmbedding
from gqsim_cirq.noise.definition import Noise
from gqsim_cirq.similarity import Model, Similarity

# Each checksum weights value i by cos(i * frequency).
_CHECKSUM_FREQUENCIES = (1.0, math.sqrt(2), math.sqrt(5))
# The tolerance is relative above this magnitude, and absolute below it.
_LINEAR_RANGE = 1e-3
_TOLERANCE_PER_VALUE = 1e-8


@dataclasses.dataclass(frozen=True)
class RunRequest:
    """A summary of a request's inputs, from which they cannot be recovered.

    Attributes:
        digest: The digest of the structure, the text and the integers.
        checksums: Weighted sums of the floats.
        float_count: The number of floats.
    """

    digest: str
    checksums: list[float]
    float_count: int

    @classmethod
    def from_inputs(cls, *inputs: Any) -> Self:
        """Summarizes the arguments of `SamplerAdapter.identify_request`."""
        arrays: list[np.ndarray] = [np.empty(0)]
        digest = compute_json_digest(_extract_floats(inputs, arrays))
        values = np.arcsinh(np.nan_to_num(np.concatenate(arrays) / _LINEAR_RANGE, nan=-math.pi))
        indices = np.arange(len(values))
        checksums = [float((values * np.cos(indices * f)).sum()) for f in _CHECKSUM_FREQUENCIES]
        return cls(digest, checksums, len(values))

    def matches(self, other: RunRequest) -> bool:
        """Returns whether the inputs are equal up to rounding errors."""
        tolerance = _TOLERANCE_PER_VALUE * math.sqrt(self.float_count)
        return self.digest == other.digest and np.allclose(
            self.checksums, other.checksums, rtol=0, atol=tolerance
        )

    @property
    def rounded_digest(self) -> str:
        """A digest of all inputs, which rounding errors almost never change."""
        return compute_json_digest([self.digest, [round(c, 3) + 0.0 for c in self.checksums]])


def _extract_floats(value: Any, arrays: list[np.ndarray]) -> Any:
    """Appends the floats in `value` to `arrays`, and returns the rest as a JSON value."""
    match value:
        case None | str():
            return value
        case numbers.Integral() | np.bool_():
            return int(value)
        case numbers.Real():
            return _extract_floats(np.array(float(value)), arrays)
        case bytes():
            return compute_digest(value)
        case pd.DataFrame():
            value = [series for _, series in value.items()]
        case pd.Series() | pd.Index():
            value = value.to_numpy()
        case np.ndarray() if value.dtype.kind in "fiub":
            arrays.append(value.astype(float).ravel())
            return ["array", value.shape]
        case np.ndarray():
            value = value.tolist()
        case Model():
            # Not the placement, which follows the calibration.
            settings = getattr(value, "fuse", None), len(getattr(value, "copies", ()))
            return [compute_similarity_digest(value.similarity), *settings]
        case Embedding() | PairEmbedding():
            value = Similarity(value)
        case Device():
            return value.name
        case Noise():
            return value.identity
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            keys = sorted((key for key in value if value[key] is not None), key=str)
            return {str(key): _extract_floats(value[key], arrays) for key in keys}
        case list() | tuple() | range():
            return [_extract_floats(item, arrays) for item in value]
        case pydantic.BaseModel():
            value = list(value.model_dump().values())
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = [getattr(value, field.name) for field in dataclasses.fields(value)]
        case _:
            # Equating unknown objects can only stop a run, never repeat a submission.
            return getattr(value, "__name__", "object")
    return _extract_floats(value, arrays)
