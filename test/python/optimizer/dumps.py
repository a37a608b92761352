"""Kernels that reach most of the block dialect, and their dumps."""

import subprocess
import sys

import torch

import tegula
import tegula.language as tl


@tegula.jit
def matmul(a, b, c, N, K):
    m, n = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.zeros((128, 64), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        total = tl.dot(tl.load(a + m[:, None] * K + k), tl.load(b + k[:, None] * N + n), total)
    tl.store(c + m[:, None] * N + n, total.to(tl.float16))


@tegula.jit
def attention(q, k, out, N, K):
    at = tl.arange(0, 64)[:, None] * 32 + tl.arange(0, 32)
    queries, total = tl.load(q + at), tl.zeros((64, 32), tl.float32)
    for step in range(tl.program_id(0)):
        keys = tl.load(k + step * 2048 + at)
        scores = tl.dot(queries, keys.T)
        total = tl.dot(tl.exp(scores - tl.max(scores, 1)[:, None]).to(tl.float16), keys, total)
    tl.store(out + tl.program_id(0) * 2048 + at, total.to(tl.float16))


@tegula.jit
def rows(x, y, out, N, K):
    i = tl.arange(0, 512)
    row = tl.load(x + i, mask=i < N).to(tl.float32)
    while tl.sum(row) < K:
        row = tl.cumsum(row) + tl.gather(row, i // 2, 0)
    tl.atomic_add(out + i, row.reshape(16, 32).T.reshape(512).to(tl.float16))


# The kernel, its target, its plan and its warps.
CASES = {
    "strided": (matmul, "sm_90a", "stages=3 producer=1 handover=1 persistent=1", 8),
    "queued": (attention, "sm_90a", "stages=3 producer=1 persistent=1", 4),
    "mbarriers": (attention, "sm_90a", "stages=3 producer=0 mbarriers=1", 4),
    "copy-groups": (matmul, "sm_80", "stages=3", 4),
    "tensor-memory": (attention, "sm_100a", "stages=3", 4),
    "cdna": (matmul, "gfx942", "", 4),
    "rows": (rows, "sm_90a", "", 2),
}


def dump(case, folder, monkeypatch):
    """Compiles a case, and gives the folder of its stages."""
    kernel, target, plan, warps = CASES[case]
    for name, value in {"TARGET": target, "PLAN": plan, "DUMP_DIR": str(folder)}.items():
        monkeypatch.setenv(f"TEGULA_{name}", value)
    # Arrays on the host make the code the target's, whichever GPU there is.
    arrays = [torch.empty(8, dtype=torch.float16) for _ in range(3)]
    kernel.warmup(*arrays, 4104, 4104, grid=(32, 32), num_warps=warps, num_stages=4)
    (stages,) = folder.iterdir()
    return stages


def optimize(*arguments, text=None):
    command = [sys.executable, "-c", "import sys, tegula._cli; sys.exit(tegula._cli.optimize())"]
    return subprocess.run(
        [*command, *arguments], input=text, capture_output=True, text=True, errors="replace"
    )
