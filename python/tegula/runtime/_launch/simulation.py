"""Runs a loaded kernel in the simulator, with the checks that the environment asks for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Protocol

from tegula import _native
from tegula.runtime import _arrays, _settings
from tegula.runtime._launch import printing


class Ranks(Protocol):
    """Several simulated GPUs, of which one runs at a time."""

    node: _native.Node
    rank: int
    # The node names places in them for as long as it lives.
    simulations: set[_native.Simulation]

    def let_others_run(self) -> bool:
        """False if they have given up."""


# Set while `tegula.testing.run_ranks` runs.
ranks: Ranks | None = None


def _list_axes(array: _arrays.Array) -> list[tuple[int, int]] | None:
    """Extents and strides in bytes. Other libraries' storages are only as wide as their views."""
    owner = array.owner
    strides: Any
    if hasattr(owner, "stride"):
        strides = [stride * owner.element_size() for stride in owner.stride()]
    elif not (strides := getattr(owner, "strides", None)):
        return [] if getattr(owner, "shape", None) == () else None
    axes = list(zip(owner.shape, strides, strict=True))
    # The kernel may read its elements as narrower ones.
    return [*axes, (max(owner.itemsize // _count_bytes(array), 1), _count_bytes(array))]


def _count_bytes(array: _arrays.Array) -> int:
    return max(array.dtype.itemsize, 1)


def _describe(array: _arrays.Array | None, checks_views: bool) -> _native.SimulatedArray:
    if array is None:
        return _native.SimulatedArray(0, "", False, None)
    view = _list_axes(array) if checks_views else None
    return _native.SimulatedArray(_count_bytes(array), array.dtype.name, array.is_read_only, view)


def run(
    simulation: _native.Simulation,
    variant: _native.Variant,
    values: _native.LaunchValues,
    arrays: Mapping[int, _arrays.Array],
) -> None:
    """`arrays` are by their positions among the values."""
    options, checks_views = _native.SimulationOptions(), _settings.flag("CHECK_VIEWS")
    options.seed = _settings.count("SEED", 0)
    options.check_races = _settings.flag("CHECK_RACES", default=True)
    options.check_nans = _settings.flag("CHECK_NAN")
    options.threads = min(_settings.count("SIMULATOR_THREADS", len(os.sched_getaffinity(0))), 1024)
    positions = range(max(arrays, default=-1) + 1)
    options.arrays = [_describe(arrays.get(at), checks_views) for at in positions]
    if ranks:
        options.node, options.rank = ranks.node, ranks.rank
        ranks.simulations.add(simulation)
    simulation.run(variant, values, options, printing.show, ranks.let_others_run if ranks else None)
