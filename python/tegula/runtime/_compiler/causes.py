"""Says why a launch has no code yet, for the log and for the error in frozen mode."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from tegula import _native
from tegula.runtime import _cache
from tegula.runtime._compiler.request import Request

_MAX_SHOWN = 3
_MAX_RELATIVES = 64
_APART = re.compile(r"end(\d+) <= begin(\d+) \| end\2 <= begin\1")
_LEAF = re.compile(r"\b(arg|begin|end)(\d+)\b")


def _word(conditions: Sequence[str], plan: bytes, values: _native.LaunchValues) -> str:
    """A plan's conditions in the names of the parameters, and then the values that they met."""
    parameters = re.findall(r"^parameter (\w+); \d+; (.*)", plan.decode(errors="replace"), re.M)
    names = [name for _, name in parameters]
    met: dict[str, object] = {}

    def name_leaf(match: re.Match[str]) -> str:
        index = int(match[2])
        if match[1] == "arg":
            value = values.arguments[index]
            met[names[index]] = hex(value) if parameters[index][0] == "pointer" else value
            return str(names[index])
        begin, end = values.storages[index]
        met[f"the bytes of {names[index]}'s storage"] = end - begin
        return f"{match[1]}({names[index]})"

    def word(condition: str) -> str:
        condition = _APART.sub(
            lambda x: f"apart({names[int(x[1])]}, {names[int(x[2])]})", condition
        )
        if re.search(r"\bgrid\d", condition):
            met["the grid"] = tuple(values.grid)
        return f"`{_LEAF.sub(name_leaf, condition)}`"

    text = ", ".join(map(word, conditions[:_MAX_SHOWN]))
    if len(conditions) > _MAX_SHOWN:
        text += f" and {len(conditions) - _MAX_SHOWN} more"
    return text + f" ({', '.join(f'{name} = {x}' for name, x in met.items())})" * bool(met)


def among_variants(plans: Sequence[bytes], values: _native.LaunchValues) -> str:
    """Judged by the variant that comes closest."""
    plan = min(plans, key=lambda plan: len(_native.Variant(plan).list_broken_guards(values)))
    variant = _native.Variant(plan)
    if broken := variant.list_broken_guards(values):
        return f"the launch breaks the guard {_word(broken, plan, values)}"
    if gains := variant.list_gains(values):
        return f"faster code is possible now that {_word(gains, plan, values)} holds"
    return "the assembler, the math library or TEGULA_VERIFY has changed"


# What this process has compiled, by the keys' prefix, in case the disk does not keep it.
_remembered: dict[str, dict[str, Mapping[str, str]]] = {}


def remember(request: Request, key: str) -> None:
    _remembered.setdefault(request.key_prefix, {})[key] = request.describe()


def _describe_relatives(request: Request, most: int | None = None) -> list[Mapping[str, str]]:
    known = dict(_remembered.get(request.key_prefix, {}))
    for key in _cache.list_keys(request.key_prefix)[:most]:
        if key not in known and (entry := next(_cache.read(key), None)):
            known[key] = entry.facts["description"]
    return list(known.values())


def list_new_ones(request: Request) -> list[str]:
    """The arguments of 1 that alone set this request apart from one that has been compiled."""
    wanted, found = request.describe(), []
    for other in _describe_relatives(request):
        names = [name for name, value in wanted.items() if other.get(name) != value]
        if names and all((wanted[name], other.get(name)) == ("1", "i32") for name in names):
            found.append(names)
    return min(found, key=len, default=[])


def among_requests(request: Request) -> str:
    """Judged by the kernel of the same name whose types, constants and options come closest."""
    if not (known := _describe_relatives(request, _MAX_RELATIVES)):
        return "it has not been compiled before"

    def differ(other: Mapping[str, str]) -> list[str]:
        return [
            f"{name} is {value}, where it was {other.get(name, 'absent')}"
            for name, value in request.describe().items()
            if other.get(name) != value
        ]

    differences = min(map(differ, known), key=len)
    return "; ".join(differences) or "its source, or something of Python's that it reads, is new"
