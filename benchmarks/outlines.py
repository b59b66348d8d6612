"""Counts how many labelled things each segmenter outlines, by their size, with the default prompts and thresholds.

python -m benchmarks.outlines MODEL@SIZE... [--set SECTION.KEY=VALUE]...

The pictures are the labelled views of the three small LERF scenes, as they are and at half the size in mosaics, and
some of the house's. A thing is outlined if a mask's box has an IoU of 0.5 with its own.
"""

import argparse
import os
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_iou

from langsplat_st.building.settings import load_settings
from langsplat_st.capture.labels import read_labels
from langsplat_st.models.masks import boxes_of
from langsplat_st.models.segmenter import Segmenter

_SIDES = (0, 24, 40, 80, 1000)  # the bounds of the size classes: the square root of a box's area, in pixels
_FIRST_THING = 10  # in the house's true masks


def pictures(data: Path) -> Iterator[tuple[Image.Image, Tensor]]:
    """Each picture, with the boxes [B,4] of its things."""
    views = []
    for name in ("teatime", "ramen", "figurines"):
        for label in read_labels(data / "lerf_mini/label" / name):
            photo = Image.open(data / "lerf_mini" / name / "images" / f"{label.name}.jpg").convert("RGB")
            corners = torch.tensor([box for truth in label.queries.values() for box in truth.boxes])
            views.append(
                (photo, corners.view(-1, 2, 2).sort(1).values.flatten(1) * photo.width / label.width)
            )
    yield from views
    for four in (views[0:8:2], views[1:8:2]):
        (width, height), mosaic, boxes = (side // 2 for side in four[0][0].size), four[0][0].copy(), []
        for index, (photo, own) in enumerate(four):
            corner = width * (index % 2), height * (index // 2)
            mosaic.paste(photo.resize((width, height), Image.Resampling.LANCZOS), corner)
            boxes.append(own / 2 + torch.tensor(corner * 2))
        yield mosaic, torch.cat(boxes)
    for file in sorted((data / "replica_ground_floor/instances").glob("*.png"))[::20]:
        truth = torch.from_numpy(np.array(Image.open(file)))
        masks = truth == truth.unique()[truth.unique() >= _FIRST_THING, None, None]
        photo = Image.open(next((file.parents[1] / "images").glob(f"{file.stem}.*"))).convert("RGB")
        yield photo, boxes_of(masks[masks.sum((1, 2)) > 60]).float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL@SIZE")
    parser.add_argument("--set", action="append", default=[])
    options, shown = parser.parse_args(), list(pictures(Path(os.environ["LANGSPLAT_ST_DATA"])))
    sides = torch.cat([(boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt() for _, boxes in shown])
    for name, size in (model.rsplit("@", 1) for model in options.models):
        settings = load_settings(changes=[f"segmenter.size={size}", *options.set]).segmenter
        segmenter, hits, start = Segmenter(name, torch.device("cpu")), [], time.perf_counter()
        for photo, boxes in shown:
            pixels = torch.from_numpy(np.array(photo))
            encoding = segmenter.encode(pixels, settings.size)
            masks = segmenter.segment(pixels, encoding, settings, torch.tensor([[False]])).pixels
            found = (boxes_of(masks) + torch.tensor([0, 0, 1, 1])) * photo.width / masks.shape[2]
            hits.append((box_iou(found, boxes) >= 0.5).any(0))
        classes = {f"{low} to {high} px": (sides >= low) & (sides < high) for low, high in pairwise(_SIDES)}
        counts = [f"{k}: {int(torch.cat(hits)[own].sum())} of {int(own.sum())}" for k, own in classes.items()]
        print(
            f"{name} at {size}:",
            *counts,
            f"{(time.perf_counter() - start) / len(shown):.1f} s a view",
            sep="\n  ",
        )


if __name__ == "__main__":
    main()
