"""Matrix products in each type and precision, and packed numbers."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import assert_same, compute, integers, launch, normal, random_bits

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
E2M1_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


@pytest.mark.parametrize(
    "shape", [(1, 2, 32), (16, 8, 3), (16, 16, 32), (64, 32, 64), (24, 40, 48)], ids=str
)
@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (torch.float16, torch.float16, torch.float32),
        (torch.float16, torch.float16, torch.float16),
        (torch.bfloat16, torch.bfloat16, torch.float32),
        (torch.float32, torch.float32, torch.float32),
        (torch.float64, torch.float64, torch.float64),
        (torch.int8, torch.int8, torch.int32),
        (E4M3, E4M3, torch.float32),
        (E4M3, E5M2, torch.float32),
    ],
    ids=str,
)
def test_each_type(left, right, result, shape):
    m, n, k = shape
    a, b = integers((m, k), -3, 3, left, 1), integers((k, n), -3, 3, right, 2)
    c = integers((m, n), dtype=result, seed=3)
    actual = compute(lambda a, b, c: tl.dot(a, b, c, out_dtype=c.dtype), a, b, c)
    assert_same(actual, (a.double() @ b.double() + c).to(result))


@pytest.mark.parametrize("batch", [(2,), (8,), (2, 3)], ids=str)
def test_batches(batch):
    a, b = (integers((*batch, 16, 16), dtype=torch.float16, seed=seed) for seed in (1, 2))
    assert_same(compute(tl.dot, a, b), a.float() @ b.float())


@tegula.jit
def product_of_computed_operands(a, b):
    return (a + 1) @ (b - 1).T


def test_padding_of_computed_operands_adds_nothing():
    a, b = (integers((20, 24), dtype=torch.float16, seed=seed) for seed in (1, 2))
    assert_same(compute(product_of_computed_operands, a, b), (a + 1).float() @ (b - 1).float().T)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, 2e-3),
        ({"allow_tf32": False}, 1e-6),
        ({"input_precision": "ieee"}, 1e-6),
        ({"input_precision": "tf32x3"}, 1e-6),
        ({"input_precision": "bf16x3"}, 2e-5),
        ({"input_precision": "bf16x6"}, 1e-6),
    ],
    ids=str,
)
def test_precisions_of_float32(options, error):
    a, b = normal((64, 32), seed=1), normal((32, 32), seed=2)
    exact = a.double() @ b.double()
    assert (
        compute(lambda a, b: tl.dot(a, b, **options), a, b) - exact
    ).norm() < error * exact.norm()


@pytest.mark.parametrize("precision", ["tf32x3", "bf16x3", "bf16x6"])
def test_split_products_keep_an_infinity(precision):
    a, b = torch.ones(16, 16), torch.ones(16, 16)
    a[3, 5] = float("inf")
    assert_same(compute(lambda a, b: tl.dot(a, b, input_precision=precision), a, b), a @ b)


@pytest.mark.parametrize("precision", ["tf32x3", "bf16x3", "bf16x6"])
def test_split_products_of_the_least_float_stay_finite(precision):
    a, b = torch.zeros(16, 16), torch.full((16, 16), 0.5)
    a[3, 5], b[5, 1] = torch.finfo(torch.float32).min, 0
    actual = compute(lambda a, b: tl.dot(a, b, input_precision=precision), a, b)
    torch.testing.assert_close(actual.cpu(), (a @ b).cpu(), rtol=1e-3, atol=0)


def test_a_limit_on_imprecise_accumulation_protects_small_products():
    a, b = torch.zeros(64, 128), torch.ones(128, 16)
    a[:, :32], a[:, 32:] = 448, 2**-6
    actual = compute(lambda a, b: tl.dot(a, b, max_num_imprecise_acc=32), a.to(E4M3), b.to(E4M3))
    assert_same(actual, a @ b)


@tegula.jit
def matmul_in_odd_tiles(a, b, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N), tl.arange(0, BK)
    acc = tl.zeros((M, N), tl.float32)
    for start in range(0, K, BK):
        left, right = tl.load(a + m * K + start + k), tl.load(b + (start + k[:, None]) * N + n)
        acc = tl.dot(left, right, acc)
    tl.store(c + m * N + n, acc)


def test_a_loop_of_products_in_tiles_of_any_size():
    a, b = (
        integers((64, 240), dtype=torch.float16),
        integers((240, 96), dtype=torch.float16, seed=1),
    )
    *_, c = launch(matmul_in_odd_tiles, (1,), a, b, torch.empty(64, 96), 240, 64, 96, 48)
    assert_same(c, a.float() @ b.float())


def microscaled(rows, depth, format, packs_k, seed):
    """An operand with K last, as it is stored and as numbers."""
    if format != "e2m1":
        dtype = {"e4m3": E4M3, "e5m2": E5M2, "bf16": torch.bfloat16, "fp16": torch.float16}[format]
        stored = integers((rows, depth), -4, 4, dtype, seed)
        return stored, stored.float()
    codes = integers((rows, depth), 0, 15, torch.uint8, seed)
    stored = codes[:, ::2] | codes[:, 1::2] << 4 if packs_k else codes[::2] | codes[1::2] << 4
    return stored, E2M1_VALUES[codes.long() & 7] * torch.where(codes >= 8, -1, 1)


@pytest.mark.parametrize(
    ("left", "right", "packs_k"),
    [
        ("e2m1", "e2m1", True),
        ("e2m1", "e2m1", False),
        ("e4m3", "e5m2", True),
        ("bf16", "e2m1", True),
        ("e4m3", "fp16", True),
    ],
)
def test_dot_scaled(left, right, packs_k):
    (a, x), (b, y) = microscaled(32, 64, left, packs_k, 1), microscaled(16, 64, right, packs_k, 2)
    a_scale, b_scale = (integers((rows, 2), 125, 129, torch.uint8, rows) for rows in (32, 16))
    a_scale[5, 1] = 255

    def product(a, a_scale, b, b_scale):
        packing = {"lhs_k_pack": packs_k, "rhs_k_pack": packs_k}
        b_scale = None if right == "fp16" else b_scale
        return tl.dot_scaled(a, a_scale, left, b, b_scale, right, **packing)

    def factors(scale):
        return scale.view(torch.float8_e8m0fnu).float().repeat_interleave(32, 1)

    expected = (x * factors(a_scale)) @ (y if right == "fp16" else y * factors(b_scale)).T
    assert_same(compute(product, a, a_scale, b.T, b_scale), expected)


@pytest.mark.parametrize("format", ["e2m1", "e5m2"])
@pytest.mark.parametrize(("depth", "group"), [(128, 32), (96, 32), (96, 48)])
def test_dot_scaled_of_odd_sizes_with_scales_on_one_side(depth, group, format):
    # sm_75 multiplies bfloat16 as float32, for which the larger tiles leave no room.
    sizes = (36, 80) if tegula.options().target == "sm_75" else (100, 144)
    (a, x), (b, y) = (microscaled(rows, depth, format, True, rows) for rows in sizes)
    scales = integers((sizes[1], depth // group), 125, 129, torch.uint8)

    def product(a, b, scales):
        return tl.dot_scaled(a, None, format, b.T, scales, format)

    factors = scales.view(torch.float8_e8m0fnu).float().repeat_interleave(group, 1)
    assert_same(compute(product, a, b, scales, num_warps=8), x @ (y * factors).T)


@pytest.mark.parametrize("is_left", [True, False])
@pytest.mark.parametrize("other", ["bf16", "fp16"])
def test_every_e2m1_byte_under_the_extreme_scales(other, is_left):
    element = {"bf16": torch.bfloat16, "fp16": torch.float16}[other]
    exponents = [0, 1, 2, 126, 127, 130, 255, 252 if other == "bf16" else 140]
    packed = torch.arange(256).to(torch.uint8).reshape(16, 16).repeat(8, 1)
    scales = torch.tensor(exponents, dtype=torch.uint8).repeat_interleave(16)[:, None]

    def product(packed, scales, identity):
        if is_left:
            return tl.dot_scaled(packed, scales, "e2m1", identity, None, other) + 0.0
        return (tl.dot_scaled(identity, None, other, packed.T, scales, "e2m1") + 0.0).T

    values = torch.cat([E2M1_VALUES, -E2M1_VALUES])[
        torch.stack([packed & 15, packed >> 4], 2).long()
    ]
    expected = values.flatten(1) * scales.view(torch.float8_e8m0fnu).float()
    actual = compute(product, packed, scales, torch.eye(32, dtype=element))
    assert_same(actual, expected.to(element).float())


@pytest.mark.parametrize(("dtype", "nbit"), [(torch.uint8, 4), (torch.int32, 2), (torch.int16, 8)])
def test_dequantize(dtype, nbit):
    packed, scale = random_bits((4, 8), dtype), integers((4, 1), 1, 4, torch.float16)
    actual = compute(lambda packed, scale: tl.dequantize(packed, scale, -3, nbit), packed, scale)
    fields = packed.long()[..., None] >> torch.arange(0, 8 * dtype.itemsize, nbit) & 2**nbit - 1
    assert_same(actual, fields.flatten(1).half() * scale - 3)
