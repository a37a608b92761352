"""The multiplier, pairs of blocks, gathered rows and launch control."""

import re

import pytest
import torch

import blackwell_kernels
import tegula
import tegula.language as tl
import tiled_kernels

PERSISTENT = "stages=3 producer=1 persistent=1"


@pytest.fixture(autouse=True)
def _target(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_100a")
    monkeypatch.setenv("TEGULA_PLAN", f"{PERSISTENT} resident=1")


@pytest.mark.parametrize("persistent", [0, 1])
@pytest.mark.parametrize("handover", [0, 1])
@pytest.mark.parametrize("launch", [tiled_kernels.matmul, tiled_kernels.attention])
def test_a_multiplier_runs_ahead(launch, handover, persistent, monkeypatch):
    plan = f"stages=3 producer=1 handover={handover} persistent={persistent}"
    monkeypatch.setenv("TEGULA_PLAN", plan)
    code = launch(persists=not persistent).asm["block"]
    assert "block.roles warps [8, 1, 1]" in code
    assert re.search(r"block\.take_over \d ahead", code)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"major": "k"},
        {"adds": True},
        {"tile": (128, 256, 32), "warps": 8},
        {"tile": (256, 128, 128), "major": "k", "warps": 8},
        {"tile": (128, 256, 64), "dtype": torch.float8_e4m3fn, "warps": 8},
        {"tile": (128, 128, 128), "dtype": torch.float8_e5m2, "major": "k"},
    ],
    ids=str,
)
def test_pairs_share_the_right_operand(options):
    assert "tcgen05.mma.cta_group::2" in blackwell_kernels.product(**options).asm["ptx"]


@pytest.mark.parametrize(
    "options",
    [{"rows": 5}, {"tile": (64, 128, 64)}, {"tile": (128, 128, 64), "dtype": torch.float8_e5m2}],
    ids=str,
)
def test_some_blocks_cannot_be_paired(options):
    assert "cta_group::2" not in blackwell_kernels.product(**options).asm["ptx"]


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize(("rows", "step"), [(16, 64), (64, 128), (128, 64), (256, 64)])
def test_tma_gathers_rows(rows, step, masks):
    code = blackwell_kernels.experts(rows, step, masks).asm["ptx"]
    assert "tile::gather4" in code
    assert "cp.async.cg" not in code


@pytest.mark.parametrize("target", ["sm_100a", "sm_120a"])
def test_launch_control_deals_uneven_programs(target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    for kernel in blackwell_kernels.experts(), tiled_kernels.matmul(uneven=True):
        assert "clusterlaunchcontrol.try_cancel" in kernel.asm["ptx"]
        assert "atom." not in kernel.asm["ptx"]


@tegula.jit
def _tiled_scales(x, step, ROWS: tl.constexpr, GROUPS: tl.constexpr, STEPS: tl.constexpr):
    at = tl.arange(0, ROWS // 128)[:, None] * STEPS + step
    tiles = tl.load(x + at * GROUPS * 128 + tl.arange(0, GROUPS * 128))
    tiles = tiles.reshape(ROWS // 128, GROUPS // 4, 32, 4, 4).trans(0, 3, 2, 1, 4)
    return tiles.reshape(ROWS, GROUPS)


@tegula.jit
def _scaled(a, b, a_scales, b_scales, c, N: tl.constexpr, BK: tl.constexpr, STEPS: tl.constexpr):
    m, n = tl.arange(0, 128)[:, None], tl.arange(0, N)[:, None]
    total = tl.zeros((128, N), tl.float32)
    for step in range(STEPS):
        k = step * BK + tl.arange(0, BK)
        left, right = tl.load(a + m * STEPS * BK + k), tl.load(b + n * STEPS * BK + k)
        of_left = _tiled_scales(a_scales, step, 128, BK // 32, STEPS)
        of_right = _tiled_scales(b_scales, step, N, BK // 32, STEPS)
        total = tl.dot_scaled(left, of_left, "e4m3", right.T, of_right, "e4m3", total)
    tl.store(c + m * N + n.T, total)


@pytest.mark.parametrize("target", ["sm_100a", "sm_120a"])
@pytest.mark.parametrize(("columns", "step"), [(128, 128), (256, 128), (128, 256)])
def test_tma_moves_tiled_scales(columns, step, target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_PLAN", "producer=1")
    generator = torch.Generator().manual_seed(0)

    def make(rows):
        elements = torch.randint(-3, 4, (rows, 4 * step), generator=generator).float()
        powers = torch.randint(125, 130, (rows, step // 8), generator=generator)
        tiled = powers.view(rows // 128, 4, 32, -1, 4).permute(0, 3, 2, 1, 4)
        values = elements * 2.0 ** (powers - 127).repeat_interleave(32, 1)
        return elements.to(torch.float8_e4m3fn), tiled.contiguous().byte(), values

    (a, a_scales, left), (b, b_scales, right) = make(128), make(columns)
    c = torch.empty(128, columns)
    kernel = _scaled[(1,)](a, b, a_scales, b_scales, c, columns, step, 4, num_warps=8)
    assert torch.equal(c, left @ right.T)
    assert kernel.asm["block"].count("block.tma_load") == 4


@tegula.jit
def _scaled_once(a, b, scales, c, K: tl.constexpr, GROUP: tl.constexpr):
    rows = tl.arange(0, 128)[:, None]
    at = rows * K + tl.arange(0, K)
    # Computed scales are not zero in their padding, and 255 is NaN.
    powers = 255 - tl.load(scales + rows * (K // GROUP) + tl.arange(0, K // GROUP))
    total = tl.dot_scaled(tl.load(a + at), powers, "e4m3", tl.load(b + at).T, powers, "e4m3")
    tl.store(c + rows * 128 + rows.T, total)


@pytest.mark.parametrize("target", ["sm_100a", "sm_120a", "gfx950"])
@pytest.mark.parametrize("depth", [96, 192])
def test_an_odd_depth_keeps_its_block_scales(depth, target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_PLAN", "")
    generator = torch.Generator().manual_seed(0)
    a, b = torch.randint(-3, 4, (2, 128, depth), generator=generator).to(torch.float8_e4m3fn)
    scales = torch.randint(127, 130, (128, depth // 32), generator=generator).byte()
    c = torch.empty(128, 128)
    _scaled_once[(1,)](a, b, scales, c, depth, 32, require="tensor-cores")
    factors = 2.0 ** (128 - scales.int()).repeat_interleave(32, 1)
    assert torch.equal(c, (a.float() * factors) @ (b.float() * factors).T)
    with pytest.raises(tegula.MissedFastPath, match="block-scaled instruction"):
        _scaled_once.warmup(a, b, scales, c, depth, 8, grid=(1,), require="tensor-cores")


@tegula.jit
def _first_column(a, b, c, K):
    at, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 16):
        k = start + tl.arange(0, 16)
        left, right = tl.load(a + at[:, None] * K + k), tl.load(b + k[:, None] * 128 + at)
        total = tl.dot(left, right, total)
    tl.store(c + at[:, None] * 128 + at, total, mask=at < 1)


def test_a_trimmed_product_has_the_registers_for_its_moves(monkeypatch):
    monkeypatch.setenv("TEGULA_PLAN", "stages=1 producer=1 handover=1 persistent=0 resident=4")
    a, b = torch.randint(-3, 4, (2, 128, 128), generator=torch.Generator().manual_seed(0)).half()
    c = torch.zeros(128, 128)
    kernel = _first_column[(1,)](a, b, c, 128)
    assert torch.equal(c[:, 0], a.float() @ b.float()[:, 0])
    assert "tcgen05.ld" in kernel.asm["ptx"] and kernel.asm["cubin"]


@tegula.jit
def _product_then_gathers(a, b, c, places, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        total = tl.dot(tl.load(a + step * 4096 + at), tl.load(b + step * 4096 + at), total)
    tl.store(c + at, total)
    x = y = tl.load(places + tl.arange(0, 256))
    for _ in range(steps):
        y = tl.gather(x, y, 0)
        x = tl.gather(y, x, 0)
    tl.store(places + tl.arange(0, 256), x)


def test_a_multiplier_beside_buffers_that_feed_each_other(monkeypatch):
    monkeypatch.setenv("TEGULA_PLAN", "producer=1")
    generator = torch.Generator().manual_seed(0)
    a, b = torch.randint(-3, 4, (2, 3, 64, 64), generator=generator).half()
    places, c = torch.randperm(256, generator=generator).int(), torch.empty(64, 64)
    x = y = places.clone()
    for _ in range(3):
        y = x[y]
        x = y[x]
    kernel = _product_then_gathers[(1,)](a, b, c, places, 3)
    assert torch.equal(c, (a.float() @ b.float()).sum(0)) and torch.equal(places, x)
    assert "block.take_over" in kernel.asm["block"]


@tegula.jit
def _chosen_blocks(a, b, c, chosen, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        if tl.load(chosen + step):
            total = tl.dot(tl.load(a + step * 4096 + at), tl.load(b + step * 4096 + at), total)
    tl.store(c + at, total)


def test_a_multiplier_follows_a_loaded_branch():
    a, b = torch.randint(-3, 4, (2, 9, 64, 64), generator=torch.Generator().manual_seed(0)).half()
    chosen, c = torch.tensor([1, 0, 1, 1, 0, 0, 1, 1, 1], dtype=torch.int32), torch.empty(64, 64)
    kernel = _chosen_blocks[(1,)](a, b, c, chosen, 9)
    assert torch.equal(c, (a.float() @ b.float())[chosen == 1].sum(0))
    assert "block.take_over" in kernel.asm["block"]
