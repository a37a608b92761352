"""The disk cache: a folder for each key, which holds a file for each of the key's entries.

Any number of processes may share it without locks. A file appears by a rename and is never
changed. What cannot be read or written counts as absent: a bad disk costs only time.

The autotuner's results have the same form, but lie on a shelf of their own that is never trimmed.
Base caches lie under the user's own, and are only read.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from tegula.runtime import _settings
from tegula.runtime._cache.entries import Entry, decode, digest, encode

_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]+\.partial)?")
_DEFAULT_MEGABYTES = 2048
_RESULT_BYTES = 128  # No result of tuning in version 1 is larger.
TUNING = "tuning"


class StoredFile(NamedTuple):
    last_used: float
    size: int
    path: str


def folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return _settings.text("CACHE_DIR") or os.path.join(home, "tegula")


def bases() -> list[str]:
    return list(filter(None, _settings.text("BASE_CACHE").split(os.pathsep)))


def capacity() -> int:
    """In bytes."""
    return _settings.count("CACHE_MEGABYTES", _DEFAULT_MEGABYTES) << 20


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only root or this user could have written it. What is in the cache will be run."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def find_objection(path: str) -> str | None:
    """Why the entries in this folder cannot be used."""
    try:
        if not _is_trusted(os.stat(path)):
            return "another user than root could write it"
    except OSError as error:
        return error.strerror
    return None if os.access(path, os.R_OK | os.X_OK, effective_ids=True) else "it cannot be read"


def _layers() -> list[str]:
    return [folder(), *(base for base in bases() if not find_objection(base))]


def _list(path: str) -> list[str]:
    """Only what the cache itself would have put there."""
    try:
        names = sorted(os.listdir(path))
    except OSError:
        return []
    return [os.path.join(path, name) for name in names if _NAME.fullmatch(name)]


def _read_trusted(path: str) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            return file.read() if _is_trusted(status) and stat.S_ISREG(status.st_mode) else b""
    except OSError:
        return b""


def read(key: str, shelf: str = "", name: Any = None) -> Iterator[Entry]:
    """The entries of a key, or only those with this name. The user's own come first."""
    for number, layer in enumerate(_layers()):
        parent = os.path.join(layer, shelf, key)
        if find_objection(parent):
            continue
        for path in _list(parent) if name is None else [os.path.join(parent, digest(name))]:
            if entry := decode(key, _read_trusted(path)):
                if number == 0:
                    with contextlib.suppress(OSError):
                        os.utime(path)
                yield entry


def check_key(key: Any) -> str:
    """For one that was read from a file, since it names a folder."""
    if not (isinstance(key, str) and _NAME.fullmatch(key)):
        raise ValueError(f"{key!r} is no key of the cache")
    return key


def list_keys(prefix: str) -> list[str]:
    keys = (os.path.basename(path) for layer in _layers() for path in _list(layer))
    return list(dict.fromkeys(key for key in keys if key.startswith(prefix)))


def replace_file(path: str, data: bytes) -> None:
    """Readers see all of `data` or none of it."""
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise


def _list_parents(key: str, shelf: str) -> list[str]:
    return [os.path.join(folder(), *parts) for parts in ([], [shelf], [shelf, key])]


def write(key: str, entry: Entry, name: Any = None, shelf: str = "") -> None:
    """Add an entry, in place of any that the key has under this name."""
    data = encode(key, entry)
    with contextlib.suppress(OSError):
        for parent in _list_parents(key, shelf):
            os.makedirs(parent, mode=0o700, exist_ok=True)
        replace_file(os.path.join(parent, digest(name)), data)
    # Measuring the cache is slow. Doing it at random, once for each twentieth of the capacity
    # that is written, needs no counter shared between processes.
    if not shelf and int.from_bytes(os.urandom(8), "little") % (capacity() // 20 + 1) < len(data):
        trim(capacity() * 4 // 5)


def publish(key: str, name: Any, shelf: str = "") -> None:
    """Let every user read an entry. Raise `OSError` if it was never written."""
    for parent in _list_parents(key, shelf):
        os.chmod(parent, stat.S_IMODE(os.stat(parent).st_mode) | 0o055)
    os.chmod(os.path.join(parent, digest(name)), 0o644)


def list_files(shelf: str = "", layer: str | None = None) -> list[StoredFile]:
    files = []
    for key in _list(os.path.join(layer or folder(), shelf)):
        for path in _list(key):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                files.append(StoredFile(status.st_mtime, status.st_size, path))
    return files


def _rescue_result(file: StoredFile) -> None:
    """Tegula 0.1 kept the results of tuning among the compiled kernels."""
    key = os.path.basename(os.path.dirname(file.path))
    entry = decode(key, _read_trusted(file.path)) if file.size <= _RESULT_BYTES else None
    if entry and "best" in entry.facts and not any(read(key, TUNING)):
        write(key, entry, shelf=TUNING)


def trim(limit: int, shelf: str = "") -> None:
    """Remove the entries that have gone unused longest, until `limit` bytes remain."""
    total = 0
    for file in sorted(list_files(shelf), reverse=True):
        total += max(file.size, 1)
        if total > limit:
            if not shelf:
                _rescue_result(file)
            with contextlib.suppress(OSError):
                os.unlink(file.path)
                os.rmdir(os.path.dirname(file.path))
