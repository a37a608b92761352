import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE


@tegula.jit
def matmul(a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), c.dtype.element_ty)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K))
        right = tl.load(b + k[:, None] + n * K, mask=(k[:, None] < K) & (n < N))
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total, mask=(m < M) & (n < N))


def names(target, *types, **keywords):
    return [row.name for row in tegula.options(target).instructions(*types, **keywords)]


def test_instructions_by_type():
    assert names("sm_90a", torch.float16) == ["wgmma.f32.f16", "mma.f32.f16", "fma"]
    assert names("sm_80", tl.float16, out=tl.float16) == ["mma.f16.f16", "fma"]
    assert names("sm_89", tl.float8e4nv, tl.float8e5) == ["mma.f32.f8", "fma"]
    assert names("sm_80", tl.float32) == ["mma.f32.tf32", "fma"]
    assert names("sm_90a", tl.float32, input_precision="ieee") == ["fma"]
    assert names("gfx942", tl.float64) == ["mfma.f64.16x16x4f64", "fma"]


def test_layout_and_alignment_decide_whether_operands_stream():
    def is_direct(dtype, **keywords):
        return tegula.options("sm_90a").instructions(dtype, **keywords)[0].is_direct

    assert is_direct(tl.float16) and not is_direct(tl.float16, alignment=2)
    assert is_direct(tl.int8, layouts=("row", "column")) and not is_direct(tl.int8)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: tegula.options("sm_1"), "no target 'sm_1'"),
        (lambda: names("sm_80", tl.float16, tl.bfloat16), "not fp16 and bf16"),
        (lambda: names("sm_80", tl.int32), "not int32 and int32"),
        (lambda: names("sm_80", tl.int8, out=tl.float32), "add up in int32, not fp32"),
        (lambda: names("sm_80", tl.int8, layouts="NT"), "a pair of 'row' or 'column'"),
        (lambda: tegula.options("sm_80").matmul(tl.int8, M=0), "at least 1, got 0"),
    ],
)
def test_wrong_questions(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()


def test_the_largest_tile_comes_first_with_the_stages_that_fit():
    for target, stages in (("sm_90a", 4), ("sm_80", 3), ("sm_86", 2)):
        first = tegula.options(target).matmul(tl.float16, names="MNK")[0]
        assert first == tegula.Config({"M": 128, "N": 256, "K": 64}, 8, stages)


@pytest.mark.parametrize(
    ("M", "fastest"),
    [
        (None, [(128, 128, 64, 4, 4), (128, 256, 64, 8, 3), (128, 256, 64, 8, 4)]),
        (16, [(16, 64, 256, 4, 4), (16, 32, 256, 4, 5), (16, 64, 128, 4, 6)]),
    ],
)
def test_what_is_fastest_on_an_h100_is_listed(M, fastest):
    configs = tegula.options("sm_90a").matmul(tl.bfloat16, M=M)
    assert set(fastest) <= {(*c.kwargs.values(), c.num_warps, c.num_stages) for c in configs}


def test_extents_rule_out_tiles():
    chip = tegula.options("sm_90a")
    assert {config.kwargs["BLOCK_M"] for config in chip.matmul(tl.float16, M=9)} == {16}
    configs = chip.conv2d(tl.float16, channels=96, filters=64)
    assert {(c.kwargs["BLOCK_N"], c.kwargs["BLOCK_K"]) for c in configs} == {(64, 32)}
    assert len(set(configs)) == len(configs)


def listed():
    """On a GPU all. Else all for half precision, and the ends of the list for the other cases."""
    chip, layouts = tegula.options(), ("row", "column")
    types = torch.float16, torch.bfloat16, torch.int8, torch.float32, torch.float64
    lists = [(dtype, chip.matmul(dtype, layouts=layouts)) for dtype in types]
    lists += [(torch.bfloat16, chip.matmul(torch.bfloat16, **{thin: 1})) for thin in "MN"]
    lists += [(torch.float16, chip.conv2d(torch.float16, channels=48, filters=96))]
    for number, (dtype, configs) in enumerate(lists):
        for config in configs if DEVICE == "cuda" or number == 0 else (configs[0], configs[-1]):
            yield pytest.param(dtype, config, id=f"{dtype}-{config}")


@pytest.mark.parametrize(("dtype", "config"), list(listed()))
def test_a_listed_configuration_is_correct_and_fits(device, dtype, config):
    M, N, K = 72, 80, 176
    a, b = (torch.randint(-4, 5, (rows, K), device=device).to(dtype) for rows in (M, N))
    sums = {torch.int8: torch.int32, torch.float64: torch.float64}
    c = torch.empty(M, N, dtype=sums.get(dtype, torch.float32), device=device)

    def grid(meta):
        return tegula.cdiv(M, meta["BLOCK_M"]), tegula.cdiv(N, meta["BLOCK_N"])

    kernel = tegula.autotune([config], key=[])(matmul)[grid](a, b, c, M, N, K)
    assert torch.equal(c.double(), a.double() @ b.double().T)
    m, n, k = config.kwargs.values()
    # The others keep their second stage in registers.
    target = kernel.metadata.target
    in_flight = config.num_stages if target.startswith("sm_") and target != "sm_75" else 1
    assert in_flight * (m + n) * k * a.itemsize <= tegula.options().shared_bytes


def test_types_may_be_numpys():
    chip = tegula.options("sm_90a")
    assert chip.matmul(np.float16) == chip.matmul(np.dtype("float16")) == chip.matmul(tl.float16)
