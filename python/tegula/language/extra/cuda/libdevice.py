"""The math library, under the name that it has for NVIDIA's chips."""

from tegula.language.extra.libdevice import *  # noqa: F403
