"""Reads every splat primitive of a glTF file's default scene, and applies the transforms of its nodes."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from langsplat_st.formats import frames, limits
from langsplat_st.formats.gltf.document import EXTENSION, Document, Node, Primitive, harmonic_names
from langsplat_st.geometry.rotations import rotations
from langsplat_st.geometry.splats import SH_DC, Splats, sh_from_rgb
from langsplat_st.support.errors import InputError

_UNDERSTOOD = (EXTENSION, "KHR_mesh_quantization", "KHR_materials_unlit")


def read(path: Path) -> Splats:
    document = Document(path)
    try:
        placed = list(_placed(document))
        if not placed:
            raise InputError(f"it has no {EXTENSION} primitive, so it is a mesh or a plain point cloud")
        if needed := [name for name in document.root.extensionsRequired if name not in _UNDERSTOOD]:
            raise InputError(f"it needs the extension {needed[0]}, which is not supported")
        limits.require_count(
            sum(document.root.accessors[p.attributes.get("POSITION", 0)].count for p, _ in placed)
        )
        parts = [frames.transformed(_splats(document, primitive), matrix) for primitive, matrix in placed]
    except IndexError as error:
        raise InputError(
            "the file is damaged: it refers to a node, mesh, accessor or buffer that it lacks"
        ) from error
    return parts[0] if len(parts) == 1 else _joined(parts)


def _placed(document: Document) -> Iterator[tuple[Primitive, Tensor]]:
    """Yields each splat primitive with the matrix [4,4] that takes it to world space in PLY's frame."""
    root = document.root
    children = {child for node in root.nodes for child in node.children}
    tops = (
        root.scenes[root.scene].nodes
        if root.scenes
        else [i for i in range(len(root.nodes)) if i not in children]
    )
    waiting, visited = [(index, frames.FROM_GLTF.double()) for index in reversed(tops)], set()
    while waiting:
        index, parent = waiting.pop()
        node = root.nodes[index]
        matrix = parent @ _matrix(node)
        if index in visited or not matrix.float().isfinite().all():
            raise InputError(
                f"the file is damaged: node {index} has two parents, or a transform that is none"
            )
        visited.add(index)
        waiting += [(child, matrix) for child in reversed(node.children)]
        for primitive in () if node.mesh is None else root.meshes[node.mesh].primitives:
            if EXTENSION in primitive.extensions:
                yield primitive, matrix


def _matrix(node: Node) -> Tensor:
    if node.matrix:
        return torch.tensor(node.matrix, dtype=torch.float64).view(4, 4).T
    matrix = torch.eye(4, dtype=torch.float64)
    matrix[:3, :3] = rotations(matrix.new_tensor([node.rotation]).roll(1, 1))[0] * matrix.new_tensor(
        node.scale
    )
    matrix[:3, 3] = matrix.new_tensor(node.translation)
    return matrix


def _splats(document: Document, primitive: Primitive) -> Splats:
    attributes, options = primitive.attributes, primitive.extensions[EXTENSION]
    if options.get("extensions") or options.get("kernel", "ellipse") != "ellipse":
        raise InputError(
            f"its splats are compressed or of another kernel ({str(options)[:200]}), which is not supported"
        )

    def column(name: str, *widths: int) -> Tensor:
        if name not in attributes:
            raise InputError(f"a primitive lacks {name}; it may follow an early draft of the extension")
        values = document.array(attributes[name], *widths)
        if len(values) != document.root.accessors[attributes["POSITION"]].count:
            raise InputError(f"{name} does not have a value for each position")
        return torch.from_numpy(values)

    means = column("POSITION", 3)
    degree = max(n for n in range(4) if n == 0 or harmonic_names(n)[-1] in attributes)
    sh = torch.stack([column(name, 3) for name in harmonic_names(degree)], dim=1)
    scalars = [
        name
        for name, i in attributes.items()
        if name[:1] == "_" and document.root.accessors[i].type == "SCALAR"
    ]
    return Splats(
        means=means,
        quats=column(f"{EXTENSION}:ROTATION", 4).roll(1, 1),
        scales=column(f"{EXTENSION}:SCALE", 3),
        opacities=column(f"{EXTENSION}:OPACITY", 1)[:, 0],
        sh=_in_srgb(sh) if options.get("colorSpace") == "lin_rec709_display" else sh,
        extras={name[1:]: column(name, 1)[:, 0].numpy() for name in scalars if re.fullmatch("_[!-~]+", name)},
        antialiased=isinstance(primitive.extras, dict) and primitive.extras.get("antialiased") is True,
    )


def _in_srgb(sh: Tensor) -> Tensor:
    """Converts harmonics from linear RGB to sRGB: exactly for degree 0, and to first order for higher degrees."""
    linear = (sh[:, 0] * SH_DC + 0.5).clamp(min=0)
    dark, power = linear <= 0.0031308, 1.055 * linear ** (1 / 2.4)
    slope = torch.where(dark, 12.92, power / linear / 2.4)
    return torch.cat(
        [sh_from_rgb(torch.where(dark, 12.92 * linear, power - 0.055)), sh[:, 1:] * slope[:, None]], dim=1
    )


def _joined(parts: list[Splats]) -> Splats:
    most = max(part.sh.shape[1] for part in parts)
    means, quats, scales, opacities = map(torch.cat, zip(*(part.geometry for part in parts), strict=True))
    sh = torch.cat([pad(part.sh, (0, 0, 0, most - part.sh.shape[1])) for part in parts])
    names = dict.fromkeys(name for part in parts for name in part.extras)
    extras = {
        name: np.concatenate([p.extras.get(name, np.zeros(len(p), np.float32)) for p in parts])
        for name in names
    }
    return Splats(means, quats, scales, opacities, sh, extras, all(part.antialiased for part in parts))
