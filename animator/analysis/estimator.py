"""The built-in detector."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError

from animator.analysis.alignment import align_faces
from animator.analysis.detector import Stage, UnitScores
from animator.analysis.table import Floats
from animator.core.batches import Frames, Observations
from animator.core.errors import AnimatorError
from animator.face.action_units import CODES, MOST_INTENSITY
from animator.models import store
from animator.models.action_units import ActionUnitNetwork
from animator.ops.inference import compiled
from animator.ops.tensors import chosen_frames
from animator.tracking.tracker import FramesWithCrops, Tracker

SHIPPED_WEIGHTS = store.SHIPPED / "action_units.safetensors"
# OpenFace reads these from one picture, so their labels keep an expression that is held throughout.
IS_ABSOLUTE = np.isin(CODES, ("AU04", "AU06", "AU07", "AU10", "AU12", "AU14"))

_MOST_ABSOLUTE_REST = 1.0  # more than this is a held expression, not the person's own face


def load_network(path: Path, device: torch.device) -> ActionUnitNetwork:
    """Load an action-unit network onto a device, or raise an AnimatorError if the file holds none."""
    network = ActionUnitNetwork()
    try:
        network.load_state_dict(store.read(path)[0])
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        remedy = "Use the weights.safetensors that `animate train action-units` wrote."
        raise AnimatorError(f"{path} does not hold an action-unit network that can be read. {remedy}") from error
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class UnitEstimator:
    """The built-in `UnitDetector`. It always runs in fp32, so that a score does not depend on the machine."""

    def __init__(self, device: torch.device, weights: Path | None = None, face: int | None = None) -> None:
        self._network = load_network(weights or SHIPPED_WEIGHTS, device).eval()
        self._tracker, self._template = Tracker(device, face), self._network.template.cpu()

    def stages(self) -> dict[str, Stage]:
        """Return the stages that plan crops, track the face and score its units."""
        return {"plan": self._tracker.plan, "track": partial(map, self._track), "read": partial(map, self._read)}

    def _track(self, frames: FramesWithCrops) -> tuple[Frames, Observations]:
        return frames, self._tracker.track_planned(frames)

    def _read(self, found: tuple[Frames, Observations]) -> UnitScores:
        frames, landmarks = found
        seen = landmarks.found
        scores, faces = torch.full((len(frames), len(CODES)), torch.nan), torch.full((len(frames), 3), torch.nan)
        if seen.any():
            pictures, points = chosen_frames(frames.pixels, seen), landmarks.points[seen]
            aligned = align_faces(pictures, points, self._template)
            scores[seen] = compiled(self._network)(aligned.pixels / 255, aligned.geometry.to(pictures.device)).cpu()
            low, high = points[..., :2].aminmax(dim=1)
            faces[seen] = torch.cat([(low + high) / 2, (high - low).amax(1, keepdim=True)], 1)
        return UnitScores(scores, faces, frames.times, landmarks.people)

    def calibrate(self, scores: Floats, rest: Floats | None = None) -> Floats:
        """Convert one person's (frames, 17) raw scores to intensities from 0 to 5, above any neutral photo's."""
        return to_intensities(scores, self._network, rest)

    def read_photo(self, photo: Frames) -> UnitScores:
        """Find the face in one frame afresh, and score it."""
        photo = Frames(photo.pixels[..., :3].to(self._network.template.device), photo.times)
        points = self._tracker.locate(photo.pixels[0])
        found, points = torch.tensor([points is not None]), self._template if points is None else points
        return self._read((photo, Observations(points[None], found, photo.times)))

    def calibrate_photos(self, scores: Floats, rest: Floats | None) -> Floats:
        """Convert separate photos' scores. With no rest face there is no gain, which would enlarge how faces differ."""
        return scores.clip(0, MOST_INTENSITY) if rest is None else _above(scores, rest, self._network)


def to_intensities(scores: Floats, network: ActionUnitNetwork, rest: Floats | None = None) -> Floats:
    """Convert (frames, 17) scores to intensities above the rest face, smoothed over three frames like OpenFace's."""
    intensities = _above(scores, _usual_rest(scores, network) if rest is None else rest, network)
    padded = np.pad(intensities, ((1, 1), (0, 0)), constant_values=np.nan)
    before, after = (np.where(np.isnan(beside), intensities, beside) for beside in (padded[:-2], padded[2:]))
    return np.asarray((before + intensities + after) / 3)


def _usual_rest(scores: Floats, network: ActionUnitNetwork) -> Floats:
    quantiles = zip(scores[np.isfinite(scores[:, 0])].T, network.rest_quantiles.tolist(), strict=True)
    rest = np.array([np.quantile(curve, share) for curve, share in quantiles])
    return np.where(IS_ABSOLUTE, rest.clip(0, _MOST_ABSOLUTE_REST), rest)


def _above(scores: Floats, rest: Floats, network: ActionUnitNetwork) -> Floats:
    return np.asarray(np.clip((scores - rest) * network.gains.numpy(force=True), 0, MOST_INTENSITY))
