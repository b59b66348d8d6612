"""The tree that a build chooses and stores: surfaces, things and their parts.

Its T nodes are numbered by their ids. Node 0 is the root, which stands for "nothing", and holds the whole scene.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import sparse

from langsplat_st.geometry.boxes import UprightBox

KINDS = ("part", "thing", "surface")
PART, THING, SURFACE = range(len(KINDS))


@dataclass(frozen=True, eq=False)
class Tree:
    owners: np.ndarray  # [N]: the smallest node that has each Gaussian
    parents: np.ndarray  # [T]
    kinds: np.ndarray  # [T]: an index into KINDS
    names: np.ndarray  # [T] texts
    chances: np.ndarray  # [T]: the probability that a node is a thing
    scores: np.ndarray  # [T]: the probability that it is a thing, and that its name is right
    rests_on: np.ndarray  # [T]: the node that a thing stands or hangs on, or 0
    boxes: np.ndarray  # [T,5,3]: the centre, the three axes and the size of an upright box
    pixels: np.ndarray  # [T]: how many pixels of the build's views show it
    # [T,K]: the field's segments that fit a node best, and their weights in its embedding.
    sources: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(**arrays | {"names": np.array(arrays["names"].tobytes().decode().split("\n"))})

    def arrays(self) -> dict[str, np.ndarray]:
        names = np.frombuffer("\n".join(self.names).encode(), np.uint8)
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"names": names}

    def __len__(self) -> int:
        return len(self.parents)

    def rows(self, node: int | np.integer) -> np.ndarray:
        """The node's Gaussians, with those of its parts, in ascending order."""
        return np.sort(self._leaves[self.holds[[node]].indices].indices)

    def box(self, node: int | np.integer) -> UprightBox:
        values = torch.from_numpy(self.boxes[node])
        return UprightBox(values[0], values[1:4], values[4])

    def above(self, node: int) -> list[int]:
        """The node and those that it lies in, from the inside out, without the root."""
        return [node, *self.above(int(self.parents[node]))] if node else []

    @cached_property
    def holds(self) -> sparse.csr_array:
        return holding(self.parents)

    @cached_property
    def wholes(self) -> np.ndarray:
        """[T]: the smallest thing or surface that each node is, or lies in; or 0."""
        return wholes_of(self.parents, self.kinds)

    @cached_property
    def levels(self) -> np.ndarray:
        """[T]: 3 for a whole, 2 for a part of one, and 1 for a part of a part."""
        is_whole = (self.kinds != PART) | (self.wholes == 0)
        return np.where(is_whole, 3, np.where(is_whole[self.parents], 2, 1))

    @cached_property
    def _leaves(self) -> sparse.csr_array:
        return leaves_of(self.owners, len(self))


def holding(parents: np.ndarray) -> sparse.csr_array:
    """[T,T]: ones where the first node is the second, or holds it. The root's row is empty."""
    inner = outer = np.arange(1, len(parents))
    pairs = [np.stack([outer, inner])]
    while len(inner):
        inner, outer = inner[parents[outer] > 0], parents[outer][parents[outer] > 0]
        pairs.append(np.stack([outer, inner]))
    places = np.concatenate(pairs, axis=1)
    return sparse.csr_array((np.ones(places.shape[1], np.float32), tuple(places)), (len(parents),) * 2)


def wholes_of(parents: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    return nearest_above(parents, kinds != PART)


def nearest_above(parents: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """[T]: the smallest wanted node that each node is, or lies in; or else 0."""
    nodes = np.arange(len(parents))
    while (goes_on := ~is_wanted[nodes] & (nodes > 0)).any():
        nodes = np.where(goes_on, parents[nodes], nodes)
    return nodes


def leaves_of(owners: np.ndarray, count: int) -> sparse.csr_array:
    """[T,N]: ones for the Gaussians that are in a node, and in none of its parts."""
    columns = np.arange(len(owners) + 1, dtype=owners.dtype)
    return sparse.csc_array((np.ones(len(owners), np.float32), owners, columns), (count, len(owners))).tocsr()
