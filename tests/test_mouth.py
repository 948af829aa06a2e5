"""The inside of the mouth, painted after a driver's mouth map, or without one."""

from dataclasses import asdict, replace

import cv2
import pytest
import torch
from faces import edited, performance, portrait, retargeted

import animator
from animator import media
from animator.core.state import GroupState
from animator.face import mouth_map, mouth_patch, topology
from animator.models import store
from animator.models.cvae import CVAE, PRESETS
from animator.models.registry import read_model
from animator.ops.sampling import crop
from animator.rendering import mouth_planes
from animator.tracking.features import with_features

OPENING = topology.outline(topology.UPPER_LIP[0], topology.LOWER_LIP[0])
LIPS = topology.outline(topology.UPPER_LIP[3], topology.LOWER_LIP[3])
LOWER_HALF = slice(21, 28)  # rows of a mouth map


def filled(picture, line, colour):
    return torch.from_numpy(cv2.fillPoly(picture.numpy().copy(), [line[:, :2].round().int().numpy()], colour))


def with_lower_half(picture, points, colour):
    line = points[OPENING].clone()
    line[:, 1].clamp_(min=points[[13, 14], 1].mean())
    return filled(picture, line, colour)


@pytest.fixture(scope="module")
def shouting(source2_path):
    picture = torch.from_numpy(animator.Animator(source2_path).edit(mouth=0.5))
    return picture, edited(portrait(source2_path)[1], {"mouth": torch.tensor([0.5])}, 1)[0]


def driven(source, picture, points, **options):
    """Return the result's frames and landmarks."""
    prepared = animator.Animator(source, **options)._source
    state = retargeted(prepared.points[0], [with_features(picture[None], performance([points]))])
    return prepared.draw(GroupState([state])), state.points


def mouth_of(frames, points):
    return mouth_map.read_mouths(frames, points)[0].float()


@pytest.mark.parametrize("name", ["source", "source2"])
def test_lower_teeth_show_when_the_drivers_do(examples, shouting, name):
    results = (
        driven(examples / f"{name}.jpg", with_lower_half(*shouting, (grey,) * 3), shouting[1]) for grey in (15, 210)
    )
    dark, light = (mouth_of(*each)[0, LOWER_HALF, 20:36].mean() for each in results)
    assert light - dark > 0.8 * 48  # bytes to a factor of e


def test_a_tongue_shows_where_the_drivers_is(source2_path, shouting):
    picture, points = with_lower_half(*shouting, (15, 10, 10)), shouting[1]
    tongue, middle = with_lower_half(*shouting, (200, 90, 95)), int(points[14, 0])
    sides = []
    for columns in (slice(middle), slice(middle, None)):
        driver = picture.clone()
        driver[:, columns] = tongue[:, columns]
        rows = mouth_of(*driven(source2_path, driver, points))[0, LOWER_HALF]
        sides.append(rows[:, 14:24].mean() - rows[:, 32:42].mean())
    assert sides[0] - sides[1] > 12


def test_teeth_stand_out_more_against_darker_skin(source2_path, shouting, tmp_path):
    media.write_photo(tmp_path / "dark.png", portrait(source2_path)[0] // 3)
    driver = with_lower_half(*shouting, (210,) * 3)
    light, dark = (
        mouth_of(*driven(each, driver, shouting[1]))[0, :-1, 20:36].mean(1).max()
        for each in (source2_path, tmp_path / "dark.png")
    )
    assert dark > light + 0.15 * 48


def test_the_drivers_lipstick_does_not_show(source2_path, shouting):
    picture, points = shouting
    lips = filled(filled(picture * 0, points[LIPS], (1, 1, 1)), points[OPENING], (0, 0, 0)).bool()
    made_up = torch.where(lips, (picture * torch.tensor([0.9, 0.45, 0.6])).byte(), picture)
    (plain, seen), (other, _) = (driven(source2_path, each, points) for each in (picture, made_up))
    own = filled(filled(picture * 0, seen[0, LIPS], (1, 1, 1)), seen[0, OPENING], (0, 0, 0)).bool()
    assert (plain[0].float() - other[0])[own].abs().mean() < 4


def test_a_gap_that_is_read_too_small_opens_further_from_the_pixels(source2_path, shouting):
    picture, points = shouting
    misread = points.clone()
    misread[topology.LOWER_LIP[0][1:-1], 1] -= 0.04 * (points[263, 0] - points[33, 0])
    lips, gaps = [], []
    for true in (misread, points):
        driver = filled(filled(picture, points[OPENING], (170, 105, 100)), true[OPENING], (20, 10, 10))
        frames, seen = driven(source2_path, driver, misread)
        matrices = mouth_patch.patch_matrices(seen)
        gaps.append(int(mouth_patch.lips_in_patch(seen, matrices)[0, 0, 15, 1]))
        row = gaps[0]
        lips.append(crop(frames, matrices, 64, 96)[0, 0, row + 1 : row + 4, 42:54].mean())
    assert lips[1] < 0.8 * lips[0] and gaps[1] >= gaps[0] + 2


def test_a_grey_source_gets_no_colour_from_its_driver(source2_path, shouting, tmp_path):
    media.write_photo(tmp_path / "grey.png", portrait(source2_path)[0][..., 1:2].repeat(1, 1, 3))
    frames, _ = driven(tmp_path / "grey.png", with_lower_half(*shouting, (200, 90, 95)), shouting[1])
    assert (frames.amax(3) - frames.amin(3)).max() <= 2


def test_mouth_weights_from_before_the_maps_paint_as_they_did(source2_path, shouting, tmp_path):
    torch.manual_seed(0)
    old = CVAE(replace(PRESETS["mouth"], structure_channels=17, guided=False))
    config = {name: value for name, value in asdict(old.config).items() if name != "guided"}
    (tmp_path / "old.safetensors").write_bytes(store.serialise(old.state_dict(), {"config": config}, torch.float32))
    planes, code = torch.rand(1, 16, 64, 96), torch.randn(1, 32)
    output = read_model(tmp_path / "old.safetensors").decode(planes, code)
    before = old.decode(torch.cat([planes[:, :12], torch.zeros(1, 4, 64, 96), planes[:, 12:13]], 1), code)
    assert torch.allclose(output[:, :3], before, atol=1e-4)
    _, opacity, gains = mouth_planes.unpacked(output, planes)
    assert (gains == 1).all() and (opacity - planes[:, 3:4]).abs().max() < 0.02
    own, shipped = (driven(source2_path, *shouting, weights=each)[0] for each in ([tmp_path / "old.safetensors"], []))
    assert (own != shipped).any()
