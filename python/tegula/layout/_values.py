"""Strided layouts, swizzles and their compositions, with the meaning that CuTe gives them."""

from __future__ import annotations

import abc
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from tegula import _native
from tegula.language._constexpr import unwrap
from tegula.layout import _drawing

_OFFSET_BITS = 62
_DRAWN_EXTENT = 64


def _integer(value: Any, role: str, least: int | None = None) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{role} is an integer that is known before the launch, got {value!r}")
    number = operator.index(value)
    if least is not None and number < least:
        raise ValueError(f"{role} is at least {least}, got {number}")
    if number.bit_length() > _OFFSET_BITS:
        raise OverflowError(f"{role} has at most {_OFFSET_BITS} bits, got {number}")
    return number


def _nested(tree: Any, role: str, least: int | None = None) -> Any:
    if isinstance(tree, tuple):
        return tuple(_nested(item, role, least) for item in tree)
    return _integer(tree, role, least)


def _leaves(tree: Any) -> list[int]:
    return [leaf for item in tree for leaf in _leaves(item)] if isinstance(tree, tuple) else [tree]


def _shaped_like(tree: Any, leaves: Iterator[int]) -> Any:
    if isinstance(tree, tuple):
        return tuple(_shaped_like(item, leaves) for item in tree)
    return next(leaves)


def _size(shape: Any) -> int:
    return math.prod(_leaves(shape))


class _Map(abc.ABC):
    """A function from coordinates to offsets, which count elements."""

    def _shared_offsets(self, shape: tuple[int, ...]) -> list[int]:
        """What each bit of a tile's row-major index XORs into its offset: the compiler's form."""
        return _find_shared_offsets(self, shape)

    @abc.abstractmethod
    def __call__(self, *coordinate: Any) -> int: ...

    @abc.abstractmethod
    def size(self) -> int:
        """How many coordinates there are."""

    @abc.abstractmethod
    def cosize(self) -> int:
        """How many elements lie from its lowest offset to its highest."""

    @property
    @abc.abstractmethod
    def _shape(self) -> Any:
        """Of its coordinates. None if they are plain offsets."""

    def bank_conflicts(self, lanes: Iterable[Any], element_bytes: int, vector: int = 1) -> int:
        """The extra passes over the banks of shared memory that one access of a warp takes.

        `lanes` has a coordinate for each lane, which moves `vector` elements from that offset on.
        """
        element_bytes = _integer(element_bytes, "an element's size", 1)
        width = element_bytes * _integer(vector, "a vector's length", 1)
        if width not in (1, 2, 4, 8, 16):
            raise ValueError(f"a lane moves 1, 2, 4, 8 or 16 bytes at a time, not {width}")
        addresses = [_integer(self(lane) * element_bytes, "an address") for lane in lanes]
        for lane, address in enumerate(addresses):
            if address % width:
                raise ValueError(f"lane {lane} cannot move {width} bytes from byte {address} on")
        return _native.count_bank_conflicts(addresses, width)

    def svg(self, element_bytes: int | None = None) -> str:
        """A picture of the offsets, at most 64 by 64, with the first mode down and the rest across.

        With `element_bytes`, colours stand for groups of four banks.
        """
        down, across = self._plane()
        size = element_bytes if element_bytes is None else _integer(element_bytes, "a size", 1)

        def cell(row: int, column: int) -> _drawing.Cell:
            offset = self(row * across + column if self._shape is None else row + column * down)
            colour = _drawing.colour_of_bank(_drawing.find_bank(offset, size)) if size else offset
            return _drawing.Cell(offset, colour)

        return _drawing.draw(range(down)[:_DRAWN_EXTENT], range(across)[:_DRAWN_EXTENT], cell)

    def _plane(self) -> tuple[int, int]:
        """The rows and columns of its picture."""
        if self._shape is None:
            down = 1 << (self.size().bit_length() - 1) // 2
        else:
            down = _size(self._shape[0]) if len(_leaves(self._shape)) > 1 else 1
        return down, self.size() // down

    def _repr_svg_(self) -> str:
        return self.svg()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} does not change; make a new one")


class Layout(_Map):
    """The sum of each coordinate times its stride. Shapes and strides nest alike.

    Without `stride` the layout is packed, and its first mode varies fastest. A number stands for
    the coordinates of any mode, or of all, in that same order.
    """

    shape: Any
    stride: Any

    def __init__(self, shape: Any, stride: Any = None) -> None:
        shape = _nested(unwrap(shape), "an extent", 1)
        if stride is None:
            stride = _shaped_like(shape, itertools.accumulate([1, *_leaves(shape)], operator.mul))
        stride = _nested(unwrap(stride), "a stride")
        if _shaped_like(shape, itertools.repeat(0)) != _shaped_like(stride, itertools.repeat(0)):
            raise ValueError(f"the stride {stride} does not nest as the shape {shape} does")
        vars(self).update(shape=shape, stride=stride)
        _integer(self.cosize(), "a layout's cosize")

    def __call__(self, *coordinate: Any) -> int:
        given = unwrap(coordinate[0] if len(coordinate) == 1 else coordinate)
        return _locate(given, self.shape, self.stride)

    def size(self) -> int:
        return _size(self.shape)

    def cosize(self) -> int:
        modes = zip(_leaves(self.shape), _leaves(self.stride), strict=True)
        return 1 + sum((extent - 1) * abs(stride) for extent, stride in modes)

    @property
    def _shape(self) -> Any:
        return self.shape

    def __repr__(self) -> str:
        return f"Layout({self.shape}, {self.stride})"

    def __str__(self) -> str:
        return f"{self.shape}:{self.stride}".replace(" ", "")


def _locate(coordinate: Any, shape: Any, stride: Any) -> int:
    if not isinstance(coordinate, tuple):
        index, strides = _integer(coordinate, "a coordinate", 0), _leaves(stride)
        if index >= _size(shape):  # The last mode takes the excess.
            _integer((index // _size(shape) + 1) * Layout(shape, stride).cosize(), "an offset")
        return _native.StridedLayout(_leaves(shape), strides)(index)
    if not isinstance(shape, tuple) or len(coordinate) != len(shape):
        raise ValueError(f"the coordinate {coordinate} does not fit the shape {shape}")
    return sum(map(_locate, coordinate, shape, stride))


class Swizzle(_Map):
    """XORs `bits` bits of an offset onto those `shift` places lower, or higher if it is negative.

    The `base` lowest bits stay as they are, so runs of `2 ** base` elements stay together.
    """

    bits: int
    base: int
    shift: int

    def __init__(self, bits: int, base: int, shift: int) -> None:
        vars(self).update(
            bits=_integer(bits, "a swizzle's number of bits", 0),
            base=_integer(base, "a swizzle's base", 0),
            shift=_integer(shift, "a swizzle's shift"),
        )
        if abs(self.shift) < self.bits:
            raise ValueError(
                f"a swizzle cannot shift {self.bits} bits by only {self.shift}: "
                "the bits that it reads would overlap those that it changes"
            )
        if self.bits + self.base + abs(self.shift) > _OFFSET_BITS:
            raise ValueError(f"{self!r} reaches past the {_OFFSET_BITS} bits of an offset")

    def __call__(self, *coordinate: Any) -> int:
        offset = _integer(coordinate[0] if len(coordinate) == 1 else coordinate, "an offset")
        return _native.Swizzle(self.bits, self.base, self.shift)(offset)

    def size(self) -> int:
        """After how many offsets its pattern repeats."""
        return 1 << self.bits + self.base + abs(self.shift)

    def cosize(self) -> int:
        return self.size()

    @property
    def _shape(self) -> Any:
        return None

    def _plane(self) -> tuple[int, int]:
        return 1 << self.bits, self.size() >> self.bits

    def __repr__(self) -> str:
        return f"Swizzle({self.bits}, {self.base}, {self.shift})"


class ComposedLayout(_Map):
    """`outer(offset + inner(coordinate))`, for any two layouts or swizzles."""

    outer: _Map
    offset: int
    inner: _Map

    def __init__(self, outer: _Map, offset: int, inner: _Map) -> None:
        for part in (outer, inner):
            if not isinstance(part, _Map):
                raise TypeError(f"only layouts and swizzles can be composed, got {part!r}")
        vars(self).update(outer=outer, offset=_integer(offset, "an offset"), inner=inner)

    def __call__(self, *coordinate: Any) -> int:
        return self.outer(self.offset + self.inner(*coordinate))

    def size(self) -> int:
        return self.inner.size()

    def cosize(self) -> int:
        """How many elements lie from its lowest offset, or zero, to its highest. It tries each."""
        offsets = {0, *map(self, range(self.size()))}
        return max(offsets) - min(offsets) + 1

    @property
    def _shape(self) -> Any:
        return self.inner._shape

    def _plane(self) -> tuple[int, int]:
        return self.inner._plane()

    def __repr__(self) -> str:
        return f"ComposedLayout({self.outer!r}, {self.offset}, {self.inner!r})"

    def __str__(self) -> str:
        return f"{self.outer} o {self.offset} o {self.inner}"


@functools.lru_cache(maxsize=64)
def _find_shared_offsets(layout: _Map, shape: tuple[int, ...]) -> list[int]:
    size, modes = math.prod(shape), layout._shape
    if modes is None:
        offsets = list(map(layout, range(size)))
    elif tuple(map(_size, modes if isinstance(modes, tuple) else (modes,))) == shape:
        places = itertools.product(*map(range, shape))
        offsets = [layout(place if isinstance(modes, tuple) else place[0]) for place in places]
    else:
        raise ValueError(f"{layout!r} does not have the shape of the tile, {shape}")
    if sorted(offsets) != list(range(size)):
        raise ValueError(f"{layout!r} does not fill the {size} places of the tile once each")
    if any(offsets[i] != offsets[i & -i] ^ offsets[i & i - 1] for i in range(size)):
        raise ValueError(f"{layout!r} adds to offsets, where a tile's layout may only XOR them")
    return [offsets[1 << bit] for bit in range(size.bit_length() - 1)]
