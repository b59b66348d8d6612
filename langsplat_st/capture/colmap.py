"""COLMAP's sparse models, binary and text."""

import logging
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from langsplat_st.capture.lost_poses import valid_poses
from langsplat_st.formats import ply
from langsplat_st.geometry.camera import Camera, intrinsics
from langsplat_st.geometry.lens import Lens
from langsplat_st.support.errors import InputError, not_utf8

# Each camera model's parameters, listed in the order of COLMAP's model ids. k1, k2, ... are radial distortion
# coefficients, and d1, d2, ... are those of the rational model's denominator. An empty string marks a model that we
# cannot undistort.
_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
    "FOV": "",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "",
    "RAD_TAN_THIN_PRISM_FISHEYE": "",
    "SIMPLE_DIVISION": "",
    "DIVISION": "",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "",
    "EQUIRECTANGULAR": "",
}

log = logging.getLogger(__name__)

T = TypeVar("T")


class _Image(NamedTuple):
    name: str
    camera_id: int
    pose: Sequence[float]  # camera from world: a wxyz quaternion, then a translation


def is_model(folder: Path) -> bool:
    return any((folder / f"cameras{suffix}").is_file() for suffix in (".bin", ".txt"))


def largest_model(model: Path) -> Path:
    """COLMAP numbers its models in the order that it finds them, so sparse/0 may be a small fragment."""
    if not model.name.isdecimal():
        return model
    models = [path for path in sorted(model.parent.iterdir()) if path.name.isdecimal() and is_model(path)]
    if len(models) < 2:
        return model
    counts = {path: len(_read(path, "images", _binary_image, _text_images)) for path in models}
    largest = max(counts, key=counts.__getitem__)
    log.info(
        "%s has %d models. Using the largest, %s, with %d photos.",
        model.parent,
        len(models),
        largest.name,
        counts[largest],
    )
    return largest


def read_cameras(folder: Path) -> dict[str, Camera]:
    """The camera of each posed photo, by the photo's path within the images folder."""
    unposed = dict(_read(folder, "cameras", _binary_camera, _text_cameras))
    images = {image.name: image for image in _read(folder, "images", _binary_image, _text_images)}
    cameras = {}
    for name, viewmat in valid_poses(
        {name: _viewmat(image.pose) for name, image in images.items()}, folder
    ).items():
        camera_id = images[name].camera_id
        if camera_id not in unposed:
            raise InputError(f"{folder}: {name} uses camera {camera_id}, which the model does not list.")
        cameras[name] = Camera(viewmat, *unposed[camera_id])
    return cameras


def _viewmat(pose: Sequence[float]) -> Tensor | None:
    if not all(map(math.isfinite, pose)) or not any(pose[:4]):
        return None
    viewmat = torch.eye(4, dtype=torch.float64)
    viewmat[:3, :3] = torch.from_numpy(Rotation.from_quat([*pose[1:4], pose[0]]).as_matrix())
    viewmat[:3, 3] = viewmat.new_tensor(pose[4:])
    return viewmat


def _read(
    folder: Path, stem: str, binary: Callable[["_Cursor"], T], text: Callable[[Iterator[str]], Iterator[T]]
) -> list[T]:
    path = next((p for p in (folder / f"{stem}.bin", folder / f"{stem}.txt") if p.is_file()), None)
    if path is None:
        raise InputError(f"{folder}: this COLMAP model has no {stem}.bin or {stem}.txt.")
    try:
        if path.suffix == ".bin":
            cursor = _Cursor(path.read_bytes())
            return [binary(cursor) for _ in range(cursor.take("Q")[0])]
        lines = map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())
        return list(text(line for line in lines if not line.startswith("#")))
    except (struct.error, EOFError) as error:
        raise InputError(f"{path}: the file is cut off, or is not COLMAP's.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: {not_utf8(error)}.") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from error


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def take(self, layout: str) -> tuple:
        values = struct.unpack_from(f"<{layout}", self._data, self._offset)
        self._offset += struct.calcsize(f"<{layout}")
        return values

    def text(self) -> str:
        start, end = self._offset, self._data.find(0, self._offset)
        if end < 0:
            raise EOFError
        self._offset = end + 1
        try:
            return self._data[start:end].decode()
        except UnicodeDecodeError as error:
            raise ValueError(
                f"the name {error.object.decode(errors='replace')[:80]!r} is not UTF-8. Convert the model to text with "
                "`colmap model_converter`, and save images.txt as UTF-8"
            ) from error

    def skip_list(self, item_size: int) -> None:
        (count,) = self.take("Q")
        self._offset += count * item_size
        if self._offset > len(self._data):
            raise EOFError


def _fields(line: str, *kinds: Callable[[str], object], rest: Callable[[str], object] | None = None) -> list:
    """Splits a line into words, and converts each with the matching function in `kinds`.

    Extra words are converted with `rest`. Without `rest`, they stay part of the last field.
    """
    words = line.split(maxsplit=-1 if rest else len(kinds) - 1)
    further = [rest] * (len(words) - len(kinds)) if rest else []
    try:
        return [kind(word) for kind, word in zip([*kinds, *further], words, strict=True)]
    except ValueError:
        raise ValueError(f"the line {line[:80]!r} is not in COLMAP's format") from None


def _number(word: str) -> float:
    return float(word.replace("nan(ind)", "nan"))  # as COLMAP writes NaN on Windows


def _parameter_names(model: str) -> list[str]:
    if model == "EQUIRECTANGULAR":
        raise ValueError(
            "camera model EQUIRECTANGULAR is not supported; cut the panoramas into ordinary views first"
        )
    if not _MODELS.get(model):
        raise ValueError(f"camera model {model} is not supported; run `colmap image_undistorter` first")
    return _MODELS[model].split()


def _unposed(model: str, width: int, height: int, values: Sequence[float]) -> tuple[Tensor, int, int, Lens]:
    names = _parameter_names(model)
    if len(values) != len(names):
        raise ValueError(f"a {model} camera has {len(names)} parameters, not {len(values)}")
    named = dict(zip(names, values, strict=True))
    fx, fy = named.get("fx", values[0]), named.get("fy", values[0])
    if not all(map(math.isfinite, values)) or min(fx, fy, width, height) <= 0:
        raise ValueError("a camera's size or focal length is not a positive number")
    radial, divisor = (tuple(value for name, value in named.items() if name[0] == letter) for letter in "kd")
    lens = Lens(radial, divisor, (named.get("p2", 0.0), named.get("p1", 0.0)), fisheye="FISHEYE" in model)
    return intrinsics(fx, fy, named["cx"], named["cy"]), width, height, lens


def _binary_camera(cursor: _Cursor) -> tuple[int, tuple[Tensor, int, int, Lens]]:
    camera_id, model_id, width, height = cursor.take("IiQQ")
    model = dict(enumerate(_MODELS)).get(model_id, f"number {model_id}")
    return camera_id, _unposed(model, width, height, cursor.take(f"{len(_parameter_names(model))}d"))


def _text_cameras(lines: Iterator[str]) -> Iterator[tuple[int, tuple[Tensor, int, int, Lens]]]:
    for line in filter(None, lines):
        camera_id, model, width, height, *values = _fields(line, int, str.upper, int, int, rest=float)
        yield camera_id, _unposed(model, width, height, values)


def _binary_image(cursor: _Cursor) -> _Image:
    _, *pose, camera_id = cursor.take("I7dI")
    name = cursor.text()
    cursor.skip_list(24)  # the image's 2D feature points
    return _Image(name, camera_id, pose)


def _text_images(lines: Iterator[str]) -> Iterator[_Image]:
    # Each image line is followed by a line of feature points, which is often empty and which some programs drop. So
    # lines cannot be read in pairs. Instead, an image line ends in a file name, and a point line in an integer id.
    for line in filter(None, lines):
        if not line.rsplit(maxsplit=1)[-1].removeprefix("-").isdecimal():
            _, *pose, camera_id, name = _fields(line, int, *[_number] * 7, int, str)
            yield _Image(name, camera_id, pose)


def read_points(folder: Path) -> tuple[Tensor, Tensor]:
    """Returns the 3D points' positions [P,3] and colours [P,3] in [0, 1]. P is 0 if there is no points3D file."""
    present = any((folder / f"points3D{suffix}").is_file() for suffix in (".bin", ".txt"))
    if not present and (folder / "points3D.ply").is_file():
        return ply.read_points(folder / "points3D.ply")
    rows = _read(folder, "points3D", _binary_point, _text_points) if present else []
    table = torch.tensor(rows, dtype=torch.float64).view(-1, 6)
    return table[:, :3], table[:, 3:].float() / 255


def _binary_point(cursor: _Cursor) -> Sequence[float]:
    row = cursor.take("8x3d3B8x")
    cursor.skip_list(8)  # the point's track
    return row


def _text_points(lines: Iterator[str]) -> Iterator[Sequence[float]]:
    return (_fields(line, int, *[_number] * 6, str)[1:7] for line in filter(None, lines))
