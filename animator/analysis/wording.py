"""What a report says in words, on the page and in the terminal."""

from animator.analysis.consistency import Report

_VERDICTS = (
    (0.8, "The result makes the driver's facial actions closely."),
    (0.5, "The result follows the driver's facial actions, with clear differences."),
    (0.2, "The result follows the driver's facial actions only loosely."),
    (-1.0, "The result does not make the driver's facial actions."),
)
_WELL_MEASURED, _NOTABLE_LAG_SECONDS = 0.9, 0.05  # a smaller share of frames scored, or a longer lag, gets a caution


def verdict(report: Report) -> str:
    """Return a sentence that says how well the result follows the driver."""
    return next(words for least, words in _VERDICTS if round(report.consistency, 2) >= least)


def summary(report: Report) -> str:
    """Return one line with the score, its interval and how much was measured."""
    low, high = report.interval
    active = sum(unit.active for unit in report.units.values())
    return (
        f"Consistency {report.consistency:z.2f} (95% interval {low:z.2f} to {high:z.2f}) over {active} active "
        f"unit{'s' * (active != 1)}; {report.measured_share:.0%} of the driver's frames measured."
    )


def faces(report: Report) -> list[str]:
    """Return a sentence for each video in which one face of a group was followed."""
    tables = {"driver": report.matched.driver, "result": report.matched.result}
    return [f"Followed face {each.face} from the left in the {side}." for side, each in tables.items() if each.face]


def cautions(report: Report) -> list[str]:
    """Return the notes that a reader should see before trusting the score."""
    matched, notes = report.matched, []
    if report.measured_share < _WELL_MEASURED:
        notes.append(
            f"Only {matched.measured.sum()} of the driver's {len(matched.driver)} frames were scored. "
            "In the others a face is missing, or the result has no frame."
        )
    if report.lag_seconds and report.lag_frames and abs(report.lag_seconds) > _NOTABLE_LAG_SECONDS:
        frames, side = abs(report.lag_frames), "behind" if report.lag_frames > 0 else "ahead of"
        notes.append(
            f"The result runs {frames} frame{'s' * (frames != 1)} ({abs(report.lag_seconds):.2f} s) {side} the driver, "
            "which lowers the score."
        )
    if len({"py-feat" in table.origin for table in (matched.driver, matched.result)}) > 1:
        notes.append("One file has py-feat's probabilities and the other intensities, so only correlations compare.")
    return notes
