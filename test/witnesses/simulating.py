"""Runs LLVM IR that Tegula did not make in its simulator."""

import dataclasses
import re
import struct
from pathlib import Path

import torch

from tegula import _native

CACHE = Path(__file__).parents[2] / ".cache" / "witnesses"


@dataclasses.dataclass
class TensorMap:
    """As `cuTensorMapEncodeTiled` takes it: the innermost axis first, and strides in bytes."""

    argument: int
    element_bytes: int
    swizzle_bytes: int
    box: list[int]
    extents: list[int]
    strides: list[int]

    def describe(self):
        yield f"tensor-map {self.argument}; {self.element_bytes}; {self.swizzle_bytes}; arg{self.argument}"
        yield f"axis {self.box[0]}; {self.extents[0]}"
        for box, extent, stride in zip(self.box[1:], self.extents[1:], self.strides, strict=True):
            yield f"axis {box}; {extent}; {stride}"


@dataclasses.dataclass
class Launch:
    """The kernel takes `arguments`, which are tensors, integers and floats, and then `maps`."""

    llir: str
    name: str
    target: str
    arguments: list
    maps: list[TensorMap]
    grid: tuple[int, int, int]
    threads: int
    shared_bytes: int
    cluster_size: int = 1

    def _describe(self):
        yield from ("tegula-plan 1", f"name {self.name}", f"target {self.target}")
        for index, argument in enumerate(self.arguments):
            kind = "pointer" if isinstance(argument, torch.Tensor) else "integer"
            yield f"parameter {kind}; 8; argument_{index}"
        for tensor_map in self.maps:
            yield from tensor_map.describe()
        yield "grid grid0; grid1; grid2"
        yield f"block {self.threads}; {self.shared_bytes}; {self.cluster_size}"

    def run(self, check_races=True, seed=0):
        variant = _native.Variant("".join(f"{line}\n" for line in self._describe()).encode())
        values = _native.LaunchValues([_to_bits(x) for x in self.arguments], self.grid)
        for index, argument in enumerate(self.arguments):
            if isinstance(argument, torch.Tensor):
                begin = argument.untyped_storage().data_ptr()
                end = begin + argument.untyped_storage().nbytes()
                values.set_pointer(index, argument.data_ptr(), begin, end)
        options = _native.SimulationOptions()
        options.check_races, options.seed = check_races, seed
        simulation = _native.Simulation(add_fences(self.llir).encode(), variant)
        simulation.run(variant, values, options, print, None)


def _to_bits(argument):
    if isinstance(argument, float):
        return struct.unpack("I", struct.pack("f", argument))[0]
    return argument if isinstance(argument, int) else 0


_SYNC = (
    r"(?:mbarrier\.(?:arrive|try_wait|test_wait)|barrier\.cluster|bar\.(?:warp\.)?(?:sync|arrive))"
)
_FENCES = "tcgen05.fence::after_thread_sync; fence.proxy.async; tcgen05.fence::before_thread_sync;"


def add_fences(llir):
    """Triton and CUTLASS leave out fences that NVIDIA's manual asks for. This puts them on both
    sides of whatever synchronises, so that the order of all else can be checked."""
    llir = re.sub(rf"(@!?\S+ +)?(?<!\.){_SYNC}[^;]*;", rf"{_FENCES} \g<0> {_FENCES}", llir)
    call = f'  call void asm "{_FENCES}", ""()\n'
    return re.sub(r".*call void @llvm\.nvvm\.bar.*\n", rf"{call}\g<0>{call}", llir)
