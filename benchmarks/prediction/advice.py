"""Ten kernels that are slow on purpose. `explain` must name the cause first, and its advice must
gain at least half of what it says."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

import tegula
from benchmarks.prediction import kernels
from tegula.layout import Swizzle

_HALF = torch.bfloat16
_Make = Callable[..., torch.Tensor]


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def _matmul(
    make: _Make,
    tile: tuple[int, int, int] = (128, 128, 64),
    programs: int | None = None,
    pitch: int = 4096,
    dtype: torch.dtype = _HALF,
    **options: Any,
) -> Launch:
    m = n = 4096
    a, b, c = (make(*shape, dtype=dtype) for shape in ((m, pitch), (n, 4096), (m, n)))
    grid = (programs or m * n // (tile[0] * tile[1]),)
    options = {"PRECISION": "tf32", "SWIZZLE": None, "STOPS_EARLY": False} | options
    return Launch(kernels.matmul, grid, (a, b, c, m, n, 4096, pitch, *tile), options)


def _rms_norm(make: _Make, is_transposed: bool) -> Launch:
    x, y = (make(4096, 4096, dtype=_HALF) for _ in range(2))
    x = x.T if is_transposed else x
    return Launch(kernels.rms_norm, (4096,), (x, y, *x.stride(), 4096), {})


def _attention(make: _Make, heads: int, rows: int, keys: int, parts: int, **options: Any) -> Launch:
    q, k, v = (make(heads, length, 128, dtype=_HALF) for length in (rows, keys, keys))
    out = make(heads, parts, rows, 128, dtype=_HALF)
    sums = make(heads, parts, rows, dtype=torch.float32)
    block = min(rows, 128)
    arguments = q, k, v, out, sums, rows, keys, block, 64
    return Launch(kernels.attention, (rows // block, parts, heads), arguments, options)


_decode = partial(_attention, heads=8, rows=16, keys=65536)
_prefill = partial(_attention, heads=16, rows=4096, keys=4096, parts=1, num_warps=8)
_wide_matmul = partial(_matmul, tile=(128, 256, 64), num_warps=8)
_float_matmul = partial(_matmul, tile=(128, 128, 32), dtype=torch.float32, num_warps=8)

# What the first finding and its help must say; the kernel; what makes it slow; what cures it.
CASES: dict[str, tuple[str, Callable[..., Launch], dict[str, Any], dict[str, Any]]] = {
    "matmul on one program": ("has 1 program", _matmul, {"programs": 1}, {}),
    "64 x 16 x 16 tiles": ("use larger tiles", _matmul, {"tile": (64, 16, 16)}, {}),
    "odd pitch": ("so that `pitch.*` is a multiple", _matmul, {"pitch": 4097}, {}),
    "exact float32": ("at full precision", _float_matmul, {"PRECISION": "ieee"}, {}),
    "loop with a break": ("may end at any iteration", _matmul, {"STOPS_EARLY": True}, {}),
    "pinned swizzle": ("swizzle", _matmul, {"SWIZZLE": Swizzle(0, 0, 0)}, {}),
    "oversized tiles": ("spills.*smaller tiles", _wide_matmul, {"tile": (256, 256, 64)}, {}),
    "transposed rows": ("stride", _rms_norm, {"is_transposed": True}, {"is_transposed": False}),
    "decode without a split": ("has 8 programs", _decode, {"parts": 1}, {"parts": 32}),
    "capped registers": ("maxnreg", _prefill, {"maxnreg": 96}, {}),
}


def predict(launch: Launch) -> tegula.Prediction:
    found: tegula.Prediction = launch.kernel.predict(
        *launch.arguments, grid=launch.grid, **launch.options
    )
    return found


def find_first(launch: Launch) -> dict[str, Any]:
    return dict(predict(launch).kernel.explain().to_dict()["kernels"][0]["findings"][0])


def _time(launch: Launch) -> float:
    call = partial(launch.kernel[launch.grid], *launch.arguments, **launch.options)
    return 1e3 * float(tegula.testing.do_bench(call, warmup=5, rep=30, return_mode="median"))


def run(is_dry: bool) -> bool:
    make = partial(torch.empty, device="meta") if is_dry else partial(torch.randn, device="cuda")
    print(
        f"{'microseconds':24}{'predicted':>10}{'slow':>10}{'cured':>10}{'said':>10}{'gained':>10}"
    )
    passed = 0
    for name, (cause, build, harm, cure) in CASES.items():
        slow, cured = build(make, **harm), build(make, **cure)
        first = find_first(slow)
        before, after = (predict(x).microseconds if is_dry else _time(x) for x in (slow, cured))
        said, text = first["microseconds"] or 0, f"{first['text']}: {first['help']}"
        is_right = bool(re.search(cause, text)) and before - after >= said / 2 > 0
        passed += is_right
        figures = predict(slow).microseconds, before, after, said, before - after
        print(
            f"{name:24}{''.join(f'{x:10.1f}' for x in figures)}  {'ok' if is_right else 'MISSED'}"
        )
        print(f"    {text}")
    print(f"{passed} of {len(CASES)} hold{', by prediction alone' * is_dry}")
    return passed == len(CASES)
