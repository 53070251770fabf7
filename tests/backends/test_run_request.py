import numpy as np
import pandas as pd

import gqsim_cirq as gq
from gqsim_cirq.backends.run_request import RunRequest


def test_run_request_ignores_rounding_but_not_changes(rng):
    x = rng.normal(size=(500, 4))
    request = RunRequest.from_inputs("fit", x, {"shots": 10})
    assert request.matches(RunRequest.from_inputs("fit", np.nextafter(x, 9), {"shots": 10}))
    assert request.matches(RunRequest.from_inputs("fit", x, {"shots": 10, "new_option": None}))
    changed = x.copy()
    changed[317, 2] += 1e-5
    for inputs in [
        ("fit", changed, {"shots": 10}),
        ("fit", x[::-1], {"shots": 10}),
        ("fit", x.reshape(1000, 2), {"shots": 10}),
        ("fit", x, {"shots": 11}),
        ("predict", x, {"shots": 10}),
    ]:
        assert not request.matches(RunRequest.from_inputs(*inputs))


def test_run_request_reads_text_and_missing_values_in_data_frame():
    def create_request(label):
        return RunRequest.from_inputs(pd.DataFrame({"a": [1.5, np.nan], "b": [label, None]}))

    assert create_request("x").matches(create_request("x"))
    assert not create_request("x").matches(create_request("y"))


def test_run_request_distinguishes_embeddings():
    first, second, third = (RunRequest.from_inputs(gq.QAOAEmbedding(2, n)) for n in (1, 1, 2))
    assert first.matches(second)
    assert not first.matches(third)


def test_run_request_digest_is_stable():
    # Recordings store it, so a change would submit an interrupted run's shots again.
    inputs = "fit", gq.Similarity(gq.QAOAEmbedding(2, 1)), np.eye(2), {"shots": 10}
    assert RunRequest.from_inputs(*inputs).rounded_digest == "c8a7158c3cdf1b952a8e"
