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
from tegula._frontend import DescriptorType
from tegula.aot._signature import Argument, list_leaves, parse_signature
from tegula.errors import LaunchError
from tegula.language._constexpr import constexpr
from tegula.runtime import _driver
from tegula.runtime._launch import executors
from tegula.runtime._launch.arguments import make_slot
from tegula.tools.tensor_descriptor import TensorDescriptor

_VERSION = 2


class Variant(NamedTuple):
    file: str
    plan: str
    code: bytes


class Part(NamedTuple):
    """One configuration for one target."""

    interface: str
    variants: Sequence[Variant]


def _checksum(contents: Any) -> str:
    data = (
        contents if isinstance(contents, bytes) else json.dumps(contents, sort_keys=True).encode()
    )
    return hashlib.sha256(data).hexdigest()


def write_manifest(
    name: str, arguments: Sequence[Argument], parts: Sequence[Part], is_tuned: bool
) -> bytes:
    manifest = {
        "tegula_bundle": _VERSION,
        "name": name,
        "is_tuned": is_tuned,
        "parameters": [{"name": x.name, "type": x.text} for x in arguments if x.leaves],
        "interfaces": [part.interface.splitlines() for part in parts],
        "variants": [
            {
                "file": file,
                "sha256": _checksum(code),
                "interface": number,
                "plan": plan.splitlines(),
            }
            for number, part in enumerate(parts)
            for file, plan, code in part.variants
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
        self._is_tuned = manifest["is_tuned"]
        self._arguments = [
            parse_signature(each["type"], [each["name"]])[0] for each in manifest["parameters"]
        ]
        self._leaves = list_leaves(self._arguments)
        self._bundle = _native.Bundle()
        for number, interface in enumerate(manifest["interfaces"]):
            self._bundle.add_interface("\n".join([*interface, ""]))
            for variant in (x for x in manifest["variants"] if x["interface"] == number):
                code = (folder / Path(variant["file"]).name).read_bytes()
                if _checksum(code) != variant["sha256"]:
                    raise ValueError(f"{variant['file']} has changed")
                self._bundle.add("\n".join([*variant["plan"], ""]), code)
        slots = [make_slot(leaf.name, leaf.type) for leaf in self._leaves]
        self._dispatcher = _native.Dispatcher(self.name, slots, (), self._launch)

    def preload(self) -> None:
        """Load now, on the current GPU, what launches would load when they first need it."""
        self._bundle.load(_native.get_device(_driver.current_ordinal()))

    def __call__(self, *args: Any, stream: int | None = None, **kwargs: Any) -> None:
        if len(args) > len(self._arguments):
            raise TypeError(
                f"`{self.name}` takes {len(self._arguments)} arguments, got {len(args)}"
            )
        pairs = zip(self._arguments, args, strict=False)
        flat = [leaf for x, value in pairs for leaf in self._flatten(x, x.declared, value)]
        for argument in self._arguments[len(args) :]:
            if argument.name in kwargs:
                values = self._flatten(argument, argument.declared, kwargs.pop(argument.name))
                kwargs |= zip((leaf.name for leaf in argument.leaves), values, strict=True)
        self._dispatcher.launch((1,), *flat, **kwargs, _stream=stream)

    def _flatten(self, argument: Argument, declared: Any, value: Any) -> list[Any]:
        if isinstance(declared, DescriptorType):
            if (
                isinstance(value, TensorDescriptor)
                and (len(value.shape), value.padding)
                == (len(declared.block_shape), declared.padding)
                and value.strides[-1] == 1
                and not value.round_f32_to_tf32
                and (self._is_tuned or tuple(value.block_shape) == declared.block_shape)
            ):
                return [value.base, *value.shape, *value.strides[:-1]]
        elif isinstance(declared, tuple):
            if isinstance(value, tuple) and len(value) == len(declared):
                pairs = zip(declared, value, strict=True)
                return [leaf for pair in pairs for leaf in self._flatten(argument, *pair)]
        elif not isinstance(declared, constexpr):
            return [value]
        elif declared.value == value:
            return []
        raise TypeError(f"argument `{argument.name}` of `{self.name}` must be a {argument.text}")

    def _launch(
        self, key: Any, arguments: list[Any], values: _native.LaunchValues, arrays: Any
    ) -> None:
        pointers = executors.describe(arrays)
        given = {pointer.name: pointer.array.dtype for pointer in pointers}
        for (name, expected, _), entry in zip(self._leaves, key, strict=False):
            is_number = isinstance(entry, str)
            is_array = not isinstance(entry, tuple) and name in given and expected.is_ptr()
            if not (is_number or (is_array and given[name] is expected.element_ty)):
                raise TypeError(f"argument `{name}` of `{self.name}` must be a {expected}")
        executors.check_memory(pointers)
        if pointers and all(pointer.array.place != "gpu" for pointer in pointers):
            raise ValueError(
                f"`{self.name}` was compiled ahead of time, so it runs only on arrays on a GPU\n"
                "help: to simulate, launch the jit function"
            )
        gpu = executors.Gpu(values, pointers)
        with gpu.ordered(stream=arguments[-2]) as stream:
            self._bundle.launch(gpu.device, values, stream)


def load(manifest: str | os.PathLike[str]) -> Bundle:
    """Load the bundle that the JSON file `manifest` describes."""
    path = Path(manifest)
    data = path.read_bytes()
    try:
        contents = json.loads(data)
        if (version := contents["tegula_bundle"]) not in (1, _VERSION):
            raise ValueError(f"it has version {version}, and this Tegula reads up to {_VERSION}")
        if contents.pop("sha256") != _checksum(contents):
            raise ValueError("the manifest has changed")
        if version == 1:
            contents |= {"is_tuned": False, "interfaces": [contents["interface"]]}
            contents["variants"] = [variant | {"interface": 0} for variant in contents["variants"]]
        return Bundle(contents, path.parent)
    except (ValueError, OSError, LaunchError) as error:
        problem = str(error).partition("\n")[0]
    except (LookupError, TypeError, AttributeError, RecursionError):
        problem = "it is not a manifest"
    raise ValueError(f"the bundle {path} cannot be loaded: {problem}\nhelp: compile it again")
