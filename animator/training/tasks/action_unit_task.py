"""Teaches the action-unit network to read faces as OpenFace does."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.analysis.agreement import pooled_correlation
from animator.analysis.alignment import make_template
from animator.analysis.estimator import IS_ABSOLUTE, load_network, to_intensities
from animator.core.errors import AnimatorError
from animator.face.action_units import CODES, CORE_CODES
from animator.models.action_units import ActionUnitNetwork
from animator.models.face import load_face_model
from animator.training.data.action_unit_data import LabelledFaces, augment, load_labelled
from animator.training.loop import Task

STEPS = 5000  # of the shipped weights

_CLIPS, _FRAMES, _PHOTOS = 8, 6, 16  # a batch has this many frames of each of these clips, and these photos
_WEIGHTS = {"change": 1.0, "level": 0.15, "drift": 0.01, "photos": 0.3}
_IS_CORE = np.isin(CODES, CORE_CODES)
_IS_BROW = np.isin(CODES, ("AU01", "AU02", "AU04"))  # they seldom move, so their errors are small without help
_ABSOLUTE_REST_QUANTILE = 0.1
_MOST_GAIN = 3.0  # more would raise a weak unit's noise to the range of an action


def action_unit_task(root: Path, cache: Path, device: torch.device, start: Path | None) -> Task:
    """Load the labelled data, and return the task for a new network or for the weights at `start`."""
    network = ActionUnitNetwork() if start is None else load_network(start, torch.device("cpu"))
    if start is None:
        network.template.copy_(make_template(load_face_model().mean))
    clips, photos = load_labelled(root, "training", cache, network.template)
    development, _ = load_labelled(root, "development", cache, network.template)
    if not (clips and photos and development):
        needs = "clips and photos of training people, and clips of development people"
        raise AnimatorError(f"{root / 'action_units'} must label {needs}. Add more people, or check the file names.")
    return ActionUnitTask(network, clips, LabelledFaces.join(photos), development, device)


class ActionUnitTask(Task):
    """Regresses each member of the ensemble to OpenFace's intensities, on clips and photos."""

    network: ActionUnitNetwork
    learning_rate = 2e-3
    betas = (0.9, 0.99)
    weight_decay = 0.1

    def __init__(
        self,
        network: ActionUnitNetwork,
        clips: list[LabelledFaces],
        photos: LabelledFaces,
        development: list[LabelledFaces],
        device: torch.device,
    ) -> None:
        self.network, self.settings, self.device = network, {}, device
        self.clips, self.photos, self.development = clips, photos, development
        movement = torch.stack([clip.intensities.std(0, correction=0) for clip in clips])[:, torch.tensor(_IS_CORE)]
        self.clip_odds = (movement.mean(1) + 0.1) * torch.tensor([len(clip) for clip in clips]).sqrt()
        self.is_absolute = torch.tensor(IS_ABSOLUTE, device=device)
        self.unit_weights = torch.tensor(1 + _IS_CORE + 2 * _IS_BROW, device=device)
        resting = (torch.cat([clip.intensities for clip in clips]) == 0).float().mean(0)
        network.rest_quantiles.copy_(resting.masked_fill(torch.tensor(IS_ABSOLUTE), _ABSOLUTE_REST_QUANTILE))
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, step: int) -> dict[str, Tensor]:
        with torch.autocast("cpu", enabled=False):
            faces, geometry, truth, mirrored = (tensor.to(self.device) for tensor in self._draw())
        scores, for_photos, for_mirrored = self.network.member_scores(faces, geometry).unbind(2)
        # OpenFace is not symmetric, and reads photos with other models than video.
        scores = scores + for_mirrored * mirrored[:, None, None] / 2
        photo_scores, photo_truth = (scores + for_photos * ~self.is_absolute)[-_PHOTOS:], truth[-_PHOTOS:, None]
        scores, truth = (torch.unflatten(each[:-_PHOTOS], 0, (_CLIPS, _FRAMES)) for each in (scores, truth[:, None]))
        changes = scores - scores.mean(1, keepdim=True)
        errors = {
            "change": _excess(changes - _best_rest(changes, truth), truth),
            "level": _excess(scores, truth) * self.is_absolute,
            "drift": (scores - truth).mean(1) * ~self.is_absolute,  # nothing else holds these scores near zero
            "photos": _excess(photo_scores, photo_truth.nan_to_num()) * photo_truth.isfinite(),
        }
        return {name: _WEIGHTS[name] * self._huber(error) for name, error in errors.items()}

    def evaluate(self, network: ActionUnitNetwork) -> tuple[dict[str, float], None]:
        """Return each unit's correlation, and refit the gains so that intensities vary as the labels do."""
        truths, estimates = [], []
        for clip in self.development:
            scores = network(clip.pixels.to(self.device) / 255, clip.geometry.to(self.device))
            truths.append(clip.intensities.double().numpy())
            estimates.append(to_intensities(scores.double().numpy(force=True), network))
        wanted, given = (np.sum([c.var(0) * len(c) for c in clips], 0) for clips in (truths, estimates))
        shortfall = network.gains.new_tensor(np.sqrt(wanted / np.maximum(given, 1e-9)))
        self.network.gains.copy_((network.gains * shortfall).clamp(1, _MOST_GAIN))
        correlations, _ = pooled_correlation(truths, estimates)
        figures = {"development_core": float(correlations[_IS_CORE].mean())}
        return figures | dict(zip(CODES, correlations.tolist(), strict=True)), None

    def _draw(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        clips = (self.clips[index] for index in torch.multinomial(self.clip_odds, _CLIPS, replacement=True).tolist())
        parts = [clip[torch.randint(len(clip), (_FRAMES,))] for clip in clips]
        batch = LabelledFaces.join([*parts, self.photos[torch.randint(len(self.photos), (_PHOTOS,))]])
        settings = torch.cat([torch.arange(_CLIPS).repeat_interleave(_FRAMES), _CLIPS + torch.arange(_PHOTOS)])
        faces, mirrored = augment(batch.pixels, settings)
        return faces, batch.geometry, batch.intensities, mirrored

    def _huber(self, errors: Tensor) -> Tensor:
        each = functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=0.7)
        return (each * self.unit_weights).mean()


def _excess(scores: Tensor, truth: Tensor) -> Tensor:
    """Return the signed error. Labels are clipped at 0, so there any lower score is right."""
    return torch.where(truth > 0, scores - truth, scores.relu())


@torch.no_grad()
def _best_rest(scores: Tensor, truth: Tensor) -> Tensor:
    """Return the rest level that best fits each clip's frames, which calibration finds at inference."""
    rest = (scores - truth).mean(1, keepdim=True)
    for _ in range(5):
        rest += _excess(scores - rest, truth).mean(1, keepdim=True)
    return rest
