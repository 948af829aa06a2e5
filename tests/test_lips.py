"""Lips as the pixels show them: gaps that are read too small, pressed lips and puckers."""

from dataclasses import replace

import pytest
import torch
from faces import edited, head_of, performance, portrait, retargeted

from animator.face import openness
from animator.face.corners import with_gathered_cheeks
from animator.face.topology import LOWER_LIP, UPPER_LIP
from animator.ops.affine import pixel_centres
from animator.ops.sampling import remap
from animator.tracking.features import with_features
from animator.tracking.lips import with_corrected_lips
from animator.training.tasks import lips_task


def gap(points):
    return openness.lip_gaps(head_of(points).shape)[0, 4]


def test_a_gap_that_is_read_too_small_is_opened_in_the_result(source_path, source2_path):
    picture, points = portrait(source_path)
    head = head_of(points)
    misread = head.place(openness.with_parted_lips(head.shape, torch.tensor([[0, -0.05]])))[0]
    seen = with_features(picture[None], performance([misread]))
    shown = openness.lip_gaps(retargeted(portrait(source2_path)[1], [seen]).shape)[0, 4]
    assert gap(misread) + 0.025 < shown < gap(points) + 0.015


@pytest.mark.parametrize("name", ["source", "source2"])
def test_lips_that_are_read_well_stay(examples, name):
    picture, points = portrait(examples / f"{name}.jpg")
    assert (with_corrected_lips(picture[None], points[None]) - points).abs().max() < 0.015 * head_of(points).scale


def test_pressed_lips_that_the_landmarks_miss_thin_the_sources(source_path, source2_path):
    picture, points = portrait(source2_path)
    places, (top, seam, bottom) = pixel_centres(*picture.shape[:2]), points[[0, 13, 17], 1]
    near = (-(((places[..., 0] - points[13, 0]) / (points[291, 0] - points[61, 0]) * 1.6) ** 4)).exp()
    below = places[..., 1] - seam
    places[..., 1] += (
        (1.5 * below).clamp(0.6 * (top - seam), 0.6 * (bottom - seam)) * near * (-((below / 40) ** 2)).exp()
    )
    pictures = torch.cat([picture.expand(8, -1, -1, -1), remap(picture, places[None]).expand(4, -1, -1, -1)])
    shapes = retargeted(portrait(source_path)[1], [with_features(pictures, performance([points] * 12))]).shape
    before, after = openness.lip_heights(shapes[[0, -1]]).sum(1)
    assert after < 0.75 * before


def test_the_skin_follows_the_corners_of_a_pucker(source_path):
    source = head_of(portrait(source_path)[1])
    shape, lips = source.shape.clone(), torch.tensor([UPPER_LIP, LOWER_LIP]).unique()
    shape[:, lips, 0] *= 0.6
    gathered = with_gathered_cheeks(replace(source, shape=shape), source).shape
    own, stretched, left = (each[0, 61, 0] - each[0, 57, 0] for each in (source.shape, shape, gathered))
    assert stretched > own + 0.1 and left < own + 0.02
    assert torch.equal(gathered[:, UPPER_LIP[0]], shape[:, UPPER_LIP[0]])
    smiling = head_of(edited(source.points[0], {"smile": torch.tensor([0.5])}, 1)[0])
    assert torch.allclose(with_gathered_cheeks(smiling, source).shape, smiling.shape, atol=0.005)


def test_training_moves_the_labelled_edges_with_the_pixels():
    torch.manual_seed(0)
    edges = torch.tensor([26.0, 34, 44, 56]).view(1, 4, 1, 1).expand(8, -1, 1, 128)
    rows = torch.arange(96)[:, None] + 0.5
    patches, moved = lips_task._reshaped(((rows > edges[:, :3]) & (rows < edges[:, 1:])).float(), edges)
    assert moved.diff(dim=1).std(0).mean() > 1
    torch.testing.assert_close(patches.sum(2, keepdim=True), moved.diff(dim=1), atol=1.1, rtol=0)
