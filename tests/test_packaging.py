import inspect
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import gqsim_cirq as gq

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_pyproject_lists_every_package():
    directories = [path.parent.relative_to(ROOT) for path in ROOT.glob("gqsim_cirq/**/__init__.py")]
    packages = {".".join(directory.parts) for directory in directories}
    assert packages <= set(PROJECT["tool"]["setuptools"]["packages"])


@pytest.mark.parametrize(
    ("platform", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("darwin", "arm64", True),
        ("win32", "AMD64", True),
        ("linux", "aarch64", False),
        ("linux", "ppc64le", False),
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
    ],
)
def test_pyproject_requires_qsim_only_where_it_has_a_wheel(platform, machine, has_wheel):
    requirements = map(Requirement, PROJECT["project"]["dependencies"])
    (qsim,) = (requirement for requirement in requirements if requirement.name == "qsimcirq")
    environment = {"sys_platform": platform, "platform_machine": machine}
    assert qsim.marker.evaluate(environment) == has_wheel


def test_public_names_are_documented():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in gq.__all__ if f"`{name}" not in reference] == []
    assert all(getattr(gq, name).__doc__ for name in gq.__all__)


def test_public_signatures_have_resolvable_annotations():
    """Notebooks inspect signatures, which evaluates the annotations."""
    values = [getattr(gq, name) for name in gq.__all__]
    values += [member for value in values for name, member in vars(value).items() if name[0] != "_"]
    functions = list(filter(inspect.isfunction, values))
    assert gq.Fit.plot in functions
    for function in functions:
        inspect.signature(function)


@pytest.mark.parametrize(
    ("has_old_venv", "message"),
    [(False, "put python3.99 on PATH"), (True, "does not use Python 3.99")],
)
def test_run_script_names_required_python_version(tmp_path, has_old_venv, message):
    for name in ("run.py", "pyproject.toml"):
        (ROOT / name).copy_into(tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")
    (tmp_path / "venv").mkdir()
    if has_old_venv:
        (tmp_path / "venv" / "pyvenv.cfg").write_text("version = 3.11.7\n")
    environment = {**os.environ, "GQSIM_VENV": str(tmp_path / "venv")}
    command = [sys.executable, tmp_path / "run.py", "test"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert message in process.stderr


def test_public_modules_import_in_new_process():
    code = "import gqsim_cirq as gq; gq.optimizers.Adam, gq.theory.zeta, gq.planning.diagnose"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_cli_import_does_not_load_numerical_libraries():
    code = "import sys, gqsim_cirq.cli.main; print({'cirq', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.skipif(os.name != "posix", reason="Only POSIX reports death by a signal.")
def test_run_program_dies_of_sigint_after_keyboard_interrupt():
    code = """
import signal
from gqsim_cirq.cli.main import main, run_program
signal.signal(signal.SIGINT, signal.default_int_handler)
main.command("interrupt")(lambda: signal.raise_signal(signal.SIGINT))
run_program()
"""
    command = [sys.executable, "-c", code, "interrupt"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == -signal.SIGINT
    assert process.stderr.strip() == "Interrupted. Rerun the same command to resume."
