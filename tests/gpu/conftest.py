"""The whole product on a GPU, real or pretended. These tests need none of the CPU's kernels."""

import warnings
from importlib.util import find_spec

_LIBRARIES = (
    "av",
    "pillow_heif",
    "cv2",
    "cpuinfo",
    "filelock",
    "gsplat",
    "huggingface_hub",
    "matplotlib",
    "platformdirs",
    "plyfile",
)
_LIBRARIES += (
    "pydantic",
    "safetensors",
    "scipy",
    "segment_anything",
    "skimage",
    "tqdm",
    "typer",
    "zstandard",
)

if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
    warnings.warn(f"tests/gpu is left out, for want of {', '.join(missing)}.", stacklevel=1)
    collect_ignore_glob = ["test_*.py"]
