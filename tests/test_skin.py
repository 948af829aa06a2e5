"""The skin's folds: those that the network adds or takes away, and those that come from the driver."""

from dataclasses import replace

import torch
from faces import CPU, edited, portrait, renderer_of, state_of
from torch.nn import functional

from animator.models.face import load_face_model
from animator.models.registry import RenderNetworks, load_render_networks
from animator.rendering import atlas


def shaded_and_warped(path, state):
    """Return the face with and without the skin's shading, laid flat, as the logarithm of its brightness."""
    renderer = renderer_of(
        *portrait(path), RenderNetworks(skin=load_render_networks("hybrid", CPU, torch.float32).skin)
    )
    warp = renderer.warp(posed := renderer.pose(state))
    frames = renderer.paint(warp.clone(), posed), warp
    return [(atlas.flatten(each[0], state)[:3].float().mean(0) + 10).log() for each in frames]


def softened(plane, side):
    return functional.avg_pool2d(plane[None], side, 1, side // 2)[0]


def test_a_shout_unlike_any_in_training_leaves_no_blotches(source_path):
    state = state_of(edited(portrait(source_path)[1], {"mouth": torch.tensor([1.0])}, 1))
    odd = 4 * load_face_model().basis[[6, 10, 12, 16, 17]].sum(0)
    shaded, warped = shaded_and_warped(source_path, replace(state, shape=state.shape + odd))
    change = softened(shaded - warped, 5)[atlas.cheeks_mask() > 0.9]
    assert change.std() < 0.03


def test_a_smile_that_is_taken_away_leaves_no_pale_patches(source_path):
    state = state_of(edited(portrait(source_path)[1], {"smile": torch.tensor([-1.0])}, 1))
    shaded, warped = shaded_and_warped(source_path, state)
    cheeks, change = atlas.cheeks_mask() > 0.9, softened(shaded - warped, 3)
    light_already = cheeks & (softened(warped, 3) > warped[cheeks].median())
    assert change[cheeks].max() > 0.15 and change[light_already].max() < 0.09
