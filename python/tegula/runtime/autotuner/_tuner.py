"""A kernel under `@tegula.autotune`, with the attributes that libraries read and set."""

from __future__ import annotations

import math
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tegula import _native
from tegula._lazy import cached_property
from tegula.runtime._compiler import OPTIONS
from tegula.runtime._driver import timing
from tegula.runtime._pickling import Picklable, unwrap
from tegula.runtime.autotuner import _search
from tegula.runtime.autotuner._config import Config
from tegula.runtime.kernel import JITFunction, KernelInterface, find_variadic, name_arguments

_Hook = Callable[..., Any]
# The attributes of an autotuner that its native launch holds, in order, with the types it can read.
_BOUND = {"arg_names": list, "configs": list, "cache": dict, "keys": list, "fn": object}


class _Call(threading.local):
    arguments: dict[str, Any] | None = None


class Autotuner(Picklable, KernelInterface[Any]):
    """A kernel under `@tegula.autotune`. `cache` holds the choice for each key met so far."""

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: Iterable[Config] | None,
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: _Hook | None = None,
        post_hook: _Hook | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: _Hook | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = fn
        self.arg_names = list(map(sys.intern, arg_names))  # The native code compares by identity.
        self.configs = list(configs or ()) or [Config({})]
        for config in self.configs:
            if isinstance(config, Mapping):
                raise TypeError(f"a configuration is a tegula.Config, as in Config({config!r})")
        self.keys = list(key)
        if unknown := set(self.keys).difference(arg_names, OPTIONS):
            warnings.warn(
                f"the kernel has no parameter {', '.join(sorted(map(repr, unknown)))}, so that part "
                f"of `key` never makes it tune again; it has {', '.join(arg_names)}",
                stacklevel=3,
            )
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        if unknown := {*self.reset_to_zero, *self.restore_value}.difference(arg_names):
            warnings.warn(
                f"the kernel has no parameter {', '.join(sorted(map(repr, unknown)))}, so trials "
                f"cannot reset or restore it; it has {', '.join(arg_names)}",
                stacklevel=3,
            )
        self.pre_hook = pre_hook or self._prepare_trial
        self.post_hook = post_hook or self._undo_trial
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.num_warmups, self.num_reps, self.use_cuda_graph = warmup, rep, use_cuda_graph
        self.cache_results = cache_results
        self.best_config: Config | None = None
        self.configs_timings: dict[Config, list[float]] = {}
        self._do_bench = do_bench
        self._saved: dict[str, Any] = {}

    @cached_property
    def base_fn(self) -> Any:
        """The Python function."""
        return list(unwrap(self.fn))[-1]

    @property
    def nargs(self) -> dict[str, Any] | None:
        """By name, the positional arguments of the launch that this thread is making."""
        return self._call.arguments

    @nargs.setter
    def nargs(self, arguments: dict[str, Any] | None) -> None:
        self._call.arguments = arguments

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        launch = self._launch_directly
        if launch is None or grid is None:
            return super().__getitem__(grid)
        return types.MethodType(launch, grid)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        self.nargs = named = name_arguments(self, args)
        try:
            launch = _search.Launch(self, args, kwargs | {"grid": grid}, named | kwargs)
            config = self.configs[0] if len(self.configs) == 1 else launch.choose(warmup)
            self.best_config = config
            keywords = launch.keywords_with(config)
            if config.pre_hook:
                config.pre_hook(named | keywords)
            return self.fn.run(*args, **keywords, warmup=warmup)
        finally:
            self.nargs = None

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> list[Any]:
        """Compile each configuration that fits the chip, without launching."""
        self.nargs = named = name_arguments(self, args)
        try:
            launch = _search.Launch(self, args, kwargs | {"grid": grid}, named | kwargs)
            return [each.kernel for each in launch.compile(self.prune_configs(launch.keywords))]
        finally:
            self.nargs = None

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Config]:
        """The configurations that are worth trying for this launch."""
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs))
            if not configs:
                raise ValueError("early_config_prune left no configuration to try")
        if model := self.perf_model:
            count = self.configs_top_k
            if isinstance(count, float) and count <= 1:
                count = max(int(len(self.configs) * count), 1)
            named = (self.nargs or {}) | kwargs
            if len(configs) > count:
                configs = sorted(configs, key=lambda c: model(**named | c.all_kwargs()))[:count]
        return configs

    def do_bench(self, call: Callable[[], Any], quantiles: Sequence[float]) -> Any:
        """Time a trial in the way that the decorator's arguments ask for."""
        if self._do_bench:
            return self._do_bench(call, quantiles=quantiles)
        rep = self.num_reps or 100
        if self.use_cuda_graph:
            return timing.do_bench_cudagraph(call, rep=rep, quantiles=quantiles)
        return timing.do_bench(call, warmup=self.num_warmups or 25, rep=rep, quantiles=quantiles)

    def _bench(self, *args: Any, config: Config, warmup: bool = False, **meta: Any) -> Any:
        """Time one configuration. Subclasses call this, or replace it."""
        keywords = {name: value for name, value in meta.items() if name != "grid"}
        launch = _search.Launch(self, args, meta, name_arguments(self, args) | keywords)
        try:
            return self.do_bench(launch.trial(config), quantiles=_search.QUANTILES)
        except _search.UNFIT:
            return [math.inf] * len(_search.QUANTILES)

    def _has_own_timer(self) -> bool:
        asked = self._do_bench, self.num_reps, self.num_warmups, self.use_cuda_graph
        return any(asked) or type(self)._bench is not Autotuner._bench

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in _BOUND:
            vars(self).pop("_launch_directly", None)

    def __getstate__(self) -> dict[str, Any]:
        dropped = "_call", "_launch_directly", "base_fn"
        return {name: value for name, value in vars(self).items() if name not in dropped}

    @cached_property
    def _call(self) -> _Call:
        return _Call()

    @cached_property
    def _launch_directly(self) -> Callable[..., Any] | None:
        """Takes the grid and the arguments. None if Python must see each launch."""
        fields = [getattr(self, name) for name in _BOUND]
        if type(self).run is not Autotuner.run or not all(map(isinstance, fields, _BOUND.values())):
            return None
        if find_variadic(self) is not None:
            return None
        dispatcher = self.fn._launcher.dispatcher if type(self.fn) is JITFunction else None
        return _native.bind_tuned_launch((self, *fields, dispatcher))

    def _prepare_trial(self, arguments: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if arguments.get(name) is not None:
                _search.overwrite(arguments[name], None)
        if not reset_only:
            names = [name for name in self.restore_value if arguments.get(name) is not None]
            self._saved = {name: _search.duplicate(arguments[name]) for name in names}

    def _undo_trial(self, arguments: dict[str, Any], exception: BaseException | None) -> None:
        for name, saved in self._saved.items():
            _search.overwrite(arguments[name], saved)
        self._saved = {}
