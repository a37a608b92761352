"""Functions of NVIDIA's chips."""

from tegula.language.extra.cuda import libdevice
from tegula.language.extra.cuda.gdc import gdc_launch_dependents, gdc_wait
from tegula.language.extra.cuda.utils import (
    convert_custom_float8_sm70,
    convert_custom_float8_sm80,
    globaltimer,
    num_threads,
    num_warps,
    smid,
)

__all__ = [
    "convert_custom_float8_sm70", "convert_custom_float8_sm80", "gdc_launch_dependents", "gdc_wait",
    "globaltimer", "libdevice", "num_threads", "num_warps", "smid",
]  # fmt: skip
