"""What the compiler dumps, tegula-opt takes to the very same code."""

import re

import pytest
from dumps import CASES, dump, optimize

SEPARATOR = "\n// -----\n"


def without_launch(text):
    """Also without what a reproducer leaves behind."""
    return re.sub(r"block\.sample = array<.*?>, |(?s:\{-#.*#-\})", "", text).strip()


@pytest.mark.parametrize("case", CASES)
def test_the_tile_file_and_every_dump_replay(case, tmp_path, monkeypatch):
    stages = dump(case, tmp_path, monkeypatch)
    expected = without_launch(optimize(stages / "kernel.block").stdout)
    replayed = optimize(stages / "kernel.tile", "--tile-to-block")
    assert "block.plan" in expected and without_launch(replayed.stdout) == expected

    files = sorted(stages.glob("*.mlir"))
    options = "--split-input-file", "--run-reproducer"
    replayed = optimize(*options, text=SEPARATOR.join(file.read_text() for file in files))
    results = map(without_launch, replayed.stdout.split(SEPARATOR))
    assert len(files) > 20
    assert [x.name for x, result in zip(files, results, strict=True) if result != expected] == []


def test_a_failures_reproducer_keeps_the_flags(tmp_path, monkeypatch):
    source, file = dump("strided", tmp_path, monkeypatch) / "kernel.block", tmp_path / "again.mlir"
    flags = "--target=sm_80", "--print-llvm", f"--mlir-pass-pipeline-crash-reproducer={file}"
    for result in (optimize(source, *flags), optimize(file, "--run-reproducer")):
        assert result.returncode == 1 and "sm_80 cannot follow the plan" in result.stderr


def test_another_target_takes_the_tile_file_but_not_the_block_file(tmp_path, monkeypatch):
    stages = dump("strided", tmp_path, monkeypatch)
    assert "mfma" in optimize(stages / "kernel.tile", "--tile-to-block=target=gfx942").stdout
    refused = optimize(stages / "kernel.block", "--target=gfx942", "--print-llvm")
    assert refused.returncode == 1 and "gfx942" in refused.stderr


def test_an_unknown_instruction_is_refused(tmp_path, monkeypatch):
    text = (dump("strided", tmp_path, monkeypatch) / "kernel.block").read_text()
    refused = optimize("--print-llvm", text=text.replace("wgmma.f32.f16", "wgmma.f32.fp16"))
    assert refused.returncode == 1 and "names an instruction that sm_90a lacks" in refused.stderr
