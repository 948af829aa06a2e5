"""Speed: the whole command, start-up included, against transcoding and a naive C-VAE in the same run."""

import functools
import statistics
import sysconfig
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory
from typing import Any

import click
import torch

from animator.models.cvae import CVAE, PRESETS
from benchmarks import workload
from benchmarks.footage import read_picture, read_pictures
from benchmarks.judge import find_face
from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, machine, publish
from benchmarks.sheets import driven_strips, write_sheets
from benchmarks.stopwatch import Usage, measure

DRIVER_SECONDS = 15
LONG_DRIVER_SECONDS = 600
REFERENCE_FLOOR_MS = 4.5  # Targets in seconds are for two cores with this floor a frame.
REPEATS = 5
SHEET_STRIDE = 10

# By its full path, as ImageMagick installs an `animate` too.
ANIMATE = Path(sysconfig.get_path("scripts")) / "animate"


@dataclass(frozen=True)
class Job:
    source: Path
    device: str
    precision: str

    def run(self, driver: Path, environment: dict[str, str] | None = None) -> Usage:
        options = ["--overwrite", "--device", self.device, "--precision", self.precision]
        return measure([ANIMATE, self.source, driver, "-o", result_of(driver), *options], environment)

    def figures(self, driver: Path) -> dict[str, Any]:
        usage = self.run(driver)
        checks = workload.check_output(result_of(driver), driver)
        return {**asdict(usage), "frames_a_second": checks["frames"] / usage.seconds, **checks}


def result_of(driver: Path) -> Path:
    return driver.with_stem(f"{driver.stem}-result")


@functools.cache
def naive_seconds_a_frame() -> float:
    """The paper-size C-VAE on the CPU, in fp32, one frame at a time. Its weights do not affect its speed."""
    config = PRESETS["paper"]
    network = CVAE(config).eval()
    structure, code = torch.rand(1, config.structure_channels, 256, 256), torch.randn(1, config.code_size)
    durations = []
    with torch.inference_mode():
        network.decode(structure, code)  # The first call also sets up the kernels.
        for _ in range(REPEATS):
            start = time.perf_counter()
            network.decode(structure, code)
            durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def first_run(job: Job, driver: Path) -> dict[str, float]:
    """What downloading, converting and compiling add: the same short job with empty caches, then with full ones."""
    with TemporaryDirectory() as models, TemporaryDirectory() as kernels:
        environment = {"ANIMATOR_MODELS": models, "NUMBA_CACHE_DIR": kernels, "PIP_NO_CACHE_DIR": "1"}
        first, second = job.run(driver, environment), job.run(driver, environment)
    return {**asdict(first), "extra_seconds": first.seconds - second.seconds}


def against_baselines(job: Job, driver: Path) -> dict[str, Any]:
    frames = DRIVER_SECONDS * workload.FRAME_RATE
    floor = measure(workload.floor_command(driver, driver.with_stem("floor"))).seconds
    command = job.figures(driver)
    naive = floor + frames * naive_seconds_a_frame()
    floor_ms = floor * 1000 / frames
    return {
        "command": command,
        "floor": {"seconds": floor, "ms_a_frame": floor_ms},
        "naive": {"seconds": naive, "frames_a_second": frames / naive},
        "times_the_floor": command["seconds"] / floor,
        "speed_up_over_naive": naive / command["seconds"],
        "seconds_at_reference_floor": command["seconds"] * REFERENCE_FLOOR_MS / floor_ms,
    }


def write_sheet(source_file: Path, driver: Path, folder: Path) -> None:
    source = read_picture(source_file)
    if source_face := find_face(source):
        drivers, results = read_pictures(driver, SHEET_STRIDE), read_pictures(result_of(driver), SHEET_STRIDE)
        faces = [find_face(picture) for picture in drivers[: len(results)]]
        write_sheets(driven_strips("source", source, source_face, drivers, faces, results), folder)


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="Holds source.jpg and driver.mp4.")
@click.option("--device", default="auto", help="Passed to the command.")
@click.option("--precision", default="auto", help="Passed to the command.")
@click.option("--long", is_flag=True, help="Add a 10-minute driver, for its peak memory.")
@click.option("--skip-first-run", is_flag=True, help="Leave out the run with empty caches, which needs a network.")
@out_option
def main(examples: Path, device: str, precision: str, long: bool, skip_first_run: bool, out: Path) -> None:
    photo, video = examples / "source.jpg", examples / "driver.mp4"
    if not (photo.is_file() and video.is_file()):
        raise click.ClickException(f"{examples} lacks source.jpg or driver.mp4. `make demo` fetches them.")
    summary: dict[str, Any] = {"machine": machine(), "device": device, "precision": precision}
    folder = fresh_folder(out, "speed")
    job = Job(workload.make_source(photo, folder / "source.png"), device, precision)
    short_driver = workload.make_driver(video, 1, folder / "short.mp4")
    driver = workload.make_driver(video, DRIVER_SECONDS, folder / "driver.mp4")
    failures = []
    try:
        job.run(short_driver)  # Fills the caches, so that the timed run is not a first run.
        summary |= against_baselines(job, driver)
        summary["help_seconds"] = statistics.median(measure([ANIMATE, "--help"]).seconds for _ in range(REPEATS))
        write_sheet(job.source, driver, folder)
        if long:
            repeats = LONG_DRIVER_SECONDS // DRIVER_SECONDS
            summary["long"] = job.figures(workload.repeat_driver(driver, repeats, folder / "long.mp4"))
        if not skip_first_run:
            summary["first_run"] = first_run(job, short_driver)
    except CalledProcessError as error:
        failures.append(f"{error}\n{error.stderr}")
    publish(folder, summary, failures)


if __name__ == "__main__":
    main()
