import cirq
from click.testing import CliRunner

import gqsim_cirq as gq
from gqsim_cirq.cli.main import main


def test_compile_command_prints_costs_and_exports_files(tmp_path, willow):
    result = CliRunner().invoke(main, ["compile", "--m", "2", "--out", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert "15 cz" in result.output
    assert "calibration.readout" in result.output
    expected = gq.compile_for(gq.Similarity(gq.QAOAEmbedding(4, 2), m=2), willow).circuit
    assert cirq.read_json(tmp_path / "circuit.json") == expected
    assert (tmp_path / "placement.png").read_bytes().startswith(b"\x89PNG")


def test_compile_command_pins_line_qubits(tmp_path):
    options = ["compile", "--device", "ionq", "--qubits", "2", "--dynamical-decoupling"]
    result = CliRunner().invoke(
        main, [*options, "--pin", "7", "--pin", "3", "--out", str(tmp_path)]
    )
    assert result.exit_code == 0, result.output
    assert "0: q(7), 1: q(3)" in result.output
    assert "ms q[" in (tmp_path / "circuit.qasm").read_text()
    result = CliRunner().invoke(main, [*options, "--exclude", "0,1"])
    assert "--exclude 0,1 must be INDEX for ionq" in result.output


def test_compile_command_suggests_device_name():
    result = CliRunner().invoke(main, ["compile", "--device", "wilow_pink"])
    assert result.exit_code == 1
    assert "Did you mean 'willow_pink'" in result.output
