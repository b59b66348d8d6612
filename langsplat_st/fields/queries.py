"""Turns query texts into the embeddings that a field is scored against."""

import hashlib
import json
import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from langsplat_st.fields import vocabulary
from langsplat_st.fields.text_model import TextModel
from langsplat_st.support.arrays import read_arrays, write_arrays
from langsplat_st.support.caches import RecentValues
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, Tally, silent
from langsplat_st.support.texts import require_utf8
from langsplat_st.support.user_folders import cache_folder

log = logging.getLogger(__name__)

MAX_QUERY_LENGTH = 500  # characters; a text model has a limit of its own, in tokens
MULTILINGUAL_MODEL = "timm/ViT-B-16-SigLIP2"
FOUND = 0.5  # a query with at least this score counts as found
_LERF_TEMPERATURE, _WORDS_AT_ONCE = 10.0, 16
# Pictures are far more alike than a picture and a text. These put their similarities on the scale of a text's margins.
_SAME_THING_COSINE, _IMAGE_SCALE = 0.645, 0.25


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
    # For an example, such as a picture: the cosine that counts as no match. An example has no negatives.
    baseline: float | None = None

    def margins(self, cosines: Tensor) -> Tensor:
        """Each text's cosine similarity minus the highest among the negatives: [...,Q] from `cosines` [...,Q+K]."""
        if self.baseline is not None:
            return _IMAGE_SCALE * (cosines - self.baseline)
        return cosines[..., : self.count] - cosines[..., self.count :].amax(-1, keepdim=True)


def lerf_relevancy(margins: Tensor) -> Tensor:
    return (_LERF_TEMPERATURE * margins).sigmoid()


def lerf_margin(relevancy: Tensor) -> Tensor:
    return relevancy.logit() / _LERF_TEMPERATURE


def cleaned(text: str) -> str:
    """The query with its white space normalised. Raises `InputError` if it is too long or has no words."""
    if len(text) > MAX_QUERY_LENGTH:
        raise InputError(f"The query has {len(text)} characters, and the limit is {MAX_QUERY_LENGTH}.")
    require_utf8(text, "The query")
    if not any(character.isalnum() for character in text):
        problem = "has no words" if text.strip() else "is empty"
        raise InputError(f'The query {problem}. Say what to look for, such as "red mug".')
    return " ".join(text.split())


class QueryEncoder:
    """Embeds query texts. The text model is loaded on first use, and recent embeddings are cached on `device`."""

    def __init__(self, settings: ScoringSettings, model: TextModel, device: torch.device) -> None:
        self.settings, self.model, self._device = settings, model, device
        self._lock = threading.Lock()  # so that two threads with one text embed it once
        self._vectors: RecentValues[str, Tensor] = RecentValues(256)

    def vector(self, text: str) -> Tensor:
        """A unit vector [D]."""
        with self._lock:
            return self._vectors.get(cleaned(text), self._embed)

    def remember(self, vectors: Mapping[str, Tensor]) -> None:
        """Takes texts' embeddings from another encoder of the same model and prompt."""
        for text in vectors:
            self._vectors.get(text, vectors.__getitem__)

    def encode(self, texts: Sequence[str]) -> Queries:
        return Queries(torch.stack([*map(self.vector, [*texts, *self.settings.negatives])]), len(texts))

    def with_negatives(self, vector: Tensor) -> Queries:
        """The query for a unit vector [D] that stands for a text."""
        return Queries(torch.stack([vector.to(self._device), *map(self.vector, self.settings.negatives)]), 1)

    @property
    def words_path(self) -> Path:
        """Where the user's cache keeps the embedded bank of words."""
        phrases = list(map(self.settings.phrase, vocabulary.WORDS))
        key = hashlib.sha256(json.dumps([self.model.embedder.id.sha256, phrases]).encode()).hexdigest()[:24]
        return cache_folder() / f"words-{key}.safetensors"

    def words(self, progress: Progress = silent) -> Tensor:
        """Unit vectors [W,D] for the bank of words, on the CPU. They take minutes, so the user's cache keeps them."""
        phrases, embedder = list(map(self.settings.phrase, vocabulary.WORDS)), self.model.embedder
        path = self.words_path
        with self._lock:
            with suppress(InputError):
                return torch.from_numpy(read_arrays(path)["rows"])
            log.info(
                "Embedding %d words with %s, once. On a CPU this takes minutes.",
                len(phrases),
                embedder.id.name,
            )
            tally, batches = Tally(progress, "Embedding words", len(phrases), "words"), []
            for first in range(0, len(phrases), _WORDS_AT_ONCE):
                batches.append(embedder.embed_texts(phrases[first : first + _WORDS_AT_ONCE], exact=False))
                tally.add(len(batches[-1]))
            with suppress(InputError):  # the cache folder may be read-only
                write_arrays(path, {"rows": torch.cat(batches).numpy()})
            return torch.cat(batches)

    def encode_image(self, pixels: Tensor) -> Queries:
        """The query for an example picture, uint8 [H,W,3]."""
        vector = self.model.embedder.embed_picture(pixels).to(self._device)
        return Queries(vector, 1, _SAME_THING_COSINE)

    def why_unreadable(self, text: str) -> str | None:
        """A sentence for the user, if the text model cannot read some of the text's words."""
        if words := self.model.embedder.unreadable_words(text):
            return (
                f"The scene's text model cannot read {' '.join(words)!r}: it knows only the Latin alphabet. Ask in "
                f"English, or build the scene with a multilingual model, such as {MULTILINGUAL_MODEL}."
            )
        return None

    def score(self, margin: float) -> float:
        """Converts a margin to a score in [0, 1], by a sigmoid at the model's logit scale. `found_margin` gives 0.5."""
        return float(
            torch.tensor(self.model.embedder.logit_scale * (margin - self.settings.found_margin)).sigmoid()
        )

    def _embed(self, text: str) -> Tensor:
        return self.model.embedder.embed_texts([self.settings.phrase(text)])[0].to(self._device)
