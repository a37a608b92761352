"""Turns an autotuner's saved choices into configurations of a bundle, with guards on the key."""

from __future__ import annotations

import ast
import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tegula._frontend import DescriptorType
from tegula.aot import _interface
from tegula.aot._signature import Argument, list_leaves
from tegula.language._constexpr import constexpr
from tegula.runtime import Autotuner, Config, JITFunction
from tegula.runtime.autotuner import _choices
from tegula.tools.tensor_descriptor import TensorDescriptor

_Key = tuple[int, ...]


class Configuration(NamedTuple):
    """An untuned kernel has one, with its arguments alone."""

    arguments: Sequence[Argument]  # For every parameter.
    options: Mapping[str, Any] = {}
    guards: Sequence[str] = ()
    # The integers, by their leaves' names, of each launch for which it was chosen.
    launches: Sequence[Mapping[str, int]] = ()


class _Unknown:
    """Stands for a run-time value while a configuration's hook is called."""

    def _refuse(self, *_: Any) -> Any:
        raise ValueError(
            "a configuration's pre_hook uses a run-time argument, and C cannot call it\n"
            "help: let it only set the block shapes of descriptors, and do the rest in the program"
        )

    __getattr__ = __getitem__ = __setitem__ = __bool__ = __index__ = __eq__ = __lt__ = __gt__ = (
        _refuse
    )


def _stand_in(declared: Any) -> Any:
    if isinstance(declared, DescriptorType):
        ones = [1] * len(declared.block_shape)
        described = TensorDescriptor(None, ones, ones, list(declared.block_shape), declared.padding)
        vars(described).update(base=_Unknown(), shape=_Unknown(), strides=_Unknown())
        return described
    return declared.value if isinstance(declared, constexpr) else _Unknown()


def _partition(
    chosen: Mapping[_Key, Config], names: Sequence[str], is_exact: bool
) -> Iterator[tuple[Config, list[str]]]:
    """Regions of keys, each with its conditions. Along each axis in turn, a value goes with the
    saved one that is nearest in ratio."""
    if not names or (not is_exact and len(set(chosen.values())) == 1):
        yield next(iter(chosen.values())), []
        return
    values = sorted({key[0] for key in chosen})
    bounds = [math.isqrt(a * b) if a > 0 else a for a, b in itertools.pairwise(values)]
    for number, value in enumerate(values):
        near = [f"{bound} < {names[0]}" for bound in bounds[:number][-1:]]
        near += [f"{names[0]} <= {bound}" for bound in bounds[number:][:1]]
        rest = {key[1:]: config for key, config in chosen.items() if key[0] == value}
        for config, conditions in _partition(rest, names[1:], is_exact):
            yield config, [*([f"{names[0]} == {value}"] if is_exact else near), *conditions]


def _any_of(regions: Sequence[Sequence[str]]) -> str:
    return " | ".join(" & ".join(conditions) or "1" for conditions in regions)


class Tuning:
    """`record` is a file that has the choices. Without one, they come from the cache."""

    def __init__(
        self, tuner: Autotuner, kernel: JITFunction[Any], record: str | os.PathLike[str] | None
    ) -> None:
        self._tuner, self._kernel = tuner, kernel
        self._saved = _choices.list_saved(kernel, tuner.keys, os.fspath(record or ""))
        tuned = {name for config in tuner.configs for name in config.kwargs}
        self.parameters = [name for name in kernel.arg_names if name not in tuned]

    def configure(self, arguments: Sequence[Argument], target: str) -> list[Configuration]:
        """`arguments` are those of `parameters`."""
        spelled = _interface.spell_integers(arguments)
        keyed = list_leaves([x for x in arguments if x.name in self._tuner.keys])
        if odd := [leaf.name for leaf in keyed if leaf.name not in spelled]:
            raise ValueError(
                f"the key has `{odd[0]}`, and a bundle can choose only by integers\n"
                "help: give it a constant in the signature"
            )
        chosen: dict[_Key, Config] = {}
        launches: dict[Config, list[Mapping[str, int]]] = {}
        for facts in self._list_fitting(arguments, target):
            key = tuple(facts["integers"].get(leaf.name) for leaf in keyed)
            if None not in key and key not in chosen and (config := self._find_config(facts)):
                chosen[key] = config
                launches.setdefault(config, []).append(facts["integers"])
        if not chosen:
            raise ValueError(
                f"no choice is saved for `{self._kernel.__name__}` on {target} with these types "
                f"and constants, of {len(self._saved)} in all\n"
                "help: launch it on such a GPU; to carry its choices here, set TEGULA_RECORD "
                "there and pass --record"
            )

        # Pruning may drop what would be wrong for a launch, so no other key is safe then.
        is_exact = self._tuner.early_config_prune is not None
        regions = list(_partition(chosen, [spelled[leaf.name] for leaf in keyed], is_exact))
        known = [_any_of([conditions for _, conditions in regions])] * is_exact
        return [
            Configuration(
                self._apply(config, arguments),
                config.all_kwargs(),
                [*known, _any_of([conditions for own, conditions in regions if own == config])],
                launches[config],
            )
            for config in launches
        ]

    def _list_fitting(self, arguments: Sequence[Argument], target: str) -> list[_choices.Facts]:
        """Those that were made for the same constants come first, and then the latest."""
        leaves = list_leaves(arguments)
        elements = {x.name: x.type.element_ty.name for x in leaves if x.type.is_ptr()}
        constants = {x.name: _choices.spell(x.declared) for x in arguments if not x.leaves}

        def differences(saved: Mapping[str, str]) -> int:
            return sum(constants.get(name, value) != value for name, value in saved.items())

        fitting = [
            facts
            for facts in self._saved
            if (facts["target"], facts["elements"]) == (target, elements)
            and not differences(facts["values"])
        ]
        return sorted(fitting, key=lambda facts: differences(facts["constants"]))

    def _find_config(self, facts: _choices.Facts) -> Config | None:
        configs = self._tuner.configs
        for config in configs:
            if _choices.spell_config(config) == facts["config"]:
                return config
        # Pruning may make configurations of its own.
        if not self._tuner.early_config_prune or any(config.pre_hook for config in configs):
            return None
        values = {name: ast.literal_eval(text) for name, text in facts["config"].items()}
        options = {name: values.pop(name) for name in values.keys() - set(self._kernel.arg_names)}
        return Config(values, **options)

    def _apply(self, config: Config, arguments: Sequence[Argument]) -> list[Argument]:
        given = {argument.name: argument for argument in arguments}
        if config.pre_hook:
            named = {name: _stand_in(argument.declared) for name, argument in given.items()}
            try:
                config.pre_hook(named | config.all_kwargs())
            except TypeError:
                _Unknown()._refuse()
            for name, argument in given.items():
                if isinstance(argument.declared, DescriptorType):
                    declared = argument.declared._replace(
                        block_shape=tuple(named[name].block_shape)
                    )
                    given[name] = argument._replace(declared=declared)
        for parameter in self._kernel.params:
            if parameter.name not in given:
                value = config.kwargs.get(parameter.name, parameter.default)
                given[parameter.name] = Argument(parameter.name, repr(value), constexpr(value))
        return [given[name] for name in self._kernel.arg_names]
