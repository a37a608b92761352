"""Tells torch.compile which tensors a user's kernel writes.

torch finds that out from Triton's IR. Without it, it would warn, and copy every argument.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tegula import _native, runtime
from tegula._frontend import DescriptorType
from tegula.language import _types
from tegula.language._constexpr import constexpr, like
from tegula.runtime import _arrays, _compiler, _driver
from tegula.tools.tensor_descriptor import TensorDescriptor


def _is_tensor(value: Any) -> bool:
    import torch
    from torch._inductor.ir import IRNode

    return isinstance(value, (torch.Tensor, IRNode)) and hasattr(value, "dtype")


def _declare(parameter: Any, value: Any, descriptor: Any) -> Any:
    """`value` may be symbolic. For a descriptor, `descriptor` is ("stable", (block shape,))."""
    if isinstance(value, TensorDescriptor):
        value, descriptor = value.base, ("stable", (value.block_shape,))
    if isinstance(value, tuple) and not parameter.is_constexpr:
        return like(value, (_declare(parameter, item, None) for item in value))
    if _is_tensor(value):
        element = _arrays.element_type(value.dtype)
        if descriptor:
            return DescriptorType(element, tuple(descriptor[1][0]))
        return _types.pointer_type(element)
    if (
        parameter.is_constexpr
        or value is None
        or isinstance(value, (str, _types.dtype, runtime.JITFunction))
    ):
        return constexpr(value)
    if parameter.annotation_type:
        return parameter.annotation_type
    if isinstance(value, bool):
        return _types.int1
    if isinstance(value, int) and value == 1:
        return constexpr(1)
    return _types.float32 if "float" in type(value).__name__.lower() else _types.int32


def _find_written(
    kernel: runtime.JITFunction[Any], arguments: Mapping[str, Any], descriptors: Mapping[str, Any]
) -> set[str]:
    declared = [
        _declare(
            parameter,
            arguments.get(parameter.name, parameter.default),
            descriptors.get(parameter.name),
        )
        for parameter in kernel.params
    ]
    options, target = _compiler.Options.read(arguments), _driver.current_target()
    request, _ = _compiler.make_request(kernel, declared, options, _compiler.Goal(target))
    written = _native.find_written_parameters(request.tile_ir)
    if written is None:
        return set(arguments)
    pairs = zip(kernel.arg_names, declared, strict=True)
    owners = [name for name, argument in pairs for _ in _compiler.flatten(argument)]
    return {owners[position] for position in written}


def find_written(
    kernel: runtime.JITFunction[Any],
    launches: Sequence[Mapping[str, Any]],
    descriptors: Mapping[str, Any],
) -> set[str]:
    """The parameters through which any of these launches may write."""
    try:
        return set().union(*(_find_written(kernel, each, descriptors) for each in launches))
    except Exception:  # Perhaps for a symbolic constant. A real mistake shows when it is compiled.
        return set(kernel.arg_names)


def identify_mutated_tensors(
    kernel: Any, kwargs: Mapping[str, Any], tma_descriptor_metadata: Mapping[str, Any]
) -> list[str]:
    settings: list[dict[str, Any]] = [{}]
    if isinstance(kernel, runtime.Autotuner):
        settings, kernel = [config.all_kwargs() for config in kernel.configs], kernel.fn
    written = find_written(
        kernel, [{**kwargs, **each} for each in settings], tma_descriptor_metadata
    )
    return [name for name, value in kwargs.items() if name in written and _is_tensor(value)]
