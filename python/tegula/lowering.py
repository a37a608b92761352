"""Rules that say how a math function is computed on a target. The built-in ones are of level 0."""

from __future__ import annotations

from collections.abc import Mapping

from tegula.language import _external, _rules
from tegula.language._builder import builder
from tegula.language._rules import Call, Registration, Rule
from tegula.language._tensor import tensor
from tegula.language._types import dtype, float32, float64
from tegula.runtime import _compiler

__all__ = ["Call", "Registration", "call_same_name", "call_with_suffix", "register_lowering"]

_VENDORS = {"nvidia": "nvidia", "cuda": "nvidia", "amd": "amd", "hip": "amd", "default": "default"}


def register_lowering(
    op: str, *, target: str = "default", rule: Rule, level: int = 10
) -> Registration:
    """Have `rule` compute `op`, such as "exp" or "libdevice.tanh", in kernels launched from now on.

    `target` is a chip, "nvidia", "amd" or "default". Of the rules that apply, that of the highest
    level is asked first, then that of the narrowest target, then the latest. A rule takes a `Call`,
    may use any function of `tl`, and returns the result, or None to pass to the next rule.
    """
    if op not in _rules.table:
        raise ValueError(
            f"no rule can be given for {op!r}\nhelp: name a function of tl.math, such as 'exp', "
            "or of libdevice, such as 'libdevice.tanh'"
        )
    if not callable(rule) or not isinstance(level, int):
        raise TypeError(f"a rule is a function and a level an integer, got {rule!r} and {level!r}")
    return _rules.add(op, _VENDORS.get(target) or _compiler.check_target(target), rule, level)


def call_with_suffix(
    suffixes: Mapping[dtype, str] | None = None, *, library: str, path: str = "", prefix: str = ""
) -> Rule:
    """Return a rule that calls `prefix`, the op's name and a suffix by type: `expf`, `exp`.

    It declines other types. The function is in the bitcode at `path`, or else in that which a
    launch's `extern_libs` gives for `library`. Its arguments and its result have one type.
    """
    by_type = {float32: "f", float64: ""} if suffixes is None else dict(suffixes)

    def rule(call: Call) -> tensor | None:
        element = call.args[0].dtype
        if element not in by_type or any(operand.dtype is not element for operand in call.args):
            return None
        builder().extern_libs[library] = str(path)
        symbol = prefix + call.op.rpartition(".")[2] + by_type[element]
        return _external.call(symbol, call.args, element, library)

    return rule


def call_same_name(*types: dtype, library: str, path: str = "", prefix: str = "") -> Rule:
    """As `call_with_suffix` with no suffix, for `types`: by default float32."""
    suffixes = dict.fromkeys(types or (float32,), "")
    return call_with_suffix(suffixes, library=library, path=path, prefix=prefix)
