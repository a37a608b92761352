"""Compiles a recorded launch with no GPU, by whichever build answers `import triton`."""

import functools
import hashlib
import importlib
import os
import pickle
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.builds import CACHE, Build
from benchmarks.corpus import loops
from benchmarks.corpus.launches import Corpus, Launch, Storage

_STAGES = ("tile", "block", "plan", "ttgir", "ptx", "cubin", "amdgcn", "hsaco")
_POSITIONS = re.compile(
    r"^\s*(\.(loc|file)\s|\S*L_*(tmp|func_\w+)\d+:|//|; ).*\n|^\s*\.section\s+\.debug[\s\S]*", re.M
)


_TRIVIAL = Launch("", (1,), {}, [Storage(1, "int8", "", [])])


class _Dtype(str):
    """Both compilers know a type by its name, and Triton's descriptors ask for its size."""

    @property
    def itemsize(self) -> int:
        return int(re.findall(r"\d+", f"{self} 8")[0]) // 8


@dataclass
class _Array:
    """With no address, Tegula takes it for a placeholder. Triton wants only its alignment."""

    dtype: _Dtype
    address: int

    def data_ptr(self) -> int:
        return self.address


def _cpu_seconds() -> float:
    """With the children's, such as the assembler."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _disassemble(cubin: Path) -> str:
    """By the nvdisasm on the path, or else by the one that Triton ships."""
    folders = [*os.get_exec_path(), *(f"{x}/triton/backends/nvidia/bin" for x in sys.path)]
    if not (tool := shutil.which("nvdisasm", path=os.pathsep.join(folders))):
        return ""
    return subprocess.run([tool, "-c", "-ndf", cubin], capture_output=True, text=True).stdout


class _Tegula:
    """Tells the compiler of the recorded addresses, and spares ptxas the code that it has seen."""

    def __init__(self, target: str, assembles: bool) -> None:
        from tegula import _native

        self.target, self._assembles = target, assembles
        self.chip = next(chip for chip in _native.get_chips() if chip.name == target)
        self.pointers: list[tuple[int, int, int]] = []
        self.memo: dict[str, Any] = {}
        self._any_result: Any = None
        os.environ["TEGULA_TARGET"] = target
        native: Any = _native
        self._assemble, native.assemble_ptx = native.assemble_ptx, self._assemble_once
        place = native.LaunchValues.set_pointer

        def set_pointer(values: Any, index: int, address: int, *storage: int) -> None:
            # A placeholder is given a large array of its own, at an address other than zero.
            place(values, index, *(self.pointers.pop(0) if address else (address, *storage)))

        native.LaunchValues.set_pointer = set_pointer

    def _assemble_once(self, ptx: bytes, *options: Any) -> Any:
        if not self._assembles:  # Nothing reads the binary, so any will do.
            self._any_result = self._any_result or self._assemble(ptx, *options)
            return self._any_result
        path = CACHE / "cubins" / _digest(_POSITIONS.sub("", ptx.decode()) + repr(options[1:]))
        if not path.exists():
            start = _cpu_seconds()
            cubin, usage = self._assemble(ptx, *options)
            seconds = _cpu_seconds() - start
            path.parent.mkdir(parents=True, exist_ok=True)
            (own := path.with_suffix(f".{os.getpid()}")).write_bytes(cubin)
            memo = {"result": (cubin, usage), "seconds": seconds, "sass": _disassemble(own)}
            own.write_bytes(pickle.dumps(memo))
            own.replace(path)
            self.memo["spent"] = _cpu_seconds() - start
        self.memo |= pickle.loads(path.read_bytes())
        return self.memo["result"]

    def count_resident_blocks(self, threads: int, registers: int, shared: int) -> int:
        chip, warps = self.chip, threads // self.chip.warp_size
        # Release 0.1.0 cannot say.
        return (
            chip.count_resident(warps, registers, shared) if hasattr(chip, "count_resident") else 0
        )


class _AbsentGpu:
    """All that Triton asks of a driver in order to compile."""

    def __init__(self, target: str) -> None:
        self._target = target

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        if self._target.startswith("sm_"):
            return GPUTarget("cuda", int(self._target[3:].rstrip("a")), 32)
        return GPUTarget("hip", self._target, 64 if self._target.startswith("gfx9") else 32)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def _do_nothing(x: "Any") -> None:
    pass


class Compiler:
    """One for each process."""

    def __init__(self, build: Build, target: str, assembles: bool, scratch: Path) -> None:
        build.activate(scratch / str(os.getpid()))
        self._build, self._assembles = build, assembles or not target.startswith("sm_")
        self._tegula = None if build.is_triton else _Tegula(target, assembles)
        if build.is_triton:
            importlib.import_module("triton").runtime.driver.set_active(_AbsentGpu(target))
        # The first compilation of a process also imports modules and hashes the compiler.
        importlib.import_module("triton").jit(_do_nothing).warmup(
            self._make_array(_TRIVIAL, 0, 0, "int8"), grid=(1,)
        )

    def _make_array(self, launch: Launch, number: int, offset: int, dtype: str) -> _Array:
        if not self._tegula:
            return _Array(_Dtype(dtype), offset)
        begin = (number + 1) << 36
        self._tegula.pointers.append((begin + offset, begin, begin + launch.storages[number].size))
        return _Array(_Dtype(dtype), 0)

    def compile(self, function: Any, launch: Launch) -> tuple[dict[str, Any], dict[str, Any]]:
        """The facts and the stages. `seconds` is the processor's time, with the assembler's."""
        tegula = self._tegula
        if tegula:
            tegula.pointers.clear()
            tegula.memo.clear()
        for tool in ("TEGULA", "TRITON"):
            shutil.rmtree(os.environ[f"{tool}_CACHE_DIR"], ignore_errors=True)
        arguments = launch.bind(functools.partial(self._make_array, launch))
        start = _cpu_seconds()
        kernel = function.warmup(grid=launch.grid, **arguments | self._build.setting.options)
        stages = {stage: kernel.asm[stage] for stage in _STAGES if stage in kernel.asm}
        seconds, memo = _cpu_seconds() - start, tegula.memo if tegula else {}
        assembly = _POSITIONS.sub("", stages.get("ptx") or stages["amdgcn"])
        facts = {
            "seconds": round(seconds - memo.get("spent", 0) + memo.get("seconds", 0), 3),
            "assembler_seconds": round(memo.get("seconds", 0), 3),
            "code": _digest(assembly),
            "lines": len(re.findall(r"^\s*[@a-z{]", assembly, re.M)),
            "shared": kernel.metadata.shared,
        }
        if tegula:
            facts |= {"plan": _digest(stages["plan"]), "threads": kernel.metadata.threads}
        if tegula and self._assembles:
            facts |= {"registers": kernel.n_regs, "spills": kernel.n_spills}
            sizes = facts["threads"], facts["registers"], facts["shared"]
            facts["blocks"] = tegula.count_resident_blocks(*sizes)
            stages |= {"sass": memo.get("sass"), "remarks": "\n".join(kernel.remarks)}
        facts |= loops.count_main_loop(stages.get("sass") or assembly)
        return facts | {"loop_in": "sass" if stages.get("sass") else "assembly"}, stages

    def compile_into(self, folder: Path, corpus: Corpus, name: str) -> dict[str, Any]:
        """Leaves each stage in a file of the launch's name."""
        launch = corpus.launches[name]
        for old in folder.glob(f"{name}.*"):
            old.unlink()
        try:
            facts, stages = self.compile(corpus.load_kernel(launch), launch)
        except Exception as error:
            return {"failure": f"{type(error).__name__}: {error}"[:2000]}
        for stage, data in stages.items():
            if data:
                data = data.encode() if isinstance(data, str) else data
                (folder / f"{name}.{stage}").write_bytes(data)
        return facts
