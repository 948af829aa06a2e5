import json

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from faces import portrait

from animator.models.matte import MatteNetwork
from animator.models.registry import kind_of, read_model
from animator.ops.compositing import alpha_composite
from animator.ops.sampling import resize
from animator.runtime.devices import choose_compute
from animator.tracking.matting import coarse_matte, cut_out, face_hulls
from animator.training.data import keying
from animator.training.loop import train
from animator.training.tasks import matte_task

CPU = torch.device("cpu")
BLUE = torch.tensor([20, 60, 230], dtype=torch.uint8)


@pytest.fixture(scope="module")
def person(source_path):
    """The astronaut's head and shoulders at twice the size, cut out, and her landmarks."""
    picture, points = portrait(source_path)
    picture, faces = resize(picture[:256, 96:352], 512, 512), ((points - torch.tensor([96, 0, 0])) * 2)[None]
    return cut_out(picture, faces, CPU), faces


def over(cut, back):
    return alpha_composite(cut[None], back.expand(*cut.shape[:2], 3).contiguous())[0]


@pytest.mark.parametrize("scene", ["gravel", "brick", "page"])
def test_a_busy_background_is_left_behind(person, scene):
    truth, faces = person
    back = resize(torch.from_numpy(getattr(skimage.data, scene)()), 512, 512)[..., None]
    found = cut_out(over(truth, back), faces, CPU)[:300, :, 3]
    near = torch.from_numpy(cv2.dilate(truth[:300, :, 3].contiguous().numpy(), np.ones((21, 21), np.uint8))) > 0
    assert not (found[~near] > 25).any()
    assert (found.float() - truth[:300, :, 3]).abs().mean() < 0.02 * 255


def test_the_old_background_s_colour_is_taken_out_of_the_edge(person):
    truth, faces = person
    picture = over(truth, BLUE)
    found = cut_out(picture, faces, CPU)
    soft = (found[..., 3] > 25) & (found[..., 3] < 230)
    soft[230:] = False
    before, after = ((each[soft][:, 2].float() - each[soft][:, 0]).mean() for each in (picture, found))
    assert soft.sum() > 200 and before > 40 and after < 0.3 * before
    assert torch.equal(found[150:300, 200:300, :3], picture[150:300, 200:300])
    assert (found[:40, :40, :3].float() - BLUE).abs().amax(2).min() > 60  # nor does it hide where nothing shows


def test_a_large_photo_s_outline_is_as_sharp_as_the_photo(person):
    truth, faces = person
    large = resize(truth, 1536, 1536)
    large[..., 3] = (large[..., 3] > 127) * 255
    picture = over(large, BLUE)
    mattes = cut_out(picture, faces * 3, CPU), resize(cut_out(resize(picture, 512, 512), faces, CPU), 1536, 1536)
    own, enlarged = ((each[:700, :, 3].float() - large[:700, :, 3]).abs().mean() for each in mattes)
    assert own < 0.9 * enlarged


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (90, 61)])
def test_a_frame_of_any_size_with_no_face_is_cut_out(size):
    assert cut_out(torch.full((*size, 3), 99, dtype=torch.uint8), torch.zeros(0, 478, 3), CPU).shape == (*size, 4)


def test_a_face_that_the_segmenter_misses_is_kept(person):
    faces = person[1]
    matte = coarse_matte(torch.full((512, 512, 3), 99, dtype=torch.uint8), faces, CPU)
    x, y = (faces[0, [1, 33, 263, 13], :2] * len(matte) / 512).long().T
    assert (matte[y, x] == 1).all() and matte[0, 0] == 0


def test_landmarks_that_reach_past_a_face_keep_no_background(person):
    truth, faces = person
    shifted = faces + torch.tensor([75.0, 30, 0])
    found = cut_out(over(truth, BLUE), shifted, CPU)[..., 3]
    beside = face_hulls(shifted[..., :2], (512, 512), 0.85) & (truth[..., 3] == 0)
    assert beside.sum() > 1000 and (found[beside] > 127).float().mean() < 0.2


def test_a_false_face_in_the_background_does_not_cost_the_person(person):
    truth, faces = person
    speck = (faces - faces.mean(1)) / 8 + torch.tensor([40.0, 60, 0])
    assert (cut_out(over(truth, BLUE), speck, CPU)[150:300, 200:300, 3] == 255).all()


def test_only_a_plain_wall_is_keyed(person, source_path):
    truth, picture = person[0], portrait(source_path)[0]
    before_wall = over(truth, BLUE)
    keyed = keying.key_person(before_wall, keying.whole_mask(before_wall))
    assert (keyed[:300, :, 3].float() - truth[:300, :, 3]).abs().mean() < 0.01 * 255
    assert keying.key_person(picture, keying.whole_mask(picture)) is None


def test_training_writes_a_matte_model(person, tmp_path, monkeypatch):
    monkeypatch.setattr(matte_task, "_FIRST_EXAMPLES", 1)
    monkeypatch.setattr(matte_task, "_EVALUATED", 2)
    monkeypatch.setattr(matte_task, "_FIRST_STEPS", 1)
    data = keying.MatteData([person[0]], [person[0]], [torch.from_numpy(skimage.data.coffee()[:99, :99].copy())])
    task = matte_task.MatteTask(MatteNetwork(), data, data, CPU)
    train(task, tmp_path, choose_compute("cpu", "fp32"), steps=2)
    network = read_model(tmp_path / "weights.safetensors")
    assert kind_of(network) == "matte" and network.answer.weight.any()
    assert 0 < json.loads((tmp_path / "log.jsonl").read_text())["development_error"] < 0.5
