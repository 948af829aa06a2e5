"""The timing of an hour of idling, how closely each preset's loop closes on some photos, and a sheet of each."""

from pathlib import Path

import click
import torch
from torch import Tensor

from animator import media
from animator.api.options import SourceOptions
from animator.api.preparation import as_photo, prepare_source
from animator.core.keywords import select
from animator.core.options import RetargetOptions
from animator.core.state import GroupState
from animator.drivers.preset import PresetDriver
from animator.face.gaze import GAZE_DEGREES
from animator.motion.idle import IdleMotion
from animator.motion.presets import PRESETS
from animator.motion.retargeter import Retargeter
from animator.runtime.pipeline import Pipeline
from benchmarks.options import SETTINGS, out_option
from benchmarks.report import fresh_folder, publish

RATE, MINUTES = 100, 60
COLUMNS, SIDE = 9, 256
GLANCE_SPEED = 150  # degrees a second; the eyes' small hops are slower


def _onsets(happens: Tensor) -> Tensor:
    return (happens[1:] & ~happens[:-1]).nonzero()[:, 0] + 1


def idle_timing() -> dict[str, float]:
    """The blinks' rate and gaps, and the time from a glance until the head turns fastest."""
    motion = IdleMotion()
    pieces = [motion.at(times) for times in (torch.arange(RATE * 60 * MINUTES).double() / RATE).split(RATE * 10)]
    shut, yaw, gaze = (torch.cat([piece[name] for piece in pieces]) for name in ("AU45", "yaw", "gaze_x"))
    gaps = _onsets(shut > 0.5).diff() / RATE
    glances = _onsets((gaze * GAZE_DEGREES[0] + yaw).diff().abs() * RATE > GLANCE_SPEED)
    leads = torch.stack([yaw[start : start + RATE * 2 // 3].diff().abs().argmax() for start in glances]) / RATE
    return {
        "blinks_a_minute": (len(gaps) + 1) / MINUTES,
        **{f"blink_gap_seconds_p{share}": float(gaps.quantile(share / 100)) for share in (5, 50, 95)},
        "glance_to_fastest_turn_seconds": float(leads.median()),
    }


@click.command(help=__doc__, context_settings=SETTINGS)
@click.argument("photos", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True)
@out_option
def main(photos: tuple[Path, ...], out: Path) -> None:
    folder, seams = fresh_folder(out, "presets"), {}
    options = select(SourceOptions, {"crop": True, "size": SIDE})
    sources = [as_photo(prepare_source(photo, options), photo) for photo in photos]
    for name in PRESETS:
        rows = []
        for seed, source in enumerate(sources):
            with Pipeline() as pipeline:
                performance = PresetDriver(name, loop=True, seed=seed).start(pipeline)
                states = GroupState.join(list(Retargeter(source.faces, RetargetOptions())(performance)))
            rows.append(source.draw(states[torch.linspace(0, len(states) - 1, COLUMNS).round().long()]))
        seams[name] = max(int((row[0].int() - row[-1]).abs().max()) for row in rows)
        media.write_photo(folder / f"{name}.png", torch.cat([torch.cat(list(row), 1) for row in rows]))
    publish(folder, {"idle": idle_timing(), "most_levels_between_a_loops_ends": seams}, [])


if __name__ == "__main__":
    main()
