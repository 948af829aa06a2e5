import itertools
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from drawings import HAND_CURVES, hand
from faces import CPU, animate, portrait, read_video, write_video
from PIL import Image
from torch import nn

import animator
from animator import media
from animator.formats.genes import read_genes
from animator.models import store
from animator.models.cvae import CVAE, PRESETS
from animator.models.face import load_face_model
from animator.models.registry import read_model
from animator.runtime.devices import choose_compute
from animator.training import recipes
from animator.training.data.takes import load_takes
from animator.training.loop import Task, train
from animator.training.losses import PatchDiscriminator, adversarial_losses
from animator.training.tasks import skin_task
from animator.training.tasks.face_fit import fit_face_model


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


@pytest.mark.parametrize("overflows", [range(25, 27), range(25, 200)])
def test_a_few_overflows_are_left_out_and_many_stop_the_run(tmp_path, monkeypatch, overflows):
    task = Copying()
    monkeypatch.setattr(task, "losses", lambda step: {"e": task.error(task.network) / (step not in overflows)})
    with pytest.raises(animator.AnimatorError, match="overflowed") if len(overflows) > 2 else nullcontext():
        train(task, tmp_path, choose_compute("cpu", "fp32"), steps=100, report_every=20)
    assert store.read(tmp_path / "checkpoint.safetensors")[0]["0.0.weight"].isfinite().all()


def test_a_time_limit_ends_the_run_with_its_weights_written(tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count().__next__, process_time=lambda: 0)  # a second for each step
    monkeypatch.setattr("animator.training.loop.time", clock)
    train(Copying(), tmp_path, choose_compute("cpu", "fp32"), steps=10**8, minutes=1, report_every=10**8)
    assert store.read(tmp_path / "weights.safetensors")[1]["step"] == pytest.approx(60, abs=1)


@pytest.mark.slow
def test_lone_portraits_bring_a_critic_that_reaches_the_skin(
    source_path, source2_path, short_driver, tmp_path, monkeypatch
):
    monkeypatch.setattr(recipes, "_LEAST_PORTRAITS", 2)
    monkeypatch.setattr(skin_task, "_DISCRIMINATOR_WARM_UP", 0)
    monkeypatch.setattr(skin_task, "_WEIGHTS", dict.fromkeys(skin_task._WEIGHTS, 0) | {"generator_loss": 1})
    monkeypatch.setattr(skin_task.SkinTask, "weight_decay", 0)
    for path in (source_path, source2_path):
        media.write_photo(tmp_path / f"{path.stem}.png", portrait(path)[0])
    write_video(tmp_path / "clip.mp4", read_video(short_driver).pixels[::9])
    assert animate("train", "skin", tmp_path, "-o", tmp_path / "run", "--steps", 2, "--from", "shipped").exit_code == 0
    trained, shipped = (
        store.read(path)[0] for path in (tmp_path / "run" / "weights.safetensors", store.SHIPPED / "skin.safetensors")
    )
    assert not torch.equal(trained["own.weight"], shipped["own.weight"])
    assert torch.equal(trained["sliding"], shipped["sliding"])  # only true pairs can say where skin goes


def test_each_adversarial_loss_reaches_only_its_own_side():
    critic, made = PatchDiscriminator(3), torch.rand(2, 3, 32, 32, requires_grad=True)
    generator_loss, discriminator_loss = adversarial_losses(critic, made, torch.rand(3, 3, 32, 32))
    for loss, reached in ((generator_loss, [True, False]), (discriminator_loss, [False, True])):
        gradients = torch.autograd.grad(loss, [made, critic.score.weight], allow_unused=True)
        assert [gradient is not None for gradient in gradients] == reached


def test_the_paper_preset_has_the_papers_layers():
    with torch.device("meta"):
        network = CVAE(PRESETS["paper"])
    widths = [layer.out_channels for layer in network.decoder.modules() if isinstance(layer, nn.Conv2d)]
    assert widths == [2048, 2048, 1024, 512, 256]


def test_folding_weight_normalisation_changes_nothing():
    network = read_model(store.SHIPPED / "mouth.safetensors")
    structure, code = torch.rand(1, 16, 64, 96), torch.zeros(1, 32)
    before = network.decode(structure, code)
    torch.testing.assert_close(store.for_inference(network, CPU).decode(structure, code), before, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mouth", "skin", "cvae"])
def test_shipped_weights_fine_tune_on_one_persons_folder_and_animate(source_path, short_driver, tmp_path, model):
    media.write_photo(tmp_path / "me.png", portrait(source_path)[0])
    write_video(tmp_path / "IMG_0001.MOV", read_video(short_driver).pixels[::9])
    assert animate("train", model, tmp_path, "-o", tmp_path / "run", "--steps", 2, "--from", "shipped").exit_code == 0
    weights = tmp_path / "run" / "weights.safetensors"
    trained, shipped = store.read(weights)[0], store.read(store.SHIPPED / f"{model}.safetensors")[0]
    assert 0 < max((trained[name] - shipped[name]).abs().max() for name in shipped if name != "prior.spread") < 0.01
    renderer, other = ("cvae", "hybrid") if model == "cvae" else ("hybrid", "cvae")
    assert animator.Animator(source_path, weights=weights, renderer=renderer).edit(mouth=1).shape == (512, 512, 3)
    with pytest.raises(animator.AnimatorError, match="would not use"):
        animator.Animator(source_path, weights=weights, renderer=other)


@pytest.mark.slow
def test_the_remix_models_fine_tune_on_a_labelled_folder(source_path, source2_path, long_haired_path, tmp_path):
    celebamask = np.uint8([0, 1, 8, 2, 6, 4, 11, 12, 10, 13, 17, 18, 3, 14, 15])
    (data := tmp_path / "data").mkdir()
    for number, path in enumerate([source_path, source2_path, long_haired_path]):
        media.write_photo(data / f"{number}.png", media.read_photo(path))
        Image.fromarray(celebamask[animator.Remixer().parse(path)]).save(data / f"{number}.labels.png")
    for model in ("parser", "genes", "completion", "transformer"):
        assert animate("train", model, data, "-o", tmp_path / model, "--steps", 2, "--from", "shipped").exit_code == 0
    # The presets that read photos, as the paper's do, go through the same code.
    tiny = tmp_path / "tiny" / "weights.safetensors"
    assert animate("train", "genes", data, "-o", tiny.parent, "--steps", 2, "--preset", "tiny").exit_code == 0
    assert read_genes(animator.genes(source_path, tmp_path / "a.genes.npz", weights=tiny).path).genes.shape == (7, 128)
    files = {"parser": "parser/weights", "genes": "transformer/genes", "transformer": "transformer/weights"}
    files["completion"] = "completion/weights"
    weights = [tmp_path / f"{name}.safetensors" for name in files.values()]
    for model, path in zip(files, weights, strict=True):
        trained, shipped = store.read(path)[0], store.read(store.SHIPPED / f"{model}.safetensors")[0]
        changed = [name for name in shipped if not torch.equal(trained[name], shipped[name])]
        assert changed and (model != "genes" or all(name.startswith("overall.") for name in changed))
    assert json.loads((tmp_path / "genes" / "log.jsonl").read_text())["development_iou"] > 0.8
    assert animator.Animator(source_path, weights=weights, remix={"hair": long_haired_path}).edit().shape == (
        512,
        512,
        3,
    )
    with pytest.raises(animator.AnimatorError, match="It is for a remix"):
        animator.Animator(source_path, weights=weights)


@pytest.fixture
def hands(tmp_path):
    random, points = np.random.default_rng(0), {}
    for name in (f"hand_{person}_{pose}.png" for person in range(60) for pose in range(3)):
        colour = (np.array([250, 200, 170]) * (0.4 + int(name.split("_")[1]) / 100)).tolist()
        picture, points[name] = hand(random.uniform(0.25, 0.55), random.uniform(-0.4, 0.4, 4), colour)
        media.write_photo(tmp_path / name, torch.from_numpy(picture))
    (tmp_path / "landmarks.json").write_text(json.dumps({"curves": HAND_CURVES, "points": points}))
    return tmp_path


@pytest.mark.slow
def test_any_landmark_scheme_trains_and_takes_a_new_pose(hands, monkeypatch):
    monkeypatch.chdir(hands)
    assert animate("train", "cvae", ".", "--preset", "tiny", "--steps", 400).exit_code == 0

    def drawn(colour, spread):
        picture, points = hand(0.4, [0] * 4, colour)
        media.write_photo(Path("new.png"), torch.from_numpy(picture))
        Path("new.json").write_text(json.dumps(points))
        Path("pose.json").write_text(json.dumps(hand(spread, [0] * 4, colour)[1]))
        settings = {"landmarks": "new.json", "pose": "pose.json", "weights": "runs/cvae/weights.safetensors"}
        return media.read_photo(animator.sample("new.png", count=1, variety=0, overwrite=True, **settings).path)

    dark, light, wide = drawn((110, 88, 75), 0.25), drawn((240, 192, 163), 0.25), drawn((240, 192, 163), 0.55)
    assert light[..., 0].float().quantile(0.9) > dark[..., 0].float().quantile(0.9) + 50
    assert (wide[..., 0] > 130).any(0).sum() > 1.3 * (light[..., 0] > 130).any(0).sum()


@pytest.mark.slow
def test_two_processes_train_one_model(hands):
    """From one start, the second process's batches must change the weights, and only the first may write."""
    job = ["-m", "animator", "train", "cvae", hands, "--preset", "tiny", "--steps", "3", "--device", "cpu", "-o"]
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    subprocess.run([sys.executable, *launcher, *job, hands / "two"], check=True, timeout=900)
    assert animate(*job[2:], hands / "one").exit_code == 0
    one, two = (store.read(hands / name / "checkpoint.safetensors")[0] for name in ("one", "two"))
    assert len((hands / "two" / "log.jsonl").read_text().splitlines()) == 1
    assert 0.5 < torch.cosine_similarity(*(each["optimiser.0.exp_avg"] for each in (one, two)), dim=0) < 0.9999


def test_a_folder_without_faces_is_refused(tmp_path):
    with pytest.raises(animator.AnimatorError, match="no faces"):
        recipes.train_model("face", tmp_path, tmp_path / "run")


@pytest.mark.slow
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
