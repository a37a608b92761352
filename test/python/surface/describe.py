"""Lists the public names of Triton's packages, with their parameters and defaults.

    PYTHONPATH=FOLDER_WITH_3.9 python describe.py triton.language > triton-3.9.txt

describes the Triton that Python finds. Each line is a module, a name within it, and what that is.
"""

import ast
import enum
import importlib
import inspect
import pkgutil
import sys
import textwrap
import types

# Triton's front end supplies these.
HIDDEN_PARAMETERS = ("_semantic", "_generator", "_builder")
# Every Python object has these, or they are no operators.
NO_OPERATORS = """annotate annotate_func class_getitem delattr getattr hash init init_subclass neq
    new next post_init repr req rge rgt rle rlt rne not setattr str""".split()


def is_type(value):
    return type(value).__name__ in ("dtype", "pointer_type")


def spell_value(value):
    """The same text for what means the same in Triton and in Tegula, or None if there is none."""
    if type(value).__name__ == "constexpr":
        return spell_value(value.value)
    if isinstance(value, enum.Enum) or hasattr(type(value), "__members__"):
        return value.name
    if is_type(value):
        return str(value)
    if isinstance(value, (tuple, list)) and None not in (items := list(map(spell_value, value))):
        return f"[{','.join(items)}]"
    value = int(value) if isinstance(value, bool) else value
    return repr(value) if isinstance(value, (int, float, str, types.NoneType)) else None


def list_parameters(function):
    """Each is its name, after `*` or `**` if it takes many, and before its default if it has one."""
    if not inspect.isclass(function):
        function = getattr(function, "fn", function)  # That of a jit or a constexpr function.
    spelt = []
    for each in inspect.signature(function).parameters.values():
        if each.name in HIDDEN_PARAMETERS:
            continue
        if each.kind is each.KEYWORD_ONLY and not any(x.startswith("*") for x in spelt):
            spelt.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f"={spell_value(each.default) or '...'}"
        spelt.append(stars + each.name + default)
    return spelt


def describe_value(value):
    if isinstance(value, types.ModuleType):
        return "module"
    if inspect.isclass(value):
        is_plain = any(map(inspect.isfunction, (value.__init__, value.__new__)))
        is_plain &= not hasattr(value, "__members__")
        return " ".join(["class", *(list_parameters(value) if is_plain else ())])
    if text := spell_value(value):
        return f"value {text}"
    return " ".join(["function", *list_parameters(value)]) if callable(value) else "attribute"


def is_tritons(value):
    """As opposed to what its modules import from elsewhere."""
    origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "triton")
    return str(origin).startswith("triton") and not type(value).__module__.startswith("typing")


def list_fields(cls):
    """The attributes that a class's constructor sets."""
    yield from getattr(cls, "__dataclass_fields__", ())
    if (
        inspect.isfunction(init := vars(cls).get("__init__"))
        and init.__code__.co_filename[0] != "<"
    ):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(init)))):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield node.attr


def describe_class(name, cls):
    if hasattr(cls, "__members__"):
        yield from ((f"{name}.{member}", "attribute") for member in cls.__members__)
        return
    members = dict.fromkeys(x for x in list_fields(cls) if x[0] != "_")
    for member, value in vars(cls).items():
        is_operator = member[:2] == "__" and member.strip("_") not in NO_OPERATORS
        if member[0] != "_" or (is_operator and inspect.isfunction(value)):
            members[member] = getattr(cls, member)
    for member, value in members.items():
        is_attribute = value is None or member[0] == "_"
        yield f"{name}.{member}", "attribute" if is_attribute else describe_value(value)
        if inspect.isclass(value):
            yield from describe_class(f"{name}.{member}", value)


def describe_module(module):
    for name, value in vars(module).items():
        if name[0] == "_" or not is_tritons(value):
            continue
        if inspect.ismodule(value) and value.__name__ != f"{module.__name__}.{name}":
            continue
        if not (callable(value) or inspect.ismodule(value) or name.isupper() or is_type(value)):
            continue  # A variable that was left over from the module's own code.
        yield name, describe_value(value)
        if inspect.isclass(value) and value.__module__ == module.__name__:
            yield from describe_class(name, value)


def describe(packages):
    for package in map(importlib.import_module, packages):
        inside = pkgutil.walk_packages(getattr(package, "__path__", ()), f"{package.__name__}.")
        for name in sorted([package.__name__, *(x.name for x in inside if "._" not in x.name)]):
            for entry in sorted(describe_module(importlib.import_module(name))):
                yield " ".join([name, *entry])


if __name__ == "__main__":
    print("\n".join(describe(sys.argv[1:])))
