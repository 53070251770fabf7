import cirq_google
import pytest
from support.compiler_cases import make_untied_similarity

import gqsim_cirq as gq


def test_rank_by_echo_ranks_placement_with_degraded_qubit_last(willow):
    compiled = gq.compile_for(make_untied_similarity(4, 2), willow)
    degraded_qubit = compiled.placement.qubits[0]
    calibration = willow.calibration.with_params(t1_ns={degraded_qubit: 1000.0})
    noise = cirq_google.NoiseModelFromGoogleNoiseProperties(calibration)
    ranking = gq.rank_by_echo(compiled, gq.BatchSimulator(noise, seed=0), candidates=3)
    assert degraded_qubit not in ranking[0][0].placement.qubits
    assert degraded_qubit in ranking[-1][0].placement.qubits


@pytest.mark.parametrize("method", ["tomography", "projected"])
def test_rank_by_echo_accepts_methods_that_measure_objects(method, willow, willow_noise):
    model = gq.compile_for(make_untied_similarity(2, 1, method), willow)
    ideal, noisy = (
        gq.rank_by_echo(model, gq.BatchSimulator(noise, seed=0), candidates=1)[0][1]
        for noise in (None, willow_noise)
    )
    assert 0.9 < noisy < ideal == 1
