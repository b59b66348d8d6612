"""What some sets of Gaussians look like: their embeddings, and how well each word of the bank fits them."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.fields import SegmentField, vocabulary

_ALL = slice(None)
_CROP_WEIGHT = 0.3  # of a segment alone on black, against its embedding among its surroundings
_SHARPNESS = 2.5  # multiplies fits to give the logits of names
_EVERYDAY_BONUS = 0.5  # of fit: a rarer word needs this much more to be the name
_USUAL_PENALTY = 0.6  # of a word's median fit in the scene, that it loses as a name


class Renaming(NamedTuple):
    sets: np.ndarray
    wrong: int  # the word of the bank that they were taken for
    right: int


class Looks:
    """A *fit* is a cosine similarity in standard deviations over the mean of the bank's. So it suits any model."""

    def __init__(
        self,
        field: SegmentField,
        sources: np.ndarray,
        weights: np.ndarray,
        words: Tensor,
        renamings: Iterable[Renaming] = (),
    ) -> None:
        """Each set is a mix of the segments `sources` [T,K], with these `weights`. `words` [W,D] is the bank."""
        rows, shares = torch.from_numpy(sources).long(), torch.from_numpy(weights).float()[..., None]
        pooled, alone = (
            normalize((table.cpu()[rows] * shares).sum(1))
            for table in (field.table, field.table if field.crops is None else field.crops)
        )
        self.support = (field.trust[sources] * weights).sum(1)
        self.words, self.embeddings = words, pooled.lerp(alone, _CROP_WEIGHT)
        for sets, wrong, right in renamings:
            # Mirrored between the two words, a set fits each as well as it fitted the other.
            towards = normalize(words[right] - words[wrong], dim=0)
            for own in (self.embeddings, alone):
                own[sets] -= 2 * (own[sets] @ towards).clamp(max=0)[:, None] * towards
        cosines = (self.embeddings @ words.T).numpy()
        self._mean, self.spread = cosines.mean(1), cosines.std(1).clip(min=1e-6)
        self.fits = (cosines - self._mean[:, None]) / self.spread[:, None]  # [T,W]
        self._word_mean = words.mean(0)
        centred = words - self._word_mean
        spreads = ((alone @ (centred.T @ centred / len(words))) * alone).sum(1, keepdim=True)
        self._alone = alone / spreads.clamp(min=1e-12).sqrt()

    def fit_of(self, vector: Tensor) -> np.ndarray:
        """[T]: how well a text's embedding [D] fits each set."""
        return ((self.embeddings @ vector).numpy() - self._mean) / self.spread

    def fit_alone(self, vectors: Tensor, sets: np.ndarray | slice = _ALL) -> np.ndarray:
        """How well a text [D], or one for each set, fits sets without their surroundings, which lend a scrap a name."""
        return (self._alone[sets] * (vectors - self._word_mean)).sum(1).numpy()

    @cached_property
    def chances(self) -> np.ndarray:
        """[T,W]: the probability that each word is the right one."""
        return softmax(_SHARPNESS * (self.fits - _EVERYDAY_BONUS * vocabulary.have_role("other")), axis=1)

    def chance_of(self, *roles: str) -> np.ndarray:
        return self.chances @ vocabulary.have_role(*roles)

    @cached_property
    def names(self) -> np.ndarray:
        """[T]: the index of the best word for each set, taken as a thing."""
        return self.naming(*vocabulary.THINGS).argmax(1)

    def naming(self, *roles: str) -> np.ndarray:
        """[T,W]: the logits of the words with these roles. A word that fits most of a large scene says less."""
        count = len(self.fits)
        usual = _USUAL_PENALTY * np.median(self.fits, axis=0) * count / (count + 100) if count else 0
        fits = self.fits - usual - _EVERYDAY_BONUS * vocabulary.have_role("other")
        return np.where(vocabulary.have_role(*roles), _SHARPNESS * fits, -np.inf)

    def alike(self, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """For pairs of sets, up to 1: how well the outer one's name would do for the inner one.

        A cushion has a name of its own, which fits it better than "sofa". The seat of a chair has none.
        """
        return np.exp((self.fits[inner, self.names[outer]] - self.fits[inner, self.names[inner]]).clip(max=0))
