"""Frames to landmarks."""

from animator.tracking.tracker import Tracker

__all__ = ["Tracker"]
