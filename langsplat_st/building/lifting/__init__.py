"""Lifts 2D masks onto the Gaussians, by counting which Gaussians are visible inside each mask."""
