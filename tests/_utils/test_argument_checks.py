import numpy as np
import pytest

from gqsim_cirq._utils.argument_checks import (
    check_2d_array,
    check_choice,
    check_finite_array,
    check_integer,
)


def test_check_integer_converts_integral_values():
    actual = [check_integer("shots", value) for value in (3, 1e6, np.int32(7))]
    assert actual == [3, 10**6, 7]
    assert all(type(value) is int for value in actual)


@pytest.mark.parametrize("value", [2.5, "3", True, None, float("nan")])
def test_check_integer_rejects_wrong_type(value):
    with pytest.raises(TypeError, match=f"shots must be an integer, not {value!r}"):
        check_integer("shots", value)


@pytest.mark.parametrize(("value", "constraint"), [(0, "at least 1"), (9, "at most 8")])
def test_check_integer_rejects_value_out_of_range(value, constraint):
    with pytest.raises(ValueError, match=f"qubits must be {constraint}, not {value}"):
        check_integer("qubits", value, maximum=8)


def test_check_choice_suggests_closest_choice():
    with pytest.raises(ValueError, match="Unknown method 'Swp'. Did you mean 'swap'"):
        check_choice("method", "Swp", ["overlap", "swap"])
    with pytest.raises(TypeError, match="method must be a string, not 3"):
        check_choice("method", 3, ["overlap", "swap"])


@pytest.mark.parametrize(
    ("values", "error_type", "message"),
    [
        (None, TypeError, "not None"),
        ([1j], TypeError, "not complex128"),
        (["one"], TypeError, "real numbers"),
        ([[1], [1, 2]], ValueError, "rectangular"),
        ([[1, 2], [3, np.inf]], ValueError, r"\[1, 1\] is NaN or infinite"),
    ],
)
def test_check_finite_array_rejects_invalid_values(values, error_type, message):
    with pytest.raises(error_type, match=f"xa.*{message}"):
        check_finite_array("xa", values)


def test_check_2d_array_reshapes_vector_to_row_or_column():
    assert check_2d_array("xa", [1, 2, 3], 3, "features").shape == (1, 3)
    assert check_2d_array("xa", [1, 2, 3], 1, "features").shape == (3, 1)
    with pytest.raises(ValueError, match=r"xa has shape \(3,\), but the model takes 2 features"):
        check_2d_array("xa", [1, 2, 3], 2, "features")
