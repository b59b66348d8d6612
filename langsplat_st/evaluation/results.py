"""What an evaluation found, and the folder that logs it."""

import json
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from langsplat_st.evaluation import figures, paper, protocol, tables
from langsplat_st.evaluation.run import EvaluationSettings, Record
from langsplat_st.evaluation.summary import Overall, Row
from langsplat_st.support.markdown import literal, markdown_table
from langsplat_st.support.run_folders import run_files

_PACKAGES = (
    "langsplat-st",
    "torch",
    "numpy",
    "gsplat",
    "open-clip-torch",
    "transformers",
    "segment-anything",
)


@dataclass(frozen=True)
class Results:
    """The scores of an evaluation, as `ls.evaluate` returns them.

    Attributes:
        rows: An entry for each scene and method, with `scene`, `method`, `spp`, `resolve`, `hits`, `queries`, `miou`,
            `psnr` and more. Hits and mIoU are means over the seeds.
        overall: An entry for each method over all the scenes, with `accuracy`, `hits`, `queries`, `miou` and more.
            `accuracy` is the unweighted mean over the scenes, from 0 to 1. Two fields of one scene are never
            pooled: each method then has its own entries, whose `scenes` names its fields.
        scenes: By name: how each scene was built, the `capture` that it shows, and the `miou` and `accuracy` of its
            `selection` in 3D.
        settings: The `spps`, `seeds`, `blend_first`, `resolve` and `functions` that were used.
        started: When the evaluation began, in ISO 8601 with the local UTC offset.
        hardware: A description of the machine that started the evaluation.
        folder: Where the log, tables and pictures were written, or None if they were not.
    """

    rows: list[Row]
    overall: list[Overall]
    scenes: dict[str, dict[str, Any]]
    settings: EvaluationSettings
    started: str
    hardware: dict[str, Any]
    folder: Path | None

    @property
    def table(self) -> str:
        """The scores and the times, as Markdown."""
        used = [literal(name) for name, about in self.scenes.items() if about["labelled_views_used"]]
        note = (
            f"Labelled views were used to build: {', '.join(used)}."
            if used
            else "No field is known to be built from a labelled view."
        )
        selected = [
            [literal(name), *(f"{100 * about['selection'][key]:.1f}" for key in ("miou", "accuracy"))]
            for name, about in self.scenes.items()
            if about["selection"]
        ]
        in_3d = (
            markdown_table(["Selection in 3D", "mIoU", "Accuracy at IoU 0.25"], selected) + "\n"
            if selected
            else ""
        )
        captures = {name: about["capture"] for name, about in self.scenes.items()}
        return f"{tables.markdown(self.rows, self.overall, captures)}\n{in_3d}{note}\n"

    @property
    def comparison(self) -> str:
        """Each method's accuracy, mIoU, PSNR and times, as one Markdown table."""
        return paper.markdown(self.overall)

    @property
    def latex(self) -> str:
        """`comparison` as a LaTeX tabular, for the booktabs package."""
        return paper.latex(self.overall)

    def as_json(self) -> dict[str, Any]:
        """The results, settings, package versions and hardware as JSON-ready values: the contents of results.json."""
        return {
            "results": [asdict(row) for row in self.rows],
            "overall": [asdict(mean) for mean in self.overall],
            "started": self.started,
            "settings": {
                "spp": [spp or "sorted" for spp in self.settings.spps],
                "seeds": self.settings.seeds,
                "blend_first": self.settings.blend_first,
                "resolve": self.settings.resolve,
                "methods": list(self.settings.functions),
                "window": protocol.WINDOW,
                "threshold": protocol.THRESHOLD,
            },
            "scenes": self.scenes,
            "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
            "hardware": self.hardware,
        }


def write_log(folder: Path, results: Results, records: Mapping[str, Record]) -> None:
    with run_files() as batch:
        batch.write(folder / "results.json", json.dumps(results.as_json(), indent=1))
        batch.write(folder / "table.md", results.table)
        batch.write(folder / "comparison.md", results.comparison)
        batch.write(folder / "comparison.tex", results.latex)
        with batch.file(folder / "comparison.pdf") as partial:
            paper.plot(results.overall, partial)
        with batch.file(folder / "queries.csv") as partial:
            tables.write_csv(partial, records)
        with batch.file(folder / "accuracy_against_time.png") as partial:
            figures.plot_accuracy_against_time(results.overall, partial)
