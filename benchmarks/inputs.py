"""Makes the inputs of cases: on the GPU, or on the host when launches are recorded or simulated."""

from typing import Any

import torch
from torch import Tensor

BF16, F16, F32, FP8 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
# A recording keeps the contents of small arrays only, so larger ones stay unwritten.
MOST_RECORDED_FLOATS = 1 << 10

_device, _writes_all = "cuda", True
# Sizes are drawn from the host's own generator, and must be the same as with a GPU.
_generator: torch.Generator | None = None


def use_host(writes_all: bool = False) -> None:
    global _device, _generator, _writes_all
    _device, _generator, _writes_all = "cpu", torch.Generator(), writes_all


def device() -> str:
    return _device


def _is_read(x: Tensor) -> bool:
    return _writes_all or bool(x.numel() <= MOST_RECORDED_FLOATS)


def randn(*shape: int, dtype: Any = BF16, scale: float = 1.0, grad: bool = False) -> Tensor:
    x = torch.empty(shape, dtype=dtype, device=_device)
    if _is_read(x):
        for part in x.view(-1).split(1 << 26):
            part.copy_(torch.randn(part.shape, device=_device, generator=_generator) * scale)
    return x.requires_grad_(grad)


def rand(
    *shape: int, low: float = 0.0, high: float = 1.0, dtype: Any = F32, grad: bool = False
) -> Tensor:
    x = torch.empty(shape, dtype=dtype, device=_device)
    return (x.uniform_(low, high, generator=_generator) if _is_read(x) else x).requires_grad_(grad)


def random_bits(*shape: int, dtype: Any) -> Tensor:
    x = torch.empty(shape, dtype=dtype, device=_device)
    if _is_read(x):
        x.view(torch.uint8).random_(generator=_generator)
    return x


def zeros(*shape: int, dtype: Any = BF16) -> Tensor:
    x = torch.empty(shape, dtype=dtype, device=_device)
    return x.zero_() if _is_read(x) else x


def ones(*shape: int) -> Tensor:
    return torch.ones(shape, device=_device)


def ints(values: Any, dtype: Any = torch.int32) -> Tensor:
    return torch.as_tensor(values).to(_device, dtype)


def starts(lengths: list[int]) -> Tensor:
    """Where each sequence starts when they are packed, and where the last ends."""
    return ints([0, *lengths]).cumsum(0, dtype=torch.int32)


def ragged(count: int, mean: int) -> list[int]:
    """Lengths from a half to one and a half of `mean`."""
    return list(torch.randint(mean // 2, mean * 3 // 2, (count,)).tolist())


def size(*tensors: Tensor) -> int:
    return sum(x.nbytes for x in tensors)
