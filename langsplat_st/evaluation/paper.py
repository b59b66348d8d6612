"""The comparison of methods as a paper wants it: one table in Markdown and LaTeX, and a vector figure."""

import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from langsplat_st.evaluation.summary import Overall, titles
from langsplat_st.support.markdown import literal, markdown_table

_HEADER = ["Method", "Accuracy (%)", "mIoU (%)", "Heatmaps (ms)", "PSNR against sorted (dB)", "Colour (ms)"]
_LATEX_WORDS = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}
_MARKERS: dict[int | str | None, str] = {"sorted": "s", None: "^"}


def _figures(mean: Overall) -> list[str]:
    miou = None if mean.miou is None else 100 * mean.miou
    values = [100 * mean.accuracy, miou, mean.heatmap_ms, mean.psnr, mean.color_ms]
    return ["-" if value is None else f"{value:.1f}" for value in values]


def markdown(means: Sequence[Overall]) -> str:
    return markdown_table(
        _HEADER, ([literal(title), *_figures(mean)] for title, mean in zip(titles(means), means, strict=True))
    )


def latex(means: Sequence[Overall]) -> str:
    """A tabular, for the booktabs package."""
    rows = [_HEADER, *([title, *_figures(mean)] for title, mean in zip(titles(means), means, strict=True))]
    # The braces keep a name that starts with "[" or "*" from being read as an option of the line before.
    header, *lines = ("{}" + " & ".join(map(_latex_literal, row)) + r" \\" for row in rows)
    table = [
        r"\begin{tabular}{lrrrrr}",
        r"\toprule",
        header,
        r"\midrule",
        *lines,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(table) + "\n"


def _latex_literal(text: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        return f"\\text{_LATEX_WORDS[found[0]]}{{}}" if found[0] in _LATEX_WORDS else f"\\{found[0]}"

    return re.sub(r"[\\~^<>|&%$#_{}]", escaped, " ".join(text.split()))


def plot(means: Sequence[Overall], path: Path) -> None:
    """Writes a PDF of accuracy, mIoU and PSNR against time. Sorted has no PSNR, so there it is a line at its time."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    accuracy, miou, psnr = panels = figure.subplots(1, 3)
    marks = []
    for index, mean in enumerate(means):
        marker, color = "D" if mean.resolve else _MARKERS.get(mean.spp, "o"), f"C{index}"
        reach = [[100 * abs(end - mean.accuracy)] for end in mean.interval]
        marks.append(
            accuracy.errorbar(mean.heatmap_ms, 100 * mean.accuracy, reach, fmt=marker, color=color, capsize=3)
        )
        if mean.miou is not None:
            miou.plot(mean.heatmap_ms, 100 * mean.miou, marker, color=color)
        if mean.color_ms is not None and mean.psnr is not None:
            psnr.plot(mean.color_ms, mean.psnr, marker, color=color)
        elif mean.color_ms is not None:
            psnr.axvline(mean.color_ms, color=color, linestyle="--")
    accuracy.set(xlabel=_HEADER[3], ylabel="Accuracy (%), 95% interval", ylim=(0, 102))
    miou.set(xlabel=_HEADER[3], ylabel=_HEADER[2], ylim=(0, 102))
    psnr.set(xlabel=_HEADER[5], ylabel=_HEADER[4])
    for panel in panels:
        panel.set_xlim(0, 1.05 * panel.get_xlim()[1])
        panel.grid(alpha=0.3)
        panel.set_visible(panel.has_data())
    legend = figure.legend(
        marks, ["name"] * len(marks), loc="outside lower center", ncols=min(len(marks), 5), frameon=False
    )
    for text, title in zip(legend.get_texts(), titles(means), strict=True):
        text.set(text=title, parse_math=False)
    with rc_context({"pdf.fonttype": 42}):  # publishers refuse the Type 3 fonts that are the default
        figure.savefig(path, format="pdf")
