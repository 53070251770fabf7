import pytest
from support.counting_sampler import CountingSampler

import gqsim_cirq as gq
from gqsim_cirq.backends.run_directories import AmbiguousRerunError

TASK = gq.make_task("blobs", 500, qubits=2)
MODEL = gq.similarity_for(TASK, layers=1)


def count_new_shots(directory, *optimizers):
    sampler = CountingSampler()
    with gq.Backend(sampler, record=directory).open() as session:
        for optimizer in optimizers:
            options = {"budget": 500, "steps": 2, "seed": 0, "optimizer": optimizer}
            gq.train(MODEL, TASK.pairs, sampler=session.sampler, **options)
    return sampler.shots


def test_check_recorded_optimizer_stops_cobyla_on_recording_of_subspace_gradient(tmp_path):
    assert count_new_shots(tmp_path, "subspace-gradient") > 0
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(AmbiguousRerunError, match='optimizer="subspace-gradient"'):
        count_new_shots(tmp_path, "cobyla")
    assert sorted(tmp_path.rglob("*")) == files
    assert count_new_shots(tmp_path, "subspace-gradient") == 0


def test_check_recorded_optimizer_allows_recording_of_both_optimizers(tmp_path):
    assert count_new_shots(tmp_path, "cobyla", "subspace-gradient") > 0
    assert count_new_shots(tmp_path, "cobyla", "subspace-gradient") == 0
