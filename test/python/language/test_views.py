"""Views on the host, against NumPy, and in kernels."""

import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view

import tegula
import tegula.language as tl
from tegula.layout import View
from tiles import assert_same, compute, integers, launch, row_major

NO_ELEMENT = -1


def transform_both(rng, view, offsets):
    """One random transform, of a view and of the array of its offsets."""
    axis = rng.randrange(view.rank)
    length, before = view.lengths[axis], (slice(None),) * axis
    match rng.choice(["select", "extract", "slice", "fold", "unfold", "reorder", "pad", "window"]):
        case "select" if view.rank > 1:
            index = rng.randrange(length)
            return view.select(axis, index), offsets[(*before, index)]
        case "extract":
            return view.extract(axis), np.moveaxis(offsets, axis, -1)[(0,) * (view.rank - 1)]
        case "slice":
            start = rng.randrange(length)
            bounds = start, rng.randint(start + 1, length), rng.randint(1, 3)
            return view.slice(axis, *bounds), offsets[(*before, slice(*bounds))]
        case "fold":
            outer = rng.choice([n for n in range(1, length + 1) if length % n == 0])
            folded = view.fold(axis, (outer, length // outer))
            return folded, offsets.reshape(
                *offsets.shape[:axis], outer, -1, *offsets.shape[axis + 1 :]
            )
        case "unfold":
            last = rng.randrange(axis, view.rank)
            shape = *offsets.shape[:axis], -1, *offsets.shape[last + 1 :]
            return view.unfold(axis, last), offsets.reshape(shape)
        case "pad":
            widths = [(0, 0)] * view.rank
            widths[axis] = rng.randint(0, 2), rng.randint(0, 2)
            return view.pad(axis, *widths[axis]), np.pad(
                offsets, widths, constant_values=NO_ELEMENT
            )
        case "window":
            dilation, stride = rng.randint(1, 2), rng.randint(1, 3)
            size = rng.randint(1, min(3, (length - 1) // dilation + 1))
            windows = sliding_window_view(offsets, (size - 1) * dilation + 1, axis)
            windows = windows[
                (*before, slice(None, None, stride), ..., slice(None, None, dilation))
            ]
            return view.window(axis, size, stride, dilation), np.moveaxis(windows, -1, axis + 1)
    order = rng.sample(range(view.rank), view.rank)
    return view.reorder(order), offsets.transpose(order)


def random_view(seed):
    rng = random.Random(seed)
    lengths = [rng.randint(1, 6) for _ in range(3)]
    offsets = np.arange(math.prod(lengths)).reshape(lengths)
    view = View(lengths)
    if seed % 2:
        offsets = offsets[tuple(slice(None, None, rng.choice([1, 2, -1, -2])) for _ in lengths)].T
        view = View(offsets.shape, View.of(offsets).strides, int(offsets.flat[0]))
    for _ in range(rng.randint(1, 5)):
        view, offsets = transform_both(rng, view, offsets)
    return view, offsets


def test_transforms_agree_with_numpy():
    inverted = 0
    for seed in range(400):
        view, offsets = random_view(seed)
        assert (view.lengths, view.numel) == (offsets.shape, offsets.size)
        for index, offset in np.ndenumerate(offsets):
            assert (view.offset(index) if view.contains(index) else NO_ELEMENT) == offset
        assert not view.contains(view.lengths)
        elements = offsets[offsets != NO_ELEMENT].tolist()
        if elements:
            assert view.span >= max(elements) - min(elements) + 1
        try:
            assert [offsets[view.index(offset)] for offset in elements] == elements
            inverted += 1
        except ValueError as error:
            assert "have no inverse" in str(error)
    assert inverted > 300


def test_constructors():
    array = np.zeros((6, 10), np.float32)[1::2, ::-3]
    assert View.of(array) == View((3, 4), (20, -3))
    assert View.of(array).span == 50
    assert View.of(torch.zeros(3, 5).T).strides == (1, 5)
    assert View.aligned((2, 3, 5), 8).strides == (24, 8, 1)
    assert View.aligned((2, 3, 5), 8).index(35) == (1, 1, 3)
    assert View((2, 3, 4)).unfold(0, 1).strides == (4, 1)
    assert View((0, 4)).span == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda view: view.fold(0, (4, 2)), "cannot fold a length of 6"),
        (lambda view: view.unfold(1, 0), "cannot unfold from axis 1 back"),
        (lambda view: view.reorder(1, 0).unfold(0, 1).strides, "no stride joins"),
        (lambda view: view.slice(1, 2, 5), "not within a length of 4"),
        (lambda view: view.select(0, 6), "outside a length of 6"),
        (lambda view: view.window(1, 3, dilation=2), "does not fit a length of 4"),
        (lambda view: view.window(0, 3).index(8), "have no inverse"),
        (lambda view: view.slice(1, 0, 2).index(3), "no element lies at the offset 3"),
        (lambda view: View.of(np.zeros(4, "i1, f4")["f1"]), "no whole elements"),
        (lambda view: view.fold(0, (-2, -3)), "cannot be negative"),
        (lambda view: view.offset((1,)), "the view has 2 axes"),
    ],
)
def test_impossible_transforms_are_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(View((6, 4)))


@tegula.jit
def read_whole_view(x, out, VIEW: tl.constexpr):
    tile = tl.make_view(x, VIEW).load((0,) * VIEW.rank, VIEW.lengths, other=NO_ELEMENT)
    tl.store(row_major(out, tile.shape), tile)


@pytest.mark.parametrize("seed", range(8))
def test_a_view_from_the_host_in_a_kernel(seed):
    view, offsets = random_view(seed)
    out = torch.zeros(offsets.shape, dtype=torch.int64)
    assert_same(launch(read_whole_view, (1,), torch.arange(216), out, view)[1], offsets.copy())


@tegula.jit
def read_through_run_time_transforms(x, out, lengths, strides, STEPS: tl.constexpr):
    view = tl.make_view(x, lengths, strides)
    for name, arguments in STEPS:
        view = getattr(view, name)(*arguments)
    tile = view.load((0,) * view.rank, (8,) * view.rank, other=NO_ELEMENT)
    tl.store(row_major(out, tile.shape), tile)


class Recorder:
    """Passes transforms on to a view, and notes them."""

    def __init__(self, view, steps=()):
        self.view, self.steps, self.rank, self.lengths = view, steps, view.rank, view.lengths

    def __getattr__(self, name):
        def transform(*arguments):
            step = name, tuple(tuple(x) if isinstance(x, list) else x for x in arguments)
            return Recorder(getattr(self.view, name)(*arguments), (*self.steps, step))

        return transform


@pytest.mark.parametrize("seed", range(12))
def test_transforms_of_run_time_lengths_and_strides(seed):
    rng = random.Random(seed)
    offsets = np.arange(200).reshape(10, 20)[: rng.randint(2, 6), : rng.randint(4, 12) : 2]
    start, view = View.of(offsets), Recorder(View.of(offsets))
    while len(view.steps) < 4 and view.rank < 4:
        view, offsets = transform_both(rng, view, offsets)
    expected = np.pad(offsets, (0, 8), constant_values=NO_ELEMENT)[(slice(8),) * view.rank].copy()
    arguments = torch.zeros(expected.shape, dtype=torch.int64), start.lengths, start.strides
    out = launch(read_through_run_time_transforms, (1,), torch.arange(200), *arguments, view.steps)
    assert_same(out[1], expected)


@tegula.jit(debug=True)
def fold_in_two(x, n):
    tl.make_view(x, n).fold(0, (2, n // 2))


def test_a_fold_of_run_time_lengths_is_checked_with_debug():
    x = np.zeros(8, np.float32)
    fold_in_two[(1,)](x, 6)
    with pytest.raises(tegula.SimulationError, match="the lengths of a fold do not multiply"):
        fold_in_two[(1,)](x, 7)


@tegula.jit
def ask_a_view(rows, cols, offsets):
    view = View.aligned((rows, cols), 4).reorder(1, 0)
    return *view.index(offsets), view.span, view.numel, view.slice(1, 1, rows).offset((2, 1))


def test_questions_about_a_view_of_run_time_lengths():
    inputs = torch.tensor(3).int(), torch.tensor(5).int(), torch.tensor([0, 4, 9, 20]).int()
    answers = [x.tolist() for x in compute(ask_a_view, *inputs)]
    assert answers == [[0, 4, 1, 4], [0, 0, 1, 2], 21, 15, 18]


@tegula.jit
def convolve(x, w, out, N, H, W, C, F, R, stride, padding, dilation, B: tl.constexpr):
    image = tl.make_view(x, (N, H, W, C)).pad(1, padding, padding).pad(2, padding, padding)
    windows = image.window(2, R, stride, dilation).window(1, R, stride, dilation)
    patches = windows.reorder(2, 4, 0, 1, 3, 5).unfold(2, 4)  # Row tap, column tap, pixel, channel.
    filters = tl.make_view(w, (F, R, R, C)).reorder(1, 2, 3, 0)
    pixel = tl.program_id(0) * B
    acc = tl.zeros((B, B), tl.float32)
    for tap in range(R * R):
        left = patches.select(0, tap // R).select(0, tap % R)
        right = filters.select(0, tap // R).select(0, tap % R)
        for channel in range(0, C, B):
            acc = tl.dot(left.load((pixel, channel), (B, B)), right.load((channel, 0), (B, B)), acc)
    tl.make_view(out, (patches.lengths[2], F)).store((pixel, 0), acc)


@pytest.mark.parametrize(("stride", "padding", "dilation"), [(1, 1, 1), (2, 3, 2)])
def test_convolution_as_a_matrix_product(stride, padding, dilation):
    x = integers((2, 7, 6, 40), -3, 3, torch.float16)
    w = integers((24, 3, 3, 40), -3, 3, torch.float16, seed=1)
    planar = (each.permute(0, 3, 1, 2).float() for each in (x, w))
    expected = F.conv2d(*planar, None, stride, padding, dilation).permute(0, 2, 3, 1).contiguous()
    grid = (tegula.cdiv(expected.numel() // 24, 32),)
    sizes = *x.shape, 24, 3, stride, padding, dilation, 32
    assert_same(launch(convolve, grid, x, w, torch.zeros_like(expected), *sizes)[2], expected)
