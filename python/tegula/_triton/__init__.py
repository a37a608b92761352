"""Answers `import triton`. Nothing outside this package depends on it."""

from __future__ import annotations

import functools
import os
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

from tegula._torch import mutations, when_imported
from tegula._triton import binding, exporting, modules
from tegula.runtime import _settings

# For each version, a folder holds a `triton.py` that installs us, and metadata with that version.
_FOLDERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")
_VERSIONS = {"3.9": "3.9.0", "3.6": "3.6.0"}

_NOT_PROVIDED = {
    "triton._C": "Triton's native internals",
    "triton._utils": "Triton's private helpers",
    "triton.backends.amd.driver": "Triton's drivers; ask `triton.runtime.driver.active`",
    "triton.backends.nvidia.driver": "Triton's drivers; ask `triton.runtime.driver.active`",
    "triton.compiler.code_generator": "Triton's front end",
    "triton.language.semantic": "the internals of Triton's language; call `tl`'s functions",
    "triton.runtime.build": "Triton's builder of launch stubs; launches need none",
    "triton.experimental": "Gluon",
    "triton.profiler": "Proton",
    "triton.tools.compile": "Triton's compile tool; use `tegula compile`",
    "triton.tools.link": "Triton's link tool; bundles from `tegula compile` need none",
    "triton.tools.disasm": "a disassembler; use cuobjdump on `kernel.asm['cubin']`",
    "triton.tools.mxfp": "host classes for microscaled formats; use torch's or ml_dtypes' types",
    "triton.tools.ragged_tma": "ragged descriptors; make a descriptor or a view in the kernel",
}


class _Finder:
    """Says why a well-known part is missing."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in _NOT_PROVIDED:
            raise ModuleNotFoundError(
                f"No module named {name!r}: `triton` is answered by Tegula here, "
                f"which does not provide {_NOT_PROVIDED[name]}",
                name=name,
            )
        return None


def _adapt_torch(module: Any) -> None:
    module.identify_mutated_tensors = mutations.identify_mutated_tensors


def _refuse(module: str, name: str) -> NoReturn:
    missing = _NOT_PROVIDED.get(f"{module}.{name}", "it; docs/triton.md lists what it has")
    raise AttributeError(
        f"module {module!r} has no attribute {name!r}: `triton` is answered by Tegula here, "
        f"which does not provide {missing}"
    )


def _add_module(name: str, contents: dict[str, Any], folder: str) -> None:
    module = sys.modules[name] = types.ModuleType(name)
    module.__spec__ = ModuleSpec(name, None, origin=os.path.join(folder, "triton.py"))
    module.__spec__.submodule_search_locations = module.__path__ = []
    module.__file__ = module.__spec__.origin
    vars(module).update({"__getattr__": functools.partial(_refuse, name)} | contents)
    parent, _, child = name.rpartition(".")
    if parent:
        vars(sys.modules[parent]).setdefault(child, module)


def _alias_language() -> None:
    from tegula.language import _types

    for name, module in list(sys.modules.items()):
        if name.startswith("tegula.language"):
            alias = name.replace("tegula", "triton", 1)
            sys.modules[alias] = module
            # Inductor rewrites a kernel's source, and imports only what says it is Triton's.
            for value in vars(module).values():
                if isinstance(value, types.FunctionType) and value.__module__ == name:
                    value.__module__ = alias
    # It also evaluates a constant's `repr`, where only `triton` is in scope.
    _types.dtype._namespace = "triton.language"


def install() -> None:
    if _Finder in sys.meta_path:  # type: ignore[comparison-overlap,unused-ignore]
        return
    present = getattr(sys.modules.get("triton"), "__file__", None)
    if present and not os.path.samefile(os.path.dirname(os.path.dirname(present)), _FOLDERS):
        raise RuntimeError(
            f"Triton has already been imported, from {present}\n"
            "help: call tegula.install_as_triton() earlier, or start with `tegula run`"
        )

    wanted = _settings.text("TRITON_VERSION") or "3.9"
    if not (version := _VERSIONS.get(wanted.removesuffix(".0"))):
        raise ValueError(f"TEGULA_TRITON_VERSION is {' or '.join(_VERSIONS)}, got {wanted!r}")
    folder = os.path.join(_FOLDERS, version)
    for name, contents in modules.describe(version).items():
        _add_module(name, contents, folder)
    binding.extend_jit_function()
    _alias_language()
    sys.meta_path.insert(0, _Finder)
    when_imported("torch._higher_order_ops.triton_kernel_wrap", _adapt_torch)
    when_imported("torch._inductor.runtime.triton_heuristics", exporting.adapt_inductor)

    # Children inherit one of these. `tegula.pth` serves those that replace or ignore PYTHONPATH.
    os.environ["_TEGULA_TRITON_PATH"] = folder
    sys.path[:] = dict.fromkeys([folder, *sys.path])
    inherited = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([folder, *inherited]))
