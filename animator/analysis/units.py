"""The 17 action units that OpenFace gives intensities for, in its order."""

from dataclasses import dataclass

MOST_INTENSITY = 5.0


@dataclass(frozen=True)
class Unit:
    code: str
    name: str
    weak: bool = False  # for the shipped estimator, by the figures and the rule in docs/action-units.md

    @property
    def column(self) -> str:
        return f"{self.code}_r"


UNITS = (
    Unit("AU01", "Inner brow raiser", weak=True),
    Unit("AU02", "Outer brow raiser", weak=True),
    Unit("AU04", "Brow lowerer", weak=True),
    Unit("AU05", "Upper lid raiser", weak=True),
    Unit("AU06", "Cheek raiser"),
    Unit("AU07", "Lid tightener", weak=True),
    Unit("AU09", "Nose wrinkler", weak=True),
    Unit("AU10", "Upper lip raiser"),
    Unit("AU12", "Lip corner puller (smile)"),
    Unit("AU14", "Dimpler"),
    Unit("AU15", "Lip corner depressor", weak=True),
    Unit("AU17", "Chin raiser", weak=True),
    Unit("AU20", "Lip stretcher", weak=True),
    Unit("AU23", "Lip tightener"),
    Unit("AU25", "Lips part"),
    Unit("AU26", "Jaw drop"),
    Unit("AU45", "Blink"),
)
CODES = tuple(unit.code for unit in UNITS)
CORE_CODES = ("AU01", "AU02", "AU04", "AU06", "AU12", "AU25", "AU26", "AU45")  # the estimator is judged on these
# py-feat has no blink. Its AU43, eyes closed, is what a blink is in a single frame.
PY_FEAT_COLUMNS = tuple("AU43" if code == "AU45" else code for code in CODES)
