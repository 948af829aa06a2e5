"""Pictures of anything, with landmarks in the user's own scheme."""

import json
from pathlib import Path

import torch

from animator.core.errors import AnimatorError
from animator.formats.files import check_input
from animator.models.cvae import LandmarkScheme
from animator.rendering.boundary import used_points
from animator.training.data.corpus import Portrait, person_in
from animator.training.data.takes import Take

LABELS = "landmarks.json"


def read_custom_landmarks(root: Path) -> tuple[LandmarkScheme, list[Take]]:
    """Read and check `root/landmarks.json`, and return its scheme and a take for each picture."""
    check_input(path := root / LABELS)
    try:
        content = json.loads(path.read_bytes())
        scheme = {str(part): [list(map(int, curve)) for curve in curves] for part, curves in content["curves"].items()}
        shapes = {name: torch.tensor(points, dtype=torch.float32) for name, points in content["points"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        layout = '{"curves": {"PART": [[0, 1, 2]]}, "points": {"FILE": [[x, y], ...]}}'
        raise AnimatorError(f"{path} cannot be read ({type(error).__name__}: {error}). It must be {layout}.") from error
    used = used_points(scheme)
    if len(used) < 3 or used[0] < 0 or not all(curve for curves in scheme.values() for curve in curves):
        raise AnimatorError(f"{path} needs curves through at least 3 points, which are counted from 0.")
    takes = []
    for name, shape in shapes.items():
        if shape.shape[1:] != (2,) or len(shape) <= used[-1] or not shape[used].std(0).sum() > 0:
            raise AnimatorError(f"{path} needs {used[-1] + 1} points for {name}, each as [x, y] in pixels.")
        if not (picture := root / name).resolve().is_relative_to(root.resolve()):
            raise AnimatorError(f"{path} names {name}, which is outside its folder. Move the picture there.")
        check_input(picture)
        photo = Portrait(name, person_in(picture.stem), picture.read_bytes())
        takes.append(Take(name, photo.identity, shape[None, : used[-1] + 1], torch.tensor([0]), photo))
    return scheme, takes
