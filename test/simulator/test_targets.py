"""Every chip's code gives the right answers in the simulator, assembles, and uses its matrix unit."""

import re

import pytest
import torch

import tegula
import tegula.language as tl
import tiled_kernels
from tegula import _native

TARGETS = [chip.name for chip in _native.get_chips()]
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", request.param)
    return request.param


def assembly_of(kernel):
    *_, assembly, binary = kernel.asm.values()
    assert binary.startswith(b"\x7fELF")
    return assembly


@pytest.mark.parametrize("name", ["matmul", "attention", "reduction"])
def test_whole_kernels(target, name):
    kernel = getattr(tiled_kernels, name)()
    assert bool(re.search("mma|mfma", assembly_of(kernel))) == (name != "reduction")
    assert kernel.n_regs > 0
    assert kernel.n_spills == 0


@tegula.jit
def multiply(a, b, c, SIDE: tl.constexpr, K: tl.constexpr):
    i, k = tl.arange(0, SIDE), tl.arange(0, K)
    left, right = tl.load(a + i[:, None] * K + k[None, :]), tl.load(b + k[:, None] * SIDE + i)
    tl.store(c + i[:, None] * SIDE + i, tl.dot(left, right, out_dtype=c.dtype.element_ty))


# Two factors, the sum, and the chips that have a matrix instruction for them.
PRODUCTS = [
    (torch.float16, torch.float16, torch.float16, ".*"),
    (torch.bfloat16, torch.bfloat16, torch.float32, "(?!sm_75).*"),
    (torch.float32, torch.float32, torch.float32, "sm_[^7].*|gfx9.*"),
    (torch.float64, torch.float64, torch.float64, "sm_[^7].*|gfx9.*"),
    (torch.int8, torch.int8, torch.int32, ".*"),
    (E4M3, E5M2, torch.float32, "sm_(89|90a|1..a?)|gfx.*"),
    (torch.float8_e5m2fnuz, torch.float8_e4m3fnuz, torch.float32, "gfx942"),
]


@pytest.mark.parametrize(("side", "depth"), [(16, 64), (32, 64), (16, 2)])
@pytest.mark.parametrize(
    ("chip", "left", "right", "total"),
    [(chip, *types) for *types, chips in PRODUCTS for chip in TARGETS if re.fullmatch(chips, chip)],
    ids=str,
)
def test_products_use_the_matrix_unit(chip, left, right, total, side, depth, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", chip)
    # Small integers are exact in every type, and so are their sums.
    random = torch.Generator().manual_seed(0)
    a, b = torch.randint(-4, 5, (2, side * depth), generator=random)
    a, b, c = a.view(side, depth), b.view(depth, side), torch.empty(side, side, dtype=total)
    kernel = multiply[(1,)](a.to(left), b.to(right), c, SIDE=side, K=depth, num_warps=1)
    assert torch.equal(c, (a @ b).to(total))
    assert re.search("mma|mfma", assembly_of(kernel))


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_a_wider_instruction_reads_every_8_bit_float(dtype, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx90a")
    a = torch.arange(256, dtype=torch.uint8).view(dtype).view(16, 16)
    for column in range(16):
        # Without the other columns, whose infinities would spread.
        alone = (a.view(torch.uint8) * (torch.arange(16) == column)).view(dtype)
        c = torch.empty(16, 16)
        multiply[(1,)](alone, torch.ones(16, 16).to(dtype), c, SIDE=16, K=16)
        torch.testing.assert_close(c[:, 0], a[:, column].float(), rtol=0, atol=0, equal_nan=True)


@tegula.jit
def multiply_by_rows(a, b, c, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        total = tl.dot(tl.load(a + step * 4096 + at).T, tl.load(b + step * 4096 + at).T, total)
    tl.store(c + at, total)


def test_fragments_are_read_into_neighbouring_registers(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_120a")
    a, b = torch.randint(-4, 5, (2, 3, 64, 64), generator=torch.Generator().manual_seed(0)).half()
    c = torch.empty(64, 64)
    ptx = assembly_of(multiply_by_rows[(1,)](a, b, c, 3))
    assert torch.equal(c, (a.mT.float() @ b.mT.float()).sum(0))
    reads = "".join(re.findall(r"ldmatrix.*", ptx))
    fragments = re.findall(r"mma\.sync\S* \{.*?\}, \{(.*?)\}, \{(.*?)\}", ptx)
    assert fragments and all(words in reads for pair in fragments for words in pair)


@tegula.jit
def pick(x, out, start, n):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + start + i, mask=i < n, other=-1), mask=i <= n)


def test_buffers_serve_only_storage_that_is_near(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx942")
    # Pages that are never touched take no memory.
    for size, instruction in (1 << 10, "buffer_load"), (5 << 30, "global_load"):
        x, out = torch.empty(size, dtype=torch.int8), torch.zeros(64, dtype=torch.int8)
        x[-32:] = torch.arange(32)
        kernel = pick[(1,)](x, out, size - 32, 32)
        assert out.tolist() == [*range(32), -1, *[0] * 31]
        assert instruction in assembly_of(kernel)
    with pytest.raises(tegula.SimulationError, match="out-of-bounds read"):
        pick[(1,)](out.clone(), out, 3 << 29, 32)


def test_a_path_stays_text_for_the_linker(tmp_path, monkeypatch):
    # With no `%`, since ld.lld itself cannot write into such a folder.
    odd = tmp_path / 'a "b" $(touch made) `touch made`; -o s\\'
    odd.mkdir()
    monkeypatch.chdir(tmp_path)
    for name in ("TMPDIR", "TEGULA_CACHE_DIR"):
        monkeypatch.setenv(name, str(odd))
    tegula.aot.compile(pick, signature="*i8,*i8,i32,i32", grid="1", targets=["gfx942"], output=odd)
    assert (odd / "pick.gfx942.hsaco").read_bytes().startswith(b"\x7fELF")
    assert not list(tmp_path.rglob("made"))


def test_a_loop_that_loads_ahead_has_a_barrier_for_each_factor(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx942")
    a, b, c = torch.ones(128, 256).half(), torch.ones(256, 128).half(), torch.empty(128, 128)
    kernel = tiled_kernels._matmul[(1,)](0, a, b, c, 128, 128, 256, BM=128, BN=128, BK=64)
    assert c.eq(256).all()
    loop = kernel.asm["block"].partition("scf.for")[2].partition("scf.yield")[0]
    # Each conversion has one inside it.
    assert loop.count("block.convert") == 2
    assert "tile.barrier" not in loop


def test_a_factor_is_read_in_longer_runs_than_its_writers_hold(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx942")
    a, b, c = torch.ones(256, 128).half(), torch.ones(128, 128).half(), torch.empty(256, 128)
    # A thread loads two rows of `b`, and the instruction takes four.
    sizes = {"BM": 256, "BN": 128, "BK": 64, "num_warps": 8}
    kernel = tiled_kernels._matmul[(1,)](0, a, b, c, 256, 128, 128, **sizes)
    assert c.eq(128).all()
    assert set(re.findall(r"ds_read\w*_(b\d+)", assembly_of(kernel))) <= {"b64", "b128"}


def test_a_tuner_skips_more_warps_than_the_chip_has(monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "gfx950")

    @tegula.jit
    def count(x):
        tl.store(x + tl.arange(0, 64), tl.arange(0, 64))

    x = torch.zeros(64, dtype=torch.int32)
    with pytest.raises(tegula.OutOfResources, match="threads: the kernel needs 2048"):
        count[(1,)](x, num_warps=32)
    configs = [tegula.Config({}, num_warps=warps) for warps in (32, 16)]
    tegula.autotune(configs, key=[])(count)[(1,)](x)
    assert x.tolist() == list(range(64))


@tegula.jit
def two_products(a, b, c, steps):
    at = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)
    first, second = tl.load(a + at), tl.load(a + 16384 + at)
    one, other = tl.zeros((128, 64), tl.float32), tl.zeros((128, 64), tl.float32)
    narrow = tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64)
    for step in range(steps):
        right = tl.load(b + step * 8192 + narrow)
        one, other = tl.dot(first, right, one), tl.dot(second, right, other)
    tl.store(c + narrow, one - other)


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_operands_stay_in_registers_if_shared_memory_cannot_hold_them(chip, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", chip)
    monkeypatch.setenv("TEGULA_DISABLE", "widen")
    a, b = torch.randint(3, (2, 128, 128)).half(), torch.randint(3, (2, 128, 64)).half()
    two_products[(1,)](a, b, c := torch.empty(128, 64), 2)
    assert torch.equal(c, (a[0] - a[1]).float() @ b.sum(0).float())
