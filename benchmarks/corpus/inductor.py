"""Has torch.compile write a case's kernels for an H100 that is not there, and notes their launches.

The case is traced on the host. Inductor is told that its graphs are on a GPU, and the program that
it writes then runs on the host's tensors, with the libraries' work left out.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from torch._dynamo import device_interface
from torch._inductor import compile_fx, select_algorithm
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch._subclasses import FakeTensor
from torch.nn.attention import flex_attention
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

from benchmarks import suites
from benchmarks.field.case import Work

_GPU = torch.device("cuda:0")


def _move(value: Any) -> Any:
    if isinstance(value, FakeTensor):
        with value.fake_mode:
            value = value.detach()
        value.fake_device = _GPU
    return _GPU if isinstance(value, torch.device) else value


def _without_work(op: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (args, kwargs))
    return tree_map_only(
        torch.Tensor, lambda x: torch.empty_like(x, device="cpu"), op(*args, **kwargs)
    )


class _SkipLibraries(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, op: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        is_heavy = any(word in op.__name__ for word in ("mm.", "attention"))
        return (functools.partial(_without_work, op) if is_heavy else op)(*args, **kwargs or {})


def _compile_for_gpu(graph: Any, inputs: Sequence[Any], **options: Any) -> Any:
    for module in graph.modules():
        for node in module.graph.nodes:
            node.kwargs = tree_map(_move, node.kwargs)
            if "val" in node.meta:
                node.meta["val"] = tree_map(_move, node.meta["val"])
        module.recompile()
    compiled = compile_fx.compile_fx_inner(graph, list(map(_move, inputs)), **options)
    program = compiled.current_callable

    def run_program(arguments: Any) -> Any:
        with _SkipLibraries():
            return program(arguments)

    compiled.current_callable = run_program
    return compiled


def _backend(graph: Any, inputs: Sequence[Any], options: Any = None) -> Any:
    return compile_fx.compile_fx(graph, inputs, _compile_for_gpu, config_patches=options)


def run(make: Callable[[], Work], note: Callable[..., None], computes: bool = False) -> None:
    """With `computes`, the launches get the values that they would on a GPU."""

    def launch(tuner: Any, *args: Any, stream: Any) -> None:
        for config in suites.spread(tuner.configs):
            given, grid = tuner._interpret_args_grid(args, config)
            meta = tuner._create_compile_meta(config)
            names = [x.name for x in tuner.fn.params if not x.is_constexpr]
            options = {x: meta[x] for x in ("num_warps", "num_stages", "debug")}
            named = dict(zip(names, given, strict=True)) | meta["constants"]
            note(tuner.fn, grid=grid, **named | options)

    # Where Inductor would time its templates, each run of the case takes another.
    run_number, runs = 0, 1

    def choose(cache: Any, name: str, choices: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal runs
        choices = suites.spread(choices)
        runs = max(runs, len(choices))
        return choices[run_number % len(choices)].output_node()

    def ignore(*args: Any, **kwargs: Any) -> None:
        pass

    cuda, interface = torch.cuda, device_interface.CudaInterface
    patches: list[tuple[Any, dict[str, Any]]] = [
        (torch, {"compile": functools.partial(torch.compile, backend=_backend)}),
        (torch._C, {"_cuda_getCurrentRawStream": ignore}),
        (
            torch._C._dynamo.guards,
            {"_empty_strided_cuda": torch._C._dynamo.guards._empty_strided_cpu},
        ),
        (cuda, {"_DeviceGuard": cuda.device, "set_device": ignore}),
        (flex_attention, {"_validate_device": ignore}),
        (interface, {"is_available": lambda: True, "get_compute_capability": lambda *_: 90}),
        (interface, {"get_device_properties": cuda.get_device_properties}),
        (interface, {"is_bf16_supported": lambda **_: True}),
        (select_algorithm.AlgorithmSelectorCache, {"__call__": choose}),
        (interface.Worker, {"get_device_properties": cuda.get_device_properties}),
        (CachingAutotuner, {"run": launch, "precompile": ignore}),
    ]
    if computes:
        usual = flex_attention._apply_kernel_options

        def keep_totals(*args: Any) -> Any:  # On the host, torch plans for no backward pass.
            return {**usual(*args), "OUTPUT_LOGSUMEXP": True}

        patches.append((flex_attention, {"_apply_kernel_options": keep_totals}))
        patches.append((sys.modules[__name__], {"_SkipLibraries": contextlib.nullcontext}))
    with contextlib.ExitStack() as stack:
        for owner, values in patches:
            stack.enter_context(mock.patch.multiple(owner, **values))
        stack.enter_context(
            torch._inductor.config.patch(compile_threads=1, force_disable_caches=True)
        )
        work = make()
        while run_number < runs:
            torch.compiler.reset()
            work.run()
            run_number += 1
