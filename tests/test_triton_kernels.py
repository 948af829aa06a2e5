"""The Triton kernels, without a card: their results in Triton's interpreter, and that they build for real cards."""

import importlib.util

import pytest
import torch

from animator.ops import raster, sampling
from animator.ops.affine import pixel_centres, square_crop_matrices

triton = pytest.importorskip("triton")


def load_kernels():
    """A copy of the module, as Triton chooses its interpreter when a kernel is defined."""
    spec = importlib.util.find_spec("animator.ops.triton_kernels")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    return load_kernels()


@pytest.mark.parametrize("depth", [1e-3, 30, 1e5])
def test_the_rasteriser_agrees_with_the_cpu_s_on_overlapping_triangles_at_any_depth(interpreted, depth):
    generator = torch.Generator().manual_seed(0)
    vertices = (torch.rand(2, 24, 3, generator=generator) - 0.3) * torch.tensor([70, 50, depth])
    values, triangles = torch.rand(24, 2, generator=generator) * 100, torch.arange(24).view(-1, 3)
    ours, expected = (each(vertices, values, triangles, 29, 37) for each in (interpreted.rasterise, raster.rasterise))
    assert 0.3 < (expected != pixel_centres(29, 37)).float().mean() < 1
    torch.testing.assert_close(ours, expected, atol=0.01, rtol=0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_flat_far_and_undefined_triangles_cover_nothing(interpreted):
    flat, far = [[0, 0, 0], [4, 4, 0], [8, 8, 0]], [[1e12, 0, 0], [2e12, 0, 0], [1e12, 9, 0]]
    vertices = torch.tensor([[*flat, *far, [0, 0, 0], [9, 0, 0], [0, torch.nan, 0]]])
    places = interpreted.rasterise(vertices, torch.zeros(9, 2), torch.arange(9).view(3, 3), 8, 8)
    assert torch.equal(places[0], pixel_centres(8, 8))


@pytest.mark.parametrize("view", [lambda each: each, lambda each: each[:1, 5:, :, :3].expand(3, -1, -1, -1)])
def test_crops_agree_with_torch_s_at_every_reduction_and_past_the_edges(interpreted, view):
    pictures = view(torch.randint(256, (3, 50, 60, 4), generator=torch.Generator().manual_seed(0)).byte())
    centres, sides = torch.tensor([[20.0, 15], [3, 40], [30, 30]]), torch.tensor([[7.0, 2], [30, -9], [-90, 50]])
    matrices = square_crop_matrices(centres, sides, 9)
    ours, expected = (each(pictures, matrices, 11, 9) for each in (interpreted.crop, sampling.crop_torch))
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("capability", [75, 90])
@pytest.mark.parametrize("name", ["_nearest", "_interpolate", "_crop"])
def test_the_kernels_build_for_a_card(monkeypatch, tmp_path, name, capability):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel, constants = getattr(load_kernels(), name), {"TILE": 16, "BLOCK": 256}
    types = dict.fromkeys(["vertices", "values", "result", "matrices", "patches"], "*fp32")
    types |= {"triangles": "*i64", "keys": "*i64", "pictures": "*u8", **dict.fromkeys(constants, "constexpr")}
    signature = {each: types.get(each, "i32") for each in kernel.arg_names}
    source = triton.compiler.ASTSource(
        kernel, signature, {each: constants[each] for each in constants.keys() & signature}
    )
    assert triton.compile(source, triton.backends.compiler.GPUTarget("cuda", capability, 32)).asm["cubin"]
