"""Frames to landmarks."""

import torch

from animator.core.options import TrackerName
from animator.tracking.base import BaseTracker
from animator.tracking.face_alignment import FaceAlignmentTracker
from animator.tracking.tracker import Tracker

__all__ = ["BaseTracker", "Tracker", "choose_tracker"]


def choose_tracker(name: TrackerName, device: torch.device, face: int | None = None) -> BaseTracker:
    """Build the named tracker for `face`, which counts from 1 on the left; None is the largest."""
    return (Tracker if name == "built-in" else FaceAlignmentTracker)(device, face)
