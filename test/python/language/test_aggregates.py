"""Classes whose instances are values of a kernel."""

from __future__ import annotations

import pytest
import torch

import tegula
import tegula.language as tl
from tegula.language.core import _aggregate as aggregate
from tiles import assert_same, compute, integers, launch


@aggregate
class Cursor:
    at: tl.tensor
    N: tl.constexpr

    @tegula.constexpr_function
    def __init__(self, at, N):
        self.N, self.at = tl.constexpr(N), at

    @tegula.constexpr_function
    def half(self):
        return self.N.value // 2

    @tegula.jit
    def write(self, value):
        tl.store(self.at + tl.arange(0, self.half()), value)
        return Cursor(self.at + self.N, self.N)

    @staticmethod
    @tegula.jit
    def at_start(at):
        return Cursor(at, 4)


@tegula.jit
def write_odd_numbers(out, count):
    cursor = Cursor.at_start(out)
    for i in range(count):
        if i % 2:
            cursor = cursor.write(i)


def test_an_aggregate_passes_through_calls_branches_and_loops():
    (out,) = launch(write_odd_numbers, (1,), torch.zeros(12, dtype=torch.int32), 5)
    assert out.tolist() == [1, 1, 0, 0, 3, 3, 0, 0, 0, 0, 0, 0]


@aggregate
class Complex:
    re: tl.tensor
    im: tl.tensor = 0

    @tegula.jit
    def __add__(self, other):
        return Complex(self.re + other.re, self.im + other.im)

    @tegula.jit
    def __rmul__(self, factor):
        return Complex(factor * self.re, factor * self.im)

    @tegula.jit
    def __neg__(self):
        return -1 * self

    @tegula.jit
    def __gt__(self, other):
        return self.re > other

    @tegula.jit
    def __getitem__(self, index):
        return (self.re, self.im)[index]

    @tegula.jit
    def __not__(self):
        return (self.re == 0) & (self.im == 0)

    @tegula.jit
    def logical_and(self, other):
        return (not self) & other


@aggregate
class Scaled(Complex):
    SCALE: tl.constexpr = 10
    parts: tl.tuple = ()

    @tegula.jit
    def size(self):
        return self.SCALE * (self.re + self.im) + len(self.parts)


@tegula.jit
def operators(x, y):
    z = -(x * Complex(x, im=y) + Complex(y))
    scaled = tl.aggregate_replace(Scaled(x, y), im=x, parts=(x, 1))
    tl.static_assert(isinstance(scaled, Complex) and scaled.type.fields[2] == "SCALE")
    return z[0], z[1], x < z, not z, x > 0 and z, scaled.size()


def test_operators_defaults_and_inheritance():
    x, y = integers((16,), -2, 2), integers((16,), -2, 2, seed=1)
    re, im = -(x * x + y), -x * y
    is_zero = (re == 0) & (im == 0)
    expected = re, im, x < re, is_zero, is_zero & (x > 0), 20 * x + 2
    assert_same(compute(operators, x, y), expected)


@aggregate
class Settings:
    gain: tl.constexpr

    @tegula.jit
    def apply(self, x):
        return x * self.gain


def test_an_aggregate_of_constants_is_made_on_the_host(monkeypatch):
    @tegula.jit
    def kernel(x, settings: tl.constexpr):
        tl.store(x, settings.apply(tl.load(x)))

    settings = Settings(3)
    assert launch(kernel, (1,), torch.tensor([2]), settings)[0].item() == 6
    monkeypatch.setattr(Settings, "apply", tegula.constexpr_function(lambda self, x: 9))
    assert launch(kernel, (1,), torch.tensor([2]), settings)[0].item() == 9


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Settings(), "needs a value for its field `gain`"),
        (lambda: Settings(1, 2), "takes one value for each of gain"),
        (lambda: Settings(1, gian=2), "has no field `gian`"),
        (lambda: setattr(Settings(1), "gain", 2), "make a new one with tl.aggregate_replace"),
        (lambda: tl.aggregate_replace((1, 2), gain=2), "takes an aggregate"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, AttributeError), match=message):
        mistake()
