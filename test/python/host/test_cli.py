import contextlib
import json
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path
from random import Random

import pytest

from tegula import CompilationError, aot
from tegula.aot import _c_source, _interface, _signature

KERNELS = """
import triton
import triton.language as tl

@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)

@triton.jit
def unlinked(x):
    types = {(tl.float32,): ("absent", tl.float32)}
    tl.store(x, tl.extern_elementwise("mine", "", [tl.load(x)], types, is_pure=True))
"""
ADD = ["kernels.py:add", "--signature", "*fp32,*fp32,*fp32:16,i32,1024", "--grid", "cdiv(n,BLOCK)"]


@pytest.fixture
def tegula(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def run(*arguments, status=0, **variables):
        command = [sys.executable, "-B", "-m", "tegula", *arguments]
        result = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result.stdout + result.stderr

    return run


@pytest.mark.parametrize(
    "command", ["", "run", "compile", "warm", "explain", "doctor", "cache", "sdk"]
)
def test_help_has_an_example(tegula, command):
    assert "example:" in tegula(*command.split(), "--help")


def test_the_optimisers_help_has_an_example():
    code = "from tegula._cli import optimize; optimize()"
    result = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert "example:" in result.stdout


def test_run_passes_on_the_arguments_and_the_status(tegula):
    code = "import sys; print(sys.argv[1:]); sys.exit(3)"
    assert tegula("run", "-c", code, "--help", status=3) == "['--help']\n"


def test_the_version_is_the_packages(tegula):
    version = tegula("--version").split()[1]
    assert (
        f'\nversion = "{version}"\n' in (Path(__file__).parents[3] / "pyproject.toml").read_text()
    )


def test_doctor(tegula):
    assert "MISSING" not in tegula("doctor")
    assert "MISSING: TEGULA_PTXAS names nowhere" in tegula(
        "doctor", status=1, TEGULA_PTXAS="nowhere"
    )


def test_cache(tegula):
    tegula("compile", *ADD, "--emit", "llir", TEGULA_CACHE_DIR="cache", TEGULA_VERIFY="0")
    assert "cache, 1 entries" in tegula("cache", TEGULA_CACHE_DIR="cache")
    assert "cache, 0 entries" in tegula("cache", "clear", TEGULA_CACHE_DIR="cache")
    assert "kernels.py is no writable folder" in tegula("cache", TEGULA_CACHE_DIR="kernels.py/in")


def test_compile_writes_a_bundle(tegula, tmp_path):
    tegula("compile", *ADD, "--target", "sm_90a", "--target", "sm_80", "-o", "out")
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"add.h", "add.c", "add.json", "add.sm_90a.cubin", "add.sm_80.cubin"} < names
    declaration = "tegula_status add(void *stream, void *x, void *y, void *out, int32_t n);"
    assert declaration in (tmp_path / "out/add.h").read_text()
    variants = json.loads((tmp_path / "out/add.json").read_text())["variants"]
    guarded = {v["file"]: any(line.startswith("guard") for line in v["plan"]) for v in variants}
    assert guarded["add.sm_80.1.cubin"] and not guarded["add.sm_80.cubin"]
    assert aot.load(tmp_path / "out/add.json").name == "add"


def test_tile_ir_compiles_as_its_source_does(tegula, tmp_path):
    tegula("compile", *ADD, "--emit", "tile", "-t", "sm_80")
    tegula("compile", *ADD, "--emit", "ptx", "-t", "sm_80", "--name", "direct")
    path = tmp_path / "add.sm_80.tile"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    from_ir = [
        "compile",
        path.name,
        "--grid",
        "cdiv(n, 1024)",
        "--emit",
        "ptx",
        "-t",
        "sm_80",
        "-s",
    ]
    tegula(*from_ir, "*fp32,*fp32,*fp32:16,u32")
    assert (tmp_path / "add.sm_80.ptx").read_text() == (tmp_path / "direct.sm_80.ptx").read_text()
    assert "`y` is *fp32 in the IR" in tegula(*from_ir, "*fp32,*fp16,*fp32,i32", status=1)
    assert "leave them out" in tegula(*from_ir, "*fp32,*fp32,*fp32,i32,1024", status=1)


def test_tile_ir_that_is_cut_short_is_refused_as_such(tegula, tmp_path):
    tegula("compile", *ADD, "--emit", "tile", "-t", "sm_80")
    whole, cut = (tmp_path / "add.sm_80.tile").read_text().rstrip(), tmp_path / "cut.tile"
    options = {"grid": "1", "targets": ["sm_80"], "output": tmp_path / "out"}
    for length in range(0, whole.rindex("}"), 7):
        cut.write_text(whole[:length])
        with pytest.raises(CompilationError, match=r"cut\.tile is not valid tile IR"):
            aot.compile(cut, signature="*fp32,*fp32,*fp32,i32", **options)
    cut.write_text(whole[: whole.index("%out")])
    assert "cut.tile:" in tegula("compile", "cut.tile", "-s", "*fp32", "-g", "1", status=1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("scf.if %c {" * 20000 + "}" * 20000, "nest more than 512 deep"),
        ("%0 = arith.constant {a = " + "[" * 10**5 + "]" * 10**5 + "} 0", "nest more than"),
        ("%0 = arith.constant 0 : " + "tuple<() -> " * 10**5, "nest more than"),
        ("%0 = tile.iota : tensor<1073741824xi32>", "each thread would compute more than"),
    ],
    ids=["regions", "attributes", "types", "tiles"],
)
def test_tile_ir_past_a_limit_is_refused(tegula, tmp_path, body, message):
    (tmp_path / "k.tile").write_text(f"func.func @k(%c: i1) {{\n{body}\nreturn\n}}")
    assert message in tegula("compile", "k.tile", "-s", "i1", "-g", "1", status=1)[:200]


def test_names_stay_text_in_c_and_in_commands(tegula, tmp_path):
    odd = tmp_path / 'a "b" $(touch made) `touch made`; -o %s\\'
    odd.mkdir()
    (odd / "k.py").write_text(re.sub(r"\bx\b", "größe", KERNELS).replace("out", "register"))
    tegula("compile", f"{odd}/k.py:add", *ADD[1:], "-t", "sm_80", "-o", odd, TMPDIR=str(odd))
    include = Path(__file__).parents[3] / "include"
    subprocess.run(["cc", "-fsyntax-only", "-Werror", "-I", include, odd / "add.c"], check=True)
    assert not list(tmp_path.rglob("made"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("def f(:", "broken.py:2:7: error: SyntaxError: invalid syntax"),
        ("import absent", "broken.py:2:1: error: ModuleNotFoundError: No module named 'absent'"),
        ("\0", "null bytes"),
    ],
)
def test_a_file_that_python_cannot_run_is_blamed(tegula, tmp_path, line, message):
    (tmp_path / "broken.py").write_text(f"import triton\n{line}\n")
    output = tegula("compile", "broken.py:add", *ADD[1:], status=1)
    assert message in output and "_cli/" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*ADD, "-t", "sm_80", "-t", "sm_1"], "no target 'sm_1'"),
        ([*ADD, "-t", "sm_80", "-t", "gfx942", "--emit", "ptx"], "gfx942 has no stage 'ptx'"),
        ([*ADD, "-s", "*fp32,i32"], "has 2 entries, but the kernel has 5"),
        ([*ADD, "-s", "*fp32,*fp33,*fp32,i32,8"], "`y` cannot be '*fp33'"),
        ([*ADD, "-s", "*fp32,*fp32,*fp32,i32:7,8"], "`n` cannot be 'i32:7'"),
        ([*ADD, "-s", "*fp32,*fp32,*fp32,i32,i32"], "`BLOCK` is a tl.constexpr"),
        ([*ADD, "-s", "*fp32,*fp32,*fp32,i32,0"], "kernels.py:7:"),
        ([*ADD, "-g", "x + 1"], "the grid cannot use `x`"),
        ([*ADD, "-g", "7" * 30], "too large or too deeply nested"),
        ([*ADD, "-g", "cdiv(n, 0)"], "divides by zero"),
        ([*ADD, "-g", "1,1,1,1"], "one to three expressions"),
        ([*ADD, "--name", "a();b"], "cannot name a C function"),
        ([*ADD, "--extern-lib", "mine=nowhere.bc"], "`mine` cannot be read from nowhere.bc"),
        (["kernels.py:sub", *ADD[1:]], "has no kernel `sub`; it has add, unlinked"),
        (["absent.py:add", *ADD[1:]], "absent.py"),
        (
            ["kernels.py:unlinked", "-s", "*fp32", "-g", "1"],
            "no library defines the function 'absent'",
        ),
    ],
)
def test_a_mistake_leaves_no_output(tegula, tmp_path, arguments, message):
    assert message in tegula("compile", *arguments, "-o", "out", status=1)
    assert not (tmp_path / "out").exists()


def test_the_optimizer_is_an_entry_point_of_the_module():
    script = "import sys, tegula._cli; sys.exit(tegula._cli.optimize())"
    source = "func.func @f() { %0 = tile.program_id 0\n return }"
    command = [sys.executable, "-c", script, "--simplify"]
    output = subprocess.check_output(command, input=source, text=True)
    assert "@f()" in output and "program_id" not in output


def test_any_signature_or_grid_is_read_or_refused():
    random = Random(0)
    pieces = [
        *"*:,()[]'\\-+/% \0\u0663.",
        "fp32",
        "i32",
        "u1",
        "k",
        "16",
        "1",
        "tl.",
        "n",
        "cdiv",
        "void",
        "tensordesc<fp16[8]>",
    ]
    read = 0
    for _ in range(5000):
        signature, grid = ("".join(random.choices(pieces, k=random.randint(1, 4))) for _ in "sg")
        for entry, axes in ((signature, "1"), ("i32", grid)):
            with contextlib.suppress(ValueError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                arguments = _signature.parse_signature(entry, ["n"])
                axes = _interface.parse_grid(axes, arguments)
                _interface.write_plan("kernel", arguments, axes)
                _c_source.write_header("kernel", _signature.list_leaves(arguments))
                read += 1
    assert 100 < read < 5000
