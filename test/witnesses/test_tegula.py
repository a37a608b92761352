"""Tegula compiles the witnesses' own kernels. They must be right, assemble without a warning, and
have no instruction of the newer kinds in a form that no witness has."""

import functools
import re
import subprocess
import types
from pathlib import Path

import pytest

import blackwell_kernels
import test_cutlass
import triton_kernels
from by_triton import compile_launch
from tegula.runtime._toolchain import nvidia
from test_triton import BF16, E4M3, E5M2, F16, F32, WITNESSES

_FORM = re.compile(
    r"tcgen05\.(?:mma|ld|st|cp|alloc|dealloc|relinquish|commit)[\w.:]*(?: \[[^]]*\], \[)?"
    r"|(?:cp\.async\.bulk\.tensor|clusterlaunchcontrol)[\w.:]*"
    r"|mma\.sync[\w.:]*block_scale[\w.:]*"
    r"|amdgcn\.(?:mfma|ds\.read\.tr|[\w.]*load\.lds|cvt\.scalef32|sched\.)[\w.]*"
)


def list_forms(llir):
    """Without counts of repetitions, ranks and hints, and with a mark for A in tensor memory."""
    forms = set()
    for form in _FORM.findall(llir):
        name, _, operands = form.partition(" ")
        name = re.sub(r"\.x\d+|\.v\d+[if]\d+|\.p\d|(?<=one)\.shared::cluster", "", name)
        name = re.sub(r"\.\dd\b|\.L2::cache_hint", "", name)
        forms.add(name + " [a]" * bool(operands and ".mma" in name))
    return forms


@functools.cache
def list_witnessed(target):
    forms = set()

    class Seen(Exception):
        pass

    def look(*arguments, **options):
        forms.update(list_forms(compile_launch(target, *arguments, **options).llir))
        raise Seen

    for chip, _, function, options in (witness.values for witness in WITNESSES):
        if chip == target:
            with pytest.raises(Seen):
                function(look, **options)
    for witness in test_cutlass.WITNESSES:
        if witness[0] == target:
            forms |= list_forms(test_cutlass.prepare(*witness)[0].llir)
    return forms


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "kernels.py"
    path.write_text(re.sub(r"\btriton\b", "tegula", Path(triton_kernels.__file__).read_text()))
    module = types.ModuleType(path.stem)
    exec(compile(path.read_text(), path, "exec"), vars(module))
    return module


CASES = []


def case(targets, uses, function, **options):
    details = [str(value).removeprefix("torch.").replace(" ", "") for value in options.values()]
    for target in targets.split():
        name = "-".join([target, function, *details])
        CASES.append(pytest.param(target, uses, function, options, id=name))


for majors in "kk", "kn", "mk", "mn":
    case("sm_100a", "kind::f16", "product", majors=majors)
    case("sm_100a", "kind::f8f6f4", "product", dtype=E4M3, other=E5M2, majors=majors)
    case("sm_100a", "kind::tf32", "product", dtype=F32, shape=(128, 64, 32), majors=majors)
for shape, warps in [
    ((64, 16, 16), 4), ((64, 128, 64), 4), ((64, 128, 32), 8), ((64, 16, 32), 8), ((128, 32, 32), 8),
    ((128, 256, 32), 8), ((128, 64, 32), 16), ((256, 64, 32), 4), ((256, 256, 32), 16),
    ((64, 512, 16), 8),
]:  # fmt: skip
    case("sm_100a", "tcgen05.mma", "product", dtype=BF16, shape=shape, num_warps=warps)
for rows, warps in (64, 4), (128, 4), (128, 8), (64, 8), (256, 8):
    case("sm_100a", "16x128b", "attention", rows=rows, num_warps=warps)
case("sm_100a sm_103a sm_110a", "tcgen05.mma", "described_product")
case("sm_120a sm_121a", "2d.shared::cta", "described_product", num_warps=8)
case("sm_100a sm_120a gfx950", "", "gathered_product")
for name in "mxfp8", "mxfp4", "nvfp4":
    case("sm_100a sm_120a", "block_scale", "scaled_product", left=name)
    case("sm_100a sm_103a sm_110a sm_121a", "block_scale", "described_scaled_product", name=name)
    case("sm_100a", "tcgen05.cp", "described_scaled_product", name=name, columns=256, num_warps=8)
case("sm_100a", "tcgen05.cp", "scaled_product", left="mxfp4", shape=(256, 128, 512), num_warps=8)
case("sm_100a sm_120a", "mxf8f6f4", "scaled_product", left="mxbf8", right="mxfp8")
for shape in (64, 64, 128), (16, 64, 256), (128, 128, 64):
    case("gfx950", "mfma.scale", "scaled_product", left="mxfp4", shape=shape)
    case("gfx950", "mfma.scale", "scaled_product", left="mxfp8", right="mxbf8", shape=shape)
    case("gfx950", "mfma.scale", "product", dtype=E4M3, other=E5M2, shape=shape, majors="kk")
    case("gfx950", "ds.read.tr8", "product", dtype=E4M3, shape=shape, majors="mn")
    case("gfx950", "ds.read.tr16", "product", shape=shape, majors="mn")
case("gfx950", "buffer.load.lds", "attention")
case("gfx950", "ds.read.tr16", "attention", rows=64, dtype=BF16)
case("gfx950", "buffer.load.lds", "product", dtype=F32, shape=(32, 32, 16))
case("gfx950", "s.setprio", "product", shape=(256, 128, 64), num_warps=8, num_stages=3)
case("gfx942", "buffer.load.lds", "product", shape=(64, 64, 32), majors="kk", rest=2)
# These have no instruction, and are decoded.
case("sm_100a sm_120a gfx950", "", "scaled_product", left="mxfp8", right="mxfp4")
case("sm_100a", "kind::f16", "scaled_product", left="mxfp4", shape=(128, 64, 128))
case("gfx950", "pk.f16.fp4", "scaled_product", left="nvfp4")
case("gfx950", "pk.f16.fp4", "widened_product", name="mxfp4", dtype=F16)
case("gfx950", "pk.bf16.fp4", "widened_product", name="mxfp4")

WITNESS_OF = {"sm_103a": "sm_100a", "sm_110a": "sm_100a", "sm_121a": "sm_120a"}


@pytest.mark.parametrize(("target", "uses", "function", "options"), CASES)
def test_forms_are_right_and_witnessed(
    target, uses, function, options, kernels, monkeypatch, tmp_path
):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_DISABLE", "restage")  # Even the smallest loops are pipelined.
    launched = []

    def run(kernel, grid, arguments, **options):
        launched.append(kernel[grid](*arguments, **options))

    getattr(kernels, function)(run, **options)
    (kernel,) = launched
    assert_witnessed(kernel, target, uses, tmp_path)


@pytest.mark.parametrize(
    ("target", "uses", "launch"),
    [
        ("sm_100a", "2.kind::f16", blackwell_kernels.product),
        ("sm_103a", "2.kind::f8f6f4", lambda: blackwell_kernels.product((128, 256, 64), E4M3)),
        ("sm_100a", "gather4", blackwell_kernels.experts),
        ("sm_110a", "gather4", blackwell_kernels.experts),
        ("sm_100a", "try_cancel", blackwell_kernels.experts),
        ("sm_120a", "try_cancel", blackwell_kernels.experts),
    ],
)
def test_forms_of_persistent_blocks_are_witnessed(target, uses, launch, monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.setenv("TEGULA_PLAN", "stages=3 producer=1 persistent=1 resident=1")
    assert_witnessed(launch(), target, uses, tmp_path)


def assert_witnessed(kernel, target, uses, tmp_path):
    assert uses in kernel.asm["llir"]
    assert list_forms(kernel.asm["llir"]) <= list_witnessed(WITNESS_OF.get(target, target))
    *_, binary = kernel.asm.values()
    assert binary.startswith(b"\x7fELF")
    if "ptx" in kernel.asm:
        (source := tmp_path / "kernel.ptx").write_text(kernel.asm["ptx"])
        ptxas = nvidia.get_ptxas(target, nvidia.get_cuda()).path
        command = [ptxas, f"-arch={target}", source, "-o", tmp_path / "kernel.cubin"]
        assert subprocess.run(command, capture_output=True, check=True).stderr == b""
