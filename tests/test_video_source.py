"""A video as the source is drawn in stretches, and its frames are decoded and tracked once."""

import pytest
import torch
from faces import psnr, read_video

import animator
from animator.ops.texture import Texture, warp_each
from animator.rendering.video_renderer import VideoRenderer
from animator.sources import video
from animator.tracking.tracker import Tracker


@pytest.fixture
def clip(system_ffmpeg, driver_path):
    """Speech, with a blink."""
    return system_ffmpeg.make("talking.mp4", driver_path, ss=3, vframes=24, an=None)


def test_stretches_give_the_frames_that_are_drawn_one_at_a_time(clip, monkeypatch):
    driver, lengths, warp = read_video(clip).pixels.flip(0).numpy(), [], VideoRenderer.warp
    monkeypatch.setattr(VideoRenderer, "warp", lambda self, posed: lengths.append(len(self)) or warp(self, posed))
    together = list(animator.Animator(clip, precision="fp32").frames(driver))
    assert sum(lengths) == 24 and 2 < len(lengths) < 12
    monkeypatch.setattr(video, "_MOST_FRAMES", 1)
    for alone, frame in zip(animator.Animator(clip, precision="fp32").frames(driver), together, strict=True):
        assert psnr(torch.from_numpy(alone), torch.from_numpy(frame)) > 60


def test_the_frames_that_give_the_rest_face_are_not_tracked_again(clip, monkeypatch, tmp_path):
    tracked, track = [], Tracker.track_planned
    monkeypatch.setattr(
        Tracker, "track_planned", lambda self, frames: tracked.append(len(frames)) or track(self, frames)
    )
    assert animator.edit(clip, output=tmp_path / "a.mp4", size=128, smile=0.5).frame_count == sum(tracked) == 24


def test_warping_only_what_moves_gives_the_whole_warp():
    pictures = torch.randint(256, (3, 40, 50, 3), dtype=torch.uint8)
    grid = torch.cartesian_prod(torch.arange(5.0), torch.arange(6.0)).flip(1) * 10
    corners = [6 * row + column for row in range(4) for column in range(5)]
    triangles = torch.tensor([each for n in corners for each in ([n, n + 1, n + 6], [n + 1, n + 7, n + 6])])
    meshes = torch.nn.functional.pad(grid, (0, 1)).repeat(3, 1, 1)
    meshes[0, 8, 0] += 3
    meshes[1, 22, 1] -= 4
    whole = torch.empty_like(pictures)
    for picture, mesh, frame in zip(pictures, meshes, whole, strict=True):
        Texture(picture, reused=False).warp_into(frame[None], mesh[None], grid, triangles)
    warped = warp_each(pictures, meshes, grid.expand(3, -1, -1), triangles)
    assert psnr(warped, whole) > 60 and psnr(warped[:2], pictures[:2]) < 30 and torch.equal(warped[2], pictures[2])
