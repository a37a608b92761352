"""The Python half of python/bindings/Arguments.cpp, whose header describes a key's entries."""

from __future__ import annotations

import enum
import sys
import types
from typing import Any, NamedTuple

from tegula._frontend import ConstexprFunction, DescriptorType, KernelFunction, Parameter
from tegula.language import _types
from tegula.language._constexpr import constexpr, like
from tegula.runtime import _arrays
from tegula.tools.tensor_descriptor import TensorDescriptor


class _Kind(enum.IntEnum):
    """`ArgumentKind`."""

    PLAIN_TENSOR, TENSOR, ARRAY, TUPLE, DESCRIPTOR, CONSTEXPR, CONSTANT, NUMBER, FOREIGN = range(9)


_CONSTANTS = (
    str,
    types.NoneType,
    types.FunctionType,
    enum.Enum,
    _types.dtype,
    KernelFunction,
    ConstexprFunction,
)


class Slot(NamedTuple):
    """How the native code is to read one parameter."""

    name: str
    is_constexpr: bool = False
    # Whether the integer 1 becomes a constant.
    specializes: bool = False
    # Such as "i32". If empty, each number decides its own type.
    scalar: str = ""
    # Holds the default, if there is one.
    default: tuple[Any, ...] = ()
    # Whether it is `*args`.
    is_variadic: bool = False


def make_slot(name: str, declared: Any) -> Slot:
    scalar = scalar_name(declared) if isinstance(declared, _types.dtype) else ""
    return Slot(name, isinstance(declared, constexpr), scalar=scalar)


def _classify_tensor(torch: Any, cls: Any) -> int:
    if _arrays.intercepts_operators(cls):  # It may have no memory of its own.
        return _Kind.FOREIGN
    names = "data_ptr", "get_device", "dtype", "untyped_storage"
    is_plain = (
        hasattr(cls, "_cdata")
        and all(getattr(cls, name) is getattr(torch.Tensor, name) for name in names)
        and (cls is torch.Tensor or cls.__torch_function__ is torch.nn.Parameter.__torch_function__)
    )
    return _Kind.PLAIN_TENSOR if is_plain else _Kind.TENSOR


def make_probe() -> tuple[Any, int, int]:
    """A plain tensor, with the addresses of its C++ object and of its storage's."""
    torch = sys.modules["torch"]
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableFuncTorch(),
    ):
        tensor = torch.empty(1, device="cpu")
        return tensor, tensor._cdata, tensor.untyped_storage()._cdata


def classify(cls: type) -> int:
    """How the native code is to read the objects of a class."""
    if (torch := sys.modules.get("torch")) and issubclass(cls, torch.Tensor):
        return _classify_tensor(torch, cls)
    if (numpy := sys.modules.get("numpy")) and issubclass(cls, numpy.floating):
        return _Kind.NUMBER
    kinds = {
        _arrays.Array: _Kind.ARRAY,
        tuple: _Kind.TUPLE,
        TensorDescriptor: _Kind.DESCRIPTOR,
        constexpr: _Kind.CONSTEXPR,
    }
    for base, kind in kinds.items():
        if issubclass(cls, base):
            return kind
    return _Kind.CONSTANT if issubclass(cls, _CONSTANTS) else _Kind.FOREIGN


def adapt(value: Any, name: str) -> Any:
    """An object of a foreign class as a number or an array."""
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        value = value.item()
    if isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value)
    return describe_array(value, name)


def describe_array(value: Any, name: str) -> _arrays.Array:
    try:
        array = _arrays.describe(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"argument `{name}` {error}") from None
    if array is None:
        raise TypeError(
            f"argument `{name}` is a {type(value).__name__}, which a kernel cannot take\n"
            f"help: pass an array, a number or a tuple, or declare `{name}: tl.constexpr`"
        )
    return array


def stand_in(value: Any) -> Any:
    """For `warmup`, where a type may take the place of an array of that type."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if numpy and isinstance(value, type) and issubclass(value, numpy.generic):
        value = numpy.dtype(value)
    classes = (_types.dtype, *(library.dtype for library in (torch, numpy) if library))
    return _arrays.placeholder(value) if isinstance(value, classes) else value


def scalar_name(annotation: _types.dtype | None) -> str:
    """The type as which a number is read for a parameter, or "" if the number decides."""
    if annotation is None:
        return ""
    if annotation.is_ptr():
        return "address"
    return annotation.name.replace("uint", "u").replace("int", "i")


def declare(parameter: Parameter, entry: Any, value: Any) -> Any:
    """What the front end is to take an argument for, given its entry in the key."""
    if parameter.is_constexpr:
        numpy = sys.modules.get("numpy")
        return constexpr(value.item() if numpy and isinstance(value, numpy.generic) else value)
    annotation = parameter.annotation_type
    if isinstance(entry, str):
        return annotation or _types.str_to_ty(entry)
    if entry is None or isinstance(entry, int):
        return constexpr(entry)
    if not isinstance(entry, tuple):
        is_forced = annotation is not None and annotation.is_ptr()
        return annotation if is_forced else _types.pointer_type(_arrays.element_type(entry))
    if entry[0] == "tuple":
        items = zip(entry[2:], value, strict=True)
        return like(value, (declare(parameter, *item) for item in items))
    if entry[0] == "descriptor":
        return DescriptorType(_arrays.element_type(entry[1]), entry[4:], entry[2], bool(entry[3]))
    return constexpr(value)
