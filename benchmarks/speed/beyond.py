"""Times what Triton cannot say, tensor views and tiles of any size, beside its nearest rival.

    python -m benchmarks.speed.beyond

Each side runs at its best configuration, with a cold L2, once all have been checked.
"""

import sys
from functools import partial

import torch
from torch.nn.attention import SDPBackend

import tegula
import tegula.language as tl
from benchmarks.yardstick import run, workloads

kernels = run.load_kernels("tegula")
normal = partial(torch.randn, dtype=torch.bfloat16)


@tegula.jit
def convolve(x, w, out, N, H, W, C, F, R: tl.constexpr, STRIDE: tl.constexpr, PAD: tl.constexpr,
             DILATION: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):  # fmt: skip
    image = tl.make_view(x, (N, H, W, C)).pad(1, PAD, PAD).pad(2, PAD, PAD)
    windows = image.window(2, R, STRIDE, DILATION).window(1, R, STRIDE, DILATION)
    patches = windows.reorder(2, 4, 0, 1, 3, 5).unfold(2, 4)  # Row tap, column tap, pixel, channel.
    filters = tl.make_view(w, (F, R * R * C)).reorder(1, 0)
    pixel, feature = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    per_tap = tl.cdiv(C, BK)
    for step in range(R * R * per_tap):
        tap, channel = step // per_tap, step % per_tap * BK
        left = patches.select(0, tap // R).select(0, tap % R).load((pixel, channel), (BM, BK))
        total = tl.dot(left, filters.load((tap * C + channel, feature), (BK, BN)), total)
    tl.make_view(out, (patches.lengths[2], F)).store((pixel, feature), total)


def convolution(batch, side, C):
    x, w, out = normal(batch, side, side, C), normal(C, 3, 3, C), normal(batch, side, side, C)
    pixels = batch * side * side

    def grid(c):
        return tegula.cdiv(pixels, c["BM"]), C // c["BN"]

    views = partial(convolve[grid], x, w, out, batch, side, side, C, C, 3, 1, 1, 1)
    pointers = partial(kernels.conv3x3[grid], x, w, out, pixels, side, side, C, C)
    return out, *([partial(f, **c) for c in workloads.LARGE_TILES] for f in (views, pointers))


def matmul(M, N, K):
    a, b, out = normal(M, K), normal(K, N), normal(M, N)
    launch = kernels.matmul[(tegula.cdiv(M, 128) * tegula.cdiv(N, 192),)]
    ours = partial(launch, a, b, out, M, N, K, K, 1, N, 1, 128, 192, 64, num_warps=8)
    return out, [partial(ours, num_stages=s) for s in (3, 4)], [lambda: torch.mm(a, b, out=out)]


def attention(heads, S, D):
    q, k, v, out = (normal(1, heads, S, D) for _ in range(4))
    lse = torch.empty(heads, S)
    launch = partial(kernels.attention[(S // 128, heads)], q, k, v, out, lse, S, D**-0.5, D, False)
    ours = [
        partial(launch, 128, BN, num_warps=8, num_stages=3) for BN in (64, 96, 128) if S % BN == 0
    ]
    return (
        out,
        ours,
        [partial(workloads.library_attention, SDPBackend.CUDNN_ATTENTION, q, k, v, False)],
    )


def rows(name, count, cols):
    x, out = normal(count, cols), normal(count, cols)
    arguments = (x, normal(cols), out, cols, 1e-6) if name == "rms_norm" else (x, out, cols)
    launch = partial(getattr(kernels, name)[(count,)], *arguments)
    blocks = cols, tegula.next_power_of_2(cols)
    return out, *([partial(launch, block, num_warps=w) for w in (2, 4, 8)] for block in blocks)


CASES = [
    ("pointers", convolution, 128, 28, 256),
    ("cuBLAS", matmul, 4096, 3072, 4096),
    ("cuBLAS", matmul, 8192, 3072, 1024),
    ("cuDNN", attention, 32, 6144, 80),
    ("cuDNN", attention, 32, 6144, 96),
    ("cuDNN", attention, 32, 6144, 192),
    ("padded by hand", rows, "rms_norm", 16384, 5120),
    ("padded by hand", rows, "softmax", 65536, 1000),
    ("padded by hand", rows, "cumsum", 65536, 1000),
]


def main():
    torch.set_default_device("cuda")
    for rival, make, *sizes in CASES:
        out, ours, theirs = make(*sizes)
        result = theirs[0]()
        expected = (result if torch.is_tensor(result) else out).to(torch.float32, copy=True)
        for call in ours:
            out.fill_(float("nan"))
            call()
            if not run.relative_errors(out.float(), expected)[0] <= 1e-2:
                sys.exit(f"{make.__name__} {sizes} is wrong")
        times = list(run.median_us(dict(enumerate(ours + theirs)), rounds=5).values())
        ratio = min(times[len(ours) :]) / min(times[: len(ours)])
        each = " ".join(f"{us:.1f}" for us in times)
        print(f"{make.__name__} {sizes}: {ratio:.2f}x {rival}   us, ours first: {each}", flush=True)


if __name__ == "__main__":
    main()
