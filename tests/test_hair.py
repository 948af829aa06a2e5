"""What taking hair off uncovers, and hair in a video."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from faces import portrait, psnr, read_video, write_video

import animator
from animator import media
from animator.models import store
from animator.models.transformer import Transformer, TransformerConfig
from animator.remixing.classes import Label
from animator.remixing.grain import grain
from animator.remixing.parser_rules import apply_parser_rules
from animator.sources.remix import RemixStage
from animator.training.optimisers import OrthogonalAdamW

pytestmark = pytest.mark.usefixtures("in_tmp_path")
WINDOW = np.s_[:256, 96:352]  # the astronaut's head and shoulders


@pytest.fixture(scope="module")
def parser():
    return animator.Remixer()


@pytest.fixture(scope="module")
def wigged(source_path, long_haired_path):
    """The astronaut under long, dark hair."""
    return animator.Remixer({"hair": long_haired_path}, texture="donor").remix(source_path)


def test_taking_long_hair_off_brings_back_ears_neck_and_shoulders(parser, source_path, wigged):
    result = animator.Remixer({"hair": source_path}, texture="donor").remix(wigged)
    truth, hidden, found = map(parser.parse, (source_path, wigged, result))
    for labels in [Label.EARS], [Label.NECK, Label.CLOTHES]:
        covered = np.isin(truth, labels) & (hidden == Label.HAIR)
        assert covered.sum() > 50 and np.isin(found, labels)[covered].mean() > 0.5


def test_an_eyebrow_under_a_fringe_is_painted(parser, source_path):
    picture, points = portrait(source_path)
    brow, (x, y) = parser.parse(source_path) == Label.EYEBROWS, points[9, :2].int().tolist()
    brow[:, x:] = False
    fringe = picture.numpy().copy()
    fringe[y - 45 : y + 8, x - 48 : x] = cv2.resize(fringe[y - 70 : y - 42, x - 36 : x + 12], (48, 53)) // 2
    result = animator.Remixer({"hair": source_path}).remix(fringe)
    assert (parser.parse(fringe)[brow] == Label.EYEBROWS).mean() < 0.3
    assert result[brow].mean() < result[np.roll(brow, -8, 0)].mean() - 12


def test_nothing_of_the_donor_but_hair_arrives(parser, source_path, long_haired_path):
    donor = media.read_photo(source_path).numpy()
    marked = donor.copy()
    for x, y in (222, 74), (225, 176):  # on the forehead and on the neck
        cv2.circle(marked, (x, y), 2, (120, 70, 60), -1)
    results = []
    for name, picture in {"plain.png": donor, "marked.png": marked}.items():
        media.write_photo(Path(name), torch.from_numpy(picture))
        results.append(animator.Remixer({"hair": name}).remix(long_haired_path).astype(int))
    skin = np.isin(parser.parse(results[0].astype(np.uint8)), [Label.SKIN, Label.NECK]).astype(np.uint8)
    assert np.abs(results[0] - results[1])[cv2.erode(skin, np.ones((15, 15))) > 0].max() < 15


def test_the_transformer_brings_a_true_pair_nearer_the_truth(monkeypatch, parser, source_path, wigged):
    remixer, truth = animator.Remixer({"hair": source_path}, texture="donor"), media.read_photo(source_path)
    painted = torch.from_numpy(remixer.remix(wigged))
    monkeypatch.setattr(Transformer, "forward", lambda network, face, *rest: 0 * face)
    face = np.isin(parser.parse(source_path), [Label.SKIN, Label.EARS, Label.NECK])
    assert psnr(painted[face], truth[face]) > psnr(torch.from_numpy(remixer.remix(wigged))[face], truth[face]) + 0.3


def test_a_transformer_of_the_earlier_size_still_paints(source_path, long_haired_path):
    config = {"widths": [24, 48, 64, 96], "depths": [0, 1, 1, 2]}
    network = Transformer(TransformerConfig(**config))
    results = []
    for name, bias in {"none": 0, "brighter": 1}.items():
        torch.nn.init.constant_(network.paint.bias, bias)
        Path(name).write_bytes(store.serialise(network.state_dict(), {"kind": "transformer", "config": config}))
        results.append(animator.Remixer({"hair": long_haired_path}, weights=name).remix(source_path).astype(int))
    assert np.median((results[1] - results[0])[40:60, 210:240]) == pytest.approx(255 / 8, abs=1)


@pytest.mark.parametrize("noise", [0, 4])
def test_made_up_surfaces_get_as_much_grain_as_the_photo_has(parser, source_path, noise):
    picture = cv2.resize(media.read_photo(source_path).numpy()[WINDOW], (768, 768))
    picture[:200] = (128 + noise * np.random.default_rng(0).normal(size=(200, 768, 1))).round()
    head = parser._head(picture)
    made_up, clear = (head.places[..., 1] > 500)[None].float(), (head.on_photo & (head.places[..., 1] < 180))[None]
    plain = torch.full_like(head.picture, 100)
    grained = grain(head, made_up, clear.float()).over(plain, 0 * made_up[0], head.view)[550:700, 300:500]
    assert grained.float().std() == pytest.approx(noise, abs=1) and grained.float().mean() == pytest.approx(100, abs=1)


def test_only_what_touches_the_skull_is_a_hat():
    spans = torch.stack(torch.meshgrid(*[torch.linspace(-2.5, 2.5, 50)] * 2, indexing="xy"))
    logits = torch.zeros(len(Label), 50, 50)
    logits[Label.BACKGROUND] = 3
    logits[Label.HAT, 10:18, 18:32] = logits[Label.HAT, 20:30, 43:] = 9
    is_hat = apply_parser_rules(logits, torch.zeros(4, 50, 50), spans).argmax(0) == Label.HAT
    assert is_hat[10:18, 18:32].all() and not is_hat[:, 40:].any()


def test_hair_follows_the_head_between_key_frames_and_over_a_gap(monkeypatch, source_path, long_haired_path):
    still, parsed, parse = media.read_photo(source_path), [], RemixStage.head
    frames = [still[:256, 96 - shift : 352 - shift].contiguous() for shift in range(20)]
    write_video(Path("in.mp4"), [*frames, *[torch.full_like(frames[0], 90)] * 9, frames[0], *frames[:8]])
    remixer = animator.Remixer({"hair": long_haired_path}, texture="donor")
    monkeypatch.setattr(RemixStage, "head", lambda *given: parsed.append(1) or parse(*given))
    remixer.write("in.mp4", "out.mp4")
    before, after = (read_video(Path(name)).pixels for name in ("in.mp4", "out.mp4"))
    assert len(after) == len(before) and len(parsed) < 10 and psnr(after[24], before[24]) > 40
    for number in (5, 17, 35):
        alone = torch.from_numpy(remixer.remix(before[number].numpy()))
        assert psnr(after[number], alone) > psnr(before[number], alone) + 8


def test_an_orthogonal_step_is_as_long_as_adam_s_and_favours_no_direction():
    torch.manual_seed(0)
    gradient, steps = torch.randn(8, 1, 1, 1) * torch.randn(1, 4, 3, 3) + 0.3 * torch.randn(8, 4, 3, 3), []
    for optimiser in torch.optim.AdamW, OrthogonalAdamW:
        kernel = torch.zeros_like(gradient, requires_grad=True)
        kernel.grad = gradient.clone()
        optimiser([kernel]).step()
        steps.append(kernel.detach().flatten(1))
    strengths = torch.linalg.svdvals(steps[1])
    assert steps[1].norm().item() == pytest.approx(steps[0].norm().item(), rel=1e-3) and (steps[0] * steps[1]).sum() > 0
    assert strengths[0] < 2 * strengths[4]
