"""Gives a tree of things to a scene that has segments but no tree, such as one of format 1 or 2."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from langsplat_st.fields import SegmentField
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.support.arrays import digest, read_arrays, write_arrays
from langsplat_st.support.errors import InputError
from langsplat_st.support.user_folders import cache_folder
from langsplat_st.things.candidates import Candidates
from langsplat_st.things.choosing import choose_tree
from langsplat_st.things.neighbours import drawn
from langsplat_st.things.planes import levelled
from langsplat_st.things.scorers import FITTED
from langsplat_st.things.tree import Tree

_SIDE, _SPP = 480, 2


def candidates_of(contents: storage.Contents, renderer: Renderer, words: Tensor) -> Candidates:
    field = contents.field
    assert isinstance(field, SegmentField)
    cameras = [contents.cameras[name] for name in contents.origin.views]
    if field.pixels is None:
        buffers = (renderer.ids(camera.reduced(_SIDE), _SPP).cpu() for camera in cameras)
        pixels = sum(ids[ids >= 0].bincount(minlength=len(contents.splats)) for ids in buffers)
        field = replace(field, pixels=torch.as_tensor(pixels) / _SPP)
    eyes = torch.stack([camera.position for camera in cameras]).numpy()
    return Candidates(contents.splats_with_up, field, eyes, words)


def with_level_floor(contents: storage.Contents) -> storage.Contents:
    field, splats = contents.field, contents.splats_with_up
    assert isinstance(field, SegmentField) and field.pixels is not None
    eyes = torch.stack([contents.cameras[name].position for name in contents.origin.views]).numpy()
    up = levelled(splats, (field.pixels.numpy() + 1e-3) * drawn(splats), eyes)
    return (
        contents
        if up == splats.up
        else replace(contents, origin=contents.origin.model_copy(update={"up": up}))
    )


def tree_of(contents: storage.Contents, renderer: Renderer, words: Tensor) -> Tree:
    """Chooses the tree, and keeps it in the user's cache. The scene's own folder is never changed."""
    inputs = contents.field.tensors() | {"means": contents.splats.means, "words": words}
    settings = np.frombuffer(
        json.dumps([storage.VERSION, FITTED, contents.splats_with_up.up]).encode(), np.uint8
    )
    key = digest({name: tensor.numpy() for name, tensor in inputs.items()} | {"settings": settings})
    path = cache_folder() / f"things-{key[:24]}.safetensors"
    with suppress(InputError):
        return Tree.from_arrays(read_arrays(path))
    tree = choose_tree(candidates_of(contents, renderer, words), FITTED)
    with suppress(InputError):  # the cache folder may be read-only
        write_arrays(path, tree.arrays())
    return tree
