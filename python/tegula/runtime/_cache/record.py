"""The file that TEGULA_RECORD names: the variants and the choices of tuning that runs have used.

Each line is a JSON object with the format's version and a `kind`. Lines are only ever appended,
under a lock, so processes can share a record, and records can be joined with `cat`.
"""

from __future__ import annotations

import contextlib
import contextvars
import fcntl
import json
import os
from collections.abc import Iterator
from typing import Any

from tegula.errors import LaunchError
from tegula.runtime import _settings
from tegula.runtime._cache.entries import digest

_VERSION = 1
_MARK = "tegula_record"

_is_paused = contextvars.ContextVar("is_paused", default=False)
# The `id` of each line, by the file that holds it.
_known: dict[tuple[str, int], set[str]] = {}


def is_on() -> bool:
    return bool(_settings.text("RECORD")) and not _is_paused.get()


@contextlib.contextmanager
def paused() -> Iterator[None]:
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def make_line(kind: str, identity: Any, facts: dict[str, Any]) -> str:
    """Lines that have the same `identity` say the same."""
    return json.dumps({_MARK: _VERSION, "kind": kind, "id": digest(kind, identity)} | facts)


def parse_line(line: str | bytes) -> dict[str, Any]:
    try:
        item = json.loads(line)
        version, _ = item[_MARK], item["id"] + item["kind"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError("this is no line of a record, or it was cut short") from None
    if version != _VERSION:
        raise ValueError(f"the record has version {version}, and this Tegula reads {_VERSION}")
    return dict(item)


def _split(data: bytes) -> list[bytes]:
    return data.removeprefix(b"\xef\xbb\xbf").splitlines()


def read(path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each line, with its position for messages."""
    with open(path, "rb") as file:
        lines = _split(file.read())
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield f"{path}:{number}", parse_line(line)
        except ValueError as error:
            raise ValueError(f"{path}:{number}: error: {error}\nhelp: record again") from None


def add(line: str) -> None:
    """A record with a line missing would fail a service later, so this fails now."""
    path, identity = os.path.abspath(_settings.text("RECORD")), json.loads(line)["id"]
    try:
        with open(path, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            status = os.fstat(file.fileno())
            place = path, status.st_ino
            if place not in _known or not status.st_size:
                _known[place] = {item["id"] for _, item in read(path)}
            if identity not in _known[place]:
                is_open = status.st_size and os.pread(file.fileno(), 1, status.st_size - 1) != b"\n"
                file.write(b"\n" * is_open + line.encode() + b"\n")
                file.flush()
                _known[place].add(identity)
            fcntl.flock(file, fcntl.LOCK_UN)  # A forked child may hold the file open.
    except OSError as error:
        raise LaunchError(
            f"TEGULA_RECORD names {path}, which cannot be written: {error.strerror}"
        ) from None
    except ValueError as error:
        problem = str(error).partition("\n")[0]
        raise LaunchError(f"{problem}\nhelp: name another file in TEGULA_RECORD") from None
