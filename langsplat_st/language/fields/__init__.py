"""The kinds of language field. `base.Field` is what they all offer."""

from langsplat_st.language.fields.base import Field
from langsplat_st.language.fields.dense import DenseField
from langsplat_st.language.fields.latent import LatentField
from langsplat_st.language.fields.segments import SegmentField

KINDS: dict[str, type[Field]] = {kind.kind: kind for kind in (SegmentField, DenseField, LatentField)}
