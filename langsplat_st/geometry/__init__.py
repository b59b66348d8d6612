"""Plain typed data that every other layer shares."""

from langsplat_st.geometry.camera import Camera
from langsplat_st.geometry.lens import Lens
from langsplat_st.geometry.splats import Splats

__all__ = ["Camera", "Lens", "Splats"]
