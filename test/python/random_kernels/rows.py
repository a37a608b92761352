"""Writes the loops of kernels that memory bounds: passes over rows, in place or not."""

from random_kernels.program import INPUT_TYPES, LARGEST_INPUT_FLOAT, SCALARS
from random_kernels.statements import EXACT, Value, on_axis
from random_kernels.views import Views

ROOM = 2048  # For each program's own row.


class Rows(Views):
    def kinds(self):
        kinds = super().kinds() | {self.unpack: 1.5, self.statistics: 1.5, self.recurrence: 1}
        return kinds | {self.passes: 0.7, self.stream: 0.7} if self.depth < 2 else kinds

    def own_row(self, type):
        if (start := self.reserve(type, ROOM * self.programs)) is not None:
            return self.let(f"out_{type} + {start} + pid * {ROOM} + 192", "p")
        return None

    def passes(self):
        """Several loops over one row, which a single block may hold."""
        type, block = self.pick("int32", "int32", "int16", "int64"), self.side(16, 64, 128, 256)
        if not (own := self.own_row(type)):
            return
        source = self.pick(own, *[f"in_{type} + MIDDLE + pid * {self.pick(*SCALARS)}"] * 2)
        bounds = f"{self.pick(0, 0, 0, 16)}, {(length := self.pick(*SCALARS, block))}, {block}"
        total = self.define(f"tl.full((), 1, tl.{type})", type, ())
        for _ in range(self.pick(2, 2, 3)):
            sums = self.define(f"tl.full(({block},), 0, tl.{type})", type, (block,))
            k = f"k{self.names}"
            with self.nested(f"for {k} in range({bounds}):"):
                at = self.let(f"{k} + tl.arange(0, {block})", "i")
                mask = f"mask={at} < {length}"
                x = self.let(f"tl.load({source} + {at}, {mask}, other={self.pick(0, 0, 0, 2)})")
                self.line(f"{sums} += {x} * {total}")
                if self.chance(0.5):
                    place = self.pick(at, at, f"{at} + 1", f"({at} ^ 5)")
                    self.line(f"tl.store({own} + {place}, {x} * 3 + {total}, {mask})")
            total = self.define(f"tl.{self.pick('sum', 'max')}({sums})", type, (), converts=True)

    def stream(self):
        """A loop of light trips, whose counter may stand for a nest."""
        type, block = self.pick("int32", "int8", "int64"), self.side(1, 4, 16, 32, 64)
        if not (own := self.own_row(type)):
            return
        state = self.define(f"tl.full(({block},), 1, tl.{type})", type, (block,))
        trips = self.pick(f"{self.pick(*SCALARS)} % 23", 12, "pid * 5")
        bounds = self.pick(*[trips] * 3, f"1, {trips}", f"-1, {trips}, 2", f"{trips}, 0, -1")
        divisor = self.let(self.pick(*SCALARS, "a % 3 + 3", "b % 2 - 4"), "o")
        k = f"k{self.names}"
        with self.nested(f"for {k} in range({bounds}):", k):
            place = self.pick(k, k, f"({k} // {divisor} * 7 + {k} % {divisor})")
            line = self.let(f"tl.arange(0, {block})", "i")
            options = self.access_options([line], (block,))
            x = self.let(f"tl.load(in_{type} + MIDDLE + {place} * {block} + {line}{options})")
            cells = self.let(f"{own} + {k} * {self.pick(block, block, block, 0, 1)} + {line}", "p")
            if self.chance(0.4):
                earlier = self.pick(cells, cells, f"{cells} - {block}", f"{cells} + 1")
                x = self.let(f"{x} + tl.load({earlier})")
            self.line(f"{state} = {state} * 3 + {x}")
            if self.chance(0.6):
                self.line(f"tl.store({cells}, {state})")
            if self.chance(0.2):
                self.block(1)
        self.store(state)

    def unpack(self):
        """Loads in which runs of elements share an address, as packed weights and scales do."""
        type, shape, terms, indices = self.rng.choice(INPUT_TYPES), self.shape(), [], []
        for axis, extent in enumerate(shape):
            index = f"{self.start()} + tl.arange(0, {extent})"
            indices.append(self.let(on_axis(index, axis, len(shape)), "i"))
            run = self.pick(
                "", ">> 1", ">> 3", "// 2", "// 8", "// 32", f"// {self.pick(*SCALARS)}"
            )
            stride = 1 if axis == len(shape) - 1 else self.pick(*SCALARS, 64)
            terms.append(f"({indices[-1]} {run}) * {stride}")
        options = self.access_options(indices, shape) * self.chance(0.5) + self.swizzle(shape)
        text = f"tl.load(in_{type} + MIDDLE + {' + '.join(terms)}{options})"
        self.store(self.define(text, type, shape, LARGEST_INPUT_FLOAT * (type in EXACT)))

    def statistics(self):
        """Reductions of one tile, which need not wait for each other."""
        x = self.as_type(self.tile(), self.pick("int32", "int32", "int64", "int16"))
        axis, total = self.axis(x), "0"
        for _ in range(self.pick(2, 2, 3)):
            source = self.pick(x, f"{x} * {x}", f"{x} & 7", f"tl.cast({x}, tl.int8)")
            op = self.pick("tl.sum({}, {})", "tl.max({}, {})", "tl.argmax({}, {})")
            op = self.pick(op, op, "tl.reduce({}, {}, compound)")
            part = self.let(f"tl.cast({op.format(source, axis)}, tl.int64)")
            total = self.let(f"{total} * 3 + {part}")
        self.store(Value(total, "int64", (*x.shape[:axis], *x.shape[axis + 1 :])))

    def recurrence(self):
        """A scan whose combiner does not commute."""
        x = self.as_type(self.tile(), "int32")
        scan = f"tl.associative_scan(({x} | 1, {x}), {self.axis(x)}, compose, {self.chance(0.3)})"
        self.define(f"{scan}[1]", "int32", x.shape)
