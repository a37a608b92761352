"""vLLM's kernels, through its own wrappers and with the configurations that it ships for the H100."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.field.case import (
    Call,
    Work,
    attend_once,
    attend_packed,
    case,
)
from benchmarks.field.sources import load
from benchmarks.inputs import (
    BF16,
    F32,
    FP8,
    ints,
    ones,
    ragged,
    rand,
    randn,
    random_bits,
    size,
    starts,
    zeros,
)

ATTENTION, LAYERS = "vllm.v1.attention.ops", "vllm.model_executor.layers"


@case("unified_prefill", queries=[2048] * 4, keys=[2048] * 4)
@case(
    "unified_prefill_window_sinks", queries=[2048] * 4, keys=[4096] * 4, heads=64, d=64, window=128
)
@case("unified_decode", queries=[1] * 128, keys=2048)
@case("unified_decode_fp8_cache", queries=[1] * 128, keys=2048, cache=FP8)
@case("unified_decode_long", queries=[1] * 8, keys=16384)
def unified(
    queries: list[int],
    keys: list[int] | int,
    heads: int = 32,
    d: int = 128,
    window: int = 0,
    cache: Any = BF16,
) -> Work:
    """Llama 3 8B, or with a window gpt-oss, over shuffled pages of 16 tokens."""
    module = load(f"{ATTENTION}.triton_unified_attention")
    batch, groups, segments = len(queries), 8, 16
    keys = ragged(batch, keys) if isinstance(keys, int) else keys
    pages = -(-max(keys) // 32) * 2  # The kernel reads the table for whole tiles.
    q, out = randn(sum(queries), heads, d), zeros(sum(queries), heads, d)
    k, v = randn(batch * pages, 2, 16, groups, d, dtype=cache).unbind(1)
    table = ints(torch.randperm(batch * pages).view(batch, pages))
    one = ones(1).expand(batch, groups)
    offsets, lengths, few = starts(queries), ints(keys), 128 // groups
    more = dict(
        seq_threshold_3D=few,
        num_par_softmax_segments=segments,
        softmax_segm_output=zeros(few, heads, segments, d, dtype=F32),
        softmax_segm_max=zeros(few, heads, segments, dtype=F32),
        softmax_segm_expsum=zeros(few, heads, segments, dtype=F32),
        sinks=randn(heads) if window else None,
        kv_quant_mode=module.KVQuantMode(int(cache == FP8)),
    )

    def run() -> Any:
        module.unified_attention(
            q, k, v, out, offsets, max(queries), lengths, max(keys), d**-0.5, True,
            (window - 1, 0 if window else -1), table, 0, None, one, one, **more,
        )  # fmt: skip
        return out

    if max(queries) == 1:

        def one_sequence(i: int) -> Tensor:
            own_k, own_v = (
                x.view(torch.uint8)[table[i]].view(cache).flatten(0, 1)[: keys[i]] for x in (k, v)
            )
            return attend_once(q[i], own_k, own_v, d**-0.5)

        least = 2 * sum(keys) * groups * d * k.element_size()
        return Work(
            run, None, least, expected=lambda: torch.stack([*map(one_sequence, range(batch))])
        )
    if window:
        return Work(run, least_bytes=size(q, out))
    dense_k, dense_v = (x[table.flatten()].flatten(0, 1) for x in (k, v))

    def vendor() -> Tensor:
        return attend_packed(q, dense_k, dense_v, batch, causal=True)

    flops = 2 * batch * heads * queries[0] ** 2 * d
    return Work(run, vendor, flops=flops, expected=lambda: vendor().flatten(0, 1))


@case("vision_attention")
def vision_attention(batch: int = 8, length: int = 2048, heads: int = 16, d: int = 80) -> Work:
    """The encoder of Qwen2.5-VL."""
    module = load(f"{ATTENTION}.triton_prefill_attention")
    q, k, v, out = (randn(batch * length, heads, d) for _ in range(4))
    offsets, lengths = starts([length] * batch), ints([length] * batch)

    def run() -> Any:
        module.context_attention_fwd(q, k, v, out, offsets, lengths, length, is_causal=False)
        return out

    def vendor() -> Tensor:
        return attend_packed(q, k, v, batch, causal=False)

    flops = 4 * batch * heads * length**2 * d
    return Work(run, vendor, flops=flops, expected=lambda: vendor().flatten(0, 1))


@case("mla_decode")
def mla_decode(batch: int = 64, heads: int = 16, splits: int = 4, length: int = 4096) -> Work:
    """DeepSeek-V3 on one of eight GPUs."""
    module = load(f"{ATTENTION}.triton_decode_attention")
    keys = ragged(batch, length)
    pages = -(-max(keys) // 16)
    q, cache = randn(batch, heads, 576), randn(batch * pages, 16, 1, 576)
    table, lengths = ints(torch.randperm(batch * pages).view(batch, pages)), ints(keys)
    out, lse, one = zeros(batch, heads, 512), zeros(batch, heads), ones()
    parts = zeros(batch, heads, splits, 513, dtype=F32)

    def run() -> Any:
        module.decode_attention_fwd(
            q, cache, cache[..., :512], out, lse, table, lengths, parts, splits, 192**-0.5, 16,
            k_scale=one, v_scale=one, is_mla=True,
        )  # fmt: skip
        return out, lse

    def expected() -> Tensor:
        own = (cache[row].flatten(0, 1)[:n] for row, n in zip(table, keys, strict=True))
        return torch.stack(
            [attend_once(x, k, k[..., :512], 192**-0.5) for x, k in zip(q, own, strict=True)]
        )

    return Work(run, least_bytes=sum(keys) * 576 * 2, expected=expected)


def sort_by_expert(choices: Tensor, experts: int, block: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each expert's tokens padded to whole blocks, each block's expert, and the padded count."""
    flat = choices.flatten()
    room = flat.numel() + experts * (block - 1)
    tokens, owners = torch.full((room,), flat.numel()), torch.full((-(-room // block),), -1)
    end = 0
    for expert in range(experts):
        mine = (flat == expert).nonzero().flatten()
        blocks = -(-len(mine) // block)
        tokens[end : end + len(mine)] = mine
        owners[end // block : end // block + blocks] = expert
        end += blocks * block
    return ints(tokens), ints(owners), ints([end])


MIXTRAL = dict(experts=8, top=2, hidden=4096, inner=7168)  # On one of two GPUs.
QWEN = dict(experts=128, top=8, hidden=4096, inner=384)  # Qwen3-235B, on one of four.
DEEPSEEK = dict(experts=256, top=8, hidden=7168, inner=256)  # On one of eight.
QWEN_NEXT = dict(experts=512, top=10, hidden=2048, inner=256)  # On one of two.


@case("moe_bf16_mixtral_4096", tokens=4096, **MIXTRAL)
@case("moe_bf16_qwen_64", tokens=64, **QWEN)
@case("moe_bf16_qwen_4096", tokens=4096, **QWEN)
@case("moe_fp8_mixtral_4096", tokens=4096, kind="fp8", **MIXTRAL)
@case("moe_blockfp8_deepseek_64", tokens=64, kind="block", **DEEPSEEK)
@case("moe_blockfp8_deepseek_4096", tokens=4096, kind="block", **DEEPSEEK)
@case("moe_blockfp8_qwennext_4096", tokens=4096, kind="block", **QWEN_NEXT)
@case("moe_int4_qwen_512", tokens=512, kind="int4", **QWEN)
def moe(tokens: int, experts: int, top: int, hidden: int, inner: int, kind: str = "bf16") -> Work:
    """The up and the down projection, without the activation between them."""
    import triton.language as tl

    module = load(f"{LAYERS}.fused_moe.fused_moe")
    dtype = FP8 if kind in ("fp8", "block") else BF16
    blocks = {"block": [128, 128], "int4": [0, 128]}.get(kind)
    label = "int4_w4a16" if kind == "int4" else "fp8_w8a8" if dtype == FP8 else None
    pack = 2 if kind == "int4" else 1
    config = module.try_get_optimal_moe_config(
        (experts, 2 * inner, hidden // pack),
        (experts, hidden, inner // pack),
        top,
        label,
        tokens,
        blocks,
    )
    choices = torch.rand(tokens, experts).topk(top).indices
    routing, gates = sort_by_expert(choices, experts, config["BLOCK_SIZE_M"]), rand(tokens, top)
    counts = choices.flatten().bincount(minlength=experts)
    ends, unit = ints(counts.cumsum(0)), ones(1)

    def plainly(x: Tensor, get_weights: Callable[[int], Tensor], is_down: bool) -> Tensor:
        order = ints(choices.flatten().argsort(), torch.int64)
        parts = x[order if is_down else order // top].split(counts.tolist())
        out = torch.cat([part @ get_weights(e).T for e, part in enumerate(parts)])[order.argsort()]
        return out * gates.view(-1, 1) if is_down else out

    def projection(
        rows: int, n: int, k: int, is_down: bool
    ) -> tuple[Call, Any, Tensor, Tensor, Call]:
        a, out = randn(rows, k, dtype=dtype), zeros(tokens, top, n)
        common = (gates, *routing, is_down, 1 if is_down else top, config, tl.bfloat16)
        if kind == "int4":
            w = random_bits(experts, n, k // 2, dtype=torch.uint8)
            scales = rand(experts, n, k // 128, high=0.01, dtype=BF16)
            invoke = module.invoke_fused_moe_wna16_triton_kernel

            def launch() -> None:
                invoke(a, w, out, scales, None, *common, False, True, blocks)

            def unpack(e: int) -> Tensor:
                nibbles = torch.stack((w[e] & 15, w[e] >> 4), -1).flatten(1)
                return (nibbles.float() - 8) * scales[e].repeat_interleave(128, 1)

            return launch, None, w, out, lambda: plainly(a.float(), unpack, is_down)
        w = randn(experts, n, k, dtype=dtype)
        scales = None, None
        if kind == "block":
            scales = rand(rows, k // 128), rand(experts, n // 128, k // 128)
        elif kind == "fp8":
            scales = unit, rand(experts)
        sorted_a = randn(tokens * top, k, dtype=dtype)
        units = ones(tokens * top), ones(experts, n)

        def vendor() -> Tensor:
            if dtype == BF16:
                return torch._grouped_mm(sorted_a, w.mT, ends)
            return torch._scaled_grouped_mm(sorted_a, w.mT, *units, ends, out_dtype=BF16)

        invoke, flags = module.invoke_fused_moe_triton_kernel, (dtype == FP8, *[False] * 4, blocks)

        def expected() -> Tensor:
            if kind != "block":
                return plainly(
                    a.float(),
                    lambda e: w[e].float() * (scales[1][e] if kind == "fp8" else 1),
                    is_down,
                )
            x = a.float() * scales[0].repeat_interleave(128, 1)
            return plainly(
                x, lambda e: w[e].float() * scales[1][e].kron(unit.repeat(128, 128)), is_down
            )

        return lambda: invoke(a, w, out, *scales, *common, *flags), vendor, w, out, expected

    both = (
        projection(tokens, 2 * inner, hidden, False),
        projection(tokens * top, hidden, inner, True),
    )
    launches, vendors, weights, outs, expected = zip(*both, strict=True)
    return Work(
        lambda: [launch() for launch in launches] and outs,
        (lambda: [vendor() for vendor in vendors]) if tokens > 512 else None,
        size(*weights) * int(counts.count_nonzero()) // experts + size(*outs),
        6 * tokens * top * hidden * inner,
        lambda: [compute() for compute in expected],
    )


@case("blockfp8_matmul_4096", m=4096, n=4096, k=7168)
@case("blockfp8_matmul_64", m=64, n=7168, k=16384)
def block_matmul(m: int, n: int, k: int) -> Work:
    module = load(f"{LAYERS}.quantization.utils.fp8_utils")
    a, b, one = randn(m, k, dtype=FP8), randn(n, k, dtype=FP8), ones()
    sa, sb = rand(m, k // 128), rand(n // 128, k // 128)

    def expected() -> Tensor:
        wide = sb.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return (a.float() * sa.repeat_interleave(128, 1)) @ (b.float() * wide).T

    return Work(
        lambda: module.w8a8_triton_block_scaled_mm(a, b, sa, sb, [128, 128], BF16),
        lambda: torch._scaled_mm(a, b.T, one, one, out_dtype=BF16),
        size(a, b),
        2 * m * n * k,
        expected,
    )


@case("group_quant_fp8")
def group_quant(tokens: int = 8192) -> Work:
    module = load(f"{LAYERS}.quantization.utils.fp8_utils")
    x = randn(tokens, 7168 + 128)[:, :7168]  # Whole rows would go to a CUDA kernel.
    return Work(
        lambda: module.per_token_group_quant_fp8(x, 128, use_ue8m0=False), None, x.numel() * 3
    )


@case("awq_matmul_16")
def awq(m: int = 16, n: int = 14336, k: int = 4096) -> Work:
    module = load(f"{LAYERS}.quantization.awq_triton")
    x, scales = randn(m, k, dtype=torch.float16), rand(k // 128, n, high=0.01, dtype=torch.float16)
    w, points = (random_bits(rows, n // 8, dtype=torch.int32) for rows in (k, k // 128))
    return Work(lambda: module.awq_gemm_triton(x, w, scales, points, 8), None, size(w, scales))


@case("batch_invariant_matmul")
def invariant_matmul(m: int = 4096, n: int = 6144, k: int = 4096) -> Work:
    module = load(f"{LAYERS}.batch_invariant")
    a, b = randn(m, k), randn(n, k).T
    return Work(
        lambda: module.matmul_persistent(a, b), lambda: a @ b, 0, 2 * m * n * k, lambda: a @ b
    )


@case("lora_shrink", expands=False)
@case("lora_expand", expands=True)
def lora(
    expands: bool, tokens: int = 4096, hidden: int = 4096, rank: int = 32, adapters: int = 8
) -> Work:
    """For a merged projection to queries, keys and values."""
    owner = torch.randint(adapters, (tokens // 128,)).repeat_interleave(128)
    ids, counts = owner.unique(return_counts=True)
    routing = (
        *map(ints, (owner, owner.argsort(stable=True), counts)),
        starts(counts.tolist()),
        ints(ids),
        torch.tensor([False]),
        torch.tensor([len(ids)]),
    )
    middle = randn(3, tokens, rank, dtype=F32)
    if expands:
        module = load("vllm.lora.ops.triton_ops.lora_expand_op")
        weights, base = (
            [randn(adapters, 1, n, rank) for n in (4096, 1024, 1024)],
            randn(tokens, 6144),
        )

        def run() -> Any:
            out = base.clone()
            module._lora_expand(middle, weights, out, *routing, add_inputs=True)
            return out

        return Work(run, least_bytes=2 * size(base))
    module = load("vllm.lora.ops.triton_ops.lora_shrink_op")
    weights, x = [randn(adapters, 1, rank, hidden) for _ in range(3)], randn(tokens, hidden)
    return Work(
        lambda: module._lora_shrink(x, weights, middle, *routing, 0.5) or middle,
        None,
        size(x, *weights),
    )


@case("mrope")
def mrope(tokens: int = 8192) -> Work:
    module = load(f"{LAYERS}.rotary_embedding.mrope")
    q, k = randn(tokens, 28 * 128), randn(tokens, 4 * 128)
    cos, sin = randn(3, tokens, 64), randn(3, tokens, 64)
    return Work(
        lambda: module.triton_mrope(q.clone(), k.clone(), cos, sin, [16, 24, 24], 128, 128, False),
        least_bytes=2 * size(q, k),
    )


@case("merge_attention_states")
def merge_states(tokens: int = 8192, heads: int = 32) -> Work:
    module = load(f"{ATTENTION}.triton_merge_attn_states")
    out, a, b = (randn(tokens, heads, 128) for _ in range(3))
    la, lb = (randn(heads, tokens, dtype=F32) for _ in range(2))
    return Work(lambda: module.merge_attn_states(out, a, la, b, lb) or out, None, size(out, a, b))


@case("top_k_top_p", cost=20)
def top_k_top_p(batch: int = 128) -> Work:
    module = load("vllm.v1.sample.ops.topk_topp_triton")
    logits = randn(batch, 151936, dtype=F32, scale=3)
    k, p = ints([50] * batch), rand(batch, low=0.8, high=0.95)
    return Work(
        lambda: module.apply_top_k_top_p_triton(logits.clone(), k, p), None, 2 * size(logits)
    )


@case("gumbel_sample")
def gumbel(batch: int = 256) -> Work:
    module = load("vllm.v1.worker.gpu.sample.gumbel")
    logits, heat = randn(batch, 151936, dtype=F32, scale=3), rand(batch, low=0.5)
    rows, seeds = ints(range(batch)), ints(range(batch), torch.int64)
    return Work(
        lambda: module.gumbel_sample(logits, rows, heat, seeds, seeds, True), None, size(logits)
    )


@case("gated_delta_prefill", cost=30)
def gated_delta(batch: int = 8, length: int = 1024, heads: int = 16) -> Work:
    """Qwen3-Next. vLLM's copy of flash-linear-attention has block pointers."""
    module = load(f"{LAYERS}.fla.ops.chunk")
    lengths = ragged(batch, length)
    n, offsets = sum(lengths), starts(lengths)
    q, k, v = randn(1, n, heads, 128), randn(1, n, heads, 128), randn(1, n, 2 * heads, 128)
    g, beta = rand(1, n, 2 * heads, low=-0.1, high=0), rand(1, n, 2 * heads, dtype=BF16)
    state = randn(batch, 2 * heads, 128, 128, dtype=F32)
    return Work(
        lambda: module.chunk_gated_delta_rule(
            q, k, v, g, beta, None, state, True, offsets, use_qk_l2norm_in_kernel=True
        ),
        least_bytes=size(q, k, v, v, state, state),
    )
