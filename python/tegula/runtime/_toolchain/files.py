"""Looks for the vendors' files."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable, Iterator

from tegula.errors import LaunchError
from tegula.runtime import _cache, _settings


def in_packages(relative_path: str) -> Iterator[str]:
    """Finds what Triton's wheel holds even while `import triton` is answered by Tegula."""
    return (os.path.join(path, relative_path) for path in sys.path if path)


def get_chosen(variable: str) -> str | None:
    chosen = _settings.text(variable)
    if chosen and not os.path.isfile(chosen):
        raise LaunchError(f"TEGULA_{variable} names {chosen}, which is not a file")
    return os.path.abspath(chosen) if chosen else None


def find(variable: str, paths: Iterable[str]) -> str | None:
    return get_chosen(variable) or next(filter(os.path.isfile, paths), None)


def identify(path: str) -> tuple[str, int, int, int]:
    """What changes when an installed file does, without reading it."""
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def _hash(identity: tuple[str, int, int, int]) -> str:
    with open(identity[0], "rb") as file:
        return _cache.digest(file.read())[:16]


def hash_contents(path: str) -> str:
    """The same for a copy on another machine."""
    return _hash(identify(path))
