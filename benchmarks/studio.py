"""How long the studio's Edit tab takes, in Chromium, from a slider's move to the new picture."""

import re
import shutil
import statistics
import subprocess
from pathlib import Path

import click
from playwright.sync_api import sync_playwright

from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, machine, publish
from benchmarks.speed import ANIMATE

_MOVES = 30
_MOVE = """async value => {
    const slider = document.querySelector('[aria-label="range slider for Smile"]'), started = performance.now();
    const preview = document.querySelector('#preview');
    const loaded = new Promise(done => preview.addEventListener('load', done, {capture: true, once: true}));
    slider.value = value;
    slider.dispatchEvent(new Event('input', {bubbles: true}));
    await loaded;
    return performance.now() - started;
}"""


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="Holds source.jpg.")
@out_option
def main(examples: Path, out: Path) -> None:
    delays = []
    with subprocess.Popen([ANIMATE, "studio", "--no-browser"], stderr=subprocess.PIPE, text=True) as studio:
        try:
            address = next(found[0] for line in studio.stderr or () if (found := re.search(r"http://[\d.]+:\d+", line)))
            with (
                sync_playwright() as driver,
                driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
            ):
                page = browser.new_page()
                page.goto(address)
                page.get_by_role("tab", name="Edit").click()
                page.locator("[role=tabpanel]:visible input[type=file]").first.set_input_files(examples / "source.jpg")
                page.locator("#preview img").wait_for()
                for move in range(_MOVES):
                    page.wait_for_timeout(400)
                    delays.append(page.evaluate(_MOVE, -0.9 + 0.06 * move + 0.01))
        finally:
            studio.terminate()
    figures = {"median_ms": statistics.median(delays), "p95_ms": statistics.quantiles(delays, n=20)[-1]}
    publish(fresh_folder(out, "studio"), {"machine": machine(), **figures}, [])


if __name__ == "__main__":
    main()
