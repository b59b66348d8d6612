"""Finds the planes of floors, walls and ceilings. Masks alone cannot: they show a plain wall only in scraps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

from langsplat_st.geometry import Splats
from langsplat_st.geometry.flats import flat_of
from langsplat_st.geometry.rotations import rotations

_SAMPLES, _PATCH, _TRIALS, _MOST_PLANES = 30_000, 24, 60, 80
_LEAST_SHARE = 0.003  # of the samples
_LEVEL, _UPRIGHT = 0.8, 0.35  # bounds on the cosine between a plane's normal and up
_FEW_VIEWS, _STEP = 0.2, 0.1  # of the views; and of their usual distance, the height of a step in a floor
_SAME_UP = 0.998  # the cosine of 3.6°
_MOST_BEYOND = 0.25  # of a floor's or a ceiling's own share of the scene, that may lie beyond it
_STRAYS = 0.04  # of the scene, that may lie beyond any
_LEAST_HEIGHT, _LEAST_ANGLE = (
    0.5,
    0.3,
)  # of a wall: over the scene's height, and over the usual distance of a view
_BAND = 1.25  # in tolerances: how far in front of its plane a surface may reach


class Plane(NamedTuple):
    name: str  # "floor", "wall" or "ceiling"
    gaussians: np.ndarray  # those near its plane. Where two surfaces meet, both have some.
    fits: np.ndarray  # from 0 to 1, for each of those: 1 if it is a flat disc in the plane
    is_sure: bool  # False for a level plane with more of the scene beyond it: a table top, or another storey's floor


class _Samples(NamedTuple):
    """Some of the Gaussians, drawn by how much the views show of them."""

    points: np.ndarray
    weights: np.ndarray  # they sum to 1
    spacings: np.ndarray  # the radius of the patch around each
    towards_eyes: np.ndarray  # from each to its nearest view
    tolerance: float  # how far one may lie from its plane


def find_planes(splats: Splats, pixels: np.ndarray, eyes: np.ndarray) -> list[Plane]:
    """The planes among Gaussians that win so many `pixels` [N] in the views from `eyes` [V,3]."""
    rng, odds, up = np.random.default_rng(0), pixels.astype(float) ** 0.7, np.array(splats.up)
    ids, counts = np.unique(rng.choice(len(pixels), _SAMPLES, p=odds / odds.sum()), return_counts=True)
    if len(ids) < 2 * _PATCH:
        return []
    points = splats.means.numpy()[ids].astype(float)
    reaches, patches = KDTree(points).query(points, _PATCH)
    spreads = points[patches] - points[patches].mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(spreads.transpose(0, 2, 1) @ spreads / _PATCH)
    if not (is_flat := variances[:, 0] < 0.3 * variances[:, 1]).any():
        return []
    # Trained surfaces are soft, and some much more than others, so the tolerance is measured.
    tolerance = max(3 * np.median(variances[is_flat, 0].clip(0) ** 0.5), 0.2 * np.median(reaches[:, -1]))
    samples = _Samples(
        points, counts / _SAMPLES, reaches[:, -1], eyes[KDTree(eyes).query(points)[1]] - points, tolerance
    )
    distance = samples.weights @ np.linalg.norm(samples.towards_eyes, axis=1)

    found, placed = list[Plane](), list[tuple[np.ndarray, np.ndarray]]()
    for point, normal, inliers in _ransac(points, axes[..., 0], samples.weights, is_flat, tolerance, rng):
        normal = normal * np.sign(
            samples.weights[inliers] @ np.sign(samples.towards_eyes[inliers] @ normal) + 1e-9
        )
        reach = 2 * tolerance + np.median(samples.spacings[inliers])
        if abs(normal @ up) > _LEVEL:
            name, reach = ("floor", 2 * reach) if normal @ up > 0 else ("ceiling", reach)
            is_sure = _bounds_the_scene(samples, point, normal, inliers, name)
            # An upper storey's floor has views below it. The top of a bed is only above the real floor.
            lower = [
                p
                for (p, _), plane in zip(placed, found, strict=True)
                if plane.name == "floor" and plane.is_sure
            ]
            is_raised = name == "floor" and lower and (point - lower[0]) @ up > _STEP * distance
            if (
                is_raised
                and ((eyes - point) @ up < 0).mean() < _FEW_VIEWS
                and samples.weights[inliers].sum() < _STRAYS
            ):
                continue
        else:
            name, is_sure, inliers = (
                "wall",
                True,
                _tall_stretches(samples, normal, inliers, up, reach, distance),
            )
            if abs(normal @ up) > _UPRIGHT or samples.weights[inliers].sum() < _LEAST_SHARE:
                continue
        rows, fits = _band(splats, pixels, points[inliers], point, normal, tolerance, reach)
        # A floor that is not quite flat comes as several planes.
        is_same = [
            n @ normal > 0.98 and abs((point - p) @ n) < max(2 * tolerance, 0.01 * distance)
            for p, n in placed
        ]
        if any(is_same):
            first = found[index := is_same.index(True)]
            rows, places = np.unique(np.concatenate([first.gaussians, rows]), return_index=True)
            found[index] = first._replace(gaussians=rows, fits=np.concatenate([first.fits, fits])[places])
        else:
            found.append(Plane(name, rows, fits, is_sure))
            placed.append((point, normal))
    return found


def levelled(splats: Splats, pixels: np.ndarray, eyes: np.ndarray) -> tuple[float, float, float]:
    """The up direction of the main floor, if it is far from `splats.up`. Cameras that all face one way hide a tilt."""
    floors = [plane for plane in find_planes(splats, pixels, eyes) if plane.name == "floor" and plane.is_sure]
    main, up = (
        max(floors, key=lambda plane: pixels[plane.gaussians].sum(), default=None),
        torch.tensor(splats.up),
    )
    flat = main and flat_of(splats, main.gaussians)
    x, y, z = (flat.facing(up).normal if flat and _LEVEL < abs(flat.normal @ up) < _SAME_UP else up).tolist()
    return x, y, z


def _bounds_the_scene(
    samples: _Samples, point: np.ndarray, normal: np.ndarray, inliers: np.ndarray, name: str
) -> bool:
    """Whether little lies beyond a level plane. A ceiling must also be over some view, as the top of a thing is not."""
    offsets, share = (samples.points - point) @ normal / samples.tolerance, samples.weights[inliers].sum()
    beyond, before = samples.weights @ (offsets < -2), samples.weights @ (offsets > 2)
    rays = samples.towards_eyes[inliers]
    is_overhead = (rays @ normal > 0.6 * np.linalg.norm(rays, axis=1)).any()
    return bool(
        beyond <= min(before, max(_MOST_BEYOND * share, _STRAYS)) and (name == "floor" or is_overhead)
    )


def _tall_stretches(
    samples: _Samples, normal: np.ndarray, inliers: np.ndarray, up: np.ndarray, width: float, distance: float
) -> np.ndarray:
    """The inliers of an upright plane in its tall stretches of this width. Elsewhere it only runs through furniture."""
    heights, columns = samples.points @ up, samples.points[inliers] @ np.cross(normal, up) // width
    least = max(_LEAST_HEIGHT * _extent(heights), _LEAST_ANGLE * distance)
    return inliers[
        np.isin(columns, [c for c in np.unique(columns) if _extent(heights[inliers[columns == c]]) > least])
    ]


def _band(
    splats: Splats,
    pixels: np.ndarray,
    inliers: np.ndarray,
    point: np.ndarray,
    normal: np.ndarray,
    tolerance: float,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The `gaussians` and `fits` of a plane: those that are near it, and within `reach` of the points `inliers`."""
    thickness = _BAND * min(tolerance, 3 * np.median(np.abs((inliers - point) @ normal))) + 0.05 * tolerance
    means = splats.means.numpy()
    depths = (means - point.astype(np.float32)) @ normal.astype(np.float32)
    rows = np.flatnonzero((depths < thickness) & (depths > -2 * thickness) & (pixels > 0))
    flattened = means[rows] - depths[rows, None] * normal
    rows = rows[np.isfinite(KDTree(inliers).query(flattened, eps=0.5, distance_upper_bound=reach)[0])]
    widths = np.linalg.norm(
        normal @ rotations(splats.quats[rows]).numpy() * splats.scales[rows].numpy(), axis=1
    )
    return rows, np.nan_to_num(thickness / (thickness + np.abs(depths[rows]) + 2 * widths))


def _ransac(
    points: np.ndarray,
    normals: np.ndarray,
    weights: np.ndarray,
    is_flat: np.ndarray,
    tolerance: float,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Takes out one plane after another by RANSAC, and yields a point on it, its normal and its inliers."""
    is_free = np.ones(len(points), bool)
    for _ in range(_MOST_PLANES):
        if not (chances := weights * (is_free & is_flat)).any():
            return
        seeds, free = rng.choice(len(points), _TRIALS, p=chances / chances.sum()), np.flatnonzero(is_free)
        offsets = points[free] @ normals[seeds].T - (points[seeds] * normals[seeds]).sum(1)
        fits = (np.abs(offsets) < tolerance) & (np.abs(normals[free] @ normals[seeds].T) > 0.9)
        inliers = free[fits[:, (weights[free] @ fits).argmax()]]
        for _ in range(5):
            if len(inliers) < 4:
                return
            point = np.average(points[inliers], 0, weights[inliers])
            normal = np.linalg.eigh(np.cov(points[inliers].T, aweights=weights[inliers]))[1][:, 0]
            offsets, is_parallel = np.abs((points - point) @ normal), np.abs(normals @ normal) > 0.8
            inliers = np.flatnonzero(is_free & is_parallel & (offsets < tolerance))
        is_free &= ~(is_parallel & (offsets < 1.5 * tolerance))
        if weights[inliers].sum() >= _LEAST_SHARE:
            yield point, normal, inliers


def _extent(values: np.ndarray) -> float:
    return float(np.ptp(np.quantile(values, [0.03, 0.97])))
