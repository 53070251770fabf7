"""The argument MODEL, and the options that define a similarity in its place."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import gqsim_cirq as gq
from gqsim_cirq.cli.inputs import format_flag

if TYPE_CHECKING:
    import numpy as np

_OPTIONS: dict[str, dict[str, Any]] = {
    "embedding": {"default": "qaoa", "help": "A built-in name, a .qasm file or MODULE:FUNCTION."},
    "qubits": {"default": 4, "help": "Qubits per embedding."},
    "layers": {"default": 2, "help": "Layers per embedding."},
    "features": {"type": int, "help": "Number of left features.  [default: as many as fit]"},
    "right_features": {
        "type": int,
        "help": "Number of right features, for a separate right embedding.",
    },
    "method": {
        "default": "overlap",
        "help": "overlap, local, swap, bell, tomography or projected.",
    },
    "m": {"type": int, "help": "Number of compared qubits.  [default: all]"},
}


def add_model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the optional argument `model_path` and the options that `load_similarity` reads."""
    for name, settings in reversed(_OPTIONS.items()):
        flags = ["--m", "-m"] if name == "m" else [format_flag(name)]
        command = click.option(*flags, show_default=True, **settings)(command)
    path_type = click.Path(exists=True, dir_okay=False)
    return click.argument("model_path", metavar="[MODEL]", required=False, type=path_type)(command)


def load_similarity(
    model_path: str | None, options: Mapping[str, Any], seed: int
) -> tuple[gq.Similarity, np.ndarray, Any]:
    """Returns the similarity, its weights, and the saved estimator or None.

    Without `model_path`, the weights are drawn from `seed`.
    """
    from gqsim_cirq.embeddings.resolver import resolve_embedding
    from gqsim_cirq.estimators.serialization import read_model

    if model_path is not None:
        for name in _OPTIONS:
            if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
                raise click.UsageError(
                    f"{format_flag(name)} cannot be used with MODEL, which sets its own."
                )
        estimator = read_model(model_path)
        return estimator.similarity_, estimator.weights_, estimator

    def build_side(feature_count: int | None) -> gq.Embedding:
        sizes = {name: options[name] for name in ("qubits", "layers")}
        return resolve_embedding(options["embedding"], features=feature_count, **sizes)

    right = None if options["right_features"] is None else build_side(options["right_features"])
    similarity = gq.Similarity(
        build_side(options["features"]), right, options["method"], options["m"]
    )
    return similarity, similarity.initial_weights(seed), None
