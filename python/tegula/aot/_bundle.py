"""A bundle's manifest, and launching a bundle from Python."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tegula import _native
from tegula.aot._interface import Argument
from tegula.errors import LaunchError
from tegula.runtime import _compiler
from tegula.runtime._launch import sites
from tegula.runtime._launch.arguments import make_slot

_VERSION = 1


class StoredVariant(NamedTuple):
    file: str
    plan: str
    binary: bytes


def _checksum(contents: Any) -> str:
    data = (
        contents if isinstance(contents, bytes) else json.dumps(contents, sort_keys=True).encode()
    )
    return hashlib.sha256(data).hexdigest()


def write_manifest(
    name: str, parameters: Sequence[Argument], interface: str, variants: Sequence[StoredVariant]
) -> bytes:
    manifest = {
        "tegula_bundle": _VERSION,
        "name": name,
        "parameters": [{"name": p.name, "type": p.text} for p in parameters],
        "interface": interface.splitlines(),
        "variants": [
            {"file": v.file, "sha256": _checksum(v.binary), "plan": v.plan.splitlines()}
            for v in variants
        ],
    }
    return json.dumps(manifest | {"sha256": _checksum(manifest)}, indent=1).encode() + b"\n"


def list_binaries(folder: Path, name: str) -> set[str]:
    """The files that the manifest of the bundle `name` lists, and that still hold what it says."""
    found = set()
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        for variant in json.loads((folder / f"{name}.json").read_bytes())["variants"]:
            path = folder / Path(variant["file"]).name
            is_own = path.name.startswith(f"{name}.") and path.is_file()
            if is_own and _checksum(path.read_bytes()) == variant["sha256"]:
                found.add(path.name)
    return found


class Bundle:
    """A kernel compiled ahead of time. Call it with its run-time arguments, on a GPU."""

    def __init__(self, manifest: dict[str, Any], folder: Path) -> None:
        self.name: str = manifest["name"]
        self._types = {p["name"]: _compiler.parse_type(p["type"]) for p in manifest["parameters"]}
        self._bundle = _native.Bundle("\n".join([*manifest["interface"], ""]))
        for variant in manifest["variants"]:
            binary = (folder / Path(variant["file"]).name).read_bytes()
            if _checksum(binary) != variant["sha256"]:
                raise ValueError(f"{variant['file']} has changed")
            self._bundle.add("\n".join([*variant["plan"], ""]), binary)
        slots = [make_slot(*item) for item in self._types.items()]
        self._dispatcher = _native.Dispatcher(self.name, slots, (), self._launch)

    def __call__(self, *args: Any, stream: int | None = None, **kwargs: Any) -> None:
        self._dispatcher.launch((1,), *args, **kwargs, _stream=stream)

    def _launch(
        self, key: Any, arguments: list[Any], values: _native.LaunchValues, arrays: Any
    ) -> None:
        pointers = sites.describe(arrays)
        given = {pointer.name: pointer.array.dtype for pointer in pointers}
        for (name, expected), entry in zip(self._types.items(), key, strict=False):
            is_number = isinstance(entry, str)
            is_array = not isinstance(entry, tuple) and name in given and expected.is_ptr()
            if not (is_number or (is_array and given[name] is expected.element_ty)):
                raise TypeError(f"argument `{name}` of `{self.name}` must be a {expected}")
        if pointers and all(pointer.array.place != "gpu" for pointer in pointers):
            raise ValueError(
                f"`{self.name}` was compiled ahead of time, so it runs only on arrays on a GPU\n"
                "help: to simulate, launch the jit function"
            )
        gpu = sites.Gpu(values, pointers)
        with gpu.ordered(stream=arguments[-2]) as stream:
            self._bundle.launch(gpu.device, values, stream)


def load(manifest: str | os.PathLike[str]) -> Bundle:
    """Load the bundle that the JSON file `manifest` describes."""
    path = Path(manifest)
    data = path.read_bytes()
    try:
        contents = json.loads(data)
        if (version := contents["tegula_bundle"]) != _VERSION:
            raise ValueError(f"it has version {version}, and this Tegula reads {_VERSION}")
        if contents.pop("sha256") != _checksum(contents):
            raise ValueError("the manifest has changed")
        return Bundle(contents, path.parent)
    except (ValueError, OSError, LaunchError) as error:
        problem = str(error).partition("\n")[0]
    except (LookupError, TypeError, AttributeError, RecursionError):
        problem = "it is not a manifest"
    raise ValueError(f"the bundle {path} cannot be loaded: {problem}\nhelp: compile it again")
