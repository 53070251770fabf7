import json
import shutil
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq

VERSION_1_RECORDING = Path(__file__).parent / "recording_v1"
QUBITS = cirq.GridQubit.rect(1, 2)
VERSION_1_CIRCUIT = cirq.Circuit(
    cirq.X(QUBITS[0]) ** sympy.Symbol("t"), cirq.measure(*QUBITS, key="m")
)


def test_recording_counts_does_not_pool_calibrations(estimate_pairs):
    sampler = gq.RecordingSampler(CountingSampler(), "r")
    estimate_pairs(sampler)
    estimate_pairs(sampler)
    assert gq.Recording("r").counts()["shots"].tolist() == [400] * 6
    old_paths = set(Path("r/results").iterdir())
    last = estimate_pairs(sampler)
    (path,) = set(Path("r/results").iterdir()) - old_paths
    with np.load(path) as archive:
        arrays = dict(archive)
    metadata = json.loads(arrays["about"].tobytes()) | {"calibration": "2"}
    np.savez(path, **arrays | {"about": np.frombuffer(json.dumps(metadata).encode(), np.uint8)})
    recording = gq.Recording("r")
    assert recording.jobs()["calibration"].tolist() == ["", "", "2"]
    with pytest.raises(ValueError, match="spans the calibrations"):
        recording.counts()
    counts = recording.counts(calibration="2")["counts"]
    assert [row.get("000", 0) for row in counts] == last.successes.tolist()


@pytest.mark.parametrize(
    "corrupt", [lambda b: b[:-40], lambda b: b"", lambda b: b.replace(b"cal", b"cat")]
)
def test_store_names_damaged_result_and_refetches_it_after_deletion(
    emulator, estimate_pairs, corrupt
):
    expected = estimate_pairs(gq.RecordingSampler(emulator.make_sampler(), "r"))
    (path,), jobs = Path("r/results").iterdir(), gq.Recording("r").jobs()
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        estimate_pairs(gq.RecordingSampler(emulator.make_sampler(), "r"))
    path.unlink()
    result = estimate_pairs(gq.RecordingSampler(emulator.make_sampler(), "r"))
    assert result.value.tolist() == expected.value.tolist()
    assert len(emulator.executed_jobs) == 1
    assert gq.Recording("r").jobs().equals(jobs)


@pytest.mark.parametrize(
    ("pattern", "content"),
    [
        ("recording.json", "[]"),
        ("device.json", "{}"),
        ("jobs/*.json", ""),
        ("sweeps/*.json", "{}"),
        ("compiled/*.json", "{}"),
    ],
)
def test_store_names_damaged_json_file(emulator, estimate_pairs, model, pattern, content):
    def run_session():
        with gq.Backend(emulator.make_sampler(), record="r").open() as session:
            session.compile(model.similarity)
            estimate_pairs(session.sampler)

    run_session()
    shutil.rmtree("r/results")
    (path,) = Path("r").glob(pattern)
    path.write_text(content)
    with pytest.raises(ValueError, match=f"{path.name} is (damaged|not a gqsim-recording)"):
        run_session()


def test_store_reads_and_replays_version_1():
    recording = gq.Recording(VERSION_1_RECORDING)
    (record,) = recording
    assert recording.circuit(record.circuit) == VERSION_1_CIRCUIT
    assert (record.qubits, record.angles.tolist()) == ({"m": ["q(0, 0)", "q(0, 1)"]}, [[0], [1]])
    assert recording.counts()["counts"].tolist() == [{"00": 5}, {"10": 5}]
    for values in ([0, 1], [1e-16, 1 - 1e-16]):
        sampler = gq.RecordingSampler(None, VERSION_1_RECORDING)
        results = sampler.run_sweep(VERSION_1_CIRCUIT, cirq.Points("t", values), 5)
        assert [result.histogram(key="m") for result in results] == [{0: 5}, {2: 5}]


def test_store_fetches_version_1_job_in_flight(emulator, estimate_pairs):
    expected = estimate_pairs(gq.RecordingSampler(emulator.make_sampler(), "r"))
    shutil.rmtree("r/results")
    shutil.rmtree("r/sweeps")
    (path,) = Path("r/jobs").iterdir()
    path.write_text(json.dumps({"job_id": json.loads(path.read_text())["job_id"]}))
    sampler = gq.Backend(emulator.make_sampler(), record="r", max_circuits_per_job=2).open().sampler
    assert estimate_pairs(sampler).value.tolist() == expected.value.tolist()
    assert len(emulator.executed_jobs) == 1


def test_store_raises_version_only_when_it_adds_a_job():
    header_path = Path(shutil.copytree(VERSION_1_RECORDING, "r"), "recording.json")
    vendor = CountingSampler(source=gq.Recording("r").source)
    for shots, expected_version in [(5, 1), (6, 2)]:
        gq.RecordingSampler(vendor, "r", stop_on_divergence=False).run_sweep(
            VERSION_1_CIRCUIT, cirq.Points("t", [0, 1]), shots
        )
        assert json.loads(header_path.read_text())["version"] == expected_version


def test_store_rejects_newer_version():
    header_path = Path(shutil.copytree(VERSION_1_RECORDING, "r"), "recording.json")
    header_path.write_text(json.dumps(json.loads(header_path.read_text()) | {"version": 3}))
    with pytest.raises(ValueError, match="version 3.*Upgrade"):
        gq.Recording("r")
