"""Finds or compiles the variant that serves a launch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula.errors import CompilationError, TegulaError
from tegula.runtime import _compiler
from tegula.runtime._launch import sites
from tegula.runtime._launch.arguments import Slot
from tegula.runtime.compiled import CompiledKernel


class Family(NamedTuple):
    """The variants that share one tile IR."""

    request: _compiler.Request
    dependencies: list[tuple[Any, str, Any]]
    kernels: list[CompiledKernel]


class Launcher:
    """`launch(grid, *args, **kwargs)` is native, and comes here only if it needs help.

    `emit` makes a family from the launch's key, its arguments and then its options, and its site.
    """

    def __init__(
        self,
        name: str,
        slots: Iterable[Slot],
        emit: Callable[[Sequence[Any], Sequence[Any], sites.Site], Family],
    ) -> None:
        slots = list(slots)
        self._name = name
        self._names = {slot.name for slot in slots}
        self._emit = emit
        self._families: dict[Any, Family] = {}
        self.dispatcher = _native.Dispatcher(name, slots, _compiler.OPTIONS, self._launch_slowly)
        self.launch: Callable[..., CompiledKernel] = self.dispatcher.launch

    def _launch_again(
        self, grid: Any, args: Sequence[Any], options: Mapping[str, Any], stream: int | None
    ) -> None:
        options = {name: value for name, value in options.items() if name not in self._names}
        self.launch(grid, *args, **options, _stream=stream)

    def _launch_slowly(
        self,
        key: tuple[Any, ...],
        arguments: list[Any],
        values: _native.LaunchValues,
        arrays: list[tuple[int, str, Any]],
    ) -> CompiledKernel:
        *arguments, stream, is_warmup = arguments
        *entries, ordinal = key
        try:
            site = sites.choose(values, sites.describe(arrays), bool(is_warmup))
            family_key = (*entries, site.target, site.chip)
            family = self._families.get(family_key)
            if family is None or not _native.are_unchanged(family.dependencies):
                family = self._families[family_key] = self._emit(key, arguments, site)
            kernel: CompiledKernel | None = _native.select_variant(family.kernels, values)
            kernel = kernel or self._add_variant(family, values)
            if not is_warmup:
                site.run(kernel, stream)
        except TegulaError as error:
            # The error says where in the kernel it is. Our own frames would only hide that.
            raise error.with_traceback(None) from error.__cause__

        if isinstance(site, sites.Gpu) and site.device.properties.ordinal == ordinal:
            get_stream = sys.modules["torch"]._C._cuda_getCurrentRawStream
            self.dispatcher.warm[key] = (
                family.dependencies,
                family.kernels,
                site.device,
                get_stream,
            )
        return kernel

    def _add_variant(self, family: Family, values: _native.LaunchValues) -> CompiledKernel:
        # Arguments that keep breaking guards get a general variant.
        sample = values if len(family.kernels) < _native.MAX_VARIANTS else None
        build = _compiler.build(family.request, sample)
        if sample is None and not _native.Variant(build.stages["plan"]).admits(values):
            build = _compiler.build(family.request, None, large_arrays=True)
        kernel = CompiledKernel(family.request, build, self._launch_again)
        if not kernel._variant.admits(values):
            raise CompilationError(
                f"Tegula compiled `{self._name}` for arguments that break the result's guards",
                help=f"please report this, with the launch and this plan:\n{kernel.asm['plan']}",
            )
        # Threads compile without a lock, which a fork could leave held. At worst they do it twice.
        for known in family.kernels:
            if known.hash == kernel.hash and known._variant.suits(values):
                return known
        family.kernels.append(kernel)
        return kernel
