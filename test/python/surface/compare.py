"""Says how Tegula differs from a listing of `describe.py`. It must run where it answers as Triton."""

import importlib
import inspect
import itertools
import re
import sys

from describe import describe_value

import tegula
import tegula.language as tl
from tegula._frontend import emit_kernel

REFUSAL = re.compile(r"Tegula\b.* does not provide .")


def make_samples():
    """An instance of each class whose attributes are not all visible in the class."""
    samples = [tl.constexpr(0), tl.constexpr(0).type, tl.int8, tl.float32, tl.pi32_t]
    samples += [tl.range(1), tl.static_range(1), tl.condition(True)]

    @tegula.jit
    def kernel(p, KEEP: tl.constexpr):
        tile, table = tl.arange(0, 2), tl.make_tensor_descriptor(p, [2], [1], [2])
        KEEP((tile, tile.type, table, table.type, (tile,).type))

    keep = tegula.constexpr_function(samples.extend)
    emit_kernel(kernel, [tl.pi32_t, tl.constexpr(keep)])
    return samples


def look_up(owner, name, samples):
    if inspect.isclass(owner):
        for sample in samples:
            if isinstance(sample, owner) and name in getattr(sample, "__dict__", ()):
                return getattr(sample, name)
        if not hasattr(owner, name):  # An instance may say why.
            owner = next((sample for sample in samples if isinstance(sample, owner)), owner)
    return getattr(owner, name)


def compare_parameters(theirs, ours):
    """Each call that Triton takes must bind the same values to the same names."""

    def split(parameters):
        positional = list(itertools.takewhile(lambda x: x[0] != "*", parameters))
        defaults = {x.partition("=")[0]: x.partition("=")[2] for x in parameters if x[0] != "*"}
        many = {x.count("*") for x in parameters if x[0] == "*" and x != "*"}
        return [x.partition("=")[0] for x in positional], defaults, many

    (order, defaults, many), (our_order, our_defaults, our_many) = split(theirs), split(ours)
    if order[:1] == ["self"]:
        del defaults[order.pop(0)], our_defaults[our_order.pop(0)]
    elif our_order[:1] == ["self"]:  # Theirs is static, and is called on an instance all the same.
        del our_defaults[our_order.pop(0)]
    if our_order[: len(order)] != order:
        yield f"takes {' '.join(our_order)} by position, not {' '.join(order)}"
        return
    if many - our_many:
        yield "takes a fixed number of arguments"
    for name, default in defaults.items():
        if name not in our_defaults:
            yield from [f"lacks {name}"] * (2 not in our_many)
        elif default not in ("", our_defaults[name]):
            yield f"has {name}={our_defaults[name]}, not {default}"
    if not many:
        yield from (f"needs {x}" for x in our_defaults if x not in defaults and not our_defaults[x])


def compare(line, samples):
    module, path, kind, *details = line.split(" ")
    try:
        value = importlib.import_module(reached := module)
        for name in path.split("."):
            reached += f".{name}"
            value = look_up(value, name, samples)
    except (ImportError, AttributeError) as error:
        yield f"{reached} is {'refused' if REFUSAL.search(str(error)) else 'missing'}"
        return
    if kind == "attribute":
        return
    our_kind, *our_details = describe_value(value).split(" ")
    if our_kind != kind and {our_kind, kind} != {"class", "function"}:
        yield f"{reached} is a {our_kind}, not a {kind}"
    elif kind == "value" and our_details != details:
        yield f"{reached} is {' '.join(our_details)}, not {' '.join(details)}"
    elif kind != "value":
        yield from (f"{reached} {x}" for x in compare_parameters(details, our_details))


if __name__ == "__main__":
    samples = make_samples()
    found = {problem for line in sys.stdin for problem in compare(line.strip(), samples)}
    print("\n".join(sorted(found)))
