"""`torch.library.wrap_triton` for a kernel of Tegula's, while Triton itself serves Inductor.

torch would hand the kernel's source to Triton. Here a traced launch becomes the operator
`tegula::launch`, which says what it writes. It must outlive the process in torch's caches, so all
but its tensors and its symbolic integers is pickled into a string.
"""

from __future__ import annotations

import base64
import functools
import io
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch._inductor.config

from tegula._torch import mutations
from tegula.errors import LaunchError
from tegula.runtime import Autotuner, Heuristics, JITFunction, _cache, _pickling
from tegula.runtime.kernel import name_arguments

_KERNELS = (JITFunction, Autotuner, Heuristics)
_Reference = tuple[str, str, str, str]  # The module, the name, the class and a hash.

_traced: dict[_Reference, Any] = {}


def wrap(kernel: Any) -> Any:
    library = sys.modules["torch._library.triton"]
    answers_triton = getattr(sys.modules.get("triton"), "JITFunction", None) is JITFunction
    if answers_triton or not isinstance(kernel, _KERNELS):
        return library.wrap_triton.for_triton(kernel)
    return _Traceable(kernel) if library.is_wrap_triton_enabled() else kernel


class _Traceable:
    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        is_traced = torch._C._len_torch_dispatch_stack() or any(
            isinstance(value, torch._subclasses.FakeTensor) for value in (*args, *kwargs.values())
        )
        if warmup or not is_traced:
            return self.kernel.run(*args, grid=grid, warmup=warmup, **kwargs)
        return _trace(self.kernel, grid, args, kwargs)


def _find_function(kernel: Any) -> JITFunction[Any]:
    return next(each for each in _pickling.unwrap(kernel) if isinstance(each, JITFunction))


def _refer_to(kernel: Any) -> _Reference:
    function = _find_function(kernel)
    configs = [each.configs for each in _pickling.unwrap(kernel) if isinstance(each, Autotuner)]
    contents = _cache.digest(function.cache_key, configs)
    return function.__module__, function.__qualname__, type(kernel).__name__, contents


def _resolve(reference: _Reference) -> Any:
    """A backward pass can come from torch's cache without having been traced in this process."""
    if reference not in _traced:
        chain = _pickling.look_up(sys.modules.get(reference[0]), reference[1])
        found = [x for x in chain if isinstance(x, _KERNELS) and _refer_to(x) == reference]
        if not found:
            raise LaunchError(
                f"torch's cache holds a graph for another version of the kernel `{reference[1]}`\n"
                "help: remove the folder TORCHINDUCTOR_CACHE_DIR, /tmp/torchinductor_$USER by default"
            )
        _traced[reference] = found[0]
    return _traced[reference]


def _list_settings(kernel: Any, named: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """For each configuration: what it sets, and all the arguments that the kernel then has."""
    if isinstance(kernel, Autotuner):
        for config in kernel.configs:
            for tuned, whole in _list_settings(kernel.fn, {**named, **config.all_kwargs()}):
                yield config.kwargs | tuned, whole
    elif isinstance(kernel, Heuristics):
        named = dict(named)
        for name, compute in kernel.values.items():
            value = compute(named)
            named[name] = bool(value) if isinstance(value, torch.SymBool) else value
        yield from _list_settings(kernel.fn, named)
    else:
        yield {}, {p.name: p.default for p in kernel.params if p.has_default} | dict(named)


class _Packer(pickle.Pickler):
    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self.fast = True  # Equal calls then give equal text.
        self.lists: dict[str, list[Any]] = {"read": [], "written": [], "integers": []}
        self.is_written = False

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, _KERNELS):
            _traced[reference := _refer_to(value)] = value
            # Which tensors it writes is in the graph, so its source must be in the graph's key.
            keys = torch._inductor.config.unsafe_marked_cacheable_functions
            keys[f"tegula:{reference[0]}.{reference[1]}"] = reference[-1]
            return "kernel", reference
        if isinstance(value, (torch.SymFloat, torch.SymBool)):
            return "value", float(value) if isinstance(value, torch.SymFloat) else bool(value)
        if not isinstance(value, (torch.Tensor, torch.SymInt)):
            return None
        is_tensor = isinstance(value, torch.Tensor)
        kind = ("written" if self.is_written else "read") if is_tensor else "integers"
        self.lists[kind].append(value)
        return kind, len(self.lists[kind]) - 1

    def get_text(self) -> str:
        return base64.b64encode(self._file.getvalue()).decode()


class _Unpacker(pickle.Unpickler):
    lists: Mapping[str, list[Any]]

    def persistent_load(self, identity: Any) -> Any:
        kind, value = identity
        if kind in self.lists:
            return self.lists[kind][value]
        return _resolve(value) if kind == "kernel" else value


def _trace(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    function, named = _find_function(kernel), name_arguments(kernel, args) | kwargs
    settings = list(_list_settings(kernel, named))
    grids = [(tuned, tuple(grid(whole) if callable(grid) else grid)) for tuned, whole in settings]
    written = mutations.find_written(function, [whole for _, whole in settings], {})

    packer = _Packer()
    packer.dump((kernel, grids, len(args), list(kwargs)))
    last = len(args) if function._variadic is None else function._variadic
    names = [function.arg_names[min(position, last)] for position in range(len(args))]
    for name, value in (*zip(names, args, strict=False), *kwargs.items()):
        packer.is_written = name in written
        packer.dump(value)
    torch.ops.tegula.launch(packer.get_text(), *packer.lists.values())


def _launch(call: str, read: list[Any], written: list[Any], integers: list[int]) -> None:
    unpacker = _Unpacker(io.BytesIO(base64.b64decode(call)))
    unpacker.lists = {"read": read, "written": written, "integers": integers}
    kernel, grids, count, keywords = unpacker.load()
    args = [unpacker.load() for _ in range(count)]

    def choose_grid(meta: Mapping[str, Any]) -> Any:
        for tuned, grid in grids:
            if all(meta.get(name, value) == value for name, value in tuned.items()):
                return grid
        raise LaunchError(
            "pruning made a configuration that was not there when the kernel was traced"
        )

    kernel[choose_grid](*args, **{name: unpacker.load() for name in keywords})


_library = torch.library.Library("tegula", "DEF")  # type: ignore[no-untyped-call,unused-ignore]
_library.define(
    "launch(str call, Tensor[] read, Tensor(a!)[] written, SymInt[] integers) -> ()",
    tags=[torch.Tag.needs_exact_strides],
)
_library.impl("launch", _launch, "CompositeExplicitAutograd")
torch.library.register_fake("tegula::launch", lambda *arguments: None, lib=_library)
