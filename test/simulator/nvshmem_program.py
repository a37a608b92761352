"""torch's NVSHMEM calls, on simulated ranks. test_simulated_cuda.py runs this as Triton's program."""

import os

import nvidia.nvshmem
import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
import torch.distributed._symmetric_memory._nvshmem_triton as nvshmem
import triton
import triton.language as tl

import tegula

os.environ["NVSHMEM_LIB_DIR"] = os.path.join(nvidia.nvshmem.__path__[0], "lib")
RANKS, N = 3, 301
SET, ADD, EQUAL, GREATER = map(tl.constexpr, (9, 10, 0, 2))


@nvshmem.requires_nvshmem
@triton.jit
def exchange(target, source, signal, n, HOW: tl.constexpr):
    """Each rank's source goes to the next rank's target."""
    ranks = nvshmem.n_pes()
    after, before = (nvshmem.my_pe() + 1) % ranks, (nvshmem.my_pe() + ranks - 1) % ranks
    if HOW == "get":
        nvshmem.get(target, source, n, before)
    elif HOW == "barrier":
        nvshmem.put(target, source, n, after)
        nvshmem.barrier_all()
    elif HOW == "signal":
        size = n * source.dtype.element_ty.itemsize
        nvshmem.putmem_signal_block(target, source, size, signal, tl.cast(7, tl.uint64), ADD, after)
        nvshmem.signal_wait_until(signal, EQUAL, tl.cast(7, tl.uint64))
    else:
        nvshmem.put(target, source, n, after)
        if HOW == "fence":
            nvshmem.fence()
        nvshmem.signal_op(signal.to(tl.int64), tl.cast(4, tl.int64), SET, after)
        nvshmem.wait_until(signal.to(tl.pointer_type(tl.int32)), GREATER, 3)


@nvshmem.requires_nvshmem
@triton.jit
def collective(target, source, n, HOW: tl.constexpr):
    if HOW == "alltoall":
        nvshmem.alltoall(0, target, source, n // 3)
    elif HOW == "broadcast":
        nvshmem.broadcast(0, target, source, n, 2)
    else:
        nvshmem.reduce(0, target, source, n, HOW)


def run(inputs, launch):
    def work(rank):
        symmetric_memory.set_backend("NVSHMEM")
        shapes = (N, inputs.dtype), (N, inputs.dtype), (1, torch.int64)
        arrays = [symmetric_memory.empty(n, dtype=x, device="cuda").zero_() for n, x in shapes]
        for array in arrays:
            symmetric_memory.rendezvous(array, dist.group.WORLD)
        arrays[1].copy_(inputs[rank])
        dist.barrier()
        launch(*arrays)
        return arrays[0].cpu()

    return torch.stack(tegula.testing.run_ranks(work, RANKS))


@pytest.mark.parametrize("dtype", [torch.int8, torch.float32])
@pytest.mark.parametrize("how", ["get", "barrier", "signal", "fence"])
def test_data_goes_to_the_next_rank(how, dtype):
    inputs = torch.randint(1, 100, (RANKS, N)).to(dtype)
    assert torch.equal(run(inputs, lambda *x: exchange[(1,)](*x, N, how)), inputs.roll(1, 0))


def test_a_signal_without_a_fence_is_a_race():
    with pytest.raises(tegula.SimulationError, match="race"):
        run(torch.ones(RANKS, N), lambda *x: exchange[(1,)](*x, N, "no fence"))


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16])
def test_collectives(dtype):
    inputs = torch.randint(-5, 6, (RANKS, N)).to(dtype)

    def get(how):
        return run(inputs, lambda target, source, _: collective[(1,)](target, source, N, how))

    parts = inputs[:, :300].view(3, 3, 100).transpose(0, 1).flatten(1)
    assert torch.equal(get("alltoall")[:, :300], parts)
    assert torch.equal(get("broadcast"), inputs[2].expand(RANKS, N))
    for how, reduce in {"sum": torch.sum, "min": torch.amin, "prod": torch.prod}.items():
        assert torch.equal(get(how), reduce(inputs, 0).to(dtype).expand(RANKS, N))


def test_the_real_library_links_for_a_gpu():
    types = torch.float32, torch.float32, torch.int64
    kernel = exchange.run(*types, N, "signal", grid=(1,), warmup=True)
    assert (
        kernel.asm["cubin"]
        and ".visible .const .align 8 .b8 nvshmemi_device_state_d" in kernel.asm["ptx"]
    )
