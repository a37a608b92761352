"""A generated kernel, and the memory that every such kernel works on."""

import functools
from typing import NamedTuple

import numpy as np

INTEGERS = ("int8", "int16", "int32", "int64", "uint32")
FLOATS = ("float16", "bfloat16", "float32", "float64")
INPUT_TYPES = (*INTEGERS, *FLOATS, "float8e4nv")
OUTPUT_TYPES = (*INTEGERS, *FLOATS)
SCALARS = ("a", "b", "c", "d")

MIDDLE = 2**18  # Loads start from here, so that offsets may be negative.
LARGEST_INPUT_FLOAT = 3  # Floats hold small whole numbers, so every result is exact.
UNWRITTEN = 77
# The array `far` has more than 2^31 bytes, of which only the start of each row is ever touched.
FAR_ROWS, FAR_STRIDE, FAR_COLUMNS = 20, 2**27, 4096
NEAR = 2**31 - 100  # The array `near` is this much of `far`. Only its end is ever touched.

PARAMETERS = (
    "far",
    "near",
    *(f"in_{name}" for name in INPUT_TYPES),
    *(f"out_{name}" for name in OUTPUT_TYPES),
    "twin",
    *SCALARS,
)


class Launch(NamedTuple):
    grid: tuple[int, int]
    scalars: tuple[int, ...]
    shift: int  # Arrays start this many elements into their storage.
    overlap: int | None  # How far `twin` starts past `out_int32`, unless it is an array of its own.


class Program(NamedTuple):
    source: str  # Defines `kernel`, with `PARAMETERS`.
    launches: tuple[Launch, ...]  # The later ones meet code that was compiled for the first.
    num_warps: int
    num_stages: int
    output_sizes: tuple[int, ...]  # For each of `OUTPUT_TYPES`.
    is_child: bool  # Whether another kernel launches it, on the chips that can.
    plan: str  # For TEGULA_PLAN, so that the plans that the model passes over are tried too.
    disabled: str  # For TEGULA_DISABLE.

    def __str__(self):
        options = f"num_warps={self.num_warps}, num_stages={self.num_stages}"
        options += ", through tl.launch" * self.is_child
        options += f", TEGULA_PLAN='{self.plan}', TEGULA_DISABLE='{self.disabled}'"
        return "\n# ".join((self.source, options, *map(str, self.launches)))


def numpy_type(name):
    return np.float64 if "float" in name else np.bool_ if name == "int1" else np.dtype(name).type


@functools.cache
def inputs():
    rng = np.random.default_rng(0)
    arrays = {"far": np.zeros(FAR_ROWS * FAR_STRIDE, np.int8)}
    rows = arrays["far"].reshape(FAR_ROWS, FAR_STRIDE)
    rows[:, :FAR_COLUMNS] = rng.integers(-128, 128, (FAR_ROWS, FAR_COLUMNS))
    arrays["near"] = arrays["far"][:NEAR]
    arrays["near"][-2 * FAR_COLUMNS :] = rng.integers(-128, 128, 2 * FAR_COLUMNS)
    for name in INPUT_TYPES:
        limit = 2**62 if name in INTEGERS else LARGEST_INPUT_FLOAT
        arrays[name] = rng.integers(-limit, limit + 1, 2 * MIDDLE).astype(numpy_type(name))
    return arrays


def make_outputs(program, launch, full):
    """The output arrays by name, and the arguments among them. `full` takes a size and a type."""
    sizes = dict(zip(OUTPUT_TYPES, program.output_sizes, strict=True))
    arrays = {f"out_{name}": full(size, name) for name, size in sizes.items()}
    arrays["twin"] = full(sizes["int32"], "int32")
    twin = arrays["twin"] if launch.overlap is None else arrays["out_int32"][launch.overlap :]
    return arrays, (arrays | {"twin": twin}).values()


def compound(x, y):
    """It commutes, but not so that a compiler would see it."""
    return x + y + x * y


def compose(first_scale, first_shift, scale, shift):
    return first_scale * scale, first_shift * scale + shift


COMBINERS = {"compound": compound, "compose": compose}
