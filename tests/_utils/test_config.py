import pytest

from gqsim_cirq._utils.array_fields import Array
from gqsim_cirq._utils.config import ConfigModel, find_config, read_config, validate_config


class ExampleConfig(ConfigModel):
    weights: Array


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a=" + b"[" * 5000 + b"]" * 5000, "deeper than the limit of 32"),
        (b"a." * 40 + b"a=1", "deeper than the limit of 32"),
        (b"#" * 2**20 + b"\n", "larger than 1 MB"),
        (b"a='\xe9'", "not UTF-8"),
        (b"a=", "not valid TOML"),
        (b"", "empty"),
    ],
    ids=["nested-arrays", "nested-tables", "size", "encoding", "syntax", "empty"],
)
def test_read_config_rejects_invalid_file(tmp_path, content, message):
    (path := tmp_path / "study.toml").write_bytes(content)
    with pytest.raises(ValueError, match=f"study.toml .*{message}"):
        read_config(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [({"weight": [1]}, "Did you mean 'weights'"), ({"weights": ["x"]}, "weights: .*real numbers")],
)
def test_validate_config_names_origin_and_key(data, message):
    with pytest.raises(ValueError, match=f"model.json: .*{message}"):
        validate_config(ExampleConfig, data, "model.json")


def test_find_config_suggests_builtin_name():
    assert find_config("devices", "willow_pink").name == "willow_pink.toml"
    with pytest.raises(ValueError, match="Did you mean 'willow_pink'"):
        find_config("devices", "wilow_pink")
