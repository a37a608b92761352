"""Describes an array on the host, so that a kernel can read and write it in blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tegula.language._windows import MAX_DESCRIPTOR_RANK

__all__ = ["TensorDescriptor"]


@dataclass
class TensorDescriptor:
    """An argument that a kernel sees as a `tl.tensor_descriptor`. Strides count elements."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        rank = len(self.shape)
        if not 1 <= rank <= MAX_DESCRIPTOR_RANK:
            raise ValueError(f"a descriptor has 1 to {MAX_DESCRIPTOR_RANK} axes, got {rank}")
        if len(self.strides) != rank or len(self.block_shape) != rank:
            raise ValueError(
                f"the shape {list(self.shape)}, the strides {list(self.strides)} and the block "
                f"shape {list(self.block_shape)} must have one length"
            )
        if self.strides[-1] != 1:
            raise ValueError(
                f"a descriptor's last stride is 1, got {list(self.strides)}; "
                "describe the transposed array, and transpose the blocks in the kernel"
            )
        if not all(0 <= extent < 2**31 for extent in self.shape):
            raise ValueError(f"a descriptor's extents must fit int32, got {list(self.shape)}")
        if self.padding not in ("zero", "nan"):
            raise ValueError(f"the padding is 'zero' or 'nan', got {self.padding!r}")
        if self.round_f32_to_tf32 and not str(self.base.dtype).endswith(("float32", "fp32")):
            raise ValueError(f"only float32 can be rounded to tf32, got {self.base.dtype}")

    @staticmethod
    def from_tensor(
        tensor: Any,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> TensorDescriptor:
        """Describe the whole of a torch tensor or a NumPy array."""
        if hasattr(tensor, "stride"):
            strides = list(tensor.stride())
        else:
            strides = [stride // tensor.itemsize for stride in tensor.strides]
        return TensorDescriptor(
            tensor, list(tensor.shape), strides, block_shape, padding, round_f32_to_tf32
        )
