"""A module for each library. None imports Triton before a case is made."""

from benchmarks.field.case import CASES
from benchmarks.field.cases import fla, inductor, vllm

__all__ = ["CASES", "fla", "inductor", "vllm"]
