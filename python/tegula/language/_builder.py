"""Writes tile IR as text, for the kernel that this thread is compiling."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from tegula.errors import CompilationError, SourceLocation
from tegula.language._constexpr import constexpr, unwrap

MAX_STEPS = 200_000
MAX_NESTING = 64

_P = ParamSpec("_P")
_R = TypeVar("_R")

# `%` is escaped too, so that in the text it always starts the name of a value.
_NEEDS_ESCAPE = re.compile(r'[^ -~]|["\\%]')


def quote(text: str) -> str:
    """`text` as a string literal of the IR."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in match[0].encode(errors="replace"))

    return f'"{_NEEDS_ESCAPE.sub(escape, text)}"'


class EmitOptions(NamedTuple):
    """What shapes a kernel's tile IR, besides its source and its arguments."""

    target: str = "sm_90a"
    num_warps: int = 4
    debug: bool = False
    dot_precision: str | None = None  # For f32 dots that name none; it overrides `allow_tf32`.


class TypeRules:
    """Triton 3.6 and 3.9 give some results different types. A kernel follows one of them throughout."""

    def __init__(self, are_newer: bool = False) -> None:
        self._are_newer = are_newer
        self.have_mattered = False
        self.statements = 0  # How far the kernel has come under them.

    def are_newer(self) -> bool:
        self.have_mattered = True
        return self._are_newer


class Frame:
    """One inlined call, and the syntax node that it has reached."""

    def __init__(self, locate: Callable[[Any], SourceLocation], node: Any, callsite: str) -> None:
        self.locate = locate
        self.node = node
        self.callsite = callsite
        self.aliases: dict[Any, str] = {}


class Builder:
    """The text of one kernel, as far as it has been written."""

    # The front end sets these.
    call: Callable[..., Any]  # Calls anything that a kernel may call, jit functions included.
    call_python: Callable[..., Any]  # Calls plain Python, and watches what that reads.
    inline: Callable[..., Any]  # Calls an undecorated function as if it were a jit function.
    add_child: Callable[..., str]  # Gives the symbol of a kernel that this one launches.

    def __init__(self, options: EmitOptions, rules: TypeRules | None = None) -> None:
        self.options = options
        self.frames: list[Frame] = []
        self.lines: list[str] = []
        self.constant_lines: list[str] = []
        self.locations: dict[str, str] = {}
        self.extern_libs: dict[str, str] = {}
        self.active_rules: set[int] = set()
        self.on_leaving_region: list[Callable[[], None]] = []
        self._constants: dict[str, str] = {}
        self._names = 0
        self.steps = 0
        self.rules = rules or TypeRules()
        self._depth = 0

    def for_child(self, num_warps: int) -> Builder:
        """The builder of a kernel that is launched from here, and goes into the same text."""
        child = Builder(self.options._replace(num_warps=num_warps), self.rules)
        child.frames, child.locations = self.frames, self.locations
        child.extern_libs = self.extern_libs
        return child

    def step(self) -> None:
        """Count a unit of work, so that runaway unrolling ends with an error."""
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise CompilationError(
                f"the kernel unrolls to more than {MAX_STEPS} statements and operations",
                help="use `range` rather than tl.static_range for long loops",
            )

    def new_name(self) -> str:
        self._names += 1
        return f"%{self._names}"

    def location(self) -> str:
        """The alias of the current place in the source, with the calls that led there."""
        frame = self.frames[-1]
        alias = frame.aliases.get(frame.node)
        if alias is None:
            place = frame.locate(frame.node)
            text = f"{_quote_file(place.file)}:{place.line}:{place.column}"
            if frame.callsite:
                text = f"callsite({text} at {frame.callsite})"
            alias = self.locations.setdefault(text, f"#l{len(self.locations)}")
            frame.aliases[frame.node] = alias
        return alias

    def emit(self, text: str, results: int = 0) -> list[str]:
        """Append an operation, and return the names of its results."""
        names = [self.new_name() for _ in range(results)]
        self.define(names, text)
        return names

    def define(self, names: Sequence[str], text: str) -> None:
        """Append an operation whose results already have names."""
        self.step()
        if names:
            text = f"{', '.join(names)} = {text}"
        self.lines.append(f"{text} loc({self.location()})")

    def constant(self, attribute: str) -> str:
        """The name of a constant. Each is defined once, at the top of the kernel."""
        name = self._constants.get(attribute)
        if name is None:
            name = self._constants[attribute] = self.new_name()
            self.constant_lines.append(
                f"{name} = arith.constant {attribute} loc({self.location()})"
            )
        return name

    @contextlib.contextmanager
    def region(self, lines: list[str]) -> Iterator[None]:
        """Append operations to `lines` for a while. The caller then wraps them in their parent."""
        if self._depth == MAX_NESTING:
            raise CompilationError(
                f"run-time control flow nests more than {MAX_NESTING} deep",
                help="each `elif` and each early exit adds a level; use tl.where or a table",
            )
        outer = self.lines, self.on_leaving_region
        self.lines, self.on_leaving_region = lines, []
        self._depth += 1
        yield
        self._depth -= 1
        for undo in reversed(self.on_leaving_region):
            undo()
        self.lines, self.on_leaving_region = outer


_quote_file = functools.lru_cache(maxsize=64)(quote)


def braces(lines: Sequence[str], label: str = "") -> str:
    """A region's text. `label` declares the arguments of its block."""
    body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
    return f"{{\n^bb0({label}):{body}\n}}" if label else f"{{{body}\n}}"


active_builder: contextvars.ContextVar[Builder | None] = contextvars.ContextVar(
    "builder", default=None
)


def builder() -> Builder:
    active = active_builder.get()
    if active is None:
        raise CompilationError(
            "the functions of tegula.language work only inside a kernel",
            help="decorate the caller with @tegula.jit, and launch it as kernel[grid](...)",
        )
    return active


def builtin(fn: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make `fn` a function of the language. It sees compile-time values without their marks."""

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> _R:
        if kwargs:
            kwargs = {k: unwrap(v) for k, v in kwargs.items() if k not in HIDDEN_PARAMETERS}
        return fn(*[unwrap(x) if isinstance(x, _MAY_BE_MARKED) else x for x in args], **kwargs)

    call._is_builtin = True  # type: ignore[attr-defined]
    return call


def inlined(fn: Callable[_P, Any]) -> Callable[_P, Any]:
    """As `builtin`, for a function that is read as a kernel is, with run-time control flow."""
    return builtin(functools.wraps(fn)(lambda *args, **kwargs: builder().inline(fn, args, kwargs)))


_MAY_BE_MARKED = (constexpr, tuple, list)
HIDDEN_PARAMETERS = ("_semantic", "_builder", "_generator")  # Libraries' built-ins pass these on.
