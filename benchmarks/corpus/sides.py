"""What one build makes of the corpus, kept in a folder until the build or a launch changes."""

import hashlib
import importlib.util
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from benchmarks.builds import Build
from benchmarks.corpus.compiling import Compiler
from benchmarks.corpus.launches import Corpus

Facts = dict[str, Any]
_compiler: Compiler


def _start(*arguments: Any) -> None:
    global _compiler
    _compiler = Compiler(*arguments)


def _compile(folder: Path, corpus: Path, name: str, stamp: str) -> None:
    facts = _compiler.compile_into(folder, Corpus.open(corpus), name)
    (folder / f"{name}.json").write_text(json.dumps(facts | {"stamp": stamp}, indent=1))


def _identify(build: Build) -> list[Any]:
    """Changes when the package's files do, or the way that its code is measured."""
    name = "triton" if build.is_triton else "tegula"
    spec = importlib.util.find_spec(name)
    package = build.folder / name if build.folder else Path((spec and spec.origin) or "").parent
    files = sorted(x for x in package.rglob("*") if x.suffix in (".py", ".so"))
    own = [Path(__file__).with_name(name).read_text() for name in ("compiling.py", "loops.py")]
    return [[(x.name, x.stat().st_mtime_ns) for x in files], build.setting[1:], own]


def _read(path: Path) -> Facts:
    return dict(json.loads(path.read_text() or "{}")) if path.exists() else {}


def name_folder(build: Build, target: str, assembles: bool) -> str:
    return f"{build.name}.{target}{'' if assembles else '.ptx'}"


def read_side(folder: Path, names: Sequence[str]) -> dict[str, Facts]:
    return {name: facts for name in names if (facts := _read(folder / f"{name}.json"))}


def update_side(
    folder: Path,
    build: Build,
    corpus: Corpus,
    names: Sequence[str],
    target: str,
    assembles: bool,
    jobs: int,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    identity = repr([_identify(build), target, assembles])
    stamps = {
        name: hashlib.sha256(f"{identity}{corpus.launches[name][:3]}".encode()).hexdigest()[:16]
        for name in names
    }

    def list_stale() -> list[str]:
        side = read_side(folder, names)
        return [name for name in names if side.get(name, {}).get("stamp") != stamps[name]]

    def compile_all(stale: list[str], workers: int) -> bool:
        """False if the compiler crashed."""
        context = multiprocessing.get_context("spawn")
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(
                workers, context, _start, (build, target, assembles, Path(scratch))
            ) as pool,
        ):
            if pool.submit(int).exception():
                raise SystemExit(f"the build {build.name} cannot compile an empty kernel")
            futures = [pool.submit(_compile, folder, corpus.folder, x, stamps[x]) for x in stale]
            try:
                for future in futures:
                    future.result()
            except BrokenProcessPool:
                return False
            finally:
                pool.shutdown(cancel_futures=True)
        return True

    while stale := list_stale():
        print(f"{build.name}: compiling {len(stale)} launches into {folder}", file=sys.stderr)
        if not compile_all(stale, jobs):
            for name in list_stale()[:jobs]:  # One of these was to blame.
                if not compile_all([name], 1):
                    facts = {"failure": "the compiler crashed", "stamp": stamps[name]}
                    (folder / f"{name}.json").write_text(json.dumps(facts))
