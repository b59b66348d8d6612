"""Segments the first views, and then looks again where the 3D estimate is unsure, until it stops changing.

All the jobs of a round are decided before any of them runs. So a cluster gives the same result as one process, and a
build that was killed asks the same questions again, and finds their answers in the cache.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from langsplat_st.building.features import Asking, ModelFeatures
from langsplat_st.building.lifting.counts import FREE, MaskCounts
from langsplat_st.building.lifting.joining import join
from langsplat_st.building.lifting.measuring import Segment, measure
from langsplat_st.building.looking.choice import ShotChoice
from langsplat_st.building.looking.estimate import Estimate
from langsplat_st.building.looking.shots import Album, Shot
from langsplat_st.building.settings import Settings
from langsplat_st.geometry import Camera, Splats
from langsplat_st.models.masks import Masks
from langsplat_st.support.progress import Progress, Tally
from langsplat_st.things.neighbours import SEEN_PIXELS, drawn, stand_ins
from langsplat_st.things.planes import find_planes
from langsplat_st.things.sets import SAME_IOU

_SETTLED = 0.02  # no more shots are taken once a round changes less than this fraction of the estimate
_PLAIN_SHARE = 0.8  # of the pixels around one, for it to count as plain
_LEAST_MERIT, _LEAST_AREA = 0.22, 150  # of a segment, for it to be outlined in a shot
# A segment is outlined in one more shot in each round, or in several while few shots have a mask that fits it.
_ENOUGH_VIEWS, _VIEWS_AT_ONCE = 5, 2
_LEAST_FIT = 0.55  # an outline with a lower IoU with its segment shows something else
_MOST_OUTLINES = 48  # in one shot and round


class Rounds:
    """After `run`, `shots` are the views of `counts`."""

    def __init__(
        self, album: Album, splats: Splats, features: ModelFeatures, settings: Settings, progress: Progress
    ) -> None:
        """`splats` must know their up direction."""
        self._album, self._splats, self._features, self._settings = album, splats, features, settings
        self._progress, self._choice = (
            progress,
            ShotChoice(album, torch.tensor(splats.up), settings.segmenter.size),
        )
        self._asked = set[tuple[int, int]]()  # the shot and the source of each outline that was asked for
        self.shots = list[Shot]()
        self._mask_counts = list[int]()  # for each shot, including the outlines that were refused

        pixels = self._choice.pixels([self._choice.trial(shot) for shot in album.first]).sum(axis=0)
        eyes = torch.stack([shot.camera.position for shot in album.first]).numpy()
        self.is_plain = np.zeros(len(splats), bool)
        for plane in find_planes(splats, (pixels + 1e-3) * drawn(splats), eyes):
            self.is_plain[plane.gaussians] |= plane.is_sure

    def run(self) -> list[Segment]:
        looking, shots, earlier = self._settings.looking, self._album.first, None
        self.counts = self._surveyed(shots, "Segmenting")
        donors = np.arange(len(self._splats), dtype=np.int32)
        for unseen, known in stand_ins(self._splats, self.counts.in_views.sum(axis=0) >= SEEN_PIXELS):
            donors[unseen] = known
        count = looking.further_views(len(shots))
        for turn in range(1 + looking.rounds):
            groups = join(self.counts)
            if not (segments := measure(self.counts, groups)):
                return []
            estimate = Estimate(self.counts, segments, self.is_plain, donors)
            self.counts = MaskCounts.joined(
                [self.counts, *self._outlined(estimate, f"Outlining, round {turn + 1}")]
            )
            if turn == looking.rounds or (earlier and estimate.change_since(earlier) < _SETTLED):
                break
            if not (shots := self._choice.next_shots(estimate, self.shots, count)):
                break
            earlier = estimate
            self.counts = MaskCounts.joined(
                [self.counts, self._surveyed(shots, f"Looking again, round {turn + 1}")]
            )
        return measure(self.counts, groups)

    def _surveyed(self, shots: Sequence[Shot], stage: str) -> MaskCounts:
        """Takes the shots, and prompts SAM with points in each."""
        first = len(self.shots)
        self.shots += shots
        askings = (Asking(shot.name, shot.load(), self._plain_in(shot), shot.scale) for shot in shots)
        found = self._features.asked(askings, Tally(self._progress, stage, len(shots), "views"))
        parts = [self._counted(index, *answer) for index, answer in enumerate(found, first)]
        self._mask_counts += [len(part.view) for part in parts]
        return MaskCounts.joined(parts)

    def _counted(self, index: int, camera: Camera, masks: Masks) -> MaskCounts:
        return MaskCounts.seen(self.shots[index].renderer, index, camera, masks, self._settings.lifting.spp)

    def _plain_in(self, shot: Shot) -> Tensor:
        """[h,w]: where a shot shows only a floor, a wall, a ceiling, or nothing."""
        is_plain = torch.from_numpy(np.append(self.is_plain, True)[self._choice.trial(shot)])
        return avg_pool2d(is_plain[None].float(), 5, 1, 2, count_include_pad=False)[0] > _PLAIN_SHARE

    def _outlined(self, estimate: Estimate, stage: str) -> Iterator[MaskCounts]:
        """Prompts SAM with the boxes of known segments, in the shots that show them and have no mask for them."""
        counts, wanted, asked = self.counts, self._wanted(estimate), []
        sources = np.array([s.masks[counts.source[s.masks] == FREE].min() for s in estimate.segments])
        tally = Tally(self._progress, stage, len(wanted), "views")

        def askings() -> Iterator[Asking]:
            for index, segments in wanted.items():
                shot = self.shots[index]
                roughs = estimate.roughs(shot, segments)
                self._asked |= {(index, source) for source in sources[segments].tolist()}
                if (is_shown := roughs.flatten(1).any(1)).any():
                    asked.append((index, segments[is_shown.numpy()]))
                    yield Asking(shot.name, shot.load(), roughs[is_shown], shot.scale)
                else:
                    tally.add(1)

        for turn, answer in enumerate(self._features.asked(askings(), tally, outlines=True)):
            index, own = asked[turn]
            new = self._counted(index, *answer)
            both = estimate.shown(new.in_masks)[np.arange(len(own)), own]
            either = estimate.shown(new.in_views)[0, own] + new.in_masks.sum(axis=1) - both
            new = replace(new, source=sources[own], place=new.place + self._mask_counts[index])
            self._mask_counts[index] += len(own)
            yield new.picked(np.flatnonzero(both > _LEAST_FIT * either)).without_views()

    def _wanted(self, estimate: Estimate) -> dict[int, np.ndarray]:
        """For each shot, the segments to outline in it."""
        fits = np.stack([segment.fits for segment in estimate.segments], axis=1)
        is_open = (fits < SAME_IOU) & (estimate.areas > _LEAST_AREA) & (estimate.merits > _LEAST_MERIT)
        owners = np.full(len(self.counts.view), -1)
        for index, segment in enumerate(estimate.segments):
            owners[segment.masks] = index
        for shot, source in self._asked:
            is_open[shot, owners[source]] &= owners[source] < 0
        # The shots that show a segment largest come first.
        ranks = np.argsort(-estimate.areas * is_open, axis=0, kind="stable").argsort(axis=0)
        is_open &= ranks < (_ENOUGH_VIEWS - (fits >= SAME_IOU).sum(0)).clip(1, _VIEWS_AT_ONCE)
        order = np.argsort(-estimate.worth, kind="stable")
        return {index: order[row[order]][:_MOST_OUTLINES] for index, row in enumerate(is_open) if row.any()}
