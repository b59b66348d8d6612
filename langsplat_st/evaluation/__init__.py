"""LERF localisation and segmentation: the protocol, a run of it, its reports, and its data."""
