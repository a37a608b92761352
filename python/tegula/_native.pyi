from collections.abc import Callable, Iterable, Sequence
from typing import Any

BUILD_ID: bytes
MAX_VARIANTS: int
SIMULATED_MULTIPROCESSORS: int

# Runtime.cpp

class DeviceProperties:
    ordinal: int
    name: str
    chip: str
    multiprocessors: int
    warp_size: int
    shared_bytes: int
    registers: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int

class Device:
    properties: DeviceProperties
    def can_access(self, address: int, /) -> bool: ...
    def find_storage(self, address: int, /) -> tuple[int, int]: ...
    def copy(self, to: int, source: int, size: int, /) -> None: ...
    def order_streams(self, stream: int, after: int, /) -> None: ...
    def finish(self, stream: int, /) -> None: ...
    def allocate(self, size: int, /) -> int: ...
    def free(self, address: int, /) -> None: ...

def find_cuda_version() -> int: ...
def get_current_ordinal() -> int: ...
def get_device(ordinal: int, /) -> Device: ...
def describe_device(ordinal: int, /) -> DeviceProperties: ...
def find_owner(address: int, /) -> int | None: ...
def synchronize() -> None: ...

class LaunchValues:
    arguments: list[int]
    storages: list[tuple[int, int]]
    grid: list[int]
    multiprocessors: int
    def __init__(self, arguments: Sequence[int], grid: Sequence[int], /) -> None: ...
    def set_pointer(self, index: int, address: int, begin: int, end: int, /) -> None: ...

class Variant:
    name: str
    target: str
    threads: int
    shared_bytes: int
    cluster_size: int
    def __init__(
        self,
        plan: bytes,
        binary: bytes = b"",
        overlaps_previous: bool = False,
        cooperative: bool = False,
    ) -> None: ...
    def admits(self, values: LaunchValues, /) -> bool: ...
    def suits(self, values: LaunchValues, /) -> bool: ...
    def list_broken_guards(self, values: LaunchValues, /) -> list[str]: ...
    def list_gains(self, values: LaunchValues, /) -> list[str]: ...
    def evaluate_grid(self, values: LaunchValues, /) -> list[int]: ...
    def is_loaded(self, device: Device, /) -> bool: ...
    def load(self, device: Device, /) -> tuple[int, int]: ...
    def launch(self, device: Device, values: LaunchValues, stream: int, /) -> None: ...

class Bundle:
    def add_interface(self, plan: str, /) -> None: ...
    def add(self, plan: str, code: bytes, /) -> None: ...
    def load(self, device: Device, /) -> None: ...
    def launch(self, device: Device, values: LaunchValues, stream: int, /) -> None: ...

# Compiler.cpp

class StridedLayout:
    def __init__(self, shape: Sequence[int], strides: Sequence[int], /) -> None: ...
    def __call__(self, index: int, /) -> int: ...

class Swizzle:
    def __init__(self, bits: int, base: int, shift: int, /) -> None: ...
    def __call__(self, offset: int, /) -> int: ...

def count_bank_conflicts(addresses: Sequence[int], lane_bytes: int, /) -> int: ...

class MatrixInstruction:
    name: str
    operands: str
    accumulator: str
    m: int
    n: int
    k: int
    warps: int
    transposes: bool
    is_async: bool
    is_scaled: bool

class Chip:
    instructions: list[MatrixInstruction]
    copies_async: bool
    name: str
    generation: int
    warp_size: int
    max_threads: int
    shared_bytes: int
    all_shared_bytes: int
    warps: int
    blocks: int
    registers: int
    multiprocessors: int
    is_measured: bool
    shared_bytes_per_cycle: float
    def get_register_limit(self, warps: int, /) -> int: ...
    def count_fitting_stages(self, stage_bytes: int, /) -> int: ...
    def count_resident(self, warps: int, registers: int, shared_bytes: int, /) -> int: ...

class CompileOptions:
    target: str
    num_warps: int
    num_stages: int
    max_registers: int
    fuse_float_ops: bool
    sample: LaunchValues | None
    max_shared_bytes: int
    opaque: list[int]
    unaligned: list[int]
    large_arrays: bool
    checks_promises: bool
    disabled: list[str]
    insisted: dict[str, int]
    dump_folder: str
    verify_each_pass: bool

def get_chips() -> list[Chip]: ...
def compile(
    tile_ir: str,
    options: CompileOptions,
    libraries: list[str],
    ptx_version: int,
    flushes: bool = True,
) -> tuple[dict[str, bytes], list[dict[str, Any]]]: ...
def explain(block_ir: bytes, /) -> str: ...
def print_bytecode(bytecode: bytes, /) -> str: ...
def promise_multiples(tile_ir: str, multiples: list[int], /) -> str: ...
def translate_to_assembly(llir: bytes, target: str, ptx_version: int, fuses: bool, /) -> bytes: ...
def assemble_amdgcn(text: bytes, chip: str, /) -> tuple[bytes, dict[str, Any]]: ...
def assemble_ptx(
    ptx: bytes, ptxas: str, chip: str, fuses: bool, linking: list[str], /
) -> tuple[bytes, dict[str, Any]]: ...
def rewrite_line_table(
    binary: bytes, files: dict[str, tuple[bytes, int, int, dict[int, int]]], /
) -> bytes: ...
def find_written_parameters(tile_ir: str, /) -> set[int] | None: ...
def run_optimizer_tool(arguments: list[str], /) -> int: ...

# Prediction.cpp

CALIBRATION: dict[str, float]

class Remedy:
    NONE: Remedy
    WIDEN: Remedy
    PIPELINE: Remedy
    MULTIPLY: Remedy
    OVERLAP: Remedy
    STAY: Remedy
    SWIZZLE: Remedy
    UNSPILL: Remedy
    DIVIDE: Remedy

class Resources:
    def __init__(self, threads: int, shared: int, registers: int, spilled: int, /) -> None: ...

class Predictor:
    def __init__(
        self,
        planned_ir: bytes,
        block_ir: bytes,
        resources: Resources,
        values: LaunchValues,
        read: Callable[[int, int], bytes],
        /,
    ) -> None: ...
    def list_guesses(self) -> list[list[tuple[str, int, int]]]: ...
    def predict(
        self,
        remedy: Remedy = ...,
        places: Sequence[Sequence[tuple[Any, ...]]] = (),
        calibration: dict[str, float] = ...,
    ) -> dict[str, Any]: ...

# Simulator.cpp

class Node:
    def __init__(self, ranks: int, /) -> None: ...
    def add_symmetric(
        self, name: str, addresses: list[int], size: int, gap: int, multicast: int, /
    ) -> None: ...
    def meet(self, ranks: list[int], /) -> None: ...
    def touch(
        self, rank: int, spans: list[tuple[int, int]], writes: bool, position: str, /
    ) -> None: ...

class SimulatedArray:
    def __init__(
        self,
        element_bytes: int,
        type: str,
        is_read_only: bool,
        view: list[tuple[int, int]] | None,
        /,
    ) -> None: ...

class SimulationOptions:
    seed: int
    check_races: bool
    check_nans: bool
    threads: int
    arrays: list[SimulatedArray]
    node: Node | None
    rank: int

class Simulation:
    def __init__(self, llir: bytes, variant: Variant, /) -> None: ...
    def run(
        self,
        variant: Variant,
        values: LaunchValues,
        options: SimulationOptions,
        show: Callable[[list[tuple[str, str, list[int], str]]], None],
        let_other_ranks_run: Callable[[], bool] | None,
        /,
    ) -> None: ...

# Dispatcher.cpp

class Dispatcher:
    warm: dict[Any, tuple[Any, ...]]
    launch: Callable[..., Any]
    def __init__(
        self,
        name: str,
        slots: Iterable[tuple[Any, ...]],
        options: Iterable[str],
        launch_slowly: Callable[..., Any],
        /,
    ) -> None: ...
    def forget(self) -> None: ...

def are_unchanged(dependencies: list[tuple[Any, str, Any]], /) -> bool: ...
def select_variant(kernels: list[Any], values: LaunchValues, settles: bool, /) -> Any: ...
def watch(launches: bool, loads: bool, /) -> None: ...

# Tuning.cpp

def bind_tuned_launch(fields: tuple[Any, ...], /) -> Callable[..., Any]: ...
def make_tuning_key(keys: list[str], arguments: dict[str, Any], /) -> tuple[Any, ...]: ...

# DLPack.cpp

def read_dlpack(capsule: Any, /) -> tuple[int, int, int, list[int], list[int], bool]: ...
