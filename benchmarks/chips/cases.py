"""The launches. Both compilers get the same tiles and warps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

SIZE = 1024


@dataclass
class Described:
    """An array that may also be passed as a descriptor of such blocks."""

    array: torch.Tensor
    block: list[int]


@dataclass
class Launch:
    kernel: str
    arguments: list[Any]
    warps: int


def _array(dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.empty(SIZE, SIZE, dtype=dtype)


def _tile(target: str) -> tuple[int, int, int]:
    """What suits the chip's registers and shared memory: rows, columns and warps."""
    if target.startswith("gfx"):
        return 256, 256, 8
    return (128, 128, 8) if target.startswith("sm_12") else (128, 256, 8)


def _matmul(dtype: torch.dtype) -> Callable[[str], Iterator[Launch]]:
    def launches(target: str) -> Iterator[Launch]:
        rows, columns, warps = _tile(target)
        step = 128 // dtype.itemsize
        a, b = (Described(_array(dtype), [side, step]) for side in (rows, columns))
        yield Launch("matmul", [a, b, _array(), SIZE, SIZE, rows, columns, step], warps)

    return launches


def _scaled(format: str, group: int, scale: torch.dtype) -> Callable[[str], Iterator[Launch]]:
    """Each compiler may take the scales by rows or in tiles, as it does best."""

    def launches(target: str) -> Iterator[Launch]:
        rows, columns, warps = _tile(target)
        dtype = torch.uint8 if format == "e2m1" else torch.float8_e4m3fn
        a, b = (Described(_array(dtype), [side, 128]) for side in (rows, columns))
        tiles = _array(scale).view(1, 8, -1, 2, 256)
        tiled = [
            Described(tiles, [1, side // 128, 32 // group, 2, 256]) for side in (rows, columns)
        ]
        for scales in [_array(scale)] * 2, tiled:
            arguments = [a, b, *scales, _array(), SIZE, SIZE, rows, columns, 128, format, group]
            yield Launch("scaled_matmul", [*arguments, scales is tiled], warps)

    return launches


def _attention(target: str) -> Iterator[Launch]:
    keys, warps = (128, 8) if target.startswith("sm_10") else (64, 4 if "gfx" in target else 8)
    q, k, v = (Described(_array(), [side, 128]) for side in (128, keys, keys))
    yield Launch("attention", [q, k, v, _array(), SIZE, 0.1, 128, keys, 128], warps)


def _attention_backward(target: str) -> Iterator[Launch]:
    queries = 64 if target.startswith("sm_10") else 32
    keys = 64 if target.startswith("sm_12") else 128
    warps = 8 if target.startswith("sm_10") else 4
    q, k, v, d_out = (Described(_array(), [side, 128]) for side in (queries, keys, keys, queries))
    rest = [_array(torch.float32), _array(torch.float32), _array(), _array(), SIZE, 0.1]
    yield Launch("attention_backward", [q, k, v, d_out, *rest, queries, keys, 128], warps)


def _paged_decode(target: str) -> Iterator[Launch]:
    q, k, v = (Described(_array(), [side, 128]) for side in (16, 64, 64))
    tables = [_array(torch.int32), _array(torch.int32), SIZE]
    yield Launch("paged_decode", [q, k, v, _array(), *tables, 0.1, 16, 64, 128], 4)


def _experts(target: str) -> Iterator[Launch]:
    x = _array() if target.startswith("gfx") else Described(_array(), [1, 64])
    rest = [_array(), _array(torch.int32), _array(torch.int32), SIZE, SIZE]
    yield Launch("experts", [x, Described(_array(), [128, 64]), *rest, 128, 128, 64], 4)


CASES = {
    "f16": _matmul(torch.float16),
    "fp8": _matmul(torch.float8_e4m3fn),
    "mxfp8": _scaled("e4m3", 32, torch.uint8),
    "mxfp4": _scaled("e2m1", 16, torch.uint8),
    "nvfp4": _scaled("e2m1", 8, torch.float8_e4m3fn),
    "attention": _attention,
    "backward": _attention_backward,
    "decode": _paged_decode,
    "experts": _experts,
}
