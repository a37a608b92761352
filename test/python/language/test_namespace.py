"""The names that `tl` offers, which programs rely on."""

import pathlib
import re

import tegula.language as tl

TRITON_3_6 = """
    PropagateNan TRITON_MAX_TENSOR_NUMEL abs add advance arange argmax argmin associative_scan
    assume atomic_add atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg atomic_xor
    bfloat16 bitonic_merge block_type broadcast broadcast_to cast cat cdiv ceil clamp condition
    const constexpr constexpr_type cos cumprod cumsum debug_barrier device_assert device_print
    div_rn dot dot_scaled dtype erf exp exp2 expand_dims extra fdiv flip float16 float32 float64
    float8e4b15 float8e4b8 float8e4nv float8e5 float8e5b16 floor fma full gather histogram
    inline_asm_elementwise int1 int16 int32 int64 int8 interleave join load load_tensor_descriptor
    log log2 make_block_ptr make_tensor_descriptor map_elementwise math max max_constancy
    max_contiguous maximum min minimum mul multiple_of num_programs pair_uniform_to_normal permute
    philox philox_impl pi32_t pointer_type program_id rand rand4x randint randint4x randn randn4x
    random range ravel reduce reduce_or reshape rsqrt sigmoid sin slice softmax sort split sqrt
    sqrt_rn static_assert static_print static_range store store_tensor_descriptor str_to_ty sub sum
    swizzle2d target_info tensor tensor_descriptor topk trans tuple uint16 uint32 uint64 uint8
    uint_to_uniform_float umulhi view void where xor_sum zeros zeros_like
"""
TRITON_3_9 = """
    aggregate_replace atomic_load atomic_poll atomic_store expect_zero squeeze to_tensor unsqueeze
"""
ADDITIONS = "clock dequantize extern_elementwise globaltimer launch make_view prefetch"

METHODS = """
    T abs advance argmax argmin associative_scan atomic_add atomic_and atomic_cas atomic_max
    atomic_load atomic_poll atomic_store
    atomic_min atomic_or atomic_xchg atomic_xor broadcast_to cast cdiv ceil cos cumprod cumsum erf
    exp exp2 expand_dims flip floor gather histogram item log log2 logical_and logical_or max min
    numel permute ravel reduce reduce_or reshape rsqrt sigmoid sin softmax sort split sqrt sqrt_rn
    squeeze store sum to trans unsqueeze view xor_sum
"""


def test_the_public_names():
    assert sorted(tl.__all__) == sorted(f"{TRITON_3_6} {TRITON_3_9} {ADDITIONS}".split())
    assert {name for name in dir(tl.tensor) if name[0] != "_"} == set(METHODS.split())


def test_each_name_is_used_by_a_test():
    sources = "".join(path.read_text() for path in pathlib.Path(__file__).parent.glob("*.py"))
    assert set(tl.__all__) <= set(re.findall(r"\btl\.(\w+)", sources))


def test_names_of_other_versions_are_absent():
    """Programs probe for these to choose a code path."""
    assert not hasattr(tl, "libdevice")
    assert not hasattr(tl, "_experimental_make_tensor_descriptor")
    assert not hasattr(tl.math, "tanh")
