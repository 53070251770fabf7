"""kind = "curve": trains as kind = "train" does, and also logs the learning curve."""

from typing import ClassVar, cast

import numpy as np

from gqsim_cirq.studies.kinds.train import TrainTask
from gqsim_cirq.studies.task import Measures, TaskContext
from gqsim_cirq.training.fit import Fit
from gqsim_cirq.training.losses import exact_loss

_MAX_CURVE_POINTS = 25


class CurveTask(TrainTask):
    """Logs `curve`: the exact loss at each of `curve_steps`, or the batch loss on hardware."""

    default_measures: ClassVar = ("loss",)
    measure_labels: ClassVar = TrainTask.measure_labels | {
        "steps_used": "optimizer steps",
        "pair_ratio": "similar pairs per dissimilar pair",
    }

    def check_feasibility(self) -> None:
        super().check_feasibility()
        if not self.create_pipeline(0).is_trainable:
            raise ValueError('kind = "curve" needs an embedding with weights, and steps above 0.')

    def run(self, context: TaskContext) -> Measures:
        pipeline = self.create_pipeline(context.seed)
        result = self.train_model(context, pipeline)
        fit, holdout = cast(Fit, result.fit), self.select_holdout(pipeline, context.seed)
        # The loss decreases fastest in the first steps, so the spacing is geometric.
        steps = np.unique(np.geomspace(1, len(fit.path) - 1, _MAX_CURVE_POINTS).round().astype(int))
        if (config := self.test_config).is_hardware:
            losses = fit.history["loss"].to_numpy()[steps].tolist()
        else:
            model = config.compile_model(pipeline.similarity)
            simulator = config.create_simulator(context.thread_count)
            losses = [
                exact_loss(
                    model, weights, holdout.loss_pairs, sampler=simulator, loss=self.reported_cost
                )
                for weights in fit.path[steps]
            ]
        similar_fraction = holdout.loss_pairs.to_batch().y.mean()
        return self.score_models(context, pipeline, result) | {
            "steps_used": steps[-1],
            "pair_ratio": similar_fraction / (1 - similar_fraction),
            "curve_steps": steps,
            "curve": losses,
        }
