"""The Gaussians that training starts from."""

from collections.abc import Sequence

import torch
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.capture.photos import Picture
from langsplat_st.geometry import Camera
from langsplat_st.geometry.splats import Splats, sh_from_rgb

_OPACITY, _SH_DEGREE = 0.1, 3
_ENOUGH_POINTS = 100
_DARKEST = 0.004  # colour is clamped at zero, so a Gaussian that starts there gets no gradient
_COLORING_VIEWS = 16
_GUESSED_POINTS, _GUESSED_DEPTHS, _COMPARED_VIEWS = 20_000, 96, 6


def initial_splats(
    positions: Tensor, colors: Tensor, pictures: Sequence[Picture], most: int, seed: int
) -> Splats:
    """Creates one Gaussian per point, up to `most`, scaled by the RMS distance to its three nearest neighbours.

    If the capture has too few points, they are replaced with points estimated from the photos.
    """
    generator = torch.Generator().manual_seed(seed)
    finite = positions.isfinite().all(1)
    positions, colors = positions[finite], colors[finite]
    if len(positions) < _ENOUGH_POINTS:
        positions, colors = _guess_points(pictures, generator)
    elif (colors == colors[0]).all():  # some data sets store every point as black
        colors = _colors_from_photos(positions, pictures)
    if len(positions) > most:
        kept = torch.randperm(len(positions), generator=generator)[:most]
        positions, colors = positions[kept], colors[kept]
    distances, _ = KDTree(positions.numpy()).query(positions.numpy(), k=[2, 3, 4])
    spacing = torch.from_numpy(distances).float().square().mean(1).sqrt()
    spacing = spacing.clamp(min=1e-3 * float(spacing.mean()) + 1e-12)  # points may coincide
    sh = torch.zeros(len(positions), (_SH_DEGREE + 1) ** 2, 3)
    sh[:, :1] = sh_from_rgb(colors.clamp(min=_DARKEST))
    quats = torch.tensor([1.0, 0, 0, 0]).repeat(len(positions), 1)
    return Splats(positions, quats, spacing[:, None].repeat(1, 3), torch.full_like(spacing, _OPACITY), sh)


def scene_extent(cameras: Sequence[Camera], means: Tensor) -> float:
    """Returns the radius of the camera positions, as in 3DGS.

    The result is at least a fifth of the median distance to the Gaussians, in case the cameras hardly move.
    """
    eyes = torch.stack([camera.position for camera in cameras])
    viewing_distance = (means - eyes.mean(0)).norm(dim=1).nanmedian().nan_to_num()
    return max(_path_radius(eyes), 0.2 * float(viewing_distance))


def _path_radius(eyes: Tensor) -> float:
    return 1.1 * float((eyes - eyes.mean(0)).norm(dim=1).max())


def _guess_points(pictures: Sequence[Picture], generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Estimates positions [P,3] and colours [P,3] by a depth sweep along the rays of random pixels.

    Each point is placed at the depth where nearby photos agree best with its pixel's colour.
    """
    eyes = torch.stack([picture.camera.position for picture in pictures])
    depths = (_path_radius(eyes) or 1.0) * torch.logspace(-0.7, 1.3, _GUESSED_DEPTHS)
    count, positions, colors = _GUESSED_POINTS // len(pictures) + 1, [], []
    for (camera, pixels, valid), eye in zip(pictures, eyes, strict=True):
        places = torch.rand(count, 2, generator=generator) * torch.tensor([camera.width, camera.height])
        if valid is not None:
            places = places[valid[places[:, 1].long(), places[:, 0].long()]]
        rays = (
            torch.cat([places, torch.ones(len(places), 1)], 1)
            @ (camera.K @ camera.viewmat[:3, :3]).inverse().T
        )
        candidates = eye + rays[:, None] * depths[:, None]
        color, _ = _colors_at(camera, pixels, eye + rays)
        nearby = (eyes - eye).norm(dim=1).argsort()[1 : 1 + max(_COMPARED_VIEWS, len(pictures) // 6)]
        # Every depth starts with a moderate error, so a depth that no other photo sees does not win by default. The
        # noise breaks ties.
        error = 0.1 + 0.01 * torch.rand(len(places), len(depths), generator=generator)
        observations = torch.ones_like(error)
        for other in nearby[:: max(1, len(nearby) // _COMPARED_VIEWS)].tolist():
            seen, inside = _colors_at(pictures[other].camera, pictures[other].pixels, candidates)
            error += (seen - color[:, None]).abs().mean(-1).clamp(max=0.2) * inside
            observations += inside
        positions.append(candidates[torch.arange(len(places)), (error / observations).argmin(1)])
        colors.append(color)
    return torch.cat(positions), torch.cat(colors)


def _colors_from_photos(positions: Tensor, pictures: Sequence[Picture]) -> Tensor:
    """[P,3]: the median of the pixels that each point projects to, which ignores the few views where it is hidden."""
    samples = []
    for camera, pixels, valid in pictures[:: -(-len(pictures) // _COLORING_VIEWS)]:
        places, inside = camera.locate(positions)
        x, y = places.T
        known = inside if valid is None else inside & valid[y, x]
        samples.append(torch.where(known[:, None], pixels[y, x] / 255, torch.nan))
    return torch.stack(samples).nanmedian(0).values.nan_to_num(0.5)


def _colors_at(camera: Camera, pixels: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    places, inside = camera.locate(points)
    return pixels[places[..., 1], places[..., 0]] / 255, inside
