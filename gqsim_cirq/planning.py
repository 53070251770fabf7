"""`gq.planning`: the cost of a matrix or a precision, and adaptive allocation of shots."""

from gqsim_cirq.estimation.shot_planning.adaptive import estimate_adaptively
from gqsim_cirq.estimation.shot_planning.matrix_plan import plan_matrix
from gqsim_cirq.estimation.shot_planning.shots import diagnose, shots_needed
from gqsim_cirq.estimators.adaptive_classification import classify_adaptively

__all__ = ["classify_adaptively", "diagnose", "estimate_adaptively", "plan_matrix", "shots_needed"]
