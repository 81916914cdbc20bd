"""A pretend GPU for a CPU build of PyTorch: real values, on tensors whose device really is cuda:N.

PyTorch's own CUDA autocast, autograd's device checks and `.numpy()` refusal apply as they are. Each operator is
run on the CPU, after the checks that CUDA's kernels make: one device, and no CPU generator. It does not cover cuDNN,
NCCL, streams, pinned memory, TF32 or speed. tests/oracle/test_pretend_gpu.py builds and uses it.
"""

import contextlib
import ctypes
import threading
import traceback
import types
from pathlib import Path

ctypes.CDLL(str(Path(__file__).with_name("guard.so")))  # before torch, which would register its own hooks
import torch  # noqa: E402
from torch.utils._python_dispatch import return_and_correct_aliasing  # noqa: E402

aten = torch.ops.aten
_local = threading.local()
_CROSSING = {aten.copy_, aten._to_copy}
_CPU_ARGUMENTS = {
    aten.index: (1,),
    aten.index_put_: (1,),
    aten.index_put: (1,),
    aten._index_put_impl_: (1,),
    aten._pack_padded_sequence: (1,),
    aten._use_miopen_ctc_loss: (1,),
    aten._use_cudnn_ctc_loss: (1,),
}
# These read a result, or copy from memory that is not pinned, and so the host waits until the device is idle.
_WAITING = {
    *(aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select, aten._linalg_eigh),
    *(aten._ctc_loss, aten._ctc_loss_backward),
}
WAITS = []  # the operator and netwright's calling function, for each wait


def tree_map(function, tree):
    if isinstance(tree, dict):
        return {key: tree_map(function, value) for key, value in tree.items()}
    return (
        (list if isinstance(tree, list) else tuple)([tree_map(function, each) for each in tree])
        if isinstance(tree, list | tuple)
        else function(tree)
    )


def tree_flatten(tree):
    leaves = []
    tree_map(leaves.append, tree)
    return (leaves,)


def _indexed(device):
    device = torch.device(device)
    return (
        device if device.index is not None and device.index >= 0 else torch.device("cuda", getattr(_local, "index", 0))
    )


def _as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    return torch.tensor(index) if isinstance(index, list) or type(index).__name__ == "ndarray" else index


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner, device):
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            inner.shape,
            strides=inner.stride(),
            storage_offset=inner.storage_offset(),
            dtype=inner.dtype,
            device=device,
        )
        self.inner = inner
        return self

    def __repr__(self):
        return f"OnGpu({self.inner})"

    def __tensor_flatten__(self):
        return ["inner"], self.device

    @staticmethod
    def __tensor_unflatten__(parts, device, *_):
        return OnGpu(parts["inner"], device)

    def __getitem__(self, index):
        return super().__getitem__(_as_tensors(index))

    def __setitem__(self, index, value):
        super().__setitem__(_as_tensors(index), value if isinstance(value, torch.Tensor) else self.new_full((), value))

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError(f"can't convert {self.device} device type tensor to numpy")

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype).to(self.device)

    @property
    def data(self):
        return OnGpu(self.inner.data, self.device)

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.inner = other.inner

    @classmethod
    def __torch_dispatch__(cls, func, _, args=(), kwargs=None):
        return _run(func, args, dict(kwargs or {}))


def _waits(packet, args, kwargs, device):
    if packet in _CROSSING:
        source = args[packet is aten.copy_]
        return source.is_cuda != (device.type == "cuda") and not (kwargs.get("non_blocking") or args[2:] == (True,))
    if packet in (aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_):
        return any(index.is_cpu or index.dtype == torch.bool for index in args[1] if index is not None)
    return packet in _WAITING


def _run(func, args, kwargs):
    packet, given = func.overloadpacket, dict(kwargs)
    checked = [a for i, a in enumerate(args) if i not in _CPU_ARGUMENTS.get(packet, ())], kwargs
    tensors = [t for t in tree_flatten(checked)[0] if isinstance(t, torch.Tensor)]
    devices = {t.device for t in tensors if t.is_cuda or t.ndim}
    if packet not in _CROSSING and (
        len(devices) > 1 or (func._schema.is_mutable and tensors[0].is_cpu and "out" not in kwargs)
    ):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {func} got {sorted(map(str, devices))}")
    device = kwargs.get("device") or (args[0].device if packet in _CROSSING or packet in _CPU_ARGUMENTS else None)
    device = torch.device(device or next(d for d in devices if d.type == "cuda"))
    if _waits(packet, args, kwargs, device):
        callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
        caller = next((code.co_qualname for code in callers if "/netwright/" in code.co_filename), None)
        WAITS.append((packet.__name__, caller))
    generator = kwargs.get("generator")
    if generator is not None and generator._cdata not in _GPU_GENERATORS:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    kwargs.pop("pin_memory", None)
    inner_args, inner_kwargs = tree_map(lambda t: t.inner if isinstance(t, OnGpu) else t, (args, kwargs))
    result = _CUDA_ONLY.get(packet, func)(*inner_args, **inner_kwargs)
    if func._schema.is_mutable and func._schema.returns and func._schema.returns[0].alias_info:
        target = given["out"] if "out" in given else args[0]
        if isinstance(target, OnGpu) and (target.shape, target.stride()) != (target.inner.shape, target.inner.stride()):
            return return_and_correct_aliasing(func, args, given, OnGpu(target.inner, target.device))
        return target
    if device.type == "cpu":
        return result
    wrapped = tree_map(lambda t: OnGpu(t, _indexed(device)) if isinstance(t, torch.Tensor) else t, result)
    return (wrapped[0], result[1]) if packet is aten._pack_padded_sequence else wrapped


_CUDA_ONLY = {aten._use_cudnn_ctc_loss: lambda *_: False, aten._use_miopen_ctc_loss: lambda *_: False}
_GPU_GENERATORS, _KEPT = set(), []


class _Unseen(torch.autograd.Function):
    """To the device, or with None from it, where a real GPU would need no copy and so no wait."""

    @staticmethod
    def forward(ctx, x, device):
        ctx.back = None if device else x.device
        return OnGpu(x.clone(), device) if device else x.inner.clone()

    @staticmethod
    def backward(ctx, gradient):
        return _Unseen.apply(gradient, ctx.back), None


def install():
    cuda = torch.cuda
    cuda._lazy_init = lambda: None
    cuda.is_available, cuda.device_count = lambda: True, lambda: 1
    cuda.current_device = lambda: getattr(_local, "index", 0)
    cuda.set_device = lambda device: setattr(_local, "index", torch.device(device).index)
    cuda.device = lambda device: contextlib.nullcontext()
    cuda.synchronize = lambda device=None: None
    cuda.is_bf16_supported = lambda including_emulation=True: True
    cuda.is_current_stream_capturing = lambda: False
    cuda.get_device_name = lambda index=0: "pretend"
    cuda.get_device_properties = lambda d: types.SimpleNamespace(
        uuid=str(d), name="pretend", major=9, minor=0, total_memory=1 << 33, multi_processor_count=1
    )

    def pinned(tensor):
        assert tensor.is_cpu, "only the host's memory can be pinned"
        return tensor.clone()

    torch.Tensor.pin_memory = pinned

    library = torch.library.Library("aten", "IMPL")
    _KEPT.append(library)
    for name in ("empty.memory_format", "empty_strided"):
        packet, _, overload = name.partition(".")
        func = getattr(getattr(aten, packet), overload or "default")
        library.impl(name, lambda *a, _func=func, **k: _run(_func, a, k), "CUDA")

    def whole_lstm(*args, _real=torch.lstm):
        """In one piece, as cuDNN takes it: one device and one type for all but the batch sizes."""
        floats = [t for t in tree_flatten(args)[0] if isinstance(t, torch.Tensor) and t.is_floating_point()]
        if len({(t.device, t.dtype) for t in floats}) > 1:
            raise RuntimeError(f"cuDNN's LSTM got {[(t.device, t.dtype) for t in floats]}")
        assert floats[0].is_cpu or not torch.is_autocast_enabled("cuda"), "cuDNN's autocast would use float16"
        results = _real(*tree_map(lambda t: _Unseen.apply(t, None) if isinstance(t, OnGpu) else t, args))
        return tuple(each if floats[0].is_cpu else _Unseen.apply(each, floats[0].device) for each in results)

    torch.lstm = whole_lstm

    def on_cpu_first(function):
        def made(*args, device=None, **kwargs):
            if device is None or torch.device(device).type != "cuda":
                return function(*args, device=device, **kwargs)
            if (generator := kwargs.get("generator")) is not None and generator._cdata not in _GPU_GENERATORS:
                raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
            if function.__name__ in ("tensor", "as_tensor"):
                return function(*args, **kwargs).to(device)
            wants = kwargs.pop("requires_grad", False)
            return OnGpu(function(*args, **kwargs), _indexed(device)).requires_grad_(wants)

        return made

    for name in ("tensor", "as_tensor", "arange", "rand", "randn"):
        setattr(torch, name, on_cpu_first(getattr(torch, name)))

    real = torch.Generator

    class Meta(type):
        def __instancecheck__(cls, value):
            return isinstance(value, real)

        def __call__(cls, device="cpu"):
            generator = real()
            _GPU_GENERATORS.discard(generator._cdata)
            if torch.device(device).type == "cuda":
                _GPU_GENERATORS.add(generator._cdata)
            return generator

    torch.Generator = Meta("Generator", (), {})
    for name in ("grad", "backward"):
        setattr(torch.autograd, name, _in_this_thread(getattr(torch.autograd, name)))


def _in_this_thread(function):
    def call(*args, **kwargs):
        with torch.autograd.set_multithreading_enabled(False):
            return function(*args, **kwargs)

    return call
