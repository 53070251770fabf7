import io

import pandas as pd

from gqsim_cirq.datasets.output import format_csv, write_csv
from gqsim_cirq.datasets.tables import read_table

TABLE = pd.DataFrame({"=head": ["=1+1", "@SUM(A1)", "+cmd", "-x", "a, b", "-1"], "n": [-1.5] * 6})


def test_format_csv_escapes_formulas():
    actual = pd.read_csv(io.StringIO(format_csv(TABLE)))
    assert list(actual["'=head"]) == ["'=1+1", "'@SUM(A1)", "'+cmd", "'-x", "a, b", "-1"]
    assert "\r" not in format_csv(pd.DataFrame({"a": ["x\r=1"]}))


def test_write_csv_round_trips_through_read_table(tmp_path):
    write_csv(TABLE, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.csv").reset_index(drop=True), TABLE)
