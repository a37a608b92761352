"""Kernels that can be made as long as one likes, each by repeating one kind of step."""

import textwrap
from typing import NamedTuple

_KERNEL = """import triton
import triton.language as tl


@triton.jit
def helper(v, w):
    return tl.where(v > w, v - w, v + w)


@triton.jit
def kernel(x, y, index, n):
    i = tl.arange(0, 1024)
    square = tl.arange(0, 64)[:, None] * n + tl.arange(0, 64)[None, :]
    k = i + tl.program_id(0)
    v = tl.load(x + i)
    t = tl.load(x + square)
{steps}
    tl.store(y + {result})
"""
_VECTOR, _SQUARE, _INDEXED = "i, v", "square, t", "i, tl.load(x + k)"


class Form(NamedTuple):
    step: str  # `{s}` is the step's number, from 1, and `{bit}` a power of two below 1,024.
    steps: int = 100  # In the shorter kernel.
    result: str = _VECTOR
    warps: int = 4

    def write(self, count: int) -> str:
        steps = (self.step.format(s=s, bit=1 << (10 - s) % 10) for s in range(1, count + 1))
        body = textwrap.indent("\n".join(steps), "    ")
        return _KERNEL.format(steps=body, result=self.result)


_BUTTERFLY = """low, high = tl.split(tl.trans(tl.reshape(v, (512 // {bit}, 2, {bit})), 0, 2, 1))
v = tl.reshape(tl.trans(tl.join(low + high, low - high), 0, 2, 1), (1024,))"""
_PRODUCT = "tl.dot(t.to(tl.float16), tl.load(x + square + {at} * n).to(tl.float16))"

FORMS = {
    "arithmetic": Form("v = v * v + {s}"),
    "math": Form("v = tl.exp(v) - tl.log(v + {s})"),
    "calls": Form("v = helper(v, {s})"),
    "remainders": Form("k = (k + {s}) % n", result=_INDEXED),
    "quotients": Form("k = k // n + k * {s}", result=_INDEXED),
    "index_sums": Form("k = k + tl.load(index + {s}) * n", result=_INDEXED),
    "index_products": Form("k = k * (n + {s})", result=_INDEXED),
    "selected_indices": Form("k = tl.where(k < n * {s}, k + {s}, i)", result=_INDEXED),
    "loads": Form("v += tl.load(x + i + {s} * n, mask=i < n)"),
    "dependent_loads": Form("k = tl.load(index + k)", result=_INDEXED),
    "stores": Form("tl.store(y + i + {s} * n, v + {s}, mask=i < n)"),
    "loads_and_stores": Form("tl.store(y + i + {s} * n, v)\nv += tl.load(y + i + {s})"),
    "atomics": Form("v += tl.atomic_add(y + i + {s} * n, v)"),
    "branches": Form("if n > {s}:\n    v += tl.load(x + i + {s})"),
    "loops": Form("for j in range(n):\n    v += tl.load(x + i + j * {s})"),
    "while_loops": Form("while tl.sum(v) < {s}:\n    v += 1", 10),
    "reductions": Form("v = v - tl.max(v) * {s}", 30),
    "scans": Form("v = tl.cumsum(v, 0)", 30),
    "transposes": Form("t = t.T + tl.load(x + square + {s})", 10, _SQUARE),
    "reshapes": Form("v = tl.reshape(tl.reshape(v, (1024 // {bit}, {bit})).T, (1024,)) + v", 10),
    "butterflies": Form(_BUTTERFLY, 10),
    "wide_butterflies": Form(_BUTTERFLY, 10, warps=2),
    "dots": Form(f"t = {_PRODUCT.format(at='{s}')}", 10, _SQUARE),
    "dot_loops": Form(f"for j in range(n):\n    t += {_PRODUCT.format(at='j')}", 10, _SQUARE),
}
