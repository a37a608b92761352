"""Several simulated GPUs in one process, which are checked against each other."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch.distributed as dist

from tegula.runtime._launch import simulation
from tegula.testing._cuda import device, patches, tensors
from tegula.testing._ranks import groups
from tegula.testing._ranks.symmetric import SymmetricMemory
from tegula.testing._ranks.turns import Turns

_MOST_RANKS = 1024


def run(function: Callable[[int], Any], count: int) -> list[Any]:
    if not (isinstance(count, int) and 1 <= count <= _MOST_RANKS):
        raise ValueError(f"the number of ranks must be from 1 to {_MOST_RANKS}, got {count!r}")
    if simulation.ranks:
        raise RuntimeError("run_ranks is already running in this process")
    turns, store = Turns(count), dist.HashStore()
    memory = SymmetricMemory(turns)

    def run_rank(rank: int) -> Any:
        tensors.thread.gpu, tensors.thread.watch = rank, memory.watch
        with groups.in_default_group(rank, count, store):
            return function(rank)

    with (
        mock.patch.dict(os.environ, WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count)),
        patches.applied(),
        patches.replacing(device, gpus=count),
        patches.replacing(simulation, ranks=turns),
        groups.replacing_backends(turns),
        memory.installed(),
    ):
        return turns.run(run_rank)
