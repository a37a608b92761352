"""Where a program runs on AMD's chips, and with how many threads."""

from __future__ import annotations

from tegula.errors import CompilationError
from tegula.language._builder import builder, builtin
from tegula.language._external import inline_asm_elementwise
from tegula.language._machine import memrealtime as memrealtime
from tegula.language._tensor import tensor
from tegula.language._types import int32
from tegula.language.extra.cuda.utils import num_threads as num_threads
from tegula.language.extra.cuda.utils import num_warps as num_warps


@builtin
def smid() -> tensor:
    """Return the number of the compute unit that runs this program, within its die or its array."""
    target = builder().options.target
    if not target.startswith("gfx"):
        raise CompilationError(f"{target} has no compute units", help="use tl.extra.cuda.smid")
    # The register, the field's first bit, and its width.
    field = "HW_REG_HW_ID, 8, 8" if target.startswith("gfx9") else "HW_REG_HW_ID1, 10, 4"
    text = f"s_getreg_b32 $0, hwreg({field})"
    number: tensor = inline_asm_elementwise(text, "=s", (), int32, False, 1)
    return number
