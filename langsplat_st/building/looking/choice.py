"""Chooses the next shots, so that each likely thing is seen clearly from every side that can be seen.

A *need* is one of a segment's four sides, or a Gaussian that no shot has shown. A shot meets each need to some degree,
and the shots are picked greedily, as the first views were. So one shot serves all the things that it shows.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np
import torch
from scipy import sparse
from scipy.spatial.distance import cdist
from torch import Tensor

from langsplat_st.building.looking.estimate import Estimate
from langsplat_st.building.looking.shots import CLOSE_UP_SCALE, ZOOM, Album, Shot
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import bearing, level_frame
from langsplat_st.views.choice import cover
from langsplat_st.views.coverage import sharpness

_TRIAL_SIDE, _TRIAL_CLOSE_UP_SIDE = 128, 64  # of the id buffers with which shots are tried
_CLEAR = 128  # pixels across, in what SAM sees, at which a thing is seen as well as it needs to be
_LEFT = 0.4  # of a need, after a shot that meets it in full. SAM misses things, so a second one still helps.
_LEAST_GAIN = 0.05  # of the mean worth that the shots so far have had to cover
_STARTS = (0.0, 0.25, 0.5)  # of windows, as fractions of a view's width and height
_ENLARGED = 1.5  # SAM finds more small things in a photo that is enlarged up to this many times
_FARTHEST = 1.5  # a close-up's distance, over that of the first views
_TRIED_CLOSE_UPS = 6  # for each shot that is wanted
_UNKNOWN_SIDE = 1.5  # in radii: how far the back of a thing may reach, if only its front is known
_CLEARED = 0.15  # in radii: what is this far in front of a close-up's subject is not drawn
_TILT, _DEGREES, _FRAMING = (
    25,
    50,
    1.15,
)  # of a close-up. The last is half its width, in radii of its subject.


class ShotChoice:
    def __init__(self, album: Album, up: Tensor, size: int) -> None:
        """`size` is the longer side that SAM sees."""
        self._album, self._frame, self._size = album, level_frame(up), size
        self._means = album.renderer.splats.means.numpy()
        self._sides = torch.stack([bearing(self._frame, turn, 0) for turn in (0, 90, 180, 270)]).numpy()
        self._trials: dict[str, np.ndarray] = {}

    def trial(self, shot: Shot) -> np.ndarray:
        """A small id buffer [h,w] of a shot."""
        if shot.name not in self._trials:
            camera = shot.camera.reduced(_TRIAL_CLOSE_UP_SIDE if shot.is_close_up else _TRIAL_SIDE)
            self._trials[shot.name] = shot.renderer.ids(camera, 1, seed=0)[0].cpu().numpy()
        return self._trials[shot.name]

    def pixels(self, buffers: Sequence[np.ndarray]) -> sparse.csr_array:
        """[V,N]: the pixels that each Gaussian would win, if each id buffer were enlarged to the size that SAM sees."""
        ids = [buffer[buffer >= 0] for buffer in buffers]
        weights = np.repeat(
            [(self._size / max(buffer.shape)) ** 2 for buffer in buffers], list(map(len, ids))
        )
        ends = np.cumsum([0, *map(len, ids)], dtype=np.int32)
        pixels = sparse.csr_array(
            (weights.astype(np.float32), np.concatenate(ids), ends), (len(ids), len(self._means))
        )
        pixels.sum_duplicates()
        return pixels

    def next_shots(self, estimate: Estimate, taken: Sequence[Shot], count: int) -> list[Shot]:
        """Up to `count` new shots, the most useful first."""
        centres, radii = estimate.sets.spread(self._means)
        needs = np.repeat(estimate.worth, len(self._sides))
        least = _LEAST_GAIN * needs.sum() / len(taken)
        for shot, areas in zip(taken, estimate.areas, strict=True):
            needs *= 1 - (1 - _LEFT) * self._met(shot, centres, areas).toarray()[0]

        names = {shot.name for shot in taken}
        spares = [shot for shot in self._album.spares if shot.name not in names]
        wholes = [shot for shot in taken if shot.name == shot.view]
        spares = spares if len(wholes) < self._album.most_views else []
        # Splats that were trained on a few photos are a blur from anywhere else, so a capture gets no close-ups.
        trials = _TRIED_CLOSE_UPS * count
        close_ups = (
            self._close_ups(estimate, taken, needs, centres, radii, trials) if self._album.is_rendered else []
        )
        tried = [*spares, *(shot for shot in close_ups if shot.name not in names)]
        met = [self._met(s, centres, estimate.shown(self.pixels([self.trial(s)]))[0]) for s in tried]
        for whole in filter(self._has_more_detail, wholes):
            for shot, areas, inside in self._windows(estimate, whole):
                if shot.name not in names:
                    tried.append(shot)
                    met.append(self._met(shot, centres, areas, inside**2))
        if not tried:
            return []

        coverage = sparse.vstack(met, format="csr")
        if spares:
            unseen, weights = self._unseen(estimate, spares)
            unseen.resize(len(tried), len(weights))
            coverage, needs = (
                sparse.hstack([coverage, unseen], format="csr"),
                np.concatenate([needs, weights]),
            )
        chosen = cover(coverage, needs, count, 1, _LEFT, least)
        too_many = [index for index in chosen if index < len(spares)][self._album.most_views - len(wholes) :]
        return [tried[index] for index in chosen if index not in too_many]

    def _met(
        self, shot: Shot, centres: np.ndarray, areas: np.ndarray, fractions: np.ndarray | float = 1.0
    ) -> sparse.csr_array:
        """[1,4 S]: how well a shot shows each side of each segment, from 0 to 1."""
        facing = ((shot.camera.position.numpy() - centres) @ self._sides.T).clip(min=0) ** 2
        clarity = (np.sqrt(areas) / _CLEAR).clip(max=1) * fractions
        if shot.is_close_up:
            clarity *= min(1, self._sharpness(shot) / self._usual_sharpness) ** 2
        return sparse.csr_array(((clarity / facing.sum(1).clip(min=1e-30))[:, None] * facing).reshape(1, -1))

    def _sharpness(self, shot: Shot) -> float:
        ids = self.trial(shot)
        return sharpness(self._album.renderer.splats, shot.camera, torch.from_numpy(ids[ids >= 0]))

    @cached_property
    def _usual_sharpness(self) -> float:
        return max(float(np.median([self._sharpness(shot) for shot in self._album.first])), 1e-9)

    def _has_more_detail(self, whole: Shot) -> bool:
        """Whether SAM would see more in a window. It gains nothing from a small photo that it enlarges already."""
        return (
            self._album.is_rendered or max(whole.camera.width, whole.camera.height) * _ENLARGED > self._size
        )

    def _windows(self, estimate: Estimate, whole: Shot) -> list[tuple[Shot, np.ndarray, np.ndarray]]:
        """Each window of a view, each segment's area in it, and the fraction of the segment that it holds."""
        ids, starts = self.trial(whole), list(product(_STARTS, repeat=2))
        height, width = ids.shape
        parts = [
            ids[int(y * height) :, int(x * width) :][: -(-height // ZOOM), : -(-width // ZOOM)]
            for x, y in starts
        ]
        whole_areas, *areas = estimate.shown(self.pixels([ids, *parts]))
        return [
            (
                self._album.window(whole, x, y, self._size),
                own,
                (own / ZOOM**2 / whole_areas.clip(min=1)).clip(max=1),
            )
            for (x, y), own in zip(starts, areas, strict=True)
        ]

    def _unseen(self, estimate: Estimate, spares: Sequence[Shot]) -> tuple[sparse.csr_array, np.ndarray]:
        """Which of the spare views show each Gaussian that is new and not plain, and what showing it is worth."""
        pixels = self.pixels([self.trial(shot) for shot in spares])
        most = pixels.max(axis=0).toarray().ravel()
        rows = np.flatnonzero((most > estimate.seen) & ~estimate.is_plain)
        worth = len(self._sides) * np.quantile(estimate.worth, 0.9) / _CLEAR**2
        return pixels[:, rows].multiply(1 / most[None, rows]).tocsr(), worth * (most - estimate.seen)[rows]

    def _close_ups(
        self,
        estimate: Estimate,
        taken: Sequence[Shot],
        needs: np.ndarray,
        centres: np.ndarray,
        radii: np.ndarray,
        count: int,
    ) -> list[Shot]:
        """Shots of the sides that are needed most, with whatever stands in front of the segment cut away."""
        shots, side = [], round(CLOSE_UP_SCALE * self._size)
        distances = _FRAMING * radii / math.tan(math.radians(_DEGREES / 2))
        # What is too large to be framed from about where it was seen, or was seen only from afar, is the background.
        nearest = cdist(centres, np.stack([shot.camera.position for shot in self._album.first]))
        nearest = np.where(estimate.areas[: nearest.shape[1]].T > 0, nearest, np.inf).min(1)
        is_near = (distances < _FARTHEST * nearest) & (nearest < _FARTHEST * np.median(nearest))
        for need in np.argsort(-needs * is_near.repeat(len(self._sides)), kind="stable")[:count].tolist():
            segment, turn = divmod(need, len(self._sides))
            direction = bearing(self._frame, 360 * turn / len(self._sides), _TILT)
            distance = distances[segment]
            depths = (self._means[estimate.sets.rows[segment]] - centres[segment]) @ direction.numpy()
            front = max(np.quantile(depths, 0.99), _UNKNOWN_SIDE * radii[segment])
            near_plane = float(distance - front - _CLEARED * radii[segment])
            if near_plane > self._album.renderer.near_plane:
                eye = torch.from_numpy(centres[segment]) + distance * direction
                camera = looking(eye, -direction, self._frame[2], side, side, _DEGREES)
                shots.append(
                    self._album.close_up(
                        taken[int(estimate.areas[:, segment].argmax())].view, camera, near_plane
                    )
                )
        return shots
