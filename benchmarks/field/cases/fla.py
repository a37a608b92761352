"""flash-linear-attention, at the size of a model of 1.3 billion parameters."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.field.case import (
    Call,
    Work,
    case,
    with_backward,
)
from benchmarks.field.sources import load
from benchmarks.inputs import (
    BF16,
    rand,
    randn,
    size,
)

D = 128
# Sequences, their length, and heads.
Sizes = tuple[int, int, int]
SIZES = 4, 4096, 16


def make_qkv(*shape: int) -> list[Tensor]:
    return [randn(*shape, grad=True) for _ in range(3)]


def decay(*shape: int, dtype: Any = torch.float32) -> Tensor:
    return rand(*shape, low=-0.1, high=0, dtype=dtype, grad=True)


def training(forward: Call, *inputs: Tensor) -> Work:
    return Work(
        with_backward(lambda: forward()[0], *inputs), None, 3 * size(*inputs) + 2 * size(inputs[2])
    )


@case("gated_delta_forward", cost=30, trains=False)
@case("gated_delta_train", cost=90, trains=True)
def gated_delta(trains: bool, sizes: Sizes = SIZES) -> Work:
    op = load("fla.ops.gated_delta_rule").chunk_gated_delta_rule
    inputs = *make_qkv(*sizes, D), decay(*sizes), rand(*sizes, dtype=BF16, grad=True)

    def forward() -> Any:
        return op(*inputs, use_qk_l2norm_in_kernel=True)

    if trains:
        return training(forward, *inputs)
    return Work(torch.no_grad()(lambda: forward()[0]), least_bytes=4 * size(inputs[0]))


@case("kda_train", cost=100)
def kda(sizes: Sizes = SIZES) -> Work:
    op = load("fla.ops.kda").chunk_kda
    inputs = *make_qkv(*sizes, D), decay(*sizes, D), rand(*sizes, dtype=BF16, grad=True)
    return training(lambda: op(*inputs, use_qk_l2norm_in_kernel=True), *inputs)


@case("gla_train", cost=80)
def gla(sizes: Sizes = SIZES) -> Work:
    op = load("fla.ops.gla").chunk_gla
    inputs = *make_qkv(*sizes, D), decay(*sizes, D, dtype=BF16)
    return training(lambda: op(*inputs), *inputs)


@case("retention_train", cost=50)
def retention(sizes: Sizes = (4, 4096, 8)) -> Work:
    op = load("fla.ops.retention").chunk_retention
    inputs = make_qkv(*sizes, 256)
    return training(lambda: op(*inputs), *inputs)


@case("rwkv7_train", cost=90)
def rwkv7(sizes: Sizes = (4, 4096, 32)) -> Work:
    op = load("fla.ops.rwkv7").chunk_rwkv7
    shape = *sizes, 64
    r, k, v = make_qkv(*shape)
    w, unit = (
        rand(*shape, low=-0.6, high=0, dtype=BF16, grad=True),
        F.normalize(randn(*shape), dim=-1),
    )
    a, b = (-unit).requires_grad_(), (unit * rand(*shape, dtype=BF16)).requires_grad_()
    return training(lambda: op(r, w, k, v, a, b), r, w, k, v, a, b)


@case("gated_delta_decode")
def gated_delta_decode(batch: int = 128) -> Work:
    op = load("fla.ops.gated_delta_rule").fused_recurrent_gated_delta_rule
    q, k, v = randn(batch, 1, 16, D), randn(batch, 1, 16, D), randn(batch, 1, 32, D)
    g, beta = rand(batch, 1, 32, low=-0.1, high=0), rand(batch, 1, 32, dtype=BF16)
    state = randn(batch, 32, D, D, dtype=torch.float32)
    more = dict(initial_state=state, output_final_state=True, use_qk_l2norm_in_kernel=True)
    return Work(lambda: op(q, k, v, g=g, beta=beta, **more), least_bytes=2 * size(state))


@case("norm_gate_train", cost=20)
def norm_gate(sizes: Sizes = SIZES) -> Work:
    op = load("fla.modules.norm.fused_norm_gate").rms_norm_gated
    x, gate, _ = make_qkv(*sizes, D)
    weight = randn(D, grad=True)
    return Work(
        with_backward(lambda: op(x, gate, weight, None), x, gate, weight), None, 8 * size(x)
    )


@case("short_conv_train", cost=20)
def short_conv(sizes: Sizes = SIZES) -> Work:
    op = load("fla.modules.causal_conv1d.ops").causal_conv1d
    batch, length, heads = sizes
    x, weight = randn(batch, length, heads * D, grad=True), randn(heads * D, 4, grad=True)
    return Work(
        with_backward(lambda: op(x, weight, activation="silu")[0], x, weight), None, 5 * size(x)
    )
