import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numba
from numba.core import caching

from gqsim_cirq._numba import loops


def add_one(value):
    return value + 1


def test_compile_entry_point_loads_from_disk_cache_in_second_process():
    loops.compile_entry_point(loops.evaluate_rows)
    script = (
        "from gqsim_cirq._numba import loops\n"
        "stats = loops.compile_entry_point(loops.evaluate_rows).stats\n"
        "print(sum(stats.cache_hits.values()), sum(stats.cache_misses.values()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "0"]


def test_compile_entry_point_recompiles_after_callee_file_changes(tmp_path):
    script = (
        "import numpy as np\n"
        "from gqsim_cirq._numba.expressions import LEFT, Expression, Opcode\n"
        "from gqsim_cirq._numba.program import Program, ProgramInputs\n"
        "print(Program([Expression(Opcode.DIV, 8.0, 2.0, LEFT)]).run(ProgramInputs()).item())"
    )

    def run_script():
        return float(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))

    package = shutil.copytree(Path(loops.__file__).parents[1], tmp_path / "gqsim_cirq")
    assert run_script() == 4
    source = package / "_numba" / "arithmetic.py"
    source.write_text(source.read_text().replace("result = a / b", "result = b / a"))
    assert run_script() == 0.25


def test_compile_with_cache_works_without_writable_directory(tmp_path, monkeypatch):
    # Permission bits do not restrict root, but no user can create a directory inside a file.
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    compiled = loops.compile_with_cache(add_one, "int64(int64)")
    assert compiled(1) == 2
    assert compiled.stats.cache_path is None


def test_compile_with_cache_works_with_full_disk(tmp_path, monkeypatch):
    def raise_disk_full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", raise_disk_full)
    assert loops.compile_with_cache(add_one, "int64(int64)")(1) == 2
