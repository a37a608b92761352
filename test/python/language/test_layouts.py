"""Layouts and swizzles, against NumPy's strided arrays and brute force, and pinned in kernels."""

import itertools
import pickle
import random
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import tegula
import tegula.language as tl
from tegula.layout import ComposedLayout, Layout, Swizzle
from tiles import assert_same, integers, launch, row_major

MIDDLE = 10_000
LINE = np.arange(-MIDDLE, MIDDLE)


def nest(rng, *lists):
    """Groups the items of each list in one random way."""
    if len(lists[0]) == 1 and rng.random() < 0.8:
        return [items[0] for items in lists]
    cuts = sorted({0, len(lists[0]), *(rng.randrange(len(lists[0])) for _ in range(2))})
    parts = [nest(rng, *(items[a:b] for items in lists)) for a, b in itertools.pairwise(cuts)]
    return list(zip(*parts, strict=True))


def random_layout(seed):
    """With NumPy's array of its offsets, and a way to nest that array's indices."""
    rng = random.Random(seed)
    shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]
    strides = [rng.randint(-9, 30) for _ in shape]
    array = as_strided(LINE[MIDDLE:], shape, [LINE.itemsize * stride for stride in strides])
    layout = Layout(*nest(random.Random(seed), shape, strides))
    return layout, array, lambda index: nest(random.Random(seed), index)[0]


def swizzle_by_bits(offset, bits, base, shift):
    digits = [offset >> place & 1 for place in range(32)]
    for low in range(base, base + bits):
        source, target = (low + shift, low) if shift > 0 else (low, low - shift)
        digits[target] ^= digits[source]
    return sum(digit << place for place, digit in enumerate(digits))


def test_layouts_agree_with_strided_arrays():
    for seed in range(300):
        layout, array, nested = random_layout(seed)
        assert (layout.size(), layout.cosize()) == (array.size, np.ptp(array) + 1)
        assert [layout(i) for i in range(layout.size())] == array.ravel("F").tolist()
        assert all(layout(nested(index)) == x for index, x in np.ndenumerate(array))
        packed = Layout(layout.shape)
        assert [packed(i) for i in range(packed.size())] == list(range(array.size))


def test_a_number_stands_for_the_coordinates_of_a_mode():
    layout = Layout((3, (2, 3)), (3, (12, 1)))
    assert layout(16) == layout(1, 5) == layout((1, (1, 2))) == 17
    assert layout(18) == 3  # The last mode goes on.


def test_swizzles_agree_with_brute_force():
    for bits, base, shift in itertools.product(range(4), range(3), range(-4, 5)):
        if abs(shift) < bits:
            with pytest.raises(ValueError, match="would overlap"):
                Swizzle(bits, base, shift)
            continue
        swizzle = Swizzle(bits, base, shift)
        offsets = range(2 * swizzle.size())
        images = [swizzle(offset) for offset in offsets]
        assert images == [swizzle_by_bits(offset, bits, base, shift) for offset in offsets]
        assert sorted(images[: swizzle.size()]) == list(range(swizzle.cosize()))


def test_compositions_agree_with_their_parts():
    for seed in range(100):
        inner, array, nested = random_layout(seed)
        start = seed % 5 - int(array.min())
        expected = swizzle_by_bits(array + start, 2, 1, -2)
        composed = ComposedLayout(Swizzle(2, 1, -2), start, inner)
        assert all(composed(nested(index)) == x for index, x in np.ndenumerate(expected))
        assert (composed.size(), composed.cosize()) == (array.size, expected.max() + 1)
        twice = ComposedLayout(Layout((4, 1000), (1000, 1)), 0, composed)
        assert twice(0) == expected.flat[0] % 4 * 1000 + expected.flat[0] // 4


def test_bank_conflicts_agree_with_brute_force():
    seen = set()
    for seed in range(300):
        rng = random.Random(seed)
        size, vector = rng.choice([(1, 1), (2, 1), (1, 4), (4, 1), (2, 4), (8, 1), (2, 8), (4, 4)])
        layout = Layout((8, 8), (vector * rng.randint(-8, 33), vector * rng.choice([0, 1, 32, 64])))
        lanes = [(rng.randrange(8), rng.randrange(8)) for _ in range(rng.choice([5, 32, 64]))]
        words = defaultdict(set)
        for lane, at in enumerate(lanes):
            phase = lane * max(size * vector, 4) // 128
            for byte in range(layout(at) * size, (layout(at) + vector) * size):
                words[phase, byte // 4 % 32].add(byte // 4)
        passes = defaultdict(int)
        for (phase, _), queue in words.items():
            passes[phase] = max(passes[phase], len(queue))
        seen.add(expected := sum(passes.values()) - len(passes))
        assert layout.bank_conflicts(lanes, size, vector) == expected
    assert len(seen) > 10


def test_a_swizzle_or_padding_frees_a_column_of_conflicts():
    rows, column = Layout((32, 32), (32, 1)), [(row, 0) for row in range(32)]
    assert rows.bank_conflicts(column, 4) == 31
    assert ComposedLayout(Swizzle(5, 0, 5), 0, rows).bank_conflicts(column, 4) == 0
    assert Layout((32, 32), (33, 1)).bank_conflicts(column, 4) == 0


def test_layouts_are_values():
    values = [Layout((4, (2, 2))), Layout((4, 4)), Layout(16), Swizzle(2, 0, 2), Swizzle(2, 0, -2)]
    values.append(ComposedLayout(values[3], 0, values[0]))
    for copy in (eval(repr(values)), pickle.loads(pickle.dumps(values))):
        assert copy == values and len({*copy, *values}) == len(values)
    assert str(values[-1]) == "Swizzle(2, 0, 2) o 0 o (4,(2,2)):(1,(4,8))"
    with pytest.raises(AttributeError, match="does not change"):
        values[0].shape = 3


@pytest.mark.parametrize(
    ("layout", "offsets"),
    [
        (Layout((2, (2, 2)), (4, (1, 2))), [0, 1, 2, 3, 4, 5, 6, 7]),
        (Layout(3, -2), [0, -2, -4]),
        (Swizzle(1, 0, 2), [0, 1, 2, 3, 5, 4, 7, 6]),
        (ComposedLayout(Swizzle(1, 0, 1), 0, Layout((2, 2))), [0, 3, 1, 2]),
    ],
)
def test_a_picture_has_each_offset_in_reading_order(layout, offsets):
    _cells, _frames, numbers, _axes = ElementTree.fromstring(layout._repr_svg_())
    assert [int(number.text) for number in numbers] == offsets


def test_a_picture_is_coloured_by_bank_and_cut_short():
    cells = ElementTree.fromstring(Layout((1 << 20, 8), (32, 4)).svg(element_bytes=4))[0]
    colours = np.array([cell.get("fill") for cell in cells]).reshape(64, 8)
    assert (colours == colours[0]).all() and len(set(colours[0])) == 8


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Layout((2, 0)), "an extent is at least 1"),
        (lambda: Layout((2, 2.5)), "an extent is an integer"),
        (lambda: Layout((2, (2, 2)), (1, 2, 4)), "does not nest"),
        (lambda: Layout((1 << 40, 2), (1 << 40, 1)), "at most 62 bits"),
        (lambda: Layout(2, 1 << 40)(1 << 40), "at most 62 bits"),
        (lambda: Layout((2, 2))(1, 1, 1), "does not fit the shape"),
        (lambda: Layout((2, 2))(-1), "a coordinate is at least 0"),
        (lambda: Swizzle(3, -1, 3), "base is at least 0"),
        (lambda: Swizzle(3, 3, 64), "reaches past"),
        (lambda: ComposedLayout(abs, 0, Layout(2)), "only layouts and swizzles"),
        (lambda: Layout(32).bank_conflicts([0], 4, 3), "not 12"),
        (lambda: Layout(32).bank_conflicts([0, 1], 4, 4), "lane 1 cannot move 16 bytes"),
    ],
)
def test_what_is_impossible_is_refused(mistake, message):
    with pytest.raises((ValueError, TypeError, OverflowError), match=message):
        mistake()


@tegula.jit
def pinned_product(a, b, out, n, SWIZZLE: tl.constexpr, STAGES: tl.constexpr):
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.range(n, num_stages=STAGES):
        left = tl.load(row_major(a + step * 2048, (64, 32)), swizzle=SWIZZLE)
        right = tl.load(row_major(b + step * 2048, (64, 32)), swizzle=SWIZZLE)
        total = tl.dot(left, right.T, total)
    tl.store(row_major(out, (64, 64)), total)


@pytest.mark.parametrize("stages", [1, 3])
@pytest.mark.parametrize(
    "swizzle",
    [
        Swizzle(0, 0, 0),
        Swizzle(2, 3, 3),
        Swizzle(3, 1, -4),
        ComposedLayout(Swizzle(3, 3, 3), 0, Layout((64, 32))),
        Layout((64, (8, 4)), (8, (1, 512))),
    ],
    ids=str,
)
def test_a_pinned_layout_changes_no_result(swizzle, stages):
    a, b = (integers((4, 64, 32), -3, 3, torch.float16, seed) for seed in (0, 1))
    out = launch(pinned_product, (1,), a, b, torch.zeros(64, 64), 4, swizzle, stages)[2]
    assert_same(out, (a.float() @ b.float().mT).sum(0))


@tegula.jit
def pinned_copy(x, y, n, SHAPE: tl.constexpr, SWIZZLE: tl.constexpr):
    at = row_major(0, SHAPE)
    tl.store(y + at, tl.load(x + at, at < n, other=7, swizzle=SWIZZLE))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float64], ids=str)
def test_a_pinned_layout_is_the_buffers(dtype):
    x, swizzle = integers((16,), 0, 1, dtype), Swizzle(2, 0, 2)
    y = launch(pinned_copy, (1,), x, torch.zeros_like(x), 13, (4, 4), swizzle)[1]
    assert_same(y, torch.cat([x[:13], torch.full((3,), 7).to(dtype)]))
    kernel = pinned_copy.warmup(x, y, 13, (4, 4), swizzle, grid=(1,))
    assert "#block.memory<[1, 2, 5, 10]>" in kernel.asm["block"]


@pytest.mark.parametrize(
    ("shape", "swizzle", "message"),
    [
        ((4, 4), Swizzle(2, 1, -2), "does not fill the 16 places"),
        ((4, 4), Layout((4, 4), (5, 1)), "does not fill the 16 places"),
        ((4, 4), Layout((2, 8)), "does not have the shape of the tile"),
        ((4, 4), ComposedLayout(Layout((16, 2), (1, 0)), 3, Layout((4, 4))), "may only XOR"),
        ((4, 6), Swizzle(1, 0, 1), "powers of two"),
        ((4, 4), 128, "a swizzle is a Swizzle, Layout or ComposedLayout, got 128"),
    ],
)
def test_a_layout_that_cannot_be_pinned_is_refused(shape, swizzle, message):
    with pytest.raises(tegula.CompilationError, match=message):
        pinned_copy.warmup(tl.int8, tl.int8, 3, shape, swizzle, grid=(1,))
