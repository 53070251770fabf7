"""The model file: its format, `write_model` and `load_model`."""

import dataclasses
import os
import re
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq._utils.array_fields import Array
from gqsim_cirq._utils.config import ConfigModel, validate_config
from gqsim_cirq._utils.file_formats import FileFormat
from gqsim_cirq._utils.io import write_text
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.embeddings.resolver import BUILTIN_EMBEDDINGS
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimation.tomography.measurements import ObjectMeasurements
from gqsim_cirq.estimators.base import BACKEND_PARAMETERS, SimilarityEstimator
from gqsim_cirq.estimators.circuit_json import SavedSimilarity
from gqsim_cirq.estimators.classifier import SimilarityClassifier
from gqsim_cirq.estimators.graph_completer import GraphCompleter, KnownPairs
from gqsim_cirq.estimators.kernel import NystromMap, SimilarityKernel
from gqsim_cirq.estimators.pair_learner import PairLearner
from gqsim_cirq.estimators.placed import PlacedClassifier
from gqsim_cirq.estimators.readouts import LinearHead, PlattCalibrator
from gqsim_cirq.estimators.saved_backend import SavedBackend
from gqsim_cirq.simulator.sampler import BatchSimulator

MODEL_FORMAT = FileFormat("gqsim-model", 2)
MAX_MODEL_BYTES = 2**30


class ModelKind(NamedTuple):
    """What a file stores for one value of `kind`, besides the common settings and attributes.

    Attributes:
        estimator_class: The estimator.
        setting_keys: Keys of `settings`. Each is the name of a constructor parameter.
        attributes: The fitted attribute for each top-level key.
    """

    estimator_class: type[SimilarityEstimator]
    setting_keys: tuple[str, ...]
    attributes: dict[str, str]


# These keys are stored in files. Changing one requires a new format version and a migration.
COMMON_SETTING_KEYS = (
    *("embedding", "features", "hybrid", "layers", "loss", "m", "max_bit_flips"),
    *("gamma", "method", "optimizer", "qubits", "random_state", "spread", "steps"),
)
COMMON_ATTRIBUTES = {
    "backend": "backend_",
    "weights": "weights_",
    "left": "left_",
    "right": "right_",
    "references": "references_",
    "label": "label_",
    "spread": "spread_",
}
_CLASSIFIER_ATTRIBUTES = {
    "classes": "classes_",
    "reference_classes": "reference_classes_",
    "head": "head_",
    "exact_head": "exact_head_",
}
_RELATION_ATTRIBUTES = {"odds": "calibrator_", "reference_names": "reference_names_"}
MODEL_KINDS = {
    "classifier": ModelKind(
        SimilarityClassifier, ("readout", "reduction", "references"), _CLASSIFIER_ATTRIBUTES
    ),
    "placed": ModelKind(PlacedClassifier, ("points", "reach", "reduction"), _CLASSIFIER_ATTRIBUTES),
    "kernel": ModelKind(
        SimilarityKernel,
        ("diagonal", "landmarks", "reduction", "target_type"),
        {"nystrom": "nystrom_"},
    ),
    "pairs": ModelKind(
        PairLearner,
        ("pos_label", "split", "tied"),
        _RELATION_ATTRIBUTES
        | {
            "classes": "classes_",
            "pos_label": "pos_label_",
            "reference_labels": "reference_labels_",
        },
    ),
    "graph": ModelKind(GraphCompleter, ("tied",), _RELATION_ATTRIBUTES | {"known": "known_"}),
}
# Version 1 has no "pos_label". Its models were trained with this pattern for the negative label.
_VERSION_1_NEGATIVE_LABEL = re.compile(r"(?i)no\b|no[nt]|dis|diff|un|mis|neg|false|absent")


def _normalize_name(name: Any) -> Any:
    """Converts a label or a node to a Python scalar or tuple. JSON stores a tuple as a list."""
    if isinstance(name, list | tuple):
        return tuple(map(_normalize_name, name))
    name = name.item() if isinstance(name, np.generic) else name
    if not isinstance(name, str | int | float):
        raise ValueError(f"{name!r} must be a string, a number or a tuple of those")
    return name


Name = Annotated[Any, pydantic.AfterValidator(_normalize_name)]


class SavedModel(ConfigModel):
    """The schema of a model file."""

    format: str
    version: int
    kind: Literal["classifier", "placed", "pairs", "kernel", "graph"]
    settings: dict[str, pydantic.JsonValue] = pydantic.Field({})
    backend: SavedBackend
    similarity: SavedSimilarity
    weights: Array
    left: Preprocessor
    right: Preprocessor
    references: Array
    label: str | None = None
    spread: float | None = None
    classes: list[Name] | None = None
    pos_label: Name | None = None
    reference_classes: list[pydantic.NonNegativeInt] | None = None
    reference_names: list[Name] | None = None
    reference_labels: list[Name] | None = None
    head: LinearHead | None = None
    exact_head: LinearHead | None = None
    odds: PlattCalibrator | None = None
    known: KnownPairs | None = None
    nystrom: NystromMap | None = None
    measurements: dict[str, Any] | None = None


def write_model(estimator: SimilarityEstimator, path: str | os.PathLike[str]) -> None:
    """Writes a fitted estimator. Settings that are objects, such as an optimizer, are omitted."""
    kind_name, kind = next(
        item for item in MODEL_KINDS.items() if isinstance(estimator, item[1].estimator_class)
    )
    settings = {}
    for key in sorted((*COMMON_SETTING_KEYS, *kind.setting_keys)):
        value = getattr(estimator, key)
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str | int | float | None):
            settings[key] = value
    if settings.get("embedding") not in BUILTIN_EMBEDDINGS:
        settings["embedding"] = None
    attributes = COMMON_ATTRIBUTES | kind.attributes
    fields = {
        **MODEL_FORMAT.header,
        "kind": kind_name,
        "settings": settings,
        "similarity": SavedSimilarity.from_similarity(estimator.similarity_),
        **{key: getattr(estimator, attribute) for key, attribute in attributes.items()},
    }
    if estimator.reference_measurements_:
        fields["measurements"] = estimator.reference_measurements_.to_dict()
    record = validate_config(SavedModel, fields, f"Cannot save the model to {path}")
    write_text(path, record.model_dump_json(exclude_none=True) + "\n")


def load_model(path: str | os.PathLike[str], **backend: Any) -> Any:
    """Loads the estimator that `save` or `gqsim fit` wrote. No content of the file is executed.

    The estimator predicts on the simulator that it was fitted on. It uses a processor only if
    `backend` specifies one.

    Args:
        path: The model file, of at most 1 GB.
        **backend: New values of `sampler`, `device`, `noise`, `shots` or `mitigation`.

    Returns:
        The fitted estimator.

    Raises:
        ValueError: The file is not a model, is corrupt, or has a newer format version.
    """
    estimator = read_model(path)
    if estimator.backend_.other and not backend.keys() & {"sampler", "noise"}:
        warnings.warn(
            f"{path} was fitted on {estimator.backend_.other}, which the file does not store. "
            "Pass sampler=, device= or noise= to use it.",
            stacklevel=2,
        )
    saved_settings = estimator.backend_.model_dump(include=set(BACKEND_PARAMETERS))
    return estimator.set_params(**saved_settings).on(**backend)


def read_model(path: str | os.PathLike[str]) -> Any:
    """Returns a saved estimator without a backend. Its method `on` opens one."""
    path = Path(path)
    if (size := path.stat().st_size) > MAX_MODEL_BYTES:
        raise ValueError(f"{path} has {size:,} bytes, but the limit for a model is 1 GB.")
    record = validate_config(SavedModel, MODEL_FORMAT.parse_header(path.read_bytes(), path), path)
    try:
        return _restore_estimator(_migrate_version_1(record) if record.version == 1 else record)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is corrupt: {error}") from None


def _migrate_version_1(record: SavedModel) -> SavedModel:
    """Adds the keys that version 1 leaves implicit."""
    settings = dict(record.settings)
    if settings.get("optimizer") == "cobyla":
        settings["optimizer"] = "subspace-gradient"
    record = record.model_copy(update={"settings": settings, "spread": settings.get("spread")})
    classes = record.classes or []
    if record.kind == "placed":
        return record.model_copy(update={"reference_classes": list(range(len(classes)))})
    if record.kind == "pairs":
        is_negative = [bool(_VERSION_1_NEGATIVE_LABEL.match(str(label))) for label in classes]
        pos_label = classes[0 if is_negative == [False, True] else 1]
        return record.model_copy(update={"pos_label": pos_label})
    return record


def _restore_estimator(record: SavedModel) -> SimilarityEstimator:
    kind = MODEL_KINDS[record.kind]
    for key in record.settings:
        check_choice("setting", key, (*COMMON_SETTING_KEYS, *kind.setting_keys))
    if (name := record.settings.get("embedding")) is not None:
        # A refit resolves this name, so a file must not select a module to import.
        check_choice("embedding", name, BUILTIN_EMBEDDINGS)
    _check_references(record)
    estimator = kind.estimator_class().set_params(**record.settings)
    for key, attribute in (COMMON_ATTRIBUTES | kind.attributes).items():
        value = getattr(record, key)
        is_array = key in ("classes", "reference_classes") and value is not None
        setattr(estimator, attribute, np.array(value) if is_array else value)
    estimator.similarity_ = record.similarity.to_similarity()
    estimator.references_ = record.references.reshape(
        len(record.references), record.right.angle_count
    )
    estimator.training_ = estimator.reference_measurements_ = None
    if record.measurements is not None:
        measurements = ObjectMeasurements.from_dict(record.measurements)
        if len(measurements) != len(record.references):
            raise ValueError(f"measurements must have {len(record.references)} objects.")
        # Saving decomposes custom gates, which changes the digest of the measured embedding.
        embedding = estimator.similarity_.sides[1]
        estimator.reference_measurements_ = dataclasses.replace(measurements, embedding=embedding)
    estimator.n_features_in_ = estimator._count_input_columns()
    if record.left.model_dump() == record.right.model_dump():
        estimator.right_ = estimator.left_
    # Use every array once, so that inconsistent shapes fail now instead of in a prediction.
    left, right = (
        side.convert_to_angles(side.center + side.scale) for side in (record.left, record.right)
    )
    estimator.similarity_.build_inputs(record.weights, left, right, paired=False)
    if len(record.references):
        matrix = np.zeros((1, len(record.references)))
        if record.exact_head is not None:
            record.exact_head.compute_probabilities(matrix)
        estimator.with_executor(Executor(estimator.similarity_, BatchSimulator(), 1)).decide(matrix)
    return estimator


def _check_references(record: SavedModel) -> None:
    for key in ("reference_classes", "reference_names", "reference_labels"):
        if (values := getattr(record, key)) is not None and len(values) != len(record.references):
            raise ValueError(
                f"{key} must have {len(record.references)} entries, not {len(values)}."
            )
    if (nystrom := record.nystrom) is not None:
        row_count, rank = len(record.references), nystrom.features.shape[-1]
        shapes = (len(nystrom.landmarks), rank), (row_count, rank)
        is_in_range = all(0 <= index < row_count for index in nystrom.landmarks)
        if not is_in_range or (nystrom.projection.shape, nystrom.features.shape) != shapes:
            raise ValueError(f"nystrom does not match the {row_count} references.")
    codes, classes = record.reference_classes, record.classes or []
    if codes is not None and set(codes) != set(range(len(classes))):
        raise ValueError(f"reference_classes must cover all {len(classes)} entries of classes.")
    if record.pos_label is not None and record.pos_label not in classes:
        raise ValueError(f"pos_label={record.pos_label!r} must be one of classes={classes}.")
