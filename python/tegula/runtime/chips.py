"""`tegula.options`: what a chip offers to dots, read from the compiler's own tables."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula.language import _types
from tegula.runtime import _arrays, _compiler, _driver
from tegula.runtime.autotuner import Config
from tegula.runtime.sizes import next_power_of_2

_FAMILIES = {"fp8e4nv": "fp8", "fp8e5": "fp8", "fp8e4b8": "fp8fnuz", "fp8e5b16": "fp8fnuz"}
_ACCUMULATORS = {
    "int8": ("int32",),
    "fp64": ("fp64",),
    "fp16": ("fp32", "fp16"),
    "fp8": ("fp32", "fp16"),
}
_COPY_BYTES = 16  # The alignment that asynchronous copies need.
_STEP_BYTES = (128, 64)  # Of a tile along K: a whole row of the widest swizzle, or half of one.
_LONG_STEP_BYTES = (512, 256)
_EXTENTS = (256, 128, 64, 32, 16)
_WARPS = (4, 8)
_MAX_STAGES, _MAX_THIN_STAGES = 5, 6


class Instruction(NamedTuple):
    name: str
    shape: tuple[int, int, int]  # The least M, N and K.
    warps: int  # That issue it together.
    uses_tensor_cores: bool
    # Whether both operands can stream from memory to it without a pass through registers.
    is_direct: bool


def _element(dtype: Any) -> _types.dtype:
    try:
        return _arrays.element_type(dtype)
    except TypeError:
        raise TypeError(
            f"expected the type of an operand, such as tl.float16, got {dtype!r}"
        ) from None


def _round_up(extent: int | None) -> int:
    """The largest tile that is of use along an axis of this length."""
    if extent is not None and extent < 1:
        raise ValueError(f"an extent is at least 1, got {extent}")
    return min((size for size in _EXTENTS if extent and size >= extent), default=_EXTENTS[0])


class ChipOptions:
    """The result of `tegula.options`. Types may be those of `tl`, torch or NumPy."""

    def __init__(self, chip: _native.Chip) -> None:
        self._chip = chip
        self.target = chip.name
        self.warp_size = chip.warp_size
        self.shared_bytes = chip.shared_bytes

    def __repr__(self) -> str:
        return f"tegula.options({self.target!r})"

    def instructions(
        self,
        a: Any,
        b: Any = None,
        out: Any = None,
        *,
        layouts: Sequence[str] = ("row", "row"),
        alignment: int = 16,
        input_precision: str = "tf32",
    ) -> list[Instruction]:
        """Return the instructions that multiply `a` by `b` into `out`, the best first.

        `layouts` says whether A (M x K) and B (K x N) are "row" or "column" major, and `alignment`
        to how many bytes their addresses and strides are aligned. The last is always "fma".
        """
        left, right = (_element(dtype).name for dtype in (a, a if b is None else b))
        family = _FAMILIES.get(left, left)
        if family != _FAMILIES.get(right, right) or not family.startswith(("fp", "bf", "int8")):
            raise ValueError(
                f"a dot multiplies floats of one type, or int8, not {left} and {right}"
            )
        allowed = _ACCUMULATORS.get(family, ("fp32",))
        total = allowed[0] if out is None else _element(out).name
        if total not in allowed:
            raise ValueError(f"products of {left} add up in {' or '.join(allowed)}, not {total}")
        if len(layouts) != 2 or set(layouts) - {"row", "column"}:
            raise ValueError(f"layouts is a pair of 'row' or 'column', got {layouts!r}")
        if input_precision not in ("tf32", "ieee"):
            raise ValueError(f"input_precision is 'tf32' or 'ieee', got {input_precision!r}")
        if family == "fp32" and input_precision == "tf32":
            family = "tf32"

        streams = self._chip.copies_async and alignment % _COPY_BYTES == 0
        runs_along_k = tuple(layouts) == ("row", "column")
        served = [
            Instruction(
                row.name,
                (row.m, row.n, row.k),
                row.warps,
                uses_tensor_cores=True,
                is_direct=streams and row.is_async and (row.transposes or runs_along_k),
            )
            for row in self._chip.instructions
            if (row.operands, row.accumulator) == (family, total)
            and not row.is_scaled
            and ":" not in row.name  # The same instruction, with its rows in another order.
        ]
        return [*served, Instruction("fma", (1, 1, 1), 1, uses_tensor_cores=False, is_direct=False)]

    def matmul(
        self,
        a: Any,
        b: Any = None,
        out: Any = None,
        *,
        M: int | None = None,
        N: int | None = None,
        names: Sequence[str] = ("BLOCK_M", "BLOCK_N", "BLOCK_K"),
        **operands: Any,
    ) -> list[Config]:
        """Return configurations for a loop of dots, the largest tile first.

        Each has as many stages as its operands leave room for. If storing the result needs some of
        that room, the compiler drops a stage. One that fills most of it is also listed with a stage
        fewer, which starts sooner.

        `M` and `N`, if given, rule out tiles that would be mostly empty. `names` are the kernel's
        parameters for the tile's extents, and `operands` are the keywords of `instructions`.
        """
        if len(names) != 3:
            raise ValueError(f"names has the parameters for M, N and K, got {names!r}")
        best = self.instructions(a, b, out, **operands)[0]
        element = _element(a)
        element_words = 2 if element.is_fp64() else 1
        # The accumulator may take half of a thread's registers, or beside operands a quarter.
        registers = next_power_of_2(self._chip.get_register_limit(max(_WARPS)))
        most_words = registers // (2 if best.uses_tensor_cores else 4)
        limits = _round_up(M), _round_up(N)
        # A thin product is bound by memory: it wants many small tiles, and long steps.
        is_thin = min(limits) < 64
        least, steps = (32, _LONG_STEP_BYTES) if is_thin else (64, _STEP_BYTES)
        most_stages = _MAX_THIN_STAGES if is_thin else _MAX_STAGES
        rows, columns = (
            [size for size in _EXTENTS if min(limit, least) <= size <= limit] for limit in limits
        )
        depths = {max(size // element.itemsize, best.shape[2], 16) for size in steps}

        configs = []
        for m, n, k, warps in itertools.product(rows, columns, depths, _WARPS):
            words = m * n * element_words // (warps * self.warp_size)
            if words <= most_words and (warps == min(_WARPS) or words >= most_words // 2):
                for stages in self._list_stages((m + n) * k * element.itemsize, most_stages):
                    configs.append(Config(dict(zip(names, (m, n, k), strict=True)), warps, stages))

        def size(config: Config) -> tuple[int, ...]:
            m, n, k = config.kwargs.values()
            return m * n, k, n, config.num_warps, config.num_stages

        return sorted(configs, key=size, reverse=True)

    def conv2d(
        self, dtype: Any, *, channels: int, filters: int, pixels: int | None = None, **keywords: Any
    ) -> list[Config]:
        """Return configurations for a convolution of NHWC images as an implicit matrix product.

        M counts output `pixels` and N `filters`. Each step along K stays within one tap, so it
        divides `channels`. `keywords` are those of `matmul`.
        """
        keywords.setdefault("layouts", ("row", "column"))
        keywords.setdefault("alignment", channels * _element(dtype).itemsize)
        if channels < 1:
            raise ValueError(f"channels is at least 1, got {channels}")
        configs = self.matmul(dtype, M=pixels, N=filters, **keywords)
        for config in configs:
            *_, depth = config.kwargs
            config.kwargs[depth] = min(config.kwargs[depth], channels & -channels)
        return list(dict.fromkeys(configs))

    def _list_stages(self, stage_bytes: int, most: int) -> list[int]:
        """None if there is no room to overlap a load with a dot."""
        fitting = min(self._chip.count_fitting_stages(stage_bytes), most)
        if not self._chip.copies_async:  # The second stage is in registers.
            return [2] if fitting else []
        if fitting > 3 and fitting * stage_bytes > self.shared_bytes // 2:
            return [fitting, fitting - 1]
        return [fitting] if fitting > 1 else []


def options(target: str | None = None) -> ChipOptions:
    """Return what a chip offers. The default is the current GPU, or else the simulated chip."""
    name = _compiler.check_target(target) if target else _driver.current_target()
    return ChipOptions(_driver.get_chip(name))
