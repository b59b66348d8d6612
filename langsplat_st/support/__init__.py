"""Plumbing that knows nothing of splats: errors, progress, timing, devices, safe writes and jobs."""
