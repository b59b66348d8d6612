"""Takes evenly spaced frames from a video."""

import shutil
from pathlib import Path

from langsplat_st.support import programs
from langsplat_st.support.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm")
_MOST_FRAMES = 120


def extract_frames(video: Path, folder: Path) -> None:
    """Writes upright, full-size JPEG frames to `folder`, which appears only once all of them are written."""
    programs.require("ffmpeg", "Reading a video")
    source = f"file:{video.absolute()}"  # the prefix stops ffmpeg reading the name as an option or a URL
    lines: list[str] = []
    count = ["-select_streams", "v:0", "-count_packets", "-show_entries", "stream=nb_read_packets"]
    programs.run(["ffprobe", "-v", "error", *count, "-of", "default=nw=1:nk=1", source], video, lines.append)
    frames = max((int(line) for line in lines if line.isdecimal()), default=0)
    if frames == 0:
        raise InputError(f"{video}: there are no frames in it.")

    partial = folder.with_name(f"{folder.name}.partial").absolute()
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    spacing = -(-frames // _MOST_FRAMES)
    # Renumbering the kept frames at one a second stops ffmpeg from repeating them to fill the gaps.
    thinning = ["-vf", f"select=not(mod(n\\,{spacing})),setpts=N/TB", "-r", "1"]
    pattern = f"file:{str(partial).replace('%', '%%')}/frame_%05d.jpg"
    programs.run(
        ["ffmpeg", "-v", "error", "-i", source, "-map", "0:v:0", *thinning, "-q:v", "2", pattern], video
    )
    partial.rename(folder)
