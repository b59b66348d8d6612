"""Reads every splat primitive of a glTF file's default scene, and applies the transforms of its nodes."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from langsplat_st.formats import comments, frames, limits
from langsplat_st.formats.gltf.document import EXTENSION, Document, Node, Primitive, harmonic_names
from langsplat_st.geometry.rotations import rotations
from langsplat_st.geometry.splats import SH_DC, Splats, concatenated, sh_from_rgb
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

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
        parts = [
            frames.transformed(_splats(document, primitive), matrix, in_place=True)
            for primitive, matrix in placed
        ]
    except IndexError as error:
        raise InputError(
            "the file is damaged: it refers to a node, mesh, accessor or buffer that it lacks"
        ) from error
    return concatenated(parts)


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
    sh = torch.empty(len(means), (degree + 1) ** 2, 3, dtype=torch.float32)
    for index, name in enumerate(harmonic_names(degree)):
        sh[:, index] = column(name, 3)
    if options.get("colorSpace") == "lin_rec709_display":
        _convert_to_srgb(sh)
    scales, opacities = column(f"{EXTENSION}:SCALE", 3), column(f"{EXTENSION}:OPACITY", 1)[:, 0]
    if (scales < 0).float().mean() > 0.1:
        log.warning(
            "%s: its scales are negative, so they are read as logarithms, as splat-transform wrote them before 2.7.",
            document.path,
        )
        scales = scales.exp()
    if ((opacities < 0) | (opacities > 1.001)).float().mean() > 0.1:
        log.warning("%s: its opacities lie outside 0 to 1, so they are read as logits.", document.path)
        opacities = opacities.sigmoid()
    notes = primitive.extras if isinstance(primitive.extras, dict) else {}
    scalars = [
        name
        for name, i in attributes.items()
        if name[:1] == "_" and document.root.accessors[i].type == "SCALAR"
    ]
    return Splats(
        means=means,
        quats=column(f"{EXTENSION}:ROTATION", 4).roll(1, 1),
        scales=scales,
        opacities=opacities,
        sh=sh,
        extras={name[1:]: column(name, 1)[:, 0].numpy() for name in scalars if re.fullmatch("_[!-~]+", name)},
        antialiased=notes.get("antialiased") is True,
        # A comment on the vertical axis dates from before the splats were stood upright.
        comments=comments.without_up(map(str, notes["comments"]))
        if isinstance(notes.get("comments"), list)
        else (),
    )


def _convert_to_srgb(sh: Tensor) -> None:
    """Converts harmonics from linear RGB to sRGB: exactly for degree 0, and to first order for higher degrees."""
    linear = (sh[:, 0] * SH_DC + 0.5).clamp(min=0)
    dark, power = linear <= 0.0031308, 1.055 * linear ** (1 / 2.4)
    slope = torch.where(dark, 12.92, power / linear / 2.4)
    sh[:, :1] = sh_from_rgb(torch.where(dark, 12.92 * linear, power - 0.055))
    sh[:, 1:] *= slope[:, None]
