"""Seven emotions as mixes of action units. The command line imports this before it knows that torch is needed."""

from collections.abc import Mapping

from animator.core.errors import OptionError
from animator.core.keywords import check_range

# After the prototypes of FACS. A smirk is AU12 with AU14, on one side.
EMOTIONS = {
    "happy": {"AU06": 0.6, "AU12": 1.0},
    "sad": {"AU01": 1.0, "AU04": 1.0, "AU15": 0.8, "AU17": 0.7, "AU45": 0.12},
    "angry": {"AU04": 1.2, "AU05": 0.3, "AU07": 0.4, "AU09": 0.15, "AU15": 0.45, "AU17": 0.4, "AU23": 1.0},
    "surprised": {"AU01": 0.9, "AU02": 1.0, "AU05": 0.7, "AU26": 0.9},
    "afraid": {
        "AU01": 1.2,
        "AU02": 0.4,
        "AU04": 0.9,
        "AU05": 0.75,
        "AU15": 0.45,
        "AU20": 0.95,
        "AU25": 1.0,
        "AU26": 0.2,
    },
    "disgusted": {
        "AU04": 0.2,
        "AU06": 0.5,
        "AU09": 1.1,
        "AU10": 1.1,
        "AU15": 0.8,
        "AU20": 0.6,
        "AU23": 0.4,
        "AU25": 0.3,
    },
    "contemptuous": {"smirk": 1.0},
}
_NOUNS = "happiness", "sadness", "anger", "surprise", "fear", "disgust", "contempt"
EMOTION_NAMES = dict(zip(_NOUNS, EMOTIONS, strict=True)) | {name: name for name in EMOTIONS}


def emotion_sliders(amounts: Mapping[str, float]) -> dict[str, float]:
    """Check amounts of emotions, and name each as `EMOTIONS` does, whether it came as angry, Angry or anger."""
    if not isinstance(amounts, Mapping):
        raise OptionError(f"`emotion` must give amounts by name, as {{'happy': 0.6}}, not {amounts!r}")
    named = {}
    for given, amount in amounts.items():
        if not (name := EMOTION_NAMES.get(str(given).strip().lower())):
            raise OptionError(f"an emotion must be one of {', '.join(EMOTIONS)}, not {given!r}")
        check_range(name, amount, 0, 1)
        named[name] = amount
    return named
