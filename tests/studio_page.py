"""The studio's page, as a user handles it."""

import re
from pathlib import Path

import pytest

from animator import media

PATIENCE_MS = 300_000  # only a failing test waits so long
LAPTOP, PHONE = {"width": 1366, "height": 650}, {"width": 390, "height": 720}
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE_MS)


class StudioPage:
    def __init__(self, page):
        self.page = page
        self.stage, self.form = page.get_by_role("region", name="Result"), page.get_by_role("region", name="Options")
        self.alert, self.download = page.get_by_role("alert"), page.get_by_role("link", name="Download")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, *names):
        for name in names:
            self.button(name).first.click()

    def open(self, tab):
        self.page.get_by_role("tab", name=tab).click()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def offer(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=re.compile(f"^({button})")).click()
        chooser.value.set_files(path)

    def add(self, button, path):
        self.offer(button, path)
        expect(self.page.get_by_title(path.name, exact=True).first).to_be_visible()

    def use_portrait(self, path):
        self.add("Choose a portrait|Change", path)

    def saved(self, folder):
        """Download the result in view."""
        with self.page.expect_download() as download:
            self.download.first.click()
        download.value.save_as(path := Path(folder, download.value.suggested_filename))
        return path

    def seen(self, locator):
        return media.decode_photo(locator.screenshot(), "screenshot").float()

    def jobs(self):
        visit = self.page.evaluate("JSON.parse(sessionStorage['animator-studio']).visit")
        return self.page.request.get(f"{self.page.url}visits/{visit}/jobs").json()

    def point_at(self, x, y):
        """Move the pointer to shares of the picture that takes points or paint."""
        box = self.page.get_by_role("application").bounding_box()
        self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])

    def stroke(self, first, *rest):
        self.point_at(*first)
        self.page.mouse.down()
        for place in rest:
            self.point_at(*place)
        self.page.mouse.up()
