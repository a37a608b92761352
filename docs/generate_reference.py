"""Writes the references from the source: docstrings, the dialects' definitions and the passes' files."""

import inspect
import pathlib
import re
import textwrap

import tegula.language as tl
from tegula.language._views import tensor_view

ROOT = pathlib.Path(__file__).parent.parent
GENERATED = "Generated from the source by `docs/generate_reference.py`."

LANGUAGE = f"""\
# Language reference

{GENERATED} [The language](language.md) has the rules
that these functions share. Those marked • are methods of tensors too.
"""
DIALECTS = f"""\
# Dialects

{GENERATED} `?` marks what is optional, and `...` a list.
"""
PASSES = f"""\
# Passes

{GENERATED} They run once each, in this order, and each is a
flag of [`tegula-opt`](architecture.md#tegula-opt).
"""

RECORD = re.compile(
    r"^(class|def) (\w+)[^:]*: (\w+)(?:<(?:\w+, )?\"(\w+)\")?(.*?)\n(?=\n\S|[cd]|\Z)", re.M | re.S
)


def spell(name, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("<PropagateNan.NONE: 0>", "NONE")


def entry(name, function, mark=""):
    return f"**`{spell(name, function)}`**{mark}\n\n{inspect.getdoc(function)}\n"


def functions(module):
    for name in module.__all__:
        value = getattr(module, name)
        if hasattr(value, "_is_builtin") or value in (tl.range, tl.static_range, tl.condition):
            yield entry(name, value, " •" * (module is tl and hasattr(tl.tensor, name)))


def methods(cls):
    for name, value in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            yield entry(name, value)


def language():
    library = textwrap.fill(", ".join(f"`{name}`" for name in tl.extra.libdevice.__all__), 100)
    sections = {
        "`tl`": functions(tl),
        "Methods of a tensor descriptor": methods(tl.tensor_descriptor),
        "Methods of a view": methods(tensor_view),
        "`tl.extra.cuda`": functions(tl.extra.cuda),
        "`tl.extra.libdevice`": [f"{library}\n"],
    }
    return "\n".join([LANGUAGE, *(f"## {name}\n\n" + "\n".join(x) for name, x in sections.items())])


def field(body, name):
    match = re.search(rf'let {name} =\s*(?:\[\{{\n(.*?)\}}\]|"(.*?)"|\(\w+(.*?)\));', body, re.S)
    return textwrap.dedent("".join(match.groups(""))).strip() if match else ""


def names(values):
    """Of the operands, attributes or results that a definition lists."""
    marks = {"Optional": "?", "DefaultValued": "?", "UnitAttr": "?", "Variadic": "..."}
    return ", ".join(
        name + next((mark for word, mark in marks.items() if word in kind), "")
        for kind, name in re.findall(r"(.*?):\$(\w+)", values, re.S)
    )


def definitions(dialect):
    folder, classes = ROOT / "include/tegula/Dialect" / dialect.title(), {}
    text = "\n".join(path.read_text() for path in sorted(folder.glob("*.td"), reverse=True))
    for keyword, name, parent, mnemonic, body in RECORD.findall(text):
        body += classes.get(parent, "")
        summary, description = field(body, "summary"), field(body, "description")
        if keyword == "class":
            classes[name] = body
        elif parent == "Dialect":
            yield f"## {dialect}\n\n{summary}.\n\n{description}\n"
        elif parent in ("TypeDef", "AttrDef"):
            title = f"{'!' if parent == 'TypeDef' else '#'}{dialect}.{field(body, 'mnemonic')}"
            summary = f"{summary}.\n\n" * summary[0].isupper()
            yield f"### `{title}`\n\n{summary}{description}\n"
        elif name.endswith("Op"):
            takes, gives = (names(field(body, each)) for each in ("arguments", "results"))
            signature = f"`({takes}){' -> ' * bool(gives)}{gives}`"
            yield (
                f"### `{dialect}.{mnemonic}`\n\n{signature}\n\n{summary}.\n\n{description}".strip()
                + "\n"
            )


def dialects():
    return "\n".join([DIALECTS, *definitions("tile"), *definitions("block")])


def passes():
    folder, entries = ROOT / "lib/Transforms", [PASSES]
    sources = {path.relative_to(ROOT): path.read_text() for path in folder.glob("*/*.cpp")}
    declared = (ROOT / "include/tegula/Transforms/Passes.td").read_text()
    flags = dict(re.findall(r'def (\w+) : KernelPass<"([\w-]+)"', declared))
    for name in re.findall(r"addPass\(create(\w+)", (folder / "Passes.cpp").read_text()):
        (path,) = (x for x, text in sources.items() if f"GEN_PASS_DEF_{name.upper()}\n" in text)
        contract = re.sub(r"(?m)^// ?", "", sources[path].partition("\n\n")[0])
        entries.append(f"## `--{flags[name]}`\n\n{contract}\n\n[{path}](../{path})\n")
    return "\n".join(entries)


PAGES = {"language-reference.md": language, "dialects.md": dialects, "passes.md": passes}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (ROOT / "docs" / name).write_text(write(), encoding="utf-8")
