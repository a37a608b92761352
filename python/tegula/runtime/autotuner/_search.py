"""How the autotuner finds the best configuration for one launch."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tegula import _native, knobs
from tegula._predict import Prediction
from tegula.errors import (
    CompileTimeAssertionFailure,
    FrozenError,
    MissedFastPath,
    OutOfResources,
    PTXASError,
)
from tegula.runtime import _arrays, _async, _cache, _compiler, _driver, _log, _settings
from tegula.runtime._driver import timing
from tegula.runtime._launch import predicting
from tegula.runtime._pickling import unwrap
from tegula.runtime.autotuner._choices import PLAIN, Choice, spell
from tegula.runtime.autotuner._config import Config
from tegula.runtime.compiled import CompiledKernel
from tegula.runtime.kernel import JITFunction, name_arguments
from tegula.tools.tensor_descriptor import TensorDescriptor

if TYPE_CHECKING:
    from tegula.runtime.autotuner._tuner import Autotuner

# What says that a configuration is unfit, and not that the kernel is wrong.
UNFIT = (OutOfResources, PTXASError, CompileTimeAssertionFailure, MissedFastPath)
QUANTILES = (0.5, 0.2, 0.8)
# Every configuration is timed briefly, and those that come close to the best for longer.
_HEAT_MS, _FINAL_MS, _FINALISTS, _CLOSE = 5, 30, 6, 1.1
# One is not timed if its prediction is this many times both the best prediction and the best time.
_HOPELESS, _ALWAYS_TIMED = 2, 4
_MAX_KEYS_SHOWN = 4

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
        array = None if isinstance(value, PLAIN) else _arrays.describe(value)
        return array is not None and array.place == "gpu"
    return False


def _choose_error(errors: Sequence[Exception]) -> Exception:
    """When frozen, a configuration that has no code may be one that never compiled."""
    frozen = (error for error in errors if isinstance(error, FrozenError))
    return next(frozen, errors[0]).with_traceback(None)


class Candidate(NamedTuple):
    config: Config
    kernel: Any
    prediction: Prediction | None

    @property
    def microseconds(self) -> float:
        return self.prediction.microseconds if self.prediction else math.inf


def _is_hopeless(candidate: Candidate, first: Candidate, best_milliseconds: float) -> bool:
    prediction = candidate.prediction
    if prediction is None or prediction.caveats:
        return False
    return prediction.microseconds > _HOPELESS * max(first.microseconds, 1e3 * best_milliseconds)


def _uses_model(configs: Sequence[Config]) -> bool:
    return len(configs) > 1 and _settings.flag("TUNE_BY_MODEL", default=True)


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
                tuner.cache[key] = self._choose_untimed(tuner.prune_configs(self.keywords))
                if not (is_warmup or tuner.user_defined_pre_hook):
                    self._reset(tuner.cache[key])
            return tuner.cache[key]

        configs = tuner.prune_configs(self.keywords)
        kernel = self._find_kernel()
        choice = Choice(kernel, tuner.keys, key, self.named, configs) if kernel else None
        if choice and (best := self._load(choice, configs)):
            choice.save(best, is_new=False)
            self._reset(best)
            return tuner.cache.setdefault(key, best)
        if _compiler.is_frozen():
            raise FrozenError(f"`{self.name}` would be tuned", self._word_new_key(key, choice))
        try:
            with _cache.record.paused():
                is_ours = self._tune(key, configs)
        finally:
            self._forget_trials()
        if choice and is_ours:
            choice.save(tuner.cache[key], is_new=True)
        return tuner.cache[key]

    def _choose_untimed(self, configs: Sequence[Config]) -> Config:
        if _compiler.is_frozen() or not _uses_model(configs):
            return self._find_first_fit(configs)
        with _cache.record.paused():
            candidates = self._rank(configs)
        self._forget_trials()
        self._note_winner(candidates, candidates[0].config)
        return candidates[0].config

    def _rank(self, configs: Sequence[Config]) -> list[Candidate]:
        """Those that fit, the most promising first."""
        return sorted(self.compile(configs, _uses_model(configs)), key=lambda x: x.microseconds)

    def _find_kernel(self) -> JITFunction[Any] | None:
        return next((x for x in unwrap(self.tuner.fn) if isinstance(x, JITFunction)), None)

    def _forget_trials(self) -> None:
        """Only what is launched from now on is of use to a record."""
        if _cache.record.is_on() and (kernel := self._find_kernel()):
            kernel._launcher.forget()

    def _note_winner(self, candidates: Sequence[Candidate], best: Config) -> None:
        for config, kernel, _ in candidates:
            if isinstance(kernel, CompiledKernel):
                kernel._has_won = kernel._has_won or config is best

    def _load(self, choice: Choice, configs: Sequence[Config]) -> Config | None:
        is_frozen = _compiler.is_frozen()
        candidates = list(choice.list_candidates(is_frozen))
        if is_frozen and len(configs) == 1:
            candidates = list(configs)
        # It may have been chosen for arguments that differ in what the key leaves out.
        with contextlib.suppress(*UNFIT):
            return self._find_first_fit(candidates) if candidates else None
        return None

    def _word_new_key(self, key: tuple[Any, ...], choice: Choice | None) -> str:
        names = [name for name in self.tuner.keys if name in self.named]

        def word(values: Sequence[str]) -> str:
            named = (f"{name}={value}" for name, value in zip(names, values, strict=False))
            types = (text.strip("'") for text in values[len(names) :])
            return f"({', '.join([*named, *types])})"

        text = f"the key {word(list(map(spell, key)))} is new"
        if not (choice and choice.can_be_saved):
            return f"{text}, and cannot be saved since it differs between processes"
        known = list(dict.fromkeys(word(facts["key"]) for facts in choice.list_for_target()))
        shown = ", ".join(known[:_MAX_KEYS_SHOWN]) + ", ..." * (len(known) > _MAX_KEYS_SHOWN)
        return f"{text}; " + (f"the saved ones are {shown}" if known else "none is saved")

    def _tune(self, key: tuple[Any, ...], configs: Sequence[Config]) -> bool:
        """Put a choice into the tuner's cache. False if another thread did so meanwhile."""
        start = time.perf_counter()
        fit = self._rank(configs)
        with _timing_lock:
            if key in self.tuner.cache:
                return False
            best = self._find_fastest(fit) if len(fit) > 1 else fit[0].config
            self.tuner.cache[key] = best
            self._reset(best)
        self._note_winner(fit, best)
        seconds = time.perf_counter() - start
        text = f"{self.name} for {key} in {seconds:.2f} s: {best}"
        _log.info(f"tuned {text}", kernel=self.name, cause=f"the key {key} is new", seconds=seconds)
        if knobs.autotuning.print:
            print(f"Tuned {text}")
        return True

    def compile(self, configs: Sequence[Config], predicts: bool = False) -> list[Candidate]:
        """Each configuration that fits, with its kernel. If none does, raise the first's error."""
        from concurrent.futures import ThreadPoolExecutor

        def run(job: Callable[[], Any]) -> tuple[Any, Prediction | None]:
            return predicting.predict(job, always_assembles=False) if predicts else (job(), None)

        jobs = [functools.partial(run, self._prepare(config)) for config in configs]
        pool = ThreadPoolExecutor(min(len(jobs), len(os.sched_getaffinity(0))))
        fit, errors = [], []
        try:
            futures = [
                pool.submit(contextvars.copy_context().run, _async.in_callers_device(job))
                for job in jobs
            ]
            for config, future in self._show("compiling", list(zip(configs, futures, strict=True))):
                try:
                    fit.append(Candidate(config, *future.result()))
                except (*UNFIT, FrozenError) as error:
                    errors.append(error)
        finally:
            pool.shutdown(cancel_futures=True)
        if not fit:
            raise _choose_error(errors)
        return fit

    def _prepare(self, config: Config) -> Callable[[], Any]:
        """A job that compiles `config`, whatever is done for other configurations meanwhile."""

        def own(value: Any) -> Any:
            return copy.copy(value) if isinstance(value, TensorDescriptor) else value

        args = [own(value) for value in self.args]
        keywords = {name: own(value) for name, value in self.keywords_with(config).items()}
        # A hook is how a configuration sets the block shape of a descriptor.
        if config.pre_hook and any(isinstance(v, TensorDescriptor) for v in self.named.values()):
            config.pre_hook(name_arguments(self.tuner, args) | keywords)

        def job() -> Any:
            with _async.suspended():  # A configuration that does not fit must show at once.
                return self.tuner.fn.run(*args, **keywords, warmup=True)

        return job

    def _find_first_fit(self, configs: Sequence[Config]) -> Config:
        errors = []
        for config in configs:
            try:
                self._prepare(config)()
            except (*UNFIT, FrozenError) as error:
                errors.append(error)
            else:
                return config
        raise _choose_error(errors)

    def _find_fastest(self, candidates: Sequence[Candidate]) -> Config:
        tuner = self.tuner
        timings: dict[Config, list[float]] = {}

        def rank(entrants: Iterable[Config], bench: Callable[..., Any]) -> list[Config]:
            timed = []
            for config in entrants:
                times = bench(config)
                timings[config] = list(times) if isinstance(times, Sequence) else [times]
                timed.append(config)
            return sorted(timed, key=timings.__getitem__)

        def list_hopeful() -> Iterator[Config]:
            for number, candidate in enumerate(self._show("timing", candidates)):
                if number < _ALWAYS_TIMED or not _is_hopeless(
                    candidate, candidates[0], min(times[0] for times in timings.values())
                ):
                    yield candidate.config

        def timer(**budget: Any) -> Callable[[Config], Any]:
            return lambda c: timing.do_bench(self.trial(c), quantiles=QUANTILES, **budget)

        if tuner._has_own_timer():
            # It may measure something other than the kernel's time.
            configs = self._show("timing", [candidate.config for candidate in candidates])
            ranking = rank(configs, lambda c: tuner._bench(*self.args, config=c, **self.keywords))
        else:
            ranking = rank(list_hopeful(), timer(warmup=1, rep=_HEAT_MS))
            limit = timings[ranking[0]][0] * _CLOSE
            finalists = [config for config in ranking[:_FINALISTS] if timings[config][0] <= limit]
            if len(finalists) > 1:
                final = timer(warmup=_HEAT_MS, rep=_FINAL_MS)
                ranking = rank(self._show("timing", finalists), final)
        tuner.configs_timings = timings
        return ranking[0]

    def _reset(self, chosen: Config) -> None:
        """A key's first launch finds the same arrays, whether or not trials came before it."""
        self.tuner.pre_hook(self.named | self.keywords_with(chosen), reset_only=True)

    def trial(self, config: Config) -> Callable[[], None]:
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
