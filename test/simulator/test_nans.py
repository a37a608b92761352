"""TEGULA_CHECK_NAN names where a stored NaN began."""

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from messages import error_of, line_of

INF = float("inf")


@pytest.fixture(autouse=True, params=["sm_90a", "sm_80", "gfx942"])
def _checking(request, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", request.param)
    monkeypatch.setenv("TEGULA_CHECK_NAN", "1")


@tegula.jit
def softmax(x, out, GUARD: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    row = tl.load(x + i).to(tl.float32)
    shifted = row - tl.max(row)
    weights = tl.exp(shifted)
    result = weights / tl.sum(weights)
    if GUARD == "where":
        result = tl.where(tl.max(row) > float("-inf"), result, 0)
    tl.store(out + i, result, mask=tl.max(row) > float("-inf") if GUARD == "mask" else None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_a_nan_is_traced_through_a_reduction_and_a_cast(dtype):
    x, out = torch.zeros(3, 256, dtype=dtype), torch.zeros(3, 256, dtype=dtype)
    x[1] = -INF
    error, note = error_of(softmax[(3,)], x, out, "").splitlines()
    assert error.startswith(line_of(softmax, "tl.store")) and "a NaN is stored to element" in error
    assert note.startswith(line_of(softmax, "shifted ="))
    assert "made here from -inf and -inf" in note and "program (1, 0, 0)" in note


@pytest.mark.parametrize("guard", ["where", "mask"])
def test_a_nan_that_is_discarded_is_not_reported(guard):
    x, out = torch.zeros(2, 256), torch.zeros(2, 256)
    x[1] = -INF
    softmax[(2,)](x, out, guard)
    assert out.sum(1).tolist() == [1, 0]


def test_the_check_is_off_by_default(monkeypatch):
    monkeypatch.delenv("TEGULA_CHECK_NAN")
    x = torch.full((256,), -INF)
    softmax[(1,)](x, x, "")
    assert x.isnan().all()


@tegula.jit
def divide(x, y, out, skipped):
    i = tl.arange(0, 128)
    unused = tl.sqrt(tl.load(y + i) - 5)
    a, b = tl.load(x + i).to(tl.float32), tl.load(y + i)
    quotient = a / b
    tl.store(out + i, tl.where(i == skipped, 0, tl.where(b > 5, unused, quotient)))


def test_the_nan_that_arrives_is_blamed_and_not_an_earlier_one(monkeypatch):
    monkeypatch.setenv("TEGULA_DISABLE", "gang")  # Then each element has a thread of its own.
    x, y, out = np.ones((3, 128), np.float32)
    x[3], y[3], x[90], y[90] = 0, 0, INF, INF
    y[90] = -INF
    error, note = error_of(divide[(1,)], x, y, out, 3).splitlines()
    assert "element 90 of `out`" in error
    assert note.startswith(line_of(divide, "a / b")) and "inf" in note and "thread 90" in note


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn])
def test_a_loaded_nan_is_named_by_its_element(dtype):
    x, y, out = torch.ones(3, 128)
    x[41] = float("nan")
    note = error_of(divide[(1,)], x.to(dtype), y, out, -1).splitlines()[1]
    assert note.startswith(line_of(divide, "tl.load(x"))
    assert "loaded here from element 41 of `x`" in note
    divide[(1,)](x.to(dtype), y, out, 41)


@tegula.jit
def multiply(a, b, out, K, ATOMIC: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        left = tl.load(a + i[:, None] * K + k + i)
        right = tl.load(b + i[:, None] * K + k + i)
        total = tl.dot(left, right.T, total)
    if ATOMIC:
        tl.atomic_add(out + i[:, None] * 64 + i, total)
    else:
        tl.store(out + i[:, None] * 64 + i, total)


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_nan_is_traced_through_a_pipelined_product(dtype, atomic):
    a, b = torch.ones(2, 64, 256, dtype=dtype)
    b[5, 130] = float("nan")
    message = error_of(multiply[(1,)], a, b, torch.zeros(64, 64), 256, atomic)
    assert f"loaded here from element {5 * 256 + 130} of `b`" in message
    b[5, 130], a[7, 130] = INF, 0
    error, note = error_of(multiply[(1,)], a, b, torch.zeros(64, 64), 256, atomic).splitlines()
    assert f"element {7 * 64 + 5} of `out`" in error
    assert note.startswith(line_of(multiply, "tl.dot")) and "infinite" in note


@tegula.jit
def apply(x, out, FUNCTION: tl.constexpr):
    i = tl.arange(0, 128)
    y = FUNCTION(tl.load(x + i))
    tl.store(out + i, y + 1)


@pytest.mark.parametrize("function", [tl.log, tl.sqrt, tl.extra.libdevice.acos])
def test_a_math_functions_nan_is_placed_at_its_call(function):
    x = np.full(128, 0.5, np.float32)
    x[9] = -2
    error, note = error_of(apply[(1,)], x, x.copy(), function).splitlines()[:2]
    assert "element 9 of `out`" in error and note.startswith(line_of(apply, "y = FUNCTION"))


@tegula.jit
def fill_with_nan(out):
    tl.store(out, float("nan"))


def test_a_constant_nan_is_called_one():
    assert "a constant" in error_of(fill_with_nan[(1,)], np.zeros(1, np.float32))
