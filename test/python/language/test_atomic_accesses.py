"""Atomic loads, stores and polls."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import TL_TYPES, assert_same, integers, launch


@tegula.jit
def copy(x, y, out, SEM: tl.constexpr, SCOPE: tl.constexpr):
    i = tl.arange(0, 48)
    tl.atomic_store(y + i, tl.atomic_load(x + i, i < 40, SEM, SCOPE), i > 3, SEM, SCOPE)
    out.atomic_store((x + 47).atomic_load())


@pytest.mark.parametrize("dtype", TL_TYPES, ids=str)
@pytest.mark.parametrize(("sem", "scope"), [(None, None), ("relaxed", "sys")])
def test_any_type_is_loaded_and_stored(dtype, sem, scope):
    x, y = integers((48,), 0, 4, dtype), integers((48,), 0, 4, dtype, seed=1)
    _, actual, last = launch(copy, (1,), x, y, y[:1], sem, scope)
    assert_same((actual[:4], actual[4:40], last), (y[:4], x[4:40], x[47:]))
    assert not actual[40:].double().any()


@tegula.jit
def hand_on(data, flags):
    """Each program doubles what the one before it wrote."""
    me, i = tl.program_id(0), tl.arange(0, 256)
    if me > 0:
        tl.atomic_poll(flags + me - 1, me)
    tl.store(data + (me + 1) * 256 + i, 2 * tl.load(data + me * 256 + 255 - i))
    tl.atomic_store(flags + me, me + 1)


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.uint64], ids=str)
def test_a_poll_acquires_what_a_store_released(dtype):
    data = torch.zeros(5, 256, dtype=torch.int32)
    data[0] = torch.arange(256)
    data, _ = launch(hand_on, (4,), data, torch.zeros(4, dtype=dtype))
    assert_same(data[4], 16 * data[0])


@tegula.jit
def gather_all(data, flags, out):
    me, others = tl.program_id(0), tl.arange(0, 3)
    if me < 3:
        tl.store(data + me, 10 * me)
        tl.atomic_store(flags + me, me + 1)
    else:
        seen = (flags + others).atomic_poll(others + 1)
        tl.store(out + others, tl.load(data + 2 - others) + seen)


def test_a_poll_waits_for_every_element():
    *_, out = launch(gather_all, (4,), *torch.zeros(3, 3, dtype=torch.int32))
    assert out.tolist() == [21, 11, 1]


@tegula.jit
def give_up(flags, out, timeout):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.atomic_poll(flags + i, 1, "relaxed", timeout_ns=timeout))
    tl.store(out + 4, tl.atomic_poll(flags, 1, timeout_ns=timeout))


@pytest.mark.parametrize("timeout", [0, 3000])
def test_a_poll_that_times_out_says_where(timeout):
    flags = torch.tensor([0, 1, 2, 1])
    _, out = launch(give_up, (1,), flags, torch.ones(5, dtype=torch.bool), timeout)
    assert out.tolist() == [False, True, False, True, False]
