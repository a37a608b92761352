"""Emits one kernel, with every call inlined."""

from __future__ import annotations

import copy
import functools
import re
import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tegula._frontend import mistakes
from tegula._frontend.constants import MISSING, is_constant
from tegula._frontend.dependencies import Dependencies, Dependency
from tegula._frontend.function import KernelFunction
from tegula._frontend.python_builtins import REPLACEMENTS
from tegula._frontend.statements import FunctionEvaluator
from tegula.errors import CompilationError
from tegula.language import _debug, _edition, _protocol, _types
from tegula.language._builder import (
    Builder,
    EmitOptions,
    Frame,
    TypeRules,
    active_builder,
    braces,
    quote,
)
from tegula.language._constexpr import ConstexprFunction, constexpr, like, unwrap
from tegula.language._tensor import Composite, tensor, tensors_in
from tegula.language._windows import tensor_descriptor

TILE_IR_VERSION = 2
MAX_CALL_DEPTH = 32
_TAKEN_SYMBOL = re.compile(
    r"_|WARP_SZ|function_name|inlined_at|vprintf|__(assertfail|nv|oc[mk]l).*"
)

_read_once = functools.cache(KernelFunction)


class DescriptorType(NamedTuple):
    """A descriptor argument. It is passed as a base, i32 extents and i64 strides but the last."""

    element: _types.dtype
    block_shape: tuple[int, ...]
    padding: str = "zero"
    round_f32_to_tf32: bool = False


class EmittedKernel(NamedTuple):
    text: str
    name: str
    dependencies: list[Dependency]
    extern_libs: dict[str, str]
    constants: tuple[str, ...]


def emit_kernel(
    kernel: KernelFunction, arguments: Sequence[Any], options: EmitOptions | None = None
) -> EmittedKernel:
    """Turn a function into tile IR.

    `arguments` has an entry per parameter: a `dtype` for a run-time value, a `constexpr`, a
    `DescriptorType`, or a tuple of these. The run-time values become parameters in that order.
    """
    dependencies, failures = Dependencies(), []
    # A kernel that is valid only with the types of Triton 3.9 gets those.
    for rules in (TypeRules(), TypeRules(are_newer=True)):
        emitter = _KernelEmitter(options or EmitOptions(), rules, dependencies)
        try:
            return emitter.emit(kernel, arguments)
        except Exception as problem:
            error = _as_compilation_error(problem)
        frames = reversed(emitter.builder.frames)
        error.stack = error.stack or [frame.locate(frame.node) for frame in frames]
        failures.append((rules.statements, error))
        if not rules.have_mattered:
            break
    _, error = max(failures, key=lambda failure: failure[0])
    if constants := _spell_constants(kernel, arguments):
        error.notes.append(f"this launch sets {', '.join(constants)}")
    raise error.with_traceback(None) from None


def _as_compilation_error(problem: Exception) -> CompilationError:
    if isinstance(problem, CompilationError):
        return problem
    if isinstance(problem, RecursionError):
        return CompilationError(
            "calls, branches and expressions nest too deeply here",
            help="split long expressions, and turn recursion into loops",
        )
    return CompilationError(f"{type(problem).__name__}: {problem}")


def _spell_constants(kernel: KernelFunction, arguments: Sequence[Any]) -> tuple[str, ...]:
    return tuple(
        f"{name}={getattr(argument.value, '__name__', repr(argument.value))}"
        for name, argument in zip(kernel.arg_names, arguments, strict=False)
        if isinstance(argument, constexpr)
    )


def _symbol(name: str) -> str:
    """A name that every assembler accepts."""
    symbol = re.sub(r"[^A-Za-z0-9_]", lambda match: f"_u{ord(match[0]):x}", name)
    return f"kernel_{symbol}" if _TAKEN_SYMBOL.fullmatch(symbol) else symbol


class _KernelEmitter:
    def __init__(self, options: EmitOptions, rules: TypeRules, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._use(Builder(options, rules))
        self._parameters: list[str] = []
        # What tells each kernel that `tl.launch` starts from the others, and the modules of all.
        self._children: list[Any] = []
        self._modules: list[str] = []

    def _use(self, builder: Builder) -> None:
        self.builder = builder
        builder.call, builder.add_child = self._call, self._add_child
        builder.call_python = self._dependencies.call
        builder.inline = lambda fn, args, kwargs: self._inline(_read_once(fn), args, kwargs)

    def emit(self, kernel: KernelFunction, arguments: Sequence[Any]) -> EmittedKernel:
        self._dependencies.variable(vars(_edition), "current")
        self._name = _symbol(kernel.__name__)
        module = self._emit_module(kernel, arguments, self._name, is_child=False)
        lines = [f"{alias} = loc({text})" for text, alias in self.builder.locations.items()]
        text = "\n".join([*lines, module, ""])
        used = self._dependencies.collect(Builder(self.builder.options))
        constants = _spell_constants(kernel, arguments)
        return EmittedKernel(text, self._name, used, self.builder.extern_libs, constants)

    def _emit_module(
        self, kernel: KernelFunction, arguments: Sequence[Any], name: str, is_child: bool
    ) -> str:
        builder, evaluator = self.builder, self._enter(kernel)
        place = builder.location()
        token = active_builder.set(builder)
        try:
            variables = {
                parameter.name: self._declare(parameter.name, argument, parameter.is_const)
                for parameter, argument in zip(kernel.params, arguments, strict=True)
            }
            evaluator.run(variables)
        finally:
            active_builder.reset(token)
        builder.emit("return")
        builder.frames.pop()
        body = braces(builder.constant_lines + builder.lines)
        parts = [f"func.func @{name}({', '.join(self._parameters)}) {body} loc({place})"]
        if is_child:
            attribute = f"block.warps = {builder.options.num_warps}"
        else:
            attribute, parts = f"tile.version = {TILE_IR_VERSION}", parts + self._modules
        return f"module attributes {{{attribute}}} {braces(parts)} loc({place})"

    def _add_child(self, kernel: KernelFunction, arguments: Sequence[Any], num_warps: int) -> str:
        """The symbol of a kernel to launch, which is emitted unless it is known or under way."""
        key = (kernel, num_warps, repr(arguments), arguments)
        is_new = key not in self._children
        self._children += [key] * is_new
        name = f"{self._name}_{self._children.index(key) + 1}_{_symbol(kernel.__name__)}"
        if is_new:
            child = copy.copy(self)
            child._parameters = []
            child._use(self.builder.for_child(num_warps))
            self._modules.append(child._emit_module(kernel, arguments, name, is_child=True))
        return name

    def _declare(self, name: str, argument: Any, is_const: bool = False) -> Any:
        """Add the parameters for one argument, and return the value that the kernel sees."""
        if isinstance(argument, DescriptorType):
            axes = range(len(argument.block_shape))
            base = self._declare(name, _types.pointer_type(argument.element))
            shape = tuple(self._declare(f"{name}.shape.{i}", _types.int32) for i in axes)
            strides = tuple(self._declare(f"{name}.stride.{i}", _types.int64) for i in axes[:-1])
            return tensor_descriptor(base, shape, (*strides, 1), *argument[1:])
        if isinstance(argument, tuple):
            items = (self._declare(f"{name}.{i}", x, is_const) for i, x in enumerate(argument))
            return like(argument, items)
        if not isinstance(argument, _types.dtype):
            return unwrap(argument)
        if is_const and isinstance(argument, _types.pointer_type):
            argument = _types.pointer_type(argument.element_ty, const=True)
        handle = f"%{name}" if name.isascii() else self.builder.new_name()
        self._parameters.append(f"{handle}: {argument._ir} loc({quote(name)})")
        return tensor(handle, argument)

    def _enter(self, function: KernelFunction) -> FunctionEvaluator:
        frames = self.builder.frames
        if len(frames) > MAX_CALL_DEPTH:
            raise CompilationError(
                f"calls nest more than {MAX_CALL_DEPTH} deep",
                help="calls are inlined, so recursion must end on a compile-time condition",
            )
        callsite = self.builder.location() if frames else ""
        frames.append(Frame(function._source.locate, function._source.tree, callsite))
        return FunctionEvaluator(function, self._dependencies, frames[-1])

    def _inline(self, function: KernelFunction, args: Sequence[Any], kwargs: Any) -> Any:
        bound = function._bind(args, kwargs)
        arguments = {name: self._dependencies.unwrap(x) for name, x in bound.items()}
        result = self._enter(function).run(arguments)
        self.builder.frames.pop()
        return result

    def _call(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        call = self._dependencies.call
        if isinstance(callee, KernelFunction):
            return self._inline(callee, args, kwargs)
        if isinstance(getattr(callee, "__func__", None), KernelFunction):
            return self._inline(callee.__func__, (callee.__self__, *args), kwargs)
        if callee is _debug.static_print:  # What it reads does not reach the kernel.
            return callee(*args, **kwargs)
        if hasattr(callee, "_is_builtin"):
            try:
                return call(callee, args, kwargs)
            except TypeError:
                mistakes.check_arguments(callee, args, kwargs)
                raise
        if not callable(callee):
            raise mistakes.not_callable(callee)
        if _protocol.follows_protocol(callee):
            return call(_protocol.call_builtin, (callee, *args), kwargs)
        if callee is getattr or callee is hasattr:
            if (value := self._dependencies.attribute(*args[:2])) is not MISSING:
                return value if callee is getattr else True
            return unwrap(callee(*args, **kwargs))
        if callee.__hash__ is not None and callee in REPLACEMENTS:
            return call(REPLACEMENTS[callee], args, kwargs)
        takes_tensors = (
            isinstance(callee, (type, ConstexprFunction))
            or isinstance(getattr(callee, "__self__", None), (tuple, Composite))
            or (is_constant(callee) and isinstance(callee, types.FunctionType))
        )
        if not takes_tensors and tensors_in((*args, *kwargs.values())):
            raise CompilationError(
                f"`{getattr(callee, '__name__', callee)}` is plain Python, "
                "and cannot take run-time values",
                help="use its counterpart in `tl`, or decorate it with @tegula.jit",
            )
        return call(callee, args, kwargs)
