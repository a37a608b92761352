"""`explain` names the cause and the line of what is slow, and its figures are the code's."""

import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from benchmarks.prediction import advice

import slow_kernels
import tegula
import tegula.language as tl
from slow_kernels import FAST, SLOW
from tegula import _native
from tegula.layout import Swizzle

SOURCE = Path(slow_kernels.__file__).read_text().splitlines()


@pytest.fixture(autouse=True)
def _hopper(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")


def report_of(kernel):
    (report,) = json.loads(kernel.explain().to_json())["kernels"]
    return report


def facts_of(report, *ops):
    each = (finding["facts"] for finding in report["findings"] if not finding["is_slow"])
    return [facts for facts in each if facts.get("op") in ops]


@pytest.mark.parametrize(
    ("name", "cause", "help"),
    [
        ("conflicts", "8-way bank conflicts, which cost a warp 112 more passes", "`swizzle`"),
        ("strided", "this launch does not have stride == 1", "so that `stride` is 1"),
        ("starved", "only 1 element a thread", "larger tile"),
        ("unaligned", "does not have pitch % 8 == 0", "`pitch` is a multiple of 8"),
        ("unpipelined", "its loop has one stage", "num_stages"),
        ("ieee", "none for float32 at full precision", 'input_precision="tf32"'),
        ("few_warps", "does not use wgmma", "num_warps=4"),
        ("capped", "get no producer warps", "no maxnreg"),
        ("serial", "does not overlap its products", "num_stages=3"),
        ("prints", "blocks do not stay", "do without"),
        ("spills", "is the largest, with 512 registers", "more warps"),
        ("transposes", "in every iteration, all warps stop", "out of the loop"),
    ],
)
def test_what_is_slow_is_named_at_its_line(name, cause, help):
    kernel = SLOW[name]()
    (line,) = (n for n, text in enumerate(SOURCE, 1) if re.search(rf"# slow: .*\b{name}\b", text))
    found = [x for x in report_of(kernel)["findings"] if cause in x["text"] and help in x["help"]]
    assert (found[0]["file"], found[0]["line"]) == (slow_kernels.__file__, line)
    shown = re.split(r"\n *(\d+) \| ", str(kernel.explain()))
    assert cause in " ".join(shown[shown.index(str(line)) + 1].replace("|", " ").split())


@pytest.mark.parametrize("name", FAST)
def test_following_the_help_leaves_nothing_to_say(name):
    assert [x["text"] for x in report_of(FAST[name]())["findings"] if x["is_slow"]] == []


def test_stages_that_do_not_fit_are_named(monkeypatch):
    a, b, c = [tl.float16] * 3
    monkeypatch.setenv("TEGULA_PLAN", "stages=3 mbarriers=1")
    kernel = slow_kernels.matmul.warmup(
        a, b, c, 4096, 4096, 128, "tf32", None, grid=(1,), num_stages=8
    )
    (load, _) = facts_of(report_of(kernel), "tma_load")
    assert f"8 stages do not fit in shared memory; using {load['stages']}" in kernel.remarks[0]


@pytest.mark.parametrize("name", advice.CASES)
def test_the_first_finding_is_the_cause_and_its_cure_is_predicted_to_pay(name):
    cause, build, harm, cure = advice.CASES[name]
    slow, cured = (build(partial(torch.empty, device="meta"), **x) for x in (harm, cure))
    first = advice.find_first(slow)
    assert re.search(cause, f"{first['text']}: {first['help']}")
    gain = advice.predict(slow).microseconds - advice.predict(cured).microseconds
    assert gain >= first["microseconds"] / 2 > 0


@tegula.jit
def scaled(a, b, scales, c, K):
    r, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    for k in range(K // 64):
        at = r[:, None] * K + k * 64 + tl.arange(0, 64)[None, :]
        scale = tl.load(scales + k + r // 128)
        total += tl.dot(tl.load(a + at), tl.load(b + at).T) * scale[None, :]
    tl.store(c + r[:, None] * 128 + r[None, :], total.to(tl.float16))


def test_one_float_does_not_miss_tma():
    half = tl.float16
    kernel = scaled.warmup(half, half, tl.float32, half, 4096, num_warps=8, grid=(1,))
    assert [remark for remark in kernel.remarks if "TMA" in remark] == []
    assert len(facts_of(report_of(kernel), "tma_load")) == 2


@tegula.jit
def best(x, y):
    tl.store(y + tl.arange(0, 64), tl.topk(tl.load(x + tl.arange(0, 2048)), 64))


def test_topk_is_explained_in_a_few_lines():
    findings = report_of(best.warmup(tl.float32, tl.float32, grid=(1,)))["findings"]
    assert len(findings) < 10 and any("more of this kind" in x["text"] for x in findings)


@tegula.jit
def weigh_values(p, v, out, n, ALONG_K: tl.constexpr):
    d, t, g = tl.arange(0, 128)[None, :], tl.arange(0, 64), tl.arange(0, 16)[:, None]
    weights, total = tl.load(p + g * 64 + t[None, :]), tl.zeros((16, 128), tl.float32)
    for start in range(0, n, 64):
        keys = (start + t)[:, None]
        values = tl.load(v + (keys + d * n if ALONG_K else keys * 128 + d))
        total = tl.dot(weights, values.to(tl.float16), total)
    tl.store(out + g * 128 + d, total)


@pytest.mark.parametrize("along_k", [False, True])
def test_an_operand_that_is_read_by_the_byte_is_pointed_out(along_k):
    types = tl.float16, tl.float8e4nv, tl.float32
    kernel = weigh_values.warmup(*types, 4096, along_k, grid=(1,))
    report = report_of(kernel)
    helps = [x["help"] for x in report["findings"] if "by the byte" in x["text"]]
    by_the_byte = any(op["shared"][0]["bytes"] == 1 for op in facts_of(report, "read"))
    assert helps == ["keep an operand of 8 bits contiguous along K in memory"] * by_the_byte
    assert not (along_k and by_the_byte)


@pytest.mark.parametrize("disabled", ["", "load-ahead"])
def test_a_load_that_runs_ahead_is_told_once(disabled, monkeypatch):
    monkeypatch.setenv("TEGULA_DISABLE", disabled)
    kernel = tegula.jit(slow_kernels.symmetric_sum.fn)
    report = report_of(kernel.warmup(tl.float32, tl.float32, 100, 32, True, grid=(1,)))
    assert [op["is_ahead"] for op in facts_of(report, "load")] == [not disabled]


def test_what_is_switched_off_is_not_passed_over(monkeypatch):
    monkeypatch.setenv("TEGULA_DISABLE", "vectorize")
    kernel = tegula.jit(slow_kernels.scale.fn).warmup(tl.int8, tl.int8, 1, 2048, grid=(1,))
    assert "optimisations are left out: vectorize" in str(kernel.explain())


def test_counts_are_those_of_the_code():
    kernel = slow_kernels.run_matmul(num_warps=2, num_stages=1)
    report, ptx = report_of(kernel), kernel.asm["ptx"]
    shared = [access for op in facts_of(report, "convert") for access in op["shared"]]
    for ops, pattern in [
        (facts_of(report, "load"), r"ld\.global\S*\.v4\.b32"),
        (facts_of(report, "store"), r"st\.global\S*\.v4\.b32"),
        ([x for x in shared if x["writes"]], r"st\.shared|stmatrix"),
        ([x for x in shared if not x["writes"]], r"ld\.shared|ldmatrix"),
    ]:
        assert 0 < sum(op["instructions"] for op in ops) == len(re.findall(pattern, ptx))
    assert (report["registers"], report["shared_bytes"]) == (kernel.n_regs, kernel.metadata.shared)


@pytest.mark.parametrize("bits", range(4))
def test_conflicts_are_those_of_the_pinned_layout(bits):
    swizzle = Swizzle(bits, 3, 3)
    report = report_of(slow_kernels.run_matmul(swizzle=swizzle, num_warps=2))
    (read,) = facts_of(report, "read")[0]["shared"]
    # Each 8 x 8 matrix is read as eight rows of 16 bytes.
    each = swizzle.bank_conflicts(range(0, 8 * 64, 64), 2, vector=8)
    assert (read["ways"], read["conflicts"]) == (8 >> bits, each * 4 * read["instructions"])


@pytest.mark.parametrize(
    ("run", "blocks", "limit"),
    [
        (slow_kernels.run_scale, 16, "warps"),
        (lambda: slow_kernels.run_normalize(warps=4, maxnreg=96), 5, "registers"),
        (lambda: slow_kernels.run_matmul(num_stages=6, plan="producer=0"), 2, "shared memory"),
    ],
)
def test_occupancy(run, blocks, limit):
    occupancy = report_of(run())["occupancy"]
    assert (occupancy["blocks"], occupancy["limit"]) == (blocks, limit)


@pytest.mark.parametrize("chip", _native.get_chips(), ids=lambda chip: chip.name)
def test_every_target(chip, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", chip.name)
    kernel = slow_kernels.run_matmul(num_stages=1)
    report = report_of(kernel)
    (product,) = facts_of(report, "multiply")
    assert product["instruction"] in [row.name for row in chip.instructions]
    assert any("has one stage" in finding["text"] for finding in report["findings"])
    usual = slow_kernels.run_matmul(plan=f"pipelined={int(chip.copies_async)}")
    assert not any(x["is_slow"] for x in report_of(usual)["findings"])
    assert report["registers"] > 0 and report["occupancy"]["blocks"] > 0
    assert re.search(r"<pre data-line=[^/]*/i><span>[^<]*(mma|mfma)", kernel.explain().to_html())


@tegula.jit
def block_scaled(a, b, scales, c, K):
    r, total = tl.arange(0, 128)[:, None], tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 128):
        at = r * K + start + tl.arange(0, 128)[None, :]
        scale = tl.load(scales + r * (K // 32) + start // 32 + tl.arange(0, 4)[None, :])
        left, right = tl.load(a + at), tl.load(b + at).T
        total = tl.dot_scaled(left, scale, "e4m3", right, scale, "e4m3", total)
    tl.store(c + r * 128 + r.T, total)


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a", "sm_120a", "gfx950"])
def test_a_scaled_dot(target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    types = tl.float8e4nv, tl.float8e4nv, tl.uint8, tl.float32
    report = report_of(block_scaled.warmup(*types, 4096, grid=(1,)))
    assert {tuple(op["extents"]) for op in facts_of(report, "multiply")} == {(128, 128, 128)}
    assert report["prediction"]["operations"] == 2 * 128 * 128 * 4096


@tegula.jit
def packed(a, b, scales, c, K):
    r, total = tl.arange(0, 128)[:, None], tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 256):
        at = r * (K // 2) + start // 2 + tl.arange(0, 128)[None, :]
        scale = tl.load(scales + r * (K // 32) + start // 32 + tl.arange(0, 8)[None, :])
        left, right = tl.load(a + at), tl.load(b + at).T
        total = tl.dot_scaled(left, scale, "e2m1", right, scale, "e2m1", total)
    tl.store(c + r * 128 + r.T, total)


@pytest.mark.parametrize("target", ["sm_100a", "sm_120a", "gfx950"])
def test_numbers_of_four_bits_count_singly(target, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", target)
    report = report_of(packed.warmup(tl.uint8, tl.uint8, tl.uint8, tl.float32, 4096, grid=(1,)))
    (dot,) = facts_of(report, "multiply")
    assert (dot["extents"], dot["instruction_shape"][2]) == ([128, 128, 256], 64)
    assert report["prediction"]["operations"] == 2 * 128 * 128 * 4096


@tegula.jit
def squares(x, n):
    total = 0.0
    for start in range(0, n, 1024):
        row = tl.load(x + start + tl.arange(0, 1024))
        total += tl.sum(row * row)
    tl.store(x, total)


def test_a_deferred_sum_is_one_finding():
    report = report_of(squares.warmup(tl.float32, 1 << 16, grid=(4096,)))
    (text,) = (x["text"] for x in report["findings"] if x["kind"] == "reduce")
    assert text.startswith("each thread keeps its own sum; after the loop, 128 along axis 0")


@tegula.jit
def _total(row):
    return tl.sum(tl.softmax(row, 0))


@tegula.jit
def everything(x, bins):
    i = tl.arange(0, 512)
    row = tl.cumsum(tl.load(x + i), 0) + _total(tl.load(x + 512 + i))
    tl.atomic_add(x + 1024 + i, tl.gather(row, 511 - i, 0))
    tl.store(bins + tl.arange(0, 16), tl.histogram(i % 16, 16) + tl.load(bins + 16))


def test_each_kind_of_op_stands_at_a_line_of_the_users():
    kernel = everything[(1,)](np.zeros(2048, np.float32), np.zeros(32, np.int32))
    findings = report_of(kernel)["findings"]
    assert {x["file"] for x in findings} == {__file__}
    ops = {"load", "store", "atomic", "reduce", "scan", "gather", "histogram"}
    assert ops <= {x["facts"].get("op") for x in findings}
    inner = next(x for x in findings if x["kind"] == "reduce")
    assert [x["line"] for x in inner["called_from"]] == [everything.fn.__code__.co_firstlineno + 3]
    text = " ".join(str(kernel.explain()).replace("|", " ").split())
    assert "tl.softmax(row, 0)" in text and "(called from test_explain.py:" in text


@tegula.jit
def parent(x, y, stride):
    tl.launch(slow_kernels.scale, (1,), x, y, stride, 1024)


def test_the_lines_of_a_child_are_explained_too():
    kernel = parent[(1,)](np.zeros(2048, np.float32), np.zeros(1024, np.float32), 2)
    found = {(x["file"], x["kind"]) for x in report_of(kernel)["findings"]}
    of_child = {(slow_kernels.__file__, kind) for kind in ("load", "store", "missed")}
    assert found == {(__file__, "launch"), *of_child}


SCRIPT = """
import sys
import numpy as np
import triton
import triton.language as tl

@triton.jit
def fill(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)

@triton.jit
def gather(x, stride):
    tl.store(x + tl.arange(0, 512), tl.load(x + 512 + tl.arange(0, 512) * stride))

x = np.zeros(2048, np.float32)
fill[(1,)](x, BLOCK=2048)
gather[(1,)](x, 2)
print("sum", x.sum(), sys.argv[1:])
assert "--fail" not in sys.argv
"""


@pytest.fixture
def explain(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def run(*arguments, status=0):
        command = [sys.executable, "-B", "-m", "tegula", "explain", *arguments]
        variables = os.environ | {"TEGULA_CACHE_DIR": str(tmp_path / "cache")}
        result = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert result.returncode == status, result.stderr
        return result

    return run


def test_the_command_says_the_same_from_the_disk_cache(explain, tmp_path):
    first = explain("script.py", "--format", "json", "--", "--steps", "1")
    assert "sum 2048.0 ['--steps', '1']" in first.stderr
    assert [x["name"] for x in json.loads(first.stdout)["kernels"]] == ["fill", "gather"]
    entries = {file: file.stat().st_ino for file in tmp_path.glob("cache/*/*")}
    explain("script.py", "-o", "again.json")
    assert (tmp_path / "again.json").read_text() == first.stdout
    assert entries and entries == {file: file.stat().st_ino for file in tmp_path.glob("cache/*/*")}


def test_the_options_of_the_command(explain):
    result = explain("script.py", "--target", "gfx942", "--kernel", "gather", "--no-simulation")
    assert "sum 0.0" in result.stderr and "fill" not in result.stdout
    assert "gather for gfx942: 1 thing to improve" in result.stdout


def test_kernels_that_are_compiled_ahead_of_time(explain, tmp_path):
    bundle = (
        "tegula.aot.compile(fill, signature='*fp32,512', grid='1', targets=['sm_80'], output='.')"
    )
    (tmp_path / "bundle.py").write_text(f"import tegula.aot\nfrom script import fill\n{bundle}")
    assert "fill for sm_80" in explain("bundle.py").stdout


def test_a_script_that_fails_is_still_explained(explain):
    result = explain("script.py", "--", "--fail", status=1)
    assert "AssertionError" in result.stderr and "runpy" not in result.stderr
    assert "BLOCK=2048" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.py", "there is no script absent.py"),
        ("empty.py", "compiled no kernel"),
        ("script.py -k fil", "compiled no `fil`, only fill, gather"),
        ("script.py -t sm_70", "there is no target 'sm_70'"),
        ("script.py -o script.py", "would overwrite the script"),
        ("script.py -o absent/page.html", "there is no folder"),
    ],
)
def test_mistakes_on_the_command_line(explain, tmp_path, arguments, message):
    (tmp_path / "empty.py").touch()
    assert message in explain(*arguments.split(), status=1).stderr
    assert (tmp_path / "script.py").read_text() == SCRIPT
