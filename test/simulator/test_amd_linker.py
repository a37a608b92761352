"""Tegula links AMD's code objects itself. They must hold what ld.lld would put there."""

import re
import subprocess

import pytest

import tegula
import tegula.language as tl
from tegula import _native

POINTERS = """
.data
.p2align 3
table:
.quad message + 1
.bss
.zero 24
.rodata
message:
.asciz "text"
"""


@tegula.jit
def plain(x):
    tl.store(x + tl.arange(0, 128), tl.num_programs(1))


@tegula.jit
def with_tables_and_calls(x):
    values = tl.extra.libdevice.erfinv(tl.load(x + tl.arange(0, 128)).to(tl.float64))
    tl.device_print("values", tl.extra.libdevice.j0(values))


def run(*command):
    return subprocess.check_output(command, text=True, errors="replace")


def list_sections(path):
    table = run("llvm-readelf-22", "--sections", "--wide", path)
    rows = re.findall(r"\] (\.\S+) +(?:PROGBITS|NOTE) +(\w+) \w+ \w+ \w+ +[WX]?A", table)
    return {name: int(address, 16) for name, address in rows}


def describe(path, sections):
    symbols = re.findall(
        r"\d+: (\w+ +\d+ \w+ +\w+ +\w+) +\d+ (\S+)", run("llvm-readelf-22", "--dyn-syms", path)
    )
    relocations = re.findall(r"(\w+) +\w+ (R_\w+) +(\w+)", run("llvm-readelf-22", "-r", path))
    header = re.findall(
        r"(?m)^ *(?:OS/ABI|ABI V|Type|Machine|Flags).*", run("llvm-readelf-22", "-h", path)
    )
    contents = [run("llvm-readelf-22", "-x", name, path) for name in sections if name != ".bss"]
    return sorted(symbols), relocations, header, contents


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(
    ("kernel", "more"),
    [(plain, ""), (with_tables_and_calls, ""), (plain, POINTERS)],
    ids=["plain", "calls", "pointers"],
)
def test_the_code_object_is_as_lld_would_link_it(kernel, more, target, tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    monkeypatch.chdir(tmp_path)
    text = kernel.warmup(tl.float32, grid=(1,)).asm["amdgcn"] + more
    (tmp_path / "ours").write_bytes(_native.assemble_amdgcn(text.encode(), target)[0])
    (tmp_path / "kernel.s").write_text(text)
    run(
        "llvm-mc-22",
        "-triple=amdgcn-amd-amdhsa",
        f"-mcpu={target}",
        "-filetype=obj",
        "kernel.s",
        "-o",
        "kernel.o",
    )
    sections = list_sections("ours")
    places = "".join(
        f"{name} {address:#x} : {{ *({name}) }}\n" for name, address in sections.items()
    )
    (tmp_path / "script").write_text(
        f"SECTIONS {{\n{places}. = 0x100000;\n.dynsym : {{ *(.dynsym) }} .dynamic : {{ *(.dynamic) }} }}"
    )
    run("ld.lld-22", "-shared", "-O0", "-z", "norelro", "-T", "script", "kernel.o", "-o", "theirs")

    assert {".text", ".rodata", ".note"} <= sections.keys()
    assert describe("ours", sections) == describe("theirs", sections)
    assert ("RELATIVE64" in run("llvm-readelf-22", "--dyn-relocations", "ours")) == bool(more)
    # It finds the kernel as a loader would, through the segments and the hash table.
    checked = subprocess.run(
        ["llvm-readelf-22", "--all", "--hash-symbols", "ours"], capture_output=True, text=True
    )
    assert (
        not checked.stderr
        and f"{kernel.__name__}.kd" in checked.stdout.rpartition(".hash for image")[2]
    )


def test_a_missing_symbol_is_named():
    with pytest.raises(tegula.CompilationError, match="nothing defines 'absent'"):
        _native.assemble_amdgcn(b".data\n.quad absent\n", "gfx942")


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_only_a_kernel_that_prints_asks_for_a_hostcall_buffer(target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    quiet, printing = (
        set(
            re.findall(
                r"hidden_(?:hostcall_buffer|heap_v1|multigrid_sync_arg)",
                each.warmup(tl.float32, grid=(1,)).asm["amdgcn"],
            )
        )
        for each in (plain, with_tables_and_calls)
    )
    assert not quiet and "hidden_hostcall_buffer" in printing
