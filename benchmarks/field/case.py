"""What a case of the field is, and the references that several cases share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.inputs import randn

Call = Callable[[], Any]


class Work(NamedTuple):
    run: Call  # Returns a tensor or several, with the same values each time.
    vendor: Call | None = None  # About the same work by cuBLAS or cuDNN. It is only timed.
    least_bytes: int = 0  # What any implementation must read and write.
    flops: float = 0
    expected: Call | None = None  # The first outputs of `run`, by plain torch.


class Case(NamedTuple):
    make: Callable[[], Work]
    cost: int  # A guess at the time to compile, so that the dearest cases can start first.


CASES: dict[str, Case] = {}
_Maker = Callable[..., Work]


def case(name: str, cost: int = 1, **parameters: Any) -> Callable[[_Maker], _Maker]:
    def register(make: _Maker) -> _Maker:
        library = make.__module__.rpartition(".")[2]
        CASES[f"{library}.{name}"] = Case(functools.partial(make, **parameters), cost)
        return make

    return register


def with_backward(forward: Call, *inputs: Tensor) -> Call:
    """A function that gives the result of `forward`, and the gradients of `inputs`."""
    seeds: list[Tensor] = []

    def run() -> tuple[Tensor, ...]:
        out = forward()
        if not seeds:
            torch.manual_seed(1)
            seeds.append(randn(*out.shape, dtype=out.dtype))
        return out.detach(), *torch.autograd.grad(out, inputs, seeds[0])

    return run


def cudnn_attention(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """On (batch, heads, length, features)."""
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        grouped = q.shape[1] != k.shape[1]
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped)


def attend_packed(q: Tensor, k: Tensor, v: Tensor, batch: int, causal: bool) -> Tensor:
    """From (tokens, heads, features) to (batch, length, heads, features), by cuDNN."""
    q, k, v = (x.unflatten(0, (batch, -1)).transpose(1, 2) for x in (q, k, v))
    return cudnn_attention(q, k, v, causal).transpose(1, 2)


def attend_once(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """One query of (heads, features) on (tokens, groups, features), in float32."""
    scores = q.float().unflatten(0, (k.shape[1], -1)) @ k.float().permute(1, 2, 0)
    return ((scores * scale).softmax(-1) @ v.float().transpose(0, 1)).flatten(0, 1)
