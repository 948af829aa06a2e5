"""The face-alignment adapter, through the library's own cropping and decoding.

No weights are needed: dlib stands in for its two networks.
"""

import sys
from urllib.error import URLError

import numpy as np
import pytest
import torch
from faces import CPU, animate, head_of, portrait, write_video

from animator.tracking import face_alignment
from benchmarks.judge import find_face

library = pytest.importorskip("face_alignment")
pytestmark = pytest.mark.usefixtures("in_tmp_path")


def heat_maps(crops):
    face = find_face((crops[0].permute(1, 2, 0) * 255).byte().numpy())
    across, down = (torch.arange(64) + 0.5 - (torch.tensor(face.points).T[..., None] + 0.5) / 4) ** 2
    return [(-(across[:, None] + down[..., None]) / 2).exp()[None]]


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    from face_alignment.detection.sfd import FaceDetector

    def detect(self, picture):
        face = find_face(picture)
        return [np.array([*face.box, 0.99])] if face else []

    monkeypatch.setattr(FaceDetector, "__init__", lambda self, device, verbose: None)
    monkeypatch.setattr(FaceDetector, "detect_from_image", detect)
    monkeypatch.setattr(library.FaceAlignment, "_load_native", lambda *_: heat_maps)
    face_alignment._load.cache_clear()


def test_its_points_give_the_same_face(source_path):
    picture, points = portrait(source_path)
    found = face_alignment.FaceAlignmentTracker(CPU).locate(picture)
    assert (found - points)[:, :2].norm(dim=1).median() < 2.5
    assert (head_of(found).angles - head_of(points).angles).rad2deg().abs().max() < 10


def test_it_feeds_the_main_job(source_path, source2_path, tmp_path):
    picture = portrait(source_path)[0]
    driver = write_video(tmp_path / "gap.mp4", [picture, picture * 0, picture])
    result = animate(source2_path, driver, "--tracker", "face-alignment")
    assert result.exit_code == 0 and "frames 1 " in result.stderr


def test_missing_weights_or_library_give_the_remedy(source_path, monkeypatch):
    def unreachable(*_):
        raise URLError("no route")

    monkeypatch.setattr(library.FaceAlignment, "_load_native", unreachable)
    assert "could not be fetched" in animate("track", source_path, "--tracker", "face-alignment").stderr
    monkeypatch.setitem(sys.modules, "face_alignment", None)
    assert '".[face-alignment]"' in animate("track", source_path, "--tracker", "face-alignment").stderr
