"""What `tegula compile` reads, writes and removes."""

import re
import subprocess
import sys

import pytest

import tegula
import tegula.language as tl
from tegula import aot


@tegula.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@tegula.jit
def matmul(a, b, c, K):
    m, n, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for s in range(0, K, 64):
        left, right = tl.load(a + m[:, None] * K + s + k), tl.load(b + (s + k[:, None]) * 64 + n)
        total = tl.dot(left, right, total)
    tl.store(c + m[:, None] * 64 + n, total)


def compile(folder, signature="*fp32,*fp32,*fp32,i32,1024", kernel=add, **options):
    options = {"grid": "1", "targets": ["sm_90a"]} | options
    return aot.compile(kernel, signature=signature, output=folder, **options)


def emit(*arguments, stage="ptx", **options):
    (file,) = compile(*arguments, emit=stage, **options)
    return file.read_text()


@pytest.mark.parametrize(
    ("signature", "allowed"),
    [
        ("*fp32,*fp32,*fp32,i32,1024", {""}),
        ("*fp32,*fp32,*fp32,i32:16,1024", {""}),
        ("*fp32:16,*fp32:16,*fp32:16,i32,1024", {""}),
        ("*fp32:16,*fp32:16,*fp32:16,i32:16,1024", {".v4"}),
        ("*fp32:8,*fp32:8,*fp32:8,i32:4,1024", {"", ".v2"}),
        ("*fp32:16,*fp32:16,*fp32:16,i32:2,1024", {"", ".v2"}),
    ],
)
def test_emitted_code_assumes_the_hints_and_no_more(tmp_path, signature, allowed):
    widths = re.findall(r"(?:ld|st)\.global\S*?(\.v\d)?\.[bf]32", emit(tmp_path, signature))
    assert widths and set(widths) <= allowed


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942"])
@pytest.mark.parametrize("large_arrays", [False, True])
def test_emitted_code_needs_nothing_of_its_launcher(tmp_path, target, large_arrays):
    options = {"stage": "plan", "targets": [target], "large_arrays": large_arrays}
    plan = emit(tmp_path, "*fp16:16,*fp16:16,*fp32:16,i32:16", matmul, **options).splitlines()
    assert "grid grid0; grid1; grid2" in plan
    assert not [line for line in plan if line.startswith(("derived", "tensor-map"))]
    assert not [line for line in plan if line.startswith("guard") and "arg" in line]


def test_a_bundle_needs_no_flag_for_large_arrays(tmp_path):
    with pytest.raises(ValueError, match="goes with --emit"):
        compile(tmp_path, large_arrays=True)


def test_a_recompiled_bundle_leaves_nothing_stale_and_spares_the_rest(tmp_path):
    others = [*compile(tmp_path, name="add2"), *compile(tmp_path, emit="cubin", targets=["sm_86"])]
    for name in ("add.sm_90a.9.cubin", "add.txt"):
        others.append(tmp_path / name)
        others[-1].write_text("mine")
    first = compile(tmp_path, targets=["sm_90a", "sm_80", "gfx942"])
    others.append(tmp_path / "add.sm_80.1.cubin")
    others[-1].write_text("mine since")
    second = compile(tmp_path, "*fp32,*fp32,*fp32,i32,1")
    assert len(second) < len(first)
    assert set(tmp_path.iterdir()) == {*second, *others}


@pytest.mark.parametrize("manifest", ["", "[]", '{"variants": [{"file": "../add.c"}, 7]}'])
def test_a_damaged_manifest_is_replaced(tmp_path, manifest):
    (tmp_path / "add.json").write_text(manifest)
    compile(tmp_path)
    assert aot.load(tmp_path / "add.json").name == "add"


def test_a_stage_does_not_overwrite_part_of_a_bundle(tmp_path):
    compile(tmp_path)
    with pytest.raises(ValueError, match=r"add\.sm_90a\.cubin is part of a bundle"):
        compile(tmp_path, emit="cubin")
    aot.load(tmp_path / "add.json")


@pytest.fixture
def bytecode(tmp_path):
    (text,) = compile(tmp_path, emit="tile")
    code = "import sys, tegula._cli; sys.exit(tegula._cli.optimize())"
    path = tmp_path / "add.mlirbc"
    subprocess.run([sys.executable, "-c", code, text, "--emit-bytecode", "-o", path], check=True)
    return path


def test_bytecode_compiles_as_its_source_does(tmp_path, bytecode):
    direct = emit(tmp_path, "*fp32:16,*fp32,*fp32,i32:16,1024")
    assert emit(tmp_path, "*fp32:16,*fp32,*fp32,i32:16", bytecode, grid="cdiv(n, 1024)") == direct


def test_bytecode_that_is_cut_short_is_refused(tmp_path, bytecode):
    whole = bytecode.read_bytes()
    for length in range(4, len(whole), 13):
        bytecode.write_bytes(whole[:length])
        with pytest.raises(tegula.CompilationError, match=r"add\.mlirbc is not valid bytecode"):
            compile(tmp_path, "*fp32,*fp32,*fp32,i32", bytecode)
