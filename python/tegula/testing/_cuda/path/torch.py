"""Found ahead of torch under `--simulate-cuda`. It puts torch in its own place, with a GPU."""

import importlib
import sys

from tegula.testing import _cuda

del sys.modules[__name__]
_cuda.install()
importlib.import_module(__name__)
