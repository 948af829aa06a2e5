"""From a job's options to the voice that drives it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from animator.api.options import as_paths
from animator.core.errors import OptionError
from animator.drivers.base import FileDriver
from animator.drivers.microphone import HEARD_SAMPLES
from animator.drivers.speech import SpeechDriver
from animator.models.registry import choose_weights, is_for_speech
from animator.motion.articulation import Listener
from animator.sources.base import Source


def _speech_weights(given: object) -> Path:
    """Return the speech model among a job's `weights`, or else the shipped one."""
    return choose_weights(["speech"], list(filter(is_for_speech, as_paths(given))))["speech"]


def _check_voice_options(options: Mapping[str, Any]) -> None:
    """Refuse the options that need a driver with a face of its own."""
    if options["motion"] == "absolute" or options["driver_face"]:
        name = "`driver_face`" if options["driver_face"] else '`motion="absolute"`'
        raise OptionError(f"{name} needs a driver with a face, and a voice has none. Leave it out.")


def suited_to(source: Source, driver: FileDriver, weights: object, options: Mapping[str, Any]) -> FileDriver:
    """Return a voice with the job's speech model, set to dub if the source is a video. Other drivers stay the same."""
    if not isinstance(driver, SpeechDriver):
        return driver
    _check_voice_options(options)
    if not source.is_still and "mouth" not in options["regions"]:
        raise OptionError("A voice moves only the mouth of a video. Add mouth to `regions`.")
    return replace(driver, weights=_speech_weights(weights), dubs=not source.is_still)


def live_listener(options: Mapping[str, Any]) -> Listener | None:
    """Return what reads a live run's microphone, ready to run at full speed, or None if it has no microphone."""
    if options["microphone"] is None:
        return None
    _check_voice_options(options)
    listener = Listener(_speech_weights(options["weights"]))
    listener(torch.zeros(HEARD_SAMPLES))
    return listener
