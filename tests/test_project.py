"""The docs' examples and links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from conftest import ROOT
from faces import animate

from animator.cli.main import commands
from animator.remixing.classes import PALETTE


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(in_tmp_path, source_path, source2_path, short_driver):
    for name, original in {"source.jpg": source_path, "source2.jpg": source2_path, "driver.mp4": short_driver}.items():
        shutil.copy(original, name)
    shutil.copy(ROOT / "tools" / "voice.ogg", "voice.ogg")


@pytest.mark.slow
def test_the_python_example_runs(folder):
    exec(blocks("docs/python.md", "python")[0], {})
    assert {"out.mp4", "again.mp4", "wink.png", "samples.png"} <= {path.name for path in Path().iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/editing.md", "docs/presets.md", "docs/remix.md"])
def test_the_commands_run(folder, page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [words[1:] for words in lines if words[0] == "animate" and words[1] not in ("live", "studio")]
    assert commands and [animate(*words).exit_code for words in commands] == [0] * len(commands)


def test_the_editing_tables_are_read(folder):
    for name, table in zip(("nod.csv", "points.csv"), blocks("docs/editing.md", "csv"), strict=True):
        Path(name).write_text(table)
    assert "43 frames" in animate("edit", "source.jpg", "--keyframes", "nod.csv", "--landmarks", "points.csv").stderr


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], (
                page,
                anchor,
            )


def test_the_documented_classes_are_the_palette_s():
    listed = re.findall(r"\| (\d+) \|[^|]+\| `(\w{6})`", (ROOT / "docs" / "remix.md").read_text())
    assert {int(index): list(bytes.fromhex(colour)) for index, colour in listed} == dict(enumerate(PALETTE.tolist()))


def test_the_shell_completes_commands_and_options():
    def completions(words):
        environment = {"_ANIMATE_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return CliRunner().invoke(commands, prog_name="animate", env=environment).stdout

    assert "remix" in completions("animate rem") and "--texture" in completions("animate remix a.jpg --tex")
    assert "--strength" in completions("animate a.jpg b.mp4 --str")
