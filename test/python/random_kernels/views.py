"""Writes loads and stores through tensor views."""

import math
from typing import NamedTuple

from random_kernels.program import INPUT_TYPES, LARGEST_INPUT_FLOAT, SCALARS
from random_kernels.statements import EXACT, MAX_ELEMENTS, Statements, replaced


class Axis(NamedTuple):
    least: int  # No launch makes it shorter.
    is_known: bool = True


class Views(Statements):
    def kinds(self):
        return super().kinds() | {self.load_view: 2, self.store_view: 1}

    def transform(self, axes, keeps_apart=False):
        """The text of a method call, and the axes of its result."""
        at = self.rng.randrange(len(axes))
        least, is_known = axes[at]
        order = self.rng.sample(range(len(axes)), len(axes))
        before, after = self.pick(0, 1, 2, 8, 16), self.pick(0, 1, 16)
        start, step = self.rng.randrange(least), self.pick(1, 1, 2, 3)
        choices = [
            (f"reorder({', '.join(map(str, order))})", [axes[i] for i in order]),
            (f"pad({at}, {before}, {after})", [Axis(before + least + after, is_known)]),
            (f"pad({at}, pid % 3, 0)", [Axis(least, False)]),
            (f"slice({at}, {start}, {least}, {step})", [Axis(len(range(start, least, step)))]),
        ]
        choices[1:] = [(text, replaced(axes, at, *new)) for text, new in choices[1:]]
        if len(axes) > 1:
            choices.append((f"select({at}, {self.pick(start, 'pid - 1')})", replaced(axes, at)))
        if at + 1 < len(axes):
            both = Axis(least * axes[at + 1].least, is_known and axes[at + 1].is_known)
            choices += [(f"unfold({at}, {at + 1})", (*axes[:at], both, *axes[at + 2 :]))] * 2
        if len(axes) < 3 and is_known:
            inner = self.rng.choice([n for n in range(1, least + 1) if least % n == 0])
            parts = least // inner, inner
            choices.append((f"fold({at}, {parts})", replaced(axes, at, *map(Axis, parts))))
        size, dilation = self.pick(2, 3, 4), self.pick(1, 1, 2)
        room = least - (size - 1) * dilation - 1
        if len(axes) < 3 and room >= 0 and not keeps_apart:
            new = Axis(room // step + 1, is_known), Axis(size)
            text = f"window({at}, {size}, {step}, {dilation})"
            choices += [(text, replaced(axes, at, *new))] * 2
        return self.rng.choice(choices)

    def origin(self, rank):
        places = [self.pick(0, 0, 0, -2, 16, "pid", f"{self.start()} & 15") for _ in range(rank)]
        return f"({', '.join(map(str, places))},)"

    def load_view(self):
        type, rank = self.rng.choice(INPUT_TYPES), self.pick(1, 2, 2, 3)
        axes = [Axis(self.pick(3, 8, 12, 16, 32), self.chance(0.6)) for _ in range(rank)]
        most = 48 if rank == 3 else 128
        lengths = [
            n if is_known else f"tl.minimum(tl.maximum({self.pick(*SCALARS)}, {n}), {most})"
            for n, is_known in axes
        ]
        strides = [*(self.pick(*SCALARS, 64, 128, 33) for _ in axes[1:]), self.pick(1, 1, 1, -1, 2)]
        numbers = (f"({', '.join(map(str, x))},)" for x in (lengths, strides)[: self.pick(1, 2)])
        view = f"tl.make_view(in_{type} + MIDDLE, {', '.join(numbers)})"
        for _ in range(self.pick(0, 1, 2, 3, 4)):
            method, axes = self.transform(axes)
            view += f".{method}"
        shape = tuple(min(self.extent(), 4 * least) for least, _ in axes)
        if math.prod(shape) <= MAX_ELEMENTS:
            other = self.pick("", "", ", other=2")
            text = f"{view}.load({self.origin(len(shape))}, {shape}{other})"
            self.define(text, type, shape, LARGEST_INPUT_FLOAT * (type in EXACT))

    def store_view(self):
        x = self.as_number(self.tile())
        lengths = tuple(max(1, n + self.pick(0, 0, -1, 3)) for n in x.shape)
        size = -(-math.prod(lengths) // 16) * 16
        if (start := self.reserve(x.type, size * self.programs)) is None:
            return
        view = f"tl.make_view(out_{x.type} + {start} + pid * {size}, {lengths})"
        axes = list(map(Axis, lengths))
        for _ in range(self.pick(0, 1, 2, 3)):
            method, changed = self.transform(axes, keeps_apart=True)
            if len(changed) == len(axes):
                view, axes = f"{view}.{method}", changed
        origin = self.origin(len(axes))
        self.line(f"{view}.store({origin}, {x})")

    def image_patches(self, type):
        """The left operand of a convolution: a row for each place, and its taps' channels."""
        side, channels, padding = self.pick(6, 8, 9), self.pick(8, 16, 32), self.pick(0, 1)
        stride, dilation = self.pick(1, 1, 2), self.pick(1, 1, 2)
        view = f"tl.make_view(in_{type} + MIDDLE, (4, {side}, {side}, {channels}))"
        for axis in (2, 1):
            view += f".pad({axis}, {padding}, {padding}).window({axis}, 3, {stride}, {dilation})"
        return self.let(f"{view}.reorder(0, 1, 3, 2, 4, 5).unfold(3, 5).unfold(0, 2)", "w")
