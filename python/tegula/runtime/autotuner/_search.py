"""How the autotuner finds the best configuration for one launch."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tegula import _native
from tegula.errors import CompileTimeAssertionFailure, OutOfResources, PTXASError
from tegula.runtime import _arrays, _cache, _driver, _settings
from tegula.runtime._driver import timing
from tegula.runtime.autotuner._config import Config
from tegula.runtime.compiled import CompiledKernel
from tegula.runtime.kernel import JITFunction
from tegula.tools.tensor_descriptor import TensorDescriptor

if TYPE_CHECKING:
    from tegula.runtime.autotuner._tuner import Autotuner

# What says that a configuration is unfit, and not that the kernel is wrong.
_UNFIT = (OutOfResources, PTXASError, CompileTimeAssertionFailure)
_QUANTILES = (0.5, 0.2, 0.8)
# Every configuration is timed briefly, and those that come close to the best for longer.
_HEAT_MS, _FINAL_MS, _FINALISTS, _CLOSE = 5, 30, 6, 1.1
_RESULT_VERSION = 1
_PLAIN = (int, float, str, type(None))

# Trials in two threads would slow each other. Compiling needs no lock.
_timing_lock = threading.RLock()


def _renew_lock() -> None:
    global _timing_lock
    _timing_lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def duplicate(array: Any) -> Any:
    return array.detach().clone() if hasattr(array, "detach") else array.copy()


def overwrite(array: Any, source: Any) -> None:
    """With `source`, or with zeros if that is None."""
    if not hasattr(array, "detach"):
        array[...] = 0 if source is None else source
    elif source is None:
        array.detach().zero_()
    else:
        array.detach().copy_(source)


def _has_gpu_array(value: Any) -> bool:
    if isinstance(value, TensorDescriptor):
        value = value.base
    if isinstance(value, tuple):
        return any(map(_has_gpu_array, value))
    with contextlib.suppress(TypeError, ValueError):  # The launch will word these.
        array = None if isinstance(value, _PLAIN) else _arrays.describe(value)
        return array is not None and array.place == "gpu"
    return False


def _in_callers_device(work: Callable[..., Any]) -> Callable[..., Any]:
    """torch's current device belongs to a thread."""
    if _arrays.current_torch_stream() is None:
        return work
    cuda = sys.modules["torch"].cuda
    ordinal = cuda.current_device()

    def work_there(*args: Any) -> Any:
        with cuda.device(ordinal):
            return work(*args)

    return work_there


class Launch:
    """One launch of a tuned kernel. `named` has all its arguments by name."""

    def __init__(
        self, tuner: Autotuner, args: Sequence[Any], keywords: dict[str, Any], named: dict[str, Any]
    ) -> None:
        self.tuner = tuner
        self.args = args
        self.keywords = keywords
        self.named = named
        self.name = getattr(tuner.base_fn, "__name__", "kernel")

    def keywords_with(self, config: Config) -> dict[str, Any]:
        tuned = config.all_kwargs()
        if conflicts := (self.named.keys() & config.kwargs) | (self.keywords.keys() & tuned):
            raise ValueError(
                f"`{self.name}` was passed {', '.join(sorted(conflicts))}, which autotune chooses\n"
                "help: leave it out of the launch, or out of the configurations"
            )
        return self.keywords | tuned

    def choose(self, is_warmup: bool) -> Config:
        tuner = self.tuner
        key = _native.make_tuning_key(list(tuner.keys), self.named)
        if key in tuner.cache:
            return tuner.cache[key]
        if (
            is_warmup
            or _settings.flag("SIMULATE")
            or not _has_gpu_array(tuple(self.named.values()))
        ):
            # Apart from the others, so that it never stands in for a timed choice.
            key = (*key, _driver.simulated_target())
            if key not in tuner.cache:
                tuner.cache[key] = self._find_first_fit(tuner.prune_configs(self.keywords))
                if not (is_warmup or tuner.user_defined_pre_hook):
                    self._reset(tuner.cache[key])
            return tuner.cache[key]

        configs = tuner.prune_configs(self.keywords)
        stored_as = self._key_on_disk(key, configs)
        if best := self._load(stored_as, configs):
            self._reset(best)
            return tuner.cache.setdefault(key, best)
        start = time.perf_counter()
        compiled = self.compile(configs)
        fit = [config for config, _ in compiled]
        with _timing_lock:
            if key not in tuner.cache:
                tuner.cache[key] = best = self._find_fastest(fit) if len(fit) > 1 else fit[0]
                self._reset(best)
                self._store(stored_as, configs.index(best))
                for config, kernel in compiled:
                    if isinstance(kernel, CompiledKernel):
                        kernel._has_won = kernel._has_won or config is best
                if _settings.is_on(_settings.shared_with_triton("PRINT_AUTOTUNING")):
                    seconds = time.perf_counter() - start
                    print(f"Tuned {self.name} for {key} in {seconds:.2f} s: {best}")
            return tuner.cache[key]

    def compile(self, configs: Sequence[Config]) -> list[tuple[Config, Any]]:
        """Each configuration that fits, with its kernel. If none does, raise the first's error."""
        from concurrent.futures import ThreadPoolExecutor

        jobs = [self._prepare(config) for config in configs]
        pool = ThreadPoolExecutor(min(len(jobs), len(os.sched_getaffinity(0))))
        fit, errors = [], []
        try:
            futures = [pool.submit(_in_callers_device(job)) for job in jobs]
            for config, future in self._show("compiling", list(zip(configs, futures, strict=True))):
                try:
                    fit.append((config, future.result()))
                except _UNFIT as error:
                    errors.append(error)
        finally:
            pool.shutdown(cancel_futures=True)
        if not fit:
            raise errors[0].with_traceback(None)
        return fit

    def _prepare(self, config: Config) -> Callable[[], Any]:
        """A job that compiles `config`, whatever is done for other configurations meanwhile."""

        def own(value: Any) -> Any:
            return copy.copy(value) if isinstance(value, TensorDescriptor) else value

        args = [own(value) for value in self.args]
        keywords = {name: own(value) for name, value in self.keywords_with(config).items()}
        # A hook is how a configuration sets the block shape of a descriptor.
        if config.pre_hook and any(isinstance(v, TensorDescriptor) for v in self.named.values()):
            config.pre_hook(dict(zip(self.tuner.arg_names, args, strict=False)) | keywords)
        return functools.partial(self.tuner.fn.run, *args, **keywords, warmup=True)

    def _find_first_fit(self, configs: Sequence[Config]) -> Config:
        errors = []
        for config in configs:
            try:
                self._prepare(config)()
            except _UNFIT as error:
                errors.append(error)
            else:
                return config
        raise errors[0].with_traceback(None)

    def _find_fastest(self, configs: Sequence[Config]) -> Config:
        tuner = self.tuner
        timings: dict[Config, list[float]] = {}

        def rank(entrants: Sequence[Config], bench: Callable[..., Any]) -> list[Config]:
            for config in self._show("timing", entrants):
                times = bench(self._trial(config), quantiles=_QUANTILES)
                timings[config] = list(times) if isinstance(times, Sequence) else [times]
            return sorted(entrants, key=timings.__getitem__)

        if tuner._do_bench or tuner.num_reps or tuner.num_warmups or tuner.use_cuda_graph:
            ranking = rank(configs, tuner.do_bench)
        else:
            ranking = rank(configs, functools.partial(timing.do_bench, warmup=1, rep=_HEAT_MS))
            limit = timings[ranking[0]][0] * _CLOSE
            finalists = [config for config in ranking[:_FINALISTS] if timings[config][0] <= limit]
            if len(finalists) > 1:
                bench = functools.partial(timing.do_bench, warmup=_HEAT_MS, rep=_FINAL_MS)
                ranking = rank(finalists, bench)
        tuner.configs_timings = timings
        return ranking[0]

    def _reset(self, chosen: Config) -> None:
        """A key's first launch finds the same arrays, whether or not trials came before it."""
        self.tuner.pre_hook(self.named | self.keywords_with(chosen), reset_only=True)

    def _trial(self, config: Config) -> Callable[[], None]:
        tuner, keywords = self.tuner, self.keywords_with(config)
        named = self.named | keywords

        def trial() -> None:
            if config.pre_hook:
                config.pre_hook(named)
            tuner.pre_hook(named)
            try:
                tuner.fn.run(*self.args, **keywords, warmup=False)
            except BaseException as error:
                tuner.post_hook(named, exception=error)
                raise
            tuner.post_hook(named, exception=None)

        return trial

    def _show(self, activity: str, items: Sequence[Any]) -> Iterator[Any]:
        """Yield the items, and show the progress on a terminal."""
        if not (sys.stderr and sys.stderr.isatty()):
            yield from items
            return
        try:
            for number, item in enumerate(items, start=1):
                line = f"\rTuning {self.name}: {activity} {number} of {len(items)}\x1b[K"
                print(line, end="", file=sys.stderr, flush=True)
                yield item
        finally:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _key_on_disk(self, key: tuple[Any, ...], configs: Sequence[Config]) -> str | None:
        """None if the result is not to be kept."""
        kernel = self.tuner.fn
        while not isinstance(kernel, JITFunction) and hasattr(kernel, "fn"):
            kernel = kernel.fn
        is_wanted = _settings.is_on(_settings.shared_with_triton("CACHE_AUTOTUNING"), default=True)
        is_plain = all(isinstance(value, _PLAIN) for value in key)
        if not (is_wanted and is_plain and isinstance(kernel, JITFunction)):
            return None
        constants = [self.named.get(p.name) for p in kernel.params if p.is_constexpr]
        device = _driver.current_device().properties
        return _cache.digest(
            _RESULT_VERSION,
            kernel.cache_key,
            key,
            constants,
            configs,
            device.name,
            _driver.choose_target(device.chip),
        )

    def _load(self, key: str | None, configs: Sequence[Config]) -> Config | None:
        for entry in (*_cache.read(key, _cache.TUNING), *_cache.read(key)) if key else ():
            # It may have been chosen for arguments that differ in what the key leaves out.
            with contextlib.suppress(*_UNFIT):
                return self._find_first_fit([configs[entry.facts["best"]]])
        return None

    def _store(self, key: str | None, index: int) -> None:
        if key:
            _cache.write(key, _cache.Entry({"best": index}, {}), shelf=_cache.TUNING)
