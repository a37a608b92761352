"""`@tegula.jit`: a kernel, and the variants that have been compiled of it."""

from __future__ import annotations

import abc
import contextlib
import functools
import types
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from tegula._frontend import KernelFunction, Parameter
from tegula._lazy import cached_property
from tegula._predict import Prediction
from tegula.language._builder import active_builder
from tegula.runtime import _async, _cache, _compiler
from tegula.runtime._launch import predicting
from tegula.runtime._launch.arguments import Slot, declare, scalar_name, stand_in
from tegula.runtime._launch.executors import Executor
from tegula.runtime._launch.launcher import Family, Launcher
from tegula.runtime._pickling import Picklable, unwrap
from tegula.runtime.compiled import CompiledKernel

if TYPE_CHECKING:
    import inspect

_T = TypeVar("_T")


class KernelInterface(abc.ABC, Generic[_T]):
    """What can be launched as `kernel[grid](...)`. A subclass defines `run`."""

    arg_names: list[str]

    @abc.abstractmethod
    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        """Compile for these arguments, and launch unless `warmup` is set."""

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compile without launching. A dtype or a meta tensor may stand for an array."""
        work = functools.partial(self.run, *args, grid=grid, warmup=True, **kwargs)
        return mode.submit(work) if (mode := _async.active_mode.get()) else work()

    def predict(self, *args: Any, grid: Any, **kwargs: Any) -> Prediction:
        """Compile as `warmup` does, and return the time that the launch would take on the target."""
        work = functools.partial(self.run, *args, grid=grid, warmup=True, **kwargs)
        with _async.suspended():
            _, prediction = predicting.predict(work, always_assembles=True)
        if prediction is None:
            raise RuntimeError("there is nothing to predict: a hook kept the kernel from compiling")
        return prediction

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)


class KernelParam(Parameter):
    do_not_specialize = False
    do_not_specialize_on_alignment = False


def find_variadic(kernel: Any) -> int | None:
    """The position of the `*args` of a kernel, which may be decorated."""
    function = next((x for x in unwrap(kernel) if isinstance(x, JITFunction)), None)
    return function._variadic if function else None


def name_arguments(kernel: Any, args: Sequence[Any]) -> dict[str, Any]:
    if (position := find_variadic(kernel)) is not None and len(args) >= position:
        args = (*args[:position], tuple(args[position:]))
    return dict(zip(kernel.arg_names, args, strict=False))


class JITFunction(Picklable, KernelFunction, KernelInterface[_T]):
    """A function under `@tegula.jit`: a kernel to launch, or a helper for kernels to call."""

    params: list[KernelParam]  # type: ignore[assignment]

    def __init__(
        self,
        fn: Callable[..., Any],
        version: Any = None,
        do_not_specialize: Collection[int | str] | None = None,
        do_not_specialize_on_alignment: Collection[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[..., str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(fn)
        self.version = version
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.params = list(map(self._mark, self.params))
        self._variadic = next((p.num for p in self.params if p.is_variadic), None)
        self.debug = debug
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., Any]] = []
        self._repr = repr
        self.used_global_vals = None  # Inductor reads this.

    def _mark(self, parameter: Parameter) -> KernelParam:
        marked = KernelParam(*parameter)
        for name in ("do_not_specialize", "do_not_specialize_on_alignment"):
            setattr(marked, name, not {marked.name, marked.num}.isdisjoint(getattr(self, name)))
        return marked

    def repr(self, specialization: Any) -> str:
        """The name of the compiled kernel, as a profiler shows it."""
        return self._repr(specialization) if self._repr else self.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        import inspect

        return inspect.signature(self._defined)

    @cached_property
    def __globals__(self) -> dict[str, Any]:
        return self._defined.__globals__

    @property
    def constexprs(self) -> list[int]:
        """The positions of the parameters that are `tl.constexpr`."""
        return [parameter.num for parameter in self.params if parameter.is_constexpr]

    def __getitem__(self, grid: Any) -> Callable[..., CompiledKernel]:
        launch = self._launch_directly
        if launch is None or grid is None or self.pre_run_hooks:
            return super().__getitem__(grid)
        return types.MethodType(launch, grid)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> CompiledKernel:
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        if not warmup:
            return self._launcher.launch(grid, *args, **kwargs)
        constants = {parameter.name for parameter in self.params if parameter.is_constexpr}
        names = (*self.arg_names[: self._variadic], *[""] * len(args))
        args = tuple(
            value if name in constants else stand_in(value)
            for name, value in zip(names, args, strict=False)
        )
        kwargs = {k: v if k in constants else stand_in(v) for k, v in kwargs.items()}
        return self._launcher.launch(grid or (1,), *args, **kwargs, _warmup=True)

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> None:
        """Have `hook` called with the arguments of each launch, before it."""
        self.pre_run_hooks.append(hook)

    def preload(self, specialization_data: str) -> CompiledKernel:
        """Put into the disk cache the variant of which a compile hook was told, here or elsewhere."""
        import tempfile

        with tempfile.TemporaryDirectory() as scratch:
            line = _cache.record.parse_line(specialization_data)
            request, sample, large_arrays, _ = _compiler.read_variant(line, scratch)
            return CompiledKernel(request, _compiler.Builder(request).build(sample, large_arrays))

    @property
    def cache_key(self) -> str:
        """A hash of the source of this function and of the jit functions that it names."""
        return self._hash_source(follows_closures=True)

    def _hash_source(self, follows_closures: bool) -> str:
        found: list[KernelFunction] = [self]
        for function in found:
            defined = function._defined
            named = list(map(defined.__globals__.get, defined.__code__.co_names))
            for cell in (defined.__closure__ or ()) if follows_closures else ():
                with contextlib.suppress(ValueError):  # The cell is empty.
                    named.append(cell.cell_contents)
            for value in named:
                if isinstance(value, KernelFunction) and value not in found:
                    found.append(value)
        return _cache.digest(*(function.src for function in found))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if builder := active_builder.get():  # From plain Python, such as a lowering rule.
            return builder.call(self, args, kwargs)
        raise RuntimeError(
            f"`{self.__name__}` is a jit function, which only a kernel can call\n"
            f"help: launch it as {self.__name__}[grid](...)"
        )

    def __repr__(self) -> str:
        return f"JITFunction({self.__module__}:{self.__qualname__})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with nothing compiled."""
        dropped = {"_launcher", "_launch_directly", "__globals__", "signature", "device_caches"}
        if not callable(self.fn):
            dropped.add("_defined")
        return {name: value for name, value in vars(self).items() if name not in dropped}

    @cached_property
    def _launcher(self) -> Launcher:
        slots = [
            Slot(
                parameter.name,
                parameter.is_constexpr,
                not parameter.do_not_specialize,
                scalar_name(parameter.annotation_type),
                (parameter.default,) if parameter.has_default else (),
                parameter.is_variadic,
            )
            for parameter in self.params
        ]
        return Launcher(self, slots, self._emit)

    @cached_property
    def _launch_directly(self) -> Callable[..., CompiledKernel] | None:
        """Takes the grid and the arguments. None if a subclass must see each launch."""
        return self._launcher.launch if type(self).run is JITFunction.run else None

    def _emit(self, key: Sequence[Any], arguments: Sequence[Any], executor: Executor) -> Family:
        # A parameter that has an option's name serves as that option too.
        given = dict(zip(_compiler.OPTIONS, arguments[len(self.params) :], strict=True))
        given |= zip(self.arg_names, arguments, strict=False)
        options = _compiler.Options.read(given | {"debug": given["debug"] or self.debug})
        declared = list(map(declare, self.params, key, arguments))
        request, dependencies = _compiler.make_request(self, declared, options, executor.goal)
        return Family(request, declared, dependencies)


@overload
def jit(fn: Callable[..., _T]) -> JITFunction[_T]: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., _T]], JITFunction[_T]]: ...
def jit(fn: Callable[..., _T] | None = None, **options: Any) -> Any:
    """Make a function a kernel, to be launched as `kernel[grid](...)` or called by kernels.

    `do_not_specialize` has the names or the positions of parameters whose being 1, or a multiple of
    something, never causes a compile; `do_not_specialize_on_alignment` is for the multiples alone.
    `debug=True` turns on `tl.device_assert`. The other options are `JITFunction`'s.
    """
    return functools.partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)
