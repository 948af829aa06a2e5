"""Make a portrait act like the face in a video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from animator.errors import AnimatorError

if TYPE_CHECKING:
    from animator.engine.animation import Animator, Outcome, animate, track

__all__ = ["Animator", "AnimatorError", "Outcome", "animate", "track"]


def __getattr__(name: str) -> Any:
    # torch takes a second to import, which `animate --help` must not pay.
    if name in __all__:
        return getattr(import_module("animator.engine.animation"), name)
    raise AttributeError(f"module 'animator' has no attribute {name!r}")
