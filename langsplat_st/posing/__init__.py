"""Poses for photos and videos that come without any, from the `colmap` and `ffmpeg` programs."""
