"""Stops a run that is learning nothing, before it wastes its time and writes a useless file."""

from collections.abc import Sequence

import torch

from langsplat_st.capture.photos import Picture
from langsplat_st.geometry import Splats
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.errors import InputError
from langsplat_st.training.losses import psnr
from langsplat_st.training.scoring import quality

_VIEWS = 6
_FIRST_STEP, _USUAL_STEP = (
    30,
    300,
)  # a run is judged at the latter, or at its end if that is no earlier than the former
_LEAST_GAIN = 1.0  # dB


class LearningCheck:
    def __init__(self, start: Splats, pictures: Sequence[Picture], steps: int, device: torch.device) -> None:
        self._pictures, self._start, self._device = pictures[:: -(-len(pictures) // _VIEWS)], start, device
        self.step = max(_FIRST_STEP, min(_USUAL_STEP, steps))

    def require_progress(self, splats: Splats) -> None:
        """Raises InputError if the splats have hardly improved, and fit the photos no better than one flat colour."""
        before, now = (
            quality(Renderer(s, self._device), self._pictures, None).psnr for s in (self._start, splats)
        )
        photos = [picture.pixels / 255 for picture in self._pictures]
        flat = sum(float(psnr(photo.mean((0, 1)).expand_as(photo), photo)) for photo in photos) / len(photos)
        if not (now >= flat or now >= before + _LEAST_GAIN):
            raise InputError(
                f"Training is not learning: after {self.step} steps its PSNR is {now:.1f} dB, from {before:.1f} at the "
                "start. The poses probably do not fit the photos, or the point cloud is in other coordinates than the "
                "poses. Nothing was written."
            )
