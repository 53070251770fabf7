"""Creates .venv and installs into it, then runs the quickstart or the tests.

python3 run.py quickstart [options of gqsim run]
python3 run.py test [options of pytest]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
VENV = Path(os.environ.get("GQSIM_VENV", ROOT / ".venv"))
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")

# For each task: the requirement to install, and the command to run.
TASKS = {
    "quickstart": (".", ["gqsim", "run", "quickstart", "--out", "results/quickstart"]),
    "test": (".[test,lint]", ["pytest", "--numprocesses=auto", "--maxprocesses=4"]),
}


def create_venv() -> None:
    """Creates the environment with the project's Python version, whichever runs this script."""
    if (config_path := VENV / "pyvenv.cfg").exists():
        if f"= {PYTHON_VERSION}".encode() not in config_path.read_bytes():
            sys.exit(f"{VENV} does not use Python {PYTHON_VERSION}. Delete or move it, and rerun.")
        return
    name, is_current = f"python{PYTHON_VERSION}", sys.version.startswith(f"{PYTHON_VERSION}.")
    if not (python := sys.executable if is_current else shutil.which(name)):
        sys.exit(f"gqsim_cirq needs Python {PYTHON_VERSION}. Install it, and put {name} on PATH.")
    run_command(python, "-m", "venv", VENV)


def install_requirement(requirement: str) -> None:
    """Installs with uv, which applies pyproject.toml's override and so builds nothing."""
    python = SCRIPTS / "python"
    run_command(python, "-m", "pip", "install", "--quiet", "uv")
    options = "--quiet", "--compile-bytecode", "--python", python, "--editable", requirement
    run_command(SCRIPTS / "uv", "pip", "install", *options)


def run_command(*arguments: str | Path) -> None:
    """Runs a command in the project's root, and exits with its status if it fails."""
    if exit_status := subprocess.call(arguments, cwd=ROOT):
        sys.exit(exit_status)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, (program, *arguments) = TASKS[sys.argv[1]]
    # The stamp records the installed dependencies, so that later runs need no network.
    stamp_path, project = VENV / f"{sys.argv[1]}.stamp", (ROOT / "pyproject.toml").read_bytes()
    if not stamp_path.exists() or stamp_path.read_bytes() != project:
        create_venv()
        print(f"Installing into {VENV}. This takes about a minute, once.", flush=True)
        install_requirement(requirement)
        stamp_path.write_bytes(project)
    run_command(SCRIPTS / program, *arguments, *sys.argv[2:])


if __name__ == "__main__":
    main()
