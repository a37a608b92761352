"""Several simulated GPUs, on torch.distributed and its symmetric memory."""

import importlib.util
import os
import random
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory

import tegula
import tegula.language as tl
from messages import error_of, line_of
from tegula.testing import run_ranks

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)

    def load(name, old="", new=""):
        source = (EXAMPLES / f"{name}.py").read_text()
        assert not old or source.count(old) == 1
        (path := tmp_path / f"{name}.py").write_text(source.replace(old, new))
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.mark.parametrize("ranks", [2, 4, 8])
@pytest.mark.parametrize("name", ["all_reduce", "all_gather_matmul"])
def test_the_examples_are_right(name, ranks, load_example, capsys):
    run_ranks(load_example(name).main, ranks)
    assert capsys.readouterr().out.count("agree with torch") == ranks


WEAKENINGS = [
    ('"release", scope="sys"', '"relaxed", scope="sys"'),
    ('"release", scope="sys"', '"release", scope="gpu"'),
    ('"acquire", scope="sys"', '"relaxed", scope="sys"'),
    ('"acquire", scope="sys"', '"acquire", scope="gpu"'),
    ("tl.atomic_poll(", "pass  # "),
    ("tl.atomic_store(", "pass  # "),
]


@pytest.mark.parametrize("ranks", [2, 4, 8])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        *((name, *change) for name in ("all_reduce", "all_gather_matmul") for change in WEAKENINGS),
        ("all_reduce", "meet(pads, 0,", "# "),
        ("all_reduce", "meet(pads, 1,", "# "),
        ("all_gather_matmul", "self.handle.barrier()", ""),
    ],
)
def test_each_wait_or_fence_taken_out_of_them_is_caught(name, old, new, ranks, load_example):
    message = error_of(run_ranks, load_example(name, old, new).main, ranks)
    # Without the barrier, a flag passes the step that is waited for.
    is_stuck = old in ("tl.atomic_store(", "self.handle.barrier()")
    assert ("deadlock" if is_stuck else "race") in message.splitlines()[0]
    assert f"{name}.py" in message and "of rank" in message


def share(n, dtype=torch.float32):
    buffer = symmetric_memory.empty(n, dtype=dtype, device="cuda").zero_()
    handle = symmetric_memory.rendezvous(buffer, dist.group.WORLD.group_name)
    dist.barrier()
    return buffer, handle


def test_each_rank_has_a_gpu_a_group_and_random_numbers_of_its_own():
    def work(rank, offset):
        dist.init_process_group("nccl")
        torch.manual_seed(rank), random.seed(rank)
        x = torch.full((2,), rank + offset, device="cuda")
        dist.all_reduce(x)
        pairs = [dist.new_group(pair, backend="gloo") for pair in ([0, 1], [2, 3])]
        dist.all_reduce(y := torch.tensor([rank]).cuda(), group=pairs[rank // 2])
        dist.all_gather_object(names := [None] * 4, os.environ["LOCAL_RANK"])
        dist.destroy_process_group()
        drawn = torch.rand(1).item(), random.random()
        return str(x.device), x.tolist(), y.item(), names, drawn

    for rank, result in enumerate(run_ranks(work, 4, 10)):
        drawn = torch.rand(1, generator=torch.Generator().manual_seed(rank)).item()
        drawn = drawn, random.Random(rank).random()
        assert result == (f"cuda:{rank}", [46, 46], [1, 5][rank // 2], list("0123"), drawn)
    assert not dist.is_initialized() and "RANK" not in os.environ
    assert torch.ones(1).device.type == "cpu"


def test_an_error_on_one_rank_ends_the_others():
    def work(rank):
        _, handle = share(4)
        if rank == 1:
            raise KeyError("mine")
        handle.barrier() if rank else dist.barrier()

    with pytest.raises(KeyError, match="mine"):
        run_ranks(work, 3)


def test_a_deadlock_says_where_each_rank_is():
    def work(rank):
        _, handle = share(4)
        if rank == 0:
            dist.barrier()  # On the host.
        elif rank == 1:
            handle.wait_signal(2)

    message = error_of(run_ranks, work, 3)
    assert "deadlock" in message and "rank 2 has ended" in message
    assert f"{line_of(work, 'On the host')} note: rank 0 waits here" in message
    assert line_of(work, "wait_signal") in message
    assert "no rank can go on" in error_of(run_ranks, lambda rank: rank and dist.barrier(), 2)


def test_ranks_that_call_different_collectives_are_told():
    def work(rank):
        dist.broadcast(torch.ones(1), 0) if rank else dist.all_reduce(torch.ones(1))

    assert "rank 1 calls Broadcast" in error_of(run_ranks, work, 2)


@pytest.mark.parametrize("order", ["handle", "group", "signal", None])
def test_torchs_own_operators_are_checked(order):
    def work(rank):
        buffer, handle = share(16)
        buffer.view(4, 4)[:, rank].fill_(rank + 1)
        theirs = handle.get_buffer(1 - rank, (4, 4), torch.float32)
        assert theirs[:, rank].sum() == 0  # Its owner never writes this column.
        if order == "signal":
            handle.put_signal(1 - rank, channel=1), handle.wait_signal(1 - rank, channel=1)
        elif order:
            handle.barrier() if order == "handle" else dist.barrier()
        return theirs.sum().item()

    if order:
        assert run_ranks(work, 2) == [8, 4]
    else:
        message = error_of(run_ranks, work, 2)
        assert line_of(work, "fill_") in message and line_of(work, "return") in message
        assert "symmetric buffer 1 on rank" in message


@tegula.jit
def read_peer(address: tl.int64, at, out):
    tl.store(out, tl.load(address.to(tl.pointer_type(tl.float32)) + at))


def test_a_peers_pointer_has_bounds():
    def work(rank, at, multicast):
        _, handle = share(10)
        address = handle.multicast_ptr if multicast else handle.buffer_ptrs[1]
        read_peer[(1,)](address, at, torch.ones(1))

    run_ranks(work, 2, 9, False)
    message = error_of(run_ranks, work, 2, 10, False)
    assert "out-of-bounds read of byte 40 of symmetric buffer 1 on rank 1" in message
    assert "only `multimem`" in error_of(run_ranks, work, 2, 0, True)


@tegula.jit
def assemble(
    TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, operands, TYPE: tl.constexpr = tl.int32
):
    return tl.inline_asm_elementwise(TEXT, CONSTRAINTS, operands, TYPE, False, 1)


@tegula.jit
def pass_with_fences(data, flag, rank, FIRST: tl.constexpr, SECOND: tl.constexpr):
    if rank == 0:
        tl.store(data, 5)
        assemble(FIRST, "=r", ())
        tl.atomic_store(flag, 1, sem="relaxed", scope="sys")
    else:
        tl.atomic_poll(flag, 1, sem="relaxed", scope="sys")
        assemble(SECOND, "=r", ())
        tl.store(data + 1, tl.load(data))


@pytest.mark.parametrize("scopes", [("sys", "sys"), ("gpu", "sys"), ("sys", "gpu")])
def test_a_fence_needs_the_systems_scope(scopes):
    def work(rank):
        buffer, handle = share(2, torch.int32)
        arrays = handle.get_buffer(1, [2], torch.int32), handle.get_signal_pad(1, [1], torch.int32)
        pass_with_fences[(1,)](*arrays, rank, *(f"fence.acq_rel.{x};" for x in scopes))
        return buffer.tolist()

    if "gpu" in scopes:
        assert "race" in error_of(run_ranks, work, 2)
    else:
        assert run_ranks(work, 2)[1] == [5, 5]


@tegula.jit
def reduce_in_the_switch(multicast: tl.int64, rank, LOAD: tl.constexpr):
    """Each rank sums its own 128 words of all the copies, and writes them to all."""
    at = multicast + 4 * (128 * rank + tl.arange(0, 128))
    total = assemble(LOAD + " $0, [$1];", "=r,l", (at,))
    assemble("multimem.st.relaxed.sys.global.b32 [$1], $2;", "=r,l,r", (at, total))


@pytest.mark.parametrize(
    ("dtype", "operation", "reduce"),
    [
        (torch.float32, "add.f32", torch.sum),
        (torch.bfloat16, "add.acc::f32.bf16x2", torch.sum),
        (torch.int32, "max.s32", torch.amax),
    ],
)
def test_multimem_reduces_and_broadcasts(dtype, operation, reduce):
    inputs = torch.randint(-200, 200, (4, 4 * 512 // dtype.itemsize)).to(dtype)

    def work(rank, waits):
        buffer, handle = share(inputs.shape[1], dtype)
        buffer.copy_(inputs[rank])
        if waits:
            handle.barrier()
        load = f"multimem.ld_reduce.global.{operation}"
        reduce_in_the_switch[(1,)](handle.multicast_ptr, rank, load)
        handle.barrier()
        return buffer.cpu()

    for got in run_ranks(work, 4, True):
        assert torch.equal(got, reduce(inputs.double(), 0).to(dtype))
    assert "race" in error_of(run_ranks, work, 4, False)


@tegula.jit
def count_everywhere(multicast: tl.int64, own, total):
    at = multicast + 4 * tl.arange(0, 128)
    assemble("multimem.red.release.sys.global.add.u32 [$1], 1;", "=r,l", (at,))
    tl.atomic_poll(own + tl.arange(0, 128), total, scope="sys")


def test_multimem_adds_to_every_copy():
    def work(rank):
        buffer, handle = share(128, torch.int32)
        count_everywhere[(1,)](handle.multicast_ptr, buffer, 3)
        return set(buffer.tolist())

    assert run_ranks(work, 3) == [{3}] * 3
