"""Atomic file writes: after a crash, a file has its complete old or new content."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_DEFAULT_MODE = 0o666


@contextlib.contextmanager
def atomic_writer(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Opens a temporary binary file that replaces `path` if the block raises no exception.

    Parent directories are created. A replaced file keeps its permissions, and a symbolic link
    keeps its target. A device or a pipe, such as /dev/stdout, is written to directly.

    Raises:
        OSError: The write failed, for example on a full disk. `filename` is `path`, and an
            existing file is unchanged.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as file:
                yield file
        else:
            with _open_replacement(Path(os.path.realpath(path))) as file:
                yield file
    except OSError as error:
        # A failed write() has no file name, and a failed open() has that of the temporary file.
        if error.errno is not None and str(error.filename or ".tmp").endswith(".tmp"):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Writes `text` to `path` atomically, in UTF-8."""
    with atomic_writer(path) as file:
        file.write(text.encode())


@contextlib.contextmanager
def wrap_write_errors(destination: object) -> Iterator[None]:
    """Adds `destination` and a hint to resume to an OSError of a log or a recording."""
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write to {destination}: {error.strerror}. Stored records are intact. Fix the "
            "error and rerun to resume.",
        ) from error


def sync_directory(directory: Path) -> None:
    """Flushes the entries of `directory`, so that a new file name survives a power failure."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def _open_replacement(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    old_mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None

    def open_descriptor(name: str, flags: int) -> int:
        # The content of a private file must not be readable by others during the write.
        return os.open(name, flags, _DEFAULT_MODE if old_mode is None else old_mode)

    try:
        with open(temporary_path, "xb", opener=open_descriptor) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old_mode is not None:
            temporary_path.chmod(old_mode)  # The umask may have cleared bits.
        temporary_path.replace(path)
        sync_directory(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)
