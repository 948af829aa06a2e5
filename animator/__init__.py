"""Make a portrait act like the face in a video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from animator.errors import AnimatorError

if TYPE_CHECKING:
    from animator.analysis.consistency import Report
    from animator.analysis.table import UnitTable
    from animator.engine.analysis import action_units
    from animator.engine.animation import Animator, Outcome, animate, track
    from animator.engine.reports import report

__all__ = ["Animator", "AnimatorError", "Outcome", "Report", "UnitTable", "action_units", "animate", "report", "track"]

_HOMES = {
    **dict.fromkeys(["Animator", "Outcome", "animate", "track"], "engine.animation"),
    "action_units": "engine.analysis",
    "report": "engine.reports",
    "Report": "analysis.consistency",
    "UnitTable": "analysis.table",
}


def __getattr__(name: str) -> Any:
    # torch takes a second to import, which `animate --help` must not pay.
    if name in _HOMES:
        return getattr(import_module(f"animator.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'animator' has no attribute {name!r}")
