"""A fixed sample of the random kernels."""

import itertools

import pytest

from random_kernels import checking, oracle
from random_kernels.generator import AIMS, generate


@pytest.mark.parametrize(
    ("seed", "aim"), [*itertools.product(range(80), [None]), *itertools.product(range(8), AIMS)]
)
def test_agrees_with_numpy(seed, aim, monkeypatch):
    if seed % 8:  # Assembling takes longer than all the rest.
        monkeypatch.setenv("TEGULA_VERIFY", "0")
    program = generate(seed, aim)
    if failure := checking.check(program):
        program, failure = checking.shrink(program, failure)
        pytest.fail(f"{program}\n{failure.details}", pytrace=False)


def test_a_disagreement_is_found_and_shrunk(monkeypatch):
    monkeypatch.setenv("TEGULA_VERIFY", "0")
    monkeypatch.setitem(oracle.FUNCTIONS, "flip", lambda x, axis: x)
    programs = (generate(seed) for seed in range(1000))
    short = (x for x in programs if "tl.flip" in x.source and x.source.count("\n") < 25)
    program, failure = next((x, found) for x in short if (found := checking.check(x)))
    assert failure.kind == "wrong result"
    small, _ = checking.shrink(program, failure)
    assert "tl.flip" in small.source
    assert small.source.count("\n") < program.source.count("\n") * 2 / 3
