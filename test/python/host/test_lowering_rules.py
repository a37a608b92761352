import math

import pytest
import torch

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice
from tegula.lowering import call_same_name, call_with_suffix

LIBRARY = """
define float @my_expf(float %x) {
  %y = fadd float %x, 100.0
  ret float %y
}
define double @my_exp(double %x) {
  %y = fadd double %x, 200.0
  ret double %y
}
define float @tanh(float %x) {
  %y = fmul float %x, 3.0
  ret float %y
}
"""


@tegula.jit
def apply(x, FUNCTION: tl.constexpr):
    i = tl.arange(0, 4)
    tl.store(x + i, FUNCTION(tl.load(x + i)))


@pytest.fixture
def at_one(device):
    def run(function=tl.exp, dtype=torch.float32, **options):
        x = torch.ones(4, dtype=dtype, device=device)
        apply[(1,)](x, function, **options)
        return x[3].item()

    return run


@pytest.fixture
def register():
    entries = []
    yield lambda *args, **kwargs: entries.append(tegula.register_lowering(*args, **kwargs))
    for entry in entries:
        entry.remove()


def times(factor):
    return lambda call: call.args[0] * factor


def test_a_rule_reaches_a_kernel_that_was_compiled_before(at_one):
    assert at_one() == pytest.approx(math.e)
    entry = tegula.register_lowering("exp", rule=times(5))
    try:
        assert at_one() == 5
    finally:
        entry.remove()
    assert at_one() == pytest.approx(math.e)


def test_the_highest_level_wins_and_then_the_narrowest_target(at_one, register):
    chip = apply.warmup(tl.float32, tl.exp, grid=(1,)).metadata.target
    vendor, other = ("amd", "nvidia") if chip.startswith("gfx") else ("nvidia", "amd")
    register("exp", rule=times(2), level=-1)
    assert at_one() == pytest.approx(math.e)
    register("exp", target=vendor, rule=times(3))
    register("exp", rule=times(4))
    register("exp", target=other, rule=times(5), level=99)
    assert at_one() == 3
    register("exp", target=chip, rule=times(6))
    assert at_one() == 6
    register("exp", rule=times(7), level=11)
    assert at_one() == 7


def test_a_rule_may_decline_or_build_on_the_next(at_one, register):
    register("exp", rule=lambda call: tl.exp(call.args[0]) + 10)
    register("exp", rule=lambda call: call.args[0] if call.args[0].dtype.is_fp64() else None)
    assert at_one() == pytest.approx(math.e + 10)
    assert at_one(dtype=torch.float64) == 1


@tegula.jit
def halve(x):
    return x / 2


def test_a_rule_may_call_jit_functions_and_read_variables(at_one, register):
    factor = 6
    register("exp", rule=lambda call: halve(call.args[0]) * factor)
    assert at_one() == 3
    factor = 8
    assert at_one() == 4


def test_the_common_rules(at_one, register, tmp_path):
    path = tmp_path / "mine.ll"
    path.write_text(LIBRARY)
    register("exp", rule=call_with_suffix(library="mine", path=path, prefix="my_"))
    register("libdevice.tanh", rule=call_same_name(library="mine"))
    assert [at_one(dtype=t) for t in (torch.float16, torch.float32, torch.float64)] == [
        101,
        101,
        201,
    ]
    assert at_one(libdevice.tanh, extern_libs={"mine": path}) == 3
    assert at_one(libdevice.tanh, torch.float64) == pytest.approx(math.tanh(1))


def test_mistakes(at_one, register):
    with pytest.raises(ValueError, match="no rule can be given for 'expp'"):
        register("expp", rule=times(1))
    with pytest.raises(ValueError, match="no target 'intel'"):
        register("exp", target="intel", rule=times(1))
    register("exp", rule=lambda call: "fast")
    with pytest.raises(tegula.CompilationError, match="a rule for exp returned"):
        at_one()
    register("sin", rule=lambda call: call.args[1])
    with pytest.raises(tegula.CompilationError, match=r"(?s)IndexError.*was at .*_rules.py:\d+"):
        at_one(tl.sin)
    register("log", rule=lambda call: tl.sum(call.args[0]))
    with pytest.raises(
        tegula.CompilationError, match=r"a rule for log must return fp32\[4\], got fp32"
    ):
        at_one(tl.log)
