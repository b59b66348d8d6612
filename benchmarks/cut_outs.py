"""Cuts things out of a scene, and draws each from three sides, before and after the second look.

python -m benchmarks.cut_outs stand FLAT PLANT ANGEL -o stood.ply     # then build that file
python -m benchmarks.cut_outs score SCENE -o sheet.png [TEXT...]

`stand` puts known objects in the flat's living room, and marks their rows. With no texts, `score` compares the outlines
of their cut-outs with the originals'.
"""

import argparse
import time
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
from langsplat_st.render import pictures

TEXTS = ("potted plant", "angel statue")
PLINTH = (
    0.5  # of the angel's file, by height. The statue should come off its plinth, which stays in the scene.
)
# Which object, where its base is, and its height: in the open, at a wall, by the sofa, and on the dining table.
STOOD = (
    (0, (3.4, -1.4, -0.64), 1.0),
    (1, (1.1, -1.0, -0.64), 1.2),
    (0, (0.6, -6.2, -0.64), 0.9),
    (1, (3.0, -4.3, -0.64), 1.0),
    (0, (5.1, -5.3, 0.12), 0.55),
    (1, (6.9, -2.4, -0.64), 1.3),
)


def stand(flat: Path, objects: list[Path], output: Path) -> None:
    parts = [ls.load_splats(flat)]
    for number, (kind, base, height) in enumerate(STOOD, 1):
        thing, matrix = ls.load_splats(objects[kind]), torch.eye(4, dtype=torch.float64)
        turn = torch.from_numpy(Rotation.from_euler("xz", [-90, 70 * number], degrees=True).as_matrix())
        low, high = (thing.means.double() @ turn.T).quantile(turn.new_tensor([0.002, 0.998]), dim=0)
        scale = height / (high - low)[2]
        matrix[:3, :3] = scale * turn
        matrix[:3, 3] = turn.new_tensor(base) - scale * torch.cat([(low + high)[:2] / 2, low[2:]])
        marks = {"stood": np.full(len(thing), number, np.float32)}
        parts.append(replace(transformed(thing, matrix), sh=thing.sh[:, :1], extras=marks))
    ls.save_splats(concatenated(parts), output)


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


def known_rows(scene: ls.Scene, number: int) -> Tensor:
    kind, base, height = STOOD[number - 1]
    is_raised = scene.splats.means[:, 2] > (base[2] + PLINTH * height if kind else -torch.inf)
    return (torch.from_numpy(scene.splats.extras["stood"] == number) & is_raised).nonzero()[:, 0]


def score(folder: Path, texts: list[str], output: Path) -> None:
    scene, sheet, ious = ls.Scene.open(folder), {}, []
    for number, text in enumerate(texts or [TEXTS[kind] for kind, _, _ in STOOD], 1):
        listed = scene.find(text).instances()
        truth = None if texts else known_rows(scene, number)
        first = (
            listed[0]
            if truth is None
            else max(listed, key=lambda i: int(torch.isin(i.gaussians, truth).sum()))
        )
        start = time.perf_counter()
        second = scene.second_look(first)
        print(f"{text}: the second look takes {time.perf_counter() - start:.1f} s")
        both = [from_three_sides(scene, i.gaussians, first.gaussians)[0] for i in (first, second)]
        sheet[f"{number}. {text}"] = pictures.as_image(torch.cat(both))
        if truth is not None:
            ious.append([outline_iou(scene, i.gaussians, truth) for i in (first, second)])
            print("  outline IoU, before and after:", np.round(ious[-1], 2))
    pictures.contact_sheet(sheet, 600).save(output)
    if ious:
        print("Mean outline IoU, before and after:", np.mean(ious, axis=0).round(2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["stand", "score"])
    parser.add_argument("source", type=Path)
    parser.add_argument("more", nargs="*")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_intermixed_args()
    if options.step == "stand":
        stand(options.source, list(map(Path, options.more)), options.output)
    else:
        score(options.source, options.more, options.output)


if __name__ == "__main__":
    main()
