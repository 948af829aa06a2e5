"""From a job's options to its tracker and its prepared source."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from animator.api.options import SourceOptions, as_paths
from animator.core.errors import AnimatorError
from animator.core.options import AnyPath
from animator.models.registry import is_for_remix, is_for_speech, load_render_networks
from animator.rendering.boundary import FACE
from animator.runtime.devices import choose_compute
from animator.sources.base import Source
from animator.sources.framing import Framing
from animator.sources.opening import Picture, open_source
from animator.sources.photo import PhotoSource
from animator.sources.remix import RemixStage
from animator.tracking.setup import TrackerSetup


def tracker_for(options: Mapping[str, Any], face: int | None = None) -> TrackerSetup:
    """Return the tracker and device that the options name, set to follow one face."""
    compute = choose_compute(options["device"], options.get("precision", "auto"))
    return TrackerSetup(compute, options["tracker"], face, options.get("detail", True))


def prepare_source(source: AnyPath | Picture, options: SourceOptions) -> Source:
    """Load the models that the options ask for, and find the source's faces."""
    frame = Framing(options["crop"], options["size"], options["background"], fit=options["fit"])
    tracker, weights, remix = tracker_for(options), as_paths(options["weights"]), None
    weights = [path for path in weights if not is_for_speech(path)]  # the driver's
    if options["remix"]:
        remix = RemixStage(options["remix"], options["texture"], tracker, list(filter(is_for_remix, weights)))
        weights = [path for path in weights if not is_for_remix(path)]
    networks = load_render_networks(options["renderer"], tracker.compute.device, tracker.compute.dtype, weights)
    networks = replace(networks, is_quantised=tracker.compute.is_quantised)
    if networks.face and networks.face.config.scheme != FACE:
        raise AnimatorError(f"{weights[0]} was trained on other landmarks than a face's. Use `animate sample`.")
    return open_source(source, tracker, options["face"], options["landmarks"], networks, frame, remix)


def as_photo(source: Source, name: object) -> PhotoSource:
    """Return the source of a job that needs a photo, or refuse it."""
    if not isinstance(source, PhotoSource):
        raise AnimatorError(f"{name} is a video, and this needs a photo. Save a frame of it.")
    return source
