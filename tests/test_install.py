"""Installed copies do the main job from a folder that has a `models` package of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from animator.media import VideoReader

ROOT = Path(__file__).resolve().parent.parent
PACKAGE_FOLDERS = {"animator": "animator", "models": "animator/models", "cli": "animator/cli"}


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def pip(command, *arguments):
    run(sys.executable, "-m", "pip", command, "--no-deps", "--no-build-isolation", "--no-index", *arguments)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree as it is now, committed or not, without what git ignores."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs git and a clone")
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Snapshot")
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--wheel-dir", folder, checkout)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package_and_no_other(checkout, wheel):
    expected = {
        f"{installed}/{path.relative_to(checkout / folder).as_posix()}"
        for folder, installed in PACKAGE_FOLDERS.items()
        for path in (checkout / folder).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_animates(route, checkout, wheel, source_path, short_driver, tmp_path):
    target, project = tmp_path / "installed", tmp_path / "project"
    pip("install", "--target", target, wheel if route == "wheel" else f"git+{checkout.as_uri()}")
    for package in ("models", "cli"):
        (project / package).mkdir(parents=True)
        (project / package / "__init__.py").write_text("raise RuntimeError('the user\\'s package was imported')")
    # -S skips the editable install's import hook, which would supply whatever the copy lacks.
    python = (sys.executable, "-S")
    search_path = os.pathsep.join(map(str, [project, target, sysconfig.get_path("purelib")]))
    there = {"cwd": project, "env": {**os.environ, "PYTHONPATH": search_path}}

    location = run(*python, "-c", "import animator.models; print(animator.models.__file__)", **there)
    assert Path(location.strip()).is_relative_to(target)

    run(*python, target / "bin" / "animate", source_path, short_driver, "-o", "out.mp4", **there)
    with VideoReader(project / "out.mp4") as reader:
        (frames,) = reader.batches(100)
    assert frames.pixels.shape == (36, 512, 512, 3)
    assert (frames.pixels[0].int() - frames.pixels[-1]).abs().max() > 30
