"""Make docs/demo.webp from the two example portraits and six seconds of the example driver."""

import tempfile
from pathlib import Path

from PIL import Image

import animator

ROOT = Path(__file__).resolve().parent.parent
SIDE, SECONDS, FRAME_MS = 280, (10, 16), 42


def main() -> None:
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
    main()
