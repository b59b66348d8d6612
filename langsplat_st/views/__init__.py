"""Selects cameras from a capture, plans new cameras for splats that have none, and estimates the up direction."""
