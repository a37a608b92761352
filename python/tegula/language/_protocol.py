"""Triton's protocol for the built-in functions that libraries write themselves.

Such a function is plain Python. It gets its constants as `constexpr`, and a `_semantic` argument,
which it mostly passes on to functions of `tl`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from tegula.language import _builder, target_info
from tegula.language._builder import HIDDEN_PARAMETERS, builder, quote
from tegula.language._constexpr import constexpr
from tegula.language._tensor import to_tensor
from tegula.language._unprovided import REASONS, word_refusal

_F = TypeVar("_F", bound=Callable[..., Any])

TRITON_BUILTIN = "__triton_builtin__"


class _Options(NamedTuple):
    backend_name: str
    arch: str
    warp_size: int
    num_warps: int
    debug: bool


class _Internals:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(word_refusal(f"_semantic's {name}", REASONS["to_ir"]))


class _IrBuilder(_Internals):
    @property
    def options(self) -> _Options:
        target, options = target_info.find_compiled_target(), builder().options
        arch = f"sm{target.arch}" if target.backend == "cuda" else str(target.arch)
        return _Options(target.backend, arch, target.warp_size, options.num_warps, options.debug)

    def create_assert(self, condition: str, message: str) -> None:
        """Unlike `tl.device_assert` it acts without `debug`. It takes the handle of a scalar."""
        builder().emit(f"tile.assert {condition}, {quote(message)} : i1")


class _Semantic(_Internals):
    builder = _IrBuilder()
    to_tensor = staticmethod(to_tensor)


def _find_hidden_parameters(function: Any) -> list[str]:
    function = getattr(function, "__init__") if isinstance(function, type) else function  # noqa: B009
    code = getattr(function, "__code__", None)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
    hidden = [name for name in HIDDEN_PARAMETERS if name in names]
    inner = getattr(function, "__wrapped__", None)
    return hidden or (_find_hidden_parameters(inner) if inner else [])


def _mark(value: Any) -> Any:
    return constexpr(value) if value is None or isinstance(value, (int, float, str)) else value


def call_builtin(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    hidden = dict.fromkeys(_find_hidden_parameters(function), _Semantic())
    marked = {name: _mark(value) for name, value in kwargs.items()}
    return function(*map(_mark, args), **marked | hidden)


def follows_protocol(function: Any) -> bool:
    return is_builtin(function) or bool(_find_hidden_parameters(function))


def builtin(fn: _F) -> _F:
    """Let kernels call the plain function `fn` on run-time values."""
    if not _find_hidden_parameters(fn):
        return _builder.builtin(fn)  # type: ignore[return-value]
    setattr(fn, TRITON_BUILTIN, True)
    return fn


def is_builtin(fn: Any) -> bool:
    return hasattr(fn, TRITON_BUILTIN) or hasattr(fn, "_is_builtin")


def must_use_result(x: Any, s: Any = True) -> Any:
    """Make it an error to call a function and drop its result. A text says what to do instead."""
    if isinstance(x, str):
        return lambda function: must_use_result(function, x)
    x._must_use_result = s
    return x
