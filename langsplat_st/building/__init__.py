"""The steps that make a scene."""
