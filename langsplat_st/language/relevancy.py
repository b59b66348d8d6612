"""From a text to a score for each segment."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from langsplat_st.errors import InputError
from langsplat_st.language.embedder import Embedder

MAX_QUERY_LENGTH = 500  # characters; text models read only about the first 60 words


class ScoringSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    prompt: str = Field(pattern=r"\{\}")
    negatives: tuple[str, ...] = Field(min_length=1)
    sharpness: float = Field(gt=0, le=1000)


class Match(NamedTuple):
    relevancy: Tensor  # [S] in [0, 1]; the best segment has 1
    score: float  # in [0, 1], and comparable between queries: above 0.5, the text beats the negatives


def cleaned(text: str) -> str:
    """The query with its white space tidied, if it is one."""
    if len(text) > MAX_QUERY_LENGTH:
        raise InputError(f"The query has {len(text)} characters, and the limit is {MAX_QUERY_LENGTH}.")
    if not any(character.isalnum() for character in text):
        problem = "has no words" if text.strip() else "is empty"
        raise InputError(f'The query {problem}. Say what to look for, such as "red mug".')
    return " ".join(text.split())


class Scorer:
    """Scores a table of segment embeddings against texts. Loads the text model at the first one."""

    def __init__(
        self, table: Tensor, settings: ScoringSettings, load_embedder: Callable[[], Embedder]
    ) -> None:
        self._table, self._settings, self._load_embedder = table, settings, load_embedder
        self._loaded: tuple[Embedder, Tensor] | None = None
        self._lock = threading.Lock()  # tokenizers are not safe to share between threads
        self._recent = lru_cache(maxsize=64)(self._match)

    def match(self, text: str) -> Match:
        with self._lock:
            return self._recent(cleaned(text))

    def _match(self, text: str) -> Match:
        if self._loaded is None:
            embedder = self._load_embedder()
            self._loaded = embedder, self._similarity(embedder, *self._settings.negatives)
        embedder, background = self._loaded
        margins = self._similarity(embedder, text) - background
        # Two segments, because a real thing is seen twice and a fluke is not.
        evidence = margins.topk(min(2, len(margins))).values.mean()
        relevancy = (self._settings.sharpness * (margins - margins.max())).exp()
        return Match(relevancy, float((embedder.logit_scale * evidence).sigmoid()))

    def _similarity(self, embedder: Embedder, *texts: str) -> Tensor:
        """Each segment's cosine to the closest of the texts."""
        prompts = [self._settings.prompt.replace("{}", text) for text in texts]
        return (self._table @ embedder.embed_texts(prompts).T).amax(1)
