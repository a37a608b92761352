"""Measures what Tegula costs on the host. The last three parts need a GPU.

    python benchmarks/speed/host.py              everything that this machine can measure
    python benchmarks/speed/host.py tuning       the parts named: import, cache, memory, scaling,
                                                 windows, tuning, growth

Each part runs in processes of its own, with an empty cache of kernels. Python's bytecode is compiled
beforehand, as pip does when it installs a package.
"""

import compileall
import importlib
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "yardstick"))


def load(package):
    from run import load_kernels

    return load_kernels(package)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def read_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def prepare_attention():
    """A function that compiles attention, for the GPU if there is one."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
    from attention import attention

    import tegula

    tegula.options()  # Opens the driver.
    arguments = (*[tegula.language.float16] * 4, 4096, 0.1, 128, 128)
    return lambda: attention.warmup(*arguments, grid=(32, 16), num_warps=8)


def probe_compile():
    return seconds(prepare_attention())


def probe_import():
    return seconds(lambda: importlib.import_module("tegula"))


def probe_memory():
    prepare_attention()().asm["cubin"]
    return read_megabytes("VmHWM")


def probe_length(steps, figure):
    """Compiles a chain of `steps` loads, products and reductions, as far as PTX."""
    import numpy as np

    import tegula
    import tegula.language as tl

    @tegula.jit
    def chain(x, n, STEPS: tl.constexpr):
        at = tl.arange(0, 64)[:, None] * n + tl.arange(0, 64)[None, :]
        state = tl.load(x + at)
        for step in tl.static_range(STEPS):
            product = tl.dot(state, tl.load(x + at + step * n, mask=at < n * step))
            state = tl.exp(product - tl.max(product, 1)[:, None]).to(tl.float16)
        tl.store(x + at, state)

    def compile(steps):
        kernel = chain.warmup(np.zeros(64, np.float16), 4096, steps, grid=(1,))
        tegula._native.translate_to_assembly(
            kernel.asm["llir"].encode(), kernel.metadata.target, 80, True
        )

    compile(1)
    start, before = time.process_time(), read_megabytes("VmRSS")
    compile(int(steps))
    return time.process_time() - start if figure == "time" else read_megabytes("VmHWM") - before


def probe_growth():
    import torch

    kernel = load("tegula").nearly_empty
    arrays = torch.zeros(3, 64, device="cuda").unbind()

    def launch(count):
        for i in range(count):
            kernel[(1,)](*arrays, 512, 512, 100, 512, 1, 7, i + 0.5, BLOCK=64, FLAG=True)
        torch.cuda.synchronize()
        return read_megabytes("VmRSS")

    before = launch(50_000)
    return launch(1_000_000) - before


def probe_windows(disabled):
    """Launches a small matmul on other arrays each time, so that its tensor maps change."""
    import torch

    os.environ["TEGULA_DISABLE"] = disabled
    kernel = load("tegula").matmul
    arrays = [x.unbind() for x in torch.zeros(200, 3, 64, 64, device="cuda", dtype=torch.float16)]

    def launch_many():
        for a, b, c in arrays:
            kernel[(1,)](a, b, c, 64, 64, 64, 64, 1, 64, 1, BM=64, BN=64, BK=32)

    launch_many()
    times = [torch.cuda.synchronize() or seconds(launch_many) for _ in range(101)]
    return statistics.median(times) / len(arrays)


def probe_tuning(package):
    import torch

    dsl, size = importlib.import_module(package), 4096
    choices = itertools.product((64, 128), (64, 128), (32, 64), (4, 8), (3, 4))
    configs = [dsl.Config({"BM": m, "BN": n, "BK": k}, w, s) for m, n, k, w, s in choices]
    kernel = dsl.autotune(configs, key=["M", "N", "K"])(load(package).matmul)
    a, b, c = torch.randn(3, size, size, device="cuda", dtype=torch.float16)

    def grid(meta):
        return (size // meta["BM"] * (size // meta["BN"]),)

    return seconds(lambda: kernel[grid](a, b, c, size, size, size, size, 1, size, 1))


def in_new_process(probe, *arguments, runs=1):
    """The figures of `runs` processes in turn, which share a cache that starts empty."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TEGULA_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
        command = [sys.executable, __file__, "--probe", probe.__name__, *arguments]
        return [float(subprocess.check_output(command, env=environment)) for _ in range(runs)]


def report_import():
    print(f"import tegula: {statistics.median(in_new_process(probe_import, runs=7)) * 1e3:.0f} ms")


def report_cache():
    cold, *hits = in_new_process(probe_compile, runs=6)
    print(f"attention: {cold * 1e3:.0f} ms cold, {statistics.median(hits) * 1e3:.1f} ms from disk")


def report_memory():
    print(f"compiling attention: {in_new_process(probe_memory)[0]:.0f} MB at most, ptxas aside")


def report_scaling():
    for figure, unit in (("time", "s"), ("memory", "MB")):
        short, long = (
            min(in_new_process(probe_length, steps, figure)[0] for _ in range(5))
            for steps in ("10", "100")
        )
        print(f"ten times the kernel: {short:.2f} to {long:.2f} {unit}, {long / short:.1f}x")


def report_growth():
    print(f"a million launches: {in_new_process(probe_growth)[0]:+.1f} MB")


def report_windows():
    for name, disabled in (("three tensor maps", ""), ("none", "windows,window-stores")):
        time = statistics.median(in_new_process(probe_windows, disabled, runs=3))
        print(f"a launch with {name}: {time * 1e6:.2f} us")


def report_tuning():
    for package in ("tegula", "triton"):
        print(f"{package}, tuning 32 matmuls: {in_new_process(probe_tuning, package)[0]:.2f} s")


def main():
    if sys.argv[1:2] == ["--probe"]:
        return print(globals()[sys.argv[2]](*sys.argv[3:]))
    import torch

    import tegula

    compileall.compile_dir(Path(tegula.__file__).parent, quiet=1)
    reports = [report_import, report_cache, report_memory, report_scaling]
    reports += [report_windows, report_tuning, report_growth]
    parts = {report.__name__.removeprefix("report_"): report for report in reports}
    chosen = sys.argv[1:] or list(parts)[: None if torch.cuda.is_available() else -3]
    if set(chosen) - set(parts):
        sys.exit(__doc__)
    for part in chosen:
        parts[part]()


if __name__ == "__main__":
    main()
