"""Runs the cases with no GPU, and notes each launch instead of making it."""

import collections
import contextlib
import ctypes
import functools
import gc
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface
from triton.tools.tensor_descriptor import TensorDescriptor

from benchmarks import inputs, suites
from benchmarks.corpus import extract, inductor
from benchmarks.corpus.launches import Corpus, Launch, Storage
from benchmarks.field import causes
from benchmarks.field.cases import CASES as FIELD
from benchmarks.sweep.cases import CASES as SWEEP
from benchmarks.yardstick.workloads import WORKLOADS

_MOST_RECORDED_INTEGERS = 1 << 20
_LEAST_ADDRESS = 1 << 40


def _name_type(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class _Storages:
    """Those of one launch."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._numbers: dict[int, int] = {}
        self.found: dict[int, Storage] = {}

    def spell(self, value: Any) -> str:
        if isinstance(value, TensorDescriptor):
            sizes = (list(x) for x in (value.shape, value.strides, value.block_shape))
            return f"TensorDescriptor({self.spell(value.base)}, {', '.join(map(str, sizes))})"
        if isinstance(value, torch.Tensor):
            offset = value.storage_offset() * value.itemsize
            return f"array({self._add(value)}, {offset}, {_name_type(value)!r})"
        return extract.spell(value)

    def _add(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        if storage._cdata not in self._numbers:
            number = self._numbers[storage._cdata] = len(self._numbers)
            contents, pointers = self._save(tensor)
            self.found[number] = Storage(storage.nbytes(), _name_type(tensor), contents, pointers)
        return self._numbers[storage._cdata]

    def _save(self, tensor: torch.Tensor) -> tuple[str, list[list[int]]]:
        """Keeps what may steer a kernel: indices, lengths and a few floats."""
        storage, is_float = tensor.untyped_storage(), tensor.is_floating_point()
        most = inputs.MOST_RECORDED_FLOATS if is_float else _MOST_RECORDED_INTEGERS
        if not 0 < storage.nbytes() <= most * tensor.itemsize or (is_float and tensor.is_meta):
            return "", []
        size = storage.nbytes()
        data = bytes(size) if tensor.is_meta else ctypes.string_at(storage.data_ptr(), size)
        name = self._corpus.add_contents(data)
        words = memoryview(data).cast("q") if tensor.dtype in (torch.int64, torch.uint64) else ()
        if len(words) > 32 or not all(word >= _LEAST_ADDRESS for word in words):
            return name, []
        return name, [[i, *place] for i, word in enumerate(words) if (place := self._find(word))]

    def _find(self, address: int) -> tuple[int, int] | None:
        for tensor in gc.get_objects():
            if type(tensor) is torch.Tensor and tensor.is_cpu and tensor.data_ptr() == address:
                return self._add(tensor), tensor.storage_offset() * tensor.itemsize
        return None


class _Recorder:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._launches: list[Launch] = []
        self._write_kernel = functools.cache(
            lambda kernel: corpus.add_kernel(kernel.__name__, extract.extract(kernel))
        )
        self._simulate = JITFunction.run
        intercept(self.note)

    def note(
        self, function: Any, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any
    ) -> None:
        given = dict(zip(function.arg_names, args, strict=False)) | kwargs
        defaults = {x.name: x.default for x in function.params if x.has_default}
        grid = tuple(map(int, grid(defaults | given) if callable(grid) else grid))
        storages = _Storages(self._corpus)
        # Parameters come first and in order, so that equal launches are equal here.
        names = [x for x in dict.fromkeys([*function.arg_names, *given]) if x in given]
        arguments = {name: storages.spell(given[name]) for name in names}
        found = [storage for _, storage in sorted(storages.found.items())]
        launch = Launch(self._write_kernel(function), grid, arguments, found)
        if not any(launch[:3] == other[:3] for other in self._launches):
            self._launches.append(launch)
        if all(storage.contents and "int" in storage.dtype for storage in found):
            self._simulate(function, grid=grid, **given)  # It makes indices for later launches.

    def _run(self, case: str) -> None:
        suite, _, name = case.partition(".")
        if suite == "causes":
            causes.launch(name)
        elif suite == "inductor":
            inductor.run(FIELD[case].make, self.note)
        elif case in FIELD:
            FIELD[case].make().run()
        else:
            with torch.device("cpu" if suite == "sweep" else "meta"):
                workload = SWEEP[name]() if suite == "sweep" else WORKLOADS[name](small=False)
            for config in workload.configs:
                workload.launch(suites.load_kernels(), **config)

    def record(self, case: str) -> None:
        self._launches.clear()
        torch.manual_seed(0)
        self._run(case)
        launches = self._corpus.launches
        for name in [name for name in launches if name.startswith(f"{case}.")]:
            del launches[name]
        counts: collections.Counter[str] = collections.Counter()
        for launch in self._launches:
            kernel = launch.kernel.partition(".")[0][:60]
            launches[f"{case}.{kernel}.{counts[kernel]}"] = launch
            counts[kernel] += 1
        self._corpus.save()
        print(f"{case}: {len(self._launches)} launches", flush=True)


def _pretend_to_have_an_h100() -> None:
    chip = SimpleNamespace(
        name="NVIDIA H100 80GB HBM3", multi_processor_count=132, major=9, minor=0
    )
    chip.shared_memory_per_block = chip.shared_memory_per_block_optin = 232448
    chip.regs_per_multiprocessor, chip.max_threads_per_multi_processor = 65536, 2048
    chip.warp_size, chip.L2_cache_size, chip.total_memory = 32, 50 << 20, 80 << 30
    vars(torch.cuda).update(
        get_device_capability=lambda *_: (9, 0),
        get_device_name=lambda *_: chip.name,
        get_device_properties=lambda *_: chip,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=lambda *_: contextlib.nullcontext(),
        synchronize=lambda *_: None,
    )


def intercept(note: Callable[..., None]) -> None:
    """Gives `note` each launch, and one for each configuration that an autotuner would try."""

    def tune(tuner: Any, *args: Any, **kwargs: Any) -> None:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        for config in suites.spread(tuner.prune_configs(kwargs)):
            tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    _pretend_to_have_an_h100()
    Autotuner.run = tune
    JITFunction.run = lambda *args, **kwargs: note(*args, **kwargs)
    for kind in (JITFunction, Autotuner, Heuristics):  # The native launch skips `run`.
        kind.__getitem__ = KernelInterface.__getitem__


def record(corpus: Corpus, patterns: Sequence[str]) -> None:
    """Other cases that the corpus has stay in it."""
    corpus.folder.mkdir(parents=True, exist_ok=True)
    inputs.use_host()
    recorder = _Recorder(corpus)
    cases = [*(f"causes.{name}" for name in causes.LAUNCHES), *suites.list_cases()]
    for case in suites.select(cases, patterns):
        recorder.record(case)
