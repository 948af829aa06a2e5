"""The py-feat adapter. `make test-py-feat` runs this with the real library.

No weights are needed: py-feat's own `Detectorv2.detect` runs, with its two networks replaced by scripted ones.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import animator
from animator.analysis.table_reader import read_table
from animator.cli.main import commands
from animator.face.action_units import CODES, PY_FEAT_COLUMNS

INSTALLED = find_spec("feat") is not None
needs_py_feat = pytest.mark.skipif(not INSTALLED, reason="needs py-feat: make test-py-feat")

FRAMES, RATE = 40, 10
ALONE, NOBODY, ONLY_THE_BYSTANDER = range(5), range(18, 21), range(25, 28)


@pytest.mark.skipif(INSTALLED, reason="py-feat is installed")
def test_without_the_extra_the_message_gives_the_install_command(short_driver, tmp_path):
    finished = CliRunner().invoke(
        commands, ["aus", str(short_driver), "--detector", "py-feat", "-o", tmp_path / "a.csv"]
    )
    assert finished.exit_code == 1 and 'pip install ".[py-feat]"' in finished.stderr


@pytest.fixture
def video(system_ffmpeg):
    """The left half's red rises by 5 a frame; the right half is black."""
    picture = f"color=size=256x128:rate={RATE}:duration={FRAMES / RATE},format=rgb24,geq=r='lt(X,128)*N*5':g=0:b=0"
    return system_ffmpeg.make("ramp.mov", picture, vcodec="png")


class ScriptedFaces:
    """A person on the left, and later a larger bystander, who is listed first."""

    def __init__(self, device):
        torch.set_grad_enabled(False)  # as the real one does

    def __call__(self, pictures):
        listed = []
        for frame in (pictures[:, 0, 64, 64] / 5).round().int().tolist():
            person = [] if frame in NOBODY or frame in ONLY_THE_BYSTANDER else [[40, 40, 90, 90, 0.9]]
            bystander = [] if frame in NOBODY or frame in ALONE else [[160, 30, 230, 100, 0.99]]
            listed.append(bystander + person)
        return listed


class ScriptedUnits:
    """AU12 is the face's red, AU43 is 0.8, and other units are 0.1."""

    def __init__(self, **settings):
        from feat.multitask import AU_COLUMNS_V2, EMOTION_COLUMNS_V2

        self.au_names, self.emotion_names = AU_COLUMNS_V2, EMOTION_COLUMNS_V2

    def __call__(self, chips):
        from feat.multitask.inference import MultitaskOutput

        units = np.full((len(chips), len(self.au_names)), 0.1, np.float32)
        units[:, self.au_names.index("AU12")], units[:, self.au_names.index("AU43")] = chips[:, 0, 128, 128], 0.8
        shapes = {"emotion": (7,), "valence": (), "arousal": (), "gaze": (2,), "pose": (6,), "blendshapes": (52,)}
        shapes |= {"mesh478": (478, 3), "landmarks68": (68, 2)}
        others = {name: np.zeros((len(chips), *shape), np.float32) for name, shape in shapes.items()}
        return MultitaskOutput(au=units, au_names=self.au_names, emotion_names=self.emotion_names, **others)


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr("feat.detector_v2.Retinaface", ScriptedFaces)
    monkeypatch.setattr("feat.detector_v2.MultitaskModel", ScriptedUnits)


def assert_is_the_person_on_the_left(table):
    smile = np.arange(FRAMES) * 5 / 255 * 5
    smile[[*NOBODY, *ONLY_THE_BYSTANDER]] = np.nan
    np.testing.assert_allclose(table["AU12"], smile, atol=0.03)
    np.testing.assert_allclose(table.times, np.arange(FRAMES) / RATE, atol=1e-6)
    assert (table["AU45"][0], table["AU01"][0]) == pytest.approx((4, 0.5))


@needs_py_feat
def test_the_adapter_follows_one_face_and_rescales_its_units(scripted, video, tmp_path):
    table = animator.action_units(video, tmp_path / "aus.csv", detector="py-feat")
    assert_is_the_person_on_the_left(table)
    assert_is_the_person_on_the_left(read_table(tmp_path / "aus.csv"))
    assert table.faces[0] == pytest.approx([65, 65, 60])
    assert torch.is_grad_enabled()


@needs_py_feat
def test_py_feats_own_csv_stands_in_for_the_video(scripted, video, tmp_path):
    from feat import Detectorv2

    with torch.no_grad():
        fex = Detectorv2(identity_model=None).detect(str(video), data_type="video", batch_size=8, progress_bar=False)
    fex.to_csv(tmp_path / "fex.csv")
    assert_is_the_person_on_the_left(read_table(tmp_path / "fex.csv"))
    assert animator.report(tmp_path / "fex.csv", video, detector="py-feat").consistency > 0.999


@needs_py_feat
def test_the_tables_that_come_with_py_feat_are_read():
    import feat
    import pandas

    for name, columns, scale in [("001.csv", PY_FEAT_COLUMNS, 5), ("OpenFace_Test.csv", [f"{c}_r" for c in CODES], 1)]:
        path = Path(feat.__file__).parent / "tests" / "data" / name
        expected = pandas.read_csv(path, skipinitialspace=True)[list(columns)].to_numpy() * scale
        table = read_table(path, frame_rate=30)
        np.testing.assert_allclose(table.intensities, expected)
        assert table.origin == ("OpenFace table" if scale == 1 else "py-feat table")


@needs_py_feat
def test_weights_out_of_reach_get_a_message(video, monkeypatch):
    from huggingface_hub.errors import LocalEntryNotFoundError

    def refuse(**request):
        raise LocalEntryNotFoundError("Check your connection.")

    monkeypatch.setattr("feat.utils.hf_hub_download_with_fallback", refuse)
    with pytest.raises(animator.AnimatorError, match="py-feat's weights could not be fetched"):
        animator.action_units(video, detector="py-feat")
