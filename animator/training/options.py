"""The choices of `animate train`. The command line imports this before it knows that torch is needed."""

from typing import Literal

ModelName = Literal["face", "skin", "glasses", "mouth", "cvae", "action-units"]
Preset = Literal["small", "paper", "tiny"]

SHIPPED = "shipped"  # in place of the path of weights to start from
