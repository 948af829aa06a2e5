"""Every option of the API, with its type, default and help. The command line and job lists are built from these."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_args

from animator.core import parsing
from animator.core.errors import OptionError
from animator.core.keywords import Option, check_range
from animator.core.limits import MOST_PRESET_SECONDS
from animator.core.options import (
    MOST_STRENGTH,
    REGIONS,
    SIDES,
    AnyPath,
    Codec,
    Crop,
    DetectorName,
    Donors,
    Encoding,
    Fit,
    MotionMode,
    Part,
    Paths,
    Precision,
    PresetName,
    Progress,
    Region,
    RendererName,
    RetargetOptions,
    TextureOwner,
    TrackerName,
    checked_donors,
)
from animator.face.emotions import EMOTIONS, emotion_sliders
from animator.face.sliders import Sliders, unit_sliders

_COUNTED, _POSITIVE = (1, math.inf), (1e-6, math.inf)
_WHICH_FACE = "Which face, from 1 on the left. By default, the largest."
_DONORS = Option(
    None,
    f"A shape from a photo or a gene file. Parts: {', '.join(get_args(Part))}.",
    "PART=DONOR[:AMOUNT]",
    check=checked_donors,
    parse=parsing.donors,
    repeats=True,
)


def _check_regions(regions: Collection[str]) -> None:
    if isinstance(regions, str) or not regions or not set(regions) <= set(REGIONS):
        raise OptionError(f"`regions` must be a list with any of {', '.join(REGIONS)}, not {regions!r}")


def _check_size(size: int | tuple[int, int]) -> None:
    for side in [size] if isinstance(size, int) else size:
        check_range("`size`", side, *SIDES)


def _check_face(face: int | Literal["all"]) -> None:
    if face != "all":
        check_range("`face`", face, 1)


class _Device(TypedDict, total=False):
    device: Annotated[str, Option("auto", "auto, cpu, cuda, cuda:N or mps.")]


class _Tracker(_Device, total=False):
    tracker: Annotated[TrackerName, Option("built-in", "What finds the landmarks. face-alignment is an extra.")]


class _Weights(TypedDict, total=False):
    weights: Annotated[Paths | None, Option(None, "From `animate train`, in place of a shipped model.", repeats=True)]


class _Overwrite(TypedDict, total=False):
    overwrite: Annotated[bool, Option(False, "Replace an existing output.")]


class _Progress(_Overwrite, total=False):
    progress: Annotated[Progress | None, Option(None, "Is called with the frames done and expected.", flag=None)]


class _OneFace(TypedDict, total=False):
    face: Annotated[int | None, Option(None, _WHICH_FACE, "N", _COUNTED)]


class _DriverFace(TypedDict, total=False):
    driver_face: Annotated[int | None, Option(None, "Which face to follow, from 1 on the left.", "N", _COUNTED)]


class _Landmarks(TypedDict, total=False):
    landmarks: Annotated[AnyPath | None, Option(None, "Points of a face that the tracker misses.", excludes="face")]


class _Texture(TypedDict, total=False):
    texture: Annotated[TextureOwner, Option("receptor", "Whose colour and texture a remixed part has.")]


class ComputeOptions(_Device, total=False):
    """Where and how exactly the networks run."""

    precision: Annotated[Precision, Option("auto", "auto is fp16 on a GPU, bf16 on a CPU that has it, or else int8.")]


class _Picture(_Landmarks, _Texture, total=False):
    renderer: Annotated[RendererName, Option("hybrid", "hybrid adds teeth and folds to the warp; cvae generates.")]
    face: Annotated[int | Literal["all"] | None, Option(None, _WHICH_FACE, "N|all", None, _check_face, parsing.face)]
    crop: Annotated[
        Crop, Option(False, "Show the head alone: square, or as 9:16.", "[W:H]", None, parsing.aspect, parsing.crop)
    ]
    size: Annotated[
        int | tuple[int, int] | None, Option(None, "Scale to fit.", "N|WxH", None, _check_size, parsing.size)
    ]
    fit: Annotated[Fit | None, Option(None, "Give exactly that size: cut around the face, or add bars.")]
    background: Annotated[AnyPath | None, Option(None, "A new background.", "COLOUR|PICTURE|transparent", parse=str)]
    remix: Annotated[Donors | None, _DONORS]


class SourceOptions(_Picture, _Weights, _Tracker, ComputeOptions, total=False):
    """How a source is prepared."""


class _Detail(TypedDict, total=False):
    detail: Annotated[
        bool, Option(True, "Take teeth and folds from the driver's pixels too.", flag="--detail/--no-detail")
    ]


class MotionOptions(_Detail, total=False):
    """How the source follows its driver."""

    motion: Annotated[MotionMode, Option(RetargetOptions.motion, "absolute takes the driver's face shape too.")]
    strength: Annotated[float, Option(RetargetOptions.strength, "Scales the movement.", "X", (0, MOST_STRENGTH))]
    regions: Annotated[
        Collection[Region],
        Option(
            REGIONS, f"What moves: any of {','.join(REGIONS)}.", "LIST", None, _check_regions, parsing.regions, True
        ),
    ]


class _Encoding(TypedDict, total=False):
    codec: Annotated[Codec | None, Option(None, "By default h264, and vp9 in .webm.")]
    quality: Annotated[int, Option(Encoding.quality, "Of video.", bounds=(0, 100))]


class _Excerpt(_DriverFace, total=False):
    start: Annotated[float, Option(0.0, "Where to start in the driver.", "TIME", (0, math.inf), parse=parsing.seconds)]
    end: Annotated[
        float | None, Option(None, "Where to stop: seconds, or as 1:15.", "TIME", parse=parsing.seconds, after="start")
    ]


class SliderOptions(Sliders, total=False):
    """What is added to the expression and pose, whatever drives them."""

    au: Annotated[
        Mapping[int, float] | None,
        Option(
            None, "An action unit from 0 to 1, as 12=0.8.", "UNIT=X", None, unit_sliders, parsing.action_units, True
        ),
    ]
    emotion: Annotated[
        Mapping[str, float] | None,
        Option(
            None,
            f"From 0 to 1, as happy=0.6. Any of {', '.join(EMOTIONS)}.",
            "NAME=X",
            check=emotion_sliders,
            parse=parsing.emotions,
            repeats=True,
        ),
    ]
    eye_contact: Annotated[bool, Option(False, "Turn the gaze to the camera.")]


class _Seed(TypedDict, total=False):
    seed: Annotated[int, Option(0, "Another gives a preset or a voice other blinks and glances.", "N", (0, math.inf))]


class _Preset(TypedDict, total=False):
    preset: Annotated[PresetName | None, Option(None, "A ready-made motion, in place of a driver.")]
    seconds: Annotated[
        float | None, Option(None, "The preset's length.", "TIME", (1, MOST_PRESET_SECONDS), parse=parsing.seconds)
    ]


class PresetOptions(_Preset, total=False):
    """What moves a source that has no driver."""

    loop: Annotated[bool, Option(False, "End the preset where it starts.")]
    frame_rate: Annotated[float, Option(30.0, "Of the preset.", "FPS", (1, 240))]


class _Performance(PresetOptions, _Seed, MotionOptions, _Excerpt, SliderOptions, _Encoding, total=False):
    side_by_side: Annotated[bool, Option(False, "Show the driver beside the result.")]


class RowOptions(_Performance, _Picture, total=False):
    """What a row of a job list may set."""


class InspectOptions(_Tracker, total=False):
    """The options of `inspect`."""


class TrackOptions(_Seed, _Detail, _Excerpt, _Tracker, _Progress, total=False):
    """The options of `track`."""


class WriteOptions(_Performance, _Progress, total=False):
    """The options of `Animator.write`."""

    tracked: Annotated[AnyPath | None, Option(None, "The driver's motion file, which saves tracking it.", flag=None)]


class AnimateOptions(WriteOptions, SourceOptions, total=False):
    """The options of `animate`."""


class BatchOptions(_Performance, SourceOptions, _Progress, total=False):
    """The options of `batch`."""

    ray: Annotated[
        str | None, Option(None, "Spread the jobs over this Ray cluster, or auto. It is an extra.", "ADDRESS")
    ]


class ExpressionOptions(SliderOptions, total=False):
    """The options of `Animator.edit`."""

    like: Annotated[
        AnyPath | None,
        Option(None, "Start from this photo's expression and pose. Shut eyes open as its eyes.", "PHOTO"),
    ]


class EditOptions(ExpressionOptions, SourceOptions, _Encoding, _Progress, total=False):
    """The options of `edit`."""

    keyframes: Annotated[AnyPath | None, Option(None, "Sliders over time. They make a photo a video.", "CSV")]
    frame_rate: Annotated[float, Option(30.0, "Of that video.", "FPS", (1, 240))]


class SampleOptions(_Landmarks, _OneFace, _Weights, _Tracker, _Overwrite, total=False):
    """The options of `sample`."""

    count: Annotated[int, Option(8, "How many.", bounds=(1, 256))]
    seed: Annotated[int, Option(0, "Another gives other faces.", bounds=(0, 2**63))]
    variety: Annotated[float, Option(1.0, "0 keeps the source's own appearance.", "X", (0, 1))]
    pose: Annotated[AnyPath | None, Option(None, "Other landmarks to draw, in place of the source's.")]


class LiveOptions(
    _Preset, _Seed, MotionOptions, _DriverFace, SliderOptions, SourceOptions, _Encoding, _Overwrite, total=False
):
    """The options of `live`."""

    camera: Annotated[int | AnyPath | None, Option(None, "A camera's number or name, or a clip.", "ID|FILE", parse=str)]
    microphone: Annotated[
        int | AnyPath | None,
        Option(
            None,
            "Speak with a microphone: default, its number or name, or a sound file.",
            "[ID|FILE]",
            parse=str,
            excludes="camera",
            bare="default",
        ),
    ]
    record: Annotated[AnyPath | None, Option(None, "Save the portrait as a video, without sound.")]
    stats: Annotated[AnyPath | None, Option(None, "Write the rate and the delay as JSON.")]
    window: Annotated[bool, Option(True, "Show the result. Press H there for the keys.", flag="--window/--no-window")]
    inset: Annotated[bool, Option(False, "Show the camera in the window's corner.")]
    virtual_camera: Annotated[bool, Option(False, "Offer the result to calls and OBS. It is an extra.")]


class RemixerOptions(_Texture, _OneFace, _Weights, _Tracker, ComputeOptions, total=False):
    """The options of `Remixer`."""


class ParseOptions(RemixerOptions, _Overwrite, total=False):
    """The options of `parse` and `genes`."""


class RemixWriteOptions(_Encoding, _Progress, total=False):
    """The options of `Remixer.write`."""

    labels: Annotated[AnyPath | None, Option(None, "The map from `animate parse`, painted over with new shapes.")]
    steps: Annotated[
        int | None, Option(None, "Show the morph: a strip, or a video.", "N", (2, 1000), excludes="labels")
    ]


class RemixOptions(RemixWriteOptions, RemixerOptions, total=False):
    """The options of `remix`."""

    parts: Annotated[Donors | None, replace(_DONORS, flag="--part")]


class _Detector(_Device, _Progress, total=False):
    detector: Annotated[DetectorName, Option("built-in", "What reads the action units. py-feat is an extra.")]
    weights: Annotated[AnyPath | None, Option(None, "From `animate train action-units`, in place of the shipped one.")]


class ActionUnitOptions(_Detector, _OneFace, total=False):
    """The options of `action_units`."""

    neutral: Annotated[AnyPath | None, Option(None, "The same person at rest, as the baseline.", "PHOTO")]
    photos: Annotated[bool, Option(False, "Read a folder's numbered pictures as separate photos, not as a video.")]


class ReportOptions(_Detector, _Excerpt, total=False):
    """The options of `report`."""

    face: Annotated[int | None, Option(None, "The result's face. By default, the one that moves.", "N", _COUNTED)]
    frame_rate: Annotated[
        float | None, Option(None, "For a CSV whose timestamps are missing or all 0.", "FPS", _POSITIVE)
    ]
    made_with: Annotated[
        Mapping[str, object] | None, Option(None, "The result's options of `animate`, for the page to list.", flag=None)
    ]


def as_paths(given: object) -> list[Path]:
    """Return a path, or several, as a list. Anything else, such as None or an array, gives an empty one."""
    if isinstance(given, str | PathLike):
        return [Path(given)]
    return list(map(Path, given)) if isinstance(given, Sequence) else []


def input_paths(options: Mapping[str, Any]) -> list[Path]:
    """Return the files that a job's options name for it to read."""
    names = ["landmarks", "background", "weights", "like", "neutral", "keyframes", "pose", "labels"]
    names += ["tracked", "camera", "microphone"]
    donors = checked_donors(options.get("remix") or options.get("parts") or {})
    return [*(path for name in names for path in as_paths(options.get(name))), *(path for path, _ in donors.values())]
