"""Chooses and compiles the code that a bundle holds for one configuration."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from tegula import _native
from tegula.aot._signature import Argument, list_leaves
from tegula.errors import CompilationError, OutOfResources
from tegula.runtime import _compiler, compiled

_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"(?=(:\d)?)')


def build(
    request: _compiler.Request, sample: _native.LaunchValues | None, large_arrays: bool = False
) -> _compiler.Build:
    """The code is for other machines, so it names its source's files without their folders."""
    if compiled.recording:  # `tegula explain` has to find them.
        compiled.CompiledKernel(request, _compiler.Builder(request).build(sample, large_arrays))
    paths = {}

    def shorten(match: re.Match[str]) -> str:
        if not match[2]:
            return match[0]
        name = os.path.basename(match[1])
        paths[_compiler.unquote(name)] = _compiler.unquote(match[1])
        return f'"{name}"'

    shortened = request._replace(tile_ir=_STRING.sub(shorten, request.tile_ir))
    try:
        return _compiler.Builder(shortened, is_verbatim=True).build(sample, large_arrays)
    except (CompilationError, OutOfResources) as error:
        error.stack = [(paths.get(file, file), *at) for file, *at in error.stack]
        raise


def _list_samples(
    arguments: Sequence[Argument], interface: str, launches: Sequence[Mapping[str, int]]
) -> list[_native.LaunchValues]:
    """The launches that were tuned, or else one that allows the fastest code. Then one with no
    more round sizes than are promised."""
    declared, leaves = [argument.declared for argument in arguments], list_leaves(arguments)
    hinted = [i for i, leaf in enumerate(leaves) if leaf.multiple_of > 1 or ".stride." in leaf.name]
    samples = []
    for integers in launches:
        known = {i: integers[leaf.name] for i, leaf in enumerate(leaves) if leaf.name in integers}
        samples.append(sample := _compiler.make_sample(declared, (), known))
        sample.grid = _native.Variant(interface.encode()).evaluate_grid(sample)
    samples = samples or [_compiler.make_sample(declared, range(len(leaves)))]
    return [*samples, _compiler.make_sample(declared, hinted)]


def build_all(
    request: _compiler.Request,
    arguments: Sequence[Argument],
    interface: str,
    launches: Sequence[Mapping[str, int]],
) -> dict[str, _compiler.Build]:
    """By their plans, from the fastest to the most general."""
    *fast, hinted = (build(request, x) for x in _list_samples(arguments, interface, launches))
    fast.sort(key=lambda build: -build.plan.count(b"\nguard "))
    builds = [*fast, hinted, build(request, None, large_arrays=True), build(request, None)]
    plans = [build.plan.decode() for build in builds]
    # The last variant takes whatever the one for large arrays leaves.
    plans[-1] = re.sub(r"(?m)^guard .*\n", "", plans[-1])
    return dict(zip(plans, builds, strict=True))


def choose_portable_goal(targets: Sequence[str]) -> tuple[str, _compiler.Goal] | None:
    """The newest of NVIDIA's among `targets`, and what to compile PTX for the chips after it for."""
    chips = sorted(_native.get_chips(), key=lambda chip: chip.generation)
    chips = [chip for chip in chips if chip.name.startswith("sm_")]
    newest = next((chip for chip in reversed(chips) if chip.name in targets), None)
    if newest is None:
        return None
    # PTX for a target that ends in `a` runs on that chip alone.
    *_, portable = (x for x in chips if x.generation <= newest.generation and x.name[-1] != "a")
    least = min(chip.shared_bytes for chip in chips if chip.generation >= portable.generation)
    limit = least if least < portable.shared_bytes else 0
    return newest.name, _compiler.Goal(portable.name, portable.name, limit)
