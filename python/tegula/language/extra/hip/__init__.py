"""Functions of AMD's chips."""

from tegula.language._machine import memrealtime
from tegula.language.extra.hip import libdevice

__all__ = ["libdevice", "memrealtime"]
