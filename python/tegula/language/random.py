"""Random numbers from the Philox generator: each is a function of a seed and an offset."""

from __future__ import annotations

from typing import Any

from tegula.errors import CompilationError
from tegula.language import math
from tegula.language._arithmetic import maximum, where
from tegula.language._builder import builtin
from tegula.language._casts import bits_of, to
from tegula.language._creation import zeros_like
from tegula.language._tensor import as_int, as_tensor, tensor
from tegula.language._types import float32, uint32, uint64

__all__ = [
    "pair_uniform_to_normal", "philox", "philox_impl", "rand", "rand4x", "randint", "randint4x",
    "randn", "randn4x", "uint_to_uniform_float",
]  # fmt: skip

Words = tuple[tensor, ...]

N_ROUNDS_DEFAULT = 10

# By word size, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
_MULTIPLIERS = {32: (0xD2511F53, 0xCD9E8D57), 64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {32: (0x9E3779B9, 0xBB67AE85), 64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}
_BELOW_ONE = 1 - 2.0**-24  # The largest float32 that is.
_TWO_PI = 6.283185307179586


def _as_word(value: Any) -> tensor:
    x = as_tensor(value)
    if not x.dtype.is_int() or x.dtype.int_bitwidth < 32:
        raise CompilationError(
            f"Philox works on integers of 32 or 64 bits, got {x.dtype}",
            help="convert with .to(tl.uint32)",
        )
    return bits_of(x, signed=False)


@builtin
def philox_impl(c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: int = 10) -> Words:
    """Run Philox on a counter of four words and a key of two."""
    word = _as_word(c0).dtype
    c0, c1, c2, c3, k0, k1 = (to(_as_word(x), word) for x in (c0, c1, c2, c3, k0, k1))
    m0, m2 = (to(multiplier, word) for multiplier in _MULTIPLIERS[word.int_bitwidth])
    step0, step1 = _KEY_STEPS[word.int_bitwidth]
    for _ in range(as_int(n_rounds, "n_rounds")):
        high0, high2 = math.umulhi(m0, c0), math.umulhi(m2, c2)
        c0, c1, c2, c3 = high2 ^ c1 ^ k0, m2 * c2, high0 ^ c3 ^ k1, m0 * c0
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


@builtin
def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: int = 10) -> Words:
    """Run Philox with a key that is made from a 64-bit seed."""
    if not as_tensor(seed).dtype.is_int():
        raise CompilationError(f"a seed is an integer, got {as_tensor(seed).dtype}")
    seed = to(seed, uint64)
    high = seed >> 32 if _as_word(c0).dtype is uint32 else 0
    return philox_impl(c0, c1, c2, c3, seed, high, n_rounds)


@builtin
def randint4x(seed: Any, offset: Any, n_rounds: int = 10) -> Words:
    """Return four random uint32 for each offset."""
    offset = as_tensor(offset)
    low = to(offset, uint32)
    zero = zeros_like(low)
    high = to(offset >> 32, uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, low, high, zero, zero, n_rounds)


@builtin
def randint(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """Return a random uint32 for each offset."""
    return randint4x(seed, offset, n_rounds)[0]


@builtin
def uint_to_uniform_float(x: Any) -> tensor:
    """Map random words to float32 that are uniform in [0, 1)."""
    signed = bits_of(_as_word(x))
    scale = _BELOW_ONE * 2.0 ** (1 - signed.dtype.int_bitwidth)
    return to(where(signed < 0, ~signed, signed), float32) * scale


@builtin
def rand4x(seed: Any, offsets: Any, n_rounds: int = 10) -> Words:
    """Return four float32 for each offset, uniform in [0, 1)."""
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


@builtin
def rand(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """Return a float32 for each offset, uniform in [0, 1)."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@builtin
def pair_uniform_to_normal(u1: Any, u2: Any) -> Words:
    """Map two uniform numbers to two standard normal ones, by the Box-Muller transform."""
    radius = math.sqrt(-2.0 * math.log(maximum(1e-7, u1)))
    angle = _TWO_PI * u2
    return radius * math.cos(angle), radius * math.sin(angle)


@builtin
def randn4x(seed: Any, offset: Any, n_rounds: int = 10) -> Words:
    """Return four standard normal float32 for each offset."""
    a, b, c, d = rand4x(seed, offset, n_rounds)
    return *pair_uniform_to_normal(a, b), *pair_uniform_to_normal(c, d)


@builtin
def randn(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """Return a standard normal float32 for each offset."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]
