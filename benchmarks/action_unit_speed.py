"""The speed of `animate aus` on a long 512 px clip, start-up included."""

import sys
from dataclasses import asdict
from pathlib import Path

import click
import ffmpeg

from animator.analysis.table_reader import read_table
from benchmarks import workload
from benchmarks.options import SETTINGS, out_option
from benchmarks.report import fresh_folder, publish
from benchmarks.stopwatch import measure

DRIVER = Path(__file__).resolve().parent.parent / "examples" / "driver.mp4"
PIECE_SECONDS = 15


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--repeats", type=click.IntRange(min=1), default=8, help=f"Of a {PIECE_SECONDS} s piece, at 30 fps.")
@click.option("--device", default="auto")
@out_option
def main(repeats: int, device: str, out: Path) -> None:
    folder = fresh_folder(out, "action-unit-speed")
    square = ffmpeg.input(str(DRIVER)).filter("crop", "ih", "ih", "iw-ih", 0)  # the face is on the right
    scaled = square.filter("scale", workload.SIDE, workload.SIDE)
    scaled.output(str(folder / "square.mp4"), **workload.ENCODER).run(quiet=True)
    piece = workload.make_driver(folder / "square.mp4", PIECE_SECONDS, folder / "piece.mp4")
    floor = measure(workload.floor_command(piece, folder / "floor.mp4"))
    video, output = workload.repeat_driver(piece, repeats, folder / "long.mp4"), folder / "aus.csv"
    usage = measure([sys.executable, "-m", "animator", "aus", video, "-o", output, "--device", device])
    table = read_table(output)
    summary = {
        "frames": len(table),
        "frames_with_face": int(table.success.sum()),
        **asdict(usage),
        "frames_per_second": len(table) / usage.seconds,
        "cpu_ms_per_frame": 1000 * usage.cpu_seconds / len(table),
        "floor_ms_per_frame": 1000 * floor.seconds * repeats / len(table),
    }
    expected = len(workload.frame_times(video))
    publish(folder, summary, [] if len(table) == expected else [f"{len(table)} rows for {expected} frames."])


if __name__ == "__main__":
    main()
