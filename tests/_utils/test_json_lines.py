import errno
import os

import pytest

from gqsim_cirq._utils.file_formats import FileFormat
from gqsim_cirq._utils.json_lines import JsonLinesFile


@pytest.fixture
def lines_file(tmp_path):
    lines_file = JsonLinesFile(tmp_path / "log" / "run.jsonl", FileFormat("example", 1))
    lines_file.create({"seed": 3})
    return lines_file


def test_json_lines_file_round_trips_header_and_records(lines_file):
    with lines_file.open_for_append() as append_record:
        append_record({"state": 2**127 + 1})
        assert list(lines_file.read_records()) == [{"state": 2**127 + 1}]
    assert lines_file.read_header() == {"format": "example", "version": 1, "seed": 3}


def test_json_lines_file_ignores_truncated_line_and_removes_it_on_append(lines_file):
    with lines_file.path.open("ab") as file:
        file.write(b'{"index": 0}\n\n[1]\n{"ind\n{"index": 1}')
    assert list(lines_file.read_records()) == [{"index": 0}, None, None]
    with lines_file.open_for_append() as append_record:
        append_record({"index": 2})
    assert list(lines_file.read_records()) == [{"index": 0}, None, None, {"index": 2}]


def test_json_lines_file_names_path_when_disk_is_full(lines_file, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    expected_message = r"run\.jsonl: No space left on device\. Stored records are intact"
    with pytest.raises(OSError, match=expected_message), lines_file.open_for_append() as append:
        append({"index": 0})
