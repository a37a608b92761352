"""The operators of flash-linear-attention, each against the library's own version in plain torch."""

from functools import partial
from importlib import import_module

import torch
import torch.nn.functional as F

from cases import Case, case

# By family: its inputs, its forms, and its reference. An input is `name`, or `name:kind`.
FAMILIES = {
    "attn": ("q k v", "parallel", "naive_parallel_attn"),
    "comba": ("q k v p:k beta g", "chunk", "naive_recurrent_comba"),
    "delta_rule": ("q k v beta", "chunk fused_recurrent", "delta_rule_recurrence"),
    "forgetting_attn": ("q k v g", "parallel", "naive_forgetting_attn"),
    "gated_delta_rule": ("q k v g beta", "chunk", "naive_recurrent_gated_delta_rule"),
    "gdn2": ("q k v g:gates b:shares w:shares", "chunk", "naive_recurrent_gdn2"),
    "gla": ("q k v g:gates", "chunk fused_recurrent", "naive_recurrent_gla"),
    "gsa": ("q k v s:shares g:gates", "chunk fused_recurrent", "naive_recurrent_gsa"),
    "hgrn": ("x:flat g:flat_gates", "chunk fused_recurrent", "naive_recurrent_hgrn"),
    "kda": ("q k v g:gates beta", "chunk", "naive_recurrent_kda"),
    "linear_attn": ("q k v", "chunk fused_chunk fused_recurrent", "naive_recurrent_linear_attn"),
    "parallax": ("q r:k k v", "parallel", "naive_parallax"),
    "retention": ("q k v", "chunk parallel fused_recurrent", "naive_retention"),
    "simple_gla": ("q k v g", "chunk parallel fused_recurrent", "naive_recurrent_simple_gla"),
    "stickbreaking_attn": ("q k v", "parallel", "naive_stickbreaking_attn"),
}
HEADS_FIRST = ("delta_rule", "retention")  # In their references.


def make_input(kind, shape):
    if kind in ("g", "gates", "flat_gates"):
        x = F.logsigmoid(torch.randn(shape[:3] if kind == "g" else shape)) / 8
    elif kind in ("beta", "shares"):
        x = torch.rand(shape[:3] if kind == "beta" else shape).bfloat16()
    else:
        x = torch.randn(shape)
        x = (F.normalize(x, dim=-1) if kind == "k" else x).bfloat16()
    return (x.flatten(2) if kind.startswith("flat") else x).requires_grad_()


def make_case(family, form, large):
    spelt, _, reference_name = FAMILIES[family]
    names = [each.partition(":")[0] for each in spelt.split()]
    shape = (4, 1024, 8, 64) if large else (1, 80, 2, 32)
    inputs = [make_input(each.rpartition(":")[2], shape) for each in spelt.split()]
    operator = getattr(import_module(f"fla.ops.{family}"), f"{form}_{family}")
    if family == "linear_attn":  # Its forms have different defaults.
        operator = partial(operator, normalize=False)
    reference = getattr(import_module(f"fla.ops.{family}.naive"), reference_name)

    def call(function, *arrays):
        # GLA's gate has two names.
        keywords = names if family != "gla" else []
        result = (
            function(**dict(zip(keywords, arrays, strict=True))) if keywords else function(*arrays)
        )
        return result if torch.is_tensor(result) else result[0]

    def refer(*arrays):
        if family in HEADS_FIRST:
            return call(reference, *(x.transpose(1, 2) for x in arrays)).transpose(1, 2)
        return call(reference, *arrays)

    return Case(partial(call, operator), refer, inputs)


for family, (_, forms, _) in FAMILIES.items():
    for form in forms.split():
        case(f"fla.{form}_{family}")(partial(make_case, family, form))
