"""`tegula run`, and torch.compile under it. Each test needs a process that has not seen Triton."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path, device):
    def run(text, launcher=("-m", "tegula", "run")):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(text))
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
        command = [sys.executable, *launcher, script, device]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


def test_a_missing_name_says_that_tegula_lacks_it(run):
    output = run("""
        import triton
        for owner, name in (triton.testing, "set_gpu_clock"), (triton, "profiler"):
            try:
                getattr(owner, name)
            except AttributeError as error:
                print(error)
    """)
    assert "answered by Tegula" in output[0]
    assert output[1].endswith("does not provide Proton")


def test_a_program_for_triton_runs_and_so_do_its_children(run, nvidia):
    assert run("""
        import importlib.metadata, subprocess, sys
        import numpy as np
        import triton
        import triton.language as tl
        from triton.language.extra.cuda.libdevice import rsqrt
        from triton.runtime import driver
        from triton.runtime.driver import driver as same

        @triton.autotune([triton.Config({"N": 4})], key=[])
        @triton.jit
        def kernel(x, N: tl.constexpr):
            tl.store(x + tl.arange(0, N), rsqrt(tl.load(x + tl.arange(0, N))))

        x = np.full(4, 16, np.float32)
        kernel[(1,)](x)
        print(x[3], triton.__version__, importlib.metadata.version("triton"), driver is same)
        print(driver.active.get_current_target().backend, flush=True)
        subprocess.run([sys.executable, "-c", "from triton import jit; print(jit.__module__)"])
    """) == ["0.25 3.9.0 3.9.0 True", "cuda", "tegula.runtime.kernel"]


def test_children_that_replace_or_ignore_pythonpath_do_not_fall_back(run):
    sites = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    # As `pip install --target` needs.
    code = f"import site; [*map(site.addsitedir, {sites!r})]; import triton; print(triton.jit.__module__)"
    assert (
        run(f"""
        import os, subprocess, sys
        subprocess.run([sys.executable, "-c", {code!r}], env=os.environ | dict(PYTHONPATH="other"))
        subprocess.run([sys.executable, "-I", "-c", {code!r}])
    """)
        == ["tegula.runtime.kernel"] * 2
    )


def test_what_is_not_provided_says_so(run):
    gluon, tool, internal, other = run("""
        import importlib, triton.language.extra.hip.libdevice
        for name in ("experimental.gluon", "tools.compile", "language.semantic", "tools.experimental_descriptor"):
            try:
                importlib.import_module("triton." + name)
            except ModuleNotFoundError as error:
                print(error.name, error)
    """)
    assert gluon.startswith("triton.experimental ") and "does not provide Gluon" in gluon
    assert "use `tegula compile`" in tool
    assert "does not provide the internals" in internal
    assert other.startswith("triton.tools.experimental_descriptor ")


def test_installing_from_inside_a_program(run):
    text = """
        import tegula
        tegula.install_as_triton()
        tegula.install_as_triton()
        import triton.language as tl
        print(tl is tegula.language)
    """
    assert run(text, launcher=()) == ["True"]


def test_a_triton_that_is_in_use_is_left_alone(run):
    text = """
        import tegula, triton
        try:
            tegula.install_as_triton()
        except RuntimeError as error:
            print(str(error).partition(",")[0], triton.jit is tegula.jit)
    """
    assert run(text, launcher=()) == ["Triton has already been imported False"]


WITH_INDUCTOR = """
        import sys, torch, triton

        device = sys.argv[1]
        if device == "cpu":  # Inductor then writes Triton kernels, which run in the simulator.
            torch._inductor.config.cpu_backend = "triton"
            torch._inductor.config.compile_threads = 1

"""


def test_torch_compile(run, monkeypatch, device):
    monkeypatch.setenv("TEGULA_AS_CPU", str(int(device == "cpu")))
    assert run(
        WITH_INDUCTOR
        + """
        import triton.language as tl
        from triton.language.extra.libdevice import tanh

        @triton.autotune([triton.Config({"BLOCK": 128}, num_warps=2)], key=["n"])
        @triton.jit
        def squash(x, out, n, TYPE: tl.constexpr, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + i, tanh(tl.load(x + i, mask=i < n).to(TYPE)), mask=i < n)

        def model(x, rows):
            y = torch.nn.functional.layer_norm(x[rows].sin(), (50,)).softmax(-1)
            out = torch.empty_like(y)
            squash[(triton.cdiv(y.numel(), 128),)](y, out, y.numel(), tl.float32)
            return out.cumsum(-1), out.argmax(0)

        x, rows = torch.randn(9, 50, device=device), torch.tensor([8, 0, 3], device=device)
        torch.testing.assert_close(torch.compile(model, fullgraph=True)(x, rows), model(x, rows))
        print(len(torch._inductor.codecache.PyCodeCache.modules) > 2)
    """
    ) == ["True"]


def test_inductors_matmul_templates(run, monkeypatch, device):
    monkeypatch.setenv("TEGULA_AS_CPU", str(int(device == "cpu")))
    assert (
        run(
            WITH_INDUCTOR
            + """
        from torch._inductor.utils import run_and_get_code

        torch._inductor.config.max_autotune_gemm = True
        torch._inductor.config.max_autotune_gemm_backends = "TRITON"
        torch._inductor.config.test_configs.max_mm_configs = 2
        torch._inductor.config.benchmark_epilogue_fusion = device == "cuda"  # It needs a GPU.

        def model(a, b, bias):
            return torch.addmm(bias, a[0], b[0]).relu(), a @ b

        shapes = (2, 40, 72), (2, 72, 48), (48,)
        inputs = [torch.randint(-3, 4, shape, device=device).bfloat16() for shape in shapes]
        results, (code,) = run_and_get_code(torch.compile(model), *inputs)
        torch.testing.assert_close(results, model(*inputs))
        print(code.count("tl.dot(") >= 2, "extern_kernels." in code)
    """
        )[-1]
        == "True False"
    )


def test_torch_learns_which_tensors_a_kernel_writes(run):
    assert run("""
        import torch, triton, triton.language as tl
        from torch._higher_order_ops.triton_kernel_wrap import identify_mutated_tensors

        @triton.autotune([triton.Config({"COUNTS": counts}) for counts in (False, True)], key=[])
        @triton.jit
        def kernel(x, n, absent, out, count, COUNTS: tl.constexpr, INDIRECT: tl.constexpr):
            for _ in range(n):
                tl.store(out, tl.load(x))
                out += 1
            if COUNTS:
                tl.atomic_add(count, 1)
            if INDIRECT:
                tl.store(tl.load(x).to(tl.pointer_type(tl.int8)), 0)

        x = torch.zeros(4, dtype=torch.int64)
        for indirect in (False, True):
            arguments = dict(x=x, n=4, absent=None, out=x, count=x, INDIRECT=indirect)
            print(*identify_mutated_tensors(kernel, arguments, {}))
    """) == ["out count", "x out count"]


def test_inductors_workers_can_pickle_a_compiled_kernel(run, monkeypatch):
    monkeypatch.delenv("TEGULA_TARGET", raising=False)  # The script names its own.
    assert run("""
        import pickle
        import numpy as np, triton, triton.language as tl
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource

        @triton.jit
        def fill(out, n, BLOCK: tl.constexpr):
            tl.store(out + tl.arange(0, BLOCK), n, mask=tl.arange(0, BLOCK) < n)

        signature = {"out": "*i64", "n": "i32", "BLOCK": "constexpr"}
        source = ASTSource(fill, signature, {"BLOCK": 512}, {(1,): [["tt.divisibility", 16]]})
        kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 2})
        fill.fn = fill.__globals__ = None
        kernel = pickle.loads(pickle.dumps(kernel))
        kernel._init_handles()
        out = np.zeros(5, np.int64)
        kernel.run(1, 1, 1, 0, kernel.function, kernel.packed_metadata, None, None, None, out[1:], 3, 512)
        print(*out, kernel.src.fn.arg_names[0], kernel.metadata.num_warps, kernel.n_regs > 0)
        print(kernel.metadata.cluster_dims)
    """) == ["0 3 3 3 0 out 2 True", "(1, 1, 1)"]


def test_the_exported_variant_needs_no_launcher(run, monkeypatch):
    monkeypatch.delenv("TEGULA_TARGET", raising=False)
    assert (
        run("""
        import re
        import triton, triton.language as tl
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource

        @triton.jit
        def rotate(x, out, n):
            i = tl.program_id(0) * 128 + tl.arange(0, 128)
            tl.store(out + i, tl.load(x + i % 4096, mask=i < n), mask=i < n)

        @triton.jit
        def product(x, out, n):
            i, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
            for k in range(0, 1024, 128):
                tile = tl.load(x + (tl.program_id(0) * 128 + i[:, None]) * 1024 + k + i)
                total = tl.dot(tile, tile.T, total)
            tl.store(out + i[:, None] * n + i, total)

        for kernel in (rotate, product):
            round = {(i,): [["tt.divisibility", 16]] for i in range(3)}
            source = ASTSource(kernel, {"x": "*fp16", "out": "*fp16", "n": "i32"}, {}, round)
            timed = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 4 if kernel is product else 1})
            exported = timed.export()
            plan, ptx = exported.asm["plan"], exported.asm["ptx"]
            print("grid grid0; grid1; grid2" in timed.asm["plan"], "grid grid0; grid1; grid2" in plan)
            print(len(re.findall(r"\\.param \\S+ .*_param_", ptx)), re.findall(r"guard .*(?:%|==|<= begin).*", plan))
            print(f".reqntid {32 * exported.metadata.num_warps}" in ptx, "width 8" in exported.asm["block"])
    """)
        == ["False True", "3 []", "True True"] * 2
    )


MODEL = """
        import triton.language as tl

        @triton.jit
        def double(x, out, n, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)

        class Model(torch.nn.Module):
            def forward(self, x):
                y = (x @ x.T).float().mul(0.01).softmax(-1)
                out = torch.empty_like(y)
                double[(triton.cdiv(y.numel(), 128),)](y, out, y.numel(), 128)
                return out + x[:, :1]

        x = torch.linspace(-1, 1, 256 * 512, device=device).sin().view(256, 512).half()
        options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON", "test_configs.max_mm_configs": 2}
"""

RUNNER = """
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <ATen/ops/linspace.h>

#include <iostream>

int main(int, char **argv) {
  at::Tensor x = at::linspace(-1, 1, 256 * 512, at::kCUDA).sin().view({256, 512}).to(at::kHalf);
  at::Tensor out = torch::inductor::AOTIModelPackageLoader(argv[1]).run({x})[0];
  std::cout << out.abs().sum().item<float>();
}
"""


def test_inductors_cpp_wrapper(run, device):
    if device == "cpu":
        pytest.skip("the wrapper launches on a GPU")
    text = """
        compiled = torch.compile(Model(), fullgraph=True, options=options | {"cpp_wrapper": True})
        torch.testing.assert_close(compiled(x), Model()(x), rtol=1e-2, atol=1e-3)
    """
    assert run(WITH_INDUCTOR + MODEL + text) == []


def test_a_package_of_aotinductor_runs_from_cpp(run, device, tmp_path):
    if device == "cpu":
        pytest.skip("a package launches on a GPU")
    (tmp_path / "runner.cpp").write_text(RUNNER)
    text = f"""
        import os, subprocess
        from torch.utils.cpp_extension import include_paths, library_paths

        os.chdir({str(tmp_path)!r})
        command = ["c++", "-std=c++20", "runner.cpp", "-o", "runner", *(f"-I{{x}}" for x in include_paths())]
        command += [f"-L{{library_paths()[0]}}", f"-Wl,-rpath,{{library_paths()[0]}},--no-as-needed"]
        building = subprocess.Popen([*command, "-ltorch", "-ltorch_cuda", "-ltorch_cpu", "-lc10"])
        program = torch.export.export(Model(), (x,), strict=True)
        torch._inductor.aoti_compile_and_package(program, package_path="model.pt2", inductor_configs=options)
        assert building.wait() == 0
        print(subprocess.check_output(["./runner", "model.pt2"], text=True))
        print(Model()(x).abs().sum().item())
    """
    got, wanted = map(float, run(WITH_INDUCTOR + MODEL + text))
    assert got == pytest.approx(wanted, rel=1e-4)


def test_the_version_can_be_set_back(run, monkeypatch):
    text = """
        import subprocess, sys
        code = "import importlib.metadata as m; v = m.version('triton'); import triton; print(v, triton.__version__)"
        exec(code), sys.stdout.flush(), subprocess.run([sys.executable, "-c", code])
    """
    monkeypatch.setenv("TEGULA_TRITON_VERSION", "3.6")
    assert run(text) == ["3.6.0 3.6.0"] * 2


def test_a_library_can_take_a_launch_apart_to_compile_ahead_of_it(run, monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    assert run("""
        import sys, torch, triton, triton.language as tl
        from triton.runtime.jit import compute_cache_key

        @triton.jit(do_not_specialize=["seed"])
        def fill(out, sizes, seed, BLOCK: tl.constexpr):
            i = tl.arange(0, BLOCK) * sizes[1]
            tl.store(out + i, seed, mask=i < sizes[0])

        out = torch.zeros(1024, device=sys.argv[1])
        _, known, target, backend, bind = fill.device_caches[0]
        launches = [((1024, 1), 1), ((1024, 1), 7), ((512, 1), 7)]
        bound = [bind(out, sizes, seed, BLOCK=1024, num_warps=2) for sizes, seed in launches]
        print(len({compute_cache_key(known, *facts[1:]) for facts in bound}))
        options, *facts = fill._pack_args(backend, dict(num_warps=2), *bound[0])
        print(*facts, sep="\\n")
        target = target._replace(backend="cpu") if out.is_cpu else target
        fill.compile(fill.ASTSource(fill, *facts), target=target, options=vars(options))
        triton.knobs.compilation.listener = lambda cache_hit, **_: print(cache_hit)
        for _ in range(2):
            fill[(1,)](out, (1024, 1), 5, 1024, num_warps=2)
            fill.device_caches.clear()
        print(out.sum().item())
    """) == [
        "2",
        "{'out': '*fp32', 'sizes': ('i32', 'constexpr'), 'seed': 'i32', 'BLOCK': 'constexpr'}",
        "{(1, 1): 1, (3,): 1024}",
        "{(0,): [['tt.divisibility', 16]], (1, 0): [['tt.divisibility', 16]]}",
        *("True", "True", "5120.0"),
    ]


def test_what_libraries_ask_of_the_back_end(run, monkeypatch):
    monkeypatch.setenv("TEGULA_AS_CPU", "1")
    assert run("""
        import dataclasses, triton, triton.language as tl
        from triton.backends.compiler import BaseBackend
        from triton.backends.nvidia.compiler import CUDAOptions, get_ptxas, min_dot_size, ptx_get_version
        from triton.compiler.compiler import triton_key  # torch 2.8 finds Triton by this.
        from triton.runtime._allocation import NullAllocator, _allocator

        target = triton.runtime.driver.active.get_current_target()
        print(target.backend, "cpu" in triton.backends.backends, isinstance(triton.compiler.make_backend(target), BaseBackend))
        print({"maxnreg", "launch_pdl"} <= {field.name for field in dataclasses.fields(CUDAOptions)})
        print(min_dot_size(target)(tl.int8, tl.int8), ptx_get_version(get_ptxas(90).version) >= 88)
        print(isinstance(_allocator.get(), NullAllocator), triton.set_allocator(len) or _allocator.get() is len)
        print(triton.testing._summarize_statistics([3, 1, 2], None, "median"), triton.aggregate.__name__)
    """) == ["cpu True True", "True", "(1, 1, 32) True", "True True", "2.0 aggregate"]
