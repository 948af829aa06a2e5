"""The studio, end to end in Chromium. The tests share one server and one browser."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from conftest import ROOT, SystemFfmpeg
from drawings import CARTOON, cartoon
from faces import animate, read_video
from PIL import Image, ImageOps
from studio_page import LAPTOP, PATIENCE_MS, PHONE, StudioPage, expect
from waiting import wait_for

from animator import media
from animator.face.densify import REQUIRED

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (CHROMIUM and shutil.which("ffmpeg")), reason="needs chromium and ffmpeg on PATH"),
]
AN_HOUR = "3600"  # of a preset, so that the job cannot finish before it is cancelled


@pytest.fixture(scope="module")
def files(tmp_path_factory, source_path, source2_path, driver_path):
    """Small inputs. The folder serves as the studio's examples too."""
    folder = tmp_path_factory.mktemp("studio_files")
    first, second = Image.open(source_path).crop((100, 0, 356, 256)), Image.open(source2_path).reduce(2)
    group = Image.new("RGB", (768, 256))
    for place, each in enumerate([second, ImageOps.mirror(first), first]):
        group.paste(each, (256 * place, 0))
    pictures = {"source.jpg": first, "source2.jpg": second, "group.png": group, "cat.png": Image.fromarray(cartoon())}
    for name, picture in (pictures | {"phone.heic": first, "scan.tif": second}).items():
        picture.save(folder / name, **{} if name == "scan.tif" else {"quality": 95})
    Image.new("RGB", (90, 90), "grey").save(folder / "wall.png")
    (folder / "notes.jpg").write_text("Not a picture.")
    ffmpeg = SystemFfmpeg(folder)
    laugh = ffmpeg.make("driver.mp4", driver_path, vf="trim=11:13,setpts=PTS-STARTPTS,scale=256:-2,fps=15", an=None)
    ffmpeg.make("camera.y4m", laugh, pix_fmt="yuv420p")
    ffmpeg.make("moving.gif", laugh, t=0.4)
    ffmpeg.make("microphone.wav", ROOT / "tools" / "voice.ogg", ar=48000)
    return folder


@pytest.fixture(scope="module")
def address(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("studio")
    command = [sys.executable, "-m", "animator", "studio", "--no-browser", "--examples", files]
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+/", line)))
        finally:
            process.send_signal(signal.SIGTERM)
            errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0 and "Traceback" not in errors, errors
    assert not list(folder.glob("animator-studio-*"))


@pytest.fixture(scope="module")
def browser(files):
    from playwright.sync_api import sync_playwright

    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={files / 'camera.y4m'}",
        f"--use-file-for-fake-audio-capture={files / 'microphone.wav'}",
        "--disable-gpu",
    ]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=flags) as launched:
        yield launched


@pytest.fixture
def open_page(browser, address):
    """A script's error fails the test, and so does anything that the page asks of another host, which is refused."""
    faults = []
    with browser.new_context(viewport=LAPTOP, reduced_motion="reduce") as context:
        context.route(
            re.compile(f"^(?!{re.escape(address)})http"),
            lambda route: faults.append(route.request.url) or route.abort(),
        )

        def opened():
            page = context.new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", faults.append)
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            page.goto(address)
            return StudioPage(page)

        yield opened
    assert not faults


@pytest.fixture
def studio(open_page):
    return open_page()


def test_a_chosen_face_is_animated_and_scored_in_one_tab_only(open_page, files, tmp_path):
    studio, other = open_page(), open_page()
    studio.use_portrait(files / "group.png")
    studio.press("Face 3", "Example clip")
    expect(studio.button("Set the start here")).to_be_in_viewport(ratio=1)
    studio.field("Start (s)").fill("0.4")
    studio.press("Animate")
    frames = read_video(studio.saved(tmp_path)).pixels.float()
    first, second, third = (part.std(0).mean() for part in frames.split(256, 2))
    assert len(frames) == 24 and third > 5 * max(first, second)
    studio.page.wait_for_function("() => document.querySelector('.stage video').currentTime > 0.5")

    studio.press("Report")
    report = studio.page.frame_locator("iframe[title=Report]")
    expect(report.get_by_text("face 3 from the left")).to_be_visible()
    expect(report.get_by_role("listitem").first).to_contain_text(re.compile(r"(Carried|Partly carried) over"))
    expect(report.get_by_text("start 0.4")).to_be_visible()
    report.get_by_role("link", name="hard to measure").first.press("Enter")
    expect(report.get_by_text("This is about the measuring")).to_be_in_viewport()
    other.open("Gallery")
    expect(other.page.get_by_text("What you make will be here.")).to_be_visible()

    # The next portrait has neither the last one's face, nor its result, nor its report.
    studio.open("Animate")
    studio.press("Example source2.jpg")
    expect(studio.download).to_have_count(0)
    studio.open("Report")
    expect(studio.page.get_by_text("Animate the portrait with a video first")).to_be_visible()
    studio.open("Animate")
    studio.field("End (s)").fill("0.6")
    studio.press("Animate", "Report")
    expect(studio.alert).to_contain_text("too short to score")


def test_jobs_outlive_a_reload_and_can_be_cancelled(studio):
    length = studio.field("Length (s)")
    studio.press("Example source.jpg", "Wink")
    length.fill("1")
    studio.button("Animate").dblclick()
    expect(studio.download).to_be_visible()
    finished = studio.download.get_attribute("href")
    for seconds in (AN_HOUR, "2"):
        length.fill(seconds)
        studio.press("Animate")
        expect(studio.button("Animate")).to_be_disabled()
    studio.page.reload()
    expect(studio.page.get_by_text(re.compile(r"Animating, \d+ of 108000 frames"))).to_be_in_viewport()
    expect(length).to_have_value("2")
    for left in (1, 0):
        studio.button("Cancel").last.click()
        expect(studio.button("Cancel")).to_have_count(left)
    expect(studio.download).to_have_attribute("href", finished)
    expect(studio.stage).to_contain_text("Made with earlier settings.")

    length.fill("1.1")
    studio.press("Animate")
    expect(studio.download).not_to_have_attribute("href", finished)
    jobs = studio.jobs()
    assert [job["state"] for job in jobs] == ["done", "cancelled", "cancelled", "done"] and jobs[2]["frames"][0] == 0


def test_slow_work_has_a_sign_in_view(studio, files):
    held = []
    studio.page.set_viewport_size(PHONE)
    studio.page.route(re.compile(r"/(files\?|preview)"), lambda route: held.append(route))
    studio.open("Edit")
    studio.offer("Choose a portrait", files / "source.jpg")
    for work in ("Reading source.jpg", "Drawing the preview"):
        expect(sign := studio.page.get_by_role("status").get_by_text(work)).to_be_visible()
        expect(sign).to_be_in_viewport(ratio=1)
        wait_for(lambda: sign.is_visible() and held)
        held.pop().continue_()
    expect(studio.page.get_by_role("status")).to_have_count(0)


def test_errors_name_the_file_and_go_when_it_is_put_right(studio, files):
    studio.offer("Choose a portrait", files / "notes.jpg")
    expect(studio.alert).to_contain_text("notes.jpg is not a photo. Use a JPEG")
    studio.use_portrait(files / "phone.heic")
    expect(studio.alert).to_have_count(0)
    expect(studio.stage.get_by_alt_text("phone.heic")).to_have_js_property("naturalWidth", 256)
    studio.field("Size").fill("huge")
    studio.press("Animate")
    expect(studio.alert).to_contain_text('"Size": huge is not a size.')
    expect(studio.alert).to_be_in_viewport()
    studio.field("Size").fill("")
    expect(studio.alert).to_have_count(0)
    studio.add("Choose a video", files / "wall.png")
    studio.press("Animate")
    expect(studio.alert).to_contain_text(re.compile(r"^wall\.png shows no face"))
    studio.press("Remove wall.png")
    studio.add("Choose a video", files / "scan.tif")
    expect(studio.form.get_by_alt_text("scan.tif")).to_have_js_property("naturalWidth", 256)
    studio.press("Animate")
    expect(studio.download).to_have_attribute("download", "phone--scan.png")
    expect(studio.alert).to_have_count(0)
    studio.open("Edit")
    studio.add("Copy another photo's expression", files / "wall.png")
    expect(studio.stage.get_by_role("alert")).to_contain_text("wall.png shows no face")
    studio.open("Remix")
    studio.offer("Add a donor", files / "moving.gif")
    expect(studio.alert).to_contain_text("moving.gif is a video. Use a photo")


def test_an_edit_offers_only_what_the_page_shows_and_goes_on_to_be_animated(studio, files, tmp_path):
    studio.open("Edit")
    studio.press("Example source.jpg")
    preview = studio.page.get_by_alt_text("Preview")
    before, address = studio.seen(preview), preview.get_attribute("src")
    studio.field("Tilt").fill("15")
    expect(preview).not_to_have_attribute("src", address)
    assert (studio.seen(preview) - before).abs().mean() > 5
    studio.press("Make at full size")
    tilted = media.read_photo(studio.saved(tmp_path)).float()
    assert (tilted - media.read_photo(files / "source.jpg")).abs().mean() > 5
    studio.press("Reset")
    expect(studio.download).to_have_count(0)
    studio.field("Tilt").fill("15")
    expect(studio.download).to_be_visible()
    studio.press("Example source2.jpg")
    expect(studio.download).to_have_count(0)

    studio.open("Animate")
    studio.field("Length (s)").fill("1")
    studio.open("Edit")
    studio.press("Previous one", "Animate it")
    expect(studio.download).to_have_attribute("download", "source--edited--idle.mp4")
    assert (read_video(studio.saved(tmp_path)).pixels[0] - tilted).abs().mean() < 4


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_face_stays_in_view_of_every_slider_and_the_keyboard_reaches_zero(studio, size):
    page, keys = studio.page, studio.page.keyboard
    page.set_viewport_size(size)
    page.get_by_role("tab", name="Animate").focus()
    keys.press("ArrowRight")
    studio.button("Example source.jpg").press("Enter")
    expect(page.get_by_alt_text("Preview")).to_be_visible()
    page.get_by_text("Action units").press("Enter")
    is_uncovered = """node => [node, document.querySelector('[alt=Preview]')].every(each => {
        const {x, y, width, height} = each.getBoundingClientRect();
        return [1, height / 2, height - 1].every(down => document.elementFromPoint(x + width / 2, y + down) === each);
    })"""
    sliders = page.get_by_role("slider").all()
    assert len(sliders) > 30
    for slider in [*sliders, *reversed(sliders)]:
        assert slider.evaluate(f"node => node.focus() || ({is_uncovered})(node)"), slider.get_attribute("aria-label")
    studio.field("Smile").press("ArrowRight")
    expect(studio.field("Smile, typed")).to_have_value("1")
    keys.press("ArrowLeft")
    expect(studio.field("Smile, typed")).to_have_value("0")
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]


def test_seven_clicks_give_a_cartoon_a_face(studio, files, tmp_path):
    studio.open("Edit")
    studio.use_portrait(files / "wall.png")
    expect(studio.stage).to_contain_text("wall.png shows no face that could be found.")
    studio.press("Mark the face", "Cancel")
    studio.use_portrait(files / "cat.png")
    studio.press("Mark a face by hand")
    for name in REQUIRED[:-1]:
        studio.stroke([each / 400 for each in CARTOON[name]])
    for key in ("Shift+ArrowLeft",) * 2 + ("Shift+ArrowDown",) * 3 + ("Space",):  # from the mouth to the chin
        studio.page.keyboard.press(key)
    studio.press("Done")
    expect(studio.page.get_by_alt_text("Preview")).to_be_visible()
    studio.field("Close or open the mouth").fill("80")
    studio.press("Make at full size")
    opened = media.read_photo(studio.saved(tmp_path)).numpy()
    assert opened[285:300, 190:210, 1].mean() < 0.6 * cartoon()[285:300, 190:210, 1].mean()


def test_a_donor_and_a_stroke_each_change_the_photo_and_paint_stays_with_its_portrait(studio, files, tmp_path):
    studio.open("Remix")
    studio.press("Example source.jpg")
    studio.add("Add a donor", files / "source2.jpg")
    studio.press("Mouth", "Remix")
    original, first = (media.read_photo(path).float() for path in (files / "source.jpg", studio.saved(tmp_path)))
    assert (first - original)[135:160, 105:145].abs().mean() > 5 and torch.equal(first[:100], original[:100])

    studio.press("Paint new shapes")
    expect(parts := studio.page.get_by_alt_text("The map of parts")).to_be_visible()
    studio.press("Broad")
    studio.stroke((0.72, 0.3), (0.76, 0.7), (0.78, 0.3), (0.8, 0.7))
    studio.press("Remix")
    expect(studio.stage).not_to_contain_text(re.compile("earlier settings|Paint a part"))
    second = media.read_photo(studio.saved(tmp_path))
    assert ((second - first).abs().amax(2) > 40)[:, 175:].sum() > 200

    studio.press("Paint new shapes")
    studio.use_portrait(files / "scan.tif")
    expect(parts).to_have_js_property("naturalHeight", 300)
    canvas, has_paint = (
        studio.page.locator("canvas"),
        "c => c.getContext('2d').getImageData(0, 0, 999, 999).data.some(Boolean)",
    )
    assert not canvas.evaluate(has_paint)
    for taking_back in (["Undo", "Undo"], ["Clear"]):
        for place in ((0.1, 0.1), (0.9, 0.1)):
            studio.stroke(place)
        assert canvas.evaluate(has_paint)
        studio.press(*taking_back)
        assert not canvas.evaluate(has_paint) and parts.is_visible() and parts.evaluate("i => i.naturalHeight") == 300
    expect(studio.button("Undo")).to_be_disabled()
    studio.press("Paint new shapes")
    expect(studio.download).to_have_count(0)


def test_the_gallery_s_command_makes_the_same_picture_and_names_stay_text(studio, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "-<img src=x onerror=fail()> it's $(a) `b` 顔".ljust(126, "x") + ".jpg"
    studio.open("Edit")
    studio.use_portrait(shutil.copy(files / "source2.jpg", tmp_path / name))
    studio.field("Frown or raise the brows").fill("-50")
    studio.field("Happy").fill("70")
    studio.press("Colour", "Make at full size")
    expect(studio.download).to_be_visible()
    studio.press("Reset")
    studio.open("Gallery")
    expect(card := studio.page.get_by_role("article")).to_contain_text("Emotion: Happy 70%")
    expect(card.get_by_role("link", name=name)).to_be_visible()
    words = shlex.split(card.locator("code").inner_text())
    assert animate(*words[1:]).exit_code == 0
    by_command = media.read_photo(tmp_path / words[-1]).float()
    assert (media.read_photo(studio.saved(files)) - by_command).abs().mean() < 0.1
    studio.press("Open")
    expect(studio.field("Happy")).to_have_value("70")


@pytest.mark.parametrize(("button", "name"), [("Record video", "recording"), ("Record voice", "voice")])
def test_a_recording_in_the_page_moves_the_mouth_and_keeps_its_sound(studio, system_ffmpeg, tmp_path, button, name):
    studio.press("Example source.jpg", "Head", button, "Record")
    expect(studio.page.get_by_text(re.compile(r"Recording, ([2-9]|\d\d+) s"))).to_be_visible()
    studio.press("Stop and use it")
    studio.field("End (s)").fill("2")
    studio.press("Animate")
    assert (result := studio.saved(tmp_path)).name == f"source--{name}.mp4"
    assert read_video(result).pixels[:, 135:160, 105:145].float().std(0).mean() > 3
    assert system_ffmpeg.sound(result).std() > 1e-3


def test_the_live_portrait_follows_the_camera_until_the_tab_is_left(studio):
    studio.open("Live")
    studio.press("Example source.jpg", "Start the camera")
    expect(studio.stage).to_contain_text("Following you")
    shown, face = studio.page.get_by_alt_text("The portrait, live"), slice(0, 300)  # above the camera's own picture
    first = studio.seen(shown)[face]
    wait_for(lambda: (studio.seen(shown)[face] - first).abs().mean() > 1)
    track = studio.page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    studio.open("Gallery")
    assert track.evaluate("track => track.readyState") == "ended"
