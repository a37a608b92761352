"""`triton.compile` and its result, in the form that torch.compile's Inductor uses.

Inductor compiles from a signature, often in a worker process that has no GPU. The result is the
variant for a typical launch, and keeps its tile IR, from which a launch that breaks that variant's
guards gets another.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from tegula import _native, runtime
from tegula._lazy import cached_property
from tegula._triton import exporting
from tegula.errors import CompilationError
from tegula.language._constexpr import constexpr
from tegula.runtime import _compiler, _driver
from tegula.runtime._launch import executors, hooks
from tegula.runtime._launch.arguments import make_slot
from tegula.runtime._launch.launcher import Family, Launcher


class ASTSource:
    """A jit function with a type or a constant for each parameter, by name or by position."""

    def __init__(
        self,
        fn: runtime.JITFunction[Any],
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[tuple[int, ...], Any] | None = None,
    ) -> None:
        self.fn = fn
        self.name = fn.__name__
        self.signature = signature
        # By path: the parameter's position, and then the indices into its tuples.
        self.constants = {
            key if isinstance(key, tuple) else (fn.arg_names.index(key),): value
            for key, value in (constexprs or {}).items()
            if isinstance(key, tuple) or key in fn.arg_names
        }
        self.attrs = attrs or {}

    def _declare(self, parameter: Any) -> Any:
        def declare(path: tuple[int, ...], kind: Any) -> Any:
            if path in self.constants:
                return constexpr(self.constants[path])
            if isinstance(kind, tuple):
                return tuple(declare((*path, i), item) for i, item in enumerate(kind))
            if kind != "constexpr":
                return _compiler.parse_type(kind)
            if parameter.has_default:
                return constexpr(parameter.default)
            raise ValueError(
                f"the signature of `{self.name}` has no type or value for `{parameter.name}`"
            )

        return declare((parameter.num,), self.signature.get(parameter.name, "constexpr"))

    def _list_hinted(self, declared: Sequence[Any]) -> list[int]:
        """The positions, among the run-time values, of those that are multiples of 16."""

        def mark(path: tuple[int, ...], kind: Any) -> list[bool]:
            if isinstance(kind, tuple):
                return [x for i, item in enumerate(kind) for x in mark((*path, i), item)]
            hints = self.attrs.get(path, ())
            return [any(tuple(x) == ("tt.divisibility", 16) for x in hints)] * len(
                _compiler.flatten(kind)
            )

        return [
            position for position, is_marked in enumerate(mark((), tuple(declared))) if is_marked
        ]


class CompiledKernel(runtime.CompiledKernel):
    """Its `__dict__` can be pickled until `_init_handles` is called."""

    function = module = packed_metadata = None

    def __init__(
        self,
        src: ASTSource,
        declared: Sequence[Any],
        request: _compiler.Request,
        build: _compiler.Build,
    ) -> None:
        super().__init__(request, build)
        self.src = src
        self._declared = declared
        self._request = request

    def launch_metadata(self, *args: Any) -> None:
        """`run` calls the hooks itself."""

    def export(self) -> runtime.CompiledKernel:
        """The variant with Triton's calling convention. Its `metadata.num_warps` counts all."""
        if any(str(kind).startswith("tensordesc") for kind in self.src.signature.values()):
            raise CompilationError(
                f"`{self.name}` takes a descriptor, which only Tegula's own launcher can pass",
                "pass a pointer, and call tl.make_tensor_descriptor in the kernel",
            )
        return exporting.export(
            self._request, self._declared, self.src._list_hinted(self._declared)
        )

    def __getitem__(self, grid: Any) -> Any:
        return lambda *args, stream=None: self._launcher.launch(grid, *args, _stream=stream)

    def _init_handles(self) -> None:
        launch = self._launcher.launch

        def run(x: int, y: int, z: int, stream: int, *rest: Any) -> None:
            # The function, two kinds of metadata and two hooks come before the arguments.
            launch((x, y, z), *rest[5:], _stream=stream)

        vars(self)["run"] = run

    @cached_property
    def _launcher(self) -> Launcher:
        return Launcher(
            self.src.fn, map(make_slot, self.src.fn.arg_names, self._declared), self._make_family
        )

    def _make_family(self, key: Any, arguments: Any, executor: executors.Executor) -> Family:
        family = Family(self._request._replace(**executor.goal._asdict()), self._declared, [])
        if family.request == self._request:
            family.kernels.append(self)
        return family


def compile(
    src: ASTSource,
    target: _driver.GPUTarget | None = None,
    options: Mapping[str, Any] | None = None,
) -> CompiledKernel:
    """Compile for the GPU `target`, or for the simulator if its backend is "cpu"."""
    if not isinstance(src, ASTSource):
        raise TypeError("Tegula compiles an ASTSource here, and cannot read Triton's IR")
    target = target or runtime.driver.get_current_target()
    if target.backend == "cpu":
        goal = _driver.simulated_goal()
    elif target.backend == "cuda":
        goal = _compiler.Goal(*_driver.choose_target(f"sm_{target.arch}"))
    elif target.backend == "hip":
        goal = _compiler.Goal(*_driver.choose_target(str(target.arch).partition(":")[0]))
    else:
        raise ValueError(f"Tegula has no back end for {target.backend!r}")
    start, declared = time.perf_counter(), list(map(src._declare, src.fn.params))
    request, _ = _compiler.make_request(
        src.fn, declared, _compiler.Options.read(options or {}), goal
    )
    seconds = time.perf_counter() - start
    hinted = src._list_hinted(declared)
    builder, sample = _compiler.Builder(request), _compiler.make_sample(declared, hinted)
    if not _compiler.is_frozen():
        build = builder.build(sample)
    elif cached := builder.list_cached():  # A launch will choose among them.
        build = max(cached, key=lambda build: _native.Variant(build.plan).suits(sample))
    else:
        raise builder.refuse(sample, [])
    kernel = CompiledKernel(src, declared, request, build)
    hooks.tell_listener(src, kernel, seconds)
    return kernel
