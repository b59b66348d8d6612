"""A capture of three coloured squares, and fake models that know those colours by name."""

import hashlib
import json
import struct
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import langsplat_st as ls
from langsplat_st.building import model_jobs
from langsplat_st.editing import staging
from langsplat_st.fields import queries, text_model
from langsplat_st.geometry.camera import intrinsics
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.models.masks import Masks, resized
from langsplat_st.models.model_files import ModelId
from langsplat_st.models.segmenter import mask_shape
from langsplat_st.scene import scene

SQUARES = {"red": (-0.9, -0.3, 3.0), "green": (0.0, 0.4, 3.4), "blue": (0.9, -0.2, 2.8)}
HALF_SIDE = 0.3
_CACHE = tempfile.TemporaryDirectory()


def splats():
    steps = torch.linspace(-HALF_SIDE, HALF_SIDE, 12)
    square = torch.cartesian_prod(steps, steps, torch.zeros(1))
    means = torch.cat([square + torch.tensor(centre) for centre in SQUARES.values()])
    means[:, 2] += 0.02 * torch.rand(len(means), generator=torch.Generator().manual_seed(0))
    return ls.Splats(
        means=means,
        quats=torch.tensor([1.0, 0, 0, 0]).repeat(len(means), 1),
        scales=torch.full((len(means), 3), 0.035),
        opacities=torch.full((len(means),), 0.9),
        sh=sh_from_rgb(torch.eye(3).repeat_interleave(len(square), dim=0)),
    )


def cameras(count=5):
    """A row of views from two cameras of different sizes."""
    result = {}
    for i, x in enumerate(np.linspace(-0.5, 0.5, count)):
        viewmat = torch.eye(4)
        viewmat[:3, :3] = torch.from_numpy(Rotation.from_euler("yz", [0.25 * x, 0.1 * x]).as_matrix())
        viewmat[0, 3] = -x
        size = (128, 96) if i % 2 == 0 else (120, 68)
        result[f"view_{i}"] = ls.Camera(
            viewmat, intrinsics(100, 104, size[0] / 2 - 3, size[1] / 2 + 2), *size
        )
    return result


def photo_of(camera, shown=None, device="cpu"):
    shown = (shown or splats()).to(device)
    color = ls.rasterization(*shown.geometry, shown.sh, *camera.arguments(device), sh_degree=0)[0][0].cpu()
    return (color.clamp(0, 1) * 255).round().to(torch.uint8)


def pixel_of(camera, point):
    projected = camera.K @ (camera.viewmat @ torch.tensor([*point, 1.0]))[:3]
    return projected[:2] / projected[2]


def assert_on_square(peak, camera, name):
    centre = torch.tensor(SQUARES[name])
    reach = HALF_SIDE * camera.K[0, 0] / centre[2]
    assert (torch.tensor(peak) - pixel_of(camera, centre)).abs().max() < reach


def write_colmap(folder, posed, binary=True, model=("PINHOLE", 1), distortion=()):
    """`posed` has cameras by their photos' file names. The points are the toy's Gaussians."""
    folder.mkdir(parents=True, exist_ok=True)
    records = {"cameras": [], "images": [], "points3D": []}  # each as bytes and as text

    def add(kind, layout, values, text=None):
        records[kind].append((struct.pack("<" + layout, *values), text or " ".join(map(str, values))))

    for i, (name, camera) in enumerate(posed.items(), start=3):
        (fx, _, cx), (_, fy, cy), _ = camera.K.tolist()
        values = [camera.width, camera.height, fx, fy, cx, cy, *distortion]
        add(
            "cameras",
            f"IiQQ{len(values) - 2}d",
            [i, model[1], *values],
            f"{i} {model[0]} {' '.join(map(str, values))}",
        )
        x, y, z, w = Rotation.from_matrix(camera.viewmat[:3, :3]).as_quat().tolist()
        head = [i, w, x, y, z, *camera.viewmat[:3, 3].tolist(), i]
        features = [1.5, 2.5, -1] * (i % 2)  # every other image has none, so that its second line is empty
        layout = f"I7dI{len(name.encode()) + 1}sQ" + "ddq" * (i % 2)
        text = f"{' '.join(map(str, head))} {name}\n{' '.join(map(str, features))}"
        add("images", layout, [*head, name.encode(), i % 2, *features], text)
    for i, position in enumerate(splats().means.tolist()):
        head = [i, *position, *(255 * (i // 144 == c) for c in range(3)), 0.5]
        add("points3D", "Q3d3BdQII", [*head, 1, 3, 0], " ".join(map(str, [*head, 3, 0])))

    for kind, rows in records.items():
        if binary:
            (folder / f"{kind}.bin").write_bytes(
                struct.pack("<Q", len(rows)) + b"".join(row[0] for row in rows)
            )
        else:
            (folder / f"{kind}.txt").write_text("# a comment\n" + "".join(row[1] + "\n" for row in rows))


def write_capture(folder, count=5, binary=True, device="cpu"):
    posed = {f"{name}.png": camera for name, camera in cameras(count).items()}
    write_colmap(folder / "sparse" / "0", posed, binary)
    (folder / "images").mkdir()
    for name, camera in posed.items():
        Image.fromarray(photo_of(camera, device=device).numpy()).save(folder / "images" / name)
    ls.save_splats(splats(), folder / "splats.ply")
    return folder


def write_labels(folder, *views, polygons=False, texts=None, lens=None):
    """At twice the photos' size. `texts` gives the square that each query is labelled on."""
    folder.mkdir(parents=True)
    for view in views:
        camera, objects = cameras().get(view, cameras()["view_0"]), []
        camera = camera.resized(2 * camera.width, 2 * camera.height)
        camera = replace(camera, lens=lens or camera.lens)
        for text, square in (texts or {name: name for name in SQUARES}).items():
            x, y, z = SQUARES[square]
            signs = ((1, 1), (1, -1), (-1, -1), (-1, 1))
            corners = [
                camera.in_photo(pixel_of(camera, (x + 0.34 * i, y + 0.34 * j, z))).tolist() for i, j in signs
            ]
            objects.append({"category": text, "bbox": corners[0] + corners[2], "note": "ignored"})
            objects[-1] |= {"segmentation": corners} if polygons else {}
        info = {"name": f"{view}.jpg", "width": camera.width, "height": camera.height}
        (folder / f"{view}.json").write_text(json.dumps({"info": info, "objects": objects}))
    return folder


def _identity(name):
    return ModelId(name, "main", hashlib.sha256(name.encode()).hexdigest())


def use_fake_models(patch=setattr):
    """`patch` is `monkeypatch.setattr` in a test, and plain `setattr` in a process of its own."""
    FakeSegmenter.calls = FakeEmbedder.calls = 0
    patch(model_jobs, "Segmenter", FakeSegmenter)
    patch(model_jobs, "Embedder", FakeEmbedder)
    patch(text_model, "Embedder", FakeEmbedder)
    patch(text_model, "_loaded", {})
    patch(scene, "Segmenter", FakeSegmenter)
    for module in (queries, staging):
        patch(module, "cache_folder", lambda: Path(_CACHE.name))


def patches_of(pixels, channel):
    """Numbers the connected patches of one primary colour, from 1."""
    return ndimage.label(pixels[..., channel].int() - pixels.int().median(2).values > 110)[0]


class FakeSegmenter:
    """For each primary colour: all of it as a whole, its left half as a part, and its top left corner as a subpart."""

    calls = 0

    def __init__(self, name, device):
        self.id = _identity(name)

    def encode(self, pixels, size):
        return {"pixels": pixels}

    def outline(self, encoding, roughs, shape, thorough=False):
        """The patch of one primary colour that each rough mask mostly lies on."""
        pixels = torch.from_numpy(
            np.array(Image.fromarray(encoding["pixels"].numpy()).resize(tuple(shape)[::-1]))
        )
        outlines = []
        for rough in resized(roughs, shape):
            patches = patches_of(pixels, pixels[rough].float().mean(0).argmax())
            outlines.append(patches == 1 + np.bincount(patches[rough.numpy()], minlength=2)[1:].argmax())
        return torch.from_numpy(np.stack(outlines))

    def segment(self, pixels, encoding, settings, is_plain):
        masks = self.segment_as_langsplat(pixels, settings, None)
        return masks._replace(pixels=resized(masks.pixels, mask_shape(pixels, settings.size)))

    def segment_as_langsplat(self, pixels, settings, report):
        FakeSegmenter.calls += 1
        y, x = torch.meshgrid(*map(torch.arange, pixels.shape[:2]), indexing="ij")
        wholes = pixels.permute(2, 0, 1) > 128
        halves = torch.stack([whole & (x < x[whole].float().mean()) for whole in wholes])
        corners = torch.stack([half & (y < y[half].float().mean()) for half in halves])
        masks, levels = (
            torch.cat([corners, halves, wholes]),
            torch.eye(3, dtype=torch.bool).repeat_interleave(3, 0),
        )
        present = masks.flatten(1).any(1)
        return Masks(masks[present], levels[present])


class FakeEmbedder:
    """Red, green and blue are the first three axes, and every other word is the fourth.

    A half or a corner of a square also leans towards an axis of its own.
    """

    calls, logit_scale, width, can_pool = 0, 10.0, 12, True
    PARTS = ("half", "corner")

    def __init__(self, name, device, revision=None):
        self.id = _identity(name)

    def unreadable_words(self, text):
        return [word for word in text.split() if not word.isascii()]

    def embed_picture(self, pixels):
        means = pixels.float().mean((0, 1))
        return self.embed_texts([list(SQUARES)[means.argmax()] if means.std() > 20 else "grey"])

    def embed_tiles(self, pixels, masks, tiles):
        for (x0, y0, x1, y1), chosen in tiles:
            assert masks[chosen, y0:y1, x0:x1].sum() == masks[chosen].sum()
        return self.embed_masks(pixels, masks[[mask for tile in tiles for mask in tile.masks]], None)

    def embed_texts(self, texts, exact=True):
        rows = torch.zeros(len(texts), self.width)
        for row, text in zip(rows, map(str.lower, texts), strict=True):
            row[next((i for i, name in enumerate(SQUARES) if name in text), 3)] = 1
            row[4:6] = torch.tensor([1.0 * (part in text) for part in self.PARTS])
        return torch.nn.functional.normalize(rows)

    def embed_masks(self, pixels, masks, settings):
        FakeEmbedder.calls += 1
        texts = []
        for mask in masks:
            channel = int(pixels[mask].float().mean(0).argmax())
            share = mask.sum() / (pixels[..., channel] > 128).sum()
            texts.append(
                f"{list(SQUARES)[channel]} {'corner' if share < 0.37 else 'half' if share < 0.75 else ''}"
            )
        return self.embed_texts(texts)
