"""What is known to be in each labelled scene. A truth judges sets of Gaussians, and scores a scene's answers."""

import json
import tomllib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from torch import Tensor

import langsplat_st as ls
from benchmarks import stood
from langsplat_st.capture import labels
from langsplat_st.evaluation.run import EvaluationSettings, run_protocol
from langsplat_st.fields import SegmentField
from langsplat_st.things.sets import Sets, rows_of

LABELS = tomllib.loads(Path(__file__).with_name("labels.toml").read_text(encoding="utf-8"))
RIGHT_IOU, LOCATED_IOU = 0.5, 0.25

Figures = dict[str, float]


class Truth(ABC):
    """In shapes, T counts sets of Gaussians, and I a text's true instances."""

    texts: list[str]  # of the things that are present
    absent: list[str]

    def __init__(self, scene: ls.Scene) -> None:
        assert isinstance(scene.field, SegmentField) and scene.field.pixels is not None
        self.scene, self.pixels = scene, scene.field.pixels.numpy() + 1e-3

    @abstractmethod
    def ious(self, sets: sparse.csr_array, text: str) -> np.ndarray:
        """[T,I]: how well each set fits each instance, as an IoU or something like one. NaN where that is not known."""

    def are_things(self, sets: sparse.csr_array, support: np.ndarray) -> np.ndarray:
        """[T]: 1 for a thing, 0 for a part or a group, and NaN where that is not known.

        Boxes are so rough that several sets fit one. The best `support` [T] then decides.
        """
        both, known = ((sets * self.pixels) @ sets.T).toarray(), np.full(sets.shape[0], np.nan)
        sizes, things = both.diagonal(), np.zeros(sets.shape[0], bool)
        for text in set(self.texts) & {*LABELS["simple"], *LABELS["holders"]}:
            for ious in np.nan_to_num(self.ious(sets, text)).T:
                if ious[best := ((ious > 0.55) * ious * support).argmax()] > 0.55:
                    things[best], is_other = True, both[best] < RIGHT_IOU * (sizes + sizes[best] - both[best])
                    is_part, is_group = (
                        both[best] > 0.8 * sizes,
                        (both[best] > 0.8 * sizes[best]) & (sizes < 6 * sizes[best]),
                    )
                    known[is_other & (is_part | is_group) & (text in LABELS["simple"])] = 0
        return np.where(things, 1, known)

    def crops(self) -> dict[str, Tensor]:
        """A picture of some of the texts' things."""
        return {}

    def figures(self, scene: ls.Scene) -> Figures:
        """How well the scene answers. An instance is located by one of the answers with an IoU of 0.25."""
        counts = Counter({"present": len(self.texts), "absent": len(self.absent)})
        for text in self.texts:
            finding = scene.find(text)
            instances = finding.instances() if finding.found else []
            is_right = self._located(instances, text) if instances else np.zeros((0, 0), bool)
            located = int(is_right[linear_sum_assignment(is_right, maximize=True)].sum())
            counts.update({"found": int(finding.found), "first right": int(is_right[:1].any())})
            counts.update({"located": located, "answers": len(instances)})
            if instances and scene.confirms(instances[0], text):
                counts.update({"confirmed": 1, "confirmed and right": int(is_right[:1].any())})
        return {**counts, "absent found": sum(scene.find(text).found for text in self.absent)}

    def _located(self, instances: Sequence[ls.Thing], text: str) -> np.ndarray:
        return self.ious(self.sets_of(instances), text) >= LOCATED_IOU

    def sets_of(self, things: Sequence[ls.Thing]) -> sparse.csr_array:
        return Sets([thing.gaussians.numpy() for thing in things], self.pixels).members


class Counted(Truth):
    """Knows how many pixels of each label each Gaussian shows. Label 0 is whatever has no other."""

    def __init__(
        self, scene: ls.Scene, seen: sparse.csr_array, ids: dict[str, list[int]], absent: list[str]
    ) -> None:
        super().__init__(scene)
        self.seen, self.ids, self.texts, self.absent = seen, ids, list(ids), absent
        self.things = [value for values in ids.values() for value in values]

    def overlaps(self, sets: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """[T,labels] twice: the IoU with each label, and the fraction of the set that has it."""
        inside = (sets @ self.seen).toarray()
        sizes = inside.sum(1, keepdims=True)
        return inside / np.maximum(sizes + self.seen.sum(axis=0) - inside, 1e-9), inside / sizes.clip(
            min=1e-9
        )

    def ious(self, sets: sparse.csr_array, text: str) -> np.ndarray:
        return self.overlaps(sets)[0][:, self.ids[text]]

    def are_things(self, sets: sparse.csr_array, support: np.ndarray) -> np.ndarray:
        ious, shares = self.overlaps(sets)
        ious = ious[:, self.things]
        is_best = ((ious == ious.max(0)) & (ious > 0.4)).any(1)
        return np.where(is_best, 1, np.where((shares[:, 0] < 0.5) & (ious.max(1) < 0.6), 0, np.nan))

    def inventory(self, things: Sequence[ls.Thing], names: dict[int, list[str]]) -> Figures:
        """A thing is right if it has an IoU of 0.5 with a true one. A mostly unlabelled one counts neither way."""
        (ious, shares), right, wrong = self.overlaps(self.sets_of(things)), dict[int, bool](), 0
        for thing, own, unlabelled in zip(things, ious[:, self.things], shares[:, 0], strict=True):
            if own.max() >= RIGHT_IOU and (value := self.things[own.argmax()]) not in right:
                right[value] = any(name in thing.name for name in names[value])
            else:
                wrong += int(unlabelled < 0.5)
        mean = ious[:, self.things].max(0, initial=0).mean()
        return {
            "true": len(self.things),
            "right": len(right),
            "wrong": wrong,
            "well named": sum(right.values()),
            "mean IoU": mean,
        }


class House(Counted):
    """A capture with a true instance mask for each picture, in instances/, and their meaning in truth.json."""

    def __init__(self, scene: ls.Scene, capture: Path) -> None:
        self._labels, seen = (
            json.loads((capture / "truth.json").read_text()),
            sparse.csr_array((len(scene.splats), 256)),
        )
        for seed, file in enumerate(sorted((capture / "instances").glob("*.png"))):
            ids, mask = (
                scene.renderer.ids(scene.cameras[file.stem], 1, seed)[0].numpy(),
                np.asarray(Image.open(file)),
            )
            seen += sparse.csr_array((np.ones((ids >= 0).sum()), (ids[ids >= 0], mask[ids >= 0])), seen.shape)
        super().__init__(
            scene, seen, {e["query"]: e["ids"] for e in self._labels["things"]}, self._labels["absent"]
        )

    def figures(self, scene: ls.Scene) -> Figures:
        names = {value: entry["names"] for entry in self._labels["things"] for value in entry["ids"]}
        figures, classes = (
            self.inventory(scene.inventory(), names),
            scene.classify(list(self._labels["surfaces"])),
        )
        for index, (name, value) in enumerate(self._labels["surfaces"].items()):
            inside = self.seen[np.flatnonzero(classes == index)].sum(axis=0)  # unlabelled pixels are left out
            figures[name] = inside[value] / (inside[1:].sum() + self.seen.sum(axis=0)[value] - inside[value])
        return figures | super().figures(scene)


class Marked(Counted):
    """Objects whose Gaussians are marked with their numbers, from 1. `floor` marks Gaussians that are in no thing."""

    def __init__(
        self, scene: ls.Scene, marks: np.ndarray, texts: Sequence[str], floor: np.ndarray, ignored: np.ndarray
    ) -> None:
        Truth.__init__(self, scene)
        self._marks, self._ignored = marks.astype(int), ignored
        values = np.where(floor & (marks == 0), len(texts) + 1, self._marks)
        seen = sparse.csr_array(
            (self.pixels * ~ignored, (np.arange(len(marks)), values)), (len(marks), len(texts) + 2)
        )
        ids = {text: [n for n, other in enumerate(texts, 1) if other == text] for text in texts}
        super().__init__(scene, seen, ids, ["giraffe", "pizza", "violin", "fire extinguisher", "qwrtzp"])

    def ious(self, sets: sparse.csr_array, text: str) -> np.ndarray:
        is_unknown = (self.overlaps(sets)[1][:, :1] > 0.9) & (
            "plant" in text
        )  # the flat has plants of its own
        return np.where(is_unknown, np.nan, super().ious(sets, text))

    def figures(self, scene: ls.Scene) -> Figures:
        """An object's cut-out is the answer to its text that has the most of it."""
        ious = []
        for text, value in ((text, value) for text, values in self.ids.items() for value in values):
            finding, own = (
                scene.find(text),
                torch.from_numpy(np.flatnonzero((self._marks == value) & ~self._ignored)),
            )
            rows = max(
                (i.gaussians for i in finding.instances()), key=lambda rows: int(torch.isin(rows, own).sum())
            )
            ious.append(finding.found * stood.outline_iou(scene, rows[~self._ignored[rows]], own))
        names = {value: text.split()[-1:] for text, values in self.ids.items() for value in values}
        return (
            self.inventory(scene.inventory(), names)
            | {"cut-out IoU": float(np.mean(ious))}
            | super().figures(scene)
        )


class Placed(Truth):
    """A file that maps each text to its instances as [x, y, z, radius], or to [] if the thing is absent."""

    def __init__(self, scene: ls.Scene, file: Path) -> None:
        super().__init__(scene)
        self._places = json.loads(file.read_text(encoding="utf-8"))
        self.texts, self.absent = (
            [t for t, found in self._places.items() if bool(found) == kind] for kind in (True, False)
        )
        self._kept: tuple[object, np.ndarray] = None, np.zeros(0)

    def ious(self, sets: sparse.csr_array, text: str) -> np.ndarray:
        if self._kept[0] is not sets:
            means = self.scene.splats.means.numpy()
            some = [
                means[rows[:: len(rows) // 500 + 1]] if len(rows) else np.full((1, 3), 1e9)
                for rows in rows_of(sets)
            ]
            self._kept = sets, np.stack([np.quantile(points, [0.01, 0.99], axis=0) for points in some])
        boxes, places = self._kept[1], np.array(self._places[text])
        ratios = (
            np.linalg.norm(boxes[:, 1] - boxes[:, 0], axis=1)[:, None].clip(min=1e-6) / 2.2 / places[:, 3]
        )
        distances = np.linalg.norm(boxes.mean(1)[:, None] - places[:, :3], axis=2) / places[:, 3].clip(
            min=0.4
        )
        return np.minimum(ratios, 1 / ratios).clip(max=0.8) / 0.8 * (1 - distances**2).clip(min=0)

    def are_things(self, sets: sparse.csr_array, support: np.ndarray) -> np.ndarray:
        """A place and a radius cannot tell a thing from most of one."""
        return np.full(sets.shape[0], np.nan)

    def _located(self, instances: Sequence[ls.Thing], text: str) -> np.ndarray:
        """An answer counts if its centre is within the radius, or within 0.4."""
        centres, places = np.stack([instance.center for instance in instances]), np.array(self._places[text])
        return np.linalg.norm(centres[:, None] - places[:, :3], axis=2) <= places[:, 3].clip(min=0.4)

    def figures(self, scene: ls.Scene) -> Figures:
        return {
            "true": sum(map(len, self._places.values())),
            "listed": len(scene.inventory()),
        } | super().figures(scene)


class Boxed(Truth):
    """Labels in the LERF layout: boxes in a few views."""

    def __init__(self, scene: ls.Scene, views: Sequence[labels.Label]) -> None:
        super().__init__(scene)
        self._views, self.texts = views, sorted({text for view in views for text in view.queries})
        self.absent = [text for text in LABELS["absent"] if text not in self.texts]

    def _camera(self, view: labels.Label) -> ls.Camera:
        return self.scene.cameras[view.view_among(self.scene.cameras)].resized(view.width, view.height)

    @cached_property
    def _shown(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each view, the Gaussian and the place (x, y) of each pixel."""
        buffers = [self.scene.renderer.ids(self._camera(view))[0].numpy() for view in self._views]
        return [(ids[ids >= 0], np.argwhere(ids >= 0)[:, ::-1] + 0.5) for ids in buffers]

    def ious(self, sets: sparse.csr_array, text: str) -> np.ndarray:
        """The IoU of the box and that of the set's pixels; or 0.25 if it is less, but they lie in the box."""
        columns = []
        for view, (ids, places) in zip(self._views, self._shown, strict=True):
            if text in view.queries:
                total, *sums = (
                    sets @ np.bincount(ids, v, sets.shape[1]) for v in (None, *places.T, *places.T**2)
                )
                means, squares = np.split(np.stack(sums, 1) / total.clip(min=1)[:, None], 2, axis=1)
                radii = 1.9 * np.sqrt((squares - means**2).clip(min=0.1))
                for box in view.queries[text].boxes:
                    low, high = np.sort(np.reshape(box, (2, 2)), axis=0)
                    both = (
                        (np.minimum(high, means + radii) - np.maximum(low, means - radii)).clip(min=0).prod(1)
                    )
                    iou = both / (4 * radii.prod(1) + (high - low).prod() - both)
                    inside = sets @ np.bincount(
                        ids, ((places >= low) & (places <= high)).all(1), sets.shape[1]
                    )
                    iou = np.where((inside > 0.75 * total) & (iou > 0.05), iou.clip(min=LOCATED_IOU), iou)
                    columns.append(np.where(total >= 20, iou, np.nan))
        return np.stack(columns, 1)

    def crops(self) -> dict[str, Tensor]:
        crops = {}
        for view in self._views:
            color = self.scene.color(self._camera(view))
            for text, truth in view.queries.items():
                (x0, y0), (x1, y1) = (
                    np.sort(np.reshape(truth.boxes[0], (2, 2)), axis=0).round().clip(min=0).astype(int)
                )
                if text not in crops and min(x1 - x0, y1 - y0) >= 16:
                    crops[text] = (255 * color[y0:y1, x0:x1]).to(torch.uint8)
        return crops

    def figures(self, scene: ls.Scene) -> Figures:
        record = run_protocol(scene, self._views, EvaluationSettings((None,), 1), None, lambda _: None)
        figures: Figures = {
            "hits": sum(trial.found.hit for trial in record.trials),
            "queries": len(record.trials),
        }
        if record.selections:
            figures["mIoU"] = 100 * float(np.mean([trial.iou or 0 for trial in record.trials]))
            figures["selection in 3D"] = 100 * float(np.mean(record.selections))
        return figures | {k: v for k, v in super().figures(scene).items() if k not in ("located", "answers")}


def garage_labels() -> list[labels.Label]:
    queries = {text: labels.Truth(boxes) for text, boxes in LABELS["garage"].items()}
    return [labels.Label(Path("labels.toml"), "left", 741, 500, queries)]
