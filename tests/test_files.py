import errno
import os
import subprocess
import sys

import pytest

from animator.core.errors import AnimatorError
from animator.formats.files import atomic_output, check_input, check_output

needs_permissions = pytest.mark.skipif(os.geteuid() == 0, reason="root ignores permissions")


@pytest.fixture
def existing(tmp_path):
    path = tmp_path / "earlier.mp4"
    path.write_text("earlier")
    return path


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.symlink_to("gone"), "does not exist"),
        (lambda path: path.symlink_to(path.name), "cannot be read"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.mkdir(), "is a folder"),
        (os.mkfifo, "is a pipe"),
        pytest.param(lambda path: (path.write_text("x"), path.chmod(0)), "cannot be read", marks=needs_permissions),
    ],
)
def test_bad_input_is_named_with_its_cause(tmp_path, make, cause):
    make(tmp_path / "in.mp4")
    with pytest.raises(AnimatorError, match=f"in.mp4 {cause}"):
        check_input(tmp_path / "in.mp4")


def test_existing_output_needs_overwrite_and_the_check_changes_nothing(existing, tmp_path):
    with pytest.raises(AnimatorError, match=r"already exists.*`overwrite=True`"):
        check_output(existing, inputs=[], overwrite=False)
    check_output(existing, inputs=[tmp_path / "missing.jpg"], overwrite=True)
    assert list(tmp_path.iterdir()) == [existing]
    assert existing.read_text() == "earlier"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_an_output(existing, tmp_path, link):
    alias = tmp_path / "alias.mp4"
    link(existing, alias)
    for output, given in [(existing, existing), (alias, existing), (existing, alias)]:
        with pytest.raises(AnimatorError, match="also an input"):
            check_output(output, inputs=[given], overwrite=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "is a folder"),
        ("pipe", "is a pipe"),
        ("missing/out.mp4", "folder .*missing does not exist"),
        ("x" * 300, "cannot be written: File name too long"),
        pytest.param("locked/out.mp4", "cannot be written: Permission denied", marks=needs_permissions),
    ],
)
def test_bad_output_is_refused_with_its_cause(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "locked").mkdir(mode=0o555)
    with pytest.raises(AnimatorError, match=cause):
        check_output(tmp_path / name, inputs=[], overwrite=True)


def test_output_appears_only_when_complete_with_ordinary_permissions(tmp_path, existing):
    ordinary_mode = existing.stat().st_mode
    with atomic_output(existing) as partial:
        partial.write_text("new")
        assert existing.read_text() == "earlier"
    assert existing.read_text() == "new"
    assert existing.stat().st_mode == ordinary_mode
    assert list(tmp_path.iterdir()) == [existing]


@pytest.mark.parametrize(
    ("failure", "seen", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (ValueError(), ValueError, None),
        (OSError(errno.ENOSPC, "No space left"), AnimatorError, r"earlier.mp4 .*No space left. Free some space"),
    ],
)
def test_a_failure_leaves_the_earlier_output_and_nothing_else(tmp_path, existing, failure, seen, message):
    with pytest.raises(seen, match=message), atomic_output(existing) as partial:
        partial.write_text("half")
        raise failure
    assert existing.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [existing]


def test_paths_can_be_checked_before_torch_is_loaded():
    script = "import sys, animator.formats.files; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
