"""Takes frames from a video, as a player shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from PIL import Image

from langsplat_st.capture.frame_choice import chosen_frames, sharpness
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
    with _opened(video) as container:
        streams = container.streams.video
        count = sum(packet.size > 0 for packet in container.demux(streams[0])) if streams else 0
    sharpnesses = []
    with _opened(video) as container:
        for frame in container.decode(video=0) if count else ():
            sharpnesses.append(sharpness(frame))
            progress("Finding sharp frames", min(1, len(sharpnesses) / count), "")
    if not sharpnesses:
        raise InputError(f"{video}: there are no frames in it.")
    numbers = {index: number for number, index in enumerate(chosen_frames(sharpnesses, _MOST_FRAMES), 1)}
    with _opened(video) as container, scratch_folder(folder.parent) as scratch:
        pixel_shape = float(container.streams.video[0].sample_aspect_ratio or 1)
        for index, frame in enumerate(container.decode(video=0)):
            if index == 0:
                matrix = _display_matrix(frame)
            if index in numbers:
                image = _as_shown(Image.fromarray(srgb_pixels(frame)), pixel_shape, matrix)
                image.save(scratch / f"frame_{numbers[index]:05}.jpg", quality=95, subsampling=0)
            progress("Reading the video", (index + 1) / len(sharpnesses), "")
        scratch.rename(folder)


@contextmanager
def _opened(video: Path) -> Iterator[av.container.InputContainer]:
    try:
        with video.open("rb") as file, av.open(file, "r", container_options=_CONTAINERS) as container:
            for stream in container.streams.video[:1]:
                stream.thread_type = "AUTO"
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"{video}: this is not a video, or it is cut off or damaged ({error.strerror})."
        ) from error


def _display_matrix(frame: av.VideoFrame) -> np.ndarray:
    """[2,2]: a player shows the stored pixel (x, y) at (x, y) times this matrix."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _as_shown(image: Image.Image, pixel_shape: float, matrix: np.ndarray) -> Image.Image:
    """Makes the pixels square, and applies the nearest quarter turn or flip. `pixel_shape` is width over height."""
    image = image.resize((max(1, round(image.width * pixel_shape)), image.height), Image.Resampling.LANCZOS)
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        image, matrix = image.transpose(Image.Transpose.TRANSPOSE), matrix[::-1]
    if matrix[0, 0] < 0:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if matrix[1, 1] < 0:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return image
