"""The multiplier, pairs of blocks, gathered rows and launch control."""

import re

import pytest
import torch

import blackwell_kernels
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
