"""The studio's server without a browser: its guards, its forms and its commands."""

import shlex
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from faces import read_video
from waiting import wait_for

import animator
from animator import media
from animator.api.options import AnimateOptions
from animator.core.keywords import declared_options

TestClient = pytest.importorskip("starlette.testclient").TestClient

from animator.cli.studio.app import build_app  # noqa: E402
from animator.cli.studio.examples import find_examples  # noqa: E402
from animator.cli.studio.workshop import Workshop  # noqa: E402

OWN = "http://127.0.0.1:7860"


class Tab:
    """What one browser tab may do."""

    def __init__(self, workshop):
        self.client = TestClient(build_app(workshop, {}), OWN)
        self.visit = f"/visits/{self.client.post('/visits').json()}"

    def upload(self, name, content=b"Never read."):
        return self.client.post(f"{self.visit}/files", params={"name": name}, content=content).json()["id"]

    def order(self, task, *inputs, **options):
        return self.client.post(f"{self.visit}/jobs", json={"task": task, "inputs": inputs, "options": options})

    def states(self):
        return [job["state"] for job in self.client.get(f"{self.visit}/jobs").json()]


@pytest.fixture
def workshop(tmp_path):
    (tmp_path / "studio").mkdir()
    with Workshop(tmp_path / "studio", {"device": "cpu", "precision": "auto"}) as workshop:
        yield workshop


@pytest.fixture
def tab(workshop):
    return Tab(workshop)


def test_other_sites_cannot_use_it_and_it_answers_to_its_own_name_only(tab):
    assert tab.client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    for origin, status in {"http://elsewhere.example": 403, "http://127.0.0.1:1": 403, "null": 403, OWN: 200}.items():
        assert tab.client.post("/visits", headers={"Origin": origin}).status_code == status
    headers = tab.client.get("/").headers
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"] and headers["Cache-Control"] == "no-store"


def test_an_upload_is_inert_and_belongs_to_one_tab(tab, workshop):
    file, other = tab.upload("page.html", b"<script>fail()</script>"), Tab(workshop)
    served = tab.client.get(f"{tab.visit}/files/{file}")
    assert served.content.startswith(b"<script>") and served.headers["Content-Security-Policy"].startswith("sandbox;")
    assert other.client.get(f"{other.visit}/files/{file}").status_code == other.order("edit", file).status_code == 422
    assert tab.client.get("/visits/unknown/jobs").status_code == 410


def test_no_path_on_the_server_can_be_named(tab, tmp_path):
    (secret := tmp_path / "secret.png").write_text("private")
    photo, path = tab.upload("photo.jpg"), str(secret)
    donor = {"file": photo, "amount": 1}
    refused = [
        tab.order("edit", path),
        *(tab.order("edit", photo, **{name: path}) for name in ("like", "background", "landmarks", "keyframes")),
        tab.order("edit", photo, like={"file": path}),
        tab.order("edit", photo, like=[path]),
        tab.order("edit", photo, weights={"file": photo}),
        tab.order("edit", photo, eye_contact=f"--like={path}"),
        tab.order("animate", photo, tracked=path),
        tab.order("remix", photo, parts=f"hair={path}"),
        tab.order("remix", photo, parts={f"hair={path}": donor}),
        tab.order("batch", photo),
    ]
    assert [each.status_code for each in refused] == [422] * len(refused) and not tab.states()
    for address in (f"/examples/{path}", f"{tab.visit}/files/{path}", "/%2e%2e/app.py", f"/{path}"):
        assert tab.client.get(address).status_code == 404


@pytest.mark.parametrize("name", ["../../out.jpg", "..", "/", "a\\b:c\0.jpg", "顔" * 130 + ".jpg", ".thumbnail.webp"])
def test_any_name_is_stored_in_the_upload_s_own_folder(tab, tmp_path, name):
    file = tab.upload(name)
    (stored,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert stored.parent == tmp_path / "studio" / file and not stored.name.startswith(".")


def test_what_is_too_large_or_unreadable_is_refused_and_not_kept(workshop, tmp_path, monkeypatch):
    monkeypatch.setattr("animator.cli.studio.app.MOST_UPLOAD_BYTES", 100)
    tab = Tab(workshop)
    assert tab.client.post(f"{tab.visit}/files", content=bytes(101)).status_code == 413
    assert tab.client.post(f"{tab.visit}/jobs", content=bytes(5_000_000)).status_code == 413
    refused = tab.client.post(f"{tab.visit}/files", params={"name": "`crop`.jpg", "inspect": ""}, content=b"Text")
    assert refused.json()["message"].startswith("`crop`.jpg is not a photo.")
    assert not list((tmp_path / "studio").iterdir())


def test_every_option_of_the_main_job_has_a_control_or_is_settled_elsewhere(tab):
    form = tab.client.get("/about").json()["forms"]["animate"]
    elsewhere = {"device", "precision", "weights", "overwrite", "progress", "tracked", "remix", "texture"}
    assert declared_options(AnimateOptions).keys() - form.keys() == elsewhere
    kinds = {"strength": "slider", "regions": "several", "preset": "choice", "loop": "switch", "size": "text"}
    assert {name: form[name]["kind"] for name in kinds} == kinds


def test_the_command_tells_files_apart_and_from_flags_and_commands(tab, monkeypatch):
    monkeypatch.setattr("animator.cli.studio.jobs.Visit._run", lambda *_: None)
    first, second, third, fourth = map(tab.upload, ["me.jpg", "me.jpg", "edit", "~it's $(x).jpg"])
    parts = {"hair": {"file": second, "amount": 0.5}, "nose": {"file": fourth, "amount": 1}}
    tab.order("remix", first, parts=parts)
    jobs = tab.order("animate", third, first, detail=False, loop=False, regions=["eyes", "pose"], yaw=-5).json()
    assert [shlex.split(job["command"])[1:-4] for job in jobs] == [
        ["remix", "me.jpg", "--part", "hair=me-2.jpg:0.5", "--part", "nose=./~it's $(x).jpg"],
        ["./edit", "me.jpg", "--no-detail", "--regions", "eyes,pose", "--yaw", "-5"],
    ]


@pytest.mark.parametrize(("device", "at_once"), [("cpu", 2), ("mps", 1)])
def test_tabs_work_at_once_except_on_mps(monkeypatch, tmp_path, device, at_once):
    threads = []
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr("animator.cli.studio.orders.Order.run", lambda *_: threads.append(threading.get_ident()) or ())
    with Workshop(tmp_path, {"device": device, "precision": "auto"}) as workshop:
        for tab in (Tab(workshop), Tab(workshop)):
            tab.order("edit", tab.upload("a.jpg"))
        wait_for(lambda: len(threads) == 2)
        short_work = workshop._short_work.submit(threading.get_ident).result()
    assert len(set(threads)) == at_once and (short_work in threads) == (device == "mps")


def test_a_running_job_ends_with_the_studio(tmp_path, source_path):
    with Workshop(tmp_path, {"device": "cpu", "precision": "auto"}) as workshop:
        tab = Tab(workshop)
        tab.order("animate", tab.upload("a.jpg", source_path.read_bytes()), seconds=3600, size=64, renderer="warp")
        wait_for(lambda: tab.states() == ["running"])
    assert tab.states() == ["cancelled"] and not list(tmp_path.rglob("*.mp4"))


def test_a_job_s_warning_reaches_the_page(tab, source2_path):
    tab.order("edit", tab.upload("me.jpg", source2_path.read_bytes()), crop="1:4", renderer="warp")
    wait_for(lambda: tab.states() not in (["waiting"], ["running"]))
    assert tab.client.get(f"{tab.visit}/jobs").json()[0]["message"].startswith("That shape cuts the face in me.jpg.")


def test_examples_are_found_from_any_folder(examples, monkeypatch, tmp_path):
    assert find_examples(Path("elsewhere"))["driver.mp4"].samefile(examples / "driver.mp4")
    monkeypatch.setattr("animator.cli.studio.examples._IN_CHECKOUT", tmp_path)
    assert [media.is_photo(path) for path in find_examples(tmp_path).values()] == [True]


def test_inspect_lists_faces_in_the_order_in_which_they_are_chosen(source_path, source2_path, short_driver, tmp_path):
    pair = torch.cat([media.read_photo(path)[:512:2, ::2] for path in (source_path, source2_path)], 1)
    media.write_photo(path := tmp_path / "pair.png", pair)
    found = animator.inspect(path)
    assert found.kind == "photo" and len(found.faces) == 2
    for number, (left, top, right, bottom) in enumerate(found.faces, 1):
        shut = animator.Animator(path, face=number, renderer="warp").edit(eyes=-1)
        y, x = np.argwhere(np.abs(shut - pair.int().numpy()).max(2) > 20).mean(0)
        assert left < x < right and top < y < bottom
    assert animator.inspect(short_driver).kind == "video"


def test_a_puppet_answers_each_frame_and_tells_when_it_sees_no_face(source2_path, short_driver):
    puppet, frames = animator.Puppet(source2_path, size=200, renderer="warp"), read_video(short_driver).pixels.numpy()
    shown = [puppet.follow(frame, number / 6).astype(int) for number, frame in enumerate(frames[::4])]
    assert puppet.sees_face and np.abs(shown[-1] - shown[0]).max() > 40
    puppet.follow(np.zeros_like(frames[0]), 2)
    assert not puppet.sees_face
