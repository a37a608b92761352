"""Multiplies rows that are spread over the ranks, while they are still being gathered.

    python examples/all_gather_matmul.py 4                      on four simulated GPUs
    torchrun --nproc-per-node 4 examples/all_gather_matmul.py   on real ones

The first programs of the grid each send a tile of this rank's rows to every rank, and raise its flag
there. Each of the others waits only for the tile that it needs, starting with its own rank's.
"""

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
from ranks import make_input, start

import tegula
import tegula.language as tl

BM, BN, BK = 64, 64, 64


@tegula.jit
def send(shard, buffers, pads, tile, first_tile, K, step, BM: tl.constexpr, BK: tl.constexpr):
    at = tl.arange(0, BM)[:, None] * K + tl.arange(0, BK)[None, :]
    for k in range(0, K, BK):
        rows = tl.load(shard + tile * BM * K + k + at)
        for peer in tl.static_range(len(buffers)):
            tl.store(buffers[peer] + (first_tile + tile) * BM * K + k + at, rows)
    for peer in tl.static_range(len(pads)):
        tl.atomic_store(pads[peer] + first_tile + tile, step, sem="release", scope="sys")


@tegula.jit(do_not_specialize=["step", "rank"])
def gather_and_multiply(shard, b, out, gathered, flags, buffers, pads, M, N, K, step, rank,
                        BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):  # fmt: skip
    own_tiles = M // BM // len(buffers)
    if tl.program_id(0) < own_tiles:
        send(shard, buffers, pads, tl.program_id(0), rank * own_tiles, K, step, BM, BK)
        return
    number = tl.program_id(0) - own_tiles
    tile = (rank * own_tiles + number // (N // BN)) % (M // BM)
    tl.atomic_poll(flags + tile, step, sem="acquire", scope="sys")

    m, n = tile * BM + tl.arange(0, BM), number % (N // BN) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, K, BK):
        k = first + tl.arange(0, BK)
        left = tl.load(gathered + m[:, None] * K + k[None, :])
        total = tl.dot(left, tl.load(b + k[:, None] * N + n[None, :]), total)
    tl.store(out + m[:, None] * N + n[None, :], total.to(tl.float16))


class AllGatherMatmul:
    """For float16 shards of one shape. All sizes are multiples of the tiles'."""

    def __init__(self, rows, K):
        ranks, shape = range(dist.get_world_size()), (rows * dist.get_world_size(), K)
        self.gathered = symmetric_memory.empty(shape, dtype=torch.float16, device="cuda")
        self.handle = handle = symmetric_memory.rendezvous(self.gathered, dist.group.WORLD)
        self.buffers = tuple(handle.get_buffer(peer, shape, torch.float16) for peer in ranks)
        # The handle's own barrier has the pad's first word for each rank.
        flags = (shape[0] // BM,)
        self.pads = tuple(handle.get_signal_pad(x, flags, torch.int32, len(ranks)) for x in ranks)
        self.step = 0

    def __call__(self, shard, b):
        (M, K), N, rank = self.gathered.shape, b.shape[1], self.handle.rank
        out = shard.new_empty(M, N)
        self.step += 1
        grid = (len(shard) // BM + M // BM * (N // BN),)
        arrays = shard, b, out, self.gathered, self.pads[rank], self.buffers, self.pads
        gather_and_multiply[grid](*arrays, M, N, K, self.step, rank, BM, BN, BK)
        self.handle.barrier()  # All have read, so the next call may write.
        return out


def main(rank):
    rows, N, K, ranks = 64, 128, 128, dist.get_world_size()
    multiply = AllGatherMatmul(rows, K)
    b = make_input(rank, 100, K, N, dtype=torch.float16)
    for step in range(2):
        shards = [make_input(peer, step, rows, K, dtype=torch.float16) for peer in range(ranks)]
        expected = torch.cat(shards).float() @ b.float()
        got = multiply(shards[rank], b)
        torch.testing.assert_close(got.float(), expected, rtol=2e-3, atol=2e-3)
    print(f"rank {rank} of {ranks}: the products agree with torch")


if __name__ == "__main__":
    start(main)
