"""The skin network's data: faces unwrapped to texture atlases, and the batches drawn from them."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Batch
from animator.face import atlas
from animator.face.fit import FaceFit
from animator.face.pose import fit_pose
from animator.models.face import BROW_COMPONENTS, load_face_model
from animator.models.skin import log_brightness
from animator.training.data.takes import Take, group_by_setting

_FRAMES_PER_CLIP, _TARGETS = 64, 3  # the latter for each source
# In the states' units: of any picture, and between the two of a pair. The light of a larger turn looks like a mask.
_MOST_YAW, _MOST_TURN = 0.85 * 6, 0.35 * 6
_PHOTO_WEIGHT = 1.5  # against a clip: photos are sharp, and differ more
_LIP_GAP, _YAW = -6, -3  # in a state
_PEERS, _BROWS_AND_EYES = 96, (slice(None), slice(3), slice(12, 42), slice(18, -18))
_CANDIDATES = 3  # lookalikes drawn, of whom the most different expression is used
_USUAL_TURN = torch.tensor([1.2, 0.7, 0.7])  # standard deviations of the random turn in an imitation


@dataclass(frozen=True)
class Atlases(Batch):
    """Faces' texture atlases, each with its expression and pose as a state vector."""

    pixels: Tensor  # (count, 4, SIZE, SIZE) uint8
    states: Tensor  # (count, 2, STATE_SIZE): as it is, and mirrored


@dataclass(frozen=True)
class PortraitAtlases(Atlases):
    """The atlases of single photos, each of a different person."""

    expressions: Tensor  # (count, 2, coefficients): the lower face's, as guessed from the one photo
    peers: Tensor  # (count, peers): those who look most alike around the brows


@dataclass(frozen=True)
class SkinExamples(Batch):
    """A batch of paired atlases: along the second axis, a source and then its targets."""

    pictures: Tensor  # (count, 1 + targets, 3, SIZE, SIZE), from 0 to 1
    seen: Tensor  # (count, 1 + targets, 1, SIZE, SIZE)
    states: Tensor


@dataclass(frozen=True)
class UnpairedExamples(SkinExamples):
    """A batch whose one target is a stranger, and has the source's state with that stranger's expression."""

    wanted: Tensor  # that expression, and the gap between the lips


def gather(takes: list[Take]) -> list[Atlases]:
    """Return the atlases of each setting that has at least two pictures away from profile."""
    settings = (setting for setting in group_by_setting(takes) if sum(len(take.points) for take in setting) > 1)
    found = (Atlases.join(list(map(_atlases, setting))) for setting in settings)
    seen_well = (each[each.states[:, 0, _YAW].abs() < _MOST_YAW] for each in found)
    return [each for each in seen_well if len(each) > 1]


def lone_photos(takes: list[Take]) -> list[Take]:
    """Return the sharp photos that are the only picture of their setting."""
    alone = (setting[0] for setting in group_by_setting(takes) if len(setting) == 1)
    return [take for take in alone if take.is_sharp_photo]  # blur would pass for a part of an expression


def gather_portraits(photos: list[Take]) -> PortraitAtlases:
    """Unwrap single photos into the data set for unpaired training."""
    pixels = torch.stack([atlas.flatten(take.pictures()[0], fit_pose(take.points)) for take in photos])
    return portraits_of(pixels, torch.cat([take.points for take in photos]))


def portraits_of(pixels: Tensor, points: Tensor) -> PortraitAtlases:
    """Add states, expressions and lookalikes to uint8 atlases, given their (count, 478, 3) landmarks."""
    faces, states = _fit_with_mirror(points), _states(points)
    expressions = torch.stack([face.model.guess_expression(face.frontal) for face in faces], 1)
    expressions[..., -BROW_COMPONENTS:] = 0  # in one photo, raised brows cannot be told from high ones
    # Women smile more in the data. Were expressions lent by just anyone, a smile would bring make-up with it.
    brows = torch.cat([functional.avg_pool2d(each[_BROWS_AND_EYES] / 255, 2) for each in pixels.split(512)])
    looks = log_brightness(brows + brows.flip(3))
    looks = (looks - functional.avg_pool2d(looks, 7, 1, 3, count_include_pad=False)).flatten(1)
    looks = functional.normalize(looks - looks.mean(0))
    nearest = [(each @ looks.T).topk(min(_PEERS, len(looks)))[1] for each in looks.split(512)]
    return PortraitAtlases(pixels, states, expressions, torch.cat(nearest))


def _atlases(take: Take) -> Atlases:
    chosen = take.spaced_indices(_FRAMES_PER_CLIP)
    points = take.points[chosen]
    return Atlases(torch.stack(list(map(atlas.flatten, take.pictures(chosen), map(fit_pose, points)))), _states(points))


def _fit_with_mirror(points: Tensor) -> list[FaceFit]:
    mean, flip = load_face_model().mean, torch.tensor([-1, 1, 1])
    opposite = torch.cdist(mean * flip, mean, compute_mode="donot_use_mm_for_euclid_dist").argmin(1)
    return [FaceFit.from_points(points), FaceFit.from_points(points[:, opposite] * flip)]


def _states(points: Tensor) -> Tensor:
    return torch.stack(list(map(atlas.skin_states, _fit_with_mirror(points))), 1)


class PairSampler:
    """Draws pictures of one person in one setting."""

    def __init__(self, people: list[Atlases], device: torch.device) -> None:
        self._all, self._sizes = Atlases.join(people), torch.tensor(list(map(len, people)))
        self._device, self._odds = device, torch.where(self._sizes < 12, _PHOTO_WEIGHT, 1)
        self._yaws = self._all.states[:, 0, _YAW].cpu()

    def draw(self, count: int) -> SkinExamples:
        """Return `count` augmented sources with their targets. Targets that turn too far are masked out."""
        person = torch.multinomial(self._odds, count, replacement=True)[:, None]
        first, size = (self._sizes.cumsum(0) - self._sizes)[person], self._sizes[person]
        source = (torch.rand(count, 1) * size).long()
        others = (source + 1 + (torch.rand(count, 6 * _TARGETS) * (size - 1)).long()) % size
        too_far = (self._yaws[first + others] - self._yaws[first + source]).abs() >= _MOST_TURN
        others = others.gather(1, too_far.byte().argsort(dim=1, stable=True)[:, :_TARGETS])
        examples = _examples(self._all[first + torch.cat([source, others], 1)], _random_bits(count), self._device)
        yaws = examples.states[..., _YAW]
        examples.seen.mul_(((yaws - yaws[:, :1]).abs() < _MOST_TURN)[..., None, None, None])
        return examples


def draw_imitations(portraits: PortraitAtlases, device: torch.device, count: int) -> UnpairedExamples:
    """Return `count` random portraits, each to take on the expression of a lookalike."""
    model, source, mirrored = load_face_model(), torch.randint(len(portraits), (count,)), _random_bits(count)
    peers = portraits.peers[source[:, None], torch.randint(portraits.peers.shape[1], (count, _CANDIDATES))]
    # A like expression would teach nothing.
    unlike = (portraits.expressions[peers, 0] - portraits.expressions[source, :1]).cpu() * model.basis.norm(dim=(1, 2))
    drawn = portraits[torch.stack([source, peers.cpu()[torch.arange(count), unlike.norm(dim=2).argmax(1)]], 1)]
    examples = _examples(drawn, mirrored, device)
    own, lent = drawn.expressions[torch.arange(count), :, mirrored].cpu().unbind(1)
    states, gap = examples.states[:, [0, 0]], examples.states[:, 1, _LIP_GAP]
    states[:, 1, : lent.shape[1]] += model.expression(model.offsets(lent - own), torch.zeros(())).to(device) / 2
    states[:, 1, _LIP_GAP] = gap
    states[:, 1, _YAW:] += (torch.randn(count, 3) * _random_bits(count)[:, None] * _USUAL_TURN).to(device)
    wanted = torch.cat([(lent / model.limits * 4).to(device), gap[:, None]], 1)
    return UnpairedExamples(examples.pictures, examples.seen, states, wanted)


def _random_bits(count: int) -> Tensor:
    return torch.randint(2, (count,))


def _examples(drawn: Atlases, mirrored: Tensor, device: torch.device) -> SkinExamples:
    planes, states = drawn.pixels.to(device), drawn.states[torch.arange(len(drawn)), :, mirrored].to(device)
    planes = torch.where(mirrored.to(device).view(-1, 1, 1, 1, 1) > 0, planes.flip(4), planes) / 255
    return SkinExamples(_relit(planes[:, :, :3]), planes[:, :, 3:], states)


def _relit(pictures: Tensor) -> Tensor:
    """Jitter each example's brightness, tint and saturation, and turn a few grey."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(len(pictures), 1, *shape, 1, 1, device=pictures.device)

    saturation = torch.where(normal(1) > 1.4, 0, 1 + 0.15 * normal(1))
    gain = (0.2 * normal(1) + 0.04 * normal(3) - 0.1).exp()
    return (pictures.mean(2, keepdim=True).lerp(pictures, saturation) * gain).clamp(0, 1)
