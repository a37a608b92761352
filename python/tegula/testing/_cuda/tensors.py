"""Tensors that lie on the host, and say that they are on a GPU.

A storage has a mark with its GPU. Operators pass the mark on, and only the program sees it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

MARK = "_simulated_gpu"
_HOST = torch.device("cpu")


class _Thread(threading.local):
    gpu = 0
    # Sees each tensor that an operator reads, or that it writes.
    watch: Callable[[Tensor, bool], None] | None = None


thread = _Thread()


def get_storage(tensor: Tensor) -> Any:
    """None for a sparse tensor, say."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def find_gpu(tensor: Tensor) -> int | None:
    return getattr(get_storage(tensor), MARK, None)


def mark(tensor: Tensor, gpu: int | None) -> Tensor:
    if (storage := get_storage(tensor)) is not None:
        setattr(storage, MARK, gpu)
    return tensor


def name_gpu(device: Any) -> int | None:
    """The GPU that a `device` argument names, if any."""
    if isinstance(device, int):
        return device
    device = torch.device(device)
    if device.type != "cuda":
        return None
    return thread.gpu if device.index is None else int(device.index)


class _Move(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, tensor: Tensor, gpu: int | None) -> Tensor:
        context.gpu = find_gpu(tensor)
        return mark(tensor.clone(), gpu)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _move(gradient, context.gpu), None


def _move(tensor: Tensor, gpu: int | None) -> Tensor:
    return tensor if find_gpu(tensor) == gpu else _Move.apply(tensor, gpu)


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if args and isinstance(args[0], Tensor):
        return _move(Tensor.to(tensor, *args, **kwargs), find_gpu(args[0]))
    if args and isinstance(args[0], str | int | torch.device):
        device, args = args[0], args[1:]
    elif (device := kwargs.pop("device", None)) is None:
        return Tensor.to(tensor, *args, **kwargs)
    gpu = name_gpu(device)
    return _move(Tensor.to(tensor, device if gpu is None else _HOST, *args, **kwargs), gpu)


def _cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Tensor:
    return _to(tensor, "cuda" if device is None else device, **kwargs)


_METHODS: dict[Any, Callable[..., Any]] = {
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **kwargs: _to(tensor, _HOST, **kwargs),
    Tensor.pin_memory: lambda tensor, device=None: tensor.clone(),
    Tensor.__deepcopy__: lambda tensor, memo: mark(tensor.__deepcopy__(memo), find_gpu(tensor)),
}
# What a tensor on a GPU answers.
_QUESTIONS: dict[Any, Callable[[int], Any]] = {
    Tensor.device.__get__: lambda gpu: torch.device("cuda", gpu),
    Tensor.is_cuda.__get__: lambda gpu: True,
    Tensor.is_cpu.__get__: lambda gpu: False,
    Tensor.get_device: lambda gpu: gpu,
}


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function of torch, with the host in place of a GPU."""
    if (answer := _QUESTIONS.get(function)) and (gpu := find_gpu(args[0])) is not None:
        return answer(gpu)
    if method := _METHODS.get(function):
        return method(*args, **kwargs)
    if kwargs.get("pin_memory"):
        kwargs = kwargs | {"pin_memory": False}
    if kwargs.get("device") is None or function in (torch.device, torch._C._nn._parse_to):
        return function(*args, **kwargs)
    gpu = name_gpu(kwargs["device"])
    result = function(*args, **kwargs if gpu is None else kwargs | {"device": _HOST})
    if not isinstance(result, Tensor) or find_gpu(result) == gpu:
        return result
    if function in (torch.as_tensor, torch.asarray):  # These may share their argument's memory.
        return _move(result, gpu)
    return mark(result, gpu)


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return call(function, args, kwargs or {})


def _multiply_wide(op: Any, *args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
    """A product with an `out_dtype`, which only GPUs have."""
    *operands, dtype = args
    result = op.overloadpacket(*(x.float() for x in operands), **kwargs).to(dtype)
    return result if out is None else out.copy_(result)


def _list_tensors(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _show_accesses(watch: Callable[[Tensor, bool], None], op: Any, args: Any, kwargs: Any) -> None:
    name = op.overloadpacket.__name__
    if op.is_view or name.startswith("new_") or name.endswith("_like"):
        return
    given = dict(zip((x.name for x in op._schema.arguments), args, strict=False)) | kwargs
    for parameter in op._schema.arguments:
        for tensor in _list_tensors(given.get(parameter.name)):
            watch(tensor, bool(parameter.alias_info and parameter.alias_info.is_write))


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would import it.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction() if not types else contextlib.nullcontext():
            if thread.watch:
                _show_accesses(thread.watch, op, args, kwargs)
            is_wide = op.__name__.endswith(("mm.dtype", "mm.dtype_out"))
            result = _multiply_wide(op, *args, **kwargs) if is_wide else op(*args, **kwargs)
        storages = list(map(get_storage, _list_tensors((args, kwargs))))
        gpus = (getattr(storage, MARK, None) for storage in storages)
        if (gpu := next((x for x in gpus if x is not None), None)) is not None:
            for tensor in _list_tensors(result):
                if not any(get_storage(tensor) is storage for storage in storages):
                    mark(tensor, gpu)
        return result


@contextlib.contextmanager
def pretending() -> Iterator[None]:
    """For this thread. torch leaves a mode while it handles a call, so callbacks need this again."""
    functions = torch.overrides._get_current_function_mode_stack()
    operators = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch._C._EnableTorchFunction())
        for kind, modes in ((_Functions, functions), (_Operators, operators)):
            if not any(isinstance(mode, kind) for mode in modes):
                stack.enter_context(kind())
        yield
