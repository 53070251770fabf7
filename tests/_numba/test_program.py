import numpy as np
import pytest
import sympy

from gqsim_cirq._numba import expressions as f
from gqsim_cirq._numba.program import Program, ProgramInputs
from gqsim_cirq.circuits.symbols import SUPPORTED_FUNCTIONS, convert_expression

INPUT_A, INPUT_B = f.read_column(f.LEFT, 0), f.read_column(f.LEFT, 1)
A, B = sympy.symbols("a b", real=True)


def test_program_sin_and_cos_match_numpy(rng):
    x = np.concatenate([rng.uniform(-50, 50, 5000), np.arange(-8, 9) * np.pi / 2])
    actual = Program([f.sin(INPUT_A), f.cos(INPUT_A)]).run(ProgramInputs(left=x[:, None]))
    np.testing.assert_allclose(actual, np.column_stack([np.sin(x), np.cos(x)]), atol=2e-14, rtol=0)


def test_program_atan2_matches_numpy_on_axes_and_at_all_scales(rng):
    grid = np.array([(y, x) for y in (-1.0, 0.0, 1.0) for x in (-1.0, 0.0, 1.0)])
    points = np.vstack(
        [rng.normal(size=(5000, 2)) * 10.0 ** rng.integers(-20, 20, (5000, 2)), grid]
    )
    actual = Program([f.atan2(INPUT_A, INPUT_B)]).run(ProgramInputs(left=points))[:, 0]
    np.testing.assert_allclose(actual, np.arctan2(*points.T), atol=1e-15, rtol=0)


@pytest.mark.parametrize(
    "expression",
    [
        *(
            function(A, B) if function is sympy.atan2 else function(A * B)
            for function in SUPPORTED_FUNCTIONS
        ),
        A**5 - 1 / B + sympy.pi * A / 3,
        sympy.sqrt(A) * B**-1.5 + A**B + A**0.3,
        sympy.Abs(A - B),
    ],
    ids=str,
)
def test_program_values_and_gradients_match_sympy(expression, rng):
    points = rng.uniform(0.1, 0.9, (11, 2))
    program = Program([convert_expression(expression, {"a": INPUT_A, "b": INPUT_B})])
    values, gradients = program.differentiate(ProgramInputs(left=points), np.ones((11, 1)))
    expected = [
        [float(e.subs({A: a, B: b})) for e in (expression, expression.diff(A), expression.diff(B))]
        for a, b in points
    ]
    actual = np.hstack([values, gradients.left])
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


def test_program_evaluates_expression_deeper_than_recursion_limit():
    total = INPUT_A
    for _ in range(5000):
        total = total + INPUT_B
    assert Program([total]).run(ProgramInputs(left=np.array([[1.0, 2.0]]))).item() == 10001


def test_program_result_does_not_depend_on_thread_count(rng):
    inputs = ProgramInputs(rng.normal(size=(1, 1)), rng.normal(size=(700_001, 2)))
    program = Program([f.sin(INPUT_A * f.cos(f.read_column(f.WEIGHTS, 0))) + INPUT_B])
    np.testing.assert_array_equal(program.run(inputs, threads=3), program.run(inputs, threads=1))


def test_program_rejects_input_table_with_too_few_columns():
    with pytest.raises(ValueError, match="left table has shape"):
        Program([INPUT_B]).run(ProgramInputs(left=np.zeros((3, 1))))
