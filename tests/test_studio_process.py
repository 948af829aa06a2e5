"""How the studio starts and stops."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import click
import pytest
from waiting import wait_for

httpx = pytest.importorskip("httpx")
pytest.importorskip("uvicorn")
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
            with httpx.Client(trust_env=False, timeout=120) as client:
                client.base_url = f"{address}/visits/{client.post(f'{address}/visits').json()}"
                upload = client.post("files?name=face.jpg&inspect", content=photo.read_bytes()).json()["id"]
                assert list(folder.rglob("face.jpg"))
                yield process, client, upload
                errors = process.stderr.read()
            assert process.wait(120) == 0 and not errors, errors
        finally:
            process.kill()
    assert not list(folder.glob("animator-studio-*"))


@pytest.mark.slow
def test_closing_the_terminal_in_mid_job_ends_it_cleanly_and_removes_the_uploads(tmp_path, source_path):
    with studio_with_an_upload(tmp_path, source_path) as (process, client, upload):
        client.post("jobs", json={"task": "animate", "inputs": [upload], "options": {"seconds": 3600, "size": 128}})
        wait_for(lambda: client.get("jobs").json()[0]["frames"][0])
        large = client.post("files", content=bytes(50_000_000)).json()["id"]
        client.send(client.build_request("GET", f"files/{large}"), stream=True)  # as a paused player leaves it
        process.send_signal(signal.SIGHUP)


@pytest.mark.slow
def test_ctrl_c_stops_it_as_windows_delivers_it(tmp_path, source_path):
    with studio_with_an_upload(tmp_path, source_path, ["-c", WINDOWS_CTRL_C]) as (process, *_):
        print(file=process.stdin, flush=True)


@pytest.mark.slow
def test_it_works_with_a_proxy_set(tmp_path, source_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"127.0.0.1:{closed.getsockname()[1]}"
        proxies = {"HTTP_PROXY": f"http://{proxy}", "ALL_PROXY": f"socks5://{proxy}", "no_proxy": "intranet"}
        with studio_with_an_upload(tmp_path, source_path, **proxies) as (process, *_):
            process.terminate()


def test_it_listens_on_this_machine_only_and_takes_the_next_free_port():
    from animator.cli.studio.server import _listen

    with _listen(None) as first, _listen(None) as second:
        (host, port), (_, other) = first.getsockname(), second.getsockname()
        assert host == "127.0.0.1" and 7860 <= port < other
        with pytest.raises(click.ClickException, match=f"Port {port} is in use"):
            _listen(port)
