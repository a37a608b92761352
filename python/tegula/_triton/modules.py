"""Triton's modules outside its language, and what stands for each of their names.

Programs probe for features, so nothing is listed that does not work.
"""

from __future__ import annotations

import os
from types import SimpleNamespace
from typing import Any

from tegula import _native, errors, knobs, language, runtime, testing
from tegula._frontend import ConstexprFunction, constexpr_function
from tegula._triton import backends, binding, compiler
from tegula.language._aggregates import aggregate
from tegula.runtime import _arrays, _cache, _driver, _settings, sizes
from tegula.runtime._driver import queries, timing
from tegula.tools import tensor_descriptor


class InterpretedFunction:
    """No kernel is one, since the simulator runs ordinary jit functions."""


class MockTensor:
    """Stands for an array in `warmup`."""

    def __init__(self, dtype: Any, shape: Any = None) -> None:
        self.dtype = dtype
        self.shape = shape or [1]

    @staticmethod
    def data_ptr() -> int:
        return 0


class FileCacheManager:
    """Files under a key. Libraries subclass it, though Tegula's own cache does not consult them."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self.cache_dir = os.path.join(_cache.folder(), "files", key)
        self.lock_path = os.path.join(self.cache_dir, "lock")
        os.makedirs(self.cache_dir, mode=0o700, exist_ok=True)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        path = self._make_path(filename)
        _cache.replace_file(path, data if isinstance(data, bytes) else str(data).encode())
        return path


def _named(*things: Any) -> dict[str, Any]:
    return {thing.__name__: thing for thing in things}


def _public(module: Any) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def describe(version: str) -> dict[str, dict[str, Any]]:
    """Parents come before their children."""
    failures = _named(errors.OutOfResources, errors.PTXASError) | {
        "TritonError": errors.TegulaError,
        "InterpreterError": errors.SimulationError,
    }
    diagnostics = _named(errors.CompilationError, errors.CompileTimeAssertionFailure)
    tuning = _named(
        runtime.Autotuner, runtime.Config, runtime.Heuristics, runtime.autotune, runtime.heuristics
    )
    kernels = _named(
        ConstexprFunction,
        MockTensor,
        _arrays.TensorWrapper,
        runtime.JITFunction,
        runtime.KernelInterface,
        runtime.kernel.KernelParam,
        runtime.reinterpret,
        constexpr_function,
    )
    compiling = _named(
        compiler.ASTSource, compiler.CompiledKernel, compiler.compile, backends.make_backend
    )
    helpers = _named(runtime.jit, sizes.cdiv, sizes.next_power_of_2, _driver.set_allocator)
    helpers |= _named(runtime.AsyncCompileMode, runtime.FutureKernel) | {
        "aggregate": aggregate,
        "must_use_result": language.core.must_use_result,
    }
    paths = _named(binding.find_paths_if, binding.get_iterable_path)
    keys = _named(binding.compute_cache_key, binding.serialize_specialization_data)
    driver = {"driver": runtime.driver}
    build = {"triton_key": lambda: f"tegula-{_cache.digest(_native.BUILD_ID)}"}
    backend = SimpleNamespace(driver=_driver.Driver, compiler=backends.BaseBackend)
    return {
        "triton": {"__version__": version, "language": language}
        | (failures | diagnostics | tuning | kernels | helpers | _named(compiler.compile)),
        "triton.backends": {
            "backends": dict.fromkeys(["nvidia", *["cpu"] * _settings.flag("AS_CPU")], backend)
        },
        "triton.backends.amd": {},
        "triton.backends.amd.compiler": {
            "HIPOptions": backends.Options,
            "get_min_dot_size": backends.min_dot_size,
        },
        "triton.backends.compiler": _named(_driver.GPUTarget, backends.BaseBackend),
        "triton.backends.nvidia": {},
        "triton.backends.nvidia.compiler": {"CUDAOptions": backends.Options}
        | _named(backends.min_dot_size, backends.get_ptxas, backends.ptx_get_version),
        "triton.compiler": compiling | diagnostics,
        "triton.compiler.compiler": compiling | _named(knobs.LazyDict) | build,
        "triton.compiler.errors": diagnostics,
        "triton.errors": failures,
        "triton.knobs": _public(knobs),
        "triton.runtime": failures | tuning | kernels | driver,
        "triton.runtime._allocation": _named(queries.NullAllocator, queries.set_allocator)
        | {"_allocator": queries.current_allocator},
        "triton.runtime._async_compile": _named(runtime.AsyncCompileMode, runtime.FutureKernel),
        "triton.runtime.autotuner": failures | tuning | kernels,
        "triton.runtime.cache": _named(FileCacheManager) | build,
        "triton.runtime.driver": driver | {"active": runtime.driver},
        "triton.runtime.errors": failures,
        "triton.runtime.interpreter": _named(InterpretedFunction),
        "triton.runtime.jit": kernels | paths | keys | _named(runtime.jit),
        "triton.testing": _public(testing) | {"_summarize_statistics": timing.summarize_statistics},
        "triton.tools": {},
        "triton.tools.tensor_descriptor": _public(tensor_descriptor),
    }
