"""A stand-in for CUDA: real CPU tensors that claim to be on cuda:0.

    with pretend_cuda() as gpu:
        network.to("cuda")
        ...
    gpu.mistakes, gpu.waits, gpu.collectives  # counted by the line of jegal that caused them

It runs the code's CUDA branches, and finds what CUDA would refuse: mixed devices, and NumPy views
of device tensors. It counts where the host would wait for the device: downloads, results whose
shape depends on values, and uploads that block or come from pageable memory. It runs no CUDA
kernel and no NCCL, and does not see a copy that torch makes in C++.
"""

import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import jegal

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_PACKAGE = str(Path(jegal.__file__).parent)
# Their results, or the shapes of their results, depend on values on the device.
_WAITING = {
    *("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"),
}
_MOVING = {"to", "cpu", "cuda", "as_tensor"}
_FROM_VALUES = {"tensor", "new_tensor", "as_tensor"}
_ANY_DEVICES = {"view_as", "expand_as", "__set__", "_has_compatible_shallow_copy_type"}


def _tensors(*nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def _memory(tensor):
    """Either "cuda", "pinned" or None. The mark is on the storage, so views share it."""
    with torch._C.DisableTorchFunction():
        return None if tensor.is_mkldnn else getattr(tensor.untyped_storage(), "memory", None)


def _marked(tensor, memory):
    with torch._C.DisableTorchFunction():
        if not tensor.is_mkldnn:
            tensor.untyped_storage().memory = memory
    return tensor


def _on_gpu(tensor):
    return _memory(tensor) == "cuda"


def _is_device(value):
    named = isinstance(value, str) and value.partition(":")[0] in ("cpu", "cuda")
    return named or isinstance(value, torch.device)


class Gpu:
    def __init__(self):
        self.mistakes, self.waits, self.collectives = Counter(), Counter(), Counter()
        self.active = False  # whether the call that is running makes its tensors on the device

    def note(self, counter, what):
        own = (
            f for f, _ in traceback.walk_stack(None) if f.f_code.co_filename.startswith(_PACKAGE)
        )
        frame = next(own, None)
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "test"
        counter[f"{place} {what}"] += 1

    @contextmanager
    def running(self, on_gpu):
        before, self.active = self.active, on_gpu
        try:
            yield
        finally:
            self.active = before


class _Kernels(TorchDispatchMode):
    """Sees every kernel, also those of the backward pass."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs)
            if func.namespace == "c10d":
                self.gpu.note(self.gpu.collectives, name)
                return result
            if not self.gpu.active:
                return result
            if name in _WAITING and _on_gpu(args[0]) and not kwargs.get("output_size"):
                self.gpu.note(self.gpu.waits, name)
            if name in ("index", "index_put", "index_put_"):
                if any(index.dtype == torch.bool for index in _tensors(args[1])):
                    self.gpu.note(self.gpu.waits, "indexes by a mask")
                elif not all(map(_on_gpu, _tensors(args[1]))):
                    self.gpu.note(self.gpu.waits, "uploads an index")
            if not (func.is_view or func._schema.is_mutable):
                for tensor in _tensors(result):
                    _marked(tensor, "cuda")
        return result


class _Calls(TorchFunctionMode):
    """Sees Python's calls, and turns "cuda" in their arguments into "cpu"."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name, gpu = dict(kwargs or {}), getattr(func, "__name__", ""), self.gpu
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        if name == "pin_memory":
            return _marked(args[0].clone(), "pinned")
        given = _tensors(args, kwargs)
        on_gpu = any(map(_on_gpu, given))
        named = [value for value in (*args[1:], kwargs.get("device")) if _is_device(value)]
        if name in ("cpu", "cuda"):
            func, named = torch.Tensor.cpu, [name]
        if named:
            on_gpu = torch.device(named[0]).type == "cuda"
            args = tuple(CPU if _is_device(value) else value for value in args)
            kwargs |= {"device": CPU} if "device" in kwargs else {}
        elif name in ("to", "type_as") and len(given) == 2:
            on_gpu = _on_gpu(given[1])
        elif name == "copy_":
            on_gpu = _on_gpu(given[0])
        elif on_gpu and name not in _ANY_DEVICES:
            self._check(name, given)
        source = given[-1] if name == "copy_" else given[0] if given else None
        crosses = (name in _MOVING or name == "copy_") and given and _on_gpu(source) != on_gpu
        if crosses and not on_gpu:
            gpu.note(gpu.waits, "downloads")
        elif crosses and not (kwargs.get("non_blocking") and _memory(source) == "pinned"):
            gpu.note(gpu.waits, "uploads")
        elif on_gpu and name in _FROM_VALUES and (name != "as_tensor" or not given):
            gpu.note(gpu.waits, "uploads values")
        with gpu.running(on_gpu):
            result = func(*args, **kwargs)
            if crosses and name != "copy_":
                result = result.clone()
        return _marked(result, "cuda") if on_gpu and name in _FROM_VALUES else result

    def _attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if not _on_gpu(tensor):
            return getter(tensor)
        if name in ("device", "is_cuda", "is_cpu"):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]
        value = getter(tensor)  # such as `grad`, which may have been made in C++
        return _marked(value, "cuda") if isinstance(value, torch.Tensor) else value

    def _check(self, name, given):
        if name in ("numpy", "__array__"):
            self.gpu.note(self.gpu.mistakes, "gives a device tensor to NumPy")
        if name == "tolist":
            self.gpu.note(self.gpu.waits, "downloads")
        if name in ("__getitem__", "__setitem__") and _on_gpu(given[0]):
            return  # an index may be on the host
        if any(tensor.dim() and not _on_gpu(tensor) for tensor in given):
            self.gpu.note(self.gpu.mistakes, f"mixes devices in {name}")


def pinned(batch):
    """What a DataLoader's `pin_memory` makes of a batch."""
    if isinstance(batch, torch.Tensor):
        return batch.pin_memory()
    if isinstance(batch, list):
        return [*map(pinned, batch)]
    return type(batch)(*map(pinned, batch)) if hasattr(batch, "_fields") else batch


@contextmanager
def pretend_cuda(bfloat16=True):
    gpu = Gpu()
    apply, autocast = BackwardCFunction.apply, torch.autocast.__init__
    grouped = torch._C._group_tensors_by_device_and_dtype

    def apply_backward(self, *gradients):  # autograd's engine leaves the mode out
        with _Calls(gpu):
            return apply(self, *gradients)

    def autocast_on_cpu(self, device_type, *arguments, **options):
        autocast(self, "cpu", *arguments, **options)

    def grouped_by_claim(lists, *arguments):
        groups = grouped(lists, *arguments)
        return {
            (CUDA if _on_gpu(_tensors(group)[0]) else device, dtype): group
            for (device, dtype), group in groups.items()
        }

    with ExitStack() as stack:
        for patched in (
            patch.object(BackwardCFunction, "apply", apply_backward),
            patch.object(torch.autocast, "__init__", autocast_on_cpu),
            patch("torch._C._group_tensors_by_device_and_dtype", grouped_by_claim),
            patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False),
            patch("torch.cuda.is_bf16_supported", lambda **_: bfloat16),
            patch("torch.cuda.max_memory_allocated", lambda _: 0),
            _Kernels(gpu),
            _Calls(gpu),
        ):
            stack.enter_context(patched)
        yield gpu
