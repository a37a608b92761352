"""Writes well-typed kernels whose results are exact, and the same in any order of evaluation."""

import contextlib
import math
import random
from typing import NamedTuple

import numpy as np

from random_kernels.program import (
    FAR_ROWS,
    INPUT_TYPES,
    INTEGERS,
    LARGEST_INPUT_FLOAT,
    OUTPUT_TYPES,
    PARAMETERS,
    SCALARS,
    Launch,
    Program,
)

# Up to here each float type holds every whole number.
EXACT = {"float8e4nv": 16, "float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": 2**40}
MAX_ELEMENTS = 4096
MAX_OUTPUT = 2**18
MAX_DEPTH = 2
# The ways in which tiles reach their products, as TEGULA_PLAN asks for them.
TRANSFERS = (
    "stages=0",
    "mbarriers=0 producer=0",
    "mbarriers=1 producer=0",
    "mbarriers=1 producer=0",
    "producer=1 handover=0 persistent=0",
    "producer=1 handover=1 persistent=0",
    "producer=1 handover=0 persistent=1",
    "producer=1 handover=1 persistent=1",
)


class Value(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]
    bound: int = 0  # On the magnitude of a float.

    def __format__(self, _):
        return self.name


def broadcast(*shapes):
    """The common shape, if there is one and it is not too large."""
    with contextlib.suppress(ValueError):
        shape = np.broadcast_shapes(*shapes)
        return shape if math.prod(shape) <= MAX_ELEMENTS else None
    return None


def on_axis(text, axis, rank):
    key = ", ".join(":" if i == axis else "None" for i in range(rank))
    return f"({text})[{key}]" if rank > 1 else f"({text})"


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


class Statements:
    """Writes a kernel statement by statement. `product_loop` comes from the subclass."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.advice = random.Random(f"advice {seed}")  # For rare variations of the same kernel.
        self.pick = lambda *choices: rng.choice(choices)
        self.chance = lambda p: rng.random() < p
        self.programs = self.pick(1, 2, 3, 3, 6)
        self.has_odd_extents = self.chance(0.3)
        self.is_large = self.chance(0.2)  # Whether it may touch a large array.
        # By extent, the leading part that most masks keep, as if the tile were padded by hand.
        self.live = {
            n: self.pick(n * 3 // 4, n * 3 // 4, n * 5 // 8, n // 2, n - 1, n // 2 + 1, n * 3 // 8)
            for n in (8, 16, 32, 64, 128, 256)
            if self.chance(0.7)
        }
        self.live = self.live if self.chance(0.25) else {}
        rows = " + tl.program_id(1) * tl.num_programs(0)" * (self.programs == 6)
        self.lines = [f"    pid = tl.program_id(0){rows}"]
        self.values, self.counters = [], ["pid"]
        self.depth = self.loops = self.names = 0
        self.written = dict.fromkeys(OUTPUT_TYPES, 0)

    def finish(self, warps):
        source = f"def kernel({', '.join(PARAMETERS)}):\n" + "\n".join(self.lines)
        stages, sizes = self.pick(1, 2, 3, 3, 3, 4), tuple(n + 32 for n in self.written.values())
        is_child = self.advice.random() < 0.04
        return Program(source, self.launches(), warps, stages, sizes, is_child, *self.insist())

    def insist(self):
        """What to demand of the planner, and what to leave out."""
        draw = self.advice
        entries = [draw.choice(TRANSFERS)]
        if entries[0] != "stages=0":
            entries += [f"stages={draw.randint(1, 5)}"] * (draw.random() < 0.5)
            entries += [f"resident={draw.randint(1, 3)}"] * (draw.random() < 0.3)
        plan = " ".join(entries) if draw.random() < 0.7 else ""
        # A small kernel that is ganged has one warp, and would try no exchange between warps.
        return plan, "gang" * (draw.random() < 0.5)

    def launches(self):
        """One that mostly suits the fast paths, and others that differ from it a little."""
        grid = (3, 2) if self.programs == 6 else (self.programs, 1)
        scalars = [self.pick(16, 32, 48, 64, 128, 128) for _ in SCALARS]
        launches = []
        for changes in (self.pick(0, 0, 1, 2), 1, 1):
            for _ in range(changes):
                odd = self.pick(1, 8, 40, 80, -16, -32, -5, self.rng.randint(2, 130))
                scalars[self.rng.randrange(len(scalars))] = odd
            overlap = self.pick(None, None, 0, 1, 4, 16)
            launches.append(Launch(grid, tuple(scalars), self.pick(*[0] * 9, 1, 4), overlap))
            grid = (self.rng.randint(1, grid[0]), grid[1]) if self.chance(0.2) else grid
        return tuple(launches)

    # Writing

    def line(self, text):
        self.lines.append("    " * (self.depth + 1) + text)

    def let(self, text, prefix="t"):
        self.names += 1
        self.line(f"{prefix}{self.names} = {text}")
        return f"{prefix}{self.names}"

    def define(self, text, type, shape, bound=0, converts=False):
        text = f"tl.cast({text}, tl.{type})" if converts else text
        self.values.append(Value(self.let(text, "v"), type, tuple(shape), bound))
        return self.values[-1]

    @contextlib.contextmanager
    def nested(self, header, counter=None):
        outer = list(self.values), list(self.counters), self.loops
        self.line(header)
        self.depth += 1
        if counter:
            self.counters.append(counter)
            self.loops += 1
        yield
        self.depth -= 1
        self.values, self.counters, self.loops = outer

    def kinds(self):
        """The statements that a block may hold, and their weights."""
        kinds = {
            self.load: 4, self.arithmetic: 6, self.choose: 2, self.convert: 2, self.reshape: 2,
            self.permute: 2, self.add_axis: 2, self.join_or_split: 1, self.slice: 1, self.chain: 1,
            self.reduce: 4, self.scan: 2, self.reorder: 1, self.gather: 1, self.product: 2,
            self.atomic: 1, self.store: 2, self.update_in_place: 1, self.reload: 1, self.count: 2,
            self.load_far: 3 * self.is_large,
        }  # fmt: skip
        if self.depth < MAX_DEPTH:
            kinds |= {self.branch: 1.5, self.loop: 1.5, self.product_loop: 0.3}
        return kinds

    def block(self, length):
        kinds = self.kinds()
        for kind in self.rng.choices(list(kinds), list(kinds.values()), k=length):
            kind()

    # Choosing

    def extent(self):
        if self.has_odd_extents and self.chance(0.4):
            return self.pick(3, 5, 6, 12, 24, 48, 96, 100)
        return self.pick(1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 256)

    def side(self, *extents):
        """One of `extents`, or in a kernel of odd sizes often one that is padded to it."""
        extent = self.pick(*extents)
        if extent >= 16 and self.has_odd_extents and self.chance(0.6):
            return self.pick(*[extent * 3 // 4] * 3, extent * 5 // 8, extent * 7 // 8, extent - 3)
        return extent

    def shape(self):
        while True:
            shape = tuple(self.extent() for _ in range(self.pick(1, 2, 2, 2, 3)))
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def value(self, suits=lambda value: True):
        """Mostly a recent one, so that chains grow long."""
        candidates = [x for x in self.values if suits(x)]
        return self.rng.choice(candidates[-self.pick(1, 3, 99) :]) if candidates else None

    def tile(self):
        return self.value(lambda x: x.shape) or self.load()

    def axis(self, x):
        return self.rng.randrange(len(x.shape))

    def partner(self, x):
        """A value of the type of `x` that broadcasts with it."""
        y = self.value(lambda y: y is not x and broadcast(x.shape, y.shape) is not None)
        return self.as_type(y if y and self.chance(0.7) else self.load(x.shape), x.type)

    def as_type(self, x, type, limit=None):
        limit = limit or EXACT.get(type, 100)
        if x.type == type and x.bound <= limit:
            return x
        if x.type in EXACT and x.bound <= limit and type != "uint32":
            return self.define(x.name, type, x.shape, x.bound * (type in EXACT), converts=True)
        whole = f"tl.cast({x}, tl.int64)" if x.type in EXACT or x.type == "int1" else x.name
        if type in EXACT:
            return self.define(f"{whole} % 4", type, x.shape, 3, converts=True)
        return self.define(whole, type, x.shape, converts=True)

    def as_number(self, x):
        return x if x.type in OUTPUT_TYPES else self.as_type(x, "int32")

    def steering(self, x):
        """Data for an address or a branch. Beside a large array, it wraps only if it says so."""
        says_so = self.is_large and x.type == "int32"
        return f"tl.cast(tl.cast({x}, tl.uint32), tl.int32)" if says_so else x.name

    def start(self):
        """A scalar of at most a few hundred, often a multiple of a power of two."""
        counter, argument = self.rng.choice(self.counters), self.rng.choice(SCALARS)
        choices = ["0", "0", f"{counter} * {self.pick(1, 8, 16, 32)}", argument, f"-{argument}"]
        choices.append(str(self.pick(-64, -16, -3, 1, 4, 32)))
        if x := self.value(lambda x: not x.shape and x.type == "int32"):
            choices.append(f"{self.steering(x)} % 8 * {self.pick(1, 16)}")
        return self.rng.choice(choices)

    def index(self, extent, axis, rank):
        plain = f"{self.start()} + tl.arange(0, {extent})"
        divisor = self.pick(2, 7, 8, 16, 32, self.rng.choice(SCALARS))
        text = self.pick(
            *[plain] * 10,
            f"({plain}) % {divisor}",
            f"({plain}) // {divisor}",
            f"{self.start()} - tl.arange(0, {extent})",
            f"tl.minimum({plain}, {self.rng.choice(SCALARS)})",
            f"tl.where({plain} < {self.rng.choice(SCALARS)}, {plain}, {self.start()})",
            f"({plain}) >> {self.pick(1, 3)}",
            f"tl.cast(tl.cast({plain}, tl.int8), tl.int32)",
            f"({plain}) {self.pick('^', '&', '|')} {self.pick(1, 4, 15, 48)}",
        )
        if self.advice.random() < 0.05:  # Runs of equal elements, broken where a byte wraps.
            narrow = f"tl.cast({plain} + {self.advice.choice((64, 96, 120))}, tl.int8)"
            text = f"tl.cast({narrow}, tl.int32) >> {self.advice.choice((1, 2, 3))}"
        if self.chance(0.05):  # Wrapping there and back changes nothing.
            text = f"({text}) + a * 0x7F000000 - a * 0x7F00 * 0x10000"
        if self.chance(0.1):
            text = f"tl.cast({text}, tl.int64)"
        return self.let(on_axis(text, axis, rank), "i")

    def mask(self, indices):
        tests = []
        for index in indices:
            if self.chance(0.5):
                limit = self.pick(*SCALARS, self.rng.randint(0, 64))
                op = self.pick("<", "<", "<", "<", "<=", ">=", ">", "!=")
                if self.advice.random() < 0.05:  # An unsigned index wraps at zero.
                    index = f"(tl.cast({index} - 16, tl.uint32) >> {self.advice.choice((1, 3))})"
                    limit = f"tl.cast({limit}, tl.uint32)"
                tests.append(self.pick(*[f"({index} {op} {limit})"] * 4, f"({limit} {op} {index})"))
        if self.chance(0.1):
            tests.append(f"({self.rng.choice(self.counters)} != 1)")
        return f" {self.pick(*'&&&&&|')} ".join(tests)

    def live_tests(self, shape):
        return [
            f"({on_axis(f'tl.arange(0, {n})', axis, len(shape))} < {self.live[n]})"
            for axis, n in enumerate(shape)
            if n in self.live and self.chance(0.9)
        ]

    def within_live_part(self, mask, shape):
        return " & ".join([f"({mask})"] * bool(mask) + self.live_tests(shape))

    def access_options(self, indices, shape):
        mask = self.within_live_part(self.mask(indices), shape)
        return f", mask={mask}{self.pick('', ', other=0', ', other=2')}" if mask else ""

    def swizzle(self, shape):
        """Now and then, the option that pins a load's layout in shared memory."""
        room, rng = math.prod(shape).bit_length() - 1, self.advice
        if room < 2 or math.prod(shape) != 1 << room or rng.random() > 0.05:
            return ""
        bits = rng.randint(0, min(3, room // 2))
        shift = rng.randint(bits, min(room - bits, 5))
        base = rng.randint(0, min(room - bits - shift, 4))
        return f", swizzle=Swizzle({bits}, {base}, {rng.choice([shift, shift, -shift])})"

    # Memory

    def load(self, shape=None, type=None):
        shape = self.shape() if shape is None else shape
        type = type or self.rng.choice(INPUT_TYPES)
        indices = [self.index(extent, axis, len(shape)) for axis, extent in enumerate(shape)]
        dense = self.pick(len(shape) - 1, len(shape) - 1, 0, None)
        terms = [
            index if axis == dense else f"{index} * {self.pick(*SCALARS, 2, 33, 64, 128)}"
            for axis, index in enumerate(indices)
        ]
        x = self.value(lambda x: x.type in INTEGERS and broadcast(x.shape, shape) == shape)
        if x and self.chance(0.25):
            terms.append(f"tl.cast({self.steering(x)} % 64, tl.int32) * {self.pick(1, 16)}")
        offsets = " + ".join(terms or [self.start()])
        pointer = f"in_{type} + MIDDLE + {self.pick(offsets, f'({offsets})')}"
        text = f"tl.load({pointer}{self.access_options(indices, shape)}{self.swizzle(shape)})"
        return self.define(text, type, shape, LARGEST_INPUT_FLOAT * (type in EXACT))

    def nudge(self, at):
        """Moves the offsets `at` a little, in a branch or a loop."""
        trips, counter = self.pick("pid", "c % 3"), self.let("pid * 0", "k")
        far = f"(pid + {self.pick(10, 16)}) * FAR_STRIDE"
        header, line = self.pick(
            (f"if {self.condition()}:", f"{at} += 5"),
            (f"for _ in range({trips}):", f"{at} = tl.maximum({at} - 3, 0)"),
            (f"while {counter} < {trips}:", f"{at}, {counter} = {at} + {counter}, {counter} + 1"),
            (f"for end in range({far} - 2, {far} + {trips}):", f"{at} = tl.minimum({at}, end)"),
        )
        with self.nested(header):
            self.line(line)

    def load_far(self):
        """Offsets that are written in 32 bits and need more, rearranged before they are used."""
        height, width = self.pick(1, 2, 4, 6, 8), self.pick(4, 16, 48, 64, 256)
        first = self.pick(f"pid + {self.pick(0, 6)}", "c % 4 + 8", FAR_ROWS - height)
        rows = f"{first} + tl.arange(0, {height})"
        if self.chance(0.3):
            rows = f"(tl.cast({self.index(height, 0, 1)}, tl.int32) & 15) + 4"
        columns = f"tl.arange(0, {width}) + {self.pick(0, 3, 'pid * 16')}"
        at = self.let(f"({rows})[:, None] * FAR_STRIDE + ({columns})", "i")
        if self.chance(0.15):
            at = self.let(f"tl.where({at} % 3 == 0, {at} // 4 * 4, {at})", "i")
        if self.chance(0.3):
            forms = "{} ^ 1", "{} | 2", "{} & -4", "tl.abs(-{})", "({} << 1) >> 1", "~(-{} - 1)"
            at = self.let(
                self.pick(*forms, "tl.sort({}, 1)", "tl.max({0}) - {0} % 9").format(at), "i"
            )
        if self.chance(0.5):
            self.nudge(at)
        text, shape = self.pick(
            *[(at, (height, width))] * 4,
            (f"tl.permute({at}, (1, 0))", (width, height)),
            (f"tl.reshape({at}, ({height * width},))", (height * width,)),
            (f"tl.flip({at}, {self.pick(0, 1)})", (height, width)),
            (f"{at}[:, 1::2]", (height, width // 2)),
            (f"{at}[-1]", (width,)),
            (f"tl.cat({at} + 512, {at}, dim=1)", (height, 2 * width)),
        )
        at = self.let(text, "i")
        mask = self.pick("", f", mask={at} < (pid + {self.pick(1, 12, 16)}) * FAR_STRIDE + c")
        self.define(f"tl.load(far + {at}{mask})", "int8", shape)

    def own_cells(self, x):
        """Pointers to output that only this program touches, and a mask for them."""
        rank, gap = len(x.shape), self.pick(0, 0, 0, 1, 16)
        order = self.rng.sample(range(rank), rank) if self.chance(0.3) else range(rank)[::-1]
        indices, terms, stride = [], [], 1
        for axis in order:
            indices.append(on_axis(f"tl.arange(0, {x.shape[axis]})", axis, rank))
            terms.append(f"{indices[-1]} * {stride}")
            stride, gap = stride * x.shape[axis] + gap, 0
        size = -(-stride // 16) * 16
        if (start := self.reserve(x.type, size * self.programs)) is None:
            return None
        pointer = " + ".join([f"out_{x.type} + {start} + pid * {size}", *terms])
        return pointer, self.within_live_part(self.mask(indices) * self.chance(0.3), x.shape)

    def reserve(self, type, count):
        """Where `count` fresh elements of output start, if there is room."""
        start = self.written[type]
        if start + count + 32 > MAX_OUTPUT:
            return None
        self.written[type] += -(-count // 16) * 16 + 16
        return start + self.pick(0, 0, 0, 0, 1, 4)

    def update_in_place(self):
        x = self.as_type(self.value(), self.pick("int8", "int32", "int64"))
        if cells := self.own_cells(x):
            pointer = self.let(cells[0], "p")
            old = self.define(f"tl.load({pointer})", x.type, x.shape)
            self.line(f"tl.store({pointer}, {self.pick(x, f'{old} + {x}')})")

    def reload(self):
        """Passes a tile through memory."""
        x = self.as_number(self.tile())
        if cells := self.own_cells(x):
            pointer = self.let(cells[0], "p")
            self.line(f"tl.store({pointer}, {x})")
            self.moved(x, f"tl.load({pointer})", x.shape)

    def count(self):
        """An index as a value, which the compiler can reason about and recompute."""
        rank = self.pick(1, 2)
        axis, extent = self.rng.randrange(rank), self.extent()
        shape = replaced((1,) * rank, axis, extent)
        self.define(self.index(extent, axis, rank), "int32", shape, converts=True)

    def atomic(self):
        x = self.as_type(self.value(), self.pick("int32", "int64", "uint32"))
        op = self.pick("atomic_add", "atomic_max")
        if self.chance(0.5):
            if cells := self.own_cells(x):
                self.define(f"tl.{op}({cells[0]}, {x})", x.type, x.shape)
        elif (start := self.reserve(x.type, 16)) is not None:
            self.line(f"tl.{op}(out_{x.type} + {start} + ({self.steering(x)} >> 3 & 15), {x})")

    # Elements

    def arithmetic(self):
        x = self.as_number(self.value())
        if x.type in INTEGERS and self.chance(0.3):
            op, number = self.pick("//", "%", "<<", ">>", "*", "&"), self.pick(1, 2, 3, 4, 7)
            self.define(f"{x} {op} {number}", x.type, x.shape)
            return
        y = self.partner(x)
        bounds = {"+": x.bound + y.bound, "-": x.bound + y.bound, "*": x.bound * y.bound}
        choices = [(f"{x} {op} {y}", n) for op, n in bounds.items() if n <= EXACT.get(x.type, 0)]
        choices.append(
            (f"tl.{self.pick('maximum', 'minimum')}({x}, tl.abs({y}))", max(x.bound, y.bound))
        )
        if x.type in INTEGERS:
            choices.append((f"{x} {self.pick('^', '|', '&')} {y}", 0))
            divisor, op = f"({y} & 3)", self.pick("//", "%")
            choices.append((f"tl.where({divisor} != 0, {x} {op} {divisor}, {x})", 0))
        text, bound = self.rng.choice(choices)
        self.define(text, x.type, broadcast(x.shape, y.shape), bound, converts="tl." in text)

    def choose(self):
        x = self.as_number(self.value())
        y = self.partner(x)
        shape = broadcast(x.shape, y.shape)
        test = self.define(f"{x} {self.pick('<', '>=', '==', '!=')} {y}", "int1", shape)
        test = self.value(lambda c: c.type == "int1" and broadcast(c.shape, shape) == shape)
        if self.chance(0.7):
            self.define(f"tl.where({test}, {y}, {x})", x.type, shape, max(x.bound, y.bound))

    def convert(self):
        self.as_type(self.value(), self.rng.choice(INPUT_TYPES))

    # Shapes

    def moved(self, x, text, shape):
        if 0 < math.prod(shape) <= MAX_ELEMENTS and len(shape) <= 4:
            self.define(text, x.type, shape, x.bound)

    def reshape(self):
        x = self.tile()
        left, shape = math.prod(x.shape), []
        for _ in range(self.pick(0, 1, 1, 2)):
            shape.append(self.rng.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= shape[-1]
        self.moved(x, f"tl.reshape({x}, {(*shape, left)})", (*shape, left))

    def permute(self):
        x = self.tile()
        order = tuple(self.rng.sample(range(len(x.shape)), len(x.shape)))
        self.moved(x, f"tl.permute({x}, {order})", [x.shape[axis] for axis in order])

    def add_axis(self):
        x = self.tile()
        axis = self.rng.randint(0, len(x.shape))
        shape = (*x.shape[:axis], self.pick(1, self.extent()), *x.shape[axis:])
        self.moved(x, f"tl.broadcast_to({x}[{':, ' * axis}None], {shape})", shape)

    def join_or_split(self):
        x = self.tile()
        if x.shape[-1] % 2 == 0 and self.chance(0.5):
            shape = (*x.shape[:-1], x.shape[-1] // 2)
            self.moved(x, f"tl.split(tl.reshape({x}, {(*shape, 2)}))[{self.pick(0, 1)}]", shape)
        else:
            y = self.partner(x)
            x = x._replace(bound=max(x.bound, y.bound))
            self.moved(x, f"tl.join({x}, {y})", (*broadcast(x.shape, y.shape), 2))

    def slice(self):
        x = self.tile()
        axis = self.axis(x)
        extent, head = x.shape[axis], f"{x}[{':, ' * axis}"
        if self.chance(0.3):
            index = self.pick(self.rng.randrange(extent), f"pid % {extent}")
            self.moved(x, f"{head}{index}]", replaced(x.shape, axis))
            return
        start, step = self.pick(0, extent // 2, 1), self.pick(1, 1, 2, 4)
        kept = range(start, self.pick(extent, extent // 2), step)
        self.moved(x, f"{head}{start}:{kept.stop}:{step}]", replaced(x.shape, axis, len(kept)))

    def chain(self):
        x = self.tile()
        axis = self.axis(x)
        extent = self.extent() if self.has_odd_extents else x.shape[axis]
        shape = replaced(x.shape, axis, x.shape[axis] + extent)
        if math.prod(shape) <= MAX_ELEMENTS and len(shape) <= 3:
            y = self.load(replaced(x.shape, axis, extent), None if x.type == "int1" else x.type)
            y = y if x.type != "int1" else self.define(f"{y} > 0", "int1", y.shape)
            self.moved(
                x._replace(bound=max(x.bound, y.bound)), f"tl.cat({x}, {y}, dim={axis})", shape
            )

    # Combining

    def summable(self, x, count):
        x = self.as_number(x)
        return x if x.bound * count <= EXACT.get(x.type, 0) else self.as_type(x, "float32", 1000)

    def reduce(self):
        x = self.tile()
        x, axis = self.summable(x, math.prod(x.shape)), self.axis(x)
        op = self.pick(
            "sum", "sum", "max", "min", "argmax", "xor_sum" if x.type in INTEGERS else "sum"
        )
        if op == "argmax":
            self.define(f"tl.argmax({x}, {axis})", "int32", replaced(x.shape, axis))
            return
        axis = None if self.chance(0.2) else axis
        shape = () if axis is None else replaced(x.shape, axis)
        bound = x.bound * (math.prod(x.shape) // math.prod(shape) if op == "sum" else 1)
        self.define(f"tl.{op}({x}, {axis})", x.type, shape, bound, converts=True)

    def scan(self):
        x = self.tile()
        axis = self.axis(x)
        x = self.summable(x, x.shape[axis])
        text = f"tl.cumsum({x}, {axis}, {self.chance(0.3)})"
        self.define(text, x.type, x.shape, x.bound * x.shape[axis], converts=True)

    def reorder(self):
        x = self.tile()
        axis = self.axis(x)
        sorts = x.shape[axis] <= 32 and math.prod(x.shape) <= 1024 and self.chance(0.5)
        self.moved(x, f"tl.{'sort' if sorts else 'flip'}({x}, {axis})", x.shape)

    def gather(self):
        x = self.tile()
        axis = self.axis(x)
        if self.chance(0.3):
            bins = self.extent()
            self.define(f"tl.histogram({self.as_type(x, 'int32')} % 40, {bins})", "int32", (bins,))
        elif math.prod(shape := replaced(x.shape, axis, self.extent())) <= MAX_ELEMENTS:
            picks = f"{self.load(shape, 'uint32')} % {x.shape[axis]}"
            self.moved(x, f"tl.gather({x}, {picks}, {axis})", shape)

    def product_type(self):
        """The type of a dot's operands, that of its result, and its options."""
        type = self.pick("float16", "float16", "bfloat16", "float32", "float8e4nv", "int8")
        type = "float64" if self.chance(0.04) else type
        options = ', input_precision="ieee"' * (type == "float32" and self.chance(0.2))
        return type, {"int8": "int32", "float64": type}.get(type, "float32"), options

    def product(self):
        type, result, options = self.product_type()
        x = self.value(lambda x: len(x.shape) in (2, 3) and x.shape[-1] <= 128)
        x = self.as_type(x or self.load((self.pick(16, 64), self.pick(16, 32, 64))), type, 8)
        *batch, rows, depth = x.shape
        width = self.side(1, 8, 16, 32, 64)
        if math.prod((*batch, max(rows, depth), width)) > MAX_ELEMENTS:
            return
        shapes = (*batch, depth, width), (*batch, rows, width)
        if self.chance(0.5):
            y = self.load(shapes[0], type)
            text, shape = f"{x}, {y}", shapes[1]
        else:
            y = self.load((*batch, width, rows), type)
            text, shape = f"{y}, {x}", (*batch, width, depth)
        bound = x.bound * y.bound * max(rows, depth)
        if type != "float8e4nv" or bound <= 2**11:  # Its accumulator is narrow.
            self.define(f"tl.dot({text}{options})", result, shape, bound)

    # Control flow

    def condition(self):
        x = self.value(lambda x: not x.shape and x.type in INTEGERS)
        counter = self.rng.choice(self.counters)
        tests = [f"{counter} % 2 == {self.pick(0, 1)}", f"{counter} * 40 > {self.pick(*SCALARS)}"]
        return self.rng.choice(tests + [f"{self.steering(x)} % 3 != 0"] * 2 if x else tests)

    def carried(self):
        return [
            self.as_type(self.value(), self.pick("int32", "int32", "int16", "int64"))
            for _ in range(self.pick(1, 2))
        ]

    def update(self, variables):
        for x in variables:
            y = self.value(lambda y, x=x: broadcast(x.shape, y.shape) == x.shape) or x
            if y is x and self.values[-1].shape:
                total = f"tl.sum({self.as_type(self.values[-1], 'int32')})"
                y = self.define(total, "int32", (), converts=True)
            self.line(f"{x} = {x} * 3 + {self.as_type(y, x.type)}")

    def branch(self):
        variables = self.carried()
        for header in (f"if {self.condition()}:", "else:")[: self.pick(1, 2)]:
            with self.nested(header):
                self.block(self.rng.randint(0, 3))
                self.update(variables)
                if header != "else:" and self.chance(0.5 if self.loops else 0.1):
                    self.line(self.pick("break", "continue", "return") if self.loops else "return")
        self.values += variables

    def loop(self):
        variables = self.carried()
        trips = self.pick(self.rng.randint(0, 5), f"{self.pick(*SCALARS)} % 6", "pid + 1")
        counter = f"k{self.names}_{self.depth}"
        if is_while := self.chance(0.2):
            counter = self.let("pid * 0", "k")
        bounds = self.pick(trips, f"-1, {trips}, 2", f"{trips}, 0, -1", f"{trips}, num_stages=3")
        header = (
            f"while {counter} < {trips}:" if is_while else f"for {counter} in tl.range({bounds}):"
        )
        offset = self.let(self.pick("pid", "0", "-2"), "o")
        with self.nested(header, counter):
            if is_while:
                self.line(f"{counter} += 1")
            self.line(
                f"{offset} = {self.pick(f'{offset} + 1', f'{offset} - 2', f'(3 * {offset} - 5) % 8')}"
            )
            self.counters.append(offset)
            self.block(self.rng.randint(1, 4))
            self.update(variables)
        self.values += variables
