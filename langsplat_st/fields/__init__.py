"""The kinds of language field. `base.LanguageField` is their common interface."""

from langsplat_st.fields.base import LanguageField
from langsplat_st.fields.dense import DenseField
from langsplat_st.fields.latent import LatentField
from langsplat_st.fields.segments import SegmentField
from langsplat_st.fields.tree import TreeField

KINDS: dict[str, type[LanguageField]] = {
    kind.kind: kind for kind in (TreeField, SegmentField, DenseField, LatentField)
}
