"""Notices splats and cameras that are in different frames, by comparing a few renders with their photos.

The test is not how good a render is, but whether its detail fits the photo better where it lies than shifted
to any side. So rough splats, a cut-out and another exposure all pass, and a shift of a few percent fails.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d, pad

from langsplat_st.capture.photos import Photo
from langsplat_st.geometry import Splats
from langsplat_st.raster import rasterization
from langsplat_st.support.errors import InputError

_VIEWS = 7
_RENDER_SIDE = 640  # drawn any smaller, the rasterizer's blur would swell fine Gaussians out of shape
_COMPARED_SIDES = (96, 192, 384)  # the larger ones are for splats that are small in the picture
_REACH, _SLACK = 6, 1  # pixels: how far shifts are tried, and how far the best may be
_LEAST_PIXELS, _LEAST_CORRELATION = 100, 0.1


def require_same_frame(
    splats: Splats, photos: Sequence[Photo], splats_name: str, capture_name: str, device: torch.device
) -> None:
    """Takes a second or two, and saves the minutes that would go into a field or a fit that means nothing."""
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
    """None if the view has too little in it to tell."""
    camera, pixels, _ = photo.load(_RENDER_SIDE)
    view = camera.arguments(splats.means.device)
    render, alphas, _ = rasterization(
        *splats.geometry, splats.sh, *view, sh_degree=splats.sh_degree, rasterize_mode=splats.rasterize_mode
    )
    planes = torch.cat(
        [render[0].cpu().nan_to_num().clamp(0, 1), pixels / 255, alphas[0].cpu()], dim=2
    ).permute(2, 0, 1)
    for side in _COMPARED_SIDES:
        small = camera.reduced(side)
        ours, theirs, alpha = interpolate(planes[None], (small.height, small.width), mode="area")[0].split(3)
        covered = max_pool2d(1 - alpha, 3, stride=1, padding=1) < 0.5
        if covered.sum() >= _LEAST_PIXELS:
            detail = theirs - _local_mean(theirs)
            if detail.abs().max() < 1 / 255:
                return None
            # Plain things have only their outlines to go by. A cut-out's outline is false, so it is left out.
            inner = (ours - alpha * _local_mean(ours) / _local_mean(alpha).clamp(min=1e-6)) * covered
            whole = ours - _local_mean(ours)
            return _peaks_in_place(whole, detail, torch.ones_like(covered)) or _peaks_in_place(
                inner, detail, covered
            )
    return None


def _local_mean(planes: Tensor) -> Tensor:
    return avg_pool2d(planes, 9, stride=1, padding=4, count_include_pad=False)


def _peaks_in_place(ours: Tensor, theirs: Tensor, covered: Tensor) -> bool:
    height, width = ours.shape[1:]
    padded, shifts = pad(theirs, (_REACH,) * 4), range(2 * _REACH + 1)
    windows = (padded[:, y : y + height, x : x + width] * covered for y in shifts for x in shifts)
    correlations = torch.stack([torch.cosine_similarity(ours.flatten(), w.flatten(), dim=0) for w in windows])
    near = slice(_REACH - _SLACK, _REACH + _SLACK + 1)
    in_place = correlations.view(len(shifts), -1)[near, near].max()
    return bool(
        in_place >= _LEAST_CORRELATION and in_place >= 0.9 * correlations.max()
    )  # edges match along themselves
