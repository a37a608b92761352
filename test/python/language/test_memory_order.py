"""A program's accesses take effect in the order written, whichever threads make them."""

import re

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, launch


def zeros(*shape, dtype=torch.int32):
    return torch.zeros(shape, dtype=dtype, device=DEVICE)


def count_barriers(kernel):
    return kernel.asm["block"].count("tile.barrier")


@tegula.jit
def count_and_drain(keys, counts, out, SEM: tl.constexpr):
    tl.atomic_add(counts + tl.load(keys + tl.arange(0, 1024)), 1, sem=SEM)
    bins = tl.arange(0, 128)
    tl.store(out + bins, tl.atomic_xchg(counts + bins, 0, sem=SEM))


@pytest.mark.parametrize("sem", [None, "relaxed"])
def test_an_atomic_sees_earlier_atomics(sem):
    keys = integers((1024,), 0, 127)
    *_, out = launch(count_and_drain, (1,), keys, zeros(128), zeros(128), sem)
    assert_same(out, keys.bincount(minlength=128).int())


@tegula.jit
def update_twice(x, FIRST: tl.constexpr, SECOND: tl.constexpr, a, b):
    i = tl.arange(0, 256)
    FIRST(x + i, a, sem="relaxed")
    SECOND(x + 255 - i, b, sem="relaxed")


@pytest.mark.parametrize(
    ("first", "second", "expected", "barriers"),
    [
        (tl.atomic_add, tl.atomic_add, 17, 0),
        (tl.atomic_add, tl.atomic_max, 12, 1),
        (tl.atomic_xchg, tl.atomic_xchg, 5, 1),
    ],
)
def test_only_atomics_that_commute_may_change_places(first, second, expected, barriers):
    x = zeros(256)
    kernel = update_twice[(1,)](x, first, second, 12, 5)
    assert (x.unique().tolist(), count_barriers(kernel)) == ([expected], barriers)


def test_floats_are_added_in_the_order_written():
    x = zeros(256, dtype=torch.float32) + 1
    update_twice[(1,)](x, tl.atomic_add, tl.atomic_add, 2.0**26, -(2.0**26))
    assert x.unique().tolist() == [0]


@tegula.jit
def copy_rows(x, out, rows):
    for row in range(rows):
        i = row * 256 + tl.arange(0, 256)
        tl.store(out + i, tl.load(x + i) + 1)


@pytest.mark.parametrize("shift", [0, 1, 4, -100, 256, 300])
@pytest.mark.parametrize("rows", [1, 5])
def test_arguments_may_overlap(shift, rows):
    whole = integers((2048,))
    expected, whole = whole.clone(), whole.to(DEVICE)
    for start in range(256, 256 + 256 * rows, 256):
        expected[start + shift :][:256] = expected[start:][:256] + 1
    apart = copy_rows[(1,)](whole[256:].clone(), zeros(2048), rows)
    copy_rows[(1,)](whole[256:], whole[256 + shift :], rows)
    assert_same(whole, expected)
    loops = re.findall(r"^( +)scf\.for(.*?)^\1}", apart.asm["block"], re.DOTALL | re.MULTILINE)
    assert bool(loops) == (rows > 1) and not any("tile.barrier" in body for _, body in loops)


@tegula.jit
def bump(at):
    tl.store(at, tl.load(at) + 1)


@tegula.jit
def overlap_add(x, taps, step, stride, FORM: tl.constexpr):
    i = tl.arange(0, 256) * stride
    if FORM == "for":
        for r in range(taps):
            bump(x + i + r * step)
    elif FORM == "constant":
        for r in range(taps):
            bump(x + 2 * tl.arange(0, 256) + r)
    elif FORM == "carried":
        at = x + i
        for _ in range(taps):
            bump(at)
            at += step
    elif FORM == "downwards":
        for r in range(taps - 1, -1, -1):
            bump(x + i + r * step)
    elif FORM == "while":
        r = 0
        while r < taps:
            bump(x + i + r * step)
            r += 1
    elif FORM == "break":
        for r in range(8):
            if r == taps:
                break
            bump(x + i + r * step)


@pytest.mark.parametrize("form", ["for", "constant", "carried", "downwards", "while", "break"])
def test_a_tile_may_move_by_any_amount(form):
    for step, stride in [(1, 2)] if form == "constant" else [(256, 1), (255, 1), (1, 1), (1, 2)]:
        x, expected = zeros(2048), np.zeros(2048, np.int32)
        overlap_add[(1,)](x, 5, step, stride, form)
        for r in range(5):
            expected[stride * np.arange(256) + r * step] += 1
        assert_same(x, expected)


@tegula.jit
def bump_matrix(x, rows, columns, stride):
    r, c = tl.arange(0, 8)[:, None], tl.arange(0, 64)
    for k in range(0, columns, 64):
        at, mask = x + r * stride + k + c, k + c < columns
        tl.store(at, tl.load(at, mask) + 1, mask)


def test_tiles_that_stay_apart_need_no_barrier():
    x = zeros(8, 200)
    assert count_barriers(bump_matrix[(1,)](x, 8, 200, 200)) == 0
    assert x.unique().tolist() == [1]
    bump_matrix[(1,)](x.zero_(), 8, 200, 64)
    visits = torch.arange(8)[:, None] * 64 + torch.arange(200)
    assert_same(x.flatten(), visits.flatten().bincount(minlength=1600).int())


@tegula.jit
def swap_out(x, index, out):
    i = tl.arange(0, 512)
    at = x + tl.load(index + i)
    tl.store(out + i, tl.load(at))
    tl.store(at, -1)


def test_pointers_may_repeat():
    x, index = integers((16,), 1, 99), integers((512,), 0, 15)
    *_, out = launch(swap_out, (1,), x, index, zeros(512))
    assert_same(out, x[index])


@tegula.jit
def add_then_count(total, count, out):
    i = tl.arange(0, 256)
    tl.atomic_add(total + i, 1)
    if tl.sum(tl.atomic_add(count + tl.arange(0, 1), 1)) == tl.num_programs(0) - 1:
        tl.store(out + i, tl.load(total + i))


def test_a_tile_releases_for_the_whole_program():
    *_, out = launch(add_then_count, (4,), zeros(256), zeros(256), zeros(256))
    assert out.unique().tolist() == [4]


@tegula.jit
def acquire_by_tile(data, flags, out, SEM: tl.constexpr, WIDTH: tl.constexpr):
    i = tl.arange(0, WIDTH)
    if tl.program_id(0) < 4:
        own = tl.program_id(0) * (WIDTH // 4) + tl.arange(0, WIDTH // 4)
        tl.store(data + own, 1)
        tl.atomic_add(flags + own, 1, sem="release")
    else:
        while tl.min(tl.atomic_add(flags + i, 0, sem="relaxed")) == 0:
            pass
        tl.atomic_add(flags + i, 0, sem=SEM)
        tl.store(out + i, tl.load(data + WIDTH - 1 - i))


@pytest.mark.parametrize("sem", ["acquire", "acq_rel", None])
@pytest.mark.parametrize("width", [16, 128, 512])
def test_a_tile_acquires_for_the_whole_program(sem, width):
    *_, out = launch(acquire_by_tile, (5,), *(zeros(width) for _ in range(3)), sem, width)
    assert out.all()


@tegula.jit
def multiply_when_ready(a, b, c, ready, K, POLL: tl.constexpr):
    i, k = tl.arange(0, 128), tl.arange(0, 64)
    if POLL == "atomic":
        while tl.atomic_add(ready, 0, sem="relaxed") == 0:
            pass
    else:
        while tl.load(ready, volatile=POLL == "volatile") == 0:
            pass
    total = tl.zeros((128, 128), tl.float32)
    for s in range(0, K, 64):
        total += tl.dot(
            tl.load(a + i[:, None] * K + s + k), tl.load(b + (s + k[:, None]) * 128 + i)
        )
    tl.store(c + i[:, None] * 128 + i, total)


@pytest.mark.parametrize("poll", ["atomic", "volatile", "plain"])
def test_no_load_starts_before_a_poll_ends(poll):
    a, b = (integers(shape, dtype=torch.float16) for shape in [(128, 256), (256, 128)])
    c = zeros(128, 128, dtype=torch.float32)
    kernel = multiply_when_ready[(1,)](a.to(DEVICE), b.to(DEVICE), c, zeros(1) + 1, 256, poll)
    assert_same(c, a.float() @ b.float())
    assert "scf.while" in kernel.asm["block"]
    assert "block.roles" not in kernel.asm["block"]


@tegula.jit
def store_products(a, b, out, other, tiles, step):
    i = tl.arange(0, 64)
    w = tl.load(b + i[:, None] * 64 + i)
    for t in range(tiles):
        x = tl.load(a + (t * 64 + i)[:, None] * 64 + i)
        tl.store(out + (t * step + i)[:, None] * 64 + i, tl.dot(x, w))
    tl.store(other + i, tl.load(other + i) + 1)


@pytest.mark.parametrize("step", [64, 16])
@pytest.mark.parametrize("overlaps", [False, True])
def test_stores_of_products_land_in_order(step, overlaps):
    a, b = integers((256, 64), dtype=torch.float16), integers((64, 64), dtype=torch.float16)
    out, expected = zeros(256, 64, dtype=torch.float32), torch.zeros(256, 64)
    other = out[40] if overlaps else out[40].clone()
    store_products[(1,)](a.to(DEVICE), b.to(DEVICE), out, other, 4, step)
    for t in range(4):
        expected[t * step :][:64] = a[t * 64 :][:64].float() @ b.float()
    expected[40] += overlaps
    assert_same(out, expected)
