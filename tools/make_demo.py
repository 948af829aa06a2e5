"""Make the docs' pictures from the two example portraits and the example driver."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

import animator
from animator import media
from animator.remixing.classes import PALETTE, Label

ROOT = Path(__file__).resolve().parent.parent
SIDE, RATE, DRIVEN = 220, 24, (10.5, 12.5)  # pixels, frames a second, and seconds of the driver
FROWN = "time,angry,pitch\n0.5,0.9,-4\n1.2,0.9,-4\n1.7,0,0\n"


def remixes() -> None:
    astronaut, admiral = (ROOT / "examples" / f"{name}.jpg" for name in ("source", "source2"))
    labels = animator.Remixer().parse(astronaut)
    painted = labels.copy()
    for x in (180, 272):  # two strokes that lengthen the hair
        stroke = cv2.line(np.zeros_like(labels), (x, 90), (x, 150), 1, 32) > 0
        painted[stroke & np.isin(labels, [Label.BACKGROUND, Label.EARS, Label.CLOTHES])] = Label.HAIR
    pictures = [
        media.read_photo(astronaut).numpy(),
        PALETTE.numpy()[labels],
        animator.Remixer({"mouth": admiral}).remix(astronaut),
        animator.Remixer(dict.fromkeys(["nose", "face"], admiral)).remix(astronaut),
        animator.Remixer().remix(astronaut, painted),
    ]
    media.write_photo(
        ROOT / "docs" / "remix.webp", torch.from_numpy(np.hstack([each[5:205, 135:315] for each in pictures]))
    )


def acts(source: Path, folder: Path) -> list[Path]:
    """Write a wink, a laugh, a frown and some of the example driver as folders of frames, and list those."""
    folder.mkdir()
    (keyframes := folder / "frown.csv").write_text(FROWN)
    options = {"crop": True, "size": SIDE}
    for number, preset in enumerate(("wink", "laugh")):
        animator.animate(source, output=folder / str(number), preset=preset, loop=True, frame_rate=RATE, **options)
    animator.edit(source, folder / "2", keyframes=keyframes, frame_rate=RATE, **options)
    animator.animate(source, ROOT / "examples" / "driver.mp4", folder / "3", start=DRIVEN[0], end=DRIVEN[1], **options)
    return sorted(folder.glob("*/*.png"))


def animation() -> None:
    with tempfile.TemporaryDirectory() as folder:
        columns = [acts(ROOT / "examples" / f"{name}.jpg", Path(folder, name)) for name in ("source", "source2")]
        frames = []
        for paths in zip(*columns, strict=True):
            frames.append(Image.new("RGB", (len(paths) * SIDE, SIDE)))
            for place, path in enumerate(paths):
                with Image.open(path) as picture:
                    frames[-1].paste(picture, (place * SIDE, 0))
                    marks = picture.getexif()
    duration = round(1000 / RATE)
    frames[0].save(ROOT / "docs" / "demo.webp", append_images=frames[1:], duration=duration, quality=42, exif=marks)


if __name__ == "__main__":
    animation()
    remixes()
