"""Writes frames as a video, through ffmpeg."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from langsplat_st.support import programs
from langsplat_st.support.safe_writes import replacing

# Video players need yuv420p, which requires an even width and height.
_EVEN_SIDES = ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p"]
_ENCODINGS = {
    ".mp4": [*_EVEN_SIDES, "-crf", "18", "-movflags", "+faststart"],
    ".webm": [*_EVEN_SIDES, "-crf", "24", "-b:v", "0"],
    ".gif": ["-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse"],
}
SUFFIXES = tuple(_ENCODINGS)


def write_video(frames: Iterable[Image.Image], path: Path, rate: int) -> None:
    programs.require("ffmpeg", "Writing a video")
    with tempfile.TemporaryDirectory() as folder, replacing(path) as partial:
        for i, frame in enumerate(frames):
            frame.save(Path(folder, f"{i}.png"), compress_level=1)
        source = ["-framerate", str(rate), "-i", f"file:{folder.replace('%', '%%')}/%d.png"]
        # Encode to a temporary file and then copy it, because some ffmpeg versions report success on a full disk.
        encoded = Path(folder, f"video{path.suffix.lower()}")
        programs.run(
            ["ffmpeg", "-v", "error", "-xerror", *source, *_ENCODINGS[encoded.suffix], f"file:{encoded}"],
            path,
        )
        shutil.copyfile(encoded, partial)
