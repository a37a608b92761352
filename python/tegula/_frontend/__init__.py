"""Turns a Python function into tile IR: walks its syntax tree and evaluates what is constant."""

from tegula._frontend.function import KernelFunction, Parameter
from tegula._frontend.kernel import DescriptorType, EmittedKernel, emit_kernel
from tegula.language._builder import EmitOptions
from tegula.language._constexpr import ConstexprFunction, constexpr_function

__all__ = [
    "ConstexprFunction",
    "DescriptorType",
    "EmitOptions",
    "EmittedKernel",
    "KernelFunction",
    "Parameter",
    "constexpr_function",
    "emit_kernel",
]
