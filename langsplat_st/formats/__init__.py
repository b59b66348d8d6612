"""Splat file formats, one module for each. `splat_files` chooses among them by the file's extension."""
