"""Takes evenly spaced frames from a video."""

from pathlib import Path

import av
from PIL import Image

from langsplat_st.capture.video_color import srgb_pixels
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress, silent
from langsplat_st.support.safe_writes import scratch_folder

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm")
_MOST_FRAMES = 120
# Only real video containers: a playlist with a video's extension could make FFmpeg open other files or addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpegts"}


def extract_frames(video: Path, folder: Path, progress: Progress = silent) -> None:
    """Saves the frames upright, in sRGB and at full size. The folder appears only once it is complete."""
    try:
        with video.open("rb") as file, av.open(file, "r", container_options=_CONTAINERS) as container:
            streams = container.streams.video
            count = sum(packet.size > 0 for packet in container.demux(streams[0])) if streams else 0
        if count == 0:
            raise InputError(f"{video}: there are no frames in it.")
        spacing = -(-count // _MOST_FRAMES)
        with (
            video.open("rb") as file,
            av.open(file, "r", container_options=_CONTAINERS) as container,
            scratch_folder(folder.parent) as scratch,
        ):
            container.streams.video[0].thread_type = "AUTO"
            for index, frame in enumerate(container.decode(video=0)):
                if index % spacing == 0:
                    image = Image.fromarray(srgb_pixels(frame)).rotate(frame.rotation, expand=True)
                    image.save(scratch / f"frame_{index // spacing + 1:05}.jpg", quality=95, subsampling=0)
                progress("Reading the video", (index + 1) / count, "")
            scratch.rename(folder)
    except av.FFmpegError as error:
        raise InputError(
            f"{video}: this is not a video, or it is cut off or damaged ({error.strerror})."
        ) from error
