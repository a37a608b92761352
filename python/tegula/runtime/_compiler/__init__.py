"""From a kernel and the types of its arguments to a binary."""

from tegula.runtime._compiler.building import Build, Builder, is_frozen
from tegula.runtime._compiler.causes import list_new_ones
from tegula.runtime._compiler.diagnostics import check_tile_ir, word_remarks
from tegula.runtime._compiler.options import OPTIONS, Options, check_target
from tegula.runtime._compiler.positions import unquote
from tegula.runtime._compiler.recording import read_variant, write_sample
from tegula.runtime._compiler.request import Goal, Request, read_disabled
from tegula.runtime._compiler.signatures import (
    TYPICAL_MULTIPROCESSORS,
    flatten,
    make_request,
    make_sample,
    parse_type,
    place_apart,
    spell_signature,
    spell_type,
)

__all__ = [
    "OPTIONS",
    "TYPICAL_MULTIPROCESSORS",
    "Build",
    "Builder",
    "Goal",
    "Options",
    "Request",
    "check_target",
    "check_tile_ir",
    "flatten",
    "is_frozen",
    "list_new_ones",
    "make_request",
    "make_sample",
    "parse_type",
    "place_apart",
    "read_disabled",
    "read_variant",
    "spell_signature",
    "spell_type",
    "unquote",
    "word_remarks",
    "write_sample",
]
