"""Runs each rank on a thread, and one at a time. A rank goes on until it has to wait."""

from __future__ import annotations

import os
import random
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

import tegula.errors
from tegula import _native
from tegula.errors import SimulationError

_LIBRARIES = tuple(os.path.dirname(x.__file__ or "") + os.sep for x in (torch, tegula.errors))


def find_position() -> str:
    """The innermost "file:line" of this thread that is the user's."""
    for frame, line in traceback.walk_stack(None):
        if not (path := frame.f_code.co_filename).startswith(_LIBRARIES):
            return f"{path}:{line}"
    return "<unknown>"


class _Abandoned(BaseException):
    """Ends a rank, since another has failed."""


def _list_generators() -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    pairs: list[Any] = [
        (random.getstate, random.setstate),
        (torch.get_rng_state, torch.set_rng_state),
    ]
    if numpy := sys.modules.get("numpy.random"):
        pairs.append((numpy.get_state, numpy.set_state))
    return pairs


@dataclass
class _Rank:
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))
    has_ended: bool = False
    # While it waits on the host: whether it can go on, and a note that says for what.
    can_go_on: Callable[[], bool] | None = None
    note: str = ""


@dataclass
class _Meeting:
    name: str
    position: str
    given: dict[int, Any] = field(default_factory=dict)
    result: Any = None
    is_over: bool = False


class Turns:
    def __init__(self, count: int) -> None:
        self.node = _native.Node(count)
        self.rank, self.count = 0, count
        self.simulations: set[_native.Simulation] = set()
        self._ranks = [_Rank() for _ in range(count)]
        self._meetings: dict[Any, _Meeting] = {}
        self._failure: BaseException | None = None
        self._notes: list[str] = []

    def _hand_over(self) -> None:
        """To the next rank that can run, which may be this one."""
        order = [(self.rank + step) % self.count for step in range(1, self.count + 1)]
        alive = [rank for rank in order if not self._ranks[rank].has_ended]
        ready = [x for x in alive if self._failure or (self._ranks[x].can_go_on or _always)()]
        if alive and not ready:
            self._fail(SimulationError("error: deadlock: no rank can go on"))
        if alive:
            self._ranks[(ready or alive)[0]].turn.release()

    def _take_turn(self, rank: int) -> None:
        self._ranks[rank].turn.acquire()
        self.rank = rank
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))

    def _fail(self, error: BaseException) -> None:
        if self._failure is None:
            self._failure = error
            self._notes = [rank.note for rank in self._ranks if rank.note]
        elif _is_deadlock(error):  # A kernel that was spinning says where.
            self._notes += str(error).splitlines()[1:]

    def let_others_run(self) -> bool:
        # Each rank has random numbers of its own, as a process would.
        rank, states = self.rank, [(restore, save()) for save, restore in _list_generators()]
        self._hand_over()
        self._take_turn(rank)
        for restore, state in states:
            restore(state)
        return self._failure is None

    def meet(
        self,
        key: Any,
        ranks: Sequence[int],
        name: str,
        given: Any,
        work: Callable[[list[Any]], Any],
    ) -> Any:
        """Wait for all the ranks. The last calls `work` on what each gave, and all get its result."""
        own, position = self._ranks[self.rank], find_position()
        meeting = self._meetings.setdefault(key, _Meeting(name, position))
        if meeting.name != name:
            raise SimulationError(
                f"{position}: error: rank {self.rank} calls {name} here\n"
                f"{meeting.position}: note: but rank {min(meeting.given)} waits here in {meeting.name}"
            )
        meeting.given[self.rank] = given
        if len(meeting.given) == len(ranks):
            del self._meetings[key]
            meeting.result = work([meeting.given[rank] for rank in ranks])
            meeting.is_over = True
        else:
            own.can_go_on = lambda: meeting.is_over
            own.note = f"{position}: note: rank {self.rank} waits here in {name}"
            goes_on = self.let_others_run()
            own.can_go_on, own.note = None, ""
            if not goes_on:
                raise _Abandoned
        return meeting.result

    def run(self, function: Callable[[int], Any]) -> list[Any]:
        results: list[Any] = [None] * self.count
        errors: list[BaseException] = []
        states = [(restore, save()) for save, restore in _list_generators()]

        def run_rank(rank: int) -> None:
            self._take_turn(rank)
            try:
                for restore, state in states:
                    restore(state)
                if self._failure is None:
                    results[rank] = function(rank)
                    self._ranks[rank].note = f"note: rank {rank} has ended"
            except _Abandoned:
                pass
            except SimulationError as error:
                self._fail(error)
            except BaseException as error:
                # The others go on: a wrong result may come from a race that they have yet to show.
                if hasattr(error, "add_note"):
                    error.add_note(f"on rank {rank} of {self.count}")
                errors.append(error)
            self._ranks[rank].has_ended = True
            self._hand_over()

        threads = [
            threading.Thread(target=run_rank, args=(x,), daemon=True) for x in range(self.count)
        ]
        for thread in threads:
            thread.start()
        self._ranks[0].turn.release()
        try:
            for thread in threads:
                thread.join()
        except KeyboardInterrupt as interrupt:
            self._fail(interrupt)
            raise
        if self._failure and not _is_deadlock(self._failure):
            raise self._failure from next(iter(errors), None)
        if errors:
            raise errors[0]
        if self._failure:
            raise SimulationError("\n".join([str(self._failure), *self._notes]))
        return results


def _always() -> bool:
    return True


def _is_deadlock(error: BaseException) -> bool:
    return isinstance(error, SimulationError) and "error: deadlock" in str(error).partition("\n")[0]
