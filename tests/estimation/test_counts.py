from pathlib import Path

import cirq
import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.svm import SVC
from support.random_circuits import make_random_inputs

import gqsim_cirq as gq

IBM_PATH = Path(__file__).parents[3] / "shared/data/hardware_results/ibm_100_qubits.npz"
HISTOGRAM = {"0000": 4, "0001": 3, "1010": 2, "1111": 1}


def test_counts_estimate_computes_every_score():
    counts = gq.Counts(HISTOGRAM)
    assert counts.count_weights().tolist() == [[4, 3, 2, 0, 1]]
    assert counts.estimate().successes.tolist() == [4]
    assert counts.estimate(m=3).value == pytest.approx(0.7)
    assert counts.estimate(max_bit_flips=2).value == pytest.approx(0.9)
    assert counts.estimate(method="local").value == pytest.approx(29 / 40)
    assert counts.estimate(method="bell").value == pytest.approx(0.6)
    assert gq.Counts({"0": 9, "1": 1}).estimate(method="swap").value == pytest.approx(0.8)
    assert [counts.choose_max_bit_flips(rate) for rate in (0.4, 0.8, 1)] == [0, 2, 4]


def test_counts_accept_every_form_in_either_bit_order():
    bitstrings = [key for key, count in HISTOGRAM.items() for _ in range(count)]
    bits = np.array([list(map(int, key)) for key in bitstrings])
    result = cirq.ResultDict(params=cirq.ParamResolver(), measurements={"key": bits})
    counts = gq.Counts([[HISTOGRAM, bitstrings, bits], [bits.tolist(), result, bits[:7] > 0]])
    assert np.allclose(counts.estimate(m=3), [[0.7, 0.7, 0.7], [0.7, 0.7, 1]])
    assert counts[1, 1:].shots.tolist() == [10, 7]
    assert counts[1, 2].shots.tolist() == [7]
    reversed_counts = gq.Counts({"10 00": 3, "00 01": 1}, bit_order="little")
    assert reversed_counts.estimate(m=3).value == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({0: 5}, TypeError, "strings of 0 and 1"),
        ({"0x1": 5}, ValueError, "strings of 0 and 1"),
        ({"0": 0.25}, TypeError, "integer"),
        ({"0": -1}, ValueError, "at least 0"),
        ({"0": 0}, ValueError, "at least one shot"),
        ([{"0": 1}, {}], ValueError, r"data\[1\] is empty"),
        ([{"0": 1}, {"00": 1}], ValueError, "lengths"),
        ([[{"0": 1}], {"0": 1}], ValueError, "shapes"),
        ([[0, 1], [0]], ValueError, "differ in length"),
        ([[0, 2]], ValueError, "only 0 and 1"),
        ([0, 1], TypeError, "shots, bits"),
        ("01", TypeError, "shots, bits"),
    ],
)
def test_counts_reject_invalid_data(data, error, message):
    with pytest.raises(error, match=message):
        gq.Counts(data)


def test_counts_reject_model_of_other_width():
    with pytest.raises(ValueError, match="have 4 bits"):
        gq.Counts(HISTOGRAM).estimate(gq.Similarity(gq.QAOAEmbedding(3, 1)))


def test_sample_counts_matches_exact_value_of_each_score(rng, willow):
    embedding = gq.QAOAEmbedding(4, 1)
    model = gq.compile_for(gq.Similarity(embedding, method="local"), willow)
    arrays, sampler = make_random_inputs(rng, model, 2), gq.BatchSimulator(seed=0)
    counts = gq.sample_counts(model, *arrays, sampler=sampler, shots=4000, matrix=True)
    for options in ({}, {"m": 2}, {"max_bit_flips": 1}, {"method": "local"}):
        exact = gq.estimate_matrix(gq.Similarity(embedding, **options), *arrays).value
        result = counts.estimate(**options)
        assert (np.abs(result.value - exact) < 4 * result.stderr).all()
    with pytest.raises(ValueError, match="only the all-zero probability"):
        gq.sample_counts(gq.compile_for(gq.Similarity(embedding), willow), *arrays, shots=1)


@pytest.mark.skipif(not IBM_PATH.exists(), reason="The IBM bitstrings are not available.")
def test_counts_estimate_separates_classes_in_100_qubit_bitstrings():
    with np.load(IBM_PATH) as data:
        (rows, columns), labels = data["pairs"].T, data["labels"]
        counts = gq.Counts(np.unpackbits(data["bits"], axis=2, count=100))
    max_bit_flips = counts[rows == columns].choose_max_bit_flips()
    for options in ({"max_bit_flips": max_bit_flips}, {"method": "local"}):
        kernel = np.empty((30, 30))
        kernel[rows, columns] = kernel[columns, rows] = counts.estimate(**options)
        classifier = SVC(C=10, kernel="precomputed")
        assert cross_val_score(classifier, kernel, labels, cv=LeaveOneOut()).sum() >= 27
