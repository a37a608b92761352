"""The autotuner's choices on the disk.

Version 2 has a folder for each kernel, so that its choices can be listed, and says in each entry
what it was made for. Version 1 had only a hash of all that, and the configuration's position.
"""

from __future__ import annotations

import numbers
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tegula import _native, knobs
from tegula.language import _types
from tegula.language._constexpr import constexpr
from tegula.runtime import _arrays, _cache, _driver
from tegula.runtime.autotuner._config import Config
from tegula.runtime.kernel import JITFunction
from tegula.tools.tensor_descriptor import TensorDescriptor

KIND = "choice"
_VERSION = 2
PLAIN = (int, float, str, type(None))

Facts = dict[str, Any]
_FACTS = {
    **dict.fromkeys(("name", "device", "target"), str),
    **dict.fromkeys(("config", "constants", "values", "integers", "elements"), dict),
    "key": list,
    "time": float,
}


def spell(value: Any) -> str:
    """The same in every process, unless it holds an address."""
    if isinstance(value, constexpr):
        return spell(value.value)
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(spell, value))})"
    if isinstance(value, _types.dtype):
        return value.name
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        return repr(value.item())
    return getattr(value, "__qualname__", None) or repr(value)


def spell_config(config: Config) -> dict[str, str]:
    return {name: spell(value) for name, value in config.all_kwargs().items()}


def _list_leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Named as the kernel's own parameters are."""
    if isinstance(value, TensorDescriptor):
        yield name, value.base
        yield from _list_leaves(f"{name}.shape", tuple(value.shape))
        yield from _list_leaves(f"{name}.stride", tuple(value.strides[:-1]))
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _list_leaves(f"{name}.{index}", item)
    else:
        yield name, value


def _find_folder(kernel: JITFunction[Any], keys: Sequence[str]) -> str:
    return _cache.digest(KIND, _VERSION, kernel.cache_key, list(keys))


def list_saved(kernel: JITFunction[Any], keys: Sequence[str], record: str = "") -> list[Facts]:
    """From the cache, or else from a record. The latest come first."""
    folder = _find_folder(kernel, keys)
    if record:
        items = (item for _, item in _cache.record.read(record) if item.get("folder") == folder)
        found = [check(item)["facts"] for item in items]
    else:
        found = [entry.facts for entry in _cache.read(folder, _cache.TUNING)]
    return sorted(found, key=lambda facts: -facts["time"])


def check(item: Facts) -> Facts:
    """A line of a record."""
    _cache.check_key(item["folder"])
    for name, kind in _FACTS.items():
        if not isinstance(item.get("facts"), dict) or not isinstance(item["facts"].get(name), kind):
            raise ValueError(f"a choice in the record lacks its {name}")
    return item


def restore(item: Facts) -> None:
    """Save, for every user, what a line of a record holds."""
    folder, facts = item["folder"], item["facts"]
    _cache.write(folder, _cache.Entry(facts, {}), facts["name"], _cache.TUNING)
    _cache.publish(folder, facts["name"], _cache.TUNING)


class Choice:
    """The place of one launch's choice. `named` has its arguments, and `configs` are pruned."""

    def __init__(
        self,
        kernel: JITFunction[Any],
        keys: Sequence[str],
        key: tuple[Any, ...],
        named: Mapping[str, Any],
        configs: Sequence[Config],
    ) -> None:
        self._kernel, self._keys, self._key = kernel, keys, key
        self._named, self._configs = named, configs
        self._gpu: _native.DeviceProperties = _driver.current_gpu()
        self._folder = _find_folder(kernel, keys)
        given = (p.name for p in kernel.params if p.is_constexpr and p.name in named)
        self.facts: Facts = {
            "key": list(map(spell, key)),
            "constants": {name: spell(named[name]) for name in given},
            "device": self._gpu.name,
            "target": _driver.choose_target(self._gpu.chip)[0],
        }
        self._name = _cache.digest(self.facts, list(map(spell_config, configs)))
        # An array in the key is told from others by its identity.
        self.can_be_saved = not any(" at 0x" in text for text in self.facts["key"]) and not any(
            hasattr(value, "data_ptr") for value in key
        )
        self._uses_disk = knobs.autotuning.cache and self.can_be_saved

    def _match(self, facts: Facts) -> list[Config]:
        return [config for config in self._configs if spell_config(config) == facts["config"]][:1]

    def list_candidates(self, is_frozen: bool) -> Iterator[Config]:
        """When frozen, a choice for this key that was made for other constants or another GPU of
        the same target will do: a run's first launch with a key also decides for later ones."""
        if self._uses_disk or (is_frozen and self.can_be_saved):
            for entry in _cache.read(self._folder, _cache.TUNING, self._name):
                yield from self._match(entry.facts)
            yield from self._read_version_1()
        if is_frozen and self.can_be_saved:
            for facts in self.list_for_target():
                if facts["key"] == self.facts["key"]:
                    yield from self._match(facts)

    def list_for_target(self) -> list[Facts]:
        saved = list_saved(self._kernel, self._keys)
        return [facts for facts in saved if facts["target"] == self.facts["target"]]

    def _read_version_1(self) -> Iterator[Config]:
        kernel, gpu = self._kernel, self._gpu
        constants = [self._named.get(p.name) for p in kernel.params if p.is_constexpr]
        source, chips = kernel._hash_source(follows_closures=False), _driver.choose_target(gpu.chip)
        key = _cache.digest(1, source, self._key, constants, self._configs, gpu.name, chips)
        for entry in (*_cache.read(key, _cache.TUNING), *_cache.read(key)):
            yield self._configs[entry.facts["best"]]

    def save(self, config: Config, is_new: bool) -> None:
        """On the disk, unless it is there, and in the record."""
        is_there = not is_new and any(_cache.read(self._folder, _cache.TUNING, self._name))
        writes, records = self._uses_disk and not is_there, _cache.record.is_on()
        if not (writes or (records and self.can_be_saved)):
            return
        at_run_time = (p.name for p in self._kernel.params if not p.is_constexpr)
        named = ((name, self._named.get(name)) for name in at_run_time)
        leaves = dict(leaf for item in named for leaf in _list_leaves(*item))
        integers = {name: int(x) for name, x in leaves.items() if isinstance(x, numbers.Integral)}
        arrays = {
            name: _arrays.describe(x) for name, x in leaves.items() if not isinstance(x, PLAIN)
        }
        facts = self.facts | {
            "name": self._name,
            "time": time.time(),
            "config": spell_config(config),
            # For a bundle, which is compiled for such a launch.
            "values": {
                name: spell(self._named[name]) for name in self._keys if name in self._named
            },
            "integers": integers,
            "elements": {name: array.dtype.name for name, array in arrays.items() if array},
        }
        if writes:
            _cache.write(self._folder, _cache.Entry(facts, {}), self._name, _cache.TUNING)
        if records:
            line = {"kernel": self._kernel.__name__, "folder": self._folder, "facts": facts}
            identity = self._folder, self._name, facts["config"]
            _cache.record.add(_cache.record.make_line(KIND, identity, line))
