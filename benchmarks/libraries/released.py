"""Runs an operator of each of five released libraries, with nothing patched.

    pip install --no-deps fla-core helion==1.4.0 liger-kernel torchao bitsandbytes
    python released.py              on the GPU: each must agree with torch, and with Triton
    python released.py --simulate   with no GPU: each must agree with torch

Exits 1 if one does not.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

# What a library gave, what torch gives, and the error allowed, as a share of the norm.
Results = list[tuple[torch.Tensor, torch.Tensor, float]]


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape).to("cuda" if torch.cuda.is_available() else "cpu")


def fla() -> Results:
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    q, k, v = (functional.normalize(normal(1, 80, 2, 32), dim=-1).bfloat16() for _ in "qkv")
    g, beta = functional.logsigmoid(normal(1, 80, 2)), normal(1, 80, 2).sigmoid()
    out = chunk_gated_delta_rule(q, k, v.requires_grad_(), g=g, beta=beta, scale=1.0)[0]
    state, rows = torch.zeros(2, 32, 32).cuda(), []
    for t in range(80):
        key, value = k[0, t, :, :, None].float(), v[0, t, :, None].float()
        state = state * g[0, t, :, None, None].exp()
        state = state + beta[0, t, :, None, None] * key * (value - key.mT @ state)
        rows.append((q[0, t, :, None].float() @ state)[:, 0])
    wanted = torch.stack(rows)[None]
    gradients = [torch.autograd.grad(x.float().square().sum(), v)[0] for x in (out, wanted)]
    return [(out, wanted, 2e-2), (gradients[0], gradients[1], 2e-2)]


def liger() -> Results:
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    x, w, labels = normal(4, 100), normal(100), torch.tensor([1, 5, 7, 9]).cuda()
    loss = LigerCrossEntropyFunction.apply(x.clone(), labels, None)[0]
    return [
        (LigerRMSNormFunction.apply(x, w, 1e-6), functional.rms_norm(x, (100,), w, 1e-6), 1e-5),
        (loss, functional.cross_entropy(x, labels), 1e-5),
    ]


def torchao() -> Results:
    from torchao.kernel.blockwise_quantization import fp8_blockwise_act_quant

    x = normal(4, 256)
    codes, scales = fp8_blockwise_act_quant(x)
    return [((codes.float().view(4, 2, 128) * scales[..., None]).view(4, 256), x, 4e-2)]


def bitsandbytes() -> Results:
    from bitsandbytes.backends.triton import kernels_8bit_quant as kernels
    from bitsandbytes.functional import create_dynamic_map

    x, table = normal(1024), create_dynamic_map().cuda()
    codes, scales = kernels.quantize_blockwise_triton(x, table, 256)
    return [(kernels.dequant_8bit_blockwise(codes, scales, table, 256, torch.float32), x, 2e-2)]


def helion() -> Results:
    import helion_kernels as kernels

    x, y, (q, k, v) = normal(40, 64), normal(64, 48), normal(3, 2, 48, 32).half()
    attention = (q.float() @ k.float().mT).softmax(-1) @ v.float()
    return [
        (kernels.softmax(x), x.softmax(1), 1e-5),
        (kernels.matmul(x.half(), y.half()), x @ y, 2e-3),
        (kernels.attention(q, k, v), attention, 5e-3),
    ]


LIBRARIES: dict[str, Callable[[], Results]] = {
    each.__name__: each for each in (fla, liger, torchao, bitsandbytes, helion)
}


def measure_error(got: torch.Tensor, wanted: torch.Tensor) -> float:
    return float((got.double() - wanted.double()).norm() / wanted.double().norm())


def run(name: str, launcher: list[str], **variables: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results")
        command = [sys.executable, *launcher, __file__, name, "--save", str(path)]
        subprocess.run(command, env=os.environ | variables, check=False)
        return torch.load(path) if path.exists() else None


def check(name: str, simulates: bool) -> bool:
    if simulates and name == "helion":  # It traces with fake tensors, which must be the CPU's.
        ours = run(name, ["-m", "tegula", "run"], TEGULA_AS_CPU="1")
    else:
        ours = run(name, ["-m", "tegula", "run", *["--simulate-cuda"] * simulates])
    theirs = ours if simulates else run(name, [])
    if not (ours and theirs):
        print(f"{name}: fails under {'Triton' if ours else 'Tegula'}")
        return False
    is_right = True
    for (got, wanted, allowed), (tritons, *_) in zip(ours, theirs, strict=True):
        errors = measure_error(got, wanted), measure_error(got, tritons)
        print(
            f"{name}: {errors[0]:.1e} from torch"
            + f", {errors[1]:.1e} from Triton" * (not simulates)
        )
        is_right &= all(error <= allowed for error in errors)
    return is_right


def main() -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("names", nargs="*", default=list(LIBRARIES))
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--save", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.save:
        torch.manual_seed(0)
        results = LIBRARIES[options.names[0]]()
        torch.save([(a.detach().cpu(), b.detach().cpu(), c) for a, b, c in results], options.save)
        return 0
    with ThreadPoolExecutor(1 if options.simulate else None) as pool:
        return int(
            not all(list(pool.map(lambda name: check(name, options.simulate), options.names)))
        )


if __name__ == "__main__":
    sys.exit(main())
