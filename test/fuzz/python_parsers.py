"""Runs the parsers that are written in Python under libFuzzer, whose options it takes.

Any bytes are either read or refused in the way that the caller expects. The checksums of manifests
and cache entries are made good first, since nothing would get past them.
"""

import contextlib
import json
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tegula"]):
    from tegula import aot
    from tegula.aot import _bundle, _c_source, _interface, _signature
    from tegula.runtime import _cache

FIXTURE = Path(__file__).parent.parent / "driver" / "bundle-v1"


def read_signature(data, folder):
    signature, _, grid = data.decode(errors="replace").partition("\n")
    try:
        arguments = _signature.parse_signature(signature, ["x", "n"])
        _interface.write_plan("kernel", arguments, _interface.parse_grid(grid, arguments))
    except ValueError:
        return
    _c_source.write_header("kernel", _signature.list_leaves(arguments))


def read_manifest(data, folder):
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        contents = json.loads(data)
        contents.pop("sha256", None)
        data = json.dumps(contents | {"sha256": _bundle._checksum(contents)}).encode()
    (folder / "fuzzed.json").write_bytes(data)
    with contextlib.suppress(ValueError):
        aot.load(folder / "fuzzed.json")


def read_cache_entry(data, folder):
    assert _cache.decode("key", data) is None
    if entry := _cache.decode(
        "key", _cache.entries._FORMAT + _cache.entries._checksum("key", data) + data
    ):
        assert _cache.decode("key", _cache.encode("key", entry)).blobs == entry.blobs


PARSERS = read_signature, read_manifest, read_cache_entry


def main(folder):
    warnings.simplefilter("ignore")
    for file in FIXTURE.iterdir():
        (folder / file.name).symlink_to(file.resolve())
    (corpus := folder / "corpus").mkdir()
    seeds = [
        b"*fp32:16, i32\ncdiv(n, 128), 2",
        min(FIXTURE.glob("*.json")).read_bytes(),
        b'[{"a": 1}, {"x": 2, "y": 0}]\n12',
    ]
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(bytes([number]) + seed)
    atheris.Setup(
        [*sys.argv, str(corpus)], lambda x: x and PARSERS[x[0] % len(PARSERS)](x[1:], folder)
    )
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
