"""Each public name, parameter and default of Triton is provided, or is refused with a reason.

Triton 3.6 comes with torch. Of 3.9 there is a listing, which `describe.py` wrote. To cover more of
Triton, add to `PACKAGES` and write that listing again.
"""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PACKAGES = ["triton.language"]

# Wherever they stand, by their last name.
REFUSED = """
    CAT_CAN_REORDER_WARNING JITCallable RESHAPE_CAN_REORDER_WARNING TYPE_CHECKING base_type
    base_value binary_op_type_legalization check_bit_width convert_custom_float8
    convert_float16_to_fp8e4b15 convert_fp8e4b15_to_float16 dataclass_transform dispatch handle
    is_enabled jit mangle semantic slice_type to_ir warn_once
"""
# How each of the other differences starts, after the last name, and why it does no harm.
HARMLESS = {
    "dot has out_dtype=None": "3.9's default, which gives float32 wherever 3.6's is valid",
    "softmax has keep_dims=None": "3.9's default; the result keeps its axes anyway",
    "pointer_type has address_space=1": "3.6's name for the global space",
    "gather takes a fixed number": "Triton refuses any other number",
    "scatter takes a fixed number": "Triton refuses any other number",
    "slice takes  by position": "Python's own class, which takes the same three",
    "tensor_descriptor takes base": "Triton's takes a value of its IR",
    "tensor_descriptor_base takes base": "Triton's takes a value of its IR",
    "type is missing": "tuples and slices are Python's own, and have it inside a kernel",
    "values is missing": "a tuple has it inside a kernel",
}


def run(*arguments, text=None):
    done = subprocess.run([sys.executable, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compare(listing):
    return run("-m", "tegula", "run", HERE / "compare.py", text=listing).splitlines()


def is_known(difference):
    path, _, problem = difference.partition(" ")
    name = path.rpartition(".")[2]
    if problem == "is refused":
        return name in REFUSED.split()
    if problem == "is missing" and path.split(".")[-2] not in ("tuple", "slice"):
        return False
    return f"{name} {problem}".startswith(tuple(HARMLESS))


@pytest.mark.parametrize("version", ["installed", "3.9"])
def test_nothing_is_missing_or_different(version):
    if version == "installed":
        listing = run(HERE / "describe.py", *PACKAGES)
    else:
        listing = (HERE / f"triton-{version}.txt").read_text(encoding="utf-8")
    assert "triton.language.core tensor.sum function input axis=None" in listing
    assert [difference for difference in compare(listing) if not is_known(difference)] == []


def test_each_kind_of_difference_is_found():
    listing = """\
        triton.language no_such_name function x
        triton.language.core tensor.no_such_field attribute
        triton.language.core dispatch function x
        triton.language exp function y
        triton.language clamp function x min max propagate_nan=ALL * exact=0
        triton.language where function condition x
        triton.language arange function *bounds
        triton.language int32 value int64
        triton.language math function"""
    assert [x.removeprefix("triton.language.") for x in compare(listing)] == [
        "arange takes a fixed number of arguments",
        "clamp has propagate_nan=NONE, not ALL",
        "clamp lacks exact",
        "core.dispatch is refused",
        "core.tensor.no_such_field is missing",
        "exp takes x by position, not y",
        "int32 is int32, not int64",
        "math is a module, not a function",
        "no_such_name is missing",
        "where needs y",
    ]
