"""How quickly the studio answers in Chromium: an edit's preview after a slider's move, and the live tab's frames."""

import re
import shutil
import statistics
import subprocess
from pathlib import Path

import click
import ffmpeg
from playwright.sync_api import Page, sync_playwright

from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, machine, publish
from benchmarks.speed import ANIMATE

_MOVES, _LIVE_FRAMES = 30, 150
_MOVE = """async (slider, value) => {
    const preview = document.querySelector('[alt=Preview]'), started = performance.now();
    const loaded = new Promise(done => preview.addEventListener('load', done, {once: true}));
    slider.value = value;
    slider.dispatchEvent(new Event('input'));
    await loaded;
    return performance.now() - started;
}"""
_COUNT = """async (image, count) => {
    const started = performance.now();
    for (let frame = 0; frame < count; frame++) await new Promise(done => image.onload = done);
    return 1000 * count / (performance.now() - started);
}"""


def _preview_delays(page: Page) -> list[float]:
    page.get_by_role("tab", name="Edit").click()
    page.get_by_role("button", name="Example source.jpg").click()
    page.get_by_alt_text("Preview").wait_for()
    delays = []
    for move in range(_MOVES):
        page.wait_for_timeout(400)
        delays.append(page.get_by_label("Smile", exact=True).evaluate(_MOVE, -89 + 6 * move))
    return delays


def _live_rate(page: Page) -> float:
    page.get_by_role("tab", name="Live").click()
    page.get_by_role("button", name="Start the camera").click()
    page.get_by_text("Following you").wait_for()
    return page.get_by_alt_text("The portrait, live").evaluate(_COUNT, _LIVE_FRAMES)


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="Holds source.jpg and driver.mp4.")
@out_option
def main(examples: Path, out: Path) -> None:
    folder = fresh_folder(out, "studio")
    camera, shape = (folder / "camera.y4m").resolve(), "scale=-2:480,crop=640:480,fps=30"
    ffmpeg.input(examples / "driver.mp4", ss=10, t=3).output(str(camera), vf=shape, pix_fmt="yuv420p").run(quiet=True)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags.append(f"--use-file-for-fake-video-capture={camera}")
    command = [ANIMATE, "studio", "--no-browser", "--examples", examples]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as studio:
        try:
            address = next(found[0] for line in studio.stderr or () if (found := re.search(r"http://[\d.]+:\d+", line)))
            with (
                sync_playwright() as driver,
                driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser,
            ):
                page = browser.new_page(viewport={"width": 1366, "height": 650})
                page.goto(address)
                delays, rate = _preview_delays(page), _live_rate(page)
        finally:
            studio.terminate()
    camera.unlink()
    figures = {"median_ms": statistics.median(delays), "p95_ms": statistics.quantiles(delays, n=20)[-1]}
    publish(folder, {"machine": machine(), **figures, "live_fps": rate}, [])


if __name__ == "__main__":
    main()
