"""True promises leave values alone, and the simulator refuses false ones."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, launch


@tegula.jit
def causal_copy(table, x, out, ORDER: tl.constexpr):
    rows = tl.load(table + tl.arange(0, 16))
    if ORDER:
        at = tl.max_contiguous(tl.multiple_of(rows, 16), 16)
    else:
        at = tl.multiple_of(tl.max_contiguous(rows, 16), 16)
    c = tl.arange(0, 64)[None, :]
    v = tl.load(x + at[:, None] * 64 + c)
    tl.store(out + tl.arange(0, 16)[:, None] * 64 + c, v, mask=c < rows[:, None])


@pytest.mark.parametrize("order", [0, 1])
def test_only_the_start_of_a_run_is_a_multiple(order):
    rows = torch.arange(16, 32, dtype=torch.int32)
    *_, out = launch(causal_copy, (1,), rows, torch.ones(64, 64), torch.zeros(16, 64), order)
    assert_same(out.sum(1), rows.float())


@tegula.jit
def gather(x, index, out, PROMISE: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(x + PROMISE(tl.load(index + i))))


@tegula.jit
def in_runs(j):
    return tl.max_contiguous(tl.multiple_of(j, 4), 4)


@tegula.jit
def in_pairs(j):
    return tl.max_constancy(j, 2)


@tegula.jit
def even(j):
    return tl.multiple_of(j, 2)


@tegula.jit
def positive(j):
    tl.assume(j > 0)
    return j


@pytest.mark.parametrize("size", [512, 96])
@pytest.mark.parametrize(
    ("promise", "group", "broken", "message"),
    [
        (in_runs, [4, 5, 6, 7], [4, 6, 5, 7], r"tl.\w+: element \[41\] is 6"),
        (in_runs, [4, 5, 6, 7], [5, 6, 7, 8], r"multiple_of: element \[40\] is 5, .* of 4"),
        (in_pairs, [3, 3, 9, 9], [3, 3, 9, 8], r"max_constancy: element \[43\] is 8 after 9"),
        (even, [2, 8, 6, 0], [2, 3, 4, 0], r"multiple_of: element \[41\] is 3"),
        (positive, [2, 8, 6, 1], [2, 8, 0, 1], r"assume: element \[42\] is false"),
    ],
)
def test_a_promise_about_a_tile(promise, group, broken, message, size):
    x, index = integers((16,)), torch.tensor(group * (size // 4), dtype=torch.int32)
    *_, out = launch(gather, (1,), x, index, torch.zeros_like(index), promise, size)
    assert_same(out, x[index])
    index[40:44] = torch.tensor(broken)
    with pytest.raises(tegula.SimulationError, match=rf"(?s){__file__}:.*false promise.*{message}"):
        gather[(1,)](x, index, out, promise, size)


@tegula.jit
def from_start(x, out, start, trips):
    for _ in range(trips):
        i = tl.arange(0, 512)
        tl.store(out + i, tl.load(x + tl.multiple_of(start, 4) + i))


def test_a_promise_counts_only_where_it_is_reached():
    x, out = integers((600,)), torch.zeros(512, dtype=torch.int32)
    from_start[(1,)](x, out, 6, 0)
    with pytest.raises(tegula.SimulationError, match="the value is 6, which is no multiple of 4"):
        from_start[(1,)](x, out, 6, 2)


@tegula.jit
def matmul(a, b, c, M, K, WRAP: tl.constexpr, MASKS: tl.constexpr):
    rows, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
    wrapped = rows % M if WRAP == "%" else tl.where(rows < M, rows, 0)
    left = a + tl.max_contiguous(tl.multiple_of(wrapped, 64), 64)[:, None] * K + k
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        total += tl.dot(tl.load(left), tl.load(b + (start + k)[:, None] * 64 + k))
        left += 64
    tl.store(c + rows[:, None] * 64 + k, total, mask=rows[:, None] < M if MASKS else None)


@pytest.mark.parametrize("wrap", ["%", "where"])
def test_wrapped_rows_may_break_a_promise_only_unseen(wrap):
    a, b = (integers(shape, dtype=torch.float16) for shape in [(100, 128), (128, 64)])
    *_, c = launch(matmul, (2,), a, b, torch.zeros(100, 64), 100, 128, wrap, True)
    assert_same(c, a.float() @ b.float())
    with pytest.raises(tegula.SimulationError, match="false promise"):
        matmul[(2,)](a, b, torch.zeros(128, 64), 100, 128, wrap, False)


@tegula.jit
def running_product(a, b, out, M, tiles, first):
    k = tl.arange(0, 64)
    w = tl.load(b + k[:, None] * 64 + k[None, :])
    acc = tl.zeros((64, 64), tl.float32)
    for t in range(tiles):
        rows = (first + t) % tiles * 64 + k
        acc += tl.dot(tl.load(a + (rows % M)[:, None] * 64 + k[None, :]), w)
        tl.store(out + rows[:, None] * 64 + k[None, :], acc, mask=rows[:, None] < M)


def test_wrapped_rows_that_a_later_iteration_stores():
    a, b = (integers((n, 64), -2, 2, torch.float16) for n in (100, 64))
    out = torch.zeros(100, 64, device=DEVICE)
    running_product[(1,)](a.to(DEVICE), b.to(DEVICE), out, 100, 2, 3)
    products = (a[torch.arange(128) % 100].float() @ b.float()).view(2, 64, 64)
    assert_same(out, torch.cat([products.sum(0), products[1, :36]]))
