"""What outlasts a process: compiled kernels, choices of tuning, and the record of both."""

from tegula.runtime._cache import record
from tegula.runtime._cache.entries import Entry, decode, digest, encode
from tegula.runtime._cache.folders import (
    TUNING,
    bases,
    capacity,
    check_key,
    find_objection,
    folder,
    list_files,
    list_keys,
    publish,
    read,
    replace_file,
    trim,
    write,
)

__all__ = [
    "TUNING",
    "Entry",
    "bases",
    "capacity",
    "check_key",
    "decode",
    "digest",
    "encode",
    "find_objection",
    "folder",
    "list_files",
    "list_keys",
    "publish",
    "read",
    "record",
    "replace_file",
    "trim",
    "write",
]
