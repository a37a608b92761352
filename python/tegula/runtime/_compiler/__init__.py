"""From a kernel and the types of its arguments to a binary."""

from tegula.runtime._compiler.building import (
    Build,
    Request,
    assemble,
    build,
    check_tile_ir,
    word_remarks,
)
from tegula.runtime._compiler.options import OPTIONS, Options, check_target
from tegula.runtime._compiler.signatures import (
    TYPICAL_MULTIPROCESSORS,
    flatten,
    make_request,
    make_sample,
    parse_type,
    place_apart,
)

__all__ = [
    "OPTIONS",
    "TYPICAL_MULTIPROCESSORS",
    "Build",
    "Options",
    "Request",
    "assemble",
    "build",
    "check_target",
    "check_tile_ir",
    "flatten",
    "make_request",
    "make_sample",
    "parse_type",
    "place_apart",
    "word_remarks",
]
