"""Make a portrait act like the face in a video."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from animator.core.errors import AnimatorError as AnimatorError

# In a checkout, `cli` and `models` lie beside this folder. Installing moves them inside it.
if not Path(__file__).with_name("cli").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from animator.analysis.consistency import Report as Report
    from animator.analysis.table import UnitTable as UnitTable
    from animator.api.action_units import action_units as action_units
    from animator.api.animation import Animator as Animator
    from animator.api.animation import animate as animate
    from animator.api.animation import track as track
    from animator.api.editing import edit as edit
    from animator.api.live import live as live
    from animator.api.outputs import Outcome as Outcome
    from animator.api.remixing import Remixer as Remixer
    from animator.api.remixing import genes as genes
    from animator.api.remixing import parse as parse
    from animator.api.remixing import remix as remix
    from animator.api.reports import report as report
    from animator.api.sampling import sample as sample
    from animator.batching.run import batch as batch
    from animator.batching.worker import JobOutcome as JobOutcome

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
