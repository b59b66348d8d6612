"""Chooses where to look from: among a capture's cameras, or for splats that have none."""
