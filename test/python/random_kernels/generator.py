"""Writes whole kernels, and the loops of matrix products that the compiler pipelines."""

from random_kernels.decoding import Decoding
from random_kernels.program import FLOATS, SCALARS
from random_kernels.statements import EXACT, MAX_ELEMENTS, Value, on_axis

# For each analysis, the statements that try it hardest. A program that is aimed at it has just one.
AIMS = {
    "contiguity": ("copy", "copy", "unpack", "promised", "loaded_start", "across_zero"),
    "ranges": ("copy", "stream", "count_trips", "odd_numbers"),
    "aliasing": ("traffic", "traffic", "traffic", "passes"),
    "order": ("relay",),
    "indexing": ("copy_far", "hashed", "near_end"),
    "windows": ("small_matmul", "running_product"),
    "extents": ("padded_product",),
    "decode": ("decode_step", "decode_step", "running_sum", "columns"),
}


class Generator(Decoding):
    is_plain = False  # Whether operands keep to the forms that reach the fastest paths.

    def generate(self, aim=None):
        shares = {
            self.mixture: 60, self.matmul: 15, self.small_matmul: 8, self.attention: 12.5,
            self.long_rows: 0.5, self.running_product: 2, self.relay: 2, self.decode_step: 6,
        }  # fmt: skip
        if aim:
            self.is_large = aim == "indexing" and self.chance(0.7)
            return self.finish(getattr(self, self.pick(*AIMS[aim]))() or self.pick(1, 2, 4, 8))
        return self.finish(warps=self.rng.choices(list(shares), list(shares.values()))[0]())

    def oddly(self, probability):
        return self.chance(probability / 4 if self.is_plain else probability)

    def mixture(self):
        self.load()
        if self.chance(0.3):
            self.product_loop()
        self.block(self.rng.randint(3, 10))
        for value in self.values[-3:]:
            self.store(value)
        return self.pick(1, 2, 4, 4, 4, 8, 8, 16)

    def matmul(self):
        self.is_plain = True
        self.load((self.pick(1, 16),))
        tilings = [(4, 64, 64), (4, 128, 128), (8, 128, 64), (8, 128, 128)]
        if self.has_odd_extents or self.live:
            tilings += [(4, 64, 128), (4, 64, 256), (4, 256, 32)]
        warps, rows, columns = self.pick(*tilings)
        self.product_loop(self.side(rows), self.side(columns))
        return warps

    def small_matmul(self):
        """TMA may fill its channel, but threads read the operands for themselves."""
        self.is_plain = True
        self.load((self.pick(1, 16),))
        by_fma = "float32", "float32", ', input_precision="ieee"'
        kind = self.pick(None, None, None, by_fma, by_fma, ("float64", "float64", ""))
        self.product_loop(self.side(16, 32, 32), self.side(16, 32, 64), kind)
        return self.pick(1, 2, 4, 4, 4, 4, 8)

    def attention(self):
        """Scores, a running maximum and a rescaled sum, with exact stand-ins for the exponentials."""
        self.is_plain = True
        type, warps = self.pick("float16", "bfloat16"), self.pick(2, 4, 4, 4, 8)
        rows, keys = self.side(64, 16 * warps), self.side(16, 32, 64)
        width = self.side(16, 32, 64, *[128] * bool(self.has_odd_extents or self.live))
        query = self.operand_stream(type, rows, width, width, True)("0")
        sums = [
            self.let(f"tl.full({(rows, width)}, 0, tl.float32)", "v")
            for _ in range(self.pick(1, 1, 2))
        ]
        top, total = (self.let(f"tl.full(({rows},), {x}, tl.float32)", "v") for x in (-999, 0))
        last = self.pick(*SCALARS, f"pid * {keys}", 3 * keys)
        for bounds in [f"0, {last}", f"{last}, {last} + {keys * self.pick(1, 2)}"][
            : self.pick(1, 2)
        ]:
            key_stream, value_stream = (
                self.operand_stream(type, width, keys, "128", False) for _ in range(2)
            )
            k = f"k{self.names}"
            with self.nested(f"for {k} in range({bounds}, {keys}):"):
                key, early = key_stream(k), self.chance(0.5) and value_stream(k)
                scores = self.let(f"tl.dot({query}, {key}.T)")
                if self.chance(0.3):
                    sees = f"tl.arange(0, {rows})[:, None] >= {k} + tl.arange(0, {keys})"
                    scores = self.let(f"tl.where({sees}, {scores}, -99.0)")
                new_top = self.let(f"tl.maximum({top}, tl.max({scores}, 1))")
                weights = self.let(f"tl.maximum({scores} - {new_top}[:, None], -40.0)")
                factor = self.let(f"tl.where({new_top} > {top}, -1.0, 1.0)")
                self.line(f"{total} = {total} * {factor} + tl.sum({weights}, 1)")
                for acc, right in zip(sums, (early or value_stream(k), key), strict=False):
                    addend = self.pick(acc, *[f"{acc} * {factor}[:, None]"] * 2)
                    self.line(f"{acc} = tl.dot(tl.cast({weights}, tl.{type}), {right}, {addend})")
                self.line(f"{top} = {new_top}")
        for acc in sums:
            self.store_rows(Value(self.let(f"{acc} + {total}[:, None]"), "float32", (rows, width)))
        return warps

    def copy(self):
        self.store(self.load())

    def copy_far(self):
        self.load_far()
        self.store()

    def padded_product(self):
        self.live = {n: self.pick(n * 3 // 4, n // 2, n * 5 // 8, n - 1) for n in (16, 32, 64)}
        self.is_plain = True
        self.load((1,))
        self.product_loop(64, self.pick(32, 64))
        return 4

    def running_product(self):
        """Each iteration stores a sum that earlier ones began, under a mask of its own."""
        type, tiles = self.pick("float16", "bfloat16"), self.pick(2, 3)
        if (start := self.reserve("float32", 64 * 64 * tiles * self.programs)) is None:
            return 4
        line, limit = self.let("tl.arange(0, 64)", "i"), self.let(f"{64 * tiles - 63} + (d & 31)")
        right = self.let(f"tl.load(in_{type} + MIDDLE + {line}[:, None] * 64 + {line})")
        acc, k = self.let("tl.full((64, 64), 0, tl.float32)", "v"), f"k{self.names}"
        with self.nested(f"for {k} in range({tiles}):"):
            tile = self.pick(k, f"({k} + 1) % {tiles}", f"({tiles - 1} - {k})")
            rows = self.let(f"({tile} * 64 + {line})[:, None]", "i")
            wrapped = self.pick(f"{rows} % {limit}", f"tl.where({rows} < {limit}, {rows}, 0)")
            left = self.let(f"tl.load(in_{type} + MIDDLE + {wrapped} * 64 + {line})")
            self.line(f"{acc} = tl.dot({left}, {right}{self.pick(f', {acc}', f', {acc}', '')})")
            place = self.pick(rows, rows, f"({k} * 16 + {line}[:, None])")
            at = f"out_float32 + {start} + (pid * {64 * tiles} + {place}) * 64 + {line}"
            self.line(f"tl.store({at}, {acc}, mask={rows} < {limit})")
        return 4

    def long_rows(self):
        """A tile that fills a multiprocessor's registers."""
        shape = self.pick((65536,), (65536,), (2, 32768))
        index = self.let(f"tl.reshape(tl.arange(0, 65536), {shape})", "i")
        mask = self.pick("", f", mask={index} < 60000 + c")
        x = self.let(f"tl.load(in_int32 + MIDDLE + pid * d + {index}{mask})", "v")
        extreme = f"tl.reshape(tl.{self.pick('max', 'sum')}({x}, -1), {(*shape[:-1], 1)})"
        result = self.pick(f"{x} - {extreme}", f"tl.cumsum({x}, -1, False) + {extreme}")
        self.store(Value(self.let(f"tl.cast({result}, tl.int32)"), "int32", shape))
        return self.pick(8, 16)

    def operand_stream(self, type, width, depth, total, is_left):
        """Sets up a dot's operand. Gives a function that loads it in the trip that starts at `k`."""
        stride, base = self.pick(*SCALARS, 64, 128, 128), f"in_{type} + MIDDLE"
        limit, origin = (
            self.pick(*SCALARS, 128),
            self.pick(
                "0",
                f"pid * {self.pick(width, width, -16) if self.oddly(1) else width}",
                self.start() if self.oddly(1) else "0",
            ),
        )
        if self.advice.random() < 0.15:  # Such as a sequence's length, which may be none.
            limit = self.let(f"tl.load(in_int32 + MIDDLE + pid + {self.names}) % 140", "o")
        if self.advice.random() < 0.15:
            origin = self.let(f"tl.load(in_int32 + MIDDLE - pid - {self.names}) % 5 * 16", "o")
        is_k_dense = self.chance(0.6)
        if is_left and self.oddly(0.15):
            patches = self.image_patches(type)
            return lambda k: self.let(f"{patches}.load(({origin}, {k}), ({width}, {depth}))")
        if self.chance(0.3):
            order = 1 if is_k_dense else -1
            shape, block = [limit, total][::order], [width, depth][::order]
            text = f"{base}, [{shape[0]}, {shape[1]}], [{stride}, 1]"
            if self.chance(0.6):
                array, tail = self.let(f"tl.make_tensor_descriptor({text}, {block})", "d"), ")"
            else:
                array, tail = self.let(f"tl.make_view({text})", "w"), f", {block})"
            tail += "" if is_k_dense == is_left else ".T"
            return lambda k: self.let(f"{array}.load([{', '.join([origin, k][::order])}]{tail}")
        is_flipped = self.chance(0.25)
        k_axis = int(is_left != is_flipped)
        plain = on_axis(f"{origin} + tl.arange(0, {width})", 1 - k_axis, 2)
        if self.chance(0.2):  # Rows past the end wrap around, and the store may mask them.
            rows = f"(pid * {width} + tl.arange(0, {width})) % d"
            plain = on_axis(rows if is_left else f"tl.arange(0, {width}) % c", 1 - k_axis, 2)
        outer = self.let(plain, "i") if not self.oddly(0.2) else self.index(width, 1 - k_axis, 2)
        inner = self.let(on_axis(f"tl.arange(0, {depth})", k_axis, 2), "i")
        k_step, step = (1, stride) if is_k_dense else (stride, 1)
        pointer = self.let(f"{base} + {outer} * {step} + {inner} * {k_step}", "p")
        advances, wanders = self.chance(0.5), self.oddly(0.1)

        def load(k):
            tests = [self.pick(f"({k} + {inner} < {total})", f"({inner} < {total} - {k})")]
            tests = tests * self.chance(0.6) + [f"({outer} < {limit})"] * self.chance(0.4)
            tests += self.live_tests((width, depth) if k_axis else (depth, width))
            options = f", mask={' & '.join(tests)}, other={self.pick(0, 0, 0, 1)}" * bool(tests)
            at = pointer if advances else f"{pointer} + {k} * {k_step}"
            if wanders:
                at += f" + tl.load(in_int32 + MIDDLE + {k}) % 8 * 16"
            options += self.swizzle((width, depth))
            tile = self.let(f"tl.load({at}{options}){'.T' * is_flipped}")
            if advances:
                self.line(f"{pointer} += {depth} * {k_step}")
            return tile

        return load

    def product_loop(self, rows=None, columns=None, kind=None):
        type, result, options = kind or self.product_type()
        rows = rows or self.side(16, 32, 64, 64, 64, 128)
        columns = columns or self.side(8, 16, 32, 64, 64)
        depth = self.side(32, 64, 128) if "8" in type else self.side(16, 32, 64)
        depth //= 4 if self.advice.random() < 0.05 else 1  # Less than an instruction takes.
        if options or type == "float64":  # Multiply-adds make long code.
            rows, columns, depth = min(rows, 64), min(columns, 64), min(depth, 32)
        total = self.pick(*SCALARS, depth * self.rng.randint(1, 5), "pid * 32")
        left = self.operand_stream(type, rows, depth, total, True)
        right = self.operand_stream(type, columns, depth, total, False)
        acc = self.let(f"tl.full({(rows, columns)}, {self.pick(0, 0, 1)}, tl.{result})", "v")
        value = Value(acc, result, (rows, columns), 2**23 * (result in EXACT))
        kept = rows * depth <= MAX_ELEMENTS and self.chance(0.2) and self.load((rows, depth), type)
        k = f"k{self.names}"
        at = self.let(self.pick("0", f"-{depth}"), "o") if self.chance(0.25) else k
        with self.nested(f"for {k} in range({self.pick(0, 0, 0, depth)}, {total}, {depth}):"):
            self.accumulate(value, kept or left(at), right(at), type, options, k)
            if at != k:
                self.line(
                    f"{at} = {self.pick(f'{at} + {depth}', f'(2 * {at} + {depth}) % 256', f'{at} - 16')}"
                )
        (self.store if self.oddly(0.5) else self.store_rows)(value)
        if rows * columns <= MAX_ELEMENTS:
            self.values.append(value)

    def accumulate(self, acc, x, y, type, options, k):
        """One trip of a loop of products, in one of the ways that kernels write it."""
        style = self.pick(
            *["plain"] * (20 if self.is_plain else 4),
            "added",
            "computed",
            "unpacked",
            "chained",
            "chained",
            "stored",
            "twice",
            "conditional",
            "busy",
            "leaving",
            "sliced",
        )
        if style == "leaving":
            with self.nested(f"if {k} {self.pick('==', '>', '% 3 ==')} {self.pick(0, 32, 'b')}:"):
                self.line(self.pick("break", "continue", "return"))
        if style == "sliced":
            part = self.pick(":8", "-8:", "::2", "1::2")
            x, y = f"{x}[:, {part}]", f"{y}[{part}]"
        if style == "computed" and type in FLOATS:
            x, y = self.pick((f"{x} - 1", y), (x, f"-{y}"))
        if style == "unpacked" and type in FLOATS:
            word = f"tl.cast({y}, tl.{self.pick('int8', 'int16', 'int32')})"
            y = self.let(f"tl.cast({word} >> {self.pick(0, 1, 4)} & 3, tl.{type})")
        if style == "chained" and type in ("float16", "float32") and acc.shape[1] <= 64:
            scores = self.let(f"tl.dot({x}, {y}{options})")
            x = self.let(f"tl.cast({scores} - tl.max({scores}, 1)[:, None], tl.{type})")
            y = self.load((acc.shape[1],) * 2, type)
            self.line(f"{acc} = -{acc}")
        step = f"{acc} = tl.dot({x}, {y}, {acc}{options})"
        if style == "conditional":
            with self.nested(f"if {k} % 64 {self.pick('==', '!=')} 0:"):
                self.line(step)
            return
        self.line(f"{acc} += tl.dot({x}, {y}{options})" if style == "added" else step)
        if style == "twice":
            self.line(
                self.pick(step, f"{acc} -= tl.sum({y}, 0)[None, :]" if type == "float32" else step)
            )
        if style == "stored":
            self.pick(self.store, self.store_rows)(acc)
        if style == "busy":
            self.block(2)
            self.store()

    def store_rows(self, x):
        """Stores as a matrix product's epilogue does: into its rows of one matrix, within bounds."""
        rows, columns = x.shape
        type = self.pick(x.type, x.type, "float16", "bfloat16", "int8")
        pitch, height = columns + self.pick(0, 0, 16, 3), rows * self.programs
        if (start := self.reserve(type, height * pitch)) is None:
            return
        value = x.name if type == x.type else f"tl.cast(tl.cast({x}, tl.int32) % 100, tl.{type})"
        limits = (
            self.pick(height, f"tl.minimum(d, {height})"),
            self.pick(self.live.get(columns, columns), f"tl.minimum(c, {columns})"),
        )
        base = f"out_{type} + {start}"
        if self.chance(0.3):
            array = f"{base}, [{limits[0]}, {limits[1]}], [{pitch}, 1], [{rows}, {columns}]"
            self.line(f"tl.make_tensor_descriptor({array}).store([pid * {rows}, 0], {value})")
            return
        row = self.let(f"(pid * {rows} + tl.arange(0, {rows}))[:, None]", "i")
        column = self.let(f"tl.arange(0, {columns})[None, :]", "i")
        mask = self.pick("", f"({row} < {self.pick(limits[0], 'd')}) & ({column} < c)")
        if mask := self.within_live_part(mask, x.shape):
            mask = f", mask={mask}"
        self.line(f"tl.store({base} + {row} * {pitch} + {column}, {value}{mask})")

    def store(self, x=None):
        x = self.as_number(x or self.value())
        if cells := self.own_cells(x):
            self.line(f"tl.store({cells[0]}, {x}{f', mask={cells[1]}' * bool(cells[1])})")


def generate(seed, aim=None):
    return Generator(seed).generate(aim)
