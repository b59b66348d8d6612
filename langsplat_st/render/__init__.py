"""Draws one set of splats from any camera, and turns the results into pictures and videos."""
