"""A function written in the language: its parameters, its source and the names that it sees."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tegula.errors import CompilationError
from tegula.language import _edition, _types
from tegula.language._source import Source

_PYTHON_TYPES = {"int": "i32", "float": "fp32", "bool": "i1"}
_HAS_VARARGS, _HAS_VARKEYWORDS = 0x4, 0x8  # Flags of a code object.


class Parameter(NamedTuple):
    name: str
    num: int
    is_constexpr: bool
    is_const: bool
    annotation_type: _types.dtype | None
    default: Any
    has_default: bool
    is_variadic: bool = False  # It takes the tuple of the positional arguments that are left over.


def _annotation_text(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)


def _annotated_type(annotation: Any) -> _types.dtype | None:
    if isinstance(annotation, _types.dtype):
        return annotation
    text = _annotation_text(annotation)
    if text.startswith(("torch.", "np.", "numpy.")):
        return None
    text = re.sub(r"\w+\.", "", text).strip("'\"")
    text = re.sub(r"^pointer_type\((.*)\)$", r"*\1", _PYTHON_TYPES.get(text, text))
    try:
        return _types.str_to_ty(text.replace("bfloat", "bf").replace("float", "fp"))
    except ValueError:
        return None


def _read_parameters(fn: Callable[..., Any]) -> list[Parameter]:
    code = fn.__code__
    positional = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(positional[::-1], (fn.__defaults__ or ())[::-1], strict=False))
    defaults.update(fn.__kwdefaults__ or {})
    parameters = []
    names = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    variadic = code.co_varnames[len(names)] if code.co_flags & _HAS_VARARGS else None
    if variadic:
        names.insert(code.co_argcount, variadic)
        defaults[variadic] = ()
    for num, name in enumerate(names):
        annotation = fn.__annotations__.get(name)
        text = _annotation_text(annotation)
        is_constexpr = "constexpr" in text
        is_const = text.rpartition(".")[2] == "const"
        forced = None if annotation is None or is_constexpr else _annotated_type(annotation)
        default = defaults.get(name), name in defaults
        parameters.append(
            Parameter(name, num, is_constexpr, is_const, forced, *default, name == variadic)
        )
    return parameters


class KernelFunction:
    """A function that the front end compiles, as a kernel or inlined into one."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        defined = fn
        while hasattr(defined, "__wrapped__"):
            defined = defined.__wrapped__
        if not hasattr(defined, "__code__"):
            raise TypeError(f"only a Python function can be compiled, got {fn!r}")
        self.fn = fn
        self.params = _read_parameters(defined)
        self.arg_names = [parameter.name for parameter in self.params]
        self.__name__: str = defined.__name__
        self.__qualname__: str = defined.__qualname__
        self.__module__ = defined.__module__
        self.__doc__ = defined.__doc__
        self._defined = defined
        self._source = Source(defined)

    @property
    def src(self) -> str:
        """The definition's text, from `def` on."""
        return self._source.text

    def _unsafe_update_src(self, new_src: str) -> None:
        """Replace the definition's text. Its name and its parameters stay."""
        self._source = self._source.replaced_by(new_src)
        _edition.advance()

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Match a call's arguments to the parameters, as Python does."""
        code = self._defined.__code__
        bound = dict(zip(self.arg_names[: code.co_argcount], args, strict=False))
        if code.co_flags & _HAS_VARARGS:
            bound[self.arg_names[code.co_argcount]] = tuple(args[code.co_argcount :])
        elif len(args) > code.co_argcount:
            raise self._misuse(f"takes {code.co_argcount} arguments, got {len(args)}")
        if code.co_flags & _HAS_VARKEYWORDS:
            raise self._misuse("cannot take **keywords")
        for name, value in kwargs.items():
            if name in bound:
                raise self._misuse(f"got `{name}` twice")
            if name not in self.arg_names:
                raise self._misuse(f"has no parameter `{name}`")
            bound[name] = value
        for parameter in self.params:
            if parameter.name not in bound:
                if not parameter.has_default:
                    raise self._misuse(f"needs an argument for `{parameter.name}`")
                bound[parameter.name] = parameter.default
        return bound

    def _misuse(self, problem: str) -> CompilationError:
        return CompilationError(
            f"`{self.__name__}` {problem}", help=f"its parameters are {', '.join(self.arg_names)}"
        )
