"""Fits splats to posed photos, and fine-tunes them for stochastic rendering."""
