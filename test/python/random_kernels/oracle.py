"""Runs a generated kernel as plain Python, with NumPy standing in for the language."""

import ast
import functools
import itertools
import types

import numpy as np

from random_kernels.program import (
    COMBINERS,
    FAR_STRIDE,
    INPUT_TYPES,
    MIDDLE,
    NEAR,
    UNWRITTEN,
    inputs,
    make_outputs,
    numpy_type,
)

MAX_TRIPS = 1000


class OutOfBounds(Exception):
    """The program has no meaning for this launch."""


class Pointer:
    __array_ufunc__ = dtype = None

    def __init__(self, array, offsets=0):
        self.array, self.offsets = array, np.asarray(offsets, np.int64)

    def __add__(self, offsets):
        return Pointer(self.array, self.offsets + offsets)

    def __sub__(self, offsets):
        return Pointer(self.array, self.offsets - offsets)

    def live(self, mask):
        """The broadcast mask, and the offsets that it lets through."""
        offsets, mask = np.broadcast_arrays(self.offsets, mask)
        offsets = offsets[mask]
        if offsets.min(initial=0) < 0 or offsets.max(initial=0) >= len(self.array):
            raise OutOfBounds
        return mask, offsets


def load(pointer, mask=True, other=0, swizzle=None):
    mask, offsets = pointer.live(mask)
    values = np.full(mask.shape, other, pointer.array.dtype)
    values[mask] = pointer.array[offsets]
    return values[()]


def store(pointer, value, mask=True):
    mask, offsets = pointer.live(mask)
    pointer.array[offsets] = np.broadcast_to(value, mask.shape)[mask]


def atomic(ufunc):
    def update(pointer, value, mask=True, sem=None):
        old = load(pointer, mask)
        mask, offsets = pointer.live(mask)
        values = np.broadcast_to(value, mask.shape)[mask].astype(pointer.array.dtype)
        ufunc.at(pointer.array, offsets, values)
        return old

    return update


def exchange(pointer, value, mask=True, sem=None):
    old = load(pointer, mask)
    store(pointer, value, mask)
    return old


def cast(x, dtype):
    """A float outside an integer's range is clamped to it, or to that of 16 bits."""
    if isinstance(x, Pointer):  # To its address or back, which suits only a pointer to bytes.
        return x
    x = np.asarray(x)
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        limits = np.iinfo(np.promote_types(dtype, np.int16))
        x = np.nan_to_num(x.astype(np.longdouble), nan=0).clip(limits.min, limits.max)
        x = x.astype(limits.dtype)
    return x.astype(dtype)[()]


class Descriptor:
    def __init__(self, base, shape, strides, block_shape):
        self.base, self.axes = base, list(zip(shape, strides, block_shape, strict=True))

    def load(self, origin):
        return load(*self._block(origin))

    def store(self, origin, value):
        pointer, mask = self._block(origin)
        store(pointer, value, mask)

    def _block(self, origin):
        indices = np.ix_(*(x + np.arange(n) for x, (*_, n) in zip(origin, self.axes, strict=True)))
        pointer, mask = self.base, True
        for index, (extent, stride, _) in zip(indices, self.axes, strict=True):
            pointer, mask = pointer + index * stride, mask & (index >= 0) & (index < extent)
        return pointer, mask


class View:
    """Holds the offset of every element, which NumPy's own transforms then move."""

    HOLE = np.iinfo(np.int64).min

    def __init__(self, base, offsets):
        self.base, self.offsets = base, offsets

    @classmethod
    def make(cls, base, lengths, strides=None):
        lengths = [max(int(n), 0) for n in lengths]
        if strides is None:
            return cls(base, np.arange(np.prod(lengths)).reshape(lengths))
        return cls(base, sum(map(np.multiply, np.indices(lengths, sparse=True), strides)))

    def reorder(self, *axes):
        return View(self.base, self.offsets.transpose(axes))

    def take(self, axis, indices):
        """Where an index is outside the axis, there is a hole."""
        widths = [(int(i == axis),) * 2 for i in range(self.offsets.ndim)]
        fenced = np.pad(self.offsets, widths, constant_values=self.HOLE)
        return View(self.base, fenced.take(np.add(indices, 1), axis, mode="clip"))

    select = take

    def pad(self, axis, before, after):
        return self.take(axis, np.arange(-before, self.offsets.shape[axis] + after))

    def slice(self, axis, *bounds):
        return self.take(axis, np.arange(*bounds))

    def window(self, axis, size, stride, dilation):
        places = np.arange(0, self.offsets.shape[axis] - (size - 1) * dilation, stride)
        return self.take(axis, places[:, None] + np.arange(size) * dilation)

    def fold(self, axis, lengths):
        shape = self.offsets.shape
        return View(self.base, self.offsets.reshape(*shape[:axis], *lengths, *shape[axis + 1 :]))

    def unfold(self, first, last):
        shape = self.offsets.shape
        return View(self.base, self.offsets.reshape(*shape[:first], -1, *shape[last + 1 :]))

    def load(self, origin, shape, other=0):
        return load(*self._block(origin, shape), other)

    def store(self, origin, value):
        pointer, mask = self._block(origin, value.shape)
        store(pointer, value, mask)

    def _block(self, origin, shape):
        part = self
        for axis, (start, extent) in enumerate(zip(origin, shape, strict=True)):
            part = part.take(axis, start + np.arange(extent))
        mask = part.offsets != self.HOLE
        return self.base + part.offsets * mask, mask


def cumsum(x, axis, reverse):
    return np.flip(np.cumsum(np.flip(x, axis), axis), axis) if reverse else np.cumsum(x, axis)


def total(x, axis=None):
    """Integers wrap at their own width, or at 32 bits if they are narrower."""
    return np.sum(x, axis, x.dtype if x.itemsize >= 4 else np.int32)


def associative_scan(tiles, axis, combine, reverse):
    order = -1 if reverse else 1
    steps = zip(*(np.moveaxis(x, axis, 0)[::order] for x in tiles), strict=True)
    totals = itertools.accumulate(steps, lambda x, y: combine(*x, *y))
    return [np.stack(x[::order], axis) for x in zip(*totals, strict=True)]


def dot(a, b, acc=0, input_precision=None):
    return (a.astype(np.float64) @ b.astype(np.float64) + acc).astype(
        np.int32 if a.dtype == np.int8 else np.float64
    )


def loop(*bounds, **advice):
    counter = np.result_type(np.int32, *bounds).type
    return map(counter, range(*map(int, bounds))[:MAX_TRIPS])


FUNCTIONS = {
    "abs": np.abs,
    "exp2": np.exp2,
    "arange": lambda start, end: np.arange(start, end, dtype=np.int32),
    "argmax": lambda x, axis: np.argmax(x, axis).astype(np.int32),
    "associative_scan": associative_scan,
    "atomic_add": atomic(np.add),
    "atomic_max": atomic(np.maximum),
    "atomic_xchg": exchange,
    "atomic_xor": atomic(np.bitwise_xor),
    "broadcast_to": np.broadcast_to,
    "cast": cast,
    "cat": lambda a, b, dim: np.concatenate((a, b), dim),
    "cumsum": cumsum,
    "dot": dot,
    "exp": np.exp,
    "flip": np.flip,
    "full": lambda shape, value, dtype: np.full(shape, value, dtype)[()],
    "gather": np.take_along_axis,
    "histogram": lambda x, n: (x.reshape(-1, 1) == np.arange(n)).sum(0, dtype=np.int32),
    "join": lambda a, b: np.stack(np.broadcast_arrays(a, b), -1),
    "load": load,
    "make_tensor_descriptor": Descriptor,
    "make_view": View.make,
    "max": np.max,
    "maximum": np.maximum,
    "min": np.min,
    "minimum": np.minimum,
    "permute": np.transpose,
    "range": loop,
    "reduce": lambda x, axis, combine: functools.reduce(combine, np.moveaxis(x, axis, 0)),
    "reshape": np.reshape,
    "sort": np.sort,
    "split": lambda x: (x[..., 0], x[..., 1]),
    "store": store,
    "sum": total,
    "where": np.where,
    **dict.fromkeys(("assume", "max_constancy", "max_contiguous", "multiple_of"), lambda x, n=1: x),
    "xor_sum": np.bitwise_xor.reduce,
    **{name: numpy_type(name) for name in (*INPUT_TYPES, "int1")},
}


class _AsInC(ast.NodeTransformer):
    """Division truncates, `x += y` makes a new value, and a `while` cannot go on for ever."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        name = {ast.FloorDiv: "quotient", ast.Mod: "remainder"}.get(type(node.op))
        return ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], []) if name else node

    def visit_While(self, node):
        self.generic_visit(node)
        node.test = ast.Call(ast.Name("goes_on", ast.Load()), [node.test], [])
        return node

    def visit_AugAssign(self, node):
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        return ast.Assign([node.target], self.visit(value))


@functools.lru_cache(maxsize=1)
def _compile(source):
    return compile(ast.fix_missing_locations(_AsInC().visit(ast.parse(source))), "<oracle>", "exec")


def expected_outputs(program, launch):
    tl = types.SimpleNamespace(**FUNCTIONS, num_programs=lambda axis: np.int32(launch.grid[axis]))
    patience = iter(range(100 * MAX_TRIPS))
    scope = {
        **COMBINERS,
        "tl": tl,
        "MIDDLE": MIDDLE,
        "FAR_STRIDE": np.int64(FAR_STRIDE),  # In the kernel it is an int32, and must not wrap.
        "NEAR": np.int64(NEAR),
        "Swizzle": lambda *numbers: None,
        "range": loop,
        "goes_on": lambda test: next(patience) >= 0 and test,
        "quotient": lambda x, y: (x - np.fmod(x, y)) // (y + (y == 0)),
        "remainder": np.fmod,
    }
    exec(_compile(program.source), scope)
    outputs, arrays = make_outputs(
        program, launch, lambda size, name: np.full(size, UNWRITTEN, numpy_type(name))
    )
    pointers = [Pointer(x[launch.shift :]) for x in (*inputs().values(), *arrays)]
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        for place in np.ndindex(launch.grid):
            tl.program_id = lambda axis, place=place: np.int32(place[axis])
            scope["kernel"](*pointers, *map(np.int32, launch.scalars))
    return outputs
