"""The task types, by the value of a study's `kind` key."""

from gqsim_cirq.studies.circuit_task import CircuitTask
from gqsim_cirq.studies.kinds.curve import CurveTask
from gqsim_cirq.studies.kinds.estimate import EstimateTask
from gqsim_cirq.studies.kinds.evaluate import EvaluateTask
from gqsim_cirq.studies.kinds.kernel import KernelTask
from gqsim_cirq.studies.kinds.landscape import LandscapeTask
from gqsim_cirq.studies.kinds.train import TrainTask

TASK_TYPES: dict[str, type[CircuitTask]] = {
    "train": TrainTask,
    "curve": CurveTask,
    "evaluate": EvaluateTask,
    "estimate": EstimateTask,
    "kernel": KernelTask,
    "landscape": LandscapeTask,
}
