"""Make the docs' pictures from the two example portraits and six seconds of the example driver."""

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
SIDE, SECONDS, FRAME_MS = 280, (10, 16), 42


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


def animation() -> None:
    with tempfile.TemporaryDirectory() as folder:
        names = ("source", "source2")
        for name in names:
            source, driver = ROOT / "examples" / f"{name}.jpg", ROOT / "examples" / "driver.mp4"
            animator.animate(source, driver, Path(folder, name), crop=True, size=SIDE, start=SECONDS[0], end=SECONDS[1])
        frames = []
        for paths in zip(*(sorted(Path(folder, name).glob("*.png")) for name in names), strict=True):
            frames.append(Image.new("RGB", (len(names) * SIDE, SIDE)))
            for place, path in enumerate(paths):
                with Image.open(path) as picture:
                    frames[-1].paste(picture, (place * SIDE, 0))
                    marks = picture.getexif()
    frames[0].save(ROOT / "docs" / "demo.webp", append_images=frames[1:], duration=FRAME_MS, quality=60, exif=marks)


if __name__ == "__main__":
    animation()
    remixes()
