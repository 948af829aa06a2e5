"""Every feature's time through the command line and the API, on small and large inputs."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import click

import animator
from benchmarks import workload
from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.speed import ANIMATE, machine
from benchmarks.stopwatch import measure

SIZES = {"256": (256, 256), "512": (512, 512), "1080p": (1920, 1080), "4k": (3840, 2160)}
FUNCTIONS = {"aus": "action_units"}


@dataclass(frozen=True)
class Case:
    command: str
    inputs: list[Path]
    suffix: str
    options: dict[str, Any] = field(default_factory=dict)
    floor_size: str | None = None  # of the video that it writes

    def figures(self, output: Path) -> dict[str, Any]:
        output = output.with_suffix(self.suffix)
        flags = [f"--{name}={value}" for name, value in self.options.items()]
        command = [] if self.command == "animate" else [self.command]
        figures: dict[str, Any] = asdict(measure([ANIMATE, *command, *self.inputs, *flags, "-o", output]))
        started, first = time.perf_counter(), []
        reports = {} if self.command == "sample" else {"progress": lambda *_: first.append(time.perf_counter())}
        function = getattr(animator, FUNCTIONS.get(self.command, self.command))
        function(*self.inputs, output, overwrite=True, **self.options, **reports)
        figures |= {
            "api_seconds": time.perf_counter() - started,
            "api_first_progress_seconds": min(first) - started if first else None,
        }
        if self.floor_size:
            floor = workload.floor_command(self.inputs[1], output.with_stem("floor"), SIZES[self.floor_size])
            figures["times_the_floor"] = figures["seconds"] / measure(floor).seconds
        return figures


def cases(examples: Path, folder: Path) -> dict[str, Case]:
    def source(name: str, size: str) -> Path:
        path = folder / "photos" / f"{name}-{size}.png"
        return path if path.exists() else workload.make_source(examples / f"{name}.jpg", path, SIZES[size])

    (folder / "photos").mkdir()
    one, two, ten, sixty = (
        workload.make_driver(examples / "driver.mp4", n, folder / f"{n}s.mp4") for n in (1, 2, 10, 60)
    )
    (jobs := folder / "jobs.csv").write_text("source,driver\n" + "photos/source-512.png,2s.mp4\n" * 5)
    usual = source("source", "512")
    return {
        "animate 512 px, 1 s": Case("animate", [usual, one], ".mp4"),
        "animate 256 px, 10 s": Case("animate", [source("source", "256"), ten], ".mp4", {}, "256"),
        "animate 512 px, 60 s": Case("animate", [usual, sixty], ".mp4", {}, "512"),
        "animate 512 px, 60 s, large head": Case("animate", [source("source2", "512"), sixty], ".mp4", {}, "512"),
        "animate 512 px, 10 s, fp32": Case("animate", [usual, ten], ".mp4", {"precision": "fp32"}, "512"),
        "animate 512 px, 10 s, cvae": Case("animate", [usual, ten], ".mp4", {"renderer": "cvae"}, "512"),
        "animate 1080p, 10 s": Case("animate", [source("source", "1080p"), ten], ".mp4", {}, "1080p"),
        "animate 4K, 2 s": Case("animate", [source("source", "4k"), two], ".mp4", {}, "4k"),
        "animate a video, 10 s": Case("animate", [ten, ten], ".mp4"),
        "track 60 s": Case("track", [sixty], ".npz"),
        "edit 512 px": Case("edit", [usual], ".png", {"smile": 0.5, "yaw": 10}),
        "edit 4K": Case("edit", [source("source2", "4k")], ".png", {"smile": 0.5, "yaw": 10}),
        "sample 8": Case("sample", [usual], ".png"),
        "aus 60 s": Case("aus", [sixty], ".csv"),
        "report 10 s": Case("report", [ten, ten], ".html"),
        "batch of five, 2 s": Case("batch", [jobs], ""),
    }


def live_figures(examples: Path, folder: Path, seconds: int) -> dict[str, Any]:
    camera = workload.make_driver(examples / "driver.mp4", seconds, folder / "camera.mp4", (1280, 720))
    outputs = ["--record", folder / "live.mp4", "--stats", stats := folder / "live.json"]
    usage = measure([ANIMATE, "live", examples / "source.jpg", "--camera", camera, "--no-window", *outputs])
    return dict(json.loads(stats.read_text()), peak_memory_mb=usage.peak_memory_mb)


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="As `make demo` fills it.")
@click.option("--only", default="", help="Run the cases whose names hold this.")
@click.option("--live-seconds", type=click.IntRange(min=1), default=20)
@out_option
def main(examples: Path, only: str, live_seconds: int, out: Path) -> None:
    folder, failures = fresh_folder(out, "features"), []
    summary: dict[str, Any] = {"machine": machine()}
    chosen = {name: case for name, case in cases(examples, folder).items() if only in name}
    animator.Animator(examples / "source.jpg").edit(smile=1)  # so that no case pays for imports or empty caches
    for number, (name, case) in enumerate(chosen.items(), 1):
        progress(number, len(chosen), name)
        try:
            summary[name] = case.figures(folder / f"result-{number}")
        except CalledProcessError as error:
            failures.append(f"{name}: {error.stderr}")
    if only in "live":
        summary["live"] = live_figures(examples, folder, live_seconds)
    publish(folder, summary, failures)


if __name__ == "__main__":
    main()
