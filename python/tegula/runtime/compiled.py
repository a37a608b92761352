"""What a launch returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tegula import _native
from tegula._lazy import cached_property
from tegula.runtime import _compiler, _driver, _toolchain

if TYPE_CHECKING:
    from tegula._explain import Explanation
    from tegula._predict import Launch

STAGES = ("tile", "block", "plan", "llir", "ptx", "cubin", "amdgcn", "hsaco")
_FIRST_WITH_PDL = 90


def get_stages(target: str) -> tuple[str, ...]:
    """In order, ending with the assembly and the binary."""
    vendor = _toolchain.get_vendor(target)
    return (*STAGES[:4], vendor.assembly, vendor.binary)


class Recording(NamedTuple):
    """Every kernel that is compiled while `tegula explain` runs a script."""

    kernels: list[CompiledKernel]
    simulates: bool


recording: Recording | None = None


class Metadata(NamedTuple):
    name: str
    target: str
    num_warps: int
    num_stages: int
    num_ctas: int
    threads: int  # Per block, with any warps that the compiler added.
    shared: int  # Bytes per block.

    @property
    def cluster_dims(self) -> tuple[int, int, int]:
        """For the Inductor of torch 2.8. A launch forms its own clusters."""
        return 1, 1, 1


class _Stages(Mapping[str, Any]):
    """A kernel made for the simulator is assembled only if someone asks."""

    def __init__(self, request: _compiler.Request, build: _compiler.Build) -> None:
        self._build = build
        self._names = get_stages(request.target)
        self._read: dict[str, Any] = {"tile": request.tile_ir}

    def __getitem__(self, stage: str) -> Any:
        if stage not in self._names:
            raise KeyError(f"there is no stage {stage!r}; there are {', '.join(self._names)}")
        if stage not in self._read:
            data = self._build.read(stage)
            self._read[stage] = data if stage == self._names[-1] else data.decode(errors="replace")
        return self._read[stage]

    def __contains__(self, stage: object) -> bool:
        return stage in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class CompiledKernel:
    """One variant of a kernel, compiled for one target.

    `asm` holds each stage: the text of `tile`, `block`, `plan`, `llir` and `ptx`, and the bytes of
    `cubin`; for AMD the last two are `amdgcn` and `hsaco`. `kernel[grid](*arguments)` launches it
    again, given every parameter in order.
    """

    # Whether it was ever the autotuner's choice. None if it was never a candidate.
    _has_won: bool | None = None
    _simulation: _native.Simulation | None = None
    # What `explain` gives times for. A GPU's warm launches do not renew it.
    _last_launch: Launch | None = None

    def __init__(
        self,
        request: _compiler.Request,
        build: _compiler.Build,
        launch: Callable[..., Any] | None = None,
    ) -> None:
        options, variant = request.options, _native.Variant(build.plan)
        self._build = build
        self._constants = request.constants
        self._launch: Any = launch
        self._options = options
        self._binary = get_stages(request.target)[-1]
        self._last_stage = self._binary if request.chip else "llir"
        self.name = request.name
        self.hash = build.hash
        self.asm: Mapping[str, Any] = _Stages(request, build)
        self.metadata = Metadata(
            variant.name,
            request.target,
            options.num_warps,
            options.num_stages,
            options.num_ctas,
            variant.threads,
            variant.shared_bytes,
        )
        if recording:
            recording.kernels.append(self)

    @property
    def n_regs(self) -> int:
        """Registers per thread."""
        return self._usage("registers")

    @property
    def n_spills(self) -> int:
        """32-bit words of local memory per thread."""
        return self._usage("local_bytes") // 4

    @property
    def remarks(self) -> list[str]:
        """The fast paths that were missed, and why."""
        return _compiler.word_remarks(self._build.remarks, self._build.usage)

    def explain(self) -> Explanation:
        """What became of each line. Print it, or call its `to_dict`, `to_json` or `to_html`."""
        from tegula._explain import Explanation

        return Explanation([self])

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        # Other arguments may break this variant's guards, so it is chosen anew.
        def launch(*args: Any, stream: int | None = None) -> None:
            self._launch(grid, args, self._options._asdict(), stream)

        return launch

    def run(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        """Triton's raw launch. A function, two kinds of metadata and two hooks precede the arguments."""
        self[x, y, z](*rest[5:], stream=stream)

    @property
    def module(self) -> int | None:
        """The driver's handle, once this has loaded it on the current GPU. None if it is simulated."""
        if self._last_stage != self._binary or not _driver.find_gpu():
            return None
        return self._variant.load(_native.get_device(_driver.current_ordinal()))[0]

    def __repr__(self) -> str:
        return f"<compiled kernel {self.name} for {self.metadata.target}>"

    def _usage(self, name: str) -> int:
        self.asm[self._binary]
        return int(self._build.usage[name])

    def _disassemble(self) -> str:
        """SASS with its source lines. Empty if that is not what it has, or no tool is installed."""
        return _toolchain.nvidia.disassemble(self.asm["cubin"]) if "cubin" in self.asm else ""

    def _init_handles(self) -> None:
        """Programs written for Triton call this before they read `n_regs`, which is always ready."""

    @cached_property
    def _variant(self) -> _native.Variant:
        # Code for an older chip has lost its wait for the kernel before it.
        chip = _driver.get_chip(self.metadata.target)
        return _native.Variant(
            self._build.plan,
            self.asm[self._binary] if self._last_stage == self._binary else b"",
            overlaps_previous=self._options.launch_pdl and chip.generation >= _FIRST_WITH_PDL,
            cooperative=self._options.launch_cooperative_grid,
        )
