"""The math library, under the name that it has for AMD's chips."""

from tegula.language.extra.libdevice import *  # noqa: F403
