"""What is asked of the compiler, and the names under which the cache knows it."""

from __future__ import annotations

from typing import NamedTuple

from tegula import _native
from tegula.errors import CompilationError
from tegula.runtime import _cache, _settings
from tegula.runtime._compiler.options import Options

_PREFIX_DIGITS = 16


class Goal(NamedTuple):
    """What code is compiled for."""

    target: str
    # What to assemble for. None stops at LLVM IR, which is what the simulator runs.
    chip: str | None = None
    # Of a block, if the GPU has less than the target. Otherwise zero.
    shared_bytes: int = 0
    # Whether the code tells the simulator what the kernel promises.
    checks_promises: bool = False


class Request(NamedTuple):
    """What all variants of a kernel have in common."""

    name: str
    tile_ir: str
    options: Options
    # The fields of a `Goal`.
    target: str
    chip: str | None
    shared_bytes: int = 0
    checks_promises: bool = False
    # The paths that the kernel itself names, by library.
    libraries: tuple[tuple[str, str], ...] = ()
    # For people: NAME=VALUE, and NAME=TYPE. The tile IR has all that they do to the code.
    constants: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    # The run-time arguments that no guard may test for a value or a multiple, or for a multiple.
    opaque: tuple[int, ...] = ()
    unaligned: tuple[int, ...] = ()
    # The optimisations to leave out, and as NAME=NUMBER what the plan is to have.
    disabled: tuple[str, ...] = ()

    def read_libraries(self) -> dict[str, tuple[str, bytes]]:
        """The path and the contents of each of the user's libraries, by its name."""
        found = {}
        for name, path in (dict(self.libraries) | dict(self.options.extern_libs)).items():
            try:
                if path:
                    with open(path, "rb") as file:
                        found[name] = path, file.read()
            except OSError as error:
                raise CompilationError(
                    f"the library `{name}` cannot be read from {path}: {error.strerror}",
                    help="give the path of its LLVM bitcode in extern_libs",
                ) from None
        return found

    def identify(self) -> str:
        """A hash of all that shapes the code. No path has a part in it."""
        options = self.options._replace(extern_libs=())
        rest = self._replace(tile_ir="", options=options, libraries=(), constants=(), types=())
        libraries = (contents for _, contents in self.read_libraries().values())
        return _cache.digest(self.tile_ir.encode(), rest, *libraries)

    @property
    def key_prefix(self) -> str:
        """Lets the cache say what else a kernel of this name was compiled for."""
        return _cache.digest(self.name)[:_PREFIX_DIGITS]

    def make_key(self) -> str:
        whole = _cache.digest(_native.BUILD_ID, self.identify())
        return self.key_prefix + whole[_PREFIX_DIGITS:]

    def describe(self) -> dict[str, str]:
        """What a user could change, with its value."""
        arguments = (item.partition("=")[::2] for item in (*self.types, *self.constants))
        options = self.options._replace(extern_libs=())._asdict()
        return {
            **dict(arguments),
            **{name: repr(value) for name, value in options.items()},
            "what is not specialised on": str(sorted({*self.opaque, *self.unaligned})),
            "the target": self.target,
            "the chip": self.chip or "the simulator",
            "the GPU's shared memory": str(self.shared_bytes or "the target's"),
            "TEGULA_DISABLE": repr(",".join(name for name in self.disabled if "=" not in name)),
            "TEGULA_PLAN": repr(",".join(entry for entry in self.disabled if "=" in entry)),
            "checking promises": "on" if self.checks_promises else "off",
            "the build of Tegula": _cache.digest(_native.BUILD_ID)[:8],
        }


def read_disabled() -> tuple[str, ...]:
    names, entries = (
        _settings.text(each).replace(",", " ").split() for each in ("DISABLE", "PLAN")
    )
    if not all(entry.partition("=")[2].isdecimal() for entry in entries):
        raise ValueError(
            f"TEGULA_PLAN takes NAME=NUMBER, such as stages=3, got {' '.join(entries)}"
        )
    return tuple(sorted(names + entries))
