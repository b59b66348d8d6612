"""A run's pictures: one for each query, and accuracy against time."""

import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from torch import Tensor

from langsplat_st.asking.finding import stretched
from langsplat_st.capture.labels import Truth
from langsplat_st.evaluation.run import Trial
from langsplat_st.evaluation.summary import Overall, titles
from langsplat_st.geometry import Camera
from langsplat_st.render import pictures
from langsplat_st.scene import Scene

_PANEL_SIDE = 480


def file_safe(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text).strip("_")[:40]


class QueryPictures:
    """For each query, a strip of its heatmaps with a panel for each method. The true boxes are green."""

    def __init__(self, scene: Scene, methods: int) -> None:
        self._scene, self._methods = scene, methods
        self._panels: dict[tuple[str, str], list[Image.Image]] = {}
        self._color: tuple[str, Tensor] | None = None
        self.files: dict[str, bytes] = {}

    def add(self, trial: Trial, camera: Camera, truth: Truth, heat: Tensor) -> None:
        if self._color is None or self._color[0] != trial.view:
            planes = self._scene.color(camera).cpu().permute(2, 0, 1)
            self._color = trial.view, camera.as_photographed(planes).permute(1, 2, 0)
        contrast = stretched if isinstance(trial.way, str) else self._scene.find(trial.query, camera).contrast
        panel = pictures.heat_over(self._color[1], contrast(heat), trial.found.peak)
        for x0, y0, x1, y1 in truth.boxes:
            corners = [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]
            ImageDraw.Draw(panel).line(corners, fill="lime", width=max(1, camera.width // _PANEL_SIDE))
        panel.thumbnail((_PANEL_SIDE, _PANEL_SIDE))
        caption = " ".join(f"{trial.query}: {trial.way}, {'hit' if trial.found.hit else 'miss'}".split())
        ImageDraw.Draw(panel).text((5, 3), caption, font_size=15, stroke_width=2, stroke_fill="black")

        panels = self._panels.setdefault((trial.view, trial.query), [])
        panels.append(panel)
        if len(panels) == self._methods:
            strip = Image.new("RGB", (len(panels) * panel.width, panel.height))
            for i, each in enumerate(self._panels.pop((trial.view, trial.query))):
                strip.paste(each, (i * panel.width, 0))
            strip.save(png := BytesIO(), "PNG", compress_level=3)
            # Numbered, since two queries may differ only in what a file name cannot hold.
            name = f"{len(self.files) + 1:03}-{file_safe(trial.view)}-{file_safe(trial.query)}.png"
            self.files[name] = png.getvalue()


def plot_accuracy_against_time(means: Sequence[Overall], path: Path) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    bars = []
    for mean in means:
        reach = [
            [100 * max(0, mean.accuracy - mean.interval[0])],
            [100 * max(0, mean.interval[1] - mean.accuracy)],
        ]
        marker = "s" if mean.spp == "sorted" else "D" if mean.resolve else "o"
        bars.append(axes.errorbar(mean.heatmap_ms, 100 * mean.accuracy, reach, fmt=marker, capsize=4))
    axes.set(
        xlabel="ms a frame: projection, rasterization and decoding",
        ylabel="Accuracy, %, with its 95% interval",
    )
    axes.set(xlim=(0, None), ylim=(0, 102))
    axes.grid(alpha=0.3)
    # Names are set afterwards, since a legend drops one that starts with "_", and reads "$" as the start of a formula.
    legend = axes.legend(bars, ["name"] * len(bars), loc="lower left")
    for text, title in zip(legend.get_texts(), titles(means), strict=True):
        text.set(text=title, parse_math=False)
    figure.savefig(path, dpi=150)
