"""Writes the things of a scene for other programs and for people."""
