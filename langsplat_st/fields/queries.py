"""Turns query texts into the embeddings that a field is scored against."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from langsplat_st.fields.text_model import TextModel
from langsplat_st.support.caches import RecentValues
from langsplat_st.support.errors import InputError

MAX_QUERY_LENGTH = 500  # characters; text models read only about the first 60 words
FOUND = 0.5  # a query with at least this score counts as found
_LERF_TEMPERATURE = 10.0


class ScoringSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    prompt: str = Field(pattern=r"\{\}")
    negatives: tuple[str, ...] = Field(min_length=1)
    sharpness: float = Field(gt=0, le=1000)
    found_margin: float = Field(ge=-1, le=1)

    def phrase(self, text: str) -> str:
        return self.prompt.replace("{}", text)


@dataclass(frozen=True, eq=False)
class Queries:
    vectors: Tensor  # [Q+K,D], unit length: the texts, and then the negatives
    count: int  # Q
    sharpness: float

    def margins(self, cosines: Tensor) -> Tensor:
        """Each text's cosine similarity minus the highest among the negatives: [...,Q] from `cosines` [...,Q+K]."""
        return cosines[..., : self.count] - cosines[..., self.count :].amax(-1, keepdim=True)


def lerf_relevancy(margins: Tensor) -> Tensor:
    return (_LERF_TEMPERATURE * margins).sigmoid()


def lerf_margin(relevancy: Tensor) -> Tensor:
    return relevancy.logit() / _LERF_TEMPERATURE


def cleaned(text: str) -> str:
    """The query with its white space normalised. Raises `InputError` if it is too long or has no words."""
    if len(text) > MAX_QUERY_LENGTH:
        raise InputError(f"The query has {len(text)} characters, and the limit is {MAX_QUERY_LENGTH}.")
    if not any(character.isalnum() for character in text):
        problem = "has no words" if text.strip() else "is empty"
        raise InputError(f'The query {problem}. Say what to look for, such as "red mug".')
    return " ".join(text.split())


class QueryEncoder:
    """Embeds query texts. The text model is loaded on first use, and recent embeddings are cached on `device`."""

    def __init__(self, settings: ScoringSettings, model: TextModel, device: torch.device) -> None:
        self._settings, self.model, self._device = settings, model, device
        self._lock = threading.Lock()  # so that two threads with one text embed it once
        self._vectors: RecentValues[str, Tensor] = RecentValues(256)

    def encode(self, texts: Sequence[str]) -> Queries:
        words = [*map(cleaned, texts), *self._settings.negatives]
        with self._lock:
            return Queries(
                torch.cat([self._vectors.get(text, self._embed) for text in words]),
                len(texts),
                self._settings.sharpness,
            )

    def score(self, margin: float) -> float:
        """Converts a margin to a score in [0, 1], by a sigmoid at the model's logit scale. `found_margin` gives 0.5."""
        return float(
            torch.tensor(self.model.embedder.logit_scale * (margin - self._settings.found_margin)).sigmoid()
        )

    def _embed(self, text: str) -> Tensor:
        return self.model.embedder.embed_texts([self._settings.phrase(text)]).to(self._device)
