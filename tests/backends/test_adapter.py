import shutil
from pathlib import Path

import cirq
import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.adapter import SamplerAdapter
from gqsim_cirq.backends.tracking_samplers import UsageTrackingSampler


def test_adapter_exposes_simulator_only_where_no_wrapper_needs_the_samples():
    class SampleModifyingSimulator(gq.BatchSimulator):
        def run_sweep(self, *arguments):
            return super().run_sweep(*arguments)

    simulator, subclass = gq.BatchSimulator(), SampleModifyingSimulator()
    for sampler, expected in [
        (simulator, (simulator, simulator)),
        (UsageTrackingSampler(simulator), (simulator, simulator)),
        (subclass, (subclass, None)),
        (gq.RecordingSampler(simulator, "r"), (None, None)),
        (gq.DryRun(simulator), (None, None)),
        (cirq.Simulator(), (None, None)),
    ]:
        adapter = SamplerAdapter(sampler)
        assert (adapter.exact_simulator, adapter.plain_simulator) == expected


def test_adapter_finds_capabilities_through_wrappers(emulator, willow, willow_noise):
    simulator = gq.BatchSimulator(willow_noise)
    adapter = SamplerAdapter(gq.DryRun(gq.RecordingSampler(simulator, "a")))
    assert (adapter.noise, adapter.device, adapter.is_dry_run) == (willow_noise, willow, True)
    assert adapter.bit_generators == [simulator.rng.bit_generator]
    assert not adapter.needs_native_circuits
    adapter = SamplerAdapter(gq.RecordingSampler(engine := emulator.make_sampler(), "b"))
    assert adapter.needs_native_circuits
    assert adapter.job_limits == engine.limits


def test_adapter_rejects_sampler_name():
    with pytest.raises(TypeError, match="sampler must be a cirq.Sampler, not 'qsim'"):
        SamplerAdapter("qsim")


def test_resolve_seed_repeats_in_rerun_and_differs_between_calls():
    def resolve_seeds(directory):
        adapter = SamplerAdapter(gq.RecordingSampler(CountingSampler(), directory))
        return [adapter.resolve_seed(seed) for seed in (None, None, 7)]

    seeds = resolve_seeds("a")
    assert len(set(seeds)) == 3
    assert seeds[2] == 7
    assert resolve_seeds("a") == seeds != resolve_seeds("b")
    assert SamplerAdapter(gq.BatchSimulator()).resolve_seed(None) is None


def test_compile_model_returns_stored_circuit_instead_of_compiling(willow):
    def compile_model(similarity, compiler=None, **options):
        adapter = SamplerAdapter(gq.RecordingSampler(CountingSampler(), "r"))
        return adapter.compile_model(similarity, willow, compiler=compiler, **options)

    def compile_on_other_qubits(similarity, device, **options):
        model = gq.compile_for(similarity, device, **options)
        return gq.compile_for(similarity, device, exclude=model.placement.qubits, **options)

    def create_similarity(layers=1):
        return gq.Similarity(gq.QAOAEmbedding(2, layers))

    stored = compile_model(create_similarity(), compile_on_other_qubits)
    assert stored.circuit != gq.compile_for(create_similarity(), willow).circuit
    assert compile_model(create_similarity()).circuit == stored.circuit
    for similarity, options in [
        (create_similarity(2), {}),
        (create_similarity(), {"fuse": "none"}),
    ]:
        expected = gq.compile_for(similarity, willow, **options).circuit
        assert compile_model(similarity, **options).circuit == expected


def test_has_version_1_sweep_matches_circuit_and_size_of_old_sweeps_only(model, estimate_pairs):
    shutil.copytree(Path(__file__).parent / "recording_v1", "old")
    (record,) = recording = gq.Recording("old")
    circuit, point_count = recording.circuit(record.circuit).freeze(), len(record.points)
    adapter = SamplerAdapter(gq.RecordingSampler(None, "old"))
    assert adapter.has_version_1_sweep(lambda: circuit, point_count)
    assert not adapter.has_version_1_sweep(lambda: circuit[1:], point_count)
    assert not adapter.has_version_1_sweep(pytest.fail, point_count + 1)
    estimate_pairs(gq.RecordingSampler(gq.BatchSimulator(), "new"))
    adapter = SamplerAdapter(gq.RecordingSampler(None, "new"))
    assert not adapter.has_version_1_sweep(lambda: model.template.circuit, 6)
