"""The corpus on disk: launches.json, a Python file for each kernel, and the arrays' contents."""

import functools
import hashlib
import importlib.util
import json
import lzma
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

# It holds the libraries' source, so git ignores it.
FOLDER = Path(__file__).with_name("recorded")


class Storage(NamedTuple):
    size: int  # In bytes.
    dtype: str  # By torch's name.
    contents: str  # The name of their file, if they were recorded.
    # If it is a table of addresses: an index, the storage that it points into, and the offset.
    pointers: list[list[int]]


class Launch(NamedTuple):
    kernel: str  # The stem of its file: the function's name, a dot and a hash.
    grid: tuple[int, ...]
    # Python expressions, by the name of the parameter or the option.
    arguments: dict[str, str]
    storages: list[Storage]

    def bind(self, array: Callable[[int, int, str], Any]) -> dict[str, Any]:
        """The arguments. `array` makes one from its storage, its offset in bytes and its dtype."""
        import triton.language as tl
        from triton.tools.tensor_descriptor import TensorDescriptor

        names = {"tl": tl, "array": array, "TensorDescriptor": TensorDescriptor}
        return {name: eval(text, names) for name, text in self.arguments.items()}


class Corpus:
    """A launch's name is its case, its kernel and a number, with dots between."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.launches: dict[str, Launch] = {}
        index = folder / "launches.json"
        for name, fields in json.loads(index.read_text()).items() if index.exists() else ():
            kernel, grid, arguments, storages = fields
            storages = [Storage(*storage) for storage in storages]
            self.launches[name] = Launch(kernel, tuple(grid), arguments, storages)

    @staticmethod
    @functools.cache
    def open(folder: Path) -> "Corpus":
        corpus = Corpus(folder)
        if not corpus.launches:
            raise SystemExit(f"{folder} is empty; run `python -m benchmarks.corpus record`")
        return corpus

    def save(self) -> None:
        lines = (
            f"{json.dumps(name)}: {json.dumps(x)}" for name, x in sorted(self.launches.items())
        )
        (self.folder / "launches.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    def add_kernel(self, name: str, source: str) -> str:
        """Returns the stem of its file."""
        stem = f"{name}.{hashlib.sha256(source.encode()).hexdigest()[:8]}"
        (self.folder / f"{stem}.py").write_text(source)
        return stem

    def add_contents(self, data: bytes) -> str:
        path = self.folder / f"{hashlib.sha256(data).hexdigest()[:8]}.xz"
        if not path.exists():
            path.write_bytes(lzma.compress(data))
        return path.name

    def load_kernel(self, launch: Launch) -> Any:
        """A new jit function, with nothing compiled."""
        name = launch.kernel.replace(".", "_")
        spec = importlib.util.spec_from_file_location(name, self.folder / f"{launch.kernel}.py")
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, launch.kernel.partition(".")[0])

    def read_contents(self, storage: Storage) -> bytes:
        return lzma.decompress((self.folder / storage.contents).read_bytes())
