"""The 17 action units that OpenFace gives intensities for, in its order."""

from dataclasses import dataclass

MOST_INTENSITY = 5.0


@dataclass(frozen=True)
class ActionUnit:
    """One FACS action unit, such as AU12."""

    code: str
    name: str
    weak: bool = False  # for the shipped estimator, by the figures and the rule in docs/action-units.md

    @property
    def column(self) -> str:
        """The name of its intensity column in OpenFace's CSV files."""
        return f"{self.code}_r"


UNITS = (
    ActionUnit("AU01", "Inner brow raiser", weak=True),
    ActionUnit("AU02", "Outer brow raiser", weak=True),
    ActionUnit("AU04", "Brow lowerer", weak=True),
    ActionUnit("AU05", "Upper lid raiser", weak=True),
    ActionUnit("AU06", "Cheek raiser"),
    ActionUnit("AU07", "Lid tightener", weak=True),
    ActionUnit("AU09", "Nose wrinkler", weak=True),
    ActionUnit("AU10", "Upper lip raiser"),
    ActionUnit("AU12", "Lip corner puller (smile)"),
    ActionUnit("AU14", "Dimpler"),
    ActionUnit("AU15", "Lip corner depressor", weak=True),
    ActionUnit("AU17", "Chin raiser", weak=True),
    ActionUnit("AU20", "Lip stretcher", weak=True),
    ActionUnit("AU23", "Lip tightener"),
    ActionUnit("AU25", "Lips part"),
    ActionUnit("AU26", "Jaw drop"),
    ActionUnit("AU45", "Blink"),
)
CODES = tuple(unit.code for unit in UNITS)
CORE_CODES = ("AU01", "AU02", "AU04", "AU06", "AU12", "AU25", "AU26", "AU45")  # the estimator is judged on these
# py-feat has no blink. Its AU43, eyes closed, is what a blink is in a single frame.
PY_FEAT_COLUMNS = tuple("AU43" if code == "AU45" else code for code in CODES)
