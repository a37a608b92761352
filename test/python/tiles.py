"""Runs a function of tiles as a kernel, so that a test need not spell out loads and stores."""

import math
import os

import torch

import tegula
import tegula.language as tl
from tegula._frontend import emit_kernel

DEVICE = os.environ.get("DEVICE", "cpu")

# The arrays are small, and idle threads would spin beside the tests that run in parallel.
torch.set_num_threads(1)

TL_TYPES = {
    torch.bool: tl.int1,
    torch.int8: tl.int8,
    torch.int16: tl.int16,
    torch.int32: tl.int32,
    torch.int64: tl.int64,
    torch.uint8: tl.uint8,
    torch.uint16: tl.uint16,
    torch.uint32: tl.uint32,
    torch.uint64: tl.uint64,
    torch.float8_e4m3fn: tl.float8e4nv,
    torch.float8_e5m2: tl.float8e5,
    torch.float16: tl.float16,
    torch.bfloat16: tl.bfloat16,
    torch.float32: tl.float32,
    torch.float64: tl.float64,
}
TORCH_TYPES = {ours: theirs for theirs, ours in TL_TYPES.items()}


def integers(shape, low=-9, high=9, dtype=torch.int32, seed=0):
    """Whole numbers from `low` to `high`, in any type, so that results compare exactly."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(low, high + 1, shape, generator=generator).to(dtype)


def normal(shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(dtype)


def random_bits(shape, dtype, seed=0):
    return integers((*shape, dtype.itemsize), 0, 255, torch.uint8, seed).view(dtype)[..., 0]


def assert_same(actual, expected):
    """The same types, shapes and values, for tensors or for tuples of them. NaN equals NaN."""
    if isinstance(expected, (tuple, list)):
        assert len(actual) == len(expected)
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            try:
                assert_same(*pair)
            except AssertionError as error:
                raise AssertionError(f"result {position}: {error}") from None
        return
    actual, expected = actual.cpu(), torch.as_tensor(expected).cpu()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    wide = torch.float64 if actual.dtype.is_floating_point else torch.int64
    torch.testing.assert_close(actual.to(wide), expected.to(wide), rtol=0, atol=0, equal_nan=True)


@tegula.jit
def row_major(pointer, SHAPE: tl.constexpr):
    for axis in tl.static_range(len(SHAPE)):
        index = tl.arange(0, SHAPE[axis]) * math.prod(SHAPE[axis + 1 :])
        pointer += index.reshape([n if i == axis else 1 for i, n in enumerate(SHAPE)])
    return pointer


@tegula.jit
def _results(inputs, FN: tl.constexpr, SHAPES: tl.constexpr, CONSTANTS: tl.constexpr):
    tiles = [tl.load(row_major(p, shape)) for p, shape in zip(inputs, SHAPES)]  # noqa: B905
    return FN(*tiles, **dict(CONSTANTS))


@tegula.jit
def _probe(inputs, FN: tl.constexpr, SHAPES: tl.constexpr, CONSTANTS: tl.constexpr, SEE):
    SEE(_results(inputs, FN, SHAPES, CONSTANTS))


@tegula.jit
def _run(inputs, outputs, FN: tl.constexpr, SHAPES: tl.constexpr, CONSTANTS: tl.constexpr):
    results = _results(inputs, FN, SHAPES, CONSTANTS)
    if not isinstance(results, tuple):
        results = (results,)
    for pointer, result in zip(outputs, results):  # noqa: B905
        tl.store(row_major(pointer, result.shape), result)


def _constants(fn, tiles, constants):
    fn = fn if isinstance(fn, tegula.JITFunction) else tl.core.builtin(fn)
    return fn, tuple(tuple(tile.shape) for tile in tiles), tuple(constants.items())


def trace(fn, *tiles, **constants):
    """What `fn` returns while compiling. It is a jit function, or plain Python over `tl`."""
    seen = []
    arguments = [*_constants(fn, tiles, constants), tegula.constexpr_function(seen.append)]
    pointers = tuple(tl.pointer_type(TL_TYPES[tile.dtype]) for tile in tiles)
    emit_kernel(_probe, [pointers, *map(tl.constexpr, arguments)])
    return seen[0]


def compute(fn, *tiles, num_warps=4, **constants):
    """What `fn` returns in one program, as torch tensors of the types that it chose."""
    traced = trace(fn, *tiles, **constants)
    outputs = tuple(
        random_bits(x.shape, TORCH_TYPES[x.dtype], seed=99).to(DEVICE)
        if x.dtype is not tl.int1
        else torch.ones(x.shape, dtype=torch.bool, device=DEVICE)
        for x in (traced if isinstance(traced, tuple) else (traced,))
    )
    inputs = tuple(tile.contiguous().to(DEVICE) for tile in tiles)
    _run[(1,)](inputs, outputs, *_constants(fn, tiles, constants), num_warps=num_warps)
    outputs = tuple(output.cpu() for output in outputs)
    return outputs if isinstance(traced, tuple) else outputs[0]


def launch(kernel, grid, *args, **kwargs):
    """Launch with copies of the tensors on the device, and return those copies afterwards."""
    args = [x.clone().to(DEVICE) if isinstance(x, torch.Tensor) else x for x in args]
    kernel[grid](*args, **kwargs)
    return [x.cpu() for x in args if isinstance(x, torch.Tensor)]
