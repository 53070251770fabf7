"""kind = "train": trains a similarity model, and scores it and its controls on held-out data."""

import dataclasses
import functools
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from gqsim_cirq._utils.argument_checks import check_choice
from gqsim_cirq.backends.backend import DEFAULT_SHOTS
from gqsim_cirq.backends.usage import Usage
from gqsim_cirq.datasets.tasks import Task
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.simulator.sampler import BatchSimulator
from gqsim_cirq.studies import cache
from gqsim_cirq.studies.circuit_task import MitigationName, SamplerName, list_builtin_noise
from gqsim_cirq.studies.data_task import DataTask
from gqsim_cirq.studies.holdout import HoldoutSet
from gqsim_cirq.studies.identity import PAPER_TRAIN_DEFAULTS, TRAIN_DEFAULTS, Purpose
from gqsim_cirq.studies.pipelines import Pipeline, TrainingResult, is_classification
from gqsim_cirq.studies.task import (
    Count,
    Measures,
    NonnegativeCount,
    Positive,
    Scale,
    Shots,
    TaskContext,
    create_choice_validator,
    create_count_validator,
)
from gqsim_cirq.training.losses import exact_loss
from gqsim_cirq.training.optimizers import OPTIMIZERS, Optimizer

_LOSS_NAMES = ("squared", "hilbert-schmidt", "alignment")
# Above this width, the exact loss under noise uses fewer pairs.
_MAX_NARROW_QUBITS = 14


class TrainTask(DataTask):
    """Each setting with the prefix `test_` overrides its counterpart while the model is scored."""

    defaults: ClassVar = TRAIN_DEFAULTS
    paper_defaults: ClassVar = PAPER_TRAIN_DEFAULTS
    file_keys: ClassVar = DataTask.file_keys | {"test_noise": list_builtin_noise}
    default_measures: ClassVar[tuple[str, ...]] = ("accuracy", "loss")
    measure_labels: ClassVar = {
        "accuracy": "held-out accuracy",
        "untrained_accuracy": "untrained accuracy",
        "noiseless_accuracy": "accuracy without noise",
        "classical_accuracy": "accuracy of logistic regression on all features",
        "loss": "exact loss",
        "untrained_loss": "untrained loss",
        "measured_loss": "measured loss",
        "qubits_used": "qubits",
        "spread_used": "bandwidth",
        "shots_used": "training shots used",
        "circuits_used": "training circuits",
        "device_seconds_used": "device seconds used",
    }

    readout: str | None = None
    optimizer: Annotated[str, create_choice_validator("optimizer", OPTIMIZERS)] | None = None
    options: dict[str, bool | int | float | str] = {}
    cost: Annotated[str, create_choice_validator("cost", _LOSS_NAMES)] | None = None
    budget: Count | None = None
    device_seconds: Positive | None = None
    steps: NonnegativeCount | None = None
    shots: Annotated[int | Literal["auto", "exact"], create_count_validator("auto", "exact")]
    test_noise: str | None = None
    test_noise_scale: Scale | None = None
    test_mitigation: MitigationName | None = None
    test_sampler: SamplerName | None = None
    test_shots: Shots
    test_rows: Count
    references: Count | None = None

    @pydantic.model_validator(mode="after")
    def _check_optimizer_options(self) -> Self:
        if self.options and self.optimizer is None:
            raise ValueError('options requires an optimizer, such as optimizer = "cobyla".')
        return self

    @property
    def reported_cost(self) -> Any:
        """The loss of the measures `loss` and `curve`."""
        return self.cost or "squared"

    @property
    def test_config(self) -> Self:
        """This task with its `test_` settings applied."""
        overrides = {
            "noise": self.test_noise,
            "noise_scale": self.test_noise_scale,
            "mitigation": self.test_mitigation,
            "sampler": self.test_sampler,
        }
        updates = {key: value for key, value in overrides.items() if value is not None}
        config = self.model_copy(update=updates)
        if self.test_noise is None and (self.is_hardware or not config.is_hardware):
            return config
        # The training's noise source and scale do not apply to different noise, or to hardware.
        return config.model_copy(update={"noise_source": "all", "noise_scale": 1.0} | updates)

    @property
    def is_remote(self) -> bool:
        return self.has_remote_sampler or self.test_config.has_remote_sampler

    @property
    def is_noiseless_simulation(self) -> bool:
        return super().is_noiseless_simulation and not (self.test_noise or self.test_sampler)

    def compute_input_digests(self) -> dict[str, str]:
        digests = super().compute_input_digests()
        if self.test_noise:
            digests["test_noise"] = cache.compute_config_digest("noise", self.test_noise)
        return digests

    def get_estimator_parameters(self, data: Task, seed: int) -> dict[str, Any]:
        parameters = super().get_estimator_parameters(data, seed)
        parameters |= self.select_settings("readout", "steps")
        parameters |= {"loss": self.cost} if self.cost else {}
        parameters |= {"optimizer": self._build_optimizer(), "mitigation": self.mitigation_name}
        if not self._is_exact:
            parameters |= {"shots": DEFAULT_SHOTS, "budget": self.budget}
        if not is_classification(data):
            if self.readout is not None:
                raise ValueError(f"readout = {self.readout!r} requires the classes of one space.")
        elif self.references is not None:
            parameters["references"] = self.references * len(set(data.labels_a))
        return parameters

    def check_feasibility(self) -> None:
        pipeline, is_remote = self.create_pipeline(0), self.is_remote
        similarity, shots = pipeline.similarity, self._executor_shots
        self.check_circuit(similarity, shots, is_remote=is_remote)
        self.test_config.check_circuit(similarity, self.test_shots, is_remote=is_remote)
        executor = self.create_executor(
            self.compile_model(similarity), self.create_simulator(), shots
        )
        pipeline.estimate_usage(executor, **self._get_training_options())

    def estimate_usage(self, context: TaskContext) -> Usage:
        pipeline = self.create_pipeline(context.seed)
        similarity, shots = pipeline.similarity, self._executor_shots
        executor = self.create_dry_run_executor(context, similarity, Purpose.TRAINING, shots)
        shape = self.select_holdout(pipeline, context.seed).get_shape(pipeline.estimator)
        test_usage = self.test_config.estimate_pair_usage(
            context, similarity, Purpose.TEST, self.test_shots, shape
        )
        # The untrained control of a trainable model is scored too.
        test_usage *= 1 + pipeline.is_trainable
        return pipeline.estimate_usage(executor, **self._get_training_options()) + test_usage

    def run(self, context: TaskContext) -> Measures:
        pipeline = self.create_pipeline(context.seed)
        return self.score_models(context, pipeline, self.train_model(context, pipeline))

    def select_holdout(self, pipeline: Pipeline, seed: int) -> HoldoutSet:
        references = self.references or PAPER_TRAIN_DEFAULTS["references"]
        is_wide = pipeline.similarity.qubits > _MAX_NARROW_QUBITS
        return HoldoutSet(
            pipeline.data,
            seed,
            max_rows=self.test_rows,
            references_per_class=references,
            is_costly=is_wide and not self.is_noiseless_simulation,
        )

    def train_model(self, context: TaskContext, pipeline: Pipeline) -> TrainingResult:
        similarity, batch_seed = pipeline.similarity, context.derive_seed(Purpose.BATCHES)
        shots = self._executor_shots
        with self.open_executor(context, similarity, Purpose.TRAINING, shots) as executor:
            return pipeline.train(executor, batch_seed, **self._get_training_options())

    def score_models(
        self, context: TaskContext, pipeline: Pipeline, result: TrainingResult
    ) -> dict[str, Any]:
        holdout, config = self.select_holdout(pipeline, context.seed), self.test_config
        similarity = pipeline.similarity
        models = {"": result.model} | ({"untrained_": result.control} if result.control else {})
        measures: dict[str, Any] = {}
        with config.open_executor(context, similarity, Purpose.TEST, self.test_shots) as executor:
            for prefix, model in models.items():
                measures[f"{prefix}accuracy"] = holdout.compute_accuracy(executor, *model)
        noiseless_executor = Executor(similarity, BatchSimulator(threads=context.thread_count))
        measures["noiseless_accuracy"] = holdout.compute_accuracy(noiseless_executor, *result.model)
        measures["classical_accuracy"] = holdout.compute_classical_accuracy()
        # Hardware has no exact loss, and a simulated one must not be reported in its place.
        if not config.is_hardware:
            compute_loss = functools.partial(
                exact_loss,
                config.compile_model(similarity),
                pairs=holdout.loss_pairs,
                sampler=config.create_simulator(context.thread_count),
                loss=self.reported_cost,
            )
            measures |= {f"{prefix}loss": compute_loss(models[prefix].weights) for prefix in models}
        if estimator := result.model.estimator:
            measures |= {"qubits_used": similarity.qubits, "spread_used": estimator.spread_}
        usage = result.fit.usage if result.fit else Usage()
        return measures | {
            "measured_loss": result.fit and result.fit.loss and float(result.fit.loss.value),
            "shots_used": usage.shots,
            "circuits_used": usage.circuits,
            "device_seconds_used": usage.device_seconds,
            "weights": result.model.weights,
        }

    @property
    def _is_exact(self) -> bool:
        return self.shots == "exact" or self.optimizer == "lbfgs"

    @property
    def _executor_shots(self) -> int | str:
        """The shots per similarity of an estimator's readout. `train` has its own `shots`."""
        return "exact" if self._is_exact else DEFAULT_SHOTS

    def _get_training_options(self) -> dict[str, Any]:
        """Returns the arguments of `train` that are not parameters of an estimator."""
        options: dict[str, Any] = {
            "shots": None if self.shots == "exact" else self.shots,
            "device_seconds": self.device_seconds,
        }
        if self.pipeline == "paper":
            optimizer = self._build_optimizer()
            limits = {"budget": self.budget, "steps": self.steps}
            return options | limits | {"optimizer": optimizer, "loss": self.cost}
        if self.shots == "auto":
            del options["shots"]
        # The estimator's default budget must not limit a training by device time.
        return options | ({"budget": None} if self.device_seconds and not self.budget else {})

    def _build_optimizer(self) -> Optimizer | None:
        if self.optimizer is None:
            return None
        return _build_optimizer(self.optimizer, tuple(self.options.items()))


@cache.cache_per_study
def _build_optimizer(name: str, options: tuple[tuple[str, Any], ...]) -> Optimizer:
    """Returns the optimizer `name` with `options`. The string "none" means None."""
    default_optimizer = OPTIMIZERS[name]
    settings = dataclasses.asdict(default_optimizer)  # type: ignore[call-overload]
    for option, value in options:
        check_choice(f"option of {name}", option, settings)
        settings[option] = None if value == "none" else value
    try:
        return pydantic.TypeAdapter(type(default_optimizer)).validate_python(settings)
    except pydantic.ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, ["options", *detail["loc"][:1]]))
        raise ValueError(f"{key}: {detail['msg']}") from None
