"""Small studies, a mock vendor sampler and synthetic logs for tests of studies."""

import math
from unittest import mock

import cirq
import pandas as pd
from click.testing import CliRunner
from sklearn.datasets import load_iris

import gqsim_cirq as gq
from gqsim_cirq.cli.main import main
from gqsim_cirq.studies.kinds import TASK_TYPES

SMALL_TRAINING = {
    "data": "moons",
    "qubits": 2,
    "optimizer": "spsa",
    "budget": 5000,
    "device": "line",
}
SMALL_ESTIMATE = {"kind": "estimate", "device": "none", "qubits": 2, "pairs": 5, "shots": 100}


class Vendor(cirq.Sampler):
    """Counts its shots, and raises once `failure_threshold` shots have been taken."""

    def __init__(self, source=None, *, flip_probability=0.0, failure_threshold=math.inf):
        self.shot_count, self.failure_threshold = 0, failure_threshold
        self.flip_probability = flip_probability
        if source is not None:
            self.source = source

    def run_sweep(self, program, params, repetitions=1):
        if self.shot_count >= self.failure_threshold:
            raise OSError("The service is unavailable.")
        self.shot_count += len(params) * repetitions
        noise = cirq.bit_flip(self.flip_probability) if self.flip_probability else None
        return gq.BatchSimulator(noise, seed=self.shot_count).run_sweep(
            program, params, repetitions
        )


def run_study(directory, settings, **run_options):
    return gq.Study(**settings).run(directory, workers=1, progress=False, **run_options)


def run_synthetic_study(directory, compute_measures, **settings):
    """Runs a study whose measures are `compute_measures(config, seed)`."""
    task_type = TASK_TYPES[settings.get("kind", "train")]
    with mock.patch.multiple(
        task_type,
        run=lambda config, context: compute_measures(config, context.seed),
        check_feasibility=lambda config: None,
    ):
        return run_study(directory, {"data": "moons", "device": "line"} | settings)


def get_task_ids(**settings):
    return list(gq.Study(**settings).grid.points)


def get_verdict_texts(section):
    return [part.text for part in section.parts if hasattr(part, "tone")]


def invoke_gqsim(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def write_iris_csv(path):
    """Writes iris with the class names in the column "target", and returns the table."""
    iris = load_iris(as_frame=True)
    table = iris.frame.assign(target=iris.target_names[iris.target])
    table.to_csv(path, index=False)
    return pd.read_csv(path)
