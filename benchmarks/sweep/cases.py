"""The sweep's cases. Each makes its inputs, and gives a launch and the configurations to try."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.inputs import BF16, F16, F32, FP8, ints, ragged, randn, random_bits, starts
from benchmarks.yardstick import workloads

cdiv, tiles = workloads.cdiv, workloads.tiles
MATMUL_TILES = tiles((128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (64, 64, 64, 4, 4))
ATTENTION_TILES = workloads.attention_tiles((128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3))


class Workload(NamedTuple):
    launch: Callable[..., Any]  # Takes the module of kernels, and a configuration as keywords.
    out: Tensor
    configs: list[dict[str, int]]


def matmul(M: int, N: int, K: int, order: str = "nn", dtype: Any = BF16) -> Workload:
    a = randn(M, K, dtype=dtype) if order[0] == "n" else randn(K, M, dtype=dtype).T
    b = randn(K, N, dtype=dtype) if order[1] == "n" else randn(N, K, dtype=dtype).T
    out = randn(M, N, dtype=BF16 if dtype == FP8 else dtype)

    def launch(kernels: Any, **c: Any) -> None:
        grid = (cdiv(M, c["BM"]) * cdiv(N, c["BN"]),)
        kernels.matmul[grid](a, b, out, M, N, K, *a.stride(), *b.stride(), **c)

    configs = workloads.SKINNY_TILES[:2] if M <= 16 else MATMUL_TILES
    return Workload(launch, out, [c | {"BK": c["BK"] * 2 // dtype.itemsize} for c in configs])


def linear(batch: int, M: int, N: int, K: int) -> Workload:
    x, w, bias, out = randn(batch, M, K), randn(batch, N, K), randn(N), randn(batch, M, N)

    def launch(kernels: Any, **c: Any) -> None:
        grid = (cdiv(M, c["BM"]), cdiv(N, c["BN"]), batch)
        kernels.batched_linear[grid](x, w, bias, out, M, N, K, **c)

    return Workload(launch, out, MATMUL_TILES)


def split_k(M: int, N: int, K: int, parts: int) -> Workload:
    a, b, out = randn(M, K), randn(K, N), randn(M, N, dtype=F32)

    def launch(kernels: Any, **c: Any) -> None:
        out.zero_()
        kernels.split_k[(M // c["BM"], N // c["BN"], parts)](a, b, out, N, K, parts, **c)

    return Workload(launch, out, MATMUL_TILES[1:])


def experts(count: int, rows: int, N: int, K: int) -> Workload:
    x, w, out = randn(count * rows, K), randn(count, N, K), randn(count * rows, N)
    tokens = ints(torch.randperm(count * rows))
    choices = ints(torch.randint(count, (count * rows // 64,)).sort()[0])
    choices = choices[::2].repeat_interleave(2)

    def launch(kernels: Any, **c: Any) -> None:
        grid = (N // c["BN"], count * rows // c["BM"])
        kernels.experts[grid](x, w, tokens, choices, out, N, K, **c)

    return Workload(launch, out, MATMUL_TILES)


def grouped_matmul(groups: int, rows: int, N: int, K: int) -> Workload:
    sizes = ragged(groups, rows)
    x, w, out = randn(sum(sizes), K), randn(groups, N, K), randn(sum(sizes), N)
    arrays = [
        each for group in zip(x.split(sizes), w, out.split(sizes), strict=True) for each in group
    ]
    table, counts = ints([each.data_ptr() for each in arrays], torch.int64), ints(sizes)

    def launch(kernels: Any, arrays: Any = arrays, **c: Any) -> None:
        kernels.grouped_matmul[(132,)](table, counts, groups, N, K, **c)

    return Workload(launch, out, MATMUL_TILES[:2])


def ragged_matmul(count: int, rows: int, N: int, K: int) -> Workload:
    sizes = ragged(count, rows)
    x, w, out = randn(sum(sizes), K), randn(count, K, N), randn(sum(sizes), N)
    offsets = starts(sizes)

    def launch(kernels: Any, **c: Any) -> None:
        grid = (N // c["BN"], cdiv(max(sizes), c["BM"]), count)
        kernels.ragged_matmul[grid](x, w, offsets, out, N, K, **c)

    return Workload(launch, out, MATMUL_TILES[:2])


def int4(M: int, N: int, K: int) -> Workload:
    a, scale, out = randn(M, K), randn(N, dtype=F32), randn(M, N)
    packed = random_bits(N, K // 2, dtype=torch.uint8)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.matmul_int4[(N // c["BN"], cdiv(M, c["BM"]))](a, packed, scale, out, M, N, K, **c)

    return Workload(launch, out, tiles((16, 64, 128, 4, 4), (16, 32, 256, 2, 4)))


def conv(batch: int, side: int, C: int, F: int) -> Workload:
    x, w, out = randn(batch, side, side, C), randn(F, 3, 3, C), randn(batch, side, side, F)
    pixels = batch * side * side

    def launch(kernels: Any, **c: Any) -> None:
        kernels.conv3x3[(cdiv(pixels, c["BM"]), F // c["BN"])](
            x, w, out, pixels, side, side, C, F, **c
        )

    return Workload(launch, out, [c for c in MATMUL_TILES if c["BN"] <= F])


def attention(heads: int, S: int, D: int, causal: bool) -> Workload:
    q, k, v, out = (randn(heads, S, D) for _ in range(4))
    lse = randn(heads, S, dtype=F32)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.attention[(S // c["BM"], heads)](q, k, v, out, lse, S, D**-0.5, D, causal, **c)

    return Workload(launch, out, ATTENTION_TILES)


def grouped_attention(heads: int, S: int, D: int, has_bias: bool) -> Workload:
    q, out = randn(heads, S, D), randn(heads, S, D)
    k, v, bias = randn(heads // 4, S, D), randn(heads // 4, S, D), randn(S, S)
    lengths = ints(torch.randint(S // 2, S, (heads // 4,)))

    def launch(kernels: Any, **c: Any) -> None:
        grid = (S // c["BM"], heads)
        kernels.ragged_attention[grid](q, k, v, bias, lengths, out, S, D, has_bias, **c)

    return Workload(launch, out, ATTENTION_TILES[1:])


def packed_weights(M: int, N: int, K: int) -> Workload:
    a, scales, out = (randn(*shape, dtype=F16) for shape in ((M, K), (K // 128, N), (M, N)))
    packed = random_bits(K // 8, N, dtype=torch.int32)

    def launch(kernels: Any, **c: Any) -> None:
        grid = (N // c["BN"], cdiv(M, c["BM"]))
        kernels.packed_weights[grid](a, packed, scales, out, M, N, K, 128, **c)

    skinny = tiles((16, 64, 128, 4, 4), (16, 32, 128, 2, 4))
    return Workload(launch, out, skinny if M <= 16 else MATMUL_TILES[:2])


def block_scaled(M: int, N: int, K: int) -> Workload:
    a, b, out = randn(M, K, dtype=FP8), randn(N, K, dtype=FP8), randn(M, N)
    scales = randn(M, K // 128, dtype=F32), randn(N // 128, K // 128, dtype=F32)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.block_scaled[(M // c["BM"], N // c["BN"])](a, b, *scales, out, N, K, **c)

    return Workload(launch, out, workloads.attention_tiles((128, 128, 8, 4), (64, 128, 4, 4)))


def paged_attention(sequences: int, S: int, D: int) -> Workload:
    q, out = randn(sequences, 16, D), randn(sequences, 16, D)
    k, v = randn(sequences * S, D), randn(sequences * S, D)
    pages = ints(torch.randperm(sequences * S // 16))

    def launch(kernels: Any, **c: Any) -> None:
        kernels.paged_attention[(sequences,)](q, k, v, pages, out, S, D, **c)

    return Workload(launch, out, workloads.warps(4, BN=64) + workloads.warps(4, 8, BN=128))


def paged_prefill(sequences: int, new: int, S: int, D: int) -> Workload:
    q, out = randn(sequences * new, D), randn(sequences * new, D)
    k, v = randn(sequences * S, D), randn(sequences * S, D)
    pages = ints(torch.randperm(sequences * S // 64))
    lengths = ints(torch.randint(S // 4, S, (sequences,)))

    def launch(kernels: Any, **c: Any) -> None:
        kernels.paged_prefill[(new // c["BM"], sequences)](q, k, v, pages, lengths, out, S, D, **c)

    return Workload(launch, out, ATTENTION_TILES[1:])


def packed_attention(sequences: int, S: int, D: int) -> Workload:
    offsets = starts(torch.randint(S // 4, S, (sequences,)).tolist())
    q, k, v, out = (randn(int(offsets[-1]), 16, D) for _ in range(4))

    def launch(kernels: Any, **c: Any) -> None:
        grid = (S // c["BM"], 16, sequences)
        kernels.packed_attention[grid](q, k, v, offsets, out, 16, D, 128, **c)

    return Workload(launch, out, ATTENTION_TILES)


def linear_attention(heads: int, S: int, D: int) -> Workload:
    q, k, v, out = (randn(heads, S, D) for _ in range(4))

    def launch(kernels: Any, **c: Any) -> None:
        kernels.linear_attention[(D // 64, heads)](q, k, v, out, S, D, **c)

    return Workload(launch, out, workloads.warps(4, 8, BT=64, BV=64))


def recurrence(batch: int, S: int, C: int) -> Workload:
    x, decay, out = (randn(batch, S, C) for _ in range(3))

    def launch(kernels: Any, **c: Any) -> None:
        kernels.recurrence[(C // c["BLOCK"], batch)](x, decay, out, S, C, **c)

    return Workload(launch, out, workloads.warps(1, BLOCK=64) + workloads.warps(4, BLOCK=256))


def layer_norm(rows: int, cols: int, block: int) -> Workload:
    x, weight, out = randn(rows, cols), randn(cols), randn(rows, cols)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.layer_norm[(rows,)](x, weight, out, cols, **c)

    return Workload(launch, out, workloads.warps(4, 8, BLOCK=block))


def norm_gradient(rows: int, cols: int, programs: int) -> Workload:
    x, dy, out = (randn(rows, cols) for _ in range(3))
    sums = randn(programs, cols, dtype=F32)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.norm_gradient[(programs,)](x, dy, out, sums, rows, cols, **c)

    return Workload(launch, out, workloads.warps(8, 16, BLOCK=cols))


def matrix_vector(N: int, K: int) -> Workload:
    w, x, out = randn(N, K), randn(K), randn(N)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.matrix_vector[(N // c["BN"],)](w, x, out, K, **c)

    return Workload(
        launch, out, workloads.warps(4, BN=4, BK=1024) + workloads.warps(4, BN=16, BK=256)
    )


def column_sums(rows: int, cols: int) -> Workload:
    x, out = randn(rows, cols), randn(cols)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.column_sums[(cols // c["BN"],)](x, out, rows, cols, **c)

    return Workload(
        launch, out, workloads.warps(4, BM=64, BN=32) + workloads.warps(8, BM=128, BN=64)
    )


def rowwise(name: str, rows: int, cols: int, dtype: Any = BF16) -> Workload:
    x, out = randn(rows, cols, dtype=dtype), randn(rows, cols, dtype=dtype)
    args = (x, randn(cols), out, cols, 1e-6) if name == "rms_norm" else (x, out, cols)
    counts = (16, 32) if cols > 8192 else (4, 8) if cols > 1024 else (1, 4)
    configs = workloads.warps(*counts, BLOCK=1 << (cols - 1).bit_length())
    return Workload(lambda kernels, **c: getattr(kernels, name)[(rows,)](*args, **c), out, configs)


def transpose(rows: int, cols: int, dtype: Any) -> Workload:
    x, out = randn(rows, cols, dtype=dtype), randn(cols, rows, dtype=dtype)

    def launch(kernels: Any, **c: Any) -> None:
        kernels.transpose[(cdiv(rows, c["BLOCK"]), cdiv(cols, c["BLOCK"]))](x, out, rows, cols, **c)

    return Workload(launch, out, workloads.warps(4, BLOCK=32) + workloads.warps(4, BLOCK=64))


_ROWS: list[tuple[Any, ...]] = [
    (matmul, 512, 512, 512),
    (matmul, 1024, 1024, 1024),
    (matmul, 1536, 1536, 1536, "nt"),
    (matmul, 3072, 3072, 3072, "tn"),
    (matmul, 4096, 11008, 4096, "nt", F16),
    (matmul, 16384, 1024, 128, "nt"),
    (matmul, 256, 256, 32768, "tt"),
    (matmul, 4097, 4096, 1024),
    (matmul, 2000, 2002, 2004),
    (matmul, 1, 14336, 4096, "nt"),
    (matmul, 64, 8192, 8192, "nt"),
    (matmul, 2048, 2048, 2048, "nn", F32),
    (matmul, 4096, 4096, 2048, "nt", FP8),
    (linear, 1, 4096, 4096, 1024),
    (linear, 32, 512, 512, 256),
    (linear, 8, 1000, 776, 2048),
    (split_k, 512, 512, 16384, 8),
    (split_k, 128, 4096, 8192, 4),
    (experts, 8, 1024, 4096, 2048),
    (experts, 32, 128, 1024, 4096),
    (grouped_matmul, 8, 1024, 2048, 2048),
    (ragged_matmul, 16, 512, 2048, 2048),
    (int4, 1, 11008, 4096),
    (int4, 32, 8192, 8192),
    (conv, 32, 56, 64, 64),
    (conv, 64, 14, 512, 512),
    (attention, 64, 1024, 128, False),
    (attention, 64, 1024, 128, True),
    (attention, 256, 512, 64, False),
    (attention, 32, 4096, 64, True),
    (attention, 8, 16384, 128, True),
    (attention, 64, 2048, 32, False),
    (grouped_attention, 32, 4096, 128, False),
    (grouped_attention, 32, 2048, 64, True),
    (packed_weights, 16, 8192, 8192),
    (packed_weights, 2048, 4096, 4096),
    (block_scaled, 4096, 4096, 4096),
    (paged_attention, 256, 2048, 128),
    (paged_prefill, 64, 1024, 4096, 128),
    (packed_attention, 16, 2048, 128),
    (packed_attention, 16, 2048, 80),
    (linear_attention, 128, 4096, 128),
    (recurrence, 8, 2048, 4096),
    (layer_norm, 8192, 4096, 4096),
    (layer_norm, 8192, 5120, 1024),
    (norm_gradient, 8192, 4096, 132),
    (norm_gradient, 16384, 2048, 1056),
    (matrix_vector, 14336, 4096),
    (column_sums, 8192, 8192),
    (rowwise, "softmax", 65536, 781),
    (rowwise, "softmax", 262144, 128, F32),
    (rowwise, "softmax", 1024, 50257),
    (rowwise, "softmax", 2048, 16384, F32),
    (rowwise, "rms_norm", 32768, 2048),
    (rowwise, "cumsum", 32768, 1000, F32),
    (transpose, 8191, 4099, F32),
    (transpose, 4096, 16384, F32),
]


CASES: dict[str, Callable[[], Workload]] = {
    "_".join([make.__name__, *(str(x).removeprefix("torch.") for x in sizes)]): partial(
        make, *sizes
    )
    for make, *sizes in _ROWS
}
