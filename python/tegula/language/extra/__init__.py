"""Functions that belong to a vendor's library or chips."""

from tegula.language.extra import cuda, hip, libdevice

__all__ = ["cuda", "hip", "libdevice"]
