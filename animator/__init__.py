"""Make a portrait act like the face in a video."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from animator.errors import AnimatorError as AnimatorError

# In a checkout, `cli` and `models` lie beside this folder. Installing moves them inside it.
if not Path(__file__).with_name("cli").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from animator.analysis.consistency import Report as Report
    from animator.analysis.table import UnitTable as UnitTable
    from animator.engine.analysis import action_units as action_units
    from animator.engine.animation import Animator as Animator
    from animator.engine.animation import animate as animate
    from animator.engine.animation import track as track
    from animator.engine.batch.run import batch as batch
    from animator.engine.batch.worker import JobOutcome as JobOutcome
    from animator.engine.delivery import Outcome as Outcome
    from animator.engine.editing import edit as edit
    from animator.engine.live.run import live as live
    from animator.engine.remixes import Remixer as Remixer
    from animator.engine.remixes import genes as genes
    from animator.engine.remixes import parse as parse
    from animator.engine.remixes import remix as remix
    from animator.engine.reports import report as report
    from animator.engine.variations import sample as sample

_HOMES = {
    **dict.fromkeys(["Animator", "animate", "track"], "engine.animation"),
    **dict.fromkeys(["Remixer", "remix", "parse", "genes"], "engine.remixes"),
    "Outcome": "engine.delivery",
    "batch": "engine.batch.run",
    "JobOutcome": "engine.batch.worker",
    "live": "engine.live.run",
    "edit": "engine.editing",
    "sample": "engine.variations",
    "action_units": "engine.analysis",
    "report": "engine.reports",
    "Report": "analysis.consistency",
    "UnitTable": "analysis.table",
}
__all__ = ["AnimatorError", *_HOMES]


def __getattr__(name: str) -> Any:
    # torch takes a second to import, which `animate --help` must not pay.
    if name in _HOMES:
        return getattr(import_module(f"animator.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'animator' has no attribute {name!r}")
