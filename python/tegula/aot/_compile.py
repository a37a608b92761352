"""From a kernel and a signature to the files of a bundle."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tegula import _native
from tegula.aot import _bundle, _c_source, _interface, _variants
from tegula.aot._signature import list_leaves, parse_signature
from tegula.aot._sources import IRSource, PythonSource
from tegula.aot._tuned import Configuration, Tuning
from tegula.errors import CompilationError, OutOfResources, PTXASError
from tegula.runtime import Autotuner, JITFunction, KernelInterface, _compiler
from tegula.runtime._pickling import unwrap
from tegula.runtime.compiled import get_stages

_OPTIONS = {
    "num_warps",
    "num_stages",
    "maxnreg",
    "enable_fp_fusion",
    "debug",
    "extern_libs",
    "require",
}
_Path = str | os.PathLike[str]


def compile(
    kernel: KernelInterface[Any] | _Path,
    *,
    signature: str,
    grid: str,
    targets: Sequence[str],
    output: _Path,
    name: str | None = None,
    emit: str | None = None,
    large_arrays: bool = False,
    tuned: bool = False,
    record: _Path | None = None,
    ptx: bool = True,
    **options: Any,
) -> list[Path]:
    """Compile a jit function, or a file of tile IR, into the folder `output`. Return the files.

    `signature` has a type or a constant for each parameter, as in `*fp32:16, i32, 1024`, and `grid`
    is up to three expressions over the parameters, as in `cdiv(n, BLOCK)`. `name` is that of the
    files and of the C function. `options` are those of a launch, such as `num_warps`.

    With `tuned`, the autotuner's saved choices, from the cache or from the file `record`, fill in
    the parameters that the signature then leaves out. `ptx` adds code for NVIDIA's later chips.
    `emit` asks for just one stage, such as `ptx`, of code that assumes the signature and, unless
    `large_arrays` is set, that no array is large. After an error, nothing has been written.
    """
    function = next((x for x in unwrap(kernel) if isinstance(x, JITFunction)), None)
    source = PythonSource(function) if function else IRSource(kernel)  # type: ignore[arg-type]
    name = name or source.name
    if not _c_source.is_free_name(name):
        raise ValueError(f"`{name}` cannot name a C function\nhelp: choose another with --name")
    targets = _check_targets(targets, emit)
    if large_arrays and not emit:
        raise ValueError("--large-arrays goes with --emit; a bundle takes arrays of any size")
    if not isinstance(signature, str) or not isinstance(grid, str):
        raise TypeError(
            "the signature and the grid are text, such as '*fp32, i32, 1024' and 'cdiv(n, BLOCK)'"
        )
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"there is no option {', '.join(sorted(unknown))} ahead of time")

    if tuned or record:
        tuner = next((x for x in unwrap(kernel) if isinstance(x, Autotuner)), None)
        if not (tuner and function):
            raise ValueError(
                f"--tuned needs a kernel under @autotune, which `{source.name}` is not"
            )
        if emit or any(options.get(each) for each in ("num_warps", "num_stages")):
            raise ValueError("--tuned chooses the warps and the stages, and makes a whole bundle")
        tuning = Tuning(tuner, function, record)
        help = "with --tuned, leave out those that the configurations set"
        arguments = parse_signature(signature, tuning.parameters, help)
        configured = {target: tuning.configure(arguments, target) for target in targets}
    else:
        arguments = parse_signature(signature, source.parameters, source.signature_help)
        configured = {target: [Configuration(arguments)] for target in targets}

    maker, folder = _Maker(source, name, grid, options), Path(output)
    earlier = _bundle.list_binaries(folder, name)
    if emit:
        files = {
            f"{name}.{target}.{emit}": maker.emit(configuration, target, emit, large_arrays)
            for target, (configuration,) in configured.items()
        }
        if taken := earlier & files.keys():
            raise ValueError(
                f"{folder / min(taken)} is part of a bundle\n"
                "help: emit into another folder, or under another --name"
            )
        return _write_all(folder, files, stale=())

    parts = maker.make_parts(configured, ptx)
    leaves = list_leaves(arguments)
    files = {
        **{variant.file: variant.code for part in parts for variant in part.variants},
        f"{name}.h": _c_source.write_header(name, leaves).encode(),
        f"{name}.c": _c_source.write_source(name, leaves, parts).encode(),
        f"{name}.json": _bundle.write_manifest(name, arguments, parts, bool(tuned or record)),
    }
    return _write_all(folder, files, stale=earlier - files.keys())


def _check_targets(targets: Sequence[str], emit: str | None) -> list[str]:
    if isinstance(targets, str) or not targets:
        raise ValueError(f"targets is a list of one or more chips, got {targets!r}")
    for target in map(_compiler.check_target, targets):
        if emit not in (None, *(stages := get_stages(target))):
            raise ValueError(f"{target} has no stage {emit!r}; choose from {', '.join(stages)}")
    return list(dict.fromkeys(targets))


class _Maker:
    def __init__(
        self, source: PythonSource | IRSource, name: str, grid: str, options: Mapping[str, Any]
    ) -> None:
        self._source, self._name, self._grid, self._options = source, name, grid, options

    def _prepare(
        self, configuration: Configuration, goal: _compiler.Goal
    ) -> tuple[str, _compiler.Request]:
        """Its interface, and its request."""
        arguments = configuration.arguments
        grid = _interface.parse_grid(self._grid, arguments)
        interface = _interface.write_plan(self._name, arguments, grid, configuration.guards)
        options = _compiler.Options.read({**self._options, **configuration.options})
        return interface, self._source.request(arguments, options, goal)

    def emit(
        self, configuration: Configuration, target: str, stage: str, large_arrays: bool
    ) -> bytes:
        chip = target if stage in get_stages(target)[-2:] else None
        _, request = self._prepare(configuration, _compiler.Goal(target, chip))
        if stage == "tile":
            return request.tile_ir.encode()
        # Nothing will check guards for this code, so the hints go into the IR.
        multiples = [leaf.multiple_of for leaf in list_leaves(configuration.arguments)]
        hinted = request._replace(
            tile_ir=_native.promise_multiples(request.tile_ir, multiples),
            disabled=(*request.disabled, "windows", "window-stores"),  # Nor encode tensor maps.
        )
        return _variants.build(hinted, None, large_arrays).read(stage)

    def make_parts(
        self, configured: Mapping[str, Sequence[Configuration]], with_ptx: bool
    ) -> list[_bundle.Part]:
        parts = []
        for target, configurations in configured.items():
            kind = get_stages(target)[-1]
            parts += self._make(configurations, _compiler.Goal(target, target), target, kind)
        if with_ptx and (portable := _variants.choose_portable_goal(list(configured))):
            newest, goal = portable
            try:
                parts += self._make(configured[newest], goal, "later", "ptx")
            except (CompilationError, OutOfResources, PTXASError) as error:
                problem = str(error).partition("\n")[0]
                warnings.warn(
                    f"the bundle has no PTX for later chips, since for {goal.target}: {problem}",
                    stacklevel=3,
                )
        return parts

    def _make(
        self, configurations: Sequence[Configuration], goal: _compiler.Goal, label: str, kind: str
    ) -> list[_bundle.Part]:
        parts = []
        for index, configuration in enumerate(configurations, start=1):
            interface, request = self._prepare(configuration, goal)
            builds = _variants.build_all(
                request, configuration.arguments, interface, configuration.launches
            )
            stem = f"{self._name}.{label}" + f".c{index}" * (len(configurations) > 1)
            variants = [
                _bundle.Variant(
                    f"{stem}{f'.{number}' * (number < len(builds))}.{kind}", plan, build.read(kind)
                )
                for number, (plan, build) in enumerate(builds.items(), start=1)
            ]
            parts.append(_bundle.Part(interface, variants))
        return parts


def _write_all(folder: Path, files: dict[str, bytes], stale: Iterable[str]) -> list[Path]:
    """Nothing takes its place until all has been written."""
    folder.mkdir(parents=True, exist_ok=True)
    if taken := [name for name in files if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{folder / taken[0]} is a folder")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".tegula-") as staging:
        for name, data in files.items():
            Path(staging, name).write_bytes(data)
        written = [Path(staging, name).replace(folder / name) for name in files]
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    return written
