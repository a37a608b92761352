"""Pipelines, windows, roles and persistence, at the edges of their legality.

The inputs are small whole numbers, so every result is exact.
"""

import os
import re

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers, random_bits

# What each optimisation, and each plan, leaves in block IR.
OPTIMIZATIONS = {
    "vectorize": "width 8",
    "pipeline": "block.buffer_at",
    "windows": "tma_load",
    "roles": "block.roles",
    "persist": "order = strided",
    "overlap": "block.await pending 1",
    "window-stores": "tma_store",
}
PLAN_TRACES = {
    "specialized": {
        "block.roles",
        "order = strided",
        "tma_load",
        "tma_store",
        "producer_registers",
    },
    "producer": {"block.roles", "tma_load", "tma_store"},
    "mbarriers": {"tma_load"},
    "copy-groups": {"block.await_copies"},
    "registers": {"tile.load"},
}


def matrix(*shape, dtype=torch.float16, seed=0):
    return integers(shape, -2, 2, dtype, seed).to(DEVICE)


def product(a, b):
    return (a.cpu().double() @ b.cpu().double()).float()


@tegula.jit
def matmul(a, b, c, M, N, K, sam, sak, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr,
           BK: tl.constexpr, FILL: tl.constexpr, KEEP_WRAPPED: tl.constexpr):  # fmt: skip
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    pa = a + (m % M)[:, None] * sam + k[None, :] * sak
    pb = b + k[:, None] * sbk + (n % N)[None, :] * sbn
    total = tl.zeros((BM, BN), tl.float64 if a.dtype.element_ty == tl.float64 else tl.float32)
    for start in range(0, K, BK):
        ta = tl.load(pa, mask=k[None, :] < K - start, other=FILL)
        tb = tl.load(pb, mask=k[:, None] < K - start, other=FILL)
        total = tl.dot(ta, tb, total, out_dtype=total.dtype)
        pa += BK * sak
        pb += BK * sbk
    live = n[None, :] < N
    if not KEEP_WRAPPED:
        live &= m[:, None] < M
    tl.store(c + m[:, None] * N + n[None, :], total, mask=live)


def multiply(a, b, c=None, tile=(128, 256, 32), fill=0.0, keep_wrapped=False, **options):
    (m, k), n = a.shape, b.shape[1]
    grid = (tegula.cdiv(m, tile[0]), tegula.cdiv(n, tile[1]))
    if c is None:
        c = torch.full((grid[0] * tile[0] if keep_wrapped else m, n), 7.0, device=DEVICE)
    sizes = (m, n, k, *a.stride(), *b.stride())
    options = {"num_warps": 8} | options
    return c, matmul[grid](a, b, c, *sizes, *tile, fill, keep_wrapped, **options)


@pytest.mark.parametrize("depth", [0, 8, 32, 64, 200])
def test_any_number_of_iterations(depth, plan, expect):
    a, b = matrix(300, 256)[:, :depth], matrix(256, 192, seed=1)[:depth]
    c, kernel = multiply(a, b)
    assert_same(c, product(a, b))
    if depth:
        traces = PLAN_TRACES[plan]
        expect(kernel, *traces, without=set.union(*PLAN_TRACES.values()) - traces)
    if depth and "tma_load" in PLAN_TRACES[plan]:
        expect(kernel, "block.await pending 1")


@pytest.mark.parametrize("left_is_transposed", [False, True])
@pytest.mark.parametrize("right_is_transposed", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float8_e5m2], ids=str)
def test_each_order_in_memory(left_is_transposed, right_is_transposed, dtype, expect):
    a = matrix(96, 144, dtype=dtype).T if left_is_transposed else matrix(144, 96, dtype=dtype)
    b = matrix(80, 96, dtype=dtype).T if right_is_transposed else matrix(96, 80, dtype=dtype)
    c, kernel = multiply(a, b, tile=(128, 64, 64), num_warps=4)
    assert_same(c, product(a, b))
    expect(kernel, "wgmma", "tma_load")


@pytest.mark.parametrize(
    ("tile", "warps"),
    [
        ((16, 16, 16), 1),
        ((16, 64, 64), 4),
        ((64, 8, 16), 4),
        ((64, 16, 16), 8),
        ((64, 64, 32), 8),
        ((64, 128, 16), 16),
        ((64, 256, 32), 4),
        ((256, 64, 16), 4),
        ((128, 128, 16), 32),
    ],
    ids=str,
)
@pytest.mark.parametrize("stages", [1, 2])
def test_each_tiling(tile, warps, stages, insist, expect):
    insist(stages=stages)
    if os.getenv("TEGULA_TARGET", "").startswith("gfx9"):
        warps = min(warps, 16)  # The same 1,024 threads.
    a, b = matrix(tile[0] + 3, 72), matrix(72, tile[1] + 8, seed=1)
    c, kernel = multiply(a, b, tile=tile, num_warps=warps, num_stages=stages)
    assert_same(c, product(a, b))
    expect(kernel)


@pytest.mark.parametrize("disabled", OPTIMIZATIONS)
def test_each_optimization_can_be_left_out(disabled, monkeypatch, expect):
    a, b = matrix(260, 136), matrix(136, 136, seed=1)
    monkeypatch.setenv("TEGULA_DISABLE", "windows" if disabled == "vectorize" else "")
    expect(multiply(a, b)[1], OPTIMIZATIONS[disabled])
    monkeypatch.setenv("TEGULA_DISABLE", disabled)
    c, kernel = multiply(a, b)
    assert_same(c, product(a, b))
    expect(kernel, without=[OPTIMIZATIONS[disabled]])


def test_a_plan_has_only_known_entries(insist):
    insist(stage=2)
    with pytest.raises(
        tegula.CompilationError, match='cannot insist on "stage"; a plan has stages'
    ):
        multiply(matrix(128, 64), matrix(64, 128))


@pytest.mark.parametrize("producer", [0, 1])
def test_a_slot_is_not_refilled_while_it_is_being_read(producer, insist, expect):
    insist(stages=2, producer=producer)
    a, b = matrix(128, 256, dtype=torch.float64), matrix(64, 256, dtype=torch.float64, seed=1).T
    c, kernel = multiply(a, b, tile=(64, 64, 16), num_warps=4, num_stages=2)
    assert_same(c, product(a, b))
    expect(kernel, "tma_load", "block.read")


def test_fill_that_is_not_zero(expect):
    a, b = matrix(128, 40), matrix(40, 128, seed=1)
    c, kernel = multiply(a, b, fill=2.0)
    assert_same(c, product(a, b) + 24 * 4)
    expect(kernel, "tma_load")


def test_wrapped_rows_that_reach_the_output(expect):
    a, b = matrix(100, 64), matrix(64, 128, seed=1)
    c, kernel = multiply(a, b, keep_wrapped=True)
    assert_same(c, product(a, b)[torch.arange(128) % 100])
    expect(kernel, "async_copy %", "tma_load")


@pytest.mark.parametrize("offset", [1, 2, 8])
def test_views_of_any_alignment(offset, expect):
    a, b = matrix(130, 80)[:, offset : offset + 64], matrix(64, 128 + offset, seed=1)[:, offset:]
    c, kernel = multiply(a, b)
    assert_same(c, product(a, b))
    expect(kernel, without=[] if offset == 8 else ["tma_load"])


@pytest.mark.parametrize("shape", [(256, 256), (128, 512), (384, 512), (384, 128)], ids=str)
def test_rows_that_straddle_lines_are_shared_by_pairs(shape, expect):
    a, b = matrix(shape[0] - 5, 72), matrix(shape[1] - 8, 72, seed=1).T
    c, kernel = multiply(a, b)
    assert_same(c, product(a, b))
    if shape == (384, 128):
        expect(kernel, without=["common"])
    else:
        expect(kernel, "common")


@tegula.jit
def first_columns(x, out, columns, steps):
    m, n = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        tile = tl.load(x + (step * 64 + m) * 64 + n)
        total += tl.dot(tile, tile)
    tl.store(out + m * 64 + n, total, mask=n < columns)


def test_a_store_keeps_within_its_rows(expect):
    x = matrix(2, 64, 64)
    for columns in (36, 37):
        out = torch.full((64, 64), 7.0, device=DEVICE)
        kernel = first_columns[(1,)](x, out, columns, 2)
        assert_same(out, product(x, x).sum(0).where(torch.arange(64) < columns, 7))
        if columns == 36:
            expect(kernel, "tma_store")
        else:
            expect(kernel, without=["tma_store"])


@tegula.jit
def powers(x, y, w, steps):
    """Each step reads the tile that the one before wrote, if `x` is `y`."""
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for step in range(steps):
        tile = tl.dot(tl.load(x + step * 4096 + at), tl.load(w + at))
        tl.store(y + (step + 1) * 4096 + at, tile)
        tl.debug_barrier()


@tegula.jit
def products(x, y, w, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for step in range(steps):
        tile = tl.dot(tl.load(x + step * 4096 + at), tl.load(w + at))
        tl.store(y + step * 4096 + at, tile)


def test_no_load_passes_a_barrier(expect):
    x, w = matrix(5, 64, 64), torch.eye(64, device=DEVICE).half().roll(1, 1)
    kernel = powers[(1,)](x, x, w, 4)
    assert_same(x[4], x[0].roll(4, 1).cpu())
    expect(kernel, without=["block.buffer_at"])


def test_overlapping_arguments_get_a_variant_of_their_own(expect):
    x, y, w = matrix(4, 64, 64), matrix(4, 64, 64, seed=1), matrix(64, 64, seed=2)
    expected = product(x, w).half()
    expect(products[(1,)](x, y, w, 4), "tma_load", without=["tile.load"])
    assert_same(y, expected)
    expect(products[(1,)](x, x, w, 4), "tile.load")
    assert_same(x, expected)


@tegula.jit
def linear(x, w, bias, out, M, N, K):
    """Block pointers, the factors swapped, and a fused bias and activation."""
    m, n = tl.program_id(0) * 64, tl.program_id(1) * 128
    px = tl.make_block_ptr(x, (K, M), (1, K), (0, m), (32, 64), (0, 1))
    pw = tl.make_block_ptr(w, (N, K), (K, 1), (n, 0), (128, 32), (1, 0))
    total = tl.zeros((128, 64), tl.float32)
    for _ in range(0, K, 32):
        total += tl.dot(tl.load(pw, boundary_check=(0, 1)), tl.load(px, boundary_check=(0, 1)))
        px, pw = px.advance((32, 0)), pw.advance((0, 32))
    features = n + tl.arange(0, 128)
    total = tl.maximum(total + tl.load(bias + features, mask=features < N)[:, None], 0)
    result = tl.make_block_ptr(out, (M, N), (N, 1), (m, n), (64, 128), (1, 0))
    tl.store(result, total.T, boundary_check=(0, 1))


def test_block_pointers_with_a_fused_epilogue(expect):
    x, w, bias = matrix(70, 104), matrix(200, 104, seed=1), matrix(200, dtype=torch.float32)
    out = torch.empty(70, 200, device=DEVICE)
    kernel = linear[(2, 2)](x, w, bias, out, 70, 200, 104)
    assert_same(out, (product(x, w.T) + bias.cpu()).relu())
    expect(kernel, "tma_load", "pending 1", without=["async_copy %"])


@tegula.jit
def gated_split_k(a, gate, up, out, M, K, PARTS: tl.constexpr):
    """Batched, with two sums, and K dealt out to several programs."""
    m, n, k = tl.arange(0, 128), tl.arange(0, 64), tl.program_id(1) * 32 + tl.arange(0, 32)
    a += tl.program_id(0) * M * K
    first, second = tl.zeros((128, 64), tl.float32), tl.zeros((128, 64), tl.float32)
    for _ in range(tl.cdiv(K, 32 * PARTS)):
        ta = tl.load(a + m[:, None] * K + k, mask=(m[:, None] < M) & (k < K))
        first += tl.dot(ta, tl.load(gate + k[:, None] * 64 + n, mask=k[:, None] < K))
        second += tl.dot(ta, tl.load(up + k[:, None] * 64 + n, mask=k[:, None] < K))
        k += 32 * PARTS
    at = (tl.program_id(0) * M + m[:, None]) * 64 + n
    tl.atomic_add(out + at, first - 2 * second, mask=m[:, None] < M)


def test_batches_split_along_k_with_two_sums(expect):
    a, gate, up = matrix(3, 100, 168), matrix(168, 64, seed=1), matrix(168, 64, seed=2)
    out = torch.zeros(3, 100, 64, device=DEVICE)
    kernel = gated_split_k[(3, 2)](a, gate, up, out, 100, 168, 2)
    assert_same(out, product(a, gate) - 2 * product(a, up))
    expect(kernel, "tma_load", "pending 2", "order = strided")


@tegula.jit
def products_and_row_sums(a, b, out, sums, K):
    m, n, k = tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, 32)
    total, row_sums = tl.zeros((128, 64), tl.float32), tl.zeros((128,), tl.float32)
    for start in range(tl.program_id(0) * 32, K, 32):
        ta = tl.load(a + m[:, None] * K + start + k)
        total += tl.dot(ta, tl.load(b + (start + k[:, None]) * 64 + n))
        row_sums += tl.sum(ta.to(tl.float32), 1)
        tl.store(sums + start // 32, tl.sum(row_sums))
    tl.store(out + n[None, :] * 128 + m[:, None], total.to(tl.float16))


def test_a_channel_is_reused_only_after_its_last_product(expect):
    a, b = matrix(128, 128), matrix(128, 64, seed=1)
    out, sums = matrix(64, 128), torch.empty(4, device=DEVICE)
    kernel = products_and_row_sums[(1,)](a, b, out, sums, 128, num_warps=8)
    assert_same(out.T, product(a, b).half())
    assert_same(sums, a.float().reshape(128, 4, 32).sum((0, 2)).cumsum(0).cpu())
    expect(kernel, "pending 1", "block.convert", without=["order = strided"])


@tegula.jit
def experts(x, weights, tokens, choices, out, K):
    """Grouped: each program gathers its rows, and looks up its matrix."""
    m, n, k = tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 32)
    rows = tl.load(tokens + tl.program_id(0) * 64 + m)
    expert = tl.load(choices + tl.program_id(0))
    if expert < 0:
        return
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 32):
        tx = tl.load(x + rows[:, None] * K + start + k)
        total += tl.dot(tx, tl.load(weights + (expert * K + start + k[:, None]) * 64 + n))
    tl.store(out + rows[:, None] * 64 + n, total)


def test_gathered_rows_and_chosen_matrices(plan, expect):
    x, weights = matrix(192, 160), matrix(2, 160, 64, seed=1)
    tokens = torch.randperm(192, generator=torch.Generator().manual_seed(0), device="cpu")
    out, expected = torch.zeros(192, 64, device=DEVICE), torch.zeros(192, 64)
    choices = torch.tensor([1, -1, 0], device=DEVICE)
    kernel = experts[(3,)](x, weights, tokens.to(DEVICE), choices, out, 160)
    expected[tokens[:64]] = product(x.cpu()[tokens[:64]], weights[1])
    expected[tokens[128:]] = product(x.cpu()[tokens[128:]], weights[0])
    assert_same(out, expected)
    expect(kernel, *["async_copy %"] * (plan != "registers"))


@tegula.jit
def chained_pages(x, following, out, steps):
    """The address of each load comes from the load before it."""
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    total, page = tl.zeros((16, 16), tl.float32), 0
    for _ in range(steps):
        tile = tl.load(x + page * 256 + at)
        total += tl.dot(tile, tile)
        page = tl.load(following + page)
    tl.store(out + at, total)


@pytest.mark.parametrize("steps", [0, 1, 2, 4])
def test_a_prefetch_reads_nothing_past_the_last_iteration(steps, plan, expect):
    x, out = matrix(4, 16, 16), torch.empty(16, 16, device=DEVICE)
    following = torch.tensor([2, 1 << 20, 3, 1], dtype=torch.int32, device=DEVICE)
    kernel = chained_pages[(1,)](x, following, out, steps)
    assert_same(out, product(x, x)[[0, 2, 3, 1][:steps]].sum(0))
    if steps != 1 and plan != "registers":
        expect(kernel, "block.buffer_at")


@tegula.jit
def gather_and_add_under_lock(a, rows, b, total, lock, K):
    i = tl.arange(0, 64)
    picked = tl.load(rows + tl.program_id(0) * 64 + i)
    part = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        ta = tl.load(a + picked[:, None] * K + k + i)
        part = tl.dot(ta, tl.load(b + (k + i[:, None]) * 64 + i), part)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    at = total + i[:, None] * 64 + i
    tl.store(at, tl.load(at) + part)
    tl.atomic_xchg(lock, 0)


def test_a_lock_after_the_loop_leaves_it_its_producer(expect):
    a, b, rows = matrix(50, 128), matrix(128, 64), integers((3, 64), 0, 49, torch.int32).to(DEVICE)
    total, lock = torch.zeros(64, 64, device=DEVICE), torch.zeros_like(rows)
    kernel = gather_and_add_under_lock[(3,)](a, rows, b, total, lock, 128)
    assert_same(total, product(a[rows], b).sum(0))
    expect(kernel, "block.roles")


@tegula.jit
def scale_each_product(a, b, scales, c, K):
    m, k = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 64), tl.float32)
    for start in range(0, K, 64):
        ta = tl.load(a + m[:, None] * K + start + k)
        part = tl.dot(ta, tl.load(b + (start + k[:, None]) * 64 + k))
        total += part * tl.load(scales + start // 64)
    tl.store(c + m[:, None] * 64 + k, total)


def test_sums_that_are_kept_by_arithmetic_get_the_producers_registers(insist, expect):
    insist(resident=2)
    a, b, scales = matrix(128, 192), matrix(192, 64), matrix(3, dtype=torch.float32, seed=1)
    c = torch.empty(128, 64, device=DEVICE)
    kernel = scale_each_product[(1,)](a, b, scales, c, 192)
    assert_same(c, product(a * scales.repeat_interleave(64), b))
    expect(kernel, "resident = 2", "producer_registers = 24")


@tegula.jit
def widen_weights(a, b, c, K):
    m, k = tl.arange(0, 128), tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 128):
        ta = tl.load(a + m[:, None] * K + start + k)
        total = tl.dot(ta, tl.load(b + m * K + start + k[:, None]).to(tl.float16), total)
    tl.store(c + m[:, None] * 128 + m, total)


@pytest.mark.parametrize("disabled", ["", "swap"])
def test_a_computed_factor_keeps_the_order_of_its_source(disabled, monkeypatch):
    monkeypatch.setenv("TEGULA_DISABLE", disabled)
    monkeypatch.delenv("TEGULA_TARGET", raising=False)
    a, b = matrix(128, 256), matrix(128, 256, dtype=torch.int8)
    c = torch.empty(128, 128, device=DEVICE)
    kernel = widen_weights[(1,)](a, b, c, 256)
    assert_same(c, product(a, b.T))
    assert not re.search(r"(ld|st)\.shared\.[bus](8|16)", kernel.asm["ptx"])


@tegula.jit
def unpack_weights(a, packed, c, K, M: tl.constexpr, N: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 64)
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, K, 64):
        words = tl.load(packed + (start + k[:, None]) // 8 * N + n)
        weights = (words >> k[:, None] % 8 * 4 & 15).to(tl.float16) - 8
        total = tl.dot(tl.load(a + m * K + start + k), weights, total)
    tl.store(c + m * N + n, total)


@pytest.mark.parametrize(
    ("rows", "columns", "warps"), [(8, 64, 4), (16, 128, 4), (128, 128, 8), (96, 192, 4)]
)
def test_unpacked_weights_stay_in_registers(rows, columns, warps, expect):
    a, packed = matrix(rows, 192), random_bits((24, columns), torch.int32).contiguous()
    c = torch.empty(rows, columns, device=DEVICE)
    kernel = unpack_weights[(1,)](a, packed.to(DEVICE), c, 192, rows, columns, num_warps=warps)
    weights = (packed[:, None] >> 4 * torch.arange(8)[:, None] & 15).flatten(0, 1) - 8
    assert_same(c, product(a, weights))
    expect(kernel, "wgmma", without=["block.share %"])
