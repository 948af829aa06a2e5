"""Time and memory as jobs grow tenfold, up to a 50-megapixel photo and 8K video."""

from dataclasses import asdict
from pathlib import Path
from subprocess import CalledProcessError

import click

from animator.face.action_units import CODES
from benchmarks import workload
from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.speed import ANIMATE
from benchmarks.stopwatch import measure


def _table(path: Path, rows: int) -> Path:
    with path.open("w") as file:
        print("frame,timestamp,success", *(f"{code}_r" for code in CODES), sep=",", file=file)
        for row in range(rows):
            print(
                row + 1,
                round(row / 30, 3),
                1,
                *(row * (unit + 3) % 97 / 25 for unit in range(len(CODES))),
                sep=",",
                file=file,
            )
    return path


def jobs(examples: Path, folder: Path) -> dict[str, list[object]]:
    found: dict[str, list[object]] = {}
    photo, video = examples / "source.jpg", examples / "driver.mp4"
    for name, side in {"5 megapixels": 2240, "50 megapixels": 7080}.items():
        large = workload.make_source(examples / "source2.jpg", folder / f"{side}.jpg", (side, side))
        found[f"edit, {name}"] = ["edit", large, "--smile", 1, "--yaw", 9, "-o", folder / "edit.jpg"]
        found[f"parse, {name}"] = ["parse", large, "-o", folder / "parse.png"]
        found[f"remix, {name}"] = ["remix", large, "--part", f"hair,mouth={photo}", "-o", folder / "remix.jpg"]
    for name, size in {"3.3 megapixels": (2432, 1368), "8K": (7680, 4320)}.items():
        driver = workload.make_driver(video, 2, folder / f"{size[0]}.mp4", size)
        found[f"animate, a 2 s driver of {name}"] = [photo, driver, "-o", folder / "animate.mp4"]
        found[f"aus, 2 s of {name}"] = ["aus", driver, "-o", folder / "aus.csv"]
    for rows in (18_000, 180_000):
        table = _table(folder / f"{rows}.csv", rows)
        found[f"report, tables of {rows} rows"] = ["report", table, table, "-o", folder / "report.html"]
    return found


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="As `make demo` fills it.")
@out_option
def main(examples: Path, out: Path) -> None:
    folder, figures, failures = fresh_folder(out, "scale"), {}, []
    for number, (name, words) in enumerate((listed := jobs(examples, folder)).items(), 1):
        progress(number, len(listed), name)
        try:
            figures[name] = asdict(measure([ANIMATE, *words, "--overwrite"]))
        except CalledProcessError as error:
            failures.append(f"{name}: {error.stderr}")
    publish(folder, dict(sorted(figures.items())), failures)


if __name__ == "__main__":
    main()
