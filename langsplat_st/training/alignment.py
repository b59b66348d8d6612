"""Detects splats and cameras that are in different coordinate frames, by comparing renders with their photos.

The test does not measure render quality. It high-pass filters both images, and checks that their correlation peaks at
zero shift. So rough splats, a cut-out object and a different exposure all pass, while a misalignment of a few percent
of the image fails.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d, pad

from langsplat_st.capture.capture import Capture
from langsplat_st.capture.photos import Photo
from langsplat_st.formats.splat_files import load_splats
from langsplat_st.geometry import Splats
from langsplat_st.raster import rasterization
from langsplat_st.render.renderer import near_plane_for
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

_VIEWS = 7
_RENDER_SIDE = 640  # at lower resolutions, the rasterizer's blur would visibly inflate small Gaussians
_COMPARED_SIDES = (96, 192, 384)  # the larger sizes are for splats that cover little of the image
_MAX_SHIFT, _ALIGNED_SHIFT = (
    6,
    1,
)  # in pixels: the largest shift tried, and the largest that counts as aligned
_LEAST_PIXELS, _LEAST_CORRELATION = 100, 0.1


def aligned_splats(
    file: Path, splats: Splats, capture: Capture, views: Sequence[str], device: torch.device, may_turn: bool
) -> Splats:
    """Returns the splats of `file` relative to the capture's offset, if they line up with its photos.

    SPZ files come in two frames, half a turn apart, and most do not say which. With `may_turn`, the photos decide.
    """
    photos, splats = [capture.photos[name] for name in views], splats.with_offset(capture.offset)
    try:
        require_same_frame(splats, photos, str(file), str(capture.folder), device)
    except InputError:
        if not (may_turn and file.suffix.lower() == ".spz"):
            raise
        splats = load_splats(file, spz_frame="RDF").with_offset(capture.offset)
        require_same_frame(splats, photos, str(file), str(capture.folder), device)
        log.info("%s lines up with the photos in PLY's frame, RDF, so it is read in that.", file)
    return splats


def require_same_frame(
    splats: Splats, photos: Sequence[Photo], splats_name: str, capture_name: str, device: torch.device
) -> None:
    """Raises InputError unless the splats line up with the photos in at least half of the views that can be judged.

    The check takes a second or two, and avoids minutes spent building a meaningless language field or fit.
    """
    splats, stride = splats.to(device), -(-len(photos) // _VIEWS)
    verdicts = []
    for offset in range(min(stride, 4)):  # a cut-out may be missing from the first few views that are tried
        verdicts += [fits for photo in photos[offset::stride] if (fits := _fits(splats, photo)) is not None]
        if len(verdicts) >= 3:
            break
    if not verdicts or 2 * sum(verdicts) < len(verdicts):
        evidence = "their renders do not match the photos" if verdicts else "the cameras hardly see them"
        raise InputError(
            f"{splats_name}: these splats and the cameras of {capture_name} are in different coordinate frames: "
            f"{evidence}. Trainers such as nerfstudio and gsplat's examples normalise the scene, and editors "
            "may turn it. Train without normalising, or let langsplat-st train the splats."
        )


def _fits(splats: Splats, photo: Photo) -> bool | None:
    """Whether the render lines up with the photo. None if the view shows too little to tell."""
    camera, pixels, valid = photo.load(_RENDER_SIDE)
    view = camera.arguments(splats.means.device)
    render, alphas, _ = rasterization(
        *splats.geometry,
        splats.sh,
        *view,
        sh_degree=splats.sh_degree,
        rasterize_mode=splats.rasterize_mode,
        near_plane=near_plane_for(splats.means),
    )
    if valid is not None:
        pixels = torch.where(
            valid[..., None], pixels, 255 * render[0].cpu().nan_to_num().clamp(0, 1).mean((0, 1))
        )
    planes = torch.cat(
        [render[0].cpu().nan_to_num().clamp(0, 1), pixels / 255, alphas[0].cpu()], dim=2
    ).permute(2, 0, 1)
    for side in _COMPARED_SIDES:
        small = camera.reduced(side)
        rendered, observed, alpha = interpolate(planes[None], (small.height, small.width), mode="area")[
            0
        ].split(3)
        covered = max_pool2d(1 - alpha, 3, stride=1, padding=1) < 0.5
        if covered.sum() >= _LEAST_PIXELS:
            detail = observed - _local_mean(observed)
            if detail.abs().max() < 1 / 255:
                return None
            # Two comparisons are tried. An untextured object can be matched only by its silhouette, which `whole`
            # keeps. A cut-out's silhouette is not an edge in the photo, so `inner` removes it.
            inner = (rendered - alpha * _local_mean(rendered) / _local_mean(alpha).clamp(min=1e-6)) * covered
            whole = rendered - _local_mean(rendered)
            return _peaks_at_zero_shift(whole, detail, torch.ones_like(covered)) or _peaks_at_zero_shift(
                inner, detail, covered
            )
    return None


def _local_mean(planes: Tensor) -> Tensor:
    return avg_pool2d(planes, 9, stride=1, padding=4, count_include_pad=False)


def _peaks_at_zero_shift(rendered: Tensor, observed: Tensor, covered: Tensor) -> bool:
    """Whether the correlation of two images [3,H,W] near zero shift is close to the best over all shifts."""
    height, width = rendered.shape[1:]
    padded, shifts = pad(observed, (_MAX_SHIFT,) * 4), range(2 * _MAX_SHIFT + 1)
    windows = (padded[:, y : y + height, x : x + width] * covered for y in shifts for x in shifts)
    correlations = torch.stack(
        [torch.cosine_similarity(rendered.flatten(), w.flatten(), dim=0) for w in windows]
    )
    near = slice(_MAX_SHIFT - _ALIGNED_SHIFT, _MAX_SHIFT + _ALIGNED_SHIFT + 1)
    in_place = correlations.view(len(shifts), -1)[near, near].max()
    # The peak need not be strict, because a straight edge also matches when shifted along its length.
    return bool(in_place >= _LEAST_CORRELATION and in_place >= 0.9 * correlations.max())
