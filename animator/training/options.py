"""The choices of `animate train`. The command line imports this before it knows that torch is needed."""

from typing import Literal

ModelName = Literal[
    "face",
    "actions",
    "skin",
    "glasses",
    "lids",
    "lips",
    "frown",
    "matte",
    "mouth",
    "cvae",
    "action-units",
    "parser",
    "genes",
    "completion",
    "transformer",
    "speech",
]
Preset = Literal["small", "paper", "tiny"]

WITH_PRESETS = ("cvae", "genes", "transformer")
SHIPPED = "shipped"  # in place of the path of weights to start from
