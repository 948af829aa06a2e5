"""The studio's layout."""

import shutil
from pathlib import Path
from typing import Any

import gradio as gr
from matplotlib.cbook import get_sample_data

from animator.api.options import AnimateOptions
from animator.cli.studio.jobs import Jobs, Visit
from animator.core.keywords import declared_options
from animator.core.options import MOST_STRENGTH
from animator.face.sliders import SLIDER_RANGES, SLIDERS
from animator.remixing.classes import PALETTE, PARTS, Label

_HEIGHT = 380  # pixels, of each picture and video
_SLIDER_LIMIT = 40  # the page offers no more than this either way, whatever the API allows
_OPTIONS = declared_options(AnimateOptions)


def build_page(jobs: Jobs, examples: Path) -> gr.Blocks:
    """Build the Gradio page, with sample inputs from the folder `examples`."""
    known = [examples / "source.jpg", examples / "source2.jpg"]
    photos = [path for path in known if path.is_file()] or [Path(str(get_sample_data("grace_hopper.jpg", False)))]
    drivers = [path for path in [examples / "driver.mp4"] if path.is_file()]
    photo_copies, driver_copies = ([str(shutil.copy(path, jobs.folder)) for path in kind] for kind in (photos, drivers))
    with gr.Blocks(title="animator", analytics_enabled=False) as page:
        visit = gr.State(Visit())
        gr.Markdown("## animator\nNothing leaves this machine. Animate only people who have agreed to it.")
        with gr.Tab("Animate"):
            _animate_tab(jobs, visit, [[photo, driver] for photo in photo_copies for driver in driver_copies])
        with gr.Tab("Edit"):
            _edit_tab(jobs, visit, photo_copies)
        with gr.Tab("Remix"):
            _remix_tab(jobs, photo_copies)
        with gr.Tab("Report"):
            measure = gr.Button("Compare the last result with its driver", variant="primary")
            shown, download = gr.HTML(), gr.DownloadButton("Download the report", visible=False)
            measure.click(jobs.report, visit, [shown, download], concurrency_id="video")
    return page


def _photo(label: str = "Photo", height: int = _HEIGHT, *, upload_only: bool = False) -> gr.Image:
    # Without a mode Gradio passes the file on as it is, with its colour profile.
    small: dict[str, Any] = {"sources": ["upload"], "placeholder": "Drop a donor"} if upload_only else {}
    return gr.Image(label=label, type="filepath", image_mode=None, height=height, buttons=[], **small)


def _slider(name: str, default: float) -> gr.Slider:
    (low, high), label = SLIDER_RANGES[name], name.replace("_", " ").capitalize()
    return gr.Slider(max(low, -_SLIDER_LIMIT), min(high, _SLIDER_LIMIT), default, step=high / 100, label=label)


def _animate_tab(jobs: Jobs, visit: gr.State, examples: list[list[str]]) -> None:
    with gr.Row():
        source = _photo()
        driver = gr.Video(label="Driving video", height=_HEIGHT, include_audio=True, buttons=[])
        player: dict[str, Any] = {"interactive": False, "autoplay": True, "buttons": ["download"]}
        result = gr.Video(label="Result", height=_HEIGHT, elem_id="result", **player)
    with gr.Row():
        face = gr.Radio([("The largest", "")], value="", label="Face", visible=False)
        strength = gr.Slider(0, MOST_STRENGTH, _OPTIONS["strength"].default, step=0.05, label="Strength")
        crop = gr.Checkbox(label="Crop to the head")
    with gr.Row():
        start, cancel = gr.Button("Animate", variant="primary", elem_id="start"), gr.Button("Cancel")
    job: dict[str, Any] = {"inputs": [visit, source, driver, face, strength, crop], "outputs": result}
    source.change(jobs.count_faces, source, face, show_progress="hidden")
    start.click(jobs.animate, **job, concurrency_id="video")
    cancel.click(jobs.cancel, visit, queue=False)
    if examples:
        gr.Examples(examples, [source, driver]).load_input_event.then(jobs.animate, **job, concurrency_id="video")


def _edit_tab(jobs: Jobs, visit: gr.State, examples: list[str]) -> None:
    with gr.Row():
        with gr.Column():
            source = _photo()
            gr.Examples([[photo] for photo in examples], source)
        with gr.Column():
            result = gr.Image(label="Preview", interactive=False, height=_HEIGHT, buttons=[], elem_id="preview")
            reset, save = gr.Button("Reset"), gr.Button("Make at full size", variant="primary")
            full = gr.File(label="Result", visible=False)
        with gr.Column():
            sliders = [_slider(name, option.default) for name, option in SLIDERS.items()]
    changes, inputs = [source.change, *(slider.change for slider in sliders)], [visit, source, *sliders]
    gr.on(changes, jobs.preview, inputs, result, show_progress="hidden", trigger_mode="always_last", queue=False)
    reset.click(lambda: [0] * len(sliders), None, sliders)
    save.click(jobs.save_edit, [source, *sliders], full, concurrency_id="video")


def _remix_tab(jobs: Jobs, examples: list[str]) -> None:
    colours = {label: f"#{bytes(PALETTE[label].tolist()).hex()}" for label in Label if label < Label.GLASSES}
    with gr.Row():
        source = _photo()
        painted = gr.ImageEditor(
            label="Paint new shapes",
            height=_HEIGHT,
            sources=(),
            transforms=(),
            layers=False,
            format="png",
            buttons=[],
            brush=gr.Brush(12, list(colours.values()), colours[Label.HAIR], "fixed"),
            elem_id="labels",
        )
        result = gr.Image(label="Result", interactive=False, height=_HEIGHT, buttons=["download"], elem_id="remixed")
    key = (
        f'<span style="color:{colour};text-shadow:0 0 1px #888">&#9632;</span> {label.name.lower().replace("_", " ")}'
        for label, colour in colours.items()
    )
    gr.HTML(" &nbsp; ".join(key))
    with gr.Row():
        owners = [("Keep the photo's", "receptor"), ("Take the donor's", "donor")]
        texture = gr.Radio(owners, value=_OPTIONS["texture"].default, label="Colour and texture")
        start = gr.Button("Remix", variant="primary", elem_id="remix")
    transfers: list[gr.Image | gr.Slider] = []
    with gr.Row():
        for part in PARTS:
            with gr.Column(min_width=150, elem_id=f"donor-{part}"):
                donor = _photo(part.capitalize(), 150, upload_only=True)
                transfers += [donor, gr.Slider(0, 1, 1, step=0.05, label="Amount")]
    gr.Examples([[photo] for photo in examples], source)
    source.change(jobs.label_map, source, painted, concurrency_id="remix")
    start.click(jobs.remix, [source, painted, texture, *transfers], result, concurrency_id="remix")
