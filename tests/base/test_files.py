import pytest

from dcamodel import InputError
from dcamodel.base.files import atomic_write


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_the_mode_and_goes_through_a_link(tmp_path):
    path, link = tmp_path / "result", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == (
        "new",
        0o600,
        True,
    )


def test_a_missing_folder_is_named(tmp_path):
    with (
        pytest.raises(InputError, match="nowhere/x: No such"),
        atomic_write(tmp_path / "nowhere/x"),
    ):
        pass
