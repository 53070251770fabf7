"""`gq.theory`: the quantities that the GQSim paper defines to evaluate a similarity."""

from gqsim_cirq.estimators.theory.density import density_of_states, zeta
from gqsim_cirq.estimators.theory.margins import goodness
from gqsim_cirq.estimators.theory.supports import (
    best_candidates,
    retrieval_advantage,
    retrieval_loss,
)

__all__ = [
    "best_candidates",
    "density_of_states",
    "goodness",
    "retrieval_advantage",
    "retrieval_loss",
    "zeta",
]
