import json
import os
from pathlib import Path

import pytest
import torch
from faces import CPU, portrait, read_video, write_video
from torch import nn

import animator
from animator import media
from animator.engine.devices import choose_compute
from animator.models import store
from animator.models.cvae import CVAE, PRESETS
from animator.models.face import load_face_model
from animator.rendering import mouth
from animator.training import corpus, recipes
from animator.training.face_fit import fit_face_model
from animator.training.loop import Task, train
from animator.training.losses import PatchCritic, adversarial
from animator.training.tracked import load_takes


class Copying(Task):
    """Learns a fixed convolution from a fixed batch."""

    learning_rate = 0.05

    def __init__(self, fail_at=None):
        torch.manual_seed(0)
        self.network, self.settings = nn.Conv2d(2, 2, 3).to(memory_format=torch.channels_last), {}
        self.planes, self.fail_at = torch.randn(4, 2, 8, 8), fail_at

    def error(self, network):
        return (network(self.planes) - self.planes[..., 1:-1, :-2]).square().mean()

    def losses(self, step):
        if step == self.fail_at:
            raise KeyboardInterrupt
        return {"error": self.error(self.network)}

    def evaluate(self, network):
        return {"development": self.error(network).item()}, None


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    settings = {"compute": choose_compute("cpu", "fp32"), "steps": 200, "report_every": 20}
    train(Copying(), tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(Copying(fail_at=30), tmp_path / "broken", **settings)
    train(Copying(), tmp_path / "broken", **settings)
    whole, resumed = (store.read(tmp_path / name / "weights.safetensors")[0] for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    assert json.loads((tmp_path / "whole" / "log.jsonl").read_text().splitlines()[-1])["development"] < 0.01


def test_each_adversarial_loss_reaches_only_its_own_side():
    critic, made = PatchCritic(3), torch.rand(2, 3, 32, 32, requires_grad=True)
    fooling, judging = adversarial(critic, made, torch.rand(3, 3, 32, 32))
    for loss, reached in ((fooling, [True, False]), (judging, [False, True])):
        gradients = torch.autograd.grad(loss, [made, critic.score.weight], allow_unused=True)
        assert [gradient is not None for gradient in gradients] == reached


def test_the_paper_preset_has_the_papers_layers():
    with torch.device("meta"):
        network = CVAE(PRESETS["paper"])
    widths = [layer.out_channels for layer in network.decoder.modules() if isinstance(layer, nn.Conv2d)]
    assert widths == [2048, 2048, 1024, 512, 256]


def test_folding_weight_normalisation_changes_nothing():
    network, structure, code = mouth.read_network(mouth.SHIPPED_WEIGHTS), torch.rand(1, 16, 64, 96), torch.zeros(1, 32)
    before = network.decode(structure, code)
    torch.testing.assert_close(store.for_inference(network, CPU).decode(structure, code), before, atol=1e-4, rtol=1e-4)


def test_the_mouth_trains_on_a_users_folder_and_its_weights_animate(source_path, short_driver, tmp_path):
    names = {corpus.split_of(name): name for name in map("person{}".format, range(40))}
    (tmp_path / "portraits").mkdir()
    (tmp_path / "clips").mkdir()
    for split in ("training", "development"):
        media.write_photo(tmp_path / "portraits" / f"{names[split]}.png", portrait(source_path)[0])
    write_video(tmp_path / "clips" / f"{names['training']}_1.mp4", read_video(short_driver).pixels[::9])

    weights = recipes.train_model("mouth", tmp_path, tmp_path / "run", steps=2, start=mouth.SHIPPED_WEIGHTS)
    trained, shipped = store.read(weights)[0], store.read(mouth.SHIPPED_WEIGHTS)[0]
    assert 0 < max((trained[name] - shipped[name]).abs().max() for name in shipped) < 0.01
    assert animator.animate(source_path, short_driver, tmp_path / "out.mp4", weights=weights).frame_count == 36


def test_a_folder_without_faces_is_refused(tmp_path):
    with pytest.raises(animator.AnimatorError, match="no faces"):
        recipes.train_model("face", tmp_path, tmp_path / "run")


@pytest.mark.skipif(
    "ANIMATOR_TEST_DATA" not in os.environ, reason="needs the data folder that ANIMATOR_TEST_DATA names"
)
def test_a_face_model_from_other_people_agrees_with_the_shipped_one(tmp_path):
    data = Path(os.environ["ANIMATOR_TEST_DATA"])
    for name in ("expressions/london.tar", "portraits/expressive-celebahq-00.tar", "portraits/sharp-celebahq-00.tar"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(data / name)
    fitted, shipped = fit_face_model(load_takes(tmp_path, "development", tmp_path)), load_face_model()
    assert (fitted.mean - shipped.mean).norm(dim=1).mean() < 0.04
    assert torch.cosine_similarity(fitted.jaw.flatten(), shipped.jaw.flatten(), dim=0) > 0.7
