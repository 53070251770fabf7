import pytest

import gqsim_cirq as gq


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('layout = "grid"\nrows = 2', "needs columns"),
        ('layout = "line"\nqubits = 3\nrows = 2', "takes no rows"),
        ('layout = "line"\nqubits = 100000', "at most 400 qubits, not 100,000"),
        ('layout = "google"\nprocessor = "webber"', "Did you mean 'weber'"),
        ('layout = "google"\nprocessor = "weber"\ngate = "cz"', "no calibration for gate='cz'"),
    ],
)
def test_device_load_error_names_invalid_key(text, message, tmp_path):
    (tmp_path / "device.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        gq.Device.load(tmp_path / "device.toml")


@pytest.mark.parametrize(
    ("name", "qubit_count", "coupler_count"),
    [("line", 20, 19), ("grid", 36, 60), ("all_to_all", 20, 190), ("willow_pink", 105, 182)],
)
def test_device_load_builds_coupling_graph(name, qubit_count, coupler_count):
    graph = gq.Device.load(name).graph
    assert (len(graph), graph.number_of_edges()) == (qubit_count, coupler_count)
