"""Makes torch behave as if there were a GPU, so that the code above the kernels can be tested without one.

Every tensor stays in the CPU's memory, and a mark on its storage says that it is "on the GPU". Mixing the two kinds
fails where CUDA would fail, calls that would wait for a GPU are recorded, and the rasterizer's kernels run on the
emulator. It holds for one thread only.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from langsplat_st.raster.cuda import driver
from langsplat_st.support import devices
from tests.emulator import STREAM

CUDA = torch.device("cuda", 0)
MEMORY = 16 * 2**30

_WAITING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"),
    *("nonzero", "unique", "bincount", "masked_select", "repeat_interleave", "new_tensor"),
}
_INDEXING = {"__getitem__", "__setitem__"}
_MIXING = {"copy_", "__set__", "grad", "_has_compatible_shallow_copy_type"}  # these may take both kinds


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class PretendGpu(TorchFunctionMode):
    def __init__(self, emulator):
        super().__init__()
        self.waits = []  # the names of the calls that would have waited for the GPU
        self._emulator, self._in_backward = emulator, False

    def install(self, monkeypatch):
        properties = SimpleNamespace(name="Pretend GPU", major=8, minor=6, total_memory=MEMORY, uuid="1")
        stream = SimpleNamespace(wait_stream=lambda other: None, cuda_stream=STREAM)
        answers = {
            "is_available": True,
            "device_count": 1,
            "get_arch_list": ["sm_86"],
            "max_memory_reserved": 0,
            "get_device_properties": properties,
            "get_device_name": properties.name,
            "mem_get_info": (MEMORY, MEMORY),
            "memory_reserved": 0,
            "memory_allocated": 0,
            "current_stream": stream,
            "Stream": stream,
            "stream": nullcontext(),
            "is_bf16_supported": True,
            "is_current_stream_capturing": False,
            **dict.fromkeys(
                (
                    "synchronize",
                    "reset_peak_memory_stats",
                    "get_rng_state",
                    "set_rng_state",
                    "manual_seed_all",
                )
            ),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        if (
            self._emulator
        ):  # or else the emulator has been loaded as the driver, and the real launcher is used
            monkeypatch.setattr(devices, "require_usable", lambda index: None)
            monkeypatch.setattr(driver, "launcher", lambda index: self._launch)
        run_backward = torch.autograd._engine_run_backward

        def backward(outputs, *arguments, **options):
            with self._backward_pass(self._holds(outputs[0])):
                return run_backward(outputs, *arguments, **options)

        monkeypatch.setattr(torch.autograd, "_engine_run_backward", backward)

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__
        name = function.__self__.__name__ if name == "__get__" else name
        tensors = _tensors((arguments, options))
        on_gpu = any(map(self._holds, tensors))
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *arguments, **options)
        if on_gpu and name in ("device", "is_cuda", "is_cpu"):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]
        if on_gpu:
            self._check(name, arguments, tensors)
        if options.get("device") is not None and name != "_parse_to":
            on_gpu, options["device"] = torch.device(options["device"]).type == "cuda", "cpu"
            self.waits += [name] * (on_gpu and name in ("tensor", "as_tensor"))
        result = function(*arguments, **options)
        if (on_gpu and name not in ("copy_", "grad")) or (name == "grad" and self._holds(tensors[0])):
            for tensor in _tensors(result):
                tensor.untyped_storage().on_gpu = True
        return result

    def _holds(self, tensor):
        # Autograd makes tensors out of this class's sight, so in a GPU's backward pass all count as on it.
        return self._in_backward or hasattr(tensor.untyped_storage(), "on_gpu")

    def _check(self, name, arguments, tensors):
        """For a call that has some tensor on the GPU."""
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        on_cpu = [tensor for tensor in tensors if tensor.ndim and not self._holds(tensor)]
        waits = name in _WAITING or (name == "copy_" and bool(on_cpu))
        if name in _INDEXING:
            indices = _tensors(arguments[1])
            waits = bool(on_cpu) or any(index.dtype == torch.bool or not index.ndim for index in indices)
            if not any(index.ndim for index in indices):  # a plain slice, which is read or copied into
                on_cpu = []
            elif self._holds(arguments[0]):
                on_cpu = [tensor for tensor in on_cpu if not any(tensor is index for index in indices)]
        if on_cpu and name not in _MIXING:
            raise RuntimeError(
                f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu"
            )
        self.waits += [name] * waits

    def _moved(self, name, tensor, *arguments, **options):
        if name != "to":
            device, dtype, non_blocking = torch.device(name), None, False
        elif arguments and isinstance(arguments[0], torch.Tensor):
            device, dtype, non_blocking = (
                CUDA if self._holds(arguments[0]) else torch.device("cpu"),
                arguments[0].dtype,
                False,
            )
        else:
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(*arguments, **options)
        to_gpu = self._holds(tensor) if device is None else device.type == "cuda"
        crosses = to_gpu != self._holds(tensor)
        self.waits += [name] * (crosses and not non_blocking)
        moved = tensor.to(dtype or tensor.dtype, copy=crosses)
        if to_gpu:
            moved.untyped_storage().on_gpu = True
        return moved

    @contextmanager
    def _backward_pass(self, on_gpu):
        self._in_backward = on_gpu
        try:
            with self:  # torch leaves a mode for as long as one of its calls lasts
                yield
        finally:
            self._in_backward = False

    def _launch(self, kernel, x, y, arguments):
        assert all(tensor.is_cuda for tensor in _tensors(list(arguments))), f"{kernel} was given a CPU tensor"
        self._emulator.launch(kernel, x, y, arguments)
