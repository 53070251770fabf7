"""Append-only JSON Lines files: a format header on the first line, then one record per line."""

import contextlib
import dataclasses
import json
import mmap
import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic_core

from gqsim_cirq._utils.file_formats import FileFormat
from gqsim_cirq._utils.io import wrap_write_errors, write_text

_FSYNC_INTERVAL_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class JsonLinesFile:
    """An append-only file with one writer and any number of readers.

    A last line without a newline is truncated: its writer crashed or is still writing. Readers
    ignore it, and the next writer removes it.
    """

    path: Path
    format: FileFormat

    def create(self, header: Mapping[str, Any]) -> None:
        """Atomically writes a file whose only line has the format's keys and `header`."""
        with wrap_write_errors(self.path):
            write_text(self.path, _format_line({**self.format.header, **header}))

    def read_header(self) -> dict[str, Any]:
        """Returns the first line. Raises ValueError for another format or a newer version."""
        with self.path.open("rb") as file:
            return self.format.parse_header(file.readline(), self.path)

    def read_records(self) -> Generator[dict[str, Any] | None]:
        """Yields each complete, non-blank line after the first, or None if not a JSON object."""
        with self.path.open("rb") as file:
            file.readline()
            for line in file:
                if not line.endswith(b"\n"):
                    return
                if not line.isspace():
                    yield _parse_line(line)

    @contextlib.contextmanager
    def open_for_append(self) -> Iterator[Callable[[Mapping[str, Any]], None]]:
        """Yields a function that appends one record to the existing file.

        A record survives a process crash once the function returns. The file is synced to disk at
        most once per `_FSYNC_INTERVAL_SECONDS`, and on exit.
        """
        with wrap_write_errors(self.path):
            file = self.path.open("r+b", buffering=0)
        with file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                complete_size = content.rfind(b"\n") + 1
            file.truncate(file.seek(complete_size))
            last_sync_time = time.monotonic()

            def append_record(record: Mapping[str, Any]) -> None:
                nonlocal last_sync_time
                unwritten_bytes = _format_line(record).encode()
                with wrap_write_errors(self.path):
                    while unwritten_bytes:
                        unwritten_bytes = unwritten_bytes[file.write(unwritten_bytes) :]
                    if time.monotonic() - last_sync_time > _FSYNC_INTERVAL_SECONDS:
                        os.fsync(file.fileno())
                        last_sync_time = time.monotonic()

            try:
                yield append_record
            finally:
                with wrap_write_errors(self.path):
                    os.fsync(file.fileno())


def _format_line(record: Mapping[str, Any]) -> str:
    return json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n"


def _parse_line(line: bytes) -> dict[str, Any] | None:
    try:
        record = pydantic_core.from_json(line)
    except ValueError:
        return None
    return record if isinstance(record, dict) else None
