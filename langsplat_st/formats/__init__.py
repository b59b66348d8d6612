"""Files on disk, one module to a format."""
