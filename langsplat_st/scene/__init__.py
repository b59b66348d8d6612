"""A built scene: its folder on disk, the queries that it answers, and the things that they find in 3D."""

from langsplat_st.scene.scene import Scene

__all__ = ["Scene"]
