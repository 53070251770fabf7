import copy
import dataclasses
import errno
import gc
import json
import pickle
import threading

import cirq
import google.auth
import numpy as np
import pytest
from cirq_google import Calibration
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError
from grpc import StatusCode
from support.fault_injection import FaultInjectingEmulator, make_error_injector

import gqsim_cirq as gq
from gqsim_cirq.backends.jobs import EngineError, JobLimits
from gqsim_cirq.backends.quantum_engine import connection
from gqsim_cirq.backends.quantum_engine.emulator_sampler import make_loopback_args, start_server
from gqsim_cirq.backends.quantum_engine.processor_spec import ProcessorSpec

JOB_RPCS = ["CreateQuantumProgram", "CreateQuantumJob", "GetQuantumJob", "GetQuantumResult"]
# The default sweep of `estimate_pairs`, 6 points of 200 shots, takes 3 such jobs.
SMALL_LIMITS = JobLimits(max_shots=400)


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(connection, "INITIAL_BACKOFF_SECONDS", 0.001)


@pytest.fixture(scope="module")
def expected_values(willow, willow_noise, estimate_pairs):
    """The result of `estimate_pairs` with `SMALL_LIMITS` and no faults."""
    with FaultInjectingEmulator(willow, willow_noise) as emulator:
        return estimate_pairs(emulator.make_sampler(limits=SMALL_LIMITS)).value.tolist()


@pytest.fixture
def assert_run_completes(emulator, estimate_pairs, expected_values):
    """Checks that a recorded run gives `expected_values`, and that no job ever ran twice."""

    def assert_run_completes(**options):
        assert estimate_pairs(make_recorder(emulator, **options)).value.tolist() == expected_values
        assert len(emulator.executed_jobs) == 3

    return assert_run_completes


@pytest.fixture
def fake_credentials(emulator, monkeypatch):
    """Replaces the default credentials, and directs the client to `emulator`."""

    def make_local_client(service_args, **options):
        assert service_args["credentials"].token == "secret-token"
        return client_class(make_loopback_args(emulator.port), **options)

    credentials, client_class = AnonymousCredentials(), connection.EngineClient
    credentials.token = "secret-token"
    monkeypatch.setattr(google.auth, "default", lambda scopes: (credentials, "my-project"))
    monkeypatch.setattr(connection, "EngineClient", make_local_client)


def make_recorder(emulator, limits=SMALL_LIMITS, **options):
    return gq.RecordingSampler(emulator.make_sampler(limits=limits, **options), "recording")


def list_selectors(emulator):
    selectors = (
        job.scheduling_config.processor_selector.device_config_selector
        for job in emulator.submitted_jobs
    )
    return [(s.config_alias, s.run_name, s.snapshot_id) for s in selectors]


def recalibrate_with_error(emulator, metric_name, target, error):
    spec = emulator.snapshots[emulator.latest_snapshot_id]
    metrics = dict(Calibration(spec.metrics))
    metrics[metric_name] = metrics[metric_name] | {target: [error]}
    emulator.add_snapshot(
        dataclasses.replace(spec, metrics=Calibration(metrics=metrics).to_proto())
    )


@pytest.mark.parametrize("rpc_name", JOB_RPCS)
@pytest.mark.parametrize("status_code", [StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED])
def test_retry_does_not_resubmit_job_after_lost_response(
    emulator, assert_run_completes, rpc_name, status_code
):
    emulator.faults[rpc_name] = make_error_injector(status_code, max_errors=4, after_handling=True)
    assert_run_completes()


def test_retry_does_not_resubmit_job_after_dropped_connection(emulator, assert_run_completes):
    def restart_server(handler, request):
        emulator.faults.clear()
        handler(request)
        emulator.server.stop(None)
        emulator.server, _ = start_server(emulator, emulator.port)
        emulator.shutdown_event.wait()

    emulator.faults["CreateQuantumJob"] = restart_server
    assert_run_completes(in_flight=1)


@pytest.mark.parametrize("rpc_name", ["CreateQuantumJob", "GetQuantumResult"])
@pytest.mark.parametrize(
    ("status_code", "message", "attempt_count"),
    [
        (StatusCode.UNAVAILABLE, "Unavailable after 9 attempts", 9),
        (StatusCode.RESOURCE_EXHAUSTED, "quota is exhausted", 9),
        (StatusCode.PERMISSION_DENIED, "account may use this project", 1),
        (StatusCode.UNIMPLEMENTED, "does not support this request", 1),
    ],
)
def test_retry_count_depends_on_status_code_and_rerun_completes(
    emulator, estimate_pairs, assert_run_completes, rpc_name, status_code, message, attempt_count
):
    emulator.faults[rpc_name] = make_error_injector(status_code)
    with pytest.raises(EngineError, match=message):
        estimate_pairs(make_recorder(emulator, in_flight=1))
    assert emulator.request_counts[rpc_name] == attempt_count
    emulator.faults.clear()
    assert_run_completes()


@pytest.mark.parametrize("rpc_name", ["GetQuantumProcessor", *JOB_RPCS[1::2]])
def test_timeout_on_unresponsive_server_and_rerun_completes(
    emulator, estimate_pairs, assert_run_completes, rpc_name
):
    emulator.faults[rpc_name] = lambda handler, request: emulator.shutdown_event.wait()
    with pytest.raises(EngineError, match="no response|did not finish"):
        estimate_pairs(make_recorder(emulator, timeout=0.4))
    emulator.faults.clear()
    assert_run_completes()


def test_timeout_leaves_job_running_and_rerun_fetches_it(
    emulator, estimate_pairs, assert_run_completes
):
    emulator.modify_results = lambda results: (emulator.shutdown_event.wait(), results)[1]
    with pytest.raises(EngineError, match="did not finish|no response"):
        estimate_pairs(make_recorder(emulator, timeout=0.5))
    emulator.shutdown_event.set()
    assert_run_completes()


def test_run_job_resubmits_failed_job_only_on_rerun(emulator, estimate_pairs, assert_run_completes):
    def raise_error(results):
        raise RuntimeError("Processor offline")

    emulator.modify_results = raise_error
    with pytest.raises(EngineError, match="failed: Processor offline. A rerun resubmits it"):
        estimate_pairs(make_recorder(emulator, in_flight=1))
    assert len(emulator.submitted_jobs) == 1
    emulator.modify_results = list
    assert_run_completes()


def test_run_job_keeps_result_with_fewer_shots(emulator, estimate_pairs):
    returned_bits = []

    def truncate_shots(results):
        returned_bits.extend(result.records["m"][:100] for result in results)
        return [
            cirq.ResultDict(params=result.params, records={"m": bits})
            for result, bits in zip(results, returned_bits, strict=True)
        ]

    emulator.modify_results = truncate_shots
    for _ in ("run", "replay"):
        estimate = estimate_pairs(make_recorder(emulator, JobLimits()))
        assert estimate.shots.tolist() == [100] * 6
        assert estimate.value.tolist() == [(bits.sum(axis=2) == 0).mean() for bits in returned_bits]


@pytest.mark.parametrize(("missing_index", "follow_up_size"), [(5, 1), (2, 4)])
def test_run_sweep_submits_missing_points_in_follow_up_job(
    emulator, estimate_pairs, willow_noise, missing_index, follow_up_size
):
    def drop_point(results):
        return results[:missing_index] + results[missing_index + (len(results) == 6) :]

    emulator.modify_results = drop_point
    estimate, replayed = (
        estimate_pairs(make_recorder(emulator, JobLimits()), shots=5000) for _ in "ab"
    )
    exact = estimate_pairs(gq.BatchSimulator(willow_noise), shots=None)
    assert (np.abs(estimate.value - exact.value) < 4 * estimate.stderr).all()
    assert replayed.value.tolist() == estimate.value.tolist()
    assert [point_count for _, point_count, _ in emulator.executed_jobs] == [5, follow_up_size]


def test_run_job_rejects_empty_result_and_rerun_completes(emulator, estimate_pairs):
    emulator.modify_results = lambda results: []
    with pytest.raises(EngineError, match="no usable shots"):
        estimate_pairs(make_recorder(emulator))
    emulator.modify_results = list
    assert estimate_pairs(make_recorder(emulator)).total_shots == 1200


@pytest.mark.parametrize("subdirectory", ["jobs", "circuits", "results"])
def test_recording_loses_no_job_on_full_disk(
    emulator, estimate_pairs, assert_run_completes, monkeypatch, tmp_path, subdirectory
):
    def fsync(descriptor):
        if any((tmp_path / "recording" / subdirectory).glob(".*.tmp")):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fsync)
        with pytest.raises(OSError, match="Cannot write to .* No space left"):
            estimate_pairs(make_recorder(emulator))
    assert not (subdirectory == "jobs" and emulator.submitted_jobs)
    assert_run_completes()


def test_recording_stores_job_id_before_submission(emulator, estimate_pairs, tmp_path):
    def check_job_id_stored(handler, request):
        paths = tmp_path.glob("recording/jobs/*.json")
        stored_ids = [json.loads(path.read_text())["job_id"] for path in paths]
        is_stored.append(request.quantum_program.name.rpartition("/")[2] in stored_ids)
        return handler(request)

    is_stored, emulator.faults["CreateQuantumProgram"] = [], check_job_id_stored
    estimate_pairs(make_recorder(emulator))
    assert is_stored == [True] * 3


def test_recordings_in_different_directories_share_no_job(emulator, estimate_pairs):
    for directory in "ab":
        estimate_pairs(gq.RecordingSampler(emulator.make_sampler(), directory))
    assert len(emulator.executed_jobs) == 2


def test_recording_submits_once_for_concurrent_identical_runs(
    emulator, estimate_pairs, expected_values
):
    def run_estimate():
        values.append(estimate_pairs(make_recorder(emulator)).value.tolist())

    values, threads = [], [threading.Thread(target=run_estimate) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert values == [expected_values] * 2
    assert len(emulator.executed_jobs) == 3


def test_in_flight_bounds_concurrent_jobs(emulator, estimate_pairs):
    def wait_until_second_job(results):
        while len(emulator.submitted_jobs) < 2 and not emulator.shutdown_event.is_set():
            emulator.shutdown_event.wait(0.01)
        pending_counts.append(
            len(emulator.submitted_jobs) - emulator.request_counts["GetQuantumResult"]
        )
        return results

    pending_counts, emulator.modify_results = [], wait_until_second_job
    estimate_pairs(make_recorder(emulator, JobLimits(max_circuits=1), in_flight=2))
    assert (len(pending_counts), max(pending_counts)) == (6, 2)


def test_run_sweep_splits_shots_of_one_point_across_jobs(emulator, estimate_pairs):
    assert estimate_pairs(make_recorder(emulator), shots=900).shots.tolist() == [900] * 6
    assert sorted(shots for _, _, shots in emulator.executed_jobs) == [100] * 6 + [400] * 12


def test_run_sweep_splits_at_documented_shot_limit(emulator, estimate_pairs):
    assert estimate_pairs(emulator.make_sampler(), shots=260_000).total_shots == 1_560_000
    assert sorted(point_count for _, point_count, _ in emulator.executed_jobs) == [1, 5]


def test_run_job_submits_leading_points_of_job_split_for_larger_limits(emulator, estimate_pairs):
    sampler = emulator.make_sampler(limits=SMALL_LIMITS)
    sampler.plan_jobs = lambda unsplit_job: [unsplit_job]
    assert estimate_pairs(sampler).shots.tolist() == [200] * 6
    assert [point_count for _, point_count, _ in emulator.executed_jobs] == [2, 2, 2]


def test_run_sweep_rejects_invalid_circuits_before_submission(emulator, model, features):
    sampler, qubit = emulator.make_sampler(), cirq.GridQubit(4, 4)
    with pytest.raises(ValueError, match="Compile"):
        gq.estimate(
            model.similarity, model.initial_weights(0), features, features, sampler=sampler, shots=5
        )
    with pytest.raises(ValueError, match="willow_pink cannot run this circuit"):
        sampler.run(cirq.Circuit(cirq.measure(cirq.GridQubit(40, 40))))
    with pytest.raises(ValueError, match="NaN"):
        sampler.run(model.circuit, dict.fromkeys(cirq.parameter_names(model.circuit), np.nan))
    with pytest.raises(ValueError, match="lasts 40,100 ns .* about 40,000 ns"):
        sampler.run(cirq.Circuit(cirq.wait(qubit, nanos=40_100), cirq.measure(qubit)))
    assert not emulator.submitted_jobs
    sampler.run(cirq.Circuit(cirq.wait(qubit, nanos=39_000), cirq.measure(qubit)))


@pytest.mark.parametrize(
    ("config", "expected_resource", "expected_alias", "expected_snapshot"),
    [
        (None, "configAutomationRuns/default/configs/default", "default", "2"),
        ("wide", "configAutomationRuns/default/configs/wide", "wide", "2"),
        ("wide@monday", "configAutomationRuns/monday/configs/wide", "wide", "2"),
        ("wide@snapshot:1", "configSnapshots/1/configs/wide", "wide", "1"),
    ],
)
def test_config_resolves_to_snapshot_that_jobs_select_and_report(
    emulator, estimate_pairs, config, expected_resource, expected_alias, expected_snapshot
):
    def log_resource(handler, request):
        resources.append(request.name)
        return handler(request)

    resources, emulator.faults["GetQuantumProcessorConfig"] = [], log_resource
    emulator.add_snapshot()
    estimate_pairs(sampler := emulator.make_sampler(config=config))
    assert resources == [f"projects/test/processors/willow_pink/{expected_resource}"]
    assert list_selectors(emulator) == [(expected_alias, "", expected_snapshot)]
    assert sampler.calibrations == [f"{expected_alias}@snapshot:{expected_snapshot}"]


@pytest.mark.parametrize(
    ("default_key", "expected_resource"),
    [
        ({}, "configAutomationRuns/default/configs/default"),
        ({"run": "nightly", "config_alias": "a"}, "configAutomationRuns/nightly/configs/a"),
        ({"snapshot_id": "1", "config_alias": "a"}, "configSnapshots/1/configs/a"),
    ],
)
def test_config_defaults_to_default_key_of_processor(emulator, default_key, expected_resource):
    def replace_default_key(handler, request):
        processor = handler(request)
        processor.default_device_config_key = default_key
        return processor

    def log_resource(handler, request):
        resources.append(request.name)
        return handler(request)

    resources = []
    emulator.faults["GetQuantumProcessor"] = replace_default_key
    emulator.faults["GetQuantumProcessorConfig"] = log_resource
    emulator.make_sampler().get_spec()
    assert resources[0].endswith(expected_resource)


@pytest.mark.parametrize(
    ("config", "message"), [("a@snapshot:9", "no configuration 'a@snapshot:9'"), ("a@", "NAME@RUN")]
)
def test_config_error_names_the_value(emulator, config, message):
    with pytest.raises(ValueError, match=message):
        emulator.make_sampler(config=config).get_spec()


def test_jobs_keep_their_snapshot_after_recalibration(emulator, estimate_pairs):
    estimate_pairs(sampler := emulator.make_sampler())
    emulator.add_snapshot()
    estimate_pairs(sampler)
    stored_spec = json.dumps(sampler.get_spec().to_json_dict())
    resumed_sampler = emulator.make_sampler()
    resumed_sampler.pin_spec(ProcessorSpec.from_json_dict(json.loads(stored_spec)))
    estimate_pairs(resumed_sampler)
    estimate_pairs(emulator.make_sampler())
    assert [snapshot_id for _, _, snapshot_id in list_selectors(emulator)] == ["1", "1", "1", "2"]


def test_spec_from_service_excludes_nan_coupler_and_rejects_negative_error(emulator, model):
    def list_couplers():
        circuit = gq.compile_for(
            model.similarity, emulator.make_sampler().get_spec().device
        ).circuit
        return {tuple(sorted(op.qubits)) for op in circuit.all_operations() if op.gate == cirq.CZ}

    coupler = min(list_couplers())
    recalibrate_with_error(emulator, "cz_inferred_gate_error_pauli", coupler, float("nan"))
    assert coupler not in list_couplers()
    recalibrate_with_error(emulator, "zero_error", coupler[:1], -0.1)
    with pytest.raises(ValueError, match="-0.1 in readout_errors"):
        list_couplers()


@pytest.mark.parametrize("make_copy", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])  # noqa: S301
def test_copy_of_emulator_sampler_outlives_original(willow, estimate_pairs, make_copy):
    estimate_pairs(sampler := gq.make_sampler("rehearsal", device=willow, seed=1))
    sampler = make_copy(sampler)
    gc.collect()
    assert estimate_pairs(sampler).total_shots == 1200


def test_backend_records_processor_without_credentials(
    emulator, fake_credentials, estimate_pairs, tmp_path
):
    with gq.Backend(processor="sycamore9").open() as session:
        estimate_pairs(session.sampler)
    assert session.device.name == "sycamore9"
    assert emulator.submitted_jobs[0].name.startswith("projects/my-project/")
    (header_path,) = tmp_path.rglob("recording.json")
    directory = header_path.parent
    assert gq.Recording(directory).source.startswith("Quantum Engine processor sycamore9")
    paths = [path for path in directory.rglob("*") if path.is_file()]
    assert not any(b"secret-token" in path.read_bytes() for path in paths)
    with pytest.raises(ValueError, match="source"):
        gq.Backend("rehearsal", record=directory).open()


def test_backend_rerun_compiles_for_and_submits_to_stored_snapshot(
    emulator, fake_credentials, model, features
):
    def compile_and_run(directory):
        with gq.Backend(processor="p", record=directory).open() as session:
            compiled = session.compile(model.similarity)
            gq.estimate(
                compiled,
                model.initial_weights(0),
                features,
                features,
                sampler=session.sampler,
                shots=1,
            )
        return compiled.placement.qubits

    emulator.faults["CreateQuantumProgram"] = make_error_injector(StatusCode.PERMISSION_DENIED)
    with pytest.raises(EngineError):
        compile_and_run("interrupted")
    emulator.faults.clear()
    qubits = compile_and_run("before")
    recalibrate_with_error(emulator, "one_error", (qubits[0],), 0.4)
    assert qubits[0] not in compile_and_run("after")
    with pytest.warns(UserWarning, match="day"):
        assert compile_and_run("interrupted") == qubits
    assert [snapshot_id for _, _, snapshot_id in list_selectors(emulator)] == ["1", "2", "1"]


def test_backend_error_for_missing_credentials_names_login_command(monkeypatch):
    def raise_error(scopes):
        raise DefaultCredentialsError("not found")

    monkeypatch.setattr(google.auth, "default", raise_error)
    with pytest.raises(EngineError, match="gcloud auth application-default login"):
        gq.Backend(processor="p").open()
