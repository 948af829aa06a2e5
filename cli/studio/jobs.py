"""What the studio's buttons do."""

import html
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import gradio as gr
import torch

import animator
from animator import media
from animator.core.options import Progress, TextureOwner
from animator.face.sliders import SLIDERS
from animator.ops.sampling import resize
from animator.remixing.classes import PARTS, colourise
from animator.runtime.devices import allows_threads, choose_compute
from animator.sources.framing import Framing
from animator.tracking.setup import TrackerSetup

_PREVIEW_SIDE = 640  # pixels along the longer side


class _Cancelled(Exception):
    """Raised from the progress callback to stop a job."""


@dataclass
class Visit:
    """The state of one browser tab."""

    is_cancelled: bool = False
    last: tuple[str, Path] | None = None  # a driver and its result
    editing: tuple[str, animator.Animator] | None = None


class Jobs:
    """The studio's event handlers, which write their results under `folder`."""

    def __init__(self, folder: Path, compute: dict[str, Any]) -> None:
        self.folder, self._compute, self._tracking = folder, compute, TrackerSetup(choose_compute(**compute))
        # Gradio runs each button in a thread, and two threads on MPS at once crash the process.
        self._lock = nullcontext() if allows_threads(self._tracking.compute.device) else threading.Lock()
        self._is_stopping = False

    def count_faces(self, source: str | None) -> Any:
        """Update the face selector with the faces in the photo, and hide it unless there are several."""
        count = 0
        if source:
            with self._lock, _explained(source):
                count = len(self._tracking.locate_all(media.read_photo(Path(source)), source))
        choices = [("The largest", ""), *((f"{n} from the left", str(n)) for n in range(1, count + 1)), ("All", "all")]
        return gr.update(choices=choices, value="", visible=count > 1)

    def animate(
        self,
        visit: Visit,
        source: str | None,
        driver: str | None,
        face: str,
        strength: float,
        crop: bool,
        progress: gr.Progress = gr.Progress(),  # noqa: B008
    ) -> str | None:
        """Animate the photo with the video, and return the result's path, or None if the job is cancelled."""
        if not (source and driver):
            raise gr.Error("Add a photo and a video first.", print_exception=False)
        output = self._new_path(f"{Path(source).stem}--{Path(driver).stem}.mp4")
        chosen = int(face) if face.isdigit() else face or None
        settings: dict[str, Any] = {"face": chosen, "strength": strength, "crop": crop}
        with self._lock, _explained(source, driver):
            reported = self._progress_callback(visit, progress)
            outcome = animator.animate(source, driver, output, progress=reported, **settings, **self._compute)
            if lost := sum(map(len, outcome.frames_without_face)):
                gr.Warning(f"No face was found in {lost} of the driver's frames.")
            visit.last = driver, output
            return str(output)
        return None

    @staticmethod
    def cancel(visit: Visit) -> None:
        """Ask this tab's running job to stop."""
        visit.is_cancelled = True

    def cancel_all(self) -> None:
        """End every tab's job, so that none outlives the studio."""
        self._is_stopping = True

    def preview(self, visit: Visit, source: str | None, *values: float) -> str | None:
        """Render a small copy of the photo with the sliders' values, and return its path."""
        if not source:
            return None
        with self._lock, _explained(source):
            if visit.editing is None or visit.editing[0] != source:
                side = min(max(media.read_photo(Path(source)).shape[:2]), _PREVIEW_SIDE)
                visit.editing = source, animator.Animator(source, size=side, **self._compute)
            picture = visit.editing[1].edit(**_slider_values(values))
            media.write_photo(path := self._new_path("preview.jpg"), torch.from_numpy(picture))
        return str(path)

    def save_edit(self, source: str | None, *values: float) -> Any:
        """Render the photo at full size with the sliders' values, and offer it for download."""
        if not source:
            raise gr.Error("Add a photo first.", print_exception=False)
        with self._lock, _explained(source):
            output = self._new_path(f"{Path(source).stem}--edited.png")
            outcome = animator.edit(source, output, **_slider_values(values), **self._compute)
        return gr.update(value=str(outcome.path), visible=True)

    def label_map(self, source: str | None) -> Any:
        """Return the image editor's value: the photo, tinted with the colour of each face part."""
        if not source:
            return None
        with self._lock, _explained(source):
            labels = torch.from_numpy(animator.Remixer(**self._compute).parse(source))
            both = ((media.read_photo(Path(source))[..., :3] * 0.4) + colourise(labels) * 0.6).byte()
        size = Framing(size=min(max(both.shape[:2]), _PREVIEW_SIDE)).fitted(both.shape[1], both.shape[0])
        return {"background": resize(both, *size).numpy(), "layers": [], "composite": None}

    def remix(self, source: str | None, painted: dict[str, Any] | None, texture: TextureOwner, *transfers: Any) -> str:
        """Remix the photo and return the result's path. `transfers` are a donor and an amount for each part in turn."""
        rows = zip(PARTS, transfers[::2], transfers[1::2], strict=True)
        parts = {part: (donor, amount) for part, donor, amount in rows if donor}
        strokes = next((layer for layer in (painted or {}).get("layers", []) if layer[..., 3].any()), None)
        if not source or not (parts or strokes is not None):
            raise gr.Error("Add a photo first, then a donor or some paint.", print_exception=False)
        with self._lock, _explained(source, *(donor for donor, _ in parts.values())):
            if strokes is not None:
                height, width = media.read_photo(Path(source)).shape[:2]
                strokes = cv2.resize(strokes, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            picture = animator.Remixer(parts, texture=texture, **self._compute).remix(source, strokes)
            path = self._new_path(f"{Path(source).stem}--remixed.png")
            media.write_photo(path, torch.from_numpy(picture), media.read_profile(Path(source)))
        return str(path)

    def report(self, visit: Visit, progress: gr.Progress = gr.Progress()) -> tuple[str, Any]:  # noqa: B008
        """Score this tab's last result against its driver, and return the report's HTML and download button."""
        if visit.last is None:
            raise gr.Error("Make a video in the Animate tab first.", print_exception=False)
        driver, result = visit.last
        with self._lock, _explained(driver, str(result)):
            path = self._new_path(f"{result.stem}.report.html")
            reported = self._progress_callback(visit, progress)
            animator.report(driver, result, path, device=self._compute["device"], progress=reported)
            page = html.escape(path.read_text("utf-8"))
            frame = f'<iframe sandbox title="Report" style="width:100%;height:80vh;border:0" srcdoc="{page}"></iframe>'
            return frame, gr.update(value=str(path), visible=True)
        return "", gr.update(visible=False)

    def _progress_callback(self, visit: Visit, progress: gr.Progress) -> Progress:
        visit.is_cancelled = False

        def report(done: int, total: int | None) -> None:
            if visit.is_cancelled or self._is_stopping:
                raise _Cancelled
            progress((done, total and max(total, done)), unit="frames")

        return report

    def _new_path(self, name: str) -> Path:
        """Return a path for a result, in a new folder whose name no other tab can guess."""
        return Path(tempfile.mkdtemp(dir=self.folder), name)


def _slider_values(values: tuple[float, ...]) -> dict[str, Any]:
    return dict(zip(SLIDERS, values, strict=True))


@contextmanager
def _explained(*uploads: str) -> Iterator[None]:
    """Show the API's errors in the page, with uploads called by their file names."""
    try:
        yield
    except _Cancelled:
        gr.Info("Cancelled.")
    except (animator.AnimatorError, ValueError) as error:
        message = str(error)
        for upload in uploads:
            message = message.replace(upload, Path(upload).name)
        raise gr.Error(html.escape(message), duration=None, print_exception=False) from error
