"""Contact sheets: enlarged faces at the frames that tell most."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.judge import Face
from benchmarks.pictures import Picture
from benchmarks.signals import read_signals

TILE_SIDE = 256
TILES_A_SIDE = 6
CROP_OVER_FACE = 1.6  # Enough to show the hair's edge and the neck, where a warp fails first.

Strip = list[Picture]  # source, driver, results


def telling_frames(faces: Sequence[Face | None]) -> list[tuple[str, int, Face]]:
    """The reason, index and face of the frames with the widest mouth, the most closed eyes and the largest turn."""
    seen = [(index, face) for index, face in enumerate(faces) if face]
    if not seen:
        return []
    signals = read_signals(np.array([face.points for _, face in seen]))
    strengths = {
        "widest mouth": signals["mouth"],
        "most closed eyes": -signals["eyes"],
        "largest turn": np.abs(signals["yaw"] - signals["yaw"][0]),
    }
    return [(reason, *seen[int(strength.argmax())]) for reason, strength in strengths.items()]


def tile(picture: Picture, face: Face, label: str) -> Picture:
    low, high = face.points.min(axis=0), face.points.max(axis=0)
    side = round((high - low).max() * CROP_OVER_FACE)
    # dlib's points stop at the brows, so the head's centre lies above theirs.
    left, top = np.rint((low + high - side) / 2 - (0, side / 12))
    shift = np.array([[1, 0, -left], [0, 1, -top]])
    crop = cv2.warpAffine(picture, shift, (side, side), flags=cv2.INTER_NEAREST)
    interpolation = cv2.INTER_AREA if side > TILE_SIDE else cv2.INTER_CUBIC
    scaled = np.asarray(cv2.resize(crop, (TILE_SIDE, TILE_SIDE), interpolation=interpolation), np.uint8)
    scaled[:16] //= 3
    cv2.putText(scaled, label, (3, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255, 255, 255), 1, cv2.LINE_AA)
    return scaled


def driven_strips(
    name: str,
    source: Picture,
    source_face: Face,
    drivers: Sequence[Picture],
    driver_faces: Sequence[Face | None],
    results: Sequence[Picture],
) -> list[Strip]:
    """Source, driver and result, where the source is another person. The result is cropped like the source."""
    return [
        [
            tile(source, source_face, name),
            tile(drivers[index], face, f"driver: {reason}"),
            tile(results[index], source_face, "result"),
        ]
        for reason, index, face in telling_frames(driver_faces)
    ]


def write_sheets(strips: Sequence[Strip], folder: Path) -> None:
    """Strips run down the sheet, in as many columns as fit."""
    if not strips:
        return
    strip_width = len(strips[0]) * TILE_SIDE
    per_sheet = TILES_A_SIDE * max(1, TILES_A_SIDE // len(strips[0]))
    for number, start in enumerate(range(0, len(strips), per_sheet), 1):
        shown = strips[start : start + per_sheet]
        rows, columns = min(len(shown), TILES_A_SIDE), -(-len(shown) // TILES_A_SIDE)
        sheet = np.zeros((rows * TILE_SIDE, columns * strip_width, 3), np.uint8)
        for place, strip in enumerate(shown):
            column, row = divmod(place, TILES_A_SIDE)
            top, left = row * TILE_SIDE, column * strip_width
            sheet[top : top + TILE_SIDE, left : left + strip_width] = np.hstack(strip)
        encoded = cv2.imencode(".png", cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR))[1]
        (folder / f"sheet-{number:02}.png").write_bytes(encoded.tobytes())
