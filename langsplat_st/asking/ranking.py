"""Ranks the nodes of a tree for a text or a picture, and judges whether the best ones are what was asked for."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.fields import vocabulary
from langsplat_st.fields.nouns import ends_in
from langsplat_st.things.looks import Looks
from langsplat_st.things.scorers import Features, Weights, logits
from langsplat_st.things.tree import PART, SURFACE, THING, Tree

_MOST_PICKS = 200
_DOUBT = 2  # the temperature at which nodes lend each other their odds
_TINY = 0.02  # keeps the logarithm of a probability finite


class Asked(NamedTuple):
    vector: Tensor  # [D]: a text's embedding. For a picture, a mix of the words that describe it.
    picture: Tensor | None = None  # [D]: the picture's own embedding
    head: int | None = None  # the word of the bank that is a text's main noun


class Ranker:
    def __init__(self, tree: Tree, looks: Looks, weights: Weights) -> None:
        self.tree, self.looks, self.weights = tree, looks, weights
        self._best_words = np.sort(np.partition(looks.fits, -64, axis=1)[:, -64:], axis=1)
        self._smallness = np.log10(tree.pixels[tree.wholes] / tree.pixels.clip(min=1e-9) + 1e-9).clip(0)
        pixels = tree.pixels.clip(min=1e-9).astype(float)
        inner = (tree.holds * pixels).T * (1 / pixels)
        self._ious = inner.maximum(inner.T).tocsr()
        self._centred = normalize(looks.embeddings - looks.embeddings.mean(0))

    def picture_query(self, picture: Tensor) -> Asked:
        cosines = self.looks.words @ picture
        chances = torch.from_numpy(softmax(2.5 * (cosines / cosines.std().clamp(min=1e-6)).numpy()))
        return Asked(normalize(chances @ self.looks.words, dim=0), picture)

    def role_of(self, asked: Asked) -> str:
        """The role, in the bank, of the query's main noun, or else of the word that is nearest to it."""
        word = int((self.looks.words @ asked.vector).argmax()) if asked.head is None else asked.head
        return str(vocabulary.ROLES[word])

    def features(self, asked: Asked) -> dict[str, np.ndarray]:
        """For each node, what says that it fits the query better than the others do."""
        tree, looks, role = self.tree, self.looks, self.role_of(asked)
        fit, likeness = looks.fit_of(asked.vector).clip(min=-2), np.zeros(len(tree))
        is_whole, is_surface = float(role != "part"), (tree.kinds == SURFACE) & (tree.names == role)
        # A floor's plane says what it is, even if its picture is mostly of the furniture.
        if is_surface.any():
            cosines = (looks.words @ asked.vector).numpy()
            named = (cosines[role == vocabulary.WORDS] - cosines.mean()) / cosines.std().clip(min=1e-6)
            fit[is_surface] = np.maximum(fit[is_surface], (fit[is_surface] + named) / 2)
        alone = np.maximum(looks.fit_alone(asked.vector), is_surface * fit)
        if asked.picture is not None:
            likeness = (self._centred @ normalize(asked.picture - looks.embeddings.mean(0), dim=0)).numpy()
        in_thing = (tree.kinds == PART) & (tree.kinds[tree.wholes] == THING)
        best_part = fit.copy()
        np.maximum.at(best_part, tree.wholes[in_thing], fit[in_thing] - 0.5 * self._smallness[in_thing])
        return {
            "fit": fit,
            "its part fits": is_whole * (best_part - fit).clip(0, 2),
            "rivals": np.log1p((self._best_words > fit[:, None] + 0.05).sum(1)),
            "fits alone too": np.minimum(fit - 1, alone),
            "thing": np.log(np.maximum(tree.chances, is_surface) + _TINY),
            "its whole fits": in_thing * is_whole * np.exp((fit[tree.wholes] - fit).clip(max=0)),
            "size": np.log(tree.pixels / tree.pixels.max() + 1e-9).clip(-8, -3),
            "likeness": likeness,
        }

    def ranks(self, asked: Asked, features: Features) -> np.ndarray:
        """[T]: the logit of each node's being the answer, up to a constant.

        Nodes that overlap lend each other their odds, by their IoU. So a thing that many nodes point to comes first.
        """
        tree, ranks = self.tree, logits({**self.weights["rank"], "bias": 0}, features)
        odds = np.exp((ranks - ranks.max()) / _DOUBT) * (tree.weights[:, 0] > 0)
        ranks = ranks.max() + _DOUBT * np.log(self._ious @ odds + 1e-30)
        ranks[tree.weights[:, 0] == 0] = ranks[tree.weights[:, 0] > 0].min(initial=0) - 1
        if self.role_of(asked) in vocabulary.SURFACES:  # a patch of floor stands for the whole floor
            patches = np.flatnonzero((tree.kinds[tree.wholes] == SURFACE) & (tree.kinds == PART))
            np.maximum.at(ranks, tree.wholes[patches], ranks[patches] + 1e-3)
        return ranks

    def picks(self, ranks: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
        """The best nodes, in order, without any that lies in or around a better one."""
        is_taken, has_taken, picks = np.zeros(len(ranks), bool), np.zeros(len(ranks), bool), list[int]()
        for node in np.flatnonzero(is_eligible)[np.argsort(-ranks[is_eligible], kind="stable")].tolist():
            above = self.tree.above(node)
            if node and not has_taken[node] and not is_taken[above].any():
                is_taken[node] = has_taken[above] = True
                picks.append(node)
                if len(picks) == _MOST_PICKS:
                    break
        return np.array(picks, int)

    def first_features(
        self, asked: Asked, features: Features, ranks: np.ndarray, picks: np.ndarray
    ) -> Features:
        """What says that the first pick is the thing asked for, and not just the nearest that the scene has."""
        cosines, is_nonsense = (self.looks.words @ asked.vector).numpy(), vocabulary.have_role("nonsense")
        unit = cosines.std().clip(min=1e-6)
        text = {
            # Every word of the bank has been weighed against the others. A rarer text fits everything less well.
            "unfamiliar": np.clip((1 - cosines.max()) / unit, 0, 3),
            "nonsense": np.clip((cosines[is_nonsense].max() - cosines[~is_nonsense].max()) / unit, -1, 1),
            "fits much": np.quantile(features["fit"], 0.9).clip(0, 4),
            "picture": asked.picture is not None,
        }
        own = {name: features[name][picks[:1]] for name in ("fit", "thing", "likeness")}
        return (
            own
            | {"rank": ranks[picks[:1]]}
            | {name: np.array([value], float) for name, value in text.items()}
        )

    def later_features(self, asked: Asked, features: Features, picks: np.ndarray) -> Features:
        """What says that each later pick is another of the same."""
        (first, later), names, fit = (picks[0], picks[1:]), self.tree.names, features["fit"]
        sizes = np.log(np.linalg.norm(self.tree.boxes[:, 4], axis=1) + 1e-30)
        noun = "" if asked.head is None else vocabulary.WORDS[asked.head].split()[-1]
        return {
            "fit": (fit + features["its part fits"])[later].clip(max=8),
            "behind the first": (fit[first] - fit[later]).clip(-1, 3),
            "thing": features["thing"][later],
            "other size": np.abs(sizes[later] - sizes[first]).clip(0, 2),
            "like the first": (self._centred[later] @ self._centred[first]).numpy(),
            "same name": (names[later] == names[first]).astype(float),
            "named as asked": np.array([ends_in(name, noun) for name in names[later]], float),
        }

    def chances(self, asked: Asked, features: Features, ranks: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """The probability that each pick is what was asked for. None is surer than the first."""
        if not len(picks):
            return np.zeros(0)
        first = expit(logits(self.weights["found"], self.first_features(asked, features, ranks, picks)))
        later = expit(logits(self.weights["another"], self.later_features(asked, features, picks)))
        return np.concatenate([first, np.minimum(later, first)])
