"""Files from pinned wheels and from Hugging Face, through their own clients, so that the user's settings apply."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from animator.core.errors import AnimatorError

# A fixed target makes pip choose the same file on every system.
_TARGET = ("--no-deps", "--only-binary=:all:", "--python-version", "3.11", "--platform", "manylinux_2_28_x86_64")


def download_command(requirement: str) -> str:
    """Return the pip command that downloads the wheel by hand."""
    return " ".join(["pip", "download", *_TARGET, requirement])


def wheel_members(requirement: str, sha256: str, members: Sequence[str]) -> dict[str, bytes]:
    """Download a wheel without installing it, and return the named files."""
    with tempfile.TemporaryDirectory() as folder:
        # -P: a `pip.py` in the working folder must not run.
        command = [sys.executable, "-P", "-m", "pip", "download", "--quiet", *_TARGET, "--dest", folder, requirement]
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        if finished.returncode:
            cause = finished.stderr.strip().rpartition("\n")[2]
            raise AnimatorError(f"{requirement}: could not be downloaded ({cause}). Check the network and try again.")
        return read_wheel(next(Path(folder).glob("*.whl")), sha256, members)


def read_wheel(wheel: Path, sha256: str, members: Sequence[str]) -> dict[str, bytes]:
    """Check a wheel's SHA-256, and return the named files from it."""
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != sha256:
        raise AnimatorError(f"{wheel.name}: is not the expected file (its SHA-256 differs). Download it again.")
    with zipfile.ZipFile(wheel) as archive:
        return {member: archive.read(member) for member in members}


def hub_file(repository: str, name: str, revision: str | None = None) -> Path:
    """Return the path of a model's file, which is fetched from Hugging Face once."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except OSError as error:
        raise AnimatorError(f"{repository} could not be downloaded from Hugging Face. Check the network.") from error
