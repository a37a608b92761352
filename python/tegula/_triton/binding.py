"""The steps of Triton's own launch, which libraries take one by one to compile ahead of a launch.

They compile a kernel into the disk cache, where its launch then finds it, and compare keys to skip
launches that need nothing new. Tegula may specialise on any fact about an integer, so a key has the
integer itself.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tegula._lazy import cached_property
from tegula._triton import backends, compiler
from tegula.language import _types
from tegula.language._constexpr import constexpr
from tegula.runtime import JITFunction, _arrays, _compiler, driver
from tegula.runtime._launch.arguments import stand_in
from tegula.tools.tensor_descriptor import TensorDescriptor

_Path = tuple[int, ...]


def get_iterable_path(items: Any, path: _Path) -> Any:
    return get_iterable_path(items[path[0]], path[1:]) if path else items


def _walk(items: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    if not isinstance(items, (list, tuple)):
        yield path, items
        return
    for index, item in enumerate(items):
        yield from _walk(item, (*path, index))


def find_paths_if(items: Any, test: Callable[[_Path, Any], bool]) -> list[_Path]:
    return [path for path, leaf in _walk(items) if test(path, leaf)]


def compute_cache_key(known: Any, specialization: Sequence[Any], options: Mapping[str, Any]) -> str:
    return f"{specialization}{options}"


def serialize_specialization_data(name: str, *facts: Any) -> str:
    """Only for people. `preload` takes what a compile hook is given."""
    return json.dumps({"name": name, "facts": list(map(repr, facts))})


def _specialize(parameter: Any, value: Any) -> tuple[Any, Any]:
    """Its type, and a mark that has a D if it is a multiple of 16."""
    is_free = not (parameter.do_not_specialize or parameter.do_not_specialize_on_alignment)
    forced = parameter.annotation_type and _compiler.spell_type(parameter.annotation_type)
    if parameter.is_constexpr or isinstance(value, constexpr):
        return "constexpr", value
    if isinstance(value, tuple):
        pairs = [_specialize(parameter, item) for item in value]
        return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
    if isinstance(value, (bool, float)):
        return forced or ("i1" if isinstance(value, bool) else "fp32"), None
    if isinstance(value, int):
        if value == 1 and not (forced or parameter.do_not_specialize):
            return "constexpr", 1
        kind = forced or ("i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64")
        mark = "D" * (is_free and value % 16 == 0)
        return kind, None if parameter.do_not_specialize else f"{mark}{value}"
    if isinstance(value, TensorDescriptor):
        element = _compiler.spell_type(_arrays.element_type(value.base.dtype))
        kind = f"tensordesc<{element}{list(value.block_shape)},{value.padding}>"
        return kind, str([*value.shape, *value.strides])
    if not isinstance(value, _types.dtype) and (array := _arrays.describe(stand_in(value))):
        mark = "D" * (is_free and array.address % 16 == 0)
        return forced or f"*{_compiler.spell_type(array.dtype)}", mark
    return "constexpr", value


class DeviceCaches(dict[Any, tuple[Any, ...]]):
    """By device: (compiled kernels, keys, the target, the back end, the binder)."""

    def __init__(self, kernel: JITFunction[Any]) -> None:
        self._kernel = kernel

    def __missing__(self, device: Any) -> tuple[Any, ...]:
        target = driver.get_current_target()
        return self.setdefault(device, ({}, {}, target, backends.make_backend(target), self._bind))

    def clear(self) -> None:
        super().clear()
        self._kernel._launcher.forget()

    def _bind(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        kernel = self._kernel
        own = {name: kwargs.pop(name) for name in kernel.arg_names if name in kwargs}
        bound = kernel._bind(args, own)
        named = {name: bound[name] for name in kernel.arg_names}
        return named, list(map(_specialize, kernel.params, named.values())), kwargs


def _pack_args(
    kernel: JITFunction[Any],
    backend: backends.BaseBackend,
    kwargs: Mapping[str, Any],
    bound: Mapping[str, Any],
    specialization: Sequence[Any],
    options: Any,
) -> tuple[Any, ...]:
    """The options, and then what `ASTSource` takes."""
    kinds, marks = ([pair[i] for pair in specialization[: len(bound)]] for i in (0, 1))
    constants, attributes = {}, {}
    for path, kind in _walk(kinds):
        mark = get_iterable_path(marks, path)
        if kind == "constexpr":
            constants[path] = mark
        elif mark is not None:
            attributes[path] = backend.parse_attr(mark)
    signature = dict(zip(bound, kinds, strict=True))
    return backend.parse_options(kwargs), signature, constants, attributes


def extend_jit_function() -> None:
    caches = cached_property(DeviceCaches)
    caches.__set_name__(JITFunction, "device_caches")
    added = {
        "device_caches": caches,
        "_pack_args": _pack_args,
        "ASTSource": compiler.ASTSource,
        "CompiledKernel": compiler.CompiledKernel,
        "compile": staticmethod(compiler.compile),
    }
    for name, value in added.items():
        setattr(JITFunction, name, value)
