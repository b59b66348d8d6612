"""What a query returns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.scene.finding import Finding
from langsplat_st.scene.instances import Instance


@dataclass(frozen=True, eq=False)
class ViewAnswer:
    name: str
    peak: tuple[int, int]  # (x, y) in the original photo's pixels
    level: int  # 1 subpart, 2 part or 3 whole
    camera: Camera  # of the heatmap
    heatmap: Tensor  # [H,W] in [0, 1]
    heatmap_peak: tuple[int, int]  # differs from `peak` if the heatmap is reduced or the lens distorts


@dataclass(frozen=True, eq=False)
class Answer:
    """If the thing is not found, the peak and the one instance are only the best guess."""

    finding: Finding
    view: ViewAnswer

    @property
    def found(self) -> bool:
        return self.finding.found

    @property
    def score(self) -> float:
        return self.finding.score

    @property
    def instances(self) -> list[Instance]:
        return self.finding.instances()

    def as_json(self) -> dict[str, Any]:
        guess = {"guess": not self.found}
        return {
            "found": self.found,
            "score": self.score,
            "view": {"name": self.view.name, "peak": list(self.view.peak), "level": self.view.level} | guess,
            "instances": [instance.as_json() | guess for instance in self.instances],
        }

    def summary(self) -> str:
        where = f"at ({self.view.peak[0]}, {self.view.peak[1]}) in view {self.view.name}, with score {self.score:.2f}."
        if not self.found:
            return f"Not found. The best guess is {where}"
        lines = [f"Found. The best match is {where}"]
        for rank, instance in enumerate(self.instances, 1):
            centre = ", ".join(f"{value:.3g}" for value in instance.center.tolist())
            lines.append(
                f"{rank:2}. score {instance.score:.2f}, at ({centre}), {len(instance.gaussians):,} Gaussians"
            )
        return "\n".join(lines)
