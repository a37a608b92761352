"""From tile IR to a binary, by way of the disk cache."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tegula import _native, knobs
from tegula._lazy import cached_property
from tegula.errors import FrozenError, LaunchError, OutOfResources, PTXASError
from tegula.runtime import _cache, _log, _settings, _toolchain
from tegula.runtime._compiler import causes, diagnostics, recording, requirements
from tegula.runtime._compiler.positions import Positions
from tegula.runtime._compiler.request import Request
from tegula.runtime._toolchain import files, nvidia


def is_frozen() -> bool:
    return _settings.flag("FROZEN")


class Build:
    """One variant, as the cache holds it. `read` gives a stage with the source's own positions."""

    def __init__(self, builder: Builder, entry: _cache.Entry, seconds: float | None = None) -> None:
        self._builder, self._stages = builder, entry.blobs
        self.facts, self.plan = entry.facts, entry.blobs["plan"]
        self.usage: dict[str, Any] = entry.facts["usage"]  # From the assembler's log.
        self.hash = _cache.digest(entry.facts["name"], builder.positions)
        # The time that compiling took. None if it came from the cache.
        self.seconds = seconds

    @cached_property
    def remarks(self) -> list[dict[str, Any]]:
        return self._builder.positions.restore_stacks(self.facts["remarks"])

    def read(self, stage: str) -> bytes:
        if stage not in self._stages:
            self.usage.update(self._builder.assemble(self._stages))
        return self._builder.positions.restore(stage, self._stages[stage])

    def count_spilled_bytes(self) -> int:
        self.read(_toolchain.get_vendor(self._builder.request.target).binary)
        return int(self.usage.get("spilled_bytes", 0))


class Builder:
    """Finds or compiles the variants of a request.

    A variant is for a `sample` launch. Without one it is general: it assumes only the types, and
    whether an array is large. `cuda` is the major version of the drivers that must load it. With
    `is_verbatim`, the code holds the positions of the tile IR as they are.
    """

    def __init__(self, request: Request, cuda: int = 0, is_verbatim: bool = False) -> None:
        self.request = request
        self._cuda = cuda
        self._dumps = bool(_settings.text("DUMP_DIR")) and not is_frozen()
        self.positions = Positions(request.tile_ir, is_verbatim or self._dumps)
        self._portable = request._replace(tile_ir=self.positions.tile_ir)
        self.key = self._portable.make_key()
        self._vendor = _toolchain.get_vendor(request.target)

    def build(
        self,
        sample: _native.LaunchValues | None,
        large_arrays: bool = False,
        known: Sequence[Build] = (),
    ) -> Build:
        """The variant that suits best. `known` are those that the caller found wanting."""
        tools, plans = self._describe_tools(), [build.plan for build in known]
        for entry in (
            () if self._dumps or knobs.compilation.always_compile else _cache.read(self.key)
        ):
            if plan := entry.blobs.get("plan"):
                plans.append(plan)
                if entry.facts["tools"] == tools and _is_wanted(entry, sample, large_arrays):
                    _log.debug(f"found {self.request.name} in the cache")
                    return self.use(Build(self, entry))
        cause = self._find_cause(plans, sample) if _log.is_on() else ""
        build = self._compile(sample, large_arrays, tools)
        _log.info(
            f"compiled {self.request.name} for {self.request.target} in {build.seconds:.2f} s: {cause}",
            kernel=self.request.name,
            cause=cause,
            seconds=build.seconds,
        )
        return self.use(build)

    def reproduce(self, sample: _native.LaunchValues | None, large_arrays: bool) -> Build:
        """The very variant that this sample gives. Another that suits it may have other guards."""
        tools = self._describe_tools()
        wanted = json.dumps([tools, recording.write_sample(sample), large_arrays])
        for entry in _cache.read(self.key):
            made_from = [entry.facts[name] for name in ("tools", "sample", "large_arrays")]
            if entry.blobs and json.dumps(made_from) == wanted:
                return Build(self, entry)
        return self._compile(sample, large_arrays, tools)

    def list_cached(self) -> list[Build]:
        """For frozen mode: all that can be loaded, whatever made it. The most general come last."""
        builds = [Build(self, entry) for entry in self._read_loadable() if entry.blobs]
        return sorted(builds, key=lambda build: -build.plan.count(b"\nguard "))

    def refuse(self, values: _native.LaunchValues, known: Sequence[Build]) -> Exception:
        """The error for a launch that frozen mode cannot serve."""
        entries = list(_cache.read(self.key))
        for entry in entries if not known else ():
            if "out_of_resources" in entry.facts:
                return OutOfResources(*entry.facts["out_of_resources"])
        if not known and any(entry.blobs for entry in entries):
            cause = f"it was assembled for a later driver than this one, of CUDA {self._get_cuda()}"
        else:
            cause = self._find_cause([build.plan for build in known], values)
        notes = [
            f"the base cache {base} is ignored: {objection}"
            for base in _cache.bases()
            if (objection := _cache.find_objection(base))
        ]
        return FrozenError(f"`{self.request.name}` would be compiled", cause, notes)

    def use(self, build: Build) -> Build:
        """Note that the program has a use for this variant."""
        if required := self.request.options.require:
            requirements.check(
                self.request.name, required, build.remarks, build.count_spilled_bytes
            )
        if _cache.record.is_on():
            _cache.record.add(
                self.make_line(build.facts["sample"], build.facts["large_arrays"], build.plan)
            )
        if _settings.flag("REMARKS"):
            for remark in diagnostics.word_remarks(build.remarks, build.usage):
                print(remark, file=sys.stderr)
        return build

    def make_line(self, sample: Any, large_arrays: bool, plan: bytes = b"") -> str:
        """The line of a record from which this variant can be compiled again."""
        cuda = self._get_cuda() if self.request.chip and self._vendor is _toolchain.NVIDIA else 0
        portable = self.request._replace(tile_ir=Positions(self.request.tile_ir).tile_ir)
        return recording.write_variant(portable, sample, large_arrays, cuda, plan)

    def _get_cuda(self) -> int:
        return self._cuda or nvidia.get_cuda()

    def _get_ptxas(self) -> nvidia.Ptxas:
        return nvidia.get_ptxas(self.request.chip or self.request.target, self._get_cuda())

    def _read_loadable(self) -> Iterator[_cache.Entry]:
        for entry in _cache.read(self.key):
            version = entry.facts["tools"]["ptxas"]
            if not version or version[0] <= self._get_cuda():
                yield entry

    def _describe_tools(self) -> dict[str, Any]:
        """What else decides the code. It is not in the key, since frozen mode has no need of it."""
        runs_ptxas = self.request.chip and self._vendor is _toolchain.NVIDIA
        return {
            "ptxas": list(self._get_ptxas().version) if runs_ptxas else None,
            "libraries": list(map(files.hash_contents, self._vendor.find_libraries())),
            "verified": _settings.flag("VERIFY"),
        }

    def _find_cause(self, plans: Sequence[bytes], values: _native.LaunchValues | None) -> str:
        if not plans and _cache.list_keys(self.key) and not any(_cache.read(self.key)):
            return "its entries in the cache are damaged, unreadable, or writable by another user"
        if not plans:
            return causes.among_requests(self.request)
        if values is None:
            return "a general variant is needed"
        return causes.among_variants(plans, values)

    def _compile(
        self, sample: _native.LaunchValues | None, large_arrays: bool, tools: dict[str, Any]
    ) -> Build:
        start, request = time.perf_counter(), self.request
        chip = next(chip for chip in _native.get_chips() if chip.name == request.target)
        if (threads := request.options.num_warps * chip.warp_size) > chip.max_threads:
            raise OutOfResources(threads, chip.max_threads, "threads")
        options = _make_native_options(request, sample, large_arrays)
        if self._dumps:
            options.dump_folder = _make_dump_folder(request, self.key)
        own = [path for path, _ in request.read_libraries().values()]
        stages, found = _native.compile(
            self._portable.tile_ir,
            options,
            list(dict.fromkeys([*own, *self._vendor.find_libraries()])),
            self._get_ptxas().ptx_version if tools["ptxas"] else 0,
            request.options.enable_reflect_ftz,
        )
        facts: dict[str, Any] = {
            "description": request.describe(),
            "tools": tools,
            "sample": recording.write_sample(sample),
            "large_arrays": large_arrays,
        }
        try:
            diagnostics.raise_errors(request, self.positions.restore_stacks(found))
            usage = self.assemble(stages) if request.chip else {}
            if options.verify_each_pass and not request.chip:
                with contextlib.suppress(LaunchError):  # Simulating needs no assembler.
                    usage = self.assemble(stages)
        except OutOfResources as error:
            # Programs catch this and try smaller tiles, as they will again when frozen.
            facts["out_of_resources"] = error.required, error.limit, error.name
            _cache.write(self.key, _cache.Entry(facts, {}))
            if _cache.record.is_on():
                _cache.record.add(self.make_line(facts["sample"], large_arrays))
            raise
        finally:
            if options.dump_folder:
                _dump(options.dump_folder, stages)

        name = _cache.digest(self.key, stages["plan"], tools, sample is None, large_arrays)
        entry = _cache.Entry(facts | {"name": name, "remarks": found, "usage": usage}, stages)
        if not self._dumps:
            _cache.write(self.key, entry, name)
        causes.remember(request, self.key)
        return Build(self, entry, time.perf_counter() - start)

    def assemble(self, stages: dict[str, bytes]) -> dict[str, Any]:
        """Add the stages after LLVM IR, and return what the assembler says of them."""
        request, vendor = self.request, self._vendor
        chip, fuses = request.chip or request.target, request.options.enable_fp_fusion
        ptxas = self._get_ptxas() if vendor is _toolchain.NVIDIA else None
        if vendor.assembly not in stages:
            stages[vendor.assembly] = _native.translate_to_assembly(
                stages["llir"], request.target, ptxas.ptx_version if ptxas else 0, fuses
            )
        text = stages[vendor.assembly]
        if ptxas is None:
            stages[vendor.binary], usage = _native.assemble_amdgcn(text, chip)
            return usage
        linking = nvidia.find_device_runtime(ptxas) if b"\nchild " in stages["plan"] else []
        try:
            stages[vendor.binary], usage = _native.assemble_ptx(
                text, ptxas.path, chip, fuses, linking
            )
        except PTXASError as error:
            ptx = self.positions.restore("ptx", text)
            raise PTXASError(diagnostics.point_at_source(str(error), ptx)) from None
        return usage


def _is_wanted(
    entry: _cache.Entry, sample: _native.LaunchValues | None, large_arrays: bool
) -> bool:
    if entry.facts["sample"] is None:
        return sample is None and entry.facts["large_arrays"] == large_arrays
    return sample is not None and _native.Variant(entry.blobs["plan"]).suits(sample)


def _make_native_options(
    request: Request, sample: _native.LaunchValues | None, large_arrays: bool
) -> _native.CompileOptions:
    options = _native.CompileOptions()
    options.target = request.target
    options.num_warps = request.options.num_warps
    options.num_stages = max(request.options.num_stages, 1)
    options.max_registers = request.options.maxnreg
    options.fuse_float_ops = request.options.enable_fp_fusion
    options.sample = sample
    options.max_shared_bytes = request.shared_bytes
    options.opaque, options.unaligned = list(request.opaque), list(request.unaligned)
    options.large_arrays = large_arrays
    options.checks_promises = request.checks_promises
    settings = *request.disabled, *requirements.list_settings(request.options.require)
    entries = [entry.partition("=") for entry in settings]
    options.disabled = [name for name, _, number in entries if not number]
    options.insisted = {name: int(number) for name, _, number in entries if number}
    options.verify_each_pass = _settings.flag("VERIFY")
    return options


def _make_dump_folder(request: Request, key: str) -> str:
    """Each variant gets a folder of its own."""
    stem = os.path.join(_settings.text("DUMP_DIR"), f"{request.name}-{key[-8:]}")
    folder, number = stem, 1
    while True:
        try:
            os.makedirs(folder)
        except FileExistsError:
            number += 1
            folder = f"{stem}-{number}"
        else:
            return folder


def _dump(folder: str, stages: Mapping[str, bytes]) -> None:
    for stage, data in stages.items():
        with open(os.path.join(folder, f"kernel.{stage}"), "wb") as file:
            file.write(data)
