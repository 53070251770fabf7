import inspect

import click
import pytest
from click.testing import CliRunner

from gqsim_cirq.cli.inputs import check_output_is_not_input, get_reading_options, reading_options
from gqsim_cirq.datasets.tables import read_table


def parse_options(*arguments):
    command = click.command("read")(reading_options(lambda **options: get_reading_options(options)))
    return CliRunner().invoke(command, arguments, standalone_mode=False).return_value


def test_reading_options_default_to_those_of_read_table():
    _, *parameters = inspect.signature(read_table).parameters.values()
    assert parse_options() == {parameter.name: parameter.default for parameter in parameters}


def test_reading_options_convert_values():
    options = parse_options("--separator", "tab", "--missing", "", "--match-case")
    assert [options[key] for key in ("separator", "missing", "ignore_case")] == ["\t", [""], False]


def test_check_output_is_not_input_compares_resolved_paths(tmp_path):
    (path := tmp_path / "data.csv").touch()
    check_output_is_not_input(tmp_path / "model.json", path, None, "species")
    with pytest.raises(click.UsageError, match="is an input"):
        check_output_is_not_input(path, None, f"{tmp_path}/./data.csv")
