"""General utilities that do not depend on splats: errors, progress, timing, devices, safe writes and jobs."""
