"""Times one recorded launch under each of many settings, in one process."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.builds import Build, Setting
from benchmarks.compare import timing
from benchmarks.compare.teams import Gpu, Records
from benchmarks.corpus.launches import Corpus, Launch
from benchmarks.inputs import randn, random_bits

_REPEATS = 5


def _allocate(corpus: Corpus, launch: Launch) -> list[torch.Tensor]:
    """What was not recorded is random: normal for floats, and any bits for integers."""
    buffers = []
    for storage in launch.storages:
        dtype = getattr(torch, storage.dtype)
        if storage.contents:
            data = bytearray(corpus.read_contents(storage))
            buffers.append(torch.frombuffer(data, dtype=dtype).cuda())
        else:
            make = randn if dtype.is_floating_point else random_bits
            buffers.append(make(storage.size // dtype.itemsize, dtype=dtype))
    for storage, buffer in zip(launch.storages, buffers, strict=True):
        for index, target, offset in storage.pointers:
            buffer.view(torch.int64)[index] = buffers[target].data_ptr() + offset
    return buffers


def measure(
    folder: Path, plan: Mapping[str, Sequence[Setting]], name: str, build: Build, gpu: Gpu
) -> Records:
    from triton.runtime.errors import TritonError

    corpus = Corpus.open(folder)
    launch = corpus.launches[name]
    function, buffers = corpus.load_kernel(launch), _allocate(corpus, launch)
    raw = [buffer.view(torch.uint8) for buffer in buffers]
    arguments = launch.bind(lambda i, offset, dtype: raw[i][offset:].view(getattr(torch, dtype)))
    originals = {i: buffer.clone() for i, buffer in enumerate(raw)}

    def call(setting: Setting) -> Any:
        with setting.applied():
            return function[launch.grid](**arguments | build.setting.options | setting.options)

    def restore() -> None:
        for i, original in originals.items():
            raw[i].copy_(original)

    records: Records = {}
    # Settings that give the same code are timed once.
    calls: dict[Any, tuple[Callable[[], Any], list[dict[str, Any]]]] = {}
    for setting in plan[name]:
        column = "/".join(filter(None, (build.name, setting.name)))
        try:
            kernel = call(setting)
        except TritonError as error:
            records[column] = {"failure": str(error)[:300]}
            continue
        if not calls:
            originals = {i: x for i, x in originals.items() if not torch.equal(x, raw[i])}
        outputs = [timing.sample(buffers[i]).numpy() for i in originals]
        records[column] = timing.describe(kernel) | {"outputs": outputs}
        code = kernel.asm["cubin"], kernel.asm["plan"] if "plan" in kernel.asm else column
        calls.setdefault(code, (partial(call, setting), []))[1].append(records[column])
        restore()

    trace = timing.Trace()
    with trace.recording():
        for _ in gpu.turns(_REPEATS):
            for timed, _ in calls.values():
                restore()
                trace.time(timed)
    for number, (_, sharing) in enumerate(calls.values()):
        times = [sum(map(sum, each.values())) for each in trace.calls[number :: len(calls)]]
        for record in sharing:
            record |= {"us": statistics.median(times), "least_us": min(times), "code": number}
    return records
