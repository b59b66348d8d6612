"""A made house whose tree is exact: a bedroom, and through a door, an open kitchen and living room.

Its floor is striped, and is missing under the furniture, with a shadow around the sofa.
"""

from dataclasses import replace

import numpy as np
import torch

import langsplat_st as ls
from langsplat_st.building.settings import load_settings
from langsplat_st.fields import SegmentField
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.scene import storage
from langsplat_st.things.tree import SURFACE, THING, Tree
from tests import toy

UP, STEP = torch.tensor([0, 0, 1.0]), 0.06
# Each thing's lowest and highest corner, its colour, and what it rests on.
THINGS = {
    "sofa": ((8.0, 1.5, 0), (8.9, 3.3, 0.84), "red", "floor"),
    "stove": ((4.2, 3.2, 0), (4.8, 3.8, 0.9), "grey", "floor"),
    "dining table": ((5.0, 0.5, 0), (6.2, 1.5, 0.75), "green", "floor"),
    "table lamp": ((5.45, 0.85, 0.8), (5.75, 1.15, 1.25), "blue", "dining table"),
    "bed": ((0.5, 1.0, 0), (2.6, 2.6, 0.5), "grey", "floor"),
    "floor lamp": ((3.0, 3.2, 0), (3.3, 3.5, 1.6), "blue", "floor"),
    "painting": ((6.5, 3.94, 1.2), (7.3, 3.94, 1.8), "red", "wall"),
}
SURFACES = ["floor", "ceiling", *["wall"] * 5]
ID = {name: number for number, name in reversed(list(enumerate([*THINGS, *SURFACES], 1)))}
COLORS = {"red": (0.9, 0.1, 0.1), "green": (0.1, 0.7, 0.1), "blue": (0.1, 0.1, 0.9), "grey": (0.5, 0.5, 0.5)}
WALL = 0.85


def block(low, high, step=STEP):
    return torch.cartesian_prod(
        *(torch.linspace(a, b, 1 + round((b - a) / step)) for a, b in zip(low, high, strict=True))
    )


def is_over(points, name, margin=0.0, axes=slice(2)):
    low, high = (torch.tensor(corner)[axes] for corner in THINGS[name][:2])
    return ((points[:, axes] >= low - margin) & (points[:, axes] <= high + margin)).all(1)


def floor_color(points):
    return (0.6 + 0.15 * (points[:, :1] * 2 * torch.pi / 0.6).sin()) * torch.tensor([1, 0.85, 0.6])


def _nodes():
    for name, (low, high, color, _) in THINGS.items():
        points = block(low, high)
        inner = (points > torch.tensor(low) + 0.01) & (points < torch.tensor(high) - 0.01)
        points = points[~inner.all(1) & ~(inner[:, :2].all(1) & (points[:, 2] == low[2]))]
        points = points[~is_over(points, "table lamp")] if name == "dining table" else points
        yield points + 0.03 * UP, torch.tensor(COLORS[color]).expand(len(points), 3)
    floor = block((0, 0, 0), (10, 4, 0))
    floor = floor[~is_over(floor, "sofa") & ~is_over(floor, "dining table")]
    yield floor, floor_color(floor) * torch.where(is_over(floor, "sofa", 0.2), 0.5, 1)[:, None]
    back, partition = block((0, 4, 0.1), (10, 4, 2.6)), block((4, 0.1, 0.1), (4, 3.9, 2.6))
    for points in (
        block((0, 0, 2.65), (10, 4, 2.65)),
        back[~is_over(back, "painting", axes=slice(0, 3, 2))],
        block((0, 0, 0.1), (10, 0, 2.6)),
        block((0, 0.1, 0.1), (0, 3.9, 2.6)),
        block((10, 0.1, 0.1), (10, 3.9, 2.6)),
        partition[((partition[:, 1] - 2.2).abs() > 0.45) | (partition[:, 2] > 2.05)],
    ):
        yield points, torch.full((len(points), 3), WALL)


def contents(unit=1.0):
    """`unit` is how many of its units make a metre."""
    points, colors = zip(*_nodes(), strict=True)
    owners = np.repeat(np.arange(1, len(points) + 1, dtype=np.int32), list(map(len, points)))
    count, nodes = len(owners), len(points) + 1
    scales = torch.full((count, 3), 0.7 * STEP)
    scales[owners == ID["floor"], 2] = 0.005
    sh = torch.cat([sh_from_rgb(torch.cat(colors)), torch.zeros(count, 3, 3)], 1)
    sh[owners == ID["bed"], 3] = 0.4  # darker when it is seen along x
    quats = torch.tensor([1.0, 0, 0, 0]).repeat(count, 1)
    splats = ls.Splats(unit * torch.cat(points), quats, unit * scales, torch.full((count,), 0.95), sh)

    looks = [color for _, _, color, _ in THINGS.values()] + ["grey"] * len(SURFACES)
    embedder, ones = toy.FakeEmbedder("fake", None), torch.ones(nodes - 1)
    field = SegmentField(
        segments=torch.from_numpy(owners - 1)[:, None],
        shares=torch.ones(count, 1).half(),
        table=embedder.embed_texts(looks),
        agreement=ones,
        levels=torch.ones(nodes - 1, 3, dtype=torch.bool),
        views=torch.zeros(nodes - 1).int(),
    )
    boxes = [torch.vstack(UprightBox.around(unit * own, UP)) for own in (points[0], *points)]
    chances = np.array([0, *[0.95] * len(THINGS), *[0] * len(SURFACES)], np.float32)
    tree = Tree(
        owners=owners,
        parents=np.zeros(nodes, np.int32),
        kinds=np.array([0, *[THING] * len(THINGS), *[SURFACE] * len(SURFACES)], np.uint8),
        names=np.array(["", *THINGS, *SURFACES]),
        chances=chances,
        scores=0.9 * chances,
        rests_on=np.array([0, *(ID[each[3]] for each in THINGS.values()), *[0] * len(SURFACES)], np.int32),
        boxes=torch.stack(boxes).numpy(),
        pixels=np.bincount(owners).astype(np.float32),
        sources=np.arange(-1, nodes - 1, dtype=np.int32).clip(min=0)[:, None],
        weights=(np.arange(nodes) > 0).astype(np.float32)[:, None],
    )
    cameras = {
        name: looking(unit * torch.tensor(eye), torch.tensor(forward), UP, 160, 120, 90)
        for name, eye, forward in (
            ("living", (5.0, 2.4, 1.6), (1, 0, -0.3)),
            ("bedroom", (3.6, 0.5, 1.6), (-1, 1, -0.4)),
        )
    }
    settings = load_settings().model_dump(mode="json")
    origin = storage.Origin(
        source="house", embedder=embedder.id, settings=settings, views=list(cameras), up=(0, 0, 1)
    )
    return storage.Contents(
        splats, cameras, field, origin.model_copy(update={"near_plane": 0.01 * unit}), tree
    )


def write(folder, contents):
    with storage.locked(folder):
        storage.write(folder, contents)
    return folder


def with_another_tree(contents):
    """As a rebuild might leave it: ids run the other way, the lamp is not listed, and the sofa lacks its base."""
    tree, order = contents.tree, np.array([0, *range(len(contents.tree) - 1, 0, -1)])
    arrays = {
        name: values[order]
        for name, values in vars(tree).items()
        if name in Tree.__annotations__ and name != "owners"
    }
    owners = tree.owners * ~((tree.owners == ID["sofa"]) & (contents.splats.means[:, 2] < 0.2).numpy())
    arrays["kinds"][order == ID["floor lamp"]] = 0
    return replace(
        contents,
        tree=Tree(**arrays | {"rests_on": order[arrays["rests_on"]]}, owners=order[owners].astype(np.int32)),
    )
