"""Corrections to a thing: by clicks, or by a second look from close up."""
