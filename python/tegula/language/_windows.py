"""Block pointers and tensor descriptors. Each access goes through a `tile.window`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from tegula.errors import CompilationError
from tegula.language import _atomics, _memory, _types
from tegula.language._arithmetic import where
from tegula.language._builder import builtin
from tegula.language._casts import bits_of, reinterpret, to
from tegula.language._memory import Window, element_at, padding_value
from tegula.language._tensor import (
    as_axis,
    as_order,
    as_shape,
    as_tensor,
    describe,
    emit_many,
    handles,
    method,
    tensor,
)
from tegula.language._tuples import type_of
from tegula.language._types import block_type, dtype, int1, int32, int64, pointer_type
from tegula.language._unprovided import TritonType, refuse

MAX_DESCRIPTOR_RANK = 5


def _scalars(values: Any, role: str, rank: int, type: dtype) -> tuple[tensor, ...]:
    """One integer per axis."""
    items = [as_tensor(value) for value in (values if isinstance(values, tuple) else (values,))]
    if len(items) != rank or any(item.shape or not item.dtype.is_int() for item in items):
        raise CompilationError(
            f"`{role}` needs {rank} scalar integers, one per axis of the block, got {items}"
        )
    return tuple(to(item, type) for item in items)


class _StridedArray(Window):
    """An array in memory, and the type of the blocks in which it is accessed."""

    _is_aligned = False

    def __init__(
        self, base: Any, shape: Any, strides: Any, block_shape: Any, extent_type: dtype
    ) -> None:
        self.block_type = block_type(element_at(base), as_shape(block_shape))
        self.base = base
        self.shape = _scalars(shape, "shape", len(self.block_shape), extent_type)
        self.strides = _scalars(strides, "strides", len(self.block_shape), int64)

    @property
    def block_shape(self) -> tuple[int, ...]:
        return self.block_type.shape

    def _window(self, origin: Any, checked: Iterable[int]) -> tuple[tensor, tensor | None]:
        """The pointers to the block that starts at `origin`, and which of them are inside."""
        starts, axes = _scalars(origin, "offsets", len(self.shape), int32), list(checked)
        extents = [to(self.shape[axis], int64) for axis in axes]
        types = [block_type(element, self.block_shape) for element in (self.base.dtype, int1)]
        pointer, mask = emit_many(
            f"tile.window {self.base.handle}[{handles(starts)}] strides [{handles(self.strides)}] "
            f"within [{handles(extents)}] along {axes}{' aligned' * self._is_aligned} "
            f": {types[0]._ir}",
            types,
        )
        return pointer, mask if axes else None


class block_pointer(_StridedArray):
    """A block of an array, for `tl.load` and `tl.store`."""

    def __init__(self, base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any) -> None:
        super().__init__(base, shape, strides, block_shape, int64)
        self.offsets = _scalars(offsets, "offsets", len(self.shape), int32)

    @property
    def type(self) -> dtype:
        return pointer_type(self.block_type)

    @property
    def dtype(self) -> dtype:
        return self.base.dtype  # type: ignore[no-any-return]

    def _expand(self, boundary_check: Any) -> tuple[tensor, tensor | None]:
        axes = () if boundary_check is None else as_shape(boundary_check)
        checked = sorted({as_axis(axis, len(self.shape)) for axis in axes})
        return self._window(self.offsets, checked)

    store = _memory.store


@builtin
def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
) -> block_pointer:
    """Point to the block at `offsets` of an array. The strides, not `order`, give its layout."""
    pointer = block_pointer(base, shape, strides, offsets, block_shape)
    as_order(order, len(pointer.shape))
    return pointer


@method
def advance(base: Any, offsets: Any) -> block_pointer:
    """Return a block pointer that is moved by `offsets`. `base` stays as it is."""
    if not isinstance(base, block_pointer):
        raise CompilationError(
            f"tl.advance needs a block pointer, got {describe(base)}",
            help="move plain pointers with `+`",
        )
    steps = _scalars(offsets, "offsets", len(base.shape), int32)
    moved = tuple(map(operator.add, base.offsets, steps))
    return block_pointer(base.base, base.shape, base.strides, moved, base.block_shape)


block_pointer.advance = advance  # type: ignore[attr-defined]


def _descriptor_atomic(atomic: Callable[..., tensor]) -> Callable[..., None]:
    def update(self: tensor_descriptor, offsets: Any, value: Any) -> None:
        pointer, mask = self._block_at(offsets)
        atomic(pointer, value, mask, sem="relaxed")

    update.__name__ = atomic.__name__
    update.__doc__ = f"Apply `tl.{atomic.__name__}` to the block at `offsets`."
    return builtin(update)


class tensor_descriptor_type(TritonType):
    """The type of a descriptor."""

    def __init__(
        self, block_type: block_type, shape_type: Any = None, strides_type: Any = None
    ) -> None:
        self.block_type = block_type
        self.shape_type = shape_type
        self.strides_type = strides_type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tensor_descriptor_type) and vars(self) == vars(other)


def _round_to_tf32(x: tensor) -> tensor:
    """To the nearest even value with 10 bits of mantissa."""
    bits = bits_of(x)
    rounded = reinterpret(bits + 0xFFF + (bits >> 13 & 1) & -0x2000, x.dtype)
    return where(x == x, rounded, x)


class tensor_descriptor(_StridedArray):
    """An array that is read and written in blocks. Accesses stay inside it."""

    _is_aligned = True

    def __init__(
        self,
        base: Any,
        shape: Any,
        strides: Any,
        block_shape: Any,
        padding: Any = "zero",
        rounds_to_tf32: bool = False,
    ) -> None:
        super().__init__(base, shape, strides, block_shape, int32)
        self._rounds_to_tf32 = rounds_to_tf32 and self.dtype.is_fp32()
        if len(self.shape) > MAX_DESCRIPTOR_RANK:
            raise CompilationError(
                f"a descriptor has at most {MAX_DESCRIPTOR_RANK} axes, got {len(self.shape)}",
                help="merge adjacent axes, or load through pointers",
            )
        self.padding = "zero" if padding_value(padding, self.dtype) is None else "nan"

    @property
    def dtype(self) -> _types.dtype:
        return self.block_type.scalar

    @property
    def type(self) -> tensor_descriptor_type:
        return tensor_descriptor_type(self.block_type, type_of(self.shape), type_of(self.strides))

    @property
    def handle(self) -> NoReturn:
        refuse("a descriptor", "handle")

    def _block_at(self, origin: Any) -> tuple[tensor, Any]:
        return self._window(origin, range(len(self.shape)))

    def _rows_at(self, rows: Any, column: Any) -> tuple[tensor, Any]:
        rows = as_tensor(rows)
        if self.block_shape[:-1] != (1,) or len(rows.shape) != 1 or not rows.dtype.is_int():
            raise CompilationError(
                "gather and scatter need blocks of one row and a list of row numbers, "
                f"got blocks of {list(self.block_shape)} and {describe(rows)}"
            )
        pointer, mask = self._window((0, column), [1])
        rows = to(rows, int32)[:, None]
        return pointer + to(rows, int64) * self.strides[0], (rows >= 0) & (
            rows < self.shape[0]
        ) & mask

    def _read(self, access: tuple[tensor, Any]) -> tensor:
        block = _memory.load(*access, padding_option=self.padding)
        return _round_to_tf32(block) if self._rounds_to_tf32 else block

    def _write(self, access: tuple[tensor, Any], value: Any) -> None:
        pointer, mask = access
        _memory.store(pointer, value, mask)

    @builtin
    def load(self, offsets: Any) -> tensor:
        """Read the block at `offsets`. Elements outside the array are the padding."""
        return self._read(self._block_at(offsets))

    @builtin
    def store(self, offsets: Any, value: Any) -> None:
        """Write the block at `offsets`. Elements outside the array are dropped."""
        self._write(self._block_at(offsets), value)

    @builtin
    def gather(self, x_offsets: Any, y_offset: Any) -> tensor:
        """Read the rows `x_offsets`, from the column `y_offset` on."""
        return self._read(self._rows_at(x_offsets, y_offset))

    @builtin
    def scatter(self, value: Any, x_offsets: Any, y_offset: Any) -> None:
        """Write the rows `x_offsets`, from the column `y_offset` on."""
        self._write(self._rows_at(x_offsets, y_offset), value)

    atomic_add = _descriptor_atomic(_atomics.atomic_add)
    atomic_max = _descriptor_atomic(_atomics.atomic_max)
    atomic_min = _descriptor_atomic(_atomics.atomic_min)
    atomic_and = _descriptor_atomic(_atomics.atomic_and)
    atomic_or = _descriptor_atomic(_atomics.atomic_or)
    atomic_xor = _descriptor_atomic(_atomics.atomic_xor)


@builtin
def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> tensor_descriptor:
    """Describe an array. It needs no memory of its own.

    What `base` and the outer strides take from memory must keep them multiples of 16 bytes.
    """
    return tensor_descriptor(base, shape, strides, block_shape, padding_option)


def _as_descriptor(desc: Any) -> tensor_descriptor:
    if not isinstance(desc, tensor_descriptor):
        raise CompilationError(f"expected a tensor descriptor, got {describe(desc)}")
    return desc


@builtin
def load_tensor_descriptor(desc: Any, offsets: Any) -> tensor:
    """The same as `desc.load(offsets)`."""
    return _as_descriptor(desc).load(offsets)


@builtin
def store_tensor_descriptor(desc: Any, offsets: Any, value: Any) -> None:
    """The same as `desc.store(offsets, value)`."""
    _as_descriptor(desc).store(offsets, value)
