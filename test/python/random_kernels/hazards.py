"""Writes what a compiler gets silently wrong: order in memory, hints, hashes and odd numbers."""

from random_kernels.program import SCALARS, UNWRITTEN
from random_kernels.rows import Rows
from random_kernels.statements import Value, on_axis


class Hazards(Rows):
    def kinds(self):
        kinds = {
            self.traffic: 1.5, self.promised: 1, self.hashed: 0.7, self.odd_numbers: 0.7,
            self.near_end: self.is_large, self.count_trips: 0.3, self.loaded_start: 0.7,
            self.lookups: 0.4,
        }  # fmt: skip
        return super().kinds() | (kinds if self.depth < 2 else {})

    def traffic(self):
        """Loads, stores and atomics on one row, through arguments that may overlap."""
        if (start := self.reserve("int32", 2048 * self.programs)) is None:
            return
        shape = self.pick((32,), (128,), (256,), (4, 32), (8, 16))
        state = self.define(f"tl.full({shape}, 1, tl.int32)", "int32", shape)
        ranges = [on_axis(f"tl.arange(0, {n})", axis, len(shape)) for axis, n in enumerate(shape)]
        pitch = self.pick(shape[-1], shape[-1] + 1, 64, f"({self.pick(*SCALARS)} & 63 | 32)")
        flat = self.let(f" * {pitch} + ".join(ranges), "i")
        self.line(f"{state} += {flat}")
        step = self.pick(0, 1, 16, shape[-1], 256, f"({self.pick(*SCALARS)} & 127)")
        rows = [f"{name} + {start} + pid * 2048" for name in ("out_int32", "out_int32", "twin")]

        def access(counter):
            order = self.pick(*[flat] * 4, f"{flat} + {self.pick(1, 32, 256)}", f"600 - {flat}")
            at = f"{self.pick(*rows)} + {counter} * {step} + ({order})"
            mask = self.pick("", "", f", mask={ranges[-1]} < {self.pick(*SCALARS)}")
            sem = self.pick("", ', sem="relaxed"', ', sem="relaxed"')
            crowd = f"{self.pick(*rows)} + ({flat} * 7 + {counter}) % 48"
            lines = [
                f"{state} = {state} * 3 + tl.load({self.pick(at, at, crowd)}{mask})",
                f"tl.store({at}, {state}{mask})",
                f"{state} += tl.atomic_{self.pick('add', 'xchg')}({at}, {state}{mask}{sem})",
                f"tl.atomic_{self.pick('add', 'xor', 'max')}({crowd}, {state}{sem})",
            ]
            self.line(self.rng.choices(lines, (3, 3, 1, 2))[0])

        for _ in range(self.pick(0, 1, 2)):
            access("0")
        k, trips = self.let("pid * 0", "k"), self.pick(3, "b % 3 + 2")
        form = self.pick("for", "for", "down", "while", "break")
        headers = {"down": f"range({trips} - 1, -1, -1)", "break": "range(9)"}
        header = f"for {k}_ in {headers.get(form, f'range({trips})')}:"
        with self.nested(f"while {k} < {trips}:" if form == "while" else header):
            if form == "break":
                with self.nested(f"if {k}_ == {trips}:"):
                    self.line("break")
            for _ in range(self.pick(1, 2, 2, 3)):
                access(k if form == "while" else f"{k}_")
            self.line(f"{k} += 1")
        for _ in range(self.pick(0, 1)):
            access("0")
        self.store(state)

    def relay(self):
        """Each program waits for the one before it, and multiplies the tile that it has left."""
        width, line = self.pick(1, 1, 32, 1024), self.let("tl.arange(0, 64)", "i")
        tiles = f"out_float16 + {self.reserve('float16', 4096 * self.programs)} + pid * 4096"
        flags = f"out_int32 + {self.reserve('int32', width * self.programs)} + pid * {width}"
        flags += f" + tl.arange(0, {width})" * (width > 1)
        at = self.let(f"{line}[:, None] * 64 + {line}", "i")
        right = f"tl.load(in_float16 + MIDDLE + {at})"
        acc = self.let(f"tl.cast({right}, tl.float32)", "v")
        with self.nested("if tl.program_id(0) > 0:"):
            acquire = f'tl.atomic_add({flags} - {width}, 0, sem="acquire")'
            poll = self.pick(acquire, f"tl.load({flags} - {width})")
            with self.nested(f"while {f'tl.min({poll})' if width > 1 else poll} == {UNWRITTEN}:"):
                self.line("pass")
            if poll != acquire:
                self.line(acquire)
            with self.nested("for _ in range((b & 1) + 1):"):
                self.line(f"{acc} = tl.dot(tl.load({tiles} - 4096 + {at}), {right}, {acc})")
        with self.nested(self.pick("if pid >= 0:", "for _ in range(tl.minimum(a * a + 1, 1)):")):
            self.line(
                f"tl.store({tiles} + {at}, tl.cast(tl.cast({acc}, tl.int32) % 4, tl.float16))"
            )
            self.line(f'tl.atomic_{self.pick("add", "xchg")}({flags}, 99, sem="release")')
        return self.pick(2, 4, 4, 8)

    def loaded_start(self):
        """A row whose offset, or whose very address, is aligned in only some of the programs."""
        extent, type = self.pick(512, 1024, 2048), self.pick("int8", "int16", "int32")
        if (cell := self.reserve("int64", self.programs)) is None:
            return
        number = f"tl.load(in_int64 + MIDDLE + pid + a) & {self.pick(17, 20, 24, 48)}"
        self.line(f"tl.store(out_int64 + {cell} + pid, {number})")
        start = self.let(f"tl.load(out_int64 + {cell} + pid)", "o")
        base = f"in_{type} + MIDDLE + {start}"
        if type == "int8":
            base = f"tl.cast(tl.cast(in_int8 + MIDDLE, tl.int64) + {start}, in_int8.dtype)"
        i = self.let(f"tl.arange(0, {extent})", "i")
        mask = self.pick("", "", f", mask={i} < 400 + {start}")
        self.store(self.define(f"tl.load({base} + {i}{mask})", type, (extent,)))

    def across_zero(self):
        """Remainders and quotients truncate, so their runs break where the index is negative."""
        extent, start = self.pick(256, 1024), self.pick("-a", "pid * 16 - 64", "c - 128")
        at = f"({start} + tl.arange(0, {extent})) {self.pick('%', '//')} {self.pick(8, 16, 'b')}"
        self.store(self.define(f"tl.load(in_int32 + MIDDLE + {at})", "int32", (extent,)))

    def lookups(self):
        """A loop gathers from a table, which it may change."""
        size, extent = self.pick(16, 64, 512), self.pick(32, 256)
        table, picks = (self.load((n,), "uint32") for n in (size, extent))
        with self.nested(f"for _ in range({self.pick(3, 'b % 4')}):"):
            self.line(f"{picks} += tl.gather({table}, {picks} % {size}, 0)")
            if self.chance(0.4):
                self.line(f"{table} += tl.gather({picks}, {table} % {extent}, 0)")
        self.store(picks)

    def promised(self):
        """True promises about loaded indices, which only the promises show."""
        extent, run = self.pick(16, 32, 64), self.pick(4, 8, 16)
        line = f"tl.arange(0, {extent})"
        starts = f"(tl.load(in_int32 + MIDDLE + {line} // {run}) & 7) * {run}"
        hints = [f"tl.multiple_of({{}}, {run})", f"tl.max_contiguous({{}}, {run})"]
        text, hints = self.pick(
            *[(f"{starts} + {line} % {run}", self.rng.sample(hints, 2))] * 2,
            (starts, [hints[0], f"tl.max_constancy({{}}, {run})"][:: self.pick(1, -1)]),
        )
        index = promised = self.let(f"tl.maximum({text}, -tl.load(in_int32 + MIDDLE) % 1)", "i")
        for hint in hints:
            promised = hint.format(promised)
        promised = self.let(promised, "i")
        self.line(f"tl.assume({index} >= 0)")
        columns = self.let("tl.arange(0, 64)[None, :]", "i")
        at, mask = self.pick(
            (f"{promised}[:, None] * 64 + {columns}", f"{columns} < {index}[:, None]"),
            (f"{index}[:, None] + {columns}", f"{columns} < c"),
            (f"{promised}[:, None] + {columns} * 256", f"{promised}[:, None] < {run * 5}"),
        )
        self.store(
            self.define(f"tl.load(in_int16 + MIDDLE + {at}, mask={mask})", "int16", (extent, 64))
        )

    def hashed(self):
        """Indices and masks that wrap, as the manual says to write them beside a large array."""
        extent = self.pick(32, 128, 512)
        i = self.let(f"pid * {self.pick(extent, 2**28)} + tl.arange(0, {extent}) + a", "i")
        forms = ["{0} * 1103515245 + b", "({0} * 999 ^ {0} >> 3) * 5"]
        forms.append("tl.cast(tl.cast({0}, tl.uint32) * 40000000, tl.int32)")
        h = self.let(self.pick(*forms, *["{0} * 40000000"] * (not self.is_large)).format(i), "i")
        at = self.pick(f"{h} % 97", f"{h} >> 24", f"{h} & 63", f"tl.abs({h}) // 40000000")
        mask = self.pick("", f", mask={h} > 0", f", mask={h} % 3 == 1")
        self.store(self.define(f"tl.load(in_int8 + MIDDLE + ({at}){mask})", "int8", (extent,)))

    def odd_numbers(self):
        """Floats that no integer holds, negative zeros, subnormals, and division by zero."""
        x = self.load((self.pick(4, 64),), "float32")
        numbers = "float('inf')", "float('-inf')", "float('nan')", "510.0", "-2.0**40", "2.0**70"
        number = f"tl.full({x.shape}, {self.pick(*numbers)}, tl.float32)"
        whole, type = f"tl.cast({x}, tl.int32)", self.pick("int8", "int16", "int32", "int64")
        text = self.pick(
            number,
            f"{number} * {x}",
            f"tl.exp({x} * 2 - 95) > 0",
            f"1 / tl.where({x} > 0, -0.0, -({x} - {x})) < 0",
            f"(-2147483647 - 1 + {whole} * 0) // {self.pick(whole, f'({whole} * 0 - 1)')}",
            f"({whole} + 9) {self.pick('//', '%')} {self.pick(whole, f'({whole} * 0)')}",
        )
        self.store(self.define(text, type, x.shape, converts=True))

    def near_end(self):
        """The last chunk of an array whose end, and no more, fits an int32."""
        chunk, block = self.pick((4096, 1024), (512, 128), (2048, 64))
        start = self.let(f"(NEAR // {chunk} - pid % 2) * {chunk}", "o")
        end = self.let(
            self.pick(f"tl.minimum({start} + {chunk}, NEAR - 4)", "NEAR - 4 + pid * 0"), "o"
        )
        total = self.define(f"tl.full(({block},), 0, tl.int32)", "int32", (block,))
        k, step = f"k{self.names}", self.pick(block, f"a * 0 + {block}")
        with self.nested(f"for {k} in range({start}, {end}, {step}):"):
            at = self.let(f"{k} + tl.arange(0, {block})", "i")
            self.line(f"{total} += tl.load(near + {at}, mask={at} < {end})")
        self.store(total)

    def count_trips(self):
        """A loop whose counter would pass the largest integer."""
        trips, step = self.let("pid * 0", "o"), self.pick(2**28, 1_200_000_000, 2**30 + 1)
        bounds = self.pick(f"pid, {2**31 - 1}, {step}", f"-pid, {1 - 2**31}, a * 0 - {step}")
        with self.nested(f"for _ in range({bounds}):"):
            self.line(f"{trips} += 1")
            with self.nested(f"if {trips} == 20:"):
                self.line("break")
        self.store(Value(trips, "int32", ()))
