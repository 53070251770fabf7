import errno
import os
import stat

import pytest

from gqsim_cirq._utils.io import atomic_writer, write_text

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires POSIX file semantics")


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "model.json").write_text("old")
    return path


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_atomic_writer_keeps_permissions(path, mode):
    path.chmod(mode)
    with atomic_writer(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) & ~mode == 0
        file.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


@posix_only
def test_write_text_replaces_target_of_symbolic_link(path, tmp_path):
    (link := tmp_path / "latest.json").symlink_to(path)
    write_text(link, "new")
    assert link.is_symlink()
    assert path.read_text() == "new"


def test_write_text_names_file_and_keeps_content_on_full_disk(path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left on device.*model.json'") as error:
        write_text(path, "new")
    assert error.value.errno == errno.ENOSPC
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
