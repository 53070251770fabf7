import dataclasses
import io
import sys

import cirq
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler
from gqsim_cirq.training.optimizers import OPTIMIZERS
from gqsim_cirq.training.session import estimate_training_usage

SHOT_OPTIMIZERS = [name for name in OPTIMIZERS if name != "lbfgs"]
TASK = gq.make_task("blobs", 500, qubits=2)
MODEL = gq.similarity_for(TASK, layers=1)


def minimize_with_powell(objective, weights):
    return optimize.minimize(objective, weights, method="Powell", options={"xtol": 1e-12}).x


@pytest.mark.parametrize("limit", [{"budget": 40_001}, {"device_seconds": 70.0}])
@pytest.mark.parametrize("optimizer", [*SHOT_OPTIMIZERS, minimize_with_powell])
def test_train_usage_matches_sampler_and_stays_within_budget(optimizer, limit):
    sampler = UsageTrackingSampler(gq.BatchSimulator(seed=0))
    options = {"optimizer": optimizer, "shots": 100, "validation": TASK.test_pairs, **limit}
    fit = gq.train(MODEL, TASK.pairs, sampler=sampler, seed=0, **options)
    counts = dataclasses.astuple(fit.usage)
    assert counts == pytest.approx(dataclasses.astuple(sampler.usage))
    assert fit.shots <= limit.get("budget", np.inf)
    assert fit.usage.device_seconds <= limit.get("device_seconds", np.inf)
    upper_bounds = dataclasses.astuple(estimate_training_usage(MODEL, TASK.pairs, **options))
    assert (np.subtract(counts, upper_bounds) <= 1e-9).all()


@pytest.mark.parametrize("seed", range(25))
def test_train_keeps_random_budget_or_rejects_it_before_first_shot(seed):
    rng = np.random.default_rng(seed)
    budget, seconds = int(10 ** rng.uniform(1.5, 4.5)), 10 ** rng.uniform(0.5, 3)
    sampler = UsageTrackingSampler(gq.BatchSimulator(seed=0))
    optimizer = SHOT_OPTIMIZERS[seed % len(SHOT_OPTIMIZERS)]
    options = {"budget": budget, "device_seconds": seconds, "optimizer": optimizer}
    try:
        fit = gq.train(MODEL, TASK.pairs, sampler=sampler, seed=seed, **options)
    except ValueError as error:
        assert "budget is too small" in str(error)  # noqa: PT017
        assert sampler.usage.shots == 0
    else:
        assert 0 < fit.shots <= budget
        assert fit.usage.device_seconds <= seconds


def test_train_counts_mitigation_in_budget(willow, willow_noise):
    sampler = UsageTrackingSampler(gq.BatchSimulator(willow_noise, seed=0))
    options = {"budget": 60_000, "optimizer": "gauss-newton", "mitigation": "readout"}
    fit = gq.train(gq.compile_for(MODEL, willow), TASK.pairs, sampler=sampler, seed=0, **options)
    assert fit.shots == sampler.usage.shots <= 60_000
    assert fit.usage.calls == 2 * len(fit.history)


def test_train_on_exact_values_mitigates_final_loss(willow):
    noise = gq.Noise(readout={"zero_as_one": 0.2, "one_as_zero": 0.2}).model(willow)
    pairs = gq.Pairs.from_labels(TASK.xa[:6], np.arange(6) % 2)
    model, sampler = gq.compile_for(MODEL, willow), gq.BatchSimulator(noise)
    fit = gq.train(model, pairs, sampler=sampler, shots=None, steps=1, mitigation="readout", seed=0)
    assert fit.loss.value == pytest.approx(gq.exact_loss(MODEL, fit.weights, pairs))


@pytest.mark.parametrize(
    ("optimizer", "calls"),
    [("cobyla", 3), ("subspace-gradient", 2), ("gauss-newton", 1), ("adam", 1)],
)
def test_train_batches_independent_circuits_into_one_call(optimizer, calls):
    fit = gq.train(MODEL, TASK.pairs, budget=5000, optimizer=optimizer, seed=0)
    assert set(fit.history["calls"].diff()[1:]) == {calls}


@pytest.mark.parametrize("optimizer", ["cobyla", "paper", minimize_with_powell])
def test_train_over_max_shots_is_rejected_before_first_shot(optimizer, tmp_path):
    sampler = UsageTrackingSampler(gq.BatchSimulator(seed=0), max_shots=10_000)
    options = {"budget": 20_000, "shots": 4, "optimizer": optimizer}
    with pytest.raises(ValueError, match="max_shots=10,000"):
        gq.train(MODEL, TASK.pairs, sampler=sampler, checkpoint=tmp_path / "run", **options)
    assert sampler.usage.shots == 0
    assert not list(tmp_path.iterdir())


def test_train_dry_run_matches_actual_usage_and_writes_no_checkpoint(tmp_path):
    dry_run, options = gq.DryRun(), {"budget": 1000, "optimizer": "spsa", "seed": 0}
    gq.train(MODEL, TASK.pairs, sampler=dry_run, checkpoint=tmp_path / "run", **options)
    assert dry_run.most.shots == gq.train(MODEL, TASK.pairs, **options).shots > 900
    assert not list(tmp_path.iterdir())


def test_train_runs_on_any_cirq_sampler():
    sampler = cirq.Simulator(seed=0)
    fit = gq.train(MODEL, TASK.pairs, sampler=sampler, budget=6000, shots=50, seed=0)
    lower, upper = fit.loss.interval(0.999)
    assert lower < gq.exact_loss(MODEL, fit.weights, TASK.pairs) < upper
    assert (fit.weights != fit.initial_weights).any()


@pytest.mark.parametrize("optimizer", SHOT_OPTIMIZERS)
def test_train_repeats_with_seed_of_fit(optimizer):
    options = {"budget": 3000, "shots": 4, "optimizer": optimizer}
    first, other = (gq.train(MODEL, TASK.pairs, **options) for _ in range(2))
    repeated = gq.train(MODEL, TASK.pairs, seed=first.seed, **options)
    assert (first.path == repeated.path).all()
    assert first.loss == repeated.loss
    assert (first.weights != other.weights).any()
    assert (first.initial_weights == MODEL.initial_weights(first.seed)).all()


def test_train_keeps_last_reported_weights_of_user_optimizer():
    def increment_weights(objective, weights):
        while True:
            weights = weights + 1
            objective.report(weights, objective(weights))

    fit = gq.train(MODEL, TASK.pairs, budget=35_000, shots=100, optimizer=increment_weights, seed=0)
    np.testing.assert_allclose(fit.weights, fit.initial_weights + 4)


def test_train_propagates_keyboard_interrupt_with_last_weights():
    def interrupt_after_one_step(objective, weights):
        objective.report(weights + 1, objective.losses(weights, objective.batch(10))[0])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as interrupt:
        gq.train(MODEL, TASK.pairs, budget=1000, optimizer=interrupt_after_one_step, seed=0)
    fit = interrupt.value.fit
    assert (fit.weights == fit.initial_weights + 1).all()
    assert (fit.interrupted, fit.shots) == (True, 40)


def test_train_scores_validation_from_first_to_last_step_and_fit_plots_it():
    validation = gq.Pairs.from_labels(TASK.test_xa[:20], TASK.test_labels_a[:20])
    fit = gq.train(MODEL, TASK.pairs, shots=None, optimizer="adam", validation=validation, seed=0)
    rows = fit.history.dropna(subset="validation_loss")
    assert rows["step"].tolist() == list(range(0, 201, 20))
    batch = validation.to_batch()
    xa, xb = validation.xa[batch.rows], validation.xb[batch.columns]
    for step in (0, 200):
        values = gq.estimate(MODEL, fit.path[step], xa, xb).value
        accuracy = (np.mean(values[batch.y == 1] > 0.5) + np.mean(values[batch.y == 0] <= 0.5)) / 2
        expected_loss = gq.exact_loss(MODEL, fit.path[step], validation)
        assert rows["validation_accuracy"][step] == pytest.approx(accuracy)
        assert rows["validation_loss"][step] == pytest.approx(expected_loss)
    assert rows["validation_accuracy"][200] > rows["validation_accuracy"][0] + 0.03
    lines = fit.plot(ax=Figure().subplots()).lines
    np.testing.assert_array_equal(lines[1].get_ydata(), rows["validation_loss"])


@pytest.mark.parametrize(("is_terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_train_shows_progress_bar_only_on_terminal(is_terminal, progress, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    gq.train(MODEL, TASK.pairs, budget=500, progress=progress)
    assert ("Training" in stderr.getvalue()) == (is_terminal and progress)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "requires a limit"),
        ({"budget": 10}, r"too small \(budget=10\)"),
        ({"budget": -1}, "budget must be at least 1"),
        ({"device_seconds": float("nan")}, "device_seconds must be a positive number"),
        ({"budget": 5000, "optimizer": "paper"}, "one step"),
        ({"budget": 10**13, "shots": 2}, "limit is 1,000,000"),
        ({"budget": 1000, "shots": 1}, "shots must be at least 2"),
        ({"budget": 1000, "shots": None}, "budget=1,000 does not apply"),
        ({"shots": 10, "optimizer": "lbfgs"}, "shots=10 does not apply"),
        ({"budget": 1000, "optimizer": "Cobyla"}, "Did you mean 'cobyla'"),
        ({"budget": 1000, "loss": "square"}, "Did you mean 'squared'"),
        ({"budget": 1000, "initial_weights": [1, 2]}, "3 weights"),
        ({"budget": 1000, "validation": gq.Pairs([0], [0], [1])}, "validation has 1 features"),
        ({"shots": None, "sampler": cirq.Simulator()}, "samples"),
    ],
)
def test_train_rejects_invalid_values(options, message):
    with pytest.raises(ValueError, match=message):
        gq.train(MODEL, TASK.pairs, **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("device_seconds", "60"),
        ("steps", 2.5),
        ("validation", [1]),
        ("optimizer", gq.optimizers.Adam),
    ],
)
def test_train_rejects_invalid_types(name, value):
    with pytest.raises(TypeError, match=name):
        gq.train(MODEL, TASK.pairs, budget=1000, **{name: value})


def test_train_without_seed_replays_its_recording(tmp_path):
    samplers, fits = [CountingSampler(), CountingSampler()], []
    for sampler in samplers:
        with gq.Backend(sampler, record=tmp_path).open() as session:
            fits.append(gq.train(MODEL, TASK.pairs, sampler=session.sampler, budget=400, steps=2))
    assert [sampler.shots for sampler in samplers] == [fits[0].shots, 0]
    assert (fits[0].path == fits[1].path).all()
