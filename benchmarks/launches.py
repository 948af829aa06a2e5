"""The launches and waits that a batch takes on a GPU, from file to file. The tests' pretend card counts them."""

import os
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import click
import pytest

import animator
from animator.runtime import devices
from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, publish
from tests.pretend_card import pretend_card

_VARIANTS = {"usual": {}, "without graphs": {"ANIMATOR_CUDA_GRAPHS": "0"}, "without Triton": {"ANIMATOR_TRITON": "0"}}


def counts(source: Path, driver: Path, output: Path, batch: int, end: float | None) -> dict[str, dict[str, float]]:
    """Return each thread's launches and waits for a batch, in a job that follows one for warm-up."""
    with pytest.MonkeyPatch.context() as monkeypatch, pretend_card(monkeypatch) as card:
        monkeypatch.setattr(devices, "_CUDA_BATCH", (batch, devices._CUDA_BATCH[1]))
        portrait = animator.Animator(source, size=256, device="cuda", precision="fp32")
        for _ in range(2):
            card.launches.clear()
            card.waits.clear()
            batches = -(-portrait.write(driver, output, end=end, overwrite=True).frame_count // batch)
    return {
        name: {thread: count / batches for thread, count in Counter(thread for thread, _ in noted).items()}
        | {"all": len(noted) / batches}
        for name, noted in {"launches": card.launches, "waits": card.waits}.items()
    }


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="Holds source.jpg and driver.mp4.")
@click.option("--batch", default=16, help="Frames in a batch.")
@click.option("--end", default=2.0, help="Seconds of the driver.")
@out_option
def main(examples: Path, batch: int, end: float, out: Path) -> None:
    folder, summary = fresh_folder(out, "launches"), {}
    for name, switches in _VARIANTS.items():
        with patch.dict(os.environ, switches):
            summary[name] = counts(examples / "source.jpg", examples / "driver.mp4", folder / "out.mp4", batch, end)
    publish(folder, summary, [])


if __name__ == "__main__":
    main()
