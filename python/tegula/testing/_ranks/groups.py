"""Process groups among the simulated ranks. torch's own group for threads does their arithmetic."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d
from torch.testing._internal.distributed import multi_threaded_pg

from tegula.testing._cuda.device import ignore
from tegula.testing._cuda.patches import replacing
from tegula.testing._ranks.turns import Turns

_BACKEND = "threaded"
_initialize = dist.init_process_group


class _Collective:
    def __init__(self, turns: Turns, operation: Any, group: Any) -> None:
        self._turns, self._operation, self._group = turns, operation, group

    def join(self, rank: int, data: Any) -> Any:
        turns, ranks = self._turns, dist.get_process_group_ranks(self._group)

        def work(given: list[Any]) -> None:
            turns.node.meet(ranks)
            self._operation.work(given)
            turns.node.meet(ranks)

        name = type(self._operation).__name__
        name += " or a barrier" * (name == "AllReduce")
        turns.meet((self._group.group_name, *ranks), ranks, name, data, work)
        return multi_threaded_pg.ret_work(data)


@contextlib.contextmanager
def replacing_backends(turns: Turns) -> Iterator[None]:
    """Each rank starts with a default group, so the program's own calls for one do nothing."""
    make_group = distributed_c10d._new_process_group_helper

    def make_ours(size: int, rank: int, ranks: Any, backend: Any, *args: Any, **kwargs: Any) -> Any:
        return make_group(size, rank, ranks, _BACKEND, *args, **kwargs | {"device_id": None})

    collectives = {"_start_coll": functools.partial(_Collective, turns), "_end_coll": ignore}
    with (
        replacing(multi_threaded_pg, _store_based_barrier=ignore),
        replacing(multi_threaded_pg.ProcessLocalGroup, **collectives),
        replacing(distributed_c10d, _world=multi_threaded_pg.ThreadLocalWorld()),
        replacing(distributed_c10d, _new_process_group_helper=make_ours),
        replacing(dist, init_process_group=ignore, destroy_process_group=ignore),
        replacing(sys, excepthook=sys.excepthook),  # torch adds the rank to it.
    ):
        torch._C._distributed_c10d._set_thread_isolation_mode(True)
        try:
            yield
        finally:
            torch._C._distributed_c10d._set_thread_isolation_mode(False)


@contextlib.contextmanager
def in_default_group(rank: int, count: int, store: Any) -> Iterator[None]:
    _initialize(_BACKEND, rank=rank, world_size=count, store=store)
    try:
        yield
    finally:
        torch._C._distributed_c10d._unregister_all_process_groups()  # Only this thread's.
