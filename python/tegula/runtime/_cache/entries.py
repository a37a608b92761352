"""The form of a file in the cache. One that fails its checksum counts as absent."""

from __future__ import annotations

import contextlib
import hashlib
import json
from typing import Any, NamedTuple

_FORMAT = b"tegula-cache 1\n"
_DIGEST_BYTES = 32


class Entry(NamedTuple):
    facts: dict[str, Any]  # Anything that JSON can hold.
    blobs: dict[str, bytes]


def digest(*parts: Any) -> str:
    """A hash of bytes, and of values whose `repr` says all about them."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        hasher.update(b"%d:" % len(data) + data)
    return hasher.hexdigest()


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
