"""Ordinary kernels, whose arguments can make them slow."""

import tegula
import tegula.language as tl


@tegula.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: int,
    N: int,
    K: int,
    pitch: int,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    PRECISION: tl.constexpr,
    SWIZZLE: tl.constexpr,
    STOPS_EARLY: tl.constexpr,
) -> None:
    """`a @ b.T`, on any number of programs."""
    across = N // BN
    for tile in range(tl.program_id(0), M // BM * across, tl.num_programs(0)):
        rows = tile // across * BM + tl.arange(0, BM)
        columns = tile % across * BN + tl.arange(0, BN)
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, K, BK):
            if STOPS_EARLY and start >= pitch:
                break
            k = start + tl.arange(0, BK)
            left = tl.load(a + rows[:, None] * pitch + k[None, :], swizzle=SWIZZLE)
            right = tl.load(b + columns[:, None] * K + k[None, :], swizzle=SWIZZLE)
            total = tl.dot(left, right.T, total, input_precision=PRECISION)
        tl.store(c + rows[:, None] * N + columns[None, :], total)


@tegula.jit
def rms_norm(x: tl.tensor, y: tl.tensor, pitch: int, stride: int, N: tl.constexpr) -> None:
    row, i = tl.program_id(0), tl.arange(0, N)
    values = tl.load(x + row * pitch + i * stride).to(tl.float32)
    tl.store(y + row * N + i, values * tl.rsqrt(tl.sum(values * values) / N + 1e-6))


@tegula.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    sums: tl.tensor,
    rows: int,
    keys: int,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    """The grid's second axis splits the keys. `sums` has what is needed to merge the parts."""
    head, part, parts = tl.program_id(2), tl.program_id(1), tl.num_programs(1)
    m, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, 128)
    queries = tl.load(q + (head * rows + m)[:, None] * 128 + d[None, :])
    most, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    mix = tl.zeros((BM, 128), tl.float32)
    for start in range(part * BN, keys, parts * BN):
        at = (head * keys + start + tl.arange(0, BN))[:, None] * 128 + d[None, :]
        scores = tl.dot(queries, tl.load(k + at).T) * 0.1275
        new_most = tl.maximum(most, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_most[:, None]), tl.exp2(most - new_most)
        total = total * decay + tl.sum(weights, 1)
        mix = tl.dot(weights.to(tl.bfloat16), tl.load(v + at), mix * decay[:, None])
        most = new_most
    own = (head * parts + part) * rows + m
    tl.store(out + own[:, None] * 128 + d[None, :], mix / total[:, None])
    tl.store(sums + own, most + tl.log2(total))
