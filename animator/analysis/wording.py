"""What a report says in words, on the page and in the terminal."""

from dataclasses import dataclass

from animator.analysis.consistency import Report, UnitScore

_LEAST_SCORES = 0.8, 0.5, 0.2  # the concordance that each grade but the last needs
_VERDICTS = (
    "The result makes the driver's facial actions closely.",
    "The result follows the driver's facial actions, with clear differences.",
    "The result follows the driver's facial actions only loosely.",
    "The result does not make the driver's facial actions.",
)
_ACTION_VERDICTS = "Carried over", "Partly carried over", "Barely carried over", "Did not carry over"
_ACTIONS = {
    "AU01": "Raising the inner brows",
    "AU02": "Raising the outer brows",
    "AU04": "Frowning",
    "AU05": "Widening the eyes",
    "AU06": "Raising the cheeks",
    "AU07": "Narrowing the eyes",
    "AU09": "Wrinkling the nose",
    "AU10": "Raising the upper lip",
    "AU12": "Smiling",
    "AU14": "Dimpling",
    "AU15": "Turning the mouth down",
    "AU17": "Pushing up the chin",
    "AU20": "Stretching the lips",
    "AU23": "Tightening the lips",
    "AU25": "Parting the lips",
    "AU26": "Dropping the jaw",
    "AU45": "Blinking",
}
_NOTABLE_RATIO = 1.5  # of the two faces' amplitudes, either way
_SURE_SECONDS = 5  # a shorter clip shows most actions only once
_WELL_MEASURED, _NOTABLE_LAG_SECONDS = 0.9, 0.05  # a smaller share of frames scored, or a longer lag, gets a caution


@dataclass(frozen=True)
class ActionVerdict:
    """Whether one of the driver's actions carried over, in plain words."""

    code: str
    action: str
    concordance: float
    grade: int  # from 0, the best, to 3
    verdict: str
    reason: str  # empty for the best grade


def _grade(concordance: float) -> int:
    return sum(round(concordance, 2) < least for least in _LEAST_SCORES)


def verdict(report: Report) -> str:
    """Return a sentence that says how well the result follows the driver."""
    return _VERDICTS[_grade(report.consistency)]


def action_verdicts(report: Report) -> list[ActionVerdict]:
    """Return a verdict for each action that the driver makes, from the best to the worst."""
    verdicts = []
    for code, unit in report.units.items():
        if unit.concordance is not None:
            grade = _grade(unit.concordance)
            reason = _reason(unit) if grade else ""
            verdicts.append(
                ActionVerdict(code, _ACTIONS[code], unit.concordance, grade, _ACTION_VERDICTS[grade], reason)
            )
    return sorted(verdicts, key=lambda each: -each.concordance)


def _reason(unit: UnitScore) -> str:
    """The main way in which an active unit's two curves differ."""
    ratio, timing = unit.amplitude_ratio or 0, _grade(unit.r or 0)
    if ratio < 1 / _NOTABLE_RATIO:
        return f"{ratio:.0%} of the driver's movement"
    if ratio > _NOTABLE_RATIO:
        return f"{ratio:.1f} times the driver's movement"
    if timing and unit.lag_seconds and abs(unit.lag_seconds) > _NOTABLE_LAG_SECONDS:
        return f"{abs(unit.lag_seconds):.2f} s {'late' if unit.lag_seconds > 0 else 'early'}"
    return "not always at the driver's moments" if timing else "in time, but at another level"


def actions(report: Report) -> list[str]:
    """Return a line for each grade that some action has, which names those actions."""
    named: dict[str, list[str]] = {}
    for each in action_verdicts(report):
        named.setdefault(each.verdict, []).append(each.action.lower())
    return [f"{words}: {', '.join(names)}." for words, names in named.items()]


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
    if (seconds := matched.measured.sum() * matched.driver.frame_seconds) < _SURE_SECONDS:
        notes.append(
            f"Only {seconds:.1f} s were compared, which is too short to be sure. Use {_SURE_SECONDS} s or more."
        )
    return notes
