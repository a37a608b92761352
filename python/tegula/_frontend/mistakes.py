"""Words the errors that come of writing a kernel as one would write NumPy or torch."""

from __future__ import annotations

import ast
import types
from collections.abc import Mapping, Sequence
from typing import Any

from tegula.errors import CompilationError
from tegula.language._edition import WatchedModule
from tegula.language._source import Source
from tegula.language._tensor import describe, refuse_pointers
from tegula.language._types import dtype
from tegula.language._unprovided import REASONS, TritonType, word_refusal

_COUNTERPARTS = {
    "float": "x.to(tl.float32)",
    "half": "x.to(tl.float16)",
    "long": "x.to(tl.int64)",
    "astype": "x.to(dtype)",
    "size": "x.shape",
    "dim": "len(x.shape)",
    "ndim": "len(x.shape)",
    "transpose": "tl.permute(x, axes)",
    "matmul": "tl.dot(a, b)",
    "mean": "tl.sum(x, axis) / count",
    "ones": "tl.full(shape, 1, dtype)",
    "append": "items += [x]",
}


def no_attribute(owner: Any, node: ast.Attribute) -> CompilationError:
    import difflib  # Slow to import, and needed only here.

    from tegula.language import extra

    name, is_module = node.attr, isinstance(owner, types.ModuleType)
    if name in REASONS and isinstance(owner, (WatchedModule, TritonType)):
        return CompilationError(word_refusal(name, REASONS[name]))
    similar = difflib.get_close_matches(name, [x for x in dir(owner) if x[0] != "_"], 1, 0.75)
    for path, module in (("tl.extra", extra), ("tl.extra.libdevice", extra.libdevice)):
        if is_module and hasattr(module, name):
            similar = [f"{path}.{name}"]
    help = f"did you mean `{similar[0]}`?" if similar else None
    if not similar or name == "size":
        refuse_pointers(f"ask for the `{name}` of", owner)
    if name in _COUNTERPARTS:
        help = f"write `{_COUNTERPARTS[name]}`"
    subject = f"`{ast.unparse(node.value)}`" if is_module else describe(owner)
    return CompilationError(f"{subject} has no attribute `{name}`", help)


def not_callable(value: Any) -> CompilationError:
    help = "convert with `x.to(type)`" if isinstance(value, dtype) else "leave out the parentheses"
    return CompilationError(f"cannot call {describe(value)}", help)


def check_arguments(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Raise if a function of `tl` does not take these arguments."""
    import inspect  # As slow.

    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        names = inspect.signature(getattr(function, "__func__", function)).parameters
        raise CompilationError(
            f"cannot call `{function.__name__}` so: {error}",
            help=f"its parameters are {', '.join(name for name in names if name != 'self')}",
        ) from None


def check_precedence(middle: ast.expr, source: Source) -> None:
    """`a < b & c < d` is the chain `a < (b & c) < d`, which is never what was meant."""
    if isinstance(middle, ast.BinOp) and isinstance(middle.op, (ast.BitAnd, ast.BitOr)):
        if source.before(middle).rstrip().endswith(("<", ">", "=")):
            raise CompilationError(
                f"`{'&' if isinstance(middle.op, ast.BitAnd) else '|'}` binds more tightly than a "
                f"comparison, so this compares with `{ast.unparse(middle)}`",
                help="put each comparison in parentheses, or else that operand",
            )
