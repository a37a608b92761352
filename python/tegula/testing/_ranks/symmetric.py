"""What stands for torch's symmetric memory: buffers that all ranks reach, and their signal pads."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
from torch import Tensor

from tegula.errors import SimulationError
from tegula.testing._cuda import tensors
from tegula.testing._cuda.device import ignore
from tegula.testing._cuda.patches import replacing
from tegula.testing._ranks import signals
from tegula.testing._ranks.turns import Turns, find_position

_SIGNAL_PAD_BYTES = 9216
# What follows each buffer, so that an access past its end is found.
_GAP_BYTES = 1 << 16
_ALIGNMENT = 4096


def _allocate(size: int) -> Tensor:
    """Bytes in a storage of exactly that size."""
    whole = torch.zeros(size + _GAP_BYTES + _ALIGNMENT, dtype=torch.uint8, device="cpu")
    start = -whole.data_ptr() % _ALIGNMENT
    return torch.from_numpy(whole.numpy()[start : start + size])


def _view(buffer: Tensor, sizes: Sequence[int], dtype: Any, offset: int | None) -> Tensor:
    begin = (offset or 0) * dtype.itemsize
    end = begin + math.prod(sizes) * dtype.itemsize
    if end > len(buffer):
        raise ValueError(f"this would end at byte {end} of {len(buffer)} in symmetric memory")
    return buffer[begin:end].view(dtype).view(tuple(sizes))


@dataclass
class _Allocation:
    buffer: Tensor
    pad: Tensor
    handles: dict[str, Handle] = field(default_factory=dict)


class Handle:
    """What `rendezvous` gives."""

    def __init__(self, rank: int, copies: Sequence[_Allocation], multicast: Tensor) -> None:
        self._copies, self._multicast = copies, multicast
        self.rank, self.world_size = rank, len(copies)
        self.device = copies[rank].buffer.device
        self.buffer_size, self.signal_pad_size = len(copies[0].buffer), len(copies[0].pad)
        self.offset, self.multicast_ptr = 0, multicast.data_ptr()
        self.buffer_ptrs = [copy.buffer.data_ptr() for copy in copies]
        self.signal_pad_ptrs = [copy.pad.data_ptr() for copy in copies]
        self._tables = torch.tensor([self.buffer_ptrs, self.signal_pad_ptrs], device="cpu")
        self.buffer_ptrs_dev, self.signal_pad_ptrs_dev = (x.data_ptr() for x in self._tables)

    def get_buffer(
        self, rank: int, sizes: Sequence[int], dtype: Any, storage_offset: int | None = 0
    ) -> Tensor:
        return _view(self._copies[rank].buffer, sizes, dtype, storage_offset)

    def get_remote_tensor(self, peer: int, sizes: Sequence[int], dtype: Any) -> Tensor:
        return self.get_buffer(peer, sizes, dtype)

    def get_signal_pad(
        self,
        rank: int,
        sizes: Sequence[int] = (),
        dtype: Any = None,
        storage_offset: int | None = 0,
    ) -> Tensor:
        dtype = dtype or torch.uint32
        sizes = sizes or [self.signal_pad_size // dtype.itemsize]
        return _view(self._copies[rank].pad, sizes, dtype, storage_offset)

    def _find_signal(self, receiver: int, sender: int, channel: int) -> Tensor:
        return self.get_signal_pad(receiver, [1], torch.int32, channel * self.world_size + sender)

    def put_signal(self, dst_rank: int, channel: int = 0, timeout_ms: int = 0) -> None:
        with _naming_caller():
            signals.put[(1,)](self._find_signal(dst_rank, self.rank, channel), num_warps=1)

    def wait_signal(self, src_rank: int, channel: int = 0, timeout_ms: int = 0) -> None:
        with _naming_caller():
            signals.wait[(1,)](self._find_signal(self.rank, src_rank, channel), num_warps=1)

    def barrier(self, channel: int = 0, timeout_ms: int = 0) -> None:
        for step in (self.put_signal, self.wait_signal):
            for peer in range(self.world_size):
                if peer != self.rank:
                    step(peer, channel)

    @staticmethod
    def memset32(tensor: Tensor, offset: int, val: int, count: int = 1) -> Tensor:
        tensor[offset : offset + count].fill_(val)
        return tensor

    @staticmethod
    def stream_write_value32(tensor: Tensor, offset: int, val: int) -> Tensor:
        signals.write[(1,)](tensor[offset:], val, num_warps=1)
        return tensor


@contextlib.contextmanager
def _naming_caller() -> Iterator[None]:
    try:
        yield
    except SimulationError as error:
        raise SimulationError(f"{error}\n{find_position()}: note: called from here") from None


def _list_spans(tensor: Tensor) -> list[tuple[int, int]]:
    """The ranges of addresses that a view covers."""
    starts, length = [tensor.data_ptr()], tensor.itemsize
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if (step := stride * tensor.itemsize) == length:
            length *= extent
        elif step:
            starts = [start + i * step for start in starts for i in range(extent)]
    return [(start, start + length) for start in starts]


class SymmetricMemory:
    """Its public names are those of torch's `_SymmetricMemory` as a class."""

    memset32 = staticmethod(Handle.memset32)
    stream_write_value32 = staticmethod(Handle.stream_write_value32)

    def __init__(self, turns: Turns) -> None:
        self.signal_pad_size = _SIGNAL_PAD_BYTES
        self._turns, self._backend, self._count = turns, "CUDA", 0
        # By the address of the storage. None is ever freed.
        self._allocations: dict[int, _Allocation] = {}
        self._shared: set[int] = set()

    def set_backend(self, name: str) -> None:
        self._backend = name

    def get_backend(self, device: Any) -> str:
        return self._backend

    def has_multicast_support(self, device_type: Any, device_idx: int) -> bool:
        return True

    def empty_strided_p2p(
        self, size: Sequence[int], stride: Sequence[int], dtype: Any, device: Any, *names: Any
    ) -> Tensor:
        count = 1 + sum((extent - 1) * step for extent, step in zip(size, stride, strict=True))
        sizes = max(count, 1) * dtype.itemsize, self.signal_pad_size
        buffer, pad = (tensors.mark(_allocate(x), tensors.name_gpu(device)) for x in sizes)
        # All ones is a NaN. The signal pad starts as zeros.
        self._allocations[buffer.data_ptr()] = _Allocation(buffer.fill_(255), pad)
        return buffer.view(dtype).as_strided(size, stride)

    def _share(self, copies: list[_Allocation], ranks: list[int]) -> Any:
        if len({len(copy.buffer) for copy in copies}) > 1:
            sizes = ", ".join(str(len(copy.buffer)) for copy in copies)
            raise ValueError(f"the ranks bring buffers of different sizes to a rendezvous: {sizes}")
        multicast, self._count = _allocate(len(copies[0].buffer)), self._count + 1
        parts = [
            (f"symmetric buffer {self._count}", [x.buffer for x in copies], multicast.data_ptr()),
            (f"the signal pad of buffer {self._count}", [x.pad for x in copies], 0),
        ]
        for name, buffers, alias in parts:
            by_rank = {rank: x.data_ptr() for rank, x in zip(ranks, buffers, strict=True)}
            addresses = [by_rank.get(rank, 0) for rank in range(self._turns.count)]
            self._turns.node.add_symmetric(name, addresses, len(buffers[0]), _GAP_BYTES, alias)
            self._shared.update(by_rank.values())
        return copies, multicast

    def rendezvous(self, tensor: Tensor, group_name: str) -> Handle:
        if not (own := self._allocations.get(tensor.untyped_storage().data_ptr())):
            raise ValueError("only a tensor from symmetric memory's `empty` can be in a rendezvous")
        if group_name not in own.handles:
            group = next(
                x for x, name in dist.distributed_c10d._world.pg_names.items() if name == group_name
            )
            ranks = dist.get_process_group_ranks(group)
            shared = self._turns.meet(
                (group_name, *ranks), ranks, "a rendezvous", own, lambda x: self._share(x, ranks)
            )
            own.handles[group_name] = Handle(group.rank(), *shared)
        return own.handles[group_name]

    def watch(self, tensor: Tensor, writes: bool) -> None:
        """Checks an access by one of torch's operators."""
        storage = tensors.get_storage(tensor)
        if storage is not None and tensor.numel() and storage.data_ptr() in self._shared:
            self._turns.node.touch(self._turns.rank, _list_spans(tensor), writes, find_position())

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with (
            replacing(symmetric_memory, _SymmetricMemory=self, _use_implicit_mempool=False),
            replacing(symmetric_memory, enable_symm_mem_for_group=ignore),
            replacing(symmetric_memory, is_nvshmem_available=lambda: True),
        ):
            yield
