"""The whole-face C-VAE, as shipped."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from faces import animate, portrait

import animator
from animator import media
from benchmarks.judge import embed, find_face
from benchmarks.signals import read_signals

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_eight_samples_are_eight_faces_and_a_seed_repeats_them(source_path):
    for name, seed in (("a.png", 1), ("b.png", 1), ("c.png", 2)):
        assert animate("sample", source_path, "--seed", seed, "-o", name).exit_code == 0
    first, again, other = (media.read_photo(Path(name)) for name in ("a.png", "b.png", "c.png"))
    assert torch.equal(first, again) and not torch.equal(first, other)
    tiles = [tile.contiguous().numpy() for row in first.split(256) for tile in row.split(256, 1)]
    codes = [embed(tile, find_face(tile)) for tile in tiles]
    assert len(codes) == 8
    assert min(np.linalg.norm(one - two) for one, two in combinations(codes, 2)) > 0.2


def test_the_cvae_renderer_draws_the_source_and_follows_the_landmarks(source_path):
    prepared, picture = animator.Animator(source_path, renderer="cvae"), portrait(source_path)[0].numpy()
    closed, still, opened = (prepared.edit(mouth=amount) for amount in (-1, 0, 0.6))
    assert 1 < np.abs(still.astype(int) - picture)[80:170, 190:260].mean() < 20
    gaps = read_signals(np.array([find_face(each).points for each in (closed, still, opened)]))["mouth"]
    assert np.diff(gaps).min() > 0.04


def test_the_generated_face_keeps_the_photo_s_marks_and_draws_its_own_teeth(source2_path):
    picture, points = portrait(source2_path)
    (x, y), marked = points[205, :2].long().tolist(), picture.clone()
    marked[y - 1 : y + 2, x - 1 : x + 2] //= 3
    results = [
        {name: animator.Animator(each.numpy(), renderer=name).edit(mouth=0.5, yaw=8).astype(int) for name in names}
        for each, names in ((picture, ("cvae", "warp")), (marked, ("cvae",)))
    ]
    assert ((results[0]["cvae"] - results[1]["cvae"]).mean(2) > 40).sum() in range(4, 20)
    x, y = points[13, :2].long().tolist()
    gap = np.s_[y : y + 10, x - 5 : x + 20]
    assert results[0]["cvae"][gap].min(2).max() > results[0]["warp"][gap].min(2).max() + 20
