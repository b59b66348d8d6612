"""Counts the operations that some torch code would start on a GPU, and the memory that it would hold."""

import weakref
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_STARTING_NOTHING = (
    "empty",
    "new_empty",
    "_unsafe_view",
    "_record_function",
    "lift_fresh",
    "_local_scalar_dense",
)


class Work(TorchDispatchMode):
    """Every tensor counts, wherever it is. The rasterizer's own launches are counted by the emulator."""

    def __init__(self):
        super().__init__()
        self.operations, self.peak_bytes, self._held = Counter(), 0, {}

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result, name = function(*arguments, **options or {}), function.overloadpacket.__name__
        if not function.is_view and not name.startswith(_STARTING_NOTHING):
            self.operations[name] += 1
        for storage in (value.untyped_storage() for value in tree_leaves(result) if torch.is_tensor(value)):
            if id(storage) not in self._held:
                self._held[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._held.pop, id(storage))
        self.peak_bytes = max(self.peak_bytes, sum(self._held.values()))
        return result
