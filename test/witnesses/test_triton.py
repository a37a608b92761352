"""Triton's code for chips that are not at hand must give right answers in the simulator."""

import pytest
import torch

import gluon_kernels
from by_triton import compile_launch
from triton_kernels import (
    across_lanes,
    approximate,
    attention,
    convert,
    described_product,
    described_scaled_product,
    gathered_product,
    product,
    scaled_product,
    widened_product,
)

F16, BF16, F32, F64, I8 = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
E4M3_FNUZ, E5M2_FNUZ = torch.float8_e4m3fnuz, torch.float8_e5m2fnuz
WITNESSES = []


def witness(targets, uses, function, **options):
    """`uses` is in the code that this witness is there for."""
    details = [str(value).removeprefix("torch.").replace(" ", "") for value in options.values()]
    for target in targets.split():
        name = "-".join([target, function.__name__, *details])
        WITNESSES.append(pytest.param(target, uses, function, options, id=name))


for majors in "kk", "kn", "mk":
    witness("sm_100a", "kind::f16", product, majors=majors)
witness("sm_100a", "kind::f16", product, dtype=BF16, shape=(128, 32, 32))
witness("sm_100a", "kind::f16", product, shape=(128, 16, 16), majors="mn")
witness("sm_100a", "16x32bx2", product, shape=(64, 128, 64))
witness("sm_100a", "kind::f16", product, shape=(256, 256, 32), num_warps=8)
witness("sm_100a", "pack::16b", product, result=torch.float16)
witness("sm_100a", "kind::tf32", product, dtype=F32, shape=(128, 64, 32), majors="kk")
witness("sm_100a", "kind::f8f6f4", product, dtype=E4M3, other=E5M2, majors="kk")
witness("sm_100a", "kind::f8f6f4", product, dtype=E5M2, other=E4M3, majors="mn")
witness("sm_100a sm_103a", "cp.async.bulk.tensor", described_product)
witness("sm_100a", "setmaxnreg", described_product, specializes=True)
witness("sm_100a", "cta_group::2", described_product, shape=(256, 128, 64), num_ctas=2)
witness("sm_100a", "2.kind::f8f6f4", described_product, dtype=E4M3, shape=(256, 256, 128),
        num_ctas=2, num_stages=2)  # fmt: skip
witness("sm_100a", "tile::gather4", gathered_product)
for rows in 64, 128:
    witness("sm_100a", "tcgen05.st", attention, rows=rows)
for shape in "16x64b", "16x128b", "16x256b":
    witness("sm_100a", shape, gluon_kernels.product, shape=shape)
witness("sm_100a", "16x256b", gluon_kernels.product, rows=64, shape="16x256b")
for rows in 64, 128:
    witness("sm_100a", "16x128b", gluon_kernels.product, rows=rows, shape="16x128b", a_in_tmem=True)
witness("sm_100a", "kind::f8f6f4", gluon_kernels.product, dtype=E4M3, a_in_tmem=True)
witness("sm_100a", "kind::tf32", gluon_kernels.product, dtype=F32, a_in_tmem=True)
for name in "mxfp8", "mxfp4", "nvfp4":
    witness("sm_100a sm_120a", "block_scale", scaled_product, left=name)
    witness("sm_100a", "tcgen05.cp", described_scaled_product, name=name)
witness("sm_100a", "tcgen05.cp", described_scaled_product, name="nvfp4", columns=256)
witness("sm_100a", "mxf8f6f4", scaled_product, left="mxbf8", right="mxfp4")
witness("sm_120a", "mxf8f6f4", scaled_product, left="mxbf8", right="mxfp8")
witness("sm_120a", "cp.async.bulk.tensor", described_product)
witness("sm_120a", "mma.sync", product, dtype=E4M3)

SMALL = (64, 64, 64)
for side in 16, 32:
    mfma = dict(shape=SMALL, matrix_instr_nonkdim=side)
    uses = f".{side}x{side}x"
    for dtype in torch.float16, BF16, F32:
        witness("gfx90a gfx950", uses, product, dtype=dtype, **mfma)
    witness("gfx90a gfx942 gfx950", uses, product, dtype=I8, result=torch.int32, **mfma)
    witness("gfx942", "xf32", product, dtype=F32, precision="tf32", **mfma)
    witness("gfx942", "fp8.fp8", product, dtype=E4M3_FNUZ, **mfma)
    witness("gfx942", "bf8.bf8", product, dtype=E5M2_FNUZ, **mfma)
    mfma["shape"] = (64, 64, 512 // side)
    witness("gfx950", "fp8.fp8", product, dtype=E4M3, majors="kk", **mfma)
    mfma["shape"] = (64, 64, 256)
    witness("gfx950", "mfma.scale", product, dtype=E4M3, other=E5M2, **mfma)
    for left, right in ("mxfp8", "mxbf8"), ("mxfp4", "mxfp4"), ("mxfp8", "mxfp4"):
        witness("gfx950", "mfma.scale", scaled_product, left=left, right=right, **mfma)
witness("gfx942", "mfma.f64", product, dtype=F64, result=F64, shape=(32, 32, 16))
witness("gfx950", "ds.read.tr16", product, majors="mn", shape=SMALL)
witness("gfx950", "ds.read.tr8", product, dtype=E4M3, majors="mn", shape=(64, 64, 128))
witness("gfx950", "global.load.lds", product, loads_to_lds=True, uses_buffers=False, shape=SMALL)
witness("gfx942 gfx950", "buffer.load.lds", product, loads_to_lds=True, num_stages=3, shape=SMALL)
witness("gfx942 gfx950", "mfma", attention)
witness("gfx950", "mfma", attention, rows=64, matrix_instr_nonkdim=16)
for dtype in torch.float16, BF16:
    witness("gfx1100 gfx1201", "wmma", product, dtype=dtype, shape=SMALL)
witness("gfx1100 gfx1201", "iu8", product, dtype=I8, result=torch.int32, shape=SMALL)
witness("gfx1201", "fp8.fp8", product, dtype=E4M3, shape=SMALL)
witness("gfx1201", "bf8.bf8", product, dtype=E5M2, shape=SMALL)
witness("gfx1100 gfx1201", "permlanex16", attention, rows=64)
witness("gfx90a gfx950 gfx1100", "ds.bpermute", across_lanes, shape=(4, 64))
witness("gfx90a gfx950 gfx1100", "update.dpp", across_lanes, shape=(64, 16))
for dtype in E4M3_FNUZ, E5M2_FNUZ:
    witness("gfx942", "cvt.pk", convert, dtype=dtype)
for dtype in E4M3, E5M2:
    witness("gfx950", "cvt.scalef32", convert, dtype=dtype)
witness("gfx950", "cvt.scalef32.pk.bf16.fp4", widened_product, name="mxfp4")
witness("gfx950", "cvt.scalef32.pk.f16.fp4", widened_product, name="mxfp4", dtype=F16)
# Half of these waves stay a barrier behind.
witness("gfx950", "sched.group.barrier", product, loads_to_lds=True, num_stages=3, num_warps=8)
witness("gfx942", "s.setprio", product, num_stages=2)
witness("gfx942", "amdgcn.rcp", approximate)


@pytest.mark.parametrize(("target", "uses", "function", "options"), WITNESSES)
def test_witness(target, uses, function, options):
    def run(*arguments, **options):
        launch = compile_launch(target, *arguments, **options)
        assert uses in launch.llir
        launch.run()

    function(run, **options)
