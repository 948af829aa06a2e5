"""Frames to landmarks."""

import torch

from animator.core.options import TrackerName, check_choice, check_range
from animator.tracking.base import BaseTracker
from animator.tracking.face_alignment import FaceAlignmentTracker
from animator.tracking.tracker import Tracker

__all__ = ["BaseTracker", "Tracker", "choose_tracker"]


def choose_tracker(name: TrackerName, device: torch.device, face: int | None = None) -> BaseTracker:
    check_choice("tracker", name, TrackerName)
    if face is not None:
        check_range("a face's number", face, 1)
    return (Tracker if name == "built-in" else FaceAlignmentTracker)(device, face)
