"""Choosing the tree, from segments that are laid out by hand."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import langsplat_st as ls
from langsplat_st.fields import SegmentField, vocabulary
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.things.candidates import Candidates
from langsplat_st.things.choosing import choose_tree
from langsplat_st.things.nesting import Nesting
from langsplat_st.things.scorers import FITTED
from langsplat_st.things.tree import KINDS, PART, holding, leaves_of
from langsplat_st.things.wholes import with_storeys_joined

WORDS = normalize(torch.randn(len(vocabulary.WORDS), 256, generator=torch.Generator().manual_seed(0)))


def look(*names):
    """An embedding that the first word fits by five standard deviations, as with a real model, and others by less."""
    words = WORDS[[list(vocabulary.WORDS).index(name) for name in names]]
    noise = torch.randn(256, generator=torch.Generator().manual_seed(len(names[0])))
    named, inverse = torch.tensor([0.32, 0.29][: len(names)]), torch.linalg.pinv(words)
    return inverse @ named + normalize(noise - inverse @ (words @ noise), dim=0) * (1 - named @ named).sqrt()


def blob(centre, radii, count=500):
    return spread_over_sphere(count) * torch.tensor(radii) + torch.tensor(centre)


def grid(*ranges):
    return torch.cartesian_prod(*(torch.arange(low, high + 1e-3, 0.1) for low, high in ranges))


ROOM = {
    "floor": grid((-3, 3), (-3, 3), (0, 0)),
    "ceiling": grid((-3, 3), (-3, 3), (2.6, 2.6)),
    "wall": grid((-3, 3), (3, 3), (0.1, 2.5)),
    "side wall": grid((3, 3), (-3, 2.9), (0.1, 2.5)),
    "sofa": blob((-1.5, 1.5, 0.45), (1.0, 0.45, 0.4), 1500),
    "cushion": blob((-1.8, 1.5, 0.95), (0.2, 0.1, 0.15), 200),
    "pot": blob((1.5, 0, 0.25), (0.2, 0.2, 0.2)),
    "plant": blob((1.5, 0, 0.8), (0.3, 0.3, 0.33)),
    "painting": grid((0, 0.8), (2.98, 2.98), (1.2, 1.8)),
}
# The pieces that each segment covers, its look, and its support.
SEGMENTS = [
    (["sofa", "cushion"], look("sofa"), 0.9),
    (["cushion"], look("cushion"), 0.9),
    (["pot"], look("flower pot", "potted plant"), 0.85),
    (["plant"], look("plant", "potted plant"), 0.85),
    (["painting"], look("painting"), 0.9),
    (["floor", "sofa", "cushion"], look("sofa"), 0.6),
    (["wall"], look("white wall"), 0.6),
]


def candidates_of(pieces, segments, unit=1.0):
    names = np.concatenate([[name] * len(points) for name, points in pieces.items()])
    means, count = unit * torch.cat(list(pieces.values())), len(names)
    shape = torch.tensor([1.0, 0, 0, 0]).repeat(count, 1), torch.full((count, 3), 0.03 * unit)
    splats = ls.Splats(means, *shape, torch.ones(count), torch.zeros(count, 1, 3), up=(0, 0, 1.0))
    support = torch.tensor([support for _, _, support in segments])
    field = SegmentField(
        segments=torch.arange(len(segments)).repeat(count, 1),
        shares=torch.from_numpy(np.stack([np.isin(names, own) for own, _, _ in segments], 1)).half(),
        table=torch.stack([embedding for _, embedding, _ in segments]),
        agreement=support,
        levels=torch.ones(len(segments), 3, dtype=torch.bool),
        views=torch.zeros(len(segments)).int(),
        support=support,
        level_support=support[:, None].repeat(1, 3),
        confirmation=support,
        matches=torch.full((len(segments),), 4),
        pixels=torch.from_numpy(
            np.where(np.isin(names, ["floor", "ceiling", "wall", "side wall"]), 20.0, 5.0)
        ).float(),
    )
    return Candidates(splats, field, unit * np.array([[0, -2, 1.5]], np.float32), WORDS), names


def chosen(pieces, segments, unit=1.0):
    candidates, names = candidates_of(pieces, segments, unit)
    tree = choose_tree(candidates, FITTED)

    def pieces_of(node):
        own, counts = np.unique(names[tree.rows(node)], return_counts=True)
        return " + ".join(name for name, n in zip(own, counts, strict=True) if n > len(pieces[name]) / 2)

    return tree, {pieces_of(node): node for node in range(len(tree) - 1, 0, -1)}


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3])
def test_a_room_has_its_surfaces_and_things_in_any_units(unit):
    tree, nodes = chosen(ROOM, SEGMENTS, unit)
    kinds = {pieces: KINDS[tree.kinds[node]] for pieces, node in nodes.items()}
    assert kinds == {
        **dict.fromkeys(["floor", "ceiling", "wall", "side wall"], "surface"),
        **dict.fromkeys(["cushion + sofa", "cushion", "plant + pot", "painting"], "thing"),
        **dict.fromkeys(["plant", "pot"], "part"),
    }
    for inner, outer in (("cushion", "cushion + sofa"), ("plant", "plant + pot"), ("pot", "plant + pot")):
        assert tree.parents[nodes[inner]] == nodes[outer]
    supports = {
        "cushion + sofa": "floor",
        "plant + pot": "floor",
        "painting": "wall",
    }
    assert {pieces: tree.rests_on[nodes[pieces]] for pieces in supports} == {
        p: nodes[s] for p, s in supports.items()
    }
    names = {"cushion + sofa": "sofa", "cushion": "cushion", "side wall": "wall", "ceiling": "ceiling"}
    assert {pieces: tree.names[nodes[pieces]] for pieces in names} == names


def test_a_sofa_gets_its_back_its_base_and_its_cushion_though_no_mask_joins_them():
    shell = blob((0, 0, 0.5), (1.0, 0.45, 0.42), 3000)
    is_front = shell[:, 1] < 0.38
    pieces = {name: ROOM[name] for name in ("floor", "ceiling", "wall", "side wall")} | {
        "front": shell[is_front & (shell[:, 2] > 0.25)],
        "back": shell[~is_front & (shell[:, 2] > 0.25)],
        "base": shell[shell[:, 2] <= 0.25],
        "cushion": blob((0.3, 0, 0.9), (0.2, 0.1, 0.12), 200),
        "stool": blob((0, -1, 0.25), (0.2, 0.2, 0.2)),
    }
    names = {"front": "sofa", "back": "white wall", "cushion": "cushion", "stool": "stool"}
    segments = [([piece], look(name), 0.5 if piece == "back" else 0.9) for piece, name in names.items()]
    tree, nodes = chosen(pieces, segments)
    listed = {own: tree.names[node] for own, node in nodes.items() if KINDS[tree.kinds[node]] == "thing"}
    assert listed == {"back + base + cushion + front": "sofa", "cushion": "cushion", "stool": "stool"}


def test_a_chair_takes_over_from_its_back_and_its_seat_but_a_row_of_chairs_does_not():
    pieces, segments = {"floor": ROOM["floor"]}, []
    for side, x in (("left", -0.4), ("right", 0.4)):
        pieces[f"{side} back"] = blob((x, 0, 0.8), (0.25, 0.25, 0.1))
        pieces[f"{side} seat"] = blob((x, 0, 0.4), (0.25, 0.25, 0.3))
        own = list(pieces)[-2:]
        segments += [(own[:1], look("chair"), 0.8), (own[1:], look("chair"), 0.8), (own, look("chair"), 0.75)]
    candidates = candidates_of(pieces, [*segments, (list(pieces)[1:], look("chair"), 0.75)])[0]
    chances = with_storeys_joined(candidates, np.full(7, 0.3))
    by_size = chances[np.argsort(candidates.sets.sizes, kind="stable")]
    assert (by_size[:4] < 0.3).all() and by_size[4:] == pytest.approx([1 - 0.7**3, 1 - 0.7**3, 0.3])


def test_a_lone_table_is_a_thing_and_no_floor():
    table = {"top": grid((-1, 1), (-0.6, 0.6), (0.8, 0.8)), "leg": blob((0, 0, 0.4), (0.1, 0.1, 0.4), 60)}
    tree, nodes = chosen(table, [(["top", "leg"], look("table"), 0.9)])
    assert list(nodes) == ["leg + top"] and (KINDS[tree.kinds[1]], tree.names[1]) == ("thing", "table")


def test_a_bare_floor_has_no_things():
    tree, nodes = chosen({"floor": ROOM["floor"]}, [(["floor"], look("floor"), 0.9)])
    assert list(nodes) == ["floor"] and KINDS[tree.kinds[1]] == "surface"


@pytest.mark.parametrize("seed", range(5))
def test_any_sets_are_nested_with_their_true_sizes(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.uniform(0.1, 2, 300)
    nesting = Nesting(pixels, 80)
    for first, length in rng.integers(1, [280, 120], (80, 2)):
        nesting.add(np.arange(first, min(300, first + length)), PART)
    members = (
        holding(nesting.parents[: nesting.count]) @ leaves_of(nesting.owners, nesting.count)
    ).toarray()[1:]
    assert nesting.count > 10 and members.max() == 1
    assert members @ pixels == pytest.approx(nesting.sizes[1 : nesting.count])
    shared, sizes = members @ members.T, members.sum(1)
    assert ((shared == 0) | (shared == np.minimum.outer(sizes, sizes))).all()
