"""The choices that users make. The command line imports this before it knows that torch is needed."""

from typing import Literal, get_args

MotionMode = Literal["relative", "absolute"]
RendererName = Literal["hybrid", "warp"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
ModelName = Literal["face", "mouth", "action-units"]


def check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
