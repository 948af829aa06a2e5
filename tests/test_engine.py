import itertools
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from faces import portrait, psnr, read_video

import animator
from animator.core.batches import Frames
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import Transfers

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def stage_threads():
    return [thread for thread in threading.enumerate() if re.match("animator-(?!watchdog)", thread.name)]


def test_stages_keep_order_and_overlap():
    meeting = threading.Barrier(2, timeout=120)

    def meet_at(moment, items):
        for item in items:
            if item == moment:
                meeting.wait()
            yield item

    with Pipeline() as pipeline:
        first = pipeline.stage("first", meet_at(5, range(50)))
        assert list(pipeline.stage("second", meet_at(4, first))) == list(range(50))


def test_a_slow_reader_holds_the_stages_back():
    numbers = itertools.count()
    with Pipeline() as pipeline:
        next(pipeline.stage("second", pipeline.stage("first", numbers)))
        time.sleep(0.2)
    assert next(numbers) < 10
    assert not stage_threads()


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_an_error_in_any_stage_stops_all(failing):
    def step(stage, items):
        for item in items:
            if stage == failing and item == 20:
                raise LookupError(stage)
            yield item

    threads = torch.get_num_threads()
    with pytest.raises(LookupError, match=str(failing)), Pipeline() as pipeline:
        items = itertools.count()
        for stage in range(3):
            items = pipeline.stage(str(stage), step(stage, items))
        sum(items)
    assert not stage_threads()
    assert torch.get_num_threads() == threads


def test_frames_become_frames_as_files_do(source_path, short_driver, tmp_path):
    prepared, driver = animator.Animator(portrait(source_path)[0].numpy()), read_video(short_driver)
    frames = torch.from_numpy(np.stack(list(prepared.frames(driver.pixels.numpy(), frame_rate=24000 / 1001))))
    written = read_video(prepared.write(short_driver, tmp_path / "out.mp4").path).pixels
    assert frames.shape == written.shape == (36, 512, 512, 3)
    face = np.s_[:, 60:190, 160:290]
    assert psnr(frames[face], written[face]) > 33 > psnr(frames[face], portrait(source_path)[0][None][face])


def test_an_endless_driver_can_be_left(source_path):
    frames = animator.Animator(source_path).frames(itertools.repeat(portrait(source_path)[0].numpy()))
    first, *_, last = itertools.islice(frames, 20)
    frames.close()
    assert np.array_equal(first, last)
    assert not stage_threads()


def test_wrong_arguments_list_the_right_ones(source_path):
    with pytest.raises(ValueError, match="hybrid, cvae, warp"):
        animator.Animator(source_path, renderer="best")
    with pytest.raises(ValueError, match="uint8"):
        animator.Animator(np.zeros((64, 64, 3)))
    with pytest.raises(animator.AnimatorError, match=r"cuda:99.*auto, cpu"):
        choose_compute("cuda:99")


@pytest.mark.parametrize(
    ("instructions", "has_bf16", "precision"),
    [("AVX512", True, "bf16"), ("AVX512", False, "int8"), ("AVX2", False, "int8"), ("DEFAULT", False, "fp32")],
)
def test_bf16_is_chosen_only_where_the_processor_has_it(monkeypatch, instructions, has_bf16, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    assert choose_compute("cpu") == choose_compute("cpu", precision)
    assert choose_compute("cpu").dtype == (torch.bfloat16 if has_bf16 else torch.float32)


@needs_cuda
def test_frames_survive_the_streams():
    transfers = Transfers(choose_compute("cuda"))
    sent = [Frames(torch.randint(200, (8, 720, 1280, 3), dtype=torch.uint8), torch.zeros(8)) for _ in range(12)]
    arrived = (flight.wait() for flight in [transfers.upload(frames) for frames in sent])
    returning = [transfers.download(Frames(frames.pixels + 1, frames.times)) for frames in arrived]
    for frames, flight in zip(sent, returning, strict=True):
        assert flight.frames.pixels.is_pinned()
        assert torch.equal(flight.wait().pixels, frames.pixels + 1)


@needs_cuda
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_cuda_gives_the_cpus_frames(source2_path, short_driver, precision):
    driver = read_video(short_driver).pixels.numpy()
    on_cpu, on_cuda = (
        torch.from_numpy(np.stack(list(animator.Animator(source2_path, **settings).frames(driver))))
        for settings in ({"device": "cpu", "precision": "fp32"}, {"device": "cuda", "precision": precision})
    )
    assert psnr(on_cpu, on_cuda) > 35


@needs_cuda
def test_cuda_graphs_give_the_same_frames(source2_path, monkeypatch, caplog):
    prepared, amounts = animator.Animator(source2_path, device="cuda"), (0.3, 0.8, 0.5, 0.6)
    with caplog.at_level("INFO"):
        replayed = [torch.from_numpy(prepared.edit(mouth=amount)) for amount in amounts]
    assert "without a CUDA graph" not in caplog.text or "without Triton" in caplog.text
    monkeypatch.setenv("ANIMATOR_CUDA_GRAPHS", "0")
    for amount, each in zip(amounts, replayed, strict=True):
        assert psnr(torch.from_numpy(prepared.edit(mouth=amount)), each) > 50


@pytest.fixture
def eight_threads():
    before = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(8), cv2.setNumThreads(6)
    yield
    torch.set_num_threads(before[0]), cv2.setNumThreads(before[1])


@pytest.mark.parametrize("thread_count", [1, 2])
def test_overlapping_jobs_leave_the_thread_counts_as_they_were(eight_threads, thread_count):
    def counts(thread):
        return thread.submit(lambda: (torch.get_num_threads(), cv2.getNumThreads())).result()

    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as later:
        jobs = [(one, Pipeline()), ([one, other][thread_count - 1], Pipeline())]
        for thread, job in jobs:
            thread.submit(job.__enter__).result()
        for thread, job in jobs:  # the first to start is the first to end
            assert counts(thread) == (4, 4)
            thread.submit(job.__exit__).result()
        assert [counts(thread) for thread in (one, other, later)] == [(8, 6)] * 3
