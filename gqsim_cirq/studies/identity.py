"""The stored identities of a study: task ids, seeds and the names of recording directories.

Logs and recordings are found by these values. A change to any of them makes finished tasks run
again and resubmits their shots. tests/studies/test_identity.py pins them.
"""

import enum
from collections.abc import Mapping
from typing import Any

from gqsim_cirq._utils.digest import compute_json_digest
from gqsim_cirq.estimators.default_circuit import DEFAULTS_VERSION

DIGEST_LENGTH = 20

# The keys that a task id is computed from. A setting that is None is omitted from the id, so a key
# that is added after a release must default to None.
ID_KEYS = frozenset(
    {
        *("device", "fuse", "noise", "noise_source", "noise_scale", "other_sources_scale"),
        *("mitigation", "sampler", "processor", "qubits", "layers", "method", "m", "shots"),
        *("data", "data_options", "right_data", "label", "ignore", "model"),
        *("optimizer", "options", "cost", "budget", "device_seconds", "steps"),
        *("test_noise", "test_noise_scale", "test_mitigation", "test_sampler"),
        *("test_shots", "test_rows", "references"),
        *("pairs", "separation", "batch", "points", "reach"),
        *("pipeline", "embedding", "features", "spread", "reduction", "hybrid", "readout"),
        *(
            "max_bit_flips",
            "gamma",
            "copies",
            "dynamical_decoupling",
            "rows",
            "landmarks",
            "diagonal",
        ),
    }
)
# These keys affect a task only through the parsed cells, whose digest is in the id.
READER_KEYS = frozenset({"encoding"})

# The defaults are part of the id, so they do not follow the defaults of `Backend` or `train`.
_CIRCUIT_DEFAULTS = {
    "device": "willow_pink",
    "fuse": "all",
    "noise": "noiseless",
    "noise_scale": 1.0,
    "mitigation": "none",
    "sampler": "batch",
}
SIZE_DEFAULTS = {"qubits": 4, "layers": 2}
_MODEL_DEFAULTS = {**_CIRCUIT_DEFAULTS, "method": "overlap"}
_TEST_DEFAULTS = {"test_shots": 100, "test_rows": 200}
TRAIN_DEFAULTS = {**_MODEL_DEFAULTS, **_TEST_DEFAULTS, "shots": "auto"}
# With pipeline = "estimator", these settings are unset by default, so the estimator decides.
PAPER_TRAIN_DEFAULTS: dict[str, Any] = {
    **SIZE_DEFAULTS,
    "optimizer": "cobyla",
    "cost": "squared",
    "references": 10,
}
ESTIMATE_DEFAULTS = {**_MODEL_DEFAULTS, **SIZE_DEFAULTS, "pairs": 200, "shots": 1000}
KERNEL_DEFAULTS = {
    **_MODEL_DEFAULTS,
    **SIZE_DEFAULTS,
    "pipeline": "estimator",
    "reduction": "pca",
    "readout": "mean",
    "rows": 60,
    "shots": 1000,
}
EVALUATE_DEFAULTS = {**_CIRCUIT_DEFAULTS, "shots": 100, "test_rows": 200}
LANDSCAPE_DEFAULTS = {**_MODEL_DEFAULTS, "batch": 80, "shots": "exact", "points": 100, "reach": 0.0}

# The values that have another spelling in an id. None omits the key, as release 0.3.0 did. That
# release's "cobyla" is the algorithm "subspace-gradient", and its "auto" did not interleave.
_ID_VALUES: dict[str, dict[Any, str | None]] = {
    "optimizer": {"subspace-gradient": "cobyla", "cobyla": "cobyla-powell"},
    "pipeline": {"paper": None, "estimator": f"estimator-{DEFAULTS_VERSION}"},
    "max_bit_flips": {0: None},
    "copies": {1: None},
    "dynamical_decoupling": {False: None},
    "mitigation": {"auto": "auto-interleave"},
    "test_mitigation": {"auto": "auto-interleave"},
}
# The present spelling of the values that had another meaning in a log of format version 1.
_VERSION_1_VALUES = {
    ("optimizer", "cobyla"): "subspace-gradient",
    ("mitigation", "auto"): "auto (0.3.0)",
    ("test_mitigation", "auto"): "auto (0.3.0)",
}

# The setting `sampler` of a vendor's sampler is this prefix and the name of its class or factory.
VENDOR_PREFIX = "vendor:"
# Hashed with the digest of a table that has repeated rows. Release 0.3.0 split such a table with
# leakage, so its results must have other ids.
GROUPED_SPLIT_MARKER = "grouped-split"
# Release 0.3.0 could put copies of one row of these built-in tasks on both sides of the split.
TASKS_WITH_REPEATED_ROWS = ("iris",)

_TEST_KEYS = {*_TEST_DEFAULTS, "test_noise", "test_noise_scale", "test_mitigation", "test_sampler"}


class Purpose(enum.StrEnum):
    """The use of a seed or a recording within one task. The values are stored."""

    TRAINING = "training"
    TEST = "test"
    BATCHES = "batches"
    ESTIMATE = "estimate"
    LOSS = "loss"


def compute_task_id(kind: str, settings: Mapping[str, Any], digests: Mapping[str, str]) -> str:
    """Hashes the flat `settings`, with `digests` of content in place of file names."""
    id_settings = {}
    for key, value in settings.items():
        id_value = _ID_VALUES[key].get(value, value) if key in _ID_VALUES else value
        if key.partition(".")[0] in ID_KEYS and id_value is not None:
            id_settings[key] = id_value
    return compute_json_digest([kind, {**id_settings, **digests}], DIGEST_LENGTH)


def compute_training_id(kind: str, settings: Mapping[str, Any], digests: Mapping[str, str]) -> str:
    """Returns the id of the task that trains identically and has the default test settings."""
    ignored_keys = _TEST_KEYS if settings["sampler"] == "engine" else _TEST_KEYS | {"processor"}
    settings, digests = (
        {key: value for key, value in mapping.items() if key not in ignored_keys}
        for mapping in (settings, digests)
    )
    # An estimator fits its readout to its references, so only the paper's are a test setting.
    if settings["pipeline"] == "paper":
        settings["references"] = PAPER_TRAIN_DEFAULTS["references"]
    return compute_task_id(kind, {**settings, **_TEST_DEFAULTS}, digests)


def migrate_version_1_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns settings from a log of format version 1, with their present values."""
    return {key: _VERSION_1_VALUES.get((key, str(value)), value) for key, value in settings.items()}


def differs_from_version_1(settings: Mapping[str, Any]) -> bool:
    """Returns whether a study with these settings had other tasks under log format version 1."""
    has_new_pipeline = settings.get("pipeline", "paper") != "paper"
    return has_new_pipeline or migrate_version_1_settings(settings) != settings


def derive_seed(task_id: str, seed: int, purpose: Purpose) -> int:
    """Returns a 60-bit seed that depends only on the arguments."""
    return int(compute_json_digest([task_id, seed, purpose.value], 15), 16)


def format_recording_name(task_id: str, seed: int | str, purpose: Purpose) -> str:
    return f"{task_id}-{seed}-{purpose.value}"
