"""Frames that come in YUV, and pieces of a video that are encoded side by side."""

import threading
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from faces import psnr, read_video

from animator.core.batches import Frames, YuvFrames, rebatch
from animator.core.errors import AnimatorError
from animator.core.options import Encoding
from animator.media import Destination, piece_encoder, read_photo
from animator.ops.yuv import to_yuv420

MANY_CORES = Encoding(cores=16)


def drifting(count):
    """Stripes that move, at uneven times."""
    phases = torch.arange(count)[:, None, None, None] * 0.7 + torch.arange(48)[:, None] / 5 + torch.arange(3)
    times = (0.03 + 0.01 * (torch.arange(count) % 3)).double().cumsum(0) - 0.03
    return Frames((phases.sin() * 100 + 128).byte().expand(-1, 32, -1, -1).contiguous(), times)


def write(path, frames, encoding, sound=None):
    Destination(path, encoding).write(rebatch([frames], 64), Fraction(25), sound=sound)
    return path


@pytest.mark.parametrize(("name", "height", "width"), [("a.mp4", 202, 254), ("a.mp4", 201, 99), ("a.webm", 64, 64)])
def test_yuv_gives_the_colours_that_ffmpeg_s_conversion_does(source_path, tmp_path, name, height, width):
    pixels, times = read_photo(source_path)[None, 40 : 40 + height, 120 : 120 + width], torch.zeros(1).double()
    ours, theirs = (
        read_video(write(tmp_path / f"{number}{name}", frames, Encoding(quality=100))).pixels
        for number, frames in enumerate([YuvFrames(to_yuv420(pixels), times), Frames(pixels, times)])
    )
    assert ours.shape == theirs.shape and (ours.float() - theirs).mean((0, 1, 2)).abs().max() < 0.3
    assert psnr(ours[:, :height, :width], pixels) > psnr(theirs[:, :height, :width], pixels) - 0.2


@pytest.mark.parametrize(("suffix", "count"), [(".mp4", 1300), (".mov", 500), (".mkv", 501)])
def test_pieces_make_one_file_with_the_same_frames_times_and_sound(system_ffmpeg, tmp_path, suffix, count):
    frames, sound = drifting(count), system_ffmpeg.make("tone.m4a", f"sine=duration={count / 25}:sample_rate=8000")
    whole, pieced = (
        write(tmp_path / f"{each.cores}{suffix}", frames, each, sound) for each in (Encoding(), MANY_CORES)
    )
    assert np.array_equal(system_ffmpeg.times(pieced), system_ffmpeg.times(whole))
    seen = [torch.tensor(system_ffmpeg.pixels(each, 48, 32)) for each in (whole, pieced)]
    worst = [min(map(psnr, each, frames.pixels)) for each in seen]
    assert worst[1] > max(worst[0] - 1, 28) and pieced.stat().st_size < whole.stat().st_size * 1.03
    assert np.array_equal(system_ffmpeg.sound(pieced), system_ffmpeg.sound(whole))
    with av.open(pieced) as container:
        stored = sorted((each.pos, float(each.pts * each.time_base)) for each in container.demux() if each.size)
    assert np.abs(np.diff([time for _, time in stored])).max() < 1  # a player need not jump about for the sound


class Held:
    """Stands between a piece and its encoder, and makes it wait for a signal."""

    def __init__(self, context, before):
        self._context, self._before = context, before

    def encode(self, frame):
        self._before(self._context)
        return self._context.encode(frame)


def hold_pieces(monkeypatch, before):
    create = piece_encoder.PieceEncoder._next_context
    monkeypatch.setattr(piece_encoder.PieceEncoder, "_next_context", lambda self: Held(create(self), before))


def test_pieces_are_encoded_at_once_under_one_header(monkeypatch, tmp_path):
    contexts, together = [], threading.Barrier(3, timeout=120)

    def meet(context):
        if context not in contexts:
            contexts.append(context)
            together.wait()

    hold_pieces(monkeypatch, meet)
    with av.open(write(tmp_path / "a.mp4", drifting(800), MANY_CORES)) as container:
        header = container.streams.video[0].codec_context.extradata
    sets = [each for context in contexts for each in context.extradata.split(b"\0\0\0\1")[1:]]
    assert len(sets) == 6 and all(each in header for each in sets)


def test_a_slow_encoder_holds_the_frames_back(monkeypatch, tmp_path):
    monkeypatch.setattr(piece_encoder, "_MOST_WAITING_BYTES", 130 * 48 * 32 * 3 // 2)
    given, waiting = [], []
    hold_pieces(monkeypatch, lambda _: (waiting.append(len(given) - 250 - len(waiting)), threading.Event().wait(1e-3)))
    frames = (given.append(None) or each for each in rebatch([drifting(750)], 1))
    Destination(tmp_path / "a.mp4", MANY_CORES).write(frames, Fraction(25))
    assert max(waiting) <= 132


def test_a_piece_that_fails_leaves_no_file_and_no_thread(monkeypatch, tmp_path):
    def fail(context):
        raise av.FFmpegError(12, "Cannot allocate memory")

    hold_pieces(monkeypatch, fail)
    with pytest.raises(AnimatorError, match=r"a\.mp4 cannot be encoded"):
        write(tmp_path / "a.mp4", drifting(600), MANY_CORES)
    assert not list(tmp_path.iterdir()) and not [each for each in threading.enumerate() if "encode" in each.name]


def test_only_many_cores_and_pictures_that_can_wait_get_pieces():
    cases = (2, 512, 512), (8, 512, 512), (64, 512, 512), (64, 1920, 1080), (64, 3840, 2160)
    assert [piece_encoder.encoder_count(*case) for case in cases] == [1, 2, 4, 2, 1]
