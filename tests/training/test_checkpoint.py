import json
import signal
import subprocess
import sys
from pathlib import Path

import cirq
import filelock
import numpy as np
import pytest
from scipy import optimize
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler
from gqsim_cirq.estimation.executor import Executor
from gqsim_cirq.training.fit import TrainingInterrupted
from gqsim_cirq.training.optimizers import OPTIMIZERS, Adam, Cobyla, get_optimizer_identity

MODEL = gq.Similarity(gq.QAOAEmbedding(2, 1))
FEATURES = np.array([[0, 0.5], [0.25, 0], [1, 2], [1.5, 1.5]])
LABELS = [0, 0, 1, 1]
PAIRS = gq.Pairs.from_labels(FEATURES, LABELS)
# This file has no fingerprints, like every checkpoint of release 0.3.0.
SAMPLE_PATH = Path(__file__).with_name("checkpoint_v1.jsonl")
SAMPLE_OPTIONS = {"budget": 150, "steps": 3, "optimizer": "spsa"}


def run_training(path=None, model=MODEL, pairs=PAIRS, **options):
    defaults = {"budget": 3000, "shots": 4, "seed": 1, "sampler": gq.BatchSimulator(seed=2)}
    return gq.train(model, pairs, checkpoint=path, **defaults | options)


def inject_error(monkeypatch, call_index, error):
    estimate_pairs, call_indices = Executor.estimate_pairs, iter(range(10**6))

    def estimate_or_raise(*args):
        if next(call_indices) == call_index:
            raise error
        return estimate_pairs(*args)

    monkeypatch.setattr(Executor, "estimate_pairs", estimate_or_raise)


def create_tracking_sampler():
    return UsageTrackingSampler(gq.BatchSimulator(seed=2))


def create_model(feature_scale=1.0, exponent=0.5):
    def build_circuit(q, x, w):
        yield cirq.rx(feature_scale * x[0])(q[0]), cirq.ry(x[1] + w[0])(q[1])
        yield cirq.CZ(*q) ** exponent, cirq.rx(w[1])(q[0])

    return gq.Similarity(gq.Embedding(build_circuit, qubits=2, features=2, weights=2), m=1)


def test_get_optimizer_identity_matches_release_0_3_0():
    assert {name: get_optimizer_identity(value) for name, value in OPTIMIZERS.items()} == {
        "cobyla": (
            "PowellCobyla(axes=16, batch=None, radius=1.0, step=1.0, iterations=2, fresh=True)"
        ),
        "subspace-gradient": "Cobyla(axes=16, batch=None, radius=1.0, step=1.0)",
        "paper": "Paper(batch=80, fresh=True, evaluations=1000)",
        "spsa": "SPSA(batch=None, radius=1.0, step=1.0)",
        "adam": "Adam(batch=None, learning_rate=None)",
        "rmsprop": "RMSProp(batch=None, learning_rate=None)",
        "gauss-newton": "GaussNewton(batch=None, radius=1.0, step=1.0, damping=0.9)",
        "lbfgs": "LBFGS(batch=10000)",
    }
    assert get_optimizer_identity(Adam(batch=4.0, learning_rate=1)) == (
        "Adam(batch=4, learning_rate=1)"
    )
    assert get_optimizer_identity(lambda objective, weights: None) == "own"


def test_checkpoint_header_keeps_the_values_of_release_0_3_0(tmp_path):
    run_training(tmp_path / "run", **SAMPLE_OPTIONS)
    header, expected = (
        json.loads(path.read_text().splitlines()[0]) for path in (tmp_path / "run", SAMPLE_PATH)
    )
    assert {key: header[key] for key in expected} == expected
    assert cirq.read_json(json_text=json.dumps(header["circuit"])) == MODEL.circuit


def test_checkpoint_of_release_0_3_0_resumes_without_repeating_shots(tmp_path):
    path, sampler = tmp_path / "run", create_tracking_sampler()
    expected_weights = [2.803146, 5.559216, 0.493058]
    np.testing.assert_allclose(gq.checkpoint_weights(SAMPLE_PATH), expected_weights, atol=1e-6)
    path.write_text("".join(SAMPLE_PATH.read_text().splitlines(keepends=True)[:3]))
    with pytest.raises(ValueError, match="other circuits"):
        run_training(path, pairs=gq.Pairs.from_labels(FEATURES + 1e-3, LABELS), **SAMPLE_OPTIONS)
    pairs = gq.Pairs.from_labels(np.nextafter(FEATURES, 9), LABELS)
    resumed = run_training(path, pairs=pairs, sampler=sampler, seed=None, **SAMPLE_OPTIONS)
    np.testing.assert_allclose(resumed.path, run_training(**SAMPLE_OPTIONS).path)
    assert sampler.usage.shots == resumed.shots - 32


@pytest.mark.parametrize("optimizer", ["cobyla", "paper", "gauss-newton", "spsa", "adam"])
def test_checkpoint_resumes_after_keyboard_interrupt(optimizer, tmp_path, monkeypatch):
    expected = run_training(optimizer=optimizer)
    inject_error(monkeypatch, 6, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        run_training(tmp_path / "run", optimizer=optimizer)
    partial = interrupt.value.fit
    assert partial.interrupted
    assert partial.loss is None
    assert len(partial.path) > 2
    assert (partial.path == expected.path[: len(partial.path)]).all()
    resumed = run_training(tmp_path / "run", optimizer=optimizer, seed=None)
    assert (resumed.path == expected.path).all()
    assert (resumed.loss, resumed.usage) == (expected.loss, expected.usage)
    assert (gq.checkpoint_weights(tmp_path / "run") == expected.weights).all()


def test_checkpoint_resumes_after_truncation_at_any_offset(tmp_path, rng):
    path, options = tmp_path / "run", {"optimizer": "spsa", "validation": PAIRS}
    expected, content = run_training(path, **options), path.read_bytes()
    for offset in [0, *rng.integers(content.index(b"\n") + 1, len(content), 6)]:
        path.write_bytes(content[:offset])
        assert run_training(path, **options).history.equals(expected.history)
        assert path.read_bytes() == content


def test_checkpoint_resumes_exact_training(tmp_path):
    path, options = tmp_path / "run", {"optimizer": "lbfgs", "budget": None, "shots": None}
    expected = run_training(path, **options)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    assert (run_training(path, **options).path == expected.path).all()


def test_checkpoint_repeats_no_call_on_cirq_simulator(tmp_path, monkeypatch):
    first, second = (UsageTrackingSampler(cirq.Simulator(seed=3)) for _ in range(2))
    expected = run_training(sampler=cirq.Simulator(seed=3), budget=300)
    inject_error(monkeypatch, 3, ConnectionError)
    with pytest.raises(ConnectionError):
        run_training(tmp_path / "run", sampler=first, budget=300)
    resumed = run_training(tmp_path / "run", sampler=second, budget=300)
    assert first.usage.shots + second.usage.shots == expected.shots
    assert (resumed.weights == expected.weights).all()


def test_checkpoint_resumes_after_sigkill_despite_its_lock_file(tmp_path):
    script = f"""
import os, runpy, signal
from gqsim_cirq.training.monitor import Monitor
record_step = Monitor.record_step
Monitor.record_step = lambda *args: (
    os.kill(os.getpid(), signal.SIGKILL) if args[3] > 0.5 else record_step(*args)
)
runpy.run_path({__file__!r})["run_training"]({str(tmp_path / "run")!r})
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1])
    assert process.returncode == -signal.SIGKILL
    assert (tmp_path / "run").read_text().count("\n") > 10
    assert (tmp_path / "run.lock").exists()
    assert (run_training(tmp_path / "run").path == run_training().path).all()


@pytest.mark.parametrize("optimizer", ["cobyla", "paper", "gauss-newton", "spsa", "adam"])
def test_checkpoint_replays_after_one_ulp_change_in_data_and_circuit(optimizer, tmp_path, willow):
    path, sampler = tmp_path / "run", create_tracking_sampler()
    model = gq.compile_for(create_model(), willow)
    expected = run_training(path, model, optimizer=optimizer, validation=PAIRS, budget=8000)
    model = gq.compile_for(create_model(exponent=np.nextafter(0.5, 1)), willow)
    pairs = gq.Pairs.from_labels(np.nextafter(FEATURES, 9), LABELS)
    resumed = run_training(
        path, model, pairs, optimizer=optimizer, validation=pairs, budget=8000, sampler=sampler
    )
    assert sampler.usage.shots == 0
    np.testing.assert_allclose(resumed.path, expected.path, atol=1e-9)


@pytest.mark.parametrize("stored_call_count", [20, None], ids=["interrupted", "finished"])
def test_checkpoint_repeats_no_call_when_cobyla_diverges(stored_call_count, tmp_path, monkeypatch):
    path, options = tmp_path / "run", {"optimizer": "paper", "budget": 10**5}
    expected = run_training(path, **options)
    header, *records = path.read_text().splitlines(keepends=True)
    assert len(records) > 21
    path.write_text("".join([header, *records[:stored_call_count]]))
    minimize, call_indices = optimize.minimize, iter(range(10**6))

    def minimize_with_other_tie_break(function, *args, **keywords):
        return minimize(lambda x: function(x + 0.1 * (next(call_indices) == 9)), *args, **keywords)

    monkeypatch.setattr(optimize, "minimize", minimize_with_other_tie_break)
    sampler = create_tracking_sampler()
    resumed = run_training(path, sampler=sampler, **options)
    replayed_rows = slice(stored_call_count and stored_call_count + 1)
    assert (resumed.path[replayed_rows] == expected.path[replayed_rows]).all()
    if stored_call_count is None:
        assert (sampler.usage.shots, resumed.loss) == (0, expected.loss)
    else:
        assert len(resumed.path) > stored_call_count + 4
        assert sampler.usage.shots == resumed.shots - stored_call_count * 80 * 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 2}, "differs in: seed"),
        ({"budget": 400}, "differs in: budget"),
        ({"optimizer": Cobyla(axes=4)}, "differs in: optimizer"),
        ({"sampler": gq.BatchSimulator(cirq.depolarize(0.01))}, "differs in: sampler"),
        ({"initial_weights": [1, 2]}, "differs in: initial_angles"),
        ({"model": create_model(feature_scale=1.001)}, "differs in: initial_angles"),
        ({"model": create_model(exponent=0.501)}, "differs in: model"),
        ({"pairs": gq.Pairs.from_labels(FEATURES + 1e-3, LABELS)}, "differs in: pairs"),
        ({"pairs": gq.Pairs.from_labels(FEATURES, [0, 1, 0, 1])}, "differs in: pairs"),
        ({"validation": PAIRS, "budget": 3000}, "differs in: validation"),
    ],
)
def test_checkpoint_of_another_run_is_rejected_and_unchanged(changes, message, tmp_path):
    path, options = tmp_path / "run", {"model": create_model(), "budget": 300}
    run_training(path, **options)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        run_training(path, **options | changes)
    assert path.read_bytes() == content


def test_checkpoint_rejects_another_user_optimizer(tmp_path):
    run_training(tmp_path / "run", optimizer=lambda objective, w: objective.report(w, objective(w)))
    with pytest.raises(ValueError, match="other circuits"):
        run_training(tmp_path / "run", optimizer=lambda objective, w: objective(w + 1))


def test_checkpoint_with_corrupt_record_is_rejected(tmp_path, monkeypatch):
    inject_error(monkeypatch, 2, KeyboardInterrupt)
    with pytest.raises(TrainingInterrupted):
        run_training(tmp_path / "run")
    with (tmp_path / "run").open("a") as file:
        file.write("{invalid\n")
    with pytest.raises(ValueError, match="corrupt record"):
        run_training(tmp_path / "run")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("my notes\n", "not a gqsim-checkpoint file"),
        (json.dumps({"format": "gqsim-checkpoint", "version": 2}) + "\n", "version 2"),
    ],
)
def test_checkpoint_of_another_format_is_rejected_and_unchanged(content, message, tmp_path):
    (path := tmp_path / "run").write_text(content)
    with pytest.raises(ValueError, match=message):
        run_training(path)
    assert path.read_text() == content


def test_checkpoint_rejects_concurrent_run(tmp_path):
    with filelock.FileLock(tmp_path / "run.lock"), pytest.raises(ValueError, match="Another run"):
        run_training(tmp_path / "run")


def test_checkpoint_and_default_recording_resume_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    interrupted_sampler, sampler = CountingSampler(interrupt_at=4), CountingSampler()
    options = {"seed": None, "budget": 600, "optimizer": "spsa", "steps": 6}
    with pytest.raises(TrainingInterrupted), gq.Backend(interrupted_sampler).open() as session:
        run_training("run", sampler=session.sampler, **options)
    with gq.Backend(sampler).open() as session:
        fit = run_training("run", sampler=session.sampler, **options)
    assert 0 < sampler.shots == fit.shots - interrupted_sampler.shots < fit.shots


def test_checkpoint_of_subspace_gradient_is_not_resumed_by_cobyla(tmp_path):
    run_training(tmp_path / "run", steps=2, optimizer="subspace-gradient")
    with pytest.raises(ValueError, match=r'differs in: optimizer.*optimizer="subspace-gradient"'):
        run_training(tmp_path / "run", steps=2)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ({}, {"method": "local"}),
        ({}, {"max_bit_flips": 1}),
        ({"method": "projected"}, {"method": "projected", "gamma": 2.0}),
    ],
)
def test_checkpoint_rejects_another_score_of_the_same_circuit(stored, options, tmp_path):
    run_training(tmp_path / "run", gq.Similarity(MODEL.left, **stored), steps=1)
    with pytest.raises(ValueError, match="differs in: model"):
        run_training(tmp_path / "run", gq.Similarity(MODEL.left, **options), steps=1)


@pytest.mark.parametrize(
    ("method", "mitigation"), [("overlap", None), ("tomography", None), ("projected", "readout")]
)
def test_checkpoint_resumes_compiled_model_of_two_embeddings(
    method, mitigation, willow, willow_noise, tmp_path
):
    model = gq.compile_for(gq.Similarity(MODEL.left, MODEL.left, method), willow)
    samplers = [UsageTrackingSampler(gq.BatchSimulator(willow_noise, seed=0)) for _ in range(2)]
    options = {"budget": 10**6, "shots": 500, "steps": 2, "mitigation": mitigation}
    fits = [run_training(tmp_path / "run", model, sampler=s, **options) for s in samplers]
    assert [sampler.usage.shots for sampler in samplers] == [fits[0].shots, 0]
    assert (fits[0].path == fits[1].path).all()
