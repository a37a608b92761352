"""`require` makes an error of a missed fast path."""

import pytest

import tegula
import tegula.language as tl


@pytest.fixture(autouse=True)
def hopper(monkeypatch):
    monkeypatch.setenv("TEGULA_PLAN", "")
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")


@tegula.jit
def product(a, b, c, rows, K, SIZE: tl.constexpr, HOW: tl.constexpr):
    at = tl.arange(0, SIZE)
    m = tl.load(rows + at) if HOW == "gathered" else at
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for start in tl.range(0, K, 64, num_stages=1 if HOW == "one stage" else None):
        k = start + tl.arange(0, 64)
        left = tl.load(a + m[:, None] * K + k[None, :] * (2 if HOW == "strided" else 1))
        right = tl.load(b + k[:, None] * SIZE + at[None, :])
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + at[:, None] * SIZE + at[None, :], total)


def compile_product(how="", size=64, dtype=tl.float16, **options):
    types = dtype, dtype, tl.float32, tl.int32
    return product.warmup(*types, 4096, size, how, grid=(1,), **options)


def test_a_plain_product_has_everything():
    everything = (
        "tma",
        "pipeline",
        "vectors",
        "tensor-cores",
        "no-spills",
        "num_stages",
        "num_warps",
    )
    kernel = compile_product(require=everything, num_stages=2)
    assert "block.tma_load" in kernel.asm["block"]
    assert "slots = 2" in kernel.asm["block"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tma", {"how": "gathered"}, "does not use TMA"),
        ("pipeline", {"how": "one stage"}, "not pipelined"),
        ("vectors", {"how": "strided"}, "moves fewer than"),
        ("tensor-cores", {"dtype": tl.float32}, "no matrix instruction"),
        ("no-spills", {"size": 256, "num_warps": 8}, "spills"),
        ("num_stages", {"size": 128, "num_stages": 12}, "stages do not fit"),
    ],
)
def test_a_miss_is_an_error(name, options, message):
    compile_product(**options)
    for _ in range(2):
        with pytest.raises(tegula.MissedFastPath, match=message) as caught:
            compile_product(require=[name], **options)
        assert f"requires {name!r}" in str(caught.value)
        assert name == "no-spills" or caught.value.stack[0].file == __file__


def test_an_element_that_repeats_misses_no_vector():
    @tegula.jit
    def paged(table, x, out):
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.load(x + tl.load(table + i // 16) * 16 + i % 16))

    kernel = paged.warmup(tl.int32, tl.float16, tl.float16, grid=(1,), require="vectors")
    assert "ld.global.v4" in kernel.asm["ptx"]


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match=r"cannot require 'speed'; choose from tma, "):
        compile_product(require=("tma", "speed"))
