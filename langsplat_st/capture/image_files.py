"""Opens image files, and gives their pixels as they are stored, whatever the format."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pillow_heif
from PIL import ExifTags, Image, TiffImagePlugin
from torch import Tensor

from langsplat_st.support.errors import InputError

pillow_heif.register_heif_opener()

_MOST_PIXELS = 500 * 10**6  # phones take 200 million, which is over Pillow's own limit
_pillow_limit = threading.RLock()


class Orientation(NamedTuple):
    """How stored pixels are shown: turned clockwise by some quarter turns, and then perhaps mirrored left to right."""

    turns: int = 0
    mirrored: bool = False

    def size(self, width: int, height: int) -> tuple[int, int]:
        """The shown size of a stored size, or the other way round."""
        return (height, width) if self.turns % 2 else (width, height)

    def shown(self, stored: Tensor) -> Tensor:
        turned = stored.rot90(-self.turns)
        return turned.flip(1) if self.mirrored else turned

    def stored(self, shown: Tensor) -> Tensor:
        return (shown.flip(1) if self.mirrored else shown).rot90(self.turns)


_BY_EXIF_TAG = {
    tag: Orientation(turns, mirrored)
    for mirrored, tags in ((False, (1, 6, 3, 8)), (True, (2, 5, 4, 7)))
    for turns, tag in enumerate(tags)
}


class Header(NamedTuple):
    width: int  # as stored
    height: int
    orientation: Orientation
    has_alpha: bool


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    with _pillow_limit:
        # Pillow has one limit for the whole program, so it is lifted only while this file is open.
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            # Given a path, Pillow maps a plain TIFF into memory, and then scrambles it if it is stored on its side.
            with path.open("rb") as file, Image.open(file) as image:
                if image.width * image.height > _MOST_PIXELS:
                    raise ValueError(
                        f"it is {image.width}x{image.height}, and the limit is {_MOST_PIXELS // 10**6} megapixels"
                    )
                yield image
        except Image.UnidentifiedImageError as error:
            raise InputError(
                f"{path}: this photo cannot be read (it is in no known image format)."
            ) from error
        except (OSError, EOFError, SyntaxError, RuntimeError, ValueError) as error:
            raise InputError(f"{path}: this photo cannot be read ({error}).") from error
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def read_header(path: Path) -> Header:
    with opened_image(path) as image:
        size = image.size
        if isinstance(image, TiffImagePlugin.TiffImageFile):  # whose `size` may be the shown one
            size = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        return Header(*size, orientation_of(image), image.has_transparency_data)


def orientation_of(image: Image.Image) -> Orientation:
    """Call it before the pixels are loaded, which removes a TIFF's tag."""
    # Call the base class's getexif: the PNG plugin's version decodes the whole image to look for later EXIF data.
    return _BY_EXIF_TAG.get(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1), Orientation())


def as_stored(image: Image.Image) -> Image.Image:
    """Pillow applies a TIFF's orientation as it loads the pixels, and no other format's. This undoes that."""
    turns, mirrored = orientation_of(image)
    if image.format != "TIFF" or not (turns or mirrored):
        return image
    image.load()
    unmirrored = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else image
    return unmirrored.rotate(90 * turns, expand=True)
