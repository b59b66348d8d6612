"""The kinds of language field. `base.LanguageField` is their common interface."""

from langsplat_st.fields.base import LanguageField, ScoredField
from langsplat_st.fields.dense import DenseField
from langsplat_st.fields.latent import LatentField
from langsplat_st.fields.segments import SegmentField

__all__ = ["KINDS", "DenseField", "LanguageField", "LatentField", "ScoredField", "SegmentField"]

KINDS: dict[str, type[LanguageField]] = {
    "tree": SegmentField,
    "segments": SegmentField,
    "dense": DenseField,
    "latent": LatentField,
}
