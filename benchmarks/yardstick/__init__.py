"""Plainly written kernels that define the speed targets, beside cuBLAS and cuDNN."""

import sys

from benchmarks.yardstick import workloads

# run.py is also a script, which imports its neighbour by the bare name.
sys.modules["workloads"] = workloads
