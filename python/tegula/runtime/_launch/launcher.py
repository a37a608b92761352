"""Finds or compiles the variant that serves a launch."""

from __future__ import annotations

import functools
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tegula import _native, knobs
from tegula.errors import CompilationError, TegulaError
from tegula.runtime import _compiler
from tegula.runtime._launch import executors, hooks, predicting
from tegula.runtime._launch.arguments import Slot
from tegula.runtime.compiled import CompiledKernel

# Freezing must keep what has been compiled, as every other change of a variable must not.
_FROZEN = re.compile(rb"TEGULA_FROZEN=[^\0]*\0")
_ARCH = _compiler.OPTIONS.index("arch") - len(_compiler.OPTIONS)


class Family:
    """The variants that share one tile IR. `declared` is what the front end was given."""

    def __init__(
        self,
        request: _compiler.Request,
        declared: Sequence[Any],
        dependencies: list[tuple[Any, str, Any]],
    ) -> None:
        self.request, self.declared, self.dependencies = request, declared, dependencies
        self.kernels: list[CompiledKernel] = []
        self.front_end_seconds = 0.0
        self.has_read_cache = False
        # In frozen mode, what serves a family that has no code.
        self.substitute: Launcher | None = None


class Launcher:
    """`launch(grid, *args, **kwargs)` is native, and comes here only if it needs help.

    `emit` makes a family from the launch's key, its arguments and options, and its executor.
    `function` is the jit function, for the hooks.
    """

    def __init__(
        self,
        function: Any,
        slots: Iterable[Slot],
        emit: Callable[[Sequence[Any], Sequence[Any], executors.Executor], Family],
    ) -> None:
        self._slots = slots = list(slots)
        self._function = function
        self._names = [slot.name for slot in slots]
        self._emit = emit
        self._families: dict[Any, Family] = {}
        self.dispatcher = _native.Dispatcher(
            function.__name__, slots, _compiler.OPTIONS, self._launch_slowly
        )
        self.launch: Callable[..., CompiledKernel] = self.dispatcher.launch

    def forget(self) -> None:
        """Later launches will look in the disk cache again."""
        self._families.clear()
        self.dispatcher.forget()

    def _relaunch(
        self, grid: Any, args: Sequence[Any], options: Mapping[str, Any], stream: int | None
    ) -> CompiledKernel:
        options = {name: value for name, value in options.items() if name not in self._names}
        return self.launch(grid, *args, **options, _stream=stream)

    def _launch_slowly(
        self,
        key: tuple[Any, ...],
        arguments: list[Any],
        values: _native.LaunchValues,
        arrays: list[tuple[int, str, Any]],
    ) -> CompiledKernel | None:
        *arguments, stream, is_warmup = arguments
        is_frozen = _compiler.is_frozen()
        try:
            executor = executors.choose(
                values, executors.describe(arrays), bool(is_warmup), arguments[_ARCH]
            )
            family = self._find_family(key, arguments, executor)
            kernel: CompiledKernel | None
            if is_frozen and not family.has_read_cache:
                self._read_cache(family)
            if is_frozen and (other := self._find_substitute(family)):
                count = len(self._names)
                options = dict(zip(_compiler.OPTIONS, arguments[count:], strict=True))
                options["_warmup"] = is_warmup
                return other._relaunch(values.grid, arguments[:count], options, stream)
            if is_frozen:
                kernel = self._find_frozen(family, values)
            elif not (kernel := _native.select_variant(family.kernels, values, False)):
                if not (kernel := self._add_variant(family, executor, bool(is_warmup))):
                    return None
            predicting.observe(kernel, executor)
            if not is_warmup:
                executor.run(kernel, stream, self._bind_metadata(kernel, arguments, values))
        except TegulaError as error:
            # The error says where in the kernel it is. Our own frames would only hide that.
            raise error.with_traceback(None) from error.__cause__

        if isinstance(executor, executors.Gpu) and executor.ordinal == key[-1]:
            get_stream = sys.modules["torch"]._C._cuda_getCurrentRawStream
            warm = family.dependencies, family.kernels, executor.device, get_stream, is_frozen
            self.dispatcher.warm[key] = warm
        return kernel

    def _bind_metadata(
        self, kernel: CompiledKernel, arguments: Sequence[Any], values: _native.LaunchValues
    ) -> Callable[[], Any] | None:
        if not (hooks.watches_launches() and (describe := self._function.launch_metadata)):
            return None
        named = dict(zip(self._names, arguments, strict=False))
        return functools.partial(describe, tuple(values.grid), kernel.metadata, named)

    def _find_family(
        self, key: Sequence[Any], arguments: Sequence[Any], executor: executors.Executor
    ) -> Family:
        *entries, environment, _ = key
        family_key = (*entries, _FROZEN.sub(b"", environment), executor.goal)
        old = self._families.get(family_key)
        if old and _native.are_unchanged(old.dependencies):
            return old
        start = time.perf_counter()
        family = self._families[family_key] = self._emit(key, arguments, executor)
        family.front_end_seconds = time.perf_counter() - start
        if old and old.request == family.request:
            family.kernels, family.has_read_cache = old.kernels, old.has_read_cache
        return family

    def _find_substitute(self, family: Family) -> Launcher | None:
        """An integer of 1 is a constant, but code that takes any value of it will do."""
        if family.substitute or family.kernels:
            return family.substitute
        ones = _compiler.list_new_ones(family.request)
        if any(slot.specializes and slot.name in ones for slot in self._slots):
            slots = [
                slot._replace(
                    specializes=slot.specializes and slot.name not in ones, is_variadic=False
                )
                for slot in self._slots
            ]
            family.substitute = Launcher(self._function, slots, self._emit)
        return family.substitute

    def _read_cache(self, family: Family) -> None:
        """All variants are read at once, so that a frozen launch gets the best there is."""
        builder = _compiler.Builder(family.request)
        known = {kernel.hash for kernel in family.kernels}
        for build in builder.list_cached():
            if build.hash not in known:
                known.add(build.hash)
                family.kernels.append(self._wrap(family, builder.use(build)))
        family.has_read_cache = True

    def _find_frozen(self, family: Family, values: _native.LaunchValues) -> CompiledKernel:
        """A variant that is right will do."""
        kernel: CompiledKernel | None = _native.select_variant(family.kernels, values, True)
        if kernel is None:
            self._read_cache(family)  # It may have been warmed further.
            if (kernel := _native.select_variant(family.kernels, values, True)) is None:
                builds = [kernel._build for kernel in family.kernels]
                raise _compiler.Builder(family.request).refuse(values, builds)
        return kernel

    def _add_variant(
        self, family: Family, executor: executors.Executor, is_warmup: bool
    ) -> CompiledKernel | None:
        """None if a hook forbids it."""
        builder, values = _compiler.Builder(family.request), executor.values

        def call(hook: Callable[..., Any] | None) -> Any:
            if not hook:
                return None
            source = hooks.Source(self._function, family.declared)
            return hooks.call_jit_hook(
                hook, source, builder, values, device=executor.ordinal, is_warmup=is_warmup
            )

        if call(knobs.runtime.jit_cache_hook):
            return None
        # Arguments that keep breaking guards get a general variant.
        known = [kernel._build for kernel in family.kernels]
        sample = values if len(known) < _native.MAX_VARIANTS else None
        build = builder.build(sample, known=known)
        if sample is None and not _native.Variant(build.plan).admits(values):
            build = builder.build(None, large_arrays=True, known=known)
        kernel = self._wrap(family, build)
        if not kernel._variant.admits(values):
            raise CompilationError(
                f"Tegula compiled `{kernel.name}` for arguments that break the result's guards",
                help=f"please report this, with the launch and this plan:\n{kernel.asm['plan']}",
            )
        # Threads compile without a lock, which a fork could leave held. At worst they do it twice.
        for other in family.kernels:
            if other.hash == kernel.hash and other._variant.suits(values):
                return other
        family.kernels.append(kernel)
        if knobs.runtime.jit_post_compile_hook and hasattr(self._function, "device_caches"):
            # torch's hook for NVSHMEM looks for it there, to prepare its module.
            self._function.device_caches[executor.ordinal][0][builder.key] = kernel
        call(knobs.runtime.jit_post_compile_hook)
        return kernel

    def _wrap(self, family: Family, build: _compiler.Build) -> CompiledKernel:
        kernel = CompiledKernel(family.request, build, self._relaunch)
        if knobs.compilation.listener:
            source = hooks.Source(self._function, family.declared)
            hooks.tell_listener(source, kernel, family.front_end_seconds)
        family.front_end_seconds = 0
        return kernel
