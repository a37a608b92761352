"""Random operands. Every element and scale differs, so that no two mistakes cancel."""

import dataclasses

import torch

_GENERATOR = torch.Generator().manual_seed(0)
_E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)


def _integers(low, high, *shape):
    return torch.randint(low, high, shape, generator=_GENERATOR)


def random(*shape, dtype=torch.float16):
    if not dtype.is_floating_point:
        return _integers(-128, 128, *shape).to(dtype)
    # These are exact in tf32 too.
    return torch.randn(shape, generator=_GENERATOR).half().to(dtype)


@dataclasses.dataclass
class Quantized:
    format: str
    group: int
    elements: torch.Tensor
    scales: torch.Tensor
    values: torch.Tensor


def quantize(rows, columns, name):
    """`name` is mxfp8, mxbf8, mxfp4 or nvfp4."""
    group = 16 if name == "nvfp4" else 32
    if name == "nvfp4":
        scales = (_integers(4, 32, rows, columns // group) / 8).to(torch.float8_e4m3fn)
        factors = scales.double()
    else:
        scales = _integers(124, 131, rows, columns // group).to(torch.uint8)
        factors = 2 ** (scales.double() - 127)
    factors = factors.repeat_interleave(group, 1)
    if name.endswith("fp4"):
        codes = _integers(0, 16, rows, columns)
        packed = (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8)
        return Quantized("e2m1", group, packed, scales, torch.cat([_E2M1, -_E2M1])[codes] * factors)
    format, dtype = (
        ("e4m3", torch.float8_e4m3fn) if name == "mxfp8" else ("e5m2", torch.float8_e5m2)
    )
    elements = random(rows, columns, dtype=dtype)
    return Quantized(format, group, elements, scales, elements.double() * factors)


def tile_scales(scales):
    """Into tiles of 128 rows by 4 scales, as cuBLAS and CUTLASS keep them."""
    rows, columns = scales.shape
    tiles = scales.reshape(rows // 128, 4, 32, columns // 4, 4).permute(0, 3, 2, 1, 4)
    return tiles.reshape(rows // 128, columns // 4, 512)


def assert_close(actual, expected, tolerance=None):
    """To some roundings of the result's type, at the size of the largest element."""
    if tolerance is None:
        tolerance = 8 * torch.finfo(actual.dtype).eps if actual.is_floating_point() else 0
    limit = tolerance * expected.abs().max().item()
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=limit)
