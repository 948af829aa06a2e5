"""Figure 8 of Make a Face: eight units, each with the driver and the result against time."""

import io

from matplotlib.figure import Figure

from animator.analysis.consistency import Report
from animator.face.action_units import CODES

_DRIVER_COLOUR, _RESULT_COLOUR = "#1f6fc4", "#d95f02"
_ROWS, _COLUMNS = 2, 4


def draw_figure(report: Report, file_format: str) -> bytes:
    """Return a picture file's bytes that plot the eight units that move most in the driver."""
    matched = report.matched
    widest = sorted(CODES, key=lambda code: -report.units[code].driver_range)[: _ROWS * _COLUMNS]
    figure = Figure(figsize=(13, 5.4), dpi=150, layout="constrained")
    panels = figure.subplots(_ROWS, _COLUMNS, sharex=True, sharey=True, squeeze=False)
    for code, panel in zip(sorted(widest), panels.flat, strict=True):
        score, curve = report.units[code], matched.result_intensities[:, CODES.index(code)]
        panel.plot(matched.driver.times, matched.driver[code], color=_DRIVER_COLOUR, linewidth=1.3, label="Driver")
        panel.plot(matched.driver.times, curve, color=_RESULT_COLOUR, linewidth=1.3, dashes=(3, 1), label="Result")
        figures = f"r {score.r:z.2f}, concordance {score.concordance:z.2f}" if score.active else "inactive"
        panel.set_title(f"{code} {score.name}\n{figures}{' (weak unit)' * score.weak}", fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0)
    figure.supxlabel("Time (s)", fontsize=10)
    figure.supylabel("Intensity (0 to 5)", fontsize=10)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format=file_format)
    return content.getvalue()
