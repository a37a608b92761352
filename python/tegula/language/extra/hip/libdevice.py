"""The math library, under the name that it has for AMD's chips."""

from tegula.language.extra.libdevice import *  # noqa: F403
from tegula.language.extra.libdevice import __all__  # noqa: F401
