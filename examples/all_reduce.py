"""An all-reduce in one kernel: each rank reads the others' buffers, between two meetings.

python examples/all_reduce.py 4                      on four simulated GPUs
torchrun --nproc-per-node 4 examples/all_reduce.py   on real ones
"""

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
from ranks import make_input, start

import tegula
import tegula.language as tl

BLOCK = 1024
MOST_PROGRAMS = 64  # Each takes two words of the signal pad for each rank.


@tegula.jit
def find_peer(table, peer, dtype: tl.constexpr):
    """`table` is the address of each rank's address."""
    return tl.load(table.to(tl.pointer_type(tl.int64)) + peer).to(tl.pointer_type(dtype))


@tegula.jit
def meet(pads, slot, step, rank, RANKS: tl.constexpr):
    """Wait for the program with this number on every rank."""
    peers, row = tl.arange(0, RANKS), (2 * tl.program_id(0) + slot) * RANKS
    tl.atomic_store(find_peer(pads, peers, tl.int32) + row + rank, step, sem="release", scope="sys")
    tl.atomic_poll(find_peer(pads, rank, tl.int32) + row + peers, step, sem="acquire", scope="sys")


@tegula.jit(do_not_specialize=["step", "rank"])
def sum_over_ranks(x, out, buffers: tl.int64, pads: tl.int64, n, step, rank,
                   RANKS: tl.constexpr, BLOCK: tl.constexpr):  # fmt: skip
    first, stride = tl.program_id(0) * BLOCK, tl.num_programs(0) * BLOCK
    own = find_peer(buffers, rank, tl.float32)
    for begin in range(first, n, stride):
        i = begin + tl.arange(0, BLOCK)
        tl.store(own + i, tl.load(x + i, mask=i < n), mask=i < n)
    meet(pads, 0, step, rank, RANKS)  # All have written.
    for begin in range(first, n, stride):
        i = begin + tl.arange(0, BLOCK)
        total = tl.zeros((BLOCK,), tl.float32)
        for peer in tl.static_range(RANKS):  # In one order, so that all get the same bits.
            total += tl.load(find_peer(buffers, peer, tl.float32) + i, mask=i < n)
        tl.store(out + i, total, mask=i < n)
    meet(pads, 1, step, rank, RANKS)  # All have read, so the next call may write.


class AllReduce:
    """For float32 vectors of one length."""

    def __init__(self, n):
        self.buffer = symmetric_memory.empty(n, dtype=torch.float32, device="cuda")
        self.handle = symmetric_memory.rendezvous(self.buffer, dist.group.WORLD)
        self.step = 0

    def __call__(self, x):
        handle, out = self.handle, torch.empty_like(x)
        self.step += 1
        grid = (min(tegula.cdiv(len(x), BLOCK), MOST_PROGRAMS),)
        tables = handle.buffer_ptrs_dev, handle.signal_pad_ptrs_dev
        sum_over_ranks[grid](
            x, out, *tables, len(x), self.step, handle.rank, handle.world_size, BLOCK
        )
        return out


def main(rank):
    n, ranks = 2500, dist.get_world_size()
    all_reduce = AllReduce(n)
    for step in range(3):
        got = all_reduce(make_input(rank, step, n))
        assert torch.equal(got, sum(make_input(peer, step, n) for peer in range(ranks)))
    print(f"rank {rank} of {ranks}: the sums agree with torch")


if __name__ == "__main__":
    start(main)
