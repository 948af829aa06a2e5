"""The networks on OpenVINO: the same results as torch, a cache that mends itself, and no telemetry."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch
from torch import nn

import animator
from animator.models.frown import load_frown_network
from animator.models.lids import HEIGHT, WIDTH, load_lid_network
from animator.models.lips import load_lip_network
from animator.models.mediapipe import load_mediapipe
from animator.models.registry import load_render_networks
from animator.ops import cores, inference, openvino_models
from animator.ops.inference import compiled
from animator.rendering import renderer
from animator.rendering.mouth_calibration import int8_decoder
from animator.runtime.gradients import Untracked

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def no_gradients():
    with Untracked():  # as in a pipeline
        yield


@pytest.fixture
def no_torch_fallback(monkeypatch):
    compiled.cache_clear()
    monkeypatch.setattr(inference, "graphed", lambda *_: lambda *_: pytest.fail("torch ran the network"))
    yield
    compiled.cache_clear()


def small_network():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).eval().requires_grad_(False)


@pytest.mark.usefixtures("no_torch_fallback")
@pytest.mark.parametrize("name", ["mesh", "detector", "lids", "lips", "frown", "mouth"])
def test_a_compiled_network_agrees_with_torch(name, source_path):
    from animator.media import read_photo

    face = read_photo(source_path)[16:208, 128:320].permute(2, 0, 1)[None] / 255
    faces, tracker = torch.cat([face, face.flip(3)]), load_mediapipe(CPU)
    network, method, inputs = {
        "mesh": (tracker.mesh, "forward", [faces]),
        "detector": (tracker.detector, "forward", [faces * 2 - 1]),
        "lids": (load_lid_network(CPU), "forward", [torch.rand(3, 2, 3, HEIGHT, WIDTH)]),
        "lips": (load_lip_network(CPU), "forward", [faces[..., 100:164, 48:144]]),
        "frown": (load_frown_network(CPU), "forward", [faces[..., 60:108, 68:124]]),
        "mouth": (
            load_render_networks("hybrid", CPU, torch.float32).mouth,
            "decode",
            [torch.rand(3, 16, 64, 96), torch.randn(1, 32)],
        ),
    }[name]
    torch.testing.assert_close(compiled(network, method)(*inputs), getattr(network, method)(*inputs), atol=2e-3, rtol=0)


@pytest.mark.usefixtures("no_torch_fallback")
def test_the_mouth_in_int8_agrees_with_torch(source_path, source2_path, monkeypatch):
    network, pairs = load_render_networks("hybrid", CPU, torch.float32).mouth, []
    int8_decoder.cache_clear()

    def both(*inputs):
        pairs.append((int8_decoder(network)(*inputs), network.decode(*inputs), inputs[0][:, 3:4] > 0.5))
        return pairs[-1][0]

    monkeypatch.setattr(renderer, "int8_decoder", lambda _: both)
    for path in (source_path, source2_path):
        portrait = animator.Animator(path, size=256, device="cpu", precision="int8")
        portrait.edit(mouth=0.8), portrait.edit(mouth=0.2, smile=1)
    int8_decoder.cache_clear()
    assert len(pairs) == 4
    for rounded, exact, is_painted in pairs:
        error = ((rounded - exact)[:, :3] / 2).masked_select(is_painted).square().mean()
        assert 38 < -10 * error.log10() < 80  # beyond that, nothing was rounded


@pytest.mark.usefixtures("no_torch_fallback")
def test_the_cache_follows_the_weights_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("ANIMATOR_MODELS", str(tmp_path))
    first, second, planes = small_network(), small_network(), torch.rand(2, 3, 8, 8)
    for network in (first, second):
        torch.testing.assert_close(compiled(network)(planes), network(planes))
    cut, sound = sorted((tmp_path / "compiled").iterdir())
    written = sound.stat().st_mtime_ns
    cut.write_bytes(cut.read_bytes()[:100])
    compiled.cache_clear()
    for network in (first, second):
        torch.testing.assert_close(compiled(network)(planes), network(planes))
    assert cut.stat().st_size > 100 and sound.stat().st_mtime_ns == written


def test_torch_runs_what_cannot_be_converted(tmp_path, monkeypatch):
    monkeypatch.setenv("ANIMATOR_MODELS", str(tmp_path))
    monkeypatch.setattr(openvino_models, "_converted", lambda *_: 1 / 0)
    network, planes = small_network(), torch.rand(2, 3, 8, 8)
    assert torch.equal(compiled(network)(planes), network(planes))


@pytest.mark.usefixtures("no_torch_fallback")
def test_many_cores_give_the_same_samples_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("ANIMATOR_MODELS", str(tmp_path))
    for module in (cores, inference, openvino_models):
        monkeypatch.setattr(module, "worker_count", lambda: 4)
    network, planes = small_network(), torch.rand(32, 3, 8, 8)
    torch.testing.assert_close(compiled(network)(planes), network(planes))


def test_the_runtime_opens_no_connection_and_keeps_no_record_of_its_user(tmp_path):
    program = """
        import sys
        used = []

        def refuse(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork", "subprocess.Popen"):
                used.append(event)
                raise OSError(event)

        import torch
        sys.addaudithook(refuse)
        from animator.ops.inference import compiled
        compiled(torch.nn.Conv2d(3, 4, 3).requires_grad_(False))(torch.rand(1, 3, 8, 8))
        print(used, "openvino" in sys.modules, [name for name in sys.modules if "telemetry" in name])
    """
    home = tmp_path / "home"
    home.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "CI"}  # which turns telemetry off
    environment |= {"HOME": str(home), "ANIMATOR_MODELS": str(tmp_path / "models")}
    run = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)], env=environment, capture_output=True, text=True
    )
    assert run.stdout.strip() == "[] True []", run.stderr
    assert list(home.iterdir()) == [] and len(list((tmp_path / "models" / "compiled").iterdir())) == 1
