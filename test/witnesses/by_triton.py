"""Compiles a launch with Triton, for a GPU that is not there, and adapts it to the simulator."""

import functools
import multiprocessing
import re

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.tools.tensor_descriptor import TensorDescriptor

from simulating import Launch, TensorMap


class _AbsentGpu:
    """All that Triton asks of a driver in order to compile."""

    def __init__(self, target):
        self._name = target
        if target.startswith("gfx"):
            self._target = GPUTarget("hip", target, 64 if target.startswith("gfx9") else 32)
        else:
            self._target = GPUTarget("cuda", int(re.search(r"\d+", target)[0]), 32)

    def get_current_target(self):
        return self._target

    def get_current_device(self):
        return self._name, triton.knobs.amd.use_async_copy, triton.knobs.amd.use_buffer_ops

    def get_current_stream(self, device):
        return 0


def _stop_at_llvm(backend, stages, *_):
    def skip(module, metadata):
        metadata["name"] = ""
        return b""

    for stage in list(stages)[-2:]:
        stages[stage] = skip


def compile_launch(
    target, kernel, grid, arguments, loads_to_lds=False, uses_buffers=True, **options
):
    triton.runtime.driver.set_active(_AbsentGpu(target))
    with triton.knobs.runtime.scope(), triton.knobs.amd.scope():
        triton.knobs.runtime.add_stages_inspection_hook = _stop_at_llvm
        triton.knobs.amd.use_async_copy = loads_to_lds
        triton.knobs.amd.use_buffer_ops = uses_buffers
        warm_up = functools.partial(kernel.warmup, *arguments, grid=grid, **options)
        if target.startswith("gfx"):
            # Triton keeps the conversions of the first AMD chip that a process compiles for.
            # So a child compiles, and leaves the code in the cache.
            child = multiprocessing.get_context("fork").Process(target=warm_up)
            child.start()
            child.join()
        compiled = warm_up()
    metadata = compiled.metadata

    values, maps = [], []
    descriptors = iter(metadata.tensordesc_meta or ())
    for argument, kind in zip(arguments, compiled.src.signature.values(), strict=False):
        if isinstance(argument, TensorDescriptor):
            maps.append(_describe_map(len(values), argument, next(descriptors)))
            values += [argument.base, *argument.shape, *argument.strides]
        elif kind != "constexpr":
            values.append(argument)
    # Two pointers to scratch memory follow.
    values += [torch.empty(0), torch.empty(0)]

    grid = (*grid, 1, 1)
    return Launch(
        llir=_adapt(compiled.asm["llir"], target),
        name=kernel.__name__,
        target=target,
        arguments=values,
        maps=maps,
        grid=(grid[0] * metadata.num_ctas, grid[1], grid[2]),
        threads=metadata.num_warps * metadata.target.warp_size,
        shared_bytes=metadata.shared,
        cluster_size=metadata.num_ctas,
    )


def _describe_map(argument, descriptor, facts):
    size = facts["elem_size"]
    return TensorMap(
        argument,
        size,
        [0, 32, 64, 128][facts["swizzle"]],
        facts["block_size"][::-1],
        list(descriptor.shape)[::-1],
        [size * stride for stride in descriptor.strides][-2::-1],
    )


def _adapt(llir, target):
    if target.startswith("gfx"):
        # This asks conversions to saturate, which no witness's values need.
        return re.sub(r".*call void @llvm\.amdgcn\.s\.setreg.*", "", llir)
    llir = re.sub(r"(?:tail )?call i32 @__nvvm_reflect\(.*?\)( #\d+)?", "add i32 0, 0", llir)
    # Triton means a sum by this, even where the bits overlap, as for the scales of 256 columns.
    llir = llir.replace("or disjoint", "add")
    # A plan's maps come last. Where they stood, their arrays are passed.
    llir = re.sub(r"%(\d+)\b", r"%v\1", llir)
    llir = re.sub(r"^(\d+):", r"v\1:", llir, flags=re.M)
    head = re.search(r"^define .*?\((.*)\) .*\{$", llir, flags=re.M)
    by_value = re.compile(r"ptr [^,%]*byval[^,%]*%\w+")
    parameters = [by_value.sub("ptr", head[1]), *by_value.findall(head[1])]
    # An entry block without a name had the number after the last parameter's.
    is_named = re.match(r"\n\S+:", llir[head.end() :])
    entry = "" if is_named else f"\nv{head[1].count('%v')}:"
    llir = llir.replace(head[0], head[0].replace(head[1], ", ".join(parameters)) + entry)
    return 'target triple = "nvptx64-nvidia-cuda"\n' + llir
