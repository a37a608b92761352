"""Starts an example for several GPUs: as one rank under torchrun, or else on simulated ones."""

import os
import sys

import torch
import torch.distributed as dist

import tegula


def start(function):
    if "RANK" not in os.environ:
        tegula.testing.run_ranks(function, int(sys.argv[1]) if sys.argv[1:] else 4)
        return
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("gloo")  # It only introduces the ranks to each other.
    function(dist.get_rank())
    dist.barrier()
    dist.destroy_process_group()


def make_input(rank, step, *shape, dtype=torch.float32):
    """Any rank can make any other's, to check its own result."""
    generator = torch.Generator().manual_seed(1000 * step + rank)
    return torch.randn(shape, generator=generator).to("cuda", dtype)
