"""The tools that changes to the compiler are judged by."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def run(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_corpus_shows_what_changed_and_nothing_else(tmp_path):
    where = "--corpus", tmp_path / "corpus"
    done = run("benchmarks.corpus", "record", *where, "-k", "causes.back", "-k", "yardstick.add")
    assert done.returncode == 0, done.stderr

    def compare(*builds):
        return run("benchmarks.corpus", "compile", *builds, *where, "-o", tmp_path, "-j1")

    done = compare("old", "same,TEGULA_SEED=1")
    assert done.returncode == 0 and "0 of 3 launches changed; 0 fail" in done.stdout, done.stderr
    facts = json.loads((tmp_path / "old.sm_90a/causes.backwards.backwards.0.json").read_text())
    assert facts["loop_mma"] > 0 and facts["registers"] > 0 and facts["blocks"] > 0
    done = compare("@old", "new,TEGULA_DISABLE=pipeline,roles")
    assert done.returncode == 1 and "1 of 3 launches changed" in done.stdout
    assert f"shared {facts['shared']} -> " in done.stdout


def test_the_report_flags_what_is_slower_than_the_best_of_the_references(tmp_path):
    times = {"a.kept": (10, 12, 10.2), "a.lost": (12, 10, 10.4), "b.won": (10, 10, 5)}
    rows = {
        x: {name: {"us": us} for name, us in zip("pqn", row, strict=True)}
        for x, row in times.items()
    }
    (path := tmp_path / "run.json").write_text(json.dumps(rows))
    done = run("benchmarks.compare", "report", path, "--against", "p,q", "--slower", "3")
    assert done.returncode == 1 and done.stdout.count("SLOW") == 1
    assert "a.lost: n is 4.0% slower" in done.stdout
    assert (
        run("benchmarks.compare", "report", path, "--against", "p", "--columns", "n").returncode
        == 0
    )


def test_predictions_are_held_against_the_kept_timings(tmp_path):
    where = "--corpus", tmp_path / "corpus", "-k", "yardstick.add", "-k", "yardstick.matmul_4096"
    assert run("benchmarks.corpus", "record", *where).returncode == 0
    done = run("benchmarks.prediction", "report", *where)
    (error,) = re.findall(r"all, as shipped +5 +([\d.]+)% +100.0%", done.stdout)
    assert float(error) < 15


def test_each_planted_fault_has_its_place():
    faults = runpy.run_path(str(ROOT / "benchmarks/accuracy/planted_faults.py"))["FAULTS"]
    counts = {name: (ROOT / x[1]).read_text().count(x[2]) for name, x in faults.items()}
    assert counts == dict.fromkeys(faults, 1)
