"""Lets a launch overlap the one before it."""

from tegula.language._builder import builtin
from tegula.language._external import inline_asm_elementwise
from tegula.language.target_info import cuda_capability_geq


def _control_dependents(action: str) -> None:
    if cuda_capability_geq(9):  # Earlier chips never overlap launches.
        inline_asm_elementwise(f"griddepcontrol.{action};", "", (), (), False, 1)


@builtin
def gdc_wait() -> None:
    """Wait until the launches before this one have ended and their writes are visible."""
    _control_dependents("wait")


@builtin
def gdc_launch_dependents() -> None:
    """Let the next launch start, if it was made with `launch_pdl`."""
    _control_dependents("launch_dependents")
