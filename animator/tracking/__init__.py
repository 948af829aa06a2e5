"""Frames to landmarks."""

import torch

from animator.options import TrackerName, check_choice, check_range
from animator.tracking.fan import FaceAlignmentTracker
from animator.tracking.finder import Finder
from animator.tracking.tracker import Tracker

__all__ = ["Finder", "Tracker", "choose_tracker"]


def choose_tracker(name: TrackerName, device: torch.device, face: int | None = None) -> Finder:
    check_choice("tracker", name, TrackerName)
    if face is not None:
        check_range("a face's number", face, 1)
    return (Tracker if name == "built-in" else FaceAlignmentTracker)(device, face)
