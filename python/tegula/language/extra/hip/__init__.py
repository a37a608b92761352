"""Functions of AMD's chips."""

from tegula.language.extra.hip import libdevice
from tegula.language.extra.hip.utils import memrealtime, num_threads, num_warps, smid

__all__ = ["libdevice", "memrealtime", "num_threads", "num_warps", "smid"]
