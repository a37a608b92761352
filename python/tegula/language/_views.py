"""Views: maps from the indices of an array to the offsets of its elements.

The same code runs on the host, with integers, and in kernels, where any number may be a tensor.
"""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from tegula.language._builder import builtin
from tegula.language._debug import assume, device_assert
from tegula.language._memory import element_at, load, store
from tegula.language._padding import positions
from tegula.language._tensor import (
    Composite,
    all_of,
    as_axis,
    as_shape,
    as_tensor,
    if_known,
    tensor,
)

_V = TypeVar("_V", bound="View")
Numbers = tuple[Any, ...]


def _known(*values: Any) -> bool:
    return not any(isinstance(value, tensor) for value in values)


def _numbers(values: Any) -> Numbers:
    """A tuple, with its constant scalars as plain numbers."""
    return tuple(map(if_known, values if isinstance(values, tuple) else (values,)))


def _times(a: Any, b: Any) -> Any:
    """A product that emits nothing where a factor is known to be 0 or 1."""
    for factor, other in ((a, b), (b, a)):
        if isinstance(factor, int) and factor in (0, 1):
            return other if factor else 0
    return a * b


def _sum(terms: Iterable[Any]) -> Any:
    kept = [term for term in terms if not (isinstance(term, int) and term == 0)]
    return functools.reduce(operator.add, kept) if kept else 0


def _product(factors: Iterable[Any]) -> Any:
    return functools.reduce(_times, factors, 1)


def _magnitude(x: Any) -> Any:
    return x - 2 * x * (x < 0)


def _packed_strides(lengths: Numbers) -> Numbers:
    return tuple(_product(lengths[axis + 1 :]) for axis in range(len(lengths)))


def _require(holds: Any, problem: str) -> None:
    """Refuse what is known to be wrong."""
    if _known(holds) and not holds:
        raise ValueError(problem)


class _Linear(NamedTuple):
    """`start + sum(steps[i] * index[i])`."""

    start: Any
    steps: Numbers

    def at(self, index: Numbers) -> Any:
        return _sum((self.start, *map(_times, self.steps, index)))

    def substitute(self, axis: int, by: _Linear) -> _Linear:
        """Put a function of any number of new axes in the place of one axis."""
        step = self.steps[axis]
        steps = (*self.steps[:axis], *(_times(step, x) for x in by.steps), *self.steps[axis + 1 :])
        return _Linear(_sum((self.start, _times(step, by.start))), steps)


def _axis_value(axis: int, rank: int) -> _Linear:
    return _Linear(0, tuple(int(i == axis) for i in range(rank)))


class _Bound(NamedTuple):
    """Elements exist only where `0 <= value < limit`."""

    value: _Linear
    limit: Any


class _Unfolded(NamedTuple):
    """A view whose axes from `first` to `last` are read as one, though no stride joins them."""

    view: View
    first: int
    last: int

    def spread(self, merged: Numbers) -> Numbers:
        rest = merged[self.first]
        digits: list[Any] = []
        for length in self.view.lengths[self.last : self.first : -1]:
            rest, digits = rest // length, [rest % length, *digits]
        return (*merged[: self.first], rest, *digits, *merged[self.first + 1 :])

    def merged(self, index: Numbers) -> Numbers:
        run = slice(self.first, self.last + 1)
        one = _Linear(0, _packed_strides(self.view.lengths[run])).at(index[run])
        return (*index[: self.first], one, *index[run.stop :])


class View(Composite):
    """Lengths and strides, counted in elements. Each transform returns a new view."""

    @builtin
    def __init__(self, lengths: Any, strides: Any = None, offset: Any = 0) -> None:
        """Without `strides` the view is packed in row-major order."""
        self.lengths = _numbers(lengths)
        steps = _packed_strides(self.lengths) if strides is None else _numbers(strides)
        _require(len(steps) == self.rank, f"{self.rank} lengths need as many strides, got {steps}")
        for number in filter(_known, (*self.lengths, *steps, offset)):
            if not hasattr(number, "__index__"):
                raise TypeError(
                    f"a view's lengths, strides and offset are integers, got {number!r}"
                )
        for length in filter(_known, self.lengths):
            _require(length >= 0, f"a length cannot be negative, got {length}")
        # The offset, or with `_unfolded` the index into that.
        self._targets: tuple[_Linear, ...] = (_Linear(offset, steps),)
        self._unfolded: _Unfolded | None = None
        self._bounds: tuple[_Bound, ...] = ()
        self._unpadded: View | None = None

    @staticmethod
    @builtin
    def aligned(lengths: Any, alignment: int) -> View:
        """A row-major view whose rows start at multiples of `alignment` elements."""
        *outer, row = _numbers(lengths)
        _require(alignment > 0, f"an alignment is positive, got {alignment}")
        pitch = (row + alignment - 1) // alignment * alignment
        return View((*outer, row), _packed_strides((*outer, pitch)))

    @staticmethod
    def of(array: Any) -> View:
        """The view that a torch tensor or a NumPy array has of its own elements."""
        if hasattr(array, "stride"):
            return View(tuple(array.shape), tuple(array.stride()))
        if not hasattr(array, "strides"):
            raise TypeError(f"View.of takes a tensor or an array, got a {type(array).__name__}")
        _require(
            not any(stride % array.itemsize for stride in array.strides),
            f"strides of {array.strides} bytes are no whole elements of {array.itemsize}",
        )
        return View(array.shape, tuple(stride // array.itemsize for stride in array.strides))

    @property
    def rank(self) -> int:
        return len(self.lengths)

    @property
    def numel(self) -> Any:
        return _product(self.lengths)

    @property
    def strides(self) -> Numbers:
        _require(self._unfolded is None, "the view unfolds axes that no stride joins")
        return self._targets[0].steps

    @property
    def span(self) -> Any:
        """How many elements lie from its lowest to its highest.

        A view that is padded, or that has no strides, answers for the view that it was made from.
        """
        if origin := self._unpadded or (self._unfolded and self._unfolded.view):
            return origin.span
        reach = _sum(
            _times(n - 1, _magnitude(x)) for n, x in zip(self.lengths, self.strides, strict=True)
        )
        return (reach + 1) * (self.numel > 0)

    def _locate(self, index: Numbers) -> tuple[Any, list[tuple[Any, Any]]]:
        """The offset of an index within the lengths, and the (value, limit) that it depends on."""
        targets = tuple(target.at(index) for target in self._targets)
        checks = [(bound.value.at(index), bound.limit) for bound in self._bounds]
        if self._unfolded is None:
            return targets[0], checks
        offset, inner = self._unfolded.view._locate(self._unfolded.spread(targets))
        return offset, checks + inner

    def _resolve(self, index: Any) -> tuple[Any, Any]:
        """The offset of any index, and whether an element is there."""
        index = _numbers(index)
        _require(len(index) == self.rank, f"the view has {self.rank} axes, got the index {index}")
        offset, checks = self._locate(index)
        tests = [(x >= 0) & (x < n) for x, n in (*zip(index, self.lengths, strict=True), *checks)]
        return offset, all_of(tests) if tests else True

    @builtin
    def offset(self, index: Any) -> Any:
        """Where the element at `index` lies."""
        return self._resolve(index)[0]

    @builtin
    def contains(self, index: Any) -> Any:
        """Whether `index` is within the lengths, and outside all padding."""
        return self._resolve(index)[1]

    @builtin
    def index(self, offset: Any) -> Numbers:
        """The index of the element at `offset`, in a view whose axes do not interleave."""
        values: Numbers = (offset,)
        if self._unfolded is not None:
            values = self._unfolded.merged(self._unfolded.view.index(offset))
        shares = [self._invert(*each) for each in zip(self._targets, values, strict=True)]
        index = tuple(map(_sum, zip(*shares, strict=True)))
        found, is_inside = self._resolve(index)
        if isinstance(offset, int):
            _require(is_inside & (found == offset), f"no element lies at the offset {offset}")
        return index

    def _invert(self, target: _Linear, value: Any) -> list[Any]:
        """Take `value` apart like an amount into coins, the largest step first."""
        axes = list(zip(target.steps, self.lengths, strict=True))
        steps = [_times(_magnitude(step), n > 1) for step, n in axes]
        # An axis that runs backwards is counted from its last index.
        lasts = tuple(_times(step < 0, n - 1) for step, n in axes)
        if _known(*steps, *self.lengths):
            reach = 0
            for step, length in sorted(zip(steps, self.lengths, strict=True)):
                _require(step > reach or not step, f"the strides {target.steps} have no inverse")
                reach += step * (length - 1)
        rest, index = value - target.at(lasts), [0] * self.rank
        for _ in steps:
            coin = 0
            for step in steps:
                coin = coin + (step - coin) * ((step > coin) & (step <= rest))
            count = rest // (coin + (coin == 0)) * (coin > 0)
            index = [i + count * (step == coin) for i, step in zip(index, steps, strict=True)]
            rest = rest - count * coin
        return [_magnitude(last - i) for last, i in zip(lasts, index, strict=True)]

    def _transformed(self: _V, lengths: Numbers, change: Any) -> _V:
        view = copy.copy(self)
        view.lengths = lengths
        view._targets = tuple(map(change, self._targets))
        view._bounds = tuple(_Bound(change(value), limit) for value, limit in self._bounds)
        return view

    def _substitute(
        self: _V, axis: int, by: _Linear, lengths: Numbers, bounded: bool = False
    ) -> _V:
        """Replace an axis by new ones. With `bounded`, they may reach past its ends."""
        view = self
        if bounded:
            view = copy.copy(self)
            view._bounds += (_Bound(_axis_value(axis, self.rank), self.lengths[axis]),)
        lengths = (*self.lengths[:axis], *lengths, *self.lengths[axis + 1 :])
        return view._transformed(lengths, lambda linear: linear.substitute(axis, by))

    @builtin
    def select(self: _V, axis: int, index: Any) -> _V:
        """Fix the index along `axis`, which the result lacks."""
        axis = as_axis(axis, self.rank)
        is_inside = (index >= 0) & (index < self.lengths[axis])
        _require(is_inside, f"the index {index} is outside a length of {self.lengths[axis]}")
        return self._substitute(axis, _Linear(index, ()), (), bounded=not _known(is_inside))

    @builtin
    def extract(self: _V, *axes: int) -> _V:
        """Keep `axes`, in that order, and fix the others at index 0."""
        kept = [as_axis(axis, self.rank) for axis in as_shape(axes)]
        view = self.reorder(*kept, *(axis for axis in range(self.rank) if axis not in kept))
        while view.rank > len(kept):
            view = view.select(-1, 0)
        return view

    @builtin
    def slice(self: _V, axis: int, start: Any, stop: Any, step: Any = 1) -> _V:
        """Keep every `step`-th index from `start` up to, not including, `stop`, or None for the end."""
        axis = as_axis(axis, self.rank)
        stop = self.lengths[axis] if stop is None else stop
        _require(step > 0, f"a slice's step is positive, got {step}")
        is_inside = (start >= 0) & (start <= stop) & (stop <= self.lengths[axis])
        _require(is_inside, f"{start} to {stop} is not within a length of {self.lengths[axis]}")
        length = (stop - start + step - 1) // step
        return self._substitute(axis, _Linear(start, (step,)), (length,), not _known(is_inside))

    @builtin
    def fold(self: _V, axis: int, lengths: Any) -> _V:
        """Read one axis as several, in row-major order. `lengths` multiply to its length."""
        axis, lengths = as_axis(axis, self.rank), _numbers(lengths)
        fits = _product(lengths) == self.lengths[axis]
        _require(fits, f"cannot fold a length of {self.lengths[axis]} into {lengths}")
        if not _known(fits):
            device_assert(fits, "the lengths of a fold do not multiply to that of its axis")
            assume(fits)
        return self._substitute(axis, _Linear(0, View(lengths).strides), lengths)

    @builtin
    def unfold(self: _V, first: int, last: int) -> _V:
        """Read the axes from `first` to `last` as one, in row-major order.

        Unless their strides are known to join them, each access divides by their lengths.
        """
        first, last = as_axis(first, self.rank), as_axis(last, self.rank)
        _require(first <= last, f"cannot unfold from axis {first} back to axis {last}")
        run = self.lengths[first : last + 1]
        lengths = (*self.lengths[:first], _product(run), *self.lengths[last + 1 :])

        def is_joined(linear: _Linear) -> bool:
            steps = linear.steps[first : last + 1]
            pairs = zip(steps, map(_times, steps[1:], run[1:]), strict=False)
            return all(a is b or (_known(a, b) and a == b) for a, b in pairs)

        if all(map(is_joined, (*self._targets, *(bound.value for bound in self._bounds)))):
            return self._transformed(
                lengths, lambda x: _Linear(x.start, (*x.steps[:first], *x.steps[last:]))
            )
        view = copy.copy(self)
        view.lengths, view._bounds = lengths, ()
        view._unfolded = _Unfolded(self, first, last)
        view._targets = tuple(_axis_value(axis, view.rank) for axis in range(view.rank))
        return view

    @builtin
    def reorder(self: _V, *axes: int) -> _V:
        """Axis `i` of the result is axis `axes[i]` of this view."""
        order = [as_axis(axis, self.rank) for axis in as_shape(axes)]
        _require(sorted(order) == list(range(self.rank)), f"{order} must name each axis once")

        def permute(items: Sequence[Any]) -> Numbers:
            return tuple(items[axis] for axis in order)

        return self._transformed(
            permute(self.lengths), lambda x: _Linear(x.start, permute(x.steps))
        )

    @builtin
    def pad(self: _V, axis: int, before: Any, after: Any) -> _V:
        """Add indices at both ends of `axis`, at which there are no elements."""
        axis = as_axis(axis, self.rank)
        _require((before >= 0) & (after >= 0), f"cannot pad by {before} and {after}")
        length = _sum((before, self.lengths[axis], after))
        view = self._substitute(axis, _Linear(-before, (1,)), (length,), bounded=True)
        view._unpadded = self._unpadded or self
        return view

    @builtin
    def window(self: _V, axis: int, size: Any, stride: Any = 1, dilation: Any = 1) -> _V:
        """Replace `axis` by the places of a sliding window, and the `size` elements within it."""
        axis = as_axis(axis, self.rank)
        are_positive = (size > 0) & (stride > 0) & (dilation > 0)
        _require(are_positive, "a window's size, stride and dilation are positive")
        reach = (size - 1) * dilation + 1
        room = self.lengths[axis] - reach
        _require(room >= 0, f"a window over {reach} does not fit a length of {self.lengths[axis]}")
        places = (room + stride) // stride
        return self._substitute(axis, _Linear(0, (stride, dilation)), (places, size))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        strides = "" if self._unfolded else f", strides={self.strides}"
        return f"View(lengths={self.lengths}{strides})"


class tensor_view(View):
    """A view of the memory at `base`, which loads and stores tiles within its bounds."""

    base: tensor

    def _access(self, origin: Any, shape: tuple[int, ...]) -> tuple[tensor, Any]:
        origin = _numbers(origin)
        _require(
            len(origin) == len(shape) == self.rank,
            f"the view has {self.rank} axes, got the origin {origin} and a tile of {list(shape)}",
        )
        index = tuple(_sum((start, positions(shape, axis))) for axis, start in enumerate(origin))
        offset, is_inside = self._resolve(index)
        return (self.base + offset).broadcast_to(shape), is_inside

    @builtin
    def load(self, origin: Any, shape: Any, other: Any = None) -> tensor:
        """Read the tile of `shape` at `origin`. Where there is no element, it is `other`, or 0."""
        return load(*self._access(origin, as_shape(shape)), other)

    @builtin
    def store(self, origin: Any, value: Any) -> None:
        """Write a tile at `origin`, except where there is no element."""
        pointer, mask = self._access(origin, as_tensor(value).shape)
        store(pointer, value, mask)


@builtin
def make_view(base: Any, lengths: Any, strides: Any = None) -> tensor_view:
    """View the memory at `base` through lengths and strides, or through a `tegula.layout.View`.

    Without `strides` the elements are packed in row-major order.
    """
    element_at(base)
    view = object.__new__(tensor_view)
    vars(view).update(vars(lengths if isinstance(lengths, View) else View(lengths, strides)))
    view.base = base
    return view
