"""Loads, stores and atomics, through pointers, block pointers and descriptors."""

import pytest
import torch
import torch.nn.functional as F

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor
from tiles import DEVICE, TL_TYPES, assert_same, integers, launch, row_major


@tegula.jit
def copy_with_fill(x, out, n, OTHER: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n, other=OTHER), mask=i != 1)


@pytest.mark.parametrize("dtype", TL_TYPES, ids=str)
@pytest.mark.parametrize(("other", "n", "block"), [(None, 700, 1024), (1, 21, 24)])
def test_masks_and_fills(dtype, other, n, block):
    x, out = integers((n,), 0, 4, dtype), torch.ones(block).to(dtype)
    _, out = launch(copy_with_fill, (1,), x, out, n, other, block)
    expected = F.pad(x.float(), (0, block - n), value=other or 0)
    expected[1] = 1
    assert_same(out, expected.to(dtype))


@tegula.jit
def copy_with_policies(x, out, LOAD: tl.constexpr, STORE: tl.constexpr, EVICT: tl.constexpr):
    i = tl.arange(0, 512)
    first = tl.load(x + i, cache_modifier=LOAD) + tl.load(x + i, i < 99, eviction_policy=EVICT)
    tl.store(out + i, first + tl.load(x, volatile=True), cache_modifier=STORE)
    (out + 512 + i).store(first, eviction_policy=EVICT)


@pytest.mark.parametrize(
    "policies",
    [
        (".ca", ".wb", "evict_first"),
        (".cg", ".cg", "evict_last"),
        (".cv", ".cs", ""),
        (None, ".wt", None),
        (".cs", "none", "evict_normal"),
    ],
    ids=str,
)
def test_cache_policies_leave_values_alone(policies):
    x = integers((512,))
    _, out = launch(copy_with_policies, (1,), x, torch.zeros(2, 512).int(), *policies)
    first = x + x * (torch.arange(512) < 99)
    assert_same(out, torch.stack((first + x[0], first)))


@tegula.jit
def pointer_arithmetic(x, y, out):
    i = tl.arange(0, 8)
    end = x + 8
    tl.store(out + i, tl.load(end - 1 - i.to(tl.uint32)))
    tl.store(out + 8 + i, tl.load(tl.where(i % 2 == 0, x + i, i + y)))
    tl.store(out + 16 + i, tl.load(x.to(tl.pointer_type(tl.int16)) + 2 * i.to(tl.int8)))
    tl.store(out + 24 + i, tl.load((y.to(tl.int64) + 4 * i).to(y.dtype)))
    tl.store(out + 32 + i, x + i < end - 3)
    tl.store(out + 40 + i, tl.load(y, mask=i < 2, other=-i))


def test_pointer_arithmetic_and_casts():
    x, y, i = integers((8,), 0, 99), integers((8,), seed=1), torch.arange(8).int()
    *_, out = launch(pointer_arithmetic, (1,), x, y, torch.zeros(6, 8).int())
    rows = x.flip(0), torch.where(i % 2 == 0, x, y), x, y, i < 5, torch.where(i < 2, y[0], -i)
    assert_same(out, torch.stack(rows))


@tegula.jit
def reverse_through_memory(x, scratch):
    i = tl.arange(0, 512)
    tl.store(scratch + i, tl.load(x + i))
    tl.debug_barrier()
    tl.store(x + i, tl.load(scratch + 511 - i))


def test_a_barrier_makes_a_program_see_its_own_stores():
    x = integers((512,), 0, 999)
    assert_same(launch(reverse_through_memory, (1,), x, torch.zeros_like(x))[0], x.flip(0))


@tegula.jit
def copy_with_hints(x, starts, out):
    i = tl.arange(0, 256)
    start = tl.load(starts)
    tl.multiple_of(start, 16)
    if start > 0:
        tl.multiple_of(start, 32)
        tl.store(starts, start + 1)
    tl.assume(start >= 0)
    at = tl.max_contiguous(tl.multiple_of((start + i) % 512, 16), 16)
    tl.prefetch(x + at, mask=i % 32 == 0)
    tl.store(out + i, tl.load(x + at) + tl.load(x + tl.max_constancy(i // 8, 8)))


def test_true_hints_leave_values_alone():
    x, i = integers((512,), 0, 999), torch.arange(256)
    *_, out = launch(copy_with_hints, (1,), x, torch.tensor([416]).int(), torch.zeros(256).int())
    assert_same(out, x[(416 + i) % 512] + x[i // 8])


@tegula.jit
def update(cells, values, old, ATOMIC: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(old + i, ATOMIC(cells + i, tl.load(values + i), i % 3 != 0), i % 3 != 0)


UPDATES = [
    (
        tl.atomic_add,
        torch.add,
        [torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float64],
    ),
    (
        tl.atomic_max,
        torch.maximum,
        [torch.int32, torch.uint32, torch.int64, torch.float32, torch.float64],
    ),
    (tl.atomic_min, torch.minimum, [torch.int32, torch.uint32, torch.float32]),
    (tl.atomic_and, torch.bitwise_and, [torch.int32, torch.int64]),
    (tl.atomic_or, torch.bitwise_or, [torch.int32]),
    (tl.atomic_xor, torch.bitwise_xor, [torch.int64]),
    (tl.atomic_xchg, lambda old, new: new, [torch.int32, torch.float32, torch.int64]),
]


@pytest.mark.parametrize(
    ("atomic", "reference", "dtype"),
    [(atomic, reference, dtype) for atomic, reference, dtypes in UPDATES for dtype in dtypes],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_atomics_return_the_old_values(atomic, reference, dtype):
    cells, values = (integers((200,), -50, 50, dtype, seed) for seed in (1, 2))
    after, _, old = launch(update, (1,), cells, values, cells, atomic, 200)
    live, before = torch.arange(200) % 3 != 0, cells.long()
    assert_same(after, torch.where(live, reference(before, values.long()), before).to(dtype))
    assert_same(old, cells)


@tegula.jit
def count_up(counts, SEM: tl.constexpr, SCOPE: tl.constexpr):
    tl.atomic_add(counts + tl.arange(0, 256) % 4, 1, sem=SEM, scope=SCOPE)
    (counts + 4).atomic_add(tl.program_id(0), sem=SEM, scope=SCOPE)


@pytest.mark.parametrize(
    ("sem", "scope"), [(None, None), ("relaxed", "gpu"), ("acquire", "sys"), ("release", "gpu")]
)
def test_atomics_from_many_programs(sem, scope):
    (counts,) = launch(count_up, (6,), torch.zeros(5).int(), sem, scope)
    assert counts.tolist() == [384, 384, 384, 384, 15]


@tegula.jit
def swap_if_one(cells, old):
    i = tl.arange(0, 48)
    tl.store(old + i, tl.atomic_cas(cells + i, 1, i, scope="cta"))


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.int64, torch.float32], ids=str)
def test_compare_and_swap(dtype):
    cells = integers((48,), 0, 2, dtype)
    after, old = launch(swap_if_one, (1,), cells, torch.zeros_like(cells))
    assert_same((after, old), (torch.where(cells == 1, torch.arange(48).to(dtype), cells), cells))


@tegula.jit
def add_under_lock(lock, total):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    i = tl.arange(0, 256)
    tl.store(total + i, tl.load(total + i) + i)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_spin_lock():
    _, total = launch(add_under_lock, (5,), torch.zeros(1).int(), torch.zeros(256).int())
    assert_same(total, 5 * torch.arange(256).int())


@tegula.jit
def add_shifted_blocks(x, out, rows, cols, stride, PADDING: tl.constexpr):
    block = tl.make_block_ptr(x, (rows, cols), (stride, 1), (-3, -8), (16, 32), order=(1, 0))
    total = tl.zeros((16, 32), x.dtype.element_ty)
    for _ in range(3):
        total += tl.load(block, boundary_check=(0, 1), padding_option=PADDING)
        block = tl.advance(block, (2, 8))
    target = tl.make_block_ptr(out, (15, 30), (1, 15), (0, 0), (16, 32), (0, 1))
    tl.store(target.advance((0, 0)), total, boundary_check=(0, 1))


@pytest.mark.parametrize(("padding", "fill"), [("", 0), ("zero", 0), ("nan", float("nan"))])
def test_block_pointers(padding, fill):
    x = integers((14, 40), dtype=torch.float32)
    _, out = launch(add_shifted_blocks, (1,), x, torch.zeros(30, 15), 14, 33, 40, padding)
    wide = F.pad(x[:, :33], (8, 20, 3, 9), value=fill)
    assert_same(out.T, sum(wide[2 * i :, 8 * i :][:15, :30] for i in range(3)))


@tegula.jit
def move_block(source, target, row, col):
    tl.static_assert(isinstance(source, tl.tensor_descriptor))
    block = source.load([row, col]) + source.shape[0]
    target.store([row + 1, col], block.to(target.dtype))


@tegula.jit
def describe_and_move_block(x, out, rows, cols, row, col, PADDING: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [rows, cols], [cols, 1], [8, 32], PADDING)
    target = tl.make_tensor_descriptor(out, [rows, cols], [cols, 1], source.block_shape)
    block = tl.load_tensor_descriptor(source, [row, col]) + rows
    tl.store_tensor_descriptor(target, [row + 1, col], block)


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize(("padding", "fill"), [("zero", 0), ("nan", float("nan"))])
def test_descriptors_keep_accesses_inside(on_host, padding, fill):
    x = integers((12, 48), dtype=torch.float16)
    for row, col in [(2, 8), (-3, 32), (8, -16)]:
        source, out = x.to(DEVICE), torch.zeros_like(x, device=DEVICE)
        if on_host:
            pair = [TensorDescriptor.from_tensor(each, [8, 32], padding) for each in (source, out)]
            move_block[(1,)](*pair, row, col)
        else:
            describe_and_move_block[(1,)](source, out, 12, 48, row, col, padding)
        block = F.pad(x, (32,) * 4, value=fill)[32 + row :, 32 + col :][:8, :32] + 12
        expected = torch.zeros(76, 112).half()
        expected[33 + row :, 32 + col :][:8, :32] = block
        assert_same(out, expected[32:-32, 32:-32])


@tegula.jit
def copy_box(source, out):
    block = source.load([1, 0, 4])
    tl.store(row_major(out, block.shape), block)


def test_a_descriptor_of_three_axes():
    x, out = integers((3, 3, 12)), torch.zeros(2, 4, 8, dtype=torch.int32, device=DEVICE)
    copy_box[(1,)](TensorDescriptor.from_tensor(x.to(DEVICE), [2, 4, 8]), out)
    assert_same(out, F.pad(x[1:, :, 4:], (0, 0, 0, 1)))


@tegula.jit
def shuffle_rows(x, out, totals, rows):
    picked = tl.load(rows + tl.arange(0, 8))
    source = tl.make_tensor_descriptor(x, [10, 16], [16, 1], [1, 16])
    target = tl.make_tensor_descriptor(out, [10, 16], [16, 1], source.type.block_type.shape)
    block = source.gather(picked, 0)
    target.scatter(block, 9 - picked, 0)
    tl.make_tensor_descriptor(totals, [6, 16], [16, 1], [8, 16]).atomic_add([0, 0], block)


def test_descriptor_gather_scatter_and_atomics():
    x, rows = integers((10, 16)), torch.tensor([7, 0, 12, 3, 9, 1, 4, 5]).int()
    _, out, totals, _ = launch(shuffle_rows, (1,), x, 0 * x, torch.ones(6, 16).int(), rows)
    assert_same(out, (x * torch.isin(torch.arange(10), rows)[:, None]).flip(0))
    assert_same(totals, 1 + F.pad(x, (0, 0, 0, 3))[rows[:6]])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (([4, 4], [1, 4], [2, 2]), "last stride is 1"),
        (([4, 4], [4, 1], [2]), "must have one length"),
        (([1] * 6, [1] * 6, [1] * 6), "1 to 5 axes"),
        (([2**31], [1], [16]), "must fit int32"),
        (([4], [1], [4], "one"), "the padding is"),
    ],
)
def test_a_bad_host_descriptor_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        TensorDescriptor(torch.zeros(16), *fields)


@tegula.jit
def slide(x, out, n, READS: tl.constexpr):
    for k in range(n):
        window = out + k * 3 + tl.arange(0, 256)
        old = tl.load(window) if READS else 0
        tl.store(window, old * 2 + tl.load(x + k))


@pytest.mark.parametrize("reads", [False, True])
def test_the_trips_of_a_window_that_slides_stay_in_order(reads):
    x, expected = integers((19,)), torch.zeros(320, dtype=torch.int32)
    _, out = launch(slide, (1,), x, expected, len(x), reads)
    for k, value in enumerate(x):
        window = expected[3 * k : 3 * k + 256]
        window.copy_(window * 2 * reads + value)
    assert_same(out, expected)


@tegula.jit
def meet_and_sum(x, out, count, HOW: tl.constexpr):
    everyone, start = tl.num_programs(0), tl.globaltimer()
    tl.atomic_add(count, 1)
    if HOW == "scalar":
        while tl.load(count, volatile=True) < everyone:
            pass
    elif HOW == "tile":
        while tl.sum(tl.load(count + tl.arange(0, 2), volatile=True)) < everyone:
            pass
    else:
        while (tl.atomic_add(count, 0) >= 0) & (tl.globaltimer() - start < 20_000):
            pass
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.arange(0, 512))))


@pytest.mark.parametrize("how", ["scalar", "tile", "clock"])
def test_a_programs_threads_stop_waiting_together(how, monkeypatch):
    x, out, count = integers((512,)), torch.zeros(8).int(), torch.zeros(2).int()
    for seed in range(8):
        monkeypatch.setenv("TEGULA_SEED", str(seed))
        assert launch(meet_and_sum, (8,), x, out, count, how)[1].tolist() == [x.sum()] * 8


@tegula.jit
def hand_over(data, flag, out):
    i = tl.arange(0, 512)
    if tl.program_id(0) == 1:
        tl.store(data + i, i)
        tl.atomic_xchg(flag, 1, sem="release")
    else:
        while tl.load(flag, volatile=True) == 0:
            pass
        tl.atomic_add(flag, 0, sem="acquire")
        tl.store(out + i, tl.load(data + i))


def test_an_acquire_needs_no_use_of_its_result():
    data, flag, out = (torch.zeros(size).int() for size in (512, 1, 512))
    assert launch(hand_over, (2,), data, flag, out)[2].tolist() == list(range(512))
