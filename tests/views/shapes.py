"""Made-up objects and places, with +z up until they are `turned`."""

import math
from dataclasses import replace

import torch
from scipy.spatial.transform import Rotation

import langsplat_st as ls
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.geometry.splats import concatenated, sh_from_rgb
from langsplat_st.views.plan import plan_views


def box(low, high, step=0.1):
    low, high = torch.tensor(low), torch.tensor(high)
    points = torch.cartesian_prod(
        *(torch.arange(a, b + step / 2, step) for a, b in zip(low, high, strict=True))
    )
    return points[((points - low < step / 2) | (high - points < step / 2)).any(1)]


def made_of(means, scales):
    count = len(means)
    quats, scales = torch.tensor([1.0, 0, 0, 0]).repeat(count, 1), torch.as_tensor(scales).reshape(-1, 1)
    return ls.Splats(means, quats, scales.expand(count, 3), torch.full((count,), 0.9), sh_from_rgb(means % 1))


def rotation(*degrees):
    return torch.from_numpy(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()).float()


def turned(splats, degrees=(90, 0, 0), size=1.0):
    """By default, to have -y up."""
    return replace(splats, means=size * splats.means @ rotation(*degrees).T, scales=size * splats.scales)


def planned(splats, count, **options):
    plan = plan_views(ls.Renderer(splats, "cpu"), "made", count, 1, **options)
    return plan, torch.stack([camera.position for camera in plan.cameras.values()])


def guitar():
    """Its body is hollow, and has a flat front and back."""
    points = torch.cartesian_prod(
        *(torch.arange(*span, 0.008) for span in ((-0.2, 0.2), (0, 0.1), (0, 0.55)))
    )
    bouts = [(points[:, ::2] - torch.tensor([0, z])).norm(dim=1) - r for z, r in ((0.19, 0.19), (0.39, 0.14))]
    outside = torch.minimum(*bouts)
    body = points[(outside < 0) & ((outside > -0.01) | (points[:, 1] < 0.004) | (points[:, 1] > 0.092))]
    return made_of(torch.cat([body, box([-0.024, -0.016, 0.35], [0.024, 0.016, 1.05], 0.008)]), 0.006)


def tyre():
    around, across = torch.cartesian_prod(*(torch.arange(0, 2 * math.pi, step) for step in (0.025, 0.08))).T
    radii = 1 + 0.4 * across.cos()
    return made_of(torch.stack([radii * around.cos(), radii * around.sin(), 0.35 * across.sin()], 1), 0.02)


def wardrobe():
    return made_of(box([0.0, 0, 0], [1, 0.5, 2], 0.025), 0.017)


def chair():
    legs = [box([x, y, 0], [x + 0.04, y + 0.04, 0.42], 0.02) for x in (0, 0.42) for y in (0, 0.42)]
    seat, back = box([0, 0, 0.42], [0.46, 0.46, 0.46], 0.01), box([0, 0.42, 0.46], [0.46, 0.46, 1], 0.01)
    return made_of(torch.cat([seat, back, *legs]), 0.01)


def shelves():
    boards = [box([0, 0, z], [1, 0.3, z], 0.02) for z in (0, 0.4, 0.8, 1.2, 1.6)]
    sides = [box([x, 0, 0], [x, 0.3, 1.6], 0.02) for x in (0.0, 1.0)]
    return made_of(torch.cat([*boards, *sides, box([0, 0.3, 0], [1, 0.3, 1.6], 0.02)]), 0.013)


def broom():
    """Nearly all of its Gaussians are in its head."""
    head, handle = box([-0.15, -0.04, 0], [0.15, 0.04, 0.15], 0.005), box([0, 0, 0.15], [0.01, 0, 1.3], 0.01)
    return made_of(torch.cat([head, handle]), 0.005)


def with_floaters(splats):
    places = torch.randn(len(splats) // 25, 3, generator=torch.Generator().manual_seed(0))
    return concatenated(
        [splats, made_of(splats.means.mean(0) + 2 * splats.means.std(0).norm() * places, 0.01)]
    )


def balls_on_a_floor():
    balls = [
        0.4 * spread_over_sphere(200) + torch.tensor([x, y, 0.4]) for x, y in ((0, 0), (1, 1), (-1, 0.5))
    ]
    return made_of(torch.cat([box([-2.0, -2, 0], [2.0, 2, 0]), *balls]), 0.06)
