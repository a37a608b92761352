"""Kernels that are slow on purpose. The line at fault says so, and each has a launch that is fast."""

import os
from unittest import mock

import numpy as np

import tegula
import tegula.language as tl
from tegula.layout import Swizzle


@tegula.jit
def scale(x, y, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i * stride)  # slow: strided, starved
    tl.store(y + i, 2 * values)


@tegula.jit
def matmul(a, b, c, K, pitch, B: tl.constexpr, PRECISION: tl.constexpr, SWIZZLE: tl.constexpr):
    rows, columns = tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for k in range(0, K, B):  # slow: capped
        at = a + rows * pitch + k + columns
        left = tl.load(at, swizzle=SWIZZLE)  # slow: unaligned, unpipelined, conflicts
        right = tl.load(b + (k + rows) * B + columns)
        total = tl.dot(left, right, total, input_precision=PRECISION)  # slow: ieee, few_warps
    tl.store(c + rows * B + columns, total.to(tl.float16))


@tegula.jit
def normalize(x, y, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + i)  # slow: spills
    tl.store(y + i, row / tl.sum(row * row))


@tegula.jit
def symmetric_sum(x, y, steps, B: tl.constexpr, LATE: tl.constexpr):
    at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for step in range(steps):
        tile = tl.load(x + step * B * B + at)  # slow: transposes
        total += tile if LATE else tile + tile.T
    tl.store(y + at, total + total.T if LATE else total)


@tegula.jit
def chain(q, kv, out, steps, CHECKS: tl.constexpr):
    at = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    queries, mix = tl.load(q + at), tl.zeros((128, 128), tl.float32)
    for step in range(steps):  # slow: serial
        both = tl.load(kv + step * 128 * 128 + at)
        mix = tl.dot(tl.exp(tl.dot(queries, both.T)).to(tl.float16), both, mix)
    if CHECKS:
        tl.device_print("done")  # slow: prints
    tl.store(out + at, mix.to(tl.float16))


def insisting(plan):
    """What the planner's model prefers is no part of these tests."""
    return mock.patch.dict(os.environ, TEGULA_PLAN=plan)


def run_chain(stages=3, checks=False):
    arrays = (np.zeros((2, 128, 128), np.float16) for _ in range(3))
    with insisting(f"stages={stages} producer=1 handover=1 resident=1"):
        return chain.warmup(*arrays, 2, checks, num_warps=8, num_stages=stages, grid=(1,))


def run_scale(stride=1, block=1024, **options):
    x, y = np.zeros(4096, np.float32), np.zeros(1024, np.float32)
    return scale[(1,)](x, y, stride, block, **options)


def run_matmul(dtype=np.float16, pitch=128, precision="tf32", swizzle=None, plan="", **options):
    a, b, c = np.zeros((64, pitch), dtype), np.zeros((128, 64), dtype), np.zeros(4096, np.float16)
    stages = options.get("num_stages", 3)
    with insisting(f"stages={stages * (stages > 1)} persistent=0 {plan}"):
        return matmul[(1,)](a, b, c, 128, pitch, 64, precision, swizzle, **options)


def run_normalize(warps, **options):
    x, y = np.ones(16384, np.float32), np.ones(16384, np.float32)
    return normalize.warmup(x, y, 16384, num_warps=warps, grid=(1,), **options)


def run_symmetric_sum(late):
    x, y = np.zeros((2, 64, 64), np.float32), np.zeros((64, 64), np.float32)
    return symmetric_sum[(1,)](x, y, 2, 64, late)


SLOW = {
    "conflicts": lambda: run_matmul(swizzle=Swizzle(0, 0, 0)),
    "strided": lambda: run_scale(stride=4),
    "starved": lambda: run_scale(block=512, num_warps=16),
    "unaligned": lambda: run_matmul(pitch=129),
    "unpipelined": lambda: run_matmul(num_stages=1),
    "ieee": lambda: run_matmul(np.float32, precision="ieee"),
    "few_warps": lambda: run_matmul(num_warps=2),
    "capped": lambda: run_matmul(maxnreg=128),
    "serial": lambda: run_chain(stages=2),
    "prints": lambda: run_chain(checks=True),
    "spills": lambda: run_normalize(warps=1, require="num_warps"),
    "transposes": lambda: run_symmetric_sum(late=False),
}
FAST = {
    "scale": run_scale,
    "matmul": run_matmul,
    "matmul with the compiler's swizzle": lambda: run_matmul(swizzle=Swizzle(3, 3, 3)),
    "chain": run_chain,
    "normalize": lambda: run_normalize(warps=8),
    "symmetric_sum": lambda: run_symmetric_sum(late=True),
}

if __name__ == "__main__":
    for run in SLOW.values():
        run()
