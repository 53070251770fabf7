"""The metric-learning tutorial: a linear layer and a two-qubit circuit that separate classes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from gqsim_cirq._utils.plotting import COLOURS, CONTROL_COLOUR, create_figure, escape_mathtext
from gqsim_cirq.datasets.labels import draw_ranks_in_class
from gqsim_cirq.datasets.preprocessing import Preprocessor
from gqsim_cirq.embeddings import HybridEmbedding, QAOAEmbedding
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.estimators.readouts import compute_class_means, get_true_and_best_other_scores
from gqsim_cirq.paper.claims import Claim
from gqsim_cirq.paper.feature_files import TutorialData
from gqsim_cirq.paper.figure import FigureDefinition, FigureSettings
from gqsim_cirq.similarity import Similarity
from gqsim_cirq.training.fit import Fit
from gqsim_cirq.training.optimizers import RMSProp
from gqsim_cirq.training.pairs import Pairs
from gqsim_cirq.training.train import train

STEP_COUNT = 1500
LEARNING_RATE = 0.01
# A layer with more inputs than there are training rows overfits.
MAX_COMPONENTS = 16
_GRAM_ROWS_PER_CLASS = 10
_MARKERS = "osD^vPX*<>"
_MAX_LABEL_LENGTH = 16


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The outputs of a model at one set of weights.

    Attributes:
        gram_matrix: The similarities among a few test rows of each class.
        contrast: Its mean within classes, without the diagonal, minus its mean between classes.
        layer_outputs: The linear layer's output for each training row.
        true_class_scores: Each test row's mean similarity to its class.
        best_other_scores: Each test row's highest mean similarity to another class.
    """

    gram_matrix: np.ndarray
    contrast: float
    layer_outputs: np.ndarray
    true_class_scores: np.ndarray
    best_other_scores: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.true_class_scores > self.best_other_scores))

    @property
    def period_count(self) -> float:
        """The largest range of a layer output, in periods of the circuit."""
        return np.ptp(self.layer_outputs, axis=0).max() / (2 * np.pi)


@dataclasses.dataclass(frozen=True)
class TutorialResult:
    """The model `before` and `after` training on principal components, and on `raw` features."""

    data: TutorialData
    gram_labels: np.ndarray
    before: Evaluation
    after: Evaluation
    raw: Evaluation
    claims: list[Claim]


def compute_figure(settings: FigureSettings, data: TutorialData) -> TutorialResult:
    labels, test_labels = data.train.get_label_array(), data.test.get_label_array()
    preprocessor = Preprocessor.fit(data.train.table, features=MAX_COMPONENTS)
    reduced_x, raw_x = (
        (convert(data.train.table), convert(data.test.table))
        for convert in (preprocessor.transform, preprocessor.encode)
    )
    rng = np.random.default_rng(settings.seed)
    gram_indices = np.flatnonzero(draw_ranks_in_class(test_labels, rng) < _GRAM_ROWS_PER_CLASS)
    gram_indices = gram_indices[np.argsort(test_labels[gram_indices], kind="stable")]
    gram_labels = test_labels[gram_indices]
    is_reference = draw_ranks_in_class(labels, rng) < settings.choose_size(1000, 10)

    def evaluate_weights(
        executor: Executor, weights: np.ndarray, x: np.ndarray, test_x: np.ndarray
    ) -> Evaluation:
        gram_x = test_x[gram_indices]
        gram_matrix = executor.estimate_matrix(weights, gram_x, gram_x).value
        matrix = executor.estimate_matrix(weights, test_x, x[is_reference]).value
        _, class_scores = compute_class_means(matrix, labels[is_reference])
        return Evaluation(
            gram_matrix,
            _compute_contrast(gram_matrix, gram_labels),
            executor.model.similarity.sides[0].encode(weights[np.newaxis], x),
            *get_true_and_best_other_scores(class_scores, test_labels),
        )

    executor, fit = train_hybrid(settings, reduced_x[0], labels)
    before = evaluate_weights(executor, fit.initial_weights, *reduced_x)
    after = evaluate_weights(executor, fit.weights, *reduced_x)
    executor, fit = train_hybrid(settings, raw_x[0], labels)
    raw = evaluate_weights(executor, fit.weights, *raw_x)
    scaled_x, scaled_test_x = ((x - preprocessor.center) / preprocessor.scale for x in raw_x)
    classical_model = LogisticRegression(max_iter=1000).fit(scaled_x, labels)
    claims = _evaluate_claims(before, after, raw, classical_model.score(scaled_test_x, test_labels))
    return TutorialResult(data, gram_labels, before, after, raw, claims)


def train_hybrid(
    settings: FigureSettings, x: np.ndarray, labels: np.ndarray
) -> tuple[Executor, Fit]:
    """Trains as the tutorial does. With shots, the budget determines the steps and shots."""
    embedding = HybridEmbedding(QAOAEmbedding(qubits=2, layers=4), x.shape[1], bias=False)
    executor = settings.create_executor(Similarity(embedding, method="swap"))
    options: dict[str, Any] = (
        {"shots": None, "steps": STEP_COUNT, "optimizer": RMSProp(learning_rate=LEARNING_RATE)}
        if settings.shots is None
        else {"budget": settings.budget, "optimizer": "rmsprop"}
    )
    rng = np.random.default_rng(settings.seed)
    fit = train(
        executor.model,
        Pairs.from_labels(x, labels),
        sampler=executor.sampler,
        mitigation=executor.mitigation,
        loss="hilbert-schmidt",
        initial_weights=rng.normal(0, 0.1, executor.model.num_weights),
        seed=settings.seed,
        **options,
    )
    return executor, fit


def plot_figure(result: TutorialResult) -> Figure:
    figure, all_axes = create_figure(3, 3, panel_size=(3.2, 2.9))
    evaluations = {
        "Before training": result.before,
        "After training": result.after,
        "After training on raw features": result.raw,
    }
    labels, test_labels = result.data.train.get_label_array(), result.data.test.get_label_array()
    class_names = [escape_mathtext(str(name)[:_MAX_LABEL_LENGTH]) for name in result.data.classes]
    gram_classes = np.unique(result.gram_labels)
    tick_positions = [np.flatnonzero(result.gram_labels == code).mean() for code in gram_classes]
    for (title, evaluation), (gram_axes, layer_axes, score_axes) in zip(
        evaluations.items(), all_axes.reshape(3, 3).T, strict=True
    ):
        heatmap = gram_axes.imshow(evaluation.gram_matrix, vmin=0, vmax=1)
        gram_axes.set(title=title, xlabel="Held-out rows, by class")
        for set_ticks in (gram_axes.set_xticks, gram_axes.set_yticks):
            set_ticks(tick_positions, np.take(class_names, gram_classes))
        scores = np.column_stack([evaluation.best_other_scores, evaluation.true_class_scores])
        handles = []
        for code in range(len(class_names)):
            colour = COLOURS[code % len(COLOURS)]
            style = {"s": 9, "alpha": 0.7, "color": colour, "marker": _MARKERS[code]}
            handles.append(layer_axes.scatter(*evaluation.layer_outputs[labels == code].T, **style))
            score_axes.scatter(*scores[test_labels == code].T, **style)
        layer_axes.set(xlabel="Intermediate feature 1")
        score_axes.axline((0.5, 0.5), slope=1, color=CONTROL_COLOUR, linewidth=0.8)
        score_axes.set(xlabel="Similarity to the nearest other class")
        score_axes.set_title(f"Held-out accuracy {evaluation.accuracy:.3f}", fontsize=10)
    all_axes[3].set(ylabel="Intermediate feature 2")
    all_axes[6].set(ylabel="Similarity to its own class")
    figure.colorbar(heatmap, ax=all_axes[2], label="Similarity")
    figure.legend(
        handles, class_names, loc="outside lower center", ncols=5, frameon=False, markerscale=2
    )
    return figure


def _compute_contrast(gram_matrix: np.ndarray, labels: np.ndarray) -> float:
    is_same_class = np.equal.outer(labels, labels)
    within = gram_matrix[is_same_class & ~np.eye(len(labels), dtype=bool)]
    between = gram_matrix[~is_same_class]
    return within.mean() - between.mean() if len(within) and len(between) else np.nan


def _evaluate_claims(
    before: Evaluation, after: Evaluation, raw: Evaluation, classical_accuracy: float
) -> list[Claim]:
    evaluations = {f"on {MAX_COMPONENTS} principal components": after, "on the raw features": raw}

    def evaluate_claim(
        statement: str, evidence: str, predicate: Callable[[Evaluation], bool]
    ) -> Claim:
        cases = {condition: bool(predicate(value)) for condition, value in evaluations.items()}
        return Claim.from_cases(statement, evidence, cases)

    return [
        evaluate_claim(
            "After training, the Gram matrix separates the classes.",
            "On held-out rows, the mean within classes exceeds that between them by "
            f"{after.contrast:.2f} (untrained {before.contrast:.2f}, raw features "
            f"{raw.contrast:.2f}).",
            lambda evaluation: evaluation.contrast > 0.25,
        ),
        evaluate_claim(
            "The linear layer learns to spread the features over several periods of the circuit.",
            f"They span {after.period_count:.1f} periods, and {raw.period_count:.1f} from the raw "
            "features.",
            lambda evaluation: evaluation.period_count > 2,
        ),
        evaluate_claim(
            "The fidelity classifier predicts the class of a new row.",
            f"Held-out accuracy is {after.accuracy:.3f} on {len(after.true_class_scores):,} rows "
            f"(untrained {before.accuracy:.3f}, raw features {raw.accuracy:.3f}, logistic "
            f"regression {classical_accuracy:.3f}).",
            lambda evaluation: evaluation.accuracy >= classical_accuracy - 0.05,
        ),
    ]


def _describe_data(result: TutorialResult) -> list[str]:
    data = result.data
    return [
        f"The data is {data.description}: {len(data.train):,} training and {len(data.test):,} "
        f"held-out rows of {data.train.table.shape[1]:,} columns."
    ]


FIGURE = FigureDefinition(
    title="A hybrid embedding for metric learning",
    caption="A linear layer feeds 2 qubits and 4 layers, compared by the SWAP test and trained by "
    "RMSProp on the Hilbert-Schmidt loss. In the first two columns the layer acts on at most "
    f"{MAX_COMPONENTS} principal components; in the third on the raw features, as in the tutorial. "
    "The rows show the Gram matrix, the layer's output for the training rows, and the fidelity "
    "classifier, which is correct above the line.",
    compute=compute_figure,
    plot=plot_figure,
    get_warnings=lambda result: list(result.data.notes),
    describe_source=_describe_data,
)
