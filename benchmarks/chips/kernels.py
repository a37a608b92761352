"""One source for both compilers. An argument is a pointer, or for Triton also a descriptor."""

from dsl import dsl, tl


@dsl.jit
def load(x, row, column, stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    if isinstance(x, tl.tensor):
        rows = row + tl.arange(0, ROWS)[:, None]
        return tl.load(x + rows * stride + column + tl.arange(0, COLUMNS)[None, :])
    else:
        return x.load([row, column])


@dsl.jit
def store(x, row, column, stride, tile):
    rows = row + tl.arange(0, tile.shape[0])[:, None]
    tl.store(x + rows * stride + column + tl.arange(0, tile.shape[1])[None, :], tile)


@dsl.jit
def matmul(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
           SPECIALIZES: tl.constexpr):  # fmt: skip
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=SPECIALIZES):
        total = tl.dot(load(a, m, k, K, BM, BK), load(b, n, k, K, BN, BK).T, total)
    store(c, m, n, N, total)


@dsl.jit
def load_scales(x, row, group, groups, ROWS: tl.constexpr, GROUPS: tl.constexpr,
                TILED: tl.constexpr):  # fmt: skip
    """With `TILED`, they come in the standard tiles of 128 rows by 4 scales."""
    if not TILED:
        return load(x, row, group, groups, ROWS, GROUPS)
    else:
        if isinstance(x, tl.tensor):
            tiles = load(x, row // 128, group * 128, groups * 128, ROWS // 128, GROUPS * 128)
        else:
            tiles = x.load([0, row // 128, group // 4, 0, 0])
        tiles = tiles.reshape(ROWS // 128, GROUPS // 4, 32, 4, 4).trans(0, 3, 2, 1, 4)
        return tiles.reshape(ROWS, GROUPS)


@dsl.jit
def scaled_matmul(a, b, a_scales, b_scales, c, N, K, BM: tl.constexpr, BN: tl.constexpr,
                  BK: tl.constexpr, FORMAT: tl.constexpr, GROUP: tl.constexpr,
                  TILED: tl.constexpr, SPECIALIZES: tl.constexpr):  # fmt: skip
    """`K`, `BK` and `GROUP` count bytes."""
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    GROUPS: tl.constexpr = BK // GROUP
    total = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(K // BK, warp_specialize=SPECIALIZES):
        left, right = load(a, m, step * BK, K, BM, BK), load(b, n, step * BK, K, BN, BK)
        left_scales = load_scales(a_scales, m, step * GROUPS, K // GROUP, BM, GROUPS, TILED)
        right_scales = load_scales(b_scales, n, step * GROUPS, K // GROUP, BN, GROUPS, TILED)
        total = tl.dot_scaled(left, left_scales, FORMAT, right.T, right_scales, FORMAT, total)
    store(c, m, n, N, total)


@dsl.jit
def attend(queries, keys, values, scale, peak, total, mix):
    scores = tl.dot(queries, keys.T)
    new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
    weights = tl.exp2(scores * scale - new_peak[:, None])
    decay = tl.exp2(peak - new_peak)
    total = total * decay + tl.sum(weights, axis=1)
    return new_peak, total, tl.dot(weights.to(values.dtype), values, mix * decay[:, None])


@dsl.jit
def attention(q, k, v, out, length, scale, BM: tl.constexpr, BN: tl.constexpr, DIM: tl.constexpr,
              SPECIALIZES: tl.constexpr):  # fmt: skip
    first = tl.program_id(1) * length
    m = first + tl.program_id(0) * BM
    queries = load(q, m, 0, DIM, BM, DIM)
    peak, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    mix = tl.zeros((BM, DIM), tl.float32)
    for n in tl.range(0, length, BN, warp_specialize=SPECIALIZES):
        keys, values = load(k, first + n, 0, DIM, BN, DIM), load(v, first + n, 0, DIM, BN, DIM)
        peak, total, mix = attend(queries, keys, values, scale, peak, total, mix)
    store(out, m, 0, DIM, mix / total[:, None])


@dsl.jit
def attention_backward(q, k, v, d_out, log_totals, deltas, d_k, d_v, length, scale,
                       BM: tl.constexpr, BN: tl.constexpr, DIM: tl.constexpr,
                       SPECIALIZES: tl.constexpr):  # fmt: skip
    """The gradients of `BN` keys and values."""
    first = tl.program_id(1) * length
    n = first + tl.program_id(0) * BN
    keys, values = load(k, n, 0, DIM, BN, DIM), load(v, n, 0, DIM, BN, DIM)
    d_keys, d_values = tl.zeros((BN, DIM), tl.float32), tl.zeros((BN, DIM), tl.float32)
    for m in tl.range(0, length, BM, warp_specialize=SPECIALIZES):
        queries, d_mix = (
            load(q, first + m, 0, DIM, BM, DIM),
            load(d_out, first + m, 0, DIM, BM, DIM),
        )
        rows = first + m + tl.arange(0, BM)
        weights = tl.exp2(tl.dot(keys, queries.T) * scale - tl.load(log_totals + rows)[None, :])
        d_values = tl.dot(weights.to(keys.dtype), d_mix, d_values)
        d_scores = weights * (tl.dot(values, d_mix.T) - tl.load(deltas + rows)[None, :])
        d_keys = tl.dot(d_scores.to(keys.dtype), queries, d_keys)
    store(d_k, n, 0, DIM, d_keys)
    store(d_v, n, 0, DIM, d_values)


@dsl.jit
def paged_decode(q, k, v, out, tables, page_counts, table_stride, scale, BM: tl.constexpr,
                 PAGE: tl.constexpr, DIM: tl.constexpr, SPECIALIZES: tl.constexpr):  # fmt: skip
    """`BM` heads share a cache."""
    sequence = tl.program_id(0)
    queries = load(q, sequence * BM, 0, DIM, BM, DIM)
    peak, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    mix = tl.zeros((BM, DIM), tl.float32)
    for page in tl.range(tl.load(page_counts + sequence), warp_specialize=SPECIALIZES):
        n = tl.load(tables + sequence * table_stride + page) * PAGE
        keys, values = load(k, n, 0, DIM, PAGE, DIM), load(v, n, 0, DIM, PAGE, DIM)
        peak, total, mix = attend(queries, keys, values, scale, peak, total, mix)
    store(out, sequence * BM, 0, DIM, mix / total[:, None])


@dsl.jit
def experts(x, weights, out, tokens, expert_of_tile, N, K, BM: tl.constexpr, BN: tl.constexpr,
            BK: tl.constexpr, SPECIALIZES: tl.constexpr):  # fmt: skip
    """Tokens have been sorted by expert."""
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    rows = tl.load(tokens + m + tl.arange(0, BM))
    first = tl.load(expert_of_tile + tl.program_id(0)) * N + n
    total = tl.zeros((BM, BN), tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=SPECIALIZES):
        if isinstance(x, tl.tensor):
            left = tl.load(x + rows[:, None] * K + k + tl.arange(0, BK)[None, :])
        else:
            left = x.gather(rows, k)
        total = tl.dot(left, load(weights, first, k, K, BN, BK).T, total)
    store(out, m, n, N, total)
