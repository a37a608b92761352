"""No folder of the Python package imports what imports it, not even inside a function."""

import ast
from pathlib import Path

import pytest

import tegula

ROOT = Path(tegula.__file__).parent


def name_of(path, root):
    return path.relative_to(root.parent).with_suffix("").parts


def read_imports(root):
    """Pairs of modules, as tuples of names. A folder's own module ends in `__init__`."""
    modules = {name_of(path, root): path for path in root.rglob("*.py*") if path.suffix != ".pyc"}
    for importer, path in modules.items():
        if "path" in importer:  # Not part of the package: what `import triton` finds.
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                wanted = [(*alias.name.split("."), "") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = (*importer[: -node.level], *filter(None, (node.module or "").split(".")))
                wanted = [(*base, alias.name) for alias in node.names]
            else:
                continue
            for name in wanted:
                candidates = (name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__"))
                if found := next((x for x in candidates if x in modules), None):
                    yield importer, found


def find_cycles(root):
    """Cycles among the members of one folder that pass through a folder."""
    graphs, folders = {}, set()
    for importer, imported in read_imports(root):
        at = next((i for i, (a, b) in enumerate(zip(importer, imported)) if a != b), None)  # noqa: B905
        if at is not None:
            graph = graphs.setdefault(importer[:at], {})
            graph.setdefault(importer[: at + 1], set()).add(imported[: at + 1])
            folders |= {name[: at + 1] for name in (importer, imported) if len(name) > at + 1}

    def reaches_itself(graph, start):
        seen = list(graph.get(start, ()))
        for node in seen:
            seen += graph.get(node, set()).difference(seen)
        return start in seen

    return sorted(".".join(x) for x in folders if reaches_itself(graphs[x[:-1]], x))


def test_no_package_is_in_a_cycle():
    assert find_cycles(ROOT) == []


@pytest.mark.parametrize(
    "back", ["import top.a", "from top import a", "def f():\n    from ..a import x"]
)
def test_a_cycle_would_be_found(tmp_path, back):
    (tmp_path / "top/b").mkdir(parents=True)
    files = {"__init__": "", "a": "from top.b.c import y", "b/__init__": "", "b/c": back}
    for name, text in files.items():
        (tmp_path / "top" / f"{name}.py").write_text(text)
    assert find_cycles(tmp_path / "top") == ["top.b"]
