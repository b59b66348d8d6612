"""Sorted and stochastic rasterization of 3D Gaussians. Needs only torch and numpy on a CPU."""

from langsplat_st.raster.accumulation import Accumulator
from langsplat_st.raster.api import rasterization, visibility
from langsplat_st.raster.gathering import gather

__all__ = ["Accumulator", "gather", "rasterization", "visibility"]
