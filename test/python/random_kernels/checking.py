"""Runs a generated kernel against the oracle, and shrinks one that fails."""

import ast
import copy
import functools
import linecache
import os
import re
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

import tegula
import tegula.language as tl
from random_kernels.oracle import OutOfBounds, expected_outputs
from random_kernels.program import (
    COMBINERS,
    FAR_STRIDE,
    MIDDLE,
    NEAR,
    PARAMETERS,
    UNWRITTEN,
    inputs,
    make_outputs,
)
from tegula.layout import Swizzle
from tiles import DEVICE, TORCH_TYPES

FILE_NAME = "<random kernel>"
PARENT = """
def parent({parameters}, count, rows):
    tl.launch(kernel, (count // rows, rows), {arguments}, num_warps={warps})
"""


class Failure(NamedTuple):
    kind: str  # Shrinking keeps this the same.
    details: str


@functools.cache
def _device_inputs():
    far, *others = (
        torch.from_numpy(array).to(DEVICE, TORCH_TYPES[getattr(tl, name, tl.int8)])
        for name, array in inputs().items()
        if name != "near"
    )
    return [far, torch.from_dlpack(far[:NEAR]), *others]  # That gives it a storage of its own.


def _define_kernel(program):
    """A function that takes the grid, and then what a launch does."""
    # A parent that hands on a large array has a large launch, whether or not the child reads it.
    body = program.source.partition("):")[2]
    unused = [name for name in ("far", "near") if not re.search(rf"\b{name}\b", body)]
    arguments = ", ".join("in_int8" if name in unused else name for name in PARAMETERS)
    parent = PARENT.format(
        parameters=", ".join(PARAMETERS), arguments=arguments, warps=program.num_warps
    )
    source = f"{program.source}\n{parent}"
    linecache.cache[FILE_NAME] = (0, None, source.splitlines(keepends=True), FILE_NAME)
    scope = {"tl": tl, "MIDDLE": MIDDLE, "FAR_STRIDE": FAR_STRIDE, "Swizzle": Swizzle}
    scope |= {"NEAR": NEAR, "__name__": __name__} | COMBINERS
    exec(compile(source, FILE_NAME, "exec"), scope)
    for name in ("kernel", "parent", *COMBINERS):
        scope[name] = tegula.jit(scope[name], do_not_specialize=["a", "b"])
    if not program.is_child or os.environ.get("TEGULA_TARGET", "").startswith("gfx"):
        return lambda grid, *args, **options: scope["kernel"][grid](*args, **options)
    return lambda grid, *args, **options: scope["parent"][(1,)](
        *args, grid[0] * grid[1], grid[1], **options
    )


def _check_launch(kernel, program, launch, stages):
    try:
        expected = expected_outputs(program, launch)
    except OutOfBounds:  # Rarely, a long row times a large stride.
        return None
    outputs, arrays = make_outputs(
        program,
        launch,
        lambda size, name: torch.full(
            (size,), UNWRITTEN, dtype=TORCH_TYPES[getattr(tl, name)], device=DEVICE
        ),
    )
    arrays = [array[launch.shift :] for array in (*_device_inputs(), *arrays)]
    options = {"num_warps": program.num_warps, "num_stages": program.num_stages}
    try:
        stages.append(kernel(launch.grid, *arrays, *launch.scalars, **options).asm["block"])
    except tegula.OutOfResources:
        return None
    except tegula.TegulaError as error:
        heading = getattr(error, "message", str(error)).splitlines()[0]
        return Failure(re.sub(r"\d+|`\w+`", "_", heading.rpartition("error: ")[2])[:60], str(error))
    for (name, wanted), output in zip(expected.items(), outputs.values(), strict=True):
        got = (output.double() if output.is_floating_point() else output).cpu().numpy()
        if len(wrong := np.flatnonzero(wanted != got)):
            first = wrong[:6]
            return Failure(
                "wrong result",
                f"{len(wrong)} elements of {name} are wrong; at {first} they are "
                f"{got[first]}, and should be {wanted[first]}",
            )
    return None


def check(program, stages=None):
    """How the program fails, or None. Each launch appends its block IR to `stages`."""
    kernel, stages = _define_kernel(program), [] if stages is None else stages
    failures = (_check_launch(kernel, program, launch, stages) for launch in program.launches)
    # What the environment asks for has the last word.
    variables = {"TEGULA_PLAN": program.plan, "TEGULA_DISABLE": program.disabled}
    with mock.patch.dict(os.environ, {k: os.environ.get(k, v) for k, v in variables.items()}):
        return next(filter(None, failures), None)


def _statement_lists(tree):
    for node in ast.walk(tree):
        for field in ("body", "orelse"):
            if isinstance(statements := getattr(node, field, None), list) and node is not tree:
                yield statements


def _edits(tree):
    """Functions that each make the tree smaller in one way. The boldest come first."""
    for statements in _statement_lists(tree):
        for i in reversed(range(len(statements))):
            for instead in ([], getattr(statements[i], "body", None)):
                if instead is not None:
                    yield functools.partial(statements.__setitem__, slice(i, i + 1), instead)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and any(x.arg == "mask" for x in node.keywords):
            yield node.keywords.clear
        if isinstance(node, ast.Assign):
            for part in ast.walk(node.value):
                if isinstance(part, ast.Name) and part.id[0] == "v" and part is not node.value:
                    yield functools.partial(setattr, node, "value", copy.copy(part))


def _without_unused(source):
    """Drops the assignments that nothing reads, which would each cost a compile."""
    while True:
        lines = source.splitlines()
        names = [re.match(r"\s*(\w+) = ", line) for line in lines]
        kept = [
            line
            for line, name in zip(lines, names, strict=True)
            if not name or len(re.findall(rf"\b{name[1]}\b", source)) > 1
        ]
        if len(kept) == len(lines):
            return source
        source = "\n".join(kept)


def shrink(program, failure):
    """A smaller program that fails in the same way, and its failure."""

    def attempt(candidate):
        nonlocal program, failure
        try:
            found = None if candidate == program else check(candidate)
        except Exception:  # The oracle refuses it, so the edit has left no valid program.
            return False
        if found is None or found.kind != failure.kind:
            return False
        program, failure = candidate, found
        return True

    any(attempt(program._replace(launches=(launch,))) for launch in program.launches)
    attempt(program._replace(launches=tuple(x._replace(grid=(1, 1)) for x in program.launches)))
    attempt(program._replace(is_child=False))
    attempt(program._replace(plan=""))
    attempt(program._replace(disabled=""))
    attempt(program._replace(num_stages=1))
    attempt(program._replace(num_warps=1))
    before = None
    while before != program:
        before, position = program, 0
        while position < len(edits := list(_edits(tree := ast.parse(program.source)))):
            edits[position]()
            source = ast.unparse(tree)
            if attempt(program._replace(source=source)):
                attempt(program._replace(source=_without_unused(source)))
            else:
                position += 1
    return program, failure
