"""Collects and formats the facts that `info` prints about a splat file, a capture or a scene."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from langsplat_st.capture.footage import Footage
from langsplat_st.capture.opening import CAPTURE_SUFFIXES, opened_capture
from langsplat_st.formats.splat_files import is_splat_file, load_splats
from langsplat_st.geometry import Camera, Splats
from langsplat_st.scene import storage
from langsplat_st.support.lengths import length_text
from langsplat_st.views import up
from langsplat_st.views.layout import up_of_splats

Facts = dict[str, Any]


def describe(path: Path, spz_frame: str | None = None, lod: int | None = None) -> Facts:
    if storage.is_begun(path):
        return _scene(storage.read(path))
    if is_splat_file(path) or not (path.is_dir() or path.suffix.lower() in CAPTURE_SUFFIXES):
        splats = load_splats(path, spz_frame=spz_frame, lod=lod)
        visible = (splats.opacities > 1 / 255).any()
        found = up_of_splats(splats, str(path)) if visible else None
        return {
            "kind": "splats",
            **_splats(splats),
            "up": found and f"{up.describe(found.direction)} ({found.reason})",
        }
    with opened_capture(path) as capture:
        if isinstance(capture, Footage):
            return {"kind": "capture", "posed": False, "photos": len(capture.photos) or None}
        counts = {"photos": len(capture.photos), "points": len(capture.read_points()[0])}
    return {"kind": "capture", "posed": True, **_cameras(capture.cameras.values()), **counts}


def as_text(facts: Facts) -> str:
    def worded(value: Any) -> str:
        if isinstance(value, list):
            return "(" + ", ".join(map(worded, value)) + ")" if value else "none"
        if isinstance(value, dict):
            return ", ".join(f"{count} of {name}" for name, count in value.items())
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:.4g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    if bounds := facts.get("bounds"):
        extent = max(high - low for low, high in zip(*bounds, strict=True))
        facts = facts | {
            "bounds": [[length_text(value, extent, digits=5) for value in corner] for corner in bounds]
        }
    return "\n".join(f"{name:14}{worded(value)}" for name, value in facts.items() if value is not None)


def _splats(splats: Splats) -> Facts:
    drawn = splats.means[(splats.opacities > 0) & splats.means.isfinite().all(1)]
    return {
        "gaussians": len(splats),
        "invisible": len(splats) - len(drawn),
        "sh_degree": splats.sh_degree,
        "antialiased": splats.antialiased,
        "bounds": splats.in_file_coordinates(torch.stack(drawn.aminmax(dim=0))).tolist()
        if len(drawn)
        else None,
        "properties": list(splats.extras),
    }


def _cameras(cameras: Iterable[Camera]) -> Facts:
    sizes = Counter(f"{camera.width}x{camera.height}" for camera in cameras)
    return {"cameras": sizes.total(), "sizes": dict(sizes)}


def _scene(contents: storage.Contents) -> Facts:
    origin = contents.origin
    return {
        "kind": "scene",
        "source": origin.source,
        **_splats(contents.splats),
        **_cameras(contents.cameras.values()),
        "field": contents.field.kind,
        "field_bytes": sum(tensor.nbytes for tensor in contents.field.tensors().values()),
        "segmenter": origin.segmenter and origin.segmenter.name,
        "model": origin.embedder and origin.embedder.name,
        "views": origin.views,
        "held_out": origin.held_out,
        "coverage": origin.coverage,
    }
