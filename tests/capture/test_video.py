"""Frames from videos: which are taken, which way up, and in what colours."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import langsplat_st as ls
from langsplat_st.capture.video import extract_frames
from langsplat_st.render.videos import write_video

RED = np.array([224, 32, 32])
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def hlg(nits):
    light = (nits / 1000) ** (1 / 1.2)
    return np.where(
        light < 1 / 12, np.sqrt(3 * light), 0.17883277 * np.log(abs(12 * light - 0.28466892)) + 0.55991073
    )


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def frames_of(video, folder):
    extract_frames(video, folder)
    return [np.asarray(Image.open(path)).astype(int) for path in sorted(folder.iterdir())]


@pytest.mark.parametrize(("transfer", "code"), [(hlg, 18), (pq, 16)])
def test_a_phones_hdr_video_gives_ordinary_colours(tmp_path, transfer, code):
    r, g, b = transfer(203 * BT709_TO_BT2020 @ (RED / 255) ** 2.4)
    luma = 0.2627 * r + 0.678 * g + 0.0593 * b
    values = (64 + 876 * luma, 512 + 896 * (b - luma) / 1.8814, 512 + 896 * (r - luma) / 1.4746)
    frame = av.VideoFrame(64, 64, "yuv420p10le")
    for plane, value in zip(frame.planes, values, strict=True):
        plane.update(np.full(plane.buffer_size // 2, round(value), "<u2"))
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", Fraction(30), width=64, height=64, pix_fmt="yuv420p10le")
        context = stream.codec_context
        context.colorspace, context.color_primaries, context.color_trc, context.color_range = 9, 9, code, 1
        container.mux(stream.encode(frame) + stream.encode())
    assert np.abs(frames_of(tmp_path / "a.mkv", tmp_path / "frames")[0] - RED).max() <= 4


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_our_videos_are_tagged_and_keep_their_colours(tmp_path, name):
    write_video([Image.new("RGB", (65, 47), tuple(RED))] * 3, tmp_path / name, rate=30)
    with av.open(tmp_path / name) as container:
        frame = next(container.decode(video=0))
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (1, 1, 1)
    assert np.abs(frames_of(tmp_path / name, tmp_path / "frames")[0] - RED).max() <= 4


def test_a_long_video_is_thinned_evenly(tmp_path):
    write_video((Image.new("RGB", (32, 32), (i, i, i)) for i in range(250)), tmp_path / "a.mp4", rate=30)
    greys = [frame.mean() for frame in frames_of(tmp_path / "a.mp4", tmp_path / "frames")]
    assert greys == pytest.approx(range(0, 250, 3), abs=3)


def test_a_video_shot_upright_gives_upright_frames(tmp_path):
    image = Image.new("RGB", (64, 32))
    image.paste("white", (0, 0, 16, 32))
    write_video([image], tmp_path / "a.mp4", rate=30)
    # The track's display matrix becomes a quarter turn clockwise, as a phone writes it.
    data = (tmp_path / "a.mp4").read_bytes()
    at = data.index(b"tkhd") + 44
    turn = np.array([0, 2**16, 0, -(2**16), 0, 0, 0, 0, 2**30], ">i4").tobytes()
    (tmp_path / "a.mp4").write_bytes(data[:at] + turn + data[at + 36 :])
    (frame,) = frames_of(tmp_path / "a.mp4", tmp_path / "frames")
    assert frame.shape == (64, 32, 3) and frame[:12].min() > 240 and frame[20:].max() < 15


@pytest.mark.parametrize("text", ["not a video", "ffconcat version 1.0\nfile a.mp4\n"])
def test_what_is_no_video_is_named(tmp_path, text):
    write_video([Image.new("RGB", (32, 32))], tmp_path / "a.mp4", rate=30)
    (tmp_path / "b.mp4").write_text(text)
    with pytest.raises(ls.InputError, match="b.mp4: this is not a video"):
        extract_frames(tmp_path / "b.mp4", tmp_path / "frames")
    assert not (tmp_path / "frames").exists()
