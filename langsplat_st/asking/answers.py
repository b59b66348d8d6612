"""What a query returns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from langsplat_st.asking.finding import Finding
from langsplat_st.geometry import Camera
from langsplat_st.support.lengths import length_text
from langsplat_st.things.thing import Thing


@dataclass(frozen=True, eq=False)
class ViewAnswer:
    """Where a query's best match is in one view.

    Attributes:
        name: The view's key in `Scene.cameras`.
        peak: The best matching pixel (x, y), in the original photo's pixels.
        level: The level whose map matches best: 1 (subpart), 2 (part) or 3 (whole).
        camera: The camera that `heatmap` was rendered with.
        heatmap: The relevancy [H,W] at that level, in [0, 1].
        heatmap_peak: The peak (x, y) in the heatmap's pixels. It differs from `peak` if the heatmap is smaller than the
            photo or the lens has distortion.
        in_view: Whether the view shows any of the instances. If not, the peak is only the best that it does show.
    """

    name: str
    peak: tuple[int, int]
    level: int
    camera: Camera
    heatmap: Tensor
    heatmap_peak: tuple[int, int]
    in_view: bool

    @property
    def ring(self) -> tuple[int, int] | None:
        """`heatmap_peak`, if there is anything to mark."""
        return self.heatmap_peak if self.in_view else None


@dataclass(frozen=True, eq=False)
class Answer:
    """The result of `Scene.query`. If `found` is False, the peak and the single instance are only a best guess.

    Attributes:
        finding: The result in 3D, as `Scene.find` returns it.
        view: The result in one view.
    """

    finding: Finding
    view: ViewAnswer

    @property
    def found(self) -> bool:
        """Whether the scene contains what the text describes: True if `score` is at least 0.5."""
        return self.finding.found

    @property
    def score(self) -> float:
        """How well the text matches the scene, from 0 to 1. Scores of different queries can be compared."""
        return self.finding.score

    @property
    def instances(self) -> list[Thing]:
        """The separate objects that match, best first, as `Finding.instances` returns them by default."""
        return self.finding.instances()

    def as_json(self) -> dict[str, Any]:
        """The answer as JSON-ready values, with the keys `found`, `score`, `view` and `instances`."""
        guess = {"guess": not self.found}
        return {
            "found": self.found,
            "score": self.score,
            **({"reason": self.finding.reason} if self.finding.reason else {}),
            **({"understood": self.finding.understood} if self.finding.understood else {}),
            "view": {"name": self.view.name, "peak": list(self.view.peak), "level": self.view.level}
            | {"guess": not (self.found and self.view.in_view)},
            "instances": [instance.as_json() | guess for instance in self.instances],
        }

    def summary(self) -> str:
        """The answer as text: a sentence, followed by a line for each instance if the query was found."""
        where = f"at ({self.view.peak[0]}, {self.view.peak[1]}) in view {self.view.name}, with score {self.score:.2f}."
        notes = list(filter(None, [self.finding.understood, self.finding.reason]))
        if not self.found:
            return " ".join(["Not found.", *([f"The best guess is {where}"] if self.score else []), *notes])
        unseen = f"Found, with score {self.score:.2f}, but view {self.view.name} does not show it."
        lines = [" ".join([f"Found. The best match is {where}" if self.view.in_view else unseen, *notes])]
        for rank, instance in enumerate(self.instances, 1):
            extent = float((instance.box[1] - instance.box[0]).max())
            centre = ", ".join(length_text(value, extent, digits=3) for value in instance.center.tolist())
            lines.append(
                f"{rank:2}. score {instance.score:.2f}, at ({centre}), {len(instance.gaussians):,} Gaussians"
                + (f", id {instance.id}" if instance.id else "")
            )
        return "\n".join(lines)
