"""The portraits and the drivers that the studio offers to start with."""

from pathlib import Path

from matplotlib.cbook import get_sample_data

_NAMES = "source.jpg", "source2.jpg", "driver.mp4", "voice.ogg"
_IN_CHECKOUT = Path(__file__).parents[2] / "examples"


def find_examples(folder: Path) -> dict[str, Path]:
    """Return the examples by name: the folder's, or else the checkout's, or else a portrait from matplotlib."""
    for place in (folder, _IN_CHECKOUT):
        if found := {name: path.resolve() for name in _NAMES if (path := place / name).is_file()}:
            return found
    return {"grace_hopper.jpg": Path(str(get_sample_data("grace_hopper.jpg", False)))}
