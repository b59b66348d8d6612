"""Chooses cameras: among those of a capture, or new ones for splats that have none. Finds which way is up."""
