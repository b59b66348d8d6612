"""Fits the scorers to the labelled scenes, and scores each scene with a fit that left its place out.

python -m benchmarks.fit FOLDER [--build NAME...] [--write]

FOLDER holds the built scenes, under the names in benchmarks/scenes.py. `--build` makes or rebuilds some of them first,
from the data in $LANGSPLAT_ST_DATA. `--write` saves the fit to all the scenes as the package's weights.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import langsplat_st as ls
from benchmarks import scenes
from benchmarks.truths import LOCATED_IOU, Counted, Figures
from langsplat_st.asking.ranking import Asked, Ranker
from langsplat_st.fields.nouns import head_of
from langsplat_st.scene.trees import candidates_of
from langsplat_st.support.caches import RecentValues
from langsplat_st.things import scorers
from langsplat_st.things.choosing import choose_tree
from langsplat_st.things.scorers import Features, Weights
from langsplat_st.things.tree import Tree, leaves_of

_DECAY = {
    "thing": 0.003,
    "rank": 0.005,
    "found": 0.002,
    "another": 0.005,
}  # of the weights of standardised features
# How many wrong answers are as bad as one that is missed.
_MISS_COST = {"thing": 2.7, "found": 1.2, "another": 4}
_EXACT = 4  # the weight of a scene with true outlines, against one in which only some things have boxes
_PICKS = 30  # of each query, that the scorer "another" learns from
_RANKED = 100  # the nodes of each query, by their fit, that the scorer "rank" learns from


class Example(NamedTuple):
    features: Features
    targets: np.ndarray  # from 0 to 1, or NaN where nothing is known
    weights: np.ndarray | float = 1.0


class Query(NamedTuple):
    asked: Asked
    features: dict[str, np.ndarray]
    overlaps: np.ndarray  # [T,I]: of each node with each true instance; NaN where that is not known

    @property
    def ious(self) -> np.ndarray:
        return np.fmax.reduce(self.overlaps, axis=1)


class Labelled:
    """A built scene with its truth."""

    def __init__(self, folder: Path) -> None:
        self.scene, self.place = ls.Scene.open(folder), scenes.PLACES[folder.name.removesuffix(scenes.SUFFIX)]
        self._trees = RecentValues[str, Tree](2)
        self.truth = scenes.truth_of(self.scene)
        self.candidates = candidates_of(self.scene.contents, self.scene.renderer, self.scene.encoder.words())
        targets = self.truth.are_things(self.candidates.sets.members, self.candidates.evidence["support"])
        costs = _MISS_COST["thing"] ** np.nan_to_num(targets) * (
            _EXACT if isinstance(self.truth, Counted) else 1
        )
        self.things = {
            kept: Example(self.candidates.features(kept), targets, costs) for kept in (True, False)
        }

    @cached_property
    def texts(self) -> dict[str, Tensor]:
        return {text: self.scene.encoder.vector(text) for text in [*self.truth.texts, *self.truth.absent]}

    @cached_property
    def pictures(self) -> dict[str, Tensor]:
        return {
            text: self.scene.encoder.encode_image(crop).vectors[0]
            for text, crop in self.truth.crops().items()
        }

    def chosen_with(self, weights: Weights) -> ls.Scene:
        tree = self._trees.get(repr(weights["thing"]), lambda _: choose_tree(self.candidates, weights))
        scene = ls.Scene(replace(self.scene.contents, tree=tree), self.scene.device, weights=weights)
        scene.encoder.remember(self.texts)
        return scene

    def queries(self, ranker: Ranker, others: Sequence["Labelled"]) -> list[Query]:
        """Its texts and pictures, and as absent things, some pictures from the other places."""
        sets = ranker.tree.holds @ leaves_of(ranker.tree.owners, len(ranker.tree))
        ious = {text: self.truth.ious(sets, text) for text in self.truth.texts}
        foreign = [
            v
            for other in others
            if other.place != self.place
            for t, v in other.pictures.items()
            if t not in ious
        ]
        asked = [(text, Asked(vector, head=head_of(text))) for text, vector in self.texts.items()]
        asked += [(text, ranker.picture_query(vector)) for text, vector in self.pictures.items()]
        asked += [("", ranker.picture_query(vector)) for vector in foreign[:: len(foreign) // 12 + 1]]
        return [
            Query(each, ranker.features(each), ious.get(text, np.zeros((len(ranker.tree), 1))))
            for text, each in asked
        ]


def fitted(
    examples: Sequence[Example], loss: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor], decay: float
) -> dict[str, float]:
    """The weights that minimise a loss of the known rows' logits, targets, weights and example numbers."""
    names = list(examples[0].features)
    columns = [
        np.stack(
            [*(e.features[name] for name in names), *np.broadcast_arrays(e.targets, e.weights, number)], 1
        )
        for number, e in enumerate(examples)
    ]
    rows = torch.from_numpy(np.concatenate([c[np.isfinite(c[:, -3])] for c in columns])).double()
    mean, deviation = rows[:, :-3].mean(0), rows[:, :-3].std(0).clamp(min=0.25)
    values, weights = (
        (rows[:, :-3] - mean) / deviation,
        torch.zeros(len(names) + 1, dtype=torch.float64, requires_grad=True),
    )
    optimiser = torch.optim.LBFGS(
        [weights], max_iter=100, tolerance_change=1e-7, line_search_fn="strong_wolfe"
    )

    def step() -> Tensor:
        optimiser.zero_grad()
        total = loss(values @ weights[1:] + weights[0], *rows[:, -3:].T) + decay * weights[1:].square().sum()
        total.backward()
        return total

    optimiser.step(step)
    plain = weights.detach()[1:] / deviation
    found = [float(weights.detach()[0] - plain @ mean), *plain.tolist()]
    return {name: round(value, 4) for name, value in zip(["bias", *names], found, strict=True)}


def yes_or_no(logits: Tensor, targets: Tensor, weights: Tensor, _: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / weights.sum()


def best_of_each(logits: Tensor, targets: Tensor, _: Tensor, numbers: Tensor) -> Tensor:
    """The logarithm of what each query can expect to gain, if it draws a node by the softmax of the logits."""
    odds, sums = (logits - logits.max()).exp(), logits.new_zeros(int(numbers.max()) + 1)
    gains, totals = (sums.index_add(0, numbers.long(), values) for values in (odds * targets, odds))
    return -(gains / totals + 1e-3).log().mean()


def thing_scorers(labelled: Sequence[Labelled]) -> dict[str, dict[str, float]]:
    """Scenes of earlier formats stored no support, so they get weights of their own."""
    return {
        name: fitted([each.things[with_support] for each in labelled], yes_or_no, _DECAY["thing"])
        for name, with_support in (("thing", True), ("thing, with no support", False))
    }


def query_scorers(asked: Sequence[tuple[Ranker, list[Query]]]) -> dict[str, dict[str, float]]:
    gains, examples = [], defaultdict[str, list[Example]](list)
    for query in (query for _, queries in asked for query in queries if (query.ious >= LOCATED_IOU).any()):
        best = np.argsort(-query.features["fit"] - 5 * query.features["likeness"])[:_RANKED]
        gain = (query.ious[best] / 0.7).clip(max=1) * (query.ious[best] > 0.1)
        gains.append(Example({name: values[best] for name, values in query.features.items()}, gain))
    weights = {"rank": fitted(gains, best_of_each, _DECAY["rank"])}
    for ranker, queries in asked:
        ranker.weights = weights
        for query in queries:
            ranks = ranker.ranks(query.asked, query.features)
            picks, is_present = (
                ranker.picks(ranks, ranker.tree.levels > 0)[:_PICKS],
                np.nanmax(query.ious) > 0,
            )
            # A wrong first pick for a present thing is the ranking's fault, and says nothing about "found".
            if query.ious[picks[0]] >= LOCATED_IOU or not is_present:
                features = ranker.first_features(query.asked, query.features, ranks, picks)
                examples["found"].append(Example(features, np.array([float(is_present)])))
            if is_present and query.asked.picture is None:
                features = ranker.later_features(query.asked, query.features, picks)
                examples["another"].append(Example(features, are_new(query.overlaps[picks])[1:]))
    for name, own in examples.items():
        weighted = [e._replace(weights=_MISS_COST[name] ** np.nan_to_num(e.targets)) for e in own]
        weights[name] = fitted(weighted, yes_or_no, _DECAY[name])
    return weights


def are_new(overlaps: np.ndarray) -> np.ndarray:
    """For picks in order: 1 if one locates an instance that no earlier one did, 0 if not, or NaN if unknown."""
    is_located = overlaps > LOCATED_IOU  # a scrap that merely lies in a box has exactly this
    is_new = (is_located & (is_located.cumsum(0) == 1)).any(1)
    return np.where(np.isnan(overlaps).all(1), np.nan, is_new)


def picture_figures(ranker: Ranker, queries: Sequence[Query]) -> Figures:
    counts = defaultdict[str, float](int)
    for query in (query for query in queries if query.asked.picture is not None):
        ranks = ranker.ranks(query.asked, query.features)
        picks = ranker.picks(ranks, ranker.tree.levels > 0)[:1]
        is_found = bool(ranker.chances(query.asked, query.features, ranks, picks)[0] >= 0.5)
        kind = "own pictures" if np.nanmax(query.ious) > 0 else "other pictures"
        counts[kind] += 1
        counts[f"{kind} found"] += is_found and (
            kind != "own pictures" or bool(query.ious[picks[0]] >= LOCATED_IOU)
        )
    return counts


def left_out(labelled: Sequence[Labelled]) -> Iterator[tuple[Labelled | None, Weights, Figures]]:
    """Each scene with a fit that left its place out, and its figures for pictures. Last comes the fit to all."""
    places = list(dict.fromkeys(each.place for each in labelled))
    things = {
        place: thing_scorers([each for each in labelled if each.place != place]) for place in [*places, ""]
    }
    rankers = [each.chosen_with(things[each.place]).searcher.ranker for each in labelled]
    asked = [(ranker, each.queries(ranker, labelled)) for each, ranker in zip(labelled, rankers, strict=True)]
    for place in things:
        weights = things[place] | query_scorers(
            [a for a, each in zip(asked, labelled, strict=True) if each.place != place]
        )
        for each, (ranker, queries) in zip(labelled, asked, strict=True):
            if each.place == place:
                ranker.weights = weights
                yield each, weights, picture_figures(ranker, queries)
    yield None, weights, {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--build", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    for name in options.build:
        scenes.build(options.folder / name)
    for each, weights, pictures in left_out([Labelled(folder) for folder in scenes.built_in(options.folder)]):
        if each:
            figures = each.truth.figures(each.chosen_with(weights)) | pictures
            print(
                f"{each.scene.name}:",
                ", ".join(f"{name} {value:.3g}" for name, value in figures.items()),
                flush=True,
            )
        elif options.write:
            Path(scorers.__file__).with_name("weights.json").write_text(json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    main()
