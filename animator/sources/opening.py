"""Turns what a user names as the source into a prepared one."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator import media
from animator.core.errors import AnimatorError
from animator.core.limits import MOST_FACES
from animator.core.options import AnyPath
from animator.face.densify import face_from_file
from animator.face.drawn_eyes import fit_drawn_eyes
from animator.formats.landmarks import read_landmarks
from animator.models.registry import RenderNetworks
from animator.sources.base import Source
from animator.sources.framing import Framing
from animator.sources.photo import PhotoSource
from animator.sources.remix import RemixStage
from animator.sources.video import VideoSource
from animator.tracking.lips import with_corrected_lips
from animator.tracking.setup import MARK_BY_HAND, TrackerSetup

Picture = NDArray[np.uint8]


def open_source(
    source: AnyPath | Picture,
    tracking: TrackerSetup,
    face: int | Literal["all"] | None,
    landmarks: AnyPath | None,
    networks: RenderNetworks,
    frame: Framing,
    remixing: RemixStage | None,
) -> Source:
    """Read a photo, an array or a video, find its faces and apply any remix."""
    tracking = tracking.with_face(None if face == "all" else face)
    if isinstance(source, np.ndarray):
        name, picture, profile = "The source", as_tensor(source), None
    elif not is_video(Path(source)):
        name, picture, profile = str(source), media.read_photo(Path(source)), media.read_profile(Path(source))
    elif landmarks is None and face != "all":
        return VideoSource(Path(source), tracking, networks, frame, remixing)
    else:
        raise AnimatorError(f'{source} is a video, and `landmarks` and `face="all"` need a photo. Save a frame of it.')
    if landmarks is not None:
        given = read_landmarks(Path(landmarks))
        given.check_fits(picture)
        faces = face_from_file(given)[None]
        if given.names:  # a cartoon or an animal, of which the models of people's skin and outline know nothing
            networks, frame = replace(networks, skin=None, glasses=None), replace(frame, shows_person=False)
            faces = fit_drawn_eyes(picture, faces[0])[None]
    else:
        faces = (
            tracking.locate_all(picture, name, MARK_BY_HAND)
            if face == "all"
            else tracking.locate(picture, name, MARK_BY_HAND)[None]
        )
    if len(faces) > MOST_FACES:
        raise AnimatorError(
            f"{name} shows {len(faces)} faces, and at most {MOST_FACES} can move at once. Crop it, or choose one."
        )
    if remixing is not None:
        for points in faces:
            picture = remixing.photo(picture, points, name)
        faces = faces if landmarks is not None else _found_again(picture, faces, tracking)
    if landmarks is None:
        faces = with_corrected_lips(picture.cpu().expand(len(faces), -1, -1, -1), faces)
    others = faces[:0] if face == "all" or landmarks is not None else tracking.locate_others(picture, faces[0])
    people = torch.cat([faces, others])
    return PhotoSource(picture, people, name, tracking.compute, networks, frame, profile, bystanders=len(others))


@torch.no_grad()
def _found_again(picture: Tensor, faces: Tensor, tracking: TrackerSetup) -> Tensor:
    """The landmarks after a remix. A face that its new hair hides from the tracker keeps its old ones."""
    found = torch.cat([faces, tracking.build_tracker().locate_all(picture.to(tracking.compute.device))])
    distances = torch.cdist(faces.mean(1), found.mean(1))
    distances.diagonal()[:] = faces[..., 0].std(1)
    return found[distances.argmin(1)]


def is_video(path: Path) -> bool:
    """Whether to read a source as a video. For a file that is neither, its suffix decides which error it gets."""
    if media.is_photo(path):
        return False
    try:
        with media.VideoReader(path):
            return True
    except media.NotAVideoError:
        return path.suffix.lower() in media.VIDEO_SUFFIXES
    except AnimatorError:  # a video that cannot be used: reading it says why
        return True


def as_tensor(picture: Picture) -> Tensor:
    """Check a caller's array, and copy it to a tensor."""
    picture = np.asarray(picture)
    if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] not in (3, 4) or not picture.size:
        raise ValueError(
            f"a picture must be a (height, width, 3 or 4) uint8 array, not {picture.shape} {picture.dtype}"
        )
    return torch.from_numpy(picture.copy())  # callers may reuse their buffer
