"""The operators that operators.py runs, each with its meaning in plain torch."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple
from unittest import mock

import torch
import torch.nn.functional as F


class Case(NamedTuple):
    operator: Callable
    reference: Callable | None  # Gets the inputs as float32. Without one, Triton's results serve.
    inputs: list
    tolerance: float = 2e-2  # Of each result's norm.


CASES = {}
EPS = 1e-6
os.environ.setdefault("LIGER_FUSED_MOE_AUTOTUNE", "0")  # Or it compiles hundreds of kernels.


def case(name):
    return lambda make: CASES.setdefault(name, make)


def liger(name):
    return getattr(import_module("liger_kernel.transformers.functional"), f"liger_{name}")


def liger_op(module, name):
    """One that Liger's functional interface lacks."""
    found = getattr(import_module(f"liger_kernel.ops.{module}"), name)
    return getattr(found, "apply", found)


def normal(*shape, dtype=torch.bfloat16, scale=1.0, grad=True):
    return (torch.randn(shape) * scale).to(dtype).requires_grad_(grad)


def rms(x):
    return x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt()


def gate(a, b):
    return F.silu(a) * b


def sparsemax(x):
    ordered = x.sort(-1, descending=True).values
    thresholds = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return (x - thresholds.amax(-1, keepdim=True)).relu()


def jsd(log_q, log_p):
    log_m = torch.logaddexp(log_q, log_p) - torch.tensor(2.0).log()
    return sum((x.exp() * (x - log_m)).sum() for x in (log_p, log_q)) / 2 / len(log_q)


# For each of Liger's operators on rows: its inputs (as in `row_operator`), its other
# arguments, and its meaning.
ROW_OPERATORS = {
    "rms_norm": ("mv", [EPS], lambda x, w: rms(x) * w),
    "fused_add_rms_norm": ("mmv", [EPS], lambda x, r, w: (rms(x + r) * w, x + r)),
    "layer_norm": ("mvv", [EPS], lambda x, w, b: F.layer_norm(x, w.shape, w, b, EPS)),
    "modulated_rms_norm": ("mvvv", [], lambda x, w, a, b: rms(x) * w * (1 + a) + b),
    "swiglu": ("mm", [], gate),
    "geglu": ("mm", [], lambda a, b: F.gelu(a, approximate="tanh") * b),
    "relu_squared": ("m", [], lambda x: x.relu().square()),
    "softmax": ("m", [], lambda x: x.softmax(-1)),
    "dyt": ("msvv", [], lambda x, a, g, b: (a * x).tanh() * g + b),
    "sparsemax": ("f", [], sparsemax),
    "poly_norm": (
        "mt0",
        [EPS],
        lambda x, w, b: sum(w[i] * rms(x ** (3 - i)) for i in range(3)) + b,
    ),
}


def row_operator(name, large):
    kinds, arguments, reference = ROW_OPERATORS[name]
    rows, width = (4096, 4096) if large else (6, 200)
    shapes = {"m": (rows, width), "f": (rows, width), "v": (width,), "s": (1,), "t": (3,), "0": ()}
    inputs = [
        normal(*shapes[k], dtype=torch.bfloat16 if k in "mv" else torch.float32) for k in kinds
    ]
    return Case(lambda *x: liger(name)(*x, *arguments), reference, inputs)


CASES |= {f"liger.{name}": partial(row_operator, name) for name in ROW_OPERATORS}


@case("liger.group_norm")
def group_norm(large):
    batch, channels, width = (64, 128, 1024) if large else (2, 8, 50)
    inputs = [
        normal(*shape, dtype=torch.float32)
        for shape in ((batch, channels, width), (channels,), (channels,))
    ]
    return Case(
        lambda x, w, b: liger("group_norm")(x, w, b, channels, 4, EPS),
        lambda x, w, b: F.group_norm(x, 4, w, b, EPS),
        inputs,
    )


@case("liger.swiglu_gate_up")
def swiglu_gate_up(large):
    return Case(
        liger_op("swiglu", "LigerFusedGateUpSiLUMulFunction"),
        lambda y: gate(*y.chunk(2, -1)),
        [normal(4096, 8192) if large else normal(6, 200)],
    )


@case("liger.softmax_wide")
def softmax_wide(large):
    return Case(liger("softmax"), lambda x: x.softmax(-1), [normal(512 if large else 1, 70000)])


@case("liger.rms_norm_narrow")
def rms_norm_narrow(large):
    """Many short rows take other kernels."""
    inputs = [
        normal(1 << 18 if large else 1 << 15, 128 if large else 8),
        normal(128 if large else 8),
    ]
    return Case(lambda *x: liger("rms_norm")(*x, EPS), lambda x, w: rms(x) * w, inputs)


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def rope(kind, large):
    length, heads, dim = (4096, 32, 128) if large else (5, 4, 32)
    angles = torch.randn(1, length, dim // 2).repeat(1, 1, 2)
    cos, sin = angles.cos(), angles.sin()
    q, k = normal(1, heads, length, dim), normal(1, heads // 4, length, dim)
    operator = {
        "rope": lambda q, k: liger("rope")(q, k, cos, sin),
        "rope_strided": lambda q, k: [
            x.movedim(0, 2)
            for x in liger_op("rope", "LigerStridedRopeFunction")(
                q.movedim(2, 0), k.movedim(2, 0), cos[0], sin[0]
            )
        ],
        "qwen2vl_mrope": lambda q, k: liger("qwen2vl_mrope")(
            q, k, cos.repeat(3, 1, 1, 1), sin.repeat(3, 1, 1, 1), [dim // 8, dim // 8, dim // 4]
        ),
    }[kind]
    return Case(operator, lambda *both: [rotate(x, cos, sin) for x in both], [q, k])


CASES |= {
    f"liger.{kind}": partial(rope, kind) for kind in ("rope", "rope_strided", "qwen2vl_mrope")
}


@case("liger.llama4_rope")
def llama4_rope(large):
    length, heads, dim = (4096, 32, 128) if large else (5, 4, 32)
    turns = torch.exp(1j * torch.randn(length, dim // 2))

    def turn(x):
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * turns[:, None]).flatten(-2)

    return Case(
        lambda q, k: liger_op("llama4_rope", "LigerLlama4RopeFunction")(q, k, turns),
        lambda q, k: (turn(q), turn(k)),
        [normal(1, length, heads, dim), normal(1, length, heads // 4, dim)],
    )


def labels(rows, classes):
    return torch.randint(classes, (rows,)).index_fill(0, torch.tensor([1]), -100)


@case("liger.cross_entropy")
def cross_entropy(large):
    rows, classes = (2048, 128256) if large else (5, 1003)
    return Case(
        lambda x, y: liger("cross_entropy")(x, y, label_smoothing=0.1, softcap=30.0),
        lambda x, y: F.cross_entropy((x / 30).tanh() * 30, y, label_smoothing=0.1),
        [normal(rows, classes), labels(rows, classes)],
    )


@case("liger.cross_entropy_by_row")
def cross_entropy_by_row(large):
    shape = (2048, 32000) if large else (5, 1003)
    return Case(
        partial(liger("cross_entropy"), reduction="none", in_place=True),
        partial(F.cross_entropy, reduction="none"),
        [normal(*shape), labels(*shape)],
    )


@case("liger.vocab_parallel_cross_entropy")
def vocab_parallel_cross_entropy(large):
    rows, classes = (2048, 32000) if large else (5, 1003)
    module = import_module("liger_kernel.transformers.vocab_parallel_cross_entropy")
    loss = module.LigerVocabParallelCrossEntropy()
    return Case(
        lambda x, y: loss(x[:, None], y[:, None])[:, 0],
        partial(F.cross_entropy, reduction="none"),
        [normal(rows, classes), labels(rows, classes)],
    )


@case("liger.fused_ce_tvd")
def fused_ce_tvd(large):
    shape = (2048, 32000) if large else (5, 1003)

    def reference(x, teacher, y):
        distances = (x.softmax(-1) - teacher.softmax(-1)).abs().sum(-1) / 2
        return F.cross_entropy(x, y, reduction="none"), distances * (y >= 0)

    inputs = [normal(*shape), normal(*shape, grad=False), labels(*shape)]
    return Case(liger_op("fused_ce_tvd", "LigerFusedCETVDFunction"), reference, inputs)


def head(large, grad=True):
    """A model's last activations and weights."""
    rows, width, classes = (4096, 2048, 32000) if large else (24, 64, 300)
    weights = normal(classes, width, scale=2 * width**-0.5, grad=grad)
    return normal(rows, width, grad=grad), weights


def linear_cross_entropy(operator, large):
    x, w = head(large)
    inputs = [x, w, labels(len(x), len(w))]
    return Case(operator, lambda x, w, y: F.cross_entropy(x @ w.T, y), inputs, 3e-2)


@case("liger.fused_linear_cross_entropy")
def fused_linear_cross_entropy(large):
    return linear_cross_entropy(liger("fused_linear_cross_entropy"), large)


@case("cce.linear_cross_entropy")
def cut_cross_entropy(large):
    return linear_cross_entropy(import_module("cut_cross_entropy").linear_cross_entropy, large)


@case("cce.softcap_shift")
def cut_cross_entropy_options(large):
    x, w = head(large)
    operator = import_module("cut_cross_entropy").linear_cross_entropy
    return Case(
        lambda x, w, y: operator(x[None], w, y[None], softcap=30.0, shift=True, reduction="sum"),
        lambda x, w, y: F.cross_entropy((x[:-1] @ w.T / 30).tanh() * 30, y[1:], reduction="sum"),
        [x, w, labels(len(x), len(w))],
        3e-2,
    )


@case("liger.fused_linear_jsd")
def fused_linear_jsd(large):
    return Case(
        liger("fused_linear_jsd"),
        lambda x, w, y, v: jsd((x @ w.T).log_softmax(-1), (y @ v.T).log_softmax(-1)),
        [*head(large), *head(large, grad=False)],
        3e-2,
    )


@case("liger.fused_linear_kl_div")
def fused_linear_kl_div(large):
    x, w = head(large)
    return Case(
        liger("fused_linear_kl_div"),
        lambda x, w, p: F.kl_div((x @ w.T).log_softmax(-1), p, reduction="batchmean"),
        [x, w, torch.randn(len(x), len(w)).softmax(-1)],
        3e-2,
    )


@case("liger.fused_linear_score_centering")
def score_centering(large):
    x, w = head(large)
    sampler = (x @ w.T).detach().float().mul(0.9).log_softmax(-1)[None]
    top = sampler.topk(8)
    ids = torch.randint(len(w), (1, len(x)))
    rest = ids, ids >= 0, torch.randn(ids.shape), sampler.gather(2, ids[..., None])[..., 0]

    def operator(x, w):
        loss = liger("fused_linear_score_centering")(x[None], w, *rest, top.indices, top.values)
        return loss if torch.is_tensor(loss) else loss[0]

    return Case(operator, None, [x, w])


def grpo(level, large):
    batch, length, classes = (4, 512, 32000) if large else (2, 3, 500)
    ids, advantages = torch.randint(classes, (batch, length)), torch.randn(batch)
    logits = normal(batch, length + 1, classes)

    def select(x):
        return (x[:, :-1] / 0.9).log_softmax(-1).gather(2, ids[..., None])[..., 0]

    if level == "select":
        operator = liger_op("grpo_loss", "fused_selective_log_softmax")
        return Case(lambda x: operator(x, ids), select, [logits.detach()])
    old, fixed = select(logits.detach().float()) + torch.randn(2, batch, length) / 50

    def reference(x):
        now = select(x)
        ratio = (now - old if level == "token" else (now - old).mean(1, keepdim=True)).exp()
        gain = torch.minimum(
            ratio * advantages[:, None], ratio.clamp(0.8, 1.4) * advantages[:, None]
        )
        return (0.04 * ((fixed - now).exp() - (fixed - now) - 1) - gain).mean()

    loss = import_module("liger_kernel.transformers.grpo_loss").triton_grpo_loss
    options = {"loss_type": "grpo", "importance_sampling_level": level, "reduce": True}
    return Case(lambda x: loss(x, old, fixed, ids, advantages, **options)[0], reference, [logits])


CASES |= {f"liger.grpo_{level}": partial(grpo, level) for level in ("token", "sequence", "select")}


def divergence(name, large):
    shape = (1024, 32000) if large else (4, 500)
    log_q, log_p = torch.randn(2, *shape).log_softmax(-1)
    q, p, keywords, reference = {
        "kl_div": (
            log_q,
            log_p.exp(),
            {"reduction": "batchmean"},
            partial(F.kl_div, reduction="batchmean"),
        ),
        "jsd": (log_q, log_p, {}, jsd),
        "tvd": (
            log_q.exp(),
            log_p.exp(),
            {"reduction": "sum"},
            lambda q, p: (q - p).abs().sum() / 2,
        ),
    }[name]
    return Case(partial(liger(name), **keywords), reference, [q.clone().requires_grad_(), p], 1e-3)


CASES |= {f"liger.{name}": partial(divergence, name) for name in ("kl_div", "jsd", "tvd")}


@case("liger.neighborhood_attention")
def neighborhood_attention(large):
    shape = (4, 8, 1024, 64) if large else (1, 2, 48, 32)
    at = torch.arange(shape[2])
    return Case(
        partial(liger("fused_neighborhood_attention"), kernel_size=7),
        partial(F.scaled_dot_product_attention, attn_mask=(at[:, None] - at).abs() <= 3),
        [normal(*shape, dtype=torch.float32) for _ in range(3)],
    )


def multi_token_attention(sparse, large):
    shape = (4, 8, 512, 512) if large else (1, 2, 20, 20)
    hidden = torch.ones(shape[2:], dtype=torch.bool).triu(1)

    def reference(scores, weight):
        scores = scores.masked_fill(hidden, -1e9)
        shares = sparsemax(scores) if sparse else scores.softmax(-1)
        return F.conv2d(F.pad(shares, (1, 1, 2, 0)), weight).masked_fill(hidden, 0)

    inputs = [normal(*each, dtype=torch.float32) for each in (shape, (shape[1], shape[1], 3, 3))]
    operator = partial(liger("multi_token_attention"), padding=1, sparse=sparse)
    return Case(operator, reference, inputs)


CASES["liger.multi_token_attention"] = partial(multi_token_attention, False)
CASES["liger.multi_token_attention_sparse"] = partial(multi_token_attention, True)


@case("liger.attn_res")
def attn_res(large):
    shape = (8, 2, 512, 4096) if large else (4, 1, 3, 200)
    inputs = [normal(*shape), normal(shape[-1], scale=shape[-1] ** -0.5), normal(shape[-1])]
    return Case(
        liger("attn_res"),
        lambda v, q, w: ((rms(v) * w * q).sum(-1, keepdim=True).softmax(0) * v).sum(0),
        inputs,
    )


def hyper_connections(part, large):
    rows, width, n = (4096, 2048, 4) if large else (5, 80, 4)
    single = partial(normal, dtype=torch.float32)
    x, mixes = normal(1, rows, n, width), n * n + 2 * n

    def coefficients(x, phi, b, *alphas):
        parts = zip((rms(x.flatten(2)) @ phi).split([n, n, n * n], -1), alphas, strict=True)
        pre, post, res = (torch.cat([p * a for p, a in parts], -1) + b).split([n, n, n * n], -1)
        res = res.unflatten(-1, (n, n)).exp()
        for _ in range(20):
            res = F.normalize(F.normalize(res, 1, -1), 1, -2)
        return pre.sigmoid(), 2 * post.sigmoid(), res

    reference, inputs = {
        "coeffs": (
            coefficients,
            [
                normal(n * width, mixes, scale=(n * width) ** -0.5),
                single(mixes),
                *(single(scale=0.5) for _ in range(3)),
            ],
        ),
        "pre": (lambda x, h: (x * h[..., None]).sum(2), [single(1, rows, n)]),
        "post_res": (
            lambda x, f, post, res: res @ x + post[..., None] * f[:, :, None],
            [normal(1, rows, width), single(1, rows, n), single(1, rows, n, n)],
        ),
    }[part]
    return Case(liger(f"mhc_{part}"), reference, [x, *inputs])


CASES |= {f"liger.mhc_{p}": partial(hyper_connections, p) for p in ("coeffs", "pre", "post_res")}


def mlp(grad, large):
    rows, width, inner = (4096, 2048, 4096) if large else (40, 64, 128)
    shapes = (inner, width), (inner, width), (width, inner)
    weights = [normal(*shape, scale=shape[1] ** -0.5, grad=grad) for shape in shapes]
    return Case(
        liger_op("mlp", "LigerMLPFunction"),
        lambda x, g, u, d: gate(x @ g.T, x @ u.T) @ d.T,
        [normal(1, rows, width, grad=grad), *weights],
    )


CASES |= {"liger.mlp": partial(mlp, True), "liger.mlp_inference": partial(mlp, False)}


@case("liger.fused_moe")
def fused_moe(large):
    rows, width, inner, experts = (4096, 2048, 1024, 8) if large else (20, 64, 64, 4)
    shares, chosen = torch.randn(rows, experts).softmax(-1).topk(2)

    def reference(x, up, down, chosen, shares):
        every = gate(*(x @ up.mT).chunk(2, -1)) @ down.mT
        return (every[chosen.T, torch.arange(rows)] * shares.T[..., None]).sum(0)

    inputs = [
        normal(rows, width),
        normal(experts, 2 * inner, width, scale=width**-0.5),
        normal(experts, width, inner, scale=inner**-0.5),
        chosen.int(),
        shares.bfloat16().requires_grad_(),
    ]
    return Case(liger_op("fused_moe", "LigerFusedMoEFunction"), reference, inputs)


@case("liger.embedding")
def embedding(large):
    rows, width, classes = (8192, 2048, 32000) if large else (20, 100, 50)
    return Case(
        liger_op("experimental.embedding", "LigerEmbeddingFunction"),
        lambda table, ids: table[ids],
        [normal(classes, width, dtype=torch.float32), torch.randint(classes, (rows,))],
    )


@case("liger.mm_int8int2")
def mm_int8int2(large):
    rows, size = (2048, 4096) if large else (16, 512)
    weights = torch.randint(-1, 2, (size, size), dtype=torch.int8)
    packed = liger_op("experimental.mm_int8int2", "pack_weights")(weights.clone())
    return Case(
        lambda x: liger_op("experimental.mm_int8int2", "matmul")(x, packed),
        lambda x: x.float() @ weights.float(),
        [torch.randint(-128, 128, (rows, size), dtype=torch.int8)],
        1e-6,
    )


def sage_attention(dim, is_causal, large):
    shape = (4, 16, 4096, dim) if large else (1, 2, 256, dim)
    return Case(
        partial(import_module("sageattention").sageattn, is_causal=is_causal),
        partial(F.scaled_dot_product_attention, is_causal=is_causal),
        [normal(*shape, dtype=torch.float16, grad=False) for _ in range(3)],
        3e-2,
    )


def sage_varlen(is_causal, large):
    # The library is right only for whole blocks of 128.
    lengths, heads = ([4096, 2944, 1024], 16) if large else ([256, 128], 2)
    starts = torch.tensor([0, *lengths]).cumsum(0).int()

    def reference(*inputs):
        sequences = zip(*(x.transpose(0, 1).split(lengths, 1) for x in inputs), strict=True)
        results = [F.scaled_dot_product_attention(*x, is_causal=is_causal) for x in sequences]
        return torch.cat(results, 1).transpose(0, 1)

    attend = import_module("sageattention").sageattn_varlen
    return Case(
        lambda *x: attend(*x, starts, starts, lengths[0], lengths[0], is_causal),
        reference,
        [normal(sum(lengths), heads, 128, dtype=torch.float16, grad=False) for _ in range(3)],
        3e-2,
    )


for causal in (False, True):
    suffix = "_causal" * causal
    CASES[f"sage.varlen{suffix}"] = partial(sage_varlen, causal)
    CASES |= {
        f"sage.attention_{d}{suffix}": partial(sage_attention, d, causal) for d in (64, 96, 128)
    }


def load_gemlite(tuned=False):
    """If `tuned`, with the configurations that it ships for the GPU. Else with its default one."""
    gemlite = import_module("gemlite")
    mode = "fast" if tuned else "default"
    if gemlite.triton_kernels.config.AUTOTUNE.GEMM != mode:
        gemlite.set_autotune(mode)  # This imports its kernels anew.
    return gemlite


def gemlite_integers(bits, rows, kernel, large):
    gemlite = load_gemlite(tuned=large and bits == 4 and not kernel)
    size, group, half = 4096 if large else 256, 128, gemlite.DType.FP16
    quantised = torch.randint(1 << bits, (size, size), dtype=torch.uint8)
    scales = (torch.rand(size * size // group, 1) + 0.5).half() / size**0.5
    zeros = torch.full_like(scales, 2 ** (bits - 1))
    layer = gemlite.GemLiteLinear(bits, group, size, size, half, half)
    layer.pack(quantised, scales, zeros, None)
    weights = ((quantised.view(-1, group).float() - zeros) * scales).view(size, size)
    return Case(
        partial(layer.forward_manual, matmul_type=kernel) if kernel else layer,
        lambda x: x @ weights.T,
        [normal(rows, size, dtype=torch.float16, grad=False)],
    )


CASES["gemlite.int4_gemv"] = partial(gemlite_integers, 4, 1, "GEMV")
CASES |= {
    f"gemlite.int{bits}_rows_{rows}": partial(gemlite_integers, bits, rows, None)
    for bits, rows in ((4, 1), (4, 16), (4, 256), (2, 1), (1, 16), (8, 1), (8, 16))
}


def gemlite_packing(axis, large):
    load_gemlite()
    bitpack, size = import_module("gemlite.bitpack"), 4096 if large else 128

    def round_trip(x):
        packed, _ = getattr(bitpack, f"pack_weights_over_{axis}")(x, 4, 32, False)
        return getattr(bitpack, f"unpack_over_{axis}")(packed, 4, size, torch.uint8)

    return Case(round_trip, torch.Tensor.float, [torch.randint(16, (size, size)).byte()], 0)


CASES |= {f"gemlite.pack_{axis}": partial(gemlite_packing, axis) for axis in ("rows", "cols")}

# gemlite's recipes, with the bits of their narrowest float, or 8.
GEMLITE_FORMATS = {
    "A16W8_INT8": 8,
    "A16W8_FP8": 8,
    "A8W8_int8_dynamic": 8,
    "A8W8_fp8_dynamic": 8,
    "A8W8_fp8_dynamic:blocks": 8,
    "A8W4_HQQ_INT_dynamic": 8,
    "A16W158_INT": 8,
    "A8W158_INT_dynamic": 8,
    "A16W8_MXFP": 8,
    "A8W8_MXFP_dynamic": 8,
    "A8W8_MXFP_dynamic:groups": 8,
    "A16W4_MXFP": 4,
    "A8W4_MXFP_dynamic": 4,
    "A4W4_MXFP_dynamic": 4,
    "A16W4_NVFP": 4,
    "A4W4_NVFP_dynamic": 4,
}


def gemlite_format(name, rows, large):
    """Against torch the tolerance is that of quantising. Against Triton it is not."""
    size, half = 4096 if large else 256, torch.bfloat16
    load_gemlite()
    kind, _, scaling = name.partition(":")
    options = {"blocks": {"block_quant": True}, "groups": {"post_scale": False}}.get(scaling, {})
    recipe = getattr(import_module("gemlite.helper"), kind)
    recipe = recipe(torch.empty(0).device, dtype=half, **options)
    weights = torch.randn(size, size) / 64
    if "158" in name:
        layer = recipe.from_weights(weights.sign(), torch.tensor(1 / 64))
        weights = weights.sign() / 64
    elif "HQQ" in name:
        quantised = torch.randint(16, (size, size), dtype=torch.uint8)
        scales = torch.full((size * size // 128, 1), 1 / 64, dtype=half)
        layer = recipe.from_weights(quantised, scales, torch.full_like(scales, 8))
        weights = (quantised - 8.0) / 64
    else:
        linear = torch.nn.Linear(size, size, bias=False, dtype=half)
        linear.weight.data.copy_(weights)
        with torch.compiler.set_stance("force_eager"):
            layer = recipe.from_linear(linear)
    if rows == 1:
        layer = partial(layer.forward_manual, matmul_type="GEMV")
    if name == "A4W4_NVFP_dynamic":  # Its programs meet through relaxed atomics, which is a race.
        layer = mock.patch.dict(os.environ, TEGULA_CHECK_RACES="0")(layer.forward)
    tolerance = {8: 0.06, 4: 0.2}[GEMLITE_FORMATS[name]]
    return Case(layer, lambda x: x @ weights.T, [normal(rows, size, grad=False)], tolerance)


CASES |= {
    f"gemlite.{name}_rows_{rows}": partial(gemlite_format, name, rows)
    for name in GEMLITE_FORMATS
    for rows in (16, 256)
}
CASES["gemlite.A16W4_MXFP_gemv"] = partial(gemlite_format, "A16W4_MXFP", 1)
