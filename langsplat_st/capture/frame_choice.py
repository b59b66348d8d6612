"""Chooses which frames of a video become photos: sharp ones, spread over its whole length."""

from collections.abc import Sequence

import av
import cv2
import numpy as np

_JUDGED_SIDE = 1024  # larger frames are reduced to this, which saves time and averages out noise
_NEIGHBOURS = (
    30  # a frame is compared with this many around it, since how much detail there is depends on the view
)
_BLURRED_BELOW = 0.4  # as a share of the neighbours' sharpness
_NOISE = 1.0  # added to every sharpness, so that frames with no detail are all alike


def sharpness(frame: av.VideoFrame) -> float:
    """The mean square of the Laplacian of the frame's grey levels."""
    scale = min(1, _JUDGED_SIDE / max(frame.width, frame.height))
    width, height = (max(1, round(scale * side)) for side in (frame.width, frame.height))
    grey = frame.to_ndarray(width=width, height=height, format="gray", interpolation="AREA")
    return _NOISE + float(np.square(cv2.Laplacian(grey, cv2.CV_32F)).mean())


def chosen_frames(sharpnesses: Sequence[float], most: int) -> list[int]:
    """Leaves out the blurred frames, cuts the rest into at most `most` equal runs, and takes the sharpest of each."""
    values, usable = np.array(sharpnesses), []
    for index, value in enumerate(values):
        first = max(0, min(index - _NEIGHBOURS // 2, len(values) - _NEIGHBOURS - 1))
        # The second sharpest is the standard, so that one odd frame, such as a flash, does not rule out the others.
        standard = np.sort(values[first : first + _NEIGHBOURS + 1])[-2:][0]
        if value >= _BLURRED_BELOW * standard:
            usable.append(index)
    runs = min(most, len(usable))
    starts = [run * len(usable) // runs for run in range(1, runs)]
    return [int(run[values[run].argmax()]) for run in np.split(np.array(usable), starts)]
