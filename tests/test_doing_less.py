"""Work that is skipped or overlapped must not change the result."""

import threading
from dataclasses import replace
from fractions import Fraction
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from faces import CPU, edited, portrait, state_of

import animator
from animator.api import puppet
from animator.core.batches import Frames, single_frame
from animator.core.state import GroupState
from animator.drivers import camera
from animator.drivers.camera import CameraDriver, Detail
from animator.media import read_photo
from animator.ops import compositing, cores, raster
from animator.ops.affine import compose, invert, pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.filters import box_blur, dilated
from animator.ops.outlines import column_crossings
from animator.ops.sampling import remap
from animator.ops.tensors import channels_last
from animator.ops.texture import Texture
from animator.realtime.shedding import LoadShedder
from animator.rendering.mouth import MouthPainter
from animator.runtime.devices import choose_compute
from animator.runtime.gradients import Untracked
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import Transfers
from animator.tracking.mesh import MeshEstimator
from animator.tracking.setup import TrackerSetup
from animator.tracking.tracker import Tracker


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def shut_source(source2_path):
    return animator.Animator(source2_path, precision="fp32")._source


def opening(source, amounts):
    state = state_of(edited(source.points[0], {"mouth": torch.tensor(amounts)}, len(amounts)))
    return GroupState([replace(state, times=torch.arange(len(amounts)).double())])


def recording_counts(monkeypatch, owner, name):
    counts, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, *given: counts.append(len(given[0])) or method(self, *given))
    return counts


def test_the_mouth_is_painted_only_in_frames_whose_lips_have_parted(shut_source, monkeypatch):
    states = opening(shut_source, [0, 0.5, 0.6, 0, 0.4])
    alone = torch.cat([shut_source.draw(states[frame : frame + 1]) for frame in range(5)])
    counts = recording_counts(monkeypatch, MouthPainter, "_paint")
    assert (shut_source.draw(states).int() - alone).abs().max() <= 2
    assert counts == [2, 1]


def test_a_frame_in_which_nothing_moved_is_drawn_once(shut_source, monkeypatch):
    # Exact repeats, as the retargeter's dead band gives. Equal rows of one product can be rounded differently.
    state = opening(shut_source, [0.5, 0.2]).faces[0][torch.tensor([0, 0, 0, 1, 1])]
    states, renderer = GroupState([replace(state, times=torch.arange(5).double())]), shut_source.renderer
    expected, counts = shut_source.draw(states), recording_counts(monkeypatch, type(renderer), "warp")
    with Pipeline() as pipeline:
        frames = Frames.join(list(Transfers(choose_compute("cpu")).draw(renderer, [states], pipeline)))
    assert counts == [2] and frames.times.tolist() == [0, 1, 2, 3, 4]
    assert (frames.pixels.int() - expected).abs().max() <= 2


def test_many_cores_draw_the_same_frames(shut_source, monkeypatch):
    states = opening(shut_source, [0.1, 0.3, 0.5, 0.7])
    expected = shut_source.draw(states)
    monkeypatch.setattr(cores, "worker_count", lambda: 4)
    cores._pool.cache_clear()
    assert torch.equal(shut_source.draw(states), expected)


def test_a_repeated_frame_is_tracked_once(source_path, monkeypatch):
    picture = portrait(source_path)[0]
    pixels = torch.stack([picture, picture, picture, picture.roll(2, 1)])
    counts = recording_counts(monkeypatch, MeshEstimator, "__call__")
    (seen,) = Tracker(CPU).track([Frames(pixels, torch.arange(4).double())])
    assert counts == [2] and seen.times.tolist() == [0, 1, 2, 3] and torch.equal(seen.points[0], seen.points[2])
    assert (seen.points[3] - seen.points[0])[:, 0].mean() == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("channels", [3, 4])
def test_a_reused_texture_gives_what_bicubic_sampling_does(source_path, channels, monkeypatch):
    picture, behind = portrait(source_path)[0][100:200, 150:270], torch.full((100, 120, 3), 90, dtype=torch.uint8)
    matte = (pixel_centres(100, 120) - 50).norm(dim=2, keepdim=True).neg().add(45).mul(40).clamp(0, 255).byte()
    layer = torch.cat([picture, matte], 2)[..., :channels].contiguous()
    monkeypatch.setattr(raster, "_BAND_PIXELS", 120 * 7)
    corners = torch.tensor([[[9.0, 4, 0], [130, 0, 0], [3, 90, 0], [111, 97, 0]]])
    mesh = corners, corners[0, :, :2] * 1.07 - 3.3, torch.tensor([[0, 1, 2], [1, 2, 3]])
    places, frames = raster.rasterise(*mesh, 100, 120), torch.empty_like(behind)[None]
    Texture(layer, behind if channels == 4 else None, reused=True).warp_into(frames, *mesh)
    expected = compositing.alpha_composite(remap(layer, places), behind) if channels == 4 else remap(layer, places)
    assert (frames.float() - expected).abs().mean() < 0.5


def test_the_compiled_outline_is_the_differentiable_one():
    angles = torch.linspace(0, 2 * torch.pi, 21)[:-1]
    outlines = torch.stack([angles.cos() * 30 + 48, angles.sin() * 9 + 20], 1) + torch.randn(3, 20, 2)
    columns = torch.arange(96)[None] + 0.5
    differentiable = column_crossings(outlines.clone().requires_grad_(), columns)
    torch.testing.assert_close(column_crossings(outlines, columns), differentiable, atol=0.01, rtol=0)


def test_late_frames_shed_detail_and_it_returns_ever_more_warily():
    shedder = LoadShedder(30)

    def after(frames, delay):
        for _ in range(frames):
            shedder.note(delay)
        return shedder.detail

    assert after(100, 0.03) == after(1, 0.5) == Detail.SKIN  # one hiccup is no reason
    assert after(5, 0.06) == Detail.MOUTH and after(50, 0.06) == Detail.LANDMARKS
    assert after(500, 0.035) == Detail.LANDMARKS  # it only just keeps up
    assert after(8, 0.02) == after(100, 0.02) == Detail.MOUTH and after(20, 0.02) == Detail.SKIN
    assert not shedder.overlaps and after(24, 0.08) == Detail.LANDMARKS and shedder.overlaps
    assert after(100, 0.035) == Detail.LANDMARKS and not shedder.overlaps


@pytest.mark.parametrize("detail", Detail)
def test_a_camera_reads_only_what_it_can_afford(source_path, detail):
    frames, tracker = [single_frame(portrait(source_path)[0])], TrackerSetup(choose_compute("cpu"))
    (seen,) = CameraDriver(frames, Fraction(30), tracker, lambda: detail).start(Pipeline()).batches
    assert seen.found and (seen.mouth.any(), seen.skin.any()) == (detail >= Detail.MOUTH, detail >= Detail.SKIN)


@pytest.mark.parametrize("overlaps", [True, False])
def test_the_next_item_may_be_made_while_the_last_is_used_and_no_further_one(overlaps):
    started = [threading.Event() for _ in range(3)]
    numbers = (each.set() or number for number, each in enumerate(started))
    with Pipeline() as pipeline:
        items = pipeline.one_ahead("test", numbers, lambda: overlaps, lambda: None)
        assert next(items) == 0 and started[1].wait(30 if overlaps else 0.1) == overlaps and not started[2].wait(0.1)
        assert list(items) == [1, 2]


def test_the_quick_forms_for_a_few_numbers_agree_with_torch():
    values, matrix = torch.tensor([[-1, 0.1, 0.25], [0.9, 2, torch.nan]]), torch.tensor([[[2, -1, 30], [0.5, 3, -7]]])
    for ends in ((0, 1), (0.8, 0.2)):
        torch.testing.assert_close(
            smoothstep(values, *ends), smoothstep(values.double(), *ends).float(), equal_nan=True
        )
    for inverse in (invert(matrix)[0], invert(matrix.expand(2, -1, -1))[1]):
        torch.testing.assert_close(compose(inverse, matrix[0]), torch.eye(2, 3))


def test_what_is_made_untracked_can_still_be_used_in_training():
    with Untracked():
        cached = torch.ones(3)[:2]
    weights = torch.ones(2, requires_grad=True)
    with torch.enable_grad():
        (weights * cached).sum().backward()
    assert weights.grad.tolist() == [1, 1]


def test_a_puppet_that_must_keep_up_sheds_detail_when_it_is_slow(source_path, monkeypatch):
    clock, read, with_features = count(), [], camera.with_features
    monkeypatch.setattr(puppet, "time", SimpleNamespace(perf_counter=lambda: next(clock) / 10))
    monkeypatch.setattr(camera, "with_features", lambda *given: read.append(1) or with_features(*given))
    portrait, picture = animator.Puppet(source_path, size=96), read_photo(source_path)[::2, ::2].numpy()
    for frame in range(18):
        portrait.follow(picture, frame / 30, keeps_up=True)
    assert len(read) == 16
    portrait.follow(picture, 1)
    assert len(read) == 17


def test_many_planes_are_put_channels_last_unchanged():
    planes = torch.rand(2, 16, 4, 6)
    assert channels_last(planes).equal(planes) and channels_last(planes).permute(0, 2, 3, 1).is_contiguous()


@pytest.mark.parametrize("black_outside", [False, True])
def test_opencv_s_filters_agree_with_torch(black_outside):
    planes = torch.randn(2, 3, 9, 12)
    blurred = (box_blur(each, 7, 3, black_outside=black_outside).float() for each in (planes, planes.double()))
    torch.testing.assert_close(*blurred)
    assert torch.equal(dilated(planes - 9, 5), dilated((planes - 9).double(), 5).float())
