"""The names of Triton's language that Tegula does not provide, and why."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NoReturn

_GROUPS = {
    "it works on Triton's IR; write the same with the functions of `tl`": (
        "binary_op_type_legalization dispatch handle to_ir"
    ),
    "calls are inlined here, so types have no mangled names; use `str`": "mangle",
    "a new kind of value is written with `aggregate` here": "base_type base_value",
    "a slice is Python's own here, and has no type": "slice_type",
    "it is what Triton's own source imports, and no part of the language": (
        "CAT_CAN_REORDER_WARNING JITCallable RESHAPE_CAN_REORDER_WARNING TYPE_CHECKING "
        "dataclass_transform driver is_enabled jit warn_once"
    ),
    "a shift by any amount is defined here, so there is nothing to check": "check_bit_width",
    "convert with `x.to(type)`, which knows every 8-bit float on every chip": (
        "convert_custom_float8 convert_float16_to_fp8e4b15 convert_fp8e4b15_to_float16"
    ),
}
REASONS = {name: reason for reason, names in _GROUPS.items() for name in names.split()}


def word_refusal(name: str, reason: str) -> str:
    return f"Tegula does not provide Triton's `{name}`: {reason}"


def refuse(owner: str, name: str) -> NoReturn:
    """What the `__getattr__` of a module or a class does."""
    if name not in REASONS:
        raise AttributeError(f"{owner} has no attribute {name!r}")
    raise _choose_error(sys._getframe(2))(word_refusal(name, REASONS[name]))


class TritonType:
    """The base of the classes of types, which says why they lack some of Triton's methods."""

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            refuse(f"the type {type(self).__name__}", name)


def _choose_error(caller: Any) -> type[Exception]:
    """`from module import name` would drop the text of an AttributeError."""
    import opcode

    is_import = opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
    return ImportError if is_import else AttributeError
