"""Every feature's time through the command line and the API, on small and large inputs."""

import json
import time
import timeit
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import click

import animator
from animator.core import parsing
from benchmarks import workload
from benchmarks.footage import read_pictures
from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, machine, progress, publish
from benchmarks.speed import ANIMATE, naive_seconds_a_frame
from benchmarks.stages import stage_shares
from benchmarks.stopwatch import measure

VOICE = Path(__file__).parent.parent / "tools" / "voice.ogg"
SIZES = {"256": (256, 256), "512": (512, 512), "1024": (1024, 1024), "1080p": (1920, 1080), "4k": (3840, 2160)}
FRAMES = 150
FUNCTIONS = {"aus": "action_units"}
WITH_PRECISION = "animate", "edit", "parse", "genes", "remix", "batch"


@dataclass(frozen=True)
class Case:
    command: str
    inputs: list[Path]
    suffix: str
    options: dict[str, Any] = field(default_factory=dict)
    floor_size: str | None = None  # of the video that it writes

    def figures(self, output: Path, precision: str) -> dict[str, Any]:
        output = output.with_suffix(self.suffix)
        given = self.options | ({"precision": precision} if self.command in WITH_PRECISION else {})
        flags = [f"--{name}={value}" for name, value in given.items()]
        command = [] if self.command == "animate" else [self.command]
        figures: dict[str, Any] = asdict(measure([ANIMATE, *command, *self.inputs, *flags, "-o", output]))
        started, first = time.perf_counter(), []
        is_instant = self.command in ("sample", "parse", "genes")
        reports = {} if is_instant else {"progress": lambda *_: first.append(time.perf_counter())}
        function = getattr(animator, FUNCTIONS.get(self.command, self.command))
        options = {name: value for name, value in given.items() if name != "part"}
        options |= {"parts": parsing.donors([self.options["part"]])} if "part" in self.options else {}
        with stage_shares() as shares:
            outcome = function(*self.inputs, output=output, overwrite=True, **options, **reports)
        if (frames := getattr(outcome, "frame_count", 1)) > 1:
            figures["frames_a_second"] = frames / figures["seconds"]
        figures |= {
            "api_seconds": time.perf_counter() - started,
            "api_first_progress_seconds": min(first) - started if first else None,
            "stage_shares": shares,
        }
        if self.floor_size:
            floor = workload.floor_command(self.inputs[1], output.with_stem("floor"), SIZES[self.floor_size])
            floor_seconds = measure(floor).seconds
            figures["times_the_floor"] = figures["seconds"] / floor_seconds
            figures["speed_up_over_naive"] = (floor_seconds + frames * naive_seconds_a_frame()) / figures["seconds"]
        return figures


def cases(examples: Path, folder: Path) -> dict[str, Case]:
    def source(name: str, size: str) -> Path:
        path = folder / "photos" / f"{name}-{size}.png"
        return path if path.exists() else workload.make_source(examples / f"{name}.jpg", path, SIZES[size])

    (folder / "photos").mkdir()
    one, two, six, ten, sixty = (
        workload.make_driver(examples / "driver.mp4", n, folder / f"{n}s.mp4") for n in (1, 2, 6, 10, 60)
    )
    (jobs := folder / "jobs.csv").write_text("source,driver\n" + "photos/source-512.png,2s.mp4\n" * 5)
    speech = workload.repeat_sound(VOICE, 60, folder / "speech.wav")
    usual = source("source", "512")
    long_haired = workload.make_source(one, folder / "photos" / "long-haired.png", SIZES["1024"], centred=True)
    hair = {"part": f"hair={long_haired}"}
    return {
        "animate 512 px, 1 s": Case("animate", [usual, one], ".mp4"),
        "animate 256 px, 10 s": Case("animate", [source("source", "256"), ten], ".mp4", {}, "256"),
        "animate 512 px, 6 s": Case("animate", [usual, six], ".mp4", {}, "512"),
        "animate 512 px, 60 s": Case("animate", [usual, sixty], ".mp4", {}, "512"),
        "animate 512 px, 60 s, large head": Case("animate", [source("source2", "512"), sixty], ".mp4", {}, "512"),
        "animate 512 px, 600 s": Case(
            "animate", [usual, workload.repeat_driver(sixty, 10, folder / "600s.mp4")], ".mp4"
        ),
        "animate 512 px, 60 s of speech": Case("animate", [usual, speech], ".mp4"),
        "animate 512 px, 60 s of a preset": Case("animate", [usual], ".mp4", {"preset": "idle", "seconds": 60}),
        "animate 512 px, a wink": Case("animate", [usual], ".mp4", {"preset": "wink"}),
        "animate 512 px, 10 s, cvae": Case("animate", [usual, ten], ".mp4", {"renderer": "cvae"}, "512"),
        "animate 1080p, 10 s": Case("animate", [source("source", "1080p"), ten], ".mp4", {}, "1080p"),
        "animate 1080p, 60 s, large head": Case("animate", [source("source2", "1080p"), sixty], ".mp4", {}, "1080p"),
        "animate 4K, 2 s": Case("animate", [source("source", "4k"), two], ".mp4", {}, "4k"),
        "animate a video, 10 s": Case("animate", [ten, ten], ".mp4"),
        "dub a video": Case("animate", [ten, VOICE], ".mp4"),
        "edit a video, 10 s": Case("edit", [ten], ".mp4", {"smile": 0.5}),
        "track 60 s": Case("track", [sixty], ".npz"),
        "edit 512 px": Case("edit", [usual], ".png", {"smile": 0.5, "yaw": 10}),
        "edit 4K": Case("edit", [source("source2", "4k")], ".png", {"smile": 0.5, "yaw": 10}),
        "sample 8": Case("sample", [usual], ".png"),
        "parse 1024 px": Case("parse", [source("source", "1024")], ".png"),
        "genes 1024 px": Case("genes", [source("source", "1024")], ".npz"),
        "remix 1024 px, hair": Case("remix", [source("source", "1024")], ".png", hair),
        "remix 1024 px, five parts": Case(
            "remix", [long_haired], ".png", {"part": f"hair,eyebrows,nose,mouth,face={source('source', '1024')}"}
        ),
        "remix 4K, hair": Case("remix", [source("source", "4k")], ".png", hair),
        "remix a video, 2 s, hair": Case("remix", [two], ".mp4", {"part": f"hair={usual}"}),
        "remix a video, 2 s, nose": Case("remix", [two], ".mp4", {"part": f"nose={usual}"}),
        "aus 60 s": Case("aus", [sixty], ".csv"),
        "aus 4K photo": Case("aus", [source("source2", "4k")], ".csv"),
        "report 10 s": Case("report", [ten, ten], ".html"),
        "batch of five, 2 s": Case("batch", [jobs], ""),
    }


def live_figures(examples: Path, folder: Path, seconds: int, precision: str) -> dict[str, Any]:
    camera = workload.make_driver(examples / "driver.mp4", seconds, folder / "camera.mp4", (1280, 720))
    outputs = ["--record", folder / "live.mp4", "--stats", stats := folder / "live.json", "--precision", precision]
    usage = measure([ANIMATE, "live", examples / "source2.jpg", "--camera", camera, "--no-window", *outputs])
    return dict(json.loads(stats.read_text()), peak_memory_mb=usage.peak_memory_mb)


def object_figures(examples: Path, precision: str) -> dict[str, float]:
    """Milliseconds for each call that has no command, once its models are loaded."""
    photo, donor, driver = examples / "source2.jpg", examples / "source.jpg", examples / "driver.mp4"
    pictures, clock = read_pictures(driver)[-FRAMES:], count()
    portrait, puppet = animator.Animator(photo, precision=precision), animator.Puppet(photo, precision=precision)
    remixer = animator.Remixer({"nose": donor}, precision=precision)
    calls = {
        "Animator": lambda: animator.Animator(photo, precision=precision).edit(),
        "Animator.edit": lambda: portrait.edit(smile=1),
        f"Animator.frames, {FRAMES} frames": lambda: list(portrait.frames(pictures)),
        f"Puppet.follow, {FRAMES} frames": lambda: [puppet.follow(each, next(clock) / 30) for each in pictures],
        "Remixer.remix": lambda: remixer.remix(photo),
        "inspect": lambda: animator.inspect(photo),
    }
    return {name: min(timeit.repeat(call, number=1, repeat=2)) * 1000 for name, call in calls.items()}


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="As `make demo` fills it.")
@click.option("--only", default="", help="Run the cases whose names hold this.")
@click.option("--long", is_flag=True, help="Add a ten-minute driver.")
@click.option("--live-seconds", type=click.IntRange(min=1), default=20)
@click.option("--precision", default="auto", help="Passed to the jobs that take it.")
@out_option
def main(examples: Path, only: str, long: bool, live_seconds: int, precision: str, out: Path) -> None:
    folder, failures = fresh_folder(out, "features"), []
    summary: dict[str, Any] = {"machine": machine()}
    chosen = {
        name: case for name, case in cases(examples, folder).items() if only in name and (long or "600 s" not in name)
    }
    # So that no case pays for imports or empty caches.
    animator.Animator(examples / "source.jpg", precision=precision).edit(smile=1)
    for number, (name, case) in enumerate(chosen.items(), 1):
        progress(number, len(chosen), name)
        try:
            summary[name] = case.figures(folder / f"result-{number}", precision)
        except CalledProcessError as error:
            failures.append(f"{name}: {error.stderr}")
    if only in "live":
        summary["live"] = live_figures(examples, folder, live_seconds, precision)
    if only in "objects":
        summary["objects"] = object_figures(examples, precision)
    if only in "doctor":
        summary["doctor"] = asdict(measure([ANIMATE, "doctor"]))
    publish(folder, summary, failures)


if __name__ == "__main__":
    main()
