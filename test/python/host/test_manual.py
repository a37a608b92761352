"""The manual says what the source says, and its code runs."""

import re
import runpy
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = sorted(ROOT.glob("docs/*.md"))
REFERENCES = runpy.run_path(str(ROOT / "docs/generate_reference.py"))["PAGES"]


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.mark.parametrize(
    "page", ["tutorial", "explain", "prediction", "layout-values", "debugging", "several-gpus"]
)
def test_the_code_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    monkeypatch.setenv("COLUMNS", "100")
    text, script = read(ROOT / f"docs/{page}.md"), tmp_path / "example.py"
    script.write_text("\n\n".join(blocks(text, "python")), encoding="utf-8")
    runpy.run_path(str(script))
    printed = capfd.readouterr().out
    for line in "".join(blocks(text, "text")).splitlines():
        assert re.search(".*".join(map(re.escape, line.split("..."))), printed), printed


@pytest.mark.parametrize("page", REFERENCES)
def test_the_references_are_current(page):
    assert read(ROOT / "docs" / page) == REFERENCES[page](), "run docs/generate_reference.py"


def test_the_references_leave_nothing_out():
    ops = "".join(map(read, ROOT.glob("include/tegula/Dialect/*/*Ops.td")))
    listed = re.findall(r"^### `\w+\.\w+`\n\n`\(.*\n\n[A-Z`]", REFERENCES["dialects.md"](), re.M)
    assert len(listed) == len(re.findall(r"^def \w+Op\b", ops, re.M))
    records = "".join(map(read, ROOT.glob("include/tegula/Dialect/*/*Types.td")))
    listed = re.findall(r"^### `[!#]\w+\.\w+`\n\n[A-Z]", REFERENCES["dialects.md"](), re.M)
    assert len(listed) == len(re.findall(r": (?:Attr|Type)Def<", records))
    declared = re.findall(r'KernelPass<"(.*?)"', read(ROOT / "include/tegula/Transforms/Passes.td"))
    assert re.findall(r"^## `--(.*)`", REFERENCES["passes.md"](), re.M) == declared != []


def test_every_optimisation_is_described():
    source = read(ROOT / "lib/Analysis/Settings.cpp")
    names = re.findall(r'"(.*?)"', re.search(r"kNames\[\] = \{(.*?)\}", source, re.S)[1])
    described = re.findall(r"^\| `(.*?)` \|", read(ROOT / "docs/optimisations.md"), re.M)
    assert sorted(described) == sorted(names)


def test_the_architecture_shows_the_ir_of_its_kernel(tmp_path, monkeypatch):
    text = read(ROOT / "docs/architecture.md")
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    monkeypatch.setenv("TEGULA_DUMP_DIR", str(tmp_path))
    monkeypatch.setenv("TEGULA_PLAN", re.search('TEGULA_PLAN="(.*?)"', text)[1])
    (tmp_path / "matmul.py").write_text(blocks(text, "python")[0])
    runpy.run_path(str(tmp_path / "matmul.py"))
    for excerpt in blocks(text, "mlir"):
        title, *lines = excerpt.splitlines()
        (dump,) = tmp_path.glob(f"*/??-{title.removeprefix('// ')}.mlir")
        found = iter(re.sub(r"%[\w-]+", "%", read(dump)).splitlines())
        for line in lines:
            parts = re.sub(r"%[a-zA-Z]\w*", "%", line).split("...")
            pattern = ".*".join(re.escape(part.strip()) for part in parts)
            assert any(re.search(pattern, each) for each in found), line


def test_the_readme_lists_every_page():
    readme = read(ROOT / "README.md")
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []


def test_one_install_brings_all_that_the_readme_imports():
    imported = set(re.findall(r"^(?:import|from) (\w+)", read(ROOT / "README.md"), re.M))
    required = [line for line in metadata.requires("tegula") if "extra ==" not in line]
    assert imported - {re.match(r"[\w-]+", line)[0] for line in required} == {"tegula"}


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", read(page))
    for path in re.findall(r"`((?:lib|include|python|test|docs|benchmarks)/[\w./-]+)`", prose):
        assert (ROOT / path).exists(), path
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", re.sub("`.*?`", "", prose)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", read(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
