"""Describes the arrays of any library in one way."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula.language import _types

LEGACY_STREAM = 1  # CUDA's name for the default stream, where 0 would be ambiguous.

# By the names that torch, NumPy and ml_dtypes give them.
_ELEMENTS = {
    "bool": _types.int1,
    **{name: _types.dtype(name) for name in _types.dtype.SINT_TYPES + _types.dtype.UINT_TYPES},
    "float16": _types.float16,
    "bfloat16": _types.bfloat16,
    "float32": _types.float32,
    "float64": _types.float64,
    "float8_e4m3fn": _types.float8e4nv,
    "float8_e4m3fnuz": _types.float8e4b8,
    "float8_e5m2": _types.float8e5,
    "float8_e5m2fnuz": _types.float8e5b16,
    # Kernels unpack these from bytes.
    "float8_e8m0fnu": _types.uint8,
    "float4_e2m1fn_x2": _types.uint8,
}

_DLPACK_HOST = (1, 3)
_DLPACK_GPU = (2, 10, 13)
_DLPACK_ROCM = 10
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_DLPACK_NAMES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


class Array(NamedTuple):
    """The native code reads `address` and `dtype`."""

    address: int
    dtype: _types.dtype
    # "host", "gpu", or "nowhere" if it only stands for an array while compiling.
    place: str
    # The addresses that a kernel may touch through it. If None, the driver knows.
    storage: tuple[int, int] | None
    # Keeps the memory alive.
    owner: Any = None
    # The stream on which its library works on it, if that is not torch's.
    stream: int | None = None
    is_read_only: bool = False
    # Whether its library works on it in a stream that cannot be made to wait.
    has_unknown_stream: bool = False


def element_type(dtype: Any) -> _types.dtype:
    """The type in the language for one of any library."""
    if isinstance(dtype, _types.dtype):
        return dtype
    # NumPy's scalar types, such as np.float16, are classes.
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in _ELEMENTS:
        raise TypeError(
            f"has elements of type {name}, which kernels cannot take\n"
            "help: pass a view or a copy that has a plain number type, in native byte order"
        )
    return _ELEMENTS[name]


def current_torch_stream() -> int | None:
    """None unless torch is using a GPU."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    return int(torch._C._cuda_getCurrentRawStream(torch._C._cuda_getDevice()))


def _span(address: int, size: int, shape: Sequence[int], strides: Any) -> tuple[int, int]:
    """The addresses that an array covers. `strides` are in bytes, or None if it is dense."""
    if strides is None or 0 in shape:
        return address, address + size * math.prod(shape)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return address + below, address + above + size


def placeholder(dtype: Any) -> Array:
    return Array(0, element_type(dtype), "nowhere", None)


def intercepts_operators(cls: Any) -> bool:
    """For a class of torch's tensors, such as the fake and the distributed ones."""
    own = getattr(cls, "__torch_dispatch__", None)
    return own is not getattr(sys.modules["torch"].Tensor, "__torch_dispatch__", None)


def _has_memory(tensor: Any) -> bool:
    try:
        storage = tensor.untyped_storage()
        return bool(storage.data_ptr() or not storage.nbytes() or not tensor.numel())
    except RuntimeError:
        return False


def from_torch(tensor: Any) -> Array:
    if tensor.is_meta or hasattr(tensor, "fake_mode"):
        return placeholder(tensor.dtype)
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(
            f"is on {tensor.device}\nhelp: move it to a GPU, or to the CPU to simulate"
        )
    if intercepts_operators(type(tensor)) and not _has_memory(tensor):
        raise TypeError(
            f"is a {type(tensor).__name__}, which has no memory of its own\n"
            "help: pass the plain tensor inside it, as `to_local()` or `wait()` gives"
        )
    if not _has_memory(tensor):
        return placeholder(tensor.dtype)
    address, storage = tensor.data_ptr(), tensor.untyped_storage()
    span = (storage.data_ptr(), storage.data_ptr() + storage.nbytes()) if address else (0, 0)
    # A tensor of a simulated GPU says otherwise than its storage.
    place = "host" if tensor.is_cpu or storage.device.type == "cpu" else "gpu"
    return Array(address, element_type(tensor.dtype), place, span, tensor)


def from_numpy(array: Any) -> Array:
    # A view may be used to reach the rest of its base, as a tensor's may.
    whole = base = array
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, sys.modules["numpy"].ndarray):
            whole = base
    span = _span(whole.ctypes.data, whole.itemsize, whole.shape, whole.strides)
    dtype, is_read_only = element_type(array.dtype), not array.flags.writeable
    return Array(array.ctypes.data, dtype, "host", span, array, is_read_only=is_read_only)


def _span_interface(interface: dict[str, Any]) -> tuple[int, int]:
    size = int(interface["typestr"][2:])
    return _span(interface["data"][0], size, interface["shape"], interface.get("strides"))


def from_cuda_interface(array: Any, interface: dict[str, Any]) -> Array:
    code = interface["typestr"]
    kinds = {"i": "int", "u": "uint", "f": "float"}
    if code[0] != ">" and code[1] in kinds:
        name = f"{kinds[code[1]]}{int(code[2:]) * 8}"
    else:
        name = "bool" if code == "|b1" else getattr(array, "dtype", code)
    dtype = element_type(name)
    # The driver knows only the pool that it comes from. As with NumPy, a view reaches its base.
    whole, base = interface, array
    while (base := getattr(base, "base", None)) is not None:
        whole = getattr(base, "__cuda_array_interface__", whole)
    address, stream = interface["data"][0], interface.get("stream")
    return Array(address, dtype, "gpu", _span_interface(whole), array, stream)


def _export_dlpack(array: Any, **keywords: Any) -> Any:
    try:
        return array.__dlpack__(**keywords)
    except BufferError:  # Only the versioned form can hold a read-only array.
        return array.__dlpack__(**keywords, max_version=(1, 0))


def from_dlpack(array: Any) -> Array:
    kind = array.__dlpack_device__()[0]
    if kind in _DLPACK_HOST:
        capsule = _export_dlpack(array)
    elif kind in _DLPACK_GPU:
        # The producer makes this stream wait for its own.
        stream = current_torch_stream() or (0 if kind == _DLPACK_ROCM else LEGACY_STREAM)
        capsule = _export_dlpack(array, stream=stream)
    else:
        raise ValueError(f"is on a device of DLPack's kind {kind}, where kernels cannot run")
    address, code, bits, shape, strides, is_read_only = _native.read_dlpack(capsule)
    name = _DLPACK_NAMES.get(code) or f"{_DLPACK_KINDS.get(code, f'DLPack {code}:')}{bits}"
    dtype = element_type(name)
    span = _span(address, bits // 8, shape, [s * bits // 8 for s in strides] or None)
    if kind in _DLPACK_GPU:
        return Array(address, dtype, "gpu", span, capsule, stream, has_unknown_stream=True)
    return Array(address, dtype, "host", span, capsule, is_read_only=is_read_only)


def _from_pointer(value: Any) -> Array:
    """Anything with a `data_ptr` and a `dtype`."""
    dtype, address = element_type(value.dtype), value.data_ptr()
    if base := describe(getattr(value, "base", None)):
        return base._replace(address=address, dtype=dtype)
    if not address:
        return placeholder(dtype)
    span = None
    if hasattr(value, "untyped_storage"):
        storage = value.untyped_storage()
        span = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    if str(getattr(value, "device", "")) != "cpu":
        return Array(address, dtype, "gpu", span, value)
    if span is None:
        raise TypeError(
            "is on the host, and does not say how far its memory reaches\n"
            "help: give it an `untyped_storage` method, or a tensor as its `base`"
        )
    return Array(address, dtype, "host", span, value)


def describe(value: Any) -> Array | None:
    """None unless `value` is an array of some kind."""
    if isinstance(value, Array):
        return value
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(value, torch.Tensor):
        return from_torch(value)
    if numpy and isinstance(value, numpy.ndarray):
        return from_numpy(value)
    if torch and type(value).__module__.startswith("torch.fx"):  # A proxy has every attribute.
        return placeholder(_types.uint8)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return _from_pointer(value)
    if interface := getattr(value, "__cuda_array_interface__", None):
        return from_cuda_interface(value, interface)
    return from_dlpack(value) if hasattr(value, "__dlpack__") else None


class TensorWrapper:
    """An array whose elements a kernel reads as another type."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype

    def data_ptr(self) -> int:
        array = describe(self.base)
        if array is None:
            raise TypeError(f"only an array can be reinterpreted, got {self.base!r}")
        return array.address

    def __getattr__(self, name: str) -> Any:
        if name in ("clone", "cpu", "new_empty", "to"):
            method = getattr(self.base, name)
            return lambda *args, **kwargs: TensorWrapper(method(*args, **kwargs), self.dtype)
        if name not in ("data", "device", "element_size", "numel", "shape", "stride"):
            raise AttributeError(f"a reinterpreted array has no `{name}`; its `base` may")
        return getattr(self.base, name)

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """Return `tensor` as an argument with elements of `dtype`, which its library may lack."""
    if not isinstance(tensor, TensorWrapper):
        return TensorWrapper(tensor, dtype)
    return tensor.base if dtype is tensor.base.dtype else TensorWrapper(tensor.base, dtype)
