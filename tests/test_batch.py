import csv
import functools
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
import torch
from faces import animate, read_video

import animator
from animator.engine.batch import worker

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture(autouse=True)
def inputs(in_tmp_path, source_path, source2_path, short_driver):
    Path("in").mkdir()
    for name, original in {"a.jpg": source_path, "=b.jpg": source2_path, "talk.mp4": short_driver}.items():
        shutil.copy(original, Path("in", name))


def summary():
    with open("out/summary.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_folder_is_tracked_once_and_a_rerun_does_only_what_is_left(monkeypatch, system_ffmpeg):
    calls = []
    for name in ("track", "Animator"):
        real = getattr(worker, name)
        counted = functools.wraps(real, updated=())(
            lambda *a, real=real, name=name, **k: calls.append(name) or real(*a, **k)
        )
        monkeypatch.setattr(worker, name, counted)
    shutil.copy("in/a.jpg", "in/a.jpeg")
    assert animate("batch", "in", "-o", "out", "--end", 0.5).exit_code == 0
    assert sorted(calls) == ["Animator"] * 3 + ["track"]
    assert [row["output"] for row in summary()] == ["'=b--talk.mp4", "a--talk.mp4", "a--talk-2.mp4"]
    assert len(system_ffmpeg.probe(Path("out/a--talk.mp4"))["streams"]) == 2
    single = animator.animate("in/a.jpg", "in/talk.mp4", end=0.5).path
    assert torch.equal(read_video(single).pixels, read_video(Path("out/a--talk.mp4")).pixels)

    Path("out/a--talk.mp4").unlink()
    animate("batch", "in", "-o", "out", "--end", 0.5)
    assert [row["status"] for row in summary()] == ["skipped", "done", "skipped"]
    # A result of other settings is neither passed off as this run's nor replaced.
    assert animate("batch", "in", "-o", "out", "--end", 0.2).exit_code == 1
    assert all("already exists" in row["message"] for row in summary())


def test_a_spreadsheets_table_runs_and_bad_jobs_do_not_stop_the_rest():
    rows = [
        "My jobs",
        "Source;Driver;Output;Strength;End;Notes",
        "missing.jpg;talk.mp4",
        "a.jpg;talk.mp4;clips/é.gif;0,5;0,2;mine",
        ";;;;;",
        "a.jpg;talk.mp4;;strong",
        "a.jpg;talk.mp4;../escape.mp4",
        "a.jpg;talk.mp4;CLIPS/É.gif",
        "a.jpg;=b.jpg",
    ]
    Path("in/jobs.csv").write_text("\r\n".join(rows), "utf-8-sig")
    result = animate("batch", "in/jobs.csv", "-o", "out")
    assert result.exit_code == 1 and "2 done, 0 skipped, 4 failed" in result.stderr
    causes = ["does not exist", "", "line 6: strength", "outside the output folder", "earlier job", ""]
    assert all(cause in row["message"] for cause, row in zip(causes, summary(), strict=True))
    assert len(read_video(Path("out/clips/é.gif"))) == 5 and Path("out/a--=b.png").exists()


def test_no_jobs_input_and_no_foreign_summary_is_replaced():
    Path("in/jobs.csv").write_text("source,driver,output\na.jpg,a.jpg,=b.jpg\n=b.jpg,a.jpg,c.png")
    first, second = animator.batch("in/jobs.csv", "in", overwrite=True)
    assert "also an input" in first.message and second.status == "done"
    Path("in/summary.csv").write_text("my own")
    assert "not an earlier run's" in animate("batch", "in/jobs.csv", "-o", "in").stderr


def test_ray_delivers_every_output_though_a_worker_is_killed(monkeypatch):
    ray = pytest.importorskip("ray")
    import psutil  # Ray brings it

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        object_store_memory=10**8,
    )
    killed, finished = [], threading.Event()

    def kill_a_worker_mid_job():
        pid = ray.get(ray.remote(lambda: os.getpid()).remote())
        while not (finished.is_set() or any(Path("out").glob(".animator/run-*/*/.animator-*.partial.mp4"))):
            time.sleep(0.01)
        for process in psutil.Process(pid).parent().children():
            if "run" in process.cmdline()[0].removeprefix("ray::") and process.cmdline()[0].startswith("ray::"):
                os.kill(process.pid, signal.SIGKILL)
                killed.append(process.pid)

    killer = threading.Thread(target=kill_a_worker_mid_job)
    killer.start()
    try:
        outcomes = animator.batch("in", "out", ray="auto")
    finally:
        finished.set()
        killer.join()
        ray.shutdown()
    assert killed and [each.status for each in outcomes] == ["done", "done"]
    assert sorted(path.name for path in Path("out").iterdir()) == [
        ".animator",
        "=b--talk.mp4",
        "a--talk.mp4",
        "summary.csv",
    ]
    assert [len(read_video(path)) for path in Path("out").glob("*.mp4")] == [36, 36]
