"""Recordings are keyed by circuit and sweep, so the requests must stay those of release 0.3.0."""

import hashlib

import cirq
import numpy as np
import pytest

import gqsim_cirq as gq

EMBEDDING = gq.QAOAEmbedding(qubits=2, layers=1)
WEIGHTS = [0.3, 1.1, 2.0]
XA, XB = [[0.1, 0.5], [1.0, 2.0], [2.5, 0.2]], [[0.4, 0.6], [1.5, 1.0], [2.0, 0.9]]


class RequestLoggingSampler(cirq.Sampler):
    """Logs the circuit, the sweep's keys and angles, and the repetitions of each call."""

    def __init__(self):
        self._simulator = gq.BatchSimulator(seed=0)
        self._structure, self._angles = hashlib.sha256(), []

    def run_sweep(self, program, params, repetitions=1):
        request = f"{cirq.to_json(program)} {params.keys} {len(params)} {repetitions}"
        self._structure.update(request.encode())
        self._angles += [angle for point in params.param_tuples() for _, angle in point]
        return self._simulator.run_sweep(program, params, repetitions)

    def summarize_requests(self):
        """Returns a digest of the exact parts, and a position-weighted checksum of the angles."""
        checksum = np.cos(np.pi * np.array(self._angles) + 1) @ np.sin(range(len(self._angles)))
        return self._structure.hexdigest()[:12], float(checksum)


def summarize_estimate_requests(device, method, layout, mitigation):
    model, sampler = gq.Similarity(EMBEDDING, method=method), RequestLoggingSampler()
    if layout != "logical":
        model = gq.compile_for(model, device)
    if layout == "tiled":
        model = gq.tile(model, 2)
    gq.estimate(model, WEIGHTS, XA, XB, sampler=sampler, shots=1000, mitigation=mitigation)
    return sampler.summarize_requests()


@pytest.mark.parametrize(
    ("method", "layout", "mitigation", "expected_digest", "expected_checksum"),
    [
        ("overlap", "logical", None, "0b2a65459236", -0.91026179),
        ("swap", "logical", None, "46152cd14a2d", -3.36666777),
        ("bell", "logical", None, "7c395ddf011f", -3.36666777),
        ("overlap", "tiled", None, "6c4829ea2314", -1.5056219),
        ("overlap", "compiled", "readout", "9825b0640aa9", -1.45276706),
        ("overlap", "compiled", "zne", "774e58ab5ffc", -3.67356979),
        ("overlap", "compiled", "twirl+zne", "2501513c14a0", 2.89431685),
        ("overlap", "compiled", "twirl+rescale", "e483a7303592", 4.88317136),
    ],
)
def test_estimate_submits_requests_of_release_0_3_0(
    method, layout, mitigation, expected_digest, expected_checksum, willow
):
    digest, checksum = summarize_estimate_requests(willow, method, layout, mitigation)
    assert digest == expected_digest
    assert checksum == pytest.approx(expected_checksum, abs=1e-6)


def test_embeddings_use_symbol_names_of_stored_model_files():
    assert cirq.parameter_names(EMBEDDING.circuit) == {"x0", "x1", "w0", "w1", "w2"}
    assert cirq.parameter_names(gq.PairEmbedding.toy().circuit) == {"x0", "z0"}
