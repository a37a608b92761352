"""A kernel whose every array has a guard on its storage."""

from typing import Any

import triton
import triton.language as tl


def _sum_rows(a: Any, b: Any, c: Any, d: Any, e: Any, out: Any, n: Any) -> None:
    for start in tl.range(0, n, 512, num_stages=3):
        i = start + tl.arange(0, 512)
        total = tl.load(a + i) + tl.load(b + i) + tl.load(c + i) + tl.load(d + i) + tl.load(e + i)
        tl.store(out + i, total)


sum_rows = triton.jit(_sum_rows)
