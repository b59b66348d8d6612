"""Stands captured objects in the flat, so that their Gaussians are known exactly, and scores their cut-outs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

import langsplat_st as ls
from langsplat_st.formats.frames import transformed
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import bearing, level_frame
from langsplat_st.geometry.splats import concatenated

REGION = "0,-7,-1,8,0,1.5"
PLINTH = 0.5  # of the angel's file, by height. The statue may come off its plinth, so that is not scored.
# What it is, where its base is, and its height: in the open, at a wall, by the sofa, and on the dining table.
STOOD = (
    ("potted plant", (3.4, -1.4, -0.64), 1.0),
    ("angel statue", (1.1, -1.0, -0.64), 1.2),
    ("boot", (0.6, -6.2, -0.64), 0.45),
    ("rubber duck", (3.0, -4.3, -0.64), 0.35),
    ("potted plant", (5.1, -5.3, 0.12), 0.55),
    ("angel statue", (6.9, -2.4, -0.64), 1.3),
    ("boot", (5.2, -4.2, 0.12), 0.3),
    ("rubber duck", (5.2, -1.6, -0.64), 0.4),
)


def stood_in_the_flat(data: Path) -> ls.Splats:
    """The property `stood` numbers the objects from 1."""
    four = ls.Scene.open(data / "released/four_things").splats
    objects = {
        "potted plant": ls.load_splats(data / "splats/plant.splat"),
        "angel statue": ls.load_splats(data / "splats/angel.sog"),
        "boot": four.picked(torch.from_numpy(four.extras["truth"] == 1)),
        "rubber duck": ls.Scene.open(data / "released/duck").splats,
    }
    parts = [ls.load_splats(data / "splats/apartment.compressed.ply")]
    for number, (name, base, height) in enumerate(STOOD, 1):
        thing, matrix = objects[name], torch.eye(4, dtype=torch.float64)
        turn = torch.from_numpy(Rotation.from_euler("xz", [-90, 70 * number], degrees=True).as_matrix())
        low, high = (thing.means.double() @ turn.T).quantile(turn.new_tensor([0.002, 0.998]), dim=0)
        scale = height / (high - low)[2]
        matrix[:3, :3] = scale * turn
        matrix[:3, 3] = turn.new_tensor(base) - scale * torch.cat([(low + high)[:2] / 2, low[2:]])
        marks = {"stood": np.full(len(thing), number, np.float32)}
        parts.append(replace(transformed(thing, matrix), sh=thing.sh[:, :1], extras=marks))
    return concatenated(parts)


def is_plinth(splats: ls.Splats) -> np.ndarray:
    tops = [
        -np.inf,
        *(base[2] + PLINTH * height if "angel" in name else -np.inf for name, base, height in STOOD),
    ]
    return splats.means[:, 2].numpy() < np.array(tops)[splats.extras["stood"].astype(int)]


def from_three_sides(scene: ls.Scene, rows: Tensor, framed: Tensor) -> tuple[Tensor, Tensor]:
    """Colours [H,3W,3] and outlines [H,3W] of the Gaussians `rows` alone, by cameras that frame those of `framed`."""
    low, high = scene.splats.means[framed].quantile(torch.tensor([0.005, 0.995]), dim=0)
    sides = [bearing(level_frame(scene.up), turn, 20) for turn in (20, 140, 260)]
    cameras = [
        looking((low + high) / 2 + 2 * (high - low).norm() * d, -d, scene.up, 300, 300, 32) for d in sides
    ]
    renderer = scene.renderer.with_splats(scene.splats.picked(rows))
    alpha = [renderer.rasterize(torch.ones(len(rows), 1), camera, None, None)[..., 0] for camera in cameras]
    return torch.cat([renderer.color(c, None, None, 0.55) for c in cameras], 1), torch.cat(alpha, 1) > 0.5


def outline_iou(scene: ls.Scene, rows: Tensor, truth: Tensor) -> float:
    ours, true = (from_three_sides(scene, each, truth)[1].unflatten(1, (3, -1)) for each in (rows, truth))
    return float(((ours & true).sum((0, 2)) / (ours | true).sum((0, 2))).mean())
