"""Calls the hooks of `tegula.knobs`, with the arguments that Triton gives them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from tegula import knobs
from tegula.runtime import _compiler
from tegula.runtime.compiled import CompiledKernel


class Source(SimpleNamespace):
    """A jit function `fn` with the `signature` and the `constants` of one launch."""

    def __init__(self, fn: Any, declared: Sequence[Any]) -> None:
        signature, constants = _compiler.spell_signature(fn.arg_names, declared)
        by_position = {(fn.arg_names.index(name),): value for name, value in constants.items()}
        super().__init__(
            fn=fn, name=fn.__name__, signature=signature, constants=by_position, attrs={}
        )


def call_jit_hook(
    hook: Callable[..., Any], source: Source, builder: _compiler.Builder, sample: Any, **launch: Any
) -> Any:
    """`launch` has the `device`, and `is_warmup`."""
    request, fn = builder.request, source.fn
    options = request.options._asdict()
    shown = ", ".join(f"{name}={options[name]}" for name in ("num_warps", "num_ctas", "num_stages"))
    facts = {
        "key": builder.key,
        "signature": source.signature,
        "constants": source.constants,
        "configs": [source.attrs],
        "specialization_data": builder.make_line(_compiler.write_sample(sample), False),
    }
    return hook(
        key=builder.key,
        repr=f"{fn.__qualname__}[{shown}]({', '.join((*request.types, *request.constants))})",
        fn=knobs.JitFunctionInfo(fn.__module__, fn.__qualname__, fn),
        compile=options | facts | launch,
        is_manual_warmup=launch["is_warmup"],
        already_compiled=False,
    )


def tell_listener(source: Any, kernel: CompiledKernel, front_end_seconds: float) -> None:
    if listener := knobs.compilation.listener:
        seconds = kernel._build.seconds
        stages = [] if seconds is None else [(kernel._last_stage, round(seconds * 1e6))]
        listener(
            src=source,
            metadata=kernel.metadata._asdict() | {"hash": kernel.hash},
            metadata_group={},
            times=knobs.CompileTimes(round(front_end_seconds * 1e6), stages, 0),
            cache_hit=seconds is None,
        )


def load(kernel: CompiledKernel, work: Callable[[], tuple[Any, Any]]) -> None:
    """`work` loads the kernel, and gives the handles of its module and its function."""
    if start := knobs.runtime.kernel_load_start_hook:
        start(None, None, kernel.name, {}, kernel.hash)
    handles = work()
    if end := knobs.runtime.kernel_load_end_hook:
        end(*handles, kernel.name, {}, kernel.hash)


def watches_launches() -> bool:
    return bool(knobs.runtime.launch_enter_hook or knobs.runtime.launch_exit_hook)


def launch(
    kernel: CompiledKernel,
    work: Callable[[], None],
    facts: Mapping[str, Any],
    describe: Callable[[], Any] | None,
) -> None:
    metadata = knobs.LazyDict({"name": kernel.name, **facts})
    if describe:
        metadata.add(describe, ())
    if enter := knobs.runtime.launch_enter_hook:
        enter(metadata)
    try:
        work()
    finally:
        if leave := knobs.runtime.launch_exit_hook:
            leave(metadata)
