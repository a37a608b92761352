"""Printing and checking, while compiling and while running."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError, CompileTimeAssertionFailure
from tegula.language._arithmetic import fill_padding
from tegula.language._builder import builder, builtin, quote
from tegula.language._casts import to
from tegula.language._memory import as_mask
from tegula.language._tensor import as_tensor, describe, tensor
from tegula.language._types import float32, int1


class FormattedText(str):
    """An f-string with run-time values. As text it has their types; `device_print` shows them."""

    template: str
    values: list[tensor]

    @staticmethod
    def of(pieces: list[Any]) -> str:
        """Each piece is text, or an expression's source with its value."""
        if all(isinstance(piece, str) for piece in pieces):
            return "".join(pieces)
        text = FormattedText("".join(x if isinstance(x, str) else str(x[1]) for x in pieces))
        text.template = "".join(x if isinstance(x, str) else f"{{{x[0]}}}" for x in pieces)
        text.values = [x[1] for x in pieces if not isinstance(x, str)]
        return text


@builtin
def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Print while compiling. A run-time value shows as its type."""
    print(*values, sep=sep, end=end, file=file, flush=flush)


@builtin
def static_assert(cond: Any, msg: str = "") -> None:
    """Refuse to compile unless `cond`, a compile-time value, is true."""
    known = cond._literal if isinstance(cond, tensor) else bool(cond)
    if known is None:
        raise CompilationError(
            f"tl.static_assert needs a compile-time condition, got {describe(cond)}",
            help="use tl.device_assert",
        )
    if not known:
        raise CompileTimeAssertionFailure("a static assertion fails" + f": {msg}" * bool(msg))


@builtin
def device_print(prefix: Any, *args: Any, hex: bool = False) -> None:
    """Print each element of each of `args` after `prefix`, with its program and its index."""
    if isinstance(prefix, FormattedText):
        prefix, args = prefix.template, (*prefix.values, *args)
    elif not isinstance(prefix, str):
        prefix, args = "", (prefix, *args)
    if not args:
        builder().emit(f"tile.print {quote(f' {prefix}')}")
    title = prefix.strip().removesuffix(":")
    for position, value in enumerate(args):
        label = f" {title}:" * bool(title) + f" (operand {position})" * (len(args) > 1) + " "
        if not isinstance(value, (tensor, int, float)):
            builder().emit(f"tile.print {quote(f'{label}{value}')}")
            continue
        x = fill_padding(as_tensor(value), 0)
        if x.dtype.is_fp8() and not hex:
            x = to(x, float32)
        flags = " unsigned" * x.dtype.is_int_unsigned() + " hex" * bool(hex)
        builder().emit(f"tile.print {quote(label)} {x.handle} : {x.type._ir}{flags}")


@builtin
def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """Stop the launch if `cond` is false anywhere within `mask`. It acts only with `debug`."""
    if not builder().options.debug or cond is True:
        return
    holds = to(cond, int1)
    if (mask := as_mask(mask)) is not None:
        holds |= ~mask
    holds = fill_padding(holds, True)
    builder().emit(f"tile.assert {holds.handle}, {quote(str(msg))} : {holds.type._ir}")


@builtin
def expect_zero(x: Any, mask: Any) -> Any:
    """Return `x`. With `debug`, stop the launch unless it is zero wherever `mask` is true."""
    if builder().options.debug:
        device_assert(as_tensor(x) == 0, "tl.expect_zero got a value that is not zero", mask)
    return x


@builtin
def assume(cond: Any) -> None:
    """Promise that `cond` holds in every element."""
    if cond is not True:
        holds = fill_padding(to(cond, int1), True)
        builder().emit(f"tile.assume {holds.handle} : {holds.type._ir}")
