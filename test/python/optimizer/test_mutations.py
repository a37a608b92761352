"""Damaged block IR is refused or compiled. It never crashes tegula-opt."""

import pytest
from dumps import CASES, dump
from mutations import find_crashes, make_mutant, run


@pytest.mark.parametrize("case", CASES)
def test_no_mutant_crashes(case, tmp_path, monkeypatch):
    stages = dump(case, tmp_path, monkeypatch)
    mutants = [make_mutant(stages, seed) for seed in range(300)]
    assert find_crashes(mutants) == []
    # Or else the parser would be all that this tries.
    assert 3 <= run(mutants[:100]).stdout.count("\ndefine ") <= 90
