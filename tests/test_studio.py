"""The studio, end to end in Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys

import ffmpeg
import pytest
import torch
from faces import portrait, read_video
from waiting import wait_for

from animator import media

PATIENCE_MS = 300_000  # only a failing test waits so long
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=PATIENCE_MS)
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")]
TEXT_OF_TAB = {"Animate": "Crop to the head", "Edit": "Make at full size", "Remix": "Colour and texture"}


@pytest.fixture(scope="module")
def address(tmp_path_factory, source_path, short_driver):
    folder = tmp_path_factory.mktemp("studio")
    for name in ("examples", "temporary"):
        (folder / name).mkdir()
    shutil.copy(source_path, folder / "examples" / "source.jpg")
    shutil.copy(short_driver, folder / "examples" / "driver.mp4")
    environment = os.environ | {"TMPDIR": str(folder / "temporary"), "GRADIO_SERVER_NAME": "0.0.0.0"}
    command = [sys.executable, "-m", "animator", "studio", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
        finally:
            process.send_signal(signal.SIGTERM)
            errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    assert not list((folder / "temporary").rglob("*.jpg")) + list((folder / "temporary").rglob("*.mp4"))


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as launched:
        yield launched


@pytest.fixture
def open_page(browser, address):
    """Anything that the page asks of another host is refused, and fails the test."""
    elsewhere = []
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        context.route(
            lambda url: not url.startswith(address), lambda route: elsewhere.append(route.request.url) or route.abort()
        )

        def opened():
            page = context.new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.goto(address)
            return page

        yield opened
    assert not elsewhere


def upload(page, tab, index, path):
    """Returns once the page shows the file, as a button that is pressed sooner would find none."""
    page.get_by_role("tab", name=tab).click()
    panel = page.get_by_role("tabpanel").filter(has_text=TEXT_OF_TAB[tab])
    panel.locator("input[type=file]").nth(index).set_input_files(path)
    expect(panel.locator(f":is(img, video)[src$='{path.name}']:not(button.gallery-item *)").first).to_be_attached()


def test_an_example_gives_a_video_and_its_report_to_one_tab_only(open_page, tmp_path):
    page, other = open_page(), open_page()
    page.locator("tr:visible img").first.click()
    expect(video := page.locator("#result video")).to_be_visible()
    (tmp_path / "result.mp4").write_bytes(page.request.get(video.get_attribute("src")).body())
    assert len(read_video(tmp_path / "result.mp4")) == 36
    page.wait_for_function("() => document.querySelector('#result video').currentTime > 0.5")
    page.screenshot(path=tmp_path / "animate.png")
    for tab in (page, other):
        tab.get_by_role("tab", name="Report").click()
        tab.get_by_text("Compare the last result").click()
    expect(other.get_by_text("Make a video in the Animate tab first.")).to_be_visible()
    expect(page.frame_locator("iframe[title=Report]").get_by_text("Lips part").first).to_be_visible()
    page.screenshot(path=tmp_path / "report.png")


def test_a_job_can_be_cancelled_and_errors_name_the_file(
    open_page, source_path, source2_path, short_driver, system_ffmpeg, tmp_path
):
    media.write_photo(
        tmp_path / "pair.png", torch.cat([portrait(path)[0][:512] for path in (source_path, source2_path)], 1)
    )
    media.write_photo(tmp_path / "wall.png", torch.full((90, 90, 3), 99, dtype=torch.uint8))
    page, small = open_page(), system_ffmpeg.make("small.mp4", short_driver, vf="scale=256:-2", an=None)
    # Ten minutes, so that the job cannot finish before it is cancelled.
    upload(page, "Animate", 1, system_ffmpeg.make("long.mp4", ffmpeg.input(str(small), stream_loop=400), c="copy"))
    upload(page, "Animate", 0, tmp_path / "pair.png")
    page.get_by_label("1 from the left").check()
    page.locator("#start").click()
    expect(page.get_by_text(re.compile(r"\d+/[\d.]+k frames"))).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    upload(page := open_page(), "Animate", 0, tmp_path / "wall.png")
    expect(page.get_by_text(re.compile(r"^\s*wall\.png shows no face"))).to_be_visible()


def test_the_preview_follows_a_slider(open_page, source_path, tmp_path):
    page = open_page()
    upload(page, "Edit", 0, source_path)
    expect(preview := page.locator("#preview img")).to_be_visible()
    before = preview.get_attribute("src")
    page.get_by_label("number input for Roll").fill("15")
    expect(preview).not_to_have_attribute("src", before)
    first, second = (
        media.decode_photo(page.request.get(src).body(), src) for src in (before, preview.get_attribute("src"))
    )
    assert (first.float() - second)[20:180, 150:300].abs().mean() > 10
    page.get_by_text("Make at full size").click()
    expect(page.get_by_text("source--edited")).to_be_visible()
    page.screenshot(path=tmp_path / "edit.png")


def test_a_donor_and_a_brush_stroke_each_change_the_photo(open_page, source_path, source2_path, tmp_path):
    def remixed(before=None):
        page.locator("#remix").click()
        expect(result := page.locator("#remixed img")).to_have_attribute(
            "src", re.compile(f"^(?!{re.escape(before or 'none')}$)")
        )
        source = result.get_attribute("src")
        return source, media.decode_photo(page.request.get(source).body(), source).float()

    page, original = open_page(), portrait(source_path)[0]
    upload(page, "Remix", 0, source_path)
    page.locator("#donor-mouth input[type=file]").set_input_files(source2_path)
    expect(page.locator("#donor-mouth img")).to_be_visible()
    name, first = remixed()
    assert (first - original)[135:160, 205:245].abs().mean() > 5 and torch.equal(first[:100], original[:100].float())

    # The canvas shows its picture some time after it arrives, and until then takes no paint.
    canvas = page.locator("#labels canvas").first
    wait_for(lambda: media.decode_photo(canvas.screenshot(), "canvas")[100:250].float().std(2).gt(20).sum() > 5000)
    page.locator("#labels").get_by_label("Brush", exact=True).click()
    box = canvas.bounding_box()
    page.screenshot(path=tmp_path / "remix.png")
    for number, (x, y) in enumerate([(0.52, 0.25), (0.53, 0.35), (0.54, 0.25), (0.55, 0.35)]):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=8)
        if not number:
            page.mouse.down()
    page.mouse.up()
    second = remixed(name)[1]
    page.screenshot(path=tmp_path / "painted.png")
    assert ((second - first).abs().amax(2) > 40)[:, 265:].sum() > 200


def test_it_serves_only_its_own_files_and_name(open_page, address, source_path):
    request = open_page().request
    assert request.get(f"{address}/gradio_api/file={source_path}").status == 403
    assert request.get(address, headers={"Host": "elsewhere.example"}).status == 400
