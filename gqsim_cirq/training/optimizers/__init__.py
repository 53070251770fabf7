"""The built-in optimizers, their names and their stored identities."""

import dataclasses
from collections.abc import Callable

import numpy as np

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.training.objective import Objective
from gqsim_cirq.training.optimizers.cobyla import Cobyla
from gqsim_cirq.training.optimizers.descent import LBFGS, SPSA, Adam, RMSProp
from gqsim_cirq.training.optimizers.gauss_newton import GaussNewton
from gqsim_cirq.training.optimizers.paper import Paper
from gqsim_cirq.training.optimizers.subspace_gradient import SubspaceGradient

__all__ = [
    "LBFGS",
    "OPTIMIZERS",
    "SPSA",
    "Adam",
    "Cobyla",
    "GaussNewton",
    "Objective",
    "Paper",
    "RMSProp",
    "SubspaceGradient",
]

type Optimizer = Callable[[Objective, np.ndarray], np.ndarray | None]

OPTIMIZERS: dict[str, Optimizer] = {
    "cobyla": Cobyla(),
    "paper": Paper(),
    "spsa": SPSA(),
    "adam": Adam(),
    "rmsprop": RMSProp(),
    "gauss-newton": GaussNewton(),
    "lbfgs": LBFGS(),
    "subspace-gradient": SubspaceGradient(),
}

# Checkpoint headers store these strings. A change here invalidates existing checkpoints.
_IDENTITY_TEMPLATES: dict[type, str] = {
    Cobyla: (
        "PowellCobyla(axes={0.axes!r}, batch={0.batch!r}, radius={0.radius!r}, step={0.step!r}, "
        "iterations={0.iterations!r}, fresh={0.fresh!r})"
    ),
    # Release 0.3.0 calls this algorithm "cobyla".
    SubspaceGradient: (
        "Cobyla(axes={0.axes!r}, batch={0.batch!r}, radius={0.radius!r}, step={0.step!r})"
    ),
    Paper: "Paper(batch={0.batch!r}, fresh={0.fresh!r}, evaluations={0.evaluations!r})",
    SPSA: "SPSA(batch={0.batch!r}, radius={0.radius!r}, step={0.step!r})",
    Adam: "Adam(batch={0.batch!r}, learning_rate={0.learning_rate!r})",
    RMSProp: "RMSProp(batch={0.batch!r}, learning_rate={0.learning_rate!r})",
    GaussNewton: (
        "GaussNewton(batch={0.batch!r}, radius={0.radius!r}, step={0.step!r}, "
        "damping={0.damping!r})"
    ),
    LBFGS: "LBFGS(batch={0.batch!r})",
}
_USER_FUNCTION_IDENTITY = "own"


def get_optimizer_identity(optimizer: Optimizer) -> str:
    """Returns the checkpoint header's `optimizer`. A user's dataclass is identified by its repr."""
    if template := _IDENTITY_TEMPLATES.get(type(optimizer)):
        return template.format(optimizer)
    return repr(optimizer) if dataclasses.is_dataclass(optimizer) else _USER_FUNCTION_IDENTITY


def resolve_optimizer(optimizer: str | Optimizer) -> Optimizer:
    """Returns the optimizer with the given name, or `optimizer` itself if it is callable."""
    if isinstance(optimizer, type):
        raise TypeError(f"optimizer must be an instance, {optimizer.__name__}(), not a class.")
    if callable(optimizer):
        return optimizer
    check_choice("optimizer", optimizer, OPTIMIZERS)
    return OPTIMIZERS[optimizer]
