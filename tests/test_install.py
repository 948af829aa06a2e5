"""Installed copies do the main job from a folder that has a `models` package of its own."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from animator.media import VideoReader, read_photo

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


def seeing_only(*folders):
    """With -S, which skips the editable install's import hook, Python finds only these and the dependencies."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*folders, sysconfig.get_path("purelib")]))}


def test_python_m_animator_works_in_the_checkout_after_a_plain_install(checkout, source_path, tmp_path):
    pip("install", "--target", tmp_path / "installed", shutil.copytree(checkout, tmp_path / "clone"))
    job = ("edit", source_path, "--smile", "1", "-o", tmp_path / "out.png")
    run(sys.executable, "-S", "-m", "animator", *job, cwd=tmp_path / "clone", env=seeing_only(tmp_path / "installed"))
    assert read_photo(tmp_path / "out.png").shape == (512, 512, 3)


def test_the_libraries_whose_interfaces_we_lean_on_are_capped(wheel):
    (installed,) = importlib.metadata.distributions(path=[str(wheel)])
    capped = {re.match(r"[\w-]+", each)[0] for each in installed.requires if "<" in each}
    assert {"av", "click", "numba", "numpy", "opencv-python-headless", "Pillow", "pygame-ce", "torch"} <= capped


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_animates(route, checkout, wheel, source_path, short_driver, tmp_path):
    target, project = tmp_path / "installed", tmp_path / "project"
    pip("install", "--target", target, wheel if route == "wheel" else f"git+{checkout.as_uri()}")
    for package in ("models", "cli"):
        (project / package).mkdir(parents=True)
        (project / package / "__init__.py").write_text("raise RuntimeError('the user\\'s package was imported')")
    python, there = (sys.executable, "-S"), {"cwd": project, "env": seeing_only(project, target)}

    location = run(*python, "-c", "import animator.models; print(animator.models.__file__)", **there)
    assert Path(location.strip()).is_relative_to(target)

    run(*python, target / "bin" / "animate", source_path, short_driver, "-o", "out.mp4", **there)
    with VideoReader(project / "out.mp4") as reader:
        (frames,) = reader.batches(100)
    assert frames.pixels.shape == (36, 512, 512, 3)
    assert (frames.pixels[0].int() - frames.pixels[-1]).abs().max() > 30
