"""Run-time branches and loops.

`return`, `break` and `continue` clear flags, which are variables like any other, and whatever
follows runs under the test of a flag. So the IR never has a jump.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from tegula._frontend.constants import is_same
from tegula._frontend.merging import ANYTHING, Join, Mismatch, Unusable, at_run_time, emit_yield
from tegula.errors import CompilationError
from tegula.language import _loops
from tegula.language._arithmetic import where
from tegula.language._builder import braces, builder
from tegula.language._casts import common_type, to, zeros_of
from tegula.language._shapes import item
from tegula.language._tensor import (
    Composite,
    as_int,
    as_tensor,
    block_argument,
    declare,
    describe,
    handles,
    ir_types,
    map_tensors,
    parts,
    refuse_pointers,
    tensor,
    tensors_in,
)
from tegula.language._types import int1, int32, int64, uint64

Variables = dict[str, Any]
Body = Callable[[Variables], Variables]

# The hidden variables. A flag is a bool where it is known while compiling, and a scalar elsewhere.
IN_FUNCTION = "<not returned>"
IN_LOOP = "<loop not left>"
IN_ITERATION = "<iteration not left>"
RESULT = "<result>"
FLAGS = (IN_FUNCTION, IN_LOOP, IN_ITERATION)


def as_condition(value: Any) -> tensor:
    x = as_tensor(value)
    if x.numel != 1:
        raise CompilationError(
            f"a condition is one value, got {describe(x)}",
            help="choose per element with tl.where, or reduce the tile first",
        )
    return to(item(x), int1)


def _record(run: Callable[[], Any]) -> tuple[list[str], Any]:
    """The operations that `run` appends, and its result."""
    lines: list[str] = []
    with builder().region(lines):
        result = run()
    return lines, result


def emit_if(
    condition: tensor,
    first: Callable[[], Any],
    second: Callable[[], Any],
    merge: Callable[[Join, Any, Any], Any] = Join.merge,
) -> Any:
    """Emit both branches, and return the merger of their results."""
    (then_lines, a), (else_lines, b) = _record(first), _record(second)
    join = Join()
    merged = merge(join, a, b)
    for side, lines in enumerate((then_lines, else_lines)):
        with builder().region(lines):
            emit_yield(join.yielded(side))
    text = f"scf.if {condition.handle} -> ({ir_types(join.results)}) {braces(then_lines)}"
    if join.results or len(else_lines) > 1:
        text += f" else {braces(else_lines)}"
    builder().define([result.handle for result in join.results], text)
    return merged


def _visible(variables: Variables, name: str) -> Any:
    """The value that a branch leaves for `name`."""
    if name == RESULT:
        return variables.get(name, ANYTHING)
    if name not in FLAGS and variables[IN_FUNCTION] is False:
        return ANYTHING
    if name in variables:
        return variables[name]
    if variables.get(IN_ITERATION) is False:
        return ANYTHING
    return Unusable(
        f"`{name}` is set in only one branch of a run-time `if`",
        help="give it a value before the `if`",
    )


def _merge_variable(join: Join, name: str, a: Any, b: Any) -> Any:
    for value in (a, b):
        if isinstance(value, Unusable):
            return value
    try:
        return join.merge(a, b)
    except Mismatch as mismatch:
        subject = "the function's result" if name == RESULT else f"`{name}`"
        unusable = Unusable(
            f"{subject} is {mismatch.first} after one branch of a run-time `if`, "
            f"and {mismatch.second} after the other",
            help="give it one type and shape, with `.to(...)`, tl.full or tl.broadcast_to",
        )
        if name == RESULT:
            raise unusable.error() from None
        return unusable


def branch(before: Variables, condition: tensor, first: Body, second: Body) -> Variables:
    """Emit an `if` statement, and return the variables after it."""

    def merge(join: Join, a: Variables, b: Variables) -> Variables:
        after = {}
        for name in a | b:
            sides = _visible(a, name), _visible(b, name)
            if name in before and all(x is ANYTHING or x is before[name] for x in sides):
                after[name] = before[name]
            elif sides[0] is not ANYTHING or sides[1] is not ANYTHING:
                after[name] = _merge_variable(join, name, *sides)
        return after

    result: Variables = emit_if(
        condition, lambda: first(dict(before)), lambda: second(dict(before)), merge
    )
    return result


def while_flag_holds(variables: Variables, flag: str, body: Body) -> Variables:
    """Run `body` unless `flag` has been cleared."""
    state = variables[flag]
    if isinstance(state, bool):
        return body(variables) if state else variables

    def run(inside: Variables) -> Variables:
        inside.pop(RESULT, None)
        return body(inside | {name: True for name in FLAGS if name in inside})

    def skip(inside: Variables) -> Variables:
        return inside | {name: False for name in FLAGS[FLAGS.index(flag) :] if name in inside}

    return branch(variables, state, run, skip)


def enter_iteration(variables: Variables) -> Variables:
    return variables | {IN_LOOP: True, IN_ITERATION: True}


def leave_loop(before: Variables, after: Variables) -> Variables:
    """`after`, with the flags of the enclosing loop, which only a `return` has cleared."""
    for name in (IN_LOOP, IN_ITERATION):
        if name in before:
            after[name] = after[IN_FUNCTION]
        else:
            after.pop(name, None)
    return after


class _Iteration(NamedTuple):
    """A loop's body. The other fields have the form of `initial`, a tuple of variables."""

    lines: list[str]
    names: tuple[str, ...]
    initial: tuple[Any, ...]
    arguments: tuple[Any, ...]
    final: tuple[Any, ...]
    outside: Variables  # The variables after the loop, apart from the carried ones.

    def variables(self, carried: tuple[Any, ...]) -> Variables:
        return self.outside | dict(zip(self.names, carried, strict=True))


def _fits(start: Any, end: Any) -> bool:
    """Whether a loop can carry a variable that is `start` before an iteration and `end` after it."""
    if isinstance(start, tensor):
        return isinstance(end, tensor) and start.type is end.type
    if (items := parts(start)) is None:
        return is_same(start, end)
    others = parts(end) or ()
    return type(start) is type(end) and len(items) == len(others) and all(map(_fits, items, others))


def _revise(name: str, start: Any, end: Any) -> Any:
    """What a variable has to be on entry, now that an iteration has shown that `start` will not do."""
    if isinstance(end, Unusable):
        return end
    if _fits(materialised := at_run_time(start), end):
        return materialised
    if isinstance(start, Composite) and type(start) is type(end):
        return Unusable(
            f"`{name}` has other axes, bounds or constants after an iteration than before the loop",
            help="in each iteration, derive it anew from a value that the loop does not change",
        )
    return Unusable(
        f"`{name}` is {describe(start)} before the loop, and {describe(end)} after an iteration",
        help="a loop keeps each variable's type and shape; start it with tl.zeros or tl.full",
    )


def _trace(before: Variables, assigned: Collection[str], body: Body) -> _Iteration:
    """Emit a loop's body. That is repeated only if it changes what kind of value a name has."""
    outside = dict(before)
    while True:
        names = tuple(
            n for n, x in outside.items() if n in assigned and not isinstance(x, Unusable)
        )
        initial = tuple(outside[name] for name in names)
        arguments = map_tensors(block_argument, initial)
        entry = enter_iteration(outside | dict(zip(names, arguments, strict=True)))
        lines, end = _record(lambda: body(entry))  # noqa: B023
        final = tuple(end.get(name, x) for name, x in zip(names, arguments, strict=True))
        misfits = [each for each in zip(names, initial, final, strict=True) if not _fits(*each[1:])]
        if not misfits:
            break
        outside.update({name: _revise(name, start, last) for name, start, last in misfits})

    # In the order of the source, since that of a later loop's values follows from it.
    for name in [n for n in end if n not in outside and n not in (*FLAGS, RESULT)]:
        outside[name] = Unusable(
            f"`{name}` was first set inside a loop, and ended with it",
            help="give it a value before the loop",
        )
    exits = [name for name in (IN_LOOP, IN_FUNCTION, RESULT) if end.get(name, True) is not True]
    left = tuple(end[name] if name == RESULT else as_tensor(end[name]) for name in exits)
    unset = tuple(
        map_tensors(lambda x: zeros_of(x.type), value) if name == RESULT else as_tensor(True)
        for name, value in zip(exits, left, strict=True)
    )
    arguments += map_tensors(block_argument, unset)
    return _Iteration(lines, (*names, *exits), initial + unset, arguments, final + left, outside)


def _bindings(arguments: Any, values: Any) -> str:
    pairs = zip(tensors_in(arguments), tensors_in(values), strict=True)
    return ", ".join(f"{argument.handle} = {value.handle}" for argument, value in pairs)


def _emit_while(iteration: _Iteration, label: str, test: Callable[[Variables], Any]) -> Variables:
    arguments = map_tensors(block_argument, iteration.initial)
    bindings, carried = _bindings(arguments, iteration.initial), tensors_in(arguments)
    variables = iteration.variables(arguments)

    def decide() -> None:
        def holds() -> tensor:
            return as_condition(test(variables))

        goes_on = variables[IN_LOOP] if IN_LOOP in iteration.names else None
        verdict = holds() if goes_on is None else emit_if(goes_on, holds, lambda: False)
        passed = f" {handles(carried)} : {ir_types(carried)}" * bool(carried)
        builder().emit(f"scf.condition({verdict.handle}){passed}")

    head, _ = _record(decide)
    with builder().region(iteration.lines):
        emit_yield(tensors_in(iteration.final))
    results = map_tensors(block_argument, iteration.initial)
    signature = f"({ir_types(carried)}) -> ({ir_types(carried)})"
    regions = f"{braces(head)} do {braces(iteration.lines, label)}"
    names = [result.handle for result in tensors_in(results)]
    builder().define(names, f"scf.while ({bindings}) : {signature} {regions}")
    return iteration.variables(results)


def while_loop(
    before: Variables, assigned: Collection[str], test: Callable[[Variables], Any], body: Body
) -> Variables:
    iteration = _trace(before, assigned, body)
    return leave_loop(
        before, _emit_while(iteration, declare(tensors_in(iteration.arguments)), test)
    )


class _Counter(NamedTuple):
    """A count upwards in int32 or int64, and the way from it to the loop's variable."""

    start: tensor
    end: tensor
    step: tensor
    to_variable: Callable[[tensor], tensor]


def _count_upwards(bounds: _loops.range) -> _Counter:
    given = [as_tensor(bound) for bound in (bounds.start, bounds.end, bounds.step)]
    refuse_pointers("take a range's bound from", *given)
    for bound in given:
        if bound.numel != 1 or not bound.dtype.is_int():
            raise CompilationError(
                f"a range's bounds are scalar integers, got {describe(bound)}",
                help="use `//` or tl.cdiv rather than `/`, or convert with `.to(tl.int32)`",
            )
    if given[2]._literal == 0:
        raise CompilationError("a range's step cannot be zero")
    element = common_type(common_type(given[0].dtype, given[1].dtype), given[2].dtype)
    wide = int32 if element is int32 or element.int_bitwidth < 32 else int64
    start, end, step = (to(item(bound), wide) for bound in given)
    if given[2]._is_positive:
        return _Counter(start, end, step, lambda count: to(count, element))

    # Count the iterations, in 64 bits: there may be more than the bounds' own type holds.
    first, last, pace = (to(bound, int64) for bound in (start, end, step))
    if step._literal is None:
        descends = step < 0
        low, high = where(descends, last, first), where(descends, first, last)
        stride, has_iterations = where(descends, -pace, pace), (low < high) & (step != 0)
    else:
        low, high, stride, has_iterations = last, first, to(-step._literal, int64), end < start
    distance = high - low - 1
    if wide is int64:
        distance, stride = to(distance, uint64), to(stride, uint64)
    iterations = where(has_iterations, to(distance // stride, int64) + 1, 0)
    return _Counter(
        to(0, int64), iterations, to(1, int64), lambda n: to(start + to(n, wide) * step, element)
    )


def _loop_attributes(bounds: _loops.range) -> str:
    given = {"num_stages": bounds.num_stages, "unroll": bounds.loop_unroll_factor}
    entries = [
        f"tile.{name} = {max(as_int(value, name), 1)} : i32"
        for name, value in given.items()
        if value is not None
    ]
    return f" {{{', '.join(entries)}}}" if entries else ""


def for_loop(
    before: Variables, assigned: Collection[str], name: str, bounds: _loops.range, body: Body
) -> Variables:
    counter = _count_upwards(bounds)
    count = block_argument(counter.start)
    count_handle = count.handle
    ended = Unusable(
        f"`{name}` was the variable of a loop that has ended",
        help="copy it to a variable that is set before the loop",
    )
    iteration = _trace(
        before | {name: ended},
        assigned,
        lambda variables: body(variables | {name: counter.to_variable(count)}),
    )
    if IN_LOOP in iteration.names:
        return leave_loop(before, _emit_counted_while(iteration, counter, count))

    with builder().region(iteration.lines):
        emit_yield(tensors_in(iteration.final))
    results = map_tensors(block_argument, iteration.initial)
    text = f"scf.for {count_handle} = {counter.start.handle} to {counter.end.handle}"
    text += f" step {counter.step.handle}"
    if carried := tensors_in(results):
        text += f" iter_args({_bindings(iteration.arguments, iteration.initial)}) -> ({ir_types(carried)})"
    text += f" : {count.type._ir} {braces(iteration.lines)}{_loop_attributes(bounds)}"
    builder().define([result.handle for result in carried], text)
    return iteration.variables(results)


def _emit_counted_while(iteration: _Iteration, counter: _Counter, count: tensor) -> Variables:
    """A `for` loop that may be left early."""
    name = "<count>"
    with builder().region(iteration.lines):
        following = count + counter.step
        # A counter that wraps has passed the end.
        final = tuple(
            value & (following > count) if each == IN_LOOP else value
            for each, value in zip(iteration.names, iteration.final, strict=True)
        )
    iteration = iteration._replace(
        names=(*iteration.names, name),
        initial=(*iteration.initial, counter.start),
        arguments=(*iteration.arguments, count),
        final=(*final, following),
    )
    after = _emit_while(
        iteration, declare(tensors_in(iteration.arguments)), lambda v: v[name] < counter.end
    )
    del after[name]
    return after
