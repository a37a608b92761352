"""Writes the loops of a decode step: few rows, pages of bytes, scales, masks and running sums."""

from random_kernels.hazards import Hazards
from random_kernels.program import SCALARS
from random_kernels.statements import Value


class Decoding(Hazards):
    def kinds(self):
        kinds = super().kinds()
        return kinds | {self.columns: 0.5, self.running_sum: 0.5} if not self.depth else kinds

    def edge(self, k, shape):
        """A mask that is true in whole tiles, for some trips."""
        rows, columns = (f"tl.arange(0, {n})" for n in shape)
        place = self.pick(f"{k} + {columns}[None, :]", f"{k} - {columns}[None, :]")
        limit = self.pick(*SCALARS, f"{rows}[:, None] + {self.pick(*SCALARS)}")
        if self.chance(0.15):  # Both sides pass the end of their type.
            place, limit = (f"tl.cast({x} + 0x7FFFFFC0, tl.int32)" for x in (place, limit))
        test = f"({place} {self.pick('<', '<', '<=', '>', '>=')} {limit})"
        return test + f" & ({rows}[:, None] - {k} < {self.pick(*SCALARS)})" * self.chance(0.3)

    def paged(self, type, k, shape, is_transposed):
        """Rows of a cache, which a table of pages and strides of 64 bits lead to."""
        rows, width = shape[::-1] if is_transposed else shape
        at, page = self.let(f"{k} + tl.arange(0, {rows})", "i"), self.pick(8, 16, 32)
        pages = f"tl.cast(tl.load(in_int32 + MIDDLE + {at} // {page}) % 8, tl.int64)"
        stride = f"tl.cast({self.pick(*SCALARS)}, tl.int64) * {self.pick(16, 64)}"
        offsets = f"{pages} * ({stride}) + {at} % {page} * tl.cast({width}, tl.int64)"
        key, other = ("[None, :]", "[:, None]") if is_transposed else ("[:, None]", "[None, :]")
        pointers = f"in_{type} + MIDDLE + (({offsets}){key} + tl.arange(0, {width}){other})"
        return self.let(f"tl.load({pointers}{f', mask={at}{key} < d' * self.chance(0.5)})")

    def decode_step(self):
        type, stored = self.pick("float16", "bfloat16"), self.pick("float8e4nv", "int8", None)
        rows, depth = self.pick(16, 16, 32, 64), self.pick(16, 32, 64, 128, 512)
        rows, columns = (16, 16) if depth == 512 else (rows, self.side(16, 32, 64, 128))
        at = f"tl.arange(0, {rows})[:, None] * {depth} + tl.arange(0, {depth})"
        query = self.let(f"tl.load(in_{type} + MIDDLE + pid * 16 + {at})")
        acc, k = self.let(f"tl.full({(rows, columns)}, 0, tl.float32)", "v"), f"k{self.names}"
        with self.nested(f"for {k} in range(0, {self.pick(*SCALARS, 'pid * 64')}, 32):"):
            keys = self.paged(stored or type, k, (depth, columns), self.chance(0.5))
            keys = self.let(f"tl.cast({keys}{' >> 6' * (stored == 'int8')}, tl.{type})")
            scores = f"tl.dot({query}, {keys})"
            if self.chance(0.3):
                group = f"{k} // {self.pick(*SCALARS)}"
                line = f"tl.load(in_float32 + MIDDLE + {group} + tl.arange(0, {rows}) * 3)"
                scores += f" * {line}[:, None] * tl.load(in_float32 + MIDDLE - {group})"
            if self.chance(0.4):
                scores = f"tl.where({self.edge(k, (rows, columns))}, {scores}, -2.0)"
            self.line(f"{acc} += {scores}")
        self.store_rows(Value(acc, "float32", (rows, columns)))
        return self.pick(1, 2, 4, 4, 8)

    def running_sum(self):
        """Powers of two stand in for exponentials, and so sum exactly."""
        shape = self.pick((self.side(1, 4, 16, 64), self.side(8, 32, 64)), (self.side(32, 256),))
        top, total = (self.let(f"tl.full({shape[:-1]}, {x}, tl.float32)", "v") for x in (-3, 1))
        k = f"k{self.names}"
        with self.nested(f"for {k} in range({self.pick(*SCALARS)} % 5):", k):
            x = self.load(shape, "float32")
            if self.chance(0.4):
                self.line(f"{total} += tl.sum({self.pick(f'{x} * {x}', f'tl.abs({x})')}, -1)")
            else:
                new = self.let(f"tl.maximum({top}, tl.max({x}, -1))")
                terms = f"tl.exp2({x} - {new}{'[:, None]' * (len(shape) - 1)})"
                self.line(f"{total} = {total} * tl.exp2({top} - {new}) + tl.sum({terms}, -1)")
                self.line(f"{top} = {new}")
        self.store(Value(total, "float32", shape[:-1]))

    def columns(self):
        """Each trip stores a column, of rows that may overlap or be read back."""
        type, rows = self.pick("int32", "int16", "float32"), self.side(4, 16, 32)
        width, size = self.pick(4, 7, 16), 64 * 32
        if (start := self.reserve(type, size * self.programs)) is None:
            return
        line = self.let(f"tl.arange(0, {rows})", "i")
        pitch = self.pick(width, width, 64, f"({self.pick(*SCALARS)} & 31) + 1", 1)
        first = self.let(f"out_{type} + {start} + pid * {size} + {line} * ({pitch})", "p")
        mask = f", mask={line} < {self.pick(*SCALARS)}" * self.chance(0.5)
        trips, k = self.pick(width, f"tl.minimum({width}, {self.start()})"), f"k{self.names}"
        with self.nested(f"for {k} in range({trips}):", k):
            x = self.load((rows,), type)
            x = self.let(f"tl.load({first})") if self.chance(0.15) else x
            self.line(f"tl.store({first} + {k}, {x}{mask})")
