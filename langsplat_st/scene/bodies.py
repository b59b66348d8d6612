"""Turns segments into separate bodies in 3D: each in one piece, off the floor, and not a second copy of another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.scene.components import main_body
from langsplat_st.scene.supports import in_supports
from langsplat_st.views.visibility import SceneVisibility

_SLACK = 0.06  # of a box's diagonal: how far outside it a point may lie and still count as inside
_MOST_GROWTH = 2.5  # a match that is this many times as long as a better one is something around it
_SHARED = 0.08  # of a segment's Gaussians. The front and the back of a thing, found from opposite sides, share its top.
_NESTED, _PIECE = 0.5, 0.35  # fractions: of a body that is in another's box, and of that box's volume


@dataclass(frozen=True, eq=False)
class Body:
    gaussians: Tensor
    box: UprightBox
    points: Tensor  # a sample of the Gaussians' means

    @classmethod
    def of(cls, gaussians: Tensor, means: Tensor, up: Tensor) -> "Body":
        return cls(
            gaussians, UprightBox.around(means[gaussians], up), means[gaussians[:: len(gaussians) // 400 + 1]]
        )

    @property
    def diagonal(self) -> float:
        return float(self.box.size.norm())

    def share_inside(self, other: "Body") -> float:
        """The fraction of this body that is in the other's box."""
        return float(other.box.holds(self.points, _SLACK * other.diagonal).float().mean())

    def is_one_with(self, other: "Body", claimed: Tensor | None = None) -> bool:
        """Whether this match is one thing with a better one: one is in the other's box, or is a piece that touches it.

        Two things of a kind that touch, such as chairs, are of much the same size, and so stay apart.
        `claimed` are the Gaussians that this one had before others took theirs.
        """
        if self.diagonal > _MOST_GROWTH * other.diagonal:
            return False
        if claimed is not None and torch.isin(claimed, other.gaussians).float().mean() > _SHARED:
            return True
        if max(self.share_inside(other), other.share_inside(self)) > _NESTED:
            return True
        small, large = sorted([self, other], key=lambda body: float(body.box.size.prod()))
        return (
            bool(small.box.size.prod() < _PIECE * large.box.size.prod())
            and small.gap(large) < _SLACK * large.diagonal
        )

    def gap(self, other: "Body") -> float:
        """The distance between the two, ignoring a few strays."""
        return float(torch.cdist(self.points, other.points).amin(1).quantile(0.02))


def body_of(members: Tensor, visibility: SceneVisibility, up: Tensor) -> Body | None:
    """The body of the Gaussians `members`, without stray pieces or the floor and walls that its masks spilt onto."""
    splats = visibility.renderer.splats
    if not len(core := main_body(splats, members)):
        return None
    box = UprightBox.around(splats.means[core], up)
    radius = float(box.size.norm() / 2)
    if radius > 0:
        rows = visibility.seen_near(box.centre, 1.3 * radius)
        rows = torch.cat([core, rows[~torch.isin(rows, core)]])
        is_own = torch.arange(len(rows)) < len(core)
        is_support = in_supports(splats.means[rows], is_own, ~is_own, up, radius)[: len(core)]
        if is_support.any() and not is_support.all():
            core = main_body(splats, core[~is_support])
    return Body.of(core, splats.means, up)
