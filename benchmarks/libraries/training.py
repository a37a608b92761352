"""Trains small models for 20 steps under Tegula and Triton, and compares losses and times.

    python training.py                 on the GPU: all the models, with empty caches
    python training.py llama           those named: llama (needs liger-kernel), transformer, convnet
    python training.py --device cpu    tiny sizes in the simulator, against plain torch
    python training.py --at-once       quicker, but the cold starts then share the host

Exits 1 if the losses differ by more than rounding explains.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import torch
import torch.nn.functional as F
import workers
from torch import nn

STEPS = 20
ROUNDS = 15  # Of as many more steps on a GPU, in turn with other workers, since the host drifts.
TOLERANCE = 2e-2


class Llama(nn.Module):
    """With Liger's kernels, or else with plain torch."""

    def __init__(self, large, uses_liger):
        super().__init__()
        width, depth, self.classes = (1024, 4, 32000) if large else (64, 1, 100)
        self.shape = (8, 1024) if large else (2, 8)
        self.liger = uses_liger and import_module("liger_kernel.transformers.functional")
        self.embedding = nn.Embedding(self.classes, width)
        self.head = nn.Linear(width, self.classes, bias=False)
        self.gains = nn.ParameterList(torch.ones(width) for _ in range(2 * depth))
        sizes = ((width, 3 * width), (width, width), (width, 4 * width), (2 * width, width))
        self.layers = nn.ModuleList(
            nn.ModuleList(nn.Linear(*size, bias=False) for size in sizes) for _ in range(depth)
        )

    def norm(self, x, gain):
        if self.liger:
            return self.liger.liger_rms_norm(x, gain, 1e-6, in_place=False)
        return F.rms_norm(x, gain.shape, gain, 1e-6)

    def forward(self, tokens, labels):
        x = self.embedding(tokens)
        for i, (project, mix, up, down) in enumerate(self.layers):
            heads = project(self.norm(x, self.gains[2 * i])).unflatten(-1, (-1, 64)).transpose(1, 2)
            attended = F.scaled_dot_product_attention(*heads.chunk(3, 1), is_causal=True)
            x = x + mix(attended.transpose(1, 2).flatten(2))
            gate, value = up(self.norm(x, self.gains[2 * i + 1])).chunk(2, -1)
            x = x + down(
                self.liger.liger_swiglu(gate, value) if self.liger else F.silu(gate) * value
            )
        x, labels = x.flatten(0, 1), labels.flatten()
        if self.liger:
            return self.liger.liger_fused_linear_cross_entropy(x, self.head.weight, labels)
        return F.cross_entropy(self.head(x), labels)

    def make_batch(self):
        return torch.randint(self.classes, (2, *self.shape)).unbind()


class Classifier(nn.Module):
    def __init__(self, shape, *layers):
        super().__init__()
        self.shape, self.layers = shape, nn.Sequential(*layers)

    def forward(self, x, labels):
        return F.cross_entropy(self.layers(x), labels)

    def make_batch(self):
        return torch.randn(self.shape), torch.randint(10, self.shape[:1])


def make_transformer(large):
    batch, length, width, depth = (32, 256, 512, 2) if large else (2, 8, 32, 1)
    layers = [
        nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True)
        for _ in range(depth)
    ]
    pool = nn.AdaptiveAvgPool2d((1, None)), nn.Flatten()
    return Classifier((batch, length, width), *layers, *pool, nn.Linear(width, 10))


def make_convnet(large):
    batch, side, width = (128, 64, 64) if large else (4, 8, 8)
    layers = []
    for inputs, outputs in ((3, width), (width, 2 * width)):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    pool = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return Classifier((batch, 3, side, side), *layers, *pool, nn.Linear(2 * width, 10))


def train(turns, folder, compiler, name, device):
    """Runs in a process of its own."""
    for variable in ("TEGULA_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        os.environ[variable] = str(folder / f"{name}.{compiler}.cache")
    on_gpu = device == "cuda"
    torch.manual_seed(0)
    torch.set_default_device(device)
    if name == "llama":
        model = step = Llama(on_gpu, uses_liger=compiler != "torch")
    else:
        model = step = make_transformer(on_gpu) if name == "transformer" else make_convnet(on_gpu)
    batch = model.make_batch()
    torch.set_default_device(None)
    if name != "llama" and compiler != "torch":
        if not on_gpu:  # Inductor then writes Triton kernels, which run in the simulator.
            backends = import_module("triton").backends.backends
            backends["cpu"] = backends["nvidia"]
        step = torch.compile(model, options={"cpu_backend": "triton"})

    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    losses, seconds = [], []

    def take_step():
        start = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
            loss = step(*batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)

    for _ in range(STEPS):
        take_step()
    for _ in range(ROUNDS * on_gpu):
        with turns.alone():
            for _ in range(STEPS):
                take_step()
        time.sleep(0.01)  # Lets another worker take the turn.
    step_ms = statistics.median(seconds[-ROUNDS * STEPS :]) * 1e3
    result = {"losses": losses[:STEPS], "cold_s": seconds[0], "step_ms": step_ms}
    (folder / f"{name}.{compiler}").write_text(json.dumps(result))


def run(models, compilers, device, at_once):
    """Yields each model's name, with its results by compiler."""
    for group in [models] if at_once else [[name] for name in models]:
        jobs = [(compiler, train, name, device) for name in group for compiler in compilers]
        with tempfile.TemporaryDirectory() as root:
            for batch in [jobs] if at_once else [[job] for job in jobs]:
                workers.run_all(Path(root), batch)
            for name in group:
                yield (
                    name,
                    {c: json.loads(Path(root, f"{name}.{c}").read_text()) for c in compilers},
                )


def main():
    models = ["llama", "transformer", "convnet"]
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("models", nargs="*", default=models)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--at-once", action="store_true")
    args = parser.parse_args()
    if set(args.models) - set(models):
        parser.error(f"the models are {', '.join(models)}")
    if args.at_once:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "3"

    failed = 0
    compilers = ("tegula", "triton" if args.device == "cuda" else "torch")
    for name, runs in run(args.models, compilers, args.device, args.at_once):
        ours, theirs = (run["losses"] for run in runs.values())
        gap = max(abs(a - b) / b for a, b in zip(ours, theirs, strict=True))
        failed += not gap <= TOLERANCE
        cells = [
            f"{who} {r['step_ms']:.2f} ms a step, {r['cold_s']:.1f} s cold"
            for who, r in runs.items()
        ]
        print(
            f"{name:12} loss {ours[0]:.3f} to {ours[-1]:.3f}, off by {gap:.1e} | {' | '.join(cells)}",
            flush=True,
        )
    print(f"{len(args.models) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
