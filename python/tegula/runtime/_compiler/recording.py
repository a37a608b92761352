"""A variant as a line of a record: all that compiling it again needs, and no path."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from tegula import _native
from tegula.runtime import _cache
from tegula.runtime._compiler.options import Options, check_target
from tegula.runtime._compiler.request import Request

KIND = "variant"


class Recorded(NamedTuple):
    request: Request
    sample: _native.LaunchValues | None
    large_arrays: bool
    cuda: int  # The major version of the driver, or zero if there was none.


def write_sample(sample: _native.LaunchValues | None) -> dict[str, Any] | None:
    if sample is None:
        return None
    names = "arguments", "storages", "grid", "multiprocessors"
    return {name: getattr(sample, name) for name in names}


def _read_sample(facts: dict[str, Any]) -> _native.LaunchValues:
    sample = _native.LaunchValues(facts["arguments"], facts["grid"])
    sample.multiprocessors = facts["multiprocessors"]
    for index, (value, storage) in enumerate(
        zip(facts["arguments"], facts["storages"], strict=True)
    ):
        sample.set_pointer(index, value, *storage)
    return sample


def write_variant(request: Request, sample: Any, large_arrays: bool, cuda: int, plan: bytes) -> str:
    import base64

    libraries = request.read_libraries().items()
    options = request.options._asdict()
    del options["extern_libs"]
    facts = request._asdict() | {
        "options": options,
        "libraries": {name: base64.b64encode(data).decode() for name, (_, data) in libraries},
        "sample": sample,
        "large_arrays": large_arrays,
        "cuda": cuda,
    }
    facts["tile_ir"] = facts.pop("tile_ir")  # Last, for whoever reads the file.
    identity = request.identify(), plan, sample is None, large_arrays, cuda
    return _cache.record.make_line(KIND, identity, facts)


def read_variant(item: dict[str, Any], scratch: str) -> Recorded:
    """The libraries are unpacked into the folder `scratch`."""
    import base64

    libraries = []
    for name, text in item["libraries"].items():
        path = os.path.join(scratch, _cache.digest(text))
        _cache.replace_file(path, base64.b64decode(text))
        libraries.append((name, path))
    request = Request(
        str(item["name"]),
        str(item["tile_ir"]),
        Options.read(item["options"]),
        check_target(item["target"]),
        item["chip"] and str(item["chip"]),
        int(item["shared_bytes"]),
        bool(item["checks_promises"]),
        tuple(libraries),
        tuple(map(str, item["constants"])),
        tuple(map(str, item["types"])),
        tuple(map(int, item["opaque"])),
        tuple(map(int, item["unaligned"])),
        tuple(map(str, item["disabled"])),
    )
    sample = None if item["sample"] is None else _read_sample(item["sample"])
    return Recorded(request, sample, bool(item["large_arrays"]), int(item["cuda"]))
