"""Differently written relatives of the yardstick's kernels."""

import triton
import triton.language as tl


@triton.jit
def batched_linear(x, w, bias, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n, batch = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.program_id(2)
    px = tl.make_block_ptr(x + batch * M * K, (M, K), (K, 1), (m, 0), (BM, BK), (1, 0))
    pw = tl.make_block_ptr(w + batch * N * K, (K, N), (1, K), (0, n), (BK, BN), (0, 1))
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        tx = tl.load(px, boundary_check=(0, 1), padding_option="zero")
        total += tl.dot(tx, tl.load(pw, boundary_check=(0, 1), padding_option="zero"))
        px, pw = tl.advance(px, (0, BK)), tl.advance(pw, (BK, 0))
    features = n + tl.arange(0, BN)
    total += tl.load(bias + features, mask=features < N)[None, :]
    result = tl.make_block_ptr(out + batch * M * N, (M, N), (N, 1), (m, n), (BM, BN), (1, 0))
    tl.store(result, (total * tl.sigmoid(total)).to(tl.bfloat16), boundary_check=(0, 1))


@triton.jit
def split_k(a, b, out, N, K, PARTS: tl.constexpr,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):  # fmt: skip
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.program_id(2) * BK + tl.arange(0, BK)
    pa, pb = a + m[:, None] * K + k[None, :], b + k[:, None] * N + n[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // (BK * PARTS)):
        total += tl.dot(tl.load(pa), tl.load(pb))
        pa += BK * PARTS
        pb += BK * PARTS * N
    tl.atomic_add(out + m[:, None] * N + n[None, :], total, sem="relaxed")


@triton.jit
def experts(x, w, tokens, choices, out, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.load(tokens + tl.program_id(1) * BM + tl.arange(0, BM))
    expert = tl.load(choices + tl.program_id(1) * BM // 64).to(tl.int64)
    n, k = tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, BK)
    px = x + rows[:, None] * K + k[None, :]
    pw = w + expert * N * K + n[None, :] * K + k[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        total = tl.dot(tl.load(px), tl.load(pw), total)
        px += BK
        pw += BK
    tl.store(out + rows[:, None] * N + n[None, :], total)


@triton.jit
def ragged_attention(q, k, v, bias, lengths, out, S, D: tl.constexpr, HAS_BIAS: tl.constexpr,
                     BM: tl.constexpr, BN: tl.constexpr):  # fmt: skip
    """Four heads of queries share one of keys and values."""
    rows, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    at = (tl.program_id(1) * S + rows[:, None]) * D + d[None, :]
    group = tl.program_id(1) // 4
    length = tl.load(lengths + group)
    tq = (tl.load(q + at) * (D**-0.5 * 1.44269504)).to(tl.bfloat16)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    result = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        keys = start + tl.arange(0, BN)
        across = (group * S + keys[:, None]) * D + d[None, :]
        scores = tl.dot(tq, tl.trans(tl.load(k + across, mask=keys[:, None] < length, other=0.0)))
        if HAS_BIAS:
            scores += tl.load(bias + rows[:, None] * S + keys[None, :])
        scores = tl.where(keys[None, :] < length, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        tv = tl.load(v + across, mask=keys[:, None] < length, other=0.0)
        result = tl.dot(weights.to(tl.bfloat16), tv, result * shrink[:, None])
        top = new_top
    tl.store(out + at, result / total[:, None])


@triton.jit
def packed_weights(a, packed, scales, out, M, N, K, group,
                   BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):  # fmt: skip
    """Eight weights a word, down the columns, and a scale for each group of rows."""
    m = tl.program_id(1) * BM + tl.arange(0, BM)
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        ta = tl.load(a + m[:, None] * K + k[None, :], mask=m[:, None] < M, other=0.0)
        words = tl.load(packed + k[:, None] // 8 * N + n[None, :])
        scale = tl.load(scales + k[:, None] // group * N + n[None, :])
        weights = ((words >> (k[:, None] % 8 * 4)) & 15).to(tl.float16) - 8
        total = tl.dot(ta, weights * scale, total)
    tl.store(out + m[:, None] * N + n[None, :], total, mask=m[:, None] < M)


@triton.jit
def block_scaled(a, b, a_scales, b_scales, out, N, K, BM: tl.constexpr, BN: tl.constexpr):
    """8-bit floats, scaled by 1 x 128 blocks of A and 128 x 128 blocks of B."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(K // 128):
        k = step * 128 + tl.arange(0, 128)
        part = tl.dot(tl.load(a + m[:, None] * K + k), tl.load(b + n[None, :] * K + k[:, None]))
        left = tl.load(a_scales + m * (K // 128) + step)
        right = tl.load(b_scales + n // 128 * (K // 128) + step)
        total += part * left[:, None] * right[None, :]
    tl.store(out + m[:, None] * N + n[None, :], total)


@triton.jit
def paged_attention(q, k, v, pages, out, S, D: tl.constexpr, BN: tl.constexpr):
    """One step of decoding for 16 heads that share keys and values, in pages of 16 tokens."""
    d = tl.arange(0, D)
    at = (tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]) * D + d[None, :]
    tq = tl.load(q + at)
    top = tl.full((16,), float("-inf"), tl.float32)
    total = tl.zeros((16,), tl.float32)
    result = tl.zeros((16, D), tl.float32)
    for start in range(0, S, BN):
        tokens = start + tl.arange(0, BN)
        page = tl.load(pages + tl.program_id(0) * (S // 16) + tokens // 16)
        across = (page * 16 + tokens % 16)[:, None] * D + d[None, :]
        scores = tl.dot(tq, tl.load(k + across).T) * D**-0.5
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        result = tl.dot(weights.to(tl.bfloat16), tl.load(v + across), result * shrink[:, None])
        top = new_top
    tl.store(out + at, result / total[:, None])


@triton.jit
def packed_attention(q, k, v, starts, out, HEADS: tl.constexpr, D: tl.constexpr,
                     WIDE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):  # fmt: skip
    """Causal, over sequences that lie end to end, with heads that are padded by hand."""
    first = tl.load(starts + tl.program_id(2))
    length = tl.load(starts + tl.program_id(2) + 1) - first
    if tl.program_id(0) * BM >= length:
        return
    rows, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, WIDE)
    at = ((first + rows[:, None]) * HEADS + tl.program_id(1)) * D + d[None, :]
    tq = tl.load(q + at, mask=(rows[:, None] < length) & (d[None, :] < D), other=0.0)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    result = tl.zeros((BM, WIDE), tl.float32)
    for start in range(0, tl.minimum((tl.program_id(0) + 1) * BM, length), BN):
        keys = start + tl.arange(0, BN)
        across = ((first + keys[:, None]) * HEADS + tl.program_id(1)) * D + d[None, :]
        live = (keys[:, None] < length) & (d[None, :] < D)
        scores = tl.dot(tq, tl.load(k + across, mask=live, other=0.0).T) * (D**-0.5 * 1.44269504)
        scores = tl.where(rows[:, None] >= keys[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        tv = tl.load(v + across, mask=live, other=0.0)
        result = tl.dot(weights.to(tl.bfloat16), tv, result * shrink[:, None])
        top = new_top
    tl.store(out + at, result / total[:, None], mask=(rows[:, None] < length) & (d[None, :] < D))


@triton.jit
def linear_attention(q, k, v, out, S, D: tl.constexpr, BT: tl.constexpr, BV: tl.constexpr):
    """Chunk by chunk, with a state that is both a sum and a factor."""
    t, d = tl.arange(0, BT), tl.arange(0, D)
    features = tl.program_id(0) * BV + tl.arange(0, BV)
    state = tl.zeros((D, BV), tl.float32)
    for start in range(0, S, BT):
        rows = (tl.program_id(1) * S + start + t)[:, None] * D
        tq, tk, tv = tl.load(q + rows + d), tl.load(k + rows + d), tl.load(v + rows + features)
        scores = tl.where(t[:, None] >= t[None, :], tl.dot(tq, tk.T), 0.0).to(tl.bfloat16)
        tl.store(out + rows + features, tl.dot(tq, state.to(tl.bfloat16)) + tl.dot(scores, tv))
        state += tl.dot(tk.T, tv)


@triton.jit
def recurrence(x, decay, out, S, C, BLOCK: tl.constexpr):
    at = tl.program_id(1) * S * C + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    state = tl.zeros((BLOCK,), tl.float32)
    for _ in range(S):
        state = state * tl.sigmoid(tl.load(decay + at).to(tl.float32)) + tl.load(x + at)
        tl.store(out + at, state)
        at += C


@triton.jit
def layer_norm(x, weight, out, cols, BLOCK: tl.constexpr):
    """Three passes over a row of any length."""
    x += tl.program_id(0) * cols
    sums, squares = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, cols, BLOCK):
        c = start + tl.arange(0, BLOCK)
        sums += tl.load(x + c, mask=c < cols, other=0.0)
    mean = tl.sum(sums) / cols
    for start in range(0, cols, BLOCK):
        c = start + tl.arange(0, BLOCK)
        centred = tl.where(c < cols, tl.load(x + c, mask=c < cols, other=0.0) - mean, 0.0)
        squares += centred * centred
    scale = tl.rsqrt(tl.sum(squares) / cols + 1e-6)
    for start in range(0, cols, BLOCK):
        c = start + tl.arange(0, BLOCK)
        centred = tl.load(x + c, mask=c < cols, other=0.0) - mean
        result = centred * scale * tl.load(weight + c, mask=c < cols)
        tl.store(out + tl.program_id(0) * cols + c, result, mask=c < cols)


@triton.jit
def norm_gradient(x, dy, dx, weight_sums, rows, cols, BLOCK: tl.constexpr):
    """Few programs, each with many rows."""
    c = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        tx = tl.load(x + row * cols + c, mask=c < cols, other=0.0).to(tl.float32)
        tdy = tl.load(dy + row * cols + c, mask=c < cols, other=0.0).to(tl.float32)
        along, mean = tl.sum(tx * tdy) / cols, tl.sum(tdy) / cols
        tl.store(dx + row * cols + c, tdy - tx * along - mean, mask=c < cols)
        total += tdy * tx
    tl.store(weight_sums + tl.program_id(0) * cols + c, total, mask=c < cols)


@triton.jit
def matrix_vector(w, x, out, K, BN: tl.constexpr, BK: tl.constexpr):
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BN, BK), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        total += tl.load(w + n[:, None] * K + k).to(tl.float32) * tl.load(x + k)
    tl.store(out + n, tl.sum(total, 1))


@triton.jit
def column_sums(x, out, rows, cols, BM: tl.constexpr, BN: tl.constexpr):
    c = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, rows, BM):
        r = start + tl.arange(0, BM)[:, None]
        total += tl.load(x + r * cols + c, mask=(r < rows) & (c < cols), other=0.0)
    tl.store(out + c, tl.sum(total, 0), mask=c < cols)


@triton.jit
def grouped_matmul(
    table, sizes, groups, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Each group has its arrays in a table of pointers. Programs take its tiles in turn."""
    tile, first = tl.program_id(0), 0
    for group in range(groups):
        M = tl.load(sizes + group)
        a = tl.load(table + 3 * group).to(tl.pointer_type(tl.bfloat16))
        b = tl.load(table + 3 * group + 1).to(tl.pointer_type(tl.bfloat16))
        c = tl.load(table + 3 * group + 2).to(tl.pointer_type(tl.bfloat16))
        end = first + tl.cdiv(M, BM) * (N // BN)
        while tile < end:
            m = (tile - first) // (N // BN) * BM + tl.arange(0, BM)
            n = (tile - first) % (N // BN) * BN + tl.arange(0, BN)
            total = tl.zeros((BM, BN), tl.float32)
            for start in range(0, K, BK):
                k = start + tl.arange(0, BK)
                left = tl.load(a + m[:, None] * K + k[None, :], mask=m[:, None] < M, other=0.0)
                total = tl.dot(left, tl.load(b + n[:, None] * K + k[None, :]).T, total)
            tl.store(c + m[:, None] * N + n[None, :], total, mask=m[:, None] < M)
            tile += tl.num_programs(0)
        first = end


@triton.jit
def ragged_matmul(x, w, starts, out, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The rows of each expert lie together, and a block pointer ends where they do."""
    expert, m, n = tl.program_id(2), tl.program_id(1) * BM, tl.program_id(0) * BN
    first = tl.load(starts + expert)
    rows = tl.load(starts + expert + 1) - first
    if m < rows:
        px = tl.make_block_ptr(x + first * K, (rows, K), (K, 1), (m, 0), (BM, BK), (1, 0))
        pw = tl.make_block_ptr(w + expert * K * N, (K, N), (N, 1), (0, n), (BK, BN), (1, 0))
        total = tl.zeros((BM, BN), tl.float32)
        for _ in range(0, K, BK):
            left = tl.load(px, boundary_check=(0,), padding_option="zero")
            total = tl.dot(left, tl.load(pw), total)
            px, pw = tl.advance(px, (0, BK)), tl.advance(pw, (BK, 0))
        result = tl.make_block_ptr(out + first * N, (rows, N), (N, 1), (m, n), (BM, BN), (1, 0))
        tl.store(result, total.to(tl.bfloat16), boundary_check=(0,))


@triton.jit
def paged_prefill(
    q, k, v, pages, lengths, out, S, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """New tokens attend to a cached prefix, a page at a time and from the last page back."""
    sequence, d = tl.program_id(1), tl.arange(0, D)
    rows = (sequence * tl.num_programs(0) + tl.program_id(0)) * BM + tl.arange(0, BM)
    tq, length = tl.load(q + rows[:, None] * D + d[None, :]), tl.load(lengths + sequence)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    result = tl.zeros((BM, D), tl.float32)
    for page in range(tl.cdiv(length, BN) - 1, -1, -1):
        slots = tl.load(pages + sequence * (S // BN) + page) * BN + tl.arange(0, BN)
        across = slots[:, None] * D + d[None, :]
        scores = tl.dot(tq, tl.load(k + across).T) * (D**-0.5 * 1.44269504)
        scores = tl.where(page * BN + tl.arange(0, BN)[None, :] < length, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        result = tl.dot(weights.to(tl.bfloat16), tl.load(v + across), result * shrink[:, None])
        top = new_top
    tl.store(out + rows[:, None] * D + d[None, :], result / total[:, None])
