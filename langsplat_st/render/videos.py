"""Writes frames as a video. Each is encoded as it comes, so memory does not grow with their number."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from PIL import Image

from langsplat_st.support.safe_writes import writing

_CODECS = {
    ".mp4": ("libx264", {"crf": "18"}),
    ".webm": ("libvpx-vp9", {"crf": "24", "b": "0"}),
    ".gif": ("gif", {}),
}
SUFFIXES = tuple(_CODECS)
_BT709, _LIMITED_RANGE = 1, 1  # code points that a video is tagged with


def write_video(frames: Iterable[Image.Image], path: Path, rate: int, overwrite: bool = False) -> None:
    suffix = path.suffix.lower()
    codec, options = _CODECS[suffix]
    index_first = (
        {"movflags": "+faststart"} if suffix == ".mp4" else {}
    )  # so that a browser can play it as it loads
    with (
        writing(path, overwrite) as partial,
        av.open(f"file:{partial}", "w", options=index_first) as container,
    ):
        stream = container.add_stream(codec, rate, options)
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        for index, image in enumerate(frames):
            frame = _with_palette(image) if suffix == ".gif" else _in_bt709(image)
            if index == 0:
                context.width, context.height, context.pix_fmt = frame.width, frame.height, frame.format.name
                if suffix != ".gif":
                    context.colorspace = context.color_primaries = context.color_trc = _BT709
                    context.color_range = _LIMITED_RANGE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _in_bt709(image: Image.Image) -> av.VideoFrame:
    """Players need sides of even length, so an odd one repeats its last row or column."""
    pixels = np.pad(np.asarray(image), ((0, image.height % 2), (0, image.width % 2), (0, 0)), mode="edge")
    return av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
        format="yuv420p", dst_colorspace="itu709"
    )


def _with_palette(image: Image.Image) -> av.VideoFrame:
    indexed = image.quantize(256)
    colors = np.array(indexed.getpalette(), np.uint8).reshape(-1, 3)
    argb = np.full((256, 4), 255, np.uint8)
    argb[: len(colors), 1:] = colors
    return av.VideoFrame.from_ndarray((np.asarray(indexed), argb), format="pal8")  # type: ignore[arg-type]
