import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError
from dcamodel.base.files import atomic_write, decoded, read_text
from dcamodel.traces.text.streams import open_lines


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


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text('ab1;,#" \t\n\x1bµé€“\N{NO-BREAK SPACE}', max_size=12), st.sampled_from(ENCODINGS))
def test_short_text_comes_back_from_each_encoding(tail, encoding):
    text = f"a{tail.replace('é', 'é ')}"  # cp1252's é and two signs would be valid UTF-8 too
    assert "".join(decoded([text.encode(encoding)])).removeprefix("\ufeff") == text


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("rows_before", [0, 1, 16_383, 40_000])
def test_both_openers_read_a_spreadsheets_signs_however_late_they_come(
    tmp_path, encoding, rows_before
):
    text = "1;2\n" * rows_before + "1\N{NO-BREAK SPACE}024;40 µs\n"
    (path := tmp_path / "table.csv").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    with open_lines(path) as lines:
        assert "".join(lines).removeprefix("\ufeff") == text
    assert read_text(path, 1 << 20) == text
