"""Changes torch so that it seems to have a GPU."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.utils._device

from tegula.testing._cuda import device, tensors

# An object, and new values for its attributes.
_Patch = tuple[Any, dict[str, Any]]
_is_applied = False


@contextlib.contextmanager
def replacing(owner: Any, **values: Any) -> Iterator[None]:
    """Names that this version of torch lacks are left out."""
    with contextlib.ExitStack() as stack:
        for name, value in values.items():
            if hasattr(owner, name):
                stack.enter_context(mock.patch.object(owner, name, value))
        yield


def _pretend_in(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with tensors.pretending() if _is_applied else contextlib.nullcontext():
            return function(*args, **kwargs)

    return wrapper


def _as_host(value: Any) -> Any:
    is_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return "cpu" if is_gpu else value


def _on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_as_host, args), **{key: _as_host(x) for key, x in kwargs.items()})

    return wrapper


def _list_autocast() -> Iterator[_Patch]:
    """The host's autocast serves for the GPU's."""
    start, is_enabled, get_dtype = (
        torch.autocast.__init__,
        torch.is_autocast_enabled,
        torch.get_autocast_dtype,
    )

    def start_on_host(
        self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        start(self, _as_host(device_type), dtype or get_dtype(device_type), *args, **kwargs)

    yield torch.autocast, {"__init__": start_on_host}
    yield (
        torch,
        {
            "is_autocast_enabled": lambda device_type="cuda": is_enabled(_as_host(device_type)),
            "get_autocast_dtype": _on_host(get_dtype),
            "get_autocast_gpu_dtype": lambda: get_dtype("cpu"),
        },
    )


def _make_generator() -> type:
    real = torch.Generator

    class Meta(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return real(_as_host(device))

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

    return Meta("Generator", (), {})


def _list_callbacks() -> Iterator[_Patch]:
    """Where torch or Python calls the program's code without our modes."""
    start, hooks = threading.Thread.start, torch.autograd.graph.saved_tensors_hooks
    set_hooks = hooks.__init__

    def start_pretending(thread: Any) -> None:
        thread.run = _pretend_in(thread.run)
        start(thread)

    def set_pretending_hooks(self: Any, pack_hook: Any, unpack_hook: Any) -> None:
        set_hooks(self, _pretend_in(pack_hook), _pretend_in(unpack_hook))

    yield threading.Thread, {"start": start_pretending}
    yield hooks, {"__init__": set_pretending_hooks}
    yield torch.autograd, {"_engine_run_backward": _pretend_in(torch.autograd._engine_run_backward)}


def _list_operators() -> Iterator[_Patch]:
    """A program's own operator for GPUs takes the place of any that it has for the host."""
    register, taken = torch.library.Library.impl, set()

    def register_for_host(
        library: Any, name: Any, fn: Any, dispatch_key: str = "", **kwargs: Any
    ) -> None:
        key, operator = dispatch_key or library.dispatch_key, (library.ns, str(name))
        if library.ns == "aten" or fn is torch.library.fallthrough_kernel:
            register(library, name, fn, dispatch_key, **kwargs)
        elif key == "CUDA":
            taken.add(operator)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                register(library, name, _pretend_in(fn), "CPU", **kwargs | {"allow_override": True})
        elif key == "CompositeExplicitAutograd":
            register(library, name, _pretend_in(fn), key, **kwargs)
        elif key != "CPU" or operator not in taken:
            register(library, name, fn, dispatch_key, **kwargs)

    yield torch.library.Library, {"impl": register_for_host}


def _list_saving() -> Iterator[_Patch]:
    get_tag, restore = (
        torch.serialization.location_tag,
        torch.serialization.default_restore_location,
    )

    def get_own_tag(storage: Any) -> Any:
        gpu = getattr(getattr(storage, "_untyped_storage", storage), tensors.MARK, None)
        return get_tag(storage) if gpu is None else f"cuda:{gpu}"

    def restore_on_host(storage: Any, location: str) -> Any:
        if (gpu := tensors.name_gpu(location)) is None:
            return restore(storage, location)
        setattr(getattr(storage, "_untyped_storage", storage), tensors.MARK, gpu)
        return storage

    yield torch.serialization, {"location_tag": get_own_tag}
    yield torch.serialization, {"default_restore_location": restore_on_host}


def _add_default_device(
    self: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """torch puts this mode below ours."""
    kwargs = kwargs or {}
    if function in torch.utils._device._device_constructors() and kwargs.get("device") is None:
        return tensors.call(function, args, kwargs | {"device": self.device})
    return function(*args, **kwargs)


def _list_patches() -> Iterator[_Patch]:
    yield torch.cuda, device.CUDA
    yield torch.accelerator, device.ACCELERATOR
    yield torch, {"Generator": _make_generator()}
    yield torch.Tensor, {"record_stream": device.ignore}
    yield getattr(torch._C, "_distributed_c10d", None), {"_nvshmemx_cumodule_init": device.ignore}
    yield torch.utils._device.DeviceContext, {"__torch_function__": _add_default_device}
    for part in (_list_autocast, _list_callbacks, _list_operators, _list_saving):
        yield from part()


@contextlib.contextmanager
def applied() -> Iterator[None]:
    global _is_applied
    if _is_applied:
        yield
        return
    with contextlib.ExitStack() as stack:
        for owner, values in _list_patches():
            stack.enter_context(replacing(owner, **values))
        stack.enter_context(tensors.pretending())
        _is_applied = True
        try:
            yield
        finally:
            _is_applied = False
