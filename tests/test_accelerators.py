"""The GPU's code paths and their order, on a pretend card, and the faster precisions."""

import threading
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from faces import acted, psnr, read_video, state_of
from pretend_card import CARD, KERNELS, Stream, pretend_card, pretend_it_is_apple_s

import animator
from animator import media
from animator.core.batches import Frames, YuvFrames
from animator.core.options import Encoding
from animator.core.state import GroupState
from animator.runtime import transfers
from animator.runtime.devices import choose_compute
from benchmarks import launches

ON_CPU = {"device": "cpu", "precision": "fp32"}
ON_CARD = {"device": "cuda", "precision": "fp32"}
FACE = np.s_[..., 130:330, 170:360, :]  # of the second source


@pytest.fixture
def card(monkeypatch):
    with pretend_card(monkeypatch) as card:
        yield card
    assert card.refused == [] and all(all(kernel._works.values()) for kernel in KERNELS)  # nothing fell back


def animated(source, driver, **settings):
    return torch.from_numpy(np.stack(list(animator.Animator(source, **settings).frames(driver))))


@pytest.fixture(scope="module")
def driver(short_driver):
    return read_video(short_driver).pixels[::3].numpy()


@pytest.fixture(scope="module")
def exact(source2_path, driver):
    return animated(source2_path, driver, device="cpu", precision="fp32")


def test_a_card_gives_the_cpu_s_frames_on_four_streams(exact, card, source2_path, driver):
    assert psnr(animated(source2_path, driver, **ON_CARD)[FACE], exact[FACE]) > 40
    assert card.streams_used >= {card.default, *transfers._streams(CARD)}


@pytest.mark.parametrize(("name", "in_yuv"), [("a.mp4", True), ("a.gif", False)])
def test_a_video_s_frames_come_down_in_yuv(card, monkeypatch, source_path, tmp_path, name, in_yuv):
    came, wait = [], transfers.PendingCopy.wait
    monkeypatch.setattr(transfers.PendingCopy, "wait", lambda copy: came.append(copy.frames) or wait(copy))
    portrait = animator.Animator(source_path, size=201, **ON_CARD)
    written = read_video(portrait.write(source_path, tmp_path / name).path).pixels[0, :201, :201, :3]
    assert isinstance(came[-1], YuvFrames) == in_yuv
    assert psnr(written, portrait._source.picture) > 30


def test_the_pretend_card_notices_a_missing_wait(card, monkeypatch, source2_path, driver):
    monkeypatch.setattr(Stream, "wait_event", lambda stream, event: None)
    with pytest.raises(AssertionError, match="still writing"):
        animated(source2_path, driver, **ON_CARD)


@pytest.mark.parametrize("options", [{}, {"renderer": "cvae"}, {"size": 1400, "background": "green"}])
def test_nothing_waits_for_the_card_inside_a_batch(card, source2_path, options):
    prepared = animator.Animator(source2_path, **ON_CARD, **options)._source
    targets = GroupState(
        [state_of(torch.stack([acted(prepared.points[0], jaw=3, lids=(0, 1), degrees=(9, 0, 0))] * 2))]
    )
    with torch.no_grad():
        for _ in range(2):  # what is worked out once, and then the graph's capture
            prepared.renderer(targets)
        card.waits.clear()
        assert prepared.renderer(targets).pixels.is_cuda
    assert card.waits == []


def test_after_warm_up_a_batch_takes_at_most_40_launches_and_3_waits(source_path, short_driver, tmp_path):
    found = launches.counts(source_path, short_driver, tmp_path / "a.mp4", batch=8, end=1)
    assert found["launches"]["all"] <= 40 and found["waits"]["all"] <= 3


@pytest.mark.parametrize("kind", ["photo", *(pytest.param(each, marks=pytest.mark.slow) for each in ("group", "cvae"))])
def test_one_graph_draws_the_cpu_s_frames_in_any_pose(card, source_path, kind):
    picture = media.read_photo(source_path)[:300, 120:340]
    picture = (torch.cat([picture, picture.flip(1)], 1) if kind == "group" else picture).numpy()
    options = {"group": {"face": "all"}, "cvae": {"renderer": "cvae"}}.get(kind, {})
    on_cpu, on_card = (animator.Animator(picture, **each, **options)._source for each in (ON_CPU, ON_CARD))
    card.checks_replays = True
    # The fourth needs larger windows, and then three frames are padded to four.
    for jaw, yaw, shift, count in (
        (3, 9, 0, 1),
        (1, -5, 2, 1),
        (2, 0, -3, 1),
        (3, 5, 40, 3),
        (1, 8, 40, 4),
        (2, -9, 0, 3),
    ):
        poses = [{"jaw": jaw + each / 2, "lids": (jaw / 4, 1), "degrees": (yaw, each, 0)} for each in range(count)]
        faces = (torch.stack([acted(face, **pose) for pose in poses]) + shift for face in on_cpu.points)
        states = GroupState(list(map(state_of, faces)))
        assert psnr(on_card.draw(states), on_cpu.draw(states)) > 45
    assert sum(not isinstance(each, bool) for each in on_card.renderer._drawing._graphed._seen.values()) == 2


def test_shut_eyes_open_on_a_card_as_on_the_cpu(card, source_path):
    shut = animator.Animator(source_path, device="cpu").edit(eyes=-1)
    on_cpu, on_card = (animator.Animator(shut, **each) for each in (ON_CPU, ON_CARD))
    for options in ({"eyes": 1}, {"like": source_path}):
        assert psnr(*(torch.from_numpy(each.edit(**options)) for each in (on_cpu, on_card))) > 40
    with torch.no_grad():
        on_card._source.renderer(on_card._source.rest)
        card.waits.clear()
        on_card._source.renderer(on_card._source.rest)
    assert card.waits == []


def test_running_out_of_memory_lowers_the_batch_and_goes_on(exact, card, source2_path, driver, caplog):
    card.largest_tensor = 8_000_000
    with caplog.at_level("INFO"):
        assert psnr(animated(source2_path, driver, **ON_CARD)[FACE], exact[FACE]) > 40
    assert "ran out of memory" in caplog.text
    prepared = animator.Animator(source2_path, **ON_CARD)
    prepared.edit(smile=1)
    card.largest_tensor = 1_000_000
    with pytest.raises(animator.AnimatorError, match='device="cpu"'):
        list(prepared.frames(driver[:1]))


def test_live_mode_leaves_the_card_alone_unless_it_is_asked_for(card, monkeypatch, source_path, short_driver):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert animator.live(source_path, camera=short_driver, window=False)["frames"]
    assert not card.streams_used


def test_the_batch_fits_the_card_s_free_memory(card):
    compute, sizes = choose_compute(**ON_CARD), []
    for card.free_bytes in (1 << 28, 4 << 30, 80 << 30):
        sizes.append(compute.batch_size(512, 512))
    assert sizes == [1, 16, 128]


def test_the_other_jobs_run_on_a_card(card, source_path, long_haired_path, short_driver, tmp_path):
    parts = dict.fromkeys(["hair", "mouth", "body"], long_haired_path)
    on_cpu, on_card = (
        torch.from_numpy(animator.Remixer(parts, **each).remix(source_path)) for each in (ON_CPU, ON_CARD)
    )
    assert psnr(on_cpu, on_card) > 40
    assert animator.animate(short_driver, short_driver, tmp_path / "a.mp4", end=0.1, **ON_CARD).frame_count == 3
    units = [animator.action_units(short_driver, device=each).intensities for each in ("cpu", "cuda")]
    assert np.abs(units[0] - units[1]).mean() < 0.02
    assert animator.live(source_path, camera=short_driver, window=False, **ON_CARD)["frames"]
    assert animator.sample(source_path, tmp_path / "a.png", count=2, device="cuda").path.exists()


@pytest.mark.slow
def test_only_the_caller_s_thread_uses_mps(exact, card, monkeypatch, source2_path, short_driver, driver, tmp_path):
    pretend_it_is_apple_s(monkeypatch)
    on_mps = {"device": "mps", "precision": "fp32"}
    assert psnr(animated(source2_path, driver, **on_mps)[FACE], exact[FACE]) > 40
    media.Destination(clip := tmp_path / "clip.mp4").write([read_video(short_driver)[:2]], Fraction(24))
    animator.animate(clip, source2_path, tmp_path / "a.mp4", remix={"mouth": source2_path}, **on_mps)
    animator.animate(source2_path, clip, tmp_path / "b.mp4", **on_mps)
    animator.animate(source2_path, source2_path, tmp_path / "c.png", **on_mps)
    animator.action_units(clip, device="mps")
    animator.live(source2_path, camera=clip, window=False, record=tmp_path / "d.mp4", **on_mps)
    assert card.threads_used == {threading.current_thread()}


def test_without_a_working_nvenc_or_nvdec_the_cpu_does_it(tmp_path):
    ramp = torch.linspace(0, 255, 1920).byte()[None, None, :, None].expand(2, 1080, -1, 3).contiguous()
    media.Destination(tmp_path / "a.mp4", Encoding(card=99)).write(
        [Frames(ramp, torch.arange(2.0).double())], Fraction(1)
    )
    with media.VideoReader(tmp_path / "a.mp4", card=99) as reader:
        assert psnr(next(reader.batches(2)).pixels, ramp) > 40


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_matches_fp32_to_40_db_inside_the_face(exact, source2_path, source_path, driver, precision):
    assert psnr(animated(source2_path, driver, device="cpu", precision=precision)[FACE], exact[FACE]) > 40
    jobs = [
        lambda **settings: animator.Animator(source2_path, **settings).edit(mouth=0.6, smile=1),
        lambda **settings: animator.Animator(source2_path, renderer="cvae", **settings).edit(mouth=0.6),
        lambda **settings: animator.Remixer({"mouth": source_path, "face": source_path}, **settings).remix(
            source2_path
        ),
    ]
    for job in jobs:
        half, full = (torch.from_numpy(job(device="cpu", precision=each))[FACE] for each in (precision, "fp32"))
        assert psnr(half, full) > 40


def test_the_mesh_is_posed_on_the_card_in_a_graph(card, source_path):
    picture = media.read_photo(source_path)[:300, 120:340]
    group = torch.cat([picture, picture.flip(1)], 1).numpy()
    on_cpu, on_card = (animator.Animator(group, face="all", size=256, **each)._source for each in (ON_CPU, ON_CARD))
    with torch.no_grad():
        for jaw, yaw in ((3, 30), (1, -5), (4, -20)):
            faces = (
                torch.stack([acted(face, jaw=jaw, degrees=(yaw, n, 5)) for n in range(3)]) for face in on_cpu.points
            )
            states = GroupState([replace(state_of(each), shoulders=torch.rand(3, 3) / 9) for each in faces])
            card.launches.clear()
            posed = on_card.renderer._posed(states)
            launched = len(card.launches)
            for ours, theirs in zip(posed, on_cpu.renderer._posed(states), strict=True):
                assert ours.vertices.is_cuda and torch.allclose(ours.vertices.cpu(), theirs.vertices, atol=0.01)
    assert launched == 3 and len(card.graphs) == 1
