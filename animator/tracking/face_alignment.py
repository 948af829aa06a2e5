"""The face-alignment library's 68 points as a tracker."""

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.core.batches import POINT_COUNT, Frames, Observations
from animator.core.errors import AnimatorError
from animator.face.densify import IBUG, Densifier
from animator.tracking.base import BaseTracker, left_to_right
from animator.tracking.features import with_features
from animator.tracking.skin_reader import SkinReader

_LONGEST_SIDE = 640  # of the picture that its detector sees, whose memory grows with the pixels


class FaceAlignmentTracker(BaseTracker):
    """Tracks with the face-alignment library, and expands its 68 landmarks to 478."""

    def __init__(self, device: torch.device, face: int | None = None) -> None:
        super().__init__(face)
        self._library, self._densify = _load(str(device)), Densifier(IBUG)

    def locate_all(self, picture: Tensor) -> Tensor:
        pixels = np.ascontiguousarray(picture[..., :3].numpy(force=True))
        zoom = min(_LONGEST_SIDE / max(pixels.shape), 1)
        small = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        with warnings.catch_warnings(action="ignore"):
            boxes = [np.asarray(box[:4]) / zoom for box in self._library.face_detector.detect_from_image(small)]
            faces = self._library.get_landmarks_from_image(pixels, detected_faces=boxes)
        if not faces:
            return torch.zeros(0, POINT_COUNT, 3)
        # It rounds down to whole pixels.
        return left_to_right(self._densify(torch.from_numpy(np.stack(faces)).float() + 0.5))

    def stages(
        self, reads_detail: bool = True, known: Observations | None = None
    ) -> dict[str, Callable[[Iterable[Any]], Iterator[Any]]]:
        return {"track": functools.partial(self._track, reads_detail=reads_detail)}

    def _track(self, batches: Iterable[Frames], reads_detail: bool) -> Iterator[Observations]:
        follow, with_skin = self.follower(), SkinReader()
        for frames in batches:
            points, people = torch.zeros(len(frames), POINT_COUNT, 3), torch.zeros(len(frames), dtype=torch.int64)
            for index, picture in enumerate(frames.cpu_pixels):
                if (face := follow(picture)) is not None:
                    points[index] = face
                people[index] = follow.person()
            faces = Observations(points, points.flatten(1).any(1), frames.times, people=people)
            faces = with_features(frames.cpu_pixels, faces)
            yield with_skin(frames.cpu_pixels, faces) if reads_detail else faces


@functools.cache
def _load(device: str) -> Any:
    try:
        from face_alignment import FaceAlignment, LandmarksType
    except ImportError as error:
        install = 'In animator\'s folder, run: pip install ".[face-alignment]"'
        raise AnimatorError(f"The face-alignment tracker cannot be imported ({error}). {install}") from error
    try:
        # Compiling, its default, needs a C++ compiler and takes longer than most clips.
        return FaceAlignment(LandmarksType.TWO_D, device=device, flip_input=False, compile=False)
    except OSError as error:
        remedy = "Check that www.adrianbulat.com can be reached, or use the built-in tracker."
        raise AnimatorError(f"face-alignment's weights could not be fetched ({error}). {remedy}") from error
