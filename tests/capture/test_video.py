"""Frames from videos: which are taken, which way up, and in what colours."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageFilter

import langsplat_st as ls
from langsplat_st.capture.frame_choice import chosen_frames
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


def numbered(count, blurred=lambda index: False):
    """Frames whose left half is a texture, and whose right half spells their index in two greys."""
    texture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)).convert("RGB")
    for index in range(count):
        image = Image.new("RGB", (64, 32), (16 * (index // 16),) * 3)
        image.paste((16 * (index % 16),) * 3, (32, 16, 64, 32))
        image.paste(texture.filter(ImageFilter.GaussianBlur(1)) if blurred(index) else texture)
        yield image


def taken(frames, folder):
    write_video(frames, folder / "a.mp4", rate=30)
    greys = [
        (f[4:12, 40:].mean(), f[20:28, 40:].mean()) for f in frames_of(folder / "a.mp4", folder / "frames")
    ]
    return [16 * round(high / 16) + round(low / 16) for high, low in greys]


@pytest.mark.parametrize("count", [1, 7, 121, 250])
def test_a_long_video_is_thinned_evenly(tmp_path, count):
    indices = taken(numbered(count), tmp_path)
    assert len(set(indices)) == min(count, 120)
    assert indices == pytest.approx(np.linspace(0, count - 1, min(count, 120)), abs=2)


@pytest.mark.parametrize(
    ("count", "blurred", "expected"),
    [(240, lambda i: i % 4 == 0, 120), (200, lambda i: i % 40 < 12, 120), (60, lambda i: i % 3 > 0, 20)],
    ids=["every fourth", "bursts", "most of a short video"],
)
def test_blurred_frames_are_not_taken(tmp_path, count, blurred, expected):
    indices = taken(numbered(count, blurred), tmp_path)
    assert len(indices) == expected and not any(map(blurred, indices))


def test_a_long_stretch_with_little_detail_still_gives_frames():
    indices = chosen_frames([100.0] * 300 + [5.0] * 300, 120)
    assert len(indices) == 120 and np.diff(indices).max() <= 25


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), Image.Transpose.ROTATE_270),  # a quarter turn clockwise, as a phone writes it
        ((0, -1, 1, 0), Image.Transpose.ROTATE_90),
        ((-1, 0, 0, -1), Image.Transpose.ROTATE_180),
        ((-1, 0, 0, 1), Image.Transpose.FLIP_LEFT_RIGHT),
        ((1, 0, 0, -1), Image.Transpose.FLIP_TOP_BOTTOM),
        ((0, 1, 1, 0), Image.Transpose.TRANSPOSE),
        ((0, -1, -1, 0), Image.Transpose.TRANSVERSE),
    ],
)
@pytest.mark.parametrize("stored_width", [64, 48, 96])
def test_frames_are_turned_flipped_and_stretched_as_a_player_shows_them(
    tmp_path, matrix, shown, stored_width
):
    image = Image.new("RGB", (64, 32))
    image.paste("white", (0, 0, 16, 16))
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", Fraction(30), width=stored_width, height=32)
        stream.codec_context.sample_aspect_ratio = Fraction(64, stored_width)
        frame = av.VideoFrame.from_image(image.resize((stored_width, 32)))
        container.mux(stream.encode(frame) + stream.encode())
    data, (a, b, c, d) = (tmp_path / "a.mp4").read_bytes(), 2**16 * np.array(matrix)
    at, written = data.index(b"tkhd") + 44, np.array([a, b, 0, c, d, 0, 0, 0, 2**30], ">i4").tobytes()
    (tmp_path / "a.mp4").write_bytes(data[:at] + written + data[at + 36 :])
    (frame,), expected = (
        frames_of(tmp_path / "a.mp4", tmp_path / "frames"),
        np.asarray(image.transpose(shown)),
    )
    assert frame.shape == expected.shape and np.abs(frame - expected).mean() < 4


@pytest.mark.parametrize("text", ["not a video", "ffconcat version 1.0\nfile a.mp4\n"])
def test_what_is_no_video_is_named(tmp_path, text):
    write_video([Image.new("RGB", (32, 32))], tmp_path / "a.mp4", rate=30)
    (tmp_path / "b.mp4").write_text(text)
    with pytest.raises(ls.InputError, match="b.mp4: this is not a video"):
        extract_frames(tmp_path / "b.mp4", tmp_path / "frames")
    assert not (tmp_path / "frames").exists()
