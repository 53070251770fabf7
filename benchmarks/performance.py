"""Prints every table of docs/performance.md, in order. Each script runs in its own process.

Run: python benchmarks/performance.py
"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = (
    "wide.py",
    "paths.py",
    "first_runs.py",
    "gradients.py",
    "features.py",
    "compile_time.py",
    "workflows.py",
)

if __name__ == "__main__":
    for script in SCRIPTS:
        print(f"## {script}\n", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(script)], check=True)
