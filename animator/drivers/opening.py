"""Finds the kind of driver that a file is."""

import pkgutil
from importlib import import_module
from pathlib import Path

from animator import drivers, media
from animator.core.options import WHOLE_CLIP, TimeRange
from animator.drivers.base import FileDriver
from animator.drivers.video import VideoDriver
from animator.tracking.setup import TrackerSetup


def open_driver(path: Path, tracker: TrackerSetup, excerpt: TimeRange = WHOLE_CLIP, seed: int = 0) -> FileDriver:
    """Return the driver for a file. What no other kind accepts is read as a video, which says what is wrong with it."""
    media.check_media(path)
    for module in pkgutil.iter_modules(drivers.__path__, f"{drivers.__name__}."):
        import_module(module.name)
    kind = next((kind for kind in FileDriver.__subclasses__() if kind.accepts(path)), VideoDriver)
    return kind(path, tracker, excerpt, seed)
