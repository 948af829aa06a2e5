"""py-feat's multitask model as a detector."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

from animator.analysis.detector import Stage, UnitScores
from animator.analysis.face_selection import BOX_COLUMNS, FaceSelector, boxes_to_squares
from animator.analysis.table import Floats
from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.face.action_units import MOST_INTENSITY, PY_FEAT_COLUMNS

_INSTALL = 'In animator\'s folder, run: pip install ".[py-feat]"'


def check_installed() -> None:
    """Raise an AnimatorError that says how to install py-feat, if it is missing."""
    if find_spec("feat") is None:
        raise AnimatorError(f"The py-feat detector is not installed. {_INSTALL}")


class PyFeat:
    """A `UnitDetector` that runs py-feat and follows one face."""

    def __init__(self, device: torch.device, face: int | None = None) -> None:
        check_installed()
        try:
            from feat import Detectorv2
        except (ImportError, OSError, RuntimeError) as error:  # the last two: a torchvision or torchcodec that misfits
            raise AnimatorError(f"py-feat cannot be imported ({_first_line(error)}). {_INSTALL}") from error
        try:
            with torch.no_grad():  # restores the mode, as py-feat turns gradients off for good
                self._detector = Detectorv2(device=device, identity_model=None)
        except OSError as error:
            remedy = "Check that Hugging Face can be reached, or use the built-in detector."
            raise AnimatorError(f"py-feat's weights could not be fetched ({_first_line(error)}). {remedy}") from error
        self._face, self._selector = face, FaceSelector(face)

    def stages(self) -> dict[str, Stage]:
        """Return the one stage, which finds faces and scores their units."""
        return {"py-feat": partial(map, self._read)}

    def _read(self, frames: Frames) -> UnitScores:
        planes = frames.pixels[..., :3].permute(0, 3, 1, 2)
        fex = self._detector.detect(planes, data_type="tensor", batch_size=len(frames), progress_bar=False)
        # A row for each face, with frames counted from the start of the batch.
        numbers = fex["frame"].to_numpy()
        boxes, units = (np.column_stack([fex[name] for name in names]) for names in (BOX_COLUMNS, PY_FEAT_COLUMNS))
        listed = np.column_stack([boxes_to_squares(boxes), units])
        rows = torch.full((len(frames), listed.shape[1]), torch.nan)
        for number, row in enumerate(rows):
            candidates = listed[numbers == number]
            if (chosen := self._selector.choose(candidates[:, :3])) is not None:
                row[:] = torch.from_numpy(candidates[chosen])
        return UnitScores(rows[:, 3:], rows[:, :3], frames.times, torch.zeros(len(frames), dtype=torch.int64))

    def read_photo(self, photo: Frames) -> UnitScores:
        """Choose the face in one frame afresh, and score it."""
        self._selector = FaceSelector(self._face)
        return self._read(photo)

    def calibrate(self, scores: Floats, rest: Floats | None = None) -> Floats:
        """Scale py-feat's probabilities, less any neutral photo's, to the range from 0 to 5."""
        return (scores if rest is None else (scores - rest).clip(min=0)) * MOST_INTENSITY

    calibrate_photos = calibrate


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
