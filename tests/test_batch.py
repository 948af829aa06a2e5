import csv
import functools
import hashlib
import os
import shutil
import signal
import threading
import time
from pathlib import Path, PureWindowsPath

import pytest
import torch
from faces import animate, read_video

import animator
from animator.batching import worker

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
    assert animate("batch", "in", "-o", "out", "--end", 0.2).exit_code == 0
    assert [len(read_video(path)) for path in Path("out").glob("*.mp4")] == [5, 5, 5]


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


def run(*rows, **options):
    """Each row's status. A row gives the source, the output and the strength."""
    Path("in/jobs.csv").write_text("driver,source,output,strength\n" + "".join(f"a.jpg,{row}\n" for row in rows))
    return [each.status for each in animator.batch("in/jobs.csv", "out", size=64, **options)]


def outputs():
    return {path.name: path.read_bytes() for path in Path("out").glob("*.png")}


def after_each_render(monkeypatch, action):
    write = animator.Animator.write
    monkeypatch.setattr(animator.Animator, "write", lambda *a, **k: (write(*a, **k), action())[0])


def test_an_emptied_or_changed_output_is_redone_and_the_change_is_kept():
    rows = [f"a.jpg,{name}.png" for name in ("emptied", "changed", "intact")]
    run(*rows)
    first, changed = outputs(), Path("out/changed.png")
    times, edited = changed.stat(), first["changed.png"][::-1]
    Path("out/emptied.png").write_bytes(b"")
    changed.write_bytes(edited)
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert run(*rows) == ["done", "done", "skipped"]
    assert outputs() == first | {"changed-earlier-1.png": edited}
    assert "changed-earlier-1.png" in summary()[1]["message"]
    assert run(*rows) == ["skipped"] * 3


def test_a_folder_of_frames_is_redone_when_one_is_lost_and_keeps_the_users_files():
    assert run("a.jpg,frames") + run("a.jpg,frames") + run("=b.jpg,frames") == ["done", "skipped", "done"]
    Path("out/frames/000000.png").rename("out/frames/mine.png")
    assert run("=b.jpg,frames") == ["done"]
    assert Path("out/frames/000000.png").read_bytes() == Path("out/frames-earlier-1/mine.png").read_bytes()


def test_another_source_of_the_same_name_size_and_time_is_noticed():
    for folder, original in {"one": "in/a.jpg", "two": "in/=b.jpg"}.items():
        Path("in", folder).mkdir()
        Path("in", folder, "face.jpg").write_bytes(Path(original).read_bytes().ljust(10**6, b"\0"))
        os.utime(Path("in", folder, "face.jpg"), (10**9, 10**9))
    run("one/face.jpg,x.png", "two/face.jpg,y.png")
    first = outputs()
    assert run("two/face.jpg,x.png", "two/face.jpg,y.png") == ["done", "skipped"]
    assert outputs() == dict.fromkeys(first, first["y.png"]) != first


def test_a_changed_input_or_option_redoes_that_job_alone_and_a_users_file_stays():
    Path("out").mkdir()
    Path("out/mine.png").write_bytes(b"mine")
    shutil.copy("in/a.jpg", "in/c.jpg")
    run("c.jpg,x.png", "=b.jpg,y.png", "=b.jpg,z.png", "a.jpg,mine.png", motion="absolute")
    first = outputs()
    shutil.copy("in/=b.jpg", "in/c.jpg")
    os.utime("in/a.jpg", (10**9, 10**9))  # a new time alone is no change
    statuses = run("c.jpg,x.png", "=b.jpg,y.png,0.2", "=b.jpg,z.png", "a.jpg,mine.png", motion="absolute")
    assert statuses == ["done", "done", "skipped", "failed"]
    assert outputs() == first | {"x.png": first["z.png"], "y.png": outputs()["y.png"]}
    assert outputs()["y.png"] != first["y.png"]


def test_the_records_of_version_0_3_are_honoured():
    def digest(*parts):
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]

    photo = Path("in/a.jpg").stat()
    Path("out/.animator").mkdir(parents=True)
    names = ["same.png", "emptied.png", "edited.png", "outdated.png"]
    for name in names:
        Path("out", name).write_bytes(b"" if name == "emptied.png" else b"result")
        record = Path("out/.animator", digest(name))
        record.write_text(digest([("a.jpg", photo.st_size, int(photo.st_mtime))] * 2, [("size", 64)]))
    os.utime("out/edited.png", (time.time() + 60,) * 2)
    rows = [f"a.jpg,{name}" for name in names[:-1]] + ["a.jpg,outdated.png,0.5"]
    assert run(*rows) == ["skipped", "done", "done", "done"]
    assert {name for name, data in outputs().items() if data == b"result"} == {"same.png", "edited-earlier-1.png"}
    assert len(outputs()) == 5 and run(*rows) == ["skipped"] * 4


@pytest.mark.parametrize("is_rerun", [False, True])
def test_a_file_that_appears_during_a_job_is_kept_and_so_is_the_result(monkeypatch, is_rerun):
    if is_rerun:
        run("=b.jpg,x.png")
    after_each_render(monkeypatch, lambda: Path("out/x.png").write_bytes(b"mine"))
    assert run("a.jpg,x.png") == ["failed"] and "x-2.png" in summary()[0]["message"]
    assert outputs()["x.png"] == b"mine" and outputs()["x-2.png"].startswith(b"\x89PNG")
    if not is_rerun:
        assert run("a.jpg,x.png") == ["failed"] and "already exists" in summary()[0]["message"]


def test_a_result_outlasts_the_run_when_its_folder_has_gone(monkeypatch):
    after_each_render(monkeypatch, lambda: Path("out/clips").rmdir())
    assert run("a.jpg,clips/x.png") == ["failed"]
    (kept,) = Path("out").rglob("*.png")
    assert str(kept) in summary()[0]["message"] and kept.read_bytes().startswith(b"\x89PNG")


def test_no_name_leaves_the_output_folder_on_any_system():
    names = ["/x.png", "D:x.png", r"\x.png", r"D:\x.png", r"\\?\D:\x.png", r"a\..\..\x.png", "./D:x.png", r"..\x.png"]
    for name in names[:5]:
        assert not (PureWindowsPath("C:/out") / name).is_relative_to("C:/out")
    assert run(*(f"a.jpg,{name}" for name in names)) == ["failed"] * len(names)
    assert all("outside the output folder" in row["message"] for row in summary())
    assert sorted(path.name for path in Path("out").iterdir()) == [".animator", "summary.csv"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no colons in names")
def test_a_default_name_may_have_a_colon():
    shutil.copy("in/a.jpg", "in/a:b.jpg")
    assert run("a:b.jpg") == ["done"] and list(outputs()) == ["a:b--a.png"]


def test_a_name_in_another_encoding_is_refused_and_a_note_is_not():
    table = "Séance 2\nsource,driver,output,notes\na.jpg,a.jpg,{}.png,déjà vu\n"
    Path("in/jobs.csv").write_text(table.format("Zoë"), "cp1252")
    with pytest.raises(animator.AnimatorError, match=r"jobs.csv, line 3: output is not UTF-8.*CSV UTF-8.*cp1252"):
        animator.batch("in/jobs.csv", "out")
    for name, encoding in {"Zoë": "utf-8-sig", "Zoe": "cp1252"}.items():
        Path("in/jobs.csv").write_text(table.format(name), encoding)
        animator.batch("in/jobs.csv", "out", size=64)
    assert outputs().keys() == {"Zoë.png", "Zoe.png"}


@pytest.mark.slow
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
