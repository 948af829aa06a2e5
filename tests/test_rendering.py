import cv2
import numpy as np
import pytest
import torch
from faces import CPU, acted, edited, followed, head_of, portrait, renderer_of, state_of

import animator
from animator.face import openness, topology
from animator.face.actions import ACTIONS, described_offsets
from animator.face.fit import FaceFit
from animator.models import store
from animator.models.registry import RenderNetworks, load_render_networks, read_model
from animator.motion import sliders
from animator.ops import compositing, raster, sampling
from animator.ops.affine import pixel_centres, square_crop_matrices, transform_pixel_centres
from animator.rendering import layers
from animator.rendering.rig import Rig
from animator.tracking import Tracker


def render(picture, points, target, *, painted=True, dtype=torch.float32):
    return renderer_of(picture, points, load_render_networks("hybrid" if painted else "warp", CPU, dtype))(
        state_of(target)
    )[0]


def between_lips(picture, points):
    mask = np.zeros(picture.shape[:2], np.uint8)
    line = points[topology.outline(topology.UPPER_LIP[0], topology.LOWER_LIP[0]), :2]
    return picture[torch.from_numpy(cv2.fillPoly(mask, [line.int().numpy()], 1)).bool()].float()


@pytest.mark.parametrize("name", ["source", "source2"])
def test_no_motion_gives_the_source_exactly(examples, name):
    picture, points = portrait(examples / f"{name}.jpg")
    assert torch.equal(render(picture, points, points), picture)


@pytest.mark.parametrize("degrees", [(18, 0, 0), (-18, 0, 0), (0, 12, 0), (0, 0, 15)])
def test_the_face_is_seen_to_turn(source_path, degrees):
    picture, points = portrait(source_path)
    seen = Tracker(CPU).locate(render(picture, points, acted(points, degrees=degrees)))
    turn = (head_of(seen).angles - head_of(points).angles)[0].rad2deg()
    assert turn.tolist() == pytest.approx(degrees, abs=5)


def test_hair_moves_while_background_and_shoulders_hold_still(source_path):
    picture, points = portrait(source_path)
    changed = (render(picture, points, acted(points, degrees=(10, 0, 10))) != picture).any(2)
    assert changed[25:55, 190:260].float().mean() > 0.9  # hair
    assert not changed[240:].any()  # shoulders
    assert not changed[:140, :130].any()  # the flag
    assert not changed[:, 345:].any()  # the shuttle


def test_a_closed_lipped_source_gets_teeth(source_path, source2_path):
    picture, points = portrait(source2_path)
    target = followed(points, [portrait(source_path)[1]] * 3)[1]
    painted, warped = (between_lips(render(picture, points, target, painted=each), target) for each in (True, False))

    def pale(colours):
        return (colours.amin(1) > 110).float().mean()

    assert pale(painted) > 0.3
    assert pale(warped) < 0.05


@pytest.mark.parametrize(
    ("slider", "value", "around"),
    [("smile", 1.0, [206, 216, 426, 436]), ("brows", 1.0, [108, 337, 151]), ("brows", -1.0, [8, 9, 55, 285])],
)
def test_folds_come_with_the_expression_and_fine_detail_survives(source_path, slider, value, around):
    points = portrait(source_path)[1] * 3
    calm = edited(points, {"smile": -torch.ones(1)}, 1)[0]
    pores = torch.randint(150, 170, (700, 900, 1), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    picture, target = pores.repeat(1, 1, 3), edited(calm, {slider: torch.tensor([value])}, 1)[0]
    (left, top), (right, bottom) = target[around, :2].amin(0).int() - 8, target[around, :2].amax(0).int() + 8
    skin = RenderNetworks(skin=load_render_networks("hybrid", CPU, torch.float32).skin)
    renderer = renderer_of(picture, calm, skin)
    state = sliders.with_sliders(state_of(calm), sliders.slider_table({slider: value}), FaceFit.from_points(calm))
    warp = renderer.warp(posed := renderer.pose(state))
    folded, warped = (each[0, ..., 1].float() for each in (renderer.paint(warp.clone(), posed), warp))
    broad = [torch.nn.functional.avg_pool2d(each[None], 5, 1, 2)[0] for each in (folded, warped)]
    gain = (broad[0] / broad[1])[top:bottom, left:right]
    assert gain.max() - gain.min() > 0.12
    # The very same pores, and not only as many.
    ours, theirs = (each[top:bottom, left:right].diff(2, 1).flatten() for each in (folded, warped))
    assert torch.cosine_similarity(ours, theirs, dim=0) > 0.95
    assert ours.std() / theirs.std() == pytest.approx(1, abs=0.15)


def test_bf16_paints_as_fp32_does(source2_path):
    picture, points = portrait(source2_path)
    half, full = (render(picture, points, acted(points, jaw=0.5), dtype=d) for d in (torch.bfloat16, torch.float32))
    assert (half.int() - full.int()).abs().max() <= 12


def test_a_network_that_overflows_leaves_the_warp(source2_path):
    picture, points = portrait(source2_path)
    broken = read_model(store.SHIPPED / "mouth.safetensors").requires_grad_(False)
    broken.embedding.bias.fill_(torch.nan)
    target = acted(points, jaw=0.5)
    result = renderer_of(picture, points, RenderNetworks(broken))(state_of(target))[0]
    warp = render(picture, points, target, painted=False)
    assert between_lips(result, target).mean() == pytest.approx(between_lips(warp, target).mean(), rel=0.25)


def test_one_lid_is_seen_to_shut(source_path):
    picture, points = portrait(source_path)
    seen = Tracker(CPU).locate(render(picture, points, acted(points, lids=(0.0, 1.0))))
    shut, other = (openness.eye_heights(head_of(seen).shape) / openness.eye_heights(head_of(points).shape))[0]
    assert shut < 0.5 < 0.7 < other


def test_alpha_moves_with_the_face(source_path):
    picture, points = portrait(source_path)
    alpha = torch.full((512, 512, 1), 255, dtype=torch.uint8)
    column, row = points[151, :2].int()
    alpha[row - 4 : row + 5, column - 4 : column + 5] = 0
    target = acted(points, degrees=(0, 0, 15))
    result = render(torch.cat([picture, alpha], 2), points, target)
    assert (result[..., 3] < 128).nonzero().float().mean(0).flip(0).tolist() == pytest.approx(target[151, :2], abs=1.5)


def test_a_head_cut_by_the_frame_still_renders(source_path):
    picture, points = portrait(source_path)
    corner = torch.tensor([185, 75, 0])
    result = render(picture[75:190, 185:300].contiguous(), points - corner, acted(points - corner, degrees=(0, 0, -25)))
    whole = render(picture, points, acted(points, degrees=(0, 0, -25)))
    assert (result[40:90, 15:45].float() - whole[115:165, 200:230]).abs().mean() < 4


def test_both_rasterisers_agree(source_path):
    points = portrait(source_path)[1]
    rig = Rig(head_of(points))
    vertices = rig.pose(head_of(torch.stack([points, acted(points, jaw=1, degrees=(35, 10, 5))])))
    first, second = (
        each(vertices, rig.rest, rig.triangles, 300, 330) for each in (raster.rasterise_numba, raster.rasterise_torch)
    )
    torch.testing.assert_close(first[0], pixel_centres(300, 330), atol=0.01, rtol=0)
    assert ((first - second).abs().amax(3) > 0.05).float().mean() < 2e-4


@pytest.mark.parametrize("rasterise", [raster.rasterise_numba, raster.rasterise_torch])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_nearer_triangle_wins(rasterise, order):
    vertices = torch.tensor([[[x, y, z] for z in (1.0, 2.0) for x, y in ((-5, -5), (30, -5), (-5, 30))]])
    values = torch.tensor([[7.0, 7]] * 3 + [[9.0, 9]] * 3)
    assert (rasterise(vertices, values, torch.arange(6).view(2, 3)[order], 8, 8) == 7).all()


def test_both_resamplers_agree(source_path):
    picture = portrait(source_path)[0]
    matrices = square_crop_matrices(torch.tensor([[200.0, 150], [30, 400]]), torch.tensor([[70.0, 20], [300, -90]]), 64)
    pictures, places = picture.expand(2, -1, -1, -1), transform_pixel_centres(matrices, 48, 64)
    crops = sampling.crop_opencv(pictures, matrices, 48, 64), sampling.crop_torch(pictures, matrices, 48, 64)
    assert (crops[0] - crops[1]).abs().max() < 4 / 255
    assert (sampling.remap_opencv(picture, places).int() - sampling.remap_torch(picture, places)).abs().max() <= 5


def test_a_monochrome_source_stays_monochrome(source2_path):
    picture, points = portrait(source2_path)
    target = edited(points, {"mouth": torch.ones(1), "yaw": torch.tensor([10.0])}, 1)[0]
    result = render(picture[..., 1:2].repeat(1, 1, 3), points, target).int()
    assert (result.amax(2) - result.amin(2)).max() <= 1


def test_glasses_ignore_the_brows_and_bare_brows_do_not(source_path, source2_path):
    def rise(path, renderer):
        """Of the darkest line above an eye, in eye spans."""
        picture, points = portrait(path)
        raised = edited(points, {"AU02": torch.ones(1)}, 1)
        result = renderer_of(picture, points, load_render_networks(renderer, CPU, torch.float32))(state_of(raised))[0]
        span, (column, row) = int((points[33] - points[263]).norm()), points[258, :2].int()
        strips = (each[row - span // 5 : row, column : column + span // 8].float() for each in (picture, result))
        before, after = (strip.mean((1, 2)).argmin() for strip in strips)
        return (before - after) / span

    assert rise(source2_path, "hybrid") < 0.012 < 0.025 < rise(source2_path, "warp")
    assert rise(source_path, "hybrid") > 0.015


def test_glasses_keep_their_pixels_when_the_brows_rise_and_bare_brows_do_not(source_path, source2_path):
    def change_above_eyes(path, painted):
        picture, points = portrait(path)
        result = render(picture, points, edited(points, {"AU02": torch.ones(1)}, 1)[0], painted=painted)
        (left, top), (right, bottom) = points[[225, 445], :2].amin(0).int(), points[[225, 445], :2].amax(0).int()
        return (result.float() - picture)[top - 5 : bottom, left:right].abs().mean()

    worn, bare = (change_above_eyes(p, True) / change_above_eyes(p, False) for p in (source2_path, source_path))
    assert worn < 0.4 and bare > 0.7


def test_a_large_source_keeps_its_own_teeth_sharp(source_path):
    picture, points = portrait(source_path)
    large, points = sampling.resize(picture[40:200, 150:310], 960, 960), (points - torch.tensor([150, 40, 0])) * 6
    large = (large + torch.tensor([-12, 12]).repeat_interleave(2).repeat(240)[:, None]).clamp(0, 255).byte()
    result = render(large, points, edited(points, {"mouth": torch.tensor([0.4])}, 1)[0])
    column, row = (points[13, :2] + torch.tensor([0, 14])).int()
    ours, theirs = (
        each[row - 5 : row + 5, column - 30 : column + 30].float().diff(dim=1).abs().mean() for each in (result, large)
    )
    assert ours > 0.5 * theirs


def test_a_driver_that_holds_still_gives_a_still_result(source_path, source2_path):
    picture, noise = portrait(source_path)[0], torch.Generator().manual_seed(0)
    driver = [
        (picture + 4 * torch.randn(picture.shape, generator=noise)).clamp(0, 255).byte().numpy() for _ in range(24)
    ]
    frames = np.stack(list(animator.Animator(source2_path).frames(driver))).astype(float)[:, 130:330, 170:360]
    assert np.abs(np.diff(frames, axis=0)).mean() < 0.1


def test_a_turned_sources_hidden_side_does_not_balloon(source2_path):
    front = portrait(source2_path)[1]
    turned, span = acted(front, degrees=(-25, 0, 0)), head_of(front).scale

    def beside_eye(source):
        vertices = Rig(head_of(source)).pose(head_of(front))[0]
        assert torch.equal(vertices[[33, 263, 61, 291, 1]], head_of(front).points[0, [33, 263, 61, 291, 1]])
        return float((vertices[454, 0] - vertices[263, 0]) / span)

    assert 0 < beside_eye(turned) < beside_eye(front) * 0.75


def test_stripes_behind_the_head_carry_on_where_it_was(source_path):
    picture, points = portrait(source_path)
    head = head_of(points)
    stripes = (torch.arange(512) // 7 % 2 * 60 + 120).byte()[:, None, None].expand(-1, 512, 3)
    hidden = layers.split_layers(picture, head)[0] == 255
    matte, behind = layers.split_layers(torch.where(hidden[..., None], picture, stripes), head)
    depth = torch.from_numpy(cv2.distanceTransform((matte == 255).byte().numpy(), cv2.DIST_L2, 3))[30:170]
    errors = (behind.float() - stripes)[30:170][(depth > 3) & (depth < 20)].abs()
    assert errors.mean() < 12  # a blur is 30 off


def test_skin_weights_from_before_the_deeper_network_still_open(source_path, tmp_path):
    tensors, settings = store.read(store.SHIPPED / "skin.safetensors")
    older = {name: value for name, value in tensors.items() if not name.startswith(("refine", "whole", "own_t", "lim"))}
    (tmp_path / "old").write_bytes(store.serialise(older, settings))
    maps = [read_model(tmp_path / "old").maps(torch.ones(1, 3, 128, 128), torch.ones(128, 128)) for _ in range(2)]
    torch.testing.assert_close(*maps, atol=0, rtol=0)  # the added layers start at random, and must not show
    assert animator.Animator(source_path, weights=tmp_path / "old").edit(smile=-1).shape == (512, 512, 3)
    assert read_model(tmp_path / "old").limits.tolist() == pytest.approx([-0.6, 0.27])


def test_softening_blurs_only_where_it_is_asked_to():
    torch.manual_seed(0)
    noise, amounts = torch.randint(256, (2, 40, 40, 4), dtype=torch.uint8), torch.zeros(2, 40, 40)
    amounts[0, 10:20, 10:20] = 1
    compositing.masked_blur(softened := noise.clone(), amounts, pixel_centres(40, 40).expand(2, -1, -1, -1), 2)
    assert torch.equal(softened[amounts == 0], noise[amounts == 0])
    assert softened[amounts == 1][:, :3].float().std() < noise.float().std() / 3
    assert torch.equal(softened[..., 3], noise[..., 3])


def test_an_extreme_expression_does_not_burn_out_the_skin(source2_path, monkeypatch):
    # The bound is for this one shape, so it must not move when the action units are learned again.
    monkeypatch.setattr(sliders, "skin_offsets", lambda: described_offsets(ACTIONS))
    picture, points = portrait(source2_path)
    laugh = edited(points, {name: torch.ones(1) for name in ("smile", "mouth", "AU06", "AU09", "AU10")}, 1)
    painters = load_render_networks("hybrid", CPU, torch.float32)
    renderer = renderer_of(picture, points, RenderNetworks(skin=painters.skin))
    warped = renderer.warp(posed := renderer.pose(state_of(laugh)))
    change = ((renderer.paint(warped.clone(), posed) + 10.0) / (warped + 10.0))[0, 225:300, 205:325].log()
    assert 0.02 < change.square().mean().sqrt() < 0.13


def test_shut_lids_are_no_lighter_than_the_cheeks(source_path):
    picture, points = portrait(source_path)
    frame = render(picture, points, target := acted(points, lids=(0, 0))).float().mean(2)
    lids = [frame[y - 6 : y, x - 4 : x + 4].max() for x, y in target[[159, 386], :2].int().tolist()]
    assert max(lids) < max(frame[y, x] for x, y in target[[50, 280], :2].int().tolist())
