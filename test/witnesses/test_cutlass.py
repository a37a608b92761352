"""CUTLASS's GEMM must give right answers in the simulator. It is the witness for launch control, for
TMA in pairs of blocks and on `sm_120a`, and for scales in pairs."""

import os

import pytest
import torch

from by_cutlass import compile_launch
from formats import assert_close, quantize, random, tile_scales

ELEMENTS = {
    "f16": "half_t",
    "mxfp8": "mx_float8_t<float_e4m3_t>",
    "mxfp4": "mx_float4_t<float_e2m1_t>",
    "nvfp4": "nv_float4_t<float_e2m1_t>",
}
WITNESSES = [("sm_100a", "nvfp4", 256, 256, 256), ("sm_120a", "nvfp4", 128, 128, 128)]
if os.environ.get("WITNESSES") == "all":
    WITNESSES += [
        ("sm_100a", "f16", 256, 128, 64),
        ("sm_100a", "f16", 128, 256, 64),
        ("sm_100a", "mxfp8", 256, 128, 128),
        ("sm_100a", "mxfp4", 256, 256, 256),
    ]


def prepare(target, name, rows, columns, step):
    """A launch, its result, and what that must be."""
    M, N, K = 2 * rows, 3 * columns, 3 * step
    macros = dict(CHIP=f"Sm{target[3:6]}", ELEMENT=ELEMENTS[name], CLUSTER=rows // 128)
    macros |= dict(TILE_M=rows, TILE_N=columns, TILE_K=step)
    c = torch.zeros(M, N)
    if name == "f16":
        a, b = random(M, K), random(N, K)
        arrays, expected = [a, b, c], a.double() @ b.double().T
    else:
        a, b = quantize(M, K, name), quantize(N, K, name)
        arrays = [a.elements, b.elements, c, tile_scales(a.scales), tile_scales(b.scales)]
        expected = a.values @ b.values.T
        macros["SCALED"] = 1
    return compile_launch(target, macros, arrays, (M, N, K)), c, expected


@pytest.mark.parametrize(("target", "name", "rows", "columns", "step"), WITNESSES)
def test_witness(target, name, rows, columns, step):
    launch, result, expected = prepare(target, name, rows, columns, step)
    launch.run()
    assert_close(result, expected)
