"""Converts a video frame to sRGB, whatever its matrix, primaries and transfer function.

Phones record HDR by default. Read as if it were ordinary video, it looks washed out and shifts in hue.
"""

from functools import cache

import av
import cv2
import numpy as np

# Code points of ITU-T H.273, which video files are tagged with.
_UNSPECIFIED, _PQ, _HLG = 2, 16, 18
_TO_BT709 = {  # by primaries, for linear light
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
_GAMMA = 2.4  # of a standard video display (BT.1886)
_WHITE_NITS = 203  # diffuse white in HDR (BT.2408)
_KNEE = 0.8  # HDR highlights above this share of white are compressed, so that they are not clipped


def srgb_pixels(frame: av.VideoFrame) -> np.ndarray:
    """uint8 [H,W,3]."""
    # Players take untagged HD video to be BT.709, where FFmpeg's converter would assume BT.601.
    is_untagged_hd = frame.colorspace == _UNSPECIFIED and min(frame.width, frame.height) >= 720
    matrix = "itu709" if is_untagged_hd else None
    is_hdr = frame.color_trc in (_PQ, _HLG)
    if not is_hdr and frame.color_primaries not in _TO_BT709:
        return frame.to_ndarray(format="rgb24", src_colorspace=matrix)
    signal = np.asarray(frame.to_ndarray(format="rgb48le", src_colorspace=matrix), np.uint16)
    light = _light_by_signal(frame.color_trc)[signal]
    light = cv2.transform(light, np.array(_TO_BT709.get(frame.color_primaries, np.eye(3)))).clip(min=0)
    if is_hdr:
        peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(min=_KNEE)
        excess = peak - _KNEE
        light *= ((_KNEE + (1 - _KNEE) * excess / (excess + 1 - _KNEE)) / peak)[..., None]
    return cv2.convertScaleAbs(cv2.pow(light, 1 / _GAMMA), alpha=255)


@cache
def _light_by_signal(transfer: int) -> np.ndarray:
    """The displayed light for each 16-bit value, where diffuse white is 1. The formulas are those of BT.2100."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == _HLG:
        scene = np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
        light = 1000 * scene**1.2 / _WHITE_NITS  # on the reference display of 1,000 nits, channel by channel
    elif transfer == _PQ:
        root = signal ** (1 / 78.84375)
        light = 10_000 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (
            1 / 0.1593017578125
        )
        light /= _WHITE_NITS
    else:
        light = signal**_GAMMA
    return light.astype(np.float32)
