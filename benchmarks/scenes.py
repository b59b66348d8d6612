"""The labelled scenes that the scorers are fitted to: how each is built, and what is known of it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import langsplat_st as ls
from benchmarks import stood, truths
from langsplat_st.building import garage
from langsplat_st.capture.labels import read_labels

# Each scene, and the place that it shows. Scenes of one place are left out of a fit together.
PLACES = {
    "house": "house",
    "flat": "flat",
    "stood": "flat",
    "four": "four things",
    "garage": "garage",
    "teatime": "teatime",
    "official": "teatime",
    "ramen": "ramen",
    "figurines": "figurines",
}
# A scene may be built again with this model, under this suffix.
OTHER_SEGMENTER, SUFFIX = "facebook/sam2.1-hiera-tiny", "_2"


def _data() -> Path:
    return Path(os.environ["LANGSPLAT_ST_DATA"])


def _lerf(name: str) -> tuple[Path, Path]:
    """The capture and its labels."""
    root, name = (
        (_data() / "lerf_ovs_teatime", "teatime") if name == "official" else (_data() / "lerf_mini", name)
    )
    return root / name, root / "label" / name


def build(folder: Path) -> None:
    """Builds the scene that the folder is named after. The models' output stays there, so a rebuild runs no model."""
    name, data = folder.name.removesuffix(SUFFIX), _data()
    options: dict[str, Any] = {"segmenter": OTHER_SEGMENTER} if name != folder.name else {}
    if name == "garage":
        return garage.ensure_built(folder, torch.device("cpu"))
    if name in ("stood", "four"):
        splats = (
            stood.stood_in_the_flat(data)
            if name == "stood"
            else ls.Scene.open(data / "released/four_things").splats
        )
        ls.save_splats(splats, source := folder.with_suffix(".ply"))
        options |= {"region": stood.REGION, "views": 24} if name == "stood" else {}
    elif name in ("house", "flat"):
        source = data / ("replica_ground_floor" if name == "house" else "splats/apartment.compressed.ply")
    else:
        source, labels = _lerf(name)
        options |= {"splats": data / "lerf_mini" / source.name / "splats.ply", "hold_out": labels}
    ls.build(source, folder, **options)


def truth_of(scene: ls.Scene) -> truths.Truth:
    name, splats = scene.name.removesuffix(SUFFIX), scene.splats
    if name == "house":
        return truths.House(scene, _data() / "replica_ground_floor")
    if name == "flat":
        return truths.Placed(scene, _data() / "splats/apartment.things.json")
    if name == "stood":
        texts, is_floor = [text for text, _, _ in stood.STOOD], splats.means[:, 2].numpy() < -0.6
        return truths.Marked(scene, splats.extras["stood"], texts, is_floor, stood.is_plinth(splats))
    if name == "four":
        texts, everything = ["boot", "boot", "rubber duck", "potted plant"], np.ones(len(splats), bool)
        return truths.Marked(scene, splats.extras["truth"], texts, everything, ~everything)
    return truths.Boxed(scene, truths.garage_labels() if name == "garage" else read_labels(_lerf(name)[1]))


def built_in(folder: Path) -> Iterator[Path]:
    return (
        folder / (name + end) for name in PLACES for end in ("", SUFFIX) if (folder / (name + end)).is_dir()
    )
