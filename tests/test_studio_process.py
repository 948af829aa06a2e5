"""How the studio starts and stops."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

httpx = pytest.importorskip("httpx")
pytest.importorskip("gradio")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

# On Windows, Ctrl-C only sets a flag, which a thread that waits for a lock never sees. So does `interrupt_main`.
WINDOWS_CTRL_C = """
import _thread, signal, sys, threading
from animator.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=lambda: sys.stdin.readline() and _thread.interrupt_main(), daemon=True).start()
main()
"""


@contextmanager
def studio_with_an_upload(folder, photo, launcher=("-m", "animator"), **environment):
    """Afterwards it must have stopped cleanly, and left no picture."""
    inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with subprocess.Popen(
        [sys.executable, *launcher, "studio", "--no-browser"],
        cwd=folder,
        env=inherited | environment | {"TMPDIR": str(folder)},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        try:
            address = next(found[1] for line in process.stderr if (found := re.search(r"is at (\S+)/\.", line)))
            files = {"files": ("face.jpg", photo.read_bytes())}
            httpx.post(f"{address}/gradio_api/upload", files=files, trust_env=False, timeout=120)
            assert list(folder.rglob("face.jpg"))
            yield process
            assert process.wait(120) == 0
        finally:
            process.kill()
    assert not list(folder.rglob("*.jpg"))


@pytest.mark.slow
def test_closing_the_terminal_removes_the_uploads(tmp_path, source_path):
    with studio_with_an_upload(tmp_path, source_path) as process:
        process.send_signal(signal.SIGHUP)


@pytest.mark.slow
def test_ctrl_c_stops_it_as_windows_delivers_it(tmp_path, source_path):
    with studio_with_an_upload(tmp_path, source_path, ["-c", WINDOWS_CTRL_C]) as process:
        print(file=process.stdin, flush=True)


@pytest.mark.slow
def test_it_works_with_a_proxy_set(tmp_path, source_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"127.0.0.1:{closed.getsockname()[1]}"
        proxies = {"HTTP_PROXY": f"http://{proxy}", "ALL_PROXY": f"socks5://{proxy}", "no_proxy": "intranet"}
        with studio_with_an_upload(tmp_path, source_path, **proxies) as process:
            process.terminate()


@pytest.fixture
def jobs():
    return pytest.importorskip("animator.cli.studio.jobs")


def test_a_running_job_ends_with_the_studio(jobs, tmp_path, source_path, short_driver):
    studio = jobs.Jobs(tmp_path, {"device": "cpu"})
    result = studio.animate(
        jobs.Visit(), str(source_path), str(short_driver), "", 1, False, lambda *_, **__: studio.cancel_all()
    )
    assert result is None and not list(tmp_path.rglob("*.mp4"))


def test_buttons_take_turns_on_mps(jobs, monkeypatch, tmp_path):
    meeting = threading.Barrier(2, timeout=1)

    def edit(source, output, **_):
        with pytest.raises(threading.BrokenBarrierError):
            meeting.wait()
        finished.append(source)
        return SimpleNamespace(path=output)

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr("animator.edit", edit)
    studio, finished = jobs.Jobs(tmp_path, {"device": "mps"}), []
    threads = [threading.Thread(target=studio.save_edit, args=[name] + [0] * len(jobs.SLIDERS)) for name in "ab"]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert sorted(finished) == ["a", "b"]
