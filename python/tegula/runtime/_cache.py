"""The disk cache: a folder for each key, which holds a file for each of the key's entries.

Any number of processes may share it without locks. A file appears by a rename and is never
changed, and one that fails its checksum counts as absent. So does all that cannot be read or
written: a bad disk costs only time.

The autotuner's results have the same form, but lie on a shelf of their own that is never trimmed.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from tegula.runtime import _settings

_FORMAT = b"tegula-cache 1\n"
_DIGEST_BYTES = 32
_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]+\.partial)?")
_DEFAULT_MEGABYTES = 2048
_RESULT_BYTES = 128  # No result of tuning is larger.
TUNING = "tuning"


class Entry(NamedTuple):
    facts: dict[str, Any]  # Anything that JSON can hold.
    blobs: dict[str, bytes]


class StoredFile(NamedTuple):
    last_used: float
    size: int
    path: str


def digest(*parts: Any) -> str:
    """A hash of bytes, and of values whose `repr` says all about them."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        hasher.update(b"%d:" % len(data) + data)
    return hasher.hexdigest()


def folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return _settings.text("CACHE_DIR") or os.path.join(home, "tegula")


def capacity() -> int:
    """In bytes."""
    return _settings.count("CACHE_MEGABYTES", _DEFAULT_MEGABYTES) << 20


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    hasher = hashlib.sha256(_FORMAT + key.encode())
    hasher.update(body)
    return hasher.digest()


def encode(key: str, entry: Entry) -> bytes:
    sizes = {name: len(blob) for name, blob in entry.blobs.items()}
    body = b"".join([json.dumps([entry.facts, sizes]).encode(), b"\n", *entry.blobs.values()])
    return _FORMAT + _checksum(key, body) + body


def decode(key: str, data: bytes) -> Entry | None:
    """None unless `data` is just what `encode` gave for this key."""
    start = len(_FORMAT) + _DIGEST_BYTES
    if data[:start] != _FORMAT + _checksum(key, memoryview(data)[start:]):
        return None
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        offset = data.index(b"\n", start) + 1
        facts, sizes = json.loads(data[start:offset])
        blobs = {}
        for name, size in sizes.items():
            blobs[name] = data[offset : offset + size]
            offset += size
        return Entry(facts, blobs)
    return None


def _list(path: str) -> list[str]:
    """Only what the cache itself would have put there."""
    try:
        return [os.path.join(path, name) for name in os.listdir(path) if _NAME.fullmatch(name)]
    except OSError:
        return []


def _read_private(path: str) -> bytes:
    """Nothing if someone else could have written the file, since it will be run."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            is_private = status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022
            return file.read() if is_private and stat.S_ISREG(status.st_mode) else b""
    except OSError:
        return b""


def read(key: str, shelf: str = "") -> Iterator[Entry]:
    for path in _list(os.path.join(folder(), shelf, key)):
        if entry := decode(key, _read_private(path)):
            with contextlib.suppress(OSError):
                os.utime(path)
            yield entry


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


def write(key: str, entry: Entry, name: Any = None, shelf: str = "") -> None:
    """Add an entry, in place of any that the key has under this name."""
    data = encode(key, entry)
    with contextlib.suppress(OSError):
        for parts in ([], [shelf], [shelf, key]):
            parent = os.path.join(folder(), *parts)
            os.makedirs(parent, mode=0o700, exist_ok=True)
        replace_file(os.path.join(parent, digest(name)), data)
    # Measuring the cache is slow. Doing it at random, once for each twentieth of the capacity
    # that is written, needs no counter shared between processes.
    if not shelf and int.from_bytes(os.urandom(8), "little") % (capacity() // 20 + 1) < len(data):
        trim(capacity() * 4 // 5)


def list_files(shelf: str = "") -> list[StoredFile]:
    files = []
    for key in _list(os.path.join(folder(), shelf)):
        for path in _list(key):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                files.append(StoredFile(status.st_mtime, status.st_size, path))
    return files


def _rescue_result(file: StoredFile) -> None:
    """Tegula 0.1 kept the results of tuning among the compiled kernels."""
    key = os.path.basename(os.path.dirname(file.path))
    entry = decode(key, _read_private(file.path)) if file.size <= _RESULT_BYTES else None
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
